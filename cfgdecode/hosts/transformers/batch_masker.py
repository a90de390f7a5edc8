"""The masks of one run of transformers' `generate`, with a constraint for each of its prompts."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from cfgdecode.decoding.cursor import Constraint, Cursor
from cfgdecode.errors import ArgumentError, DeadEnd, LimitExceeded
from cfgdecode.hosts.torch_masks import loses_best, mask_scores


def other_tokenizer(first_width: int, width: int) -> ArgumentError:
    return ArgumentError(
        f"the scores were {first_width:,} wide and now are {width:,} wide: "
        "an assistant model with another tokenizer cannot be constrained"
    )


class BatchMasker:
    """Masks each row by its generated ids. A prompt's rows are adjacent; None leaves a prompt's rows free.

    `bans_are_finite` is for `remove_invalid_values`, which turns the -inf of earlier bans into the lowest float.
    """

    def __init__(self, constraints: Sequence[Constraint | None], *, bans_are_finite: bool = False) -> None:
        self._constraints, self._bans_are_finite = constraints, bans_are_finite
        self._shape: tuple[int, ...] = ()
        self.cursors: list[Cursor | None] = []  # For each row.
        self._rows_per_prompt = 1
        # For each prompt: the ids after which the budget ruled out the model's first choice.
        self.overridden: list[set[tuple[int, ...]]] = [set() for _ in constraints]
        # Prompts whose matcher raised. Their rows are stopped, so that the others can go on.
        self.failures: dict[int, Exception] = {}

    def _allocate(self, count: int, width: int) -> None:
        if self._shape and width != self._shape[1]:
            raise other_tokenizer(self._shape[1], width)
        fitted = {each: each.within(width) for each in self._constraints if each}
        self._rows_per_prompt = count // len(self._constraints)
        self.cursors = [
            Cursor(fitted[each]) if each else None for each in self._constraints for _ in range(self._rows_per_prompt)
        ]
        bits = max([width, *(len(each.vocabulary) for each in fitted)])
        self._bitmask = np.full((count, -(-bits // 32)), -1, dtype=np.int32)
        self._shape = count, width

    def mask(self, outputs: list[list[int]], scores: torch.Tensor, *, may_overwrite: bool = False) -> torch.Tensor:
        if scores.shape != self._shape:
            self._allocate(*scores.shape)
        if self._bans_are_finite:
            scores = scores.masked_fill(scores == torch.finfo(scores.dtype).min, -torch.inf)
        if self._rows_per_prompt > 1:
            self._follow_beams(outputs)
        narrowed = []
        for row, cursor in enumerate(self.cursors):
            if cursor is None:
                continue
            try:
                cursor.move_to(outputs[row])
                cursor.fill(self._bitmask, row)
                narrowed += [(row, cursor)] * cursor.is_narrowed()
            except (DeadEnd, LimitExceeded) as error:
                self.failures.setdefault(row // self._rows_per_prompt, error)
                cursor.fill_with_stops(self._bitmask, row)
        if narrowed:
            self._note_overrides(narrowed, scores)
        return mask_scores(scores, self._bitmask, may_overwrite=may_overwrite)

    def _follow_beams(self, outputs: list[list[int]]) -> None:
        """Gives a row that now continues another row a copy of that row's cursor, which saves a replay."""
        parents = None
        for row, cursor in enumerate(self.cursors):
            if cursor is not None and outputs[row][: len(cursor.ids)] != cursor.ids:
                parents = parents or {(each.constraint, *each.ids): each for each in self.cursors if each}
                if (parent := parents.get((cursor.constraint, *outputs[row][:-1]))) is not None:
                    self.cursors[row] = parent.fork()

    def _note_overrides(self, narrowed: list[tuple[int, Cursor]], scores: torch.Tensor) -> None:
        exact = self._bitmask.copy()
        for row, cursor in narrowed:
            cursor.fill_unbudgeted(exact, row)
        verdicts = loses_best(scores, exact, self._bitmask)
        for row, cursor in narrowed:
            places = self.overridden[row // self._rows_per_prompt]
            # The last verdict counts: a draft model is asked before the real one.
            (places.add if verdicts[row] else places.discard)(tuple(cursor.ids))
