"""An assistant's last message may have begun the answer. That part of it is then a prefix of the output."""

from __future__ import annotations

import re

from cfgdecode.chat.messages import Chat, thinking_of
from cfgdecode.formats.reasoning import Reasoning, split_reasoning
from cfgdecode.formats.tools import Tools, final_answer, in_format, turn_of
from cfgdecode.generation.outputs import Output
from cfgdecode.grammar import Grammar, is_json, viable_length

_BRACKET = re.compile(r"[{\[]")


def with_begun_answer_as_prefix(chat: Chat, output: Output) -> tuple[Chat, Output]:
    """What comes before the answer, such as prose or thinking, stays in the chat."""
    last, text = chat[-1], chat[-1]["content"]
    if last["role"] != "assistant" or "tool_calls" in last or not isinstance(text, str):
        return chat, output
    if thinking_of(last):  # The template writes this thinking as finished.
        output = output._replace(thinking=None)
    if output.is_free or output.answer is None:
        return chat, output
    start = 0 if output.thinking is None else _end_of_thinking(output.thinking, output.answer, text)
    if start is None:
        return chat, output
    span = _begun_answer(output.answer, text, start)
    is_after_header = False
    if span is None and (bare := _without_header(output.answer)) and (span := _begun_answer(bare, text, start)):
        output, is_after_header = _with_tools(output, bare), True
    if span is None:
        return chat, output
    before, begun = text[: span[0]], text[span[0] : span[1]]
    if before.strip() or thinking_of(last) or is_after_header:
        chat = [*chat[:-1], {**last, "content": before}]
    else:
        chat = chat[:-1] or [{**last, "content": ""}]
    return chat, output._replace(prefix=begun + output.prefix, thinking=None)


def _without_header(answer: Grammar) -> Tools | None:
    """The tools without the header of their text, or None if there is none.

    The template writes that header before the last message, so it is in the prompt already.
    """
    if not isinstance(answer, Tools) or not (calls := turn_of(answer).format).text.header:
        return None
    return in_format(answer, calls._replace(text=calls.text._replace(header=""), preamble=None))


def _with_tools(output: Output, tools: Tools) -> Output:
    other = Output.of(tools, False, output.prefix, output.describes)
    return output._replace(answer=tools, read_answer=other.read_answer, validation=other.validation)


def _end_of_thinking(thinking: Reasoning, answer: Grammar, text: str) -> int | None:
    """The offset at which the answer begins: None if the text may still be thinking, and 0 if it has no thinking."""
    if (rest := split_reasoning(thinking, text)[1]) is not None:
        return len(text) - len(rest)
    # The template may have opened the thinking. Words could be either, but no thought begins as JSON does.
    return 0 if _json_in(answer) and _BRACKET.match(text.lstrip()) else None


def _begun_answer(answer: Grammar, text: str, start: int) -> tuple[int, int] | None:
    """The span of the answer's start in `text`, without any whitespace around it that the grammar does not take."""
    first, end = len(text) - len(text[start:].lstrip()), len(text.rstrip())
    if first == len(text):
        return None
    for span in (start, len(text)), (first, len(text)), (first, end):
        if _begins(answer, text[span[0] : span[1]]):
            return span
    if (typed := _json_in(answer)) is None:
        return None
    # JSON that goes wrong further on is not taken for prose. As a prefix it is refused, with the place of its fault.
    if _BRACKET.match(text, first) and _begins(typed, text[first : first + 2]) and _begins(answer, text[first]):
        return first, len(text)
    # As in 'Here it is: {"name":', or after the opening of a code block.
    brackets = (found.start() for found in _BRACKET.finditer(text, first))
    return next(((index, len(text)) for index in brackets if _begins(answer, text[index:])), None)


def _json_in(answer: Grammar) -> Grammar | None:
    """The grammar itself or the final answer of its tools, if that is JSON."""
    typed = final_answer(answer) if isinstance(answer, Tools) else answer
    return typed if typed is not None and is_json(typed) else None


def _begins(grammar: Grammar, text: str) -> bool:
    data = text.encode(errors="surrogatepass")
    # Most candidates fail within a few bytes, and a long text may have many.
    return all(viable_length(grammar, each) == len(each) for each in (data[:32], data))
