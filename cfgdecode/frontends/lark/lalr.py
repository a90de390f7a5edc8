"""Lark's LALR parser as a program: its own table, its lexers and its Indenter."""

# mypy: allow-untyped-calls

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import lark
from lark.common import ParserConf
from lark.grammar import Rule
from lark.indenter import Indenter
from lark.parsers.lalr_analysis import LALR_Analyzer, Shift

from cfgdecode import ir
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.lark.expansion import Compiled, Place, lark_refusal
from cfgdecode.frontends.lark.lexers import Lexers, captured_names, compiled_pattern, terminal_numbers
from cfgdecode.frontends.lark.options import Options
from cfgdecode.frontends.lark.python import PythonPostlexer
from cfgdecode.limits import check_deadline


def lalr_program(compiled: Compiled, options: Options) -> ir.LalrProgram:
    postlex, place = options.postlex, compiled.place
    terminals = terminal_numbers(compiled, postlex)
    symbols = {**terminals, "$END": len(terminals)}
    for rule in compiled.rules:
        symbols.setdefault(rule.origin.name, len(symbols))
    rule_numbers = {rule: number for number, rule in enumerate(compiled.rules)}
    table = _parse_table(compiled.rules, options, place)
    states = _numbered_states(table, options.start[0])
    lexers = Lexers(compiled, terminals, postlex, options)
    supplied = {*lexers.expressions, *((postlex.INDENT_type, postlex.DEDENT_type) if postlex else ())}
    items = _Items(compiled.rules, symbols, terminals.keys() - supplied)

    def state_of(closure: Any) -> ir.LrState:
        check_deadline()
        actions = [
            (symbols[name], False, states[target]) if action is Shift else (symbols[name], True, rule_numbers[target])
            for name, (action, target) in table.states[closure].items()
        ]
        return ir.LrState(lexers.number(table.states[closure]), tuple(actions), items.of(closure))

    lr_states, captured = tuple(map(state_of, states)), captured_names(compiled)
    return ir.LalrProgram(
        terminals=tuple(lexers.expressions.get(name, ir.NOTHING) for name in terminals),
        lexers=tuple(lexers.made),
        rules=tuple((symbols[rule.origin.name], len(rule.expansion)) for rule in compiled.rules),
        states=lr_states,
        first_state=0,
        last_state=states[table.end_states[options.start[0]]],
        indenter=_indenter(postlex, compiled, terminals, options) if postlex else None,
        places={0: f"the rule {place(options.start[0])}"},
        is_compact=options.is_compact,
        names=tuple(captured.get(name, "") for name in symbols),
    )


class _Relation(defaultdict[Any, set[Any]]):
    def __getitem__(self, key: Any) -> set[Any]:
        check_deadline()
        return super().__getitem__(key)

    def items(self) -> Any:
        return ((key, self[key]) for key in self)


class _Analyzer(LALR_Analyzer):
    """Checks the deadline inside each of Lark's long loops, since a table can have exponentially many states."""

    def __init__(self, configuration: ParserConf) -> None:
        super().__init__(configuration, debug=True)  # With `debug`, a state is its set of items.
        self.reads, self.includes, self.lookback = _Relation(set), _Relation(set), _Relation(set)

    def expand_rule(self, *arguments: Any, **options: Any) -> Any:
        check_deadline()
        return super().expand_rule(*arguments, **options)


def _parse_table(rules: Sequence[Rule], options: Options, place: Place) -> Any:
    try:
        analyzer = _Analyzer(ParserConf(list(rules), {}, list(options.all_starts)))
        analyzer.compute_lalr()
    except lark.GrammarError as error:
        raise GrammarError(lark_refusal(error, (rule.origin.name for rule in rules), place)) from None
    return analyzer.parse_table


def _numbered_states(table: Any, start: str) -> dict[Any, int]:
    """Numbers the states in an order that is the same in every process. Lark's own order is not."""
    order = [table.start_states[start]]
    numbers = {order[0]: 0}
    for state in order:
        for _, (action, target) in sorted(table.states[state].items()):
            if action is Shift and target not in numbers:
                numbers[target] = len(order)
                order.append(target)
    return numbers


def _indenter(postlex: Indenter, compiled: Compiled, numbers: dict[str, int], options: Options) -> ir.Indenter:
    newline = next(terminal for terminal in compiled.terminals if terminal.name == postlex.NL_type)
    return ir.Indenter(
        newline=numbers[postlex.NL_type],
        indent=numbers[postlex.INDENT_type],
        dedent=numbers[postlex.DEDENT_type],
        opening=frozenset(number for name, number in numbers.items() if name in postlex.OPEN_PAREN_types),
        closing=frozenset(number for name, number in numbers.items() if name in postlex.CLOSE_PAREN_types),
        tab=postlex.tab_len,
        lines_repeat=compiled_pattern(newline, options).fullmatch("\n \n") is not None,
        ends_last_line=isinstance(postlex, PythonPostlexer),
    )


class _Items:
    """The LR items from which the core estimates a short way to finish the text from each state."""

    def __init__(self, rules: Sequence[Rule], symbols: dict[str, int], unsupplied: set[str]) -> None:
        self._symbols, self._unsupplied = symbols, unsupplied
        self._shortest: dict[str, tuple[int, int]] = {}  # By rule: the fewest terminals, and the first of them.
        improved = True
        while improved:
            improved = False
            for rule in reversed(rules):
                found = self._shortest_of(rule.expansion)
                if found[0] < self._shortest.get(rule.origin.name, (ir.MAX_COUNT,))[0]:
                    self._shortest[rule.origin.name], improved = found, True

    def of(self, closure: Any) -> tuple[tuple[int, int, int, int], ...]:
        items = set()
        for item in closure:
            rule, is_root = item.rule, item.rule.origin.name not in self._symbols
            if is_root != bool(item.index):  # Only kernel items count. The root's one item stands for the start rule.
                finished = rule.expansion[0] if is_root else rule.origin
                items.add((item.index, self._symbols[finished.name], *self._shortest_of(rule.expansion[item.index :])))
        return tuple(sorted(item for item in items if item[2] < ir.MAX_COUNT))

    def _shortest_of(self, symbols: Sequence[Any]) -> tuple[int, int]:
        total, first = 0, -1
        for symbol in symbols:
            if symbol.is_term:
                count, opening = ir.MAX_COUNT if symbol.name in self._unsupplied else 1, self._symbols[symbol.name]
            else:
                count, opening = self._shortest.get(symbol.name, (ir.MAX_COUNT, -1))
            total, first = total + count, first if total else opening
        return total, first
