"""Decides where a query with a wrong name is to be changed, and which words are suggested there.

A small model that is only forbidden one name turns to aliases and subqueries, and makes the same mistake there. So it
is sent back to one place, and chooses among the words that would mend the fault.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from cfgdecode.frontends.sqlite.names import spellings
from cfgdecode.frontends.sqlite.queries import AMBIGUOUS, NO_FUNCTION, NO_TABLE, Query, Reference
from cfgdecode.frontends.sqlite.schema import Table
from cfgdecode.frontends.sqlite.words import OF_JOINS, folded

AFTER_TABLES = "where", "group", "order", "limit", ";", ")"
_AGGREGATES = "count(", "sum(", "avg(", "min(", "max("
_MOST_TABLES_JOINED = 3  # No join is suggested that would make more tables than this.


class Repair(NamedTuple):
    """One way to mend a query. The numbers are indices of words."""

    last: int  # Each query that is the same up to here is ruled out.
    first: int  # The model goes back to here.
    suggestions: Sequence[str] = ()  # If there are any, only these words may stand at `first`.
    is_optional: bool = False  # Whether the item that begins there may be left out of its list.


class Repairs:
    """Finds the repairs for a reference that SQLite has refused."""

    def __init__(self, query: Query, reference: Reference, *, is_finished: bool) -> None:
        self._query, self._reference, self._word = query, reference, query.words[reference.first]
        self._name, self._qualifier = query.name(reference), query.qualifier(reference)
        self._tables = {folded(table.name): table for table in query.compiler.tables}
        self._owners = [name for name, table in self._tables.items() if self._name in _columns(table)]
        self._sources = query.sources(self._word.select)
        self._end_of_from = query.end_of_from(self._word.select)
        self._has_scope = is_finished or self._end_of_from is not None or self._word.clause != "select"

    def is_made_up(self) -> bool:
        """Whether only a subquery or an alias that is still to come could give a column a meaning."""
        if self._name in ("rowid", "oid", "_rowid_"):
            return False
        if self._qualifier in self._tables:
            return self._qualifier not in self._owners
        has_own_names = self._query.at(0) == "with" or self._name in self._query.aliases()
        return not self._owners and not has_own_names

    def of(self, kind: str) -> list[Repair]:
        """The repairs for a kind of error, the best first."""
        first, last = self._reference
        if kind == NO_TABLE:
            return [Repair(last, first, self._other_tables()), Repair(last, first, spellings(self._tables))]
        if kind == NO_FUNCTION:
            functions = [f"{name}(" for name in self._query.compiler.functions]
            return [Repair(last + 1, first, [*functions, "null", *spellings(self._candidates())], is_optional=True)]
        if not self._has_scope:
            return [self._before_from()]
        if kind == AMBIGUOUS:
            repairs = [self._other_qualifier(), self._twin()]
        else:
            repairs = [self._other_qualifier(), self._similar_column(), self._other_table(), self._join()]
        return [each for each in [*repairs, self._other_column()] if each]

    # A wrong table

    def _other_tables(self) -> list[str]:
        query = self._query
        if self._word.clause != "from":  # As in t.*
            return spellings([alias for _, alias in self._sources])
        joined = [query.name(each) for each, _ in self._sources if each != self._reference]
        unused = [name for name in self._tables if name not in joined] or list(self._tables)
        wanted = self._columns_used() - {column for name in joined for column in _columns(self._tables.get(name))}
        most = max(len(wanted & _columns(self._tables[name])) for name in unused)
        best = [name for name in unused if len(wanted & _columns(self._tables[name])) == most]
        return spellings(best + [word.name for word in query.words if word.clause == "with" and word.name][1:])

    def _columns_used(self) -> set[str]:
        """The real columns that this SELECT uses."""
        query, real = self._query, {column for table in self._tables.values() for column in _columns(table)}
        own = [x for x in query.references() if query.words[x.first].select == self._word.select]
        own = [x for x in own if query.words[x.first].clause != "from" and query.at(x.first - 1) != "as"]
        return {query.name(each) for each in own if query.at(each.last + 1) != "("} & real

    # A wrong column. The ways to mend it come in the order in which they are tried.

    def _before_from(self) -> Repair:
        """The repair for a column before FROM, when no table is in scope yet."""
        first, last = self._reference
        if self._qualifier in self._tables:
            own = _qualified([self._qualifier], _columns(self._tables[self._qualifier]))
            return Repair(last, first, own + _qualified(self._owners, [self._name]), is_optional=True)
        columns = {column for table in self._tables.values() for column in _columns(table)}
        similar = [each for each in columns if _is_similar(self._name, each)]
        suggestions = spellings(similar or columns) + list(_AGGREGATES) * (first == last and not similar)
        return Repair(last, last, suggestions, is_optional=True)

    def _other_qualifier(self) -> Repair | None:
        """The repair if the column exists, but its qualifier is wrong or missing."""
        names = [name for name in self._names_in_from() if self._query.fits(self._reference, name, self._name)]
        return Repair(self._reference.last, self._reference.first, _qualified(names, [self._name])) if names else None

    def _twin(self) -> Repair | None:
        """The repair if two tables go by one name."""
        names = [name for _, name in self._sources]
        if (index := next((x for x, name in enumerate(names) if name in names[:x]), None)) is None:
            return None
        twin = self._sources[index][0]
        if self._query.name(twin) != names[index]:  # It needs another alias.
            alias = twin.last + 1 + (self._query.at(twin.last + 1) == "as")
            return Repair(alias, alias)
        start = twin.first - 1
        while self._query.at(start - 1) in OF_JOINS:
            start -= 1
        return Repair(twin.last, start, AFTER_TABLES)

    def _similar_column(self) -> Repair | None:
        """Suggests columns with a similar name, such as order_id for id."""
        return self._among([each for each in self._candidates() if _is_similar(self._name, each)])

    def _other_table(self) -> Repair | None:
        """Suggests a table that has all the columns of the SELECT."""
        if len(self._sources) != 1 or self._word.clause == "on":
            return None
        (table, _), used = self._sources[0], self._columns_used()
        if self._query.name(table) in map(self._query.qualifier, self._query.references()):
            return None
        names = [name for name in self._owners if used <= _columns(self._tables[name])]
        return Repair(table.last, table.first, spellings(names)) if names else None

    def _join(self) -> Repair | None:
        """Suggests a join along a foreign key, with a table that has the column."""
        end = self._end_of_from
        if end is None or self._word.clause == "on" or len(self._sources) >= _MOST_TABLES_JOINED:
            return None
        joined = {self._query.name(each): alias for each, alias in self._sources}
        suggestions = [
            f"join {_written(owner)}{f' {_written(own)}' * (own != owner)} on "
            f"{_written(alias)}.{_written(left)} = {_written(own)}.{_written(right)}"
            for owner in self._owners
            for own in [self._qualifier or owner]
            for name, alias in joined.items()
            if owner not in joined and own not in joined.values() and name in self._tables
            for left, right in _links(self._tables[name], self._tables[owner])
        ]
        return Repair(end, end, suggestions) if suggestions else None

    def _other_column(self) -> Repair:
        first, last = self._reference
        if self._qualifier is not None and (repair := self._among(self._candidates())):
            return repair
        columns = [each for each in self._candidates() if self._query.fits(self._reference, each)]
        qualifiers = [f"{each}." for each in spellings([alias for _, alias in self._sources])]
        suggestions = [
            *spellings(columns),
            *qualifiers,
            *_AGGREGATES * (self._word.clause not in ("where", "on", "group")),
        ]
        suggestions += ["'"] * (self._query.at(first - 1) in ("=", "!=", "like") and self._word.clause != "on")
        return Repair(last, first, suggestions, is_optional=True)

    def _among(self, columns: list[str]) -> Repair | None:
        """Suggests those of `columns` that are in scope under the same qualifier."""
        own = [] if self._qualifier is None else [self._qualifier]
        fitting = [each for each in columns if self._query.fits(self._reference, *own, each)]
        suggestions = _qualified(own, fitting) if own else spellings(fitting)
        return (
            Repair(self._reference.last, self._reference.first, suggestions, is_optional=True) if suggestions else None
        )

    def _names_in_from(self) -> list[str]:
        words = self._query.words[: self._query.count]
        return list(dict.fromkeys([word.name for word in words if word.clause == "from" and word.name]))

    def _candidates(self) -> list[str]:
        """The columns of the tables that the query names, and what it has defined itself."""
        columns = [column for name in self._names_in_from() for column in sorted(_columns(self._tables.get(name)))]
        return list(dict.fromkeys(columns + self._query.aliases()))


def _columns(table: Table | None) -> set[str]:
    return {folded(column.name) for column in table.columns} if table else set()


def _qualified(qualifiers: Iterable[str], columns: Iterable[str]) -> list[str]:
    return [f"{left}.{right}" for left in spellings(qualifiers) for right in spellings(columns)]


def _is_similar(name: str, other: str) -> bool:
    parts, others = set(name.split("_")), set(other.split("_"))
    return name != other and (parts <= others or others <= parts)


def _links(left: Table, right: Table) -> Iterator[tuple[str, str]]:
    """The pairs of columns that a foreign key joins."""
    for child, parent in (left, right), (right, left):
        for column in child.columns:
            if column.references and column.references[1] and folded(column.references[0]) == folded(parent.name):
                pair = column.name, column.references[1]
                yield pair if child is left else (pair[1], pair[0])


def _written(name: str) -> str:
    return spellings([name])[-1]
