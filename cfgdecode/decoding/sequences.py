"""One output of a model as it grows: its tokens, its text, and why it ended."""

from __future__ import annotations

import traceback
from bisect import bisect_left, bisect_right
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any, NamedTuple

from cfgdecode.decoding.cursor import Constraint, Cursor
from cfgdecode.decoding.text import TextDecoder
from cfgdecode.errors import Attempt
from cfgdecode.vocabulary import Vocabulary, tokens_of


class Inputs(NamedTuple):
    """A prompt as a model takes it."""

    ids: list[int]  # The output continues these ids. For an encoder-decoder, they are only the start of its decoder.
    encoder_ids: list[int] | None = None
    media: Mapping[str, Any] | None = None  # What a processor has made of images and the like, as a batch of one.
    encoded_length: int | None = None  # How many ids the processor gave, if they have been changed since.
    chat_fields: Mapping[str, Any] | None = None  # In place of ids, for a server that is sent the messages.

    def with_ids(self, ids: list[int]) -> Inputs:
        """The same inputs with other ids, for a prompt whose end has changed."""
        return self._replace(ids=ids, encoded_length=self.encoded_length or len(self.ids))

    @property
    def length(self) -> int:
        return len(self.prompt_ids)

    @property
    def prompt_ids(self) -> list[int]:
        return self.ids if self.encoder_ids is None else self.encoder_ids


class Task(NamedTuple):
    """What one prompt asks a model to write, once or several times."""

    inputs: Inputs
    constraint: Constraint | None
    limit: int  # The most output tokens. The tokens of a prefix count, since they are written like any others.
    vocabulary: Vocabulary
    stop_ids: tuple[int, ...]
    stop_strings: tuple[str, ...]
    prompt_index: int = 0  # The index in the caller's batch, which may have prompts that did not become tasks.


class End(Enum):
    STOP_TOKEN = auto()
    CALLER = auto()  # One of the caller's stop strings or stopping criteria.
    LIMIT = auto()
    TIME = auto()
    ERROR = auto()


class Odds(NamedTuple):
    """The model's probabilities at one step, before the mask and the temperature."""

    chosen: float
    allowed: float  # The total for the tokens that the mask allowed.
    wanted: int  # The likeliest token.
    of_wanted: float
    is_wanted_allowed: bool
    is_escape: bool = False  # Whether the token is part of an escape for what the model wanted.
    has_wanted_failed: bool = False  # Whether the likeliest token was given up since it led to a failure.


class Sequence:
    """One growing output. `number` is (task, sample), which tells it from the other sequences of its call."""

    def __init__(self, task: Task, number: tuple[int, int] = (0, 0)) -> None:
        self.task, self.number = task, number
        self.ids = task.inputs.ids.copy()  # The prompt, and then the output.
        # The cursor is never given the stop token.
        self.cursor = None if task.constraint is None else Cursor(task.constraint)
        self.text = ""
        self.end: End | None = None
        self.error: Exception | None = None
        self.was_shortened = False  # Whether the budget ruled out the model's first choice, in any attempt.
        self.attempts: list[Attempt] = []  # The texts that have failed.
        # Counts of output tokens. Those from `held_from` on may yet be taken back. A stream has yielded `released`
        # tokens.
        self.held_from: int | None = None
        self.released = 0
        self.is_handed_over = False  # Whether a runtime's own loop has left the rest to our loop, which can go back.
        self.odds: list[Odds] = []  # For each token of the output, if the caller asked for an explanation.
        self.cached_tokens = self.passes = 0
        self.mask_seconds = 0.0
        # `_text_lengths` has the length of the text before each token, and after the last.
        self._decoder, self._text_lengths = self.new_decoder(), [0]

    @property
    def output(self) -> list[int]:
        return self.ids[len(self.task.inputs.ids) :]

    @property
    def length(self) -> int:
        """The length of the output, in tokens."""
        return len(self.ids) - len(self.task.inputs.ids)

    @property
    def random_key(self) -> tuple[int, int]:
        return self.task.prompt_index, self.number[1]

    @property
    def is_whole(self) -> bool:
        """Whether the output has ended as a sentence.

        At a limit, it must also be impossible to extend: 98 may be a cut-off 987.
        """
        cursor = self.cursor
        if cursor is None or self.end in (None, End.ERROR) or cursor.is_off_grammar or cursor.is_in_prefix:
            return False
        is_cut = self.end is End.TIME or (self.end is End.LIMIT and cursor.constraint.max_tokens is None)
        return cursor.can_only_end if is_cut else cursor.matcher.can_end

    def text_of(self, tokens: int) -> str:
        return self.text[: self._text_lengths[tokens]]

    def tokens_within(self, characters: int) -> int:
        """The count of leading tokens that give as many whole characters as possible, but at most `characters`."""
        count = bisect_right(self._text_lengths, characters) - 1
        return bisect_left(self._text_lengths, self._text_lengths[count])

    def bytes_of(self, token: int, index: int) -> bytes:
        """The bytes that `token` adds to the text at `index` of the output. The first token may lose its space."""
        return self._decoder.bytes_of(token, is_first=not index)

    def new_decoder(self) -> TextDecoder:
        return TextDecoder(self.task.vocabulary, self.task.stop_ids, is_constrained=self.cursor is not None)

    def append(self, token: int) -> None:
        """Adds a token, and ends the sequence if that is a stop token, completes a stop string or meets the limit."""
        is_stop = token in self.task.stop_ids
        if self.cursor is not None and not is_stop:
            self.cursor.append(token)
        self.ids.append(token)
        self.text += self._decoder.feed([token])
        self._text_lengths.append(len(self.text))
        if is_stop:
            self.finish(End.STOP_TOKEN)
        elif any(map(self._has_completed, self.task.stop_strings)):
            self.finish(End.CALLER)
        elif self.length >= self.task.limit:
            self.finish(End.LIMIT)

    def _has_completed(self, stop_string: str) -> bool:
        """Whether the last token completed a stop string.

        As in transformers, the string may begin in the prompt, or be a special token's name.
        """
        stop, spelling = stop_string.encode(errors="surrogatepass"), tokens_of(self.task.vocabulary).names.spelling
        before = b"".join(map(spelling, self.ids[-len(stop) : -1]))
        return stop in before[max(len(before) - len(stop) + 1, 0) :] + spelling(self.ids[-1])

    def truncate(self, length: int) -> None:
        """Keeps the first `length` tokens of the output. A sequence that had ended can then go on."""
        del self.ids[len(self.task.inputs.ids) + length :], self.odds[length:], self._text_lengths[length + 1 :]
        if self.cursor is not None:
            self.cursor.truncate(length)
        self._decoder, self.end, self.held_from = self.new_decoder(), None, self.released
        self.text = self._decoder.feed(self.output)

    def finish(self, end: End) -> None:
        self.end = end
        self.text += self._decoder.feed((), final=True)

    def fail(self, error: Exception) -> None:
        # The frames hold the model's activations, and other sequences need that memory.
        traceback.clear_frames(error.__traceback__)
        self.error = error
        self.finish(End.ERROR)
