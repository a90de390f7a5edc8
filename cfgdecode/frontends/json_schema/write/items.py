"""The items of an array as an automaton, for `contains`, for a unique tuple, and for an array that must have a repeat.

The core keeps items from repeating. But an array that still needs items must not use up the values that those items
need. So the values are partitioned into *cells*, within which no keyword tells two values apart, and the automaton
counts how much of each small cell is used.
"""

from collections.abc import Callable, Hashable, Iterator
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
    Objects,
    Shape,
)

MAX_LISTED_VALUES = 256


class Progress(NamedTuple):
    length: int  # The items so far. Like the counts, it stops growing once it no longer matters.
    counts: tuple[int, ...]  # The matching items so far, for each `contains`.
    used: tuple[int, ...]  # The values used of each small cell; 0 for a large one. Empty once no more items are needed.
    seen: frozenset[Hashable] | None  # The values so far, while a repeat is still needed. Otherwise None.


class _Cell(NamedTuple):
    node: Node
    within: frozenset[Node]  # The array's nodes that include the cell. It is disjoint from the other nodes.
    examples: list[str]
    is_small: bool  # If true, the examples are all of the cell's values.


class Items:
    """The automaton of one array.

    `distinct_values(node, n)` gives n values of a node as JSON, or all if it has fewer.
    """

    def __init__(self, emptiness: Emptiness, arrays: Arrays, distinct_values: Callable[[Node, int], list[str]]) -> None:
        self._emptiness, self._arrays = emptiness, arrays
        self._algebra = emptiness.algebra
        self._points: dict[Node, dict[Hashable, Node]] = {}
        starts = (wanted.start for wanted in arrays.contains)
        self._longest_tracked = arrays.most if arrays.most < ENDLESS else max(len(arrays.prefix), arrays.least, *starts)
        # No shortest completion of the array needs more items than this from one cell.
        enough = max([arrays.least, *(max(x.start + x.least, len(arrays.prefix)) for x in arrays.contains if x.least)])
        self._cells: list[_Cell] = []
        if arrays.unique and enough > 1:
            for node, within in self._cut_into_cells():
                if examples := distinct_values(node, enough):
                    self._cells.append(_Cell(node, within, examples, len(examples) < enough))
        counts, used = (0,) * len(arrays.contains), (0,) * len(self._cells)
        self._is_counted = bool(arrays.unique) and enough > 1
        self.start = Progress(0, counts, used, frozenset() if arrays.repeating else None)

    def can_end(self, progress: Progress) -> bool:
        arrays = self._arrays
        return (
            progress.length >= arrays.least
            and all(count >= wanted.least for count, wanted in zip(progress.counts, arrays.contains, strict=True))
            and progress.seen is None
        )

    def with_item(self, progress: Progress) -> Iterator[tuple[Node, list[str], Progress]]:
        """Each set of values that can come next, with its examples if it needs any."""
        if progress.length >= self._arrays.most:
            return
        length, item = min(progress.length + 1, self._longest_tracked), self._arrays.item(progress.length)
        if self._is_counted and not self.can_end(progress):
            yield from self._with_cell(progress, length, item)
            return
        options, seen = [(item, progress.seen)], progress.seen
        if seen is not None:
            points = self._points_by_identity(item).items()
            self._algebra.spend(len(points) * (1 + len(seen) // 2))
            options = [(node, None if identity in seen else seen | {identity}) for identity, node in points]
        for option, now_seen in options:
            for node, counts in self._count(option, progress.length, progress.counts):
                yield node, [], Progress(length, counts, (), now_seen)

    def _with_cell(self, progress: Progress, length: int, item: Node) -> Iterator[tuple[Node, list[str], Progress]]:
        contains = self._arrays.contains
        for index, (node, within, examples, is_small) in enumerate(self._cells):
            if item not in within or progress.used[index] == len(examples):
                continue
            counts = tuple(
                count + (test in within and progress.length >= start and (count < least or most < ENDLESS))
                for count, (start, test, least, most) in zip(progress.counts, contains, strict=True)
            )
            if all(count <= wanted.most for count, wanted in zip(counts, contains, strict=True)):
                used = (*progress.used[:index], progress.used[index] + is_small, *progress.used[index + 1 :])
                after = Progress(length, counts, used, None)
                yield node, examples, after._replace(used=()) if self.can_end(after) else after

    def _cut_into_cells(self) -> list[tuple[Node, frozenset[Node]]]:
        arrays, split = self._arrays, self._emptiness.split
        places = list(dict.fromkeys((*arrays.prefix, arrays.rest)[: arrays.most]))
        cells: list[tuple[Node, frozenset[Node]]] = []
        for index, test in enumerate(dict.fromkeys([*places, *(wanted.node for wanted in arrays.contains)])):
            cells = [
                (part, within)
                for node, old in cells
                for part, within in zip(split(node, test), (old | {test}, old), strict=True)
                if part is not NEVER
            ]
            if index < len(places):
                fresh = test
                for earlier in places[:index]:
                    fresh = fresh if fresh is NEVER else split(fresh, earlier)[1]
                cells += [] if fresh is NEVER else [(fresh, frozenset([test]))]
        return cells

    def _points_by_identity(self, node: Node) -> dict[Hashable, Node]:
        """Each single value of `node`, under a key that equal values share."""
        if node not in self._points:
            found: dict[Hashable, list[Shape]] = {}
            for shape in self._algebra.sure_shapes(node):
                for identity, point in self._points_of(shape):
                    found.setdefault(identity, []).append(point)
            if len(found) > MAX_LISTED_VALUES:
                raise self._too_many()
            self._points[node] = {identity: Node(shapes) for identity, shapes in found.items()}
        return self._points[node]

    def _points_of(self, shape: Shape) -> Iterator[tuple[Hashable, Shape]]:
        if isinstance(shape, Constants):
            for value, written in shape.values.items():
                yield (shape.kind, value), Constants(shape.kind, {value: written})
        elif isinstance(shape, Numbers) and (few := scalars.list_numbers(shape, MAX_LISTED_VALUES)) is not None:
            for number in map(scalars.as_exact, few):
                yield (NUMBER, number), Constants(NUMBER, {number: number})
        elif isinstance(shape, Arrays | Objects) and shape.constant:
            yield shape.constant, shape
        elif not self._emptiness.is_empty(Node([shape])):
            raise self._too_many()

    def _too_many(self) -> Exception:
        why = f"the logic needs it to fail, which is only enforced on items of at most {MAX_LISTED_VALUES} values"
        return unenforceable(self._arrays.repeating, "uniqueItems", why)

    def _count(self, item: Node, length: int, counts: tuple[int, ...]) -> list[tuple[Node, tuple[int, ...]]]:
        cells: list[tuple[Node, tuple[int, ...]]] = [(item, ())]
        for count, (start, test, least, most) in zip(counts, self._arrays.contains, strict=True):
            if length < start or (count >= least and most == ENDLESS):
                cells = [(node, (*done, count)) for node, done in cells]
                continue
            cells = [
                (part, (*done, now))
                for node, done in cells
                for part, now in zip(self._split(node, test, most), (count + 1, count), strict=True)
                if part is not NEVER and now <= most
            ]
        return cells

    def _split(self, node: Node, test: Node, most: int) -> tuple[Node, Node]:
        """The items that `contains` counts, and those that it does not.

        Without a maximum, an item on which validators disagree is allowed and not counted.
        """
        inside, outside = self._emptiness.split(node, test)
        loses_items = most == ENDLESS and outside.shallow and self._algebra.is_disputed(outside)
        return inside, node if loses_items else outside
