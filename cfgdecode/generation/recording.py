"""A run that notes what the model wanted at each step, and what ruled that out."""

from __future__ import annotations

import math
from array import array
from typing import Any, NamedTuple

import torch

from cfgdecode.errors import OutputError
from cfgdecode.generation.explanation import Cause, Explanation, Step
from cfgdecode.generation.options import Options
from cfgdecode.generation.requests import Request
from cfgdecode.generation.run import Run
from cfgdecode.hosts.rows import Constraint, Row
from cfgdecode.vocabulary import tokens_of


class _Choice(NamedTuple):
    token: int
    probability: float
    allowed_probability: float
    wanted: int
    wanted_probability: float
    is_wanted_allowed: bool


class RecordedRun(Run):
    """For one sequence, with no drafts. It keeps the probabilities of one step at a time."""

    def __init__(self, model: Any, options: Options, request: Request) -> None:
        super().__init__(model, options, [request])
        self._choices: list[_Choice] = []
        self._last: tuple[torch.Tensor, torch.Tensor] | None = None  # Probabilities, and which tokens were allowed.

    def is_a_processor(self) -> bool:
        return True

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        self._note(int(input_ids[0, -1]))
        probabilities = scores[0].float().softmax(-1)
        scores = super().__call__(input_ids, scores)
        if input_ids.shape[1] >= self.column:
            self._last = probabilities, scores[0] > -math.inf
        return scores

    def _note(self, token: int) -> None:
        if self._last is not None:
            (shares, allowed), self._last = self._last, None
            wanted, left = int(shares.argmax()), min(float(shares[allowed].sum()), 1.0)
            choice = token, float(shares[token]), left, wanted, float(shares[wanted]), bool(allowed[wanted])
            self._choices.append(_Choice(*choice))

    def explanation(self) -> Explanation:
        ids = self.sequences[0]
        if len(self._choices) < len(ids):
            self._note(ids[len(self._choices)])
        try:
            outcome = self.outcome(0).value
        except OutputError as error:
            outcome = error
        decoder, steps, causes = self.decoder(0), [], self._causes()
        for choice, cause in zip(self._choices, causes, strict=True):
            if decoder.has_stopped:  # On some devices, transformers takes one step too many.
                break
            text = decoder.feed([choice.token])
            token = self._name(choice.token) if decoder.has_stopped else text
            wanted = self._name(choice.wanted), choice.wanted_probability
            steps.append(Step(token, choice.token, choice.probability, choice.allowed_probability, *wanted, cause))
        return Explanation(outcome, self.decoder(0).feed(ids, final=True), steps)

    def _causes(self) -> list[Cause | None]:
        """The output is followed again under looser masks, to see which of them first lacks the wanted token."""
        own = self.requests[0].constraint
        if own is None:
            return [None] * len(self._choices)
        exact = Row(Constraint(own.grammar, own.vocabulary, own.stop_ids, None))
        unlimited = Row(own.changed(own.stop_ids, None, continues_prompt=False))
        causes: list[Cause | None] = []
        written = array("q")
        for choice in self._choices:
            if choice.is_wanted_allowed:
                causes.append(None)
            elif len(written) < len(own.opening):
                causes.append("prefix")
            elif not _allows(exact, written, choice.wanted):
                causes.append("grammar")
            else:
                # Once the budget has overruled the canonical spelling, `unlimited` cannot follow.
                is_allowed = _allows(unlimited, written, choice.wanted) or unlimited.is_off_grammar
                causes.append("budget" if is_allowed else "canonical")
            written.append(choice.token)
        return causes

    def _name(self, token: int) -> str:
        spelling = tokens_of(self.options.vocabulary).names.spelling(token)
        return spelling.decode(errors="backslashreplace") or f"<[{token}]>"


def _allows(row: Row, written: array[int], token: int) -> bool:
    row.move_to(written.tobytes())
    is_known = token < len(row.constraint.vocabulary)
    return is_known and not row.is_off_grammar and row.matcher.count_acceptable([token]) == 1
