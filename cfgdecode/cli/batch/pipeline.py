"""From the records that are left to their lines of the output."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator
from typing import Any, NamedTuple

from cfgdecode.cli.batch.answers import Answerer
from cfgdecode.cli.batch.ordering import map_in_order
from cfgdecode.cli.batch.output_lines import Line, LineFormat
from cfgdecode.cli.batch.prompts import PromptSource
from cfgdecode.cli.batch.records import Record
from cfgdecode.errors import ArgumentError

# A local model gets this many batches in one call, so that a prompt that ends early has another to take its place. More
# would delay the moment at which their lines are safe in the file.
_BATCHES_PER_CALL = 4
_MOST_LINES_PER_CALL = 1024  # It counts the lines that need no model too, and is exceeded only to fit a call's prompts.


class Task(NamedTuple):
    position: int  # The index of the record in the input, from 0.
    record: Record
    prompt: Any


def entries_of(
    records: Iterable[Record], kept: Iterator[Line], source: PromptSource, line_format: LineFormat
) -> Iterator[Task | Line]:
    """A task for each record, or its line if that needs no model. `kept` are the lines of an earlier output."""
    for position, record in enumerate(records):
        if (line := next(kept, None)) and line.error is None:
            yield line_format.restamped(line)
            continue
        try:
            yield Task(position, record, source.prompt_of(record))
        except ArgumentError as error:
            yield line_format.line(record, ArgumentError(f"line {record.line} of the input: {error}"))


def lines_of(
    entries: Iterable[Task | Line], answer: Answerer, line_format: LineFormat, batch_size: int, *, is_remote: bool
) -> Generator[list[Line], None, None]:
    """The output's lines in order, in the groups in which they become ready."""

    def work(group: list[Task | Line]) -> list[Line]:
        tasks = [each for each in group if isinstance(each, Task)]
        outcomes = iter(answer([task.prompt for task in tasks], tasks[0].position) if tasks else [])
        return [line_format.line(each.record, next(outcomes)) if isinstance(each, Task) else each for each in group]

    if is_remote:  # A server makes its own batches. Each request is replaced as soon as it ends.
        return map_in_order(work, ([entry] for entry in entries), batch_size, lambda lines: len(lines[0].data))
    return (work(group) for group in _groups(entries, batch_size * _BATCHES_PER_CALL))


def _groups(entries: Iterable[Task | Line], most_tasks: int) -> Iterator[list[Task | Line]]:
    group, tasks = list[Task | Line](), 0
    for entry in entries:
        group.append(entry)
        tasks += isinstance(entry, Task)
        if tasks == most_tasks or len(group) >= max(most_tasks, _MOST_LINES_PER_CALL):
            yield group
            group, tasks = [], 0
    if group:
        yield group
