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
from cfgdecode.errors import ArgumentError, ArgumentTypeError, BudgetWarning, MissingExtra, TokenRejected, warn
from cfgdecode.grammar import Grammar
from cfgdecode.hosts.rows import ID_BYTES, RESCUE_SCORE, Constraint, Row
from cfgdecode.matcher import dropping_first_space
from cfgdecode.vocabulary import Vocabulary, tokens_of

try:
    import mlx.core as mx
except ModuleNotFoundError as error:
    if error.name not in ("mlx", "mlx.core"):
        raise
    raise MissingExtra("cfgdecode.hosts.mlx needs MLX: pip install mlx mlx-lm", name="mlx") from None

__all__ = ["LogitsProcessor"]

_NO_LIMIT = -1  # As mlx-lm's max_tokens.


class _Call(NamedTuple):
    """What the call stack shows of one sequence."""

    mark: object  # An object that mlx-lm made for this sequence, and drops at its end.
    max_tokens: int | None
    detokenizer: Any  # The one that makes the text, if that is `stream_generate`'s job.


@dataclass
class _Sequence:
    prompt: bytes
    row: Row
    is_shortened: bool = False
    is_cut_off: bool = False


class LogitsProcessor:
    """Lets `mlx_lm` write only sentences of `grammar`.

    The calls and batches of `mlx_lm` may share one. In a loop of your own, it follows one sequence at a time.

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
        is_wrapped = type(tokenizer).__name__ == "TokenizerWrapper"  # As `mlx_lm.load` gives it.
        stop_ids = sorted(tokenizer.eos_token_ids) if is_wrapped else None
        vocabulary = Vocabulary.from_transformers(
            vars(tokenizer)["_tokenizer"] if is_wrapped else tokenizer, eos_token_ids=stop_ids
        )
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
        ids, call = np.array(tokens, dtype=np.int64).tobytes(), _running_call()
        sequence = self._sequence_of_own_loop(ids) if call is None else self._sequence_of(call, ids)
        row = sequence.row
        row.move_to(ids[len(sequence.prompt) :])
        if row.is_off_grammar:
            raise TokenRejected("the output has a token that the grammar does not allow: put this processor last")
        bitmask = np.empty((1, -(-max(width, len(row.constraint.vocabulary)) // 32)), dtype=np.int32)
        is_narrowed = row.fill(bitmask, 0)
        masked = _masked(logits, bitmask)
        if is_narrowed and not sequence.is_shortened:
            _core.fill_unbudgeted(row.matcher, bitmask)
            sequence.is_shortened = (_masked(logits, bitmask).max() > masked.max()).item()
            if sequence.is_shortened:
                message = f"the output is being shortened to fit in {row.constraint.max_tokens} tokens"
                warn(f"{message}, so it may lack values or have made-up ones", BudgetWarning, each_time=True)
        # mlx-lm works a step ahead, so it shows the last token too. `generate` does not say why a text has ended.
        is_at_limit = call is not None and len(row.ids) // ID_BYTES == call.max_tokens
        if is_at_limit and not row.matcher.can_end and not sequence.is_cut_off:
            sequence.is_cut_off = True
            message = f"the output may not be valid: the call's max_tokens cuts it off after {len(row.ids) // ID_BYTES}"
            warn(f"{message} tokens", RuntimeWarning, each_time=True)
        return masked

    def _sequence_of(self, call: _Call, ids: bytes) -> _Sequence:
        if (sequence := self._sequences.get(call.mark)) is None:
            constraint = _as_detokenized(self._constraint, call.detokenizer)
            sequence = self._sequences[call.mark] = _Sequence(ids, Row(constraint))
        return sequence

    def _sequence_of_own_loop(self, ids: bytes) -> _Sequence:
        """The ids must go on by a token, begin the same prompt again, or be another prompt after a whole sentence."""
        if (last := self._own_loop) is not None and ids != last.prompt:
            if last.prompt + last.row.ids in (ids, ids[:-ID_BYTES]):
                return last
            may_be_a_rewind = ids.startswith(last.prompt) and last.row.ids.startswith(ids[len(last.prompt) : -ID_BYTES])
            if may_be_a_rewind or not (last.row.ids and last.row.matcher.can_end):
                raise ArgumentError(
                    "outside the generate functions of mlx-lm, a LogitsProcessor cannot tell sequences apart or go "
                    "back: make one for each sequence, or use a Matcher"
                )
        self._own_loop = _Sequence(ids, Row(self._constraint))
        return self._own_loop


def _running_call() -> _Call | None:
    frames, frame = list[FrameType](), sys._getframe().f_back
    while frame is not None:
        if frame.f_globals.get("__name__") == "mlx_lm.generate":
            frames.append(frame)
        elif frames:  # Whatever is further out is another call's.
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
    # After a lone space, the one for SentencePiece still has no text, and drops the next space too.
    lone_spaces = [each for each, text in enumerate(table.tokens) if text == b" "] if trims_sentencepiece else []
    changed = copy.copy(constraint)
    changed.start = dropping_first_space(
        constraint.grammar,
        constraint.vocabulary,
        never_first=[*table.never_first, *lone_spaces],
        max_tokens=constraint.max_tokens,
        eos_token_ids=constraint.stop_ids,
        canonical=constraint.canonical,
    )
    return changed


def _masked(logits: Any, bitmask: NDArray[np.int32]) -> Any:
    """NumPy has no bfloat16, so the logits stay in MLX."""
    bits = np.unpackbits(bitmask[0].view(np.uint8), count=logits.shape[-1], bitorder="little")
    allowed = mx.array(bits.view(np.bool_))
    masked = mx.where(allowed, logits, -mx.inf)
    return mx.where(allowed & mx.all(masked == -mx.inf), RESCUE_SCORE, masked)
