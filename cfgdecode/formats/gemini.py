"""Gemini's schemas as JSON Schema.

They are protocol buffers. In their JSON a name may be in snake case, a count may be a string, and a type may be a
number. The values of an enum are always strings, as in {"type": "INTEGER", "format": "enum", "enum": ["101", "201"]}.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

_COUNTS = [f"{end}{what}" for end in ("min", "max") for what in ("Items", "Length", "Properties")]
_FIELDS = frozenset(
    ["type", "format", "title", "description", "example", "nullable", "enum", "pattern", "minimum", "maximum"]
) | {"items", "properties", "required", "additionalProperties", "propertyOrdering", "anyOf", "ref", "defs", *_COUNTS}
_SPELLINGS = {re.sub("[A-Z]", r"_\g<0>", name).lower(): name for name in _FIELDS}
# Google's older Python packages add an underscore, to avoid Python's built-ins.
_SPELLINGS |= {"type_": "type", "format_": "format"}
# Indexed by the number that stands for each type.
_TYPES = ["type_unspecified", "string", "number", "integer", "boolean", "array", "object", "null"]
_ENUM_VALUES = {"integer": (int,), "number": (int, float), "boolean": (bool,)}


def has_its_type(schema: Mapping[str, Any]) -> bool:
    """Whether the root's type is spelt as only Gemini spells it."""
    return "type_" in schema or schema.get("type") == "OBJECT"


def as_json_schema(schema: Mapping[str, Any]) -> Any:
    """A converted copy. Plain JSON Schema keeps its meaning, so a definition need not be known to be Gemini's.

    It keeps its own stack, since a schema may be very deep, or contain itself.
    """
    root = [schema]
    copies: dict[int, dict[str, Any]] = {}
    waiting: list[tuple[Any, Any]] = [(root, 0)]
    while waiting:
        holder, key = waiting.pop()
        if not isinstance(given := holder[key], Mapping):
            continue
        if id(given) not in copies:
            copy = copies[id(given)] = _own_keywords(given)
            waiting += [(copy, name) for name in ("items", "additionalProperties") if name in copy]
            for name in "properties", "defs", "$defs", "anyOf":
                if isinstance(group := copy.get(name), Mapping | list):
                    copy[name] = group = list(group) if isinstance(group, list) else dict(group)
                    waiting += [(group, each) for each in (range(len(group)) if isinstance(group, list) else group)]
        holder[key] = copies[id(given)]
    return root[0]


def _own_keywords(schema: Mapping[str, Any]) -> dict[str, Any]:
    own: dict[str, Any] = {}
    for key, value in schema.items():
        name = _SPELLINGS.get(key, key)
        if value is not None or name not in _FIELDS:
            own[name if schema.get(name) is None else key] = value
    for name in _COUNTS:
        if isinstance(count := own.get(name), str) and re.fullmatch("[0-9]{1,19}", count):
            own[name] = int(count)
    if "type_" in schema:
        own = _without_unset_fields(own)
    if isinstance(own.get("ref"), str) and own["ref"].startswith("#/defs/"):
        own.setdefault("$ref", own.pop("ref"))
    kind = own.get("type")
    if isinstance(kind, int) and not isinstance(kind, bool) and 0 <= kind < len(_TYPES):
        kind = _TYPES[kind]
    if isinstance(kind, str):
        own["type"] = kind = kind.lower()
        if kind == _TYPES[0]:
            del own["type"]
        elif kind in _ENUM_VALUES and isinstance(own.get("enum"), list):
            own["enum"] = [_enum_value(each, _ENUM_VALUES[kind]) for each in own["enum"]]
    return own


def _without_unset_fields(own: dict[str, Any]) -> dict[str, Any]:
    """Drops the fields that are not set. `to_dict` in Google's older packages writes those as 0, "" or []."""
    has_no_maximum = own.get("maximum") == 0 and isinstance(own.get("minimum"), int | float) and own["minimum"] >= 0
    zero_is_unset = _FIELDS if has_no_maximum else _FIELDS - {"minimum", "maximum"}
    return {name: value for name, value in own.items() if value or name not in zero_is_unset}


def _enum_value(value: Any, types: tuple[type, ...]) -> Any:
    with suppress(ValueError, RecursionError):
        if isinstance(value, str) and type(read := json.loads(value)) in types:
            return read
    return value
