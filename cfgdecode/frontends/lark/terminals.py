# This module is compiled, with the types in terminals.pxd. An edit takes effect only after `make build`.
"""From the body of a Lark terminal to its expression. Errors do not say where they are.

Lark pastes a terminal's parts into one pattern, and ends it where `re.match` does. Here each literal is lowered once,
and the parts are joined as expressions, in Lark's order. The pasted text is kept too: Lark's lexers sort by it, and
it is what is read where pasting changes a meaning, as in `/a|b/ "c"`.

A terminal that Lark would refuse, since it can be empty or uses llguidance's additions, gets llguidance's meaning: its
*whole* regular language, which ends at the longest match.
"""

import re

from cfgdecode import ir
from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.frontends.characters.ranges import RangeCount
from cfgdecode.frontends.lark.definitions import Definitions, parts_first
from cfgdecode.frontends.lark.inlines import substring_chunks
from cfgdecode.frontends.lark.literals import lark_value, llguidance_value
from cfgdecode.frontends.lark.options import Options
from cfgdecode.frontends.lark.trees import (
    Alias,
    Body,
    Complement,
    Definition,
    Edited,
    Group,
    Inline,
    Intersection,
    Item,
    Range,
    Repeat,
    TemplateUse,
)
from cfgdecode.frontends.literals.substrings import runs_of_chunks
from cfgdecode.frontends.regex import Flavour, Lowered, lower_pattern, syntax
from cfgdecode.frontends.regex.trees import has_lookaround
from cfgdecode.limits import call_limits


class NotLarks(GrammarError):
    """Only llguidance gives the terminal a meaning."""


class Piece:
    """A terminal, or a part of one."""

    def __init__(
        self,
        value: str,
        pattern: str,
        item: syntax.Item | None,
        is_open: bool = False,
        has_runs: bool = False,
        flags: str = "",
        is_string: bool = False,
    ) -> None:
        self.value, self.flags, self.is_string = value, flags, is_string  # As in Lark's `Pattern`.
        self.pattern = pattern  # What is pasted.
        self.item = item  # None if it cannot be read alone.
        self.is_open = is_open  # It must be pasted to be joined.
        self.has_runs = has_runs


class Terminals:
    """Those of one grammar, in one of the two meanings."""

    def __init__(self, definitions: Definitions, options: Options, *, is_whole: bool = False) -> None:
        self._by_name, self._flags, self._is_whole = definitions.by_name, options.g_regex_flags, is_whole
        self._is_llguidance = definitions.llguidance is not None
        self._flavour = Flavour.RUST if self._is_llguidance else options.flavour
        self._known: dict[Definition, Piece] = {}
        self._literals: dict[str, Piece] = {}
        self._handed_out: set[int] = set()
        self._range_count, self._deepest = RangeCount(), call_limits().nesting
        self._room = call_limits().source_size // 4  # For copies, of which a few lines can ask for gigabytes.

    def named(self, terminal: Definition) -> Piece:
        piece = self._part(terminal)
        if id(piece) in self._handed_out:  # Under another name, it is hashed again.
            self._pasted([piece], "")
        self._handed_out.add(id(piece))
        return piece

    def of_body(self, body: Body, owner: Definition) -> Piece:
        return self._choice([self._sequence(option, owner) for option in body])

    def lowered(self, pattern: str) -> Lowered:
        lowered = lower_pattern(pattern, self._flags, whole_text=self._is_whole, flavour=self._flavour)
        if lowered.ranges:
            self._range_count.add(lowered.ranges)
        return lowered

    def item_of(self, piece: Piece) -> syntax.Item:
        return piece.item or self.lowered(piece.pattern).item

    def _part(self, terminal: Definition) -> Piece:
        if terminal not in self._known:
            is_leaf = not (terminal.parts or terminal.extensions)
            for each in [terminal] if is_leaf else parts_first([terminal], self._known):
                options = [self._sequence(option, each) for option in each.body or ()]
                self._known[each] = self._choice([*map(self._known.__getitem__, each.extensions), *options])
        return self._known[terminal]

    def _piece(self, item: Item, owner: Definition) -> Piece:
        if isinstance(item, str):
            if item[0] == "<":
                raise GrammarError(f"a terminal cannot hold the token {item:.80}; put it in a rule")
            if item[0] not in '"/':
                return self._part(owner.parts.get(item) or self._used_by_rule(item, owner))
            return self._literals.get(item) or self._literals.setdefault(item, self._literal(item))
        if isinstance(item, Repeat):
            return self._repeat(self._piece(item.item, owner), item)
        if isinstance(item, Group):
            inner = self.of_body(item.options, owner)
            return self._repeat(inner, Repeat(item, 0, 1, "?")) if item.is_optional else inner
        if isinstance(item, Range):
            return self._range(item)
        if isinstance(item, Edited):
            return self._read(item.pattern.value, "".join(item.pattern.flags), item.pattern.type == "str")
        if isinstance(item, Alias | TemplateUse):
            raise GrammarError(f"a terminal cannot have {'an alias' if isinstance(item, Alias) else 'a template'}")
        if isinstance(item, Inline) and item.directive != "%regex":
            raise GrammarError(f"a terminal cannot hold {item.directive}; put it in a rule")
        if not self._is_whole:
            raise NotLarks("it uses llguidance's &, ~ or %regex")
        return self._addition(item, owner)

    def _used_by_rule(self, name: str, rule: Definition) -> Definition:
        used = self._by_name.get(rule.renamed.get(name, name))
        if used is None or not used.is_terminal or used.body is None:
            raise GrammarError(f"it stands for a terminal, so it can use only defined terminals, and not '{name}'")
        return used

    # Leaves

    def _literal(self, spelling: str) -> Piece:
        is_string = spelling[0] == '"'
        text, _, flags = spelling[1:].rpartition(spelling[0])
        if self._is_llguidance:
            return self._read(llguidance_value(text) if is_string else text, flags, is_string)
        if "\n" in text and "x" not in flags:
            raise GrammarError("a regex can hold a line break only under the flag x")
        if not text and not self._is_whole:
            raise NotLarks("it holds the empty string")
        value = text if self._is_whole and not is_string else lark_value(text, is_string=is_string)
        return self._read(value, "".join(dict.fromkeys(flags)), is_string)

    def _range(self, ends: Range) -> Piece:
        texts = [each[1:-1] for each in (ends.first, ends.last)]
        values = [
            llguidance_value(each) if self._is_llguidance else lark_value(each, is_string=False) for each in texts
        ]
        if any(len(value) != 1 for value in values):
            raise GrammarError("each end of a range must be one character")
        first, last = [f"\\U{ord(value):08x}" for value in values] if self._is_llguidance else texts
        return self._read(f"[{first}-{last}]")

    def _read(self, value: str, flags: str = "", is_string: bool = False) -> Piece:
        pattern = _with_flags(re.escape(value) if is_string else value, flags)
        if is_string and not (flags or self._flags):
            return Piece(value, pattern, syntax.make_item(value, len(value), len(value), 0), False, False, "", True)
        try:
            lowered = self.lowered(pattern)
        except GrammarError:
            if self._is_whole:
                raise
            return Piece(value, pattern, None, True, False, flags)  # It may yet be completed, as /(/ is by /)/.
        if self._is_whole and has_lookaround(lowered.regex):
            raise NotLarks("a terminal that ends at its longest match cannot have a lookaround, or an anchor inside it")
        return Piece(value, pattern, lowered.item, lowered.is_open and not self._is_whole, False, flags, is_string)

    # Joining

    def _sequence(self, items: list[Item], owner: Definition) -> Piece:
        if len(items) == 1:
            return self._piece(items[0], owner)
        if not items:
            return self._read("", flags="", is_string=True)
        value, own, has_runs = self._pasted([self._piece(item, owner) for item in items], "")
        return Piece(value, value, syntax.sequence_of(own), False, has_runs) if own else self._read(value)

    def _choice(self, pieces: list[Piece]) -> Piece:
        if len(pieces) == 1:
            return pieces[0]
        inner, own, has_runs = self._pasted(sorted(pieces, key=self._rank), "|")
        value = f"(?:{inner})"
        return Piece(value, value, syntax.choice_of(own, self._deepest), False, has_runs) if own else self._read(value)

    def _rank(self, piece: Piece) -> tuple[int, int, int]:
        """Lark tries the widest option first."""
        item = self.item_of(piece)
        return -item.longest, -item.shortest, -len(piece.value)

    def _repeat(self, piece: Piece, repeat: Repeat) -> Piece:
        least, most, sign = repeat.least, repeat.most, repeat.sign
        if sign == "~":
            sign = f"{{{least}}}" if least == most else f"{{{least},{'' if most is None else most}}}"
        inner, own, has_runs = self._pasted([piece], "")
        value = f"(?:{inner}){sign}"
        if not own:
            return self._read(value, piece.flags)
        item = syntax.repeat_of(own[0], least, ir.UNBOUNDED if most is None else most, True, self._deepest)
        return Piece(value, _with_flags(value, piece.flags), item, False, has_runs, piece.flags)

    def _addition(self, item: Inline | Intersection | Complement, owner: Definition) -> Piece:
        """Of its widths, only whether it can be empty is exact."""
        if isinstance(item, Inline):
            text = "".join(chunks := substring_chunks(item.value))
            return Piece(text, text, syntax.make_item(runs_of_chunks(chunks), 0, syntax.ENDLESS, 0), False, True)
        operands = item.operands if isinstance(item, Intersection) else [[item.item]]
        value, own, has_runs = self._pasted([self._sequence(each, owner) for each in operands], "&")
        regex, shortest = ir.both(*[each.regex for each in own]), max(each.shortest for each in own)
        if isinstance(item, Complement):
            regex, shortest = ir.without(ir.ANY_TEXT, regex), int(not shortest)
        depth = syntax.deeper(max(each.depth for each in own), self._deepest)
        return Piece(value, value, syntax.make_item(regex, shortest, syntax.ENDLESS, depth), False, has_runs)

    def _pasted(self, pieces: list[Piece], separator: str) -> tuple[str, list[syntax.Item], bool]:
        """Their text; their items, or none if it is that text which must be read; and whether any has runs."""
        patterns, items, has_runs = [], [], False
        for piece in pieces:
            self._room -= len(piece.value)
            patterns.append(piece.pattern)
            has_runs |= piece.has_runs
            if piece.item and not piece.is_open:
                items.append(piece.item)
        if self._room < 0:
            limit = f"a quarter of the limit source_size ({call_limits().source_size:,})"
            raise LimitExceeded(f"what is pasted into the grammar's terminals is past {limit}")
        return separator.join(patterns), items if len(items) == len(pieces) else [], has_runs


def _with_flags(pattern: str, flags: str) -> str:
    for flag in flags:
        pattern = f"(?{flag}:{pattern})"
    return pattern
