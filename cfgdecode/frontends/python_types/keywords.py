"""The keywords with which a JSON Schema says that a string is a sentence of a grammar."""

import json
from collections.abc import Callable
from typing import Any

from cfgdecode import ir
from cfgdecode.frontends.composition.nodes import Kind, Node, children_first
from cfgdecode.frontends.json_schema.read.grammars import sole_regex
from cfgdecode.frontends.provenance.recipes import KEYWORD
from cfgdecode.frontends.regex.printing import pattern_of

# A pattern may be about as long as the grammar's source. Python's `\d` alone would take 200 characters from all
# scripts, and `\w` thousands, which a server would then print into the prompt.
_SPARE_LENGTH, _GROWTH = 50, 2


def string_keywords(grammar: Node, data_of: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """`enum` or `pattern` if either is exact, since every server knows those. Otherwise our own keyword."""
    if (strings := _listed_strings(grammar)) is not None:
        return {"enum": strings}
    data = data_of()
    if (regex := _regex_of(grammar)) is not None:
        # Many servers have no lookarounds, and pydantic-ai drops a pattern that has one.
        longest = _SPARE_LENGTH + _GROWTH * len(json.dumps(data, ensure_ascii=False))
        if (pattern := pattern_of(regex, longest, lookarounds=False)) is not None:
            return {"pattern": f"^{pattern}$"}
    return {KEYWORD: data}


def _listed_strings(grammar: Node) -> list[str] | None:
    """The sentences of a grammar that is a choice among fixed texts."""
    strings: dict[str, None] = {}
    for node in children_first(grammar):
        if node.kind is Kind.CHOICE or (node.kind is Kind.SEQUENCE and len(node.children) == 1):
            continue
        regex = _regex_of_leaf(node)
        options = [regex] if not isinstance(regex, tuple) or regex[0] != ir.ALT else regex[1:]
        if not all(isinstance(option, str) for option in options):
            return None
        strings |= dict.fromkeys(map(str, options))
    return list(strings)


def _regex_of(grammar: Node) -> ir.Regex | None:
    """One expression for a grammar that is put together from expressions and literals alone."""
    regexes: dict[Node, ir.Regex] = {}
    for node in children_first(grammar):
        parts = [regexes[child] for child in node.children]
        if node.kind is Kind.SEQUENCE:
            regexes[node] = ir.seq(*parts)
        elif node.kind is Kind.CHOICE:
            regexes[node] = ir.alt(*parts)
        elif node.kind is Kind.REPEAT:
            regexes[node] = ir.repeat(parts[0], *node.data)
        elif (regex := _regex_of_leaf(node)) is not None:
            regexes[node] = regex
        else:
            return None
    return regexes[grammar]


def _regex_of_leaf(node: Node) -> ir.Regex | None:
    if node.kind is Kind.LITERAL:
        return str(node.data)
    return sole_regex(node.data[0]) if node.kind is Kind.PROGRAM and not node.children else None
