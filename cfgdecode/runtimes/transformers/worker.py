"""Makes an iterator of transformers' `generate`, which only pushes its tokens, by running that in a thread."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, ExitStack
from queue import SimpleQueue

import torch


class _Stopped(BaseException):
    """Unwinds `generate`. No `except Exception` on the way can swallow it."""


def streamed(generate: Callable[[object], None], seed: AbstractContextManager[None]) -> Generator[int, None, None]:
    """The new tokens of `generate(streamer)`, which runs under `seed`, and only while a token is being waited for."""
    worker = _Worker(generate, seed)
    thread = threading.Thread(target=worker.work, name="cfgdecode-generate", daemon=True)
    thread.start()
    try:
        while isinstance(message := worker.messages.get(), list):
            yield from message
            worker.may_go_on.put(True)
    finally:
        worker.may_go_on.put(False)
        if thread is not threading.current_thread():  # Garbage collection may close this from anywhere.
            thread.join()
    if message is not None:
        raise message


class _Worker:
    """Runs `generate`, and is the streamer that `generate` pushes its tokens to."""

    def __init__(self, generate: Callable[[object], None], seed: AbstractContextManager[None]) -> None:
        self._generate, self._seed, self._seeded, self._has_prompt_passed = generate, seed, ExitStack(), False
        # Lists of tokens, and then an exception, or None for a normal end.
        self.messages: SimpleQueue[list[int] | BaseException | None] = SimpleQueue()
        self.may_go_on: SimpleQueue[bool] = SimpleQueue()

    def work(self) -> None:
        try:
            with self._seeded:
                self._seeded.enter_context(self._seed)
                self._generate(self)
        except _Stopped:
            pass
        except BaseException as error:
            self.messages.put(error)
        else:
            self.messages.put(None)

    def put(self, ids: torch.Tensor) -> None:
        if not self._has_prompt_passed:
            self._has_prompt_passed = True
            return
        self._seeded.close()  # The reader's own random numbers must not come from our seed.
        self.messages.put(ids.flatten().tolist())
        if not self.may_go_on.get():
            raise _Stopped
        self._seeded.enter_context(self._seed)

    def end(self) -> None:
        pass
