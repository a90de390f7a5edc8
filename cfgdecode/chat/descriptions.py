"""Describes a schema to a model in a few plain lines. A mask only rules tokens out, and shows the model nothing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from cfgdecode.errors import CfgdecodeError
from cfgdecode.frontends.json_schema.faults import Fault
from cfgdecode.frontends.json_schema.for_prompts import LONGEST_PATTERN, as_json, named_values
from cfgdecode.frontends.json_schema.read import kubernetes
from cfgdecode.frontends.json_schema.read.keywords import type_named
from cfgdecode.frontends.json_schema.read.references import Resolver, Scope

MOST_VALUES = 100  # The most values of an enum that are listed. A longer list does not help a model.
MOST_LINES = 500
_DEEPEST = 12
_MOST_SUBSCHEMAS = 10 * MOST_LINES

_HINTS_OF_KIND = {
    "properties": "object",
    "required": "object",
    "additionalProperties": "object",
    "items": "array",
    "prefixItems": "array",
}
_FORMATS = {
    "date": "a date as YYYY-MM-DD",
    "time": "a time as HH:MM:SS",
    "date-time": "a date and time as YYYY-MM-DDTHH:MM:SS",
    "duration": "a duration such as P1DT2H",
}
_LIMITS = {
    "minimum": "at least {}",
    "exclusiveMinimum": "above {}",
    "maximum": "at most {}",
    "exclusiveMaximum": "below {}",
    "multipleOf": "a multiple of {}",
    "minLength": "at least {} characters",
    "maxLength": "at most {} characters",
    "pattern": "matching {}",
    "minItems": "at least {} items",
    "maxItems": "at most {} items",
    "minProperties": "at least {} keys",
    "maxProperties": "at most {} keys",
}
LIMIT_KEYWORDS = (*_LIMITS, "format", "uniqueItems")


def describe_answer(schema: Any, documents: Mapping[str, Any], *, is_json: bool, opening: str = "Answer") -> str:
    """The description of a schema.

    Unless `is_json`, it lists strings that are written bare. `opening` is the start of the first sentence, up to its
    verb.
    """
    traits, about, lines = _Outline({"": schema, **documents}).whole()
    if not is_json:
        values = [f"{value} ({name})" for value, name in named_values(schema)] or schema.get("enum", [])
        heading = f"{opening} with one of these: {', '.join(values)}." if 0 < len(values) <= MOST_VALUES else ""
    elif traits[:1] in (["integer"], ["number"], ["boolean"]):
        article = {"integer": "an integer", "number": "a number", "boolean": "true or false"}[traits[0]]
        heading = f"{opening} with just {', '.join([article, *traits[1:]])}."
    else:
        shape = "" if traits in (["object"], []) else f" ({', '.join(traits)})"
        ending = "." if not lines else ", with these keys:" if lines[0][0] == "-" else ":"
        heading = f"{opening} in JSON{shape}{ending}"
    return "\n".join(filter(None, [about, heading, *lines]))


def describe_tools(definitions: Sequence[Mapping[str, Any]], heading: str) -> str:
    lines = [heading]
    for function in (each["function"] for each in definitions):
        about = _one_line(function.get("description"))
        lines += [f"{function['name']}: {about}" if about else function["name"]]
        lines += _Outline({"": function["parameters"]}, has_defaults=True).whole().lines
    return "\n".join(lines)


def describe_parameter(parameters: Mapping[str, Any], name: str) -> str:
    """What `describe_tools` says of one parameter, on one line."""
    alone = {"properties": {name: parameters["properties"][name]}, "required": [name], "$defs": parameters.get("$defs")}
    lines = _Outline({"": alone}, has_defaults=True).whole().lines
    return _one_line(" ".join(lines).removeprefix(f"- {name}").removeprefix(":"))


Part = tuple[Any, Scope]  # A subschema, and the scope that resolves its references.


class _Description(NamedTuple):
    traits: list[str]  # The kind of a value, and its limits.
    about: str
    lines: list[str]  # The lines that describe its keys.


class _Outline:
    """Describes one schema. It leaves out what it has no words for, such as `not`. The mask still enforces that."""

    def __init__(self, documents: dict[str, Any], *, has_defaults: bool = False) -> None:
        """Defaults help with a tool's arguments. In an answer, a model would copy them in place of the facts."""
        self._root, self._room, self._has_defaults = documents.pop(""), _MOST_SUBSCHEMAS, has_defaults
        self._resolver = Resolver(self._root, documents, frozenset())

    def whole(self) -> _Description:
        told = self._of([(self._root, self._resolver.root)], ())
        is_cut = len(told.lines) > MOST_LINES or self._room < 0
        return told._replace(lines=[*told.lines[: MOST_LINES - 1], "and more"]) if is_cut else told

    def _of(self, parts: list[Part], around: tuple[int, ...]) -> _Description:
        """Describes a value that must satisfy all of `parts`. `around` has the ids of the enclosing subschemas."""
        self._room -= 1
        if len(around) > _DEEPEST or self._room < 0:
            return _Description([], "", [])
        parts = self._with_what_they_add(parts)
        schemas = [schema for schema, _ in parts]
        if any(id(schema) in around for schema in schemas):
            return _Description(["the same form as above"], _one_line(schemas[0].get("description")), [])
        around, merged = (*around, *map(id, schemas)), _merged(schemas)

        def inner(*keywords: str) -> list[_Description]:
            found = [(_as_list(schema.get(each)), scope) for schema, scope in parts for each in keywords]
            values, scope = next((each for each in found if each[0]), ([], None))
            return [self._of([(value, scope)], around) for value in values if scope and isinstance(value, dict)]

        options, items, values = inner("anyOf", "oneOf"), inner("prefixItems", "items"), inner("additionalProperties")
        kind = self._kind(merged)
        kind += _phrases(" of ", items, ", then ") + _phrases(" with keys ", inner("propertyNames"), "")
        kind += _phrases(" with values ", values, "")
        lines = self._keys(parts, around)
        for inside, heading in (options, "either"), (items, "in its items"), (values, "in each value"):
            shaped = [each.lines for each in inside if each.lines]
            for index, own in enumerate(shaped):
                word = heading if not index else "or" if inside is options else "then"
                lines += own if len(shaped) == 1 and inside is not values else [word, *own]
        # If only one option or item has a description, it describes the whole. Several are each put beside their kind.
        notes = [each.about for each in (*options, *items, *values) if each.about]
        about = _one_line(merged.get("description")) or (notes[0] if len(notes) == 1 else "")
        options = [
            each._replace(traits=[*each.traits, each.about]) if each.about and notes[1:] else each for each in options
        ]
        traits = [*filter(None, [kind, _phrases("", options, " or ")])]
        if traits and any(each.get("nullable") is True and "nullable" in scope.keywords for each, scope in parts):
            traits[-1] += " or null"
        traits += _limits(merged)
        if self._has_defaults and merged.get("default") is not None:
            traits.append(f"default {as_json(merged['default'])}")
        return _Description(traits, about, lines)

    def _keys(self, parts: list[Part], around: tuple[int, ...]) -> list[str]:
        keys: dict[str, list[Part]] = {}
        for schema, scope in parts:
            for key, value in schema["properties"].items() if isinstance(schema.get("properties"), dict) else ():
                keys.setdefault(key, []).append((value, scope))
        required = [key for schema, _ in parts for key in _as_list(schema.get("required")) if isinstance(key, str)]
        needed, lines = set(required), []
        for key in dict.fromkeys([*keys, *required]):
            if self._room > 0 and all(value is not False for value, _ in keys.get(key, ())):
                traits, about, own = self._of(keys.get(key, []), around)
                traits = traits + ["optional"] * (key not in needed)
                lines.append(f"- {key}" + f" ({', '.join(traits)})" * bool(traits) + f": {about}" * bool(about))
                lines += [f"  {line}" for line in own]
        return lines

    def _with_what_they_add(self, given: list[Part]) -> list[Part]:
        """The given parts, and those that they include through `allOf` and references."""
        found: dict[int, Part] = {}
        for schema, scope in (waiting := list(given)):
            if isinstance(schema, dict) and id(schema) not in found:
                scope = self._resolver.enter(scope, scope.resource.around(schema))
                found[id(schema)] = schema, scope
                waiting += [(each, scope) for each in _as_list(schema.get("allOf"))]
                for keyword in [each for each in ("$ref", "$dynamicRef") if isinstance(schema.get(each), str)]:
                    # The reference may be broken, if it is among the keywords that are ignored.
                    with suppress(Fault, CfgdecodeError):
                        waiting.append(self._resolver.follow(schema, keyword, scope))
        return list(found.values())

    def _kind(self, schema: dict[str, Any]) -> str:
        values = [schema["const"]] if "const" in schema else schema.get("enum")
        if isinstance(values, list) and len(values) <= MOST_VALUES:
            named = [f"{as_json(value)} [{name}]" for value, name in named_values(schema)]
            return "one of " * (len(values) > 1) + ", ".join(named or map(as_json, values))
        kinds = list(filter(None, map(type_named, _as_list(schema.get("type")))))
        if not kinds and schema.get(kubernetes.INT_OR_STRING) is True:
            return "integer or string"
        hinted = [kind for keyword, kind in _HINTS_OF_KIND.items() if schema.get(keyword)]
        return " or ".join(kinds or hinted[:1]).replace("array", "list")


def _merged(schemas: list[dict[str, Any]]) -> dict[str, Any]:
    """The keywords of all the schemas. Of two limits the tighter is kept, and of other keywords the first."""
    merged: dict[str, Any] = {}
    for keyword, value in (pair for schema in schemas for pair in schema.items()):
        known = merged.setdefault(keyword, value)
        if keyword in _LIMITS and isinstance(value, int | float) and isinstance(known, int | float):
            merged[keyword] = (min if "max" in keyword.lower() else max)(known, value)
        elif keyword == "type" and (value == "integer" or isinstance(known, list)):
            merged[keyword] = value
        elif keyword == "enum" and isinstance(known, list) and isinstance(value, list) and known is not value:
            merged[keyword] = [each for each in known if each in value] if len(known) <= MOST_VALUES else value
    return merged


def _limits(schema: dict[str, Any]) -> Iterator[str]:
    if isinstance(form := schema.get("format"), str):
        yield _FORMATS.get(form, form)
    for keyword, words in _LIMITS.items():
        if keyword.endswith("Items") and "prefixItems" in schema and schema.get(keyword) == len(schema["prefixItems"]):
            continue
        if keyword == "pattern" and len(str(schema.get(keyword))) > LONGEST_PATTERN:
            continue
        if isinstance(value := schema.get(keyword), int | float | str) and not isinstance(value, bool):
            if schema.get(f"exclusive{keyword.title()}") is True:  # Draft 4's form.
                words = _LIMITS[f"exclusive{keyword.title()}"]
            yield words.format(value)
    if schema.get("uniqueItems") is True or schema.get(kubernetes.LIST_TYPE) in ("set", "map"):
        yield "no item twice"


def _phrases(opening: str, parts: list[_Description], between: str) -> str:
    phrases = [first + f" [{', '.join(rest)}]" * bool(rest) for first, *rest in filter(None, (x.traits for x in parts))]
    return opening + between.join(dict.fromkeys(phrases) if between == " or " else phrases) if phrases else ""


def _as_list(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


def _one_line(text: Any) -> str:
    return " ".join(text.split()) if isinstance(text, str) else ""
