"""Tells a model in a few plain lines what a schema asks for. A mask only rules tokens out, and shows it nothing."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import unquote, urljoin

MOST_VALUES = 100  # Of an enum. A model takes no help from a longer list.
MOST_LINES = 500
_DEEPEST = 12

_KINDS = "string", "integer", "number", "boolean", "array", "object", "null"
_HINTS_OF_KIND = {"properties": "object", "additionalProperties": "object", "items": "array", "prefixItems": "array"}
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


def describe_answer(schema: Any, documents: Mapping[str, Any], *, is_json: bool) -> str:
    """Unless it `is_json`, the schema lists strings that are written bare."""
    if not is_json:
        values = schema["enum"]
        return f"Answer with one of these: {', '.join(values)}." if len(values) <= MOST_VALUES else ""
    outline = _Outline({"": schema, **documents})
    traits, about, lines = outline.of(schema, "", ())
    if traits in (["integer"], ["number"], ["boolean"]) or (traits[:1] in (["integer"], ["number"]) and not lines):
        request = (
            "true or false"
            if traits == ["boolean"]
            else f"{'an' if traits[0] == 'integer' else 'a'} {', '.join(traits)}"
        )
        return " ".join(filter(None, [f"Answer with just {request}.", about]))
    shape = "" if traits in (["object"], []) else f" ({', '.join(traits)})"
    heading = f"Answer in JSON{shape}{', with these keys:' if lines and lines[0][0] == '-' else ':' if lines else '.'}"
    return "\n".join(filter(None, [about, heading, *lines]))


def describe_tools(definitions: Sequence[Mapping[str, Any]], example: str) -> str:
    """An `example` is a call in the format that the grammar enforces."""
    lines = ["You can call these tools."]
    for function in (each["function"] for each in definitions):
        parameters = function.get("parameters") or {}
        about = _one_line(function.get("description"))
        lines += [f"{function['name']}: {about}" if about else function["name"]]
        lines += _Outline({"": parameters}).of(parameters, "", ())[2]
    return "\n".join([*lines, "To call one, write:", example] if example else lines)


class _Outline:
    """It leaves out what it has no words for, such as `not` and `if`. The mask still enforces that."""

    def __init__(self, documents: Mapping[str, Any]) -> None:
        self._documents, self._room = documents, MOST_LINES

    def of(self, schema: Any, base: str, around: tuple[int, ...]) -> tuple[list[str], str, list[str]]:
        """The kind of a value and its limits; its description; and the lines for its keys."""
        self._room -= 1
        if not isinstance(schema, dict) or len(around) > _DEEPEST or self._room < 0:
            return [], "", []
        merged, bases, addresses = self._merged(schema, base)
        about = _one_line(merged.get("description"))
        if not addresses.isdisjoint(around):
            return ["of the same form as above"], _one_line(schema.get("description")), []
        around, lines = (*around, *addresses), list[str]()

        def inner(keyword: str, part: Any) -> tuple[list[str], str, list[str]]:
            return self.of(part, bases[keyword], around)

        kinds = [self._kind(merged)]
        for keyword in "anyOf", "oneOf":
            options = [inner(keyword, each) for each in _as_list(merged.get(keyword))]
            shaped = [own for _, _, own in options if own]
            kinds += [" or ".join(dict.fromkeys(_phrase(traits) for traits, _, _ in options if traits))]
            for index, own in enumerate(shaped):
                lines += own if len(shaped) == 1 else ["or" if index else "either", *own]
        for keyword, word in ("prefixItems", "of"), ("items", "of"), ("additionalProperties", "with values"):
            parts = [inner(keyword, each) for each in _as_list(merged.get(keyword))]
            if phrases := [_phrase(traits) for traits, _, _ in parts if traits]:
                kinds[0] += f" {word} {', then '.join(phrases)}"
            lines += [line for _, _, own in parts for line in own]
        required = merged.get("required") if isinstance(merged.get("required"), list) else []
        for key, (part, own_base) in merged["properties"].items():
            if part is not False and self._room > 0:
                traits, text, own = self.of(part, own_base, around)
                traits += ["optional"] * (key not in (required or ()))
                lines.append(f"- {key}" + f" ({', '.join(traits)})" * bool(traits) + f": {text}" * bool(text))
                lines += [f"  {line}" for line in own]
        return [*filter(None, kinds), *_limits(merged)], about, lines

    def _merged(self, schema: dict[str, Any], base: str) -> tuple[dict[str, Any], dict[str, str], set[int]]:
        """With what `$ref` and `allOf` add. Each keyword has its document, and each part its address."""
        merged: dict[str, Any] = {"properties": {}, "required": []}
        bases, addresses = dict[str, str](), set[int]()
        for part, own_base in (parts := [(schema, base)]):
            if not isinstance(part, dict) or id(part) in addresses:
                continue
            addresses.add(id(part))
            parts += [(each, own_base) for each in _as_list(part.get("allOf"))]
            parts += self._target(part.get("$ref"), own_base)
            for keyword, value in part.items():
                if keyword == "properties" and isinstance(value, dict):
                    merged[keyword] |= {
                        key: (each, own_base) for key, each in value.items() if key not in merged[keyword]
                    }
                elif keyword == "required" and isinstance(value, list):
                    merged[keyword] += value
                elif keyword not in merged:
                    merged[keyword], bases[keyword] = value, own_base
        return merged, bases, addresses

    def _target(self, reference: Any, base: str) -> Iterator[tuple[Any, str]]:
        """Only a JSON pointer is followed."""
        address, _, pointer = reference.partition("#") if isinstance(reference, str) else ("", "", "no pointer")
        try:
            name = base if not address else address if address in self._documents else urljoin(base, address)
            target = self._documents[name]
            for step in unquote(pointer).split("/")[1:]:
                target = target[int(step) if isinstance(target, list) else step.replace("~1", "/").replace("~0", "~")]
        except (LookupError, TypeError, ValueError):
            return
        if pointer[:1] in ("", "/"):
            yield target, name

    def _kind(self, schema: dict[str, Any]) -> str:
        values = [schema["const"]] if "const" in schema else schema.get("enum")
        if isinstance(values, list) and len(values) <= MOST_VALUES:
            return "one of " * (len(values) > 1) + ", ".join(json.dumps(each, ensure_ascii=False) for each in values)
        kinds = [each for each in _as_list(schema.get("type")) if each in _KINDS]
        hinted = [kind for keyword, kind in _HINTS_OF_KIND.items() if schema.get(keyword)]
        return " or ".join(kinds or hinted[:1]).replace("array", "list")


def _limits(schema: dict[str, Any]) -> Iterator[str]:
    if isinstance(form := schema.get("format"), str):
        yield _FORMATS.get(form, form)
    for keyword, words in _LIMITS.items():
        if keyword.endswith("Items") and "prefixItems" in schema and schema.get(keyword) == len(schema["prefixItems"]):
            continue
        if isinstance(value := schema.get(keyword), int | float | str) and not isinstance(value, bool):
            if schema.get(f"exclusive{keyword.title()}") is True:  # Draft 4's form.
                words = _LIMITS[f"exclusive{keyword.title()}"]
            yield words.format(value)
    if schema.get("uniqueItems") is True:
        yield "no item twice"


def _phrase(traits: list[str]) -> str:
    return traits[0] + f" [{', '.join(traits[1:])}]" * (len(traits) > 1)


def _as_list(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


def _one_line(text: Any) -> str:
    """A lone surrogate, which JSON allows, would stop the tokenizer."""
    return " ".join(text.split()).encode(errors="replace").decode() if isinstance(text, str) else ""
