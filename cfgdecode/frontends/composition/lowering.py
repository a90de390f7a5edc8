"""Lowers a composed grammar from nodes to a program, for one vocabulary's special tokens."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from cfgdecode import ir
from cfgdecode.errors import LimitExceeded, VocabularyError
from cfgdecode.frontends.composition.added_tokens import without_texts
from cfgdecode.frontends.composition.final_stops import before_final_stop, final_tokens
from cfgdecode.frontends.composition.free_text import around_special_tokens, free_text
from cfgdecode.frontends.composition.lalr_parts import lone_lalr_program
from cfgdecode.frontends.composition.nodes import FreeText, Kind, Marker, Node, Token, children_first, choice


class Names(Protocol):
    """What a vocabulary calls its special tokens."""

    def spelling(self, token: int | str) -> bytes: ...
    def split(self, text: str, as_text: Container[int] = ()) -> list[str | int]: ...
    def added_text(self, token: int | str) -> str | None: ...
    def special(self) -> Mapping[int, str]: ...


class Stops(Protocol):
    """A matcher's stop tokens. What is lowered for them is kept for as long as this object lives."""

    ids: frozenset[int]


class _NoNames:
    def spelling(self, token: int | str) -> bytes:
        return token.encode(errors="replace") if isinstance(token, str) else b""

    def split(self, text: str, as_text: Container[int] = ()) -> list[str | int]:
        return [text] if text else []

    def added_text(self, token: int | str) -> str | None:
        return None

    def special(self) -> Mapping[int, str]:
        return {}


# The names for matching text without a vocabulary: a token is its name, or its id as GBNF writes it.
AS_TEXT = _NoNames()

# In terminals and alternatives. A part that is bound to several declared names counts once for each.
MAX_SIZE = 1_000_000
MAX_NEGATIONS = 64  # For each negation, the core lists nearly the whole vocabulary, which takes milliseconds.

Symbols = tuple[ir.Symbol, ...]
AnyProgram = ir.Program | ir.LalrProgram


class Lowered:
    """A lowered program. The core keeps its caches for `program` for as long as this object lives."""

    def __init__(self, program: AnyProgram, marker_ids: frozenset[int], takes_any_token: bool) -> None:
        self.program, self.marker_ids, self.takes_any_token = program, marker_ids, takes_any_token


def lower(root: Node, names: Names, stops: Stops | None = None) -> Lowered:
    """The program for `root`, which is cached.

    A stop token's name in a marker is plain text, except where that token can end the sequence.
    """
    if root.lowered is None:
        root.lowered = WeakKeyDictionary()
    known: WeakKeyDictionary[Names | Stops, Lowered] = root.lowered
    lowered = known.get(names) or known.setdefault(names, _Lowering(names, frozenset()).run(root))
    if stops is None or not (ids := stops.ids if lowered.takes_any_token else stops.ids & lowered.marker_ids):
        return lowered
    return known.get(stops) or known.setdefault(stops, _Lowering(names, ids).run(root))


class _Lowering:
    def __init__(self, names: Names, stop_ids: frozenset[int]) -> None:
        self._names, self._stop_ids = names, stop_ids
        self._marker_ids: set[int] = set()
        self._takes_any_token = False
        self._negations: set[tuple[object, tuple[ir.TokenKey, ...]]] = set()
        self._free: dict[tuple[str | int, ...], tuple[int, ...]] = {}
        # Each program, with its size once its parts are spliced in.
        self._programs: dict[Node, tuple[AnyProgram, int]] = {}
        self._builder = ir.Builder()

    def run(self, root: Node) -> Lowered:
        if lone := lone_lalr_program(root):
            return Lowered(lone, frozenset(), False)
        if self._stop_ids and (stopped := before_final_stop(root, self._without_stop)):
            root = choice(root, stopped)
        for node in children_first(root):
            if node.kind is Kind.PROGRAM:
                self._programs[node] = self._filled(node, is_root=node is root)
        return Lowered(self._program(root)[0], frozenset(self._marker_ids), self._takes_any_token)

    def _without_stop(self, marker: str) -> str | None:
        last = self._names.split(marker)[-1] if marker else ""
        if isinstance(last, str) or last not in self._stop_ids:
            return None
        return marker.removesuffix(self._names.spelling(last).decode())

    def _filled(self, node: Node, *, is_root: bool) -> tuple[AnyProgram, int]:
        """A node's program with its holes filled, and its size.

        Each part is copied, so nested holes multiply the size.
        """
        program, holes = node.data
        if isinstance(program, ir.LalrProgram):
            return program, len(program.terminals) + len(program.rules)
        terminals, size = self._apart_from_added_tokens(program), _size(program)
        for index, (regex, kind) in enumerate(program.terminals):
            if kind == ir.TOKENS:
                terminals[index] = self._tokens(node, *regex)
        for symbol in self._final_stops(program) if is_root else ():
            terminals[~symbol] = "", ir.ANY_END
        for hole, child in zip(holes, node.children, strict=True):
            part, part_size = self._program(child)
            terminals[~hole] = part, ir.PART
            size += part_size
        return program._replace(terminals=tuple(terminals)), _within_limit(size)

    def _apart_from_added_tokens(self, program: ir.Program) -> list[tuple[Any, int]]:
        listed = [key for held, kind in program.terminals if kind == ir.TOKENS and not held[1] for key in held[0]]
        texts = sorted({text for key in listed if not isinstance(key, range) and (text := self._names.added_text(key))})
        return [
            without_texts(each, texts) if texts and ~index not in program.ignored else each
            for index, each in enumerate(program.terminals)
        ]

    def _final_stops(self, program: ir.Program) -> Iterator[ir.Symbol]:
        """The terminals that end a sentence with a stop token.

        That token ends the sequence, so it needs no terminal.
        """
        for symbol, key in final_tokens(program):
            token, *others = [key] if isinstance(key, int) else self._names.split(key)
            if isinstance(token, int) and not others:
                self._marker_ids.add(token)
                yield from [symbol] * (token in self._stop_ids)

    def _program(self, root: Node) -> tuple[AnyProgram, int]:
        if root.kind is Kind.PROGRAM:
            return self._programs[root]
        builder = self._builder = ir.Builder()
        spelled: dict[Node, Symbols] = {}
        order = children_first(root, self._programs.__contains__)
        for node in order:
            spelled[node] = self._symbols(node, spelled)
        size = len(order) + sum(self._programs[node][1] for node in order if node.kind is Kind.PROGRAM)
        return builder.build(builder.rule(spelled[root])), _within_limit(size)

    def _symbols(self, node: Node, spelled: dict[Node, Symbols]) -> Symbols:
        builder, kind = self._builder, node.kind
        if kind is Kind.PROGRAM:
            return (builder.part(self._programs[node][0]),)
        if kind is Kind.LITERAL:
            return self._pieces([node.data])
        if kind is Kind.MARKER:
            return self._pieces(self._split(node.data))
        if kind is Kind.TOKENS:
            return (builder.terminal(*self._tokens(builder, *node.data)),)
        if kind is Kind.FREE_TEXT:
            return self._free_text(node.data)
        if kind is Kind.SEQUENCE:
            return (builder.rule(tuple([symbol for child in node.children for symbol in spelled[child]])),)
        if kind is Kind.CHOICE:
            return (builder.rule(*dict.fromkeys([spelled[child] for child in node.children])),)
        return (builder.repeat(builder.rule(spelled[node.children[0]]), *node.data),)

    def _tokens(self, owner: object, keys: tuple[ir.TokenKey, ...], negated: int) -> tuple[ir.Regex, int]:
        """The terminal for a set of tokens. `owner` stands for its program, within which equal negations count once."""
        if negated:
            self._negations.add((owner, keys))
            if len(self._negations) > MAX_NEGATIONS:
                raise LimitExceeded(f"the grammar is past the limit of {MAX_NEGATIONS} negations of tokens")
        if self._names is not AS_TEXT:
            if negated == ir.OTHER_TOKENS:  # Stop tokens are excluded too, since a host would end the text at one.
                keys, self._takes_any_token = (*keys, *sorted(self._stop_ids)), True
            return (keys, negated), ir.TOKENS
        texts = [_as_text(key) for key in keys if not isinstance(key, range)]
        if negated:  # The other tokens are unknown here, so each is taken to be one character.
            return ir.chars([(ord(each), ord(each)) for each in texts if len(each) == 1], negated=True), ir.TOKEN_TEXT
        return ir.alt(*texts, *[_range_as_text(key) for key in keys if isinstance(key, range)]), ir.TOKEN_TEXT

    def _split(self, marker: str) -> list[str | int]:
        pieces = self._names.split(marker, self._stop_ids)
        self._marker_ids.update(piece for piece in pieces if isinstance(piece, int))
        return pieces

    def _pieces(self, pieces: Iterable[str | int]) -> Symbols:
        terminal, token = self._builder.terminal, self._builder.token
        return tuple([terminal(each) if isinstance(each, str) else token(each) for each in pieces if each != ""])

    def _free_text(self, text: FreeText) -> Symbols:
        """The symbols for free text. Unless it `takes_special`, any special token in its ending ends it at once."""
        ending, trigger = text.ending, text.trigger
        if isinstance(ending, Token) and self._names is AS_TEXT:
            ending = trigger = _as_text(ending.key)
        last, is_trigger = "", False
        if isinstance(ending, Token):
            after: Symbols = (self._builder.token(ending.key),)
        elif isinstance(ending, str) and isinstance(trigger, str):
            first, *rest = self._split(ending)
            if isinstance(first, int):
                after = self._pieces([first, *rest])
            else:
                last, is_trigger = first[: len(trigger)], len(first) >= len(trigger)
                after = self._pieces([first[len(trigger) :], *rest])
        else:
            after = ()
        rivals = tuple(dict.fromkeys(filter(None, map(self._spelling, text.rivals))))
        special = self._free_tokens(text, rivals) if text.takes_special and text.max_chars is None else ()
        if not special:
            return self._builder.terminal(
                *free_text(last, rivals, text.excluded, text.max_chars, is_trigger=is_trigger)
            ), *after
        excluded = (*text.excluded, *self._rests_after_free_tokens((*rivals, *text.excluded), special))
        piece, _ = free_text("", rivals, excluded, None, is_trigger=False)
        last_piece, _ = free_text(last, rivals, excluded, None, is_trigger=is_trigger)
        return *self._among_special_tokens(piece, last_piece, (*rivals, *excluded), special), *after

    def _among_special_tokens(
        self, piece: ir.Regex, last_piece: ir.Regex, markers: tuple[str, ...], special: tuple[int, ...]
    ) -> Symbols:
        """Pieces of text with a special token after each, and then the last piece. No marker spans a token."""
        builder, token = self._builder, self._builder.token(*special)

        def pieces(regex: ir.Regex) -> ir.Symbol:
            return builder.repeat(builder.rule((builder.terminal(regex), token)))

        if all(len(each) == 1 for each in markers):
            return pieces(piece), builder.terminal(last_piece)
        opening, closing = around_special_tokens(markers)
        # Once a token has interrupted the start of a marker, no later piece may begin with the end of one.
        interrupted = builder.terminal(ir.both(piece, opening)), token
        later = pieces(ir.without(piece, closing)), builder.terminal(ir.without(last_piece, closing))
        return pieces(ir.without(piece, opening)), builder.rule((builder.terminal(last_piece),), (*interrupted, *later))

    def _rests_after_free_tokens(self, markers: tuple[str, ...], special: tuple[int, ...]) -> list[str]:
        """The plain text that would complete each marker, after a special token that free text may hold.

        It must be excluded, or a reader that keeps special tokens would see the marker.
        """
        free, rests = set(special), []
        for marker in markers:
            pieces = self._names.split(marker)
            if taken := [index for index, piece in enumerate(pieces) if piece in free]:
                rest = pieces[taken[-1] + 1 :]
                rests.append("".join([x if isinstance(x, str) else self._names.spelling(x).decode() for x in rest]))
        return rests

    def _free_tokens(self, text: FreeText, rivals: tuple[str, ...]) -> tuple[int, ...]:
        """The special tokens that free text may hold: those that do not stop the sequence, complete or overlap a
        marker.
        """
        self._takes_any_token = True
        key = *rivals, *text.excluded, *[each.key for each in text.rivals if isinstance(each, Token)]
        if key not in self._free:
            markers = [each for each in key if isinstance(each, str)]
            spelled = [[piece for piece in self._names.split(each) if isinstance(piece, int)] for each in markers]
            taken = {*self._stop_ids, *key, *[ids[-1] for ids in spelled if ids]}
            named = self._names.special().items()
            self._free[key] = tuple([x for x, name in named if x not in taken and not _overlaps(name, markers)])
        return self._free[key]

    def _spelling(self, marker: Marker) -> str:
        if isinstance(marker, str):
            return marker
        if self._names is AS_TEXT:
            return _as_text(marker.key)
        try:
            return self._names.spelling(marker.key).decode()
        except UnicodeDecodeError:
            raise VocabularyError(f"the token {marker.key!r} splits a character, so it cannot end a text") from None


def _overlaps(name: str, markers: list[str]) -> bool:
    """Whether a token's name holds a marker, or overlaps one so that the text beside it could complete the marker."""
    parts = range(1, len(name))
    starts, ends = tuple([name[:length] for length in parts]), tuple([name[length:] for length in parts])
    return any(each in name or each.endswith(starts) or each.startswith(ends) for each in markers)


def _as_text(token: int | str) -> str:
    return token if isinstance(token, str) else f"<[{token}]>"


def _range_as_text(ids: range) -> ir.Regex:
    from cfgdecode.frontends.json_schema.write.digits import whole

    return ir.seq("<[", whole(ids[0], ids[-1]), "]>")


def _size(program: ir.Program) -> int:
    """The terminals and alternatives of a program and its direct parts. `Tools` nests parts one level deep."""
    parts = [part for part, kind in program.terminals if kind == ir.PART and isinstance(part, ir.Program)]
    return sum(len(each.terminals) + sum(map(len, each.rules)) for each in (program, *parts))


def _within_limit(size: int) -> int:
    if size > MAX_SIZE:
        raise LimitExceeded(f"the composed grammar is past the limit of {MAX_SIZE:,} terminals and alternatives")
    return size
