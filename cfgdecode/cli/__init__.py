"""The `cfgdecode` command. Each subcommand is a module with `HELP`, `add_arguments(parser)` and `run(arguments)`."""

from __future__ import annotations

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from cfgdecode.cli import batch, check, generate, sample
from cfgdecode.cli.options import with_options
from cfgdecode.cli.statuses import BAD_INPUT, BROKEN_PIPE, FAILED, INTERRUPTED
from cfgdecode.cli.terminal import for_terminal, report
from cfgdecode.errors import CfgdecodeError, DeadEnd, OutputError, ServerError

_COMMANDS = {"generate": generate, "batch": batch, "check": check, "sample": sample}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(for_terminal(message))


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    report(f"warning: {with_options(message)}")


def main(argv: Sequence[str] | None = None) -> int:
    parser = _Parser(prog="cfgdecode", description="Make a language model write only what a grammar allows.")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, command in _COMMANDS.items():
        subparser = subparsers.add_parser(name, help=command.HELP, description=command.HELP)
        subparser.set_defaults(run=command.run)
        command.add_arguments(subparser)
    arguments = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # The locale's encoding may lack characters of the grammar.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            status: int = arguments.run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes stdout once more at exit, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except (CfgdecodeError, OSError) as error:
        report(str(error))
        return FAILED if isinstance(error, OutputError | DeadEnd | ServerError) else BAD_INPUT
    return status
