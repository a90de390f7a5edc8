"""The few calls of llama.cpp's C interface that our loop needs, on the context of a `Llama`."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from cfgdecode.errors import ArgumentError

_NO_ROOM = 1  # The status of `llama_decode` when the context is full.
# Older versions of llama-cpp-python cannot ask whether a model has recurrent layers, but its settings show it.
_OF_RECURRENT_LAYERS = ".ssm.", ".wkv.", ".shortconv.", ".kda."


class Token(NamedTuple):
    id: int
    position: int
    sequence: int
    wants_logits: bool


def open_model(llama: Any) -> Any:
    """The model's pointer. It raises for a closed model, whose null pointer would crash llama.cpp."""
    if llama.model is None or llama.ctx is None:
        raise ArgumentError("the Llama has been closed")
    return llama.model


class Context:
    """A `Llama`'s context, held weakly. A *sequence* is one of the numbered rows of llama.cpp's cache."""

    def __init__(self, llama: Any) -> None:
        self._llama = weakref.ref(llama)
        self.capacity, self.width = int(llama.n_ctx()), int(llama.n_vocab())
        self.window = int(llama_cpp.llama_model_n_swa(llama.model))  # 0 unless some layers have a sliding window.
        self.is_recurrent = any(part in key for key in llama.metadata for part in _OF_RECURRENT_LAYERS)
        self.loses_earlier_tokens = self.is_recurrent or bool(self.window and not llama.context_params.swa_full)
        self.is_on_gpu = bool(llama_cpp.llama_supports_gpu_offload() and llama.model_params.n_gpu_layers)
        can_batch = llama.context_params.kv_unified and not self.is_recurrent
        self.sequences = int(llama_cpp.llama_n_seq_max(llama.ctx)) if can_batch else 1
        # llama.cpp would split a larger batch itself, and find space for all the parts before it computes the first. In
        # the cache of a sliding window that has been cut or restored, that evicts tokens which the first part still
        # needs.
        self._batch_size = int(llama_cpp.llama_n_ubatch(llama.ctx))
        self._batch = llama_cpp.llama_batch_init(self._batch_size, 0, 1)
        weakref.finalize(self, llama_cpp.llama_batch_free, self._batch)

    @property
    def llama(self) -> Any:
        """The `Llama`, or None once it is closed or garbage collected."""
        llama = self._llama()
        return None if llama is None or llama.ctx is None else llama

    @property
    def _handle(self) -> Any:
        if (llama := self.llama) is None:
            raise ArgumentError("the Llama has been closed")
        return llama.ctx

    @property
    def _memory(self) -> Any:
        return llama_cpp.llama_get_memory(self._handle)

    def decode(self, tokens: Sequence[Token]) -> NDArray[np.float32]:
        """Returns a copy of the logits that are wanted."""
        logits, filled = np.empty((sum(token.wants_logits for token in tokens), self.width), np.float32), 0
        batch, handle = self._batch, self._handle
        for start in range(0, len(tokens), self._batch_size):
            part = tokens[start : start + self._batch_size]
            batch.n_tokens = len(part)
            for index, token in enumerate(part):
                batch.token[index], batch.pos[index], batch.logits[index] = token.id, token.position, token.wants_logits
                batch.n_seq_id[index], batch.seq_id[index][0] = 1, token.sequence
            if status := llama_cpp.llama_decode(handle, batch):
                reason = "its context has no room for the tokens" if status == _NO_ROOM else f"its status is {status}"
                raise RuntimeError(f"llama.cpp could not run the model: {reason}")
            for index in [index for index, token in enumerate(part) if token.wants_logits]:
                ctypes.memmove(
                    logits[filled].ctypes.data, llama_cpp.llama_get_logits_ith(handle, index), 4 * self.width
                )
                filled += 1
        return logits

    def length(self, sequence: int) -> int:
        return int(llama_cpp.llama_memory_seq_pos_max(self._memory, sequence)) + 1

    def shortest(self, sequence: int) -> int:
        """The least length that the sequence can be cut to. A sliding window has lost the tokens that it has passed."""
        if self.is_recurrent:
            return self.length(sequence)
        first = int(llama_cpp.llama_memory_seq_pos_min(self._memory, sequence))
        return 0 if first <= 0 else min(first + (self.window or 1), self.length(sequence))

    def cut(self, sequence: int, length: int) -> bool:
        """Cuts a sequence to `length` tokens, and returns whether that worked. If not, the sequence is emptied."""
        held = self.length(sequence)
        if length == held:
            return True
        if self.shortest(sequence) <= length < held and llama_cpp.llama_memory_seq_rm(
            self._memory, sequence, length, -1
        ):
            return True
        llama_cpp.llama_memory_seq_rm(self._memory, sequence, -1, -1)
        return not length

    def copy(self, source: int, target: int) -> None:
        """Copies one sequence to another. The two share their memory."""
        self.cut(target, 0)
        llama_cpp.llama_memory_seq_cp(self._memory, source, target, -1, -1)

    def save(self, sequence: int) -> NDArray[np.uint8]:
        data = np.empty(llama_cpp.llama_state_seq_get_size(self._handle, sequence), np.uint8)
        llama_cpp.llama_state_seq_get_data(self._handle, _pointer(data), len(data), sequence)
        return data

    def restore(self, sequence: int, data: NDArray[np.uint8]) -> None:
        """Restores a sequence from saved data. If that fails, the sequence is empty."""
        self.cut(sequence, 0)
        if not llama_cpp.llama_state_seq_set_data(self._handle, _pointer(data), len(data), sequence):
            self.cut(sequence, 0)


def _pointer(data: NDArray[np.uint8]) -> Any:
    return data.ctypes.data_as(ctypes.POINTER(ctypes.c_uint8))
