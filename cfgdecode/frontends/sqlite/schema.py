"""The names that an SQLite database has, read once and kept as plain data."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from cfgdecode.errors import ArgumentError, ArgumentTypeError
from cfgdecode.frontends.sqlite.words import folded, quoted

Database = sqlite3.Connection | str | os.PathLike[str]

_TABLES_SHOWN = 20


class Column(NamedTuple):
    name: str
    type: str
    is_hidden: bool
    references: tuple[str, str] | None  # The table and the column of a foreign key. The column may be "".


class Table(NamedTuple):
    """A table or a view."""

    database: str
    name: str
    columns: tuple[Column, ...]
    has_rowid: bool
    virtual: str | None  # For a virtual table, what follows CREATE VIRTUAL TABLE in its definition.


class Schema(NamedTuple):
    tables: tuple[Table, ...]
    functions: tuple[tuple[str, str, int], ...]  # The name, SQLite's letter for the kind, and the count of arguments.
    collations: tuple[str, ...]
    is_whole: bool  # False if the caller has chosen some tables. SQLite's own catalogs are then forbidden too.


def read_schema(database: Database, tables: Iterable[str] | None) -> Schema:
    if not isinstance(database, sqlite3.Connection | str | os.PathLike):
        raise ArgumentTypeError(f"expected a sqlite3.Connection or a path; got {type(database).__name__}")
    wanted = None if tables is None else _listed(tables)
    try:
        if isinstance(database, sqlite3.Connection):
            return _read(database, wanted)
        # Read-only, so that a misspelt path makes no new file.
        with closing(sqlite3.connect(f"{Path(database).resolve().as_uri()}?mode=ro", uri=True)) as connection:
            return _read(connection, wanted)
    except sqlite3.Error as error:
        name = "the database" if isinstance(database, sqlite3.Connection) else repr(os.fspath(database))
        raise ArgumentError(f"SQLite cannot read {name}: {error}") from error


def functions_of(connection: sqlite3.Connection) -> list[tuple[str, str, int]]:
    return [(row[0], row[2], row[4]) for row in _rows(connection, "PRAGMA function_list")]


def _listed(tables: Iterable[str]) -> list[str]:
    if isinstance(tables, str) or not isinstance(tables, Iterable):
        raise ArgumentTypeError(f"tables must be a list of names; got {type(tables).__name__}")
    names = list(tables)
    if not all(isinstance(name, str) for name in names):
        raise ArgumentTypeError("tables must be a list of names, each a str")
    return names


def _read(connection: sqlite3.Connection, wanted: list[str] | None) -> Schema:
    catalog = [
        (database, name, definition)
        for _, database, _ in _rows(connection, "PRAGMA database_list")
        for name, definition in _rows(
            connection, f"SELECT name, sql FROM {quoted(database)}.sqlite_master WHERE type IN ('table', 'view')"
        )
    ]
    names = {folded(name): name for _, name, _ in catalog}
    if unknown := [name for name in wanted or () if folded(name) not in names]:
        known = ", ".join(map(repr, list(names.values())[:_TABLES_SHOWN])) + ", ..." * (len(names) > _TABLES_SHOWN)
        raise ArgumentError(f"the database has no table or view {unknown[0]!r}; it has {known or 'none'}")
    chosen, tables = names if wanted is None else set(map(folded, wanted)), []
    for database, name, definition in catalog:
        if folded(name) in chosen and not folded(name).startswith("sqlite_"):
            try:
                tables.append(_table(connection, database, name, definition))
            except sqlite3.OperationalError as error:  # A view of a table that is gone, or a module that is not loaded.
                if wanted is not None:
                    raise ArgumentError(f"SQLite cannot read {name!r}: {error}") from error
    if not tables:
        raise ArgumentError("the database has no tables" if wanted is None else "tables has no table to query")
    collations = tuple([name for _, name in _rows(connection, "PRAGMA collation_list")])
    return Schema(tuple(tables), tuple(functions_of(connection)), collations, wanted is None)


def _table(connection: sqlite3.Connection, database: str, name: str, definition: str) -> Table:
    def pragma(kind: str) -> list[tuple[Any, ...]]:
        return _rows(connection, f"PRAGMA {quoted(database)}.{kind}({quoted(name)})")

    keys = {folded(row[3]): (row[2], row[4] or "") for row in pragma("foreign_key_list")}
    columns = [Column(row[1], row[2], row[6] == 1, keys.get(folded(row[1]))) for row in pragma("table_xinfo")]
    has_rowid = False
    with suppress(sqlite3.OperationalError):
        _rows(connection, f"EXPLAIN SELECT _rowid_ FROM {quoted(database)}.{quoted(name)}")
        has_rowid = True
    # SQLite stores these first words in capitals, however they were written.
    virtual = definition.removeprefix("CREATE VIRTUAL TABLE ")
    return Table(database, name, tuple(columns), has_rowid, None if virtual == definition else virtual)


def _rows(connection: sqlite3.Connection, statement: str) -> list[tuple[Any, ...]]:
    """The rows as plain tuples with text as str, whatever the connection's `row_factory` and `text_factory`."""
    with closing(connection.cursor()) as cursor:
        cursor.row_factory = None
        rows = cursor.execute(statement).fetchall()
    return [tuple([x.decode(errors="replace") if isinstance(x, bytes | bytearray) else x for x in row]) for row in rows]
