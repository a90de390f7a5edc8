"""`cfgdecode generate`: a model writes text of a grammar."""

from __future__ import annotations

import argparse
import io
import os
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from cfgdecode.cli.models import add_model_arguments, load_generator
from cfgdecode.cli.options import add_generation_options, errors_in_terms_of_options, generation_keywords, with_options
from cfgdecode.cli.output_types import add_output_type_arguments, load_output_type
from cfgdecode.cli.terminal import for_terminal, report
from cfgdecode.errors import (
    ArgumentError,
    BudgetTooSmall,
    BudgetWarning,
    CfgdecodeError,
    OutputError,
    VocabularyError,
)

if TYPE_CHECKING:
    from cfgdecode.generation.generator import Generator

HELP = "have a model write text of a grammar"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prompt", metavar="PROMPT", help="the prompt, or - to read it from stdin")
    parser.add_argument("--explain", action="store_true", help="show what the model wanted at each step, on stderr")
    add_model_arguments(parser)
    add_output_type_arguments(parser)
    add_generation_options(parser)


def run(arguments: argparse.Namespace) -> int:
    # Loading the model takes seconds, so whatever can be wrong is looked at first.
    output_type = load_output_type(arguments)
    keywords = generation_keywords(arguments)
    prompt = _read_stdin() if arguments.prompt == "-" else arguments.prompt
    generator = load_generator(arguments)

    with _warnings_at_the_end(), errors_in_terms_of_options():
        (_explain if arguments.explain else _stream)(generator, prompt, output_type, keywords)
    return 0


def _stream(generator: Generator, prompt: str, output_type: Any, keywords: dict[str, Any]) -> None:
    from cfgdecode.generation.stream import effort_of

    began = time.perf_counter()
    stream = generator.stream(prompt, output_type, **keywords)
    with _as_failed_generation():
        _write(stream)
    seconds, effort = time.perf_counter() - began, effort_of(stream)
    tokens, share = effort.tokens, effort.mask_seconds / seconds
    rates = f"{tokens / seconds:.1f} tokens/s, {tokens / max(effort.passes, 1):.1f} tokens/pass"
    print(f"{tokens} tokens in {seconds:.2f} s, {rates}, {share:.2%} on masks", file=sys.stderr)


def _explain(generator: Generator, prompt: str, output_type: Any, keywords: dict[str, Any]) -> None:
    from cfgdecode.generation.explanation import as_text, takes_colours

    with _as_failed_generation(ArgumentError, BudgetTooSmall):
        explanation = generator.explain(prompt, output_type, **keywords)
        _write([explanation.text])
    print(as_text(explanation, is_coloured=takes_colours(sys.stderr)), file=sys.stderr)
    _ = explanation.value  # It raises if the output is not complete.


@contextmanager
def _as_failed_generation(*of_input: type[Exception]) -> Iterator[None]:
    """Turns the model's errors into an `OutputError`, whose exit status says that the user's input is not at fault."""
    unchanged: tuple[type[Exception], ...] = (BrokenPipeError, OutputError, VocabularyError, *of_input)
    try:
        yield
    except unchanged:
        raise
    except (CfgdecodeError, OSError) as error:
        raise OutputError(f"generation failed: {error}", "") from error
    except Exception as error:
        raise OutputError(f"the model failed: {type(error).__name__}: {error}", "") from error


@contextmanager
def _warnings_at_the_end() -> Iterator[None]:
    """Holds warnings back until the end, since they would break into the text."""
    caught: list[warnings.WarningMessage] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", BudgetWarning)
            yield
    finally:
        for warning in caught:
            report(f"warning: {with_options(warning.message)}")


def _read_stdin() -> str:
    try:
        return sys.stdin.read().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise ArgumentError(f"the prompt on stdin is not {error.encoding} text") from None


def _write(deltas: Iterable[str]) -> None:
    """A pipe or a file gets exactly the text, in UTF-8. A terminal gets it with its control characters escaped."""
    out = sys.stdout
    is_terminal = out.isatty()
    if isinstance(out, io.TextIOWrapper):
        if is_terminal:
            out.reconfigure(errors="backslashreplace")
        else:
            out.reconfigure(encoding="utf-8", newline="")
    delta = "\n"
    try:
        for delta in deltas:
            print(for_terminal(delta) if is_terminal else delta, end="", flush=True)
    finally:
        if not delta.endswith("\n") and (is_terminal or _is_shared_with_stderr()):
            print(flush=True)


def _is_shared_with_stderr() -> bool:
    try:
        return os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
    except OSError:
        return False
