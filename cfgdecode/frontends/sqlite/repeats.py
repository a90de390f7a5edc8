"""Finds where a query begins to repeat itself. SQLite would accept it, but a model that repeats seldom stops."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator

from cfgdecode.frontends.sqlite.queries import Query, Reference
from cfgdecode.frontends.sqlite.repairs import AFTER_TABLES, Repair

_MOST_DIGITS = 19  # Of a 64-bit integer.
_LONGEST_ROUND, _ROUNDS = 12, 4  # A loop is 4 rounds in a row of the same 2 to 12 words.


def first_repeat(query: Query) -> Repair | None:
    return min([*_repeated_items(query), *_long_numbers(query), *_loops(query)], key=lambda x: x.last, default=None)


def _repeated_items(query: Query) -> Iterator[Repair]:
    """A repair for each repeated item of a list. It goes back to the word before, so that the list can end there."""
    seen = Counter[Hashable]()
    for reference in query.references():
        word, before = query.words[reference.first], reference.first - 1
        if (item := _item(query, reference)) is not None:
            seen[key := (word.select, word.clause, item)] += 1
            if word.clause == "from" and seen[key] > 2:  # A table may well be joined to itself once.
                yield Repair(before, before, AFTER_TABLES)
            elif word.clause != "from" and seen[key] > 1:
                yield Repair(before, before)


def _item(query: Query, reference: Reference) -> Hashable:
    """A key that equal tables, columns or conditions share, for the one that begins here. None for anything else."""
    (first, last), name = reference, query.full_name(reference)
    word, before, after = query.words[first], query.at(first - 1), query.at(last + 1)
    if word.clause == "from":
        return name if before in ("from", "join", ",") else None
    if word.depth != query.words[word.select].depth:
        return None
    if word.clause in ("select", "group", "order"):
        return name if before in ("select", "distinct", "by", ",") and after in (",", "from") else None
    if word.clause != "where" or before not in ("where", "and"):
        return None
    if after == "=":  # No column equals two values.
        return name, after
    rest = query.words[first : query.count]
    end = next((x for x, each in enumerate(rest) if each.text == "and" and each.depth == word.depth), None)
    return None if end is None else tuple([each.text for each in rest[:end]])


def _long_numbers(query: Query) -> Iterator[Repair]:
    for index, word in enumerate(query.words):
        if word.kind == "number" and len(word.text) > _MOST_DIGITS and word.text.isdigit():
            yield Repair(index - 1, max(index - 2, 0), is_optional=True)


def _loops(query: Query) -> Iterator[Repair]:
    texts = [word.text for word in query.words[: query.count]]
    for size in range(2, _LONGEST_ROUND + 1):
        if texts and texts[-size * _ROUNDS :] == texts[-size:] * _ROUNDS:
            second = len(texts) - size * (_ROUNDS - 1)
            yield Repair(second, second)
