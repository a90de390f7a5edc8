"""Chooses where a server goes on after a failed check.

With the reply, a server can give the likeliest other tokens at each place. Each of those before the fault is a way to
go on, and the likeliest way is tried next. If there are none, the model samples anew from the last good part.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from typing import NamedTuple

from cfgdecode.decoding.ruled_out import DEAD, State, has_open_offers, rule_out
from cfgdecode.frontends.checks import Fault
from cfgdecode.generation.judge import Failure
from cfgdecode.grammar import Grammar, viable_length
from cfgdecode.runtimes.server.completions import Token

_SHARE_OF_AN_OFFER = 0.01  # A word that a check offers need not be among the model's likeliest.
_LEAST_PROBABILITY = 1e-9  # A server gives a token that the mask has ruled out a score too.


class Way(NamedTuple):
    """The start of the next output."""

    text: str
    probability: float = 1.0
    is_sampled: bool = False


class Retries:
    """For one output. `fixed` is the caller's prefix."""

    def __init__(self, grammar: Grammar, fixed: str) -> None:
        self._grammar, self._fixed, self._ruled_out = grammar, fixed, State()
        self._ways: list[tuple[bool, float, str]] = []  # A heap. Those that keep the good parts come first.
        self._tried = {fixed}

    def next_way(self, way: Way, text: str, tokens: list[Token], failure: Failure, good: int, released: int) -> Way:
        """`text` began as `way`, went on with `tokens`, and has failed. So many of its first characters are `good`,
        and so many are `released` to a stream, and can never be taken back."""
        fault = failure.fault
        while fault.instead and fault.offers and not has_open_offers(self._ruled_out, text, fault.offers):
            fault = fault.instead
        rule_out(self._ruled_out, text, fault, failure.followers)
        end = len(text) if fault.end is None else fault.end
        good = min(max(good, fault.kept or 0), max(end - 1, 0))
        for offset, probability, other in _branches(way, text, tokens, fault):
            if offset < end and probability > _LEAST_PROBABILITY:
                heapq.heappush(self._ways, (offset < good, -probability, text[:offset] + other))
        kept = text[: max(released, len(self._fixed))]
        while self._ways:
            _, score, start = heapq.heappop(self._ways)
            if start.startswith(kept) and self._is_open(start):
                self._tried.add(start)
                return Way(start, -score)
        # Whitespace at the end of a prompt belongs to the next token, and some templates would cut it off.
        return Way(max(text[:good].rstrip(), kept, key=len), is_sampled=True)

    def _is_open(self, start: str) -> bool:
        data = start.encode()
        is_new = start not in self._tried and self._ruled_out.after(data) is not DEAD
        return is_new and viable_length(self._grammar, data) == len(data)


def _branches(way: Way, text: str, tokens: list[Token], fault: Fault) -> Iterator[tuple[int, float, str]]:
    """Each place where the text could have gone otherwise, the probability of that, and what would stand there."""
    offset, probability = len(way.text), way.probability
    offers_at = fault.offers.start if fault.offers else -1
    if fault.offers and offers_at < offset:
        yield from ((offers_at, probability * _SHARE_OF_AN_OFFER, word) for word in fault.offers.words)
    for token in tokens:
        if not token.text or not text.startswith(token.text, offset):  # It is a stop token, or part of a character.
            return
        # Some servers give the probabilities before the mask. A forced token must not count against its way.
        total = max(sum(token.alternatives.values()), token.probability, _LEAST_PROBABILITY)
        for other, share in token.alternatives.items():
            if other != token.text and not _is_respelling(token.text, other, offset, fault):
                yield offset, probability * share / total, other
        if fault.offers and offset <= offers_at < offset + len(token.text):
            yield from ((offers_at, probability * _SHARE_OF_AN_OFFER, word) for word in fault.offers.words)
        offset, probability = offset + len(token.text), probability * token.probability / total


def _is_respelling(token: str, other: str, offset: int, fault: Fault) -> bool:
    """Where whitespace or letter case means nothing, a change of those would only lead to the same fault."""

    def is_within(spans: tuple[tuple[int, int], ...]) -> bool:
        return any(start <= offset + len(token) and offset <= end for start, end in spans)

    if is_within(fault.caseless):
        token, other = token.lower(), other.lower()
    elif not is_within(fault.gaps):
        return False
    token, other = "".join(token.split()), "".join(other.split())
    has_words = any(map(str.isalnum, token + other))
    return token == other or (not has_words and (token.startswith(other) or other.startswith(token)))
