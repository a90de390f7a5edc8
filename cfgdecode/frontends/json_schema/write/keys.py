"""The terminals for the keys of JSON objects.

A key that cannot repeat is one terminal together with its colon. After any other key the colon is a separate terminal,
at which the core checks for a repeat.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from json.encoder import encode_basestring

from cfgdecode import ir
from cfgdecode.frontends import languages
from cfgdecode.frontends.json_schema.sets.scalars import is_writable, string_regex
from cfgdecode.frontends.json_schema.sets.shapes import ANY_KEY, Constants, Node, Strings
from cfgdecode.frontends.json_schema.write.spelling import Speller, Symbols
from cfgdecode.ir import Symbol

_LONGEST_START = 100


def named_key(speller: Speller, name: str, skipped: int = 0) -> Symbol:
    """The terminal for a key and its colon, without the key's first `skipped` characters."""
    text, space = encode_basestring(name)[skipped:] + ":", speller.style.after_colon
    return speller.terminal((ir.SEQ, text, space) if space else text, text)


def other_key(speller: Speller, keys: Node, names: Collection[str]) -> Symbol | None:
    """The terminal for any of `keys` except `names`, in every spelling. It does not include the colon."""
    if keys is ANY_KEY and not names:
        return speller.terminal(speller.any_string)
    listed_keys: list[ir.Regex] = []
    regexes = []
    for shape in speller.algebra.shapes(keys):
        if isinstance(shape, Constants):
            listed_keys += (encode_basestring(x) for x in shape.values if x not in names and speller.can_write(x))
        elif isinstance(shape, Strings) and (regex := string_regex(shape)) is not None:
            regexes.append(regex)
    if regexes:
        regex = ir.alt(*regexes)
        if keys is not ANY_KEY:
            names = [name for name in names if speller.algebra.has_key(keys, name)]
        if names:
            regex = ir.without(regex, ir.alt(*(names if "".join(names).isascii() else filter(is_writable, names))))
        if keys is ANY_KEY or not names or not languages.is_empty(regex):
            listed_keys.append(speller.quoted(regex))
    return speller.terminal(ir.alt(*listed_keys), (keys, *names)) if listed_keys else None


class KeyIndex:
    """Groups optional keys by their prefixes, so that the parser need not predict thousands of keys after a comma."""

    def __init__(self, speller: Speller, names: Collection[str]) -> None:
        self._speller, self._least = speller, math.isqrt(len(names))
        self._counts = Counter(start for name in names for start in self._starts(name))
        self._groups: dict[str, Symbols] = {}
        self._last: Symbol | None = None

    def either(self, name: str, rest: Symbols, later: Symbol) -> Symbol:
        """A rule for the key `name` followed by `rest`, or else for `later`."""
        speller = self._speller
        if later != self._last:  # A required member stands between this key and the last, so the groups begin again.
            self._groups = {"": (later,)}
        start = self._start_of(name)
        opening, *others = self._groups.get(start) or (speller.terminal(start, (start,)),)
        alternatives = [(named_key(speller, name, len(start)), *rest), *((other,) for other in others)]
        self._groups[start] = opening, speller.rule(alternatives)
        self._last = speller.rule(list(self._groups.values()))
        return self._last

    def any_new(self, values: dict[str, Symbol]) -> Symbol:
        """Any one of these members that the object does not have yet."""
        speller = self._speller
        groups: dict[str, list[Symbols]] = {}
        for name, value in values.items():
            start = self._start_of(name)
            rest = encode_basestring(name)[len(start) :]
            groups.setdefault(start, []).append((speller.terminal(rest, (rest,)), speller.colon_after_new(), value))
        return speller.rule([(speller.terminal(x, (x,)), speller.rule(group)) for x, group in groups.items()])

    def _start_of(self, name: str) -> str:
        return max((x for x in self._starts(name) if self._counts[x] >= self._least), key=len)

    @staticmethod
    def _starts(name: str) -> Iterator[str]:
        text = encode_basestring(name)
        return (text[:size] for size in range(1, min(len(text), _LONGEST_START)))
