"""From a recipe to its Grammar."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from cfgdecode.frontends.composition import nodes
from cfgdecode.frontends.recipes import KEYWORD, Recipe
from cfgdecode.frontends.regex.flavours import flags_of
from cfgdecode.frontends.subjects import Subject

_METHODS = {
    "gbnf": "from_gbnf",
    "choices": "from_choices",
    "substring": "substring",
    "builtin": "builtin",
    "structural_tag": "from_structural_tag",
    "literal": "literal",
}  # The kinds whose fields are just the arguments of a method of Grammar.


class Compilers(NamedTuple):
    """What `cfgdecode.grammar` lends. It imports this package, and so cannot be imported here."""

    grammar: Any  # The class Grammar.
    lark: Callable[..., Any]
    regex: Callable[[str, int, str], Any]
    named: Callable[[Any, str], Any]
    node_of: Callable[[Any], nodes.Node]


def compiled(recipe: Recipe, compilers: Compilers) -> Any:
    """The recipe has all of its fields, with a Grammar for each part that it uses."""
    fields, grammar = recipe.fields, compilers.grammar
    match recipe.kind:
        case "lark":
            from cfgdecode.frontends.lark.recipes import options_of_recipe

            return compilers.lark(fields["source"], options_of_recipe(fields), from_client=True, stored=fields)
        case "regex":
            return compilers.regex(fields["source"], flags_of(fields["flags"]), fields["dialect"])
        case "json_schema":
            return _json_schema(compilers, **fields)
        case "marker":
            return grammar(nodes.marker(nodes.checked_text(fields["text"], "text")))
        case "token":
            return grammar.token(fields["token"])
        case "text_until_token":
            return grammar.text_until(grammar.token(fields["token"]), max_chars=fields["max_chars"])
        case "text_until" | "text_without":
            return grammar(_free_text(**fields))
        case "sequence":
            return grammar.sequence(*fields["of"])
        case "choice":
            return grammar.choice(*fields["of"])
        case "repeat":
            return fields["of"].repeat(at_least=fields["at_least"], at_most=fields["at_most"])
        case "named":
            return compilers.named(fields["of"], fields["name"])
    return getattr(grammar, _METHODS[recipe.kind])(**fields)


def _json_schema(
    compilers: Compilers,
    schema: str,
    documents: dict[str, str],
    declared: dict[str, Any],
    ignore: list[str],
    **options: Any,
) -> Any:
    """A reference to a URI in `declared` stands for a string that follows that grammar."""
    from cfgdecode.frontends.json_schema import arguments, compile_schema
    from cfgdecode.frontends.json_schema.read.grammars import language_of

    parts = {uri: compilers.node_of(grammar) for uri, grammar in declared.items()}
    strings = {uri: {"type": "string", KEYWORD: language_of(node)} for uri, node in parts.items()}
    program = compile_schema(schema, arguments.options(**options), ignore=ignore, documents=documents | strings)
    fields = {"schema": schema, "documents": documents, "declared": parts, **options, "ignore": ignore}
    return compilers.grammar(program, True, Subject.of_schema(schema, documents), _recipe=Recipe("json_schema", fields))


def _free_text(
    max_chars: int | None, marker: str | None = None, excluded: Sequence[str] = (), markers: Sequence[str] = ()
) -> nodes.Node:
    cap = None if max_chars is None else nodes.checked_count(max_chars, "max_chars")
    others = tuple([nodes.checked_marker(each, "a marker") for each in (*excluded, *markers)])
    if marker is None:
        return nodes.text_without(others, max_chars=cap)
    return nodes.text_until(nodes.checked_marker(marker, "the marker"), excluded=others, max_chars=cap)
