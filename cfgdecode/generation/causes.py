"""Makes an `Explanation` of a sequence: what the model wanted at each step, and what ruled that out."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from cfgdecode.decoding.cursor import Cursor
from cfgdecode.decoding.sequences import Sequence
from cfgdecode.generation.explanation import Cause, Explanation, Step
from cfgdecode.vocabulary import tokens_of


def explanation_of(sequence: Sequence, outcome: Any) -> Explanation:
    """`outcome` is the value, or the error that a call would raise."""
    names, decoder, steps = tokens_of(sequence.task.vocabulary).names, sequence.new_decoder(), []

    def name(token: int) -> str:
        return names.spelling(token).decode(errors="backslashreplace") or f"<[{token}]>"

    for token, odds, cause in zip(sequence.output, sequence.odds, _causes(sequence), strict=True):
        text = decoder.feed([token])
        written = name(token) if decoder.has_stopped else text
        steps.append(Step(written, token, odds.chosen, odds.allowed, name(odds.wanted), odds.of_wanted, cause))
    return Explanation(outcome, sequence.text, steps, sequence.attempts)


def _causes(sequence: Sequence) -> Iterator[Cause | None]:
    """Replays the output under looser and looser masks, to see which constraint ruled out each wanted token."""
    if (own := sequence.task.constraint) is None:
        yield from [None] * len(sequence.odds)
        return
    exact = Cursor(own.changed(max_tokens=None, canonical=False, prefix=(), closes_json=False))
    unlimited = Cursor(own.changed(max_tokens=None))
    for token, odds in zip(sequence.output, sequence.odds, strict=True):
        if odds.is_escape:
            yield "escape"
        elif odds.is_wanted_allowed:
            yield "check" if odds.has_wanted_failed else None
        elif unlimited.is_in_prefix:
            yield "prefix"
        elif not exact.count_acceptable([odds.wanted]):
            yield "grammar"
        elif unlimited.closing_tokens():
            yield "canonical"
        else:
            # Once the budget has overruled the canonical spelling, `unlimited` cannot follow.
            yield "budget" if unlimited.is_off_grammar or unlimited.count_acceptable([odds.wanted]) else "canonical"
        exact.append(token)
        unlimited.append(token)
