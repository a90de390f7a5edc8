"""The options that stand for the keywords of a `Generator`'s call."""

import argparse
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cfgdecode.errors import ArgumentError, BudgetTooSmall, OutputError, ServerError

_OPTION_FOR = {
    "max_new_tokens": "--max-new-tokens",
    'on_limit="warn"': "--on-limit warn",
    "retries=": "--retries ",
    "n_ctx": "--context",
    "describe=False": "--no-describe",
    "chat_template=False": "--no-chat-template",
    "base_url": "--server",
    "pass one as model": "name one with --model",
    "or pass model": "or give --model",
    "Pass its key as api_key, or set CFGDECODE_API_KEY": "Set CFGDECODE_API_KEY to its key",
    "pass a key as api_key": "put a key in CFGDECODE_API_KEY",
    "a repetition_penalty": "a --temperature",
}


def add_generation_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("generation")
    group.add_argument(
        "--max-new-tokens", type=int, metavar="N", help="the token limit (default: 4096, or the room in the context)"
    )
    group.add_argument(
        "--on-limit",
        choices=["raise", "warn"],
        help="at the limit, raise fails (the default); warn ends the output validly, and may make up values",
    )
    group.add_argument(
        "--retries", type=int, metavar="N", help="how often a failed check or validator may send the model back"
    )
    group.add_argument("--temperature", type=float, metavar="T", help="0 is greedy (default: the model's setting)")
    group.add_argument("--seed", type=int, metavar="N", help="reproduce a sample")
    group.add_argument("--no-chat-template", action="store_true", help="give the prompt to the model as it is")
    group.add_argument("--no-describe", action="store_true", help="do not describe the schema in the prompt")


def generation_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    if arguments.max_new_tokens is not None and arguments.max_new_tokens < 1:
        raise ArgumentError(f"--max-new-tokens must be at least 1; got {arguments.max_new_tokens}")
    if arguments.seed is not None and not 0 <= arguments.seed < 2**64:
        raise ArgumentError(f"--seed must be from 0 to 2**64 - 1; got {arguments.seed}")
    if arguments.retries is not None and arguments.retries < 0:
        raise ArgumentError(f"--retries must be at least 0; got {arguments.retries}")
    keywords = {
        "num_beams": 1,  # A model's own settings may ask for several sequences, and a command writes one.
        "num_return_sequences": 1,
        "max_new_tokens": arguments.max_new_tokens,
        "on_limit": arguments.on_limit,
        "retries": arguments.retries,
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


def with_options(message: object) -> str:
    """A message with the command's options in place of Python's keywords."""
    text = str(message)
    for keyword, option in _OPTION_FOR.items():
        text = text.replace(keyword, option)
    return text


@contextmanager
def errors_in_terms_of_options() -> Iterator[None]:
    try:
        yield
    except (ArgumentError, BudgetTooSmall, OutputError, ServerError) as error:
        error.args = with_options(error), *error.args[1:]
        raise
