"""The masks of one run of transformers' `generate`, with a constraint for each of its prompts."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from cfgdecode import _core
from cfgdecode.errors import ArgumentError, DeadEnd, LimitExceeded
from cfgdecode.hosts.rows import ID_BYTES, Constraint, Row
from cfgdecode.hosts.torch_masks import loses_best, mask_scores


def row_bytes(input_ids: torch.Tensor, start: int = 0) -> list[bytes]:
    """Each row's ids from column `start` on, as `Row` takes them."""
    # A forward pass leaves the CPU's caches cold, so each torch or NumPy operation here costs some 10 µs.
    if input_ids.dtype is not torch.int64 or not input_ids.is_cpu:
        input_ids = input_ids.to("cpu", torch.int64)
    ids = input_ids.numpy()
    data, count = ids.tobytes(), len(ids)
    size = len(data) // count
    return [data[row * size + start * ID_BYTES : (row + 1) * size] for row in range(count)]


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
        self._rows: list[Row | None] = []
        self._rows_per_prompt = 1
        # For each prompt: the ids after which the budget ruled out the model's first choice.
        self.overridden: list[set[bytes]] = [set() for _ in constraints]
        # Prompts whose matcher raised. Their rows are stopped, so that the others can go on.
        self.failures: dict[int, Exception] = {}

    def _allocate(self, count: int, width: int) -> None:
        if self._shape and width != self._shape[1]:
            raise other_tokenizer(self._shape[1], width)
        fitted = {each: each.within(width) for each in self._constraints if each}
        self._rows_per_prompt = count // len(self._constraints)
        self._rows = [
            Row(fitted[each]) if each else None for each in self._constraints for _ in range(self._rows_per_prompt)
        ]
        bits = max([width, *(len(each.vocabulary) for each in fitted)])
        self._bitmask = np.full((count, -(-bits // 32)), -1, dtype=np.int32)
        self._shape = count, width

    @property
    def has_begun(self) -> bool:
        return bool(self._shape)

    def follow(self, generated: list[bytes]) -> Sequence[Row | None]:
        """Each row, moved to its ids. Before the first mask they are stand-ins, since the scores' width is unknown."""
        if not self.has_begun:
            count = len(generated) // len(self._constraints)
            return [Row(each) if each else None for each in self._constraints for _ in range(count)]
        if self._rows_per_prompt > 1:
            self._follow_beams(generated)
        for index, row in enumerate(self._rows):
            try:
                if row is not None:
                    row.move_to(generated[index])
            except (DeadEnd, LimitExceeded) as error:
                self.failures.setdefault(index // self._rows_per_prompt, error)
        return self._rows

    def mask(self, generated: list[bytes], scores: torch.Tensor, *, may_overwrite: bool = False) -> torch.Tensor:
        if scores.shape != self._shape:
            self._allocate(*scores.shape)
        if self._bans_are_finite:
            scores = scores.masked_fill(scores == torch.finfo(scores.dtype).min, -torch.inf)
        narrowed = []
        for index, row in enumerate(self.follow(generated)):
            if row is None:
                continue
            try:
                if row.fill(self._bitmask, index):
                    narrowed.append((index, row))
            except (DeadEnd, LimitExceeded) as error:
                self.failures.setdefault(index // self._rows_per_prompt, error)
                row.fill_with_stops(self._bitmask, index)
        if narrowed:
            self._note_overrides(narrowed, scores)
        return mask_scores(scores, self._bitmask, may_overwrite=may_overwrite)

    def _follow_beams(self, generated: list[bytes]) -> None:
        """A row that now continues another row starts from a copy of it, which saves a replay."""
        parents = None
        for index, row in enumerate(self._rows):
            if row is not None and not generated[index].startswith(row.ids):
                parents = parents or {(each.constraint, each.ids): each for each in self._rows if each}
                parent = parents.get((row.constraint, generated[index][:-ID_BYTES]))
                if parent is not None:
                    self._rows[index] = parent.fork()

    def _note_overrides(self, narrowed: list[tuple[int, Row]], scores: torch.Tensor) -> None:
        exact = self._bitmask.copy()
        for index, row in narrowed:
            _core.fill_unbudgeted(row.matcher, exact, index)
        verdicts = loses_best(scores, exact, self._bitmask)
        for index, row in narrowed:
            places = self.overridden[index // self._rows_per_prompt]
            # The last verdict counts: a draft model is asked before the real one.
            (places.add if verdicts[index] else places.discard)(row.ids)

    def has_spoilt_row(self, padding: int | None) -> bool:
        return any(row is not None and row.is_spoilt(padding) for row in self._rows)

    def row_at(self, prompt: int, ids: bytes) -> Row | None:
        """The state of one prompt's output after `ids`, or None for a free one."""
        row = self._rows[prompt * self._rows_per_prompt] if self._rows else None
        if row is None:
            constraint = self._constraints[prompt]
            if constraint is None:
                return None
            row = Row(constraint)
        row.move_to(ids)
        return row
