"""Text as it is produced."""

from __future__ import annotations

import codecs
import json
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, NamedTuple

from cfgdecode.decoding.partial import partial_value
from cfgdecode.decoding.sequences import Sequence
from cfgdecode.errors import ArgumentError, OutputCutOff
from cfgdecode.formats.reasoning import ends_with
from cfgdecode.formats.tool_turn import ToolTurn
from cfgdecode.formats.tools import Tools, turn_of
from cfgdecode.formats.turns import TextFormat, ThinkingFormat, without_ending
from cfgdecode.generation.calls import Call
from cfgdecode.generation.results import Result
from cfgdecode.generation.threads import in_thread, own_thread
from cfgdecode.grammar import viable_length
from cfgdecode.vocabulary import tokens_of

_PROMPT_END_TOKENS = 64  # Enough for the marker that opens thinking.

if TYPE_CHECKING:
    from cfgdecode.generation.server.calls import ServerCall


class Stream:
    """The deltas of one generation, for `for` or `async for`. The model runs only while one is being waited for."""

    def __init__(self, call: Call | ServerCall) -> None:
        self._call, self._steps, self._output = call, call.steps(is_stream=True), call.requests[0].output
        self._sequence: Any = None  # What the call's steps give.
        self._text = ""  # That the reader has had.
        self._stepping = threading.RLock()  # Held while the model runs, so that another thread can wait for it.
        self._thread: ThreadPoolExecutor | None = None  # For `async for`.
        self._is_being_read = self._is_closed = self._is_over = False
        self._value: Any = None
        self._error: BaseException | None = None

    @property
    def partial(self) -> Any:
        """For JSON output, the value so far, or None before there is one. For other output, the text so far.

        With a `Reasoning`, it is that of the answer alone.
        """
        _, answer = self._output.split(self._text)
        return partial_value(answer) if self._output.is_json else answer

    @property
    def reasoning(self) -> str:
        """With a `Reasoning`, the thinking so far, without its markers."""
        return self._output.split(self._text)[0]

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
            if not self._steps.gi_running:  # type: ignore[union-attr]
                self._steps.close()
        if self._thread is not None:
            self._thread.shutdown()  # It is idle by now.
        if not self._is_over:
            self._is_over, self._error = True, OutputCutOff("the stream was closed before its end", self._text)

    def __enter__(self) -> Stream:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Stream:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._is_being_read and self._thread is not None and not self._is_closed:  # By another task.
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
            before = effort_of(self).passes
            while not self._is_closed and not (self._sequence and (self._sequence.end or self._delta())):
                self._sequence = next(self._steps)
            if effort_of(self).passes != before:  # The reader may have switched an adapter since the last delta.
                self._call.drop_stale_cache()

    def _delta(self) -> str:
        return self._call.release(self._sequence)[len(self._text) :]

    def _take(self) -> str | None:
        """The next delta. After the last, it raises whatever a call would."""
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


class ReplySoFar(NamedTuple):
    """What is certain of a reply, without any marker. Each part only grows, and begins the part of the final value."""

    reasoning: str
    text: str  # Free text, or the text of the answer. With `Tools`, only what stands before the first call.
    calls: list[tuple[str, str]]  # The name and the JSON arguments so far, of calls that are written as JSON.


def reply_so_far(stream: Stream) -> ReplySoFar:
    """Unlike the value of a call with no output type, this keeps the thinking apart from free text too."""
    output, options, is_over = stream._output, stream._call.options, stream._is_over
    if isinstance(output.answer, Tools):
        return _turn_so_far(turn_of(output.answer), *output.split(stream._text))
    if output.answer is not None or not options.uses_template:
        return ReplySoFar(*output.split(stream._text), [])
    thinking, form = options.model_format.thinking_and_text()
    if output.thinking or stream._sequence is None or not (thinking or form.header):
        reasoning, text = output.split(stream._text)
    elif isinstance(stream._call, Call):
        reasoning, text = _split_free_text(*_with_markers(stream._sequence, thinking, form, is_over), thinking, is_over)
    else:
        reasoning, text = _split_free_text(stream._call.requests[0].prompt_end, stream._text, thinking, is_over)
    return ReplySoFar(reasoning, _plain_text(text, form, is_over=is_over), [])


def _with_markers(
    sequence: Sequence, thinking: ThinkingFormat | None, form: TextFormat, is_over: bool
) -> tuple[str, str]:
    """The end of the prompt, and the output. Free text has no special tokens, so those of the markers are put back."""
    begin, end = (thinking.begin.strip(), thinking.end) if thinking else ("", "")
    markers, spelling = (begin + end + form.header).encode(), tokens_of(sequence.task.vocabulary).names.spelling
    pieces = [
        sequence.bytes_of(token, index) or (spelling(token) if spelling(token) in markers else b"")
        for index, token in enumerate(sequence.output)
        if token not in sequence.task.stop_ids
    ]
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(b"".join(pieces), is_over)
    prompt_end = b"".join(map(spelling, sequence.task.inputs.ids[-_PROMPT_END_TOKENS:])).decode(errors="replace")
    return prompt_end, text


def _split_free_text(prompt_end: str, text: str, thinking: ThinkingFormat | None, is_over: bool) -> tuple[str, str]:
    begin, end = (thinking.begin.strip(), thinking.end) if thinking else ("", "")
    if not begin or not (text.lstrip().startswith(begin) or ends_with(prompt_end, begin)):
        return "", "" if begin.startswith(text.lstrip()) and not is_over else text
    reasoning, has_ended, rest = text.lstrip().removeprefix(begin).partition(end)
    return (reasoning if has_ended else _before(reasoning, end)).strip(), rest.lstrip()


def _turn_so_far(turn: ToolTurn, reasoning: str, text: str) -> ReplySoFar:
    trigger, form = turn.format.trigger, turn.format.text
    if trigger and not text:  # Calls may end thinking that the model forgot to close.
        reasoning = _before(reasoning, trigger).rstrip()
    if turn.policy.required and turn.answer is None:
        plain = ""
    elif trigger:
        plain = _plain_text(_before(text, trigger), form)
    elif form.header:
        message = _before(text, turn.format.preamble[1]) if turn.format.preamble else text
        plain = _plain_text(message, form) if text.lstrip().startswith(form.header.lstrip()) else ""
    else:
        plain = "" if viable_length(turn.only_calls, text.encode()) == len(text.encode()) else _plain_text(text, form)
    # What looks like a call may yet turn out to be the answer, or a part of it.
    has_no_calls = (plain and not trigger) or (turn.answer is not None and (plain or not (trigger or form.header)))
    return ReplySoFar(reasoning, plain.strip(), [] if has_no_calls else list(_json_calls(turn, text)))


def _json_calls(turn: ToolTurn, text: str) -> Iterator[tuple[str, str]]:
    position = 0
    while turn.format.style is None and (head := turn.reader.next_head(text, position)):
        if head.name is None or head.end is None or not text.startswith("{", head.end):
            return
        try:
            end = json.JSONDecoder().raw_decode(text, head.end)[1]
        except ValueError:
            end = len(text)
        yield head.name, text[head.end : end]
        try:
            position = turn.reader.call(text, head).end
        except ValueError:
            return


def _plain_text(text: str, form: TextFormat, *, is_over: bool = False) -> str:
    if header := form.header.lstrip():
        text = "" if header.startswith(text.lstrip()) else text.lstrip().removeprefix(header)
    return without_ending(text, form.ending) if is_over else _without_begun(text, "".join(form.ending))


def _before(text: str, marker: str) -> str:
    """Up to the marker, or to what may be its beginning."""
    before, found, _ = text.partition(marker)
    return before if found else _without_begun(text, marker)


def _without_begun(text: str, marker: str) -> str:
    return text.removesuffix(next(marker[:x] for x in range(len(marker), -1, -1) if text.endswith(marker[:x])))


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
