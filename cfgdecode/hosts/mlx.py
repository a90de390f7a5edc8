"""A logits processor for mlx-lm. That host shows it one sequence's ids at a time, with no identity, start or end."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from cfgdecode import _core
from cfgdecode.arguments import whole_number
from cfgdecode.errors import ArgumentError, ArgumentTypeError, BudgetWarning, MissingExtra, warn
from cfgdecode.grammar import Grammar
from cfgdecode.hosts.rows import ID_BYTES, RESCUE_SCORE, Constraint, Row
from cfgdecode.vocabulary import Vocabulary

try:
    import mlx.core as mx
except ModuleNotFoundError as error:
    if error.name not in ("mlx", "mlx.core"):
        raise
    raise MissingExtra("cfgdecode.hosts.mlx needs MLX: pip install mlx mlx-lm", name="mlx") from None

__all__ = ["LogitsProcessor"]

Value = TypeVar("Value")

_MOST_PLACES = 2**17
_MOST_ROWS = 2**10


class LogitsProcessor:
    """Lets `mlx_lm` write only sentences of `grammar`.

    Sequences may share one, unless a prompt is another prompt with more tokens after it.

    With `max_tokens`, the same as the call gets, every output is complete within that many tokens.
    `canonical` is that of a `Matcher`.
    """

    def __init__(
        self, grammar: Grammar, tokenizer: Any, max_tokens: int | None = None, *, canonical: bool = True
    ) -> None:
        if not isinstance(grammar, Grammar):
            raise ArgumentTypeError(
                f"grammar must be a Grammar, such as Grammar.from_type(T); got {type(grammar).__name__}"
            )
        is_wrapped = type(tokenizer).__name__ == "TokenizerWrapper"  # As `mlx_lm.load` gives it.
        stop_ids = sorted(tokenizer.eos_token_ids) if is_wrapped else None
        vocabulary = Vocabulary.from_transformers(
            vars(tokenizer)["_tokenizer"] if is_wrapped else tokenizer, eos_token_ids=stop_ids
        )
        budget = None if max_tokens is None else whole_number(max_tokens, "max_tokens")
        self._constraint = Constraint(grammar, vocabulary, vocabulary.eos_token_ids, budget, canonical=canonical)
        # Both go by the hash of all the ids that a call was shown.
        self._prompt_sizes: OrderedDict[int, int] = OrderedDict()
        self._rows: OrderedDict[int, Row] = OrderedDict()  # Only where a sequence has not gone on yet.

    def __call__(self, tokens: Any, logits: Any) -> Any:
        if tokens.ndim != 1 or logits.size != logits.shape[-1]:
            raise ArgumentError(
                f"tokens and logits must be [length] and [1, width]; got {tokens.shape} and {logits.shape}"
            )
        self._constraint = self._constraint.within(width := logits.shape[-1])
        row = self._row_at(np.array(tokens, dtype=np.int64).tobytes())
        bitmask = np.empty((1, -(-max(width, len(self._constraint.vocabulary)) // 32)), dtype=np.int32)
        is_narrowed = row.fill(bitmask, 0)
        masked = _masked(logits, bitmask)
        if is_narrowed:
            _core.fill_unbudgeted(row.matcher, bitmask)
            if (_masked(logits, bitmask).max() > masked.max()).item():
                warn(f"the output is being ended early to fit in {self._constraint.max_tokens} tokens", BudgetWarning)
        return masked

    def _row_at(self, ids: bytes) -> Row:
        """Ids that go on from an earlier call's, by a token that it allowed, are the same sequence's."""
        before = hash(ids[:-ID_BYTES])
        start = self._prompt_sizes.get(before, len(ids))
        row = self._rows.get(before) if start < len(ids) else None
        self._rows.pop(before, None)
        row = row or Row(self._constraint)  # A draft was taken back, or two sequences have begun alike.
        row.move_to(ids[start:])
        if row.is_off_grammar:
            start, row = len(ids), Row(self._constraint)
        _remember(self._prompt_sizes, hash(ids), start, _MOST_PLACES)
        _remember(self._rows, hash(ids), row, _MOST_ROWS)
        return row


def _remember(known: OrderedDict[int, Value], key: int, value: Value, most: int) -> None:
    known[key] = value
    known.move_to_end(key)
    if len(known) > most:
        known.popitem(last=False)


def _masked(logits: Any, bitmask: NDArray[np.int32]) -> Any:
    """NumPy has no bfloat16, so the logits stay in MLX."""
    bits = np.unpackbits(bitmask[0].view(np.uint8), count=logits.shape[-1], bitorder="little")
    allowed = mx.array(bits.view(np.bool_))
    masked = mx.where(allowed, logits, -mx.inf)
    return mx.where(allowed & mx.all(masked == -mx.inf), RESCUE_SCORE, masked)
