"""How objects are written. A key, with its colon, is one terminal; the comma before it is read once."""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from json.encoder import encode_basestring
from typing import Any

from cfgdecode import ir
from cfgdecode.frontends import languages
from cfgdecode.frontends.json_schema.faults import unenforceable
from cfgdecode.frontends.json_schema.sets.conditions import AT_LEAST, AT_MOST, FALSE, TRUE, Condition
from cfgdecode.frontends.json_schema.sets.scalars import is_writable, string_regex
from cfgdecode.frontends.json_schema.sets.shapes import (
    ANY_KEY,
    ANYTHING,
    ENDLESS,
    NEVER,
    Constants,
    Node,
    Objects,
    Strings,
)
from cfgdecode.frontends.json_schema.write import punctuation
from cfgdecode.frontends.json_schema.write.arrays import listed
from cfgdecode.frontends.json_schema.write.members import Members, invited_keys
from cfgdecode.frontends.json_schema.write.spelling import Moves, Speller, Symbols
from cfgdecode.ir import Symbol

_CLOSED = ((ANY_KEY, NEVER),)
_MANY_OPTIONAL = 1000
_LONGEST_START = 100
_DONE = "done"  # The state after the last of the other members.


def spell_object(speller: Speller, objects: Objects) -> list[Symbols]:
    closer = speller.terminal(speller.style.close_object)
    invited = invited_keys(objects, speller.extra_properties)
    if objects.condition is TRUE and not objects.offers:
        body, may_be_empty = _plain_members(speller, objects, invited, closer), not objects.required
    else:
        body, may_be_empty = _Conditional(speller, objects, invited).members(closer)
    alternatives: list[Symbols] = [(speller.terminal("{}"),)] if may_be_empty else []
    if body:
        alternatives.append((speller.terminal(speller.style.open_object), *body))
    return alternatives


def _plain_members(speller: Speller, objects: Objects, invited: Node, closer: Symbol) -> Symbols:
    """One member or more, and the closing brace, where no member bears on another. Empty if there can be none."""
    algebra, properties, required = speller.algebra, objects.properties, objects.required
    names: Collection[str] = properties
    if objects.declared is not properties or not required.keys() <= properties.keys():
        names = {**objects.declared, **required, **properties}
        wanted = (x for x in names if x in objects.declared or x in required or algebra.has_key(invited, x))
        properties = {name: algebra.value_of(objects, name) for name in wanted}
    members, spelled = [], speller.symbols
    for name, node in properties.items():
        value = spelled[node] if node in spelled else speller.value(node)
        if value is not None and (name.isascii() or is_writable(name)):
            members.append((name, value, name in required))
        elif name in required:
            return ()
    backwards: list[Symbol] = []  # What may follow a comma, last symbol first.
    if invited is not NEVER and objects.rules != _CLOSED:
        cells = speller.emptiness.other_members(objects, invited) if objects.rules else [(invited, ANYTHING)]
        if (other := _other_member(speller, cells, names)) is not None:
            backwards = [closer, *listed(speller, other, 1, ENDLESS)]
    rule, comma, may_end = speller.builder.rule, speller.comma, True
    if speller.doubtful:
        rule = lambda *alternatives: speller.rule([*alternatives])  # noqa: E731
    index = _KeyIndex(speller, members) if len(members) - len(required) > _MANY_OPTIONAL else None
    for name, value, needed in reversed(members):
        if not backwards:
            backwards = [closer, value, _key(speller, name)]
        elif needed and not may_end:
            backwards += comma, value, _key(speller, name)
        else:
            later = backwards[0] if len(backwards) == 1 else rule(tuple(backwards[::-1]))
            after = (rule((closer,), (comma, later)),) if may_end else (comma, later)
            if needed:
                backwards = [after[0], value, _key(speller, name)]
            elif index:
                backwards = [index.either(name, (value, *after), later)]
            else:
                backwards = [rule((_key(speller, name), value, *after), (later,))]
        may_end = may_end and not needed
    return tuple(backwards[::-1])


def _key(speller: Speller, name: str, skipped: int = 0) -> Symbol:
    """With its colon, and without the first `skipped` characters."""
    text, space = encode_basestring(name)[skipped:] + ":", speller.style.after_colon
    return speller.terminal((ir.SEQ, text, space) if space else text, text)


class _KeyIndex:
    """Groups optional keys by how they begin, so that the parser need not await each of thousands after every comma."""

    def __init__(self, speller: Speller, members: list[tuple[str, Symbol, bool]]) -> None:
        self._speller, self._least = speller, math.isqrt(len(members))
        self._counts = Counter(start for name, _, _ in members for start in self._starts(name))
        self._groups: dict[str, Symbols] = {}
        self._last: Symbol | None = None

    def either(self, name: str, rest: Symbols, later: Symbol) -> Symbol:
        """The key `name` and `rest`, or else `later`."""
        speller = self._speller
        if later != self._last:  # A required member stands between.
            self._groups = {"": (later,)}
        start = max((x for x in self._starts(name) if self._counts[x] >= self._least), key=len)
        opening, *others = self._groups.get(start) or (speller.terminal(start, (start,)),)
        alternatives = [(_key(speller, name, len(start)), *rest), *((other,) for other in others)]
        self._groups[start] = opening, speller.rule(alternatives)
        self._last = speller.rule(list(self._groups.values()))
        return self._last

    @staticmethod
    def _starts(name: str) -> Iterator[str]:
        text = encode_basestring(name)
        return (text[:size] for size in range(1, min(len(text), _LONGEST_START)))


def _other_member(speller: Speller, cells: list[tuple[Node, Node]], names: Collection[str]) -> Symbol | None:
    alternatives: list[Symbols] = []
    for keys, node in cells:
        if (key := _other_key(speller, keys, names)) is not None and (value := speller.value(node)) is not None:
            alternatives.append((key, value))
    return speller.rule(alternatives) if alternatives else None


def _other_key(speller: Speller, keys: Node, names: Collection[str]) -> Symbol | None:
    """Any of `keys` but `names`, in every spelling."""
    if keys is ANY_KEY and not names:
        return speller.terminal(speller.style.any_key)
    listed_keys: list[ir.Regex] = []
    regexes = []
    for shape in speller.algebra.shapes(keys):
        if isinstance(shape, Constants):
            listed_keys += (encode_basestring(x) for x in shape.values if x not in names and is_writable(x))
        elif isinstance(shape, Strings) and (regex := string_regex(shape)) is not None:
            regexes.append(regex)
    if regexes:
        regex = ir.alt(*regexes)
        if keys is not ANY_KEY:
            names = [name for name in names if speller.algebra.has_key(keys, name)]
        if names:
            regex = ir.without(regex, ir.alt(*(names if "".join(names).isascii() else filter(is_writable, names))))
        if keys is ANY_KEY or not names or not languages.is_empty(regex):
            listed_keys.append(punctuation.quoted(regex))
    if not listed_keys:
        return None
    return speller.terminal(ir.seq(ir.alt(*listed_keys), ":", speller.style.after_colon), (keys, *names))


class _Conditional:
    """Members where what may follow depends on what came before."""

    def __init__(self, speller: Speller, objects: Objects, invited: Node) -> None:
        self._speller, self._objects = speller, objects
        self._members = Members(speller.emptiness, objects, invited)
        self._names = dict.fromkeys(self._members.names)
        self._other_keys: dict[Node, Symbol | None] = {}
        self._is_short = False  # Whether some object fell short only because other keys count once.

    def members(self, closer: Symbol) -> tuple[Symbols, bool]:
        if self._members.start is FALSE:
            return (), False
        body, may_be_empty = self._speller.automaton((0, self._members.start), self._moves, self._can_end, closer)
        if body is None and self._is_short:
            why = "undeclared keys can repeat, so they count only once. Declare more properties"
            origin = self._objects.origin or {}
            raise unenforceable(origin, "minProperties" if "minProperties" in origin else "maxProperties", why)
        return () if body is None else (body,), may_be_empty

    def _can_end(self, state: Any) -> bool:
        return state is _DONE or (state[0] == len(self._names) and self._members.can_end(state[1]))

    def _moves(self, state: Any) -> Moves:
        if state is _DONE:
            return []
        speller, members, (index, condition) = self._speller, self._members, state
        if index == len(members.names):
            return self._other_moves(condition)
        name = members.names[index]
        left = members.without(name, condition)
        moves: Moves = [] if left is FALSE else [((), (index + 1, left))]
        for node, left in members.with_name(name, condition) if is_writable(name) else ():
            if (value := speller.value(node)) is not None:
                moves.append(((_key(speller, name), value), (index + 1, left)))
        return moves

    def _other_moves(self, condition: Condition) -> Moves:
        speller, members, parts = self._speller, self._members, condition.conjuncts()
        if not members.others:
            return []
        if any(atom.kind == AT_LEAST and atom.subject > 1 for atom in condition.atoms()):
            self._is_short |= _other_member(speller, members.others, self._names) is not None
        if all(part.kind in (AT_LEAST, AT_MOST) for part in parts):
            least = max((part.subject for part in parts if part.kind == AT_LEAST), default=0)
            most = min((part.subject for part in parts if part.kind == AT_MOST), default=ENDLESS)
            other = _other_member(speller, members.others, self._names) if least <= 1 <= most else None
            return [] if other is None else [(listed(speller, other, 1, most), _DONE)]
        moves: Moves = []
        for keys, node, left in members.with_other(condition):
            if keys not in self._other_keys:
                self._other_keys[keys] = _other_key(speller, keys, self._names)
            if (key := self._other_keys[keys]) is not None and (value := speller.value(node)) is not None:
                moves.append(((key, value), (len(self._names), left)))
        return moves
