"""No key and no unique item comes twice: whole masks, with keys in every order, under a budget, forks and rollbacks."""

import json
import math
import random
from decimal import Decimal
from itertools import product

import jsonschema
import pytest
from plain_json import FewSentences, RepeatedKey, arrays_of, loads, objects_of

from cfgdecode import BudgetTooSmall, Grammar, GrammarError, Matcher, TokenRejected, Vocabulary, set_limits

pytestmark = pytest.mark.masks

KEY_ORDERS = "flexible", "declared", "any"
WORDS = ["", "a", "b", "aa", "ab", "ba", "bb"]
WORD, LETTER = {"type": "string", "pattern": "^[ab]{0,2}$"}, {"type": "string", "pattern": "^[ab]?$"}
BIT, STRING, INTEGER = {"enum": [0, 1]}, {"type": "string"}, {"type": "integer"}


def unique(items, **keywords):
    return {"type": "array", "items": items, "uniqueItems": True, **keywords}


def record(names, others=False, **keywords):
    return {"type": "object", "properties": dict.fromkeys(names, BIT), "additionalProperties": others, **keywords}


def open_record(names, **keywords):
    return record(names, BIT, propertyNames={"pattern": "^(a|b|aa|ab)$"}, **keywords)


OBJECTS = objects_of(["a", "b", "aa", "ab"], [0, 1])
# Each schema, and values among which are all that it allows.
FEW = {
    "words": (unique(WORD, maxItems=3), arrays_of(WORDS, 3)),
    "all the letters": (unique(LETTER), arrays_of(WORDS[:3], 4)),
    "a ranking": (unique({"enum": ["a", "aa", "ab", 1]}, minItems=4), arrays_of(["a", "aa", "ab", 1], 4)),
    "numbers": (unique({"enum": [0, 1, 10, 11, 101]}, minItems=2, maxItems=4), arrays_of([0, 1, 10, 11, 101], 4)),
    "arrays": (unique({"type": "array", "items": BIT, "maxItems": 2}, maxItems=3), arrays_of(arrays_of([0, 1], 2), 3)),
    "sets of sets": (unique(unique(BIT, minItems=1), minItems=2), arrays_of(arrays_of([0, 1], 2), 4)),
    "all pairs": (
        unique({"type": "array", "items": BIT, "minItems": 2, "maxItems": 2}, minItems=4),
        arrays_of(arrays_of([0, 1], 2)[3:], 4),
    ),
    "a tuple": (
        unique(LETTER, prefixItems=[{"enum": ["a", "b", 0]}, {"enum": ["a", 0]}, {"const": "a"}], minItems=3),
        arrays_of(["", "a", "b", 0], 5),
    ),
    "contains": (
        unique(WORD, contains={"minLength": 2, "pattern": "^a"}, minContains=2, maxItems=3),
        arrays_of(WORDS, 3),
    ),
    "maxContains": (unique(WORD, contains={"minLength": 2}, maxContains=1, minItems=3), arrays_of(WORDS, 4)),
    "one branch allows a repeat": (
        {"anyOf": [unique(LETTER), {"type": "array", "items": {"const": "a"}, "maxItems": 3}]},
        arrays_of(WORDS[:3], 3),
    ),
    "declared keys": (record(["b", "a", "ab", "aa"], required=["a"]), OBJECTS),
    "required keys first": (record(["b", "a", "ab", "aa"], required=["b", "a"]), OBJECTS),
    "other keys": (open_record(["b", "ab"], required=["ab"]), OBJECTS),
    "only other keys": (open_record([]), OBJECTS),
    "counts": (open_record(["a"], minProperties=3, maxProperties=3), OBJECTS),
    "two of four other keys": (open_record([], minProperties=2), OBJECTS),
    "dependencies": (open_record(["b", "a"], dependentRequired={"b": ["aa"], "ab": ["a"]}, maxProperties=3), OBJECTS),
    "oneOf": (record(["a", "b", "ab"], oneOf=[{"required": ["a"]}, {"required": ["b", "ab"]}]), OBJECTS),
    "some other value": (open_record(["a"], **{"not": {"additionalProperties": {"const": 0}}}), OBJECTS),
    "if": (
        record(["a", "b", "ab"], **{"if": {"properties": {"ab": {"const": 1}}}, "then": {"required": ["a"]}}),
        OBJECTS,
    ),
}


def tokens_from(texts, rng):
    """Every byte of the texts, and pieces of them that span their punctuation."""
    pieces = {bytes([byte]) for text in texts for byte in text}
    for text in rng.choices(texts, k=150):
        start = rng.randrange(len(text))
        pieces.add(text[start : start + rng.randint(2, 9)])
    return [*sorted(pieces), None]


def check_accepting(matcher, allowed, count):
    assert [token for token in range(count) if matcher.count_acceptable([token])] == allowed


def walk(matcher, tokens, rng, check):
    """Now and then it goes on with a fork, or takes tokens back. Returns the tokens, end-of-sequence included."""
    path, setbacks = [], 4
    while not matcher.is_finished:
        allowed = matcher.allowed_tokens()
        check(b"".join(tokens[token] for token in path), allowed)
        check_accepting(matcher, allowed, len(tokens))
        path.append(rng.choice(allowed))
        matcher.accept_token(path[-1])
        if rng.random() < 0.1:
            matcher, original = matcher.fork(), matcher
            original.rollback(len(path))
        elif setbacks and rng.random() < 0.15:
            count, setbacks = rng.randint(1, len(path)), setbacks - 1
            matcher.rollback(count)
            del path[-count:]
    return path


def check_masks(schema, candidates, key_order, rng):
    known = FewSentences(schema, candidates, key_order)
    grammar = Grammar.from_json_schema(schema, whitespace="compact", key_order=key_order)
    # Texts that repeat give tokens that must be refused.
    tokens = tokens_from(sorted(known.sentences) + [json.dumps(x).replace(" ", "").encode() for x in candidates], rng)
    vocabulary = Vocabulary(tokens, eos_token_ids=[len(tokens) - 1])

    def is_exact(text, allowed):
        assert allowed == known.mask(text, tokens), text

    def is_within(text, allowed):
        assert set(allowed) <= set(known.mask(text, tokens)), text

    for budget in [None, 1000] * 6:
        walk(Matcher(grammar, vocabulary, max_tokens=budget), tokens, rng, is_exact)
    for spare in range(12):
        with pytest.raises(BudgetTooSmall) as refusal:
            Matcher(grammar, vocabulary, max_tokens=1)
        budget = refusal.value.needed + spare
        assert len(walk(Matcher(grammar, vocabulary, max_tokens=budget), tokens, rng, is_within)) <= budget


@pytest.mark.parametrize("name", FEW)
def test_masks_are_those_of_the_listed_sentences(name):
    schema, candidates = FEW[name]
    for key_order in KEY_ORDERS if "properties" in schema else ["flexible"]:
        check_masks(schema, candidates, key_order, random.Random(name))


def test_objects_are_equal_whatever_the_order_of_their_keys():
    schema = unique(record("ab"), minItems=2, maxItems=3)
    check_masks(schema, arrays_of(objects_of("ab", [0, 1]), 3), "any", random.Random(0))


MANY = {
    "strings": unique(STRING),
    "five strings": unique(STRING, minItems=5),
    "short strings": unique({**STRING, "maxLength": 1}, minItems=3),
    "integers": unique(INTEGER, minItems=4),
    "numbers": unique({"type": "number"}, minItems=2),
    "anything": unique(True, minItems=3),
    "records": unique({"type": "object", "properties": {"a": BIT, "b": STRING}}, minItems=2),
    "a tuple with contains": unique(INTEGER, prefixItems=[STRING, BIT], contains=BIT, minContains=2, minItems=4),
    "a dict": {"type": "object", "additionalProperties": INTEGER},
    "a dict of three": {"type": "object", "additionalProperties": unique(STRING), "minProperties": 3},
    "patterns": {"type": "object", "patternProperties": {"^a+$": BIT, "^b": STRING}, "minProperties": 2},
    "a value that is needed": {"type": "object", "not": {"additionalProperties": INTEGER}},
    "trees": unique({"$ref": "#"}, maxItems=3),
    "any JSON": True,
}
PIECES = ['"a"', '"a",', '","', '"a","a"', '"a":', ',"a":', '":1,"a":', "\\u0061", "\\u00", "\\/", "1.0", "1e0", "10"]
PIECES += [
    "[1,1]",
    "],[",
    "},{",
    '{"a":0,"a"',
    '""',
    '",',
    '"]',
    '"}',
    ", ",
    ",\n ",
    "[]",
    "{}",
    "true",
    "null",
    '",""',
]
TOKENS = [*(bytes([byte]) for byte in range(256)), *map(str.encode, PIECES), None]
LIKELY = {index for index, token in enumerate(TOKENS[:-1]) if index > 255 or token in b'"ab01,:[]{}/.e'}


@pytest.mark.parametrize("name", MANY)
def test_a_walk_never_repeats_and_ends_in_time(name):
    rng, vocabulary = random.Random(name), Vocabulary(TOKENS, eos_token_ids=[len(TOKENS) - 1])
    grammar = Grammar.from_json_schema(MANY[name], key_order="any")
    with pytest.raises(BudgetTooSmall) as refusal:
        Matcher(grammar, vocabulary, max_tokens=1)
    for spare in [0, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89] * 2:
        budget, text = refusal.value.needed + spare, b""
        matcher = Matcher(grammar, vocabulary, max_tokens=budget)
        for _ in range(budget):
            allowed = matcher.allowed_tokens()
            check_accepting(matcher, allowed, len(TOKENS))
            token = rng.choice([each for each in allowed if each in LIKELY] or allowed)
            matcher.accept_token(token)
            text += TOKENS[token] or b""
        assert matcher.is_finished
        jsonschema.validate(loads(text), MANY[name])


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ('"a"', '"\\u0061"'),
        ('"/\\n"', '"\\/\\u000A"'),
        ('"😀é"', '"\\ud83d\\uDE00\\u00e9"'),
        ("1", "1.0"),
        ("100", "1e2"),
        ("0", "-0.0"),
        ("0", "0e5"),
        ("1e-323", "1.1e-323"),
        ("0.5", "50E-2"),
        ("5", "4.99999999999999999999"),
        ("0.1", "0.10000000000000000001"),
        ('{"a": 1, "b": [2]}', '{"\\u0062":[ 2.0 ],"a":1}'),
    ],
)
def test_equal_values_are_repeats_however_they_are_spelled(one, other):
    grammar = Grammar.from_json_schema(unique(True))
    assert json.loads(one) == json.loads(other)
    for first, second in (one, other), (other, one):
        assert grammar.matches(f"[{first}, null]")
        assert not grammar.matches(f"[{first}, null, {second}]")
        assert not grammar.matches(f"[[{first}], [{second}]\n]")
        if first.startswith('"'):
            assert not Grammar.from_json_schema(True).matches(f"{{{first}: 1, {second}: 2}}")


def test_values_that_differ_are_no_repeats():
    values = [0, False, None, "", [], {}, 1, True, "1", [1], [True], [1, 2], [2, 1], [[1], 2], [[1, 2]], -1, 0.1, 10]
    values += [
        {"a": 1, "b": 2},
        {"a": 2, "b": 1},
        {"a": {}},
        {"a": []},
        2**64,
        2**64 + 1,
        "true",
        "a",
        "aa",
        ["a", "a"],
    ]
    assert Grammar.from_json_schema(unique(True)).matches(json.dumps(values))
    assert Grammar.from_json_schema(True).matches('{"a": {"a": {"a": 1}, "b": 1}, "b": [{"a": 1}, {"a": 1}]}')


def test_the_reference_notices_a_repeated_key():
    with pytest.raises(RepeatedKey):
        loads('{"a": 1, "\\u0061": 2}')


BYTES = Vocabulary([*(bytes([byte]) for byte in range(256)), None], eos_token_ids=[256])


def test_a_refused_repeat_changes_nothing():
    matcher = Matcher(Grammar.from_json_schema(unique(STRING)), BYTES)
    matcher.accept_tokens([*b'["a",'])
    with pytest.raises(TokenRejected):
        matcher.accept_tokens([*b'"b","a"'])
    matcher.accept_tokens([*b'"b"]'])
    assert matcher.can_end


def test_a_tiny_number_leaves_no_dead_end_and_no_endless_search():
    schema = unique({"type": "number"}, contains={"maximum": -5}, minContains=2)
    matcher = Matcher(Grammar.from_json_schema(schema, whitespace="compact"), BYTES)
    matcher.accept_tokens([*b"[1e-323,1.1e-32"])
    assert bytes(matcher.allowed_tokens()) == b",012"


@pytest.mark.parametrize("seed", range(24))
def test_the_last_digits_of_a_fraction_are_allowed_if_they_can_still_give_a_new_double(seed):
    """The number nears the point at which it rounds to the next double, and perhaps its upper bound too."""
    rng = random.Random(seed)
    low = rng.uniform(10, 10 ** rng.randint(2, 9))
    high = math.nextafter(low, math.inf)
    text = f"{(Decimal(low) + Decimal(high)) / 2:.22f}"[:-3]
    earlier, most = [(low, 10**10), (high, 10**10), (low, Decimal(f"{text}{rng.randint(0, 999):03}"))][seed % 3]
    items = {"type": "number", "minimum": 10, "maximum": most}
    item = Grammar.from_json_schema(items)
    endings = ["".join(digits) for length in range(4) for digits in product("0123456789", repeat=length)]
    new = [each for each in endings if float(text + each) != earlier and item.matches(text + each)]
    matcher = Matcher(Grammar.from_json_schema(unique(items)), BYTES)
    start = [*f"[{earlier!r}, {text}".encode()]
    for ending in endings[:111]:
        tokens = [*start, *ending.encode()]
        assert (matcher.count_acceptable(tokens) == len(tokens)) == any(each.startswith(ending) for each in new)


@pytest.mark.parametrize(
    ("items", "least", "most"),
    [
        ({"enum": [f"candidate {number}" for number in range(20)]}, 20, 20),
        ({**INTEGER, "minimum": 1, "maximum": 100}, 10, 10),
        ({"enum": [f"tag-{number}" for number in range(200)]}, 5, 10),
        (INTEGER, 300, 300),
    ],
    ids=["a ranking of 20", "10 numbers of 100", "5 to 10 of 200 tags", "300 integers"],
)
def test_long_unique_lists_fit_a_budget(items, least, most):
    schema, rng = unique(items, minItems=least, maxItems=most), random.Random(0)
    grammar = Grammar.from_json_schema(schema)
    with pytest.raises(BudgetTooSmall) as refusal:
        Matcher(grammar, BYTES, max_tokens=1)
    assert refusal.value.needed <= 2 + least * (16 if "enum" in items else 4)
    for spare in 0, 10, 200:
        matcher, path = Matcher(grammar, BYTES, max_tokens=refusal.value.needed + spare), []
        while not matcher.is_finished:
            path.append(rng.choice(matcher.allowed_tokens()))
            matcher.accept_token(path[-1])
        jsonschema.validate(json.loads(bytes(path[:-1])), schema)


@pytest.mark.parametrize("count", [3, 20, 70])
def test_one_long_option_is_not_paid_for_at_every_place_of_a_ranking(count):
    options, rng = [*[f"option {number}" for number in range(count - 1)], "long" * 40], random.Random(0)
    grammar = Grammar.from_json_schema(unique({"enum": options}, minItems=count))
    for _ in range(5):
        rng.shuffle(options)
        text = json.dumps(options).encode()
        matcher = Matcher(grammar, BYTES, max_tokens=len(text) + 3 * 160)
        matcher.accept_tokens([*text, 256])
        assert matcher.is_finished


@pytest.mark.parametrize("seed", range(30))
def test_lists_of_options_of_unequal_length_end_in_time(seed):
    rng = random.Random(seed)
    options = [str(number) + "x" * rng.choice([0, 0, 1, 5, 40]) for number in range(rng.choice([2, 3, 6, 40]))]
    schema = unique({"enum": options}, minItems=rng.randint(2, len(options)))
    schema = rng.choice([schema, {"type": "array", "items": schema, "minItems": 3}, {**schema, "contains": STRING}])
    grammar = Grammar.from_json_schema(schema)
    with pytest.raises(BudgetTooSmall) as refusal:
        Matcher(grammar, BYTES, max_tokens=1)
    for spare in 0, 3, 40, 90:
        matcher, path = Matcher(grammar, BYTES, max_tokens=refusal.value.needed + spare), []
        while not matcher.is_finished:
            path.append(rng.choice(matcher.allowed_tokens()))
            matcher.accept_token(path[-1])
        assert len(path) <= refusal.value.needed + spare
        jsonschema.validate(json.loads(bytes(path[:-1])), schema)


@pytest.mark.parametrize("budget", [None, 10_000])
def test_items_that_are_new_only_as_a_whole_take_little_search(budget):
    digit = {**INTEGER, "minimum": 0, "maximum": 9}
    grammar = Grammar.from_json_schema(
        unique({**unique(digit), "uniqueItems": False, "minItems": 2, "maxItems": 2}, minItems=100)
    )
    points = sorted(arrays_of(range(10), 2)[11:], key=lambda point: point[0] != point[1])
    matcher, before = Matcher(grammar, BYTES, max_tokens=budget), set_limits(work_per_step=500_000)
    try:
        for byte in json.dumps(points).encode():
            assert byte in matcher.allowed_tokens()
            matcher.accept_token(byte)
    finally:
        set_limits(**before._asdict())
    assert matcher.can_end


def test_each_part_of_a_composed_grammar_has_its_own_keys():
    part = Grammar.from_json_schema({"type": "object"})
    grammar = Grammar.sequence(Grammar.text_until(">"), part, Grammar.text_until(">"), part)
    assert grammar.matches('{"a":1,"a":1}>{"a":1} "{">{"a":1}')
    assert not grammar.matches('">{"a":1}>{"a":1,"a":1}')
    # Here the second object may begin inside what one reading takes for a string of the first.
    either = Grammar.choice(part, Grammar.sequence('{"x":"', part))
    assert either.matches('{"x":"{"a":1,"b":1}') and not either.matches('{"x":"{"a":1,"a":1}')


def test_json_inside_a_lark_grammar_with_ignored_text():
    schema = {"properties": {"a": unique(STRING, minItems=2), "b": BIT}, "additionalProperties": BIT, "required": ["a"]}
    part = Grammar.from_json_schema(schema, key_order="any")
    source = 'start: NAME ARGS NAME\nNAME: /\\b[a-z]+/\n%declare ARGS\n%ignore " "'
    grammar = Grammar.from_lark(source, declared={"ARGS": part})
    assert grammar.matches('f {"c": 0, "b": 1, "a": ["x", "y"]}g')
    assert not grammar.matches('f {"c": 0, "c": 1, "a": ["x", "y"]}g')
    assert not grammar.matches('f {"a": ["x", "x"]}g')
    matcher, text = Matcher(grammar, BYTES, max_tokens=18), ""
    while (token := matcher.allowed_tokens()[-1]) != 256:
        matcher.accept_token(token)
        text += chr(token)
    jsonschema.validate(loads(text[text.index("{") : text.rindex("}") + 1].encode("latin-1")), schema)
    with pytest.raises(GrammarError, match='key_order="declared"'):
        Grammar.from_lark(source.replace("\\b", "(?<!1})"), declared={"ARGS": part})


@pytest.mark.parametrize(
    "schema",
    [
        {**unique({}, maxItems=1, contains={}), "prefixItems": [{"type": "number"}, STRING]},
        {**unique(BIT, maxItems=1, minItems=1, contains={"const": 1}), "prefixItems": [BIT, BIT]},
        {"type": "object", "minProperties": 1, "maxProperties": 1},
    ],
)
def test_a_budget_where_no_value_can_repeat(schema):
    """Such a grammar may have examples of values, and yet no check for duplicates."""
    grammar, rng = Grammar.from_json_schema(schema), random.Random(0)
    vocabulary = Vocabulary([*(bytes([byte]) for byte in range(256)), None], eos_token_ids=256)
    for budget in list(range(4, 12)) * 5:
        try:
            matcher, text = Matcher(grammar, vocabulary, max_tokens=budget), []
        except BudgetTooSmall:
            continue
        while not matcher.is_finished:
            allowed = matcher.allowed_tokens()
            assert allowed == [token for token in range(257) if matcher.count_acceptable([token])]
            text.append(rng.choice(allowed))
            matcher.accept_token(text[-1])
        jsonschema.validate(loads(bytes(text[:-1]).decode()), schema)
