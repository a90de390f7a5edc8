"""Joins the end of a prompt to the start of the output, since a chat template may have begun the thinking."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

from cfgdecode.chat.turns.binding import ModelFormat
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
    """The inputs and the output, adjusted to each other. `prefill` is the start of the reply, if the prompt has one."""
    if inputs.encoder_ids is not None:  # The output of an encoder-decoder does not continue its prompt.
        return inputs, output.after("", "")
    if output.thinking:
        output = output.after(_end_of(options, inputs.ids, len(prefill.encode(errors="replace"))), prefill)
    if output.thinking is None and output.answer is not None and not output.is_free and not prefill:
        return ready_for_answer(options, inputs, output.answer), output
    return inputs, output


def ready_for_answer(options: Options, inputs: Inputs, answer: Grammar | None = None) -> Inputs:
    """Adds the `lead_of_answer` to a prompt."""
    if not options.uses_template or inputs.encoder_ids is not None:
        return inputs
    thinking, text = options.model_format.thinking_and_text()
    if thinking is None and not text.header:
        return inputs
    ids, names = list(inputs.ids), tokens_of(options.backend.vocabulary).names
    end_of_thinking, header = lead_of_answer(options.model_format, _end_of(options, ids), answer, names.ids)
    if end_of_thinking:
        # The whitespace after the marker is tokenized again, since the tokenizer would join it with what follows.
        while _end_of(options, ids[-1:]).isspace():
            ids.pop()
        prompt = _end_of(options, ids)
        end_of_thinking = end_of_thinking.removeprefix(prompt[len(prompt.rstrip()) :])
    addition = end_of_thinking + header
    if not addition:
        return inputs
    backend = options.backend
    exact = Constraint(
        Grammar(nodes.marker(addition)), backend.vocabulary, backend.stop_ids, None, continues_prompt=True
    )
    return inputs.with_ids([*ids, *prefix_ids(addition, exact)])


def lead_of_answer(
    model: ModelFormat, prompt_end: str, answer: Grammar | None, token_ids: Mapping[str, int]
) -> tuple[str, str]:
    """What the template has before an answer: the end of any open thinking, and any header.

    If the answer's grammar has those markers itself, they are left for it to write.
    """
    thinking, text = model.thinking_and_text()
    is_open = thinking and ends_with(prompt_end, thinking.begin) and not _writes(answer, thinking.end, token_ids)
    lacks_header = text.header and not isinstance(answer, Tools) and not ends_with(prompt_end, text.header)
    header = text.header if lacks_header and not _writes(answer, text.header, token_ids) else ""
    return thinking.end_at_once if thinking and is_open else "", header


def _end_of(options: Options, ids: list[int], more_tokens: int = 0) -> str:
    spelling = tokens_of(options.backend.vocabulary).names.spelling
    return b"".join(map(spelling, ids[-_PROMPT_END_TOKENS - more_tokens :])).decode(errors="replace")


def _writes(grammar: Grammar | None, marker: str, token_ids: Mapping[str, int]) -> bool:
    """Whether the grammar spells out the marker's first tag, or names that token."""
    if grammar is None or is_json(grammar):
        return False
    if grammar not in _literals:
        _literals[grammar] = _literals_in(text_program(grammar).terminals)
    tag = next(filter(is_tag, pieces(marker)), marker.strip())
    return tag in _literals[grammar] or f"<[{token_ids.get(tag)}]>" in _literals[grammar]


def _literals_in(terminals: tuple[Any, ...]) -> str:
    """All the literal text in the expressions, in order. No recursion, since they may be deep and share parts."""
    texts, seen, waiting = list[str](), set[int](), list[Any]([terminals])
    while waiting:
        if isinstance(each := waiting.pop(), str):
            texts.append(each)
        elif isinstance(each, tuple) and id(each) not in seen:
            seen.add(id(each))
            waiting += reversed(each)
    return "".join(texts)
