"""The drafts of all the rows of one run, cut to the length that is likely to pay."""

from __future__ import annotations

import math
from array import array
from collections.abc import Sequence

import torch

from cfgdecode.errors import LimitExceeded
from cfgdecode.generation.drafts.drafter import Draft, Drafter
from cfgdecode.generation.drafts.memory import memory_of
from cfgdecode.generation.requests import Request
from cfgdecode.hosts.rows import Row
from cfgdecode.hosts.transformers.batch_masker import BatchMasker, row_bytes
from cfgdecode.vocabulary import tokens_of

# In passes of one token, as measured on a CPU: feeding a second token costs much, and each further one little.
_COST_OF_A_DRAFT = 0.45
_LEAST_CHANCE_OF_A_TOKEN = 0.3
_COST_OF_EACH_OTHER_ROW = 0.07


class BatchDrafter:
    """The `Guide` of a loop. The output starts at `column`, and ids from `width` up cannot be fed to the model."""

    def __init__(
        self,
        masker: BatchMasker,
        requests: Sequence[Request],
        column: int,
        limit: int,
        width: int,
        *,
        shows_scores: bool,
    ) -> None:
        self._masker, self._requests, self._column, self._width = masker, requests, column, width
        self._limit, self._shows_scores = limit, shows_scores
        self._drafters: dict[int, Drafter] = {}

    def needs_no_scores(self, ids: torch.Tensor, rows: Sequence[int]) -> bool:
        if self._shows_scores:
            return False
        followed = self._rows_at(ids, rows)
        try:
            return followed is not None and all(row.has_one_way() for row in followed)
        except LimitExceeded:  # The mask will meet it again, and fail that row alone.
            return False

    def drafts(self, ids: torch.Tensor, rows: Sequence[int], *, is_cheap: bool, only_forced: bool) -> list[list[int]]:
        drafts = []
        for index, row in zip(rows, self._rows_at(ids, rows) or (), strict=False):
            try:
                drafts.append(self._draft(index, row, len(ids), only_forced))
            except LimitExceeded:
                break
            if not drafts[-1].tokens:
                break
        if len(drafts) < len(rows):
            return [[] for _ in rows]
        room = self._column + self._limit - 1 - ids.shape[1]
        chances = [math.prod(each) for each in zip(*(draft.chances for draft in drafts), strict=False)][:room]
        least = min(_LEAST_CHANCE_OF_A_TOKEN + _COST_OF_EACH_OTHER_ROW * (len(ids) - 1), 0.9)
        chances = [chance for chance in chances if chance >= least]
        length = len(chances) if is_cheap or sum(chances) >= _COST_OF_A_DRAFT + 0.1 * len(chances) else 0
        return [draft.tokens[:length] for draft in drafts]

    def finish(self, sequences: Sequence[Sequence[int]]) -> None:
        """With each row's output."""
        for index, drafter in self._drafters.items():
            stop_ids, ids = self._request_of(index, len(sequences)).constraint.stop_ids, sequences[index]  # type: ignore[union-attr]
            drafter.finish(ids[: next((place for place, each in enumerate(ids) if each in stop_ids), len(ids))])

    def _request_of(self, index: int, count: int) -> Request:
        return self._requests[index * len(self._requests) // count]

    def _rows_at(self, ids: torch.Tensor, rows: Sequence[int]) -> list[Row] | None:
        """None unless each of them has a grammar, and is inside it."""
        if ids.shape[1] < self._column:
            return None
        followed = self._masker.follow(row_bytes(ids, self._column))
        found = [row for index in rows if (row := followed[index]) and not row.is_off_grammar]
        return found if len(found) == len(rows) else None

    def _draft(self, index: int, row: Row, count: int, only_forced: bool) -> Draft:
        constraint = row.constraint
        if left := row.opening_left:
            return Draft(list(constraint.opening[-left:-1]), [1.0] * (left - 1))
        if only_forced:  # Only a canonical mask makes sure that they are chosen.
            tokens = row.matcher.forced_tokens() if constraint.canonical and self._masker.has_begun else []
            return Draft(tokens, [1.0] * len(tokens))
        if index not in self._drafters:
            request = self._request_of(index, count)
            memory = memory_of(request.output.answer or constraint.grammar)
            self._drafters[index] = Drafter(memory, tokens_of(constraint.vocabulary).names, request.prompt_ids)
        self._drafters[index].read(array("q", row.ids))
        tokens, chances = self._drafters[index].draft(row.matcher)
        fed = next((place for place, token in enumerate(tokens) if token >= self._width), len(tokens))
        return Draft(tokens[:fed], chances[:fed])
