"""Where a decoder drops the first space, the token sequences allowed are those that decode to a sentence."""

import itertools
import re
from functools import cache

import lark
import pytest
import tiny
from tokenizers import decoders

from cfgdecode import BudgetTooSmall, Grammar, TokenRejected, Vocabulary, VocabularyError, _core
from cfgdecode.decoding.cursor import Constraint
from cfgdecode.vocabulary import tokens_of

pytestmark = pytest.mark.masks

PIECES = ["▁", "▁▁", "a", "b", ";", "▁a", "▁;", "▁▁b", "a▁b"]
TOKENIZERS = {
    "byte fallback": lambda: tiny.from_pieces([*PIECES, "<0x20>"], tiny.sentencepiece_decoder()),
    "metaspace": lambda: tiny.from_pieces(PIECES, decoders.Metaspace()),
    "word piece": lambda: tiny.from_pieces(["a", "b", ";", "##a", "##b", "##;", "."], decoders.WordPiece()),
}
PATTERNS = ["a", "a?", " a|b", "  ?b|a", "[ab ]*", "^a$", r"(?<! )a ?b?", r"(?:(?<=\s)a|b| )+", r"\ba\b.?"]
LARK = [
    'start: "a" "b"?\n%ignore " "',
    'start: "a"+\n%ignore " ;"',
    'start: A ";"?\nA: /a+/\n%ignore / +/\n%ignore "b"',
    'start: (A | "b" | " ")+\nA: /^a/',
    'start: (A | "b" | " ")+\nA: /(?<= )a/',
    'start: (A | "b")+\nA: /(?<![ b])a/\n%ignore " "',
    "start: A\nA: /a.*?(?<!;)b/",
]


def parses(source):
    parser = lark.Lark(source)

    @cache
    def judge(text):
        try:
            parser.parse(text)
        except lark.UnexpectedInput:
            return False
        return True

    return judge


def start(grammar, tokenizer, max_tokens=None):
    vocabulary = Vocabulary.from_transformers(tokenizer)
    return Constraint(grammar, vocabulary, [tiny.EOS], max_tokens).start


def finished_paths(matcher, size, depth, path=()):
    """Every way through the masks to the end with at most `depth` tokens before it. It leaves `matcher` as it was."""
    options = tiny.allowed(matcher, size)
    assert options, path
    assert (tiny.EOS in options) == matcher.can_end
    for token in options:
        if token == tiny.EOS:
            yield path
        elif depth:
            matcher.accept_token(token)
            yield from finished_paths(matcher, size, depth - 1, (*path, token))
            matcher.rollback(1)


@pytest.mark.parametrize("family", TOKENIZERS)
@pytest.mark.parametrize("source", PATTERNS + LARK)
def test_exactly_the_sequences_that_decode_to_a_sentence(family, source):
    tokenizer = TOKENIZERS[family]()
    grammar = Grammar.from_lark(source) if source in LARK else Grammar.from_regex(source)
    judge = parses(source) if source in LARK else re.compile(source).fullmatch
    never_first = tokens_of(Vocabulary.from_transformers(tokenizer)).table.never_first
    text_ids = range(len(tiny.SPECIAL), len(tokenizer))
    expected = {
        path
        for length in range(4)
        for path in itertools.product(text_ids, repeat=length)
        if judge(tokenizer.backend_tokenizer.decode(path)) and not (path and path[0] in never_first)
    }
    assert expected
    assert set(finished_paths(start(grammar, tokenizer), len(tokenizer), 3)) == expected

    try:
        budgeted = start(grammar, tokenizer, 4)
    except VocabularyError:  # With no token for a space alone, a budget works only for a plain regex.
        assert family == "word piece" and source not in PATTERNS[:5]
        return
    # No path may be longer than the budget, however far one looks.
    within_budget = set(finished_paths(budgeted, len(tokenizer), 6))
    assert within_budget and within_budget <= expected


@pytest.mark.parametrize(
    ("family", "pieces"),
    [("byte fallback", []), ("metaspace", ["▁▁", "▁▁b", "a▁b"]), ("word piece", ["##a", "##b", "##;"])],
)
def test_tokens_that_cannot_come_first(family, pieces):
    tokenizer = TOKENIZERS[family]()
    never_first = tokens_of(Vocabulary.from_transformers(tokenizer)).table.never_first
    assert tokenizer.convert_ids_to_tokens(list(never_first)) == pieces


@pytest.mark.parametrize("family", ["byte fallback", "metaspace"])
@pytest.mark.parametrize("is_part", [False, True])
def test_lalr_mode(family, is_part):
    tokenizer = TOKENIZERS[family]()
    grammar = Grammar.from_lark('start: "a" " "? "b"', parser="lalr")
    if is_part:
        grammar = Grammar.from_lark('start: "a" " "?', parser="lalr") + "b"
    paths = set(finished_paths(start(grammar, tokenizer, 5), len(tokenizer), 6))
    assert set(map(tokenizer.backend_tokenizer.decode, paths)) == {"ab", "a b"}
    assert tuple(tokenizer.convert_tokens_to_ids(["▁a", "b"])) in paths


def test_the_natural_first_token_counts_towards_the_budget():
    tokenizer, grammar = tiny.metaspace(), Grammar.from_regex("yes")
    matcher = start(grammar, tokenizer, 2)
    assert tokenizer.convert_ids_to_tokens(tiny.allowed(matcher, len(tokenizer))) == ["▁yes"]
    assert _core.is_narrowed(matcher)
    with pytest.raises(TokenRejected):
        matcher.accept_token(tokenizer.convert_tokens_to_ids("y"))
    with pytest.raises(BudgetTooSmall) as caught:
        start(grammar, tokenizer, 1)
    assert caught.value.needed == 2


def test_a_fork_goes_its_own_way():
    tokenizer = tiny.metaspace()
    first = start(Grammar.from_regex("yes|no"), tokenizer)
    second = first.fork()
    first.accept_token(tokenizer.convert_tokens_to_ids("▁yes"))
    second.accept_token(tokenizer.convert_tokens_to_ids("n"))
    third = second.fork()
    third.accept_token(tokenizer.convert_tokens_to_ids("o"))
    assert (first.can_end, second.can_end, third.can_end) == (True, False, True)
