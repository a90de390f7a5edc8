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

from cfgdecode.errors import LimitExceeded
from cfgdecode.frontends.sources import Source
from cfgdecode.limits import call_limits, past_limit

# Lark's own spellings of these take exponential time over an unclosed literal, and quadratic time over blank lines.
_TERMINALS = {
    **load_grammar.TERMINALS,
    "STRING": r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"i?',
    "REGEXP": r"/(?!/)[^/\\]*(?:\\[\s\S][^/\\]*)*/[imslux]*",
    "_NL_OR": r"\r?\n\s*\|",
    "_NL": r"\r?\n\s*",
}
_WORDS = re.compile(rf"(?://|#).*|{_TERMINALS['STRING']}|{_TERMINALS['REGEXP']}|%?\w+|[][(){{}}]")
_KEPT = "_IGNORE", "_DECLARE"  # Nothing else in these directives need have a position.
_SYMBOLS = {
    "terminal": lambda names: Terminal(names[0].value, filter_out=names[0].startswith("_")),
    "nonterminal": lambda names: NonTerminal(names[0].value),
}
_STRAY = {'"': "this string is not closed", "/": "this pattern is not closed", "'": "a string takes double quotes"}
_OFTEN_MISSING = {
    "_COLON": "colon",
    "_RPAR": "closing parenthesis",
    "_RBRA": "closing bracket",
    "_RBRACE": "closing brace",
}


def statements(source: Source) -> list[Any]:
    """The trees of the definitions and directives in `source`. Those of %ignore and %declare begin with that token."""
    try:
        return list(_parser().parse(source.text + "\n", "start").children)
    except UnexpectedInput as error:
        raise source.error(f"bad Lark syntax: {_problem(source.text, error)}", error.pos_in_stream or 0) from None


def check_nesting(source: Source) -> None:
    """`source` has been parsed."""
    depth, deepest = 0, call_limits().nesting
    for word in _WORDS.finditer(source.text) if sum(map(source.text.count, "([{")) > deepest else ():
        depth += (word[0] in "([{") - (word[0] in ")]}")
        if depth > deepest:
            raise LimitExceeded(
                f"{past_limit('nesting', 'the depth of the brackets')}, at {source.place(word.start())}"
            )


def _problem(text: str, error: UnexpectedInput) -> str:
    if text.endswith(".lark") and len(text.split()) == 1:
        return "this is a file's name, not its text (Grammar.from_file takes a path)"
    if text.startswith("::=", max(0, (error.pos_in_stream or 0) - 1)):
        return "::= belongs to GBNF (Grammar.from_gbnf reads that)"
    if not isinstance(error, UnexpectedToken):
        character = (text + "\n")[error.pos_in_stream or 0]
        return _STRAY.get(character, f"unexpected {character!r}")
    missing = next((sign for kind, sign in _OFTEN_MISSING.items() if kind in (error.accepts or ())), None)
    found = "end of the line" if error.token.type in ("_NL", "$END") else f"{error.token.value!r:.40}"
    return f"unexpected {found}" + (f", where a {missing} may be missing" if missing else "")


def find_name(source: Source, name: str, start: int = 0) -> int | None:
    """The offset of the first use of `name` from `start` on. The trees keep no positions for names."""
    return next((word.start() for word in _WORDS.finditer(source.text, start) if word[0] == name), None)


@cache
def _parser() -> Any:
    """The parser of `load_grammar._get_parser`, but for two passes that cost more than all the rest.

    It does not check its own terminals for collisions, and it makes symbols while it parses, not afterwards.
    """
    terminals = [TerminalDef(name, PatternRE(pattern)) for name, pattern in _TERMINALS.items()]
    rules = [
        Rule(
            NonTerminal(name.lstrip("?")),
            [
                Terminal(word) if word in _KEPT else load_grammar.symbol_from_strcase(word)
                for word in alternative.split()
            ],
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
