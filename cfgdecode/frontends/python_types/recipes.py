"""The recipe of a Python type's grammar. A type cannot be sent, so it is a JSON Schema with the same texts."""

from collections.abc import Collection
from typing import Any

from cfgdecode import ir
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.composition.nodes import Node
from cfgdecode.frontends.json_data.text import json_text
from cfgdecode.frontends.json_schema.read.keywords import KEYWORDS
from cfgdecode.frontends.json_schema.sets.strings import Language, factors
from cfgdecode.frontends.json_schema.write.spelling import Options
from cfgdecode.frontends.provenance.recipes import Recipe, schema_options
from cfgdecode.frontends.regex.printing import pattern_of
from cfgdecode.limits import call_limits

Schema = dict[str, Any]


def type_recipe(schema: Schema, options: Options, ignore: Collection[str]) -> Recipe:
    """The recipe for the compiled `schema`. Its patterns are Languages, which are written out as keywords here."""
    uris: dict[int, tuple[Node, str]] = {}  # The made-up URI of each grammar that annotates a string.

    def plain(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(plain, value))
        if not isinstance(value, dict):
            return value
        if not isinstance(language := value.get("pattern"), Language):
            return {key: plain(each) for key, each in value.items()}
        rest = plain({key: each for key, each in value.items() if key != "pattern"})
        if language.source is None:
            own = _keywords(language.inner)
        else:
            node = language.source
            own = {"$ref": uris.setdefault(id(node.recipe or node), (node, f"grammar:{len(uris)}"))[1]}
        return rest | own if own.keys().isdisjoint(rest) else rest | {"allOf": [*rest.get("allOf", ()), own]}

    text = "true" if KEYWORDS.isdisjoint(schema) else json_text(plain(schema))
    declared = {uri: node for node, uri in uris.values()}
    return Recipe("json_schema", {"schema": text, "declared": declared, **schema_options(options, ignore)})


def _keywords(regex: ir.Regex) -> Schema:
    """Keywords for the strings of an expression. Where no pattern can say it, they use allOf, anyOf and not."""
    if (pattern := pattern_of(regex, call_limits().source_size, lookarounds=True)) is not None:
        return {"pattern": f"^{pattern}$"}
    match regex:
        case (ir.BOTH, *operands):
            return {"allOf": list(map(_keywords, operands))}
        case (ir.WITHOUT, kept, removed):
            return {"allOf": [_keywords(kept), {"not": _keywords(removed)}]}
        case (ir.LENGTH, body, least, most):
            return _keywords(body) | {"minLength": least} | ({} if most == ir.UNBOUNDED else {"maxLength": most})
        case (ir.ALT, *options):
            return {"anyOf": list(map(_keywords, options))}
        case (ir.SEQ, *parts) if any(map(_is_narrowed, parts)):
            return _keywords(_narrowed_as_a_whole(factors(regex)))
    raise GrammarError("a pattern of the type is too large, or nested too deeply, to be written as JSON Schema")


def _is_narrowed(part: ir.Regex) -> bool:
    return not isinstance(part, str) and part[0] in (ir.WITHOUT, ir.LENGTH)


def _narrowed_as_a_whole(parts: list[ir.Regex]) -> ir.Regex:
    """Restates a limit on one part of a sequence, such as an address's length before its @, for the whole text.

    That is exact where a text can be cut into the parts in one way only, as is true of everything in texts.py.
    """
    wide = [part[1] if _is_narrowed(part) else part for part in parts]
    whole = ir.seq(*wide)
    for index, part in enumerate(parts):
        match part:
            case (ir.WITHOUT, _, removed):
                whole = ir.without(whole, ir.seq(*wide[:index], removed, *wide[index + 1 :]))
            case (ir.LENGTH, _, least, most):
                counted = ir.REPEAT, ir.ANY_CHAR, least, most, True
                whole = ir.both(whole, ir.seq(*wide[:index], counted, *wide[index + 1 :]))
    return whole
