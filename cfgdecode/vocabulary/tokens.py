"""The token data that is shared by vocabularies which differ only in their end-of-sequence ids."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache, partial

from cfgdecode import _core
from cfgdecode.arguments import one_or_many, whole_number
from cfgdecode.errors import VocabularyError
from cfgdecode.frontends.characters.unicode import python_ranges
from cfgdecode.vocabulary.names import TokenNames
from cfgdecode.vocabulary.tokenizers import TokenTable

# The most recently used stop sets are kept, with all that was compiled for them. A server's clients choose them.
_STOP_SETS_KEPT = 16


class StopSet:
    """Some end-of-sequence ids. Whatever depends on them is kept for as long as this object lives.

    A stop token that has bytes changes what can be spelled. Its engine shares the index of all the tokens.
    """

    def __init__(self, whole: _core.Engine, texts: tuple[bytes | None, ...], ids: frozenset[int]) -> None:
        with_text = frozenset(each for each in ids if texts[each])
        self.ids, self.engine = ids, whole.with_stop_tokens(with_text) if with_text else whole


class Tokens:
    def __init__(self, table: TokenTable, cache_bytes: int) -> None:
        self.texts = tuple(table.tokens)
        self.names = TokenNames(table.names, self.texts)
        self.table = table._replace(tokens=self.texts, names=self.names.ids)
        self.cache_bytes, self.pool = cache_bytes, _core.Pool(cache_bytes)
        self.shortened: Tokens | None = None  # For a model that has fewer logits; see `for_logits`.
        engine = _core.Engine(self.texts, self.pool, names=self.names.ids, encode=table.encode)
        for name in "word", "digit":  # These take a millisecond, which the first grammar with \w should not wait for.
            python_ranges(name)
        self.stop_set = lru_cache(_STOP_SETS_KEPT)(partial(StopSet, engine, self.texts))

    def stop_ids(self, ids: int | Iterable[int]) -> tuple[int, ...]:
        """A caller's end-of-sequence ids, checked."""
        stop_ids = tuple(dict.fromkeys(whole_number(each, "an end-of-sequence id") for each in one_or_many(ids)))
        if not stop_ids:
            raise VocabularyError("eos_token_ids is empty, so no text could ever end")
        if max(stop_ids) >= len(self.texts):
            raise VocabularyError(f"the end-of-sequence id {max(stop_ids)} is not among the {len(self.texts)} tokens")
        return stop_ids
