"""One reply of a model, as the events that chat APIs stream: thinking, text, tool calls, and then the end."""

from __future__ import annotations

import json
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from cfgdecode.errors import ArgumentError, OutputCutOff, OutputError
from cfgdecode.formats.replies import ToolCall, ToolReply
from cfgdecode.formats.turns import without_begun
from cfgdecode.generation.generator import Generator
from cfgdecode.generation.results import Result
from cfgdecode.generation.stream import finished_result, reply_so_far
from cfgdecode.integrations.constraints import Constraint


class ThinkingDelta(NamedTuple):
    text: str


class TextDelta(NamedTuple):
    text: str


class CallDelta(NamedTuple):
    """A piece of a tool call. Only the first delta of a call has its id and its name."""

    number: int
    id: str | None
    name: str | None
    arguments: str  # The next piece of the arguments' JSON.


class End(NamedTuple):
    reason: Literal["stop", "length", "tool_calls"]
    result: Result[Any]


Event = ThinkingDelta | TextDelta | CallDelta | End


class Reply:
    """One reply. Making it compiles the grammar and encodes the prompt. The model runs while its events are read.

    Unless it `is_streamed`, all events come at the end, and each part of the reply comes whole.
    """

    def __init__(
        self,
        generator: Generator,
        chat: Sequence[Mapping[str, Any]],
        constraint: Constraint,
        keywords: Mapping[str, Any],
        *,
        is_streamed: bool,
    ) -> None:
        self._stream = generator.stream(chat, constraint.grammar(), **keywords)
        self._constraint, self._is_streamed = constraint, is_streamed
        self._stops: Sequence[str] = keywords.get("stop_strings") or ()
        # What the events have given so far.
        self._thinking = self._text = ""
        self._arguments: list[str] = []

    def events(self) -> Iterator[Event]:
        with self._stream:
            for _ in self._stream:
                yield from self._progress()
            yield from self._last_events()

    async def async_events(self) -> AsyncGenerator[Event]:
        async with self._stream:
            async for _ in self._stream:
                for event in self._progress():
                    yield event
            for event in self._last_events():
                yield event

    async def aclose(self) -> None:
        """Stops the model, even while another task waits for an event. That task gets `OutputCutOff`."""
        async with self._stream:
            pass

    def _progress(self) -> Iterator[Event]:
        if self._is_streamed:
            thinking, text, calls = reply_so_far(self._stream)
            if self._constraint.allows_free_text:
                text = _without_begun_stop(_before_stop(text, self._stops), self._stops)
            yield from self._deltas(thinking, text, calls)

    def _last_events(self) -> Iterator[Event]:
        result = finished_result(self._stream)
        thinking, text, calls = reply_so_far(self._stream)
        if isinstance(reply := result.value, ToolReply):
            thinking, text, calls = reply.reasoning, reply.text, _all_calls(calls, reply.calls, result.text)
        if stops := [each for each in self._stops if each in result.text]:
            # What stood before the stop may be a sentence of the grammar and yet be wrong, as 98 is for 98765.
            if not self._constraint.allows_free_text or (not text and not calls and result.text.strip()):
                raise OutputCutOff(f"the stop string {stops[0]!r} ended the reply before its answer did", result.text)
            # The text beside tools is stripped, and so is a stop at its end.
            text = _before_stop(text, [each if each in text else each.strip() for each in stops])
        yield from self._deltas(thinking, text, calls)
        yield End("length" if result.shortened else "tool_calls" if calls else "stop", result)

    def _deltas(self, thinking: str, text: str, calls: list[tuple[str, str]]) -> Iterator[Event]:
        if thinking and self._constraint.reasoning is False:
            raise ArgumentError("reasoning cannot be turned off: this model's chat template has no switch for it")
        if more := thinking[len(self._thinking) :]:
            self._thinking = thinking
            yield ThinkingDelta(more)
        if more := text[len(self._text) :]:
            self._text = text
            yield TextDelta(more)
        for number, (name, arguments) in enumerate(calls):
            if number == len(self._arguments):
                self._arguments.append(arguments)
                yield CallDelta(number, ToolCall(name, {}).id, name, arguments)
            elif more := arguments[len(self._arguments[number]) :]:
                self._arguments[number] = arguments
                yield CallDelta(number, None, None, more)


def _all_calls(written: list[tuple[str, str]], calls: list[ToolCall], text: str) -> list[tuple[str, str]]:
    """Each call's name and JSON arguments. Those `written` as JSON keep their text, which may have been streamed."""
    parsed = [ToolCall(name, json.loads(arguments)) for name, arguments in written]
    if parsed != calls[: len(written)]:
        raise OutputError("the text began like a tool call that it turned out not to have", text)
    return written + [(each.name, json.dumps(each.arguments, ensure_ascii=False)) for each in calls[len(written) :]]


def _before_stop(text: str, stops: Sequence[str]) -> str:
    """`text` up to its stop string. A generator includes the stop string, and chat APIs leave it out."""
    return text[: min([text.index(each) for each in stops if each and each in text], default=len(text))]


def _without_begun_stop(text: str, stops: Sequence[str]) -> str:
    return min([without_begun(text, each) for each in stops], key=len, default=text)
