"""Objects whose members depend on each other, written as a decision diagram (`ir.Diagram`).

Each named key is a slot, and so is each class of other members. The diagram has one layer for each slot, and a node is
the condition that the later slots must still meet. It says only which members make an object, so it serves every order
of keys.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from cfgdecode import ir
from cfgdecode.frontends.json_schema.faults import unenforceable
from cfgdecode.frontends.json_schema.sets.conditions import FALSE, Condition
from cfgdecode.frontends.json_schema.sets.shapes import ANY_KEY, ENDLESS, Node, Objects
from cfgdecode.frontends.json_schema.write.examples import count_keyword, distinct_keys, with_examples
from cfgdecode.frontends.json_schema.write.keys import named_key, other_key
from cfgdecode.frontends.json_schema.write.members import MOST_SURPLUS, MemberClass, Members, slot_flags
from cfgdecode.frontends.json_schema.write.spelling import Speller, Symbols
from cfgdecode.ir import Symbol


class _Step(NamedTuple):
    """An edge of the diagram: what a slot may hold, and the condition that is then left."""

    value: Symbol | None
    times: int
    or_more: bool
    left: Condition


_Layer = dict[Condition, list[_Step]]


class ConditionalMembers:
    def __init__(self, speller: Speller, objects: Objects, extra_keys: Node) -> None:
        self._speller, self._objects = speller, objects
        self._distinct_keys = partial(distinct_keys, speller, objects.origin or {})
        self._members = Members(speller.emptiness, objects, extra_keys, self._distinct_keys)
        self._classes: list[tuple[MemberClass, Symbol]] = []  # Each class, with the symbol for its keys.
        self._layers: list[_Layer] = []  # One for each slot.
        self.may_be_empty = False
        self.opening = ir.ANY_END  # The end rule of the opening brace.

    def spell(self, closer: Symbol) -> Symbols:
        """The symbols for one member or more and the closing brace. Empty if the object can have no member."""
        members = self._members
        if members.start is FALSE:
            return ()
        fewest = self._prune(self._grow())
        self.may_be_empty = fewest == 0
        if fewest > members.most or not self._has_a_member():
            return ()
        speller, order = self._speller, self._speller.options.key_order
        diagram, spelled = self._diagram()
        meaning = ir.MemberSet(
            (*slot_flags(self._objects, members.names, order), *[ir.REPEATS] * len(self._classes)),
            diagram,
            members.declared_count if order == "declared" else 0,
            None if members.most == ENDLESS else members.most,
            MOST_SURPLUS if members.needs_values else None,
        )
        body = speller.builder.special(meaning, (*spelled, (speller.comma,), (closer,)))
        if not all(map(speller.unresolved.isdisjoint, spelled)):
            speller.unresolved.add(body)
        return (body,)

    def _grow(self) -> list[Condition]:
        """Builds the layers. Returns the conditions that are left after the last layer."""
        speller, members = self._speller, self._members
        conditions = [members.start]
        for name in members.names:
            conditions = self._add_layer({each: list(self._named_steps(name, each)) for each in conditions})
        for each in members.classes(conditions):
            key = other_key(speller, each.keys, members.names)
            if key is not None and (value := speller.value(each.value)) is not None:
                self._classes.append((each, key))
                conditions = self._add_layer({x: list(self._class_steps(each, value, x)) for x in conditions})
        return conditions

    def _add_layer(self, layer: _Layer) -> list[Condition]:
        self._layers.append(layer)
        self._speller.algebra.spend(sum(map(len, layer.values())) + 4 * (len(layer) - 1))
        return list({step.left: None for steps in layer.values() for step in steps})

    def _named_steps(self, name: str, condition: Condition) -> Iterator[_Step]:
        if (left := self._members.without(name, condition)) is not FALSE:
            yield _Step(None, 0, False, left)
        for node, left in self._members.with_name(name, condition) if self._speller.can_write(name) else ():
            if (value := self._speller.value(node)) is not None:
                yield _Step(value, 1, False, left)

    def _class_steps(self, member_class: MemberClass, value: Symbol, condition: Condition) -> Iterator[_Step]:
        times = 0
        while condition is not FALSE and times <= self._members.most:
            after = self._members.with_other(member_class, condition)
            self._speller.algebra.spend(1)
            yield _Step(value, times, after is condition, condition)
            if after is condition:
                return
            condition, times = after, times + 1

    def _prune(self, last: list[Condition]) -> int:
        """Drops the steps that lead to no valid object. Returns the fewest members that a valid object has."""
        fewest = {each: 0 for each in last if self._members.can_end(each)}
        for layer in reversed(self._layers):
            for condition, steps in list(layer.items()):
                steps[:] = [step for step in steps if step.left in fewest]
                if not steps:
                    del layer[condition]
            fewest = {each: min(step.times + fewest[step.left] for step in steps) for each, steps in layer.items()}
        return fewest.get(self._members.start, ENDLESS + 1)

    def _has_a_member(self) -> bool:
        """Whether some valid object has at least one member, and no more than `maxProperties`."""
        before, with_one = {self._members.start: 0}, dict[Condition, int]()
        # Finds the fewest members up to each node: on any path, and on a path that has a member.
        for layer in self._layers:
            after, after_one = dict[Condition, int](), dict[Condition, int]()
            for condition, steps in layer.items():
                for _, times, or_more, left in steps:
                    after[left] = min(after.get(left, ENDLESS), before[condition] + times)
                    own = before[condition] + max(times, 1) if times or or_more else ENDLESS
                    after_one[left] = min(after_one.get(left, ENDLESS), own, with_one.get(condition, ENDLESS) + times)
            before, with_one = after, after_one
        return min(with_one.values(), default=ENDLESS) < min(self._members.most + 1, ENDLESS)

    def _diagram(self) -> tuple[ir.Diagram, list[Symbols]]:
        """The diagram, and the symbols that spell each of its members."""
        members: dict[tuple[int, Symbol], int] = {}
        edges, sources, last = [], {self._members.start: 0}, sum(map(len, self._layers))
        for slot, layer in enumerate(self._layers):
            first = max(sources.values()) + 1
            later = self._layers[slot + 1] if slot + 1 < len(self._layers) else {}
            targets = {each: first + index for index, each in enumerate(later)}
            for condition, steps in layer.items():
                for value, times, or_more, left in steps:
                    member = ir.NO_MEMBER if value is None else members.setdefault((slot, value), len(members))
                    edges.append((sources[condition], targets.get(left, last), slot, member, times, or_more))
            sources = targets
        keys = [*((named_key(self._speller, name),) for name in self._members.names), *self._class_keys()]
        spelled = [(*keys[slot], value) for slot, value in members]
        return ir.Diagram(tuple(slot for slot, _ in members), tuple(edges)), spelled

    def _class_keys(self) -> Iterator[Symbols]:
        """The key and colon of each class. Where several keys of a class are needed, the key gets distinct examples."""
        speller, members = self._speller, self._members
        layers = self._layers[len(members.names) :]
        highest = [max(step.times for steps in layer.values() for step in steps) for layer in layers]
        for (each, key), times in zip(self._classes, highest, strict=True):
            self.opening = (
                ir.OPENS_FREE_TEXT if len(self._classes) == 1 and each.keys is ANY_KEY else ir.OPENS_RESTRICTED
            )
            if times and members.most_keys_taken:
                count = members.most_keys_taken + 1
                # The core goes on counting the members of a class up to one more than its highest step.
                if members.needs_values:
                    count += sum(x + 1 for x, (y, _) in zip(highest, self._classes, strict=True) if y.keys is each.keys)
                examples = self._distinct_keys(each.keys, members.names, count)
                if len(examples) < count:
                    why = "its other keys are too many to list, and too few for what it asks of them"
                    holder = self._objects.origin or {}
                    raise unenforceable(holder, count_keyword(holder), why)
                key = with_examples(speller, key, examples)
            yield key, speller.colon_after_new()
