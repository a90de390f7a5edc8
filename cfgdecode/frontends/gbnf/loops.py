"""Turning a rule that recurs only at one of its ends, such as `ws ::= ([ \\t] ws)?`, into a repeat."""

from collections.abc import Iterator

from cfgdecode import ir
from cfgdecode.frontends.gbnf.nodes import PART, REFERENCE, TERMINAL, TOKEN

_Options = list[ir.Regex]


def references(node: ir.Regex) -> Iterator[str]:
    if isinstance(node, str) or node[0] in (ir.CHARS, TOKEN, TERMINAL, PART):
        return
    if node[0] == REFERENCE:
        yield node[1]
        return
    for child in node[1:2] if node[0] == ir.REPEAT else node[1:]:
        yield from references(child)


def without_self_reference(name: str, body: ir.Regex) -> ir.Regex:
    """By Arden's rule, `r ::= a r | b` is `a* b`, and `r ::= r a | b` is `b a*`. Any other body is kept."""
    if name not in references(body):
        return body
    for at_end in True, False:
        if halves := _split(body, name, at_end):
            steps, bases = halves
            parts = ir.repeat(ir.alt(*steps)), ir.alt(*bases)
            return ir.seq(*parts if at_end else reversed(parts))
    return body


def _split(node: ir.Regex, name: str, at_end: bool) -> tuple[_Options, _Options] | None:
    """Splits `node` into (steps, bases), where a step stands beside `name` and a base without it. None if it cannot."""
    if isinstance(node, str) or name not in references(node):
        return [], [node]
    if node[0] == REFERENCE:
        return [""], []
    if node[0] == ir.REPEAT:
        return _split(ir.alt(node[1], *[""] * (1 - node[2])), name, at_end) if node[3] == 1 else None
    if node[0] == ir.ALT:
        steps: _Options = []
        bases: _Options = []
        for option in node[1:]:
            if not (halves := _split(option, name, at_end)):
                return None
            steps += halves[0]
            bases += halves[1]
        return steps, bases
    edge, rest = (node[-1], ir.seq(*node[1:-1])) if at_end else (node[1], ir.seq(*node[2:]))
    if name in references(rest) or not (halves := _split(edge, name, at_end)):
        return None

    def with_rest(options: _Options) -> _Options:
        parts = rest, ir.alt(*options)
        return [ir.seq(*parts if at_end else reversed(parts))] if options else []

    return with_rest(halves[0]), with_rest(halves[1])
