"""The state of cfgdecode in one scheduler: its settings, its vocabulary and its grammars."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from cfgdecode.errors import ArgumentTypeError, VocabularyError
from cfgdecode.grammar import Grammar
from cfgdecode.hosts.serving.grammars import GrammarCache
from cfgdecode.hosts.serving.request import Budget, RequestMatcher
from cfgdecode.hosts.serving.settings import Settings
from cfgdecode.vocabulary import Vocabulary, for_logits, tokens_of


class Service:
    """Made at start-up, so that a wrong setting or an unreadable tokenizer fails then and not at the first request."""

    def __init__(self, tokenizer: Any, width: int) -> None:
        self.settings, self.vocabulary = Settings.from_environment(), _vocabulary_of(tokenizer, width)
        self.forget_grammars()

    def forget_grammars(self) -> None:
        self.grammars = GrammarCache(self.settings)

    def matcher(
        self,
        grammar: Grammar,
        stop_ids: Iterable[int] | None,
        budget: Budget | None,
        report: Callable[[Exception], None],
        after: str = "",
    ) -> RequestMatcher:
        # An id among the padded logits is never allowed, so it cannot stop anything.
        stops = sorted({each for each in stop_ids or () if 0 <= each < len(self.vocabulary)})
        stops = stops or list(self.vocabulary.eos_token_ids)
        canonical, limits = self.settings.canonical, self.settings.limits
        return RequestMatcher(
            grammar, self.vocabulary, stops, budget, report, canonical=canonical, limits=limits, after=after
        )


def _vocabulary_of(tokenizer: Any, width: int) -> Vocabulary:
    """The vocabulary, no wider than the logits, which size the bitmask.

    Servers drop no first space when they decode.
    """
    tokenizer = getattr(tokenizer, "transformers_tokenizer", tokenizer)  # vLLM wraps Mistral's in a class of its own.
    try:
        vocabulary = for_logits(Vocabulary.from_transformers(tokenizer), width)
    except ArgumentTypeError as error:  # The server chose the class, and no caller passed a wrong argument.
        raise VocabularyError(f"cannot read the server's tokenizer: {error}") from error
    if len(vocabulary) <= width:
        return vocabulary
    table = tokens_of(vocabulary).table
    names = {name: each for name, each in table.names.items() if each < width}
    return Vocabulary(
        table.tokens[:width], eos_token_ids=vocabulary.eos_token_ids, token_names=names, encode=table.encode
    )
