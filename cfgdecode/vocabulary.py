"""A model's tokens as bytes, and everything that is cached for them."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from cfgdecode import _core, token_bytes
from cfgdecode.arguments import one_or_many, whole_number
from cfgdecode.errors import ArgumentTypeError, VocabularyError
from cfgdecode.limits import get_limits
from cfgdecode.token_names import TokenNames

_STOP_SETS_KEPT = 4

_remembered: WeakKeyDictionary[Any, tuple[object, Vocabulary]] = WeakKeyDictionary()
_reading = threading.Lock()
if hasattr(os, "register_at_fork"):  # The thread that holds the lock does not exist in a child.
    os.register_at_fork(after_in_child=lambda: globals().update(_reading=threading.Lock()))


class CacheInfo(NamedTuple):
    """Read its fields by name: more may be added."""

    bytes: int  # Of the caches, which `cache_bytes` bounds.
    hits: int  # Masks for a position that had been seen.
    misses: int
    drops: int  # How often the caches were emptied.
    state_bytes: int  # Of regex and parser states, which live as long as their grammars and matchers.


class Vocabulary:
    """The bytes of each token id. Make one per tokenizer and share it: it holds the caches.

    `None` marks a special token, which is never text. Nor is a token in `eos_token_ids`.
    `token_names` gives the id of each token that a grammar may name.
    `cache_bytes` bounds the cached masks and their parts.
    """

    def __init__(
        self,
        tokens: Sequence[bytes | None],
        *,
        eos_token_ids: int | Iterable[int],
        token_names: Mapping[str, int] | None = None,
        cache_bytes: int | None = None,
    ) -> None:
        if isinstance(tokens, str | bytes | dict | set) or not isinstance(tokens, Iterable):
            raise ArgumentTypeError(f"tokens must list bytes or None for each id; got {type(tokens).__name__}")
        self._tokens = tuple(tokens)
        self._eos_token_ids = self._stop_ids(eos_token_ids)
        self._names = TokenNames({} if token_names is None else token_names, self._tokens)
        self._cache_bytes = whole_number(
            get_limits().cache_bytes if cache_bytes is None else cache_bytes, "cache_bytes"
        )
        self._engine = self._new_engine(self._eos_token_ids)
        self._engine_stops = self._text_among(self._eos_token_ids)
        self._other_engines: dict[frozenset[int], _core.Engine] = {}
        self._table = token_bytes.TokenTable(self._tokens, names=self._names.ids)
        self._shortened: Vocabulary | None = None
        self._with_other_ends: dict[tuple[int, ...], Vocabulary] = {}

    @classmethod
    def from_transformers(cls, tokenizer: Any, *, eos_token_ids: int | Iterable[int] | None = None) -> Vocabulary:
        """The vocabulary of a transformers tokenizer. It is read once, and again only after tokens were added.

        `eos_token_ids` defaults to the tokenizer's end-of-sequence token, or else its separator.
        """
        revision = token_bytes.revision(tokenizer)
        own_end = tokenizer.eos_token_id
        if own_end is None:
            own_end = tokenizer.sep_token_id
        if eos_token_ids is None and own_end is None:
            raise VocabularyError("the tokenizer has no end-of-sequence token: pass eos_token_ids")
        wanted = own_end if eos_token_ids is None else one_or_many(eos_token_ids)
        known = _remembered.get(tokenizer)
        if known is None or known[0] != revision:
            with _reading:
                known = _remembered.get(tokenizer)
                if known is None or known[0] != revision:
                    table = token_bytes.read_transformers(tokenizer)
                    vocabulary = _from_table(table, wanted if own_end is None else own_end, None)
                    known = _remembered[tokenizer] = revision, vocabulary
        return known[1]._ending_at(wanted)

    @classmethod
    def from_tiktoken(cls, encoding: Any, *, eos_token_ids: int | Iterable[int]) -> Vocabulary:
        """The vocabulary of a `tiktoken.Encoding`."""
        table = token_bytes.read_tiktoken(encoding)
        return cls(table.tokens, eos_token_ids=eos_token_ids, token_names=table.names)

    @classmethod
    def from_llama_cpp(cls, llama: Any, *, eos_token_ids: int | Iterable[int] | None = None) -> Vocabulary:
        """The vocabulary of a `llama_cpp.Llama`. It is read once.

        `eos_token_ids` defaults to every token at which llama.cpp stops.
        """
        if not hasattr(llama, "n_vocab") or not hasattr(llama, "detokenize"):
            raise ArgumentTypeError(f"llama must be a llama_cpp.Llama; got {type(llama).__name__}")
        wanted = None if eos_token_ids is None else one_or_many(eos_token_ids)
        with _reading:
            if llama not in _remembered:
                table, own_ends = token_bytes.read_llama_cpp(llama)
                _remembered[llama] = own_ends, _from_table(table, own_ends or wanted or [], None)
            ends, vocabulary = _remembered[llama]
        return vocabulary._ending_at(one_or_many(ends) if wanted is None else wanted)

    @property
    def eos_token_ids(self) -> tuple[int, ...]:
        return self._eos_token_ids

    def cache_info(self) -> CacheInfo:
        """What the caches hold now, and how they have fared."""
        engines = [self._engine, *self._other_engines.values()]
        return CacheInfo(*map(sum, zip(*(engine.cache_info() for engine in dict.fromkeys(engines)), strict=True)))

    def __len__(self) -> int:
        return len(self._tokens)

    def __repr__(self) -> str:
        return f"<Vocabulary of {len(self):,} tokens, ending at {list(self._eos_token_ids)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_table, (self._table, self._eos_token_ids, self._cache_bytes)

    def _ending_at(self, ids: int | Iterable[int]) -> Vocabulary:
        """The same tokens and caches, with other end-of-sequence ids."""
        stop_ids = self._stop_ids(ids)
        if stop_ids == self._eos_token_ids:
            return self
        other = self._with_other_ends.get(stop_ids)
        if other is None:
            other = object.__new__(Vocabulary)
            vars(other).update(vars(self), _eos_token_ids=stop_ids, _shortened=None, _with_other_ends={})
            other._engine, other._engine_stops = self._engine_for(stop_ids), self._text_among(stop_ids)
            if len(self._with_other_ends) >= _STOP_SETS_KEPT:
                self._with_other_ends.clear()
            self._with_other_ends[stop_ids] = other
        return other

    def _within(self, width: int) -> Vocabulary:
        """This vocabulary for a model with `width` logits, which may lack the last added tokens."""
        lacks_a_name = width >= self._table.first_added_id and self._names.last_id >= width
        if not any(self._tokens[width:]) and not lacks_a_name:
            return self
        if width < self._table.first_added_id:
            raise VocabularyError(
                f"the model has {width:,} logits and the tokenizer {len(self):,} tokens: "
                "the model, or its assistant, was made for another tokenizer"
            )
        if self._shortened is None or len(self._shortened) != width:
            never_first = tuple(each for each in self._table.never_first if each < width)
            names = {name: each for name, each in self._table.names.items() if each < width}
            table = self._table._replace(tokens=self._tokens[:width], never_first=never_first, names=names)
            self._shortened = _from_table(table, [each for each in self._eos_token_ids if each < width], None)
        return self._shortened

    def _stop_ids(self, ids: int | Iterable[int]) -> tuple[int, ...]:
        stop_ids = tuple(dict.fromkeys(whole_number(each, "an end-of-sequence id") for each in one_or_many(ids)))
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
        return _core.Engine(texts, self._cache_bytes, names=self._names.ids)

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


def _from_table(table: token_bytes.TokenTable, stop_ids: int | Iterable[int], cache_bytes: int | None) -> Vocabulary:
    vocabulary = Vocabulary(table.tokens, eos_token_ids=stop_ids, token_names=table.names, cache_bytes=cache_bytes)
    vocabulary._table = table._replace(tokens=vocabulary._tokens)
    return vocabulary
