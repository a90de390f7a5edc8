"""The check of `Grammar.from_sqlite`: a query passes if SQLite compiles it for the database."""

from __future__ import annotations

from typing import Any

from cfgdecode.frontends.checks import Check, Fault, Part, Watcher
from cfgdecode.frontends.sqlite.compiler import Compiler
from cfgdecode.frontends.sqlite.faults import fault_of_start, fault_of_whole
from cfgdecode.frontends.sqlite.names import ADVICE, description
from cfgdecode.frontends.sqlite.queries import Query
from cfgdecode.frontends.sqlite.schema import Schema


class QueryCheck(Check):
    """`bare` has the names that need no quotes."""

    def __init__(self, schema: Schema, bare: frozenset[str]) -> None:
        self._schema, self._bare, self._compiler = schema, bare, Compiler(schema)
        self._description = description(self._compiler.tables, bare)

    def __reduce__(self) -> tuple[Any, ...]:
        return QueryCheck, (self._schema, self._bare)

    def fault_in(self, text: str) -> Fault | None:
        return self._as_own(fault_of_whole(Query(text, self._compiler)))

    def fault_in_start(self, text: str, *, may_guess: bool) -> Fault | None:
        return self._as_own(fault_of_start(Query(text, self._compiler), len(text), may_guess=may_guess))

    def watcher(self, *, has_failed: bool) -> Watcher:
        return _QueryWatcher(self, may_guess=has_failed)

    def descriptions(self) -> list[tuple[str, list[str]]]:
        return [self._description, (ADVICE, [ADVICE])]

    def _as_own(self, fault: Fault | None) -> Fault | None:
        return fault and fault._replace(part=Part(self, 0), instead=self._as_own(fault.instead))


class _QueryWatcher(Watcher):
    def __init__(self, check: QueryCheck, *, may_guess: bool) -> None:
        self._check, self._may_guess = check, may_guess

    def look(self, text: str) -> Fault | None:
        return self._check.fault_in_start(text, may_guess=self._may_guess)
