"""Lark's basic and contextual lexers, as lists of terminals in the order in which they are tried."""

import re
from typing import Any

from lark.indenter import Indenter
from lark.lexer import PatternStr, TerminalDef

from cfgdecode import ir
from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.frontends.lark.expansion import Compiled
from cfgdecode.frontends.lark.options import Options
from cfgdecode.frontends.lark.terminals import expression_of
from cfgdecode.frontends.ranges import RangeCount

_Outcome = tuple[int, int, ir.Regex | None]


class Lexers:
    """Lark's basic lexer, over the terminals that each state has an action for."""

    def __init__(self, compiled: Compiled, numbers: dict[str, int], postlex: Indenter | None, options: Options) -> None:
        self.made: list[tuple[_Outcome, ...]] = []
        self.expressions: dict[str, ir.Regex] = {}
        range_count = RangeCount()
        self._numbers, self._ignored, self._contextual = numbers, set(compiled.ignored), options.lexer == "contextual"
        self._everywhere = self._ignored | set(postlex.always_accept if postlex else ())
        self._known: dict[frozenset[str], int] = {}
        for terminal in compiled.terminals:
            try:
                self.expressions[terminal.name] = expression_of(terminal.pattern, options.g_regex_flags, range_count)
            except (GrammarError, LimitExceeded) as error:
                raise type(error)(f"cannot use {compiled.place(terminal.name)}\n{error}") from None
        self._terminals = sorted(
            compiled.terminals,
            key=lambda each: (-each.priority, -each.pattern.max_width, -len(each.pattern.value), each.name),
        )
        self._keywords = {each.name: self._keywords_of(each, options.g_regex_flags) for each in self._terminals}

    def number(self, actions: dict[str, Any]) -> int:
        names = frozenset(filter(self.expressions.__contains__, actions) if self._contextual else ()) | self._everywhere
        number = self._known.setdefault(names, len(self.made))
        if number == len(self.made):
            terminals = [each for each in self._terminals if not self._contextual or each.name in names]
            self.made.append(self._outcomes(terminals))
        return number

    def _keywords_of(self, terminal: TerminalDef, flags: int) -> list[TerminalDef]:
        """The strings that a match of `terminal` is taken for, when it spells them."""
        if isinstance(terminal.pattern, PatternStr):
            return []
        pattern = re.compile(terminal.pattern.to_regexp(), flags)
        return [
            each
            for each in self._terminals
            if isinstance(each.pattern, PatternStr) and each.priority == terminal.priority
            if (match := pattern.match(each.pattern.value)) and match[0] == each.pattern.value
        ]

    def _outcomes(self, terminals: list[TerminalDef]) -> tuple[_Outcome, ...]:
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
            for index, keyword in enumerate(own):
                twins = [each for each in own[:index] if _may_coincide(each.pattern.value, keyword.pattern.value)]
                outcomes.append((number, self._numbers[keyword.name], self._but(self.expressions[keyword.name], twins)))
            outcomes.append((number, number, self._but(ir.ANY_TEXT, own) if own else None))
        return tuple(outcomes)

    def _but(self, regex: ir.Regex, keywords: list[TerminalDef]) -> ir.Regex:
        return ir.without(regex, ir.alt(*[self.expressions[each.name] for each in keywords])) if keywords else regex


def _may_coincide(first: str, second: str) -> bool:
    return first.lower() == second.lower() or not (first + second).isascii()
