"""A loaded Lark grammar, and the checks on the names in it."""

from collections.abc import Container, Iterable
from typing import Any, NamedTuple

import lark

from cfgdecode.errors import GrammarError, LimitExceeded, advice, warn
from cfgdecode.frontends.lark.trees import Body, Definition, Edited, is_terminal_name
from cfgdecode.frontends.lark.words import Place
from cfgdecode.frontends.source_text.sources import visible

UNNAMED = "__IGNORE"  # Lark's name for a terminal that is written out in an %ignore.


class Definitions(NamedTuple):
    by_name: dict[str, Definition]
    ignored: list[str]
    llguidance: dict[str, Any] | None = None  # The options of llguidance's dialect, or None outside it.

    def link_terminals(self, own: Iterable[Definition]) -> None:
        """Links each of a file's terminals to those that it names, as they are defined at the end of the file."""
        linked = [each for each in own if each.used or each.templates]
        for terminal in linked:
            for name in (*[use.name for use in terminal.templates], *terminal.used):
                if not is_terminal_name(name):
                    raise error_at(terminal, f"a terminal cannot use the rule '{name}'", name)
                if name not in self.by_name or self.by_name[name].body is None:
                    raise error_at(terminal, f"terminal '{name}' used but not defined", name)
            terminal.parts = {name: self.by_name[name] for name in terminal.used}
        parts_first(linked, set())

    def check_rules(self) -> None:
        plain = {name for name, each in self.by_name.items() if not each.parameters}
        for whole in self.by_name.values():
            for rule in () if whole.is_terminal else (whole, *whole.extensions):
                if rule.parameters or rule.templates or rule.renamed or not plain.issuperset(rule.used):
                    self._check_rule(rule)

    def check_starts(self, names: Iterable[str], path: Any) -> None:
        for name in names:
            if name not in self.by_name or self.by_name[name].is_terminal or self.by_name[name].parameters:
                rules = [name for name, each in self.by_name.items() if not (each.is_terminal or each.parameters)]
                hint = f"; choose one with start=, such as {rules[0]!r}" if rules else ""
                hint = advice(hint, "; give its first rule that name")
                raise GrammarError(f"{visible(str(path or 'the grammar'))} has no rule {name!r} to start from{hint}")

    def place(self, name: str) -> Place:
        if name not in self.by_name:
            return Place(name, None, 0)
        return self.by_name[name].place("%ignore" if name.startswith(UNNAMED) else name)

    def _check_rule(self, rule: Definition) -> None:
        for index, parameter in enumerate(rule.parameters):
            if rule.renamed.get(parameter, parameter) in self.by_name or parameter in rule.parameters[:index]:
                raise error_at(rule, f"the name of the template parameter '{parameter}' is taken", parameter)
        counts: list[tuple[str, int | None]] = [(use.name, len(use.arguments)) for use in rule.templates]
        # A template's bare name can be the argument of another.
        for name, count in [*counts, *[(name, 0) for name in rule.used], *[(name, None) for name in rule.passed]]:
            if name in rule.parameters:
                continue
            if (used := self.by_name.get(rule.renamed.get(name, name))) is None:
                kind = "terminal" if is_terminal_name(name) else "template" if count else "rule"
                raise error_at(rule, f"{kind} '{name}' used but not defined", name)
            if count not in (None, len(used.parameters)):
                raise error_at(rule, f"{name} takes {len(used.parameters)} template arguments, not {count}", name)


def error_at(definition: Definition, problem: str, word: str | None = None) -> GrammarError:
    return GrammarError(f"{visible(problem)}, at {definition.place(word=word).where()}")


class errors_at:
    """Adds a place to the errors in its block. It is a class because `contextmanager` costs as much as a terminal."""

    def __init__(self, place: object) -> None:
        self._place = place

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None and isinstance(error, GrammarError | LimitExceeded):
            ours = LimitExceeded if isinstance(error, LimitExceeded) else GrammarError
            raise ours(visible(f"cannot use {self._place}\n{error}")) from None


def warn_unsupplied(place: object) -> None:
    warn(f"it never matches, for nothing supplies the declared terminal {place}", each_time=True)


def parts_first(terminals: Iterable[Definition], done: Container[Definition]) -> list[Definition]:
    """The terminals and their parts, each after its own parts, except those in `done`. It does not recurse."""
    order: dict[Definition, None] = {}
    opened, waiting = set(), [(each, False) for each in terminals][::-1]
    while waiting:
        terminal, is_ready = waiting.pop()
        if is_ready:
            order[terminal] = None
        elif terminal not in order and terminal not in done:
            if terminal in opened:
                raise error_at(terminal, f"terminal '{terminal.name}' is recursive, which only a rule may be")
            opened.add(terminal)
            waiting.append((terminal, True))
            waiting += [(part, False) for part in (*terminal.parts.values(), *terminal.extensions)]
    return list(order)


def definitions_of(parser: lark.Lark) -> Definitions:
    """The definitions that `parser` really runs, even after `edit_terminals` or a change to its files."""
    by_name = {
        each.name: Definition(each.name, [[Edited(each.pattern)]], is_terminal=True) for each in parser.terminals
    }
    named = {symbol.name for rule in parser.rules for symbol in rule.expansion if not getattr(symbol, "filter_out", 0)}
    for name in by_name.keys() - named:
        by_name[name].is_literal = True
    bodies: dict[str, Body] = {}
    for rule in parser.rules:
        bodies.setdefault(str(rule.origin.name), []).append([str(symbol.name) for symbol in rule.expansion])
        for symbol in rule.expansion:
            if symbol.is_term and symbol.name not in by_name:
                by_name[symbol.name] = Definition(symbol.name, None, is_terminal=True)
    by_name |= {name: Definition(name, body) for name, body in bodies.items()}
    return Definitions(by_name, list(parser.lexer_conf.ignore))
