"""A cache for models that have only attention layers, in which sequences share their common prefixes.

Each layer has one pool of keys and values, with a *slot* for each token, and a state is a list of slots. So copying or
cutting a state moves no data. Several sequences are fed as one, with their own positions and a mask that keeps them
apart. That needs no padding, and so each can have a draft of its own length.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers.cache_utils import DynamicLayer

from cfgdecode.runtimes.sessions import MOST_KEPT_BYTES, Piece, Row, State
from cfgdecode.runtimes.transformers.model import ATTENTION_LAYERS, Model, computing, upload
from cfgdecode.runtimes.transformers.sessions import TorchSession

Slots = NDArray[np.int64]

_MOST_ROWS = 256
_SPARE_SLOTS = 256


class _State(State):
    def __init__(self) -> None:
        super().__init__()
        self.slots: Slots = np.zeros(0, np.int64)
        self.is_rescaled = False  # See `Model.length_that_rescales`.


class _Selection:
    """Some slots of a pool. Most often they are contiguous, and then reading them copies nothing."""

    def __init__(self, slots: Slots) -> None:
        self._slots, self._on_device = slots, dict[torch.device, torch.Tensor]()
        self._range = slice(slots[0], slots[-1] + 1) if (np.diff(slots) == 1).all() else None

    def __len__(self) -> int:
        return len(self._slots)

    def read(self, pool: torch.Tensor) -> torch.Tensor:
        return pool[self._range] if self._range else pool.index_select(0, self._indices(pool.device))

    def write(self, pool: torch.Tensor, values: torch.Tensor) -> None:
        pool[self._range or self._indices(pool.device)] = values

    def _indices(self, device: torch.device) -> torch.Tensor:
        if device not in self._on_device:
            self._on_device[device] = upload(self._slots, device)
        return self._on_device[device]


class _Layer(DynamicLayer):  # type: ignore[no-untyped-call]
    """One layer of the cache, as the model sees it. Before each pass it is told which slots the pass uses."""

    def __init__(self, window: int | None) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.window, self.is_sliding = window, window is not None
        self.pools: list[torch.Tensor] = []  # The keys and the values, each [slots, heads, size].

    def begin(self, written: _Selection, visible: _Selection, length: int, capacity: int) -> None:
        """Prepares a pass. The sequence has `length` tokens before it."""
        self._written, self._visible, self._length, self._capacity = written, visible, length, capacity
        self._first_visible = length + len(written) - len(visible)

    def update(self, key_states: torch.Tensor, value_states: torch.Tensor, *_: Any, **__: Any) -> Any:
        new = key_states[0].transpose(0, 1), value_states[0].transpose(0, 1)
        if not self.pools or len(self.pools[0]) < self._capacity:
            grown = [each.new_empty(self._capacity, *each.shape[1:]) for each in new]
            for pool, old in zip(grown, self.pools, strict=False):
                pool[: len(old)] = old
            self.pools = grown
        for pool, values in zip(self.pools, new, strict=True):
            self._written.write(pool, values)
        self._length += len(self._written)
        return tuple([self._visible.read(pool).transpose(0, 1)[None] for pool in self.pools])

    def get_seq_length(self) -> int:
        return self._length

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        return len(self._visible), self._first_visible


class PagedSession(TorchSession[_State]):
    def __init__(self, model: Model, autocast: tuple[str, torch.dtype] | None) -> None:
        super().__init__(model, autocast)
        self._cache = model.new_cache()
        self._cache.layers = [
            _Layer(getattr(each, "sliding_window", None)) if type(each) in ATTENTION_LAYERS else each
            for each in self._cache.layers
        ]
        self._layers, self._capacity = [each for each in self._cache.layers if isinstance(each, _Layer)], 0
        self._windows = {each.window for each in self._layers}
        self._stable_length = min(map(model.length_that_rescales, ["longrope", "dynamic"]))
        self.most_rows = _MOST_ROWS if model.can_be_packed() and len(self._windows - {None}) <= 1 else 1

    def longest_draft(self, row: Row, length: int) -> int:
        """A draft may not pass the length at which positions are rescaled, since that would change earlier logits."""
        return int(max(min(self._stable_length - length, self.longest_pass), 0))

    def has_room(self, lengths: Sequence[int]) -> bool:
        return len(lengths) <= (self.most_rows if max(lengths) <= self._stable_length else 1)

    def new_state(self) -> _State:
        return _State()

    def copy_state(self, state: _State, length: int) -> _State:
        copy = _State()
        copy.ids, copy.slots = state.ids[:length], state.slots[:length]
        copy.shortest, copy.is_rescaled = state.shortest, state.is_rescaled
        return copy

    def cut_state(self, state: _State, length: int) -> None:
        state.slots = state.slots[:length]

    def compute(self, pieces: Sequence[Piece]) -> torch.Tensor:
        state, ids, wanted, _ = pieces[0]
        if len(state.ids) + len(ids) > self._stable_length and not state.is_rescaled:
            state.slots, state.is_rescaled, state.shortest = state.slots[:0], True, int(self._stable_length) + 1
            pieces = [Piece(state, state.ids + ids, [len(state.ids) + index for index in wanted])]
        starts = np.cumsum([0, *[len(piece.ids) for piece in pieces]]).tolist()
        written = self._allocate(starts[-1], pieces[0].state.slots)
        positions = np.concatenate([len(piece.state.slots) + np.arange(len(piece.ids)) for piece in pieces])
        for piece, start in zip(pieces, starts, strict=False):
            piece.state.slots = np.concatenate([piece.state.slots, written[start : start + len(piece.ids)]])

        model, device = self.model, self.model.device
        with computing(self.autocast):
            inputs = {model.cache_keyword or "": self._cache, "use_cache": True}
            inputs["input_ids"] = upload([token for piece in pieces for token in piece.ids], device)[None]
            if "position_ids" in model.parameters:
                inputs["position_ids"] = upload(positions, device)[None]
            if len(pieces) == 1:
                self._show_alone(pieces[0].state.slots, written)
            else:
                inputs["attention_mask"] = self._show_together(pieces, written)
            indices = [start + index for piece, start in zip(pieces, starts, strict=False) for index in piece.wanted]
            return model.logits(inputs, indices, starts[-1])[0]

    def _show_alone(self, slots: Slots, written: Slots) -> None:
        """Shows the model an ordinary cache, for which it makes its own masks.

        A sliding layer shows only its window.
        """
        length, target = len(slots) - len(written), _Selection(written)
        visible = {each: _Selection(slots[max(length - each + 1, 0) if each else 0 :]) for each in self._windows}
        for layer in self._layers:
            layer.begin(target, visible[layer.window], length, self._capacity)

    def _show_together(self, pieces: Sequence[Piece], written: Slots) -> Any:
        """Shows the model several sequences as one. Returns the attention mask, or one for each kind of layer."""
        slots = np.flatnonzero(self._in_use([piece.state for piece in pieces]))
        target, visible = _Selection(written), _Selection(slots)
        for layer in self._layers:
            layer.begin(target, visible, len(slots) - len(written), self._capacity)
        masks = {}
        for window in self._windows:
            sees, query = np.zeros((len(written), len(slots)), np.bool_), 0
            for piece in pieces:
                columns = np.searchsorted(slots, piece.state.slots)
                for end in range(len(columns) - len(piece.ids) + 1, len(columns) + 1):
                    sees[query, columns[max(end - window, 0) if window else 0 : end]] = True
                    query += 1
            mask = upload(sees, self.model.device)[None, None]
            if self.model.config._attn_implementation == "eager":  # Eager attention adds the mask to the scores.
                dtype = self.model.module.dtype
                mask = torch.zeros_like(mask, dtype=dtype).masked_fill_(~mask, torch.finfo(dtype).min)
            masks["sliding_attention" if window else "full_attention"] = mask
        return masks if len(masks) > 1 else mask

    # The pool

    def _in_use(self, states: Sequence[_State]) -> NDArray[np.bool_]:
        used = np.zeros(self._capacity, np.bool_)
        for state in states:
            used[state.slots] = True
        return used

    def _allocate(self, count: int, before: Slots) -> Slots:
        """`count` free slots: those right after `before` if they are free, and otherwise the first free ones."""
        used = self._in_use(self.all_states())
        if (needed := int(used.sum()) + count) > self._capacity:
            self._capacity = needed + max(needed // 4, _SPARE_SLOTS)
            used = self._in_use(self.all_states())
        start = int(before[-1]) + 1 if len(before) else 0
        if start + count <= self._capacity and not used[start : start + count].any():
            return np.arange(start, start + count)
        return np.flatnonzero(~used)[:count]

    def count_bytes(self, states: Sequence[_State]) -> int:
        return int(self._in_use(states).sum()) * self._slot_bytes()

    def _slot_bytes(self) -> int:
        return sum(pool.nbytes // len(pool) for layer in self._layers for pool in layer.pools)

    def tidy(self) -> None:
        """Frees the memory that a large batch took, or all of it once no state is kept."""
        slots = np.flatnonzero(self._in_use(self.all_states()))
        if not len(slots):
            self._capacity = 0
            for layer in self._layers:
                layer.pools = []
        elif not self.active and (self._capacity - len(slots)) * self._slot_bytes() > MOST_KEPT_BYTES:
            # Nothing may refer to the pools while they are half moved, in case of an exception.
            kept, self.kept = self.kept, []
            with computing(None):
                for layer in self._layers:
                    layer.pools = [pool.index_select(0, upload(slots, pool.device)) for pool in layer.pools]
            for state in kept:
                state.slots = np.searchsorted(slots, state.slots)
            self._capacity, self.kept = len(slots), kept
