"""The members of an object as an automaton: named ones in a fixed order, then any others.

A state is how many names have been passed, and the condition that is left for the members to come.
"""

from collections.abc import Callable, Iterator
from functools import partial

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
    NEVER,
    Constants,
    Disjunction,
    Node,
    Objects,
    keys_named,
)

_MAX_UNORDERED = 4  # With up to this many atoms, names that only the condition mentions may come in any order.


def invited_keys(objects: Objects, extra_properties: bool) -> Node:
    """The keys that may be written besides the named ones, as far as the rules allow."""
    if extra_properties or objects.invited is None or ANY_KEY in objects.invited:
        return ANY_KEY
    if len(objects.invited) < 2:
        return objects.invited[0] if objects.invited else NEVER
    return Disjunction(list(objects.invited))


class Members:
    def __init__(self, emptiness: Emptiness, objects: Objects, invited: Node) -> None:
        self._emptiness, self._objects, self._invited = emptiness, objects, invited
        self._algebra = emptiness.algebra
        self._conditions = conditions = self._algebra.conditions
        self.others = [] if invited is NEVER else emptiness.other_members(objects, invited)
        parts = [objects.condition]
        for name, when in objects.offers.items():
            if name not in objects.required and not self._algebra.has_key(invited, name):
                parts.append(conditions.join(ANY_OF, (conditions.atom(OPTIONAL, name, NEVER), when)))
        condition = emptiness.settle_names(objects, conditions.join(ALL_OF, parts), self.value_of)
        names = dict.fromkeys([*objects.declared, *objects.required, *objects.properties])
        atoms = list(condition.atoms())
        mentioned = {x.subject: None for x in atoms if x.kind in (PRESENT, OPTIONAL) and x.subject not in names}
        if any(atom.kind == AT_LEAST and atom.subject > max(len(objects.required), 1) for atom in atoms):
            names |= self._listed_keys()  # With a place of its own a key cannot repeat, and so it can be counted.
        if invited is ANY_KEY and len(atoms) <= _MAX_UNORDERED and COUNTS not in condition.topics:
            keys = {name: keys_named({name: None}) for name in mentioned}
            condition = conditions.rewrite(condition, partial(self._about_any_place, keys), keys.keys())
        else:
            names |= {name: None for name in objects.offers if invited is not ANY_KEY} | mentioned
        if OTHER_KEYS in condition.topics:
            condition = emptiness.settle_names(objects, emptiness.spread(condition, names, self.others), self.value_of)
        self.names = list(names)
        self.start = conditions.rewrite(condition, self._settle_count, {COUNTS})

    def value_of(self, name: str) -> Node:
        objects = self._objects
        wanted = name in objects.declared or name in objects.required or name in objects.offers
        if wanted or self._algebra.has_key(self._invited, name):
            return self._algebra.value_of(objects, name)
        return NEVER

    def without(self, name: str, condition: Condition) -> Condition:
        """What is left if `name` is absent."""
        if name in self._objects.required:
            return FALSE
        return self._conditions.rewrite(condition, lambda atom: TRUE if atom.kind == OPTIONAL else FALSE, {name})

    def with_name(self, name: str, condition: Condition) -> Iterator[tuple[Node, Condition]]:
        """The values that `name` can have, each with what is then left."""

        def change(atom: Condition) -> Condition:
            if atom.kind in (AT_LEAST, AT_MOST):
                return self._conditions.atom(atom.kind, atom.subject - 1)
            return self._pending(atom.node, TRUE, FALSE)

        return self._decide(self.value_of(name), self._conditions.rewrite(condition, change, {name, COUNTS}))

    def with_other(self, condition: Condition) -> Iterator[tuple[Node, Node, Condition]]:
        """The keys and values that one more member can have, each with what is then left."""
        tests = dict.fromkeys(atom.subject for atom in condition.atoms() if atom.kind in (SOME, EVERY))
        for keys, value in self.others:
            cells: list[tuple[Node, tuple[Node, ...]]] = [(keys, ())]
            for test in tests:
                cells = [
                    (part, passed)
                    for cell, old in cells
                    for part, passed in zip(self._emptiness.split(cell, test), ((*old, test), old), strict=True)
                    if part is not NEVER
                ]
            for cell, passed in cells:
                after = self._conditions.rewrite(condition, partial(self._after_other, passed))
                for node, left in self._decide(value, after):
                    yield cell, node, left

    def can_end(self, condition: Condition) -> bool:
        """Whether the object is complete, once all the names are passed."""
        return self._conditions.rewrite(condition, lambda x: TRUE if x.kind in (EVERY, AT_MOST) else FALSE) is TRUE

    def _listed_keys(self) -> dict[str, None]:
        shapes = (shape for keys, _ in self.others for shape in self._algebra.shapes(keys))
        return {name: None for shape in shapes if isinstance(shape, Constants) for name in shape.values}

    def _about_any_place(self, keys: dict[str, Node], atom: Condition) -> Condition:
        return self._conditions.atom(SOME if atom.kind == PRESENT else EVERY, keys[atom.subject], atom.node)

    def _settle_count(self, atom: Condition) -> Condition:
        if atom.kind == AT_LEAST:
            return TRUE if atom.subject <= len(self._objects.required) else atom
        return TRUE if not self.others and atom.subject >= len(self.names) else atom

    def _after_other(self, passed: tuple[Node, ...], atom: Condition) -> Condition:
        # Other keys can repeat, and a reader keeps the last value. So they count once, and a member that
        # is needed for its value must not be followed by one that could overwrite it with another.
        conditions = self._conditions
        if atom.kind == AT_LEAST:
            return TRUE if atom.subject == 1 else FALSE
        if atom.kind == AT_MOST:
            return conditions.atom(AT_MOST, atom.subject - 1)
        if atom.subject not in passed:
            return atom
        if atom.kind == EVERY:
            return self._pending(atom.node, atom, FALSE)
        kept = conditions.atom(EVERY, atom.subject, atom.node)
        return self._pending(atom.node, conditions.join(ANY_OF, (atom, kept)), atom)

    def _pending(self, test: Node, inside: Condition, outside: Condition) -> Condition:
        if test is ANYTHING or test is NEVER:
            return inside if test is ANYTHING else outside
        return self._conditions.atom(PENDING, (inside, outside), test)

    def _decide(self, value: Node, condition: Condition) -> Iterator[tuple[Node, Condition]]:
        """Cuts `value` into the parts that the pending atoms tell apart.

        A part that fails a test is written without saying so, unless that is cheap: since conditions hold no
        negation this is safe, and it keeps nested objects from being intersected with their negations' negations.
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
                cheap = written is exact and outside.shallow
                left = self._conditions.rewrite(condition, _answer(test, 1), {UNDECIDED})
                stack.append((outside if cheap else written, outside, left))
            if inside is not NEVER:
                left = self._conditions.rewrite(condition, _answer(test, 0), {UNDECIDED})
                stack.append((inside if written is exact else self._algebra.conjoin(written, test), inside, left))


def _answer(test: Node, side: int) -> Callable[[Condition], Condition]:
    return lambda atom: atom.subject[side] if atom.node is test else atom
