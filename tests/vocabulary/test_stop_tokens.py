"""A stop token that has bytes is never text, though it stays in the index that all sets of stop tokens share."""

import gc
import itertools
import random

import pytest

from cfgdecode import BudgetTooSmall, DeadEnd, Grammar, Matcher, Vocabulary, VocabularyError, _core
from cfgdecode.matcher import unchecked_matcher

pytestmark = pytest.mark.masks

CHARACTERS = 'ab1 ",:[]{}\\\né'
GRAMMARS = [
    lambda: Grammar.from_regex(r"(ab|é1)+ a{2,5}\n?"),
    lambda: Grammar.from_regex(r"ab, [^\n]{0,6}: ba1"),
    lambda: Grammar.from_choices(["abab", "ab1 é", "b,b", "\n"]),
    lambda: Grammar.from_lark('start: "[" (start | W) ("," W)* "]"\nW: /[abé]+/\n%ignore " "'),
    lambda: Grammar.from_lark('start: "[" start* "]" | W ":"\nW: /[ab]+/\n%ignore /[ \\n]/', parser="lalr"),
    lambda: Grammar.from_json_schema({"properties": {"ab": {"type": "string"}}, "required": ["ab"], "type": "object"}),
    lambda: Grammar.from_json_schema({"type": "array", "items": {"enum": ["a", "b", 1]}, "uniqueItems": True}),
    lambda: Grammar.from_gbnf('root ::= "a" !<[1]>{1,3} "b"'),
]


def random_tokens(chance):
    singles = [bytes([byte]) for byte in chance.choice([range(256), sorted(set(CHARACTERS.encode()))])]
    words = ["".join(chance.choices(CHARACTERS, k=chance.randint(2, 4))).encode() for _ in range(150)]
    common = [b"ab", b"ab", b"a", b'{"', b'":', b'"}', b'"ab', b"ba1", b"aa", b"  ", "é".encode(), b"]]"]
    return [None, None, *singles, *words, *common]


def encoder_of(tokens):
    ids = {text: each for each, text in reversed(list(enumerate(tokens))) if text}

    def encode(text):
        data, found = text.encode(), []
        while data and (size := next((size for size in (4, 3, 2, 1) if data[:size] in ids), 0)):
            found.append(ids[data[:size]])
            data = data[size:]
        return found

    return encode


def trace(start, seed):
    """All that a matcher shows along one random walk."""
    chance, seen = random.Random(seed), []
    try:
        matcher = start()
        for _ in range(14):
            seen.append((allowed := matcher.allowed_tokens(), matcher.can_end, matcher.forced_tokens()))
            seen.append([each for each in range(2, 170) if matcher.count_acceptable([each])])
            matcher.accept_token(chance.choice(allowed))
    except (BudgetTooSmall, DeadEnd, VocabularyError) as error:
        seen.append(repr(error))
    return seen


@pytest.mark.parametrize("seed", range(30))
def test_the_masks_are_those_of_a_vocabulary_in_which_the_stop_tokens_are_special(seed):
    chance = random.Random(seed)
    tokens = random_tokens(chance)
    likely = [each for each, text in enumerate(tokens) if text and set(text) <= set(CHARACTERS.encode())]
    shared = Vocabulary(tokens, eos_token_ids=0, encode=(encode := encoder_of(tokens)))
    for make, limit in itertools.product(GRAMMARS, [None, chance.randint(3, 12)]):
        stops = [0, *chance.sample(likely, chance.randint(0, 3)), *chance.sample(likely[-12:], 2), likely[seed % 14]]
        stops = stops[: chance.randint(2, len(stops))] if seed % 2 else stops
        special = [None if each in stops else text for each, text in enumerate(tokens)]
        plain, grammar = Vocabulary(special, eos_token_ids=stops, encode=encode), make()
        options = {"max_tokens": limit, "canonical": chance.random() < 0.5, "eos_token_ids": stops}
        start, options = chance.choice([(Matcher, options), (unchecked_matcher, {**options, "never_first": []})])
        traces = [trace(lambda: start(grammar, each, **options), seed) for each in (shared, plain)]  # noqa: B023
        assert traces[0] == traces[1], (GRAMMARS.index(make), [tokens[each] for each in stops], options)


def test_a_budget_does_not_count_on_a_stop_token():
    vocabulary, grammar = Vocabulary([None, b"a", b"aaaa"], eos_token_ids=0), Grammar.from_regex("a{4}")
    assert Matcher(grammar, vocabulary, max_tokens=2).allowed_tokens() == [2]
    with pytest.raises(BudgetTooSmall) as caught:
        Matcher(grammar, vocabulary, max_tokens=2, eos_token_ids=[0, 2])
    assert caught.value.needed == 5


def test_a_character_that_only_a_stop_token_has_is_cut_out_of_the_grammar():
    vocabulary = Vocabulary([None, b"a", b"b", b"."], eos_token_ids=0)
    assert Matcher(Grammar.from_regex(r"a\.|b"), vocabulary, eos_token_ids=3).allowed_tokens() == [2]
    with pytest.raises(VocabularyError, match=r"cannot spell '\.'"):
        Matcher(Grammar.from_regex(r"a\."), vocabulary, eos_token_ids=3)


def test_no_index_is_built_for_stop_tokens_and_a_matcher_keeps_the_shared_one_alive(monkeypatch):
    vocabulary = Vocabulary([None, *(b"a" * size for size in range(1, 60))], eos_token_ids=0)
    monkeypatch.setattr(_core, "Engine", None)
    matcher = Matcher(Grammar.from_regex("a{1,3}"), vocabulary, eos_token_ids=2)
    del vocabulary
    gc.collect()
    assert matcher.allowed_tokens() == [1, 3]
