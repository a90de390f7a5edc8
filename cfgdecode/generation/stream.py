"""`Stream`, which gives the text of an output as it is produced."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, NamedTuple

from cfgdecode.decoding.partial import partial_value
from cfgdecode.errors import ArgumentError, OutputCutOff
from cfgdecode.generation.calls import Call
from cfgdecode.generation.results import Result
from cfgdecode.generation.threads import in_thread, left_if_cancelled, own_thread
from cfgdecode.generation.unfinished_replies import ReplySoFar, reply_in

if TYPE_CHECKING:
    from cfgdecode.generation.server.calls import ServerCall


class Stream:
    """The deltas of one generation, for `for` or `async for`. The model runs only while one is being waited for."""

    def __init__(self, plan: Callable[[], Call | ServerCall], *, is_deferred: bool) -> None:
        """If `is_deferred`, the call is planned when the stream is first read."""
        self._plan, self._planned = plan, None if is_deferred else plan()
        self._steps: Generator[Any, None, None] | None = None
        self._sequence: Any = None  # The sequence that the call's steps yield.
        self._text = ""  # The text that the reader has been given.
        self._stepping = threading.RLock()  # Held while the model runs, so that another thread can wait for it.
        self._thread: ThreadPoolExecutor | None = None  # For `async for`.
        self._is_being_read = self._is_closed = self._is_over = False
        self._value: Any = None
        self._error: BaseException | None = None

    @property
    def _call(self) -> Call | ServerCall:
        self._planned = self._planned or self._plan()
        return self._planned

    @property
    def partial(self) -> Any:
        """For JSON output, the value so far, or None before there is one. For other output, the text so far.

        With a `Reasoning`, it is that of the answer alone.
        """
        output = self._call.requests[0].output
        _, answer = output.split(self._text)
        return partial_value(answer) if output.is_json else answer

    @property
    def reasoning(self) -> str:
        """With a `Reasoning`, the thinking so far, without its markers."""
        return self._call.requests[0].output.split(self._text)[0] if self._planned else ""

    def result(self) -> Any:
        """What calling the generator would have returned. It first generates whatever is left."""
        while next(self, None) is not None:
            pass
        if self._error is not None:
            raise self._error
        return self._value

    def close(self) -> None:
        """Stops the model. Leaving a loop over the stream does so too."""
        self._is_closed = True
        with self._stepping:
            if self._steps is not None and not self._steps.gi_running:  # type: ignore[attr-defined]
                self._steps.close()
        if self._thread is not None:
            self._thread.shutdown(wait=self._planned is not None)  # It is idle by now, unless it is still planning.
        if not self._is_over:
            self._is_over, self._error = True, OutputCutOff("the stream was closed before its end", self._text)

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Stream:
        return self

    async def __aexit__(self, *_: object) -> None:
        # Another task is reading the stream.
        if self._is_being_read and self._thread and self._planned and not self._is_closed:
            self._is_closed = True
            await in_thread(self._thread, lambda: None, lambda: None)
        self.close()

    def __iter__(self) -> _Loop:
        return _Loop(self)

    def __aiter__(self) -> _Loop:
        return _Loop(self)

    def __next__(self) -> str:
        if self._begin_reading():
            try:
                self._advance()
            except BaseException:
                self.close()
                raise
            finally:
                self._is_being_read = False
        if (delta := self._take()) is None:
            raise StopIteration
        return delta

    async def __anext__(self) -> str:
        if self._begin_reading():
            self._thread = self._thread or own_thread()
            try:
                self._planned = self._planned or await left_if_cancelled(self._thread, self._plan)
                if not self._is_closed:
                    await in_thread(self._thread, self._advance, lambda: setattr(self, "_is_closed", True))
            except BaseException:
                self.close()
                raise
            finally:
                self._is_being_read = False
        if (delta := self._take()) is None:
            raise StopAsyncIteration
        return delta

    def _begin_reading(self) -> bool:
        """Whether there may be more to read."""
        if self._is_being_read:
            raise ArgumentError("the stream is already being read")
        self._is_being_read = not self._is_over
        return self._is_being_read

    def _advance(self) -> None:
        """Runs the model until there is more text, or the output has ended."""
        with self._stepping:
            before, self._steps = effort_of(self).passes, self._steps or self._call.steps(is_stream=True)
            while not self._is_closed and not (self._sequence and (self._sequence.end or self._delta())):
                self._sequence = next(self._steps)
            if effort_of(self).passes != before:  # The reader may have switched an adapter since the last delta.
                self._call.drop_stale_cache()

    def _delta(self) -> str:
        return self._call.release(self._sequence)[len(self._text) :]

    def _take(self) -> str | None:
        """The next delta, or None at the end. After the last delta, it raises whatever a call would."""
        if self._is_closed or self._sequence is None:
            self.close()
            return None
        if delta := self._delta():
            self._text += delta
            return delta
        self._is_over = True
        self.close()
        try:
            self._value = self._call.only_outcome()
        except (StopIteration, StopAsyncIteration) as error:  # The reader's loop would take it for the end.
            self._error = RuntimeError(f"generation raised {type(error).__name__}")
            raise self._error from error
        except BaseException as error:
            self._error = error
            raise
        return None


class Effort(NamedTuple):
    tokens: int
    passes: int
    mask_seconds: float


def effort_of(stream: Stream) -> Effort:
    sequence = stream._sequence
    return Effort(sequence.length, sequence.passes, sequence.mask_seconds) if sequence else Effort(0, 0, 0.0)


def finished_result(stream: Stream) -> Result[Any]:
    """As `stream.result()`, but with the text and the counts of tokens."""
    stream.result()
    result: Result[Any] = stream._call.outcome(0, as_result=True)
    return result


def reply_so_far(stream: Stream) -> ReplySoFar:
    return reply_in(stream._text, stream._call, stream._sequence, is_over=stream._is_over)


class _Loop:
    """An iterator that closes its stream when a loop over it is left.

    The loop holds the only reference to the iterator, so `__del__` runs at once.
    """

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
