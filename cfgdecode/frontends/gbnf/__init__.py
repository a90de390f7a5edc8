"""GBNF, the grammar format of llama.cpp and XGrammar: a plain context-free language over characters."""

from cfgdecode.errors import ArgumentTypeError, GrammarError, LimitExceeded
from cfgdecode.frontends.gbnf.folding import fold
from cfgdecode.frontends.gbnf.syntax import parse
from cfgdecode.frontends.source_text.sources import BYTE_ORDER_MARK, Source
from cfgdecode.ir import Program
from cfgdecode.limits import check_source_size


def compile_gbnf(text: str, start: str, path: str | None = None) -> Program:
    for name, value in ("source", text), ("start", start):
        if not isinstance(value, str):
            raise ArgumentTypeError(f"{name} must be a str; got {type(value).__name__}")
    check_source_size(len(text), "the grammar")
    source = Source(text.removeprefix(BYTE_ORDER_MARK), path)
    try:
        rules, offset = parse(source, start)
    except GrammarError as error:
        from cfgdecode.frontends.source_text import notations  # Its patterns take time to compile.

        raise notations.renamed(error, text, path) from None
    except RecursionError:
        raise LimitExceeded("a pattern in the grammar is nested past Python's recursion limit") from None
    program = fold(rules, start)
    program.places[program.start] = f"the rule {start}, at {source.place(offset)}"
    return program._replace(repeats_whitespace=True)
