"""Chooses a token from a model's scores and a mask, with NumPy. Every runtime samples here, and so in the same way."""

from __future__ import annotations

import hashlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cfgdecode import _core
from cfgdecode.decoding.search import LEAST_SHARE, Candidates
from cfgdecode.decoding.sequences import Odds, Sequence
from cfgdecode.errors import OutputError
from cfgdecode.runtimes.settings import Settings

Scores = NDArray[np.float32]
Mask = NDArray[np.int32]  # Of the shape [1, words].

CANDIDATES = 32  # How many of the best tokens of each step are kept, where a sequence may have to go back.

_MINUS_INFINITY_BITS = 0xFF80_0000


class Question(NamedTuple):
    """A place at which the model chooses a token. It lies at the end of its sequence, or further on in a draft."""

    sequence: Sequence
    drafted: list[int]  # The tokens between the end of the sequence and this place.
    offset: int  # The index of the place in the output.
    mask: Mask | None  # None for free text.
    unbudgeted: Mask | None  # The mask of the grammar alone, if the budget has narrowed it.
    needs_candidates: bool = False  # Whether the answer must have `candidates`.
    needs_wanted: bool = False  # Whether the answer must have `wanted`.

    @property
    def history(self) -> list[int]:
        """All the ids before this place. By now the sequence may have grown into the draft."""
        end = len(self.sequence.task.inputs.ids) + self.offset - len(self.drafted)
        return self.sequence.ids[:end] + self.drafted


class Choice(NamedTuple):
    token: int
    was_overruled: bool = False  # Whether the budget ruled out the best token that the grammar allows.
    odds: Odds | None = None
    candidates: Candidates | None = None
    wanted: int | None = None  # The best token, whatever the mask says.


class Sampler:
    """Chooses tokens reproducibly.

    Each place of each sequence has its own random number, derived from the seed. So neither a draft, nor the other rows
    of a batch, nor another thread can change a sample.
    """

    def __init__(self, settings: Settings, seed: int, *, explains: bool) -> None:
        self.settings, self._seed, self.explains = settings, seed, explains

    def penalize(self, scores: Scores, question: Question) -> None:
        if (penalty := self.settings.repetition_penalty) != 1:
            seen = np.array(question.history)
            seen = seen[seen < len(scores)]
            scores[seen] = np.where(scores[seen] < 0, scores[seen] * penalty, scores[seen] / penalty)

    def choose(self, scores: Scores, question: Question) -> Choice:
        """Answers a question. It overwrites `scores`, to which any penalty must have been applied."""
        shares = softmax(scores) if self.explains else None
        wanted, best_unbudgeted = int(scores.argmax()) if question.needs_wanted else None, -np.inf
        if question.unbudgeted is not None:
            _ban(scores, question.unbudgeted)
            best_unbudgeted = scores.max()
        if question.mask is not None:
            _ban(scores, question.mask)
        tokens = np.array([scores.argmax()])
        best = scores[tokens[0]]
        if self.settings.temperature:
            # Partitioning is slow where most values are equal, as the banned ones are.
            tokens = np.flatnonzero(scores != -np.inf)
            if 0 < self.settings.top_k < len(tokens):
                tokens = tokens[np.argpartition(scores[tokens], -self.settings.top_k)[-self.settings.top_k :]]
        token = self.choose_among(tokens, scores[tokens], question, len(scores))
        odds = None if shares is None else odds_of(token, shares, scores > -np.inf)
        candidates = None
        if question.needs_candidates:
            allowed = np.flatnonzero(scores != -np.inf)
            candidates = candidates_among(allowed, scores[allowed], token)
        return Choice(token, bool(best_unbudgeted > best), odds, candidates, wanted)

    def choose_among(self, tokens: NDArray[np.intp], scores: Scores, question: Question, width: int) -> int:
        """Chooses among the best tokens under the mask, in any order: one when greedy, or else `top_k` of them."""
        settings, best = self.settings, scores.max(initial=-np.inf)
        if np.isnan(best) or (best == -np.inf and question.mask is None):
            raise OutputError("the model's scores are not numbers, or rule out every token", question.sequence.text)
        if question.mask is not None and best == -np.inf:  # Processors have banned all that the grammar allows.
            tokens = np.flatnonzero(unpacked(question.mask, width))
            return int(tokens[int(self._random_for(question) * len(tokens)) if settings.temperature else 0])
        if not settings.temperature or best == np.inf:
            return int(tokens[scores.argmax()])
        return self.draw(tokens, scores, self._random_for(question))

    def draw(self, tokens: NDArray[np.intp], scores: Scores, number: float) -> int:
        """Samples one of `tokens`, using the random `number` from 0 to 1."""
        settings, best, order = self.settings, scores.max(), np.lexsort((tokens, -scores))
        order = order[: settings.top_k or None]
        with np.errstate(over="ignore"):  # A tiny temperature takes the others to minus infinity.
            weights = np.exp((scores[order].astype(np.float64) - best) / settings.temperature)
        totals = weights.cumsum()
        kept = min(
            np.searchsorted(totals, settings.top_p * totals[-1]) + 1, np.count_nonzero(weights >= settings.min_p)
        )
        return int(tokens[order[np.searchsorted(totals, number * totals[kept - 1])]])

    def _random_for(self, question: Question) -> float:
        """The random number for a question. It depends on the attempt, so that a retry draws new numbers."""
        sequence = question.sequence
        return self.random(sequence.random_key, question.offset, *[len(sequence.attempts)] * bool(sequence.attempts))

    def random(self, *place: object) -> float:
        key = repr((self._seed, *place)).encode()
        return int.from_bytes(hashlib.blake2b(key, digest_size=6).digest(), "little") / 2**48


def candidates_among(tokens: NDArray[np.intp], scores: Scores, chosen: int, beyond: float = -np.inf) -> Candidates:
    """The candidates among allowed tokens in any order. `beyond` is the log of the total weight of those not given."""
    if not len(tokens) or not np.isfinite(best := scores.max()):
        return Candidates([chosen], [1.0], 0.0)
    weights = np.exp(scores - best)
    top = np.argpartition(scores, -CANDIDATES)[-CANDIDATES:] if len(scores) > CANDIDATES else np.arange(len(scores))
    top = top[np.lexsort((tokens[top], -scores[top]))]
    known, weights[top] = weights[top].astype(np.float64), 0
    rest = float(weights.sum(dtype=np.float64) + np.exp(beyond - best))
    total, has_more = float(known.sum()) + rest, len(top) < len(tokens) or beyond > -np.inf
    return Candidates(tokens[top].tolist(), (known / total).tolist(), max(rest / total, LEAST_SHARE) * has_more)


def softmax(scores: Scores) -> Scores:
    with np.errstate(invalid="ignore"):  # Scores that are not numbers are reported when a token is chosen.
        weights = np.exp(scores - scores.max())
    shares: Scores = weights / weights.sum()
    return shares


def odds_of(token: int, shares: Scores, allowed: NDArray[np.bool_]) -> Odds:
    wanted, left = int(shares.argmax()), min(float(shares[allowed].sum()), 1.0)
    return Odds(float(shares[token]), left, wanted, float(shares[wanted]), bool(allowed[wanted]))


def unpacked(mask: Mask, width: int) -> NDArray[np.bool_]:
    """Whether each token is allowed. Those beyond the mask are not."""
    return np.unpackbits(mask[0].view(np.uint8), count=width, bitorder="little").view(np.bool_)


def _ban(scores: Scores, mask: Mask) -> None:
    _core.apply_bitmask(scores[np.newaxis], mask, _MINUS_INFINITY_BITS)
