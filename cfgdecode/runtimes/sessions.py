"""A model's key-value cache, which outlives calls. A runtime supplies the states, and this decides how to use them.

The loop never says what is cached. For each pass it gives the whole of each sequence, and the session compares that
with the ids that a state was computed from. It keeps what agrees, and feeds the rest. So one mechanism takes back a
wrong draft, finds a shared system prompt, and goes on from a chat's earlier turns.
"""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Generic, NamedTuple, TypeVar

from cfgdecode.decoding.cursor import common_length

# The states of finished sequences are kept up to both bounds. The newest is kept whatever its size.
MOST_KEPT_BYTES = 2**29
MOST_KEPT_STATES = 32

_FEW_TOKENS = 16  # Computing this many tokens again costs less than a state or a pass of their own.
_END_OF_PROMPT = 8  # A chat's next turn may differ from this prompt in this many last tokens, which open the reply.


class State:
    """What a model has computed for `ids`."""

    def __init__(self) -> None:
        self.ids: list[int] = []
        self.shortest = 0  # The least length that the state can be cut back to. A recurrent layer cannot be cut at all.


S = TypeVar("S", bound=State)


class Row:
    """One sequence's handle on a session, until it is released."""

    def __init__(self) -> None:
        self.cached_tokens = 0  # How many tokens of its first feed the session had computed before.
        self.passes = 0


class Feed(NamedTuple):
    row: Row
    ids: list[int]  # The whole sequence.
    wanted: list[int]  # The indices of the ids after which logits are needed, ascending. The last id is among them.
    drafted: int = 0  # How many of the last ids may be taken back in the next feed.


class Piece(NamedTuple):
    """A state's part in one pass."""

    state: Any
    ids: list[int]  # The new ids, which follow those of the state.
    wanted: list[int]  # Indices into these `ids`.
    drafted: int = 0


class Session(ABC, Generic[S]):
    """The states of one model. It may be used from any thread."""

    most_rows = 1  # The most rows that can share a pass.
    longest_pass = 512  # In tokens. It bounds the memory for a long prompt's activations, and the wait for Ctrl-C.
    # A row with more new tokens than this before its first wanted logits is fed those in a separate pass. The bound
    # depends on whether it would share its pass with other rows.
    longest_shared_pass, longest_lone_pass = 128, 2**31
    needs_checkpoints = False  # Whether states may be impossible to cut, so that copies must be kept along the way.

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.active: dict[Row, S] = {}
        self.kept: list[S] = []  # The states of finished rows, with the most recently used last.
        self._released: deque[Row] = deque()

    # For the loop

    def forward(self, feeds: Sequence[Feed]) -> Any:
        """The wanted logits of all the feeds, in one array. The device may still be computing them."""
        with self._locked():
            try:
                self.prepare()
                pieces = {
                    feed.row: self._approach(feed, feeds[index + 1 :], is_shared=len(feeds) > 1)
                    for index, feed in enumerate(feeds)
                }
                return self.join_logits([self.run_pass(group) for group in self._groups(pieces)])
            except BaseException:
                # A state may be half written. The kept ones go too, since the cause may be a lack of memory.
                self.forget([feed.row for feed in feeds])
                raise

    def release(self, row: Row) -> None:
        """Keeps the row's state for later sequences. This never waits, since a finalizer may call it at any time."""
        self._released.append(row)
        if not self._lock.locked():
            with self._locked():
                pass

    def clear(self) -> None:
        """Frees every state. A sequence that is under way computes its state again."""
        with self._locked():
            self.forget(list(self.active))

    def has_room(self, lengths: Sequence[int]) -> bool:
        """Whether sequences of these lengths can share a pass."""
        return len(lengths) <= self.most_rows

    @abstractmethod
    def longest_draft(self, row: Row, length: int) -> int:
        """How many tokens could be taken back after a pass that goes on from a sequence of that length."""

    @abstractmethod
    def cost(self, tokens: int) -> float:
        """The time of a pass that feeds `tokens` tokens, in passes of one token."""

    # For a runtime to supply. They are called under the lock.

    @abstractmethod
    def new_state(self) -> S: ...

    @abstractmethod
    def copy_state(self, state: S, length: int) -> S:
        """A new state for the first `length` ids of `state`. It may have fewer."""

    @abstractmethod
    def cut_state(self, state: S, length: int) -> None:
        """Cuts a state's cache back to `length`. The caller shortens `state.ids` afterwards."""

    @abstractmethod
    def compute(self, pieces: Sequence[Piece]) -> Any:
        """One pass. It returns the wanted logits, and sets `shortest`. The caller extends each state's `ids`."""

    @abstractmethod
    def join_logits(self, logits: list[Any]) -> Any: ...

    @abstractmethod
    def count_bytes(self, states: Sequence[S]) -> int: ...

    def prepare(self) -> None:
        """Called at the start of each `forward`."""

    def tidy(self) -> None:
        """Called after states were dropped."""

    def free_state(self, state: S) -> None:
        """Frees whatever a state holds that garbage collection would not."""

    # Passes

    def _approach(self, feed: Feed, later: Sequence[Feed], *, is_shared: bool) -> Piece:
        """Finds a state for the feed, and runs any tokens that need passes of their own. Returns the rest."""
        first, is_new = feed.wanted[0], feed.row not in self.active
        state = self._resume(feed)
        if is_new and self.needs_checkpoints:
            fork = max(
                [common_length(each.ids, feed.ids) for each in self.all_states() if each is not state], default=0
            )
            for length in min(fork, first), first - _END_OF_PROMPT:
                if length - len(state.ids) >= _FEW_TOKENS:
                    self._prefill(feed, length)
                    self.keep(self.copy_state(state, length))
        if first - len(state.ids) >= _FEW_TOKENS:
            shared = [common_length(each.ids, feed.ids) for each in later if each.row not in self.active]
            if (length := min(max(shared, default=0), first)) - len(state.ids) >= _FEW_TOKENS:
                self._prefill(feed, length)  # The later feeds will find the common prefix cached.
            if first - len(state.ids) > (self.longest_shared_pass if is_shared else self.longest_lone_pass):
                self._prefill(feed, first)
            self._prefill(feed, first - (first - len(state.ids)) % self.longest_pass)
        done = len(state.ids)
        return Piece(state, feed.ids[done:], [index - done for index in feed.wanted], feed.drafted)

    def _prefill(self, feed: Feed, length: int) -> None:
        state = self.active[feed.row]
        while (done := len(state.ids)) < length:
            self.run_pass({feed.row: Piece(state, feed.ids[done : min(done + self.longest_pass, length)], [])})

    def _groups(self, pieces: dict[Row, Piece]) -> Iterator[dict[Row, Piece]]:
        group: dict[Row, Piece] = {}
        for row, piece in pieces.items():
            together = [*group.values(), piece]
            lengths = [len(each.state.ids) + len(each.ids) for each in together]
            if group and (sum(len(each.ids) for each in together) > self.longest_pass or not self.has_room(lengths)):
                yield group
                group = {}
            group[row] = piece
        yield group

    def run_pass(self, pieces: dict[Row, Piece]) -> Any:
        logits = self.compute(list(pieces.values()))
        for row, piece in pieces.items():
            piece.state.ids += piece.ids
            row.passes += 1
        return logits

    # States

    def _resume(self, feed: Feed) -> S:
        """Gives the row a state with the longest cached prefix of its ids, and nothing beyond that prefix."""

        def usable(state: S) -> int:
            length = min(common_length(state.ids, feed.ids), feed.wanted[0])
            return length if length >= state.shortest else 0

        own = self.active.get(feed.row)
        if own is not None and (length := usable(own)):
            return self.shortened(own, length)
        if own is not None:
            self.free_state(self.active.pop(feed.row))
        best = max(reversed(self.all_states()), key=usable, default=None)
        if best is None or not (length := usable(best)):
            state = self.new_state()
        elif best in self.kept and not best.shortest and len(best.ids) - length < _FEW_TOKENS:
            self.kept.remove(best)
            state = self.shortened(best, length)
        else:
            state = self.copy_state(best, length)
            self.kept.sort(key=lambda each: each is best)
        self.active[feed.row] = state
        if not feed.row.passes:
            feed.row.cached_tokens = len(state.ids)
        return state

    def shortened(self, state: S, length: int) -> S:
        if length < len(state.ids):
            self.cut_state(state, length)
            del state.ids[length:]
        return state

    def all_states(self) -> list[S]:
        return [*self.kept, *self.active.values()]

    def keep(self, state: S) -> None:
        def is_covered(old: S) -> bool:
            length = common_length(old.ids, state.ids)
            return len(old.ids) - length < _FEW_TOKENS and state.shortest <= min(old.shortest, length)

        kept = [*[each for each in self.kept if not is_covered(each)], state][-MOST_KEPT_STATES:]
        while len(kept) > 1 and self.count_bytes(kept) > MOST_KEPT_BYTES:
            del kept[0]
        dropped, self.kept = [each for each in self.kept if each not in kept], kept
        for each in dropped:
            self.free_state(each)

    def forget(self, rows: Sequence[Row]) -> None:
        dropped, self.kept = [*self.kept, *[self.active.pop(row) for row in rows if row in self.active]], []
        for state in dropped:
            self.free_state(state)
        self.tidy()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._lock:
            self._keep_released()
            yield
            self._keep_released()

    def _keep_released(self) -> None:
        while self._released:
            if (state := self.active.pop(self._released.popleft(), None)) is not None:
                self.keep(state)
                self.tidy()
