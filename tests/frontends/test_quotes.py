"""`Grammar.substring`."""

import pickle
import re
from random import Random

import pytest
from comparisons import compare
from random_grammars import seeds

from cfgdecode import ArgumentError, ArgumentTypeError, Grammar, GrammarError

pytestmark = pytest.mark.masks


@pytest.mark.parametrize("seed", seeds(20))
def test_runs_of_characters_are_what_in_finds(seed):
    chance = Random(seed)
    text = "".join(chance.choices("aé ", k=chance.randint(1, 30)))
    compare(chance, "aé ", lambda: Grammar.substring(text, unit="char"), lambda each: bool(each) and each in text)


@pytest.mark.parametrize("seed", seeds(20))
def test_runs_of_words(seed):
    chance = Random(seed)
    text = "".join(chance.choices("aé ,", k=chance.randint(0, 30))) + chance.choice(["a", ", "])
    words = list(re.finditer(r"\w+|,", text))
    runs = {text[first.start() : last.end()] for first in words for last in words if first.start() <= last.start()}
    compare(chance, "aé ,", lambda: Grammar.substring(text), runs.__contains__)


@pytest.mark.parametrize(
    ("text", "quote", "fragment"),
    [
        ("我住在北京市。", "北京", "北市"),
        ("हिन्दी भाषा", "हिन्दी", "हि"),
        ("cafe\u0301 noir", "cafe\u0301", "cafe"),
        ("ok 👍🏽!", "👍🏽", "👍"),
        ("a\r\n\tb\x1c", "a\r\n\tb", "a b"),
    ],
)
def test_words_in_other_scripts(text, quote, fragment):
    grammar = pickle.loads(pickle.dumps(Grammar.substring(text)))
    assert grammar.matches(quote)
    assert not grammar.matches(fragment)


def test_a_long_document():
    chance = Random(0)
    text = " ".join(str(chance.randrange(1000)) for _ in range(30_000))
    assert Grammar.substring(text).matches(" ".join(text.split()[20_000:20_500]))


def test_refusals():
    with pytest.raises(GrammarError, match="nothing to quote"):
        Grammar.substring(" \n")
    with pytest.raises(ArgumentError, match='"word" or "char"'):
        Grammar.substring("a", unit="line")
    with pytest.raises(ArgumentTypeError, match="must be a str"):
        Grammar.substring(b"a")
