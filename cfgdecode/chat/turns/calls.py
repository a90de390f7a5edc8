"""What opens and ends a template's tool calls, and where the name and the arguments stand in each."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Any

from cfgdecode.chat.rewrites import id_with_name
from cfgdecode.chat.turns.arguments import FIRST_VALUE, TWO_STRINGS, read_style
from cfgdecode.chat.turns.probes import (
    FIRST_KEY,
    IDS,
    TEXT,
    TOOL,
    Probe,
    after_common_start,
    calls_of,
    common_end,
    common_start,
    definition,
    is_tag,
    pieces,
)
from cfgdecode.chat.turns.thinking import after_prompt
from cfgdecode.errors import CfgdecodeError
from cfgdecode.formats.argument_styles import NAME, ArgumentStyle
from cfgdecode.formats.replies import ToolCall
from cfgdecode.formats.tools import Tools, in_format
from cfgdecode.formats.turns import ID, INDEX, SLOT, CallFormat, TextFormat, ThinkingFormat

_HEAD_OF_OBJECT = re.compile(rf'(?s)(.*?)[ \n]?\{{\s*"name": ?"{NAME}",\s*"(\w+)": ?')
_TAIL_OF_OBJECT = re.compile(r"(?s)\s*\}[ \n]?(.*)")
_SECOND_TOOL, _SECOND_ARGUMENTS = "other_tool", {"a_number": 3, "a_text": 'x "y" <z> &\nw'}


class Unreadable(Exception):
    """The template writes calls in a way that cannot be enforced. The message completes "the template ..."."""


def read_calls(probe: Probe, thinking: ThinkingFormat | None, text: TextFormat) -> CallFormat | None:
    """The template's format for calls, or None if it writes no calls."""
    caller = _Caller(probe, thinking)
    if not (turn := caller.first_turn()):
        return None
    style, arguments = _arguments(turn, caller)
    several = _with_slots(caller.turn(TWO_STRINGS, count=len(IDS))).split(arguments)
    is_parallel = len(several) == len(IDS) + 1
    parts = several if is_parallel else _with_slots(turn).split(arguments)
    if is_parallel and parts[1] != parts[2]:
        parts = [re.sub(r"\b\d+\b", INDEX, each) for each in parts]
    last, ending = _without_ending(parts[-1], caller)
    calls = _layout(parts[0], parts[1] if is_parallel else None, last)
    backwards = caller.turn(dict(reversed(TWO_STRINGS.items())))
    calls = calls._replace(ending=ending, text=text, sorts_keys=arguments in backwards)
    if NAME not in calls.heads[0] + calls.tail * (style is None):
        raise Unreadable("does not write the name of a tool before its arguments")
    calls = _as_one_object(calls) if style is None else calls._replace(style=_with_empty(style, calls, caller))
    calls = _with_headers(calls, parts[0], caller) if text.header else _without_headers(calls, caller)
    _verify(calls, caller)
    return calls


class _Caller:
    """Renders turns with calls, in the form in which the template takes them."""

    def __init__(self, probe: Probe, thinking: ThinkingFormat | None) -> None:
        self.probe, self.thinking = probe.with_tools(definition(TOOL, TWO_STRINGS)), thinking
        self.plain, self._prompt = self.probe.turn({"content": TEXT}), self.probe.prompt()
        self._has_tools_after_question = TOOL in self._prompt
        self._no_content: str | None = ""
        self._takes_json_text = self._has_names_in_ids = False

    def first_turn(self) -> str:
        """Finds the form of call that the template takes, and renders one with `TWO_STRINGS`. Empty if none shows."""
        turns = {}
        for self._takes_json_text in False, True:
            for self._no_content in "", None:
                if FIRST_VALUE in (turn := self.turn(TWO_STRINGS)):
                    # A template that prints a dict as Python does was written for arguments that are JSON text.
                    turns[self._takes_json_text, self._no_content] = repr(TWO_STRINGS) in turn, len(turn), turn
            if any(not is_printed for is_printed, _, _ in turns.values()):
                break
        if not turns:
            return ""
        self._takes_json_text, self._no_content = best = min(turns, key=turns.__getitem__)
        turn = turns[best][2]
        self._has_names_in_ids = TOOL not in turn and IDS[0] in turn
        return self.turn(TWO_STRINGS) if self._has_names_in_ids else turn

    def turn(self, arguments: dict[str, Any], *, count: int = 1, name: str = TOOL, content: str = "") -> str:
        """The part of a turn with calls that the model would write."""
        calls = calls_of(name, json.dumps(arguments) if self._takes_json_text else arguments, count)
        if self._has_names_in_ids:
            calls = [{**call, "id": id_with_name(name, index)} for index, call in enumerate(calls)]
        probe = self.probe.with_tools(definition(name, arguments or TWO_STRINGS))
        turn = probe.turn({"content": content or self._no_content, "tool_calls": calls})
        prompt, plain = self._prompt, self.plain
        if self._has_tools_after_question:
            prompt, plain = probe.prompt(), probe.turn({"content": TEXT})
        written = after_prompt(turn, prompt, self.thinking)
        return after_common_start(turn, plain) if written is None else written


def _arguments(turn: str, caller: _Caller) -> tuple[ArgumentStyle | None, str]:
    """The style of the arguments, or None for JSON, and their text in the turn."""
    with suppress(ValueError):
        start = turn.rindex("{", 0, turn.index(FIRST_KEY))
        value, end = json.JSONDecoder().raw_decode(turn, start)
        if value == TWO_STRINGS:
            return None, turn[start:end]
    if (found := read_style(turn, caller.turn)) is None:
        raise Unreadable("does not mark where each argument begins and ends")
    return found


def _with_slots(text: str) -> str:
    return re.sub("|".join(IDS), ID, text).replace(TOOL, NAME)


def _without_ending(last: str, caller: _Caller) -> tuple[str, tuple[str, ...]]:
    """Splits the text after the last arguments into what belongs to the calls, and the end of the turn."""
    after_text = caller.plain.partition(TEXT)[2]
    rest = last.removesuffix(common_end(last, after_text)).rstrip()
    if after_text.strip() and rest == last.rstrip() and is_tag(final := "".join(pieces(rest)[-1:])):
        rest = rest.removesuffix(final)  # A turn with calls ends with a token of its own.
    rest = caller.probe.before_stop(rest).rstrip()
    return rest, caller.probe.ending(last.removeprefix(rest))


def _layout(first: str, between: str | None, last: str) -> CallFormat:
    """The format, from the text before the first arguments, between those of two calls, and after the last."""
    tail = last if between is None else common_start(between, last).rstrip()
    head = (first if between is None else common_end(first, between.removeprefix(tail))).lstrip()
    separator = None if between is None else between.removeprefix(tail).removesuffix(head)
    opening, closing = first.removesuffix(head), last.removeprefix(tail)
    return CallFormat((head,), tail, opening=opening, separator=separator, closing=closing)


def _as_one_object(calls: CallFormat) -> CallFormat:
    """Recognizes a call that is one JSON object with a name and arguments, so that all its whitespace can be free."""
    head, tail = _HEAD_OF_OBJECT.fullmatch(calls.heads[0]), _TAIL_OF_OBJECT.fullmatch(calls.tail)
    if not head or not tail or SLOT.search(head[1] + tail[1]):
        return calls
    return calls._replace(heads=(head[1],), tail=tail[1], arguments_key=head[2])


def _with_empty(style: ArgumentStyle, calls: CallFormat, caller: _Caller) -> ArgumentStyle:
    found = re.search(rf"{re.escape(calls.heads[0])}(\s+){re.escape(calls.tail)}", _with_slots(caller.turn({})))
    return style._replace(empty=found[1]) if found else style


def _without_headers(calls: CallFormat, caller: _Caller) -> CallFormat:
    """Finds the trigger. Or else the calls may follow markers around an empty text, which a model leaves out."""
    begin, has_text, rest = caller.turn(TWO_STRINGS, content=TEXT).partition(TEXT)
    end = "".join(pieces(rest)[:1])
    if has_text and is_tag(begin) and is_tag(end) and calls.opening.startswith(begin + end):
        return calls._replace(opening=calls.opening.removeprefix(begin + end), preamble=(begin, end))
    return calls._replace(trigger=_trigger(calls))


def _trigger(calls: CallFormat) -> str:
    """The text that begins a call amid free text, or "".

    A bracket is no trigger, since any text may have one. Nor is a tag that also stands at the end of a turn.
    """
    lead = (calls.opening + calls.shared_head).strip()
    if (parts := pieces(lead)) and is_tag(parts[0]):
        endings = "".join(calls.ending + calls.text.ending)
        starts = ["".join(parts[: index + 1]) for index, each in enumerate(parts) if is_tag(each)]
        return next((each for each in starts if each not in endings), lead)
    return lead if re.search(r"\w", lead) and not lead.startswith(("[", "{")) else ""


def _with_headers(calls: CallFormat, first: str, caller: _Caller) -> CallFormat:
    """Completes a format in which a turn is a series of messages, each with a header."""
    # A header may name the tool before or after its channel. Models write both, whichever their template does.
    channel = re.escape(pieces(calls.text.header.lstrip())[0])
    if found := re.fullmatch(rf"(?s)(\w+=\S*?{NAME})({channel}\w+)(.*)", calls.heads[0]):
        calls = calls._replace(heads=(*calls.heads, f"{found[2]} {found[1]}{found[3]}"))
    begin, has_text, rest = _with_slots(caller.turn(TWO_STRINGS, content=TEXT)).partition(TEXT)
    end, has_call, _ = rest.partition(first)
    # `after_prompt` has removed the marker that opens a thought.
    is_a_thought = caller.thinking is not None and not begin.strip()
    return (
        calls._replace(preamble=(begin, end)) if has_text and has_call and end.strip() and not is_a_thought else calls
    )


def _verify(calls: CallFormat, caller: _Caller) -> None:
    """Tests the format on calls other than those that it was learned from. They must match, and parse correctly."""
    count = 1 if calls.separator is None else 2
    turn = caller.turn(_SECOND_ARGUMENTS, count=count, name=_SECOND_TOOL)
    last_call = turn.rfind("a_text") + 1  # A stop token's name may stand between two calls.
    text = turn[:last_call] + caller.probe.before_stop(turn[last_call:])
    with suppress(CfgdecodeError):
        tools = in_format(Tools([definition(_SECOND_TOOL, _SECOND_ARGUMENTS)], parallel=True), calls)
        if (
            tools.matches(text.rstrip())
            and tools.parse(text).calls == [ToolCall(_SECOND_TOOL, _SECOND_ARGUMENTS)] * count
        ):
            return
    raise Unreadable(f"writes them in a way that cannot be read back, such as {text!r:.300}")
