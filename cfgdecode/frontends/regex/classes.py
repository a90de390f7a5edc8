"""Finds the characters that a literal, an escape or a class in brackets matches, for given flags and a flavour."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from cfgdecode import ir
from cfgdecode.errors import warn
from cfgdecode.frontends.characters.ranges import RangeCount, Ranges, complement, intersection, posix_ranges
from cfgdecode.frontends.characters.unicode import cased_characters, matched_by_regex, member_ranges, with_other_cases
from cfgdecode.frontends.regex import ecmascript, flavours
from cfgdecode.frontends.regex.escapes import Named, named_member, read_escape
from cfgdecode.frontends.regex.flavours import ASCII, IGNORECASE, NEGATED, VERBOSE, BadPattern, Flavour
from cfgdecode.limits import call_limits, past_limit

_RANGES_PER_FOLDING, _FOLDED_PER_RANGE = 256, 4  # `re` folds a class by visiting each of its characters up to U+FFFF.
_RANGES_PER_PROPERTY = 1024  # Looking one up is a scan of all characters.
_LETTERS = (0x41, 0x5A), (0x61, 0x7A)
# The only characters beyond ASCII that fold to a letter of it: dotted and dotless i, the Kelvin sign, and the long s.
_WIDE_CASES = {
    Flavour.PYTHON: {0x130: b"Ii", 0x131: b"Ii", 0x212A: b"Kk", 0x17F: b"Ss"},
    Flavour.REGEX: {0x130: b"i", 0x131: b"I", 0x212A: b"Kk", 0x17F: b"Ss"},
    Flavour.RUST: {0x212A: b"Kk", 0x17F: b"Ss"},
}
_POSIX = re.compile(r"\[:\^?[a-z]+:\]")
_SET_OPERATORS = "&&", "--", "~~"
_SPACE = re.compile(r"(?:\s+|#[^\n]*)*")

Member = tuple[int, int] | Named


class Class(NamedTuple):
    regex: ir.Regex
    cost: int  # The work of reading the class, in the units of a RangeCount.
    length: int  # The number of characters that the class takes in the pattern.


@lru_cache(maxsize=1024)
def remembered_class(spelling: str, flags: int, flavour: Flavour) -> Class:
    """Caches `read_class` for one character, one escape, or a short class with no class inside it."""
    return read_class(spelling, 0, flags, flavour)


def read_class(text: str, start: int, flags: int, flavour: Flavour) -> Class:
    reader = _Reader(text, start, flags, flavour)
    ranges = reader.whole()
    if reader.is_ecma and all(low >= 0xD800 and high <= 0xDFFF for low, high in ranges):  # Surrogates never match.
        return Class(ir.NOTHING, reader.cost.total, reader.offset - start)
    is_single = len(ranges) == 1 and ranges[0][0] == ranges[0][1] and not 0xD800 <= ranges[0][0] <= 0xDFFF
    return Class(chr(ranges[0][0]) if is_single else ir.chars(ranges), reader.cost.total, reader.offset - start)


class _Reader:
    def __init__(self, text: str, offset: int, flags: int, flavour: Flavour) -> None:
        self._text, self.offset, self._flags, self._flavour = text, offset, flags, flavour
        self.is_ecma, self.cost = flavour in flavours.ECMA_FLAVOURS, RangeCount()

    def whole(self) -> Ranges:
        if len(self._text) == 1:
            return self._union([(ord(self._text), ord(self._text))])
        if self._text[self.offset] == "[":
            return self._bracketed(1)
        member = self._member()
        return self._union([self._counted(member) if isinstance(member, Named) else (member, member)])

    def _bracketed(self, depth: int) -> Ranges:
        if depth > call_limits().nesting and depth > 1:
            raise past_limit("nesting", "the depth of the pattern's classes")
        start = self.offset
        negated = self._text.startswith("^", start + 1)
        self.offset += 1 + negated
        self._flags ^= NEGATED * (negated and self.is_ecma)
        members = self._members(start, depth, may_be_empty=self._flavour is Flavour.ECMASCRIPT)
        if self._flavour is not Flavour.RUST:
            self.offset += 1
            return self._union(members, negated=negated)
        ranges = self._union(members)
        while (operator := self._text[self.offset]) != "]":
            self.offset += 2
            others = self._union(self._members(start, depth, may_be_empty=True))
            self.cost.add(len(ranges))
            shared = intersection(ranges, others)
            whole = ranges if operator == "-" else ranges + others
            ranges = shared if operator == "&" else intersection(whole, complement(shared))
        self.offset += 1
        return complement(ranges) if negated else ranges

    def _members(self, start: int, depth: int, *, may_be_empty: bool) -> list[Member]:
        """Reads the members of a class up to its closing bracket, or up to one of Rust's set operators."""
        text, is_rust = self._text, self._flavour is Flavour.RUST
        members: list[Member] = []
        while True:
            self._skip_space()
            if (at := self.offset) >= len(text):
                raise BadPattern("unterminated character set", start)
            is_operator = text.startswith(_SET_OPERATORS, at)
            if (members or may_be_empty) and (text[at] == "]" or (is_rust and is_operator)):
                return members
            posix = None if self.is_ecma else _POSIX.match(text, at)
            if self._flavour is Flavour.PYTHON and posix and (meant := posix_ranges(posix[0].strip("[:^]"))):
                raise BadPattern(_posix_advice(posix[0], meant), at, is_syntax=False)
            if self._flavour is Flavour.PYTHON and (posix or text.startswith("&&", at)):
                warn(f"{posix[0] if posix else '&&'} in a class is plain characters to Python's re, and so it is here")
            elif posix and (ranges := member_ranges(posix[0], only_ascii=is_rust or bool(self._flags & ASCII))):
                members.append(self._counted(Named(posix[0], ranges)))
                self.offset = posix.end()
                continue
            elif is_rust and text[at] == "[":
                members.append(self._counted(Named("", self._bracketed(depth + 1))))
                continue
            members += self._range()

    def _range(self) -> list[Member]:
        """Reads one member, or two with a hyphen between them."""
        text, start = self._text, self.offset
        self._refuse_set_syntax()
        low = self._member()
        self._skip_space()
        ends = "]-" if self._flavour is Flavour.RUST else "]"
        is_range = text.startswith("-", self.offset) and text[self.offset + 1 : self.offset + 2] not in ends
        if isinstance(low, Named) and not (is_range and (self.is_ecma or self._flavour is Flavour.PYTHON)):
            return [self._counted(low)]
        high = low
        if is_range:
            self._refuse_set_syntax()
            self.offset += 1
            high = self._member()
        if self.is_ecma and (isinstance(low, Named) or isinstance(high, Named)):  # The hyphen of `[\w-a]` is a member.
            return [self._counted(each) if isinstance(each, Named) else (each, each) for each in (low, ord("-"), high)]
        if isinstance(low, Named) or isinstance(high, Named) or high < low:
            raise BadPattern(f"bad character range {text[start : self.offset]}", start)
        return [(low, high)]

    def _refuse_set_syntax(self) -> None:
        """Pydantic's two engines disagree on nested classes and on operators such as `&&`."""
        is_set_syntax = self._text.startswith(("[", *_SET_OPERATORS), self.offset)
        if is_set_syntax and self._flavour in flavours.PYDANTIC_FLAVOURS and not self._ecma_posix_class():
            raise BadPattern("nested classes and set operations are not supported", self.offset, is_syntax=False)

    def _ecma_posix_class(self) -> re.Match[str] | None:
        """ECMA-262 has no POSIX classes, but nobody writes `[[:alpha:]]` to mean one of "[:alph" and then a bracket."""
        has_them = self.is_ecma and self._flavour is not Flavour.PYDANTIC_PYTHON
        return ecmascript.POSIX_CLASS.match(self._text, self.offset) if has_them else None

    def _member(self) -> int | Named:
        if self._text[self.offset] == "[" and (posix := self._ecma_posix_class()):
            if (ranges := posix_ranges(posix[2])) is None:
                raise BadPattern(f"there is no POSIX class {posix[0]:.80}", self.offset)
            self.offset = posix.end()
            return named_member(posix[0], ranges, self._flags, self._flavour, negated=bool(posix[1]))
        if self._text[self.offset] != "\\":
            self.offset += 1
            return ord(self._text[self.offset - 1])
        member, self.offset = read_escape(self._text, self.offset, self._flags, self._flavour)
        return member

    def _counted(self, named: Named) -> Named:
        pays_for_lookup = named.spelling.startswith(("\\p", "\\P")) and not self.is_ecma
        self.cost.add(len(named.ranges) + _RANGES_PER_PROPERTY * pays_for_lookup)
        return named

    def _skip_space(self) -> None:
        if self._flavour is Flavour.RUST and self._flags & VERBOSE and (space := _SPACE.match(self._text, self.offset)):
            self.offset = space.end()

    def _union(self, members: list[Member], *, negated: bool = False) -> Ranges:
        if self._flags & IGNORECASE and self._flavour is Flavour.RUST:
            members = [self._folded_before_negation(each) if isinstance(each, Named) else each for each in members]
        ranges = [each for member in members for each in (member.ranges if isinstance(member, Named) else [member])]
        if self._flags & IGNORECASE and self.is_ecma:
            ranges = with_other_cases(ranges)
            self.cost.add(len(ranges))
        elif self._flags & IGNORECASE:
            is_ascii = all(not isinstance(member, Named) and member[1] < 128 for member in members)
            if is_ascii:
                ranges = self._with_ascii_cases(ranges)
            elif self._flavour is Flavour.RUST:
                self.cost.add(_RANGES_PER_FOLDING)
                ranges = self._with_ascii_cases(ranges) if self._flags & ASCII else with_other_cases(ranges)
            else:
                return self._folded_by_engine(members, complement(ranges) if negated else ranges, negated)
        return complement(ranges) if negated else ranges

    def _folded_before_negation(self, named: Named) -> Named:
        if not named.spelling.startswith(("\\P", "[:^")):
            return named
        return Named("", self._union([Named("", complement(named.ranges))], negated=True))

    def _with_ascii_cases(self, ranges: Ranges) -> Ranges:
        letters = [(max(low, first), min(high, last)) for low, high in ranges for first, last in _LETTERS]
        others = [(low ^ 32, high ^ 32) for low, high in letters if low <= high]
        for wide, narrow in () if self._flags & ASCII else _WIDE_CASES[self._flavour].items():
            others += [(wide, wide) for low, high in ranges if low <= narrow[0] <= high or low <= narrow[-1] <= high]
        return ranges + others

    def _folded_by_engine(self, members: list[Member], exact: Ranges, negated: bool) -> Ranges:
        """Case folding has many exceptions, which change between versions, so the engine itself is asked."""
        spans = [member for member in members if not isinstance(member, Named)]
        self.cost.add(_RANGES_PER_FOLDING + sum(min(high - low, 0xFFFF) for low, high in spans) // _FOLDED_PER_RANGE)
        spelling, only_ascii = f"[{'^' * negated}{''.join(map(_spelled, members))}]", self._flags & ASCII
        if self._flavour is Flavour.REGEX or re.search(r"\\[pP]", spelling):
            self.cost.add(_RANGES_PER_PROPERTY)
            return matched_by_regex(f"(?i{'a' if only_ascii else ''}){spelling}")
        before, after = (set(re.findall(spelling, cased_characters(), x | only_ascii)) for x in (0, IGNORECASE))
        return complement(complement(exact + _singles(after - before)) + _singles(before - after))


def _posix_advice(spelling: str, ranges: Ranges) -> str:
    """Explains why a POSIX class is refused: its author means the class, but `re` would reject the class's texts."""
    spans = "".join("-".join(map(_readable, dict.fromkeys(each))) for each in ranges)
    way = f"negate a class of {spans}" if "^" in spelling else f"write {spans} in its place"
    return f"Python's re has no POSIX classes, and reads {spelling} as plain characters; {way}"


def _readable(code: int) -> str:
    return chr(code) if chr(code).isalnum() else f"\\x{code:02x}"


def _spelled(member: Member) -> str:
    return member.spelling if isinstance(member, Named) else "-".join(f"\\U{x:08x}" for x in dict.fromkeys(member))


def _singles(characters: Iterable[str]) -> Ranges:
    return [(code, code) for code in map(ord, characters)]
