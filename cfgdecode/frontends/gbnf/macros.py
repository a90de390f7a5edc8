"""XGrammar's macros, such as `Regex("a+")`, from their arguments to a part of a rule's body.

Errors do not say where they are.
"""

from collections.abc import Callable
from typing import Any

from cfgdecode import ir
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.characters.ranges import intersection, ranges_of
from cfgdecode.frontends.composition import nodes
from cfgdecode.frontends.gbnf.nodes import PART, REFERENCE, TERMINAL, TOKEN, RuleName
from cfgdecode.frontends.literals.substrings import runs_of_chunks
from cfgdecode.frontends.regex import Flavour, lower_pattern
from cfgdecode.frontends.regex.anchors import without_outer_anchors
from cfgdecode.frontends.regex.flavours import WIDE_DOT, flags_of

_UNESCAPED_IN_JSON = [(0x20, 0x21), (0x23, 0x5B), (0x5D, ir.LAST_CODE_POINT)]


def expand(name: str, arguments: list[Any], options: dict[str, Any]) -> ir.Regex:
    """An argument is a str, an int, a bool, a RuleName, or a list of arguments."""
    body = _MACROS[name](arguments, options)
    if options:
        raise GrammarError(f"it takes no option {min(options)}")
    return body


def _option(options: dict[str, Any], name: str, default: Any) -> Any:
    value = options.pop(name, default)
    if type(value) is not type(default):
        kind = {bool: "true or false", str: "a string", list: "a list in parentheses"}[type(default)]
        raise GrammarError(f"{name} must be {kind}")
    return value


def _all_of(values: list[Any], kind: type, what: str) -> list[Any]:
    if any(type(value) is not kind for value in values):
        raise GrammarError(f"it takes only {what}")
    return values


def _regex(arguments: list[Any], options: dict[str, Any]) -> ir.Regex:
    """Its patterns are those of JSON Schema, but they match whole."""
    if len(_all_of(arguments, str, "one string")) != 1:
        raise GrammarError("it takes only one string")
    flags, is_in_json = _option(options, "flags", "s"), _option(options, "json_string", False)
    if flags.strip("isu"):
        raise GrammarError("its flags are i, s and u")
    lowered = lower_pattern(arguments[0], flags_of(flags.replace("u", "")) | WIDE_DOT, flavour=Flavour.ECMASCRIPT)
    regex = without_outer_anchors(lowered.regex)
    return TERMINAL, _without_escapes(regex) if is_in_json else regex


def _without_escapes(regex: ir.Regex) -> ir.Regex:
    """Only the texts that stand in a JSON string as they are."""
    if isinstance(regex, str):
        return regex if min(regex, default=" ") >= " " and '"' not in regex and "\\" not in regex else ir.NOTHING
    if regex[0] == ir.CHARS:
        return ir.chars(intersection(ranges_of(regex[1]), _UNESCAPED_IN_JSON))
    if regex[0] in (ir.SEQ, ir.ALT):
        return regex[0], *map(_without_escapes, regex[1:])
    return regex[0], _without_escapes(regex[1]), *regex[2:]


def _substring(arguments: list[Any], options: dict[str, Any]) -> ir.Regex:
    return TERMINAL, runs_of_chunks(_all_of(arguments, str, "strings"))


def _token(arguments: list[Any], options: dict[str, Any]) -> ir.Regex:
    return TOKEN, tuple(_all_of(arguments, int, "the ids of tokens")), ir.LISTED


def _other_token(arguments: list[Any], options: dict[str, Any]) -> ir.Regex:
    return TOKEN, tuple(_all_of(arguments, int, "the ids of tokens")), ir.OTHER_TEXT_TOKENS


def _tag_dispatch(arguments: list[Any], options: dict[str, Any]) -> ir.Regex:
    """Free text, in which a whole tag commits to its rule."""
    loops = _option(options, "loop_after_dispatch", True)
    excluded = tuple(_all_of(_option(options, "excludes", []), str, "strings in excludes"))
    if any(type(pair) is not list or list(map(type, pair)) != [str, RuleName] for pair in arguments):
        raise GrammarError('it takes only pairs of a tag and a rule, as in ("<tool>", call)')
    tags = tuple(dict.fromkeys([tag for tag, _ in arguments]))
    last_text = PART, nodes.text_without((*tags, *excluded))
    if "" in (*tags, *excluded):
        raise GrammarError("a tag or an excluded text cannot be empty")
    for tag in tags:
        for other in (*[each for each in tags if each != tag], *excluded):
            if other in tag or other.endswith(tag):
                raise GrammarError(f"the tag {tag!r:.60} overlaps {other!r:.60}, so it is unclear which of them counts")
    texts = {tag: (PART, nodes.text_until(tag, rivals=(*tags, *excluded))) for tag in tags}
    taken = ir.alt(*[ir.seq(texts[tag], (REFERENCE, rule.name)) for tag, rule in arguments])
    if not tags:
        return last_text
    return ir.seq(ir.repeat(taken), last_text) if loops else ir.alt(taken, last_text)


def _token_tag_dispatch(arguments: list[Any], options: dict[str, Any]) -> ir.Regex:
    raise GrammarError("it is not supported; write its rules with Token(...) and ExcludeToken(...)")


_MACROS: dict[str, Callable[[list[Any], dict[str, Any]], ir.Regex]] = {
    "Regex": _regex,
    "Substring": _substring,
    "Token": _token,
    "ExcludeToken": _other_token,
    "TagDispatch": _tag_dispatch,
    "TokenTagDispatch": _token_tag_dispatch,
}
