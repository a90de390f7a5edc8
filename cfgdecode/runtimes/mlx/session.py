"""A session in which each state has an mlx-lm prompt cache. Copies are cheap, since MLX copies only on a write."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import Any

import mlx.core as mx
from mlx_lm.models import cache as caches

from cfgdecode.runtimes.sessions import Piece, Row, Session, State

_MOST_ROWS = 64
# What each token of a pass costs after the first, in passes of one token.
_COST_OF_A_TOKEN_ON_GPU, _COST_OF_A_TOKEN_ON_CPU = 0.15, 0.8


class _State(State):
    layers: list[Any]  # It is empty while the state is part of a batch.


class _Batch:
    """States that share passes. A batch is kept while they do, since joining and splitting them copies their caches."""

    def __init__(self, states: list[_State]) -> None:
        # The tokens fed for each state, including padding and drafts.
        self.lengths = {state: len(state.ids) for state in states}
        self.layers = [caches.BatchKVCache.merge(each) for each in zip(*[x.layers for x in states], strict=True)]

    def layers_of(self, state: _State) -> list[Any]:
        layers = [layer.extract(list(self.lengths).index(state)) for layer in self.layers]
        caches.trim_prompt_cache(layers, self.lengths[state] - len(state.ids))
        mx.eval([layer.state for layer in layers])
        return layers

    def align(self) -> None:
        """Takes back from each row what its state no longer has. The rows then end in one column again."""
        surplus = [length - len(state.ids) for state, length in self.lengths.items()]
        for layer in self.layers if any(surplus) else ():
            layer.prepare(right_padding=surplus)
            layer.finalize()
        # Where every row has taken something back, there are columns that are only padding.
        if padding := min(self.layers[0].left_padding.tolist()) if any(surplus) else 0:
            for layer in self.layers:
                keys, values, offset, left_padding, end = layer.state
                layer.state = (
                    keys[:, :, padding:],
                    values[:, :, padding:],
                    offset,
                    left_padding - padding,
                    end - padding,
                )


class MlxSession(Session[_State]):
    # A model gives logits for every token that it is fed, and the rows of a batch are padded to the longest.
    longest_lone_pass = longest_shared_pass = 16

    def __init__(self, model: Any) -> None:
        super().__init__()
        self._model, self._batch = model, list[_Batch]()  # There is at most one.
        layers = caches.make_prompt_cache(model)
        self._cuttable_length = min(map(_cuttable_length, layers))
        self.needs_checkpoints = self._cuttable_length < math.inf
        self.most_rows = _MOST_ROWS if all(type(each) is caches.KVCache for each in layers) else 1

    def longest_draft(self, row: Row, length: int) -> int:
        return int(max(min(self._cuttable_length - length, self.longest_pass), 0))

    def cost(self, tokens: int) -> float:
        each = _COST_OF_A_TOKEN_ON_CPU if mx.default_device() == mx.cpu else _COST_OF_A_TOKEN_ON_GPU
        return 1 + each * (tokens - 1)

    def new_state(self) -> _State:
        state = _State()
        state.layers = caches.make_prompt_cache(self._model)
        return state

    def copy_state(self, state: _State, length: int) -> _State:
        other = _State()
        other.ids, other.shortest = state.ids.copy(), state.shortest
        other.layers = copy.deepcopy(state.layers) or self._batch[0].layers_of(state)
        return self.shortened(other, length)

    def cut_state(self, state: _State, length: int) -> None:
        caches.trim_prompt_cache(state.layers, len(state.ids) - length)

    def count_bytes(self, states: Sequence[_State]) -> int:
        return sum(layer.nbytes for state in states for layer in state.layers)

    def keep(self, state: _State) -> None:
        state.layers = state.layers or self._batch[0].layers_of(state)
        super().keep(state)

    def tidy(self) -> None:
        if all(state.layers for state in self.active.values()):
            self._batch = []

    def compute(self, pieces: Sequence[Piece]) -> Any:
        states, width = [piece.state for piece in pieces], max(len(piece.ids) for piece in pieces)
        if len(pieces) == 1:
            layers = states[0].layers = states[0].layers or self._batch[0].layers_of(states[0])
        else:
            layers = self._batch_of(states, width).layers
        logits = self._model(mx.array([piece.ids + [0] * (width - len(piece.ids)) for piece in pieces]), cache=layers)
        for piece in pieces:
            length = len(piece.state.ids) + len(piece.ids)
            piece.state.shortest = 0 if length <= self._cuttable_length else length
        wanted = [row * width + index for row, piece in enumerate(pieces) for index in piece.wanted]
        if not wanted:  # MLX is lazy, so the logits are never computed.
            mx.eval([layer.state for layer in layers])
            return None
        logits = logits.reshape(-1, logits.shape[-1])[mx.array(wanted)].astype(mx.float32)
        mx.async_eval(logits, [layer.state for layer in layers])
        return logits

    def _batch_of(self, states: list[_State], width: int) -> _Batch:
        if self._batch and list(self._batch[0].lengths) == states and not any(state.layers for state in states):
            self._batch[0].align()
        else:
            for state in self.active.values():
                state.layers = state.layers or self._batch[0].layers_of(state)
            self._batch = [_Batch(states)]
            for state in states:
                state.layers = []
        self._batch[0].lengths = {state: len(state.ids) + width for state in states}
        return self._batch[0]

    def join_logits(self, logits: list[Any]) -> Any:
        return mx.concatenate(logits) if len(logits) > 1 else logits[0]


def _cuttable_length(layer: Any) -> float:
    """The longest length at which a layer's cache can still be cut back. A full window has lost its earlier tokens."""
    if isinstance(layer, caches.CacheList):
        return min(map(_cuttable_length, layer.caches))
    if type(layer) is caches.KVCache:
        return math.inf
    return layer.max_size - 1 if type(layer) is caches.RotatingKVCache else 0
