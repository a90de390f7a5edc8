"""Folds GBNF's rules over characters into rules over terminals. A parser that sees each character is far too slow."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

from cfgdecode import ir
from cfgdecode.frontends.gbnf.loops import references, without_self_reference
from cfgdecode.frontends.gbnf.nodes import PART, REFERENCE, TERMINAL, TOKEN

# A rule past either limit is not inlined into its users, which bounds the size and the depth of every terminal.
_LARGEST_INLINED = 1000
_DEEPEST_INLINED = 60

_WIDE_CLASS = 20
_LONG_REPEAT = 4


class _Regular(NamedTuple):
    """A part that names no recursive rule."""

    regex: ir.Regex
    size: int = 1  # In nodes.
    depth: int = 0
    has_wide_class: bool = False
    has_wide_loop: bool = False


_Piece = _Regular | ir.Symbol


def fold(rules: dict[str, ir.Regex], start: str) -> ir.Program:
    return _Folding(rules).program(start)


class _Folding:
    def __init__(self, rules: dict[str, ir.Regex]) -> None:
        self._rules = {name: without_self_reference(name, body) for name, body in rules.items()}
        self._builder = ir.Builder()
        self._folded: dict[str, _Piece] = {}

    def program(self, start: str) -> ir.Program:
        for name in self._used_before_users(start):
            alternatives = self._alternatives(self._rules[name])
            if name in self._folded:  # The rule is recursive, so a rule that uses it has declared it already.
                self._builder.define(self._symbol(self._folded[name]), map(self._symbols, alternatives))
                continue
            piece = self._choice(alternatives)
            self._folded[name] = piece if isinstance(piece, _Regular) and _is_inlined(piece) else self._symbol(piece)
        return self._builder.build(self._symbol(self._folded[start]))

    def _used_before_users(self, start: str) -> Iterator[str]:
        seen, path = {start}, [(start, references(self._rules[start]))]
        while path:
            used = next((name for name in path[-1][1] if name not in seen), None)
            if used is None:
                yield path.pop()[0]
            else:
                seen.add(used)
                path.append((used, references(self._rules[used])))

    def _alternatives(self, node: ir.Regex) -> list[list[_Piece]]:
        """The alternatives of a node. The regular ones are joined into one."""
        options = node[1:] if not isinstance(node, str) and node[0] == ir.ALT else [node]
        regular, others = [], []
        for pieces in map(self._pieces, options):
            if len(pieces) == 1 and isinstance(pieces[0], _Regular):
                regular.append(pieces[0])
            else:
                others.append(pieces)
        return [[_joined(ir.ALT, regular)], *others] if regular else others

    def _pieces(self, node: ir.Regex) -> list[_Piece]:
        """A sequence, in which each regular run is one piece."""
        if isinstance(node, str):
            return [_Regular(node)]
        if node[0] == ir.CHARS:
            bounds = node[1]
            return [_Regular(node, has_wide_class=sum(bounds[1::2]) - sum(bounds[::2]) >= _WIDE_CLASS)]
        if node[0] == TOKEN:
            return [self._builder.token(*node[1], negated=node[2])]
        if node[0] in (TERMINAL, PART):
            return [self._builder.terminal(node[1]) if node[0] == TERMINAL else self._builder.part(node[1])]
        if node[0] == REFERENCE:
            if node[1] not in self._folded:
                self._folded[node[1]] = self._builder.declare()
            return [self._folded[node[1]]]
        if node[0] == ir.ALT:
            return [self._choice(self._alternatives(node))]
        if node[0] == ir.REPEAT:
            return [self._repeat(node[1], node[2], None if node[3] == ir.UNBOUNDED else node[3])]
        pieces: list[_Piece] = []
        parts = [piece for child in node[1:] for piece in self._pieces(child)]
        for is_regular, run in groupby(parts, lambda piece: isinstance(piece, _Regular)):
            listed: list[Any] = list(run)
            pieces += [_joined(ir.SEQ, listed)] if is_regular else listed
        return pieces

    def _repeat(self, body: ir.Regex, least: int, most: int | None) -> _Piece:
        alternatives = self._alternatives(body)
        piece = self._choice(alternatives)
        if not isinstance(piece, _Regular):
            return self._builder.repeat(piece, least, most)
        has_wide_loop = piece.has_wide_loop or (piece.has_wide_class and (most is None or most > _LONG_REPEAT))
        regex = ir.repeat(piece.regex, least, most)
        return _Regular(regex, piece.size + 1, piece.depth + 1, piece.has_wide_class, has_wide_loop)

    def _choice(self, alternatives: list[list[_Piece]]) -> _Piece:
        if len(alternatives) == 1 and len(alternatives[0]) == 1:
            return alternatives[0][0]
        return self._builder.rule(*dict.fromkeys(map(self._symbols, alternatives)))

    def _symbols(self, pieces: list[_Piece]) -> tuple[ir.Symbol, ...]:
        return tuple([self._symbol(piece) for piece in pieces if not isinstance(piece, _Regular) or piece.regex])

    def _symbol(self, piece: _Piece) -> ir.Symbol:
        return self._builder.terminal(piece.regex) if isinstance(piece, _Regular) else piece


def _is_inlined(rule: _Regular) -> bool:
    """Whether a rule is inlined. One with a loop over many characters, such as a string, stays a terminal of its own.

    Each state of such a loop costs a walk over the vocabulary, and each inlined copy would have its own states.
    """
    return rule.size <= _LARGEST_INLINED and rule.depth <= _DEEPEST_INLINED and not rule.has_wide_loop


def _joined(operator: int, parts: list[_Regular]) -> _Regular:
    if len(parts) == 1:
        return parts[0]
    regexes, sizes, depths, classes, loops = zip(*parts, strict=True)
    if operator == ir.SEQ and all(isinstance(regex, str) for regex in regexes):
        return _Regular("".join(regexes), sum(sizes))
    return _Regular((operator, *regexes), sum(sizes) + 1, max(depths) + 1, any(classes), any(loops))
