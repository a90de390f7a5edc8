"""How the names of a database are written in a query, and how they are described to a model."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

from cfgdecode.frontends.sqlite.schema import Column, Schema, Table
from cfgdecode.frontends.sqlite.words import folded, quoted

# Without it, a small model selects every column and makes conditions up, often until its tokens run out.
ADVICE = """\
Write the shortest query that answers the question. Select only the columns that it asks for, and add no condition \
that it does not state. These examples are for another database:
How many books are there?
SELECT COUNT(*) FROM book;
What are the titles of the books with more than 300 pages?
SELECT title FROM book WHERE pages > 300;
Which author has the most books?
SELECT author FROM book GROUP BY author ORDER BY COUNT(*) DESC LIMIT 1;"""

_ONE_WORD = re.compile(r"\w+")
_PLAIN_TYPE = re.compile(r"[\w ]{1,30}(\([0-9, ]{1,12}\))?")


def bare_names(schema: Schema, is_name: Callable[[str], bool]) -> frozenset[str]:
    """The names that need no quotes, in lower case. `is_name` says whether the grammar takes a word for a name."""
    names = {
        folded(name) for each in schema.tables for name in (each.database, each.name, *[x.name for x in each.columns])
    }
    return frozenset([name for name in names if _ONE_WORD.fullmatch(name) and is_name(name)])


def spellings(names: Iterable[str]) -> list[str]:
    """Each way to write each name. The grammar itself keeps a keyword from standing without quotes."""
    return [
        spelling
        for name in names
        for spelling in [quoted(name), f"`{name}`", f"[{name}]", *[name] * bool(_ONE_WORD.fullmatch(name))]
    ]


def description(tables: list[Table], bare: frozenset[str]) -> tuple[str, list[str]]:
    """The description of the tables, in the form of an entry of `Check.descriptions`."""
    known = {folded(table.name) for table in tables}

    def written(name: str) -> str:
        return name if folded(name) in bare else quoted(name)

    def column_of(column: Column) -> str:
        parts = [written(column.name), *[column.type] * bool(_PLAIN_TYPE.fullmatch(column.type))]
        if column.references and folded(column.references[0]) in known:
            table, key = column.references
            parts.append(f"REFERENCES {written(table)}" + f"({written(key)})" * bool(key))
        return " ".join(parts)

    lines, signs = ["The SQLite database has these tables:"], []
    for table in tables:
        columns = [each for each in table.columns if not each.is_hidden]
        database = "" if table.database in ("main", "temp") else f"{written(table.database)}."
        lines.append(f"{database}{written(table.name)}({', '.join(map(column_of, columns))})")
        signs += [table.name, *[each.name for each in columns]]
    return "\n".join(lines), signs
