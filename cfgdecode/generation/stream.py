"""Text as it is produced."""

from __future__ import annotations

import asyncio
import weakref
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, NamedTuple

import torch

from cfgdecode.errors import ArgumentError, OutputCutOff
from cfgdecode.generation.partial_json import PartialJson
from cfgdecode.generation.run import Run
from cfgdecode.generation.worker import Message, Worker


class Stream:
    """The deltas of one generation, for `for` or `async for`. The model runs only while one is being waited for."""

    def __init__(self, run: Run, device: torch.device) -> None:
        self._run = run
        self._worker = Worker(run, device)
        self._stop_worker = weakref.finalize(self, self._worker.stop)
        self._messages: SimpleQueue[Message] = SimpleQueue()
        self._unseen: list[str] = []  # The deltas since the text was last asked for.
        self._output = run.requests[0].output
        self._json = PartialJson() if self._output.is_json else None
        self._json_length = 0  # Of the answer that it has been fed.
        self._text = ""
        self._is_waiting = self._is_over = False
        self._value: Any = None
        self._error: BaseException | None = None

    @property
    def partial(self) -> Any:
        """For JSON output, the value so far, or None before there is one. For other output, the text so far.

        With a `Reasoning`, it is that of the answer alone.
        """
        _, answer = self._output.split(self._text_so_far())
        if self._json is None:
            return answer
        self._json.feed(answer[self._json_length :])
        self._json_length = len(answer)
        return self._json.value()

    @property
    def reasoning(self) -> str:
        """With a `Reasoning`, the thinking so far, without its markers."""
        return self._output.split(self._text_so_far())[0]

    def result(self) -> Any:
        """What calling the generator would have returned. It first generates whatever is left."""
        while self._next() is not None:
            pass
        if self._error is not None:
            raise self._error
        return self._value

    def close(self) -> None:
        """Stops the model. Leaving a loop over the stream does so too."""
        self._stop_worker()
        if not self._is_over:
            self._is_over = True
            self._error = OutputCutOff("the stream was closed before its end", self._text_so_far())

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> _Loop:
        return _Loop(self)

    def __aiter__(self) -> _Loop:
        return _Loop(self)

    def __next__(self) -> str:
        if (delta := self._next()) is None:
            raise StopIteration
        return delta

    async def __anext__(self) -> str:
        if self._is_over:
            raise StopAsyncIteration
        loop = asyncio.get_running_loop()
        arrival: asyncio.Future[Message] = loop.create_future()

        def reply(message: Message) -> None:
            with suppress(RuntimeError):  # The loop is closed, so nobody is waiting.
                loop.call_soon_threadsafe(arrival.set_result, message)

        self._begin_waiting()
        try:
            self._worker.request(reply)
            message = await asyncio.shield(arrival)
        except asyncio.CancelledError:
            # Joining the thread at once would block the event loop for a forward pass.
            self._worker.signal_stop()
            try:
                await asyncio.shield(arrival)
            finally:
                self.close()
            raise
        if (delta := self._take(message)) is None:
            raise StopAsyncIteration
        return delta

    def _text_so_far(self) -> str:
        unseen, self._unseen = self._unseen, []
        self._text += "".join(unseen)
        return self._text

    def _next(self) -> str | None:
        if self._is_over:
            return None
        self._begin_waiting()
        try:
            self._worker.request(self._messages.put)
            message = self._messages.get()
        except BaseException:
            self.close()
            raise
        return self._take(message)

    def _begin_waiting(self) -> None:
        if self._is_waiting:
            raise ArgumentError("the stream is already being read")
        self._is_waiting = True

    def _take(self, message: Message) -> str | None:
        self._is_waiting = False
        if isinstance(message, str):
            self._unseen.append(message)
            return message
        was_closed = not self._stop_worker.alive
        self.close()
        if was_closed:
            return None
        try:
            if message is not None:
                raise message
            outcome = self._run.outcome(0)
        except BaseException as error:
            self._error = error
            raise
        self._value, self._error = outcome.value, None
        self._run.warn_if_shortened()
        return None


class Effort(NamedTuple):
    tokens: int
    passes: int
    mask_seconds: float


def effort_of(stream: Stream) -> Effort:
    decoder = stream._worker.decoder
    tokens = decoder.count + decoder.has_stopped
    return Effort(tokens, stream._run.passes or tokens, stream._run.mask_seconds)


class _Loop:
    """A loop holds the only reference to its iterator, so this one learns at once that the loop was left."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._has_begun = False

    def __iter__(self) -> _Loop:
        return self

    def __aiter__(self) -> _Loop:
        return self

    def __next__(self) -> str:
        self._has_begun = True
        return next(self._stream)

    def __anext__(self) -> Any:
        self._has_begun = True
        return anext(self._stream)

    def __del__(self) -> None:
        if self._has_begun:
            self._stream.close()
