"""Intersection, complement and inclusion for arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from cfgdecode.frontends.json_schema.sets.shapes import (
    ANYTHING,
    ENDLESS,
    NEVER,
    Arrays,
    Contains,
    Node,
    Shape,
    conjuncts,
)


class ItemAlgebra(Protocol):
    """The operations that arrays need on the sets of their items."""

    def conjoin(self, a: Node, b: Node) -> Node: ...
    def negate(self, node: Node) -> Node: ...
    def is_plainly_empty(self, node: Node) -> bool: ...

    spend: Callable[[int], None]


def meet(algebra: ItemAlgebra, a: Arrays, b: Arrays) -> Arrays | None:
    least, most = max(a.least, b.least), min(a.most, b.most)
    size = max(len(a.prefix), len(b.prefix))
    algebra.spend(1 + size + len(a.contains) + len(b.contains))
    prefix = tuple(algebra.conjoin(a.item(index), b.item(index)) for index in range(size))
    rest = algebra.conjoin(a.rest, b.rest)
    unique, repeating = a.unique or b.unique, a.repeating or b.repeating
    if least > most or (unique and repeating) or any(map(algebra.is_plainly_empty, (*prefix, rest)[:least])):
        return None
    contains = tuple(dict.fromkeys(a.contains + b.contains))
    for start, node, needed, _ in contains:
        places = (algebra.conjoin(item, node) for item in (*prefix, rest)[min(start, size) : most])
        if needed and (start + needed > most or all(map(algebra.is_plainly_empty, places))):
            return None
    evaluated = a.evaluated + b.evaluated
    return Arrays(prefix, rest, least, most, contains, unique, repeating, evaluated, a.constant or b.constant)


def complement(algebra: ItemAlgebra, arrays: Arrays) -> list[Shape]:
    shapes: list[Shape] = []
    if arrays.least:
        shapes.append(Arrays(most=arrays.least - 1))
    if arrays.most < ENDLESS:
        shapes.append(Arrays(least=arrays.most + 1))
    for index, item in enumerate(arrays.prefix):
        if item is not ANYTHING:
            algebra.spend(index // 16)
            shapes.append(Arrays((*[ANYTHING] * index, algebra.negate(item)), least=index + 1))
    size = len(arrays.prefix)
    if arrays.rest is NEVER:
        shapes.append(Arrays(least=size + 1))
    elif arrays.rest is not ANYTHING:
        shapes.append(Arrays(least=size + 1, contains=(Contains(size, algebra.negate(arrays.rest), 1, ENDLESS),)))
    for start, node, least, most in arrays.contains:
        if least == 1:
            shapes.append(Arrays((ANYTHING,) * start, algebra.negate(node)))
        elif least:
            shapes.append(Arrays(contains=(Contains(start, node, 0, least - 1),)))
        if most < ENDLESS:
            shapes.append(Arrays(contains=(Contains(start, node, most + 1, ENDLESS),)))
    if arrays.unique:
        shapes.append(Arrays(least=2, repeating=arrays.unique))
    if arrays.repeating:
        shapes.append(Arrays(unique=arrays.repeating))
    return shapes


def covers(a: Arrays, b: Arrays) -> bool:
    """Whether `a` is known to include `b`: `b` has every constraint of `a`, and marks no more items as evaluated."""
    return (
        a.least <= b.least
        and a.most >= b.most
        and (not a.unique or bool(b.unique))
        and (not a.repeating or bool(b.repeating))
        and all(wanted in b.contains for wanted in a.contains)
        and all(seen in a.evaluated for seen in b.evaluated)
        and all(_asks_less(a.item(index), b.item(index)) for index in range(max(len(a.prefix), len(b.prefix)) + 1))
    )


def _asks_less(a: Node, b: Node) -> bool:
    return a is b or a is ANYTHING or b is NEVER or set(conjuncts(a)) <= set(conjuncts(b))
