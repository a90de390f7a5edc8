"""What one grammar's outputs have taught the drafter. It is bounded, and belongs to one `Generator`."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from cfgdecode.decoding.drafts.history import History
from cfgdecode.decoding.drafts.layout import Style

MAX_TEXT_BYTES = 16_384
MAX_KINDS = 1024
_PRIOR_WEIGHT = 2
_HALVED_AT = 64  # Counts are halved at this total, so that the odds follow a change of habit.


class Guess(NamedTuple):
    text: bytes
    kind: Hashable  # Guesses of one kind are taken to be right equally often.
    prior: float


class Memory:
    def __init__(self) -> None:
        self.outputs = b""  # Earlier outputs, joined, with the latest at the end.
        self.style, self.history = Style(), History()
        # For each kind of guess: how many were right, and how many were made.
        self._counts: dict[Hashable, tuple[float, float]] = {}

    def add_output(self, text: bytes) -> None:
        self.outputs = (self.outputs + text)[-MAX_TEXT_BYTES:]

    def chance(self, guess: Guess) -> float:
        right, total = self._counts.get(guess.kind, (0, 0))
        return (right + _PRIOR_WEIGHT * guess.prior) / (total + _PRIOR_WEIGHT)

    def note(self, guess: Guess, was_right: bool) -> None:
        if guess.kind in self._counts or len(self._counts) < MAX_KINDS:
            right, total = self._counts.get(guess.kind, (0, 0))
            weight = 0.5 if total >= _HALVED_AT else 1
            self._counts[guess.kind] = weight * right + was_right, weight * total + 1
