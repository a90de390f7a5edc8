"""Checks, which are conditions on a finished text that no mask can enforce, and the faults that they report."""

from __future__ import annotations

import inspect
import json
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

from cfgdecode.errors import ArgumentTypeError, CheckFailed

T = TypeVar("T")
Span = tuple[int, int]


class Suggestions(NamedTuple):
    """A check's suggestions: the only words that may stand at the offset `start`, in any letter case."""

    start: int
    words: tuple[str, ...]


class Part(NamedTuple):
    """A check, and where its text begins."""

    check: Check
    start: int
    is_escaped: bool = False  # Whether the text stands in a JSON string.


class Fault(NamedTuple):
    """Why a text has failed, and which other texts would fail likewise. Offsets count characters."""

    error: Exception
    # Every text that is the same up to this offset fails. If None, only this very text is known to fail.
    end: int | None = None
    is_certain: bool = True  # If false, `end` is a guess, which a search gives up when nothing else is left.
    suggestions: Suggestions | None = None
    gaps: tuple[Span, ...] = ()  # Where whitespace means nothing. Both ends of each span are among those places.
    caseless: tuple[Span, ...] = ()  # Where the case of ASCII letters and the kind of whitespace mean nothing.
    part: Part | None = None
    kept: int | None = None  # The text before this offset is taken back only if nothing else is left.
    instead: Fault | None = None  # The fault to use instead, if earlier faults have ruled out all the suggested words.
    is_of_validator: bool = False  # Whether a type's own validator found it, and not a check.

    def shifted(self, start: int) -> Fault:
        """The same fault in a longer text, in which the checked text begins at `start`."""
        return self.moved(lambda offset: start + offset)._replace(instead=self.instead and self.instead.shifted(start))

    def escaped(self, offsets: list[int]) -> Fault:
        """The same fault where the checked text is in a JSON string. `offsets` maps each character, and the end."""
        moved = self.moved(offsets.__getitem__)._replace(instead=self.instead and self.instead.escaped(offsets))
        if moved.suggestions:
            words = tuple([json.dumps(each, ensure_ascii=False)[1:-1] for each in moved.suggestions.words])
            moved = moved._replace(suggestions=Suggestions(moved.suggestions.start, words))
        part = moved.part._replace(is_escaped=True) if moved.part and not moved.part.is_escaped else None
        return moved._replace(part=part, end=offsets[-1] + len('"') if moved.end is None else moved.end)

    def moved(self, place: Callable[[int], int]) -> Fault:
        """The fault with `place` applied to each offset, except those of `instead`."""
        return self._replace(
            end=None if self.end is None else place(self.end),
            kept=None if self.kept is None else place(self.kept),
            suggestions=self.suggestions and self.suggestions._replace(start=place(self.suggestions.start)),
            gaps=tuple([(place(start), place(end)) for start, end in self.gaps]),
            caseless=tuple([(place(start), place(end)) for start, end in self.caseless]),
            part=self.part and self.part._replace(start=place(self.part.start)),
        )


class Watcher:
    """Follows the text of a check while it grows. The finished text is checked too, so this only saves time."""

    settled = 0  # How many leading characters this check will never ask to take back.

    def look(self, text: str) -> Fault | None:
        """Looks for a fault in the text so far. Each call's `text` extends that of the call before."""
        return None


class Check:
    is_mandatory = True  # If false, only a `Generator` runs the check. Everything else uses the grammar without it.

    def fault_in(self, text: str) -> Fault | None:
        """The fault in `text`, which is a sentence of the grammar, or None if it passes."""
        raise NotImplementedError

    def watcher(self, *, has_failed: bool) -> Watcher:
        """A new watcher. Once a text `has_failed`, the watcher may also reject what is only very likely to fail."""
        return Watcher()

    def descriptions(self) -> list[tuple[str, list[str]]]:
        """Texts to add to a prompt. Each comes with words that a prompt would all have if it said so already."""
        return []


class FunctionCheck(Check):
    """The caller's function, which raises `ValueError` to reject a text."""

    def __init__(self, function: Callable[[str], object]) -> None:
        if not callable(function) or inspect.iscoroutinefunction(function):
            got = "one that is async" if callable(function) else type(function).__name__
            raise ArgumentTypeError(f"a check must be a function that takes the text; got {got}")
        self._function = function

    def fault_in(self, text: str) -> Fault | None:
        with check_state() as current:
            return current.once((self, text), lambda: self._call(text, current))

    def _call(self, text: str, current: CheckState) -> Fault | None:
        try:
            returned = self._function(text)
        except ValueError as error:
            at = error.at if isinstance(error, CheckFailed) and text else None
            return Fault(error, None if at is None else min(max(at, 1), len(text)))
        except Exception as error:
            current.crash = error
            raise
        # A check that returns False, or whose body has not run, would otherwise let every text pass.
        if isinstance(returned, Coroutine | Generator):
            returned.close()
        if (
            returned is False
            or _is_numpy_false(returned)
            or isinstance(returned, Awaitable | Generator | AsyncGenerator)
        ):
            what = "False" if not returned else f"a {type(returned).__name__}"
            current.crash = ArgumentTypeError(
                f"a check has returned {what}; to reject a text, it must raise ValueError"
            )
            raise current.crash
        return None


def _is_numpy_false(value: object) -> bool:
    return "numpy" in sys.modules and value is sys.modules["numpy"].False_


class CheckState:
    """The state while one output is checked. It is in a context variable, since Pydantic calls some of the checks."""

    def __init__(self, context: Any = None) -> None:
        self.context = context  # For Pydantic's validators.
        self.verdicts: dict[Hashable, Any] = {}
        # The faults that checks found during Pydantic's validation, by string.
        self.faults_of_strings: dict[str, Fault] = {}
        self.was_cut_off = False  # Whether an attempt has run into the token limit.
        # An exception from a check. It is kept, since Pydantic would take an AssertionError for a rejection.
        self.crash: Exception | None = None

    def once(self, key: Hashable, judge: Callable[[], T]) -> T:
        """Calls `judge` once for each key, since the caller's code may be slow or have side effects."""
        if key not in self.verdicts:
            self.verdicts[key] = judge()
        verdict: T = self.verdicts[key]
        return verdict


_CURRENT: ContextVar[CheckState | None] = ContextVar("check_state", default=None)


@contextmanager
def check_state(own: CheckState | None = None) -> Iterator[CheckState]:
    """Makes `own` the current `CheckState`. If it is None, the current one stays, or else a new one is made."""
    current = own or _CURRENT.get() or CheckState()
    before = _CURRENT.set(current)
    try:
        yield current
    finally:
        _CURRENT.reset(before)
