"""Where an LALR grammar can stand. It has a parser of its own, so it cannot be rewritten to fit into other rules."""

from cfgdecode import ir
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.composition.nodes import Kind, Node, children_first
from cfgdecode.frontends.provenance.recipes import Recipe


def is_lalr(node: Node) -> bool:
    return node.kind is Kind.PROGRAM and isinstance(node.data[0], ir.LalrProgram)


def lone_lalr_program(node: Node) -> ir.LalrProgram | None:
    """The program, if the node is nothing more than that with labels. It then needs no Earley parser around it."""
    while node.kind is Kind.SEQUENCE and len(node.children) == 1:
        node = node.children[0]
    return node.data[0] if is_lalr(node) else None


def refuse_lalr_parts(root: Node, place: str) -> None:
    """Raises if `root` has an LALR part. `place` follows "cannot" in the error, as in "stand in a JSON string"."""
    for node in filter(is_lalr, children_first(root)):
        if isinstance(node.recipe, Recipe) and node.recipe.kind == "builtin":
            name = node.recipe.fields["name"]
            raise GrammarError(f"the bundled grammar {name!r} cannot {place}, since it needs an LALR parser")
        other_way = "" if node.data[0].indenter else '; use parser="earley"'  # Earley takes no postlexer.
        raise GrammarError(f'a grammar made with parser="lalr" cannot {place}{other_way}')
