"""A model's turn with tools, in one format: its grammar, and how its text is parsed into calls or an answer."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from cfgdecode.errors import OutputError
from cfgdecode.formats.answers import gap_before, gap_node, grammar_and_reader
from cfgdecode.formats.call_grammar import CallGrammar
from cfgdecode.formats.call_reader import Call, CallReader, Head
from cfgdecode.formats.replies import ToolReply, parsed_call
from cfgdecode.formats.toolbox import Toolbox
from cfgdecode.formats.turns import CallFormat
from cfgdecode.frontends.composition import nodes
from cfgdecode.grammar import Grammar, as_part, is_sentence


class Policy(NamedTuple):
    """What a turn may hold. These are the arguments of `Tools`."""

    required: bool
    parallel: bool
    answer: Any


class ToolTurn:
    def __init__(self, toolbox: Toolbox, policy: Policy, calls: CallFormat) -> None:
        self.toolbox, self.policy, self.format = toolbox, policy, calls
        self.answer, self._read_answer = grammar_and_reader(policy.answer, "the answer")
        self._grammar = CallGrammar(calls, toolbox.arguments_in(calls), toolbox.options.whitespace, policy.parallel)
        self._gap = gap_before(self.answer)

    def __reduce__(self) -> tuple[Any, ...]:
        return ToolTurn, (self.toolbox, self.policy, self.format)

    @cached_property
    def reader(self) -> CallReader:
        return CallReader(self.format, self.toolbox.as_json, self.toolbox.json_matcher)

    @cached_property
    def only_calls(self) -> Grammar:
        return Grammar(self._grammar.required())

    def node(self, excluded: tuple[str, ...] = ()) -> nodes.Node:
        """The grammar of the turn. Its free text cannot hold the `excluded`."""
        if self.answer is not None:
            return self._grammar.or_answer(nodes.sequence(gap_node(self._gap), as_part(self.answer, "the answer")))
        return self._grammar.required() if self.policy.required else self._grammar.among_text(excluded)

    def parse(self, text: str) -> ToolReply:
        if (answer := self.answer_in(text)) is not None:
            try:
                return ToolReply([], answer, answer=self._read_answer(answer))
            except OutputError as error:
                raise OutputError(str(error), text) from error.__cause__
        calls, outside, end = [], [], 0
        for head, call in self.calls_in(text):
            try:
                calls.append(parsed_call(call.name, self.toolbox.read(call.name, call.arguments), call.arguments))
            except OutputError as error:
                raise OutputError(f"the call of {call.name!r:.80}: {error}", text) from error.__cause__
            outside.append(head.text_before)
            end = call.end
        if self.policy.required and not calls:
            marker = self.format.trigger
            hint = f": it has no {marker!r}. If that is a special token, decode with those kept" if marker else ""
            raise OutputError(f"the text has no tool call{' or answer' * (self.answer is not None)}{hint}", text)
        return ToolReply(calls, "".join([*outside, self.reader.text_after(text, end)]).strip())

    def answer_in(self, text: str) -> str | None:
        """The text of the final answer, if the turn is one. A text that is both an answer and calls counts as calls."""
        if self.answer is None:
            return None
        answer = self.reader.text_after(text, 0).lstrip(self._gap)
        if self.reader.next_head(text, 0) is None:
            return answer
        return answer if is_sentence(self.answer, answer) and not is_sentence(self.only_calls, text) else None

    def calls_in(self, text: str) -> Iterator[tuple[Head, Call]]:
        calls, end = self.format, 0
        is_unmarked = not (self.policy.required or calls.trigger or calls.text.header or self.reader.preamble_in(text))
        if is_unmarked and not is_sentence(self.only_calls, text.lstrip()):  # The text only resembles a call.
            return
        while head := self.reader.next_head(text, end):
            try:
                call = self.reader.call(text, head)
            except (ValueError, RecursionError) as error:
                raise OutputError(f"the tool call at character {head.start} cannot be read: {error}", text) from None
            yield head, call
            end = call.end
