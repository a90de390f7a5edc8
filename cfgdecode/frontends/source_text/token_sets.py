"""Tokens as GBNF and llguidance's Lark write them: `<name>`, `<[1]>`, `<[1-5,9]>`, `<[^1]>` and `<[*]>`."""

import re

from cfgdecode import ir
from cfgdecode.errors import GrammarError

_IDS = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")


def token_set(spelling: str) -> tuple[tuple[ir.TokenKey, ...], int]:
    """The keys and the Negation of a TOKENS terminal. The caller adds the place to any error."""
    if not spelling.startswith("<["):
        if any(0xD800 <= ord(character) <= 0xDFFF for character in spelling):
            raise GrammarError("a surrogate is not a character")
        return (spelling,), ir.LISTED
    if spelling == "<[*]>":
        return (), ir.OTHER_TOKENS
    negated = spelling.startswith("<[^")
    keys: list[ir.TokenKey] = []
    for entry in spelling[2 + negated :].removesuffix("]>").split(","):
        if not (found := _IDS.fullmatch(entry)):
            raise GrammarError("a token's id is a whole number, as in <[1000]> or <[1000,1005-1010]>")
        first, last = int(found[1]), int(found[2] or found[1])
        if last < first:
            raise GrammarError("this range of tokens runs backwards")
        keys.append(first if first == last else range(first, last + 1))
    return tuple(keys), ir.OTHER_TOKENS if negated else ir.LISTED
