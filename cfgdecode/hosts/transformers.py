"""A logits processor for transformers' `generate` and `pipeline`."""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Iterable
from typing import Any

from cfgdecode.arguments import whole_number
from cfgdecode.errors import ArgumentError, ArgumentTypeError, BudgetWarning
from cfgdecode.grammar import Grammar
from cfgdecode.hosts.call_stack import is_inside_pipeline, mark_of_this_call
from cfgdecode.hosts.extras import needs_transformers
from cfgdecode.hosts.rows import ID_BYTES, Constraint
from cfgdecode.vocabulary import Vocabulary

with needs_transformers("LogitsProcessor"):
    import torch
    import transformers

    from cfgdecode.hosts.batch_masker import BatchMasker, other_tokenizer, row_bytes

__all__ = ["LogitsProcessor"]


class LogitsProcessor(transformers.LogitsProcessor):
    """Lets `generate` write only sentences of `grammar`.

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
        self._calls: dict[int, _Call] = {}  # By the id of the mark of each `generate` that is running.
        self._own_loop: _Call | None = None

    def reset(self) -> None:
        """In a decoding loop of your own, takes whatever comes next as a new prompt."""
        self._own_loop = None

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        _check(input_ids, scores)
        if self._prompt_length is not None and input_ids.shape[1] < self._prompt_length:
            return scores
        rows = row_bytes(input_ids)
        call = self._call_of(rows, scores.shape[1])
        masked = call.masker.mask([row[call.prompt_bytes :] for row in rows], scores)
        if call.masker.failures:
            raise call.masker.failures.pop(0)
        if call.masker.overridden[0] and not call.has_warned:
            call.has_warned = True
            limit = self._constraint.max_tokens
            warnings.warn(f"the output is being ended early to fit in {limit} tokens", BudgetWarning, stacklevel=2)
        return masked

    def _call_of(self, rows: list[bytes], width: int) -> _Call:
        mark = mark_of_this_call()
        call = self._own_loop if mark is None else self._calls.get(id(mark))
        if call is not None and call.width != width:
            raise other_tokenizer(call.width, width)
        if mark is not None:
            if call is None:
                call = self._calls[id(mark)] = self._new_call(rows, width)
                weakref.finalize(mark, self._calls.pop, id(mark), None)
            return call
        if self._prompt_length is not None:
            is_step = len(rows[0]) > self._prompt_length * ID_BYTES
        else:
            is_step = call is not None and call.is_continued_by(rows)
        if call is None or not is_step:
            call = self._own_loop = self._new_call(rows, width)
        call.previous = rows
        return call

    def _new_call(self, rows: list[bytes], width: int) -> _Call:
        is_continuing = self._looks_for_pipeline and is_inside_pipeline()
        prompt_bytes = len(rows[0]) if self._prompt_length is None else self._prompt_length * ID_BYTES
        return _Call(self._constraint.continuing() if is_continuing else self._constraint, prompt_bytes, width)


class _Call:
    """One generation, from its prompts to its last token."""

    def __init__(self, constraint: Constraint, prompt_bytes: int, width: int) -> None:
        self.masker = BatchMasker([constraint])
        self.prompt_bytes, self.width = prompt_bytes, width
        self.previous: list[bytes] = []
        self.has_warned = False

    def is_continued_by(self, rows: list[bytes]) -> bool:
        """Within one generation, each row is one token past a row of the step before, or a part of one."""
        previous = self.previous
        if len(rows) != len(previous) or len(rows[0]) <= self.prompt_bytes:
            return False
        if len(rows[0]) == len(previous[0]) + ID_BYTES:
            return {row[:-ID_BYTES] for row in rows} <= set(previous)
        if rows == previous:
            return True
        # Only drafting goes back. It has a single row, and returns to a text that the grammar allowed.
        if len(rows) > 1 or not previous[0].startswith(rows[0][:-ID_BYTES]):
            return False
        row = self.masker.row_at(0, rows[0][self.prompt_bytes :])
        return row is not None and not row.is_off_grammar


def _check(input_ids: torch.Tensor, scores: torch.Tensor) -> None:
    if not (isinstance(input_ids, torch.Tensor) and isinstance(scores, torch.Tensor)):
        raise ArgumentTypeError("input_ids and scores must be torch tensors")
    if input_ids.ndim != 2 or scores.ndim != 2 or not 0 < input_ids.shape[0] == scores.shape[0]:
        raise ArgumentError(
            "input_ids and scores must be [rows, length] and [rows, width]; "
            f"got {list(input_ids.shape)} and {list(scores.shape)}"
        )
