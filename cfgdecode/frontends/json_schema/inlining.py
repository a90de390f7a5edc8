"""Writes a schema's references out in place, for a reader that follows none, such as a chat template."""

from __future__ import annotations

import json
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from cfgdecode.errors import CfgdecodeError
from cfgdecode.frontends.json_schema.faults import Fault
from cfgdecode.frontends.json_schema.read.keywords import KEYWORDS, REFERENCES
from cfgdecode.frontends.json_schema.read.references import Resolver, Scope

Schema = dict[str, Any]

MOST_REPEATED = 20_000  # Characters of JSON that may be copied for the second and later uses of definitions.
_DEEPEST = 30  # A reference counts as a level too.

_MAPS = frozenset(["properties", "patternProperties", "dependentSchemas", "dependencies", "$defs"])
_ONE_OR_LIST = frozenset(["allOf", "anyOf", "oneOf", "not", "if", "then", "else", "items", "prefixItems", "contains"])
_ONE_OR_LIST |= {
    "additionalItems",
    "unevaluatedItems",
    "additionalProperties",
    "unevaluatedProperties",
    "propertyNames",
}
# Keywords that hold or name the targets of references, or say how to read them.
_FOR_REFERENCES = frozenset(["$defs", "definitions", "$id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$schema"])


def subschemas(schema: Schema) -> Iterator[tuple[str, Any, Any]]:
    """Each direct subschema that is an object, as (keyword, holder, key). The subschema is `holder[key]`."""
    for keyword, value in list(schema.items()):
        if keyword in _MAPS and isinstance(value, dict):
            yield from ((keyword, value, key) for key in list(value) if isinstance(value[key], dict))
        elif keyword in _ONE_OR_LIST and isinstance(value, list):
            yield from ((keyword, value, index) for index, each in enumerate(value) if isinstance(each, dict))
        elif keyword in _ONE_OR_LIST and isinstance(value, dict):
            yield keyword, schema, keyword


def inlined(root: Schema) -> Schema:
    """A copy with the target of each reference under `allOf`. `root` is plain JSON, in which no part is shared.

    A reference stays if it is recursive or past the limits above. The copy's `$defs` has only the targets of those.
    """
    return _Inliner(root).result()


class _Place(NamedTuple):
    """`holder[key]` is a subschema of the original, which is to be replaced by its copy."""

    holder: Any
    key: Any
    scope: Scope
    ancestors: tuple[int, ...] | None  # The `id` of each enclosing schema. None where references are not to be inlined.


class _Inliner:
    def __init__(self, root: Schema) -> None:
        self._root, self._resolver = root, Resolver(root, {}, frozenset())
        self._waiting: deque[_Place] = deque()  # Breadth first, so that the limits cut the deepest parts.
        self._sizes: dict[int, int] = {}  # The sizes of the targets that have been inlined, by their `id`.
        self._room = MOST_REPEATED
        self._definitions: Schema = {}
        self._pointers = {id(root): "#"}

    def result(self) -> Schema:
        holder = [self._root]
        self._waiting.append(_Place(holder, 0, self._resolver.root, ()))
        while self._waiting:
            self._copy(self._waiting.popleft())
        return holder[0] | ({"$defs": self._definitions} if self._definitions else {})

    def _copy(self, place: _Place) -> None:
        schema = place.holder[place.key]
        scope = self._resolver.enter(place.scope, place.scope.resource.around(schema))
        is_too_deep = place.ancestors is None or len(place.ancestors) >= _DEEPEST
        ancestors = None if is_too_deep else (*(place.ancestors or ()), id(schema))
        # Up to draft 7, what stands beside a reference has no effect.
        left_out = _FOR_REFERENCES | (KEYWORDS - {"$ref"} if scope.draft <= 7 and "$ref" in schema else set())
        copy = place.holder[place.key] = {
            keyword: value.copy()
            if isinstance(value, list) or (keyword in _MAPS and isinstance(value, dict))
            else value
            for keyword, value in schema.items()
            if keyword not in left_out
        }
        self._waiting += [_Place(holder, key, scope, ancestors) for _, holder, key in subschemas(copy)]
        for keyword in [each for each in REFERENCES if isinstance(schema.get(each), str)]:
            # The reference may be broken, if it is among the keywords that are ignored.
            with suppress(Fault, CfgdecodeError):
                target, inner = self._resolver.follow(schema, keyword, scope)
                copy.pop(keyword, None)
                if not isinstance(target, dict):
                    copy |= {} if target else {"not": {}}
                elif ancestors and id(target) not in ancestors and self._has_room_for(target):
                    parts: Any = copy["allOf"] if isinstance(copy.get("allOf"), list) else []
                    copy["allOf"] = parts
                    parts.append(target)
                    self._waiting.append(_Place(parts, len(parts) - 1, inner, ancestors))
                else:
                    copy["$ref"] = self._pointer_to(target, inner, schema[keyword])
                    if "type" in target:
                        copy.setdefault("type", target["type"])

    def _has_room_for(self, target: Schema) -> bool:
        """Whether `target` may be copied, and if so counts its size.

        The first use is free, as it only moves the text.
        """
        if id(target) not in self._sizes:
            self._sizes[id(target)] = len(json.dumps(target))
            return True
        if self._sizes[id(target)] > self._room:
            return False
        self._room -= self._sizes[id(target)]
        return True

    def _pointer_to(self, target: Schema, scope: Scope, reference: str) -> str:
        if id(target) not in self._pointers:
            name = reference.rpartition("/")[2].rpartition("#")[2]
            name = re.sub(r"\W", "_", name, flags=re.ASCII)  # So the pointer needs no escapes.
            while not name or name in self._definitions:
                name += f"_{len(self._definitions)}"
            self._definitions[name], self._pointers[id(target)] = target, f"#/$defs/{name}"
            self._waiting.append(_Place(self._definitions, name, scope, None))
        return self._pointers[id(target)]
