"""Finds the fault of a query, finished or not."""

from __future__ import annotations

from itertools import pairwise

from cfgdecode.errors import CheckFailed
from cfgdecode.frontends.checks import Fault, Span, Suggestions
from cfgdecode.frontends.sqlite.queries import NO_COLUMN, NO_FUNCTION, NO_TABLE, Query, Reference
from cfgdecode.frontends.sqlite.repairs import Repair, Repairs
from cfgdecode.frontends.sqlite.repeats import first_repeat
from cfgdecode.frontends.sqlite.words import Word

# No name can be spelled like these keywords, so they can be judged before the next word is seen.
_KEYWORDS = frozenset(["where", "group", "order", "limit", "union", "intersect", "except", "join", "on", "and", "or"])


def fault_of_whole(query: Query) -> Fault | None:
    if (error := query.error()) is None:
        return None
    if culprit := query.culprit(error):
        return _fault(query, error, *Repairs(query, culprit[1], is_finished=True).of(culprit[0]))
    return _fault(query, error, _shortest_start_with(query, error))


def count_known_words(words: list[Word], length: int) -> int:
    """How many words can be judged.

    The last word may grow, and only what follows a name shows whether it is a qualifier, a function or a column.
    """
    is_open = words and words[-1].kind != "sign" and (words[-1].end == length or words[-1].text not in _KEYWORDS)
    return len(words) - bool(is_open)


def fault_of_start(query: Query, first_new: int, count: int, *, may_guess: bool) -> Fault | None:
    """A fault in the first `count` words of an unfinished query. Without `may_guess`, only if no ending could mend it.

    The words before `first_new` have been looked at before.
    """
    query.count, words = count, query.words[:count]
    # The results of a SELECT cannot be judged until all of its tables are known.
    waiting = [x for x, word in enumerate(words) if word.text == "select" and query.end_of_from(x) is None]
    if may_guess and (fault := _made_up_column(query, first_new, waiting)):
        return fault
    for select in waiting:
        if (end := next((x for x, word in enumerate(words) if (word.select, word.clause) == (select, "from")), 0)) == 0:
            return None
        query.leave_out_results(select, end)
    if (error := query.cut_to(count)) is None:
        return None
    if (culprit := query.culprit(error)) and _is_decided(query, *culprit, may_guess=may_guess):
        return _fault(query, error, *Repairs(query, culprit[1], is_finished=False).of(culprit[0]))
    if may_guess and error.startswith("misuse of") and words[-1].clause == "where":
        return _fault(query, error, _shortest_start_with(query, error))
    return None


def fault_of_repeat(query: Query, count: int) -> Fault | None:
    query.count = count
    repeat = first_repeat(query)
    return repeat and _fault(query, "the query repeats itself", repeat)


def _made_up_column(query: Query, first_new: int, selects: list[int]) -> Fault | None:
    for reference in query.references():
        word = query.words[reference.last]
        if reference.last >= first_new and word.clause == "select" and word.select in selects:
            repairs = Repairs(query, reference, is_finished=False)
            if repairs.is_made_up() and query.would_be_column(reference):
                return _fault(query, f"{NO_COLUMN}: {query.full_name(reference)}", *repairs.of(NO_COLUMN))
    return None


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
    suggestions = Suggestions(words[repair.first].start, tuple(repair.suggestions)) if repair.suggestions else None
    # Where a separator comes before the word, the model may also end its list there.
    kept = repair.first - (repair.is_optional and query.at(repair.first - 1) in (",", "and", "or"))
    instead = _fault(query, error, *others) if others else None
    return Fault(CheckFailed(error, at=end), end, False, suggestions, gaps, caseless, None, words[kept].start, instead)


def _meaningless(words: list[Word]) -> tuple[tuple[Span, ...], tuple[Span, ...]]:
    """The `gaps` and `caseless` of a `Fault`.

    One character of the whitespace that ends a word is needed, so is no gap.
    """
    gaps, caseless = [(0, words[0].start)], [(each.start, each.end) for each in words if each.kind == "name"]
    for before, word in pairwise(words):
        if before.kind == "sign":
            gaps.append((before.end, word.start))
        elif before.end < word.start:
            gaps.append((before.end + 1, word.start))
            caseless.append((before.end, before.end + 1))
    return tuple(gaps), tuple(caseless)
