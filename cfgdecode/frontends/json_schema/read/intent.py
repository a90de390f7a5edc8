"""The kinds of value that a subschema's author had in mind.

By the specification, `{"properties": ...}` allows every string and number too. Nobody who writes it wants those.
This only chooses among valid values when they are written; the logic of a schema never sees it.
"""

from typing import NamedTuple

from cfgdecode.frontends.json_schema.read import kubernetes
from cfgdecode.frontends.json_schema.read.logic import Logic
from cfgdecode.frontends.json_schema.read.reader import is_nullable
from cfgdecode.frontends.json_schema.sets.shapes import ANYTHING, ARRAY, NULL, OBJECT, Conjunction, Node, Source

_IMPLIED_BY = {"properties": OBJECT, "items": ARRAY, "prefixItems": ARRAY}
_STATING = frozenset(["type", "enum", "const", kubernetes.EMBEDDED_RESOURCE])
_MAX_DEPTH = 40


class _Intent(NamedTuple):
    kinds: frozenset[int]  # Empty if the subschema says nothing about kinds.
    is_stated: bool = False  # Whether `type` or the like says so, which overrules what other keywords imply.


_SILENT = _Intent(frozenset())


class Intents:
    def __init__(self, logic: Logic) -> None:
        self._logic = logic
        self._known: dict[tuple[Node, frozenset[int]], _Intent] = {}

    def kinds(self, node: Node) -> frozenset[int]:
        """The kinds of value that the author meant. Empty if any will do."""
        if not isinstance(node, Conjunction):
            return self._of(node, frozenset(), 0).kinds
        first, *later = (self._of(part, frozenset(), 0) for part in node.parts)
        # A later part may be a test, such as that of an `if`. So only its stated kinds count, and not implied ones.
        return next((each for each in (first, *later) if each.is_stated), first).kinds

    def _of(self, node: Node, inherited: frozenset[int], depth: int) -> _Intent:
        if node is ANYTHING or depth > _MAX_DEPTH or (node.shapes is None and not isinstance(node, Source)):
            return _Intent(inherited)
        if not isinstance(node, Source) or not _STATING.isdisjoint(node.keywords):
            return _Intent(frozenset(shape.kind for shape in self._logic.algebra.sure_shapes(node)), True)
        if (node, inherited) not in self._known:
            self._known[node, inherited] = self._of_source(node, inherited, depth + 1)
        return self._known[node, inherited]

    def _of_source(self, source: Source, inherited: frozenset[int], depth: int) -> _Intent:
        operands = self._logic.operands(source, False)
        parts = [x for word in ("$ref", "$dynamicRef", "$recursiveRef", "allOf") for x in operands.get(word, ())]
        intents = [self._of(part, frozenset(), depth) for part in parts]
        own = frozenset(kind for word, kind in _IMPLIED_BY.items() if word in source.keywords)
        intent = next((each for each in intents if each.is_stated), None)
        if intent is None:
            intent = _Intent(own or next((each.kinds for each in intents if each.kinds), inherited))
            if options := operands.get("anyOf") or operands.get("oneOf"):
                intents = [self._of(option, intent.kinds, depth) for option in options]
                if not all(each.kinds or each.is_stated for each in intents):
                    return _SILENT
                intent = _Intent(frozenset().union(*(x.kinds for x in intents)), any(x.is_stated for x in intents))
        allows_null = intent.kinds and any(map(is_nullable, (source, *operands.get("allOf", ()))))
        return intent._replace(kinds=intent.kinds | {NULL}) if allows_null else intent
