"""What opens and ends a model's thinking, and what encloses its plain text."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from cfgdecode.chat.messages import THINKING_KEYS, THINKING_SWITCHES, text_part, thinking_part
from cfgdecode.chat.turns.probes import (
    FIRST_KEY,
    TEXT,
    THOUGHT,
    TOOL,
    Probe,
    after_common_start,
    calls_of,
    common_start,
    definition,
    is_tag,
    pieces,
)
from cfgdecode.formats.turns import TextFormat, ThinkingFormat

_TAG_AT_END = re.compile(r"</?([\w:]*th(?:ink|ought)\w*)>(\s*)\Z")


def read_thinking(probe: Probe) -> tuple[ThinkingFormat | None, TextFormat]:
    prompt = probe.prompt()
    before_text, found, after_text = probe.turn({"content": TEXT}).partition(TEXT)
    if not prompt or not found:
        return _from_tags(probe), TextFormat()
    on = dict.fromkeys(THINKING_SWITCHES, True)
    thinking = (
        _from_a_thought(probe, _under_keys, {})
        or _from_a_thought(probe, _under_keys, on)
        or _from_tags(probe)
        or (_from_a_thought(probe, _as_a_part, {}) if writes_thinking_parts(probe) else None)
    )
    header = after_prompt(before_text, prompt, thinking)
    return thinking, TextFormat(header if header and header.strip() else "", probe.ending(after_text))


def after_prompt(turn: str, prompt: str, thinking: ThinkingFormat | None) -> str | None:
    """The turn without the role's header and any empty thinking. None if the prompt does not lead to that turn."""
    markers = [] if thinking is None else [re.escape(each.strip()) for each in (thinking.begin, thinking.end)]
    empty_thinking = re.compile("".join([rf"(?:\s*{each})?" for each in markers]))
    shared = common_start(turn, prompt)
    if empty_thinking.sub("", prompt.removeprefix(shared), count=1).strip():
        return None
    rest = turn.removeprefix(shared)
    return empty_thinking.sub("", rest, count=1)


def writes_thinking_parts(probe: Probe) -> bool:
    """Whether the template writes a content part of the type "thinking". Printing the raw list does not count."""
    turn = probe.turn(_as_a_part(TEXT))
    return THOUGHT in turn and not re.search("""['"]thinking['"]:""", turn)


def _under_keys(text: str) -> dict[str, Any]:
    return {"content": text, **dict.fromkeys(THINKING_KEYS, THOUGHT)}


def _as_a_part(text: str) -> dict[str, Any]:
    return {"content": [thinking_part(THOUGHT), text_part(text)]}


def _from_a_thought(
    probe: Probe, with_thought: Callable[[str], dict[str, Any]], variables: dict[str, Any]
) -> ThinkingFormat | None:
    """Learns the markers by rendering a thought. Some templates write one only before text, some only before a call."""
    before, _, after = probe.turn(with_thought(TEXT), **variables).partition(THOUGHT)
    between, is_before_text, _ = after.partition(TEXT)
    arguments = {FIRST_KEY: 1}
    call = {**with_thought(""), "tool_calls": calls_of(TOOL, arguments)}
    calling = probe.with_tools(definition(TOOL, arguments)).turn(call, **variables)
    before_call, is_before_call = calling.partition(THOUGHT)[2].partition(TOOL)[:2]
    if not is_before_text and not is_before_call:
        return None
    plain, prompt = probe.turn({"content": TEXT}, **variables).partition(TEXT)[0], probe.prompt(**variables)
    if not is_before_text:
        before, first = calling.partition(THOUGHT)[0], pieces(before_call.strip())[:1]
        between = before_call[: before_call.index(first[0]) + len(first[0])] if first else ""
    begin = after_common_start(before, plain, prompt).rstrip()
    # The prompt has opened the thinking, and a turn without a thought closes it at once.
    if not begin and between.strip() in plain:
        begin = _marker_at_end(before.rstrip(), between)
    elif not begin and prompt.startswith(before) and between.strip() not in prompt:
        begin = prompt.removeprefix(before).strip()  # Only the prompt has the marker, which may be words.
    if not begin:
        return None
    without_thought = after_common_start(plain, prompt)
    end = _without_header(between, without_thought, begin)
    if is_before_call and not before_call.lstrip().startswith(end.strip()):
        end = common_start(end.strip(), before_call.lstrip())
    if not end.strip():
        return None
    empty = re.search(rf"\s*{re.escape(end.strip())}\s*", plain)
    may_end_unopened = begin.strip() not in prompt and without_thought.strip() == end.strip()
    return ThinkingFormat(begin, end.strip(), empty[0] if empty else end, may_end_unopened)


def _marker_at_end(text: str, other: str) -> str:
    """The fewest tags at the end of `text` that do not occur in `other`, as in <|open|>think<|sep|>."""
    parts = pieces(text)
    markers = ["".join(parts[index:]) for index, each in enumerate(parts) if is_tag(each) and is_tag(parts[-1])]
    return next((each for each in reversed(markers) if each not in other), "")


def _without_header(after_thought: str, before_text: str, begin: str) -> str:
    """The end marker of a thought: the text between a thought and the reply, minus any header that every reply has."""
    header = before_text.rstrip()
    is_header = header.strip() and header.strip() != after_thought.strip() and begin.strip() not in header
    return after_thought.rstrip().removesuffix(header) if is_header else after_thought


def _from_tags(probe: Probe) -> ThinkingFormat | None:
    """Learns the markers from a template that writes no thoughts, but opens one in its prompt or cuts out old ones."""
    for variables in {}, dict.fromkeys(THINKING_SWITCHES, True), dict.fromkeys(THINKING_SWITCHES, False):
        if tag := _TAG_AT_END.search(probe.prompt(**variables)):
            end = f"</{tag[1]}>"
            return ThinkingFormat(f"<{tag[1]}>", end, f"\n\n{end}\n\n" if tag[2] else end)
    on, off = (probe.prompt(**dict.fromkeys(THINKING_SWITCHES, each)) for each in (True, False))
    *opening, last = pieces(off.removeprefix(on).strip()) or [""]
    # With thinking off, the template writes an empty thought.
    if on and off.startswith(on) and opening and is_tag(opening[0]) and is_tag(last):
        begin = "".join(opening).rstrip()
        return ThinkingFormat(begin, last, off.rpartition(begin)[2])
    usual = ThinkingFormat()
    earlier = probe.earlier_turn({"content": usual.begin + THOUGHT + usual.end + TEXT})
    return usual if TEXT in earlier and THOUGHT not in earlier else None
