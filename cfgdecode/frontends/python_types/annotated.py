"""`Annotated[str, grammar]`: a string whose value is a sentence. The grammar travels in Pydantic's core schema."""

from collections.abc import Mapping
from typing import Any

from cfgdecode import ir
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.composition import nodes
from cfgdecode.frontends.composition.lowering import AS_TEXT, lower
from cfgdecode.frontends.json_schema.sets.strings import Language

_KEY = "cfgdecode_grammars"

Source = ir.Program | ir.LalrProgram | nodes.Node


def marked(schema: Any, grammar: Source) -> Any:
    """Pydantic's own validation and JSON Schema stay as they are."""
    metadata = schema.get("metadata") or {}
    unnamed = {name: value for name, value in schema.items() if name != "ref"}  # It is no longer that definition.
    return {**unnamed, "metadata": {**metadata, _KEY: (*metadata.get(_KEY, ()), grammar)}}


def languages_of(schema: Any) -> list[Language]:
    return [_language(grammar) for grammar in schema.get("metadata", {}).get(_KEY, ())]


def listed_strings(schema: Any) -> list[str]:
    """The sentences of its grammar, if that is a list of choices."""
    match schema.get("metadata", {}).get(_KEY):
        case [ir.Program(terminals=[((ir.ALT, *options), ir.ANY_END)], rules=[], ignored=[])]:
            return options if all(isinstance(each, str) for each in options) else []
    return []


def hides_a_grammar(schema: Any, definitions: Mapping[str, Any]) -> bool:
    """Whether a grammar is under an annotation that gives Pydantic's schema of the input in its own way."""
    if schema["type"] not in ("any", "function-plain") and "json_schema_input_schema" not in schema:
        return False
    waiting, seen = [schema.get("schema"), schema.get("serialization", {}).get("schema")], set()
    while waiting:
        if isinstance(part := waiting.pop(), dict | list | tuple) and id(part) not in seen:
            seen.add(id(part))
            if isinstance(part, dict) and _KEY in part:
                return True
            waiting += part.values() if isinstance(part, dict) else part
            if isinstance(part, dict) and isinstance(part.get("schema_ref"), str):
                waiting.append(definitions.get(part["schema_ref"]))
    return False


def _language(grammar: Source) -> Language:
    if isinstance(grammar, ir.LalrProgram):
        raise GrammarError('a grammar made with parser="lalr" cannot stand in a JSON string; use parser="earley"')
    if isinstance(grammar, nodes.Node):
        if any(map(_names_a_token, nodes.children_first(grammar))):
            raise GrammarError("a grammar that names a token cannot stand in a JSON string, which holds only text")
        grammar = lower(grammar, AS_TEXT).program
    if grammar.start < 0 and not grammar.ignored and grammar.terminals[~grammar.start][1] == ir.ANY_END:
        regex = grammar.terminals[~grammar.start][0]
        return Language(regex, regex, is_inhabited=False)
    if _watches_repeats(grammar):
        raise GrammarError(
            "JSON that must not repeat its undeclared keys or its items cannot stand in a JSON string; "
            "use its type as the field's own"
        )
    return Language(ir.NOTHING, ir.ANY_TEXT, program=grammar)


def _names_a_token(node: nodes.Node) -> bool:
    if node.kind is nodes.Kind.PROGRAM:
        return any(kind == ir.TOKENS for _, kind in node.data[0].terminals)
    if node.kind is nodes.Kind.FREE_TEXT:
        return isinstance(node.data.ending, nodes.Token)
    return node.kind is nodes.Kind.TOKENS


def _watches_repeats(program: ir.Program) -> bool:
    """The core reads keys and items from the text as it stands, so it would not find them under escapes."""
    return any(kind == ir.AFTER_NEW or (kind == ir.PART and _watches_repeats(held)) for held, kind in program.terminals)
