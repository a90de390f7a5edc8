"""Finds out whether a text ends in a loop, so that an error can say why a model never finished."""

from __future__ import annotations

from typing import NamedTuple

_CHARACTERS_SEARCHED = 16_384
# Shorter repeats, such as an indentation or "[0, 0, 0]", are common in sound text.
_LEAST_ROUNDS = 3
_LEAST_CHARACTERS = 48


class Repetition(NamedTuple):
    unit: str
    rounds: int


def final_repetition(text: str) -> Repetition | None:
    """The longest stretch at the end of `text` that is one piece written over and over, if there is one."""
    # A loop is a prefix of the reversed text that has a short period. The failure function of the
    # Knuth-Morris-Pratt search gives the period of every prefix in one pass.
    backwards = text.rstrip("\ufffd")[: -_CHARACTERS_SEARCHED - 1 : -1]
    borders, border, found = [0], 0, None
    for length, character in enumerate(backwards[1:], start=2):
        while border and character != backwards[border]:
            border = borders[border - 1]
        border += character == backwards[border]
        borders.append(border)
        period = length - border
        if length >= max(_LEAST_ROUNDS * period, _LEAST_CHARACTERS):
            found = length, period
    if found is None:
        return None
    length, period = found
    return Repetition(backwards[length - period : length][::-1], length // period)
