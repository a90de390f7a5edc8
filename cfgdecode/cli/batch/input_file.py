"""A batch's input: its bytes, its format, and its records."""

from __future__ import annotations

import io
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import IO

from cfgdecode.cli.batch.json_lines import read_json_lines
from cfgdecode.cli.batch.records import LONGEST_RECORD, PROMPT_FIELD, Record, matching_name, record_of
from cfgdecode.cli.batch.tables import find_header, read_table
from cfgdecode.cli.terminal import report
from cfgdecode.errors import ArgumentError

FORMATS = "jsonl", "csv", "tsv", "lines"
_FORMAT_OF_SUFFIX = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".csv": "csv", ".tsv": "tsv"}


@contextmanager
def opened_input(path: str) -> Iterator[tuple[IO[bytes], os.stat_result]]:
    """The bytes, in a file that can be read twice, and the `stat` result that identifies the original file."""
    with ExitStack() as stack:
        try:
            file: IO[bytes] = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        except OSError as error:
            raise ArgumentError(f"cannot read {path!r}: {error.strerror}") from error
        status = os.fstat(file.fileno())
        if path == "-" or not file.seekable():
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, copy)
            file = copy
        yield file, status


class InputFile:
    """The records of an input.

    Each iteration starts again, and ends the one before. `needed` are the prompt's fields.
    """

    def __init__(
        self,
        file: IO[bytes],
        path: str,
        needed: Sequence[str],
        *,
        format: str | None,
        encoding: str | None,
        delimiter: str | None,
    ) -> None:
        self.name = "stdin" if path == "-" else path
        file.seek(0)
        try:
            self._text = io.TextIOWrapper(file, encoding or json.detect_encoding(file.read(4)))
        except LookupError:
            raise ArgumentError(f"--encoding {encoding} is not an encoding of text that Python knows") from None
        delimiter = "\t" if delimiter == r"\t" else delimiter
        if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
            raise ArgumentError(rf"--delimiter must be one character that can separate cells, or \t; got {delimiter!r}")
        self._format = format or ("csv" if delimiter else self._evident_format(needed))
        self._header = None
        if self._format in ("csv", "tsv"):
            self._header = find_header(self._lines(), self.name, needed, delimiter)
            if self._header and self._header.has_title:
                report(f"{self.name}: the header is on line {self._header.end}, and the lines above it are left out")
        elif delimiter:
            raise ArgumentError(f"--delimiter does not go with --format {format}")

    def __iter__(self) -> Iterator[Record]:
        if self._format == "jsonl":
            yield from read_json_lines(self._lines(), self.name)
        elif self._format == "lines":
            for number, line in enumerate(self._lines(), 1):
                if line.strip():
                    yield record_of(number, {PROMPT_FIELD: line.rstrip()})
        elif self._header:
            yield from read_table(self._lines(), self.name, self._header)

    def _lines(self) -> Iterator[str]:
        self._text.seek(0)
        try:
            while line := self._text.readline(LONGEST_RECORD):
                if len(line) == LONGEST_RECORD:
                    raise ArgumentError(f"{self.name} has a line of {LONGEST_RECORD:,} characters or more")
                yield line.removeprefix("\ufeff")  # Files that were joined each bring a byte order mark.
        except UnicodeError:
            raise ArgumentError(
                f"{self.name} is not {self._text.encoding.upper().removesuffix('-SIG')} text. Save it as UTF-8, or "
                "name its encoding, such as --encoding cp1252 for Excel in English"
            ) from None

    def _evident_format(self, needed: Sequence[str]) -> str:
        """The format, if it is evident.

        Plain lines are no fallback, since any file would read as those, into nonsense.
        """
        suffix = os.path.splitext(self.name)[1].lower()
        if suffix in _FORMAT_OF_SUFFIX:
            return _FORMAT_OF_SUFFIX[suffix]
        if suffix in (".xlsx", ".xls", ".ods", ".parquet", ".gz", ".zip", ".zst"):
            raise ArgumentError(f"a {suffix} file cannot be read. Save or unpack {self.name} as CSV or JSON Lines")
        first = next(filter(None, map(str.strip, self._lines())), "")
        is_json = first.startswith(('{"', "[{")) or first in ("{", "[")
        if is_json and suffix != ".txt":
            return "jsonl"
        is_header = any(matching_name(each, first.split("\t")) for each in needed)  # Excel saves TSV as .txt.
        if not first or (suffix == ".txt" and not is_json and not is_header):
            return "lines"
        raise ArgumentError(f"the format of {self.name} is not evident. Give --format {'|'.join(FORMATS)}")
