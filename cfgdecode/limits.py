"""The limits past which a call is refused. They hold for the whole process."""

import math
import os
import sys
import time
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import NamedTuple, ParamSpec, TypeVar

from cfgdecode.arguments import whole_number
from cfgdecode.errors import ArgumentError, ArgumentTypeError, LimitExceeded

P = ParamSpec("P")
T = TypeVar("T")

_VARIABLE = "CFGDECODE_LIMITS"
# For each this many characters of source, a compilation gets its `compile_seconds` once more.
CHARACTERS_PER_SHARE = 250_000


class Limits(NamedTuple):
    """The limits on a call. Read the fields by name, since more may be added."""

    source_size: int = 2**24  # Characters of one grammar, pattern or schema.
    nesting: int = 150  # Groups within groups, in a pattern or a Lark rule.
    schema_steps: int = 300_000  # About a second of a schema's logic. Work that is linear in its size is free.
    work_per_step: int = 2**27  # One to two seconds. A unit is about one table lookup.
    state_bytes: int = 2**30  # Bytes of all the regex and parser states on one vocabulary.
    cache_bytes: int = 2**27  # The default for a new Vocabulary. Passing it is never an error: caches are dropped.
    compile_seconds: int = 10  # Seconds of CPU time, for a whole compilation. A large source gets more.


_HIGHEST = {"nesting": 500}  # The C stack and `pickle` must be able to follow the tree.


class Allowance:
    """What one call may use. Its limits never change. The core's workspace reads it too."""

    __slots__ = ("_began", "_characters", "_not_before", "is_timed", "limits", "unmeasured")

    def __init__(self, limits: Limits, *, is_timed: bool = False) -> None:
        self.limits, self.is_timed, self._characters = limits, is_timed, 0
        # Sources that are not texts, measured only when needed. Most calls end before their size matters.
        self.unmeasured: list[object] = []
        self._began = time.thread_time() if is_timed else 0.0
        # The wall clock is cheaper to read than CPU time, and is never behind it.
        self._not_before = time.monotonic() + limits.compile_seconds if is_timed else math.inf

    def add_source(self, characters: int) -> None:
        self._characters += characters

    def check_deadline(self) -> None:
        """Raises past the deadline.

        Only this thread's CPU time counts, so a busy server refuses no more than an idle one.
        """
        if time.monotonic() < self._not_before:
            return
        self._characters += _size_of(self.unmeasured)
        self.unmeasured = []
        seconds = self.limits.compile_seconds * (1 + self._characters / CHARACTERS_PER_SHARE)
        left = seconds - (time.thread_time() - self._began)
        if left <= 0:
            raise LimitExceeded(
                f"compiling the grammar is past the limit compile_seconds ({self.limits.compile_seconds:,}), "
                f"which gives a source of this size {seconds:.1f} seconds"
            )
        self._not_before = time.monotonic() + left


def _size_of(values: list[object]) -> int:
    """About the number of characters in the values' JSON. What is shared counts once."""
    size, seen = 0, set()
    for value in values:
        if isinstance(value, dict | list | tuple) and id(value) not in seen:
            seen.add(id(value))
            values += [*value, *value.values()] if isinstance(value, dict) else value
        size += 2 + (len(value) if isinstance(value, str) else 0)
    return size


# Each list holds one allowance. A call's list is emptied when the call ends, since a copied context may outlive it.
OF_PROCESS = [Allowance(Limits())]
OF_CALL = ContextVar("allowance", default=OF_PROCESS)


def _current() -> Allowance:
    return (OF_CALL.get() or OF_PROCESS)[0]


def one_call(function: Callable[P, T]) -> Callable[P, T]:
    """Makes a compilation one call, with one snapshot of the limits and one deadline. A call inside it is part of it.

    The other limits each bound one schema or one question to the core, and a source can hold thousands of those.
    """

    @wraps(function)
    def as_one_call(*arguments: P.args, **options: P.kwargs) -> T:
        if _current().is_timed:
            return function(*arguments, **options)
        holder = [Allowance(call_limits(), is_timed=True)]
        before = OF_CALL.set(holder)
        try:
            return function(*arguments, **options)
        finally:
            OF_CALL.reset(before)
            holder.clear()

    return as_one_call


class OtherDefaults:
    """Gives some calls other default limits, and leaves the rest of the process alone.

    A limit that CFGDECODE_LIMITS names, or that `set_limits` has moved from its default, holds for those calls too.
    """

    def __init__(self, **defaults: int) -> None:
        named = _from_environment(os.environ.get(_VARIABLE, ""))
        self._defaults = {name: named.get(name, value) for name, value in defaults.items()}
        self._known = self._derive()

    def call(self, function: Callable[P, T], /, *arguments: P.args, **options: P.kwargs) -> T:
        if self._known[0] is not OF_PROCESS[0]:
            self._known = self._derive()
        before = OF_CALL.set(self._known[1])
        try:
            return function(*arguments, **options)
        finally:
            OF_CALL.reset(before)

    def _derive(self) -> tuple[Allowance, list[Allowance]]:
        """The process's allowance, and the allowance that these calls get until the process's changes."""
        process, usual = OF_PROCESS[0], Limits()
        unset = {
            name: value
            for name, value in self._defaults.items()
            if getattr(process.limits, name) == getattr(usual, name)
        }
        return process, [Allowance(process.limits._replace(**unset))]


def note_source(value: object) -> None:
    """Gives the call more time for a source that is already parsed, as `check_source_size` does for a text."""
    if (allowance := _current()).is_timed:
        allowance.unmeasured.append(value)


def call_limits() -> Limits:
    """The limits of the call in progress."""
    return _current().limits


def check_deadline() -> None:
    _current().check_deadline()


def get_limits() -> Limits:
    """The limits that hold now."""
    return OF_PROCESS[0].limits


def set_limits(**changes: int) -> Limits:
    """Changes the named limits for every thread, and returns those that held before."""
    for name, value in changes.items():
        if name not in Limits._fields:
            raise ArgumentTypeError(f"there is no limit {name}; the limits are {', '.join(Limits._fields)}")
        changes[name], highest = whole_number(value, name), _HIGHEST.get(name, sys.maxsize)
        if changes[name] > highest:
            raise ArgumentError(f"the limit {name} can be at most {highest:,}; got {changes[name]:,}")
    before = get_limits()
    OF_PROCESS[0] = Allowance(before._replace(**changes))
    return before


def past_limit(name: str, what: str) -> LimitExceeded:
    """The error for a limit that can be adjusted. `what` begins its sentence."""
    return LimitExceeded(f"{what} is past the limit {name} ({getattr(call_limits(), name):,})")


def check_source_size(size: int, what: str) -> None:
    allowance = _current()
    allowance.add_source(size)
    if size > allowance.limits.source_size:
        raise past_limit("source_size", f"{what}, with {size:,} characters,")


def _from_environment(setting: str) -> dict[str, int]:
    changes = {}
    for entry in filter(str.strip, setting.split(",")):
        name, _, value = map(str.strip, entry.partition("="))
        if name not in Limits._fields or not value.replace("_", "").isdecimal():
            raise ArgumentError(
                f"{_VARIABLE} must be name=number pairs between commas, with names among "
                f"{', '.join(Limits._fields)}; got {entry!r}"
            )
        changes[name] = int(value.replace("_", ""))
    return changes


set_limits(**_from_environment(os.environ.get(_VARIABLE, "")))
