"""The grammar of free thinking and then an answer, and the way back from its text to both."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from cfgdecode import ir
from cfgdecode.errors import ArgumentError, ArgumentTypeError, OutputError
from cfgdecode.formats.tools import Tools, call_marker
from cfgdecode.frontends.composition import nodes
from cfgdecode.grammar import Grammar, as_part, is_json, labels_of, viable_length, with_label

_GAP_CHARACTERS = "\n "
_LONGEST_GAP = 2


class Reasoning(Grammar):
    """`begin`, free text, `end`, and then an answer: a sentence of a Grammar, a value of a Python type, or any text.

    `max_chars` bounds the free text. `opened` says whether the prompt ends with `begin` already. If it is None,
    a Generator looks at the prompt, and elsewhere `begin` is optional.
    """

    __slots__ = ("_answer", "_answer_grammar", "_gap", "_options", "_read_answer", "_settled")

    def __init__(
        self,
        answer: Any = None,
        *,
        max_chars: int | None = None,
        begin: str = "<think>",
        end: str = "</think>",
        opened: bool | None = None,
    ) -> None:
        begin, end = nodes.checked_text(begin, "begin"), nodes.checked_marker(end, "end")
        cap = None if max_chars is None else nodes.checked_count(max_chars, "max_chars")
        if opened is None and begin and (end in begin or end.startswith(begin)):
            raise ArgumentError("one marker holds the other, so no text shows whether thinking has begun: set opened")
        if opened is not None:
            nodes.checked_flag(opened, "opened")
        if isinstance(answer, Reasoning):
            raise ArgumentError("the answer cannot be a Reasoning itself")
        self._answer = answer
        self._options: dict[str, Any] = {"max_chars": cap, "begin": begin, "end": end, "opened": opened}
        self._settled: dict[bool, Reasoning] = {}
        self._answer_grammar, self._read_answer = grammar_and_reader(answer, "the answer")
        grammar = self._answer_grammar
        answer_node = nodes.text_without([]) if grammar is None else as_part(grammar, "the answer")
        self._gap = _gap_before(grammar)
        gap = ir.repeat(ir.alt(*self._gap), 0, _LONGEST_GAP)
        super().__init__(
            nodes.sequence(_thinking(begin, end, cap, opened), nodes.program(ir.single_terminal(gap)), answer_node)
        )

    def parse(self, text: str) -> tuple[Any, str]:
        """The answer and the reasoning of a sentence. Special tokens must stand in `text` by their names."""
        if not isinstance(text, str):
            raise ArgumentTypeError(f"text must be a str; got {type(text).__name__}")
        reasoning, answer = split_reasoning(self, text)
        if answer is None:
            raise OutputError(f"the text has no {self._options['end']!r}, so it has no answer", text)
        try:
            return self._read_answer(answer), reasoning
        except OutputError as error:
            raise OutputError(str(error), text) from error.__cause__

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._answer, self._options, labels_of(self))


def _unpickled(answer: Any, options: dict[str, Any], labels: tuple[nodes.Label, ...]) -> Grammar:
    return reduce(with_label, labels, Reasoning(answer, **options))


def split_reasoning(grammar: Reasoning, text: str) -> tuple[str, str | None]:
    """The reasoning and the answer's text, which is None before thinking has ended. `text` may be unfinished."""
    begin, end = "" if grammar._options["opened"] else grammar._options["begin"], grammar._options["end"]
    reasoning, marker, answer = text.removeprefix(begin).partition(end)
    if marker:
        return reasoning.strip(), answer.lstrip(grammar._gap)
    if begin.startswith(text):
        return "", None
    begun = next(length for length in reversed(range(len(end))) if reasoning.endswith(end[:length]))
    return reasoning[: len(reasoning) - begun].strip(), None


def after_prompt(grammar: Reasoning, prompt_end: str, prefill: str) -> Reasoning | None:
    """The grammar for what follows a prompt; None if the prompt has ended the thinking.

    The user's own words may be in `prompt_end`, so only its very end counts. `prefill` is the reply so far.
    """
    begin, end, opened = (grammar._options[name] for name in ("begin", "end", "opened"))
    if opened is not None:
        return grammar
    if end in prefill or _ends_with(prompt_end, end):
        return None
    opened = begin in prefill or _ends_with(prompt_end, begin)
    if opened not in grammar._settled:  # The core keeps what it has learned for each Grammar object.
        grammar._settled[opened] = Reasoning(grammar._answer, **{**grammar._options, "opened": opened})
    return grammar._settled[opened]


def answer_type_of(grammar: Reasoning) -> Any:
    """As the caller gave it."""
    return grammar._answer


def answer_of(grammar: Reasoning) -> tuple[Grammar | None, Callable[[str], Any]]:
    """As `grammar_and_reader`."""
    return grammar._answer_grammar, grammar._read_answer


def grammar_and_reader(output_type: Any, name: str) -> tuple[Grammar | None, Callable[[str], Any]]:
    """For None, a Grammar or a Python type: the grammar of the text, and what turns the text into a result."""
    if isinstance(output_type, Tools):
        return output_type, output_type.parse
    if output_type is None or isinstance(output_type, Grammar):
        return output_type, str
    # Pydantic takes a function for a type, and would read the text by calling it.
    if any(map(_is_function, output_type if isinstance(output_type, list | tuple) else [output_type])):
        raise ArgumentTypeError(f"{name} cannot be a function; to have the model write a call, pass Tools([function])")
    if output_type is Grammar or output_type is Reasoning or output_type is Tools:
        raise ArgumentTypeError(f"{name} must be an instance of {output_type.__name__}, not the class")
    if advice := _call_for(output_type):
        raise ArgumentTypeError(
            f"{name} must be a Grammar or a Python type; got a {type(output_type).__name__}. {advice}"
        )
    from cfgdecode.frontends.python_types import compile_type

    return Grammar.from_type(output_type), compile_type(output_type).validation.read


def _call_for(value: Any) -> str | None:
    """What makes a Grammar of a value that is no type."""
    if isinstance(value, str | bytes):
        return "Make a Grammar with from_lark, from_regex, from_json_schema or from_choices"
    if isinstance(value, dict):
        return "For a schema, pass Grammar.from_json_schema(schema); for a tool's definition, Tools([definition])"
    if isinstance(value, list):
        return "Pass Grammar.from_choices(strings), or Tools(definitions)"
    if isinstance(value, re.Pattern):
        return "Pass Grammar.from_regex(pattern)"
    is_parser = "lark" in sys.modules and isinstance(value, sys.modules["lark"].Lark)
    return "Pass Grammar.from_lark(parser)" if is_parser else None


def _is_function(value: Any) -> bool:
    return inspect.isroutine(value) or isinstance(value, partial)


def _thinking(begin: str, end: str, max_chars: int | None, opened: bool | None) -> nodes.Node:
    if opened or not begin:
        return nodes.text_until(end, max_chars=max_chars)
    if opened is False:
        return nodes.sequence(nodes.marker(begin), nodes.text_until(end, max_chars=max_chars))
    # Were `begin` free text too, there would be two readings, each with a count of its own.
    # Nor may free text and the start of `end` spell it together, as with "<think>\n" and "\n</think>".
    stem = next(begin[:length] for length in range(len(begin) + 1) if end.startswith(begin[length:]))
    return nodes.sequence(
        nodes.optional(nodes.marker(begin)), nodes.text_until(end, excluded=(stem,), max_chars=max_chars)
    )


def _gap_before(answer: Grammar | None) -> str:
    """The whitespace that cannot begin the answer, so that the text shows where the answer begins."""
    if answer is None or is_json(answer) or (isinstance(answer, Tools) and not call_marker(answer)[:1].isspace()):
        return _GAP_CHARACTERS
    return "".join(each for each in _GAP_CHARACTERS if not viable_length(answer, each.encode()))


def _ends_with(text: str, marker: str) -> bool:
    """Any template may end in a line break, so a marker that is only whitespace tells nothing."""
    return bool(marker.strip()) and text.rstrip().endswith(marker.rstrip())
