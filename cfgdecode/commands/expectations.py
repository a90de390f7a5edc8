"""Where a text leaves a grammar, and what could have stood there."""

from collections.abc import Iterator
from functools import cache
from itertools import groupby, islice
from typing import NamedTuple

from cfgdecode.errors import DeadEnd
from cfgdecode.grammar import Grammar
from cfgdecode.matcher import Matcher
from cfgdecode.vocabulary import Vocabulary

_END = 256
_LONGEST_SHOWN = 30
_MOST_NON_ASCII = 8
_SHORTEST_RANGE = 4


class Fault(NamedTuple):
    offset: int  # In characters. It is the text's length if the text only stops too soon.
    expected: list[str]


def first_fault(grammar: Grammar, text: str) -> Fault | None:
    matcher, data = Matcher(grammar, _bytes()), text.encode()
    good = data[: matcher.count_acceptable(list(data))].decode(errors="ignore")  # Less any half of a character.
    matcher.accept_tokens(list(good.encode()))
    return None if good == text and matcher.can_end else Fault(len(good), _expected(matcher))


@cache
def _bytes() -> Vocabulary:
    return Vocabulary([*(bytes([byte]) for byte in range(_END)), None], eos_token_ids=_END)


def _expected(matcher: Matcher) -> list[str]:
    allowed = _next_bytes(matcher)
    expected = []
    narrow = [byte for byte in allowed if byte < 0x80]
    for _, run in groupby(enumerate(narrow), lambda pair: pair[1] - pair[0]):
        characters = [chr(byte) for _, byte in run]
        if len(characters) >= _SHORTEST_RANGE:
            expected.append(f"{characters[0]!r}..{characters[-1]!r}")
        else:
            expected += [repr(_with_what_must_follow(matcher, character)) for character in characters]
    wide = list(islice(_wide_characters(matcher, b""), _MOST_NON_ASCII + 1))
    if len(wide) > _MOST_NON_ASCII:
        expected.append("certain characters beyond ASCII")
    else:
        expected += [repr(_with_what_must_follow(matcher, character)) for character in wide]
    return [*expected, "the end of the text"] if matcher.can_end else expected


def _wide_characters(matcher: Matcher, begun: bytes) -> Iterator[str]:
    if character := begun.decode(errors="ignore"):
        yield character
        return
    for byte in _next_bytes(matcher):
        if byte >= 0x80:
            further = matcher.fork()
            further.accept_token(byte)
            yield from _wide_characters(further, begun + bytes([byte]))


def _with_what_must_follow(matcher: Matcher, character: str) -> str:
    """So that a keyword is shown whole."""
    matcher, data = matcher.fork(), character.encode()
    matcher.accept_tokens(list(data))
    while len(data) < _LONGEST_SHOWN and not matcher.can_end and len(forced := _next_bytes(matcher)) == 1:
        matcher.accept_tokens(forced)
        data += bytes(forced)
    return data.decode(errors="ignore")


def _next_bytes(matcher: Matcher) -> list[int]:
    try:
        return [token for token in matcher.allowed_tokens() if token != _END]
    except DeadEnd:
        return []
