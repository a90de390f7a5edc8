"""`cfgdecode generate`: a model writes text of a grammar."""

from __future__ import annotations

import argparse
import io
import math
import os
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from cfgdecode.cli.arguments import add_grammar_options, grammar_options, load_grammar, load_schema
from cfgdecode.cli.terminal import for_terminal
from cfgdecode.errors import (
    ArgumentError,
    BudgetTooSmall,
    BudgetWarning,
    CfgdecodeError,
    OutputError,
    VocabularyError,
)
from cfgdecode.extras import needs_extra
from cfgdecode.grammar import Grammar
from cfgdecode.runtimes import NAMES, runtime_name

if TYPE_CHECKING:
    from cfgdecode.generation.generator import Generator

HELP = "have a model write text of a grammar"

_OPTION_FOR = {
    "max_new_tokens": "--max-new-tokens",
    'on_limit="warn"': "--on-limit warn",
    "n_ctx": "--context",
    "describe=False": "--no-describe",
    "a repetition_penalty": "a --temperature",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prompt", metavar="PROMPT", help="the prompt, or - to read it from stdin")
    parser.add_argument(
        "--model", required=True, metavar="NAME", help="a Hugging Face model's name or folder, or a GGUF file"
    )
    parser.add_argument("--runtime", choices=NAMES, help="default: llama.cpp for a GGUF file, or else transformers")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--grammar", metavar="FILE_OR_BUILTIN", help="a Lark or GBNF file, or a bundled grammar")
    source.add_argument("--regex", metavar="PATTERN", help="a Python regular expression for the whole text")
    source.add_argument("--schema", metavar="FILE", help="a JSON Schema file, in JSON or YAML")
    parser.add_argument(
        "--max-new-tokens", type=int, metavar="N", help="the token limit (default: 4096, or the room in the context)"
    )
    parser.add_argument(
        "--on-limit",
        choices=["raise", "warn"],
        help="at the limit, raise exits with 1 (the default); warn ends the output validly, and may make up values",
    )
    parser.add_argument("--temperature", type=float, metavar="T", help="0 is greedy (default: the model's setting)")
    parser.add_argument("--seed", type=int, metavar="N", help="reproduce a sample")
    parser.add_argument("--no-chat-template", action="store_true", help="give the prompt to the model as it is")
    parser.add_argument("--no-describe", action="store_true", help="do not describe the schema in the prompt")
    parser.add_argument("--explain", action="store_true", help="show what the model wanted at each step, on stderr")
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: cuda if there is one, or else cpu)")
    parser.add_argument(
        "--dtype", choices=["float32", "bfloat16", "float16"], help="default: one that is quick on the device"
    )
    parser.add_argument(
        "--context", type=int, metavar="N", help="the tokens that llama.cpp has room for (default: 8192)"
    )
    add_grammar_options(parser)


def run(arguments: argparse.Namespace) -> int:
    # Loading the model takes seconds, so whatever can be wrong is looked at first.
    grammar = _grammar(arguments)
    keywords = _keywords(arguments)
    prompt = _read_stdin() if arguments.prompt == "-" else arguments.prompt
    generator = _load(arguments)

    with _in_terms_of_our_options():
        (_explain if arguments.explain else _stream)(generator, prompt, grammar, keywords)
    return 0


def _stream(generator: Generator, prompt: str, grammar: Grammar, keywords: dict[str, Any]) -> None:
    from cfgdecode.generation.stream import effort_of

    began = time.perf_counter()
    stream = generator.stream(prompt, grammar, **keywords)
    with _as_failed_generation():
        _write(stream)
    seconds, effort = time.perf_counter() - began, effort_of(stream)
    tokens, share = effort.tokens, effort.mask_seconds / seconds
    rates = f"{tokens / seconds:.1f} tokens/s, {tokens / max(effort.passes, 1):.1f} tokens/pass"
    print(f"{tokens} tokens in {seconds:.2f} s, {rates}, {share:.2%} on masks", file=sys.stderr)


def _explain(generator: Generator, prompt: str, grammar: Grammar, keywords: dict[str, Any]) -> None:
    from cfgdecode.generation.explanation import as_text, takes_colours

    with _as_failed_generation(ArgumentError, BudgetTooSmall):
        explanation = generator.explain(prompt, grammar, **keywords)
        _write([explanation.text])
    print(as_text(explanation, is_coloured=takes_colours(sys.stderr)), file=sys.stderr)
    _ = explanation.value  # It raises if the output is not complete.


@contextmanager
def _as_failed_generation(*of_input: type[Exception]) -> Iterator[None]:
    """What the model raises is no fault of the user's input, and has another exit status."""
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
def _in_terms_of_our_options() -> Iterator[None]:
    """Messages name Python's keywords, which the command spells otherwise. Warnings wait until the text is out."""
    caught: list[warnings.WarningMessage] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", BudgetWarning)
            yield
    except (ArgumentError, BudgetTooSmall, OutputError) as error:
        error.args = _with_our_options(error), *error.args[1:]
        raise
    finally:
        for warning in caught:
            print(f"cfgdecode: warning: {for_terminal(_with_our_options(warning.message))}", file=sys.stderr)


def _with_our_options(message: object) -> str:
    text = str(message)
    for keyword, option in _OPTION_FOR.items():
        text = text.replace(keyword, option)
    return text


def _grammar(arguments: argparse.Namespace) -> Grammar:
    options = grammar_options(arguments)
    if arguments.grammar is not None:
        return load_grammar(arguments.grammar, **options)
    if options.keys() - {"ignore", "key_order", "whitespace"}:
        raise ArgumentError("--start, --parser and the other options of a grammar go with --grammar only")
    if arguments.regex is not None:
        if options:
            raise ArgumentError("--ignore, --key-order and --whitespace do not go with --regex")
        return Grammar.from_regex(arguments.regex)
    return load_schema(arguments.schema, **options)


def _keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    if arguments.max_new_tokens is not None and arguments.max_new_tokens < 1:
        raise ArgumentError(f"--max-new-tokens must be at least 1; got {arguments.max_new_tokens}")
    if arguments.seed is not None and not 0 <= arguments.seed < 2**64:
        raise ArgumentError(f"--seed must be from 0 to 2**64 - 1; got {arguments.seed}")
    keywords = {
        "num_beams": 1,  # A model's own settings may ask for several sequences, which cannot be streamed.
        "num_return_sequences": 1,
        "max_new_tokens": arguments.max_new_tokens,
        "on_limit": arguments.on_limit,
        "seed": arguments.seed,
        "chat_template": not arguments.no_chat_template,
        "describe": not arguments.no_describe,
    }
    temperature = arguments.temperature
    if temperature is None:
        return keywords
    if not 0 <= temperature < math.inf:
        raise ArgumentError(f"--temperature must be a number from 0 up; got {temperature}")
    return keywords | ({"do_sample": True, "temperature": temperature} if temperature else {"do_sample": False})


def _read_stdin() -> str:
    try:
        return sys.stdin.read().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise ArgumentError(f"the prompt on stdin is not {error.encoding} text") from None


def _load(arguments: argparse.Namespace) -> Generator:
    from cfgdecode.generation.generator import Generator

    runtime, keywords = runtime_name(arguments.model, arguments.runtime), dict[str, Any]()
    if runtime == "transformers":
        keywords = {"device": arguments.device or "auto", "dtype": arguments.dtype, "trust_remote_code": False}
        _quieten_transformers()
    elif arguments.device or arguments.dtype:
        raise ArgumentError(f"--device and --dtype are for the transformers runtime, and this model runs on {runtime}")
    if arguments.context is not None:
        if runtime != "llama.cpp" or arguments.context < 1:
            raise ArgumentError("--context must be at least 1, and is for the llama.cpp runtime")
        keywords["n_ctx"] = arguments.context
    try:
        return Generator.from_pretrained(arguments.model, runtime=runtime, **keywords)
    except CfgdecodeError:
        raise
    except Exception as error:  # The hub, the file readers and each model class have their own.
        reason = str(error).partition("\n")[0] or type(error).__name__
        raise ArgumentError(f"cannot load the model {arguments.model!r}: {reason}") from error


def _quieten_transformers() -> None:
    with needs_extra("transformers", "Generator on transformers"):
        import torch  # noqa: F401  Without it, transformers would print a notice of its own.
        import transformers
    import huggingface_hub.utils

    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    if sys.stderr.isatty():  # A download may take minutes.
        huggingface_hub.utils.enable_progress_bars()  # type: ignore[attr-defined]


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
