"""From the data in a schema's `x-cfgdecode-grammar` to its grammar. `serialization.reading` checks that data first."""

from collections.abc import Sequence
from typing import Any

from cfgdecode.frontends.composition import nodes
from cfgdecode.frontends.composition.arguments import checked_count, checked_marker, checked_text
from cfgdecode.frontends.provenance.recipes import KEYWORD, Recipe
from cfgdecode.frontends.provenance.subjects import Subject
from cfgdecode.grammar.base import Grammar, as_part, lark_grammar, node_of, regex_grammar

_METHODS = {
    "gbnf": "from_gbnf",
    "choices": "from_choices",
    "substring": "substring",
    "builtin": "builtin",
    "structural_tag": "from_structural_tag",
    "literal": "literal",
}  # The kinds whose fields are just the arguments of a method of Grammar.


def node_from_data(data: Any) -> nodes.Node:
    """The node for a grammar's data. It reads no file, and raises BadData for anything wrong."""
    from cfgdecode.serialization.reading import from_data

    return node_of(from_data(data, compiled))


def compiled(recipe: Recipe) -> Grammar:
    """The grammar of a recipe that has all of its fields, with a Grammar for each part that it uses."""
    fields = recipe.fields
    match recipe.kind:
        case "lark":
            from cfgdecode.frontends.lark.recipes import options_of_recipe

            return lark_grammar(fields["source"], options_of_recipe(fields), from_client=True, stored=fields)
        case "regex":
            from cfgdecode.frontends.regex.flavours import flags_of

            return regex_grammar(fields["source"], flags_of(fields["flags"]), fields["dialect"])
        case "json_schema":
            return _json_schema(**fields)
        case "marker":
            return Grammar(nodes.marker(checked_text(fields["text"], "text")))
        case "token":
            return Grammar.token(fields["token"])
        case "text_until_token":
            return Grammar.text_until(Grammar.token(fields["token"]), max_chars=fields["max_chars"])
        case "text_until" | "text_without":
            return Grammar(_free_text(**fields))
        case "sequence":
            return Grammar.sequence(*fields["of"])
        case "choice":
            return Grammar.choice(*fields["of"])
        case "repeat":
            return Grammar.repeat(fields["of"], at_least=fields["at_least"], at_most=fields["at_most"])
        case "named":
            return Grammar(nodes.named(as_part(fields["of"]), checked_marker(fields["name"], "name")))
    grammar: Grammar = getattr(Grammar, _METHODS[recipe.kind])(**fields)
    return grammar


def _json_schema(
    schema: str,
    documents: dict[str, str],
    declared: dict[str, Any],
    ignore: list[str],
    **options: Any,
) -> Grammar:
    from cfgdecode.frontends.json_schema import arguments, compile_schema

    parts = {uri: node_of(grammar) for uri, grammar in declared.items()}
    others = documents_with_parts(documents, parts)
    program = compile_schema(schema, arguments.options(**options), ignore=ignore, documents=others)
    fields = {"schema": schema, "documents": documents, "declared": parts, **options, "ignore": ignore}
    return Grammar(program, True, Subject.of_schema(schema, documents), _recipe=Recipe("json_schema", fields))


def documents_with_parts(documents: dict[str, str], parts: dict[str, nodes.Node]) -> dict[str, Any]:
    """`documents` with one more for each part, so that a `$ref` to the part's URI is a string in that grammar."""
    from cfgdecode.frontends.json_schema.read.grammars import language_of

    return documents | {uri: {"type": "string", KEYWORD: language_of(node)} for uri, node in parts.items()}


def _free_text(
    max_chars: int | None, marker: str | None = None, excluded: Sequence[str] = (), markers: Sequence[str] = ()
) -> nodes.Node:
    cap = None if max_chars is None else checked_count(max_chars, "max_chars")
    others = tuple([checked_marker(each, "a marker") for each in (*excluded, *markers)])
    if marker is None:
        return nodes.text_without(others, max_chars=cap)
    return nodes.text_until(checked_marker(marker, "the marker"), excluded=others, max_chars=cap)
