"""Schemas are read as their authors mean them, and what is doubtful gets a warning."""

import json
import warnings

import pytest

from cfgdecode import Grammar, Tools
from cfgdecode.cli import main

STRING, NULL = {"type": "string"}, {"type": "null"}
RECORD = {"properties": {"a": STRING}}
DRAFT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
SAMPLES = ["{}", "[]", '"a"', "1", "null"]


def allowed(schema, **options):
    return list(filter(Grammar.from_json_schema(schema, **options).matches, SAMPLES))


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({**STRING, "nullable": True}, ['"a"', "null"]),
        ({**STRING, "nullable": False}, ['"a"']),
        ({"enum": ["a"], "nullable": True}, ['"a"', "null"]),
        ({"$ref": "#/$defs/a", "nullable": True, "$defs": {"a": STRING}}, ['"a"', "null"]),
        ({"allOf": [{"allOf": [STRING], "nullable": True}]}, ['"a"', "null"]),
        ({**RECORD, "nullable": True}, ["{}", "null"]),
        ({"allOf": [RECORD, {"nullable": True}]}, ["{}", "null"]),
        ({"oneOf": [{**STRING, "nullable": True}, {"type": "integer", "nullable": True}]}, ['"a"', "1", "null"]),
        (RECORD, ["{}"]),
        ({"items": STRING}, ["[]"]),
        ({**RECORD, "items": STRING}, ["{}", "[]"]),
        ({**RECORD, "type": ["object", "string"]}, ["{}", '"a"']),
        ({**RECORD, "enum": [1, {}]}, ["{}", "1"]),
        ({"anyOf": [RECORD, NULL]}, ["{}", "null"]),
        ({"anyOf": [RECORD, {"minLength": 1}]}, SAMPLES),
        ({**RECORD, "anyOf": [{"required": []}, NULL]}, ["{}", "null"]),
        ({"allOf": [{"title": "A"}, {"$ref": "#/$defs/a"}], "$defs": {"a": RECORD}}, ["{}"]),
        ({**RECORD, "allOf": [STRING]}, ['"a"']),
        # Logic sees that the specification lets a string pass `properties`.
        ({"not": RECORD}, []),
        ({"oneOf": [RECORD, STRING]}, ["{}"]),
        ({"if": RECORD, "then": STRING, "else": False}, ['"a"']),
        ({"properties": {"a": False}, "required": ["a"]}, SAMPLES[1:]),
    ],
)
def test_what_is_written(schema, expected):
    assert allowed(schema) == expected


def test_the_specification_can_be_had():
    assert allowed(RECORD, extra_properties=True) == SAMPLES
    assert allowed({**STRING, "nullable": True}, ignore=["nullable"]) == ['"a"']


def test_a_property_without_a_type_is_written_as_meant():
    grammar = Grammar.from_json_schema({"properties": {"inner": RECORD}, "allOf": [{"properties": {"inner": RECORD}}]})
    assert grammar.matches('{"inner": {"a": ""}}') and not grammar.matches('{"inner": "a"}')


def warnings_of(make, *arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        make(*arguments)
    assert {each.filename for each in caught} <= {__file__}
    return [str(each.message) for each in caught]


@pytest.mark.parametrize(
    ("schema", "place", "advice"),
    [
        ({"type": "object", "propertise": {}}, "#/propertise", "'properties'?"),
        ({"items": {**STRING, "max_length": 3}}, "#/items/max_length", "'maxLength'?"),
        ({"items": {"ref": "#"}}, "#/items/ref", "'$ref'?"),
        ({"type": "object", "require": ["a"]}, "#/require", "'required'?"),
        ({"type": "object", "additionalProperty": False}, "#/additionalProperty", "'additionalProperties'?"),
        ({"minLength": 1, "tpye": "string"}, "#/tpye", "'type'?"),
        ({**DRAFT, "items": {**STRING, "nullable": True}}, "#/items/nullable", 'Add "null" to the type'),
        ({**STRING, "nullable": "true"}, "#/nullable", "got 'true'"),
    ],
)
def test_a_warning_says_where_and_what_to_do(schema, place, advice):
    (message,) = warnings_of(Grammar.from_json_schema, schema)
    assert message.startswith(f"schema at {place}: ") and message.endswith(advice)


@pytest.mark.parametrize(
    "schema",
    [
        {**STRING, "title": "Anything", "note": "", "href": "", "x-type": "", "_format": "", "id": "a"},
        {"properties": {"schema": RECORD, "propertise": STRING, "nullable": STRING}},
        {**RECORD, "schema": {}},
        {**DRAFT, "type": ["string", "null"], "nullable": True},
        {**STRING, "types": []},
    ],
)
def test_an_ordinary_schema_gets_none(schema):
    assert warnings_of(Grammar.from_json_schema, schema) == []


def test_there_are_only_so_many():
    schema = {"properties": {str(number): {"tpye": "string"} for number in range(100)}}
    assert len(warnings_of(Grammar.from_json_schema, schema)) == 10


def test_a_tool_is_named():
    (message,) = warnings_of(Tools, [{"name": "f", "parameters": {"type": "object", "propertise": {}}}])
    assert message.startswith("the tool 'f': schema at #/propertise")


@pytest.mark.filterwarnings("default")
def test_the_command_shows_them_and_takes_an_order(tmp_path, capsys):
    schema, text = tmp_path / "schema.json", tmp_path / "text.json"
    schema.write_text(json.dumps({"properties": {"a": {}, "b": {"\x1btype": 1}}}))
    text.write_text('{"b": 1, "a": 1}')
    assert main(["check", str(schema), str(text)]) == 0
    assert "\nwarning: schema at #/properties/b/%1Btype: " in capsys.readouterr().out
    assert main(["check", "--key-order", "declared", str(schema), str(text)]) == 1
    assert main(["sample", str(schema)]) == 0
    assert capsys.readouterr().err.startswith("cfgdecode: warning: schema at #/properties/b/")
