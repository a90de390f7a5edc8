"""Keeps the patterns of a Lark grammar from taking a token that it names for mere text.

A special token has no text, so it ends `TEXT` in `TEXT <tool_call> call`. One that was added to a vocabulary as text
would also be a part of TEXT, and then any text could follow it.
"""

from collections.abc import Collection
from typing import Any

from cfgdecode import ir
from cfgdecode.frontends.languages import is_empty
from cfgdecode.frontends.regex.trees import has_lookaround


def without_texts(terminal: tuple[Any, int], texts: Collection[str]) -> tuple[Any, int]:
    held, kind = terminal
    if kind not in (ir.MATCH_END, ir.LONGEST_END, ir.SPELLED_END):
        return terminal
    regex, spelling, end_rule = held if kind == ir.SPELLED_END else (held, ir.ANY_TEXT, kind)
    holding = ir.seq(ir.ANY_TEXT, ir.alt(*texts), ir.ANY_TEXT)
    if not has_lookaround(regex) and is_empty(ir.both(regex, holding)):
        return terminal
    return (regex, ir.without(spelling, holding), end_rule), ir.SPELLED_END
