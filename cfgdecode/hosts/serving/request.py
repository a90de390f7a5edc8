"""One sequence's matcher, as a scheduler drives it. It catches errors, which would end the whole server."""

from __future__ import annotations

import copy
import logging
from collections.abc import Callable, Sequence, Sized
from typing import Any, NamedTuple

from cfgdecode import _core
from cfgdecode.decoding.cursor import Constraint, Cursor
from cfgdecode.decoding.prefixes import prefix_ids
from cfgdecode.errors import BudgetTooSmall, CfgdecodeError
from cfgdecode.grammar import Grammar
from cfgdecode.limits import OtherDefaults
from cfgdecode.vocabulary import Vocabulary, tokens_of

# Thinking is ended in time to leave the answer a quarter of the limit, or this many tokens if that is less.
_MOST_KEPT_FOR_ANSWER = 1024


class Budget(NamedTuple):
    """The token budget of a request that is steered to a valid end. Other requests have none."""

    max_tokens: int
    output: Sized  # The request's own, growing list. With a reasoning parser it holds tokens that we never see.
    most_drafts: int


class RequestMatcher:
    """One request's matcher.

    Where a mask cannot be made, only stop tokens are allowed, and then refused, so that only this request fails.

    Under speculation that place may lie beyond a draft that the model rejects. Then no harm is done.
    `report` is told of each failure. The output goes on from the text `after`, which is in the prompt.
    """

    def __init__(
        self,
        grammar: Grammar,
        vocabulary: Vocabulary,
        stop_ids: Sequence[int],
        budget: Budget | None,
        report: Callable[[Exception], None],
        *,
        canonical: bool = False,
        limits: OtherDefaults | None = None,
        after: str = "",
    ) -> None:
        self._grammar, self._vocabulary, self._stop_ids = grammar, vocabulary, stop_ids
        self._budget, self._canonical, self._report = budget, canonical, report
        self._limited = (limits or OtherDefaults()).call
        self._failed_at: int | None = None  # The number of tokens accepted before the last failure.
        self._narrowed_at: int | None = None  # The number of tokens before the first mask that the budget narrowed.
        self._most_thoughts: int | None = None  # The most tokens of thinking, if the budget is what bounds them.
        self._before: tuple[int, ...] = ()
        if after:
            exact = self._limited(Constraint, grammar, vocabulary, stop_ids, None, continues_prompt=True)
            self._before = self._limited(prefix_ids, after, exact)
        try:
            self._cursor = self._new_cursor(None if budget is None else budget.max_tokens)
        except BudgetTooSmall as error:
            # A text that takes all of max_tokens is complete without its stop token, such as a choice under
            # max_tokens=1.
            if budget is None or error.needed > budget.max_tokens + 1:
                raise
            self._cursor = self._new_cursor(error.needed)

    @property
    def _accepted(self) -> int:
        return len(self._cursor.ids)

    def fill_bitmask(self, bitmask: Any, batch_index: int) -> None:
        try:
            if not self._accepted and self._budget and len(self._budget.output):
                self._start_after_thinking(self._budget)
            self._limited(self._cursor.fill, bitmask, batch_index)
        except Exception as error:
            self._report(error)
            self._failed_at = self._accepted
            self._cursor.fill_with_stops(bitmask, batch_index)
        else:
            if self._failed_at == self._accepted:
                self._failed_at = None

    def accept_tokens(self, request_id: str, tokens: Sequence[int]) -> bool:
        """Accepts all of the tokens or none.

        Those after a stop token, under ignore_eos, are counted and not matched.
        """
        before = self._accepted
        try:
            if self._limited(self._accept, tokens):
                return True
        except Exception as error:
            self._report(error)
        self.rollback(self._accepted - before)
        return False

    def validate_tokens(self, tokens: Sequence[int]) -> list[int]:
        """The longest allowed prefix of some drafts, up to a stop token."""
        if self._cursor.has_stopped:
            return []
        count = next((place + 1 for place, token in enumerate(tokens) if token in self._stop_ids), len(tokens))
        try:
            return list(tokens[: self._limited(self._cursor.count_acceptable, tokens[:count])])
        except Exception as error:
            self._report(error)
            return []

    def rollback(self, num_tokens: int) -> None:
        kept = max(self._accepted - num_tokens, 0)
        self._cursor.truncate(kept)
        if self._narrowed_at is not None and self._narrowed_at >= kept:
            self._narrowed_at = None

    def is_terminated(self) -> bool:
        """Whether a stop token was accepted. A server then masks nothing, so a failure must not count as the end."""
        return self._cursor.has_stopped

    def fork(self) -> RequestMatcher:
        other = copy.copy(self)
        other._cursor = self._cursor.fork()
        return other

    def reset(self) -> None:
        self.rollback(self._accepted)
        self._failed_at = None

    # How the output ends

    def bound_thinking(self, marker_tokens: int, own_limit: int | None) -> int | None:
        """The most tokens of thinking that leave room for its markers and an answer, or `own_limit` if that is less."""
        if (budget := self._budget) is None:
            return own_limit
        answer = max(self._shortest_answer(), min(budget.max_tokens // 4, _MOST_KEPT_FOR_ANSWER))
        most = max(budget.max_tokens - marker_tokens - budget.most_drafts - answer, 0)
        if own_limit is not None and 0 <= own_limit < most:
            return own_limit
        self._most_thoughts = most
        return most

    def was_shortened(self) -> bool:
        """Whether the budget ended the thinking, or ruled out any token on the way.

        A back end sees no logits, so it cannot know whether the model would have chosen such a token.
        """
        if self._budget is not None and self._most_thoughts is not None:
            thoughts = len(self._budget.output) - self._accepted
            if thoughts >= max(self._most_thoughts, 1):
                return True
        return self._narrowed_at is not None

    def text_of(self, token: int) -> bytes:
        """What a token adds to the output. A stop token adds nothing."""
        is_text = token not in self._stop_ids and 0 <= token < len(self._vocabulary)
        return tokens_of(self._vocabulary).names.spelling(token) if is_text else b""

    def can_end_at(self, tokens_back: int, text: bytes) -> bool:
        """Whether the answer is a sentence if its last tokens are replaced by the text."""
        try:
            earlier = self.fork()
            earlier.rollback(tokens_back)
            if earlier.is_terminated():
                return True
            text = text if tokens_back <= self._accepted else b""  # The text was cut inside the thinking.
            ahead = self._limited(_core.look_ahead, earlier._cursor.matcher, text)
        except Exception as error:
            self._report(error)
            return False
        return ahead is not None and ahead[0] == b"" and ahead[2]

    def _accept(self, tokens: Sequence[int]) -> bool:
        """Accepts tokens, and records any narrowed mask.

        A server may accept drafts long after it asked for their masks.
        """
        cursor = self._cursor
        for token in tokens:
            if not cursor.has_stopped:
                if self._failed_at == len(cursor.ids):
                    return False
                if self._budget is not None and self._narrowed_at is None and cursor.is_narrowed():
                    self._narrowed_at = len(cursor.ids)
            cursor.append(token)
            if cursor.is_off_grammar:  # A refused draft is routine.
                return False
        return True

    def _shortest_answer(self) -> int:
        try:
            self._new_cursor(0)
        except BudgetTooSmall as error:
            return error.needed
        return 0

    def _new_cursor(self, max_tokens: int | None) -> Cursor:
        total = None if max_tokens is None else max_tokens + len(self._before)
        settings = self._grammar, self._vocabulary, self._stop_ids, total, self._canonical
        # Servers decode the output after its prompt.
        constraint = self._limited(Constraint, *settings, continues_prompt=True)
        if self._before:  # The client's text need not be tokenized as a canonical mask would demand.
            _core.set_canonical(constraint.start, False)
            self._limited(constraint.start.accept_tokens, self._before)
            _core.set_canonical(constraint.start, self._canonical)
        return Cursor(constraint)

    def _start_after_thinking(self, budget: Budget) -> None:
        """Gives the answer the budget that thinking left.

        The last thoughts may be drafts that are not in the output yet.
        """
        try:
            self._cursor = self._new_cursor(max(budget.max_tokens - len(budget.output) - budget.most_drafts, 0))
        # The answer is made as short as possible. If that is too long, the server reports "length".
        except BudgetTooSmall as error:
            self._cursor = self._new_cursor(error.needed)


def log_failure(logger: logging.Logger, request_id: str, error: Exception) -> None:
    trace = None if isinstance(error, CfgdecodeError) else error
    logger.error("cfgdecode cannot go on with the request %s: %s", request_id, error, exc_info=trace)
