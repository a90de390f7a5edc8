"""Questions about the language of an expression or a program, asked before any vocabulary is known."""

from functools import cache

from cfgdecode import _core
from cfgdecode.ir import Regex
from cfgdecode.limits import check_deadline


def byte_engine() -> _core.Engine:
    """An engine whose tokens are the 256 bytes. Call this before each question, since it also checks the deadline."""
    check_deadline()
    return _byte_engine()


@cache
def _byte_engine() -> _core.Engine:
    return _core.Engine([bytes([byte]) for byte in range(256)], _core.Pool(2**24), names=None)


def example(regex: Regex) -> str | None:
    """A shortest text that `regex` matches, or None if there is none."""
    return byte_engine().example(regex)


def is_empty(regex: Regex) -> bool:
    return byte_engine().is_empty(regex)


def matches(regex: Regex, text: str) -> bool:
    return byte_engine().matches(regex, text)
