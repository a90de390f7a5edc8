"""Results, and what is raised when only some of several were had."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from cfgdecode.errors import BatchError

_INDICES_SHOWN = 8


class Outcome(NamedTuple):
    value: Any
    was_shortened: bool


def values_or_raise(outcomes: Sequence[Outcome | Exception], noun: str) -> list[Any]:
    results = [each if isinstance(each, Exception) else each.value for each in outcomes]
    errors = {index: each for index, each in enumerate(outcomes) if isinstance(each, Exception)}
    if not errors:
        return results
    first = next(iter(errors.values()))
    raise BatchError(
        f"{numbered(noun, list(errors))} of {len(results)} failed; .results has each result or exception. "
        f"The first was {type(first).__name__}: {first}",
        results,
    ) from first


def shortened_among(outcomes: Sequence[Outcome | Exception]) -> list[int]:
    return [index for index, each in enumerate(outcomes) if isinstance(each, Outcome) and each.was_shortened]


def numbered(noun: str, indices: list[int]) -> str:
    """Such as "prompts 0, 3"."""
    shown, hidden = ", ".join(map(str, indices[:_INDICES_SHOWN])), len(indices) - _INDICES_SHOWN
    return f"{noun}{'s' * (len(indices) > 1)} {shown}" + (f" and {hidden} more" if hidden > 0 else "")
