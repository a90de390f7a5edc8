"""Any text as a GBNF grammar."""

from collections.abc import Iterator
from contextlib import suppress
from random import Random

from random_grammars import random_alphabet, random_gbnf

from cfgdecode import CfgdecodeError, Grammar, VocabularyError
from targets.sentences import as_text, checked_sentences

WORDS = [
    *("root", " ::= ", "\nr0 ::= ", " r0 ", " | ", '""', '"a"', "[^", "a-z", "[]", "[^]", "()", "# ", "\r\n", "é"),
    *("{2}", "{0}", "{0,3}", "{2,}", "{,2}", "{99999}", "{4294967296}", "<[1]>", "<a>", "!<[0]>"),
    *('Regex("a+")', 'Substring("a", "b")', 'TagDispatch(("a", root))', ", excludes=(", "(=", "{1,-1}", "<[1-3,5]>"),
    *(r"\x00", r"\xff", r"\ud800", r"\U0010ffff", r"\U00110000", r"\n", r"\"", r"\]"),
]


def seeds() -> Iterator[bytes]:
    for chance in map(Random, range(60)):
        yield random_gbnf(chance, random_alphabet(chance))[0].encode()


def check(data: bytes) -> None:
    try:
        grammar = Grammar.from_gbnf(as_text(data))
    except CfgdecodeError:
        return
    if b"<" in data or b"Token" in data:
        # It may name tokens, which a vocabulary can lack and which no text spells.
        with suppress(VocabularyError):
            grammar.matches("a")
    else:
        checked_sentences(grammar, Random(data), 16)
