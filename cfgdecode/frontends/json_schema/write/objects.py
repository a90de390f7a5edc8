"""The rules for JSON objects, under each `key_order`."""

from collections.abc import Collection

from cfgdecode import ir
from cfgdecode.frontends.json_schema.sets.conditions import TRUE
from cfgdecode.frontends.json_schema.sets.shapes import ANY_KEY, ANYTHING, ENDLESS, NEVER, Node, Objects
from cfgdecode.frontends.json_schema.write.diagrams import ConditionalMembers
from cfgdecode.frontends.json_schema.write.keys import KeyIndex, named_key, other_key
from cfgdecode.frontends.json_schema.write.members import allowed_extra_keys, slot_flags
from cfgdecode.frontends.json_schema.write.spelling import Speller, Symbols, listed
from cfgdecode.ir import Symbol

_CLOSED = ((ANY_KEY, NEVER),)
_MANY_IN_ORDER = 1000  # With more optional keys than this, they are grouped by a `KeyIndex`.
# A member set costs time that is quadratic in its keys. With more optional keys than this, they share a slot, and the
# core's check for repeated keys keeps them distinct.
_MANY_IN_ANY_ORDER = 256


def spell_object(speller: Speller, objects: Objects) -> list[Symbols]:
    extra_keys = allowed_extra_keys(objects, speller.options.extra_properties)
    is_plain = objects.condition is TRUE and not objects.branch_names
    members = (_PlainMembers if is_plain else ConditionalMembers)(speller, objects, extra_keys)
    body = members.spell(speller.terminal(speller.style.close_object))
    alternatives: list[Symbols] = [(speller.terminal("{}"),)] if members.may_be_empty else []
    if body:
        alternatives.append((speller.with_role(speller.style.open_object, members.opening), *body))
    return alternatives


class _PlainMembers:
    """The members of an object in which no member depends on another."""

    def __init__(self, speller: Speller, objects: Objects, extra_keys: Node) -> None:
        self._speller, self._objects, self._extra_keys = speller, objects, extra_keys
        self.may_be_empty = not objects.required
        self.opening = ir.ANY_END  # The end rule of the opening brace.

    def spell(self, closer: Symbol) -> Symbols:
        """The symbols for one member or more and the closing brace. Empty if the object can have no member."""
        speller, objects = self._speller, self._objects
        algebra, properties, required = speller.algebra, objects.properties, objects.required
        names: Collection[str] = properties
        if objects.declared is not properties or not required.keys() <= properties.keys():
            names = {**objects.declared, **required, **properties}
            wanted = (
                x for x in names if x in objects.declared or x in required or algebra.has_key(self._extra_keys, x)
            )
            properties = {name: algebra.value_of(objects, name) for name in wanted}
        values, spelled, is_free = {}, speller.symbols, not speller.options.excluded
        for name, node in properties.items():
            value = spelled[node] if node in spelled else speller.value(node)
            if value is not None and ((is_free and name.isascii()) or speller.can_write(name)):
                values[name] = value
            elif name in required:
                return ()
        other = self._other_member(names)
        if speller.options.key_order == "declared":
            return self._in_order(values, other, closer)
        return self._in_any_order(values, other, closer)

    def _other_member(self, names: Collection[str]) -> Symbol | None:
        speller, objects, extra_keys = self._speller, self._objects, self._extra_keys
        if extra_keys is NEVER or objects.rules == _CLOSED:
            return None
        alternatives: list[Symbols] = []
        for keys, node in (
            speller.emptiness.other_members(objects, extra_keys) if objects.rules else [(extra_keys, ANYTHING)]
        ):
            if (key := other_key(speller, keys, names)) is not None and (value := speller.value(node)) is not None:
                alternatives.append((key, speller.colon_after_new(), value))
                self.opening = ir.OPENS_FREE_TEXT if keys is ANY_KEY else ir.OPENS_RESTRICTED
        return speller.rule(alternatives) if alternatives else None

    def _in_order(self, values: dict[str, Symbol], other: Symbol | None, closer: Symbol) -> Symbols:
        speller, required = self._speller, self._objects.required
        # What may follow a comma, last symbol first.
        backwards = [] if other is None else [closer, *listed(speller, other, speller.comma, 1, ENDLESS)]
        rule, comma, may_end = speller.builder.rule, speller.comma, True
        if speller.unresolved:
            rule = lambda *alternatives: speller.rule([*alternatives])  # noqa: E731
        index = KeyIndex(speller, values) if len(values) - len(required) > _MANY_IN_ORDER else None
        for name, value in reversed(values.items()):
            needed = name in required
            if not backwards:
                backwards = [closer, value, named_key(speller, name)]
            elif needed and not may_end:
                backwards += comma, value, named_key(speller, name)
            else:
                later = backwards[0] if len(backwards) == 1 else rule(tuple(backwards[::-1]))
                after = (rule((closer,), (comma, later)),) if may_end else (comma, later)
                if needed:
                    backwards = [after[0], value, named_key(speller, name)]
                elif index:
                    backwards = [index.either(name, (value, *after), later)]
                else:
                    backwards = [rule((named_key(speller, name), value, *after), (later,))]
            may_end = may_end and not needed
        return tuple(backwards[::-1])

    def _in_any_order(self, values: dict[str, Symbol], other: Symbol | None, closer: Symbol) -> Symbols:
        speller, names = self._speller, list(values)
        flags = slot_flags(self._objects, names, speller.options.key_order)
        fixed = next((index for index, each in enumerate(flags) if not each & ir.BARRIER), len(flags))
        # At most one member is free to move, so there is only one order.
        if len(names) - fixed + (other is not None) < 2:
            return self._in_order(values, other, closer)
        if flags.count(0) > _MANY_IN_ANY_ORDER:
            flags, members = self._with_optional_ones_pooled(values, names[fixed:], flags[fixed:])
        else:
            flags, members = flags[fixed:], [(named_key(speller, name), values[name]) for name in names[fixed:]]
        if other is not None:
            flags.append(ir.REPEATS)
            members.append((other,))
        rest = speller.builder.special(
            ir.MemberSet(tuple(flags), is_begun=fixed > 0), (*members, (speller.comma,), (closer,))
        )
        if speller.unresolved:
            needed = [member for member, each in zip(members, flags, strict=True) if each & ir.REQUIRED]
            if not all(map(speller.unresolved.isdisjoint, needed if needed or fixed else members)):
                speller.unresolved.add(rest)
        first = [x for name in names[:fixed] for x in (speller.comma, named_key(speller, name), values[name])]
        return (*first[1:], rest)

    def _with_optional_ones_pooled(
        self, values: dict[str, Symbol], names: list[str], flags: list[int]
    ) -> tuple[list[int], list[Symbols]]:
        """The optional keys between two barriers share one slot."""
        index, self.opening = KeyIndex(self._speller, names), ir.OPENS_RESTRICTED
        slots: list[tuple[int, Symbols]] = []
        pool: dict[str, Symbol] = {}
        for name, each in zip(names, flags, strict=True):
            if each & ir.BARRIER and pool:
                slots.append((ir.REPEATS, (index.any_new(pool),)))
                pool = {}
            if each:
                slots.append((each, (named_key(self._speller, name), values[name])))
            else:
                pool[name] = values[name]
        if pool:
            slots.append((ir.REPEATS, (index.any_new(pool),)))
        return [each for each, _ in slots], [member for _, member in slots]
