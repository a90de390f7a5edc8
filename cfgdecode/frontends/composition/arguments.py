"""Checks on the texts, tokens and counts that a grammar is composed from. `name` names the argument in errors."""

from typing import Any

from cfgdecode import ir
from cfgdecode.arguments import whole_number
from cfgdecode.errors import ArgumentError, ArgumentTypeError, GrammarError, LimitExceeded
from cfgdecode.limits import check_source_size


def checked_text(text: Any, name: str) -> str:
    if not isinstance(text, str):
        raise ArgumentTypeError(f"{name} must be a str; got {type(text).__name__}")
    check_source_size(len(text), name)
    try:
        return text.encode().decode()  # Also makes a plain str of a member of a str Enum.
    except UnicodeEncodeError:
        raise GrammarError(f"{name} holds a lone surrogate, which is not text: {text!a:.80}") from None


def checked_marker(text: Any, name: str) -> str:
    if not (checked := checked_text(text, name)):
        raise ArgumentError(f"{name} cannot be empty")
    return checked


def checked_token(key: Any, name: str) -> int | str:
    if isinstance(key, str):
        return checked_marker(key, name)
    try:
        return whole_number(key, name)
    except ArgumentTypeError:
        raise ArgumentTypeError(f"{name} must be a token's name or id; got {type(key).__name__}") from None


def checked_count(value: Any, name: str) -> int:
    count = whole_number(value, name)
    if count > ir.MAX_COUNT // 2:
        raise LimitExceeded(f"{name} is past the limit of {ir.MAX_COUNT // 2:,}; leave it unbounded")
    return count
