"""oneOf: each option minus the others. Options that differ in a constant property (a *tag*) are never compared."""

from collections import Counter
from collections.abc import Hashable, Iterable, Set

from cfgdecode.frontends.json_schema.sets.algebra import Algebra
from cfgdecode.frontends.json_schema.sets.conditions import ALL_OF, ANY_OF, TRUE, Condition
from cfgdecode.frontends.json_schema.sets.shapes import NO_NAMES, WHOLE_KINDS, Constants, Objects, Shape, outer_shape

_Entry = tuple[int, Shape]  # A shape, and the option that it belongs to.


def exactly_one(algebra: Algebra, options: list[list[Shape]], context: list[Shape]) -> list[Shape]:
    """The values in just one of `options`. The answer need only be right within `context`."""
    required = [set(shape.required) for shape in map(outer_shape, context) if isinstance(shape, Objects)]
    known = set.intersection(*required) if required else set()
    kept: list[list[Shape]] = []
    by_kind: dict[int, list[_Entry]] = {}
    for index, option in enumerate(options):
        for shape in option:
            by_kind.setdefault(shape.kind, []).append((index, shape))
    for kind, entries in by_kind.items():
        whole = {index for index, shape in entries if shape is WHOLE_KINDS[kind]}
        if len(whole) < 2 and any(shape.kind == kind for shape in context):
            kept += _exclusive(algebra, entries, known)
    return algebra.unite(kept)


def _exclusive(algebra: Algebra, entries: list[_Entry], required: Set[str]) -> Iterable[list[Shape]]:
    if len(entries) < 2:
        yield [shape for _, shape in entries]
        return
    unlisted = [shape for _, shape in entries if isinstance(shape, Objects) and shape.extra_keys is None]
    if len(unlisted) == len(dict(entries)) == len(entries) and not any(shape.evaluated for shape in unlisted):
        yield [_one_condition(algebra, unlisted)]
        return
    key = _tag_key(algebra, entries)
    tags = [_tags(algebra, shape, key) for _, shape in entries]
    untagged: list[_Entry] = []
    by_tag: dict[Hashable, list[_Entry]] = {}
    for entry, own in zip(entries, tags, strict=True):
        if own is None:
            untagged.append(entry)
        for tag in own or ():
            by_tag.setdefault(tag, []).append(entry)
    for (index, shape), own in zip(entries, tags, strict=True):
        rivals = entries
        if own is not None and (not isinstance(shape, Objects) or key in shape.required or key in required):
            rivals = list(dict.fromkeys([*untagged, *(entry for tag in own for entry in by_tag[tag])]))
        left = [shape]
        for other, rival in rivals:
            if other != index:
                left = algebra.subtract(left, rival)
        yield left


def _one_condition(algebra: Algebra, options: list[Objects]) -> Objects:
    """Options that declare no keys share one shape.

    Splitting them in halves keeps its condition from being quadratic.
    """
    conditions = algebra.conditions

    def one_and_none(some: list[Objects]) -> tuple[Condition, Condition]:
        if len(some) == 1:
            holds = algebra.as_condition(some[0])
            return holds, conditions.opposite(holds, algebra.negate)
        (one, none), (other, no_other) = one_and_none(some[: len(some) // 2]), one_and_none(some[len(some) // 2 :])
        sides = conditions.join(ALL_OF, (one, no_other)), conditions.join(ALL_OF, (none, other))
        return conditions.join(ANY_OF, sides), conditions.join(ALL_OF, (none, no_other))

    declared = {name: None for option in options for name in option.declared}
    branch_names = {name: TRUE for option in options for name in (*option.required, *option.branch_names)}
    origin = next((option.origin for option in options if option.origin), None)
    return Objects(NO_NAMES, NO_NAMES, declared, branch_names, condition=one_and_none(options)[0], origin=origin)


def _tag_key(algebra: Algebra, entries: list[_Entry]) -> str | None:
    """The property whose constant values tell the most objects apart."""
    distinct = {
        (name, tuple(tags)): name
        for _, shape in entries
        if isinstance(shape, Objects)
        for name in shape.properties
        if (tags := _tags(algebra, shape, name))
    }
    return Counter(distinct.values()).most_common(1)[0][0] if distinct else None


def _tags(algebra: Algebra, shape: Shape, key: str | None) -> list[Hashable] | None:
    """The constants that the shape, or its property `key`, can take. None if it is not limited to constants."""
    shapes = [shape]
    if isinstance(shape, Objects):
        node = None if key is None else shape.properties.get(key)
        if node is None or not node.shallow:
            return None
        shapes = algebra.shapes(node)
    tags: list[Hashable] = []
    for each in map(outer_shape, shapes):
        if not isinstance(each, Constants):
            return None
        tags += ((each.kind, value) for value in each.values)
    return tags
