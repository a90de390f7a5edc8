"""Matches an expression as `re` does, and notes where its groups matched, in every round of a repeat.

It backtracks, but never tries the same rest of the pattern twice at one place, so no pattern takes exponential time.
"""

from bisect import bisect_right
from collections.abc import Container, Iterator
from typing import Any

from cfgdecode import ir
from cfgdecode.captures.spans import Meter, Span
from cfgdecode.frontends.provenance.naming import Name, NamedPattern
from cfgdecode.frontends.regex import lower_groups
from cfgdecode.frontends.regex.backreferences import GROUP, REFERENCE

Rest = tuple[Any, int, Any] | None  # A node, how far its match has come, and what follows it.
Trail = tuple[int, int, Any] | None  # A group's number, where it opened or closed, and the events before that.
Texts = tuple[tuple[int, str], ...]  # The texts of the groups that a backreference needs.

_ENDS_ROUND = ("a round that a repeat could have left out",)


def group_spans(pattern: NamedPattern, text: str, meter: Meter) -> list[Span]:
    regex, numbers, referred = lower_groups(pattern.text, pattern.flags)
    ways = Backtracker(text, meter, referred).ways(regex, 0, len(text))
    trail = next(trail for end, trail in ways if end == len(text))
    names = {number: Name(name, True) for name, number in numbers.items()}
    spans, ends = [], dict[int, int]()
    while trail:
        number, position, trail = trail
        if number not in ends:
            ends[number] = position
        elif (end := ends.pop(number)) >= 0 and number in names:
            spans.append(Span(names[number], position, end))
    return spans[::-1]


class Backtracker:
    def __init__(self, text: str, meter: Meter, referred: Container[int] = ()) -> None:
        self._text, self._meter, self._referred = text, meter, referred
        self._rests: dict[tuple[int, int, int], Rest] = {}

    def _then(self, node: Any, progress: int, rest: Rest) -> Rest:
        """An interned `Rest`. Equal rests are one object, so that their addresses can stand for them."""
        return self._rests.setdefault((id(node), progress, id(rest)), (node, progress, rest))

    def ways(
        self, regex: ir.Regex, start: int, stop: int, trail: Trail = None, texts: Texts = ()
    ) -> Iterator[tuple[int, Trail]]:
        """Each place where a match can end, in the order in which `re` tries them. The text ends at `stop`."""
        text, then, seen = self._text, self._then, set()
        # `fresh` counts the innermost rounds that have matched nothing yet. After such a round a repeat ends.
        waiting = [(then(regex, 0, None), start, 0, texts, trail)]
        while waiting:
            whole, at, fresh, texts, trail = waiting.pop()
            if (key := (id(whole), at, fresh, texts)) in seen:
                continue
            seen.add(key)
            self._meter.spend(1)
            if whole is None:
                yield at, trail
                continue
            node, progress, rest = whole
            if node is _ENDS_ROUND:
                waiting.append((rest[2] if fresh else rest, at, max(fresh - 1, 0), texts, trail))
            elif isinstance(node, str) or node[0] == REFERENCE:
                wanted = node if isinstance(node, str) else dict(texts)[node[1]]
                if text.startswith(wanted, at, stop):
                    waiting.append((rest, at + len(wanted), 0 if wanted else fresh, texts, trail))
            elif node[0] == ir.CHARS:
                if at < stop and bisect_right(node[1], ord(text[at])) % 2:
                    waiting.append((rest, at + 1, 0, texts, trail))
            elif node[0] == ir.SEQ:
                if progress + 1 < len(node):
                    rest = then(node[progress + 1], 0, then(node, progress + 1, rest))
                waiting.append((rest, at, fresh, texts, trail))
            elif node[0] == ir.ALT:
                waiting += [(then(option, 0, rest), at, fresh, texts, trail) for option in node[:0:-1]]
            elif node[0] == ir.REPEAT:
                waiting += [(each, at, fresh + opened, texts, trail) for each, opened in self._rounds(*whole)]
            elif node[0] == GROUP:
                is_referred = node[2] in self._referred
                # The group opens. If a reference needs its text, its progress records its start plus one.
                if not progress:
                    rest = then(node[1], 0, then(node, 1 + at * is_referred, rest))
                elif is_referred:
                    texts = tuple({**dict(texts), node[2]: text[progress - 1 : at]}.items())
                waiting.append((rest, at, fresh, texts, (node[2], at, trail)))
            elif bool(found := self._look(node, at, stop, trail, texts)) == node[2]:
                waiting.append((rest, at, fresh, texts, found[1] if found else trail))

    def _rounds(self, repeat: Any, count: int, rest: Rest) -> list[tuple[Rest, bool]]:
        """What can follow `count` rounds, with the first choice last. Each has whether it opens an optional round."""
        _, body, least, most, is_greedy = repeat
        if count == most:
            return [(rest, False)]
        again = self._then(repeat, min(count + 1, least) if most == ir.UNBOUNDED else count + 1, rest)
        if count < least:
            return [(self._then(body, 0, again), False)]
        options = [(rest, False), (self._then(body, 0, self._then(_ENDS_ROUND, 0, again)), True)]
        return options if is_greedy else options[::-1]

    def _look(self, node: Any, at: int, stop: int, trail: Trail, texts: Texts) -> tuple[int, Trail] | None:
        if node[0] == ir.AHEAD:
            return next(self.ways(node[1], at, stop, trail, texts), None)
        starts = range(at, max(at - _longest(node[1], at), 0) - 1, -1)
        return next((way for x in starts for way in self.ways(node[1], x, stop, trail, texts) if way[0] == at), None)


def _longest(node: ir.Regex, endless: int) -> int:
    if isinstance(node, str):
        return len(node)
    if node[0] in (ir.SEQ, ir.ALT):
        widths = [_longest(part, endless) for part in node[1:]]
        return sum(widths) if node[0] == ir.SEQ else max(widths, default=0)
    if node[0] == ir.REPEAT:
        return _longest(node[1], endless) * (endless if node[3] == ir.UNBOUNDED else node[3])
    if node[0] == GROUP:
        return _longest(node[1], endless)
    return endless if node[0] == REFERENCE else int(node[0] == ir.CHARS)
