"""Values of a node that all differ. They show that an object or an array can be filled without a repeat, and give the
token budget something to fill it with."""

import json
from collections.abc import Container

from cfgdecode import ir
from cfgdecode.errors import LimitExceeded
from cfgdecode.frontends import languages
from cfgdecode.frontends.json_schema.faults import unenforceable
from cfgdecode.frontends.json_schema.sets.shapes import ENDLESS, Node, Raw
from cfgdecode.frontends.json_schema.write.spelling import Speller, listed
from cfgdecode.ir import Symbol

MAX_EXAMPLES = 1024
_STEPS_PER_SEARCH = 100


def distinct_values(speller: Speller, node: Node, count: int, holder: Raw, keyword: str) -> list[str]:
    """`count` texts, or one for each value if there are fewer. An error blames the `keyword` of `holder`."""
    searches = speller.searches
    if node in searches.exhausted or len(searches.found.get(node, ())) >= count:
        return searches.found[node][:count]
    if node in searches.under_way:  # The values that do not hold such a container are often enough.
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
    """The one that asks for keys. The other does so where it must fail."""
    return "minProperties" if "minProperties" in holder else "maxProperties"


def distinct_keys(speller: Speller, holder: Raw, keys: Node, names: Container[str], count: int) -> list[str]:
    """As `distinct_values`, without `names`."""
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
    array = speller.builder.rule((speller.with_role("[", ir.OPENS_TIGHT), *items, speller.with_role("]", ir.AFTER_NEW)))
    return languages.byte_engine().bind(speller, speller.program(array)).distinct_items(count)


def with_examples(speller: Speller, symbol: Symbol, texts: list[str]) -> Symbol:
    """The same texts as `symbol`, for a place that must be filled."""
    key = symbol, tuple(texts)
    if key not in speller.exemplified:
        speller.exemplified[key] = speller.builder.special(ir.Examples(key[1]), [(symbol,)])
    return speller.exemplified[key]
