"""What the model wanted at each step of an output, and how that is shown."""

from __future__ import annotations

import html
import os
import sys
from collections.abc import Sequence
from itertools import groupby
from typing import Any, Literal, NamedTuple, TextIO

from cfgdecode.errors import MAY_BE_MADE_UP, Attempt

Cause = Literal["grammar", "budget", "canonical", "prefix", "check", "escape"]
# How hard the mask pushed at a step. A cell has one of these tones, or None.
Tone = Literal["nudged", "overruled"]
Cell = tuple[str, Tone | None]

COLOURS = {"nudged": "#b26a00", "overruled": "#d32f2f"}  # Both can be read on white and on black.
_ANSI = {"nudged": "\x1b[33m", "overruled": "\x1b[1;31m"}
_LITTLE = 0.1  # With less probability left than this, the model was about to write something else.
_MOST_ROWS = 30
_HEADINGS = "step", "token", "probability", "mask left", "wanted", "probability", "ruled out by"
_LEFT_ALIGNED = 1, 4, 6


class Step(NamedTuple):
    """Probabilities are the model's own, before the mask and the temperature."""

    token: str
    token_id: int
    probability: float
    allowed_probability: float  # Of all the tokens that the mask left.
    wanted: str  # The likeliest token.
    wanted_probability: float
    ruled_out_by: Cause | None


class Explanation:
    """An output with its `steps` and failed `attempts`. Print it, or leave it last in a notebook's cell."""

    __slots__ = ("_outcome", "attempts", "steps", "text")

    def __init__(self, outcome: Any, text: str, steps: Sequence[Step], attempts: Sequence[Attempt] = ()) -> None:
        self._outcome, self.text, self.steps, self.attempts = outcome, text, list(steps), list(attempts)

    @property
    def value(self) -> Any:
        """What a call would have returned. If that would have raised, so does this."""
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome

    def __str__(self) -> str:
        return as_text(self, is_coloured=takes_colours(sys.stdout))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        def shown(text: str, tone: Tone | None) -> str:
            return f'<b style="color: {COLOURS[tone]}">{html.escape(text)}</b>' if tone else html.escape(text)

        body = "\n".join("".join(shown(*cell) for cell in line) for line in lines_of(self))
        # Without these classes, Jupyter and Colab would typeset what stands between two dollar signs.
        return f'<pre class="tex2jax_ignore mathjax_ignore" style="white-space: pre-wrap">{body}</pre>'


def takes_colours(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty() and not os.environ.get("NO_COLOR")


def as_text(explanation: Explanation, *, is_coloured: bool) -> str:
    return "\n".join(
        "".join(f"{_ANSI[tone]}{text}\x1b[0m" if tone and is_coloured else text for text, tone in line)
        for line in lines_of(explanation)
    )


def lines_of(explanation: Explanation) -> list[list[Cell]]:
    """The lines of an explanation: the tokens, a table of steps, and notes. No cell has a control character."""
    steps = explanation.steps
    tokens = [(_printable("".join(step.token for step in run)), tone) for tone, run in groupby(steps, _tone)]
    notes: list[list[Cell]] = [[(_printable(note), None)] for note in _notes(explanation)]
    return [tokens, [], *_table(steps), [], *notes]


def _tone(step: Step) -> Tone | None:
    if step.allowed_probability < _LITTLE and step.ruled_out_by not in ("canonical", "prefix", "escape"):
        return "overruled"
    return "nudged" if step.ruled_out_by else None


def _table(steps: Sequence[Step]) -> list[list[Cell]]:
    """The table of steps. For a long output, it has only the steps at which the mask left the least probability."""
    numbers = sorted(range(len(steps)), key=lambda number: steps[number].allowed_probability)
    if len(steps) > _MOST_ROWS:
        numbers = [number for number in numbers[:_MOST_ROWS] if _tone(steps[number])]
    rows: list[tuple[Sequence[str], Tone | None]] = [(_HEADINGS, None)]
    for number in sorted(numbers):
        step = steps[number]
        written = str(number), repr(step.token), _percent(step.probability), _percent(step.allowed_probability)
        wanted = repr(step.wanted), _percent(step.wanted_probability), step.ruled_out_by or ""
        rows.append(((*written, *(wanted if step.ruled_out_by else [""] * 3)), _tone(step)))
    widths = [max(len(cells[column]) for cells, _ in rows) for column in range(len(_HEADINGS))]
    layout = "  ".join(f"{{:{'<' if column in _LEFT_ALIGNED else '>'}{width}}}" for column, width in enumerate(widths))
    return [[(layout.format(*cells).rstrip(), tone)] for cells, tone in rows] if numbers else []


def _notes(explanation: Explanation) -> list[str]:
    steps, notes = explanation.steps, []
    if len(steps) > _MOST_ROWS:
        notes.append(f"Of {len(steps)} steps, at most {_MOST_ROWS} are listed: those where the mask pushed hardest.")
    overruled = [number for number, step in enumerate(steps) if _tone(step) == "overruled" and step.ruled_out_by]
    if overruled:
        step = steps[overruled[0]]
        notes.append(
            f"At step {overruled[0]} the model wanted {step.wanted!r}, which the {step.ruled_out_by} ruled out. "
            f"What was left had {_percent(step.allowed_probability)} of its probability."
        )
    else:
        notes.append(f"The grammar never left the model less than {_percent(_LITTLE)} of its probability.")
    if any(step.ruled_out_by == "budget" for step in steps):
        notes.append(f"The output was shortened to fit in the token limit, {MAY_BE_MADE_UP}.")
    if any(step.ruled_out_by == "escape" for step in steps):
        notes.append("What the model meant as text inside a string was written with an escape.")
    for number, (text, reason) in enumerate(explanation.attempts, start=1):
        notes.append(f"Attempt {number} was abandoned: {text!r}: {reason}")
    if isinstance(error := explanation._outcome, Exception):
        # An error about failed attempts lists them again after its first line.
        notes.append(f"There is no value: {str(error).splitlines()[0].rstrip(':') if explanation.attempts else error}")
    return notes


def _percent(share: float) -> str:
    return "<0.01%" if share < 1e-4 else f"{share:.2%}" if share < 0.01 else f"{share:.0%}"


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
