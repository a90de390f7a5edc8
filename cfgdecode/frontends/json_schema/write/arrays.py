"""How arrays are written."""

from cfgdecode import ir
from cfgdecode.errors import LimitExceeded
from cfgdecode.frontends.json_schema.faults import unenforceable
from cfgdecode.frontends.json_schema.sets.scalars import is_writable
from cfgdecode.frontends.json_schema.sets.shapes import ENDLESS, Arrays, Constants
from cfgdecode.frontends.json_schema.write import punctuation
from cfgdecode.frontends.json_schema.write.items import Items, Progress
from cfgdecode.frontends.json_schema.write.spelling import Moves, Speller, Symbols
from cfgdecode.ir import Symbol

MAX_DISTINCT_SEARCH = 20_000  # For each value that may come next, the core looks for enough others to follow it.


def spell_array(speller: Speller, arrays: Arrays) -> list[Symbols]:
    closer = speller.terminal(speller.style.close_array)
    if arrays.tallies or arrays.repeating or (arrays.unique and arrays.most > 1):
        body, may_be_empty = _counted_items(speller, arrays, closer)
    else:
        body, may_be_empty = _plain_items(speller, arrays, closer), not arrays.least
    alternatives: list[Symbols] = [(speller.terminal("[]"),)] if may_be_empty else []
    if body:
        alternatives.append((speller.terminal(speller.style.open_array), *body))
    return alternatives


def listed(speller: Speller, element: Symbol, least: int, most: int) -> Symbols:
    """From `least`, at least 1, to `most` elements with commas between them."""
    builder, comma = speller.builder, speller.comma
    if most == 1:
        return (element,)
    if least > 1 or most < ENDLESS:
        further = builder.rule((comma, element))
        return element, builder.repeat(further, least - 1, None if most >= ENDLESS - 1 else most - 1)
    rule = builder.declare()
    if element in speller.doubtful:
        speller.doubtful.add(rule)
    return (builder.define(rule, [(element,), (rule, comma, element)]),)


def _plain_items(speller: Speller, arrays: Arrays, closer: Symbol) -> Symbols:
    """One item or more, and the closing bracket. Empty if there can be none."""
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
        tail = (*listed(speller, rest, max(arrays.least - size, 1), _fewer(arrays.most, size)), closer)
    elif arrays.least > size:
        return ()
    if not prefix:
        return tail
    comma = speller.comma
    while len(prefix) >= max(arrays.least, 1):
        tail = prefix.pop(), speller.rule([(closer,), (comma, *tail)]) if tail else closer
    return (*(symbol for item in prefix for symbol in (item, comma)), *tail)


def _fewer(most: int, by: int) -> int:
    return most if most == ENDLESS else most - by


def _counted_items(speller: Speller, arrays: Arrays, closer: Symbol) -> tuple[Symbols, bool]:
    items = Items(speller.emptiness, arrays)
    if arrays.unique and not arrays.prefix and not arrays.tallies:
        points = [speller.algebra.shapes(node)[0] for node in items.points(arrays.rest).values()]
        if arrays.least > len(points):
            return (), False
        scalars = [value for point in points if isinstance(point, Constants) for value in point.values.values()]
        if len(scalars) == len(points) > 4:
            texts = list(filter(is_writable, map(punctuation.constant, scalars)))
            return _distinct_scalars(speller, arrays, texts), not arrays.least

    def moves(progress: Progress) -> Moves:
        steps = ((speller.value(node), after) for node, after in items.with_item(progress))
        return [((symbol,), after) for symbol, after in steps if symbol is not None]

    body, may_be_empty = speller.automaton(items.start, moves, items.can_end, closer)
    return () if body is None else (body,), may_be_empty


def _distinct_scalars(speller: Speller, arrays: Arrays, texts: list[str]) -> Symbols:
    """One terminal, whose states are made on demand. As rules it would take one for each subset of the values."""
    if len(texts) < max(arrays.least, 1):
        return ()
    if arrays.least > 2 and arrays.least * sum(map(len, texts)) > MAX_DISTINCT_SEARCH:
        why = f"minItems times the characters of all the values is past the limit of {MAX_DISTINCT_SEARCH:,}"
        raise unenforceable(arrays.unique, "uniqueItems", why, LimitExceeded)
    style, item = speller.style, ir.alt(*texts)
    further = ir.repeat(ir.seq(style.comma, item), max(arrays.least - 1, 0), min(arrays.most, len(texts)) - 1)
    # Past the comma that ends an item, the rest of the gap need not be looked at closely.
    gap = ir.repeat(ir.chars([(9, 10), (32, 32)]))
    skipped = ir.repeat(ir.seq(item, ",", gap))
    end = ir.seq(ir.chars([(9, 10), (32, 32), (44, 44), (93, 93)]), ir.ANY_TEXT)
    twice = ir.seq(skipped, ir.alt(*(ir.seq(text, ",", gap, skipped, text, end) for text in texts)))
    return (speller.terminal(ir.without(ir.seq(item, further, style.close_array), twice)),)
