"""From an output type to the grammar of its text, and to what turns that text into a result."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from cfgdecode import ir
from cfgdecode.errors import ArgumentTypeError
from cfgdecode.frontends.composition import nodes
from cfgdecode.grammar import Grammar, is_json, viable_length

if TYPE_CHECKING:
    from cfgdecode.frontends.python_types.validation import Validation

GAP_CHARACTERS = "\n "
LONGEST_GAP = 2


def grammar_and_reader(output_type: Any, name: str) -> tuple[Grammar | None, Callable[[str], Any]]:
    """The grammar and the parser for None, a Grammar or a Python type. `name` names the argument in errors."""
    if output_type is None or isinstance(output_type, Grammar):
        return output_type, getattr(output_type, "parse", str)  # `Tools` read their own text.
    # Pydantic takes a function for a type, and would read the text by calling it.
    if any(map(_is_function, output_type if isinstance(output_type, list | tuple) else [output_type])):
        raise ArgumentTypeError(f"{name} cannot be a function; to have the model write a call, pass Tools([function])")
    if type(output_type) is type and issubclass(output_type, Grammar):
        raise ArgumentTypeError(f"{name} must be an instance of {output_type.__name__}, not the class")
    if advice := _call_for(output_type):
        raise ArgumentTypeError(
            f"{name} must be a Grammar or a Python type; got a {type(output_type).__name__}. {advice}"
        )
    from cfgdecode.frontends.python_types import compile_type

    return Grammar.from_type(output_type), compile_type(output_type).validation.read


def validation_of_type(output_type: Any) -> Validation | None:
    """The validation of a Python type. None for a Grammar, or for no type."""
    if output_type is None or isinstance(output_type, Grammar):
        return None
    from cfgdecode.frontends.python_types import compile_type

    return compile_type(output_type).validation


def gap_before(answer: Grammar | None) -> str:
    """The whitespace allowed before the answer: only what cannot begin it, so that its start is unambiguous."""
    if answer is None or is_json(answer):
        return GAP_CHARACTERS
    return "".join(each for each in GAP_CHARACTERS if not viable_length(answer, each.encode()))


def gap_node(characters: str) -> nodes.Node:
    """The grammar of a short gap of `characters`, as `gap_before` gives them."""
    return nodes.program(ir.single_terminal(ir.repeat(ir.alt(*characters), 0, LONGEST_GAP)))


def _call_for(value: Any) -> str | None:
    """Advice on how to make a Grammar of a value that is not a type, or None."""
    if isinstance(value, str | bytes):
        return "Make a Grammar with from_lark, from_regex, from_json_schema or from_choices"
    if isinstance(value, dict):
        return "For a schema, pass Grammar.from_json_schema(schema); for a tool's definition, Tools([definition])"
    if isinstance(value, list):
        return "Pass Grammar.from_choices(strings), or Tools(definitions)"
    if isinstance(value, re.Pattern):
        return "Pass Grammar.from_regex(pattern)"
    is_parser = "lark" in sys.modules and isinstance(value, sys.modules["lark"].Lark)
    return "Pass Grammar.from_lark(parser)" if is_parser else None


def _is_function(value: Any) -> bool:
    return inspect.isroutine(value) or isinstance(value, partial)
