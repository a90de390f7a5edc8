"""Each keyword does its job, and the tables of docs/json-schema.md say so."""

import json
import re
from pathlib import Path

import pytest

from cfgdecode import CfgdecodeError, Grammar
from cfgdecode.frontends.json_schema.read import formats, values
from cfgdecode.frontends.json_schema.read.keywords import KEYWORDS
from cfgdecode.frontends.json_schema.write import examples, items, members, punctuation

PAGE = (Path(__file__).parents[3] / "docs" / "json-schema.md").read_text(encoding="utf-8")
INTEGER = {"type": "integer"}
BRANCHES = {"if": {"minimum": 10}, "then": {"multipleOf": 2}, "else": {"multipleOf": 3}}

# A schema, a value that is valid, and one that only the keyword rules out.
ENFORCED = {
    "type": ({"type": ["integer", "null"]}, None, 1.5),
    "nullable": ({"oneOf": [{**INTEGER, "nullable": True}, {"type": "null"}]}, 1, None),
    "enum": ({"enum": [{"a": [1]}, "b"]}, {"a": [1]}, {"a": [True]}),
    "const": ({"const": False}, False, 0),
    "$ref": ({"$ref": "#/$defs/a~1b%25", "$defs": {"a/b%": INTEGER}}, 1, "a"),
    "$dynamicRef": ({"$dynamicRef": "#n", "$defs": {"a": {"$dynamicAnchor": "n", **INTEGER}}}, 1, "a"),
    "$recursiveRef": ({"type": "array", "items": {"$recursiveRef": "#"}}, [[]], [1]),
    "allOf": ({"allOf": [{"multipleOf": 2}, {"multipleOf": 3}]}, 6, 4),
    "anyOf": ({"anyOf": [INTEGER, {"minimum": 2}]}, 3, 1.5),
    "oneOf": ({"oneOf": [INTEGER, {"minimum": 2}]}, 2.5, 3),
    "not": ({"not": {"properties": {"a": INTEGER}}}, {"a": "b"}, {"a": 1}),
    "if": (BRANCHES, 10, 11),
    "then": (BRANCHES, 10, 15),
    "else": (BRANCHES, 9, 8),
    "dependencies": ({"dependencies": {"a": ["b"], "b": {"maxProperties": 2}}}, {"a": 1, "b": 2}, {"a": 1}),
    "dependentRequired": ({"dependentRequired": {"a": ["b"]}}, {"b": 1}, {"a": 1}),
    "dependentSchemas": ({"dependentSchemas": {"a": {"properties": {"a": INTEGER}}}}, {"a": 1}, {"a": ""}),
    "properties": ({"properties": {"a": INTEGER}}, {"a": 1}, {"a": ""}),
    "required": ({"required": ["a"]}, {"a": 1, "b": 2}, {"b": 2}),
    "additionalProperties": ({"properties": {"a": {}}, "additionalProperties": INTEGER}, {"a": ""}, {"b": ""}),
    "patternProperties": ({"patternProperties": {"^a": INTEGER, "b$": {"minimum": 2}}}, {"ab": 2}, {"ab": 1}),
    "propertyNames": ({"propertyNames": {"maxLength": 1}}, {"é": 1}, {"ab": 1}),
    "unevaluatedProperties": (
        {"anyOf": [{"properties": {"a": INTEGER}}, {"properties": {"b": INTEGER}}], "unevaluatedProperties": False},
        {"a": 1, "b": 2},
        {"a": 1, "b": ""},
    ),
    "maxProperties": ({"maxProperties": 1}, {"a": 1}, {"a": 1, "b": 2}),
    "minProperties": ({"minProperties": 2}, {"a": 1, "b": 2}, {"b": 2}),
    "items": ({"items": INTEGER}, [1, 2], [1, ""]),
    "prefixItems": ({"prefixItems": [INTEGER]}, [1, ""], [""]),
    "additionalItems": ({"items": [{}], "additionalItems": INTEGER}, ["", 1], ["", ""]),
    "unevaluatedItems": ({"contains": INTEGER, "unevaluatedItems": {"type": "null"}}, [None, 1], [1, ""]),
    "minItems": ({"minItems": 2}, [1, 2], [1]),
    "maxItems": ({"maxItems": 2}, [1, 2], [1, 2, 3]),
    "contains": ({"contains": INTEGER}, ["", 1], [""]),
    "minContains": ({"contains": INTEGER, "minContains": 2}, [1, "", 1], [1, ""]),
    "maxContains": ({"contains": INTEGER, "maxContains": 1}, [1, ""], [1, "", 1]),
    "uniqueItems": ({"uniqueItems": True}, [10, 1, "1"], [1, 10, 1.0]),
    "minLength": ({"minLength": 2}, "😀\n", "😀"),
    "maxLength": ({"maxLength": 2}, "😀\n", "abc"),
    "pattern": ({"pattern": r"\d\b"}, "a1 b", "a1b"),
    "format": ({"format": "date"}, "2000-02-29", "2100-02-29"),
    "minimum": ({"minimum": 2**63 + 1}, 2**63 + 1, 2**63),
    "maximum": ({"maximum": 0.1}, 0.1, 0.10000000000000002),
    "exclusiveMinimum": ({"exclusiveMinimum": 0}, 5e-324, 0),
    "exclusiveMaximum": ({"maximum": 3, "exclusiveMaximum": True}, 2.9999999999999996, 3),
    "multipleOf": ({"multipleOf": 0.05}, 19.95, 19.96),
    "x-cfgdecode-grammar": ({"x-cfgdecode-grammar": {"version": 1, "kind": "builtin", "name": "json"}}, "[1]", "[1"),
    "x-kubernetes-int-or-string": ({"x-kubernetes-int-or-string": True}, "80%", 1.5),
    "x-kubernetes-list-type": ({"x-kubernetes-list-type": "set"}, [1, 2], [1, 1]),
    "x-kubernetes-embedded-resource": ({"x-kubernetes-embedded-resource": True}, {"apiVersion": "v1", "kind": "A"}, {}),
}
REFUSED = {
    "uniqueItems": {"items": {"type": "string"}, "not": {"uniqueItems": True}},
    "pattern": {"pattern": r"(a)\1"},
    "multipleOf": {"multipleOf": 2**30},
    "x-kubernetes-list-map-keys": {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]},
    "x-kubernetes-validations": {"x-kubernetes-validations": [{"rule": "self.a < self.b"}]},
}


def table(header):
    """The names in the first column of the table, each with its second column."""
    rows = PAGE[PAGE.index(header) :].split("\n\n")[0].splitlines()[2:]
    return {name: row.split("|")[2].strip() for row in rows for name in re.findall("`(.+?)`", row.split("|")[1])}


def test_the_page_lists_exactly_what_is_enforced():
    assert table("| Keywords |") == dict.fromkeys(KEYWORDS, "all") | dict.fromkeys(REFUSED, "some") | {
        "x-cfgdecode-grammar": "some",
        "x-kubernetes-validations": "none",
    }
    # That one allows more, not less. test_dialects.py has it.
    assert {*ENFORCED, *REFUSED} == KEYWORDS - {"x-kubernetes-preserve-unknown-fields"}
    assert table("| Integer format |").keys() == formats.INTEGERS.keys()
    assert table("| Format |").keys() == formats.NAMES


def test_the_page_gives_the_limits():
    assert f"| {values.MAX_DIGITS} |" in PAGE
    assert f"| {examples.MAX_EXAMPLES:,} |" in PAGE
    assert f"at most {items.MAX_LISTED_VALUES} values" in PAGE
    assert f"at most {members.MOST_SURPLUS} other" in PAGE
    assert f"{punctuation.MAX_INDENT_SPACES} spaces" in PAGE


@pytest.mark.parametrize("keyword", ENFORCED)
def test_a_keyword_is_enforced_unless_it_is_ignored(keyword):
    schema, *samples = ENFORCED[keyword]
    valid, invalid = map(json.dumps, samples)
    grammar = Grammar.from_json_schema(schema)
    assert grammar.matches(valid)
    assert not grammar.matches(invalid)
    assert Grammar.from_json_schema(schema, ignore=[keyword], extra_properties=True).matches(invalid)


@pytest.mark.parametrize("keyword", REFUSED)
def test_a_refusal_gives_the_place_and_the_way_out(keyword):
    schema = {"properties": {"a/b": REFUSED[keyword]}}
    with pytest.raises(CfgdecodeError, match=rf'^schema at #/properties/a~1b/(not/)?{keyword}: .*=\["{keyword}"\]$'):
        Grammar.from_json_schema(schema)
    assert Grammar.from_json_schema(schema, ignore=[keyword]).matches("{}")
