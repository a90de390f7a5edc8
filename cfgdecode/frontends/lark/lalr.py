"""Lark's LALR parser as a program: its own table, its lexers and its Indenter."""

# mypy: allow-untyped-calls

import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import lark
from lark.common import ParserConf
from lark.grammar import Rule
from lark.indenter import Indenter
from lark.lexer import PatternStr, TerminalDef
from lark.parsers.lalr_analysis import LALR_Analyzer, Shift

from cfgdecode import ir
from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.frontends.lark.definitions import Definitions
from cfgdecode.frontends.lark.terminals import expression_of, pattern_of, repeat_counts

MAX_ALTERNATIVES = 20_000  # Once Lark has multiplied out the optionals; its table depends on that form.
_LARK_FACTORS_REPEATS_FROM = 50
_INDENTER_METHODS = ("process", "_process", "handle_NL")

Place = Callable[[str], str]  # From a name to the words that show it in an error.
_Outcome = tuple[int, int, ir.Regex | None]


class LalrOptions(NamedTuple):
    start: str
    all_starts: tuple[str, ...]  # The others widen the lookaheads, and so the lexers.
    contextual: bool
    postlex: Any
    g_regex_flags: int
    priority: str | None  # Lark's option.


class Compiled(NamedTuple):
    """What `lark.Lark` builds its parser from."""

    terminals: Sequence[TerminalDef]
    rules: Sequence[Rule]
    ignored: Sequence[str]


def compile_definitions(definitions: Definitions, options: LalrOptions, place: Place) -> Compiled:
    _check_size(definitions, place)
    kept = set(_checked_indenter(options.postlex).always_accept) if options.postlex else set()
    try:
        terminals, rules, ignored = definitions.lark_grammar().compile(list(options.all_starts), kept)
    except lark.GrammarError as error:
        raise GrammarError(_with_place(error, definitions.by_name, place)) from None
    sign = {"invert": -1, None: 0}.get(options.priority, 1)
    for terminal in terminals:
        terminal.priority *= sign
    for rule in rules:  # Lark too turns a shared options object once for each of its alternatives.
        if rule.options.priority is not None:
            rule.options.priority *= sign
    return Compiled(terminals, rules, ignored)


def lalr_program(compiled: Compiled, options: LalrOptions, place: Place) -> ir.LalrProgram:
    postlex = _checked_indenter(options.postlex) if options.postlex else None
    terminals = _terminal_numbers(compiled, postlex, place)
    symbols = {**terminals, "$END": len(terminals)}
    for rule in compiled.rules:
        symbols.setdefault(rule.origin.name, len(symbols))
    rule_numbers = {rule: number for number, rule in enumerate(compiled.rules)}
    table = _parse_table(compiled.rules, options, place)
    states = _numbered_states(table, options.start)
    lexers = _Lexers(compiled, terminals, postlex, options, place)
    items = _Items(compiled.rules, symbols)

    def state_of(closure: Any) -> ir.LrState:
        actions = [
            (symbols[name], 2 * states[target] if action is Shift else 2 * rule_numbers[target] + 1)
            for name, (action, target) in table.states[closure].items()
        ]
        return ir.LrState(lexers.number(table.states[closure]), tuple(actions), items.of(closure))

    lr_states = tuple(map(state_of, states))
    return ir.LalrProgram(
        terminals=tuple(lexers.expressions.get(name, ir.NOTHING) for name in terminals),
        lexers=tuple(lexers.made),
        rules=tuple((symbols[rule.origin.name], len(rule.expansion)) for rule in compiled.rules),
        states=lr_states,
        first_state=0,
        last_state=states[table.end_states[options.start]],
        indenter=postlex and _indenter(postlex, compiled, terminals, options.g_regex_flags),
        places={0: f"the rule {place(options.start)}"},
    )


def _check_size(definitions: Definitions, place: Place) -> None:
    total, patterns = 0, dict[int, Any]()
    for name, definition in definitions.by_name.items():
        if definition.tree is None:
            continue
        try:
            if definition.is_term:
                pattern_of(definition.tree, patterns)
                continue
            total += _alternatives_in(definition.tree)
        except (GrammarError, LimitExceeded) as error:
            raise type(error)(f"cannot use {place(name)}\n{error}") from None
        if total > MAX_ALTERNATIVES:
            raise LimitExceeded(
                f"with its optionals multiplied out, as LALR needs, the grammar passes the limit of "
                f'{MAX_ALTERNATIVES:,} alternatives in {place(name)}\nSplit the rule, or use parser="earley".'
            )


def _alternatives_in(tree: Any) -> int:
    if not isinstance(tree, lark.Tree) or tree.data in ("value", "literal", "range", "template_usage"):
        return 1
    if tree.data in ("expansion", "expansions"):
        return (math.prod if tree.data == "expansion" else sum)(map(_alternatives_in, tree.children))
    inner = _alternatives_in(tree.children[0])
    if tree.data != "expr":
        return inner + (tree.data == "maybe")
    least, most = repeat_counts(tree.children[1:])
    if most is None or most >= _LARK_FACTORS_REPEATS_FROM:
        return 2 - least % 2 if inner <= MAX_ALTERNATIVES else inner
    return sum(min(inner, MAX_ALTERNATIVES + 1) ** count for count in range(least, most + 1))


def _with_place(error: Exception, names: Iterable[str], place: Place) -> str:
    known = set(names)
    named = next((word for word in re.findall(r"(?<=<)\w+", str(error)) if word in known), None)
    message = str(error).partition("\n    collision occurred")[0].strip()
    return f"Lark cannot build an LALR parser: {message}" + (f"\nSee {place(named)}" if named else "")


def _checked_indenter(postlex: Any) -> Indenter:
    name = postlex.__name__ if isinstance(postlex, type) else type(postlex).__name__
    if not isinstance(postlex, Indenter):
        raise GrammarError(f"the postlexer {name} is not supported; an instance of lark.indenter.Indenter is")
    for method in _INDENTER_METHODS:
        if getattr(getattr(postlex, method), "__func__", None) is not getattr(Indenter, method):
            raise GrammarError(f"the postlexer {name} is not supported: it overrides Indenter.{method}")
    return postlex


def _terminal_numbers(compiled: Compiled, postlex: Indenter | None, place: Place) -> dict[str, int]:
    names = [terminal.name for terminal in compiled.terminals]
    if postlex:
        if postlex.NL_type not in names:
            raise GrammarError(f"the grammar does not define {postlex.NL_type}, the postlexer's NL_type")
        names += postlex.INDENT_type, postlex.DEDENT_type
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
    for rule in compiled.rules:
        for symbol in rule.expansion:
            if symbol.is_term and symbol.name not in numbers:
                raise GrammarError(f"nothing supplies the declared terminal {place(symbol.name)}")
    return numbers


def _parse_table(rules: Sequence[Rule], options: LalrOptions, place: Place) -> Any:
    try:
        # With `debug`, a state is its set of items.
        analyzer = LALR_Analyzer(ParserConf(list(rules), {}, list(options.all_starts)), debug=True)
        analyzer.compute_lalr()
    except lark.GrammarError as error:
        raise GrammarError(_with_place(error, (rule.origin.name for rule in rules), place)) from None
    return analyzer.parse_table


def _numbered_states(table: Any, start: str) -> dict[Any, int]:
    """In an order that is the same in every process, which Lark's is not."""
    order = [table.start_states[start]]
    numbers = {order[0]: 0}
    for state in order:
        for _, (action, target) in sorted(table.states[state].items()):
            if action is Shift and target not in numbers:
                numbers[target] = len(order)
                order.append(target)
    return numbers


def _indenter(postlex: Indenter, compiled: Compiled, numbers: dict[str, int], flags: int) -> ir.Indenter:
    newline = next(terminal for terminal in compiled.terminals if terminal.name == postlex.NL_type)
    return ir.Indenter(
        newline=numbers[postlex.NL_type],
        indent=numbers[postlex.INDENT_type],
        dedent=numbers[postlex.DEDENT_type],
        opening=frozenset(number for name, number in numbers.items() if name in postlex.OPEN_PAREN_types),
        closing=frozenset(number for name, number in numbers.items() if name in postlex.CLOSE_PAREN_types),
        tab=postlex.tab_len,
        lines_repeat=re.fullmatch(newline.pattern.to_regexp(), "\n \n", flags) is not None,
    )


class _Items:
    """What the core needs to guess a short way out of each state."""

    def __init__(self, rules: Sequence[Rule], symbols: dict[str, int]) -> None:
        self._symbols = symbols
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
            if is_root != bool(item.index):  # The kernel; the root's one item stands for the start rule.
                finished = rule.expansion[0] if is_root else rule.origin
                items.add((item.index, self._symbols[finished.name], *self._shortest_of(rule.expansion[item.index :])))
        return tuple(sorted(item for item in items if item[2] < ir.MAX_COUNT))

    def _shortest_of(self, symbols: Sequence[Any]) -> tuple[int, int]:
        total, first = 0, -1
        for symbol in symbols:
            if symbol.is_term:
                count, opening = 1, self._symbols[symbol.name]
            else:
                count, opening = self._shortest.get(symbol.name, (ir.MAX_COUNT, -1))
            total, first = total + count, first if total else opening
        return total, first


class _Lexers:
    """Lark's basic lexer, over the terminals that each state has an action for."""

    def __init__(
        self, compiled: Compiled, numbers: dict[str, int], postlex: Indenter | None, options: LalrOptions, place: Place
    ) -> None:
        self.made: list[tuple[_Outcome, ...]] = []
        self.expressions: dict[str, ir.Regex] = {}
        self._numbers, self._ignored, self._contextual = numbers, set(compiled.ignored), options.contextual
        self._everywhere = self._ignored | set(postlex.always_accept if postlex else ())
        self._known: dict[tuple[str, ...], int] = {}
        for terminal in compiled.terminals:
            try:
                self.expressions[terminal.name] = expression_of(terminal.pattern, options.g_regex_flags)
            except (GrammarError, LimitExceeded) as error:
                raise type(error)(f"cannot use {place(terminal.name)} ({terminal.pattern!r:.80})\n{error}") from None
        self._terminals = sorted(
            compiled.terminals,
            key=lambda each: (-each.priority, -each.pattern.max_width, -len(each.pattern.value), each.name),
        )
        self._keywords = {each.name: self._keywords_of(each, options.g_regex_flags) for each in self._terminals}

    def number(self, actions: dict[str, Any]) -> int:
        terminals = [
            each
            for each in self._terminals
            if not self._contextual or each.name in actions or each.name in self._everywhere
        ]
        number = self._known.setdefault(tuple(each.name for each in terminals), len(self.made))
        if number == len(self.made):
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
