"""Puts `Tools` and `Reasoning` into the format of a model's template."""

from __future__ import annotations

from functools import partial

from cfgdecode.chat.prompts import Prompter
from cfgdecode.chat.turns.probes import Probe
from cfgdecode.chat.turns.thinking import read_thinking
from cfgdecode.errors import GrammarError
from cfgdecode.formats import reasoning
from cfgdecode.formats.reasoning import Reasoning
from cfgdecode.formats.tools import HOW_TO_FORCE_JSON, Tools, has_own_markers, in_format, without_thinking
from cfgdecode.formats.turns import CallFormat, TextFormat, ThinkingFormat, between_markers
from cfgdecode.vocabulary import Vocabulary, tokens_of


class ModelFormat:
    """The formats of one model. Each is learned when it is first needed, and then remembered for the template."""

    def __init__(self, prompter: Prompter, stops: frozenset[str]) -> None:
        """`stops` are the names of the tokens at which the model stops, as far as they are known."""
        self._stops = stops
        self._probe, self._remembered = Probe(partial(prompter.render, given=()), self._stops), prompter.remembered

    def end_of_prompt(self) -> str:
        """What the template writes between a user's message and the reply."""
        return self._probe.prompt()

    def thinking_and_text(self) -> tuple[ThinkingFormat | None, TextFormat]:
        return self._remembered(("thinking", self._stops), partial(read_thinking, self._probe))

    def tools(self, tools: Tools) -> Tools:
        tools = without_thinking(tools)
        if has_own_markers(tools):
            return tools
        calls = self._remembered(("calls", self._stops), self._read_calls)
        if isinstance(calls, str):
            raise GrammarError(f"the model's format for tool calls cannot be enforced: {calls}. {HOW_TO_FORCE_JSON}")
        return in_format(tools, calls or between_markers())

    def thinking_before(self, tools: Tools) -> Reasoning | None:
        """The tools after optional thinking, since a model that can think may do so before a call.

        None if it cannot.
        """
        thinking, text = self.thinking_and_text()
        return thinking and reasoning.optional_thinking(tools, thinking, text)

    def reasoning(self, grammar: Reasoning) -> Reasoning:
        answer = reasoning.answer_type_of(grammar)
        answer = self.tools(answer) if isinstance(answer, Tools) else answer
        return reasoning.in_thinking_format(grammar, answer, *self.thinking_and_text())

    def _read_calls(self) -> CallFormat | str | None:
        """The format of calls, None if the template has none, or a str that says why it cannot be enforced."""
        from cfgdecode.chat.turns.calls import Unreadable, read_calls

        try:
            return read_calls(self._probe, *self.thinking_and_text())
        except Unreadable as error:
            return f"its chat template {error}"


def names_of(ids: tuple[int, ...], vocabulary: Vocabulary) -> frozenset[str]:
    spelling = tokens_of(vocabulary).names.spelling
    return frozenset(filter(None, [spelling(each).decode(errors="replace") for each in ids]))
