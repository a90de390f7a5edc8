"""Finds distinct example values of a node.

They prove that an object or an array can be filled without a repeat, and give the token budget something to fill it
with.
"""

import json
from collections.abc import Container
from json.encoder import encode_basestring

from cfgdecode import ir
from cfgdecode.errors import LimitExceeded
from cfgdecode.frontends import languages
from cfgdecode.frontends.json_schema.faults import unenforceable
from cfgdecode.frontends.json_schema.sets.scalars import sole_program
from cfgdecode.frontends.json_schema.sets.shapes import ENDLESS, STRING, Constants, Node, Raw, Strings
from cfgdecode.frontends.json_schema.write.spelling import Speller, listed
from cfgdecode.ir import Symbol

MAX_EXAMPLES = 1024
_STEPS_PER_SEARCH = 100
_MOST_COMPARED = 256
_SPARE_STRINGS_PER_ITEM = 5


def distinct_values(speller: Speller, node: Node, count: int, holder: Raw, keyword: str) -> list[str]:
    """`count` distinct values as JSON texts, or all values if there are fewer. An error blames `holder[keyword]`."""
    searches = speller.searches
    if node in searches.exhausted or len(searches.found.get(node, ())) >= count:
        return searches.found[node][:count]
    shapes = speller.algebra.sure_shapes(node)
    if len(shapes) == 1 and isinstance(shapes[0], Constants) and shapes[0].kind == STRING and count <= MAX_EXAMPLES:
        return sorted(map(encode_basestring, filter(speller.can_write, shapes[0].values)), key=len)[:count]
    if node in searches.under_way:  # The node is recursive. The values that do not nest it again are often enough.
        searches.cut_short += 1
        return []
    cut_short = searches.cut_short
    speller.algebra.spend(_STEPS_PER_SEARCH + min(count, MAX_EXAMPLES))
    searches.under_way.add(node)
    texts = _search(speller.compact_copy(), node, min(count, MAX_EXAMPLES + 1))
    searches.under_way.remove(node)
    if len(texts) > MAX_EXAMPLES:
        why = f"it asks for {count:,} values that differ, which is past the limit of {MAX_EXAMPLES:,}"
        raise unenforceable(holder, keyword, why, LimitExceeded)
    if len(texts) == count or searches.cut_short == cut_short:
        searches.found[node] = texts
        if len(texts) < count:
            searches.exhausted.add(node)
    elif not searches.under_way:
        raise unenforceable(holder, keyword, f"no {count} values that differ are known without this very container")
    return texts


def count_keyword(holder: Raw) -> str:
    """The keyword to blame when keys are needed: `minProperties`, or else a negated `maxProperties`."""
    return "minProperties" if "minProperties" in holder else "maxProperties"


def distinct_keys(speller: Speller, holder: Raw, keys: Node, names: Container[str], count: int) -> list[str]:
    """As `distinct_values`, but leaves out the keys in `names`."""
    asked = count
    while True:
        texts = distinct_values(speller, keys, asked, holder, count_keyword(holder))
        kept = [text for text in texts if json.loads(text) not in names]
        if len(kept) >= count or len(texts) < asked:
            return kept[:count]
        asked += len(texts) - len(kept)


def _search(speller: Speller, node: Node, count: int) -> list[str]:
    item = speller.root(node)
    if item is None:
        return []
    items = listed(speller, item, speller.with_role(",", ir.AFTER_NEW), 1, ENDLESS)
    array = speller.builder.rule(
        (speller.with_role("[", ir.OPENS_RESTRICTED), *items, speller.with_role("]", ir.AFTER_NEW))
    )
    return languages.byte_engine().bind(speller, speller.program(array)).distinct_items(count)


def spare_values(speller: Speller, node: Node, count: int) -> int:
    """How many scalars to look for beyond `count`, since the first that are found need not take the fewest tokens."""
    shapes = speller.algebra.shapes(node)
    if all(isinstance(shape, Constants) for shape in shapes):
        return max(_MOST_COMPARED - count, 0)
    if all(isinstance(shape, Strings) and not sole_program(shape) for shape in shapes):
        return max(min(_SPARE_STRINGS_PER_ITEM * count, _MOST_COMPARED - count), 0)
    return 0


def with_examples(speller: Speller, symbol: Symbol, texts: list[str], needed: int | None = None) -> Symbol:
    """`symbol` with example texts for the token budget, for a place that must be filled.

    `needed` says how many of the examples that place may use up. By default it is all of them.
    """
    key = symbol, ir.Examples(tuple(texts), spare=len(texts) - (needed or len(texts)))
    if key not in speller.example_symbols:
        speller.example_symbols[key] = speller.builder.special(key[1], [(symbol,)])
    return speller.example_symbols[key]
