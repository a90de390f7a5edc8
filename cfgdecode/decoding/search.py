"""The search for the likeliest output that has not been ruled out.

Each step of each try is a node of a tree, which keeps the model's likeliest tokens there. When a text is ruled out,
its probability is taken from every choice that led to it, and the choices are made again from the top with what is
left. So the probabilities decide how far back to go. A word that the model doubted is replaced, and where it saw no
other word, an earlier choice is given up. Going over old ground takes no forward pass.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from cfgdecode.decoding.ruled_out import DEAD, State
from cfgdecode.decoding.sequences import Odds

LEAST_SHARE = 1e-30  # The least share of an allowed token, so that a float's underflow is not taken for a ban.
_LEAST_LEFT = 1e-250
# Where a node has less than this fraction of its expected probability left, the choices before it are made again.
_LEAST_FRACTION_LEFT = 0.5


class Candidates(NamedTuple):
    """The likeliest tokens under a mask, with their shares of the allowed probability. `rest` is the others' share."""

    tokens: list[int]
    shares: list[float]
    rest: float


class Node:
    __slots__ = ("children", "chosen", "chosen_weight", "least", "left", "odds", "rest", "shares")

    def __init__(self, left: float) -> None:
        self.shares: dict[int, float] = {}  # The shares of the tokens known here. Empty until the model was asked.
        self.rest = self.least = 1.0  # The total share of the unknown tokens, and an upper bound on the share of each.
        self.children: dict[int, Node] = {}
        self.left = left  # The share of the probability from here on that is not ruled out.
        self.chosen, self.chosen_weight = -1, 0.0
        self.odds: Odds | None = None


Spell = Callable[[int, int], Sequence[int]]  # The bytes of a token at an index of the output; END for a stop token.
# Draws one of some tokens by their weights, for an index of the output. It is None when decoding is greedy.
Draw = Callable[[dict[int, float], int], int]


class Search:
    """The search tree of one output, which it follows through `append` and `truncate`. An index counts tokens."""

    def __init__(self, spell: Spell, draw: Draw | None, toss: Callable[[int], float]) -> None:
        self._spell, self._draw, self._toss = spell, draw, toss
        self._path, self._tokens = [Node(1.0)], list[int]()  # The node before each token, and the one after the last.
        # The state in the trie of ruled-out texts, for each node on the path.
        self._states: list[State | None] = [None]

    @property
    def node(self) -> Node:
        return self._path[-1]

    @property
    def state(self) -> State | None:
        return self._states[-1]

    @property
    def is_near_failure(self) -> bool:
        """Whether a failed text begins like this one, so that the model's own choice may be ruled out."""
        return self._states[-1] is not None or bool(self.node.children)

    @property
    def is_ruled_out(self) -> bool:
        return self._states[-1] is DEAD

    # Following the output

    def learn(self, candidates: Candidates, odds: Odds | None = None) -> None:
        """Records the model's answer at the end of the path. The mask must have left out the tokens known there."""
        node = self.node
        node.shares |= {
            token: max(share * node.rest, LEAST_SHARE)
            for token, share in zip(candidates.tokens, candidates.shares, strict=True)
        }
        node.least, node.odds = min(candidates.shares) * node.rest, node.odds or odds
        node.rest = max(candidates.rest * node.rest, LEAST_SHARE) if candidates.rest else 0.0

    def append(self, token: int) -> None:
        node, state = self.node, self._after(len(self._tokens), token)
        if token not in node.shares:  # It was sampled from beyond the candidates.
            node.shares[token] = max(min(node.least, node.rest), LEAST_SHARE)
        if node.chosen != token:
            node.chosen, node.chosen_weight = token, node.shares[token]
        self._path.append(node.children.setdefault(token, Node(1.0 if state is None else state.left)))
        self._tokens.append(token)
        self._states.append(state)

    def substitute(self, token: int) -> None:
        """Makes a token the model's first choice here, in place of the one that it had written."""
        node = self.node
        if node.chosen != token:
            node.shares[token] = max(node.shares.values(), default=1.0)
            if node.chosen in node.shares:
                node.shares[node.chosen] = LEAST_SHARE
            node.least = node.rest = min(node.rest, LEAST_SHARE) if len(node.shares) == 1 else node.rest

    def truncate(self, length: int) -> None:
        del self._path[length + 1 :], self._states[length + 1 :], self._tokens[length:]

    # Going back

    def follow(self, root: State, *, is_anew: bool = False) -> None:
        """Walks the trie `root` again, after more was ruled out.

        `is_anew` means another trie, so old shares are reset.
        """
        nodes = [self._path[0]] if is_anew else []
        for node in nodes:
            node.left = 1.0
            nodes += node.children.values()
        self._states = [root]
        for index, token in enumerate(self._tokens):
            self._states.append(self._after(index, token))

    def must_reconsider(self) -> bool:
        return self.is_near_failure and self._left(len(self._tokens)) < _LEAST_FRACTION_LEFT * self.node.left

    def is_exhausted(self) -> bool:
        return self.is_near_failure and not self._left(len(self._tokens))

    def spread(self, *, has_ended: bool) -> None:
        """Recomputes the share left at each node of the path, from the end up. If it `has_ended`, its end has none."""
        for index in reversed(range(len(self._path))):
            node, state = self._path[index], self._states[index]
            if has_ended and node is self.node:
                node.left = 0.0
                continue
            node.left = self._left(index)
            if state is not None and node.shares:
                state.left = node.left

    def has_any_left(self, index: int) -> bool:
        return self._path[index].left > 0

    def first_change(self, floor: int) -> int:
        """From `floor` on, the index of the first token that would no longer be chosen."""
        end = len(self._tokens)
        return next((index for index in range(floor, end) if self.choose(index) != self._tokens[index]), end)

    def choose(self, index: int = -1) -> int | None:
        """The token to take at `index`. None if the model must be asked, since an unknown token may be the best."""
        index %= len(self._path)
        node, weights = self._path[index], self._weights(index)
        best = max(weights, key=weights.__getitem__, default=None)
        if best is None or weights[best] < min(node.least, node.rest):
            return None
        total = sum(weights.values()) + node.rest
        if self._draw is not None:
            # The last choice is kept with a chance of its new weight over its old, as in speculative sampling.
            is_kept = self._toss(index) * node.chosen_weight < weights.get(node.chosen, 0) / total
            others = {token: weight for token, weight in weights.items() if token != node.chosen}
            best = node.chosen if is_kept or not others else self._draw(others, index)
        node.chosen, node.chosen_weight = best, weights[best] / total
        return best

    def has_lost_weight(self, token: int) -> bool:
        """Whether failures have made a token less likely at the end of the path."""
        return self._weights(len(self._tokens)).get(token, 0.0) < self.node.shares.get(token, 0.0)

    def _after(self, index: int, token: int) -> State | None:
        state = self._states[index]
        return None if state is None else state.after(self._spell(index, token))

    def _weights(self, index: int) -> dict[int, float]:
        """The weights of the known tokens that are not wholly ruled out."""
        weights, idle = self._split_weights(index)
        left = self._left_of(index, weights, idle)
        return weights | {token: share * left for token, share in idle.items() if left}

    def _left(self, index: int) -> float:
        return self._left_of(index, *self._split_weights(index))

    def _split_weights(self, index: int) -> tuple[dict[int, float], dict[int, float]]:
        """The weights of known tokens, and separately the shares of untried ones that add only ignored whitespace."""
        node, own, weights, idle = self._path[index], self._states[index], {}, {}
        for token, share in node.shares.items():
            state, child = self._after(index, token), node.children.get(token)
            if child is None and state is own is not None and state is not DEAD:
                idle[token] = share
            elif left := 0.0 if state is DEAD else child.left if child else 1.0 if state is None else state.left:
                weights[token] = max(share * left, _LEAST_LEFT)
        return weights, idle

    def _left_of(self, index: int, weights: dict[int, float], idle: dict[int, float]) -> float:
        """The share left at a node. `idle` whitespace is not counted, since the same choices come again after it."""
        node, state = self._path[index], self._states[index]
        others = node.rest + sum(share for token, share in node.shares.items() if token not in idle)
        if state is DEAD or not others:
            return 0.0 if state is None else state.left
        return (node.rest + sum(weights.values())) / others
