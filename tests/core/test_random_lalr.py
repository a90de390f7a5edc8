"""Random grammars under parser="lalr", against Lark's own parser.

Lark's way of settling conflicts leaves dead ends that cannot all be foreseen, so a mask may hold more than the prefixes
of sentences. It may never hold less, and under a token budget it holds no dead end.
"""

from contextlib import suppress
from functools import partial
from random import Random

import lark
import pytest
from lark_judges import SmallIndenter, lalr_judge
from random_grammars import random_alphabet, random_indented, random_lalr, random_tokens, seeds
from reference import ShortSentences, texts_up_to
from walks import walk_within_budgets

from cfgdecode import DeadEnd, Grammar, GrammarError, Matcher, Vocabulary, VocabularyError

pytestmark = pytest.mark.masks


@pytest.mark.parametrize("looks", [False, True])
@pytest.mark.parametrize("seed", seeds(35))
def test_priorities_keywords_and_lookarounds(seed, looks):
    chance = Random(seed)
    alphabet = chance.choice([random_alphabet(chance)] * 3 + ["abA"])
    options = {
        "lexer": chance.choice(["contextual"] * 3 + ["basic"]),
        "priority": chance.choice([*["auto"] * 6, "invert", None]),
    }
    compare(chance, lambda: random_lalr(chance, alphabet, looks), options, alphabet, 5, [])


@pytest.mark.parametrize("seed", seeds(20))
def test_an_indenter(seed):
    chance = Random(seed)
    pieces = ["a", "a", "a\n", "a\n", "a\n ", "a\n  ", "a\n\t", "\n", " ", "b", "c", "bac", "b\n a\nc"]
    longer = ["".join(chance.choices(pieces, k=chance.randint(2, 6))) for _ in range(1000)]
    compare(chance, lambda: random_indented(chance), {"postlex": SmallIndenter()}, "a \nbc\t", 4, longer)


def compare(chance, new_source, options, alphabet, longest, longer):
    while True:
        source = new_source()
        try:
            accepts = lalr_judge(source, options)
            break
        except lark.GrammarError:
            with pytest.raises(GrammarError):
                Grammar.from_lark(source, parser="lalr", **options)
    print(source, options)
    known = ShortSentences(accepts, alphabet, longest)
    for text in longer:
        known.learn(text.encode())
    try:
        grammar = Grammar.from_lark(source, parser="lalr", **options)
    except GrammarError as error:
        assert "no text matches" in str(error)
        assert not known.prefixes
        return
    texts = [*texts_up_to(longest, alphabet), *longer]
    assert [text for text in texts if grammar.matches(text) != known.accepts(text)][:5] == []
    tokens = random_tokens(chance, alphabet)
    for cache_bytes in 2**20, 0:
        vocabulary = Vocabulary(tokens, eos_token_ids=len(tokens) - 1, cache_bytes=cache_bytes)
        try:
            matcher = Matcher(grammar, vocabulary)
        except VocabularyError:
            assert not known.prefixes
            return
        wander(chance, matcher, tokens, known)
        with suppress(VocabularyError):  # The search for a first sentence is bounded too, and says so when it fails.
            walk_within_budgets(chance, partial(Matcher, grammar, vocabulary), tokens, known)


def wander(chance, matcher, tokens, known):
    walks, end = [(matcher, [])], len(tokens) - 1
    for _ in range(40):
        matcher, path = chance.choice(walks)
        text = b"".join(path)
        try:
            allowed = matcher.allowed_tokens()
        except DeadEnd:
            allowed = []
        needed = [token for token, data in enumerate(tokens) if data and text + data in known.prefixes]
        assert [tokens[token] for token in needed if token not in allowed] == [], text
        assert matcher.can_end == (end in allowed) == known.is_sentence(text), text
        assert [token for token in range(len(tokens)) if matcher.count_acceptable([token])] == allowed, text
        choices = chance.choice([needed, needed, [token for token in allowed if token != end]])
        if chance.random() < 0.15:
            walks.append((matcher.fork(), list(path)))
        elif choices and len(text) < 10:
            token = chance.choice(choices)
            matcher.accept_token(token)
            path.append(tokens[token])
        else:
            back = chance.randint(0, len(path))
            matcher.rollback(back)
            del path[len(path) - back :]


@pytest.mark.parametrize("seed", range(60))
def test_without_conflicts_the_masks_are_those_of_earley(seed):
    """A comment can only end in a line break, which brackets may forbid; and some rules have no sentence."""
    rng = Random(seed)
    pieces = ["N", "N", "e", "f", '"," e', "_NL", "_NL?", '"(" e ")"', '"(" f ")"', '"," N']
    while True:
        first, second, third, fourth = (" ".join(rng.choices(pieces, k=rng.randint(1, 3))) for _ in range(4))
        source = rf"""
            start: (e _NL)+ | {rng.choice(["e", "_NL f"])}
            e: N | {first} | {second}
            f: {third} | "," {fourth}
            N: /a+/
            _NL: /\n{rng.choice(["", "+"])}/
            %ignore /#[^\n]*/
            %ignore " "
        """
        with suppress(lark.LarkError):
            lark.Lark(source, parser="lalr", strict=True)
            break
    texts = [text.encode() for text in texts_up_to(2, "a(),#\n ") if text]
    vocabulary = Vocabulary([None, *texts], eos_token_ids=0)
    grammars = [Grammar.from_lark(source, parser=parser) for parser in ("earley", "lalr")]
    for _ in range(20):
        earley, lalr = (Matcher(grammar, vocabulary) for grammar in grammars)
        for _ in range(10):
            allowed = earley.allowed_tokens()
            assert lalr.allowed_tokens() == allowed, source
            token = rng.choices(allowed, [0.1 if b"#" in texts[each - 1] else 1 for each in allowed])[0]
            earley.accept_token(token)
            lalr.accept_token(token)
