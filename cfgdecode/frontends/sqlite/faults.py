"""Finds the fault of a query, finished or not."""

from __future__ import annotations

from itertools import pairwise

from cfgdecode.errors import CheckFailed
from cfgdecode.frontends.checks import Fault, Offers, Span
from cfgdecode.frontends.sqlite.queries import NO_FUNCTION, NO_TABLE, Query, Reference
from cfgdecode.frontends.sqlite.repairs import Repair, Repairs
from cfgdecode.frontends.sqlite.repeats import first_repeat
from cfgdecode.frontends.sqlite.words import Word

# No name can be spelled like these, so it need not be seen what follows them.
_KEYWORDS = frozenset(["where", "group", "order", "limit", "union", "intersect", "except", "join", "on", "and", "or"])


def fault_of_whole(query: Query) -> Fault | None:
    if (error := query.error()) is None:
        return None
    if culprit := query.culprit(error):
        return _fault(query, error, *Repairs(query, culprit[1], is_finished=True).of(culprit[0]))
    return _fault(query, error, _shortest_start_with(query, error))


def fault_of_start(query: Query, length: int, *, may_guess: bool) -> Fault | None:
    """For an unfinished query of `length` characters. Without `may_guess`, only what no ending could mend is found."""
    words = query.words
    # The last word may grow, and only what follows a name shows whether it is a qualifier, a function or a column.
    is_open = words and words[-1].kind != "sign" and (words[-1].end == length or words[-1].text not in _KEYWORDS)
    error = query.cut_to(len(words) - bool(is_open))
    while error and (culprit := query.culprit(error)):
        kind, reference = culprit
        repairs = Repairs(query, reference, is_finished=False)
        if _is_decided(query, kind, reference, may_guess=may_guess) or (may_guess and repairs.is_made_up(kind)):
            return _fault(query, error, *repairs.of(kind))
        if kind in (NO_TABLE, NO_FUNCTION):
            return None
        query.leave_out(reference)  # It may yet be defined, and must not hide a later fault.
        error = query.error()
    if not may_guess:
        return None
    if error and error.startswith("misuse of") and words[query.count - 1].clause == "where":
        return _fault(query, error, _shortest_start_with(query, error))
    repeat = first_repeat(query)
    return repeat and _fault(query, "the query repeats itself", repeat)


def _is_decided(query: Query, kind: str, reference: Reference, *, may_guess: bool) -> bool:
    word = query.words[reference.first]
    # A subquery may use what is defined further on, and one that nothing uses is not compiled at all.
    if not may_guess and query.words[word.select].depth:
        return False
    if kind in (NO_TABLE, NO_FUNCTION):
        return kind == NO_FUNCTION or word.clause == "from"
    # SQLite lets ON name a table that is joined later, which hardly anyone does.
    return query.end_of_from(word.select) is not None or (may_guess and word.clause == "on")


def _shortest_start_with(query: Query, error: str) -> Repair | None:
    last = next((index for index in range(query.count) if query.cut_to(index + 1) == error), None)
    return None if last is None else Repair(last, max(last - 1, 0))


def _fault(query: Query, error: str, repair: Repair | None, *others: Repair) -> Fault:
    words = query.words
    gaps, caseless = _meaningless(words)
    if repair is None:
        return Fault(CheckFailed(error), None, True, None, gaps, caseless)
    end = words[repair.last].end
    offers = Offers(words[repair.first].start, tuple(repair.offers)) if repair.offers else None
    # Where a separator comes before the word, the model may also end its list there.
    kept = repair.first - (repair.is_optional and query.at(repair.first - 1) in (",", "and", "or"))
    instead = _fault(query, error, *others) if others else None
    return Fault(CheckFailed(error, at=end), end, False, offers, gaps, caseless, None, words[kept].start, instead)


def _meaningless(words: list[Word]) -> tuple[tuple[Span, ...], tuple[Span, ...]]:
    """The gaps and the caseless spans of a `Fault`. Of the whitespace that ends a word, one character is needed."""
    gaps, caseless = [(0, words[0].start)], [(each.start, each.end) for each in words if each.kind == "name"]
    for before, word in pairwise(words):
        if before.kind == "sign":
            gaps.append((before.end, word.start))
        elif before.end < word.start:
            gaps.append((before.end + 1, word.start))
            caseless.append((before.end, before.end + 1))
    return tuple(gaps), tuple(caseless)
