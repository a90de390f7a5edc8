"""What the composing calls mean, what they refuse, and that the result travels."""

import copy
import pickle
import re

import pytest
from reference import texts_up_to

from cfgdecode import (
    ArgumentError,
    ArgumentTypeError,
    BudgetTooSmall,
    Grammar,
    GrammarError,
    LimitExceeded,
    Matcher,
    TokenRejected,
    Vocabulary,
    VocabularyError,
)

pytestmark = pytest.mark.masks

BYTES = [bytes([byte]) for byte in range(256)]
STOP, OPEN, CLOSE, ADDED, HALF = range(256, 261)
NAMES = {"<stop>": STOP, "<t>": OPEN, "</t>": CLOSE, "<added>": ADDED}
VOCABULARY = Vocabulary([*BYTES, None, None, None, b"<added>", b"a\xc3"], eos_token_ids=STOP, token_names=NAMES)
NUMBER = Grammar.from_regex("[0-9]+")


def accepts(grammar, *pieces, **options):
    """A piece is an id, or text that is spelled byte by byte."""
    ids = [each for piece in pieces for each in (piece.encode() if isinstance(piece, str) else [piece])]
    matcher = Matcher(grammar, VOCABULARY, **options)
    return matcher.count_acceptable([*ids, options.get("eos_token_ids", STOP)]) == len(ids) + 1


@pytest.mark.parametrize(
    ("grammar", "pattern"),
    [
        (Grammar.sequence(), ""),
        (Grammar.sequence("a", NUMBER, "", "b"), "a[0-9]+b"),
        (Grammar.choice("a", NUMBER, ""), "a|[0-9]*"),
        (Grammar.choice("a", "b1").optional(), "a|b1|"),
        (Grammar.choice("a", "b1").repeat(), "(a|b1)*"),
        (Grammar.literal("a").optional().repeat(at_least=2, at_most=3), "a{0,3}"),
        (Grammar.sequence("a", NUMBER.optional()).repeat(at_least=2, at_most=2), "(a1*){2}"),
        (NUMBER.repeat(at_most=0), ""),
    ],
)
def test_the_sentences_are_those_of_a_pattern(grammar, pattern):
    for text in texts_up_to(5, "ab1"):
        assert grammar.matches(text) == bool(re.fullmatch(pattern, text)), text


@pytest.mark.parametrize("marker", ["a", "ab", "aa", "aba", "aab", "abb", "éa"])
@pytest.mark.parametrize("cap", [None, 0, 2])
def test_the_first_marker_ends_the_text(marker, cap):
    grammar = Grammar.text_until(marker, max_chars=cap)
    for text in texts_up_to(6, "abé"):
        before, found, after = text.partition(marker)
        assert grammar.matches(text) == bool(found and not after and (cap is None or len(before) <= cap)), text


@pytest.mark.parametrize("marker", ["</t>", "aa", "\n</t>\n"])
def test_a_cap_beyond_the_longest_token_is_exact(marker):
    grammar, ending = Grammar.text_until(marker, max_chars=300), re.split("(</t>)", marker)
    ending = [CLOSE if piece == "</t>" else piece for piece in ending]
    matcher = Matcher(grammar, VOCABULARY)
    matcher.accept_tokens([*"é".encode() * 293])
    assert ADDED in matcher.allowed_tokens()
    matcher.accept_token(ord("x"))
    assert ADDED not in matcher.allowed_tokens()
    assert accepts(grammar, "é" * 300, *ending) and not accepts(grammar, "é" * 301, *ending)


def test_a_part_keeps_its_ignored_text_to_itself():
    spaced = Grammar.from_lark('start: "a" "b"\n%ignore " "')
    dotted = Grammar.from_lark('start: "c" "d"\n%ignore "."')
    grammar = Grammar.sequence("(", spaced, dotted, ")")
    assert grammar.matches("( a b .c.d.)")
    assert not any(map(grammar.matches, [" (abcd)", "(a.bcd)", "(abc d)", "(ab. cd)", "(abcd)."]))


def test_a_comment_ends_with_its_part():
    statement = Grammar.from_lark('start: "x" "y"\n%ignore /#.*/')
    grammar = Grammar.sequence(statement, "!")
    assert grammar.matches("xy#c!")
    assert not grammar.matches("x#cy!")


@pytest.mark.parametrize("key", ["<t>", OPEN])
def test_a_token_is_not_its_spelling(key):
    grammar = Grammar.sequence("a", Grammar.token(key), "b")
    assert accepts(grammar, "a", OPEN, "b")
    assert not accepts(grammar, "a<t>b") and not accepts(grammar, "a", CLOSE, "b")
    assert grammar.matches("a<t>b") == (key == "<t>")


def test_a_text_token_can_be_named_too():
    for key in "<added>", ADDED:
        assert Matcher(Grammar.token(key), VOCABULARY).allowed_tokens() == [ADDED]
    assert Matcher(Grammar.token("a"), VOCABULARY).allowed_tokens() == [ord("a")]


def test_a_literal_is_text_whatever_it_spells():
    assert accepts(Grammar.literal("<t>"), "<t>") and not accepts(Grammar.literal("<t>"), OPEN)


@pytest.mark.parametrize("marker", ["</t>", Grammar.token("</t>"), Grammar.token(CLOSE)])
def test_a_special_marker_ends_the_text_only_as_a_token(marker):
    grammar = Grammar.text_until(marker)
    assert accepts(grammar, "a</t", CLOSE)
    assert not accepts(grammar, "a</t>") and not accepts(grammar, "a</t>", CLOSE)
    assert not accepts(grammar, "a", OPEN, CLOSE) and not accepts(grammar, CLOSE, CLOSE)


def test_a_text_token_as_the_marker_cannot_be_free_text():
    grammar = Grammar.text_until(Grammar.token(ADDED))
    assert accepts(grammar, "a", ADDED)
    assert not accepts(grammar, "a<added>") and not accepts(grammar, ADDED, ADDED)


def test_one_grammar_serves_vocabularies_that_differ_on_its_marker():
    grammar, plain = Grammar.text_until("</t>"), Vocabulary([*BYTES, None], eos_token_ids=STOP)
    for _ in range(2):
        assert accepts(grammar, CLOSE)
        assert Matcher(grammar, plain).count_acceptable([*b"</t>", STOP]) == 5


def test_a_stop_token_in_a_marker_ends_the_sequence_or_is_spelled_out():
    twice = Grammar.sequence(Grammar.text_until("!<stop>").repeat(at_least=2), Grammar.literal("x").optional())
    assert accepts(twice, "a!<stop>b!") and accepts(twice, "!<stop>!<stop>x")
    assert not accepts(twice, "a!") and not accepts(twice, "a!<stop>b")
    assert not accepts(Grammar.sequence(Grammar.text_until("<stop>"), "x"), "a")
    assert accepts(Grammar.text_until("<stop>", max_chars=1), "a", max_tokens=2)
    grammar = Grammar.text_until("</t><stop>")
    assert accepts(grammar, CLOSE) and not accepts(grammar, "a")
    assert accepts(grammar, CLOSE, "<stop>")
    assert accepts(grammar, "</t>", STOP, eos_token_ids=CLOSE)
    assert accepts(grammar, CLOSE, STOP, eos_token_ids=OPEN)


@pytest.mark.parametrize(
    ("grammar", "message"),
    [
        (Grammar.token("<none>"), "needs the token '<none>'"),
        (Grammar.token(10**30), "does not have"),
        (Grammar.text_until(Grammar.token(999)), "needs the token 999"),
        (Grammar.token("<stop>"), "is a stop token"),
        (Grammar.text_until(Grammar.token(HALF)), "splits a character"),
    ],
)
def test_a_token_that_cannot_be_used_is_refused(grammar, message):
    with pytest.raises(VocabularyError, match=message):
        Matcher(grammar, VOCABULARY)


def test_a_character_that_cannot_be_spelled_is_named():
    with pytest.raises(VocabularyError, match="cannot spell '>'"):
        Matcher(Grammar.text_until("a>"), Vocabulary([b"a", None], eos_token_ids=1))


def test_a_special_token_counts_once_in_the_budget():
    grammar = Grammar.sequence(Grammar.token("<t>"), Grammar.text_until("</t>"), "ok")
    with pytest.raises(BudgetTooSmall) as refusal:
        Matcher(grammar, VOCABULARY, max_tokens=4)
    assert refusal.value.needed == 5
    matcher = Matcher(grammar, VOCABULARY, max_tokens=6)
    matcher.accept_tokens([OPEN, ord("x")])
    assert matcher.allowed_tokens() == [CLOSE]
    with pytest.raises(TokenRejected):
        matcher.accept_token(ord("x"))


def test_deep_nesting_needs_no_recursion():
    grammar = NUMBER
    for _ in range(5000):
        grammar = Grammar.sequence("(", grammar.optional(), ")")
    for each in grammar, pickle.loads(pickle.dumps(grammar)), copy.deepcopy(grammar):
        assert accepts(each, "(" * 5000, "1", ")" * 5000, max_tokens=10_002)
        assert not accepts(each, "(1)")


def test_a_shared_part_is_kept_once():
    grammar = NUMBER
    for _ in range(200):
        grammar = Grammar.choice("x", Grammar.sequence("(", grammar, grammar, ")"))
    assert pickle.loads(pickle.dumps(grammar)).matches("((xx)x)")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Grammar.sequence("a", 3), ArgumentTypeError, "part 1 must be a Grammar, a str or a type"),
        (lambda: Grammar.choice(["a", "b"]), ArgumentTypeError, "one by one"),
        (Grammar.choice, GrammarError, "no parts"),
        (lambda: Grammar.literal(b"a"), ArgumentTypeError, "must be a str"),
        (lambda: Grammar.literal("\ud800"), GrammarError, "surrogate"),
        (lambda: Grammar.token(""), ArgumentError, "empty"),
        (lambda: Grammar.token(-1), ArgumentError, "negative"),
        (lambda: Grammar.token(True), ArgumentTypeError, "name or id"),
        (lambda: Grammar.text_until(""), ArgumentError, "empty"),
        (lambda: Grammar.text_until(NUMBER), ArgumentTypeError, "Grammar.token"),
        (lambda: Grammar.text_until(7), ArgumentTypeError, "Grammar.token"),
        (lambda: Grammar.text_until("a", max_chars=1.5), ArgumentTypeError, "max_chars"),
        (lambda: Grammar.text_until("a", max_chars=2**40), LimitExceeded, "max_chars"),
        (lambda: NUMBER.repeat(at_least=3, at_most=2), ArgumentError, "less than"),
        (lambda: NUMBER.repeat(at_least=10**100), LimitExceeded, "at_least"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()
