"""One output of a model as it grows: its tokens, its text, and why it ended."""

from __future__ import annotations

import traceback
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any, NamedTuple

from cfgdecode.decoding.cursor import Constraint, Cursor
from cfgdecode.decoding.text import TextDecoder
from cfgdecode.vocabulary import Vocabulary


class Inputs(NamedTuple):
    """A prompt as a model takes it."""

    ids: list[int]  # The output continues these. An encoder-decoder has only the start of its decoder here.
    encoder_ids: list[int] | None = None
    media: Mapping[str, Any] | None = None  # What a processor has made of images and the like, as a batch of one.

    @property
    def length(self) -> int:
        return len(self.ids if self.encoder_ids is None else self.encoder_ids)


class Task(NamedTuple):
    """What one prompt asks a model to write, once or several times."""

    inputs: Inputs
    constraint: Constraint | None
    limit: int  # Of output tokens. It counts those of a prefix, which are written like any others.
    vocabulary: Vocabulary
    stop_ids: tuple[int, ...]
    stop_strings: tuple[str, ...]


class End(Enum):
    STOP_TOKEN = auto()
    CALLER = auto()  # One of the caller's stop strings or stopping criteria.
    LIMIT = auto()
    TIME = auto()
    ERROR = auto()


class Odds(NamedTuple):
    """The model's probabilities at one step, before the mask and the temperature."""

    chosen: float
    allowed: float  # Of all the tokens that the mask left.
    wanted: int  # The likeliest token.
    of_wanted: float
    is_wanted_allowed: bool


class Sequence:
    """`number` tells it from the others of its call, as (prompt, sample). It picks the sequence's random numbers."""

    def __init__(self, task: Task, number: tuple[int, int] = (0, 0)) -> None:
        self.task, self.number = task, number
        self.ids = task.inputs.ids.copy()  # The prompt, and then the output.
        self.cursor = None if task.constraint is None else Cursor(task.constraint)  # It is not given the stop token.
        self.text = ""
        self.end: End | None = None
        self.error: Exception | None = None
        self.was_shortened = False  # Whether the budget has ruled out the model's first choice at some step.
        self.odds: list[Odds] = []  # For each token of the output, if the caller asked for an explanation.
        self.cached_tokens = self.passes = 0
        self.mask_seconds = 0.0
        self._decoder = self.new_decoder()

    @property
    def output(self) -> list[int]:
        return self.ids[len(self.task.inputs.ids) :]

    @property
    def length(self) -> int:
        """Of the output, in tokens."""
        return len(self.ids) - len(self.task.inputs.ids)

    def new_decoder(self) -> TextDecoder:
        return TextDecoder(self.task.vocabulary, self.task.stop_ids, is_constrained=self.cursor is not None)

    def append(self, token: int) -> None:
        """Adds a token, and ends the sequence if that is a stop token, completes a stop string or meets the limit."""
        is_stop, before = token in self.task.stop_ids, len(self.text)
        if self.cursor is not None and not is_stop:
            self.cursor.append(token)
        self.ids.append(token)
        self.text += self._decoder.feed([token])
        if is_stop:
            self.finish(End.STOP_TOKEN)
        elif any(self.text.find(each, max(before - len(each) + 1, 0)) >= 0 for each in self.task.stop_strings):
            self.finish(End.CALLER)
        elif self.length >= self.task.limit:
            self.finish(End.LIMIT)

    def finish(self, end: End) -> None:
        self.end = end
        self.text += self._decoder.feed((), final=True)

    def fail(self, error: Exception) -> None:
        # The frames hold the activations of the model, which other sequences need room for.
        traceback.clear_frames(error.__traceback__)
        self.error = error
        self.finish(End.ERROR)
