"""The check of `Grammar.from_sqlite`: a query passes if SQLite compiles it for the database."""

from __future__ import annotations

from typing import Any

from cfgdecode.frontends.checks import Check, Fault, Part, Watcher, check_state
from cfgdecode.frontends.sqlite.compiler import Compiler
from cfgdecode.frontends.sqlite.faults import count_known_words, fault_of_repeat, fault_of_start, fault_of_whole
from cfgdecode.frontends.sqlite.names import ADVICE, description
from cfgdecode.frontends.sqlite.queries import Query
from cfgdecode.frontends.sqlite.schema import Schema


class QueryCheck(Check):
    """Passes the queries that SQLite compiles. `bare` has the names that need no quotes."""

    def __init__(self, schema: Schema, bare: frozenset[str]) -> None:
        self._schema, self._bare, self._compiler = schema, bare, Compiler(schema)
        self._description = description(self._compiler.tables, bare)

    def __reduce__(self) -> tuple[Any, ...]:
        return QueryCheck, (self._schema, self._bare)

    def fault_in(self, text: str) -> Fault | None:
        return _of_part(self, fault_of_whole(Query(text, self._compiler)))

    def watcher(self, *, has_failed: bool) -> Watcher:
        return _QueryWatcher(self, self._compiler, may_guess=has_failed)

    def descriptions(self) -> list[tuple[str, list[str]]]:
        return [self._description, (ADVICE, [ADVICE])]


class _QueryWatcher(Watcher):
    def __init__(self, check: QueryCheck, compiler: Compiler, *, may_guess: bool) -> None:
        self._check, self._compiler, self._may_guess = check, compiler, may_guess
        self._count = 0  # How many words have been looked at.

    def look(self, text: str) -> Fault | None:
        query, before = Query(text, self._compiler), self._count
        self._count = count_known_words(query.words, len(text))
        fault = None
        if self._count > before:
            fault = fault_of_start(query, before, self._count, may_guess=self._may_guess)
        with check_state() as current:
            # A repeat is valid SQL, and may be meant. So it is looked for only once the model has failed to stop.
            return _of_part(
                self._check, fault or (fault_of_repeat(query, self._count) if current.was_cut_off else None)
            )


def _of_part(check: QueryCheck, fault: Fault | None) -> Fault | None:
    return fault and fault._replace(part=Part(check, 0), instead=_of_part(check, fault.instead))
