"""Small functions on the expressions that a pattern is read into."""

from collections.abc import Iterable, Iterator
from typing import Any

from cfgdecode import ir
from cfgdecode.frontends.characters.ranges import ranges_of


def has_lookaround(regex: ir.Regex) -> bool:
    return any(node[0] in (ir.AHEAD, ir.BEHIND) for node in _nodes(regex))


def has_lazy_repeat(regex: ir.Regex) -> bool:
    return any(node[0] == ir.REPEAT and not node[4] for node in _nodes(regex))


def _nodes(regex: ir.Regex) -> Iterator[tuple[Any, ...]]:
    """Yields the nodes of `regex`. It descends only into sequences, choices and repeats."""
    waiting = [regex]
    while waiting:
        if not isinstance(node := waiting.pop(), str):
            yield node
            waiting += node[1:] if node[0] in (ir.SEQ, ir.ALT) else node[1:2] if node[0] == ir.REPEAT else ()


def joined(parts: Iterable[ir.Regex]) -> ir.Regex:
    """Concatenates the parts. Nested sequences are flattened, and adjacent literals are joined into one str."""
    flat: list[ir.Regex] = []
    texts: list[str] = []
    for whole in parts:
        for part in (whole,) if isinstance(whole, str) or whole[0] != ir.SEQ else whole[1:]:
            if isinstance(part, str):
                texts.append(part)
                continue
            if text := "".join(texts):
                flat.append(text)
            flat.append(part)
            texts = []
    if (text := "".join(texts)) or not flat:
        flat.append(text)
    return flat[0] if len(flat) == 1 else (ir.SEQ, *flat)


def first_characters(regex: ir.Regex) -> int:
    """A superset of the characters that a match can begin with, as bits. Bit 128 stands for all beyond ASCII."""
    return _firsts(regex)[0]


def _firsts(regex: ir.Regex) -> tuple[int, bool]:
    """Returns the bits of `first_characters`, and whether `regex` may match the empty text."""
    if isinstance(regex, str):
        return (1 << min(ord(regex[0]), 128), False) if regex else (0, True)
    if regex[0] == ir.CHARS:
        bits = 0
        for low, high in ranges_of(regex[1]):
            bits |= (2 << min(high, 128)) - (1 << min(low, 128))
        return bits, False
    if regex[0] == ir.REPEAT:
        bits, is_skipped = _firsts(regex[1])
        return bits, is_skipped or regex[2] == 0
    bits, is_skipped = 0, regex[0] != ir.ALT
    for own, is_own_skipped in map(_firsts, regex[1:] if regex[0] in (ir.SEQ, ir.ALT) else ()):
        bits |= own
        if regex[0] == ir.SEQ and not is_own_skipped:
            return bits, False
        is_skipped |= is_own_skipped
    return bits, is_skipped
