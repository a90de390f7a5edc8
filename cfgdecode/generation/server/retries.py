"""Chooses where a server goes on after a failed check.

With the reply, a server can give the likeliest other tokens at each place. Each such token before the fault is a way to
go on, and the likeliest way is tried next. If there is none, the model samples again from the last good part.
"""

from __future__ import annotations

import heapq
import re
from collections.abc import Iterator
from typing import NamedTuple

from cfgdecode.decoding.ruled_out import DEAD, State, has_open_suggestions, rule_out
from cfgdecode.frontends.checks import Fault
from cfgdecode.generation.judge import Failure
from cfgdecode.grammar import Grammar, viable_length
from cfgdecode.runtimes.server.completions import Token

_SHARE_OF_A_SUGGESTION = (
    0.01  # The probability assumed for a word that a check suggests, since the server may not list it.
)
# A server also scores tokens that the mask has ruled out. Anything below this is taken for one of those.
_LEAST_PROBABILITY = 1e-9
# A character beyond ASCII has several bytes, which may lie in different tokens.
_UP_TO_A_WIDE_CHARACTER = re.compile(r"[\0-\x7f]{0,16}[^\0-\x7f]")


class Way(NamedTuple):
    """The text with which the next attempt begins."""

    text: str
    probability: float = 1.0
    is_sampled: bool = False


class Retries:
    """The ways left to try for one output. `fixed` is the caller's prefix."""

    def __init__(self, grammar: Grammar, fixed: str) -> None:
        self._grammar, self._fixed, self._ruled_out = grammar, fixed, State()
        self._ways: list[tuple[bool, float, str]] = []  # A heap, in which the ways that keep the good parts come first.
        self._tried = {fixed}

    def next_way(self, way: Way, text: str, tokens: list[Token], failure: Failure, good: int, released: int) -> Way:
        """The way to try after `text`, which began as `way`, went on with `tokens`, and has failed.

        Its first `good` characters passed their checks. Its first `released` characters went to a stream, and can never
        be taken back.
        """
        fault = failure.fault
        while (
            fault.instead and fault.suggestions and not has_open_suggestions(self._ruled_out, text, fault.suggestions)
        ):
            fault = fault.instead
        rule_out(self._ruled_out, text, fault, failure.followers)
        end = len(text) if fault.end is None else fault.end
        good = min(max(good, fault.kept or 0), max(end - 1, 0))
        placed = list(_placed(tokens, text, len(way.text)))
        for offset, probability, other in _branches(way, placed, fault):
            if offset < end and probability > _LEAST_PROBABILITY:
                heapq.heappush(self._ways, (offset < good, -probability, text[:offset] + other))
        kept = text[: max(released, len(self._fixed))]
        # If the tokens could not be followed as far as the fault, that is no reason to give up a good part.
        is_followed = not placed or placed[-1][0] + len(placed[-1][1].text) >= good
        while self._ways and (is_followed or not self._ways[0][0]):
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


def _placed(tokens: list[Token], text: str, offset: int) -> Iterator[tuple[int, Token]]:
    """Each token that begins between two characters, with its offset.

    Servers show a token that is part of a character in different ways. So the token after such parts is found by
    searching the text.
    """
    past_split: int | None = None  # Within a run of partial characters: the offset after its first character.
    for token in tokens:
        is_here = bool(token.text) and text.startswith(token.text, offset)
        if past_split is None and is_here:
            yield offset, token
            offset += len(token.text)
        elif past_split is None:
            if not (split := _UP_TO_A_WIDE_CHARACTER.match(text, offset)):  # It is a stop token, for example.
                return
            yield offset, token
            past_split = split.end()
        elif is_here and offset + len(token.text) >= past_split:  # vLLM shows the whole character as its last part.
            offset, past_split = offset + len(token.text), None
        elif token.text:
            found = text.find(token.text, past_split)
            if found >= 0 and not any(each.isascii() and each != " " for each in text[past_split:found]):
                yield found, token
                offset, past_split = found + len(token.text), None


def _branches(way: Way, placed: list[tuple[int, Token]], fault: Fault) -> Iterator[tuple[int, float, str]]:
    """Each alternative to the text: its offset, its probability, and the text that would stand there."""
    probability, suggested_at = way.probability, fault.suggestions.start if fault.suggestions else -1
    if fault.suggestions and suggested_at < len(way.text):
        yield from ((suggested_at, probability * _SHARE_OF_A_SUGGESTION, word) for word in fault.suggestions.words)
    for offset, token in placed:
        # Some servers give the probabilities before the mask. Normalizing keeps a forced token from lowering a way's
        # score.
        total = max(sum(token.alternatives.values()), token.probability, _LEAST_PROBABILITY)
        for other, share in token.alternatives.items():
            if other != token.text and not _is_respelling(token.text, other, offset, fault):
                yield offset, probability * share / total, other
        if fault.suggestions and offset <= suggested_at < offset + len(token.text):
            yield from ((suggested_at, probability * _SHARE_OF_A_SUGGESTION, word) for word in fault.suggestions.words)
        probability *= token.probability / total


def _is_respelling(token: str, other: str, offset: int, fault: Fault) -> bool:
    """Whether `other` differs only in whitespace or letter case that means nothing, and so leads to the same fault."""

    def is_within(spans: tuple[tuple[int, int], ...]) -> bool:
        return any(start <= offset + len(token) and offset <= end for start, end in spans)

    if is_within(fault.caseless):
        token, other = token.lower(), other.lower()
    elif not is_within(fault.gaps):
        return False
    token, other = "".join(token.split()), "".join(other.split())
    has_words = any(map(str.isalnum, token + other))
    return token == other or (not has_words and (token.startswith(other) or other.startswith(token)))
