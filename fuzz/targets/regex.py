"""Any text as a Python pattern. `re` judges what is accepted."""

import re
from collections.abc import Iterator
from contextlib import suppress
from random import Random

from random_grammars import random_alphabet, random_pattern

from cfgdecode import CfgdecodeError, Grammar, LimitExceeded
from targets.sentences import as_text, checked_sentences

WORDS = [
    *("(?:", "(?=", "(?!", "(?<=", "(?<!", "(?>", "(?P<n>", "(?P=n)", "(?(1)", "(?#", "(?i:", "(?-i:", "(?a:"),
    *("(?i)", "(?s)", "(?m)", "(?x)", "(?a)", "(?L)", "*?", "+?", "??", "*+", "{2}", "{,3}", "{2,}", "{4294967294}"),
    *(r"\b", r"\B", r"\A", r"\Z", r"\d", r"\W", r"\s", r"\1", r"\x00", r"\ud800", r"\U0010ffff", r"\N{DASH}"),
    *(r"\p{L}", r"\P{Han}"),
    *("[^", "a-z", r"[^\s\S]", "é", "ß", "İ", "ſ", "😀"),
]
# Such patterns can keep `re` itself busy for minutes.
_HARD_FOR_RE = re.compile(r"\d\d[\d,]*\}|(?:[*+}].*){7}", re.DOTALL)


def seeds() -> Iterator[bytes]:
    for chance in map(Random, range(60)):
        yield random_pattern(chance, random_alphabet(chance), looks=chance.random() < 0.5).encode()


def check(data: bytes) -> None:
    pattern, chance = as_text(data), Random(data)
    try:
        grammar = Grammar.from_regex(pattern)
    except CfgdecodeError:
        return
    sentences = checked_sentences(grammar, chance, 8)
    if _HARD_FOR_RE.search(pattern) or re.search(r"\\[pP]", pattern):  # `re` has no Unicode properties.
        return
    compiled = re.compile(pattern)
    others = ["".join(chance.choices(pattern + "ab \n", k=length)) for length in range(1, 5)]
    for text in [*sentences, *(text[1:] for text in sentences), *(text.swapcase() for text in sentences), *others]:
        # No sentence holds a lone surrogate.
        with suppress(LimitExceeded, UnicodeEncodeError):
            text.encode()
            assert grammar.matches(text) == bool(compiled.fullmatch(text)), f"re disagrees on {text!r}"
