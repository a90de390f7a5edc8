"""`Matcher`, which follows one sequence through a grammar and gives its masks."""

from __future__ import annotations

from collections.abc import Iterable

from cfgdecode import _core
from cfgdecode._core import fill_bitmasks
from cfgdecode.arguments import checked_flag, whole_number
from cfgdecode.errors import ArgumentTypeError, GrammarError, VocabularyError
from cfgdecode.frontends.languages import byte_engine
from cfgdecode.grammar import Grammar, bind, checks_of
from cfgdecode.vocabulary import Vocabulary, stop_set_of, tokens_of

__all__ = ["Matcher", "fill_bitmasks"]


class Matcher(_core.Matcher):
    """Gives the mask of valid next tokens, and follows the tokens that are chosen.

    With `max_tokens`, which counts end-of-sequence, every path through the masks ends in time.
    `eos_token_ids` replaces the vocabulary's.
    With `canonical`, forced text is written only as the tokenizer would, and skipped whitespace ends after 4 tokens.
    """

    __slots__ = ()

    def __init__(
        self,
        grammar: Grammar,
        vocabulary: Vocabulary,
        *,
        max_tokens: int | None = None,
        eos_token_ids: int | Iterable[int] | None = None,
        canonical: bool = False,
    ) -> None:
        _start(self, grammar, vocabulary, max_tokens, eos_token_ids, None, canonical)
        refuse_checks(grammar)


def unchecked_matcher(
    grammar: Grammar,
    vocabulary: Vocabulary,
    *,
    never_first: Iterable[int] | None = None,
    max_tokens: int | None = None,
    eos_token_ids: int | Iterable[int] | None = None,
    canonical: bool = False,
) -> Matcher:
    """A matcher that leaves the grammar's checks to the caller.

    `never_first` is for a decoder that drops one space from the start of the text. It lists the tokens that such a
    decoder would misread in the first place.
    """
    matcher = Matcher.__new__(Matcher)
    _start(matcher, grammar, vocabulary, max_tokens, eos_token_ids, never_first, canonical)
    return matcher


def refuse_checks(grammar: Grammar) -> None:
    if any(check.is_mandatory for check in checks_of(grammar)):
        raise GrammarError(
            "the grammar has a check, which judges a finished text. A Matcher or a logits processor cannot take tokens "
            "back, so use a Generator, or leave the check out"
        )


def _start(
    matcher: Matcher,
    grammar: Grammar,
    vocabulary: Vocabulary,
    max_tokens: int | None,
    eos_token_ids: int | Iterable[int] | None,
    never_first: Iterable[int] | None,
    canonical: bool,
) -> None:
    if not isinstance(grammar, Grammar):
        raise ArgumentTypeError(f"grammar must be a Grammar; got {type(grammar).__name__}")
    if not isinstance(vocabulary, Vocabulary):
        raise ArgumentTypeError(f"vocabulary must be a Vocabulary; got {type(vocabulary).__name__}")
    stops = stop_set_of(vocabulary, eos_token_ids)
    binding = bind(grammar, stops.engine, tokens_of(vocabulary).names, stops)
    if binding.is_empty:
        raise _unspellable(grammar, stops.engine)
    budget = None if max_tokens is None else whole_number(max_tokens, "max_tokens")
    _core.begin_matcher(matcher, binding, stops.ids, budget, never_first, checked_flag(canonical, "canonical"))


def _unspellable(grammar: Grammar, engine: _core.Engine) -> VocabularyError:
    sentence = bind(grammar, byte_engine()).example()
    missing = next((character for character in sentence if not engine.can_spell(character)), None)
    reason = f": it cannot spell {missing!r}" if missing else ""
    return VocabularyError(f"this vocabulary can write no sentence of the grammar{reason}")
