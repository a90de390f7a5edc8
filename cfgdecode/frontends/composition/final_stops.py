"""Sentences whose last marker or token names a stop token. The model writes that token, which ends the sequence."""

from collections.abc import Callable

from cfgdecode import ir
from cfgdecode.frontends.composition import nodes
from cfgdecode.frontends.composition.nodes import Kind, Node

# Returns a marker without the stop token that it ends in, or None if it ends in none.
Shorten = Callable[[str], str | None]


def before_final_stop(root: Node, shorten: Shorten) -> Node | None:
    """The sentences of `root` that end in a stop token, each without that token. None if there are none."""
    stopped: dict[Node, Node | None] = {}
    skippable: set[Node] = set()
    for node in nodes.children_first(root, lambda node: node.kind is Kind.PROGRAM):
        stopped[node] = _stopped(node, stopped, skippable, shorten)
        if _is_skippable(node, skippable):
            skippable.add(node)
    return stopped[root]


def final_tokens(program: ir.Program) -> list[tuple[ir.Symbol, int | str]]:
    """Each terminal that names one token and that nothing can follow, with that token's name or id."""
    tokens = [(~index, held) for index, (held, kind) in enumerate(program.terminals) if kind == ir.TOKENS]
    named = [(symbol, keys[0]) for symbol, (keys, negated) in tokens if len(keys) == 1 and not negated]
    if not named:
        return []
    waiting = [symbol for alternatives in program.rules for symbols in alternatives for symbol in symbols[:-1]]
    followed = set()
    while waiting:
        if (symbol := waiting.pop()) >= 0 and symbol not in followed:
            waiting += [symbols[-1] for symbols in program.rules[symbol] if symbols]
        followed.add(symbol)
    return [(symbol, key) for symbol, key in named if symbol not in followed and not isinstance(key, range)]


def _stopped(node: Node, stopped: dict[Node, Node | None], skippable: set[Node], shorten: Shorten) -> Node | None:
    options: list[Node | None] = []
    if node.kind is Kind.MARKER and (text := shorten(node.data)) is not None:
        return nodes.marker(text)
    if node.kind is Kind.FREE_TEXT and isinstance(node.data.ending, str):
        text = shorten(node.data.ending)
        return None if text is None else Node(Kind.FREE_TEXT, node.data._replace(ending=text or None))
    if node.kind is Kind.REPEAT and (last := stopped[node.children[0]]) and node.data[1] != 0:
        least, most = node.data
        return nodes.sequence(nodes.repeat(node.children[0], max(least - 1, 0), most and most - 1), last)
    if node.kind is Kind.CHOICE:
        options = [stopped[child] for child in node.children]
    elif node.kind is Kind.SEQUENCE:
        before = nodes.sequence()
        for child in node.children:
            if child not in skippable:
                options.clear()
            options.append((last := stopped[child]) and nodes.sequence(before, last))
            before = nodes.sequence(before, child)
    return nodes.choice(*filter(None, options)) if any(options) else None


def _is_skippable(node: Node, skippable: set[Node]) -> bool:
    """Whether the empty text is known to be a sentence. A program is not looked into."""
    if node.kind is Kind.FREE_TEXT:
        return node.data.ending is None
    if node.kind in (Kind.LITERAL, Kind.MARKER):
        return not node.data
    if node.kind is Kind.REPEAT:
        return node.data[0] == 0 or node.children[0] in skippable
    if node.kind is Kind.CHOICE:
        return not skippable.isdisjoint(node.children)
    return node.kind is Kind.SEQUENCE and skippable.issuperset(node.children)
