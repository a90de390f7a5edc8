"""From a grammar's nodes and recipes to its data."""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from cfgdecode import ir
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.composition.nodes import Kind, Node, Token
from cfgdecode.frontends.provenance.recipes import Recipe
from cfgdecode.frontends.regex.printing import pattern_of
from cfgdecode.limits import call_limits
from cfgdecode.serialization.kinds import KINDS, VERSION, Kinds


def to_data(root: Node, kinds: Kinds = KINDS) -> dict[str, Any]:
    """A grammar's data, with each distinct part written once. Nothing recurses, since a grammar may be very deep."""
    entries: list[dict[str, Any]] = []
    by_text: dict[str, int] = {}
    # Each use of a Grammar as a part has a node of its own, and they share its recipe.
    numbers: dict[int, int] = {}
    recipes: dict[int, Recipe] = {}

    def identity(node: Node) -> int:
        return id(node.recipe or node)

    waiting = [root]
    while waiting:
        if (key := identity(node := waiting[-1])) in numbers:
            waiting.pop()
        elif key not in recipes:
            recipes[key] = _recipe_of(node)
            waiting += reversed(list(_nodes_in(recipes[key].fields)))
        else:
            entry = _entry(recipes[key], kinds, lambda part: numbers[identity(part)])
            numbers[key] = by_text.setdefault(json.dumps(entry), len(entries))
            entries += [entry] * (numbers[key] == len(entries))
    *parts, whole = entries
    return {"version": VERSION, **whole, **({"parts": parts} if parts else {})}


def _recipe_of(node: Node) -> Recipe:
    if node.recipe is not None:
        recipe: Recipe = node.recipe() if callable(node.recipe) else node.recipe
        return recipe
    match node.kind, node.data:
        case Kind.LITERAL | Kind.MARKER, text:
            return Recipe("literal" if node.kind is Kind.LITERAL else "marker", {"text": text})
        case Kind.TOKENS, ([token], False):
            return Recipe("token", {"token": token})
        case Kind.SEQUENCE, str(name):
            return Recipe("named", {"of": node.children[0], "name": name})
        case Kind.SEQUENCE | Kind.CHOICE, _:
            return Recipe("sequence" if node.kind is Kind.SEQUENCE else "choice", {"of": node.children})
        case Kind.REPEAT, (least, most):
            return Recipe("repeat", {"of": node.children[0], "at_least": least, "at_most": most})
        case Kind.FREE_TEXT, text if not text.takes_special and text.ending is None:
            return Recipe("text_without", {"markers": text.rivals, "max_chars": text.max_chars})
        case Kind.FREE_TEXT, text if not text.takes_special and text.rivals == (text.ending,):
            if isinstance(text.ending, Token):
                return Recipe("text_until_token", {"token": text.ending.key, "max_chars": text.max_chars})
            return Recipe("text_until", {"marker": text.ending, "excluded": text.excluded, "max_chars": text.max_chars})
        case Kind.FREE_TEXT, text if text.takes_special and text.rivals == (text.ending,):
            return Recipe("text_with_special_tokens", {"until": text.ending, "without": text.excluded})
        case Kind.FREE_TEXT, text if text.takes_special and text.ending is None:
            return Recipe("text_with_special_tokens", {"without": text.rivals})
        case Kind.PROGRAM, (ir.Program(terminals=[(regex, ir.ANY_END)], rules=[], ignored=[]), _):
            # Such as the whitespace that `Tools` allows, which has no source of its own.
            if (source := pattern_of(regex, call_limits().source_size, lookarounds=True)) is not None:
                return Recipe("regex", {"source": source})
    raise GrammarError("the grammar has a part whose source is not known, so it cannot be written as data")


def _nodes_in(fields: Mapping[str, Any]) -> Iterator[Node]:
    parts = fields.get("of", ())
    yield from [parts] if isinstance(parts, Node) else parts
    yield from fields.get("declared", {}).values()


def _entry(recipe: Recipe, kinds: Kinds, number_of: Callable[[Node], int]) -> dict[str, Any]:
    if recipe.kind not in kinds:
        raise GrammarError("the grammar has a part in a model's own format, so it cannot be written as data")

    def written(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: written(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return list(map(written, value))
        return number_of(value) if isinstance(value, Node) else value

    fields = written(recipe.fields)
    return {"kind": recipe.kind} | {name: x for name, x in fields.items() if x != kinds[recipe.kind][name].default}
