"""Forced bytes and tokens, canonical masks, and the end of skipped whitespace."""

import json
import os
import pickle
import random
from typing import Annotated

import pytest
from plain_json import FewSentences, arrays_of
from reference import texts_up_to

from cfgdecode import ArgumentTypeError, Grammar, Matcher, TokenRejected, Vocabulary, VocabularyError
from cfgdecode.matcher import unchecked_matcher

pytestmark = pytest.mark.masks

PIECES = [b'{"', b"name", b'":', b'":"', b"na", b"ab", b"abc", b"bc", b"\n\n", b"  ", b"\n\t", b" ab", "é".encode()]
TOKENS = [*(bytes([byte]) for byte in range(256)), *PIECES, None, None]
NAMED, END = len(TOKENS) - 2, len(TOKENS) - 1


def longest_first(text):
    data, ids = text.encode(), []
    while data:
        ids.append(max((x for x in range(NAMED) if data.startswith(TOKENS[x])), key=lambda x: len(TOKENS[x])))
        data = data[len(TOKENS[ids[-1]]) :]
    return ids


def vocabulary(encode=longest_first):
    return Vocabulary(TOKENS, eos_token_ids=END, token_names={"<call>": NAMED}, encode=encode)


VOCABULARY = vocabulary()
NAME = {"properties": {"name": {"type": "string"}}, "required": ["name"]}


def spelled(ids):
    return [TOKENS[each] for each in ids]


def after(grammar, text="", **options):
    matcher = Matcher(grammar, VOCABULARY, **options)
    matcher.accept_tokens(longest_first(text))
    return matcher


SENTENCES = ["abcabc", "abcb", "bé", "bè", "cab", "cabab ab"]
SOURCE = "start: " + " | ".join(" ".join(f'"{letter}"' for letter in each) for each in SENTENCES)
GRAMMARS = {
    "choices": lambda: Grammar.from_choices(SENTENCES),
    "earley": lambda: Grammar.from_lark(SOURCE),
    "lalr": lambda: Grammar.from_lark(SOURCE, parser="lalr"),
    "lalr parts": lambda: Grammar.choice(
        *[Grammar.from_lark(f'start: "{each[:-1]}"', parser="lalr") + each[-1] for each in SENTENCES]
    ),
}


@pytest.mark.parametrize("name", GRAMMARS)
def test_forced_text_is_what_all_sentences_share(name):
    grammar, sentences = GRAMMARS[name](), [each.encode() for each in SENTENCES]
    for begun in {each[:cut] for each in sentences for cut in range(len(each) + 1)}:
        matcher = Matcher(grammar, VOCABULARY)
        matcher.accept_tokens(list(begun))
        rests = [each[len(begun) :] for each in sentences if each.startswith(begun)]
        assert matcher.forced_bytes() == os.path.commonprefix(rests)  # noqa: RUF071
        forced = matcher.forced_tokens()
        assert matcher.count_acceptable(forced) == len(forced)
        if begun.isascii():  # Whatever follows, the tokenizer begins with them.
            assert all(longest_first(rest.decode())[: len(forced)] == forced for rest in rests)


def test_a_tail_that_a_longer_token_could_span_is_left_open():
    matcher = after(Grammar.from_json_schema(NAME, whitespace="compact"))
    assert matcher.forced_bytes() == b'{"name":"'
    assert spelled(matcher.forced_tokens()) == [b'{"', b"name"]  # `":` and then `"` could come next too.
    assert spelled(after(Grammar.from_json_schema(NAME), '{"').forced_tokens()) == [b"name"]
    assert spelled(after(Grammar.from_regex("xab[de]")).forced_tokens()) == [b"x", b"ab"]
    assert spelled(after(Grammar.from_regex("xab[cd]")).forced_tokens()) == [b"x"]
    assert spelled(after(Grammar.from_regex("x[éè]")).forced_tokens()) == [b"x"]


def test_what_a_repeat_rules_out_is_no_choice():
    schema = {"items": {"enum": ["abc", "name"]}, "uniqueItems": True}
    matcher = after(Grammar.from_json_schema(schema, whitespace="compact"), '["abc",')
    assert matcher.forced_bytes() == b'"name"]' == b"".join(spelled(matcher.forced_tokens()))


def test_forced_text_has_a_cap():
    matcher = after(Grammar.from_regex("a{100000}"))
    assert matcher.forced_bytes() == b"a" * 256 and len(matcher.forced_tokens()) == 256


def test_a_named_token_can_be_forced():
    grammar = Grammar.sequence("ab", Grammar.token("<call>"), "name", Grammar.choice(Grammar.token("<call>"), "x"))
    matcher = after(grammar, canonical=True)
    assert matcher.forced_bytes() == b"ab"
    assert matcher.forced_tokens() == [TOKENS.index(b"ab"), NAMED, TOKENS.index(b"name")]


def test_the_first_space_that_a_decoder_drops_is_the_tokenizers_to_write():
    spaced = vocabulary(lambda text: longest_first(" " + text))
    matcher = unchecked_matcher(Grammar.literal("ab!na"), spaced, never_first=[], canonical=True)
    assert matcher.forced_bytes() == b"ab!na"
    assert spelled(matcher.forced_tokens()) == [b" ab", b"!", b"na"]
    assert spelled(Matcher(Grammar.literal("ab!"), spaced).forced_tokens()) == [b"ab", b"!"]


@pytest.mark.parametrize("budget", [None, 8, 10**6])
def test_a_forced_first_space_is_not_the_one_that_a_decoder_drops(budget):
    keywords = {"never_first": [], "max_tokens": budget, "canonical": True}
    matcher = unchecked_matcher(Grammar.literal(" ab!"), vocabulary(longest_first), **keywords)
    written = []
    while not matcher.can_end:
        written.append(matcher.allowed_tokens()[-1])
        matcher.accept_token(written[-1])
    assert b"".join(spelled(written)) == b"  ab!"


def test_only_a_canonical_matcher_is_narrowed():
    grammar = Grammar.literal("name")
    assert spelled(after(grammar).allowed_tokens()) == [b"n", b"name", b"na"]
    matcher = after(grammar, canonical=True).fork()
    assert spelled(matcher.allowed_tokens()) == [b"name"]
    with pytest.raises(TokenRejected, match="canonical"):
        matcher.accept_token(ord("n"))


def test_the_budget_wins():
    by_letter = vocabulary(lambda text: list(text.encode()))
    for budget, forced in (2, []), (5, [*b"name"]):
        matcher = Matcher(Grammar.literal("name"), by_letter, max_tokens=budget, canonical=True)
        assert matcher.forced_tokens() == forced
        assert matcher.allowed_tokens() == (forced[:1] or [TOKENS.index(b"name")])


@pytest.mark.parametrize("budget", [None, 9, 11, 14, 100])
def test_a_canonical_mask_is_the_exact_one_or_its_forced_token(budget):
    schema, rng = {"type": "array", "items": {"enum": ["abc", "ab", "name"]}, "uniqueItems": True}, random.Random(0)
    known = FewSentences(schema, arrays_of(schema["items"]["enum"], 3), "any")
    grammar, texts = Grammar.from_json_schema(schema, whitespace="compact"), [each or b"\xff" for each in TOKENS]
    for _ in range(20):
        matcher, text = Matcher(grammar, VOCABULARY, max_tokens=budget, canonical=True), b""
        for _ in range(budget or 100):
            allowed, forced, exact = matcher.allowed_tokens(), matcher.forced_tokens(), known.mask(text, texts)
            assert set(allowed) <= set(exact)
            assert allowed == (forced[:1] or exact) or budget < 100
            assert [each for each in range(len(TOKENS)) if matcher.count_acceptable([each])] == allowed
            matcher.accept_token(token := rng.choice(allowed))
            text += TOKENS[token] or b""
        assert matcher.is_finished


def test_the_encoder_is_asked_once_for_a_position_and_pickles():
    asked = []
    counting, grammar = vocabulary(lambda text: asked.append(text) or longest_first(text)), Grammar.literal("name abc")
    for _ in range(3):
        matcher = Matcher(grammar, counting, canonical=True)
        while not matcher.is_finished:
            matcher.accept_token(*matcher.allowed_tokens())
    assert asked == ["name abc"]
    assert Matcher(grammar, pickle.loads(pickle.dumps(VOCABULARY))).forced_tokens() == longest_first("name abc")


def test_an_encoder_that_is_missing_or_wrong():
    grammar, bare = Grammar.literal("name"), vocabulary(None)
    assert Matcher(grammar, bare).forced_bytes() == b"name"
    for ask in Matcher(grammar, bare).forced_tokens, lambda: Matcher(grammar, bare, canonical=True):
        with pytest.raises(VocabularyError, match="encode="):
            ask()
    with pytest.raises(ArgumentTypeError, match="encode must be"):
        vocabulary("gpt2")
    with pytest.raises(VocabularyError, match="list of token ids"):
        Matcher(grammar, vocabulary(list)).forced_tokens()
    for other_text in [ord("N")], [10**6], []:  # As a normalizer would give: then nothing is forced.
        matcher = Matcher(grammar, vocabulary(lambda _, ids=other_text: ids), canonical=True)
        assert len(matcher.allowed_tokens()) == 3


IGNORING = 'start: WORD "\\t" (STRING | NUMBER)\nWORD: /[a-z]+/\nSTRING: /"[^"]*"/\nNUMBER: /[0-9]+/\n%ignore /[ \\n]+/'
SKIPPING = {
    "earley": lambda: Grammar.from_lark(IGNORING),
    "lalr": lambda: Grammar.from_lark(IGNORING, parser="lalr"),
    "lalr part": lambda: Grammar.from_lark(IGNORING, parser="lalr") + Grammar.literal("!").optional(),
    "gbnf": lambda: Grammar.from_gbnf('root ::= [a-z]+ ws "\\t" ws ("\\"" [^"]* "\\"" | [0-9]+) ws\nws ::= [ \\n]*'),
    "counted": lambda: Grammar.from_gbnf(
        'root ::= [a-z]+ ws "\\t" ws ("\\"" [^"]* "\\"" | [0-9]+) ws\nws ::= [ \\n]{0,20}'
    ),
}


@pytest.mark.parametrize("name", SKIPPING)
def test_skipped_whitespace_ends_after_four_tokens(name):
    grammar, newline = SKIPPING[name](), ord("\n")
    for text, most in ("ab\t", 4), ('ab\t"', 10), ('ab\t""', 4):
        assert after(grammar, text).count_acceptable([newline] * 10) == 10
        assert after(grammar, text, canonical=True).count_acceptable([newline] * 10) == most
    matcher = after(grammar, "ab", canonical=True, max_tokens=50)
    while newline in matcher.allowed_tokens():
        matcher.accept_token(newline)
    assert spelled(matcher.allowed_tokens()) == [b"\t", b"\n\t"]
    matcher.rollback(1)
    assert newline in matcher.allowed_tokens()


@pytest.mark.parametrize("parser", ["earley", "lalr"])
@pytest.mark.parametrize(
    ("ignored", "blank"), [(r"\s+", " "), (r"\s+", "\u3000"), (r"(\r?\n)+", "\r\n"), (r"[ \xa0]", "\xa0")]
)
def test_any_kind_of_skipped_whitespace_ends(parser, ignored, blank):
    tokens = [*TOKENS[:256], None, blank.encode()]
    words = Vocabulary(tokens, eos_token_ids=256, encode=lambda text: list(text.encode()))
    grammar = Grammar.from_lark(f'start: ("a" | "b")+\n%ignore /{ignored}/', parser=parser)
    assert Matcher(grammar, words, canonical=True).count_acceptable([ord("a"), *[257] * 10]) == 5


def test_whitespace_that_means_something_is_not_cut():
    text = Grammar.from_gbnf('root ::= "<a>" ([^<] | root)* "</a>"')
    assert after(text, "<a>b", canonical=True).count_acceptable([ord(" ")] * 12) == 12
    spaces = [ord(" ")] * 12
    assert after(Grammar.from_json_schema(NAME), "{\n", canonical=True).count_acceptable(spaces) == 12
    assert after(Grammar.builtin("python"), "if a:\n", canonical=True).count_acceptable(spaces) == 12
    assert (
        after(Grammar.from_gbnf('root ::= "a" " "{1,3} "b" " "{5} "c"'), "a b", canonical=True).count_acceptable(
            longest_first("     c")
        )
        == 4
    )


def test_every_short_text_can_still_be_written():
    grammar = Grammar.from_lark('start: ("abc" | "ab" "b"+ | "c")+\n%ignore " "')
    for text in filter(grammar.matches, texts_up_to(6, "abc ")):
        ids = longest_first(text)
        assert "    " in text or Matcher(grammar, VOCABULARY, canonical=True).count_acceptable(ids) == len(ids)


@pytest.mark.parametrize("budget", [None, 9])
@pytest.mark.parametrize("values", [["ab", "b/c"], ['a"b', "ab", "b"], ["aé", "b\\"], ["a\n", "a b", "b\x7f"]])
def test_an_escape_is_ruled_out_where_no_character_needs_it(values, budget):
    grammar = Grammar.from_type(Annotated[str, Grammar.from_choices(values)])
    for begun in {value[:cut] for value in values for cut in range(len(value) + 1)}:
        text, following = (
            json.dumps(begun, ensure_ascii=False)[:-1],
            {x[len(begun) :][:1] for x in values if x.startswith(begun)},
        )
        is_needed = any(json.dumps(each) != f'"{each}"' or each == "\x7f" for each in following)
        exact, canonical = (after(grammar, text, max_tokens=budget, canonical=each) for each in (False, True))
        kept = [each for each in exact.allowed_tokens() if is_needed or each != ord("\\")]
        assert canonical.allowed_tokens() == kept, text
        assert canonical.count_acceptable([ord("\\")]) == (ord("\\") in kept)
