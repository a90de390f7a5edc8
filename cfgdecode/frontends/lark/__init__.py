"""Lark grammars, with the meaning that `lark.Lark` gives them under the same options."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

import lark
from lark.lexer import PatternRE

from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.frontends.lark.definitions import definitions_of
from cfgdecode.frontends.lark.expansion import Compiled, expand
from cfgdecode.frontends.lark.lalr import lalr_program
from cfgdecode.frontends.lark.loading import load
from cfgdecode.frontends.lark.lowering import Lowering
from cfgdecode.frontends.lark.options import Options, options_of, read_options, source_text
from cfgdecode.ir import LalrProgram, Program


def compile_lark(
    source: Any, given: Mapping[str, Any], *, library_only: bool = False, bound: Collection[str] = ()
) -> Program | LalrProgram:
    """`given` holds Lark's options. With `library_only`, `%import` reaches Lark's own grammars and no other file.

    Each declared name in `bound` becomes the terminal (name, ir.PART).
    """
    try:
        if isinstance(source, lark.Lark):
            options = _able_to_bind(options_of(source, given), bound)
            if options.parser == "lalr":
                return lalr_program(
                    Compiled(list(source.terminals), source.rules, list(source.lexer_conf.ignore), str), options
                )
            return Lowering(definitions_of(source), options, bound).program()
        text, path = source_text(source)
        options = _able_to_bind(read_options({**given, "source_path": given.get("source_path") or path}), bound)
        definitions = load(text, options, library_only=library_only)
        if options.parser == "lalr":
            return lalr_program(expand(definitions, options), options)
        return Lowering(definitions, options, bound).program()
    except RecursionError:
        raise LimitExceeded("the grammar is nested too deeply for Python's recursion limit") from None


def _able_to_bind(options: Options, bound: Collection[str]) -> Options:
    if bound and options.parser == "lalr":
        raise GrammarError('with parser="lalr", no declared name can be bound; use parser="earley"')
    return options


def rival_patterns(text: str, given: Mapping[str, Any]) -> list[dict[str, str]]:
    """The terminals of a usable grammar that are no plain strings, by name, in groups that no priority tells apart."""
    options = read_options(given)
    definitions = load(text, options)
    if options.parser == "earley":
        lowering = Lowering(definitions, options)
        lowering.program()
        return [lowering.regex_terminals]
    groups: dict[int, dict[str, str]] = defaultdict(dict)
    for terminal in expand(definitions, options).terminals:
        if isinstance(terminal.pattern, PatternRE):
            name = f"/{terminal.pattern.value}/" if terminal.name.startswith("__") else terminal.name
            groups[terminal.priority][name] = terminal.pattern.to_regexp()
    return list(groups.values())
