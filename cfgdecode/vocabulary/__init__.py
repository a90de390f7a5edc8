"""A model's tokens as bytes, and everything that is cached for them."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from cfgdecode.arguments import one_or_many, whole_number
from cfgdecode.errors import ArgumentTypeError, VocabularyError
from cfgdecode.limits import get_limits
from cfgdecode.vocabulary import tokenizers
from cfgdecode.vocabulary.tokens import StopSet, Tokens

_remembered: WeakKeyDictionary[Any, tuple[object, Vocabulary]] = WeakKeyDictionary()
_reading = threading.Lock()
if hasattr(os, "register_at_fork"):  # The thread that holds the lock does not exist in a child.
    os.register_at_fork(after_in_child=lambda: globals().update(_reading=threading.Lock()))


class CacheInfo(NamedTuple):
    """The size and the use of a vocabulary's caches. Read the fields by name, since more may be added."""

    bytes: int  # The size of the caches, which `cache_bytes` bounds.
    hits: int  # Masks for a position that had been seen.
    misses: int
    drops: int  # How often the caches were emptied.
    state_bytes: int  # The size of the regex and parser states, which live as long as their grammars and matchers.


class Vocabulary:
    """The bytes of each token id. Make one per tokenizer and share it: it holds the caches.

    `None` marks a special token, which is never text. Nor is a token in `eos_token_ids`.
    `token_names` gives the id of each token that a grammar may name.
    `cache_bytes` bounds the cached masks and their parts.
    `encode` gives the tokenizer's own ids for a text. Only forced tokens need it.
    """

    def __init__(
        self,
        tokens: Sequence[bytes | None],
        *,
        eos_token_ids: int | Iterable[int],
        token_names: Mapping[str, int] | None = None,
        cache_bytes: int | None = None,
        encode: Callable[[str], Sequence[int]] | None = None,
    ) -> None:
        if isinstance(tokens, str | bytes | dict | set) or not isinstance(tokens, Iterable):
            raise ArgumentTypeError(f"tokens must list bytes or None for each id; got {type(tokens).__name__}")
        if encode is not None and not callable(encode):
            raise ArgumentTypeError(f"encode must be a function from a str to ids; got {type(encode).__name__}")
        table = tokenizers.TokenTable(tuple(tokens), names={} if token_names is None else token_names, encode=encode)
        self._begin(_tokens_in(table, cache_bytes), eos_token_ids)

    def _begin(self, tokens: Tokens, eos_token_ids: int | Iterable[int]) -> None:
        self._tokens = tokens
        self._eos_token_ids = tokens.stop_ids(eos_token_ids)
        self._stop_set = tokens.stop_set(frozenset(self._eos_token_ids))

    @classmethod
    def from_transformers(cls, tokenizer: Any, *, eos_token_ids: int | Iterable[int] | None = None) -> Vocabulary:
        """The vocabulary of a transformers tokenizer. It is read once, and again only after tokens were added.

        `eos_token_ids` defaults to the tokenizer's end-of-sequence token, or else its separator.
        """
        revision, own_end = tokenizers.revision(tokenizer), tokenizers.end_id(tokenizer)
        wanted = own_end if eos_token_ids is None else one_or_many(eos_token_ids)
        if wanted is None:
            raise VocabularyError("the tokenizer has no end-of-sequence token: pass eos_token_ids")
        known = _remembered.get(tokenizer)
        if known is None or known[0] != revision:
            with _reading:
                known = _remembered.get(tokenizer)
                if known is None or known[0] != revision:
                    table = tokenizers.read_transformers(tokenizer)
                    vocabulary = _from_table(table, wanted if own_end is None else own_end, None)
                    known = _remembered[tokenizer] = revision, vocabulary
        return known[1]._ending_at(wanted)

    @classmethod
    def from_tiktoken(cls, encoding: Any, *, eos_token_ids: int | Iterable[int]) -> Vocabulary:
        """The vocabulary of a `tiktoken.Encoding`."""
        table = tokenizers.read_tiktoken(encoding)
        return cls(table.tokens, eos_token_ids=eos_token_ids, token_names=table.names, encode=table.encode)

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
                table, own_ends = tokenizers.read_llama_cpp(llama)
                _remembered[llama] = own_ends, _from_table(table, own_ends or wanted or [], None)
            ends, vocabulary = _remembered[llama]
        return vocabulary._ending_at(one_or_many(ends) if wanted is None else wanted)

    @property
    def eos_token_ids(self) -> tuple[int, ...]:
        return self._eos_token_ids

    def cache_info(self) -> CacheInfo:
        """What the caches hold now, and how they have fared."""
        return CacheInfo(*self._tokens.pool.cache_info())

    def __len__(self) -> int:
        return len(self._tokens.texts)

    def __repr__(self) -> str:
        return f"<Vocabulary of {len(self):,} tokens, ending at {list(self._eos_token_ids)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_table, (self._tokens.table, self._eos_token_ids, self._tokens.cache_bytes)

    def _ending_at(self, ids: int | Iterable[int]) -> Vocabulary:
        """The same tokens and caches, with other end-of-sequence ids."""
        stop_ids = self._tokens.stop_ids(ids)
        return self if stop_ids == self._eos_token_ids else _from_tokens(self._tokens, stop_ids)


# For the rest of the package. They are functions, since every method of a Vocabulary is public.


def tokens_of(vocabulary: Vocabulary) -> Tokens:
    return vocabulary._tokens


def stop_set_of(vocabulary: Vocabulary, eos_token_ids: int | Iterable[int] | None) -> StopSet:
    """The stop set for a matcher, whose `eos_token_ids` may replace the vocabulary's."""
    tokens, own = vocabulary._tokens, vocabulary._stop_set
    ids = own.ids if eos_token_ids is None else frozenset(tokens.stop_ids(eos_token_ids))
    return own if ids == own.ids else tokens.stop_set(ids)


def of_mlx_tokenizer(tokenizer: Any) -> Vocabulary:
    """mlx-lm wraps a transformers tokenizer, and keeps the model's stop tokens in the wrapper."""
    if type(tokenizer).__name__ != "TokenizerWrapper":
        return Vocabulary.from_transformers(tokenizer)
    return Vocabulary.from_transformers(vars(tokenizer)["_tokenizer"], eos_token_ids=sorted(tokenizer.eos_token_ids))


def of_gguf_model(llama: Any) -> Vocabulary:
    """The vocabulary for our own loop, which decodes text itself. `from_llama_cpp` matches the Llama's completions."""
    return _from_table(*tokenizers.read_gguf(llama), None)


def for_logits(vocabulary: Vocabulary, width: int) -> Vocabulary:
    """The vocabulary for a model with `width` logits, which may lack the last added tokens."""
    tokens, table = vocabulary._tokens, vocabulary._tokens.table
    lacks_a_name = width >= table.first_added_id and tokens.names.last_id >= width
    if not any(table.tokens[width:]) and not lacks_a_name:
        return vocabulary
    if width < table.first_added_id:
        raise VocabularyError(
            f"the model has {width:,} logits and the tokenizer {len(vocabulary):,} tokens: "
            "the model, or its assistant, was made for another tokenizer"
        )
    shortened = tokens.shortened
    if shortened is None or len(shortened.texts) != width:
        never_first = tuple(each for each in table.never_first if each < width)
        names = {name: each for name, each in table.names.items() if each < width}
        table = table._replace(tokens=table.tokens[:width], never_first=never_first, names=names)
        shortened = tokens.shortened = _tokens_in(table, None)
    return _from_tokens(shortened, [each for each in vocabulary.eos_token_ids if each < width])


def _tokens_in(table: tokenizers.TokenTable, cache_bytes: int | None) -> Tokens:
    return Tokens(table, whole_number(get_limits().cache_bytes if cache_bytes is None else cache_bytes, "cache_bytes"))


def _from_tokens(tokens: Tokens, stop_ids: int | Iterable[int]) -> Vocabulary:
    vocabulary = Vocabulary.__new__(Vocabulary)
    vocabulary._begin(tokens, stop_ids)
    return vocabulary


def _from_table(table: tokenizers.TokenTable, stop_ids: int | Iterable[int], cache_bytes: int | None) -> Vocabulary:
    return _from_tokens(_tokens_in(table, cache_bytes), stop_ids)
