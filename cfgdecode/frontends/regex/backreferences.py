"""Expands a backreference to a group that has only a few possible texts: `(a|b)x\\1` becomes `axa|bxb`.

The choice stands where the group did and holds the rest of its sequence, so the order in which `re` tries is kept.
"""

from collections.abc import Collection, Iterator

from cfgdecode import ir
from cfgdecode.errors import LimitExceeded
from cfgdecode.frontends.characters.ranges import ranges_of
from cfgdecode.frontends.regex.flavours import BadPattern
from cfgdecode.frontends.regex.trees import joined

GROUP = -1  # (GROUP, its body, its number)
REFERENCE = -2  # (REFERENCE, the group's number, its own offset, whether it ignores case)

MAX_TEXTS = 64  # The most texts that a group with a backreference may match.
MAX_COPIES = 100_000  # The most nodes and characters that the expansion of one pattern may write.
_ENCLOSURES = "a choice, a repeat, a lookaround or another group with a backreference, that it is not in itself"


def without_references(regex: ir.Regex, offsets: dict[int, int]) -> ir.Regex:
    """Expands all backreferences. `offsets` maps a group's number to the offset of the first reference to it."""
    return _Expansion(offsets).of(regex, {})


def _refusal(why: str, offset: int) -> BadPattern:
    return BadPattern(f"a backreference is not supported {why}", offset, is_syntax=False)


class _Expansion:
    def __init__(self, offsets: dict[int, int]) -> None:
        self._offsets, self._copies = offsets, 0

    def of(self, node: ir.Regex, texts: dict[int, str]) -> ir.Regex:
        """Expands `node`. `texts` maps the number of each earlier group to the text that is chosen for it."""
        self._count(len(node) if texts else 0)
        if isinstance(node, str) or node[0] == ir.CHARS:
            return node
        if node[0] == REFERENCE:
            _, number, offset, ignores_case = node
            if number not in texts:
                raise _refusal("where its group is inside " + _ENCLOSURES, offset)
            if ignores_case and texts[number].lower() != texts[number].upper():
                raise _refusal("to letters under the flag i", offset)
            return texts[number]
        if node[0] == ir.ALT:
            return ir.alt(*[self.of(option, texts) for option in node[1:]])
        if node[0] in (ir.SEQ, GROUP):
            return self._sequence(list(_flattened(node, self._offsets)), texts)
        return node[0], self.of(node[1], texts), *node[2:]

    def _count(self, copies: int) -> None:
        self._copies += copies
        if self._copies > MAX_COPIES:
            raise LimitExceeded(f"written out, the backreferences pass the limit of {MAX_COPIES:,} characters")

    def _sequence(self, nodes: list[ir.Regex], texts: dict[int, str]) -> ir.Regex:
        parts = []
        for index, node in enumerate(nodes):
            if not isinstance(node, str) and node[0] == GROUP:
                own, rest = self._texts(self.of(node[1], texts), self._offsets[node[2]]), nodes[index + 1 :]
                parts.append(ir.alt(*[joined([text, self._sequence(rest, {**texts, node[2]: text})]) for text in own]))
                break
            parts.append(self.of(node, texts))
        self._count(1)
        return joined(parts)

    def _texts(self, node: ir.Regex, offset: int) -> list[str]:
        """Lists the texts that `node` matches, in the order in which `re` tries them."""
        if isinstance(node, str):
            return [node]
        texts: list[str] | None = None
        if node[0] == ir.CHARS and sum(node[1][1::2]) - sum(node[1][::2]) <= MAX_TEXTS:
            texts = [chr(code) for low, high in ranges_of(node[1]) for code in range(low, high + 1)]
        elif node[0] == ir.ALT:
            texts = [text for option in node[1:] for text in self._texts(option, offset)]
        elif node[0] == ir.SEQ:
            texts = [""]
            for part in node[1:]:
                texts = self._product(texts, self._texts(part, offset), offset)
        elif node[0] == ir.REPEAT and 0 <= node[3] <= MAX_TEXTS:
            (_, _, least, most, is_greedy), body, texts = node, self._texts(node[1], offset), [""]
            for count in range(most, 0, -1):
                texts = self._product(body, texts, offset)
                texts = texts if count <= least else [*texts, ""] if is_greedy else ["", *texts]
        return _few(texts, offset)

    def _product(self, firsts: list[str], seconds: list[str], offset: int) -> list[str]:
        self._count(sum(map(len, firsts)) * len(seconds) + sum(map(len, seconds)) * len(firsts))
        return _few([first + second for first in firsts for second in seconds], offset)


def _few(texts: list[str] | None, offset: int) -> list[str]:
    if texts is None or len(distinct := list(dict.fromkeys(texts))) > MAX_TEXTS:
        raise _refusal(f"unless its group has at most {MAX_TEXTS} possible texts, and no lookaround", offset)
    return distinct


def _flattened(node: ir.Regex, referred: Collection[int]) -> Iterator[ir.Regex]:
    if isinstance(node, str) or node[0] not in (ir.SEQ, GROUP) or (node[0] == GROUP and node[2] in referred):
        yield node
    else:
        for part in node[1:] if node[0] == ir.SEQ else node[1:2]:
            yield from _flattened(part, referred)
