"""`cfgdecode batch`: a model answers each prompt of a file."""

from __future__ import annotations

import argparse
import os
import warnings
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from itertools import islice
from typing import IO

from cfgdecode.arguments import at_least_one
from cfgdecode.cli.batch.answers import Answerer, ModelUnavailable
from cfgdecode.cli.batch.input_file import FORMATS, InputFile, opened_input
from cfgdecode.cli.batch.output_file import earlier_lines, opened_output, resumed_lines
from cfgdecode.cli.batch.output_lines import OUTPUT_FIELD, Line, LineFormat, Names
from cfgdecode.cli.batch.pipeline import entries_of, lines_of
from cfgdecode.cli.batch.progress import Progress
from cfgdecode.cli.batch.prompts import PromptSource
from cfgdecode.cli.batch.stamps import grammar_as_data, stamp_of
from cfgdecode.cli.models import add_model_arguments, check_model_arguments, load_generator
from cfgdecode.cli.options import add_generation_options, errors_in_terms_of_options, generation_keywords, with_options
from cfgdecode.cli.output_types import add_output_type_arguments, load_output_type
from cfgdecode.cli.statuses import FAILED, INTERRUPTED, UNFINISHED
from cfgdecode.cli.terminal import report
from cfgdecode.errors import ArgumentError, BudgetWarning, ServerError

HELP = "have a model answer each prompt of a file"

_LOCAL_BATCH_SIZE, _SERVER_BATCH_SIZE = 8, 32


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="INPUT", help="a file of JSON Lines, CSV, TSV or plain lines, or - for stdin")
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="for JSON Lines; the same command goes on with it (default: stdout)"
    )
    parser.add_argument(
        "--output-field", metavar="NAME", default=OUTPUT_FIELD, help="the field for each answer (default: %(default)s)"
    )
    parser.add_argument(
        "--retry-failed", metavar="FILE", help="copy the answers of this earlier output, and run only the other lines"
    )
    parser.add_argument(
        "--batch-size",
        type=int,
        metavar="N",
        help=f"prompts at a time (default: {_LOCAL_BATCH_SIZE}, or {_SERVER_BATCH_SIZE} for a server)",
    )
    group = parser.add_argument_group("the input")
    source = group.add_mutually_exclusive_group()
    source.add_argument("--field", metavar="NAME", help="the field with the prompt (default: prompt, or else messages)")
    source.add_argument("--template", metavar="TEXT", help="a prompt made of fields, such as 'Summarize: {text}'")
    group.add_argument("--format", choices=FORMATS, help="default: by the file's suffix")
    group.add_argument("--delimiter", metavar="CHARACTER", help="between cells (default: the one in the header)")
    group.add_argument("--encoding", metavar="NAME", help="such as cp1252 (default: UTF-8, UTF-16 or UTF-32)")
    add_model_arguments(parser)
    add_output_type_arguments(parser)
    add_generation_options(parser)


def run(arguments: argparse.Namespace) -> int:
    try:
        return _run(arguments)
    except ServerError as error:
        report(with_options(error))
        return UNFINISHED


def _run(arguments: argparse.Namespace) -> int:
    # Loading the model takes seconds and the run may take hours, so whatever can be wrong is looked at first.
    check_model_arguments(arguments)
    output_type, keywords = load_output_type(arguments), generation_keywords(arguments)
    source, names = PromptSource(arguments.field, arguments.template), Names.around(arguments.output_field)
    is_remote, batch_size = arguments.server is not None, _batch_size(arguments)
    path = None if arguments.output == "-" else arguments.output
    with ExitStack() as stack:
        file, status = stack.enter_context(opened_input(arguments.input))
        reading = {name: getattr(arguments, name) for name in ("format", "encoding", "delimiter")}
        records, inputs = InputFile(file, arguments.input, source.needed, **reading), [status]
        progress = Progress(_checked_count(records, source, names))

        grammar = grammar_as_data(output_type, arguments.type)
        stamp = stamp_of(_model_name(arguments), grammar, [source.needed, arguments.template], keywords)
        line_format = LineFormat(names, stamp, output_type)
        kept: Iterator[Line] = iter(())
        if arguments.retry_failed is not None:
            earlier, status = stack.enter_context(opened_input(arguments.retry_failed))
            kept = earlier_lines(earlier, arguments.retry_failed, records, line_format)
            inputs.append(status)
        output, can_resume = stack.enter_context(opened_output(path, inputs))
        if can_resume:
            for line in resumed_lines(output, arguments.output, records, line_format):
                progress.count(line)
        if 0 < progress.done < progress.total:
            report(f"{path} has {progress.done:,} of the {progress.total:,} lines. Going on from there")
        if progress.done < progress.total:
            answer = Answerer(load_generator(arguments), output_type, keywords, None if is_remote else batch_size)
            entries = islice(entries_of(records, kept, source, line_format), progress.done, None)
            groups = lines_of(entries, answer, line_format, batch_size, is_remote=is_remote)
            if stopped := _write(groups, output, progress):
                progress.summarize()
                if can_resume:
                    report("run the same command again to go on")
                return stopped
    progress.summarize()
    return FAILED if progress.failed else 0


def _write(groups: Generator[list[Line], None, None], output: IO[bytes], progress: Progress) -> int | None:
    """Writes the lines. Returns an exit status if it stopped before the last line."""
    shown = progress.shown(groups, has_bar=not output.isatty())
    try:
        with warnings.catch_warnings(), errors_in_terms_of_options(), closing(groups), closing(shown):
            warnings.simplefilter("ignore", BudgetWarning)  # Each such line is marked, and the summary counts them.
            for lines in shown:
                output.write(b"".join(line.data for line in lines))
                output.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except ModelUnavailable as error:
        report(f"stopped, since no prompt gets an answer: {error}")
        return UNFINISHED
    return None


def _batch_size(arguments: argparse.Namespace) -> int:
    if arguments.batch_size is not None:
        return at_least_one(arguments.batch_size, "--batch-size")
    return _LOCAL_BATCH_SIZE if arguments.server is None else _SERVER_BATCH_SIZE


def _model_name(arguments: argparse.Namespace) -> str:
    """The model's name for the stamp. A server's address would not do, since it may move or change its model."""
    name: str = arguments.model
    if arguments.server is not None:
        return name or str(load_generator(arguments).model)
    return os.path.realpath(name) if os.path.exists(name) else name


def _checked_count(records: InputFile, source: PromptSource, names: Names) -> int:
    """The number of records. It reads the whole input, so that a fault in the file does not show only after hours."""
    count, first_fault, has_prompt = 0, None, False
    for record in records:
        count += 1
        if taken := [name for name in names if name in record.fields]:
            raise ArgumentError(
                f"{records.name}, line {record.line}: the field {taken[0]!r} would be overwritten. "
                "Choose another name for the answer with --output-field"
            )
        if not has_prompt:
            try:
                source.prompt_of(record)
                has_prompt = True
            except ArgumentError as error:
                first_fault = first_fault or f"In line {record.line}, {error}"
    if count and not has_prompt:
        raise ArgumentError(f"no line of {records.name} has a prompt. {first_fault}. See --field and --format")
    return count
