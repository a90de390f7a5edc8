"""Reading the text of a Lark grammar into Lark's own trees, with Lark's own description of its syntax."""

# mypy: allow-untyped-calls

import re
from functools import cache
from typing import Any

from lark import load_grammar
from lark.common import LexerConf, ParserConf
from lark.exceptions import UnexpectedInput, UnexpectedToken
from lark.grammar import NonTerminal, Rule, RuleOptions, Terminal
from lark.lexer import PatternRE, TerminalDef
from lark.parse_tree_builder import ParseTreeBuilder
from lark.parser_frontends import ParsingFrontend
from lark.tree import SlottedTree

from cfgdecode.frontends.sources import Source

_SYMBOLS = {
    "terminal": lambda names: Terminal(names[0].value, filter_out=names[0].startswith("_")),
    "nonterminal": lambda names: NonTerminal(names[0].value),
}


def statements(source: Source) -> list[Any]:
    """The trees of the definitions and directives in `source`."""
    try:
        return list(_parser().parse(source.text + "\n", "start").children)
    except UnexpectedInput as error:
        problem = "unexpected input"
        if isinstance(error, UnexpectedToken):
            problem = load_grammar._translate_parser_exception(_parser().parse, error) or problem
        if re.fullmatch(r"\S+\.lark", source.text):
            problem = "this is a file's name, not its text (Grammar.from_file takes a path)"
        raise source.error(f"bad Lark syntax: {problem[0].lower()}{problem[1:]}", error.pos_in_stream or 0) from None


def find_name(source: Source, name: str, start: int = 0) -> int | None:
    """The offset of the first use of `name` from `start` on. The trees keep no positions for names."""
    words = "|".join(load_grammar.TERMINALS[kind] for kind in ("COMMENT", "STRING", "REGEXP")) + r"|%?\w+"
    return next((word.start() for word in re.compile(words).finditer(source.text, start) if word[0] == name), None)


@cache
def _parser() -> Any:
    """The parser of `load_grammar._get_parser`, but for two passes that cost more than all the rest.

    It does not check its own terminals for collisions, and it makes symbols while it parses, not afterwards.
    """
    terminals = [TerminalDef(name, PatternRE(pattern)) for name, pattern in load_grammar.TERMINALS.items()]
    rules = [
        Rule(
            NonTerminal(name.lstrip("?")),
            [load_grammar.symbol_from_strcase(word) for word in alternative.split()],
            order,
            options=RuleOptions(expand1=name.startswith("?")),
        )
        for name, alternatives in load_grammar.RULES.items()
        for order, alternative in enumerate(alternatives)
    ]
    callbacks = ParseTreeBuilder(rules, SlottedTree).create_callback()
    callbacks.update({rule: _SYMBOLS[rule.origin.name] for rule in rules if rule.origin.name in _SYMBOLS})
    lexer = LexerConf(terminals, re, ["WS", "COMMENT", "BACKSLASH"], skip_validation=True)
    parser = ParserConf(rules, callbacks, ["start"])
    lexer.lexer_type, parser.parser_type = "basic", "lalr"
    return ParsingFrontend(lexer, parser, None)
