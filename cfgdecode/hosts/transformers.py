"""A logits processor for transformers' `generate` and `pipeline`."""

from __future__ import annotations

import traceback
import warnings
from collections.abc import Iterable
from typing import Any

from cfgdecode.arguments import whole_number
from cfgdecode.errors import ArgumentError, ArgumentTypeError, BudgetWarning
from cfgdecode.grammar import Grammar
from cfgdecode.hosts.extras import needs_transformers
from cfgdecode.hosts.rows import ID_BYTES, Constraint
from cfgdecode.vocabulary import Vocabulary

with needs_transformers("LogitsProcessor"):
    import torch
    import transformers

    from cfgdecode.hosts.batch_masker import BatchMasker, other_tokenizer, row_bytes

__all__ = ["LogitsProcessor"]


class LogitsProcessor(transformers.LogitsProcessor):
    """Lets `generate` write only sentences of `grammar`. It serves one call at a time.

    With `max_new_tokens`, the same as `generate` gets, every output is complete within that many tokens.
    `eos_token_ids` replaces the tokenizer's end-of-sequence id.
    `prompt_length` is the column of `input_ids` where the output starts; by default, where the call starts.
    `continues_prompt` says whether the output will be decoded after its prompt; by default, only in a `pipeline`.
    """

    supports_continuous_batching = False

    def __init__(
        self,
        grammar: Grammar,
        tokenizer: Any,
        *,
        max_new_tokens: int | None = None,
        eos_token_ids: int | Iterable[int] | None = None,
        prompt_length: int | None = None,
        continues_prompt: bool | None = None,
    ) -> None:
        if not isinstance(grammar, Grammar):
            raise ArgumentTypeError(
                f"grammar must be a Grammar, such as Grammar.from_type(T); got {type(grammar).__name__}"
            )
        if max_new_tokens is not None:
            max_new_tokens = whole_number(max_new_tokens, "max_new_tokens")
        vocabulary = Vocabulary.from_transformers(tokenizer, eos_token_ids=eos_token_ids)
        self._constraint = Constraint(
            grammar, vocabulary, vocabulary.eos_token_ids, max_new_tokens, continues_prompt=bool(continues_prompt)
        )
        self._looks_for_pipeline = continues_prompt is None and vocabulary._table.drops_first_space
        self._prompt_length = None if prompt_length is None else whole_number(prompt_length, "prompt_length")
        self.reset()

    def reset(self) -> None:
        """Takes whatever comes next as the prompt of a new call."""
        self._width: int | None = None
        self._previous: list[bytes] = []
        self._prompt_bytes = 0

    def _begin(self, prompt_bytes: int) -> None:
        self._prompt_bytes = prompt_bytes
        is_continuing = self._looks_for_pipeline and _is_inside_pipeline()
        self._masker = BatchMasker([self._constraint.continuing() if is_continuing else self._constraint])
        self._has_warned = False

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        self._check(input_ids, scores)
        rows = row_bytes(input_ids)
        if self._prompt_length is not None:
            if input_ids.shape[1] < self._prompt_length:
                return scores
            if input_ids.shape[1] == self._prompt_length or not self._previous:
                self._begin(self._prompt_length * ID_BYTES)
        elif not self._continues(rows):
            self._begin(len(rows[0]))
        self._previous = rows
        masked = self._masker.mask([row[self._prompt_bytes :] for row in rows], scores)
        if self._masker.failures:
            raise self._masker.failures.pop(0)
        if self._masker.overridden[0] and not self._has_warned:
            self._has_warned = True
            limit = self._constraint.max_tokens
            warnings.warn(f"the output is being ended early to fit in {limit} tokens", BudgetWarning, stacklevel=2)
        return masked

    def _check(self, input_ids: torch.Tensor, scores: torch.Tensor) -> None:
        if not (isinstance(input_ids, torch.Tensor) and isinstance(scores, torch.Tensor)):
            raise ArgumentTypeError("input_ids and scores must be torch tensors")
        if input_ids.ndim != 2 or scores.ndim != 2 or not 0 < input_ids.shape[0] == scores.shape[0]:
            raise ArgumentError(
                "input_ids and scores must be [rows, length] and [rows, width]; "
                f"got {list(input_ids.shape)} and {list(scores.shape)}"
            )
        if self._width is None:
            self._width = scores.shape[1]
        elif self._width != scores.shape[1]:
            raise other_tokenizer(self._width, scores.shape[1])

    def _continues(self, rows: list[bytes]) -> bool:
        """Within one call of `generate`, each row is one token past a row of the step before, or a part of one."""
        previous = self._previous
        if len(rows) != len(previous) or len(rows[0]) <= self._prompt_bytes:
            return False
        if len(rows[0]) == len(previous[0]) + ID_BYTES:
            return {row[:-ID_BYTES] for row in rows} <= set(previous)
        if rows == previous:
            return True
        # Only drafting goes back. It has a single row, and returns to a text that the grammar allowed.
        if len(rows) > 1 or not previous[0].startswith(rows[0][:-ID_BYTES]):
            return False
        row = self._masker.row_at(0, rows[0][self._prompt_bytes :])
        return row is not None and not row.is_off_grammar


def _is_inside_pipeline() -> bool:
    """The text-generation pipeline decodes prompt and output as one text, and only the call stack shows it."""
    modules = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None))
    return "transformers.pipelines.text_generation" in modules
