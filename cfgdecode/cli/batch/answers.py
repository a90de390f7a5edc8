"""Has the model answer prompts, and tells a prompt's own failure from that of the model or the server.

A failed line is written as an error, and a later run skips it. That would be a loss if the server was merely down. So
after a failure that might have any cause, a prompt that is known to be harmless is sent. If the harmless prompt fails
too, the run stops. If it succeeds, the failed prompt gets a second chance, since an outage may have just ended.
"""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING, Any

from cfgdecode.cli.batch.output_lines import message_of
from cfgdecode.errors import (
    ArgumentError,
    BatchError,
    BudgetTooSmall,
    DeadEnd,
    GrammarError,
    LimitExceeded,
    OutputError,
    VocabularyError,
)

if TYPE_CHECKING:
    from cfgdecode.generation.generator import Generator
    from cfgdecode.generation.results import Result

_OF_THE_ARGUMENTS = ArgumentError, BudgetTooSmall, GrammarError, VocabularyError


class ModelUnavailable(Exception):
    """The model or the server fails whatever the prompt is."""


class Answerer:
    """Answers prompts.

    For a server, `batch_size` is None: each call has one prompt, and several threads call at once.
    """

    def __init__(
        self, generator: Generator, output_type: Any, keywords: dict[str, Any], batch_size: int | None
    ) -> None:
        self._generator, self._output_type, self._keywords = generator, output_type, keywords
        self._batch_size = batch_size
        self._harmless: Any = "Hello"

    def __call__(self, prompts: list[Any], position: int) -> list[Result[Any] | Exception]:
        """The outcome of each prompt. `position` is the index of the first in the input."""
        outcomes = self._outcomes(prompts, position)
        if failed := [index for index, outcome in enumerate(outcomes) if _may_be_general(outcome)]:
            self._check_model()
            again = self._outcomes([prompts[index] for index in failed], position + failed[0])
            if any(map(_may_be_general, again)):
                self._check_model()
            for index, outcome in zip(failed, again, strict=True):
                outcomes[index] = outcome
        return outcomes

    def _outcomes(self, prompts: list[Any], position: int) -> list[Any]:
        try:
            outcomes = self._results(prompts, self._keywords | {"seed": _seed_at(position, self._keywords["seed"])})
        except BatchError as error:
            outcomes = error.results
        except Exception as error:
            outcomes = [error] * len(prompts)
        for prompt, outcome in zip(prompts, outcomes, strict=True):
            if not isinstance(outcome, Exception):
                self._harmless = prompt
        return outcomes

    def _results(self, prompts: list[Any], keywords: dict[str, Any]) -> list[Any]:
        if self._batch_size is None:
            return [self._generator.run(prompt, self._output_type, **keywords) for prompt in prompts]
        return self._generator.batch(
            prompts, self._output_type, batch_size=self._batch_size, results=True, progress=False, **keywords
        )

    def _check_model(self) -> None:
        (outcome,) = self._outcomes([self._harmless], 0)
        if isinstance(outcome, _OF_THE_ARGUMENTS):
            raise outcome
        if _may_be_general(outcome):
            raise ModelUnavailable(message_of(outcome)) from outcome


def _may_be_general(outcome: object) -> bool:
    """Whether the outcome is a failure that every prompt might meet."""
    if type(outcome) is OutputError:
        # An error from a check or a validator has a cause. Without one, a server has not enforced the grammar.
        return outcome.__cause__ is None
    return isinstance(outcome, Exception) and not isinstance(outcome, OutputError | DeadEnd | LimitExceeded)


def _seed_at(position: int, seed: int | None) -> int | None:
    """A seed for each position. With one seed for all, a prompt that comes twice could get the same sample twice."""
    if seed is None:
        return None
    return int.from_bytes(hashlib.sha256(f"{seed} {position}".encode()).digest()[:7], "little")
