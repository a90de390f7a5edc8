"""A logits processor for llama-cpp-python.

That host calls a processor from C. If it raises, the exception is only printed and the token is sampled unmasked. So
this processor never raises: it ends the output, and keeps the exception for the end of its `with` block. Outside a
block, the exception is raised where the host next turns tokens into text, which a completion does at once.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator
from numbers import Integral
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from cfgdecode import _core
from cfgdecode.arguments import whole_number
from cfgdecode.decoding.cursor import Constraint, Cursor
from cfgdecode.errors import MAY_BE_MADE_UP, ArgumentError, BudgetWarning, TokenRejected, warn
from cfgdecode.grammar import Grammar
from cfgdecode.vocabulary import Vocabulary, tokens_of

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["LogitsProcessor"]

_logger = logging.getLogger("cfgdecode")
_MINUS_INFINITY_BITS = 0xFF80_0000
_SHORTENED = f"the output was shortened to fit in the token limit, {MAY_BE_MADE_UP}"

Scores = NDArray[np.float32]


class LogitsProcessor:
    """Lets a `llama_cpp.Llama` write only sentences of `grammar`. Generate inside its `with` block.

    With `max_tokens`, the same as the completion gets, every output is complete within that many tokens.
    As for the completion, None, 0 and below mean no limit.
    `canonical` is that of a `Matcher`.
    """

    def __init__(self, grammar: Grammar, llama: Any, *, max_tokens: int | None = None, canonical: bool = True) -> None:
        self._grammar, self._llama = grammar, llama
        self._vocabulary = Vocabulary.from_llama_cpp(llama)
        self._canonical = canonical if tokens_of(self._vocabulary).table.encode else False
        is_unlimited = max_tokens is None or (isinstance(max_tokens, Integral) and max_tokens <= 0)
        self._max_tokens = None if is_unlimited else whole_number(max_tokens, "max_tokens")
        self._cursor = self._new_cursor(self._max_tokens)
        self._bitmask = np.empty((1, -(-len(self._vocabulary) // 32)), dtype=np.int32)
        self._ids: bytes | None = None  # The ids of the last call.
        self._sampler: object = None
        self._is_stopping = self._is_shortened = False  # Both are about the current completion.
        self._failure: BaseException | None = None
        self._begin_block(is_open=False)

    def __enter__(self) -> Self:
        self._begin_block(is_open=True)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        failure, was_called, shortened = self._failure, self._was_called, self._shortened_in_block
        self._begin_block(is_open=False)
        if failure is not None:
            raise failure
        if kind is None and not was_called:
            raise ArgumentError(
                "the processor was never called, so nothing was constrained: pass it as logits_processor, "
                "with no logit_bias, and read a stream inside the with block"
            )
        for _completion in range(shortened if kind is None else 0):
            warn(_SHORTENED, BudgetWarning, each_time=True)

    def __iter__(self) -> Iterator[Self]:
        """Yields the processor, since the host loops over its argument, and would otherwise go on unmasked."""
        yield self

    def __call__(self, input_ids: NDArray[np.intc], scores: Scores) -> Scores:
        try:
            self._was_called = True
            self._follow(input_ids)
            if not self._is_stopping:
                return self._masked(scores)
        except BaseException as error:  # Ctrl-C too.
            self._is_stopping = True
            if not self._is_open:
                _logger.error("the output was stopped, and is not complete", exc_info=error)
                _raise_on_detokenizing(self._llama, error)
            elif self._failure is None:
                self._failure = error
        stop = np.full(len(scores), -np.inf, dtype=np.float32)
        stop[[each for each in self._vocabulary.eos_token_ids if each < len(stop)]] = 0
        return stop

    def _begin_block(self, *, is_open: bool) -> None:
        self._is_open, self._was_called, self._shortened_in_block = is_open, False, 0
        self._failure = None

    def _new_cursor(self, max_tokens: int | None) -> Cursor:
        if self._llama.draft_model is not None:
            raise ArgumentError("a Llama with a draft_model cannot be constrained: it hides which position is sampled")
        stop_ids = self._vocabulary.eos_token_ids
        return Cursor(Constraint(self._grammar, self._vocabulary, stop_ids, max_tokens, self._canonical))

    def _follow(self, input_ids: NDArray[np.intc]) -> None:
        # Each completion makes a sampler of its own. Ids alone cannot tell a step from a prompt that looks like one.
        sampler = getattr(self._llama, "_sampler", None)
        ids, before = input_ids.tobytes(), self._ids if sampler is self._sampler else None
        self._sampler, self._ids = sampler, ids
        if before is None or not ids.startswith(before):
            self._is_stopping = self._is_shortened = False
            room = self._llama.n_ctx() - len(input_ids)
            self._cursor = self._new_cursor(None if self._max_tokens is None else min(self._max_tokens, room))
        # There are several new tokens if the host skipped us, as after another processor's exception.
        elif not self._is_stopping:
            for token in input_ids[len(before) // input_ids.itemsize :].tolist():
                self._cursor.append(token)
            if self._cursor.is_off_grammar:
                raise TokenRejected(f"the token {self._cursor.ids[self._cursor.matched]} is not allowed by the grammar")

    def _masked(self, scores: Scores) -> Scores:
        if len(scores) != len(self._vocabulary):
            raise ArgumentError(
                f"the model has {len(scores):,} logits and the processor {len(self._vocabulary):,} tokens: "
                "it was made for another Llama"
            )
        self._cursor.fill(self._bitmask, 0)
        masked = _apply(scores, self._bitmask)
        if not self._is_shortened and self._cursor.is_narrowed():
            self._cursor.fill_unbudgeted(self._bitmask, 0)
            self._is_shortened = bool(_apply(scores, self._bitmask).max() > masked.max())
            if self._is_shortened and self._is_open:
                self._shortened_in_block += 1
            elif self._is_shortened:
                warn(_SHORTENED, BudgetWarning, each_time=True)
        return masked


def _raise_on_detokenizing(llama: Any, error: BaseException) -> None:
    """Makes the next `detokenize` raise. A completion calls it after its stop token, before it gives anything more."""
    own = vars(llama).get("detokenize")

    def raising(*_: Any, **__: Any) -> NoReturn:
        del llama.detokenize
        if own is not None:
            llama.detokenize = own
        raise error

    if getattr(own, "__code__", None) is not raising.__code__:  # Only the first failure is reported.
        llama.detokenize = raising


def _apply(scores: Scores, bitmask: NDArray[np.int32]) -> Scores:
    masked = np.array(scores, dtype=np.float32, order="C")  # The host's array is a strided view.
    if _core.apply_bitmask(masked[np.newaxis], bitmask, _MINUS_INFINITY_BITS):
        masked[:] = 0  # Another processor banned all that the grammar allows. The grammar wins.
        _core.apply_bitmask(masked[np.newaxis], bitmask, _MINUS_INFINITY_BITS)
    return masked
