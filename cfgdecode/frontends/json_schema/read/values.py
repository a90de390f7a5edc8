"""The numbers, counts and constants that a schema holds, read exactly."""

from collections.abc import Collection, Hashable, Iterable
from decimal import Decimal
from typing import Any

from cfgdecode.errors import LimitExceeded
from cfgdecode.frontends.json_schema.budget import Budget
from cfgdecode.frontends.json_schema.faults import Fault, shown
from cfgdecode.frontends.json_schema.sets.shapes import (
    ANY_KEY,
    BOOLEAN,
    ENDLESS,
    NEVER,
    NO_NAMES,
    NULL,
    NUMBER,
    STRING,
    Arrays,
    Constants,
    Exact,
    Node,
    Objects,
    Raw,
    Shape,
)

MAX_DIGITS = 400  # On either side of the point. A double needs up to 309 before it and 324 after it.
_TOO_LARGE = 10**MAX_DIGITS


def exact(value: int | float | Decimal, holder: Raw, keyword: str) -> Exact:
    """A number as an int or a Decimal. A float stands for the decimal that it is printed as."""
    if isinstance(value, int):
        if -_TOO_LARGE < value < _TOO_LARGE:
            return value
    else:
        number = Decimal(float.__repr__(value)) if isinstance(value, float) else value
        if not number.is_finite():
            raise Fault(holder, keyword, why=f"{value} is not a JSON number")
        if number.adjusted() < MAX_DIGITS and int(number.as_tuple().exponent) > -MAX_DIGITS:
            return number
    raise Fault(holder, keyword, why=f"the number is past the limit of {MAX_DIGITS} digits", error=LimitExceeded)


def count(holder: Raw, keyword: str) -> int:
    value = exact(holder[keyword], holder, keyword)
    if value < 0 or value != int(value):
        raise Fault(holder, keyword, why=f"must be a whole number; got {shown(holder[keyword])}")
    return min(int(value), ENDLESS)


def names(values: Iterable[Any], holder: Raw, *path: str) -> dict[str, None]:
    try:
        "".join(values)
    except TypeError:
        raise Fault(holder, *path, why=f"every name must be a string; got {shown(list(values))}") from None
    return dict.fromkeys(values)


def constant_shapes(values: Collection[Any], holder: Raw, keyword: str, budget: Budget) -> list[Shape]:
    scalars: dict[int, dict[Any, Any]] = {}
    containers: dict[Hashable, Shape] = {}
    strings = scalars[STRING] = {}
    for value in values:
        if isinstance(value, str):
            strings[value] = value
        elif value is None or isinstance(value, bool):
            scalars.setdefault(NULL if value is None else BOOLEAN, {})[value] = value
        elif isinstance(value, int | float | Decimal):
            scalars.setdefault(NUMBER, {}).setdefault(exact(value, holder, keyword), value)
        else:
            shape = _container(value, holder, keyword, budget)
            containers.setdefault(shape.constant, shape)
    budget.add_constants(len(values), len("".join(strings)))
    return [*(Constants(kind, found) for kind, found in scalars.items() if found), *containers.values()]


def _container(value: object, holder: Raw, keyword: str, budget: Budget) -> Arrays | Objects:
    if not isinstance(value, dict | list | tuple):
        raise Fault(holder, keyword, why=f"{shown(value)} is not a JSON value")
    children = value.values() if isinstance(value, dict) else value
    shapes = [constant_shapes([child], holder, keyword, budget) for child in children]
    nodes, identities = [Node(shape) for shape in shapes], [_identity(shape[0]) for shape in shapes]
    if not isinstance(value, dict):
        return Arrays(tuple(nodes), NEVER, len(nodes), len(nodes), constant=("array", *identities))
    required = names(value, holder, keyword)
    properties = dict(zip(value, nodes, strict=True))
    identity = "object", frozenset(zip(value, identities, strict=True))
    return Objects(properties, required, properties, NO_NAMES, (), ((ANY_KEY, NEVER),), constant=identity)


def _identity(shape: Shape) -> Hashable:
    if isinstance(shape, Constants):
        return shape.kind, *shape.values
    assert isinstance(shape, Arrays | Objects)
    return shape.constant
