"""Integer formats and extensions are annotations to most validators. A text must be valid to all of them."""

import json
from itertools import product
from random import Random

import jsonschema
import pytest
from random_schemas import random_sentence

from cfgdecode import Grammar, GrammarError

pytestmark = pytest.mark.masks

KEYWORD = "x-cfgdecode-grammar"
INTEGER, STRING = {"type": "integer"}, {"type": "string"}
INT8, INT32, INT64 = ({**INTEGER, "format": name} for name in ("int8", "int32", "int64"))
LETTERS = {KEYWORD: {"version": 1, "kind": "regex", "source": "[ab]+"}}
RULES = {KEYWORD: {"version": 1, "kind": "gbnf", "source": 'root ::= "(" root* ")"'}}
SET, INT_OR_STRING = {"x-kubernetes-list-type": "set"}, {"x-kubernetes-int-or-string": True}


def verdicts(schema, *values):
    grammar = Grammar.from_json_schema(schema)
    return [grammar.matches(json.dumps(value)) for value in values]


@pytest.mark.parametrize(
    "schema",
    [
        {"oneOf": [INT32, INT64]},
        {**INTEGER, "not": {"format": "int8"}},
        {**INTEGER, "if": {"format": "int8"}, "then": False},
        {"enum": [300], "not": INT8},
        {**STRING, "not": {**STRING, "format": "int64"}},
        {"enum": ["c"], "not": LETTERS},
        {"oneOf": [STRING | LETTERS, STRING | RULES]},
        {"type": "object", "required": ["c"], "not": {"propertyNames": LETTERS}},
        {"type": "array", "not": SET},
        {"type": "boolean", "oneOf": [INT_OR_STRING, {}]},
        {"type": "object", "not": {"x-kubernetes-embedded-resource": True}},
    ],
    ids=json.dumps,
)
def test_logic_that_needs_one_to_fail_is_refused(schema):
    with pytest.raises(GrammarError, match=r"^schema at #: nothing satisfies it both for a validator that knows"):
        Grammar.from_json_schema(schema)
    with pytest.raises(GrammarError, match=r"^schema at #/properties/legs: nothing satisfies"):
        Grammar.from_json_schema({"properties": {"legs": schema}})


def test_only_what_is_valid_either_way_is_written():
    assert verdicts({"oneOf": [INT32, {"type": "number"}]}, 3, 3_000_000_000, 3.5) == [False, False, True]
    assert verdicts({"oneOf": [INT32, STRING]}, 3, 3_000_000_000, "a") == [True, False, True]
    assert verdicts({"anyOf": [INT32, INT64]}, 3, 3_000_000_000, 2**63) == [True, True, False]
    assert verdicts({"propertyNames": LETTERS}, {"a": 1}, {"c": 1}) == [True, False]
    assert verdicts({"not": {"not": INT8}}, 3, 300) == [True, False]
    assert verdicts({**INTEGER, "if": INT8, "then": {"maximum": 5}}, 3, 6, 300) == [True, False, False]
    assert verdicts({"oneOf": [INT_OR_STRING, {"type": "boolean"}]}, 1, "a", True) == [True, True, False]


def test_a_branch_is_not_narrowed_by_the_format_of_its_rival():
    def pet(kind, **properties):
        return {"type": "object", "properties": {"kind": {"const": kind}, **properties}}

    schema = {"oneOf": [pet("cat", n=INTEGER, s=STRING), pet("dog", n=INT8, s=STRING | LETTERS)]}
    values = (
        {"kind": "cat", "n": 300, "s": "c"},
        {"kind": "dog", "n": 3, "s": "a"},
        {"kind": "dog", "n": 300},
        {"n": 300},
    )
    assert verdicts(schema, *values) == [True, True, False, False]
    assert verdicts({"type": "array", "items": INTEGER, "contains": INT8}, [300, 3], [300]) == [True, False]


# Each extension, and the same in standard keywords.
RESTATED = [
    ({"format": "int8"}, {"anyOf": [{"not": {"type": "number"}}, {**INTEGER, "minimum": -128, "maximum": 127}]}),
    (LETTERS, {"pattern": "^[ab]+$"}),
    (INT_OR_STRING, {"type": ["integer", "string"]}),
    (SET, {"uniqueItems": True}),
]
STANDARD = [INTEGER, STRING, {"minimum": 100}, {"enum": [1, 300, "a", "c"]}, {"maxLength": 1}, {"type": "array"}]


def random_schema(chance, depth):
    """A function from the indices of the extensions that a validator knows to the schema as it reads it."""
    if not depth:
        index, plain = chance.randrange(len(RESTATED)), chance.choice(STANDARD)
        return (lambda known: RESTATED[index][index in known]) if chance.random() < 0.5 else lambda _: plain
    a, b, c = (random_schema(chance, chance.randrange(depth)) for _ in range(3))
    return chance.choice(
        [
            lambda known: {"not": a(known)},
            lambda known: {"oneOf": [a(known), b(known)]},
            lambda known: {"anyOf": [a(known), b(known)]},
            lambda known: {"allOf": [a(known), b(known)]},
            lambda known: {"if": a(known), "then": b(known), "else": c(known)},
            lambda known: {"type": "object", "properties": {"a": a(known)}, "required": ["a"]},
            lambda known: {"type": "array", "contains": a(known), "maxItems": 2},
        ]
    )


def test_random_logic_writes_only_what_every_validator_accepts():
    scalars = [1, 127, 300, 1.5, "a", "c", "cc", True, None, [1, 1], [300]]
    values = [*scalars, *({"a": each} for each in scalars), *([each, 300] for each in scalars)]
    subsets = [{x for x, is_in in enumerate(flags) if is_in} for flags in product([0, 1], repeat=len(RESTATED))]
    compiled = 0
    for chance in map(Random, range(300)):
        schema = random_schema(chance, 3)
        try:
            grammar = Grammar.from_json_schema(schema(set()), extra_properties=True)
        except GrammarError:
            continue
        compiled += 1
        written = [each for each in values if grammar.matches(json.dumps(each))]
        written += [json.loads(random_sentence(grammar, chance)) for _ in range(3)]
        for known in subsets:
            is_valid = jsonschema.Draft202012Validator(schema(known)).is_valid
            assert [each for each in written if not is_valid(each)] == [], (schema(set()), known)
    assert compiled > 200
