"""A mask under a budget does not depend on what the vocabulary was used for before."""

import pytest

from cfgdecode import Grammar, Matcher, Vocabulary

pytestmark = pytest.mark.masks


def mask_after(grammar, vocabulary, tokens, path, budget):
    matcher = Matcher(grammar, vocabulary, max_tokens=budget)
    matcher.accept_tokens([tokens.index(piece.encode()) for piece in path])
    return [tokens[token] for token in matcher.allowed_tokens()]


def cold_and_warm(grammar, pieces, path, budget, *, earlier_path="", earlier_budget=None, earlier_grammar=None):
    """The mask after `path` on a new vocabulary, and on one that has made another mask before."""
    tokens = [None, *(piece.encode() for piece in pieces)]
    cold, warm = (Vocabulary(tokens, eos_token_ids=0) for _ in range(2))
    mask_after(earlier_grammar or grammar, warm, tokens, earlier_path, earlier_budget)
    return [mask_after(grammar, each, tokens, path, budget) for each in (cold, warm)]


def test_an_lalr_search_gets_no_further_for_an_earlier_one():
    """`A` must be full before "b" can follow. The search finds that out after 50 letters, but gives up after one."""
    grammar = Grammar.from_lark('start: p (A "b" | "0")\np: "x" | "z" "y"\nA: /a[ab]{0,200}/', parser="lalr")
    cold, warm = cold_and_warm(grammar, [*"0abxyz", "y" + "a" * 50], "x", 300, earlier_path="z", earlier_budget=300)
    assert cold == warm


def test_the_choice_among_lalr_endings_of_as_many_terminals_is_fixed():
    """After "a", both "bbb." and "c." are two terminals, but only the second fits."""
    source = 'start: "0" | "(" start ")" | x "." | y "."\nx: "a" "bbb"\ny: "a" "c" | "d"'
    cold, warm = cold_and_warm(Grammar.from_lark(source, parser="lalr"), "0().abcd", "", 4, earlier_path="(d")
    assert cold == warm


@pytest.mark.parametrize(
    ("parser", "source", "earlier_source"),
    [
        ("lalr", 'start: "0" | (X | Y) "!?"\nX.2: /m|abpqr/\nY: /abstu/', "start: X\nX: /m|abpqr/"),
        ("earley", 'start: "0" | "a"? X "!?"\nX: /abp+qr|bs+tu/', "start: /mp+qr|n/"),
    ],
)
def test_another_grammar_does_not_choose_among_equally_cheap_endings(parser, source, earlier_source):
    """After "ab", both "pq" and "st" begin an ending of two tokens. Only the one of the witness is allowed."""
    grammar, earlier = (Grammar.from_lark(each, parser=parser) for each in (source, earlier_source))
    pieces = [*"0abmnpqrstu!?", "ab", "pqr", "stu", "pq", "st", "r!?", "u!?"]
    cold, warm = cold_and_warm(grammar, pieces, ["ab"], 5, earlier_budget=50, earlier_grammar=earlier)
    assert cold == warm == [b"pqr", b"stu", b"pq"]
