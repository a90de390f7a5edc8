"""The readers of Lark and GBNF scan common words by hand, and must find the words that their patterns define."""

import random

import pytest

from cfgdecode import Grammar, LimitExceeded
from cfgdecode.frontends.gbnf.syntax import Scanner
from cfgdecode.frontends.lark.words import WORD, split_words

FRAGMENTS = [*'aziAZ_09-.:|(),[]{}*+?!~=<>%/#\\""  \t\n\n\r\f\0é\u2028', "->", "//", "::=", "\n  |", "\nx.y ::="]


def random_sources(seed):
    rng = random.Random(seed)
    return ["".join(rng.choices(FRAGMENTS, k=rng.randrange(12))) for _ in range(5000)]


@pytest.mark.parametrize("seed", range(2))
def test_the_words_of_lark_are_those_of_the_pattern(seed):
    for source in random_sources(seed):
        assert split_words(source + "\n") == WORD.findall(source + "\n"), source


@pytest.mark.parametrize("seed", range(2))
def test_the_words_of_gbnf_are_those_of_the_pattern(seed):
    for source in random_sources(seed):
        scanner, found = Scanner(source), []
        while scanner.advance():
            found.append((scanner.kind, scanner.start, scanner.stop))
        wanted = [(word.lastgroup, *word.span()) for word in scanner.pattern.finditer(source)]
        assert found == [word for word in wanted if word[0] != "space"], source


@pytest.mark.parametrize(("opener", "closer"), ["()", "[]", ("~", ""), ("t{", "}"), ("%lark { start: ", "}")])
def test_no_nesting_overflows_the_stack_of_the_compiled_parser(opener, closer):
    with pytest.raises(LimitExceeded, match="past the limit nesting"):
        Grammar.from_lark(f'start: {opener * 100_000}"a"{closer * 100_000}\nt{{x}}: x')


def test_a_subclass_of_str_is_read_like_any_other_text():
    class Text(str):
        pass

    assert Grammar.from_lark(Text('top: "a" B\nB: /b+/'), start=Text("top")).matches("abb")
    assert Grammar.from_gbnf(Text('top ::= "a" [b]+'), start=Text("top")).matches("abb")
