"""The rules for JSON arrays: their items, their length, `contains` and `uniqueItems`."""

from functools import partial
from typing import NamedTuple

from cfgdecode import ir
from cfgdecode.frontends.json_schema.sets.shapes import ENDLESS, Arrays, Node, Strings
from cfgdecode.frontends.json_schema.write.examples import distinct_values, spare_values, with_examples
from cfgdecode.frontends.json_schema.write.items import Items, Progress
from cfgdecode.frontends.json_schema.write.spelling import Moves, Speller, Symbols, listed
from cfgdecode.ir import Symbol


class _Delimiters(NamedTuple):
    comma: Symbol
    closer: Symbol


def spell_array(speller: Speller, arrays: Arrays) -> list[Symbols]:
    style, is_unique = speller.style, arrays.unique is not None and arrays.most > 1
    role, opening = (ir.AFTER_NEW, _opening(speller, arrays)) if is_unique else (ir.ANY_END, ir.ANY_END)
    delimiters = _Delimiters(speller.with_role(style.comma, role), speller.with_role(style.close_array, role))
    if arrays.contains or arrays.repeating or (is_unique and arrays.least > 1 and arrays.prefix):
        body, may_be_empty = _counted_items(speller, arrays, delimiters)
    elif is_unique and arrays.least > 1:
        body, may_be_empty = _distinct_items(speller, arrays, delimiters), False
    else:
        body, may_be_empty = _plain_items(speller, arrays, delimiters), not arrays.least
    alternatives: list[Symbols] = [(speller.terminal("[]"),)] if may_be_empty else []
    if body:
        alternatives.append((speller.with_role(style.open_array, opening), *body))
    return alternatives


def _opening(speller: Speller, arrays: Arrays) -> int:
    shapes = speller.algebra.shapes(arrays.rest) if not arrays.prefix and not arrays.contains else []
    text = shapes[0] if len(shapes) == 1 else None
    is_free_text = isinstance(text, Strings) and text.most == ENDLESS and not text.matched and not text.unmatched
    return ir.OPENS_FREE_TEXT if is_free_text else ir.OPENS_RESTRICTED


def _plain_items(speller: Speller, arrays: Arrays, delimiters: _Delimiters) -> Symbols:
    """The symbols for one item or more and the closing bracket. Empty if the array can have no item."""
    comma, closer = delimiters
    prefix: list[Symbol] = []
    rest = None
    for node in arrays.prefix[: arrays.most]:
        if (symbol := speller.value(node)) is None:
            break
        prefix.append(symbol)
    else:
        rest = speller.value(arrays.rest) if arrays.most > len(prefix) else None
    size = len(prefix)
    tail: Symbols = ()
    if rest is not None:
        tail = (*listed(speller, rest, comma, max(arrays.least - size, 1), _fewer(arrays.most, size)), closer)
    elif arrays.least > size:
        return ()
    if not prefix:
        return tail
    while len(prefix) >= max(arrays.least, 1):
        tail = prefix.pop(), speller.rule([(closer,), (comma, *tail)]) if tail else closer
    return (*(symbol for item in prefix for symbol in (item, comma)), *tail)


def _fewer(most: int, by: int) -> int:
    return most if most == ENDLESS else most - by


def _examples(speller: Speller, arrays: Arrays, node: Node, count: int) -> list[str]:
    return distinct_values(speller, node, count, arrays.unique or {}, "uniqueItems")


def _distinct_items(speller: Speller, arrays: Arrays, delimiters: _Delimiters) -> Symbols:
    """The symbols for a `uniqueItems` array that needs two items or more, all from one set."""
    builder, (comma, closer) = speller.builder, delimiters
    item, spare_examples = speller.value(arrays.rest), spare_values(speller, arrays.rest, arrays.least)
    examples = _examples(speller, arrays, arrays.rest, arrays.least + spare_examples)
    if item is None or len(examples) < arrays.least:
        return ()
    needed = builder.rule((comma, with_examples(speller, item, examples, arrays.least)))
    symbols = [item, builder.repeat(needed, arrays.least - 1, arrays.least - 1)]
    if arrays.most > arrays.least:
        spare = None if arrays.most >= ENDLESS - 1 else arrays.most - arrays.least
        symbols.append(builder.repeat(builder.rule((comma, item)), 0, spare))
    return (*symbols, closer)


def _counted_items(speller: Speller, arrays: Arrays, delimiters: _Delimiters) -> tuple[Symbols, bool]:
    items = Items(speller.emptiness, arrays, partial(_examples, speller, arrays))

    def moves(progress: Progress) -> Moves:
        found: Moves = []
        for node, examples, after in items.with_item(progress):
            if (symbol := speller.value(node)) is not None:
                found.append(((with_examples(speller, symbol, examples) if examples else symbol,), after))
        return found

    body, may_be_empty = speller.automaton(items.start, moves, items.can_end, *delimiters)
    return () if body is None else (body,), may_be_empty
