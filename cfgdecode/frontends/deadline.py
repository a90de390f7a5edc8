"""A bound on the whole of one compilation, for sources that come from a server's clients.

The other limits each bound one schema or one question to the core, and a source can hold thousands of those.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from cfgdecode.errors import LimitExceeded

_allowance: ContextVar[tuple[float, float] | None] = ContextVar("allowance", default=None)  # (its start, its seconds)


@contextmanager
def within(seconds: float) -> Iterator[None]:
    """Only this thread's CPU time counts, so that a busy server refuses no more than an idle one."""
    before = _allowance.set((time.thread_time(), seconds))
    try:
        yield
    finally:
        _allowance.reset(before)


def check() -> None:
    if (allowance := _allowance.get()) and time.thread_time() - allowance[0] > allowance[1]:
        raise LimitExceeded(f"compiling the grammar is past the limit of {allowance[1]:g} seconds")
