"""The arguments that name a grammar."""

from __future__ import annotations

import argparse
import os
from typing import Any

from cfgdecode.cli.advice import in_terms_of_options
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.files import builtin_names, builtin_source, read_grammar_file
from cfgdecode.grammar import Grammar, schema_file_grammar
from cfgdecode.limits import one_call


def add_grammar_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("grammar", help=f"a file of Lark, GBNF or JSON Schema, or one of: {', '.join(builtin_names())}")
    add_grammar_options(parser)


def add_grammar_options(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--start", metavar="RULE", help="the rule to start from")
    parser.add_argument("--parser", choices=["earley", "lalr"], help="Lark's parser (default: earley)")
    parser.add_argument(
        "--lexer", choices=["dynamic", "dynamic_complete", "contextual", "basic"], help="Lark's lexer (default: auto)"
    )
    parser.add_argument("--dialect", choices=["lark", "llguidance"], help="of a Lark grammar (default: lark)")
    parser.add_argument("--python-indenter", action="store_true", help="use Lark's PythonIndenter, with --parser lalr")
    parser.add_argument(
        "--import-path", metavar="DIR", action="append", dest="import_paths", help="where Lark's %%import also looks"
    )
    parser.add_argument("--whitespace", choices=["flexible", "compact"], help="in Lark or JSON (default: flexible)")
    parser.add_argument(
        "--key-order", choices=["flexible", "declared", "any"], help="of a JSON Schema's objects (default: flexible)"
    )
    parser.add_argument(
        "--ignore",
        metavar="KEYWORDS",
        action="extend",
        type=lambda given: given.replace(",", " ").split(),
        help="keywords of a JSON Schema to treat as absent, between commas",
    )


def grammar_options(args: argparse.Namespace) -> dict[str, Any]:
    names = "start", "parser", "lexer", "dialect", "import_paths", "whitespace", "key_order", "ignore"
    options = {name: getattr(args, name) for name in names if getattr(args, name)}
    if args.python_indenter:
        from lark.indenter import PythonIndenter

        options["postlex"] = PythonIndenter()
    return options


def is_builtin(name: str) -> bool:
    return name in builtin_names() and not os.path.isfile(name)


@in_terms_of_options()
def load_grammar(name: str, **options: Any) -> Grammar:
    """A file, or a bundled grammar if there is no file of that name."""
    if is_builtin(name):
        source, own = builtin_source(name)
        if "postlex" in own:  # The grammar's own postlexer does all that --python-indenter does.
            options.pop("postlex", None)
        return Grammar.from_lark(source, **{**own, **options}) if options else Grammar.builtin(name)
    if not os.path.exists(name):
        raise GrammarError(f"{name!r:.200} is neither a file nor a bundled grammar ({', '.join(builtin_names())})")
    return Grammar.from_file(name, **options)


@in_terms_of_options()
@one_call
def load_schema(path: str, **options: Any) -> Grammar:
    """A JSON Schema in JSON or in YAML, whatever the file is called. `options` are those of `from_json_schema`."""
    text, syntax = read_grammar_file(path)
    is_json = syntax == "json" or (syntax != "yaml" and text.lstrip().startswith("{"))
    return schema_file_grammar(text, path, options, is_yaml=not is_json)
