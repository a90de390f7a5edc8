"""A logits processor for mlx-lm.

That host shows a processor one sequence's ids at a time, and ids alone cannot tell the prompt `Item 12` from the prompt
`Item 1` and the output `2`. So the processor looks in the call stack for the sequence that it is being asked about.
"""

from __future__ import annotations

import copy
import sys
from dataclasses import dataclass
from types import FrameType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from cfgdecode import _core
from cfgdecode.arguments import whole_number
from cfgdecode.decoding.cursor import RESCUE_SCORE, Constraint, Cursor
from cfgdecode.errors import MAY_BE_MADE_UP, ArgumentError, ArgumentTypeError, BudgetWarning, TokenRejected, warn
from cfgdecode.extras import needs_extra
from cfgdecode.grammar import Grammar
from cfgdecode.matcher import unchecked_matcher
from cfgdecode.vocabulary import of_mlx_tokenizer, tokens_of

with needs_extra("mlx", "cfgdecode.hosts.mlx"):
    import mlx.core as mx

__all__ = ["LogitsProcessor"]

_NO_LIMIT = -1  # As mlx-lm's max_tokens.


class _Call(NamedTuple):
    """What the call stack shows of one sequence."""

    mark: object  # An object that mlx-lm made for this sequence, and drops at its end.
    max_tokens: int | None
    detokenizer: Any  # The detokenizer that makes the text, under `stream_generate`.


@dataclass
class _Sequence:
    prompt: list[int]
    cursor: Cursor
    is_shortened: bool = False
    is_cut_off: bool = False


class LogitsProcessor:
    """Lets `mlx_lm` write only sentences of `grammar`.

    Several calls and batches of `mlx_lm` may share one processor. In a loop of your own, it follows one sequence at a
    time.

    With `max_tokens`, the same as the call gets, every output is complete within that many tokens.
    As for the call, -1 means no limit.
    `canonical` is that of a `Matcher`.
    """

    def __init__(
        self, grammar: Grammar, tokenizer: Any, max_tokens: int | None = None, *, canonical: bool = True
    ) -> None:
        if not isinstance(grammar, Grammar):
            raise ArgumentTypeError(
                f"grammar must be a Grammar, such as Grammar.from_type(T); got {type(grammar).__name__}"
            )
        vocabulary = of_mlx_tokenizer(tokenizer)
        budget = None if max_tokens in (None, _NO_LIMIT) else whole_number(max_tokens, "max_tokens")
        self._constraint = Constraint(grammar, vocabulary, vocabulary.eos_token_ids, budget, canonical=canonical)
        self._sequences: WeakKeyDictionary[object, _Sequence] = WeakKeyDictionary()  # By the mark of each call.
        self._own_loop: _Sequence | None = None

    def __call__(self, tokens: Any, logits: Any) -> Any:
        if tokens.ndim != 1 or logits.size != logits.shape[-1]:
            raise ArgumentError(
                f"tokens and logits must be [length] and [1, width]; got {tokens.shape} and {logits.shape}"
            )
        self._constraint = self._constraint.within(width := logits.shape[-1])
        ids, call = tokens.tolist(), _running_call()
        sequence = self._sequence_of_own_loop(ids) if call is None else self._sequence_of(call, ids)
        cursor = sequence.cursor
        cursor.move_to(ids[len(sequence.prompt) :])
        if cursor.is_off_grammar:
            raise TokenRejected("the output has a token that the grammar does not allow: put this processor last")
        bitmask = np.empty((1, -(-max(width, len(cursor.constraint.vocabulary)) // 32)), dtype=np.int32)
        cursor.fill(bitmask, 0)
        masked = _masked(logits, bitmask)
        if not sequence.is_shortened and cursor.is_narrowed():
            cursor.fill_unbudgeted(bitmask, 0)
            sequence.is_shortened = (_masked(logits, bitmask).max() > masked.max()).item()
            if sequence.is_shortened:
                message = f"the output is being shortened to fit in {cursor.constraint.max_tokens} tokens"
                warn(f"{message}, {MAY_BE_MADE_UP}", BudgetWarning, each_time=True)
        # mlx-lm works a step ahead, so it shows the last token too. `generate` does not say why a text has ended.
        is_at_limit = call is not None and len(cursor.ids) == call.max_tokens
        if is_at_limit and not (cursor.has_stopped or cursor.can_only_end or sequence.is_cut_off):
            sequence.is_cut_off = True
            message = f"the output may not be valid or whole: the call's max_tokens cuts it off after {len(cursor.ids)}"
            warn(f"{message} tokens", RuntimeWarning, each_time=True)
        return masked

    def _sequence_of(self, call: _Call, ids: list[int]) -> _Sequence:
        if (sequence := self._sequences.get(call.mark)) is None:
            constraint = _as_detokenized(self._constraint, call.detokenizer)
            sequence = self._sequences[call.mark] = _Sequence(ids, Cursor(constraint))
        return sequence

    def _sequence_of_own_loop(self, ids: list[int]) -> _Sequence:
        """The ids must go on by a token, begin the same prompt again, or be another prompt after a whole sentence."""
        if (last := self._own_loop) is not None and ids != last.prompt:
            if last.prompt + last.cursor.ids in (ids, ids[:-1]):
                return last
            may_be_a_rewind = (
                len(ids) > len(last.prompt) and (last.prompt + last.cursor.ids)[: len(ids) - 1] == ids[:-1]
            )
            if may_be_a_rewind or not (last.cursor.ids and last.cursor.matcher.can_end):
                raise ArgumentError(
                    "outside the generate functions of mlx-lm, a LogitsProcessor cannot tell sequences apart or go "
                    "back: make one for each sequence, or use a Matcher"
                )
        self._own_loop = _Sequence(ids, Cursor(self._constraint))
        return self._own_loop


def _running_call() -> _Call | None:
    frames, frame = list[FrameType](), sys._getframe().f_back
    while frame is not None:
        if frame.f_globals.get("__name__") == "mlx_lm.generate":
            frames.append(frame)
        elif frames:  # Any frames further out belong to another call.
            break
        frame = frame.f_back
    names = {each.f_code.co_name: each.f_locals for each in reversed(frames)}
    single = names.get("generate_step") or names.get("speculative_generate_step") or {}
    if "_step" in single:
        return _Call(single["_step"], single.get("max_tokens"), names.get("stream_generate", {}).get("detokenizer"))
    batch, index = (names.get("_step", {}).get(name) for name in ("self", "e"))
    if batch is None or index is None or not hasattr(batch, "_token_context"):
        return None
    return _Call(batch._token_context[index], batch.max_tokens[index], None)


def _as_detokenized(constraint: Constraint, detokenizer: Any) -> Constraint:
    """mlx-lm's detokenizers drop a space from the start of the text, even if the tokenizer's own decoder keeps it."""
    kind, table = type(detokenizer).__name__, tokens_of(constraint.vocabulary).table
    trims_sentencepiece = kind == "SPMStreamingDetokenizer" and detokenizer.trim_space
    if (
        not (trims_sentencepiece or kind == "BPEStreamingDetokenizer")
        or _core.look_ahead(constraint.start, b" ") is None
    ):
        return constraint
    # After a lone space, the SentencePiece detokenizer still has no text, and drops the next space too.
    lone_spaces = [each for each, text in enumerate(table.tokens) if text == b" "] if trims_sentencepiece else []
    changed = copy.copy(constraint)
    changed.start = unchecked_matcher(
        constraint.grammar,
        constraint.vocabulary,
        never_first=[*table.never_first, *lone_spaces],
        max_tokens=constraint.max_tokens,
        eos_token_ids=constraint.stop_ids,
        canonical=constraint.canonical,
    )
    return changed


def _masked(logits: Any, bitmask: NDArray[np.int32]) -> Any:
    """The masked logits. NumPy has no bfloat16, so they stay in MLX."""
    bits = np.unpackbits(bitmask[0].view(np.uint8), count=logits.shape[-1], bitorder="little")
    allowed = mx.array(bits.view(np.bool_))
    masked = mx.where(allowed, logits, -mx.inf)
    return mx.where(allowed & mx.all(masked == -mx.inf), RESCUE_SCORE, masked)
