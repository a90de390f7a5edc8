"""Lark grammars, with the meaning that `lark.Lark` gives them under the same options."""

from collections.abc import Mapping
from typing import Any

import lark

from cfgdecode.errors import LimitExceeded
from cfgdecode.frontends.lark.definitions import definitions_of
from cfgdecode.frontends.lark.loading import load
from cfgdecode.frontends.lark.lowering import Lowering
from cfgdecode.frontends.lark.options import options_of, read_options, source_text
from cfgdecode.ir import Program


def compile_lark(source: Any, given: Mapping[str, Any], *, library_only: bool = False) -> Program:
    """`given` holds Lark's options. With `library_only`, `%import` reaches Lark's own grammars and no other file."""
    try:
        if isinstance(source, lark.Lark):
            options = options_of(source, given)
            return Lowering(definitions_of(source), options).program()
        text, path = source_text(source)
        options = read_options({**given, "source_path": given.get("source_path") or path})
        return Lowering(load(text, options, library_only=library_only), options).program()
    except RecursionError:
        raise LimitExceeded("the grammar is nested too deeply for Python's recursion limit") from None


def regex_terminals(text: str, given: Mapping[str, Any]) -> dict[str, str]:
    """The pattern of each terminal that a usable grammar reaches, by name, but for plain strings."""
    options = read_options(given)
    lowering = Lowering(load(text, options), options)
    lowering.program()
    return lowering.regex_terminals
