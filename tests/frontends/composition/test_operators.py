"""`+` and `|`, and types as parts."""

from typing import Literal, NewType

import pytest

from cfgdecode import Grammar

WORD = Grammar.from_regex("[a-z]+")


@pytest.mark.parametrize(
    ("grammar", "good", "bad"),
    [
        (WORD + "=" + int, ["a=-1"], ["a=", "a=b"]),
        ("<" + WORD + ">" | WORD, ["<a>", "a"], ["<a", "a>"]),
        (WORD + NewType("Id", int), ["a1"], ["a"]),
        (int | WORD, ["1", "a"], ["1a"]),
        (list[int] + WORD, ["[1, 2]a"], ["[a]"]),
        ("?" | WORD | Literal["A", "B"], ["?", "A"], ['"A"']),
        (Grammar.sequence(bool, " ", int | None), ["true null", "false 1"], ["true"]),
    ],
)
def test_sentences(grammar, good, bad):
    assert all(map(grammar.matches, good))
    assert not any(map(grammar.matches, bad))


@pytest.mark.parametrize("other", [1, None, b"a", ["a"]])
def test_other_operands_are_refused(other):
    with pytest.raises(TypeError, match="unsupported operand"):
        WORD | other
