"""A pattern whose plain text may name special tokens. Some tool parsers write a call's opening that way."""

import re

from cfgdecode import ir
from cfgdecode.frontends.composition import nodes
from cfgdecode.frontends.composition.nodes import Node

_NAME = re.compile(r"<[^<>]+>|\[[^\[\]]+\]")
_BEGUN_NAME = re.compile(r"[<\[][^<>\[\]]{0,64}\Z")


def with_markers(regex: ir.Regex) -> Node:
    """The texts of `regex`. Where it spells out a special token's name in brackets, that token may stand instead."""
    # A lookaround sees only its own terminal, so a pattern with one must stay whole.
    return (None if _looks_around(regex) else _split(regex)) or _whole(regex)


def _split(regex: ir.Regex) -> Node | None:
    """The regex as a composition in which names are markers. None if it spells no name."""
    if isinstance(regex, str):
        return nodes.choice(nodes.literal(regex), nodes.marker(regex)) if _NAME.search(regex) else None
    if regex[0] == ir.REPEAT:
        body = _split(regex[1])
        return body and nodes.repeat(body, regex[2], None if regex[3] == ir.UNBOUNDED else regex[3])
    if regex[0] not in (ir.SEQ, ir.ALT):
        return None
    parts = _names_rejoined(regex[1:]) if regex[0] == ir.SEQ else regex[1:]
    if not any(split := list(map(_split, parts))):
        return None
    join = nodes.sequence if regex[0] == ir.SEQ else nodes.choice
    return join(*[node or _whole(part) for node, part in zip(split, parts, strict=True)])


def _names_rejoined(parts: tuple[ir.Regex, ...]) -> list[ir.Regex]:
    """Moves the start of a name back into its alternatives. Python's parser reads `<a>|<b>` as `<` and then `a>|b>`."""
    joined: list[ir.Regex] = []
    for part in parts:
        before = joined[-1] if joined and not isinstance(part, str) and part[0] == ir.ALT else None
        if isinstance(before, str) and (begun := _BEGUN_NAME.search(before)):
            joined[-1:] = before[: begun.start()], ir.alt(*[_prefixed(begun[0], option) for option in part[1:]])
        else:
            joined.append(part)
    return joined


def _prefixed(text: str, regex: ir.Regex) -> ir.Regex:
    if isinstance(regex, str):
        return text + regex
    if regex[0] == ir.SEQ and len(regex) > 1 and isinstance(regex[1], str):
        return ir.seq(text + regex[1], *regex[2:])
    return ir.seq(text, regex)


def _looks_around(regex: ir.Regex) -> bool:
    if isinstance(regex, str) or regex[0] == ir.CHARS:
        return False
    if regex[0] == ir.REPEAT:
        return _looks_around(regex[1])
    return regex[0] not in (ir.SEQ, ir.ALT) or any(map(_looks_around, regex[1:]))


def _whole(regex: ir.Regex) -> Node:
    return nodes.program(ir.single_terminal(regex))
