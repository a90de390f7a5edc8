"""Follows one sequence of tokens through a grammar, for our own loop and for every host."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile
from typing import Any

from cfgdecode import _core
from cfgdecode.decoding.closing import closing_tokens
from cfgdecode.errors import TokenRejected
from cfgdecode.grammar import Grammar
from cfgdecode.matcher import Matcher, refuse_checks, unchecked_matcher
from cfgdecode.vocabulary import Vocabulary, for_logits, tokens_of

# The score for the allowed tokens of a row in which other processors had banned them all. It is finite in every float
# type, and so low that beam search prefers any beam that broke no ban.
RESCUE_SCORE = -100.0


@dataclass(eq=False)
class Constraint:
    """A grammar under a token budget, ready to start any number of cursors. Making it raises what can be known early.

    Each sequence must begin with the ids of `prefix`. In place of the last id it may have a longer token with the same
    start (token healing), since the caller's text may end inside what the model would write as one token.
    """

    grammar: Grammar
    vocabulary: Vocabulary
    stop_ids: Sequence[int]
    max_tokens: int | None
    canonical: bool = False
    continues_prompt: bool = False  # If so, the output is decoded after its prompt, and so keeps its first space.
    prefix: tuple[int, ...] = ()
    closes_json: bool = False  # Whether the masks allow only the `closing_tokens`, where there are some.
    is_judged: bool = False  # Whether the caller runs the grammar's checks. If not, a grammar with checks is refused.
    start: Matcher = field(init=False)

    def __post_init__(self) -> None:
        table = tokens_of(self.vocabulary).table
        self.start = unchecked_matcher(
            self.grammar,
            self.vocabulary,
            never_first=table.never_first if table.drops_first_space and not self.continues_prompt else None,
            max_tokens=self.max_tokens,
            eos_token_ids=self.stop_ids,
            canonical=self.canonical,
        )
        if not self.is_judged:
            refuse_checks(self.grammar)
        if self.prefix:  # The caller's prefix need not be tokenized as a canonical mask would demand.
            _core.set_canonical(self.start, False)

    def changed(self, **changes: Any) -> Constraint:
        is_same = all(getattr(self, name) == value for name, value in changes.items())
        return self if is_same else replace(self, **changes)

    def within(self, width: int) -> Constraint:
        """This constraint for a model with `width` logits."""
        if width >= len(self.vocabulary):
            return self
        stop_ids = tuple([each for each in self.stop_ids if each < width])
        return self.changed(vocabulary=for_logits(self.vocabulary, width), stop_ids=stop_ids)

    def prefix_tokens(self, place: int) -> Sequence[int]:
        """The tokens that may stand at a place in the prefix."""
        return self._last_of_prefix if place == len(self.prefix) - 1 else self.prefix[place : place + 1]

    @cached_property
    def _last_of_prefix(self) -> list[int]:
        texts, last = tokens_of(self.vocabulary).texts, self.prefix[-1]
        if not (own := texts[last]):
            return [last]
        return [token for token, text in enumerate(texts) if text and text.startswith(own)]


class Cursor:
    """The `ids` of an output so far, and a matcher that has read as many of them as it could.

    Any token can be added. One that the mask had ruled out, such as a wrong draft's or a dead beam's, leaves the cursor
    *off the grammar*. From there on it offers only stop tokens, until that token is taken back. What follows an
    accepted stop token, such as padding, is kept in `ids` and not matched.
    """

    __slots__ = ("constraint", "ids", "matched", "matcher")

    def __init__(self, constraint: Constraint) -> None:
        self.constraint, self.matcher = constraint, constraint.start.fork()
        self.ids: list[int] = []
        self.matched = 0  # How many of the ids the matcher has accepted.

    def fork(self) -> Cursor:
        other = copy.copy(self)
        other.matcher, other.ids = self.matcher.fork(), self.ids.copy()
        return other

    @property
    def has_stopped(self) -> bool:
        return self.matched > 0 and self.ids[self.matched - 1] in self.constraint.stop_ids

    @property
    def is_off_grammar(self) -> bool:
        return self.matched < len(self.ids) and not self.has_stopped

    @property
    def can_only_end(self) -> bool:
        """Whether the text is a sentence that cannot be extended."""
        return self.matcher.can_end and _core.look_ahead(self.matcher, b"") == (b"", b"", True)

    @property
    def is_in_prefix(self) -> bool:
        return self.matched < len(self.constraint.prefix)

    # Moving

    def append(self, token: int) -> None:
        """If the matcher raises, for example past a limit, the cursor is left unchanged."""
        if self.matched == len(self.ids) and not self.has_stopped and self._may_come_next(token):
            try:
                self.matcher.accept_token(token)
            except TokenRejected:
                pass
            else:
                self._set_matched(self.matched + 1)
        self.ids.append(token)

    def truncate(self, length: int) -> None:
        if length < self.matched:
            self.matcher.rollback(self.matched - length)
            self._set_matched(length)
        del self.ids[length:]

    def move_to(self, ids: list[int]) -> None:
        """Moves to the output `ids`.

        This suits a host that shows the whole output at each step, and may take some back.
        """
        self.truncate(common_length(self.ids, ids))
        for token in ids[len(self.ids) :]:
            self.append(token)

    def _may_come_next(self, token: int) -> bool:
        if self.is_in_prefix:
            return token in self.constraint.prefix_tokens(self.matched)
        return 0 <= token < len(self.constraint.vocabulary)  # A model may have more logits than there are tokens.

    def _set_matched(self, count: int) -> None:
        self.matched = count
        if self.constraint.prefix:
            _core.set_canonical(self.matcher, self.constraint.canonical and not self.is_in_prefix)

    # What may come next

    def fill(self, bitmask: Any, row: int, *, may_close: bool = True) -> None:
        """Writes the next token's mask over a row of an int32 array. `may_close` lets `closing_tokens` narrow it."""
        if self.matched < len(self.ids):
            self.fill_with_stops(bitmask, row)
            return
        if may_close and (closing := self.closing_tokens()):
            _fill_with(closing[:1], bitmask, row)
            return
        self.matcher.fill_bitmask(bitmask, row)
        if self.is_in_prefix:
            tokens = self.constraint.prefix_tokens(self.matched)
            _fill_with([each for each in tokens if bitmask[row, each // 32] >> each % 32 & 1], bitmask, row)

    def fill_with_stops(self, bitmask: Any, row: int) -> None:
        _fill_with(self.constraint.stop_ids, bitmask, row)

    def is_narrowed(self) -> bool:
        """Whether the budget takes any token from the next mask."""
        is_open = self.matched == len(self.ids) and not self.is_in_prefix
        return is_open and _core.is_narrowed(self.matcher) and not self.closing_tokens()

    def fill_unbudgeted(self, bitmask: Any, row: int) -> None:
        """As `fill`, but the mask ignores the token budget. Call it only if `is_narrowed`."""
        _core.fill_unbudgeted(self.matcher, bitmask, row)

    def count_acceptable(self, tokens: Iterable[int]) -> int:
        """How many of the tokens would be matched in a row. Call it only after the prefix."""
        if self.matched < len(self.ids):
            return 0
        return self.matcher.count_acceptable(list(takewhile(self._may_come_next, tokens)))

    def rest_of_prefix(self) -> list[int]:
        """The tokens of the prefix that are still to come, except its last, for which the model has a choice."""
        return list(self.constraint.prefix[self.matched : -1])

    def closing_tokens(self) -> list[int]:
        if not self.constraint.closes_json or self.is_in_prefix or self.has_stopped:
            return []
        return closing_tokens(self.matcher, map(tokens_of(self.constraint.vocabulary).names.spelling, self.ids))

    def forced_tokens(self) -> list[int]:
        """The next tokens that the masks leave no choice about, so that the model need not be asked."""
        if self.is_in_prefix:
            return self.rest_of_prefix()
        if closing := self.closing_tokens():
            return closing[:1]  # `fill` allows only this token too.
        if self.constraint.canonical and (tokens := self.matcher.forced_tokens()):
            return tokens
        return [self.constraint.stop_ids[0]] if self.can_only_end else []


def common_length(first: list[int], second: list[int]) -> int:
    """The length of the longest common prefix. It bisects, since Python compares slices much faster than it loops."""
    low, high = 0, min(len(first), len(second))
    if first[:high] == second[:high]:
        return high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if first[low:middle] == second[low:middle] else (low, middle)
    return low


def _fill_with(tokens: Iterable[int], bitmask: Any, row: int) -> None:
    bitmask[row] = 0
    for each in tokens:
        bitmask[row, each // 32] |= -(2**31) if each % 32 == 31 else 1 << each % 32
