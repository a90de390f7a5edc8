"""Joins the end of a prompt to the start of the output, since a chat template may have begun the thinking."""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

from cfgdecode.chat.turns.probes import is_tag, pieces
from cfgdecode.decoding.cursor import Constraint
from cfgdecode.decoding.prefixes import prefix_ids
from cfgdecode.decoding.sequences import Inputs
from cfgdecode.formats.reasoning import ends_with
from cfgdecode.formats.tools import Tools
from cfgdecode.frontends.composition import nodes
from cfgdecode.generation.options import Options
from cfgdecode.generation.outputs import Output
from cfgdecode.grammar import Grammar, is_json, text_program
from cfgdecode.vocabulary import tokens_of

_PROMPT_END_TOKENS = 256  # Enough for a marker that is spelled byte by byte.
_literals: WeakKeyDictionary[Grammar, str] = WeakKeyDictionary()


def joined(options: Options, inputs: Inputs, output: Output, prefill: str) -> tuple[Inputs, Output]:
    """`prefill` is the start of the reply, if the prompt has one."""
    if inputs.encoder_ids is not None:  # Its output continues no prompt.
        return inputs, output.after("", "")
    output = output.after(_end_of(options, inputs.ids), prefill) if output.thinking else output
    if output.thinking is None and output.answer is not None and not output.is_free and not prefill:
        return ready_for_answer(options, inputs, output.answer), output
    return inputs, output


def ready_for_answer(options: Options, inputs: Inputs, answer: Grammar | None = None) -> Inputs:
    """Adds to a prompt what the template has before an answer: the end of any open thinking, and any header.

    A grammar that has those markers itself is left to write them.
    """
    if not options.uses_template or inputs.encoder_ids is not None:
        return inputs
    thinking, text = options.model_format.thinking_and_text()
    if thinking is None and not text.header:
        return inputs
    ids, prompt, addition = list(inputs.ids), _end_of(options, inputs.ids), ""
    if thinking and ends_with(prompt, thinking.begin) and not _writes(options, answer, thinking.end):
        # The whitespace after the marker is spelled anew, since the tokenizer would join it with what follows.
        while _end_of(options, ids[-1:]).isspace():
            ids.pop()
        prompt = _end_of(options, ids)
        addition = thinking.end_at_once.removeprefix(prompt[len(prompt.rstrip()) :])
    needs_header = text.header and not isinstance(answer, Tools) and not ends_with(prompt, text.header)
    if needs_header and not _writes(options, answer, text.header):
        addition += text.header
    if not addition:
        return inputs
    backend = options.backend
    exact = Constraint(
        Grammar(nodes.marker(addition)), backend.vocabulary, backend.stop_ids, None, continues_prompt=True
    )
    return inputs.with_ids([*ids, *prefix_ids(addition, exact)])


def _end_of(options: Options, ids: list[int]) -> str:
    spelling = tokens_of(options.backend.vocabulary).names.spelling
    return b"".join(map(spelling, ids[-_PROMPT_END_TOKENS:])).decode(errors="replace")


def _writes(options: Options, grammar: Grammar | None, marker: str) -> bool:
    """Whether the grammar spells out the marker's first tag, or names that token."""
    if grammar is None or is_json(grammar):
        return False
    if grammar not in _literals:
        _literals[grammar] = _literals_in(text_program(grammar).terminals)
    tag = next(filter(is_tag, pieces(marker)), marker.strip())
    token = tokens_of(options.backend.vocabulary).names.ids.get(tag)
    return tag in _literals[grammar] or f"<[{token}]>" in _literals[grammar]


def _literals_in(terminals: tuple[Any, ...]) -> str:
    """All of the text in the expressions, in its order. An expression may share its parts, and may be very deep."""
    texts, seen, waiting = list[str](), set[int](), list[Any]([terminals])
    while waiting:
        if isinstance(each := waiting.pop(), str):
            texts.append(each)
        elif isinstance(each, tuple) and id(each) not in seen:
            seen.add(id(each))
            waiting += reversed(each)
    return "".join(texts)
