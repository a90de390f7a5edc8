"""What vocabularies share that differ only in their end-of-sequence ids."""

from __future__ import annotations

from collections.abc import Iterable

from cfgdecode import _core
from cfgdecode.arguments import one_or_many, whole_number
from cfgdecode.errors import LimitExceeded, VocabularyError
from cfgdecode.limits import get_limits
from cfgdecode.vocabulary.names import TokenNames
from cfgdecode.vocabulary.tokenizers import TokenTable

STOP_SETS_KEPT = 4
_ENGINES_ALWAYS_ALLOWED = 16  # More than are kept with no matcher open.
_ENGINE_BYTES_PER_TOKEN = 160


class Tokens:
    def __init__(self, table: TokenTable, cache_bytes: int) -> None:
        self.texts = tuple(table.tokens)
        self.names = TokenNames(table.names, self.texts)
        self.table = table._replace(tokens=self.texts, names=self.names.ids)
        self.cache_bytes, self.pool = cache_bytes, _core.Pool(cache_bytes)
        self.engines: dict[frozenset[int], _core.Engine] = {}

    def stop_ids(self, ids: int | Iterable[int]) -> tuple[int, ...]:
        """A caller's end-of-sequence ids, checked."""
        stop_ids = tuple(dict.fromkeys(whole_number(each, "an end-of-sequence id") for each in one_or_many(ids)))
        if not stop_ids:
            raise VocabularyError("eos_token_ids is empty, so no text could ever end")
        if max(stop_ids) >= len(self.texts):
            raise VocabularyError(f"the end-of-sequence id {max(stop_ids)} is not among the {len(self.texts)} tokens")
        return stop_ids

    def with_text(self, ids: Iterable[int]) -> frozenset[int]:
        return frozenset(each for each in ids if self.texts[each])

    def engine_for(self, stop_ids: Iterable[int]) -> _core.Engine:
        """A stop id that has bytes changes what can be spelled, so each such set needs an engine of its own."""
        stops = self.with_text(stop_ids)
        engine = self.engines.get(stops)
        if engine is None:
            self._check_room_for_an_engine()
            texts = list(self.texts)
            for each in stops:
                texts[each] = None
            engine = _core.Engine(texts, self.pool, names=self.names.ids, encode=self.table.encode)
            if len(self.engines) > STOP_SETS_KEPT:
                self.engines = dict([next(iter(self.engines.items()))])  # The first is the one that most matchers use.
            self.engines[stops] = engine
        return engine

    def _check_room_for_an_engine(self) -> None:
        most = max(_ENGINES_ALWAYS_ALLOWED, get_limits().state_bytes // (_ENGINE_BYTES_PER_TOKEN * len(self.texts) + 1))
        if self.pool.houses >= most:
            raise LimitExceeded(
                f"past the limit of {most} different sets of stop tokens that have text, in use at once; "
                "special tokens do not count, and the limit grows with state_bytes"
            )
