"""Follows the rows of a host that shows token ids and nothing else: no row identity, no start and no end.

A row's ids are kept as the bytes of int64s, so that comparing and hashing them takes no Python loop.
"""

from __future__ import annotations

import copy
from array import array
from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from cfgdecode import _core
from cfgdecode.errors import ArgumentError, TokenRejected
from cfgdecode.grammar import Grammar
from cfgdecode.matcher import Matcher, dropping_first_space
from cfgdecode.vocabulary import Vocabulary, for_logits, tokens_of

ID_BYTES = 8
# For the allowed tokens of a row in which other processors had banned them all. It is finite in every float
# type, and so low that beam search prefers any beam that broke no ban.
RESCUE_SCORE = -100.0


class Constraint:
    """A grammar under a token budget, ready to start any number of rows. Making it raises what can be known early.

    Each row must begin with the ids of `opening`. In place of the last it may have a longer token that begins alike,
    since the text may end inside what the model would write as one.
    """

    def __init__(
        self,
        grammar: Grammar,
        vocabulary: Vocabulary,
        stop_ids: Sequence[int],
        max_tokens: int | None,
        *,
        canonical: bool = False,
        continues_prompt: bool = False,
        opening: tuple[int, ...] = (),
    ) -> None:
        self.grammar, self.vocabulary, self.stop_ids, self.max_tokens = grammar, vocabulary, stop_ids, max_tokens
        self.canonical, self.continues_prompt, self.opening = canonical, continues_prompt, opening
        table = tokens_of(vocabulary).table
        start: Callable[..., Matcher] = Matcher
        if table.drops_first_space and not continues_prompt:
            start = partial(dropping_first_space, never_first=table.never_first)
        self.start = start(grammar, vocabulary, max_tokens=max_tokens, eos_token_ids=stop_ids, canonical=canonical)
        if opening:
            _core.set_canonical(self.start, False)

    def opening_tokens(self, place: int) -> Sequence[int]:
        """Those that may stand at a place in the opening."""
        return self._last_of_opening if place == len(self.opening) - 1 else self.opening[place : place + 1]

    @cached_property
    def _last_of_opening(self) -> list[int]:
        texts, last = tokens_of(self.vocabulary).texts, self.opening[-1]
        if not (own := texts[last]):
            return [last]
        return [token for token, text in enumerate(texts) if text and text.startswith(own)]

    def changed(self, stop_ids: Sequence[int], max_tokens: int | None, *, continues_prompt: bool) -> Constraint:
        """The same grammar and vocabulary, under these settings."""
        if (stop_ids, max_tokens, continues_prompt) == (self.stop_ids, self.max_tokens, self.continues_prompt):
            return self
        return Constraint(
            self.grammar,
            self.vocabulary,
            stop_ids,
            max_tokens,
            canonical=self.canonical,
            continues_prompt=continues_prompt,
            opening=self.opening,
        )

    def within(self, width: int) -> Constraint:
        """This constraint for a model with `width` logits."""
        if width >= len(self.vocabulary):
            return self
        vocabulary = for_logits(self.vocabulary, width)
        stop_ids = [each for each in self.stop_ids if each < width]
        return Constraint(
            self.grammar,
            vocabulary,
            stop_ids,
            self.max_tokens,
            canonical=self.canonical,
            continues_prompt=self.continues_prompt,
            opening=self.opening,
        )


class Row:
    """A matcher that can be moved to any generated ids.

    Ids are matched up to the first that is refused: padding after the end, a dead beam's, or a bad draft's.
    From there on the row is offered the stop ids only.
    """

    __slots__ = ("_accepted", "constraint", "ids", "matcher")

    def __init__(self, constraint: Constraint) -> None:
        self.constraint = constraint
        self.matcher = constraint.start.fork()
        self.ids = b""
        self._accepted = 0  # The bytes of `ids` that the matcher has taken.

    def fork(self) -> Row:
        other = copy.copy(self)
        other.matcher = self.matcher.fork()
        return other

    @property
    def is_off_grammar(self) -> bool:
        return self._accepted < len(self.ids) and not self.matcher.is_finished

    def is_spoilt(self, padding: int | None) -> bool:
        """Whether the ids have left the grammar for good. Padding after a whole sentence does no harm."""
        if not self.is_off_grammar:
            return False
        return not self.matcher.can_end or array("q", self.ids[self._accepted :])[0] != padding

    def move_to(self, ids: bytes) -> None:
        if not ids.startswith(self.ids):
            self._rewind(_shared_bytes(ids, self.ids))
        is_following, self.ids = self._accepted == len(self.ids), ids
        if is_following:
            try:
                for token in array("q", ids[self._accepted :]):
                    if self.opening_left and token not in self.constraint.opening_tokens(self._accepted // ID_BYTES):
                        break
                    self.matcher.accept_token(token)
                    self._set_accepted(self._accepted + ID_BYTES)
            except (TokenRejected, ArgumentError):  # The second is for an id among the padded logits.
                pass

    def _rewind(self, kept: int) -> None:
        if kept < self._accepted:
            self.matcher.rollback((self._accepted - kept) // ID_BYTES)
            self._set_accepted(kept)
        self.ids = self.ids[:kept]

    def _set_accepted(self, size: int) -> None:
        self._accepted = size
        if self.constraint.opening:
            _core.set_canonical(self.matcher, self.constraint.canonical and not self.opening_left)

    @property
    def opening_left(self) -> int:
        """How many of the opening's tokens are still to come."""
        return max(len(self.constraint.opening) - self._accepted // ID_BYTES, 0)

    def fill(self, bitmask: NDArray[np.int32], index: int) -> bool:
        """Writes the mask of the next token, and says whether the budget narrowed it."""
        if self._accepted < len(self.ids):
            self.fill_with_stops(bitmask, index)
            return False
        self.matcher.fill_bitmask(bitmask, index)
        if self.opening_left:
            allowed = bitmask[index].copy()
            _fill_with(self.constraint.opening_tokens(self._accepted // ID_BYTES), bitmask[index])
            bitmask[index] &= allowed
            return False
        return _core.is_narrowed(self.matcher)

    def has_one_way(self) -> bool:
        """Whether the grammar leaves one token, or only the end, whatever the budget."""
        if left := self.opening_left:
            return left > 1
        if self.constraint.canonical and self.matcher.forced_tokens():
            return True
        return _core.look_ahead(self.matcher, b"") == (b"", b"", True)

    def fill_with_stops(self, bitmask: NDArray[np.int32], index: int) -> None:
        _fill_with(self.constraint.stop_ids, bitmask[index])


def _fill_with(tokens: Sequence[int], words: NDArray[np.int32]) -> None:
    words[:] = 0
    octets = words.view(np.uint8)
    for each in tokens:
        octets[each // 8] |= 1 << each % 8


def _shared_bytes(first: bytes, second: bytes) -> int:
    count = min(len(first), len(second)) // ID_BYTES
    differences = np.flatnonzero(np.frombuffer(first, np.int64, count) != np.frombuffer(second, np.int64, count))
    return ID_BYTES * (int(differences[0]) if differences.size else count)
