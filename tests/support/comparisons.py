"""Compares a grammar with a judge of whole texts: every short text, and every bit of the masks along random walks."""

from collections.abc import Callable
from functools import partial
from random import Random

import pytest
from random_grammars import random_tokens
from reference import ShortSentences, texts_up_to
from walks import walk_within_budgets

from cfgdecode import BudgetTooSmall, Grammar, GrammarError, Matcher, TokenRejected, Vocabulary, VocabularyError

LONGEST = 5

Start = Callable[..., Matcher]


def compare(chance: Random, alphabet: str, make: Callable[[], Grammar], accepts: Callable[[str], bool]) -> None:
    known = ShortSentences(accepts, alphabet, LONGEST)
    try:
        grammar = make()
    except GrammarError as error:
        assert "no text matches" in str(error)
        assert not known.prefixes
        return
    assert [text for text in texts_up_to(LONGEST, alphabet) if grammar.matches(text) != known.accepts(text)] == []
    tokens = random_tokens(chance, alphabet)
    for cache_bytes in 2**20, 0:
        vocabulary = Vocabulary(tokens, eos_token_ids=len(tokens) - 1, cache_bytes=cache_bytes)
        try:
            Matcher(grammar, vocabulary)
        except VocabularyError:
            assert not known.prefixes
            return
        wander(chance, partial(Matcher, grammar, vocabulary), tokens, known)
        walk_within_budgets(chance, partial(Matcher, grammar, vocabulary), tokens, known)


def wander(chance: Random, start: Start, tokens: list[bytes | None], known: ShortSentences) -> None:
    """Checks the mask along a walk that also forks and rolls back."""
    walks = [(start(), [])]
    for _ in range(25):
        matcher, path = chance.choice(walks)
        text = b"".join(path)
        allowed = check_mask(chance, start, matcher, text, tokens, known)
        choices = [token for token in allowed if tokens[token]]
        if chance.random() < 0.15:
            walks.append((matcher.fork(), list(path)))
        elif choices and len(text.decode(errors="ignore")) < LONGEST and chance.random() < 0.85:
            token = chance.choice(choices)
            matcher.accept_token(token)
            path.append(tokens[token])
        else:
            if matcher.can_end:
                matcher.accept_token(len(tokens) - 1)
                path.append(b"")
            count = chance.randint(min(1, len(path)), len(path))
            matcher.rollback(count)
            del path[len(path) - count :]


def check_mask(
    chance: Random, start: Start, matcher: Matcher, text: bytes, tokens: list[bytes | None], known: ShortSentences
) -> list[int]:
    """A bit that no short sentence explains must lead to a longer one, which the reference then judges."""
    allowed, end = matcher.allowed_tokens(), len(tokens) - 1
    for token in allowed:
        if tokens[token] and text + tokens[token] not in known.prefixes:
            sentence = finished(chance, start, text + tokens[token], tokens)
            assert sentence is not None, f"{text + tokens[token]} is a dead end"
            assert known.learn(sentence), f"{sentence} is no sentence"
    expected = [token for token, data in enumerate(tokens) if data and text + data in known.prefixes]
    assert allowed == expected + [end] * known.is_sentence(text), (text, tokens)
    assert matcher.can_end == known.is_sentence(text)
    assert [token for token in range(len(tokens)) if matcher.count_acceptable([token])] == allowed, (text, tokens)
    with pytest.raises(TokenRejected):
        matcher.accept_token(chance.choice([token for token in range(len(tokens)) if token not in allowed]))
    return allowed


def finished(chance: Random, start: Start, text: bytes, tokens: list[bytes | None]) -> bytes | None:
    """A token budget is the quickest guide. It needs no trust, because the reference judges what it finds."""
    ids = [tokens.index(bytes([byte])) for byte in text]
    for spare in 2, 4, 8, 16, 32, 64, 256:
        try:
            matcher = start(max_tokens=len(ids) + spare)
            matcher.accept_tokens(ids)
        except (BudgetTooSmall, TokenRejected):
            continue
        while not matcher.can_end:
            token = chance.choice(matcher.allowed_tokens())
            matcher.accept_token(token)
            text += tokens[token]
        return text
    return None
