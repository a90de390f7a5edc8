"""`cfgdecode check`: whether a grammar is usable, what is doubtful in it, and where a text leaves it."""

import argparse
import sys
import textwrap
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cfgdecode.cli.arguments import add_grammar_arguments, grammar_options, is_builtin, load_grammar
from cfgdecode.cli.expectations import first_fault
from cfgdecode.cli.terminal import for_terminal
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.files import builtin_source, read_grammar_file
from cfgdecode.frontends.languages import byte_engine
from cfgdecode.frontends.source_text.sources import Source, decode
from cfgdecode.grammar import Grammar, bind, is_composed, text_program
from cfgdecode.ir import Program

HELP = "say whether a grammar is usable, and whether files are in its language"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_grammar_arguments(parser)
    parser.add_argument("files", nargs="*", metavar="file", help="a text to try, or - for standard input")


def run(args: argparse.Namespace) -> int:
    """Returns 1 if a file is not a sentence or cannot be read. Warnings do not count."""
    options = grammar_options(args)
    with warnings.catch_warnings(record=True) as caught:
        grammar = load_grammar(args.grammar, **options)
    _report(f"{args.grammar}: the grammar is usable")
    for remark in (
        *(f"warning: {x.message}" for x in caught),
        *_inseparable(grammar),
        *_collisions(args.grammar, options),
    ):
        _report(remark)
    passed = [_check_file(grammar, name) for name in args.files]
    return 0 if all(passed) else 1


def _inseparable(grammar: Grammar) -> Iterator[str]:
    """The core compares only the first bytes of the second terminal, so the pair may well be harmless."""
    program, pair = text_program(grammar), bind(grammar, byte_engine()).inseparable
    if not pair or is_composed(grammar) or not isinstance(program, Program):
        return
    if pair[0] not in program.ignored:  # An ignored terminal can be left out.
        first, second = (program.places.get(symbol, "a terminal") for symbol in pair)
        yield (
            f"warning: {first}\nmay take the start of {second}\n"
            "If a valid text is rejected there, add a separator or an %ignore, or use --lexer dynamic_complete."
        )


def _collisions(name: str, options: dict[str, Any]) -> Iterator[str]:
    if is_builtin(name):
        text, own = builtin_source(name)
    else:
        (text, syntax), own = read_grammar_file(name), {"source_path": name}
        if syntax != "lark":
            return
    from cfgdecode.cli.collisions import collisions
    from cfgdecode.frontends.lark import rival_patterns

    left_out = []
    for patterns in rival_patterns(text, {**own, **{x: y for x, y in options.items() if x != "whitespace"}}):
        pairs, unread = collisions(patterns)
        left_out += unread
        for first, second, example in pairs:
            yield f"warning: {first} and {second} both match {example!r}; where both may stand, Lark picks one"
    if left_out:
        yield textwrap.shorten(f"note: interegular cannot look for collisions with {', '.join(left_out)}", 200)


def _check_file(grammar: Grammar, name: str) -> bool:
    try:
        text = decode(sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes(), name)
    except (OSError, GrammarError) as error:
        _report(f"{name}: cannot read it: {error.strerror}" if isinstance(error, OSError) else str(error))
        return False
    fault = first_fault(grammar, text)
    if fault is None:
        _report(f"{name}: ok")
        return True
    # Editors and `echo` end a file with a line break, whether or not its writer meant one.
    if text.endswith("\n") and grammar.matches(text[:-1].removesuffix("\r")):
        _report(f"{name}: ok, without its final line break")
        return True
    found = repr(text[fault.offset]) if fault.offset < len(text) else "end of the text"
    _report(f"unexpected {found}, at {Source(text, name).place(fault.offset)}")
    *others, last = fault.expected or ["nothing: no sentence begins like this"]
    _report(f"expected {', '.join(others)}{' or ' if others else ''}{last}")
    return False


def _report(line: str) -> None:
    print(for_terminal(line))
