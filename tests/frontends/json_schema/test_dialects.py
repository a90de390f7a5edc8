"""Schemas as other tools write them, and roots that are no schema."""

import json
import re

import pytest
import regex

from cfgdecode import Grammar, GrammarError
from cfgdecode.cli import main

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
RECORD = {"type": "object", "properties": {"a": INTEGER}}


def verdicts(schema, *values, **options):
    grammar = Grammar.from_json_schema(schema, **options)
    return [grammar.matches(json.dumps(value)) for value in values]


@pytest.mark.parametrize(
    ("root", "advice"),
    [
        ({"name": "a", "strict": True, "schema": RECORD}, "its ['schema']"),
        ({"type": "json_schema", "json_schema": {"name": "a", "schema": RECORD}}, "its ['json_schema']['schema']"),
        ({"format": {"type": "json_schema", "name": "a", "schema": RECORD}}, "its ['format']['schema']"),
        ({"name": "a", "description": "b", "parameters": RECORD}, "its ['parameters']"),
        ({"name": "a", "parameters": RECORD, "required": ["a"]}, "its ['parameters']"),
        ({"type": "object", "parameters": RECORD}, "its ['parameters']"),
        ({"type": "function", "function": {"name": "f", "parameters": RECORD}}, "its ['function']['parameters']"),
        ({"name": "a", "outputSchema": STRING, "inputSchema": RECORD}, "its ['inputSchema']"),
        ({"toolSpec": {"inputSchema": {"json": RECORD}}}, "its ['toolSpec']['inputSchema']['json']"),
        ({"tools": [{"name": "a", "input_schema": RECORD}]}, "its ['tools'][0]['input_schema']"),
        (
            {"kind": "CustomResourceDefinition", "spec": {"versions": [{"schema": {"openAPIV3Schema": RECORD}}]}},
            "its ['spec']['versions'][0]['schema']['openAPIV3Schema']",
        ),
        ({"openapi": "3.0.3", "components": {"schemas": {"Boat": RECORD}}}, "its ['components']['schemas']['Boat']"),
        ({"swagger": "2.0", "definitions": {"a/b": RECORD}}, '"$ref": "#/definitions/a~1b"'),
        ({"$schema": "https://json-schema.org/draft/2020-12/schema", "$defs": {"A": RECORD}}, "its ['$defs']['A']"),
        ({"openapi": "3.1.0", "paths": {}}, "'openapi' is no keyword"),
        ({"name": STRING, "age": INTEGER}, 'put them under {"type": "object", "properties"'),
        ({"name": "Ada", "age": 36}, "'name' is no keyword"),
        ({"propertise": {}}, "Did you mean 'properties'?"),
        ({"type": "object", "json_schema": {"name": "a", "schema": RECORD}}, "its ['json_schema']['schema']"),
        ({"type": "object", "function": {"name": "f", "parameters": RECORD}}, "its ['function']['parameters']"),
        ({"type": "array", "schema": {"type": "array", "items": RECORD}}, "its ['schema']"),
        ({"required": True, "content": {"application/json": {"schema": RECORD}}}, "['application/json']['schema']"),
        ({"name": "f", "parameters": {"a": INTEGER}, "required": ["a"]}, "The keys of its ['parameters'] look like"),
        ({"type": "object", "fields": {"a": INTEGER}}, "its ['fields']['a']"),
        *[
            (root, 'put them under {"type": "object", "properties"')
            for root in (
                {"id": INTEGER},
                {"title": STRING, "description": STRING},
                {"title": "string", "description": "string"},
                {"type": STRING},
                {"a": INTEGER, "required": ["a"]},
                {"a": INTEGER, "minProperties": 1, "additionalProperties": False},
                {"type": "object", "a": INTEGER},
                {"order": STRING, "items": {"type": "array"}},
                {"query": STRING, "pattern": STRING},
            )
        ],
        ({"name": "string", "date": "string", "format": "string"}, "'name' is no keyword"),
        ({"invoice": "text", "items": [{"sku": "text"}]}, "'invoice' is no keyword"),
    ],
)
def test_a_root_that_is_no_schema_is_refused_with_the_part_to_pass(root, advice):
    with pytest.raises(GrammarError, match=f"^schema at #: it is no schema.*{re.escape(advice)}"):
        Grammar.from_json_schema(root)
    with pytest.raises(GrammarError, match="it is no schema"):
        Grammar.from_structural_tag({"format": {"type": "json_schema", "json_schema": root}})


@pytest.mark.parametrize(
    "root",
    [
        {},
        True,
        {"title": "Anything", "description": "", "x-tag": {}},
        {"$defs": {}},
        {"id": "urn:a", "default": {"type": "string"}},
        {"type": "object", "title": "object", "name": "Anything", "self": {"vendor": "a"}},
        {"$schema": "http://json-schema.org/draft-07/schema#", "version": 2, "required": ["a"]},
        {"label": "Some", "minProperties": 1},
        {"note": RECORD, "additionalProperties": {"type": "array"}},
    ],
)
def test_a_schema_for_any_value_is_none_of_those(root):
    assert verdicts(root, {"a": [1]}) == [True]


def test_a_schema_of_items_may_have_unknown_keys():
    assert verdicts({"name": "Counts", "items": INTEGER}, [1], ["a"]) == [True, False]


def test_the_advice_for_an_openapi_document_works():
    schemas = {"Boat": {"properties": {"crew": {"$ref": "#/components/schemas/Count"}}}, "Count": INTEGER}
    document = {"openapi": "3.0.3", "components": {"schemas": schemas}, "$ref": "#/components/schemas/Boat"}
    assert verdicts(document, {"crew": 3}, {"crew": "3"}) == [True, False]


POSIX_NAMES = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit"


@pytest.mark.parametrize("name", POSIX_NAMES.split())
@pytest.mark.parametrize("form", ["[[:%s:]]", "[^[:%s:]]", "[[:^%s:]]", "[-é[:%s:]_]"])
def test_posix_classes_are_those_of_the_regex_package_in_ascii(name, form):
    characters = [*map(chr, range(128)), "é", "٣"]
    expected = [bool(regex.fullmatch(form % name, each, regex.ASCII)) for each in characters]
    assert verdicts({"pattern": f"^{form % name}$"}, *characters) == expected


def test_a_posix_class_in_a_key_or_with_other_cases():
    assert verdicts({"patternProperties": {"^[[:lower:]]+$": INTEGER}}, {"ab": 1}, {"l]": 1}) == [True, False]
    assert verdicts({"pattern": "(?i)^[[:upper:]][[:^lower:]]$"}, "a1", "aA") == [True, False]


@pytest.mark.parametrize(("pattern", "problem"), [("[[:letter:]]", "no POSIX class"), ("^[:alpha:]+$", "write [[:al")])
def test_a_faulty_posix_class_is_refused(pattern, problem):
    with pytest.raises(GrammarError, match=f"#/pattern: .*{re.escape(problem)}"):
        Grammar.from_json_schema({"pattern": pattern})


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [
        ("int8", -128, 127),
        ("uint8", 0, 255),
        ("int16", -32768, 32767),
        ("uint16", 0, 65535),
        ("int32", -2147483648, 2147483647),
        ("uint32", 0, 4294967295),
        ("int64", -9223372036854775808, 9223372036854775807),
        ("uint64", 0, 18446744073709551615),
        ("uint", 0, 18446744073709551615),
        ("int128", -(2**127), 2**127 - 1),
        ("double-int", -9007199254740991, 9007199254740991),
    ],
)
def test_an_integer_format_is_a_range(name, low, high):
    values = [*range(-300, 300), *(end + side * 10**x for end in (low, high) for side in (-1, 0, 1) for x in range(40))]
    expected = [low <= value <= high for value in values]
    for kind in "integer", "number", ["integer", "null"]:
        assert verdicts({"type": kind, "format": name}, *values, 1.5) == [*expected, False]
    assert verdicts({**STRING, "format": name}, *map(str, values), "01", "") == [*expected, False, False]


def test_an_integer_format_beside_other_keywords():
    byte = {**INTEGER, "format": "uint8"}
    assert verdicts({**byte, "minimum": 7, "maximum": 999, "multipleOf": 5}, 5, 10, 255, 260) == [
        False,
        True,
        True,
        False,
    ]
    assert verdicts({"format": "uint8"}, "any text", 256) == [True, False]
    assert verdicts(byte, 256, ignore=["format"]) == [True]


@pytest.mark.parametrize(
    ("rest", "good", "bad"),
    [
        ({**STRING, "enum": ["Open", "Paid", "1"]}, "Paid", "2"),
        ({**STRING, "const": "Paid"}, "Paid", "1"),
        ({**INTEGER, "enum": [1, 2**32 - 1]}, 2**32 - 1, 2),
        ({**STRING, "pattern": "^[A-Z]+$"}, "AB", "1"),
        ({**STRING, "minLength": 12}, "twelve chars", "1"),
        ({**INTEGER, "minimum": 2**32}, 2**32, 1),
        ({"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}, 0.5, 1),
    ],
)
def test_an_integer_format_yields_to_the_keywords_that_contradict_it(rest, good, bad):
    schema = {"properties": {"a": {**rest, "format": "int32"}}}
    assert verdicts(schema, {"a": good}, {"a": bad}) == [True, False]


def test_kubernetes_keeps_unknown_fields_only_where_it_says_so():
    schema = {"type": "object", "properties": {"inner": RECORD}, "x-kubernetes-preserve-unknown-fields": True}
    values = {"other": {"b": [1]}}, {"inner": {"a": 1}}, {"inner": {"b": 1}}, {"inner": 1}
    assert verdicts(schema, *values) == [True, True, False, False]
    assert verdicts({"x-kubernetes-preserve-unknown-fields": True}, {"a": 1}, [1], "a") == [True] * 3


def test_kubernetes_int_or_string_takes_limits():
    schema = {"x-kubernetes-int-or-string": True, "pattern": "%$", "maximum": 9, "nullable": True}
    assert verdicts(schema, 9, "5%", None, 10, "5", 1.5, [1], True) == [True] * 3 + [False] * 5


def test_an_embedded_kubernetes_resource():
    schema = {"type": "object", "properties": {"spec": RECORD}, "x-kubernetes-embedded-resource": True}
    pod = {"apiVersion": "apps/v1", "kind": "Pod"}
    labelled = {**pod, "metadata": {"name": "web", "labels": {"app.kubernetes.io/name": "web"}}, "spec": {"a": 1}}
    assert verdicts(schema, pod, labelled) == [True, True]
    faults = {"kind": ""}, {"kind": "a b"}, {"apiVersion": "a/b/c"}, {"metadata": {"labels": {"a b": ""}}}, {"other": 1}
    assert not any(verdicts(schema, {"kind": "Pod"}, {"apiVersion": "v1"}, *[pod | each for each in faults]))
    assert verdicts(schema | {"x-kubernetes-preserve-unknown-fields": True}, pod | {"other": 1}) == [True]


PORT = {"type": "object", "properties": {"port": INTEGER, "name": STRING}, "required": ["port"]}
PORTS = {"type": "array", "items": PORT, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["port"]}


def test_kubernetes_lists():
    lists = [{"port": 1}], [{"port": 1}, {"port": 2}], [{"port": 1}, {"port": 1}]
    only_keys = {**PORT, "properties": {"port": INTEGER}, "additionalProperties": False}
    assert verdicts(PORTS | {"items": only_keys}, *lists) == [True, True, False]
    assert verdicts(PORTS | {"x-kubernetes-patch-merge-key": "port"}, *lists) == [True, True, False]
    assert verdicts(PORTS, *lists, ignore=["x-kubernetes-list-map-keys"]) == [True, True, False]
    assert verdicts(PORTS | {"maxItems": 1}, *lists) == [True, False, False]
    assert verdicts({"x-kubernetes-list-type": "atomic"}, *lists) == [True, True, True]
    with pytest.raises(GrammarError, match="#/x-kubernetes-list-type: must be"):
        Grammar.from_json_schema({"x-kubernetes-list-type": "bag"})


def test_cel_rules_are_refused_unless_they_are_ignored(tmp_path, capsys):
    schema = {"properties": {"a": {**INTEGER, "x-kubernetes-validations": [{"rule": "self > 1"}]}}}
    (path := tmp_path / "schema.json").write_text(json.dumps(schema))
    assert main(["check", str(path)]) == 2
    assert "#/properties/a/x-kubernetes-validations: Kubernetes' CEL rules" in capsys.readouterr().err
    assert main(["check", "--ignore", "x-kubernetes-validations", str(path)]) == 0
    assert verdicts({**INTEGER, "x-kubernetes-validations": []}, 1) == [True]


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "object", "properties": [], "required": []}, {}, {"a": 1}),
        (
            {"properties": {"a": []}, "patternProperties": [], "dependentRequired": [], "$defs": []},
            {"a": [1]},
            {"b": 1},
        ),
        ({"type": "object", "additionalProperties": [], "propertyNames": []}, {"a": 1}, []),
        ({"prefixItems": [INTEGER], "items": []}, [1, "a"], ["a"]),
        ({"items": [], "additionalItems": INTEGER}, [1], ["a"]),
        ({"allOf": [[], {"$ref": "#/$defs/a"}, INTEGER], "$defs": {"a": []}}, 1, "a"),
        ({"const": []}, [], {}),
        ({"type": "OBJECT", "properties": {"a": {"type": "Integer"}}}, {"a": 1}, {"a": "1"}),
        ({"type": ["STRING", "string", "Null"]}, None, 1),
    ],
)
def test_empty_objects_from_php_and_types_in_any_case(schema, good, bad):
    assert verdicts(schema, good, bad) == [True, False]


def test_a_list_of_properties_is_still_an_error():
    with pytest.raises(GrammarError, match="#/properties: must be an object"):
        Grammar.from_json_schema({"properties": [STRING]})


@pytest.mark.parametrize(
    ("schema", "lost"),
    [
        ({**STRING, "enum": [1, 2, "AB"]}, "enum: 1, 2 can never"),
        ({**INTEGER, "enum": ["1", 1.5, 2]}, "enum: '1', 1.5 can never"),
        ({**STRING, "enum": ["a", None, ["b"]]}, "enum: None, an array can never"),
        ({**STRING, "format": "date", "enum": ["today", "2024-03-14"]}, "enum: 'today' can never"),
        ({**STRING, "const": 1}, "const: 1 can never"),
    ],
)
def test_a_listed_value_that_its_own_subschema_rules_out_gives_a_warning(schema, lost):
    with pytest.warns(UserWarning, match=f"^schema at #/properties/a/{lost}"):
        Grammar.from_json_schema({"properties": {"a": schema}})


@pytest.mark.filterwarnings("error")
def test_an_enum_that_loses_nothing_gives_none():
    assert verdicts({**STRING, "nullable": True, "enum": ["a", None]}, "a", None) == [True, True]
    assert verdicts({"type": ["integer", "array"], "enum": [1.0, [1]], "minimum": 0}, 1, [1]) == [True, True]
