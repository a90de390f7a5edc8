"""Runs the model for a coroutine, so that the event loop is not blocked."""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def own_thread() -> ThreadPoolExecutor:
    """A thread for one call. The event loop's executor has few threads, and long calls would block its other work."""
    return ThreadPoolExecutor(1, "cfgdecode")


def is_on_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def left_if_cancelled(thread: ThreadPoolExecutor, work: Callable[[], T]) -> asyncio.Future[T]:
    """Runs `work`, and does not wait for it if the task is cancelled.

    This suits work that cannot be interrupted and may harmlessly end by itself, such as a request to a server.
    """
    return asyncio.get_running_loop().run_in_executor(thread, contextvars.copy_context().run, work)


async def in_thread(thread: ThreadPoolExecutor, work: Callable[[], T], stop: Callable[[], object]) -> T:
    """Runs `work`. If the task is cancelled, it calls `stop` and awaits the work's end, so the model is then idle."""
    future = left_if_cancelled(thread, work)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        stop()
        await asyncio.gather(asyncio.shield(future), return_exceptions=True)
        raise
