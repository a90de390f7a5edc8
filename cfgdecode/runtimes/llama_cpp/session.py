"""A session on the context of a `Llama`, which the caller may go on using.

A state is *resident* in one of the context's sequences, or else saved in the host's memory. Most contexts have one
sequence, so there each state that is used evicts the one before. Cutting is put off until a state is next fed.

A `Llama` keeps its own record of what its first sequence holds. The session keeps that record true, and takes any
change to it as a sign that the caller has used or reset the model.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cfgdecode.runtimes.llama_cpp import adapters
from cfgdecode.runtimes.llama_cpp.context import Context, Token
from cfgdecode.runtimes.llama_cpp.costs import PassCosts
from cfgdecode.runtimes.sessions import Feed, Piece, Row, Session, State

_RESTORED_FOR_EACH_COMPUTED = 100  # Restoring this many tokens takes about as long as computing one.
# Where calls must share the context, each keeps it for a while. Otherwise they would swap states at every pass.
_SECONDS_OF_A_TURN, _SECONDS_UNTIL_IDLE = 1.0, 0.02


class _State(State):
    saved: NDArray[np.uint8] | None = None  # The saved cache, which may hold more tokens than `ids`.


class LlamaSession(Session[_State]):
    def __init__(self, llama: Any) -> None:
        super().__init__()
        self._context = Context(llama)
        self.most_rows, self.needs_checkpoints = self._context.sequences, self._context.loses_earlier_tokens
        self._costs = PassCosts(is_on_gpu=self._context.is_on_gpu)
        # The sequence of each resident state, with the most recently used last.
        self._residents: dict[_State, int] = {}
        self._published: object = None  # What `_observed` gave when the session last left the context.
        self._turn = 0, 0.0, 0.0  # The thread whose turn it is, when that began, and when its last pass ended.

    def forward(self, feeds: Sequence[Feed]) -> Any:
        me = threading.get_ident()
        while self.most_rows == 1 and (turn := self._turn)[0] != me:
            if time.monotonic() > min(turn[1] + _SECONDS_OF_A_TURN, turn[2] + _SECONDS_UNTIL_IDLE):
                break
            time.sleep(_SECONDS_UNTIL_IDLE)
        began = self._turn[1] if self._turn[0] == me else time.monotonic()
        self._turn = me, began, float("inf")
        try:
            return super().forward(feeds)
        finally:
            if self._turn[0] == me:
                self._turn = me, began, time.monotonic()

    def has_room(self, lengths: Sequence[int]) -> bool:
        return len(lengths) <= self.most_rows and sum(lengths) <= self._context.capacity

    def longest_draft(self, row: Row, length: int) -> int:
        return 0 if self._context.is_recurrent else self.longest_pass

    def cost(self, tokens: int) -> float:
        return self._costs.of(tokens)

    # States

    def new_state(self) -> _State:
        return _State()

    def copy_state(self, state: _State, length: int) -> _State:
        copy = _State()
        if state not in self._residents and length * _RESTORED_FOR_EACH_COMPUTED < len(state.ids):
            return copy
        if state not in self._residents:
            copy.saved = state.saved
        elif state in self.active.values() and (free := self._free_sequences()):
            self._context.copy(self._residents[state], free[0])
            self._residents[copy] = free[0]
        else:
            state.saved = self._context.save(self._residents[state])
            self._residents[copy] = self._residents.pop(state)
        copy.ids, copy.shortest = state.ids[:length], state.shortest
        return copy

    def cut_state(self, state: _State, length: int) -> None:
        pass

    def free_state(self, state: _State) -> None:
        self._residents.pop(state, None)

    def count_bytes(self, states: Sequence[_State]) -> int:
        return sum({id(each.saved): each.saved.nbytes for each in states if each.saved is not None}.values())

    def _free_sequences(self) -> list[int]:
        return sorted(set(range(self.most_rows)) - set(self._residents.values()))

    def _evict(self, state: _State) -> None:
        state.saved = self._context.save(self._residents[state])
        self._context.cut(self._residents.pop(state), 0)

    # Passes

    def compute(self, pieces: Sequence[Piece]) -> NDArray[np.float32]:
        context, fed = self._context, [piece.state for piece in pieces]
        for sequence in self._free_sequences():
            context.cut(sequence, 0)
        needed = sum(len(piece.state.ids) + len(piece.ids) for piece in pieces)
        others = [state for state in self._residents if state not in fed]
        while others and (
            len(others) + len(fed) > self.most_rows
            or needed + sum(context.length(self._residents[each]) for each in others) > context.capacity
        ):
            self._evict(others.pop(0))
        # The resident states come first, so that what they cut off frees space for those that are restored.
        starts = {state: self._place(state) for state in sorted(fed, key=lambda each: each not in self._residents)}
        tokens = []
        for state, new, wanted, _ in pieces:
            ids, asked = state.ids + new, {len(state.ids) + index for index in wanted}
            tokens += [Token(ids[at], at, self._residents[state], at in asked) for at in range(starts[state], len(ids))]
        began, logits = time.perf_counter(), context.decode(tokens)
        if len(logits):  # A GPU is waited for only if logits are wanted, so other times mean nothing.
            self._costs.note(len(tokens), time.perf_counter() - began)
        for state in fed:
            state.shortest = context.shortest(self._residents[state])
        return logits

    def _place(self, state: _State) -> int:
        """Makes the state resident, and returns how many of its ids the sequence holds: all, or else none."""
        sequence = self._residents.pop(state, None)
        if sequence is None:
            sequence = self._free_sequences()[0]
            if state.saved is not None:
                self._context.restore(sequence, state.saved)
        self._residents[state], state.saved = sequence, None
        return len(state.ids) if self._context.cut(sequence, len(state.ids)) else 0

    def run_pass(self, pieces: dict[Row, Piece]) -> Any:
        logits = super().run_pass(pieces)
        self._publish()
        return logits

    def join_logits(self, logits: list[Any]) -> NDArray[np.float32]:
        return np.concatenate(logits) if len(logits) > 1 else logits[0]

    # The Llama's own record

    def prepare(self) -> None:
        """Drops all states if the caller has used the context, since the model's adapters may have changed too."""
        if self._observed() != self._published:
            self._residents.clear()
            self.forget(list(self.active))

    def tidy(self) -> None:
        """Frees all sequences except the first between calls, so that the caller's own use has the whole context."""
        if self._context.llama is None:
            return
        if self.all_states() and self._observed() != self._published:
            self.prepare()
            return
        if not self.active:
            for state in [state for state, sequence in self._residents.items() if sequence]:
                self._evict(state)
            for sequence in set(self._free_sequences()) - {0}:
                self._context.cut(sequence, 0)
        self._publish()

    def _publish(self) -> None:
        llama = self._context.llama
        first = next((state for state, sequence in self._residents.items() if sequence == 0), _State())
        llama.input_ids[: len(first.ids)] = first.ids
        # With `logits_all`, the Llama would take its old scores for those of our tokens, and older versions assume that
        # a sequence can be cut. In those cases it is told that nothing is cached.
        llama.n_tokens = 0 if first.shortest or getattr(llama, "_logits_all", False) else len(first.ids)
        llama._requires_eval = True  # Otherwise the Llama would take our last logits for those of its last token.
        self._published = self._observed()

    def _observed(self) -> object:
        lengths = [self._context.length(sequence) for sequence in range(self.most_rows)]
        llama = self._context.llama
        return lengths, llama.n_tokens, llama.input_ids[: lengths[0]].tobytes(), adapters.changes
