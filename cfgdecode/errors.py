"""Every exception that cfgdecode raises, and its warnings."""

import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple


class CfgdecodeError(Exception):
    """The base of all of cfgdecode's exceptions."""


class _WithData(CfgdecodeError):
    """Keeps its data in `args` after the message, so that it pickles."""

    def __str__(self) -> str:
        return str(self.args[0])


class ArgumentError(CfgdecodeError, ValueError):
    """An argument has a value that cannot be used. Nothing was changed."""


class ArgumentTypeError(ArgumentError, TypeError):
    """An argument has the wrong type. Nothing was changed."""


class GrammarError(CfgdecodeError, ValueError):
    """A grammar is malformed, has no sentence, or asks for something that cannot be enforced."""


class VocabularyError(CfgdecodeError, ValueError):
    """A vocabulary is malformed, or cannot write any sentence of the grammar."""


class TokenRejected(CfgdecodeError, ValueError):
    """A token is not in the mask. The matcher is unchanged."""


class BudgetTooSmall(_WithData, ValueError):
    """No sentence is known to fit in the token budget. `needed` tokens would do."""

    def __init__(self, message: str, needed: int) -> None:
        super().__init__(message, needed)
        self.needed = needed


class LimitExceeded(CfgdecodeError, ValueError):
    """A call went past the limit that the message names. The matcher is unchanged."""


class DeadEnd(CfgdecodeError):
    """The text is not a sentence yet, and no token can continue it."""


class CheckFailed(_WithData, ValueError):
    """A check raises it to reject a text. `at` is the offset, in characters, at which the fault ends."""

    def __init__(self, message: str, *, at: int | None = None) -> None:
        if at is not None and (isinstance(at, bool) or not isinstance(at, int) or at < 0):
            raise TypeError(f"at must be an offset in the text, from 0 up; got {at!r:.40}")
        super().__init__(message)
        self.at = at


class Attempt(NamedTuple):
    """A text that the model was sent back from, as far as it had got."""

    text: str
    reason: str


class OutputError(_WithData):
    """The model ran, but there is no result. `text` is what it wrote last, and `attempts` has each text that failed."""

    def __init__(self, message: str, text: str, attempts: Iterable[Attempt] = ()) -> None:
        super().__init__(message, text)
        self.text, self.attempts = text, list(attempts)


class OutputCutOff(OutputError):
    """Generation stopped before the output was complete."""


class BatchError(_WithData):
    """Some prompts of a batch, or some sequences of a call, failed. `results` has each result or exception."""

    def __init__(self, message: str, results: list[Any]) -> None:
        super().__init__(message, results)
        self.results = results


class ServerError(_WithData):
    """A server could not be reached, refused a request, or failed. `status` is that of HTTP, if it gave one."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message, status)
        self.status = status


class MissingExtra(CfgdecodeError, ImportError):
    """An optional dependency is not installed."""


MAY_BE_MADE_UP = "so it may lack values or have made-up ones"  # The end of a message about a shortened output.


class BudgetWarning(UserWarning):
    """The output is valid, but the token limit made the model end it early, so its last values may be made up.

    `indices` are those of the prompts whose outputs were shortened. It is [0] for a call with one prompt, and empty
    from a logits processor, which is not shown the prompts.
    """

    def __init__(self, message: str, indices: Iterable[int] = ()) -> None:
        super().__init__(message)
        self.indices = list(indices)


_IS_FOR_A_CLIENT = ContextVar("is_for_a_client", default=False)


@contextmanager
def for_a_client() -> Iterator[None]:
    """Words the errors in its block for a server's client, who can change the source but pass no option."""
    before = _IS_FOR_A_CLIENT.set(True)
    try:
        yield
    finally:
        _IS_FOR_A_CLIENT.reset(before)


def advice(to_a_program: str, to_a_client: str) -> str:
    return to_a_client if _IS_FOR_A_CLIENT.get() else to_a_program


def warn(message: str | Warning, category: type[Warning] = UserWarning, *, each_time: bool = False) -> None:
    """Warns at the first line outside this package. Unless `each_time`, Python shows each message only once."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ("cfgdecode", "contextlib"):
        frame, level = frame.f_back, level + 1
    if each_time:
        warnings.warn_explicit(
            message, category, frame.f_code.co_filename, frame.f_lineno, frame.f_globals.get("__name__")
        )
    else:
        warnings.warn(message, category, stacklevel=level)
