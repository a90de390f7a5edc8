"""`Reasoning`, the grammar of free thinking and then an answer, and how its text is split into the two."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

from cfgdecode.arguments import checked_flag
from cfgdecode.errors import ArgumentError, ArgumentTypeError, OutputError
from cfgdecode.formats.answers import GAP_CHARACTERS, gap_before, gap_node, grammar_and_reader
from cfgdecode.formats.call_grammar import enclosed_text
from cfgdecode.formats.tools import Tools, turn_of, variant, without_thinking
from cfgdecode.formats.turns import Ending, TextFormat, ThinkingFormat, without_begun, without_ending
from cfgdecode.frontends.composition import nodes
from cfgdecode.frontends.composition.arguments import checked_count, checked_marker, checked_text
from cfgdecode.grammar import Grammar, as_part, is_sentence, labels_of, with_label


class _Settings(NamedTuple):
    begin: str
    end: str
    max_chars: int | None = None
    opened: bool | None = None
    has_own_markers: bool = False
    is_optional: bool = False  # Whether the model may leave its thinking out, as it may before `Tools` alone.
    may_end_unopened: bool = False  # Whether the model may skip its thinking by writing only `end`.
    header: str = ""  # The header of a text after `end`, unless `end` includes it already.
    ending: Ending = ()  # What ends the turn after an answer that is free text.
    # See `_final_calls`. It is off by default, since a server's own parser of thinking would lose such calls.
    takes_final_calls: bool = False


class Reasoning(Grammar):
    """`begin`, free text, `end`, and then an answer: a sentence of a Grammar, a value of a Python type, or any text.

    A `Generator` takes the markers from its model's chat template, unless one is given. Elsewhere they default to
    "<think>" and "</think>". `max_chars` bounds the free text. `opened` says whether the prompt ends with `begin`
    already. If it is None, a Generator looks at the prompt, and elsewhere `begin` is optional.
    """

    __slots__ = ("_answer", "_answer_grammar", "_gap", "_read_answer", "_settings", "_variants")

    def __init__(
        self,
        answer: Any = None,
        *,
        max_chars: int | None = None,
        begin: str | None = None,
        end: str | None = None,
        opened: bool | None = None,
    ) -> None:
        has_own_markers, default = (begin, end) != (None, None), ThinkingFormat()
        begin = checked_text(default.begin if begin is None else begin, "begin")
        end = checked_marker(default.end if end is None else end, "end")
        cap = None if max_chars is None else checked_count(max_chars, "max_chars")
        if opened is None and begin and (end in begin or end.startswith(begin)):
            raise ArgumentError("one marker holds the other, so no text shows whether thinking has begun: set opened")
        if opened is not None:
            checked_flag(opened, "opened")
        if isinstance(answer, Reasoning):
            raise ArgumentError("the answer cannot be a Reasoning itself")
        answer = without_thinking(answer) if isinstance(answer, Tools) else answer
        self._begin(answer, _Settings(begin, end, cap, opened, has_own_markers))

    def parse(self, text: str) -> tuple[Any, str]:
        """The answer and the reasoning of a sentence. Special tokens must stand in `text` by their names."""
        if not isinstance(text, str):
            raise ArgumentTypeError(f"text must be a str; got {type(text).__name__}")
        reasoning, answer = split_reasoning(self, text, is_whole=True)
        if answer is None:
            raise OutputError(f"the text has no {self._settings.end!r}, so it has no answer", text)
        try:
            value = self._read_answer(without_ending(answer, self._settings.ending))
        except OutputError as error:
            raise OutputError(str(error), text) from error.__cause__
        return replace(value, reasoning=reasoning) if isinstance(self._answer, Tools) else value, reasoning

    def __reduce__(self) -> tuple[Any, ...]:
        return _made, (self._answer, self._settings, labels_of(self))

    def _begin(self, answer: Any, settings: _Settings) -> None:
        self._answer, self._settings = answer, settings
        self._variants: dict[tuple[Any, ...], Reasoning] = {}
        self._answer_grammar, self._read_answer = grammar_and_reader(answer, "the answer")
        has_spaceless_calls = isinstance(answer, Tools) and not turn_of(answer).format.trigger[:1].isspace()
        self._gap = gap_before(turn_of(answer).answer if has_spaceless_calls else self._answer_grammar)
        Grammar.__init__(self, _node(settings, self._answer_grammar, self._gap))

    def _variant(self, answer: Any, settings: _Settings) -> Reasoning:
        """This grammar with other settings. It is remembered, since the core's caches belong to a Grammar object."""
        if answer is self._answer and settings == self._settings:
            return self
        key = answer if isinstance(answer, Tools) else None, settings, labels_of(self)
        return self._variants.get(key) or self._variants.setdefault(key, _made(answer, settings, labels_of(self)))


def _made(answer: Any, settings: _Settings, labels: tuple[nodes.Label, ...] = ()) -> Reasoning:
    grammar = object.__new__(Reasoning)
    grammar._begin(answer, settings)
    return reduce(with_label, labels, grammar)


def optional_thinking(tools: Tools, thinking: ThinkingFormat, text: TextFormat) -> Reasoning:
    """Tools after thinking that the model may leave out. Pass the result to `after_prompt`."""
    settings = _Settings(thinking.begin, thinking.end, header=text.header, is_optional=True, takes_final_calls=True)
    settings = settings._replace(may_end_unopened=thinking.may_end_unopened)
    return variant(tools, settings, lambda: _made(tools, settings))


def in_thinking_format(grammar: Reasoning, answer: Any, thinking: ThinkingFormat | None, text: TextFormat) -> Reasoning:
    """The grammar with a template's markers, unless the caller gave some.

    `answer` is the grammar's own answer, or the same tools in the template's format.
    """
    settings = grammar._settings._replace(takes_final_calls=isinstance(answer, Tools))
    if thinking is not None and not settings.has_own_markers:
        # Tools have the header themselves, wherever they have text.
        end, header = (thinking.end, text.header) if isinstance(answer, Tools) else (thinking.end + text.header, "")
        ending = text.ending if answer is None else ()
        settings = settings._replace(begin=thinking.begin, end=end, header=header, ending=ending)
    return grammar._variant(answer, settings)


def after_prompt(grammar: Reasoning, prompt_end: str, prefill: str) -> Reasoning | None:
    """The grammar for what follows a prompt; None if the prompt has ended the thinking.

    The user's own words may be in `prompt_end`, so only its very end counts. `prefill` is the reply so far.
    """
    settings = grammar._settings
    if settings.opened is not None:
        return grammar
    is_begun = (settings.begin.strip() or settings.begin) in prefill
    if prefill and not is_begun:  # The template may have opened or ended the thinking before the prefill.
        prompt_end = prompt_end.rstrip().removesuffix(prefill.strip())
    # Where each message has a header, the user's message ends just as a thought does.
    if settings.end in prefill or ends_with(prompt_end, settings.end + settings.header):
        return None
    opened = is_begun or ends_with(prompt_end, settings.begin)
    if settings.is_optional and prefill and not opened:
        return None
    return grammar._variant(grammar._answer, settings._replace(opened=opened))


def split_reasoning(grammar: Reasoning, text: str, *, is_whole: bool = False) -> tuple[str, str | None]:
    """The reasoning and the answer's text, which is None before thinking has ended."""
    settings = grammar._settings
    begin, end = "" if settings.opened else settings.begin, settings.end
    # Until the prompt is known, an `end` shows that the text began inside the thinking.
    has_ended = (settings.may_end_unopened and text.startswith(end)) or (settings.opened is None and end in text)
    is_unopened = not text.startswith(begin) and (is_whole or not begin.startswith(text))
    if settings.is_optional and is_unopened and not has_ended:
        return "", text
    thought = text.removeprefix(begin)
    reasoning, marker, answer = thought.partition(end)
    answer = answer.lstrip(grammar._gap)
    start = _start_of_final_calls(grammar, thought) if is_whole else None
    # The end marker may also stand inside an argument of such calls, where it ends no thinking.
    if start is not None and start < len(reasoning) and not (marker and is_sentence(grammar._answer, answer)):
        return thought[:start].strip(), thought[start:]
    if marker:
        return reasoning.strip(), answer
    if begin.startswith(text):
        return "", None
    return without_begun(reasoning, end).strip(), None


def with_thinking(grammar: Reasoning, reasoning: str, answer: str) -> str:
    """Puts back together a text that a server's parser has split into reasoning and answer."""
    settings = grammar._settings
    return ("" if settings.opened else settings.begin) + reasoning + settings.end + answer


def answer_type_of(grammar: Reasoning) -> Any:
    """The answer's type, as the caller gave it."""
    return grammar._answer


def answer_of(grammar: Reasoning) -> tuple[Grammar | None, Callable[[str], Any]]:
    """The answer's grammar and parser, as `grammar_and_reader` gives them."""
    return grammar._answer_grammar, grammar._read_answer


def ends_with(text: str, marker: str) -> bool:
    """Whether `text` ends with `marker`.

    A marker of only whitespace never counts, since any prompt may end with that.
    """
    return bool(marker.strip()) and text.rstrip().endswith(marker.rstrip())


def _node(settings: _Settings, answer: Grammar | None, gap: str) -> nodes.Node:
    begin, end = settings.begin, settings.end
    start: list[nodes.Node] = []
    excluded: tuple[str, ...] = ()
    if begin and settings.opened is False:
        start = [nodes.marker(begin)]
    elif begin and settings.opened is None:
        # If `begin` could be free text too, there would be two parses, each with its own count of characters. Nor may
        # free text and the start of `end` spell `begin` together, as with "<think>\n" and "\n</think>".
        start = [nodes.optional(nodes.marker(begin))]
        excluded = (next(begin[:length] for length in range(len(begin) + 1) if end.startswith(begin[length:])),)
    calls = _final_calls(settings, answer)
    # A model may sketch a call while it thinks. If thinking took no special tokens, that call would have to be final.
    thinking = nodes.text_until(end, excluded=excluded, max_chars=settings.max_chars, takes_special=calls is not None)
    space = gap_node(gap)
    if answer is None:
        rest = nodes.sequence(thinking, space, enclosed_text(nodes.text_without([]), TextFormat("", settings.ending)))
    else:
        rest = nodes.sequence(thinking, space, as_part(answer, "the answer"))
    if calls is not None:
        unclosed = nodes.text_without([end, *excluded], takes_special=True)
        rest = nodes.choice(rest, nodes.sequence(unclosed, as_part(calls)))
    whole = nodes.sequence(*start, rest)
    if settings.is_optional and not settings.opened and isinstance(answer, Tools):
        at_once = turn_of(answer).node(excluded=(begin.strip(GAP_CHARACTERS),))
        unopened = [nodes.optional(nodes.sequence(nodes.marker(end), space))] * settings.may_end_unopened
        return nodes.choice(whole, nodes.sequence(*unopened, at_once))
    return whole


def _final_calls(settings: _Settings, answer: Grammar | None) -> Grammar | None:
    """The grammar of calls that may end a turn while the thinking is still open, as some models forget to close it."""
    if not (settings.takes_final_calls and settings.max_chars is None and isinstance(answer, Tools)):
        return None
    return turn_of(answer).only_calls if turn_of(answer).format.trigger else None


def _start_of_final_calls(grammar: Reasoning, text: str) -> int | None:
    """Where the final calls begin. The search goes backwards, since a string in a sketched call could hide them."""
    if (calls := _final_calls(grammar._settings, grammar._answer_grammar)) is None:
        return None
    trigger, position, start = turn_of(grammar._answer).format.trigger, len(text), None
    while (position := text.rfind(trigger, 0, position)) >= 0:
        if is_sentence(calls, text[position:]) and is_sentence(calls, text[position:start].rstrip()):
            start = position
    return start
