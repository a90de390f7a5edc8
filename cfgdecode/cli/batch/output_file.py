"""A batch's output file, which is also all that is remembered between runs.

Lines are only appended, one for each record and in the same order. So the nth line belongs to the nth record, and a
process that is killed leaves at worst a part of one line at the end.
"""

from __future__ import annotations

import json
import os
import stat
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from typing import IO

from cfgdecode.cli.batch.output_lines import Line, LineFormat
from cfgdecode.cli.batch.records import LONGEST_RECORD, Record
from cfgdecode.cli.batch.stamps import ALL_BUT_THE_GRAMMAR, differences
from cfgdecode.cli.terminal import report
from cfgdecode.errors import ArgumentError

_LONGEST_LINE = 8 * LONGEST_RECORD  # In bytes. An escape takes 6 for one character.
_WAYS_OUT = "Run the command that began it, or name another file, or delete it to start again"


@contextmanager
def opened_output(path: str | None, inputs: Iterable[os.stat_result]) -> Iterator[tuple[IO[bytes], bool]]:
    """The file, and whether it can be read back. If so, no other run can open it meanwhile."""
    status = None
    with suppress(OSError):
        status = os.fstat(sys.stdout.fileno()) if path is None else os.stat(path)
    is_regular = status is None or stat.S_ISREG(status.st_mode)
    if status and is_regular and any(os.path.samestat(status, each) for each in inputs):
        raise ArgumentError(f"{path or 'stdout'} is also an input. Write the output to another file")
    if path is None:
        yield sys.stdout.buffer, False
        return
    try:
        file = open(path, "a+b" if is_regular else "wb")  # noqa: SIM115
    except OSError as error:
        raise ArgumentError(f"cannot write {path!r}: {error.strerror}") from error
    with file:
        if is_regular:
            _lock(file, path)
        yield file, is_regular


def _lock(file: IO[bytes], path: str) -> None:
    """Locks the file. The system releases the lock when the process ends, even by a kill, so none is left behind."""
    try:
        if sys.platform == "win32":
            import msvcrt

            # Windows keeps readers from the locked bytes, so they lie far beyond the end of the file.
            file.seek(2**40)
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        raise ArgumentError(f"another run is writing {path}. Wait for it, or stop it first") from None
    except OSError as error:  # Some clusters' file systems have no locks.
        report(f"warning: {path} cannot be locked ({error.strerror}), so take care that no other run writes to it")


def resumed_lines(file: IO[bytes], name: str, records: Iterable[Record], line_format: LineFormat) -> Iterator[Line]:
    """The lines that the output already has. A partial line after the last of them is cut off."""
    end = 0
    for line in _checked_lines(file, name, records, line_format):
        end = file.tell()
        yield line
    if end < file.seek(0, os.SEEK_END):
        file.truncate(end)
        file.seek(end)


def earlier_lines(file: IO[bytes], name: str, records: Iterable[Record], line_format: LineFormat) -> Iterator[Line]:
    """The lines of another output, which may be from another model or other options. All are checked at once."""
    count = sum(1 for _ in _checked_lines(file, name, records, line_format, ALL_BUT_THE_GRAMMAR))
    file.seek(0)
    return filter(None, map(line_format.read, islice(file, count)))


def _checked_lines(
    file: IO[bytes], name: str, records: Iterable[Record], line_format: LineFormat, may_differ: Collection[str] = ()
) -> Iterator[Line]:
    """The whole lines of an earlier run. It raises unless they, and any partial last line, belong to these records.

    When a line is yielded, the file's position is at its end. `may_differ` has the differences of a stamp to allow.
    """
    file.seek(0)
    remaining = iter(records)
    for number, data in enumerate(iter(partial(file.readline, _LONGEST_LINE), b""), 1):
        line, record, is_whole = line_format.read(data), next(remaining, None), data.endswith(b"\n")
        is_for_record = record is not None and line_format.is_for(record, data)
        if line is None:
            if is_for_record and not is_whole and not _is_json(data):
                return
            if number == 1:
                raise ArgumentError(
                    f"{name} exists, and is not the output of a batch with this --output-field. Name another file"
                )
            raise ArgumentError(f"line {number} of {name} was not written by this command. Remove it and all after it")
        if others := [each for each in differences(line_format.stamp, line.stamp) if each not in may_differ]:
            raise ArgumentError(f"{name} was written with {' and '.join(others)}. {_WAYS_OUT}")
        if not is_for_record:
            place = "has no record in the input" if record is None else f"is not for line {record.line} of the input"
            raise ArgumentError(f"{name} belongs to another input: its line {number} {place}. {_WAYS_OUT}")
        if is_whole:
            yield line


def _is_json(data: bytes) -> bool:
    """Whether `data` is JSON. A partial line never is."""
    with suppress(ValueError, RecursionError):
        json.loads(data)
        return True
    return False
