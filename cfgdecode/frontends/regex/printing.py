"""Writes an expression as a pattern that means the same to ECMA-262 with its `u` flag, to Python, and to Rust.

Each class is spelled out, and no flag or shorthand is used on which those engines differ.
"""

from cfgdecode import ir
from cfgdecode.frontends.characters.ranges import Ranges, complement, intersection, ranges_of

_DEEPEST = 60  # Regex engines limit how deeply a pattern may nest.
_SURROGATES = [(0xD800, 0xDFFF)]
_CONTROLS = {"\t": r"\t", "\n": r"\n", "\r": r"\r"}
_SIGNS = {(0, 1): "?", (0, ir.UNBOUNDED): "*", (1, ir.UNBOUNDED): "+"}
_LOOKAROUNDS = {(ir.AHEAD, True): "=", (ir.AHEAD, False): "!", (ir.BEHIND, True): "<=", (ir.BEHIND, False): "<!"}
# How tightly a piece of a pattern binds.
_CHOICE, _SEQUENCE, _ATOM = range(3)


class _NoPattern(Exception):
    pass


def pattern_of(regex: ir.Regex, longest: int, *, lookarounds: bool) -> str | None:
    """Returns a pattern for a match of the whole text. The pattern can stand between two anchors without a group.

    Returns None if it would be longer than `longest`, or needs an operator that patterns lack, such as an intersection.
    """
    printer = _Printer(longest, lookarounds)
    try:
        printer.write(regex, _SEQUENCE, 0)
    except _NoPattern:
        return None
    return "".join(printer.pieces)


class _Printer:
    def __init__(self, longest: int, lookarounds: bool) -> None:
        self.pieces: list[str] = []
        self._characters_left, self._lookarounds = float(longest), lookarounds

    def write(self, regex: ir.Regex, needed: int, depth: int) -> None:
        """Writes `regex`, and puts a group around it if it binds less tightly than `needed`."""
        if depth > _DEEPEST:
            raise _NoPattern
        if _binding(regex) < needed:
            self._add("(?:")
            self.write(regex, _CHOICE, depth + 1)
            self._add(")")
        elif isinstance(regex, str):
            self._add("".join([_character(each, r"^$\.*+?()[]{}|") for each in regex]))
        elif regex[0] == ir.CHARS or regex == ir.NOTHING:
            self._add(_class(ranges_of(regex[1]) if regex[1:] else []))
        elif regex[0] in (ir.SEQ, ir.ALT):
            for index, part in enumerate(regex[1:]):
                self._add("|" if index and regex[0] == ir.ALT else "")
                self.write(part, _CHOICE if regex[0] == ir.ALT else _SEQUENCE, depth + 1)
        elif regex[0] == ir.REPEAT:
            self.write(regex[1], _ATOM, depth + 1)
            self._add(_quantifier(regex[2], regex[3]))
        elif regex[0] in (ir.AHEAD, ir.BEHIND) and self._lookarounds:
            self._add(f"(?{_LOOKAROUNDS[regex[0], bool(regex[2])]}")
            self.write(regex[1], _CHOICE, depth + 1)
            self._add(")")
        else:
            raise _NoPattern

    def _add(self, text: str) -> None:
        # Empty parts count too, because a tree with shared subtrees can have exponentially many.
        self._characters_left -= len(text) or 0.1
        if self._characters_left < 0:
            raise _NoPattern
        self.pieces.append(text)


def _binding(regex: ir.Regex) -> int:
    if isinstance(regex, str):
        return _ATOM if len(regex) == 1 else _SEQUENCE
    if regex[0] == ir.ALT:
        return _CHOICE if regex[1:] else _ATOM
    return _ATOM if regex[0] == ir.CHARS else _SEQUENCE


def _quantifier(least: int, most: int) -> str:
    counts = str(least) if least == most else f"{least},{'' if most == ir.UNBOUNDED else most}"
    return _SIGNS.get((least, most), f"{{{counts}}}")


def _class(ranges: Ranges) -> str:
    is_negated = bool(ranges) and ranges[-1][1] == ir.LAST_CODE_POINT
    listed = intersection(complement(ranges) if is_negated else ranges, complement(_SURROGATES))
    if not listed:
        return r"[\s\S]" if is_negated else r"[^\s\S]"
    spans = []
    for low, high in listed:
        first, last = (_character(chr(code), r"\[]^-") for code in (low, high))
        spans.append(first if low == high else f"{first}{'-' * (high > low + 1)}{last}")
    return f"[{'^' * is_negated}{''.join(spans)}]"


def _character(character: str, special: str) -> str:
    code = ord(character)
    if character in special:
        return f"\\{character}"
    if character.isprintable() or code > 0xFFFF:  # The engines share no escape for the higher planes.
        return character
    return _CONTROLS.get(character) or (f"\\x{code:02x}" if code < 0x100 else f"\\u{code:04x}")
