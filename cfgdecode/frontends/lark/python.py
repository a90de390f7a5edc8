"""The bundled `python`: the grammar that comes with Lark, brought closer to what Python's own parser reads."""

# mypy: allow-untyped-calls

import keyword
from collections.abc import Iterator
from importlib import resources
from typing import Any

from lark import Token
from lark.indenter import PythonIndenter

# Common code that Lark's rules leave out.
_AMENDMENTS = r"""
// A comma after the last parameter or argument, and any number of unpacked arguments
%override poststarparams: ("," paramvalue)* ["," [kwparams]]
%override starargs: stararg ("," (stararg | argvalue))* ["," [kwargs]]
%override kwargs: "**" test ("," (argvalue | "**" test))* [","]

// `with a as (b, c):` and `with (a as b, c as d):`
%override with_item: test ["as" expr]
%extend with_items: "(" test_or_star_expr ("," test_or_star_expr)* "as" expr ("," with_item)* [","] ")"

// `[c for a in b if a for c in a]`
%override comprehension{comp_result}: comp_result comp_fors (comp_if [comp_fors])*

// `return *a, b` and `case -1:`
%override return_stmt: "return" [testlist_star_expr]
%extend inner_literal_pattern: "-" number

// A comment that ends the text is ignored, since the Indenter can only measure a line after a line break.
%override _NEWLINE: (COMMENT? /\r?\n[\t ]*/)+
"""


class PythonPostlexer(PythonIndenter):
    """It reserves the keywords, and ends a last line that has no line break."""

    # Lark's contextual lexer tries only these and the terminals that the parser can take next. Without them it would
    # read `and` as a name in `and = 1`, and `isinstance` as `is instance` in `x isinstance`.
    always_accept = (PythonIndenter.NL_type, "NAME", *[word.upper() for word in keyword.kwlist])

    def process(self, stream: Iterator[Token]) -> Any:
        """Only Lark's own parser runs this. The core does the same under `ir.Indenter.ends_last_line`."""
        return super().process(self._with_last_line_break(stream))

    def _with_last_line_break(self, stream: Iterator[Token]) -> Iterator[Token]:
        token = None
        for token in stream:
            yield token
        if token is not None and token.type != self.NL_type:
            yield Token.new_borrow_pos(self.NL_type, "\n", token)


def python_source() -> tuple[str, dict[str, Any]]:
    """The grammar, and the options that it needs."""
    text = resources.files("lark").joinpath("grammars/python.lark").read_text("utf-8")
    return text + _AMENDMENTS, {"parser": "lalr", "postlex": PythonPostlexer(), "start": "file_input"}
