"""Moves the checks that Pydantic makes after reading a value into the core schemas of the types that it can have.

A limit on a union, an alias or a validated type is a function that runs afterwards, and so is hashing an item of a set.
"""

import datetime
import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import partial
from typing import Any

Core = Mapping[str, Any]  # One of Pydantic's core schemas.
NARROWED = "narrowed"  # The key that marks a core schema as a changed copy.

BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
NUMBER_LIMITS = {**BOUNDS, "multiple_of": "multipleOf"}
_LENGTHS = {"min_length": "minLength", "max_length": "maxLength"}
_DIGITS = {"max_digits": "maximum", "decimal_places": "multipleOf"}
LIMITS = {**NUMBER_LIMITS, **_LENGTHS, **_DIGITS}  # Each limit, with the keyword that `ignore` knows it by.

_MUTABLE = ("list", "set", "dict", "deque", "ordered-dict", "counter")
_TAKEN_BY: dict[str, Mapping[str, str]] = {
    **dict.fromkeys(("int", "float"), NUMBER_LIMITS),
    **dict.fromkeys(("date", "time", "datetime", "timedelta", "fraction"), BOUNDS),
    **dict.fromkeys(("str", "bytes", "tuple", "frozenset", "generator", *_MUTABLE), _LENGTHS),
    "decimal": {**NUMBER_LIMITS, **_DIGITS},
    "url": {"max_length": "maxLength"},
}
_ANY: Core = {"type": "union", "choices": [{"type": kind} for kind in ("str", "float", "bool", "none", "list", "dict")]}
# The schemas that pass their input on, and to which of their parts.
_WRAPPERS = {
    **dict.fromkeys(("function-before", "function-after", "function-wrap", "default", "custom-error"), ("schema",)),
    "json-or-python": ("json_schema",),
    "lax-or-strict": ("lax_schema", "strict_schema"),
}


def late_check(schema: Core) -> partial[Any] | None:
    """The function of an after validator, if it is Pydantic's own check of the limits in its keywords."""
    check = schema["function"]["function"]
    is_own = isinstance(check, partial) and getattr(check.func, "__module__", "").startswith("pydantic.")
    return check if is_own and check.keywords and check.keywords.keys() <= LIMITS.keys() else None


class Narrowing:
    """Each method returns a schema for the values that are sure to pass a check, or None if it knows of none."""

    def __init__(self) -> None:
        self.definitions: dict[str, Core] = {}

    def within(self, schema: Core, check: partial[Any]) -> Core | None:
        return self._each(schema, lambda leaf: _limited(leaf, check))

    def hashable(self, schema: Core) -> Core | None:
        def change(leaf: Core) -> Core | None:
            if leaf["type"] in _MUTABLE or (leaf["type"] in ("model", "dataclass") and not leaf["cls"].__hash__):
                return None
            if leaf["type"] == "tuple":
                items = [self.hashable(item) for item in leaf["items_schema"]]
                return None if None in items else _changed(leaf, items_schema=items)
            return None if leaf["type"] == "typed-dict" else leaf

        return self._each(schema, change)

    def _each(self, schema: Core, change: Callable[[Core], Core | None]) -> Core | None:
        """`schema` with each of its alternatives changed."""
        kind = schema["type"]
        if kind == "any":
            return self._each(_ANY, change)
        if kind == "nullable":
            return self._each({"type": "union", "choices": [schema["schema"], {"type": "none"}]}, change)
        if kind == "union":
            choices = [self._each(x[0] if isinstance(x, tuple) else x, change) for x in schema["choices"]]
            return _changed(schema, choices=list(filter(None, choices))) if any(choices) else None
        if kind == "chain":
            first = self._each(schema["steps"][0], change)
            return first and _changed(schema, steps=[first, *schema["steps"][1:]])
        if kind in _WRAPPERS:
            parts = {name: self._each(schema[name], change) for name in _WRAPPERS[kind]}
            return _changed(schema, **parts) if all(parts.values()) else None
        if kind == "definition-ref":
            return self._through_reference(schema, change)
        # It is not known what the user's own function reads.
        return schema if kind == "function-plain" else change(schema)

    def _through_reference(self, schema: Core, change: Callable[[Core], Core | None]) -> Core | None:
        name = schema["schema_ref"]
        target = self.definitions.pop(name, None)  # The definition is removed meanwhile, which ends a recursion.
        if target is None:
            return None
        narrowed = self._each(target, change)
        self.definitions[name] = target
        return schema if narrowed is target else narrowed


def _changed(original: Core, /, **parts: Any) -> Core:
    """`original` with other parts. A changed copy loses its `ref`, so that it is not taken for the definition."""
    if all(original.get(name) == part for name, part in parts.items()):
        return original
    return {name: value for name, value in original.items() if name != "ref"} | parts | {NARROWED: True}


def _limited(leaf: Core, check: partial[Any]) -> Core | None:
    kind = leaf["type"]
    if kind in ("literal", "enum"):
        part = "expected" if kind == "literal" else "members"
        kept = [value for value in leaf[part] if _passes(check, value)]
        return _changed(leaf, **{part: kept}) if kept else None
    if not check.keywords.keys() <= _TAKEN_BY.get(kind, {}).keys():
        return None
    limits = dict(check.keywords)
    if kind == "float" and limits.get("multiple_of", 1) % 0.25:
        return None  # This check has no tolerance, and most decimal steps are not exact as floats.
    if kind == "decimal":  # Python compares a Decimal with a float's exact value, and will not divide by one.
        if isinstance(limits.get("multiple_of"), float):
            return None
        limits |= {name: Decimal(limits[name]) for name in BOUNDS if name in limits}
    for name in check.keywords.keys() & leaf.keys():
        pair = limits[name], leaf[name]
        if name != "multiple_of":
            limits[name] = max(pair) if name in ("ge", "gt", "min_length") else min(pair)
        elif all(isinstance(step, int) for step in pair):
            limits[name] = math.lcm(*pair)
        elif pair[0] != pair[1]:
            return None
    # Python cannot compare a date with a datetime, or a naive time with an aware one.
    if kind in ("date", "time", "datetime"):
        [bound] = check.keywords.values()
        zone = "aware" if getattr(bound, "tzinfo", None) else "naive"
        limits["tz_constraint"] = own = leaf.get("tz_constraint", zone)
        if isinstance(bound, datetime.datetime) != (kind == "datetime") or (own == "naive") != (zone == "naive"):
            return None
    return _changed(leaf, **limits)


def _passes(check: Callable[[Any], Any], value: object) -> bool:
    try:
        check(value)
    except (TypeError, ValueError):
        return False
    return True
