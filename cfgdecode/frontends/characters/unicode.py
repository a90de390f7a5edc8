"""Unicode's properties and cases. The properties are those of the `regex` package, which follows each new version."""

import re
import unicodedata
from bisect import bisect_left
from functools import cache, lru_cache

import numpy as np

from cfgdecode import _core
from cfgdecode.frontends.characters.ranges import Ranges, complement, intersection
from cfgdecode.ir import LAST_CODE_POINT
from cfgdecode.limits import check_deadline

_PROPERTY_NAME = re.compile(r"[\w =:^&./-]{1,80}", re.ASCII)


def property_ranges(name: str) -> Ranges | None:
    """What `\\p{name}` stands for, or None if there is no such property."""
    return member_ranges(f"\\p{{{name}}}") if _PROPERTY_NAME.fullmatch(name) else None


@lru_cache(maxsize=256)
def member_ranges(member: str, *, only_ascii: bool = False) -> Ranges | None:
    r"""The characters that the `regex` package matches with a member of a class, such as `\w` or `[:alpha:]`."""
    import regex

    try:
        return matched_by_regex(f"(?{'a' if only_ascii else 'u'})[{member}]")
    except (regex.error, ArithmeticError):  # The package tries to read a property's value as a number first.
        return None


def matched_by_regex(character_class: str) -> Ranges:
    import regex

    check_deadline()  # Each scan takes milliseconds.
    runs = regex.compile(f"{character_class}+", cache_pattern=False).finditer(_every_character())
    return [(run.start(), run.end() - 1) for run in runs]


@cache
def python_ranges(name: str) -> Ranges:
    """The "word", "digit", "space" or "cased" characters of the running Python."""
    return _core.unicode_ranges(name)


@cache
def unassigned_in_python() -> Ranges:
    """The code points that Python does not know. Its version of Unicode may be older than that of `regex`."""
    is_unassigned = bytes([category == "Cn" for category in map(unicodedata.category, _every_character())])
    return [(run.start(), run.end() - 1) for run in re.finditer(b"\1+", is_unassigned)]


def assigned_word_characters() -> Ranges:
    """Unicode's `\\w`, which unlike Python's has the combining marks, without what is too new for this Python."""
    words, in_python = member_ranges("\\w") or [], python_ranges("word")
    others = (code for low, high in intersection(words, complement(in_python)) for code in range(low, high + 1))
    assigned = [(code, code) for code in others if unicodedata.category(chr(code)) != "Cn"]
    return intersection(words, in_python + assigned)


def with_other_cases(ranges: Ranges) -> Ranges:
    """`ranges` with the other cases of their letters, by Unicode's simple case folding, as in Rust and ECMA-262."""
    codes, groups = _case_groups()
    cased = (code for low, high in ranges for code in codes[bisect_left(codes, low) : bisect_left(codes, high + 1)])
    return ranges + [(other, other) for other in {other for code in cased for other in groups[code]}]


@cache
def cased_characters() -> str:
    return "".join(chr(code) for low, high in python_ranges("cased") for code in range(low, high + 1))


@cache
def _every_character() -> str:
    return np.arange(LAST_CODE_POINT + 1, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


@cache
def _case_groups() -> tuple[list[int], dict[int, list[int]]]:
    """The characters that have cases, in order, and for each all of its cases."""
    groups: dict[str, list[int]] = {}
    for character in cased_characters():
        folded = character.casefold()
        groups.setdefault(folded if len(folded) == 1 else character.lower(), []).append(ord(character))
    by_code = {code: group for group in groups.values() for code in group}
    return sorted(by_code), by_code
