"""References, drafts, spelling, size and bad input."""

import gc
import json
import pickle
import random
import tracemalloc

import jsonschema
import pytest

from cfgdecode import ArgumentError, Grammar, GrammarError, LimitExceeded, set_limits
from cfgdecode.frontends.json_schema import compile_schema
from cfgdecode.frontends.json_schema.write.spelling import Options

INTEGER, STRING, OBJECT = {"type": "integer"}, {"type": "string"}, {"type": "object"}
DRAFT_4, DRAFT_7 = ({"$schema": f"http://json-schema.org/draft-0{number}/schema#"} for number in (4, 7))


def record(*names, **keywords):
    return {**OBJECT, "properties": dict.fromkeys(names, INTEGER), **keywords}


TREE = {
    "$id": "https://example.org/tree",
    "$dynamicAnchor": "node",
    **OBJECT,
    "properties": {"kid": {"$dynamicRef": "#node"}},
}
CASES = {
    "siblings of $ref count": ({"$ref": "#/$defs/a", "minimum": 2, "$defs": {"a": INTEGER}}, ["2"], ["1", "2.5"]),
    "but not in draft 7": ({**DRAFT_7, "$ref": "#/$defs/a", "minimum": 2, "$defs": {"a": INTEGER}}, ["1"], ["2.5"]),
    "later keywords are annotations": ({**DRAFT_4, "const": 1}, ["2"], []),
    "anchor": ({"$ref": "#n", "$defs": {"a": {"$anchor": "n", **INTEGER}}}, ["1"], ['"a"']),
    "draft 4 id": (
        {**DRAFT_4, "items": {"$ref": "#n"}, "definitions": {"a": {"id": "#n", **INTEGER}}},
        ["[1]"],
        ["[[]]"],
    ),
    "$id moves the base": (
        {
            "$id": "urn:example:a/b",
            "$ref": "c",
            "$defs": {"x": STRING, "c": {"$id": "c", "$ref": "#/$defs/x", "$defs": {"x": INTEGER}}},
        },
        ["1"],
        ['"a"'],
    ),
    "dynamic scope": (
        {
            "$id": "https://example.org/x",
            "$dynamicAnchor": "node",
            "$ref": "tree",
            "required": ["n"],
            "$defs": {"t": TREE},
        },
        ['{"kid": {"n": 1}, "n": 1}'],
        ['{"kid": {}, "n": 1}'],
    ),
    "keys from several places": (
        record("b", allOf=[record("a")], required=["c"], anyOf=[record("d")]),
        ['{"b": 1, "a": 1, "d": 1, "c": 1}', '{"c": 1}', '{"a": 1, "b": 1, "c": 1}', '{"c": 1, "d": 1}'],
        ['{"c": 1, "e": 1}', '{"b": 1, "b": 1, "c": 1}'],
    ),
    "an object that declares nothing is open": (OBJECT, ['{"a": {"b": [1]}}', "{}"], ["[]", '{"a": 1,}']),
    "pattern keys": (record("a", patternProperties={"^x": INTEGER}), ['{"a": 1, "x1": 1}'], ['{"y": 1}']),
    "a declared key has no second spelling": (
        record("a", "é", additionalProperties=True),
        ['{"é": 1, "\\u0062": ""}'],
        ['{"\\u0061": ""}', '{"\\u00e9": 1}', '{"b": 1, "a": ""}'],
    ),
    "a needed member cannot be overwritten": (
        {**OBJECT, "not": {"additionalProperties": INTEGER}},
        ['{"a": 1, "b": ""}', '{"a": "", "b": 1}'],
        ['{"a": "", "a": 1}', '{"a": 1}'],
    ),
    "each other key counts once": (
        record("a", minProperties=2, additionalProperties=True),
        ['{"a": 1, "b": 1}', '{"c": 1, "b": 1}'],
        ['{"b": 1, "b": 1}'],
    ),
    "a large maxProperties need not fail": (
        {**OBJECT, "if": {"maxProperties": 2000}, "then": {"required": ["a"]}},
        ['{"a": 1, "b": 1}'],
        ['{"b": 1}'],
    ),
    "no lone surrogate": ({"enum": ["\ud800", "a"], "not": {"const": "\udc00"}}, ['"a"'], ['"\\ud800"']),
    "no lone surrogate in a string": (STRING, ['"\\ud83d\\ude00"'], ['"\\ud83d"', '"\\ude00"']),
    "exact bounds in text": (
        '{"maximum": 0.1000000000000000000001}',
        ["0.1000000000000000000001"],
        ["0.10000000000000001"],
    ),
    "endless optional recursion is cut": (
        record(
            properties={"a": {"$ref": "#/$defs/a"}},
            **{"$defs": {"a": {"type": "array", "minItems": 1, "items": {"$ref": "#/$defs/a"}}}},
        ),
        ["{}"],
        ['{"a": []}'],
    ),
    "equal constants are not unique": (
        {"items": {"enum": [{"a": 1, "b": 2}, {"b": 2, "a": 1}, 1, 1.0, True]}, "uniqueItems": True},
        ["[1, true]"],
        ['[{"a": 1, "b": 2}, {"b": 2, "a": 1}]', "[1, 1.0]"],
    ),
    "unique items that hold commas": (
        {"items": {"enum": ["a", "a,", '","a', ",", "]", 1, 11]}, "uniqueItems": True, "minItems": 2},
        ['["\\",\\"a", "a"]', "[\n 11,\n 1\n]"],
        ['["a", "]", "a"]', "[\n 1,\n 1\n]", '["a"]'],
    ),
    "copies differ in true and 1": (
        {"oneOf": [{**OBJECT, "properties": {"a": {"items": {"const": x}}}} for x in (1, True)]},
        ['{"a": [1]}', '{"a": [true]}'],
        ['{"a": []}', "{}"],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_cases(name):
    schema, accepted, rejected = CASES[name]
    grammar = pickle.loads(pickle.dumps(Grammar.from_json_schema(schema)))
    assert [text for text in accepted + rejected if grammar.matches(text)] == accepted


@pytest.mark.parametrize(
    "keywords",
    [
        {"not": {"maxProperties": 600}},
        {"not": {"maxProperties": 1023}},
        {"allOf": [{"minProperties": 1}, {"minProperties": 601}]},
        {"maxProperties": 600, "if": {"maxProperties": 2000}, "then": {"required": ["a"]}},
        {"minProperties": 601, "oneOf": [{"maxProperties": 2000, "required": [name]} for name in "ab"]},
        {"anyOf": [{"minProperties": 601}, {"required": ["a"]}]},
        {"if": {"required": ["a"]}, "then": {"minProperties": 601}},
        {"anyOf": [{"not": {"maxProperties": 600}}, {"not": {"maxProperties": 599}, "required": ["a"]}]},
    ],
    ids=range(8),
)
def test_large_counts_of_keys_are_enforced(keywords):
    schema = OBJECT | keywords
    grammar, validator = Grammar.from_json_schema(schema), jsonschema.Draft202012Validator(schema)
    for count in 1, 600, 601, 1023, 1024, 2001:
        for first in "az":
            value = dict.fromkeys([first, *map(str, range(count - 1))], 1)
            assert grammar.matches(json.dumps(value)) == validator.is_valid(value), (count, first)


def test_other_documents_come_from_the_caller():
    schema = {"$id": "https://example.org/a/root", "items": {"$ref": "../b#/$defs/n"}}
    other = {"$defs": {"n": {"$ref": "#/$defs/m"}, "m": INTEGER}}
    grammar = Grammar.from_json_schema(schema, documents={"https://example.org/b": json.dumps(other)})
    assert grammar.matches("[1]") and not grammar.matches("[1.5]")
    with pytest.raises(GrammarError, match=r"#/items/\$ref: .*documents=\{'https://example.org/b'"):
        Grammar.from_json_schema(schema)
    with pytest.raises(GrammarError, match=r"at https://example.org/b#/\$defs/n/type: "):
        Grammar.from_json_schema(schema, documents={"https://example.org/b": {"$defs": {"n": {"type": 1}}}})


def test_whitespace():
    value = {"a": [1, {"b": [], "c": {}}], "d": [[[None]]]}
    flexible, compact = Grammar.from_json_schema(True), Grammar.from_json_schema(True, whitespace="compact")
    for indent in None, 0, 1, 2, 4, 8, "\t":
        assert flexible.matches(json.dumps(value, indent=indent))
        assert not compact.matches(json.dumps(value, indent=indent))
    assert compact.matches(json.dumps(value, separators=(",", ":")))
    assert not any(map(flexible.matches, ["[\n\n1]", "[  1]", " 1", "1\n", "[\n" + " " * 161 + "1]"]))


def _size(program):
    diagrams = [each.diagram for each in program.special.values() if each.diagram]
    return sum(map(len, program.rules)) + sum(len(each.edges) for each in diagrams)


def _either(size):
    schema = record(*(f"{side}{index}" for index in range(size) for side in "ab"))
    return {**schema, "allOf": [{"oneOf": [{"required": [f"a{x}"]}, {"required": [f"b{x}"]}]} for x in range(size)]}


def _one_of_keys(size):
    return record(*map(str, range(size)), oneOf=[{"required": [str(x)]} for x in range(size)])


def _dependent(size):
    schema = record(*(f"{side}{index}" for index in range(size) for side in "ab"))
    needs = {f"a{x}": {"properties": {f"b{x}": {"minimum": x}}, "required": [f"b{x}"]} for x in range(size)}
    return {**schema, "dependentSchemas": needs}


def _tagged(size):
    return {"oneOf": [{**OBJECT, "properties": {"tag": {"const": x}}, "required": ["tag"]} for x in range(size)]}


def _switch(size):
    cases = [{"if": {"properties": {"tag": {"const": x}}}, "then": record(f"n{x}")} for x in range(size)]
    return record("tag", required=["tag"], allOf=cases)


def _linked(size):
    links = {f"d{x}": {**OBJECT, "properties": {"next": {"$ref": f"#/$defs/d{x + 1}"}}} for x in range(size)}
    return {"$ref": "#/$defs/d0", "$defs": {**links, f"d{size}": INTEGER}}


@pytest.mark.parametrize(
    ("make", "size", "valid", "invalid"),
    [
        (lambda size: record(*map(str, range(size))), 1000, {"3": 1, "999": 1}, {"3": ""}),
        (_either, 100, {f"a{x}": 1 for x in range(100)}, {f"a{x}": 1 for x in range(99)}),
        (_one_of_keys, 200, {"199": 1}, {"0": 1, "199": 1}),
        (_dependent, 40, {"a0": 1, "b0": 0, "a39": 1, "b39": 39}, {"a39": 1, "b39": 38}),
        (_tagged, 1000, {"tag": 999}, {"tag": 1000}),
        (_switch, 50, {"tag": 49, "n49": 1}, {"tag": 49, "n48": 1}),
        (_linked, 2000, {"next": {"next": {}}}, {"next": 1}),
    ],
)
def test_the_grammar_grows_in_proportion(make, size, valid, invalid):
    for key_order in "flexible", "declared", "any":
        whole, half = (_size(compile_schema(make(x), Options(key_order=key_order))) for x in (size, size // 2))
        assert whole < 2.5 * half
    grammar = Grammar.from_json_schema(make(size))
    assert grammar.matches(json.dumps(valid)) and not grammar.matches(json.dumps(invalid))


def _nested(keyword, depth):
    schema = INTEGER
    for _ in range(depth):
        schema = {keyword: schema}
    return schema


@pytest.mark.parametrize(
    "wrap",
    [
        lambda inner: {"not": {"not": inner}},
        lambda inner: {"allOf": [inner], "minimum": 0},
        lambda inner: {"anyOf": [{"type": "null"}, inner]},
        lambda inner: {"if": {"type": "null"}, "else": inner},
        lambda inner: {"oneOf": [inner], "unevaluatedItems": False},
    ],
)
def test_long_chains_of_logic(wrap):
    schema = INTEGER
    for _ in range(1500):
        schema = wrap(schema)
    grammar = Grammar.from_json_schema(schema)
    assert grammar.matches("1") and not grammar.matches("1.5")


@pytest.mark.parametrize("others", [False, {"type": "null"}])
@pytest.mark.parametrize("key_order", ["flexible", "declared", "any"])
def test_thousands_of_optional_keys(others, key_order):
    rng = random.Random(0)
    names = list(dict.fromkeys("".join(rng.choices('ab"\\é:', k=rng.randrange(7))) for _ in range(3000)))
    required = [names[400], names[401], names[900]]
    schema = record(*names, required=required, additionalProperties=others)
    grammar = Grammar.from_json_schema(schema, key_order=key_order)
    assert len(names) > 1200

    def matches(keys, end=""):
        return grammar.matches("{" + ", ".join(f"{json.dumps(x, ensure_ascii=False)}: 1" for x in keys) + end + "}")

    assert matches(names)
    for _ in range(100):
        keys = sorted({*rng.sample(names, 5), *required}, key=names.index)
        at = rng.randrange(len(keys) - 1)
        assert matches(keys)
        assert matches(keys, ', "z": null') == bool(others)
        assert matches(keys[:at] + keys[at + 1 :]) == (keys[at] not in required)
        may_swap = key_order == "any" or (key_order == "flexible" and keys[at] not in required)
        assert matches([*keys[:at], keys[at + 1], keys[at], *keys[at + 2 :]]) == may_swap
        assert not matches(keys[: at + 1] + keys[at:])


@pytest.mark.parametrize("text", ['"', "\\", "\n", '", "b": "', "\\u0022", "a|b)*", "\0"])
def test_keys_and_constants_stay_text(text):
    places = [
        ({"enum": [text, [text]]}, [text]),
        ({"properties": {text: {"const": text}}, "required": [text]}, {text: text}),
        ({"propertyNames": {"const": text}, "minProperties": 1}, {text: 1}),
        ({"dependentRequired": {text: ["z"]}, "required": [text]}, {text: 1, "z": 1}),
        ({"items": {"enum": [text, 1, 2, 3, 4]}, "uniqueItems": True}, [1, text]),
    ]
    for schema, value in places:
        grammar, written = Grammar.from_json_schema(schema), json.dumps(value)
        pasted = written.replace(json.dumps(text)[1:-1], text)
        assert grammar.matches(written)
        assert grammar.matches(pasted) == (pasted == written), schema


def test_deep_and_cyclic_input():
    assert Grammar.from_json_schema(_nested("items", 3000)).matches("[[]]")
    cyclic = {"type": "array"}
    cyclic["items"] = cyclic
    assert Grammar.from_json_schema(cyclic).matches("[[], [[]]]")


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"const": _nested("a", 5000)}, "recursion limit"),
        ("[" * 200_000, "recursion limit"),
        ('{"maximum": 1e999999999}', "#/maximum: .*400 digits"),
        ({"pattern": "(" * 1000 + ")" * 1000}, "#/pattern: .*limit nesting"),
        ({"pattern": "a{9999999999}"}, "#/pattern: a repeat count"),
        ({"pattern": "a{" + "0" * 5000 + "1}"}, "#/pattern: a repeat count"),
        ({"items": {"minLength": 2**31}}, "#/items: .*limit on counts"),
        ({"items": INTEGER, "uniqueItems": True, "minItems": 2000}, "#/uniqueItems: .*2,000 values.*limit of 1,024"),
        ({"minProperties": 10**9}, "#/minProperties: .*limit of 1,024"),
        ({"not": {"maxProperties": 1024}}, "#/not/maxProperties: .*1,025 values.*limit of 1,024"),
        (record(*map(str, range(60)), dependentRequired={str(x): [str(x + 30)] for x in range(30)}), "schema_steps"),
    ],
    ids=range(11),
)
def test_limits(schema, message):
    with pytest.raises(LimitExceeded, match=message):
        Grammar.from_json_schema(schema)


@pytest.mark.parametrize(
    ("name", "value", "schema"),
    [
        ("schema_steps", 500, _switch(20)),
        ("schema_steps", 500, {"not": {"enum": list(range(30))}}),
        ("nesting", 3, {"pattern": "((((limits are not remembered))))"}),
        ("source_size", 100, record(*map(str, range(50)))),
        ("source_size", 100, {"enum": [["a" * 200]]}),
        ("source_size", 100, {"pattern": "limits are not remembered" * 5}),
    ],
    ids=range(6),
)
def test_limits_can_be_adjusted(name, value, schema):
    before = set_limits(**{name: value})
    try:
        with pytest.raises(LimitExceeded, match=name):
            Grammar.from_json_schema(schema)
    finally:
        set_limits(**before._asdict())
    Grammar.from_json_schema(schema)


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"type": 10**5000}, "#/type: .*got (a large |<)int"),
        ({"type": [_nested("a", 5000)]}, "#/type: the types are"),
        ({"properties": {"\x1b[2J\n": 1}}, r"#/properties/%1B\[2J%0A: "),
        ('{"type": ', "not JSON.*line 1, column 10"),
        ("[1]", "must be an object"),
        ({"type": "strnig"}, "#/type: the types are"),
        ({"type": [{}]}, "#/type: the types are"),
        ({"properties": {"a": 1}}, "#/properties/a: a schema must be"),
        ({"properties": {1: {}}}, "#/properties: every name"),
        ({"properties": {"a": {**STRING, "required": True}}}, "#/properties/a/required: must be a list"),
        ({"anyOf": [{"minLength": -1}]}, "#/anyOf/0/minLength: must be a whole number"),
        ({"minimum": True}, "#/minimum: must be a number"),
        ({"minimum": float("nan")}, "#/minimum: nan is not"),
        ({"multipleOf": 0}, "#/multipleOf: must be greater"),
        ({"enum": [{1, 2}]}, "#/enum: .* not a JSON value"),
        ({"oneOf": []}, "#/oneOf: must hold"),
        ({"dependentRequired": {"a": {}}}, "#/dependentRequired/a: must be a list"),
        ({"patternProperties": {"(": {}}}, r"#/patternProperties/\(: .*unterminated subpattern"),
        ({"$schema": "http://json-schema.org/draft-03/schema#"}, "before 4"),
        ({"items": {"$ref": "#/$defs/a"}}, r"#/items/\$ref: .*leads nowhere"),
        ({"$ref": "#/title", "title": "a"}, "not a schema"),
        ({"$ref": 1}, r"#/\$ref: must be a string"),
        ({"$ref": "#"}, "leads back to itself"),
        ({"anyOf": [INTEGER, {"$ref": "#"}]}, "refers to itself"),
        (False, "#: nothing satisfies it"),
        ({"enum": []}, "#: nothing satisfies it"),
        ({**STRING, "format": "date", "maxLength": 9}, "#: nothing satisfies it"),
        ({**OBJECT, "required": ["a"], "additionalProperties": False}, "requires the property 'a'"),
        (
            {
                **OBJECT,
                "required": ["a"],
                "properties": {"a": {**INTEGER, "minimum": 1, "maximum": 4, "multipleOf": 5}},
            },
            "#/properties/a: nothing satisfies it",
        ),
        ({**OBJECT, "required": ["a"], "properties": {"a": {"$ref": "#"}}}, "without end"),
        ({"type": "array", "contains": {"$ref": "#"}}, "without end"),
        ({**OBJECT, "minProperties": 1, "additionalProperties": {"$ref": "#"}}, "without end"),
        (record("a", minProperties=2), "extra_properties=True"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_schemas(schema, message):
    with pytest.raises(GrammarError, match=message):
        Grammar.from_json_schema(schema)


@pytest.mark.parametrize(
    "options",
    [
        {"whitespace": "none"},
        {"whitespace": []},
        {"key_order": "sorted"},
        {"ignore": "format"},
        {"ignore": ["uniqeItems"]},
        {"documents": [1]},
        {"documents": {"a": 1}},
        {"extra_properties": "yes"},
    ],
)
def test_bad_options(options):
    with pytest.raises(ArgumentError, match=next(iter(options)).rstrip("s")):
        Grammar.from_json_schema({}, **options)


def test_the_character_classes_of_all_patterns_are_bounded_together():
    def schema(patterns):
        return {"anyOf": [{**STRING, "pattern": pattern} for pattern in patterns]}

    letters = r"\p{L}" * 10
    before = set_limits(work_per_step=2**23)
    try:
        assert Grammar.from_json_schema(schema([f"^{letters}$"] * 50)).matches('"abcdefghié"')
        with pytest.raises(LimitExceeded, match=r"#/anyOf/\d+/pattern: .*work_per_step"):
            Grammar.from_json_schema(schema(f"^{letters}{number}$" for number in range(50)))
        with pytest.raises(LimitExceeded, match=r"#/anyOf/0/pattern: .*work_per_step.*position"):
            Grammar.from_json_schema(schema([f"[{letters * 10_000}]"]))
    finally:
        set_limits(**before._asdict())


def test_remembered_patterns_are_bounded_by_size():
    def compile_patterns(numbers):
        for number in numbers:
            Grammar.from_json_schema({**STRING, "pattern": f"^{number}{'a' * 100_000}$"})
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        early, late = compile_patterns(range(10)), compile_patterns(range(10, 40))
    finally:
        tracemalloc.stop()
    assert late - early < 1_000_000
