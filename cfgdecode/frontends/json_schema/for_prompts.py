"""Tool definitions as a chat template can print them.

Templates are written for the definitions that transformers makes of a function: each has a description and
parameters, and each parameter has a `type`, with no references, and with `nullable` in place of a union with null.
The mask enforces the schema as it was given, whatever is shown here.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from cfgdecode.errors import CfgdecodeError
from cfgdecode.frontends.json_data.text import json_text
from cfgdecode.frontends.json_schema.faults import Fault
from cfgdecode.frontends.json_schema.inlining import Schema, inlined, subschemas
from cfgdecode.frontends.json_schema.read.keywords import KEYWORDS
from cfgdecode.frontends.provenance.recipes import KEYWORD

LONGEST_PATTERN = 300
ENUM_NAMES = "x-enum-varnames"  # The keyword under which OpenAPI's tools list the names of an enum's values.

_TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
_TYPE_HINTS = {"properties": "object", "items": "array", "prefixItems": "array"}


def for_a_prompt(definitions: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Simplified copies of definitions that are in OpenAI's form."""
    shown = _without_long_data(list(definitions))
    for each in shown:
        function = each["function"] = {"name": "", "description": ""} | each["function"]
        parameters = function["parameters"] = _plain(function.get("parameters") or {})
        parameters["type"] = "object"
        for keyword, kind in ("properties", dict), ("required", list):
            if not isinstance(parameters.get(keyword), kind):
                parameters[keyword] = kind()
    return list(shown)


def named_values(schema: Schema) -> list[tuple[Any, str]]:
    """Each value of an enum with its name, if the schema has names."""
    values, names = [schema["const"]] if "const" in schema else schema.get("enum"), schema.get(ENUM_NAMES)
    if isinstance(values, list) and isinstance(names, list) and len(values) == len(names):
        return list(zip(values, map(str, names), strict=True))
    return []


def _without_long_data(value: Any) -> Any:
    """A copy without the data of grammars, and without very long patterns.

    It keeps its own stack, since a schema may be very deep, or contain itself.
    """
    holder = [value]
    copies: dict[int, Any] = {}
    waiting: list[tuple[Any, Any]] = [(holder, 0)]
    while waiting:
        parent, key = waiting.pop()
        if not isinstance(value := parent[key], Mapping | list):
            continue
        if id(value) not in copies:
            copy = copies[id(value)] = list(value) if isinstance(value, list) else _shown_keywords(value)
            waiting += [(copy, each) for each in (range(len(copy)) if isinstance(copy, list) else copy)]
        parent[key] = copies[id(value)]
    return holder[0]


def _shown_keywords(schema: Mapping[str, Any]) -> Schema:
    shown = {name: value for name, value in schema.items() if name != KEYWORD}
    if isinstance(shown.get("pattern"), str) and len(shown["pattern"]) > LONGEST_PATTERN:
        del shown["pattern"]
    if shown.get("properties") == []:  # PHP writes an empty object as [], and chat templates call `.items()` on it.
        shown["properties"] = {}
    return shown


def _plain(given: Schema) -> Schema:
    try:
        root = inlined(json.loads(json_text(given)))
    # The schema contains itself as a Python object, or is too large to print.
    except (CfgdecodeError, Fault, RecursionError):
        return _top_level(given)
    schemas = [root]
    for schema in schemas:
        schemas += [holder[key] for _, holder, key in subschemas(schema)]
    for schema in reversed(schemas):  # So each is simplified after its parts.
        _merge_parts(schema)
        _simplify_unions(schema)
        _name_type(schema)
        _replace_boolean_properties(schema)
        _describe_values(schema)
    for schema in schemas:
        _describe_default(schema)
    return root


def _top_level(schema: Schema) -> Schema:
    """A schema with only the type and the description of each property."""

    def brief(value: Any) -> Schema:
        found = value if isinstance(value, dict) else {}
        return {keyword: found[keyword] for keyword in ("type", "description") if isinstance(found.get(keyword), str)}

    properties = {name: brief(value) for name, value in schema.get("properties", {}).items()}
    return {"type": "object", "properties": properties, "required": list(schema.get("required", ()))}


def _merge_parts(schema: Schema) -> None:
    if isinstance(parts := schema.get("allOf"), list):
        del schema["allOf"]
        if left := [part for part in parts if not _merge(schema, part)]:
            schema["allOf"] = [*schema.get("allOf", ()), *left]


def _merge(schema: Schema, part: Any) -> bool:
    """Adds the keywords of `part` and returns True, unless both constrain the same thing in different ways."""
    if not isinstance(part, dict):
        return part is True
    joined: Schema = {}
    for keyword in part.keys() & schema.keys():
        match keyword, schema[keyword], part[keyword]:
            case _, own, other if own == other:
                pass
            case "description", str(own), str(other):
                joined[keyword] = f"{own} {other}".strip()
            case "required", list(own), list(other):
                joined[keyword] = own + [each for each in other if each not in own]
            case "properties", dict(own), dict(other) if own.keys().isdisjoint(other):
                joined[keyword] = own | other
            case _ if keyword in KEYWORDS:
                return False
    schema |= {keyword: value for keyword, value in part.items() if keyword not in schema} | joined
    return True


def _simplify_unions(schema: Schema) -> None:
    if isinstance(schema.get("discriminator"), dict):  # Its mapping names definitions that are gone.
        del schema["discriminator"]
    for keyword in [each for each in ("anyOf", "oneOf") if isinstance(schema.get(each), list) and "type" not in schema]:
        options = schema.pop(keyword)
        others = [each for each in options if each != {"type": "null"}]
        if others and len(others) < len(options):
            options, schema["nullable"] = others, True
        if len(options) == 1 and _merge(schema, options[0]):
            continue
        if all(isinstance(each, dict) and list(each) == ["type"] and isinstance(each["type"], str) for each in options):
            schema["type"] = [each["type"] for each in options]
        else:
            schema[keyword] = options
    if isinstance(kinds := schema.get("type"), list) and (others := [each for each in kinds if each != "null"]):
        schema["type"] = others if others[1:] else others[0]
        if len(others) < len(kinds):
            schema["nullable"] = True


def _name_type(schema: Schema) -> None:
    """Adds an implied `type`, since a template may look at `enum`, `properties` or `items` only under their type."""
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    kinds = {kind for keyword, kind in _TYPE_HINTS.items() if keyword in schema}
    if isinstance(schema.get("enum"), list):
        kinds = {_TYPE_NAMES[type(each)] for each in schema["enum"] if each is not None}
    if len(kinds) == 1:
        schema.setdefault("type", kinds.pop())


def _replace_boolean_properties(schema: Schema) -> None:
    """The schema `true` allows any value, as `{}` does, and `false` forbids the key."""
    if isinstance(properties := schema.get("properties"), dict):
        schema["properties"] = {key: {} if x is True else x for key, x in properties.items() if x is not False}


def _describe_values(schema: Schema) -> None:
    if not isinstance(schema.get("description", ""), str):  # A template would fail to join it to its own text.
        del schema["description"]
    if pairs := named_values(schema):
        _add_sentence(schema, ", ".join(f"{as_json(value)} is {name}" for value, name in pairs))
    schema.pop(ENUM_NAMES, None)


def _describe_default(schema: Schema) -> None:
    """Moves a choice's default into its description unless it is a string. Some templates fail on any other."""
    is_choice = "enum" in schema or "oneOf" in schema
    if is_choice and not isinstance(schema.get("default", ""), str) and (default := schema.pop("default")) is not None:
        _add_sentence(schema, f"The default is {as_json(default)}")


def _add_sentence(schema: Schema, text: str) -> None:
    before = str(schema.get("description") or "").rstrip()
    schema["description"] = f"{before}{'.' * before[-1:].isalnum()} {text}.".lstrip()


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
