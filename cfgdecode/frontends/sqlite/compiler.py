"""Has SQLite compile queries against an empty copy of a database's tables.

The caller's connection is not used for that. It may belong to another thread, and a copy can lack the tables that the
caller has not chosen. A view is copied as a table with the same columns, so none of its definition is run.
"""

from __future__ import annotations

import re
import sqlite3
import threading
import weakref
from contextlib import suppress
from functools import partial
from typing import Any

from cfgdecode.frontends.sqlite.schema import Schema, Table, functions_of
from cfgdecode.frontends.sqlite.words import folded, quoted

_CATALOG = re.compile("sqlite_|pragma_|dbstat$")


class Compiler:
    """A compiler that any thread may use. `tables` leaves out the tables in which a virtual table keeps its data."""

    def __init__(self, schema: Schema) -> None:
        self._lock = threading.Lock()
        self._connection = sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None)
        weakref.finalize(self, self._connection.close)
        self._copy_functions(schema)
        for database in dict.fromkeys([table.database for table in schema.tables]):  # SQLite searches in this order.
            if database not in ("main", "temp"):
                self._connection.execute("ATTACH ':memory:' AS ?", [database])
        made = [each for each in sorted(schema.tables, key=lambda each: each.virtual is None) if self._make(each)]
        self.tables = [each for each in schema.tables if each in set(made)] if len(made) < len(schema.tables) else made
        # At their first use SQLite reads its catalog, so that must come before the authorizer is set.
        for function in "json_each", "json_tree":
            self.error_in(f"SELECT * FROM {function}('1')")
        # MATCH compiles anywhere, and fails when it runs unless a virtual table answers it.
        banned = {"load_extension"} | (set() if any(each.virtual for each in made) else {"match"})
        self.functions = sorted({name for name, _, _ in schema.functions if name.isidentifier()} - banned)
        own = None if schema.is_whole else {folded(each.name) for each in made}
        self._connection.set_authorizer(partial(_authorize, banned, own))

    def error_in(self, query: str) -> str | None:
        with self._lock:
            try:
                self._connection.execute(f"EXPLAIN {query}").close()
            except sqlite3.DatabaseError as error:
                return str(error)
        return None

    def _copy_functions(self, schema: Schema) -> None:
        """Declares the functions that the caller has added. Only their names and kinds matter, since nothing is run."""
        connection: Any = self._connection
        for name, kind, count in set(schema.functions) - set(functions_of(connection)):
            if kind == "s":
                connection.create_function(name, count, _never_called)
            elif kind == "w" and hasattr(connection, "create_window_function"):  # Python 3.10 lacks it.
                connection.create_window_function(name, count, _never_called)
            else:
                connection.create_aggregate(name, count, _never_called)
        for name in schema.collations:
            if folded(name) not in ("binary", "nocase", "rtrim"):
                connection.create_collation(name, _never_called)

    def _make(self, table: Table) -> bool:
        """Creates an empty copy of a table. Returns False if a virtual table has made it already."""
        database, name = quoted(table.database), quoted(table.name)
        if table.virtual is not None:
            with suppress(sqlite3.OperationalError):  # Its module may be an extension, which is not loaded here.
                self._connection.execute(f"CREATE VIRTUAL TABLE {database}.{table.virtual}")
                return True
        if self._connection.execute(f"PRAGMA {database}.table_info({name})").fetchall():
            return False
        columns = [quoted(each.name) for each in table.columns]
        end = ")" if table.has_rowid else f", PRIMARY KEY ({columns[0]})) WITHOUT ROWID"
        self._connection.execute(f"CREATE TABLE {database}.{name} ({', '.join(columns)}{end}")
        return True


def _never_called(*_: object) -> int:
    raise NotImplementedError


def _authorize(banned: set[str], own: set[str] | None, action: int, first: Any, second: Any, *_: object) -> int:
    """`own` has the only tables that may be read, or is None for any."""
    if action == sqlite3.SQLITE_FUNCTION and folded(second) in banned:
        return sqlite3.SQLITE_DENY
    is_catalog = action == sqlite3.SQLITE_READ and _CATALOG.match(folded(first))
    return sqlite3.SQLITE_DENY if is_catalog and own is not None and folded(first) not in own else sqlite3.SQLITE_OK
