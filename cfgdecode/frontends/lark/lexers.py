"""Lark's basic and contextual lexers, as lists of terminals in the order in which they are tried."""

import re
from contextlib import suppress
from typing import Any

from lark.indenter import Indenter
from lark.lexer import PatternStr, TerminalDef

from cfgdecode import ir
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.lark.definitions import Definitions, errors_at, warn_unsupplied
from cfgdecode.frontends.lark.expansion import Compiled, errors_of_regex
from cfgdecode.frontends.lark.larks_trees import NEEDS_DYNAMIC_LEXER
from cfgdecode.frontends.lark.options import Options
from cfgdecode.frontends.lark.terminals import Terminals
from cfgdecode.frontends.regex import Flavour
from cfgdecode.limits import check_deadline

_Outcome = tuple[int, int, ir.Regex | None]


def terminal_numbers(compiled: Compiled, postlex: Indenter | None) -> dict[str, int]:
    names = [terminal.name for terminal in compiled.terminals]
    if postlex:
        if postlex.NL_type not in names:
            raise GrammarError(f"the grammar does not define {postlex.NL_type}, the postlexer's NL_type")
        names += postlex.INDENT_type, postlex.DEDENT_type
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
    for rule in compiled.rules:
        for symbol in rule.expansion:
            if symbol.is_term and symbol.name not in numbers:
                warn_unsupplied(compiled.place(symbol.name))
                numbers[symbol.name] = len(numbers)
    return numbers


def captured_names(compiled: Compiled) -> dict[str, str]:
    """The name that captures use for each rule and terminal of the source. Lark calls a use of a template `x{y}`."""
    used = [symbol for rule in compiled.rules for symbol in (rule.origin, *rule.expansion)]
    names = [str(each.name) for each in used if not getattr(each, "filter_out", False)]
    return {name: name.partition("{")[0] for name in names if name[0] != "_"}


class Lexers:
    """Lark's basic lexer, over the terminals that each state has an action for."""

    def __init__(self, compiled: Compiled, numbers: dict[str, int], postlex: Indenter | None, options: Options) -> None:
        self.made: list[tuple[_Outcome, ...]] = []
        self.expressions: dict[str, ir.Regex] = {}
        self._numbers, self._ignored, self._contextual = numbers, set(compiled.ignored), options.lexer == "contextual"
        # The parser may need no action for these.
        self._unparsed = self._ignored | ({postlex.NL_type} if postlex else set())
        self._newline, self._place = postlex.NL_type if postlex else None, compiled.place
        self._everywhere = self._ignored | set(postlex.always_accept if postlex else ())
        self._known: dict[frozenset[str], int] = {}
        reader = Terminals(Definitions({}, []), options)
        widths = {}
        for terminal in compiled.terminals:
            with errors_at(compiled.place(terminal.name)):
                self.expressions[terminal.name] = _expression(reader, terminal.pattern.to_regexp())
                with errors_of_regex():
                    widths[terminal.name] = terminal.pattern.max_width
        self._terminals = sorted(
            compiled.terminals,
            key=lambda each: (-each.priority, -widths[each.name], -len(each.pattern.value), each.name),
        )
        self._keywords = {each.name: self._keywords_of(each, options) for each in self._terminals}

    def number(self, actions: dict[str, Any]) -> int:
        usable = frozenset(filter(self.expressions.__contains__, actions) if self._contextual else self.expressions)
        usable |= self._unparsed & self._everywhere
        number = self._known.setdefault(usable, len(self.made))
        if number == len(self.made):
            terminals = [each for each in self._terminals if each.name in usable or each.name in self._everywhere]
            self.made.append(self._outcomes(terminals, usable))
        return number

    def _keywords_of(self, terminal: TerminalDef, options: Options) -> list[TerminalDef]:
        """The string terminals that Lark takes a match of `terminal` for, when the match spells one of them."""
        if isinstance(terminal.pattern, PatternStr):
            return []
        check_deadline()
        pattern = compiled_pattern(terminal, options)
        return [
            each
            for each in self._terminals
            if isinstance(each.pattern, PatternStr) and each.priority == terminal.priority
            if (match := pattern.match(each.pattern.value)) and match[0] == each.pattern.value
        ]

    def _outcomes(self, terminals: list[TerminalDef], usable: frozenset[str]) -> tuple[_Outcome, ...]:
        """What each terminal's match can become.

        A keyword that is not `usable` has no outcome, since the parser would refuse it. But its text still cannot be a
        name.
        """
        present = {each.name for each in terminals}
        keywords = {name: [each for each in self._keywords[name] if each.name in present] for name in present}
        scanned_by_others = {
            keyword.name
            for terminal in terminals
            for keyword in keywords[terminal.name]
            if set(keyword.pattern.flags) <= set(terminal.pattern.flags)
        }
        outcomes: list[_Outcome] = []
        for terminal in terminals:
            number, own = self._numbers[terminal.name], keywords[terminal.name]
            if terminal.name in scanned_by_others:
                continue
            if terminal.name in self._ignored:
                outcomes.append((number, -1, None))
                continue
            self._refuse_shared_newline(terminal, own)
            for index, keyword in enumerate(own):
                if keyword.name not in usable:
                    continue
                twins = [each for each in own[:index] if _may_coincide(each.pattern.value, keyword.pattern.value)]
                outcomes.append((number, self._numbers[keyword.name], self._but(self.expressions[keyword.name], twins)))
            outcomes.append((number, number, self._but(ir.ANY_TEXT, own) if own else None))
        return tuple(outcomes)

    def _refuse_shared_newline(self, terminal: TerminalDef, keywords: list[TerminalDef]) -> None:
        """The core measures the indentation of an Indenter's newline, and cannot also compare it with keywords."""
        for keyword in keywords:
            if self._newline in (terminal.name, keyword.name):
                raise GrammarError(
                    f"the Indenter's newline must not share a text with another terminal, but "
                    f"{self._place(terminal.name)}\nalso matches {self._place(keyword.name)}\n"
                    "Remove one of them, write the string as a regex, or give one of them a priority."
                )

    def _but(self, regex: ir.Regex, keywords: list[TerminalDef]) -> ir.Regex:
        return ir.without(regex, ir.alt(*[self.expressions[each.name] for each in keywords])) if keywords else regex


def compiled_pattern(terminal: TerminalDef, options: Options) -> Any:
    pattern, flags = terminal.pattern.to_regexp(), options.g_regex_flags
    if options.flavour is Flavour.PYTHON:
        with suppress(re.error):  # The pattern is known to be valid, so `re` can only fail on a Unicode property.
            return re.compile(pattern, flags)
    import regex

    with errors_of_regex():
        return regex.compile(pattern, flags & ~re.ASCII.value | regex.ASCII * bool(flags & re.ASCII))


def _expression(reader: Terminals, pattern: str) -> ir.Regex:
    lowered = reader.lowered(pattern)
    if not lowered.item.shortest:
        raise GrammarError(f"it can match the empty text, which {NEEDS_DYNAMIC_LEXER}; or add ? where it is used")
    if lowered.refers_by_number:
        raise GrammarError("Lark's lexer renumbers groups, so a backreference must be by name, as in (?P=quote)")
    return lowered.regex


def _may_coincide(first: str, second: str) -> bool:
    return first.lower() == second.lower() or not (first + second).isascii()
