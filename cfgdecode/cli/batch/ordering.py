"""Runs jobs in threads, and gives their results in order."""

from collections.abc import Callable, Generator, Iterable
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

Job = TypeVar("Job")
T = TypeVar("T")

# Finished jobs wait in memory for a slower one before them. These bound their number and their total size.
MOST_AHEAD_PER_THREAD = 256
MOST_SIZE_AHEAD = 2**26


def map_in_order(
    work: Callable[[Job], T], jobs: Iterable[Job], threads: int, size_of: Callable[[T], int]
) -> Generator[T, None, None]:
    """Like `Executor.map`, but it takes a job only when a thread is free, and never waits for a thread to end.

    When a job raises, no more are begun, and the results before it are still given.
    """
    inbox, outbox = SimpleQueue[tuple[int, Job] | None](), SimpleQueue[tuple[int, Any]]()

    def serve() -> None:
        for number, job in iter(inbox.get, None):
            try:
                outbox.put((number, work(job)))
            except BaseException as error:
                outbox.put((number, error))

    remaining, finished = enumerate(jobs), dict[int, Any]()
    started = running = given = size = 0
    has_failed = False
    try:
        while True:
            has_room = len(finished) < MOST_AHEAD_PER_THREAD * threads and size < MOST_SIZE_AHEAD
            while running < threads and has_room and not has_failed and (item := next(remaining, None)):
                inbox.put(item)
                running += 1
                if started < running:
                    # A request cannot be interrupted, and only a daemon thread lets Ctrl-C end the process meanwhile.
                    Thread(target=serve, name="cfgdecode", daemon=True).start()
                    started += 1
            if not running:
                return
            number, result = outbox.get()
            finished[number], running = result, running - 1
            if isinstance(result, BaseException):
                has_failed = True
            else:
                size += size_of(result)
            while given in finished:
                if isinstance(result := finished.pop(given), BaseException):
                    raise result
                given, size = given + 1, size - size_of(result)
                yield result
    finally:
        for _ in range(started):
            inbox.put(None)
