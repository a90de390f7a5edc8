"""How each member of an object changes the condition that the remaining members must meet."""

import json
from collections.abc import Callable, Collection, Container, Hashable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from cfgdecode import ir
from cfgdecode.frontends.json_schema.sets.conditions import (
    ALL_OF,
    ANY_OF,
    AT_LEAST,
    AT_MOST,
    COUNTS,
    EVERY,
    FALSE,
    OPTIONAL,
    OTHER_KEYS,
    PENDING,
    PRESENT,
    SOME,
    TRUE,
    UNDECIDED,
    Condition,
)
from cfgdecode.frontends.json_schema.sets.emptiness import Emptiness
from cfgdecode.frontends.json_schema.sets.shapes import (
    ANY_KEY,
    ANYTHING,
    ENDLESS,
    NEVER,
    Disjunction,
    Node,
    Objects,
)

# Where the schema needs an undeclared key with some kind of value, at most this many other keys may come before it.
# Without a bound, they could use up every example key that the token budget knows.
MOST_SURPLUS = 64
MOST_KEYS_TO_FAIL = 512
_SPARE_KEYS = 16  # Extra examples, for the members that are needed and so are not surplus.

# Gives a number of keys of a node as JSON texts, leaving out some names. It gives all if there are fewer.
KeySearch = Callable[[Node, Container[str], int], list[str]]


class MemberClass(NamedTuple):
    """Members with unnamed keys, among which the condition makes no difference."""

    keys: Node
    value: Node
    key_tests: frozenset[Node]  # The sets of keys in the condition that include this class's keys.
    value_tests: frozenset[Node]


def slot_flags(objects: Objects, names: Iterable[str], key_order: str) -> list[int]:
    required = objects.required
    barriers: Collection[str] = objects.declared if key_order == "flexible" else ()
    if objects.branch_required:
        barriers = {name for name in barriers if objects.branch_required.get(name, True)}
    return [
        (ir.REQUIRED | ir.BARRIER if name in barriers else ir.REQUIRED) if name in required else 0 for name in names
    ]


def allowed_extra_keys(objects: Objects, extra_properties: bool) -> Node:
    """The keys that may be written besides the named ones, as far as the rules allow."""
    if extra_properties or objects.extra_keys is None or ANY_KEY in objects.extra_keys:
        return ANY_KEY
    if len(objects.extra_keys) < 2:
        return objects.extra_keys[0] if objects.extra_keys else NEVER
    return Disjunction(list(objects.extra_keys))


class Members:
    def __init__(self, emptiness: Emptiness, objects: Objects, extra_keys: Node, distinct_keys: KeySearch) -> None:
        self._emptiness, self._objects, self._extra_keys = emptiness, objects, extra_keys
        self._algebra = emptiness.algebra
        self._conditions = conditions = self._algebra.conditions
        self._others = [] if extra_keys is NEVER else emptiness.other_members(objects, extra_keys)
        self._after_others: dict[Hashable, Condition] = {}
        parts = [objects.condition]
        for name, when in objects.branch_names.items():
            if name not in objects.required and not self._algebra.has_key(extra_keys, name):
                parts.append(conditions.join(ANY_OF, (conditions.atom(OPTIONAL, name, NEVER), when)))
        condition = emptiness.settle_names(objects, conditions.join(ALL_OF, parts), self.value_of)
        # The core enforces a plain maxProperties itself, so that a large one adds no nodes to the diagram.
        self.most = min((x.subject for x in condition.conjuncts() if x.kind == AT_MOST), default=ENDLESS)
        condition = conditions.join(ALL_OF, (x for x in condition.conjuncts() if x.kind != AT_MOST))
        names = dict.fromkeys([*objects.declared, *objects.required, *objects.properties])
        self.declared_count = len(names)  # With key_order="declared", any later names are ordered like undeclared keys.
        if self._others:
            condition = self._without_huge_counts(condition)
        atoms = list(condition.atoms())
        names |= {name: None for name in objects.branch_names if extra_keys is not ANY_KEY}
        names |= {x.subject: None for x in atoms if x.kind in (PRESENT, OPTIONAL)}
        self.names = names
        self.needs_values = any(x.kind == SOME and x.node is not ANYTHING for x in atoms)
        least = max((x.subject for x in atoms if x.kind == AT_LEAST), default=0)
        # The most undeclared keys that can have been written while one more is still needed.
        self.most_keys_taken = max(least - len(objects.required) - 1, 0) + MOST_SURPLUS * self.needs_values
        if self.most_keys_taken:
            names |= self._few_keys(atoms, distinct_keys)
        if OTHER_KEYS in condition.topics:
            condition = emptiness.settle_names(objects, emptiness.spread(condition, names, self._others), self.value_of)
        self.start = conditions.rewrite(condition, self._settle_count, {COUNTS})

    def value_of(self, name: str) -> Node:
        objects = self._objects
        wanted = name in objects.declared or name in objects.required or name in objects.branch_names
        if wanted or self._algebra.has_key(self._extra_keys, name):
            return self._algebra.value_of(objects, name)
        return NEVER

    def without(self, name: str, condition: Condition) -> Condition:
        """The condition that is left if `name` is absent."""
        if name in self._objects.required:
            return FALSE
        return self._conditions.rewrite(condition, lambda atom: TRUE if atom.kind == OPTIONAL else FALSE, {name})

    def with_name(self, name: str, condition: Condition) -> Iterator[tuple[Node, Condition]]:
        """The sets of values that `name` can have, each with the condition that is then left."""

        def change(atom: Condition) -> Condition:
            if atom.kind in (AT_LEAST, AT_MOST):
                return self._conditions.atom(atom.kind, atom.subject - 1)
            return self._pending(atom.node, TRUE, FALSE)

        return self._decide(self.value_of(name), self._conditions.rewrite(condition, change, {name, COUNTS}))

    def classes(self, conditions: list[Condition]) -> Iterator[MemberClass]:
        """The classes that these conditions tell apart, except those that none of the conditions allows."""
        atoms = list({x: None for each in conditions for x in each.atoms() if x.kind in (SOME, EVERY)})
        for keys, passed, value in self._key_cells(atoms):
            cells = [(MemberClass(keys, value, passed, frozenset([ANYTHING])), value)]
            for test in {x.node: None for x in atoms if x.subject in passed and x.node not in (ANYTHING, NEVER)}:
                cells = [part for cell in cells for part in self._split_class(*cell, test)]
            for each, _ in cells:
                if any(self.with_other(each, condition) is not FALSE for condition in conditions):
                    yield each

    def with_other(self, member: MemberClass, condition: Condition) -> Condition:
        """The condition that is left after one more member of a class."""
        key = member.key_tests, member.value_tests, condition
        if key not in self._after_others:
            self._after_others[key] = self._conditions.rewrite(condition, partial(self._after_other, member))
        return self._after_others[key]

    def can_end(self, condition: Condition) -> bool:
        """Whether the object is complete, once every slot is passed."""
        return self._conditions.rewrite(condition, lambda x: TRUE if x.kind in (EVERY, AT_MOST) else FALSE) is TRUE

    def _key_cells(self, atoms: list[Condition]) -> list[tuple[Node, frozenset[Node], Node]]:
        """Partitions the unnamed keys by the tests in `atoms`. Each part is (keys, the tests passed, values)."""
        cells = [(keys, frozenset[Node](), value) for keys, value in self._others]
        for test in {x.subject: None for x in atoms if x.kind in (SOME, EVERY)}:
            cells = [
                (part, passed, value)
                for keys, old, value in cells
                for part, passed in zip(self._emptiness.split(keys, test), (old | {test}, old), strict=True)
                if part is not NEVER
            ]
        return cells

    def _few_keys(self, atoms: list[Condition], distinct_keys: KeySearch) -> dict[str, None]:
        """The keys of each set that is so small that it could run out. Each gets a slot, and so is counted exactly."""
        enough = self.most_keys_taken + 1 + _SPARE_KEYS * self.needs_values
        found = (distinct_keys(keys, self.names, enough) for keys, _, _ in self._key_cells(atoms))
        return {json.loads(text): None for texts in found if len(texts) < enough for text in texts}

    def _split_class(self, member: MemberClass, exact: Node, test: Node) -> Iterator[tuple[MemberClass, Node]]:
        """Splits a class by a test of its values.

        Each part comes with the exact set of values that it stands for. The values that are written for it may be a
        superset, as in `_decide`.
        """
        inside, outside = self._emptiness.split(exact, test)
        if inside is not NEVER:
            written = inside if member.value is exact else self._algebra.conjoin(member.value, test)
            yield member._replace(value=written, value_tests=member.value_tests | {test}), inside
        if outside is not NEVER:
            is_cheap = member.value is exact and self._is_plain(outside)
            yield member._replace(value=outside) if is_cheap else member, outside

    def _is_plain(self, failing: Node) -> bool:
        """Whether exactly the values that fail a test can be written cheaply, and without losing disputed ones."""
        return failing.shallow and not self._algebra.is_disputed(failing)

    def _without_huge_counts(self, condition: Condition) -> Condition:
        """Leaves out the branches that need very many undeclared keys, so that the schema need not be refused.

        A large maxProperties in an `if` makes such a branch. A count stays if every branch needs it, if the schema asks
        for it with minProperties, or if no branch would be left. It is then enforced, or refused by the limit on keys.
        """
        needed_by_all = [each.subject for each in condition.conjuncts() if each.kind == AT_LEAST]
        asked_for = (self._objects.origin or {}).get("minProperties", 0)
        most = max([MOST_KEYS_TO_FAIL + self.declared_count, asked_for, *needed_by_all])
        smaller = self._conditions.rewrite(
            condition, lambda atom: FALSE if atom.kind == AT_LEAST and atom.subject > most else atom, {COUNTS}
        )
        return condition if smaller is FALSE else smaller

    def _settle_count(self, atom: Condition) -> Condition:
        if atom.kind == AT_LEAST:
            return TRUE if atom.subject <= len(self._objects.required) else atom
        return TRUE if not self._others and atom.subject >= len(self.names) else atom

    def _after_other(self, member: MemberClass, atom: Condition) -> Condition:
        if atom.kind in (AT_LEAST, AT_MOST):
            return self._conditions.atom(atom.kind, atom.subject - 1)
        if atom.subject not in member.key_tests:
            return atom
        if atom.node in member.value_tests:
            return TRUE if atom.kind == SOME else atom
        return atom if atom.kind == SOME else FALSE

    def _pending(self, test: Node, inside: Condition, outside: Condition) -> Condition:
        if test is ANYTHING or test is NEVER:
            return inside if test is ANYTHING else outside
        return self._conditions.atom(PENDING, (inside, outside), test)

    def _decide(self, value: Node, condition: Condition) -> Iterator[tuple[Node, Condition]]:
        """Partitions `value` by the tests of the pending atoms.

        A part that fails a test is written as the whole value, unless subtracting the test is cheap. That is safe
        because conditions hold no negation, and it avoids intersecting nested objects with double negations.
        """
        stack = [(value, value, condition)]
        while stack:
            written, exact, condition = stack.pop()
            if condition is FALSE or exact is NEVER:
                continue
            if UNDECIDED not in condition.topics:
                yield written, condition
                continue
            atom = condition
            while atom.parts:
                atom = next(part for part in atom.parts if UNDECIDED in part.topics)
            test = atom.node
            inside, outside = self._emptiness.split(exact, test)
            if outside is not NEVER:
                cheap = written is exact and self._is_plain(outside)
                left = self._conditions.rewrite(condition, _answer(test, 1), {UNDECIDED})
                stack.append((outside if cheap else written, outside, left))
            if inside is not NEVER:
                left = self._conditions.rewrite(condition, _answer(test, 0), {UNDECIDED})
                stack.append((inside if written is exact else self._algebra.conjoin(written, test), inside, left))


def _answer(test: Node, side: int) -> Callable[[Condition], Condition]:
    return lambda atom: atom.subject[side] if atom.node is test else atom
