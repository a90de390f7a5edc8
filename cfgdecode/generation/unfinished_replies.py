"""Splits an unfinished output into thinking, text and calls, for a framework that streams those separately."""

from __future__ import annotations

import codecs
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from cfgdecode.decoding.sequences import Sequence
from cfgdecode.formats.reasoning import ends_with
from cfgdecode.formats.tool_turn import ToolTurn
from cfgdecode.formats.tools import Tools, turn_of
from cfgdecode.formats.turns import TextFormat, ThinkingFormat, without_begun, without_ending
from cfgdecode.generation.calls import Call
from cfgdecode.grammar import viable_length
from cfgdecode.vocabulary import tokens_of

_PROMPT_END_TOKENS = 64  # Enough for the marker that opens thinking.

if TYPE_CHECKING:
    from cfgdecode.generation.server.calls import ServerCall


class ReplySoFar(NamedTuple):
    """What is certain of a reply, without markers. Each field only grows, and is a prefix of its final value."""

    reasoning: str
    text: str  # Free text, or the text of the answer. With `Tools`, only what stands before the first call.
    calls: list[tuple[str, str]]  # The name and the JSON arguments so far, of calls that are written as JSON.


def reply_in(text: str, call: Call | ServerCall, sequence: Any, *, is_over: bool) -> ReplySoFar:
    """The reply so far. `text` is what a stream of the call has given, and `sequence` is what its steps yield.

    Thinking is split from free text too, although the value of a call with no output type has both together.
    """
    output, options = call.requests[0].output, call.options
    if isinstance(output.answer, Tools):
        return _turn_so_far(turn_of(output.answer), *output.split(text))
    if output.answer is not None or not options.uses_template:
        return ReplySoFar(*output.split(text), [])
    thinking, form = options.model_format.thinking_and_text()
    if output.thinking or sequence is None or not (thinking or form.header):
        reasoning, text = output.split(text)
    elif isinstance(call, Call):
        reasoning, text = _split_free_text(*_with_markers(sequence, thinking, form, is_over), thinking, is_over)
    else:
        reasoning, text = _split_free_text(call.requests[0].prompt_end, text, thinking, is_over)
    return ReplySoFar(reasoning, _plain_text(text, form, is_over=is_over), [])


def _with_markers(
    sequence: Sequence, thinking: ThinkingFormat | None, form: TextFormat, is_over: bool
) -> tuple[str, str]:
    """The end of the prompt, and the output. Free text drops special tokens, so those in the markers are put back."""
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
    return without_ending(text, form.ending) if is_over else without_begun(text, "".join(form.ending))


def _before(text: str, marker: str) -> str:
    """`text` up to the marker, or up to what may be the marker's beginning at its end."""
    before, found, _ = text.partition(marker)
    return before if found else without_begun(text, marker)
