"""The limits past which a call is refused. They hold for the whole process."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from cfgdecode.arguments import whole_number
from cfgdecode.errors import ArgumentError, ArgumentTypeError, LimitExceeded

_VARIABLE = "CFGDECODE_LIMITS"


class Limits(NamedTuple):
    """Read its fields by name: more may be added."""

    source_size: int = 2**24  # Characters of one grammar, pattern or schema.
    nesting: int = 150  # Groups within groups, in a pattern or a Lark rule.
    schema_steps: int = 300_000  # About a second of a schema's logic. Work that is linear in its size is free.
    work_per_step: int = 2**27  # One to two seconds. A unit is about one table lookup.
    state_bytes: int = 2**30  # Of one grammar's parser states, and of one vocabulary's regex states.
    cache_bytes: int = 2**27  # The default for a new Vocabulary. It is never an error: caches are dropped.


_HIGHEST = {"nesting": 500}  # The C stack and `pickle` must be able to follow the tree.


class Allowance:
    """What one call may use. It never changes. The core's workspace reads it too."""

    __slots__ = ("_began", "_seconds", "limits")

    def __init__(self, limits: Limits, seconds: float | None = None) -> None:
        self.limits, self._seconds = limits, seconds
        self._began = 0.0 if seconds is None else time.thread_time()

    def check_deadline(self) -> None:
        """Only this thread's CPU time counts, so that a busy server refuses no more than an idle one."""
        if self._seconds is not None and time.thread_time() - self._began > self._seconds:
            raise LimitExceeded(f"compiling the grammar is past the limit of {self._seconds:g} seconds")


# Each list holds one allowance. That of a call is emptied when the call ends, since a copied context may outlive it.
OF_PROCESS = [Allowance(Limits())]
OF_CALL = ContextVar("allowance", default=OF_PROCESS)


def _current() -> Allowance:
    return (OF_CALL.get() or OF_PROCESS)[0]


@contextmanager
def one_call(seconds: float | None = None) -> Iterator[None]:
    """Makes all that is inside one call, with one snapshot of the limits. A call inside it is part of it.

    `seconds` bounds the whole. The other limits each bound one schema or one question to the core, and a source from a
    server's client can hold thousands of those.
    """
    holder = [_current() if seconds is None else Allowance(_current().limits, seconds)]
    before = OF_CALL.set(holder)
    try:
        yield
    finally:
        OF_CALL.reset(before)
        holder.clear()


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
    if size > call_limits().source_size:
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
