"""Formulas about an object's members. They stand in for unions of objects, which would multiply out.

No formula holds a negation. So treating a true atom as false can lose valid objects, but never admits an invalid one.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Set
from typing import Any

# kind       subject             node
ALL_OF = 0
ANY_OF = 1
PRESENT = 2  # a name            its value is in the node
OPTIONAL = 3  # a name           it is absent, or its value is in the node
SOME = 4  # a node of keys       one of those keys has a value in the node
EVERY = 5  # a node of keys      each of those keys has a value in the node
AT_LEAST = 6  # a count
AT_MOST = 7  # a count
PENDING = 8  # two conditions    the first if the value being read is in the node, or else the second

# A condition's topics are the property names that it mentions, and these.
OTHER_KEYS, COUNTS, UNDECIDED = range(3)
_TOPICS = {SOME: OTHER_KEYS, EVERY: OTHER_KEYS, AT_LEAST: COUNTS, AT_MOST: COUNTS, PENDING: UNDECIDED}


class Condition:
    """A formula. Conditions are interned by `Conditions`, so equal ones are the same object."""

    __slots__ = ("kind", "node", "parts", "subject", "topics")

    def __init__(self, kind: int, parts: tuple[Condition, ...], subject: Any = None, node: Any = None) -> None:
        self.kind, self.parts, self.subject, self.node = kind, parts, subject, node
        self.topics: frozenset[Hashable] = (
            frozenset().union(*[part.topics for part in parts])
            if kind <= ANY_OF
            else frozenset([_TOPICS.get(kind, subject)])
        )

    def conjuncts(self) -> tuple[Condition, ...]:
        return self.parts if self.kind == ALL_OF else (self,)

    def atoms(self) -> Iterator[Condition]:
        stack, seen = [self], set()
        while stack:
            condition = stack.pop()
            if condition.kind > ANY_OF:
                yield condition
            elif condition not in seen:
                seen.add(condition)
                stack += reversed(condition.parts)


TRUE = Condition(ALL_OF, ())
FALSE = Condition(ANY_OF, ())


class Conditions:
    """Makes conditions. `anything` and `never` are the nodes of all values and of none."""

    def __init__(self, anything: object, never: object, spend: Callable[[int], None]) -> None:
        self._anything, self._never, self._spend = anything, never, spend
        self._known: dict[Hashable, Condition] = {}

    def atom(self, kind: int, subject: Any, node: object = None) -> Condition:
        if kind in (OPTIONAL, EVERY):
            if node is self._anything or subject is self._never:
                return TRUE
        elif kind in (PRESENT, SOME):
            if node is self._never or subject is self._never:
                return FALSE
        elif kind == AT_LEAST and subject <= 0:
            return TRUE
        elif kind == AT_MOST and subject < 0:
            return FALSE
        key = kind, subject, node
        if key not in self._known:
            self._known[key] = Condition(kind, (), subject, node)
        return self._known[key]

    def join(self, kind: int, conditions: Iterable[Condition]) -> Condition:
        """Joins by ALL_OF or ANY_OF. It stops reading `conditions` once the answer is known."""
        neutral, decisive = (TRUE, FALSE) if kind == ALL_OF else (FALSE, TRUE)
        parts: list[Condition] = []
        for condition in conditions:
            if condition.kind == kind:
                parts += condition.parts
            elif condition is decisive:
                return decisive
            else:
                parts.append(condition)
        if len(parts) < 2:
            return parts[0] if parts else neutral
        key = kind, frozenset(parts)
        self._spend(1 + len(parts) // 8)
        if key not in self._known:
            self._known[key] = Condition(kind, tuple(dict.fromkeys(parts))) if len(key[1]) > 1 else parts[0]
        return self._known[key]

    def rewrite(
        self, condition: Condition, change: Callable[[Condition], Condition], topics: Set[Hashable] | None = None
    ) -> Condition:
        """`condition` with `change` applied to each atom, or only to the atoms about `topics`."""
        if topics is not None and topics.isdisjoint(condition.topics):
            return condition
        if condition.kind > ANY_OF:
            return change(condition)
        self._spend(1 + len(condition.parts) // 8)
        return self.join(condition.kind, (self.rewrite(part, change, topics) for part in condition.parts))

    def opposite(self, condition: Condition, negate: Callable[[Any], Any]) -> Condition:
        kind = condition.kind ^ 1  # Each kind is numbered next to its opposite.
        if kind <= ANY_OF:
            return self.join(kind, (self.opposite(part, negate) for part in condition.parts))
        if kind in (AT_LEAST, AT_MOST):
            return self.atom(kind, condition.subject + (1 if kind == AT_LEAST else -1))
        return self.atom(kind, condition.subject, negate(condition.node))
