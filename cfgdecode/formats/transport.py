"""A grammar as a `Generator` sends it to a server: its data, in the field of a request that takes GBNF or Lark.

The data is that of docs/grammar-data.md, with two more kinds for the parts of a model's own formats. It is never
stored, so those two may change with each release.
"""

from __future__ import annotations

import json
from typing import Any

from cfgdecode import ir
from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.formats.argument_styles import style_from_json
from cfgdecode.frontends.composition import nodes
from cfgdecode.frontends.composition.arguments import checked_marker
from cfgdecode.frontends.provenance.recipes import BadData, Recipe
from cfgdecode.grammar import Grammar, node_of
from cfgdecode.grammar.from_data import compiled, documents_with_parts
from cfgdecode.serialization.kinds import KINDS, Field
from cfgdecode.serialization.reading import from_data
from cfgdecode.serialization.writing import to_data

# No rule of GBNF can begin with this and a brace, so another back end refuses the text. It has "::=" because vLLM takes
# a text without that for Lark, and for some tokenizers would send it to llguidance.
HEADER = "cfgdecode ::= "

_KINDS = KINDS | {
    "tool_arguments": {**KINDS["json_schema"], "style": Field(str)},
    "text_with_special_tokens": {"until": Field((str, type(None)), None), "without": Field([str], [])},
}


def as_request(grammar: Grammar) -> str:
    """The text to send, without checks. Raises GrammarError for what a server cannot enforce or a client verify."""
    root = node_of(grammar)
    if any(map(_has_token_without_name, nodes.children_first(root))):
        raise GrammarError(
            "a server's reply is text, so it cannot be checked against a token that is given by its id or is negated: "
            "name the token"
        )
    data = to_data(root, _KINDS)
    if any(each.get("parser") == "lalr" for each in (data, *data.get("parts", ()))):
        raise GrammarError('a server takes no grammar made with parser="lalr", except the bundled ones: use "earley"')
    return HEADER + json.dumps(data, ensure_ascii=False, separators=(",", ":"))


def is_from_a_generator(source: str | None) -> bool:
    return source is not None and source.startswith(HEADER + "{")


def from_request(source: str) -> Grammar:
    """The grammar in a request. The source is untrusted, so no file is read and no code is run for it."""
    try:
        grammar: Grammar = from_data(json.loads(source.removeprefix(HEADER)), _compiled, _KINDS)
    except BadData as fault:
        raise fault.error(f"the grammar's data at #{''.join(f'/{each}' for each in fault.path)}: {fault.why}") from None
    except json.JSONDecodeError as error:
        raise GrammarError(f"the grammar's data is not JSON: {error}") from None
    except RecursionError:
        raise LimitExceeded("the grammar's data is nested past Python's recursion limit") from None
    return grammar


def _compiled(recipe: Recipe) -> Grammar:
    if recipe.kind == "tool_arguments":
        return _tool_arguments(**recipe.fields)
    if recipe.kind != "text_with_special_tokens":
        return compiled(recipe)
    until, without = recipe.fields["until"], [checked_marker(x, "a marker") for x in recipe.fields["without"]]
    if until is None:
        return Grammar(nodes.text_without(without, takes_special=True))
    return Grammar(nodes.text_until(checked_marker(until, "until"), excluded=tuple(without), takes_special=True))


def _tool_arguments(
    style: str, schema: str, documents: dict[str, str], declared: dict[str, Grammar], ignore: list[str], **options: Any
) -> Grammar:
    from cfgdecode.formats.argument_grammar import styled_arguments
    from cfgdecode.frontends.json_schema import arguments

    try:
        read = style_from_json(style)
    except ValueError as error:
        raise GrammarError(f"this release of cfgdecode does not know the style: {error}") from None
    if not read.strings:
        raise GrammarError("the style has no way to write a string")
    others = documents_with_parts(documents, {uri: node_of(each) for uri, each in declared.items()})
    return Grammar(styled_arguments(schema, read, arguments.options(**options), ignore, others))


def _has_token_without_name(node: nodes.Node) -> bool:
    if node.kind is nodes.Kind.FREE_TEXT:
        return isinstance(node.data.ending, nodes.Token) and isinstance(node.data.ending.key, int)
    tokens = [node.data] if node.kind is nodes.Kind.TOKENS else []
    if node.kind is nodes.Kind.PROGRAM and isinstance(program := node.data[0], ir.Program):
        tokens = [held for held, kind in program.terminals if kind == ir.TOKENS]
    return any(is_negated or not all(isinstance(key, str) for key in keys) for keys, is_negated in tokens)
