"""A model's tokens as bytes, and everything that is cached for them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from cfgdecode import _core
from cfgdecode.arguments import whole_number
from cfgdecode.errors import ArgumentTypeError, VocabularyError

DEFAULT_CACHE_BYTES = 128 * 2**20
_STOP_SETS_KEPT = 4


class Vocabulary:
    """The bytes of each token id. Make one per tokenizer and share it: it holds the caches.

    `None` marks a special token, which is never text. Nor is a token in `eos_token_ids`.
    `cache_bytes` bounds the cached masks and their parts.
    """

    def __init__(
        self, tokens: Sequence[bytes | None], *, eos_token_ids: int | Iterable[int], cache_bytes: int | None = None
    ) -> None:
        if isinstance(tokens, str | bytes | dict | set) or not isinstance(tokens, Iterable):
            raise ArgumentTypeError(f"tokens must list bytes or None for each id; got {type(tokens).__name__}")
        self._tokens = tuple(tokens)
        self._eos_token_ids = self._stop_ids(eos_token_ids)
        self._cache_bytes = DEFAULT_CACHE_BYTES if cache_bytes is None else whole_number(cache_bytes, "cache_bytes")
        self._engine = self._new_engine(self._eos_token_ids)
        self._engine_stops = self._text_among(self._eos_token_ids)
        self._other_engines: dict[frozenset[int], _core.Engine] = {}

    @property
    def eos_token_ids(self) -> tuple[int, ...]:
        return self._eos_token_ids

    def __len__(self) -> int:
        return len(self._tokens)

    def __repr__(self) -> str:
        return f"<Vocabulary of {len(self):,} tokens, ending at {list(self._eos_token_ids)}>"

    def _stop_ids(self, ids: int | Iterable[int]) -> tuple[int, ...]:
        try:
            listed = list(ids)  # type: ignore[arg-type]
        except TypeError:
            listed = [ids]  # type: ignore[list-item]
        stop_ids = tuple(dict.fromkeys(whole_number(each, "an end-of-sequence id") for each in listed))
        if not stop_ids:
            raise VocabularyError("eos_token_ids is empty, so no text could ever end")
        if max(stop_ids) >= len(self):
            raise VocabularyError(f"the end-of-sequence id {max(stop_ids)} is not among the {len(self)} tokens")
        return stop_ids

    def _text_among(self, ids: Iterable[int]) -> frozenset[int]:
        return frozenset(each for each in ids if self._tokens[each])

    def _new_engine(self, stop_ids: Iterable[int]) -> _core.Engine:
        texts = list(self._tokens)
        for each in stop_ids:
            texts[each] = None
        return _core.Engine(texts, self._cache_bytes)

    def _engine_for(self, stop_ids: Iterable[int]) -> _core.Engine:
        """A stop id that has bytes changes what can be spelled, so each such set needs an engine of its own."""
        stops = self._text_among(stop_ids)
        if stops == self._engine_stops:
            return self._engine
        engine = self._other_engines.get(stops)
        if engine is None:
            if len(self._other_engines) >= _STOP_SETS_KEPT:
                self._other_engines.clear()
            engine = self._other_engines[stops] = self._new_engine(stops)
        return engine
