"""The rules that only the ECMAScript flavours have. The parser and the reader of classes call them where they differ.

The syntax is ECMA-262's over code points, with the leniency of its Annex B. What engines disagree on is refused.
"""

import re
from functools import cache

from cfgdecode import ir
from cfgdecode.frontends.characters import unicode
from cfgdecode.frontends.characters.ranges import DIGITS, SPACES, WORD, Ranges, complement, intersection, posix_ranges
from cfgdecode.frontends.regex.flavours import NEGATED, BadPattern, Flavour, flags_of

DOT = ir.chars([(0x0A, 0x0A), (0x0D, 0x0D), (0x2028, 0x2029)], negated=True)
POSIX_CLASS = re.compile(r"\[:(\^?)([A-Za-z]+):\]")

# Python or Rust reads these braces as a count or as a kind of \b, and other engines read them as plain text.
_DISPUTED_BRACES = re.compile(r"\{\s*[0-9,][0-9,\s]*\}|(?<=\\b)\{")
_GROUP_OPENER = re.compile(r"\(\?(?:P?<[\w$]+>|(?P<on>[isu]*)(?:-(?P<off>[is]+))?[:)])")
_CODE = re.compile(r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|[ux]\{([0-9a-fA-F]{1,6})\}|c([a-zA-Z])|0(?![0-9]))")
_SURROGATE_PAIR = re.compile(r"\\u(d[89ab][0-9a-f]{2})\\u(d[c-f][0-9a-f]{2})", re.IGNORECASE)


def refuse_disputed_syntax(text: str, start: int) -> None:
    """Checks a brace that begins no count, or the bracket that opens a class."""
    if _DISPUTED_BRACES.match(text, start):
        problem = "engines disagree on these braces: write {least,most} without spaces, or escape them"
        raise BadPattern(problem, start, is_syntax=False)
    if (posix := POSIX_CLASS.match(text, start)) and posix_ranges(posix[2]):
        raise BadPattern(f"a POSIX class stands inside brackets: write [{posix[0]}]", start)


def read_group_opener(text: str, start: int, flags: int) -> tuple[int, int]:
    """Reads `(?<name>`, `(?i:` or `(?i)`. Returns the flags that hold after it, and where it stops."""
    if not (found := _GROUP_OPENER.match(text, start)):
        raise BadPattern("this kind of group is not supported", start, is_syntax=False)
    on, off = (flags_of((letters or "").replace("u", "")) for letters in found.groups())
    return (flags | on) & ~off, found.end()


def read_character_code(text: str, start: int) -> tuple[int, int]:
    """Reads an escape such as `\\x41`, `\\u{41}` or `\\cA`. Returns its code point, and where it stops."""
    if found := _SURROGATE_PAIR.match(text, start):
        return 0x10000 + (int(found[1], 16) - 0xD800 << 10) + int(found[2], 16) - 0xDC00, found.end()
    if found := _CODE.match(text, start):
        code = ord(found[4]) % 32 if found[4] else int(found[1] or found[2] or found[3] or "0", 16)
        if code > ir.LAST_CODE_POINT:
            raise BadPattern("there is no such character", start)
        return code, found.end()
    if (letter := text[start + 1]) in "123456789k":
        raise BadPattern("a backreference cannot be enforced", start, is_syntax=False)
    if letter in "pP":
        raise BadPattern(f"\\{letter} needs the name of a Unicode property, as in \\{letter}{{L}}", start)
    raise BadPattern(f"the escape \\{letter} is not supported", start, is_syntax=False)


def named_class(letter: str, flags: int, flavour: Flavour) -> Ranges:
    """The characters of `\\d`, `\\s` or `\\w`."""
    if flavour is Flavour.ECMASCRIPT:
        return DIGITS if letter == "d" else WORD if letter == "w" else [*SPACES, (0xFEFF, 0xFEFF)]
    if not flags & NEGATED:
        return DIGITS if letter == "d" else _pydantic_word(flavour) if letter == "w" else SPACES
    if letter == "d":
        return property_in_pydantic(unicode.property_ranges("Nd") or [], flags)
    if letter == "s":
        return [*SPACES, (0x1C, 0x1F), (0x85, 0x85)]
    return _pydantic_word(flavour) + (unicode.unassigned_in_python() if flavour is Flavour.PYDANTIC_RUST else [])


def property_in_pydantic(ranges: Ranges, flags: int) -> Ranges:
    """Pydantic's engine may or may not know the characters that are too new for this Python."""
    too_new = unicode.unassigned_in_python()
    return ranges + too_new if flags & NEGATED else intersection(ranges, complement(too_new))


@cache
def _pydantic_word(flavour: Flavour) -> Ranges:
    return unicode.assigned_word_characters() if flavour is Flavour.PYDANTIC_RUST else unicode.python_ranges("word")
