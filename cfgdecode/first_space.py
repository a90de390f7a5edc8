"""Matching for tokenizers whose decoder drops the first space, so that the decoded text is the sentence.

A first token without a space goes to a matcher of the grammar. One with a space goes to a matcher of a derived
grammar: a space, and then a sentence.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from cfgdecode import ir
from cfgdecode.errors import BudgetTooSmall, TokenRejected, VocabularyError
from cfgdecode.grammar import Grammar
from cfgdecode.matcher import Matcher
from cfgdecode.vocabulary import Vocabulary

Bitmask = NDArray[np.int32]

_spaced_grammars: WeakKeyDictionary[Grammar, Grammar] = WeakKeyDictionary()
_opening_tokens: WeakKeyDictionary[Vocabulary, Bitmask] = WeakKeyDictionary()


def after_a_space(program: ir.Program) -> ir.Program:
    """The grammar of one space and then a sentence of `program`. No lookbehind sees that space."""
    if program.start < 0 and not program.ignored:
        # The budget prices each terminal by itself, and WordPiece has no token for a space alone.
        regex, ending = program.terminals[~program.start]
        if ending == ir.ANY_END and not any(node[0] in (ir.AHEAD, ir.BEHIND) for node in _subtrees(regex)):
            return ir.single_terminal(ir.seq(" ", regex))
    terminals = [
        (_blind_to_first_character(regex) if ending == ir.MATCH_END else regex, ending)
        for regex, ending in program.terminals
    ]
    space = ~len(terminals)
    terminals.append((" ", ir.ANY_END))
    if not program.ignored:
        rules = (*program.rules, ((space, program.start),))
        return program._replace(terminals=tuple(terminals), rules=rules, start=len(program.rules))

    # Ignored terminals could also stand before the space, so they become a rule that follows each terminal.
    gap = len(program.rules)

    def padded(symbol: ir.Symbol) -> ir.Symbol:
        return symbol if symbol >= 0 else gap + 1 + ~symbol

    rules = (
        *(tuple(tuple(map(padded, alternative)) for alternative in rule) for rule in program.rules),
        ((), *((gap, ignored) for ignored in program.ignored)),
        *(((~index, gap),) for index in range(len(terminals))),
        ((padded(space), padded(program.start)),),
    )
    return program._replace(terminals=tuple(terminals), rules=rules, start=len(rules) - 1, ignored=())


def _subtrees(regex: ir.Regex) -> Iterator[tuple[Any, ...]]:
    """Each operator once, after its operands. What is inside a JSON string never sees the text around it."""
    pending, seen = [(regex, False)], set()
    while pending:
        node, has_its_operands = pending.pop()
        if isinstance(node, str) or id(node) in seen or node[0] in (ir.CHARS, ir.JSON_BODY):
            continue
        if has_its_operands:
            seen.add(id(node))
            yield node
        else:
            pending += [(node, True), *((part, False) for part in node[1:] if isinstance(part, tuple))]


def _blind_to_first_character(regex: ir.Regex) -> ir.Regex:
    """Each lookbehind asks for one more character before its match, so the match cannot include the first."""
    rewritten: dict[int, ir.Regex] = {}
    for node in _subtrees(regex):
        parts = [rewritten.get(id(part), part) for part in node[1:]]
        if node[0] == ir.BEHIND and _may_begin_with_a_space(parts[0]):
            parts[0] = ir.seq(ir.ANY_CHAR, parts[0])
        rewritten[id(node)] = (node[0], *parts)
    return rewritten.get(id(regex), regex)


def _may_begin_with_a_space(regex: ir.Regex) -> bool:
    if isinstance(regex, str):
        return regex.startswith(" ")
    if regex[0] == ir.CHARS:
        return sum(bound <= ord(" ") for bound in regex[1]) % 2 == 1
    return True


def _spaced(grammar: Grammar) -> Grammar:
    if grammar not in _spaced_grammars:
        _spaced_grammars[grammar] = Grammar(after_a_space(grammar._program))
    return _spaced_grammars[grammar]


def _openers(vocabulary: Vocabulary) -> Bitmask:
    """Two rows: the tokens that may come first and have no leading space, and those that have one."""
    if vocabulary not in _opening_tokens:
        flags = np.zeros((2, -(-len(vocabulary) // 32) * 32), dtype=bool)
        flags[1, : len(vocabulary)] = [token is not None and token[:1] == b" " for token in vocabulary._tokens]
        flags[0] = ~flags[1]
        flags[:, [each for each in vocabulary._table.never_first if each < len(vocabulary)]] = False
        _opening_tokens[vocabulary] = np.packbits(flags, axis=1, bitorder="little").view(np.int32)
    return _opening_tokens[vocabulary]


class FirstSpaceMatcher:
    """The part of `Matcher` that hosts use, for text that loses its first space."""

    def __init__(
        self, grammar: Grammar, vocabulary: Vocabulary, *, max_tokens: int | None, eos_token_ids: Sequence[int]
    ) -> None:
        self._grammars = grammar, _spaced(grammar)
        self._vocabulary, self._stop_ids = vocabulary, eos_token_ids
        self._exact_starts, self._exact_masks = self._open(None)
        if not self._exact_masks.any():
            Matcher(grammar, vocabulary, eos_token_ids=eos_token_ids)  # It names a character that is missing.
            raise VocabularyError("this tokenizer cannot begin any sentence of the grammar")
        self._starts, self._masks = self._exact_starts, self._exact_masks
        if max_tokens is not None:
            self._starts, self._masks = self._open(max_tokens)
            if not self._masks.any():
                needed = self._budget_above(max_tokens)
                raise BudgetTooSmall(f"no sentence is known to fit in {max_tokens} tokens; {needed} would do", needed)
        self._chosen: Matcher | None = None
        self._count = 0

    def _open(self, max_tokens: int | None) -> tuple[list[Matcher | None], Bitmask]:
        """The plain and the spaced matcher, and the first tokens that lead into each."""
        openers = _openers(self._vocabulary).copy()
        for each in self._stop_ids:  # Whatever its bytes, a stop id is no text.
            openers.view(np.uint8)[0, each // 8] |= 1 << each % 8
        masks = np.zeros_like(openers)
        starts: list[Matcher | None] = [None, None]
        for row, grammar in enumerate(self._grammars):
            try:
                start = Matcher(grammar, self._vocabulary, max_tokens=max_tokens, eos_token_ids=self._stop_ids)
            except (BudgetTooSmall, VocabularyError):
                continue
            start.fill_bitmask(masks, row)
            starts[row] = start
        return starts, masks & openers

    def _budget_above(self, too_small: int) -> int:
        if not self._open(ir.MAX_COUNT)[1].any():
            raise VocabularyError("no way is known to spell a whole sentence in this vocabulary's tokens")
        enough = too_small + 1
        while not self._open(enough)[1].any():
            too_small, enough = enough, enough * 2
        while enough - too_small > 1:
            middle = (too_small + enough) // 2
            too_small, enough = (too_small, middle) if self._open(middle)[1].any() else (middle, enough)
        return enough

    def fill_bitmask(self, bitmask: Bitmask, row: int = 0) -> None:
        if self._chosen is None:
            _write_union(self._masks, bitmask[row])
        else:
            self._chosen.fill_bitmask(bitmask, row)

    def _fill_unbudgeted(self, bitmask: Bitmask, row: int = 0) -> None:
        if self._chosen is None:
            _write_union(self._exact_masks, bitmask[row])
        else:
            self._chosen._fill_unbudgeted(bitmask, row)

    def accept_token(self, token_id: int) -> None:
        if self._chosen is None:
            self._chosen = self._start_for(token_id).fork()
        self._chosen.accept_token(token_id)
        self._count += 1

    def _start_for(self, token_id: int) -> Matcher:
        if 0 <= token_id < len(self._vocabulary):
            for start, mask in zip(self._starts, self._masks, strict=True):
                if start is not None and mask[token_id // 32] >> token_id % 32 & 1:
                    return start
        raise TokenRejected(f"the text cannot begin with token {token_id}")

    def rollback(self, n: int) -> None:
        if self._chosen is not None:
            self._chosen.rollback(n)
            self._count -= n
            if not self._count:
                self._chosen = None

    def fork(self) -> FirstSpaceMatcher:
        twin = copy.copy(self)
        twin._chosen = self._chosen and self._chosen.fork()
        return twin

    @property
    def _is_narrowed(self) -> bool:
        return not np.array_equal(self._masks, self._exact_masks) if self._chosen is None else self._chosen._is_narrowed

    @property
    def can_end(self) -> bool:
        matcher = self._chosen or self._exact_starts[0]
        return matcher is not None and matcher.can_end

    @property
    def is_finished(self) -> bool:
        return self._chosen is not None and self._chosen.is_finished


def _write_union(masks: Bitmask, row: Bitmask) -> None:
    row[: masks.shape[1]] = masks[0] | masks[1]
    row[masks.shape[1] :] = 0
