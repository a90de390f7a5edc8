"""Reads CSV and TSV as spreadsheets save them.

The names of the columns that the prompt needs are known. So the header is the first row that has them, and the
separator is the one under which it does. Nothing is guessed from the data.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from cfgdecode.cli.batch.records import LONGEST_RECORD, Record, malformed, matching_name, record_of
from cfgdecode.errors import ArgumentError

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"  # For a table of one column, whose commas need no quotes. The csv module must be given one.
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\s]*', re.IGNORECASE)
_LINES_SEARCHED = 100


class Header(NamedTuple):
    names: list[str]
    separator: str
    has_padding: bool  # Whether a space follows each separator.
    end: int  # The number of the header's last line.
    has_title: bool


def find_header(lines: Iterable[str], name: str, needed: Sequence[str], separator: str | None) -> Header | None:
    """The table's header, or None for a file with no text."""
    csv.field_size_limit(LONGEST_RECORD)  # The default is less than a long prompt.
    top = list(islice(lines, _LINES_SEARCHED))
    if top and (hint := _EXCEL_HINT.fullmatch(top[0])):
        top[0], separator = "\n", separator or hint[1]
    if not any(line.strip() for line in top):
        return None
    separators = separator or _SEPARATORS
    found = [header for each in separators if (header := _header_under(each, top, needed))]
    if not found:
        rows = [row for each in separators for row in islice(filter(any, _stripped_rows(top, each)), 1)]
        widest: list[str] = max(rows, key=len, default=[])
        raise ArgumentError(
            f"{name} has no header with {' and '.join(map(repr, needed))}. Its first row has "
            f"{', '.join(map(repr, widest)):.300}. Name the prompt's column with --field, "
            "or another separator with --delimiter. A file of prompts alone takes --format lines"
        )
    header = min(found, key=lambda each: (each.end, -len(each.names)))
    if repeated := [each for each, count in Counter(header.names).items() if each and count > 1]:
        raise ArgumentError(f"{name}, line {header.end}: two columns are named {repeated[0]!r:.80}. Rename one")
    return header._replace(separator=_NO_SEPARATOR) if len(header.names) == 1 else header


def _stripped_rows(lines: list[str], separator: str) -> Iterator[list[str]]:
    return ([cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator, skipinitialspace=True))


def _header_under(separator: str, lines: list[str], needed: Sequence[str]) -> Header | None:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    above = list[int]()  # How many cells are filled in each earlier row.
    for row in reader:
        names = [cell.strip() for cell in row]
        filled = sum(map(bool, names))
        if all(matching_name(each, names) for each in needed):
            # A row right under one as wide as itself is data, in which a cell happens to have a column's name.
            if filled > 1 and above and above[-1] >= filled:
                return None
            has_padding = f"{separator} " in lines[reader.line_num - 1]
            return Header(names, separator, has_padding, reader.line_num, has_title=any(above))
        above.append(filled)
    return None


def read_table(lines: Iterable[str], name: str, header: Header) -> Iterator[Record]:
    source = list[str]()  # The lines of the current row.

    def remembered() -> Iterator[str]:
        for line in islice(lines, header.end, None):
            source.append(line)
            yield line

    reader = csv.reader(remembered(), delimiter=header.separator, skipinitialspace=header.has_padding, strict=True)
    while True:
        source.clear()
        number = header.end + reader.line_num + 1
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            if len(source) > 1:  # The quoted cell has taken in other rows, and nothing says where they begin.
                raise ArgumentError(
                    f"{name}, line {number}: a quotation mark opens a cell, and none closes it"
                ) from None
            if header.separator not in ("\t", _NO_SEPARATOR):
                yield malformed(number, source[0].rstrip("\n"), "a quoted cell does not end with its quotation mark")
                continue
            cells = source[0].rstrip("\n").split(header.separator)  # Many programs write these without any quoting.
        stripped = [cell.strip() for cell in cells]
        if any(stripped) and stripped != header.names:  # Files that were joined repeat their header.
            yield _record(number, header.names, cells, "".join(source).rstrip("\n"))


def _record(number: int, names: list[str], cells: list[str], source: str) -> Record:
    if any(names[len(cells) :]) or any(cell.strip() for cell in cells[len(names) :]):
        count = f"{len(cells)} cell{'s' * (len(cells) != 1)}"
        advice = "A cell that holds a separator or a line break must be in quotation marks"
        return malformed(number, source, f"the row has {count}, and the header has {len(names)}. {advice}")
    fields = {}
    for position, (column, cell) in enumerate(zip(names, cells, strict=False), 1):
        if column or cell.strip():
            fields[column or _unused(f"column {position}", names)] = cell
    return record_of(number, fields)


def _unused(name: str, names: list[str]) -> str:
    return _unused(f"{name}_", names) if name in names else name
