"""What `make fuzz` has found, cut down."""

import pytest

from cfgdecode import ArgumentError, Grammar, GrammarError, Matcher, Vocabulary

pytestmark = pytest.mark.masks


@pytest.mark.parametrize("keyword, sign", [("exclusiveMinimum", 1), ("exclusiveMaximum", -1)])
def test_an_exclusive_bound_beyond_the_doubles(keyword, sign):
    grammar = Grammar.from_json_schema({keyword: sign * 10**350})
    assert grammar.matches("null")
    assert not grammar.matches(str(sign * 10**350))
    assert not grammar.matches(f"{sign}e308")


@pytest.mark.parametrize("number", [10**5000, -(10**5000)], ids=["positive", "negative"])
def test_an_integer_too_long_to_print(number):
    matcher = Matcher(Grammar.from_regex("a"), Vocabulary([None, b"a"], eos_token_ids=0))
    for call in matcher.accept_token, matcher.rollback, lambda token: matcher.count_acceptable([token]):
        with pytest.raises(ArgumentError):
            call(number)


@pytest.mark.parametrize("digits, can_escape", [(b"0", False), (b"06", False), (b"061", True)])
def test_no_escape_begins_that_the_vocabulary_cannot_finish(digits, can_escape):
    tokens = [None, b'"', b"a", b"\\", b"u", *(bytes([digit]) for digit in digits)]
    grammar = Grammar.from_json_schema({"type": "string", "pattern": "^a$"})
    matcher = Matcher(grammar, Vocabulary(tokens, eos_token_ids=0))
    matcher.accept_token(1)
    assert matcher.allowed_tokens() == ([2, 3] if can_escape else [2])


def test_an_error_shows_no_control_character_of_an_escape():
    with pytest.raises(GrammarError, match="a string has no") as caught:
        Grammar.from_lark('start: "\\\f"', dialect="llguidance")
    assert "\f" not in str(caught.value)


@pytest.mark.parametrize("options", [{"parser": "lalr"}, {"lexer": "basic"}], ids=str)
@pytest.mark.parametrize("body", [r"/\p{L}a{s<=1 x/", r'/\p{L}a{s<=1 x/ | "b"'])
def test_a_pattern_that_larks_lexer_cannot_compile(body, options):
    with pytest.raises(GrammarError, match="cannot compile the pattern"):
        Grammar.from_lark(f"start: A\nA: {body}", **options)


def test_an_error_shows_no_control_character_of_a_token():
    with pytest.raises(GrammarError, match="cannot hold the token") as caught:
        Grammar.from_lark("start: A\nA: <a\0>")
    assert "\0" not in str(caught.value)
