"""Parses ECMA-262 patterns, over code points and with the leniency of its Annex B; or Rust's, for Pydantic."""

import re
from functools import cache
from typing import Literal

from cfgdecode import ir
from cfgdecode.errors import CfgdecodeError, GrammarError, LimitExceeded
from cfgdecode.frontends.characters.ranges import (
    DIGITS,
    SPACES,
    WORD,
    RangeCount,
    Ranges,
    complement,
    intersection,
    posix_ranges,
)
from cfgdecode.frontends.characters.unicode import (
    assigned_word_characters,
    property_ranges,
    python_ranges,
    unassigned_in_python,
    with_other_cases,
)
from cfgdecode.limits import call_limits, check_source_size, past_limit

Engine = Literal["ecma", "rust", "python"]

_LITERALS = re.compile(r"[^\\^$.|?*+()\[{]+(?![?*+{])")
_QUANTIFIER = re.compile(r"(?:([?*+])|\{([0-9]+)(,([0-9]*))?\})\??")
# A count or a kind of \b to Python or to Rust, plain text to others.
_DISPUTED_BRACES = re.compile(r"\{\s*[0-9,][0-9,\s]*\}|(?<=\\b)\{")
_GROUP = re.compile(r"\((?:\?(?:(?P<look><?[=!])|P?<[\w$]+>|(?P<on>[isu]*)(?:-(?P<off>[is]+))?(?P<end>[:)])))?")
_CODE = re.compile(r"x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|[ux]\{([0-9a-fA-F]{1,6})\}|c([a-zA-Z])|0(?![0-9])")
_SURROGATE_PAIR = re.compile(r"u(d[89ab][0-9a-f]{2})\\u(d[c-f][0-9a-f]{2})", re.IGNORECASE)
_PROPERTY = re.compile(r"\{([^}]*)\}|([A-Z])")
_POSIX_CLASS = re.compile(r"\[:(\^?)([A-Za-z]+):\]")
_RUST_SET_SYNTAX = re.compile(r"\[|&&|--|~~")
_CONTROLS = {"t": 9, "n": 10, "v": 11, "f": 12, "r": 13}
_COUNTS = {"?": (0, 1), "*": (0, None), "+": (1, None)}
_DOT = ir.chars([(0x0A, 0x0A), (0x0D, 0x0D), (0x2028, 0x2029)], negated=True)
_WIDE_DOT = ir.chars([(10, 10)], negated=True)
_LAST_LINE_END = ir.ahead(ir.seq(ir.repeat("\n", 0, 1), ir.TEXT_END))  # Python's `$`.


class PatternError(Exception):
    def __init__(self, why: str, error: type[CfgdecodeError] = GrammarError) -> None:
        super().__init__(why)
        self.error = error


@cache
def _word_ranges(engine: Engine) -> Ranges:
    """The characters that `\\w` surely matches."""
    if engine == "rust":
        return assigned_word_characters()
    return python_ranges("word") if engine == "python" else WORD


@cache
def _word_character(engine: Engine) -> ir.Regex:
    return ir.chars(_word_ranges(engine))


class Parser:
    """With `wide_dot`, a dot is all but a line feed, as most engines have it.

    Pydantic hands a pattern to the `engine` "rust" or "python". Their classes depend on their version of Unicode, so
    the result is then a subset of what the engine matches.
    """

    def __init__(self, pattern: str, *, engine: Engine = "ecma", wide_dot: bool = False, flags: str = "") -> None:
        self._text, self._at, self._engine = pattern, 0, engine
        self._for_pydantic = engine != "ecma"
        self._dot = _WIDE_DOT if wide_dot or self._for_pydantic else _DOT
        self._flags = flags
        self._is_denied = False  # Inside a negative lookaround, where it takes a superset to leave a subset.
        self.assertions = 0  # Anchors, lookarounds and empty classes: what can leave a pattern with no match.
        self.has_dot = self.has_boundary = False
        self.range_count = RangeCount()  # Of named classes and other cases. The rest is as large as its source.

    def parse(self) -> ir.Regex:
        check_source_size(len(self._text), "a pattern")
        regex = self._alternatives(0)
        if self._at < len(self._text):
            raise self._error("this parenthesis closes nothing")
        return regex

    def _error(self, why: str, error: type[CfgdecodeError] = GrammarError) -> PatternError:
        return PatternError(f"{why}, at position {self._at} of the pattern {self._text[:200]!r}", error)

    def _alternatives(self, depth: int) -> ir.Regex:
        if depth and depth > call_limits().nesting:
            raise self._error(str(past_limit("nesting", "the nesting of its groups")), LimitExceeded)
        text = self._text
        options: list[list[ir.Regex]] = [[]]
        while self._at < len(text) and (character := text[self._at]) != ")":
            if character == "|":
                self._at += 1
                options.append([])
            elif "i" not in self._flags and (run := _LITERALS.match(text, self._at)) and run[0].isprintable():
                self._at = run.end()
                options[-1].append(run[0])
            else:
                part = self._quantified(self._atom(character, depth))
                options[-1] += part[1:] if part and part[0] == ir.SEQ else (part,)
        return ir.alt(*[ir.seq(*parts) if parts else "" for parts in options])

    def _quantified(self, atom: ir.Regex) -> ir.Regex:
        found = _QUANTIFIER.match(self._text, self._at)
        if found is None:
            return atom
        if found[1]:
            least, most = _COUNTS[found[1]]
        else:
            if any(digits and (len(digits) > 20 or int(digits) >= ir.MAX_COUNT) for digits in (found[2], found[4])):
                raise self._error(f"a count is past the limit of {ir.MAX_COUNT - 1:,}", LimitExceeded)
            least = int(found[2])
            most = int(found[4]) if found[4] else None if found[3] else least
            if most is not None and most < least:
                raise self._error("the counts are out of order")
        self._at = found.end()
        return ir.repeat(atom, least, most)

    def _atom(self, character: str, depth: int) -> ir.Regex:
        if character == "(":
            return self._group(depth)
        if character in "?*+{" and _QUANTIFIER.match(self._text, self._at):
            raise self._error("there is nothing to repeat")
        if character == "{" and _DISPUTED_BRACES.match(self._text, self._at):
            raise self._error("engines disagree on these braces: write {least,most} without spaces, or escape them")
        if (posix := _POSIX_CLASS.match(self._text, self._at)) and posix_ranges(posix[2]):
            raise self._error(f"a POSIX class stands inside brackets: write [{posix[0]}]")
        self._at += 1
        if character == "[":
            return self._class()
        if character == ".":
            self.has_dot = True
            return ir.ANY_CHAR if "s" in self._flags else self._dot
        if character in "^$":
            self.assertions += 1
            if character == "$" and self._for_pydantic and self._is_denied:
                return _LAST_LINE_END
            return ir.TEXT_START if character == "^" else ir.TEXT_END
        if character != "\\":
            return self._set([(ord(character), ord(character))])
        letter = self._text[self._at : self._at + 1]
        if letter in ("b", "B") or (self._for_pydantic and letter in ("A", "z", "Z")):
            self._at += 1
            self.assertions += 1
            return self._boundary(letter == "b") if letter in "bB" else ir.TEXT_START if letter == "A" else ir.TEXT_END
        escaped = self._escape(False)
        return self._set([(escaped, escaped)] if isinstance(escaped, int) else escaped)

    def _boundary(self, wanted: bool) -> ir.Regex:
        self.has_boundary = True
        sides = (True, not wanted), (False, wanted)
        word = _word_character(self._engine)
        self._counted(_word_ranges(self._engine))
        return ir.alt(*(ir.seq(ir.behind(word, positive=a), ir.ahead(word, positive=b)) for a, b in sides))

    def _group(self, depth: int) -> ir.Regex:
        found = _GROUP.match(self._text, self._at)
        assert found is not None
        if found[0] == "(" and self._text.startswith("?", found.end()):
            raise self._error("this kind of group is not supported")
        self._at, outer, look = found.end(), self._flags, found["look"]
        if found["end"]:
            self._flags = "".join(flag for flag in outer + found["on"] if flag not in (found["off"] or ""))
            if found["end"] == ")":
                return ""
        denies = look in ("!", "<!")
        self._is_denied ^= denies
        body = self._alternatives(depth + 1)
        self._is_denied ^= denies
        if self._at == len(self._text):
            raise self._error("a parenthesis is not closed")
        self._at, self._flags = self._at + 1, outer
        if not look:
            return body
        self.assertions += 1
        return (ir.behind if look[0] == "<" else ir.ahead)(body, positive=not denies)

    def _class(self) -> ir.Regex:
        text, ranges = self._text, []
        negated = text.startswith("^", self._at)
        self._at += negated
        first = self._at
        while not text.startswith("]", self._at) or (self._for_pydantic and self._at == first):
            low = self._class_member(negated)
            if text.startswith("-", self._at) and not text.startswith("-]", self._at):
                high = self._class_member(negated, skip=1)
                if isinstance(low, int) and isinstance(high, int):
                    if low > high:
                        raise self._error("the range is out of order")
                    ranges.append((low, high))
                    continue
                ranges += [(45, 45), *([(high, high)] if isinstance(high, int) else high)]
            ranges += [(low, low)] if isinstance(low, int) else low
        self._at += 1
        return self._set(ranges, negated)

    def _class_member(self, negated: bool, skip: int = 0) -> int | Ranges:
        if self._engine != "python" and (posix := _POSIX_CLASS.match(self._text, self._at + skip)):
            return self._posix_class(posix)
        if self._for_pydantic and _RUST_SET_SYNTAX.match(self._text, self._at):
            raise self._error("nested classes and set operations are not supported")
        self._at += skip
        if self._at >= len(self._text):
            raise self._error("a bracket is not closed")
        self._at += 1
        character = self._text[self._at - 1]
        return self._escape(negated) if character == "\\" else ord(character)

    def _posix_class(self, found: re.Match[str]) -> Ranges:
        """ECMA-262 has none, but nobody writes `[[:alpha:]]` to mean one of "[:alph" and then a bracket."""
        ranges = posix_ranges(found[2])
        if ranges is None:
            raise self._error(f"there is no POSIX class {found[0]:.80}")
        self._at = found.end()
        ranges = with_other_cases(ranges) if "i" in self._flags else ranges
        return complement(ranges) if found[1] else ranges

    def _set(self, ranges: Ranges, negated: bool = False) -> ir.Regex:
        if "i" in self._flags:
            ranges = self._counted(with_other_cases(ranges))
        if negated:
            ranges = complement(ranges)
        if all(low >= 0xD800 and high <= 0xDFFF for low, high in ranges):
            self.assertions += 1
            return ir.NOTHING
        return chr(ranges[0][0]) if len(ranges) == 1 and ranges[0][0] == ranges[0][1] else ir.chars(ranges)

    def _counted(self, ranges: Ranges) -> Ranges:
        try:
            self.range_count.add(len(ranges))
        except LimitExceeded as error:
            raise self._error(str(error), LimitExceeded) from None
        return ranges

    def _escape(self, negated: bool) -> int | Ranges:
        """After a backslash. `negated` says that what it stands for is being left out."""
        text, at = self._text, self._at
        if at == len(text):
            raise self._error("the pattern ends in a backslash")
        letter = text[at]
        if letter in "dDwWsSpP":
            self._at += 1
            ranges = self._named_class(letter.lower(), generous=negated ^ letter.isupper() ^ self._is_denied)
            if "i" in self._flags:  # Before the complement, or the Kelvin sign would bring "k" into \W.
                ranges = with_other_cases(ranges)
            return self._counted(complement(ranges) if letter.isupper() else ranges)
        if found := _SURROGATE_PAIR.match(text, at):
            self._at = found.end()
            return 0x10000 + (int(found[1], 16) - 0xD800 << 10) + int(found[2], 16) - 0xDC00
        if found := _CODE.match(text, at):
            code = ord(found[4]) % 32 if found[4] else int(found[1] or found[2] or found[3] or "0", 16)
            if code > ir.LAST_CODE_POINT:
                raise self._error("there is no such character")
            self._at = found.end()
            return code
        if letter in "123456789k":
            raise self._error("a backreference cannot be enforced")
        if letter not in "tnvfrb" and (
            (letter.isascii() and letter.isalnum()) or (self._for_pydantic and letter in "<>")
        ):
            raise self._error(f"the escape \\{letter} is not supported")
        self._at += 1
        return 8 if letter == "b" else _CONTROLS.get(letter, ord(letter))

    def _named_class(self, letter: str, generous: bool) -> Ranges:
        widen = self._for_pydantic and generous
        if letter == "s":
            return SPACES + ([(0x1C, 0x1F), (0x85, 0x85)] if widen else [(0xFEFF, 0xFEFF)] * (not self._for_pydantic))
        if letter == "w":
            return _word_ranges(self._engine) + (unassigned_in_python() if widen and self._engine == "rust" else [])
        if letter == "d" and not widen:
            return DIGITS
        name = "Nd"
        if letter == "p":
            found = _PROPERTY.match(self._text, self._at)
            name = found[1] or found[2] or "" if found else ""
            self._at = found.end() if found else self._at
        ranges = property_ranges(name)
        if ranges is None:
            raise self._error(f"there is no Unicode property {name!r:.80}")
        if not self._for_pydantic or name == "Any":
            return ranges
        return ranges + unassigned_in_python() if widen else intersection(ranges, complement(unassigned_in_python()))
