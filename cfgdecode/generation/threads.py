"""Runs the model for a coroutine, so that the event loop is not blocked."""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def own_thread() -> ThreadPoolExecutor:
    """The event loop's own executor has few threads, and long calls would keep its other work waiting."""
    return ThreadPoolExecutor(1, "cfgdecode")


def is_on_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def left_if_cancelled(thread: ThreadPoolExecutor, work: Callable[[], T]) -> asyncio.Future[T]:
    """For work that cannot be interrupted and that may harmlessly end by itself, such as a request to a server."""
    return asyncio.get_running_loop().run_in_executor(thread, contextvars.copy_context().run, work)


async def in_thread(thread: ThreadPoolExecutor, work: Callable[[], T], stop: Callable[[], object]) -> T:
    """If the task is cancelled, `stop` tells the work to end, and that is awaited. So the model is idle afterwards."""
    future = left_if_cancelled(thread, work)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        stop()
        await asyncio.gather(asyncio.shield(future), return_exceptions=True)
        raise
