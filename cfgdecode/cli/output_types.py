"""The arguments that say what the model is to write."""

import argparse
import os
import sys
from functools import reduce
from importlib import import_module
from typing import Any

from cfgdecode.cli.arguments import add_grammar_options, grammar_options, load_grammar, load_schema
from cfgdecode.errors import ArgumentError
from cfgdecode.formats.answers import grammar_and_reader
from cfgdecode.grammar import Grammar


def add_output_type_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("what to write")
    source = group.add_mutually_exclusive_group(required=True)
    source.add_argument("--grammar", metavar="FILE_OR_BUILTIN", help="a Lark or GBNF file, or a bundled grammar")
    source.add_argument("--regex", metavar="PATTERN", help="a Python regular expression for the whole text")
    source.add_argument("--schema", metavar="FILE", help="a JSON Schema file, in JSON or YAML")
    source.add_argument("--type", metavar="MODULE:NAME", help="a Python type or Grammar, such as shop:Order")
    add_grammar_options(group)


def load_output_type(arguments: argparse.Namespace) -> Any:
    """A `Grammar`, or a type that is known to have one."""
    options = grammar_options(arguments)
    if arguments.grammar is not None:
        return load_grammar(arguments.grammar, **options)
    if options.keys() - {"ignore", "key_order", "whitespace"}:
        raise ArgumentError("--start, --parser and the other options of a grammar go with --grammar only")
    if arguments.schema is not None:
        return load_schema(arguments.schema, **options)
    if options:
        raise ArgumentError("--ignore, --key-order and --whitespace do not go with --regex or --type")
    if arguments.regex is not None:
        return Grammar.from_regex(arguments.regex)
    output_type = _imported(arguments.type)
    if grammar_and_reader(output_type, "--type")[0] is None:
        raise ArgumentError(f"--type must name a Grammar or a Python type, and {arguments.type} is None")
    return output_type


def _imported(reference: str) -> Any:
    module_name, _, name = reference.rpartition(":")
    if not module_name or not name:
        raise ArgumentError(f"--type takes MODULE:NAME, such as shop:Order for a class in shop.py; got {reference!r}")
    folder = ""
    if module_name.endswith(".py"):
        folder, module_name = os.path.split(module_name.removesuffix(".py"))
    # The user's folder comes first for this import only, so that its files do not hide the libraries that load later.
    sys.path.insert(0, folder := os.path.abspath(folder))
    try:
        module = import_module(module_name)
    except Exception as error:  # It is the user's own code, and may raise anything.
        raise ArgumentError(f"cannot import {module_name!r}: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(folder)
        sys.path.append(folder)
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        raise ArgumentError(f"{getattr(module, '__file__', None) or module_name} has no {name!r}") from None
