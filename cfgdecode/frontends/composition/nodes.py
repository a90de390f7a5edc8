"""A composed grammar, as a graph without cycles. It may be very deep, so nothing here recurses."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from cfgdecode import ir
from cfgdecode.errors import LimitExceeded
from cfgdecode.frontends.checks import Check

MAX_MARKERS = 256  # The most markers that one free text watches for. Each ending has a terminal that lists them all.


class Kind(Enum):
    """Each comment says what `Node.data` holds."""

    PROGRAM = auto()  # (an ir.Program, the terminals that the children stand for)
    LITERAL = auto()  # a str
    MARKER = auto()  # a str, in which the name of a special token stands for that token
    TOKENS = auto()  # (ids or names, negated)
    FREE_TEXT = auto()  # a FreeText
    SEQUENCE = auto()  # None, or a Label
    CHOICE = auto()
    REPEAT = auto()  # (least, most)


class Token(NamedTuple):
    key: int | str  # An id or a name.


Marker = str | Token
Label = str | Check  # The name under which a part's text is captured, or a check of that text.


class FreeText(NamedTuple):
    """Any text, and then `ending` if there is one."""

    ending: Marker | None
    trigger: Marker | None  # `ending`, or the prefix of it after which the rest must follow.
    rivals: tuple[Marker, ...]  # The markers that would have ended the text sooner. The trigger is among them.
    excluded: tuple[str, ...]  # What the text cannot hold, though the ending may.
    max_chars: int | None  # The most characters before the ending.
    # Whether the text may hold special tokens, as long as they spell none of those markers.
    takes_special: bool = False


class Node:
    __slots__ = ("checks", "children", "data", "kind", "lowered", "recipe")

    def __init__(self, kind: Kind, data: Any = None, children: Iterable[Node] = (), recipe: Any = None) -> None:
        self.kind, self.data, self.children = kind, data, tuple(children)
        self.recipe = recipe  # The source that the node was read from, if any. See frontends/provenance/recipes.py.
        self.lowered: Any = None  # The cache of `lowering`.
        # The node's own checks, and those of its parts.
        self.checks: tuple[Check, ...] = (data,) if isinstance(data, Check) else ()
        for child in self.children:
            if child.checks:
                self.checks = tuple(dict.fromkeys(self.checks + child.checks))

    def __reduce__(self) -> tuple[Any, ...]:
        order = children_first(self)
        index = {node: position for position, node in enumerate(order)}
        return _from_rows, ([(x.kind, x.data, [index[child] for child in x.children], x.recipe) for x in order],)


def _from_rows(rows: list[tuple[Kind, Any, list[int], Any]]) -> Node:
    made: list[Node] = []
    for kind, data, children, recipe in rows:
        made.append(Node(kind, data, [made[index] for index in children], recipe))
    return made[-1]


def children_first(root: Node, is_leaf: Callable[[Node], bool] = lambda node: False) -> list[Node]:
    """Each node once, after its children."""
    order, seen, todo = [], set(), [(root, False)]
    while todo:
        node, is_done = todo.pop()
        if is_done:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            todo.append((node, True))
            if node.children and not is_leaf(node):
                todo += [(child, False) for child in reversed(node.children)]
    return order


def program(whole: ir.Program, holes: Sequence[tuple[ir.Symbol, Node]] = ()) -> Node:
    """The sentences of `whole`, with those of a node in place of each terminal in `holes`."""
    return Node(Kind.PROGRAM, (whole, tuple([symbol for symbol, _ in holes])), [node for _, node in holes])


def with_recipe(whole: ir.Program | ir.LalrProgram | Node, recipe: Any) -> Node:
    """A node for a grammar that was read from a source."""
    if isinstance(whole, Node):
        return Node(whole.kind, whole.data, whole.children, recipe)
    return Node(Kind.PROGRAM, (whole, ()), (), recipe)


def with_parts(whole: ir.Program, bound: Mapping[str, Node] | None = None) -> ir.Program | Node:
    """Resolves the parts of a front end's program. They may be programs, nodes, or the names in `bound`.

    A program with parts or tokens becomes a node, since their meaning depends on the vocabulary.
    """
    holes = []
    for index, (part, kind) in enumerate(whole.terminals):
        if kind == ir.PART:
            holes.append((~index, held_part(part, bound or {})))
    if not holes and all(kind != ir.TOKENS for _, kind in whole.terminals):
        return whole
    terminals = tuple([(None if kind == ir.PART else each, kind) for each, kind in whole.terminals])
    return program(whole._replace(terminals=terminals), holes)


def held_part(part: Any, bound: Mapping[str, Node]) -> Node:
    inner = with_parts(part) if isinstance(part, ir.Program) else bound.get(part, part)
    return inner if isinstance(inner, Node) else program(inner)


def literal(text: str) -> Node:
    return Node(Kind.LITERAL, text)


def marker(text: Marker) -> Node:
    return tokens([text.key]) if isinstance(text, Token) else Node(Kind.MARKER, text)


def tokens(keys: Iterable[int | str], *, negated: bool = False) -> Node:
    return Node(Kind.TOKENS, (tuple(keys), negated))


def sequence(*parts: Node) -> Node:
    return parts[0] if len(parts) == 1 else Node(Kind.SEQUENCE, None, parts)


def named(part: Node, name: Label) -> Node:
    return Node(Kind.SEQUENCE, name, [part])


def choice(*options: Node) -> Node:
    return options[0] if len(options) == 1 else Node(Kind.CHOICE, None, options)


def repeat(item: Node, least: int = 0, most: int | None = None) -> Node:
    return Node(Kind.REPEAT, (least, most), [item])


def optional(item: Node) -> Node:
    return repeat(item, 0, 1)


def text_without(markers: Iterable[Marker], *, max_chars: int | None = None, takes_special: bool = False) -> Node:
    return _free_text(FreeText(None, None, tuple(markers), (), max_chars, takes_special))


def text_until(
    ending: Marker,
    *,
    trigger: Marker | None = None,
    rivals: tuple[Marker, ...] = (),
    excluded: tuple[str, ...] = (),
    max_chars: int | None = None,
    takes_special: bool = False,
) -> Node:
    trigger = trigger or ending
    rivals = rivals if trigger in rivals else (*rivals, trigger)
    return _free_text(FreeText(ending, trigger, rivals, excluded, max_chars, takes_special))


def _free_text(text: FreeText) -> Node:
    check_marker_count(len(text.rivals) + len(text.excluded))
    return Node(Kind.FREE_TEXT, text)


def check_marker_count(count: int) -> None:
    if count > MAX_MARKERS:
        raise LimitExceeded(f"a free text is past the limit of {MAX_MARKERS} triggers, ends and exclusions")
