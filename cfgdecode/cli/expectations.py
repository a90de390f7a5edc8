"""Where a text leaves a grammar, and what could have stood there."""

from collections.abc import Iterator
from functools import cache
from itertools import groupby, islice
from typing import NamedTuple

from cfgdecode.errors import DeadEnd
from cfgdecode.grammar import Grammar, as_text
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
    matcher, data = Matcher(as_text(grammar), _bytes()), text.encode()
    # This drops any partial character at the end.
    good = data[: matcher.count_acceptable(list(data))].decode(errors="ignore")
    matcher.accept_tokens(list(good.encode()))
    return None if good == text and matcher.can_end else Fault(len(good), _expected(matcher))


@cache
def _bytes() -> Vocabulary:
    return Vocabulary([*(bytes([byte]) for byte in range(_END)), None], eos_token_ids=_END)


def _expected(matcher: Matcher) -> list[str]:
    expected = []
    narrow = [byte for byte in _next_bytes(matcher) if byte < 0x80]
    for _, run in groupby(enumerate(narrow), lambda pair: pair[1] - pair[0]):
        characters = [chr(byte) for _, byte in run]
        if len(characters) >= _SHORTEST_RANGE:
            expected.append(f"{characters[0]!r}..{characters[-1]!r}")
        else:
            expected += _words(matcher, characters)
    wide = list(islice(_wide_characters(matcher, b""), _MOST_NON_ASCII + 1))
    if len(wide) > _MOST_NON_ASCII:
        expected.append("certain characters beyond ASCII")
    else:
        expected += _words(matcher, wide)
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


def _words(matcher: Matcher, characters: list[str]) -> list[str]:
    """Each character with what must follow it, so that a keyword is shown whole, and in one case."""
    words = []
    for character in characters:
        word = _with_what_must_follow(matcher, character)
        lower = word.lower().encode()
        if len(word) == 1 or not character.isupper() or matcher.count_acceptable(list(lower)) < len(lower):
            words.append(repr(word))
    return words


def _with_what_must_follow(matcher: Matcher, character: str) -> str:
    matcher, data = matcher.fork(), character.encode()
    matcher.accept_tokens(list(data))
    while len(data) < _LONGEST_SHOWN and not matcher.can_end:
        forced = bytes(_next_bytes(matcher))
        if len(set(forced.lower())) != 1:
            break
        matcher.accept_token(forced[-1])
        data += forced[-1:]
    return data.decode(errors="ignore")


def _next_bytes(matcher: Matcher) -> list[int]:
    try:
        return [token for token in matcher.allowed_tokens() if token != _END]
    except DeadEnd:
        return []
