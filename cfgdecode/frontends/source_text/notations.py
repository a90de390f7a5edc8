"""Recognizes notations that are not supported, such as ABNF, so that an error can name them."""

import re
from pathlib import PurePath

from cfgdecode.errors import GrammarError
from cfgdecode.frontends.source_text.sources import BYTE_ORDER_MARK, visible

_LOOKED_AT = 20_000  # In characters. A notation shows in the first few rules.
_BY_SUFFIX = {".abnf": "ABNF", ".g4": "ANTLR", ".g": "ANTLR"}
_DIFFERENCES = {
    "ABNF": 'a rule is `name ::= ...`, options are joined with |, `1*3x` is `x{1,3}`, and "text" has one letter case',
    "ANTLR": "a rule is `name: ...` with no semicolon, strings take double quotes, and `-> skip` is %ignore",
    "W3C EBNF": "strings take double quotes, #x41 is \\x41, a comment begins with #, and there is no `A - B`",
    "ISO EBNF": "a rule is `name ::= ...` with no commas or semicolon, {x} is x*, and [x] is x?",
    "BNF": "the name of a rule has no angle brackets, and strings take double quotes",
}

_ANTLR_HEADER = re.compile(r"^[ \t]*(?:(?:lexer |parser )?grammar +\w+ *;|fragment +[A-Z]\w*\s{0,80}:)", re.MULTILINE)
_FIRST_RULE = re.compile(r"^[ \t]*(?:\[\w+\][ \t]*)?(<[\w -]+>|[A-Za-z][\w -]{0,80})\s{0,80}(::=|=|:)", re.MULTILINE)
_BLOCK_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|\(\*.*?(?:\*\)|\Z)", re.DOTALL)
_ABNF_SIGN = re.compile(r"%[xdb][0-9A-Fa-f]|\*[\w(]|\s/\s|=/|^[ \t]*;|\b(?:ALPHA|DIGIT|CRLF)\b", re.MULTILINE)
_W3C_CODE = r"\#x[0-9A-Fa-f]{1,8}\b"
# GBNF's own strings and comments are matched first, so that their contents are skipped.
_W3C_SIGNS = re.compile(
    rf"""(?P<code> (?<=[^\n]) {_W3C_CODE} ) | "(?:[^"\\\n]|\\.)*"? | \#[^\n]*
    | \[ (?: (?!{_W3C_CODE}) [^\]\\\n] | \\. ){{0,200}} \] (?! [ \t]* \w+ [ \t]* ::= )
    | (?P<sure> /\* | ^ [ \t]* \[\w+\] | [ \t]-[ \t] ) | (?P<quote> '[^'\n]*' )""",
    re.VERBOSE | re.MULTILINE,
)


def renamed(error: GrammarError, text: str, path: object) -> GrammarError:
    """The error for a source that has failed as Lark or as GBNF, with the name of its notation if that is another."""
    path = path if isinstance(path, str) else None
    notation = _notation_of(text[:_LOOKED_AT].removeprefix(BYTE_ORDER_MARK))
    notation = notation or _BY_SUFFIX.get(PurePath(path or "").suffix.lower())
    return GrammarError(f"{_refusal(notation, path)}\nAs it stands: {error}") if notation else error


def check_not_w3c(text: str, path: str) -> None:
    """Refuses W3C EBNF in a file that only looks like GBNF. Its `#x20` would pass for a comment, or four letters."""
    if any(sign["code"] for sign in _W3C_SIGNS.finditer(text)):
        raise GrammarError(f"{_refusal('W3C EBNF', path)} If it is GBNF after all, give it the suffix .gbnf.")


def _refusal(notation: str, path: str | None) -> str:
    ours = "Lark" if notation == "ANTLR" else "GBNF"
    return (
        f"{visible(path or 'the grammar')} is in {notation} notation, which cfgdecode does not read. "
        f"Rewrite it in {ours}, where {_DIFFERENCES[notation]}."
    )


def _notation_of(text: str) -> str | None:
    if _ANTLR_HEADER.search(text):
        return "ANTLR"
    rules = _BLOCK_COMMENT.sub("", text)
    if not (first := _FIRST_RULE.search(rules)) or first[2] == ":":
        return None
    if first[2] == "=":
        ends_with_semicolon = rules.rstrip().endswith((";", "."))
        if _ABNF_SIGN.search(text) and not (ends_with_semicolon and "(*" in text):
            return "ABNF"
        return "ISO EBNF" if ends_with_semicolon else None
    if first[1].startswith("<"):
        return "BNF"
    signs = {sign.lastgroup for sign in _W3C_SIGNS.finditer(text)}
    # Single quotes in a grammar that has GBNF's start rule are a mistake, which GBNF's own error explains.
    has_root = re.search(r"^[ \t]*root[ \t]*::=", text, re.MULTILINE)
    return "W3C EBNF" if signs & {"code", "sure"} or ("quote" in signs and not has_root) else None
