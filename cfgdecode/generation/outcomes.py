"""Results, and the errors and warnings for outputs that failed or met their token limit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from cfgdecode.errors import BatchError, BudgetWarning, OutputCutOff, warn
from cfgdecode.generation.repetition import final_repetition

_INDICES_SHOWN = 8
_LOOP_CHARACTERS_SHOWN = 60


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


def cut_off(text: str, limit: int, *, fills_context: bool, is_free: bool) -> OutputCutOff:
    """The error for an output that had not ended after `limit` tokens."""
    message = f"the model had not finished after {_tokens(limit, fills_context)}."
    if loop := final_repetition(text):
        shown = repr(loop.unit[:_LOOP_CHARACTERS_SHOWN]) + "..." * (len(loop.unit) > _LOOP_CHARACTERS_SHOWN)
        message += (
            f" Its text ends in a loop, with {shown} {loop.rounds:,} times in a row, so more tokens may not help. "
            "Try a bound on the length of that part, a repetition_penalty, or another prompt or model."
        )
    else:
        message += f" {_way_to_more_tokens(fills_context)}"
    if is_free:
        return OutputCutOff(f'{message} With on_limit="warn", the text so far is returned.', text)
    return OutputCutOff(
        f'{message} With on_limit="warn", the output is ended validly in time, but its last values may be made up.',
        text,
    )


def warn_of_shortening(subject: str, indices: list[int], limit: int, *, fills_context: bool) -> None:
    message = (
        f"{subject} was shortened to fit in {_tokens(limit, fills_context)}, so it may lack values or have made-up "
        f"ones. {_way_to_more_tokens(fills_context)}"
    )
    warn(BudgetWarning(message, indices), each_time=True)


def _tokens(limit: int, fills_context: bool) -> str:
    return f"{limit:,} token{'s' * (limit != 1)}" + ", after which its context is full" * fills_context


def _way_to_more_tokens(fills_context: bool) -> str:
    return f"{'Shorten the prompt' if fills_context else 'Raise max_new_tokens'} to let the model finish."


def numbered(noun: str, indices: list[int]) -> str:
    """Such as "prompts 0, 3"."""
    shown, hidden = ", ".join(map(str, indices[:_INDICES_SHOWN])), len(indices) - _INDICES_SHOWN
    return f"{noun}{'s' * (len(indices) > 1)} {shown}" + (f" and {hidden} more" if hidden > 0 else "")
