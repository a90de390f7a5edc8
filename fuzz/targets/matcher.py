"""Any sequence of calls on a matcher, with good arguments and bad.

The first bytes choose a grammar, a vocabulary, a cache size and a budget; each later pair is a call. Whatever the calls
were, the mask must be that of a new matcher that took the same tokens on a vocabulary of its own.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from random import Random
from typing import Any

import numpy as np
import random_grammars
from lark.indenter import Indenter
from random_schemas import FAMILIES, random_schema

from cfgdecode import (
    CfgdecodeError,
    DeadEnd,
    Grammar,
    LimitExceeded,
    Matcher,
    TokenRejected,
    Vocabulary,
    _core,
    fill_bitmasks,
)

WORDS: list[str] = []

_KINDS = ("regex", "gbnf", "earley", "dynamic_complete", "contextual", "basic", "indented", "schema", "builtin")
_BAD_NUMBERS = [-1, 2**31, 2**32, -(2**63), 2**64, 10**5000, 1.0, True, None, "1", b"1", [0], np.float32(1)]
_BAD_BITMASKS = [
    None,
    [[0] * 64],
    np.zeros((1, 0), np.int32),
    np.zeros((0, 64), np.int32),
    np.zeros((1, 1, 64), np.int32),
    np.zeros((1, 64), np.float32),
    np.zeros((1, 64), np.int8),
    np.frombuffer(bytes(256), np.int32).reshape(1, 64),
]


class _Indenter(Indenter):
    NL_type, INDENT_type, DEDENT_type, tab_len = "_NL", "_INDENT", "_DEDENT", 2
    OPEN_PAREN_types, CLOSE_PAREN_types = ("B",), ("C",)


def seeds() -> Iterator[bytes]:
    for seed in range(10 * len(_KINDS)):
        yield bytes([seed]) + Random(seed).randbytes(60)


def check(data: bytes) -> None:
    kind, seed_high, seed_low, cache, budget, *calls = data.ljust(5, b"\0")
    kind_name = _KINDS[kind % len(_KINDS)]
    try:
        grammar, tokens = _grammar_and_tokens(kind_name, 256 * seed_high + seed_low)
        session = _Session(grammar, tokens, [0, 4000, 2**24][cache % 3], budget % 32 if budget < 128 else None)
    except CfgdecodeError:
        return
    # Lark's conflict resolution can leave a prefix that no sentence extends.
    with suppress(LimitExceeded, *[DeadEnd] * (kind_name in ("contextual", "basic", "indented"))):
        for call, argument in zip(calls[::2], calls[1::2], strict=False):
            _CALLS[call % len(_CALLS)](session, argument)
        session.compare(0)


class _Session:
    """A matcher, and the tokens that it should have taken."""

    def __init__(self, grammar: Grammar, tokens: list[bytes | None], cache_bytes: int, budget: int | None) -> None:
        self.size, self.end, self.budget = len(tokens), len(tokens) - 1, budget
        vocabulary = Vocabulary(tokens, eos_token_ids=self.end, cache_bytes=cache_bytes)
        self.matcher = Matcher(grammar, vocabulary, max_tokens=budget)
        self.start = Matcher(grammar, Vocabulary(tokens, eos_token_ids=self.end), max_tokens=budget)
        self.taken: list[int] = []
        self.forks: list[tuple[Matcher, list[int]]] = []

    def accept_allowed(self, argument: int) -> None:
        allowed = self.matcher.allowed_tokens()
        token = allowed[argument % len(allowed)]
        self.matcher.accept_token(token)
        self.taken.append(token)
        assert self.budget is None or self.end in self.taken or len(self.taken) < self.budget, "over the budget"

    def accept_any(self, argument: int) -> None:
        token = argument % self.size
        if _succeeds(lambda: self.matcher.accept_token(token), TokenRejected):
            assert token in self._replayed().allowed_tokens(), "a token outside the mask was accepted"
            self.taken.append(token)
        else:
            assert token not in self._replayed().allowed_tokens(), "a token in the mask was rejected"

    def accept_many(self, argument: int) -> None:
        tokens = Random(argument).choices(range(self.size), k=argument % 4)
        count = self.matcher.count_acceptable(tokens)
        assert _succeeds(lambda: self.matcher.accept_tokens(tokens), TokenRejected) == (count == len(tokens))
        if count < len(tokens):
            self.matcher.accept_tokens(np.array(tokens[:count], np.int64))
        self.taken += tokens[:count]

    def rollback(self, argument: int) -> None:
        count = argument % (len(self.taken) + 2)
        assert _succeeds(lambda: self.matcher.rollback(count), CfgdecodeError) == (count <= len(self.taken))
        if count <= len(self.taken):
            del self.taken[len(self.taken) - count :]

    def switch_fork(self, argument: int) -> None:
        self.forks += [(self.matcher, self.taken), (self.matcher.fork(), self.taken.copy())]
        self.matcher, self.taken = self.forks.pop(argument % len(self.forks))

    def misuse(self, argument: int) -> None:
        chance, matcher = Random(argument), self.matcher
        number, bitmask = chance.choice(_BAD_NUMBERS), chance.choice(_BAD_BITMASKS)
        calls = [
            lambda: matcher.accept_token(number),
            lambda: matcher.accept_tokens([0, number]),
            lambda: matcher.count_acceptable([number]),
            lambda: matcher.rollback(number),
            lambda: matcher.fill_bitmask(np.zeros((1, 64), np.int32), number),
            lambda: matcher.fill_bitmask(bitmask),
            lambda: fill_bitmasks([matcher], bitmask),
        ]
        assert not _succeeds(chance.choice(calls), CfgdecodeError), "a bad argument was taken"

    def run_out_of_memory(self, argument: int) -> None:
        _core.fail_allocation(1 + argument % 24)
        try:
            with suppress(MemoryError):
                self.accept_allowed(argument)
        finally:
            _core.fail_allocation(0)

    def compare(self, argument: int) -> None:
        expected = self._replayed().allowed_tokens()
        bitmask = np.full((2, (self.size + 31) // 32 + argument % 3), -1, np.int32)
        fill_bitmasks([None, self.matcher], bitmask)
        assert np.flatnonzero(np.unpackbits(bitmask[1].view(np.uint8), bitorder="little")).tolist() == expected
        assert (bitmask[0] == -1).all(), "another row was written"
        assert [token for token in range(self.size) if self.matcher.count_acceptable([token])] == expected
        assert self.matcher.can_end == (self.end in expected)
        assert self.matcher.is_finished == (self.end in self.taken)

    def _replayed(self) -> Matcher:
        matcher = self.start.fork()
        matcher.accept_tokens(self.taken)
        return matcher


_CALLS = [
    *[_Session.accept_allowed] * 6,
    _Session.accept_any,
    _Session.accept_many,
    _Session.rollback,
    _Session.switch_fork,
    _Session.misuse,
    _Session.run_out_of_memory,
    _Session.compare,
]


def _succeeds(call: Callable[[], Any], refusal: type[Exception]) -> bool:
    try:
        call()
    except (LimitExceeded, DeadEnd):
        raise
    except refusal:
        return False
    return True


@lru_cache(maxsize=4096)
def _grammar_and_tokens(kind: str, seed: int) -> tuple[Grammar, list[bytes | None]]:
    chance = Random(seed)
    alphabet, looks = random_grammars.random_alphabet(chance), chance.random() < 0.3
    if kind == "regex":
        grammar = Grammar.from_regex(random_grammars.random_pattern(chance, alphabet, 4, looks))
    elif kind == "gbnf":
        grammar = Grammar.from_gbnf(random_grammars.random_gbnf(chance, alphabet)[0])
    elif kind in ("earley", "dynamic_complete"):
        lexer = "dynamic" if kind == "earley" else kind
        grammar = Grammar.from_lark(random_grammars.random_lark(chance, alphabet, looks), lexer=lexer)
    elif kind in ("contextual", "basic"):
        grammar = Grammar.from_lark(random_grammars.random_lalr(chance, alphabet, looks), parser="lalr", lexer=kind)
    elif kind == "indented":
        alphabet = "abc \n\t"
        grammar = Grammar.from_lark(random_grammars.random_indented(chance), parser="lalr", postlex=_Indenter())
    else:
        alphabet = 'abcdeflnrstu0123.-+=,:"[]{}() \n\\é'
        if kind == "schema":
            schema = random_schema(chance, chance.choice(list(FAMILIES)))
            grammar = Grammar.from_json_schema(schema, extra_properties=looks)
        else:
            grammar = Grammar.builtin(chance.choice(["json", "toml", "csv", "arithmetic"]))
    return grammar, random_grammars.random_tokens(chance, alphabet)
