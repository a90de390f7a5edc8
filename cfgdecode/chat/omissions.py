"""Finds what a chat template leaves out of the tools that it is given.

Most templates print a definition as JSON. Others print it in a notation of their own, and drop what that has no place
for, such as a limit or the keys of a nested object. So the template is given a copy in which each such fact is
replaced by a number of its own. A number that is missing from the text stands for a fact that the model is not shown.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cfgdecode.chat.descriptions import LIMIT_KEYWORDS
from cfgdecode.frontends.json_schema.inlining import Schema, subschemas

Definition = Mapping[str, Any]

_FIRST_NUMBER = 73_000_000
_NUMBER = re.compile(r"73\d{6}")
# A subschema under one of these keywords may have only a type, which no number can replace. So it is given a
# description.
_BRANCHES = frozenset(["anyOf", "oneOf", "prefixItems", "additionalProperties", "propertyNames"])
# The keywords whose subschemas descriptions.py can describe.
_DESCRIBED = _BRANCHES | {"properties", "items", "allOf", "$defs"}


class _Owner(NamedTuple):
    """The tool, and perhaps the parameter, that a fact belongs to."""

    tool: int
    parameter: str | None


class Probe:
    """`definitions` are the numbered copies to give to the template. `originals` must come from `for_a_prompt`."""

    def __init__(self, originals: Sequence[Definition]) -> None:
        self._originals = [each["function"] for each in originals]
        self._owners: dict[str, _Owner] = {}  # The owner of each number.
        self._names: set[str] = set()  # The numbers that stand for the tools' names.
        self._descriptions: dict[_Owner, str | None] = {}  # The number for each parameter's description.
        self.definitions = [{**each, "function": self._marked(index)} for index, each in enumerate(originals)]

    def omitted(self, text: str) -> list[Definition]:
        """The tools of which the template's `text` lacks something, each with only the parameters concerned."""
        shown = set(_NUMBER.findall(text))
        if shown.isdisjoint(self._names):  # The template prints no tools, so nothing can be learned from the text.
            return []
        lacking = {owner for number, owner in self._owners.items() if number not in shown}
        found: list[Definition] = []
        for index in sorted({index for index, _ in lacking}):
            function = self._originals[index]
            if (index, None) not in lacking:
                parameters = function["parameters"]
                properties = {
                    name: _without_description(schema)
                    if self._descriptions.get(_Owner(index, name)) in shown
                    else schema
                    for name, schema in parameters["properties"].items()
                    if (index, name) in lacking
                }
                required = [name for name in parameters["required"] if name in properties]
                function = {"name": function["name"], "parameters": {"properties": properties, "required": required}}
            found.append({"function": function})
        return found

    def _marked(self, index: int) -> dict[str, Any]:
        original, tool = self._originals[index], _Owner(index, None)
        parameters = json.loads(text := json.dumps(original["parameters"]))
        # A `$ref` means nothing apart from the whole schema. So if there is one, the whole schema is described.
        has_references = '"$ref"' in text
        owners = {name: tool if has_references else _Owner(index, name) for name in parameters["properties"]}
        properties = parameters.pop("properties")
        about = {"description": parameters.pop("description")} if "description" in parameters else {}
        self._mark(parameters, tool)
        for name, schema in properties.items():
            if isinstance(schema, dict):
                self._mark(schema, owners[name])
                self._descriptions[owners[name]] = schema.get("description")
        parameters |= about | {"properties": {self._key(name, owners[name]): properties[name] for name in properties}}
        self._names.add(number := self._number(tool))
        description = self._number(tool) if original["description"] else ""
        return {**original, "name": f"tool_{number}", "description": description, "parameters": parameters}

    def _mark(self, root: Schema, owner: _Owner) -> None:
        waiting = [(root, False)]
        for schema, is_branch in waiting:
            waiting += [(holder[key], x in _BRANCHES) for x, holder, key in subschemas(schema) if x in _DESCRIBED]
            if schema.get("description") or is_branch:
                schema["description"] = self._number(owner)
            for keyword in [each for each in (*LIMIT_KEYWORDS, "default") if schema.get(each) is not None]:
                number = self._number(owner)
                schema[keyword] = number if isinstance(schema[keyword], str) else int(number)
            if isinstance(schema.get("enum"), list):  # The real values stay, since a template may drop a long list.
                schema["enum"].append(self._number(owner))
            if isinstance(properties := schema.get("properties"), dict):
                schema["properties"] = {self._key(name, owner): properties[name] for name in properties}

    def _key(self, name: str, owner: _Owner) -> str:
        return f"{name}_{self._number(owner)}"

    def _number(self, owner: _Owner) -> str:
        number = str(_FIRST_NUMBER + len(self._owners))
        self._owners[number] = owner
        return number


def _without_description(schema: Schema) -> Schema:
    return {keyword: value for keyword, value in schema.items() if keyword != "description"}
