"""The output that the caller asks for: its grammar, its thinking, its checks, and how its text becomes a value."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from cfgdecode import ir
from cfgdecode.arguments import checked_flag
from cfgdecode.errors import ArgumentError
from cfgdecode.formats.answers import grammar_and_reader, validation_of_type
from cfgdecode.formats.call_validation import CallValidation
from cfgdecode.formats.reasoning import Reasoning, after_prompt, answer_of, answer_type_of, split_reasoning
from cfgdecode.formats.tools import Tools, turn_of
from cfgdecode.frontends.checks import Check
from cfgdecode.frontends.composition.arguments import checked_text
from cfgdecode.grammar import Grammar, checks_of, is_json, labels_of

_ANY_TEXT = Grammar(ir.single_terminal(ir.ANY_TEXT))


class Output(NamedTuple):
    """The answer's grammar, if any, what turns its text into a value, and the thinking that comes first, if any."""

    answer: Grammar | None
    read_answer: Callable[[str], Any]
    thinking: Reasoning | None
    returns_reasoning: bool
    prefix: str
    describes: bool
    is_free: bool  # Whether the caller gave no output type. With a prefix, such text still has a grammar.
    validation: Check | None  # Runs the validators of the answer's type, or of its tools.
    checks_of_whole: tuple[Check, ...]  # The checks on a `Reasoning` itself, which see the thinking too.

    @classmethod
    def of(cls, output_type: Any, return_reasoning: bool, prefix: str, describe: bool) -> Output:
        checked_flag(return_reasoning, "return_reasoning")
        if isinstance(output_type, Reasoning):
            (answer, read), thinking = answer_of(output_type), output_type
        elif return_reasoning:
            raise ArgumentError("return_reasoning needs an output type that reasons: pass Reasoning(output_type)")
        else:
            (answer, read), thinking = grammar_and_reader(output_type, "the output type"), None
        if (prefix := checked_text(prefix, "prefix")) and answer is None:
            answer = _ANY_TEXT
        checked_flag(describe, "describe")
        validation = _validation_of(answer_type_of(thinking) if thinking else output_type)
        whole = tuple([each for each in labels_of(thinking) if isinstance(each, Check)]) if thinking else ()
        is_free = output_type is None
        return cls(answer, read, thinking, return_reasoning, prefix, describe, is_free, validation, whole)

    @property
    def grammar(self) -> Grammar | None:
        return self.thinking or self.answer

    @property
    def checks(self) -> tuple[Check, ...]:
        return *(() if self.answer is None else checks_of(self.answer)), *self.checks_of_whole

    @property
    def is_json(self) -> bool:
        return self.answer is not None and is_json(self.answer)

    def after(self, prompt_end: str, prefill: str) -> Output:
        """The output that follows a prompt, which may have begun the thinking or ended it."""
        return self._replace(thinking=self.thinking and after_prompt(self.thinking, prompt_end, prefill))

    def shortest(self) -> Output:
        """The least that is left to write after any prompt: the answer, without thinking or a prefix."""
        return self._replace(thinking=None, prefix="")

    def split(self, text: str, *, is_whole: bool = False) -> tuple[str, str]:
        """The reasoning and the answer's text, so far."""
        reasoning, answer = split_reasoning(self.thinking, text, is_whole=is_whole) if self.thinking else ("", text)
        return reasoning, answer or ""

    def read(self, text: str) -> Any:
        answer, reasoning = self.thinking.parse(text) if self.thinking else (self.read_answer(text), "")
        return (answer, reasoning) if self.returns_reasoning else answer


def _validation_of(answer_type: Any) -> Check | None:
    return CallValidation(turn_of(answer_type)) if isinstance(answer_type, Tools) else validation_of_type(answer_type)
