"""The items of an array as an automaton, for `contains` and `uniqueItems`."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from cfgdecode.frontends.json_schema.faults import unenforceable
from cfgdecode.frontends.json_schema.sets import scalars
from cfgdecode.frontends.json_schema.sets.emptiness import Emptiness
from cfgdecode.frontends.json_schema.sets.shapes import (
    ENDLESS,
    NEVER,
    NUMBER,
    Arrays,
    Constants,
    Node,
    Numbers,
    Shape,
    Strings,
)

MAX_UNIQUE_VALUES = 256


class Progress(NamedTuple):
    length: int  # It stops growing where it no longer matters, as do the counts.
    counts: tuple[int, ...]
    seen: frozenset[Hashable] | None  # None once an item has been repeated, or if that does not matter.


class Items:
    def __init__(self, emptiness: Emptiness, arrays: Arrays) -> None:
        self._emptiness, self._arrays = emptiness, arrays
        self._algebra = emptiness.algebra
        self._points: dict[Node, dict[Hashable, Node]] = {}
        starts = (tally.start for tally in arrays.tallies)
        self._horizon = arrays.most if arrays.most < ENDLESS else max(len(arrays.prefix), arrays.least, *starts)
        compared = arrays.repeating or (arrays.unique and arrays.most > 1)
        self.start = Progress(0, (0,) * len(arrays.tallies), frozenset() if compared else None)

    def can_end(self, progress: Progress) -> bool:
        arrays = self._arrays
        return (
            progress.length >= arrays.least
            and all(count >= tally.least for count, tally in zip(progress.counts, arrays.tallies, strict=True))
            and not (arrays.repeating and progress.seen is not None)
        )

    def with_item(self, progress: Progress) -> Iterator[tuple[Node, Progress]]:
        arrays, (length, counts, seen) = self._arrays, progress
        if length >= arrays.most:
            return
        item = arrays.item(length)
        options: list[tuple[Node, frozenset[Hashable] | None]] = [(item, None)]
        if seen is not None:
            points = self.points(item).items()
            self._algebra.spend(len(points) * (1 + len(seen) // 2))
            options = [(node, seen | {identity}) for identity, node in points if identity not in seen]
            if arrays.repeating:
                options += ((node, None) for identity, node in points if identity in seen)
        for option, now_seen in options:
            for node, now_counts in self._count(option, length, counts):
                yield node, Progress(min(length + 1, self._horizon), now_counts, now_seen)

    def points(self, node: Node) -> dict[Hashable, Node]:
        """Each single value of `node`, under a key that equal values share."""
        if node not in self._points:
            found: dict[Hashable, list[Shape]] = {}
            for shape in self._algebra.shapes(node):
                for identity, point in self._points_of(shape):
                    found.setdefault(identity, []).append(point)
            if len(found) > MAX_UNIQUE_VALUES:
                raise self._too_many()
            self._points[node] = {identity: Node(shapes) for identity, shapes in found.items()}
        return self._points[node]

    def _points_of(self, shape: Shape) -> Iterator[tuple[Hashable, Shape]]:
        if isinstance(shape, Constants):
            for value, written in shape.values.items():
                yield (shape.kind, value), Constants(shape.kind, {value: written})
        elif isinstance(shape, Numbers) and (few := scalars.list_numbers(shape, MAX_UNIQUE_VALUES)) is not None:
            for number in map(scalars.as_exact, few):
                yield (NUMBER, number), Constants(NUMBER, {number: number})
        elif not isinstance(shape, Numbers | Strings) and shape.constant:
            yield shape.constant, shape
        elif not self._emptiness.is_empty(Node([shape])):
            raise self._too_many()

    def _too_many(self) -> Exception:
        why = f"it can only be enforced on items that take at most {MAX_UNIQUE_VALUES} listed values"
        return unenforceable(self._arrays.unique or self._arrays.repeating, "uniqueItems", why)

    def _count(self, item: Node, length: int, counts: tuple[int, ...]) -> list[tuple[Node, tuple[int, ...]]]:
        cells: list[tuple[Node, tuple[int, ...]]] = [(item, ())]
        for count, (start, test, least, most) in zip(counts, self._arrays.tallies, strict=True):
            if length < start or (count >= least and most == ENDLESS):
                cells = [(node, (*done, count)) for node, done in cells]
                continue
            cells = [
                (part, (*done, now))
                for node, done in cells
                for part, now in zip(self._emptiness.split(node, test), (count + 1, count), strict=True)
                if part is not NEVER and now <= most
            ]
        return cells
