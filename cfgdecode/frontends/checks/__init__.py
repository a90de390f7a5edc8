"""Checks: conditions on the finished text of a grammar, which no mask can enforce, and what a failed one tells."""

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


class Offers(NamedTuple):
    """The only words that may stand at an offset, in any letter case."""

    start: int
    words: tuple[str, ...]


class Part(NamedTuple):
    """Where the text of a check begins."""

    check: Check
    start: int
    is_escaped: bool = False  # Whether it stands in a JSON string.


class Fault(NamedTuple):
    """Why a text has failed, and which other texts would fail likewise. Offsets count characters."""

    error: Exception
    end: int | None = None  # Each text that is the same up to here fails. With None, only this one is known to.
    is_certain: bool = True  # If not, `end` is a guess, which a search gives up when nothing else is left.
    offers: Offers | None = None
    gaps: tuple[Span, ...] = ()  # Where whitespace means nothing. Both ends of each span are among those places.
    caseless: tuple[Span, ...] = ()  # Where the case of ASCII letters and the kind of whitespace mean nothing.
    part: Part | None = None
    kept: int | None = None  # The text before this is taken back only if nothing else is left.
    instead: Fault | None = None  # It takes this one's place if earlier faults have ruled out all of the offers.
    is_of_validator: bool = False  # A type's own validator has found it, and no check.

    def shifted(self, start: int) -> Fault:
        """For a longer text, which has this one from `start` on."""
        return self.moved(lambda offset: start + offset)._replace(instead=self.instead and self.instead.shifted(start))

    def escaped(self, offsets: list[int]) -> Fault:
        """For a text that has this one in a JSON string. `offsets` has the place of each character, and of the end."""
        moved = self.moved(offsets.__getitem__)._replace(instead=self.instead and self.instead.escaped(offsets))
        if moved.offers:
            words = tuple([json.dumps(each, ensure_ascii=False)[1:-1] for each in moved.offers.words])
            moved = moved._replace(offers=Offers(moved.offers.start, words))
        part = moved.part._replace(is_escaped=True) if moved.part and not moved.part.is_escaped else None
        return moved._replace(part=part, end=offsets[-1] + len('"') if moved.end is None else moved.end)

    def moved(self, place: Callable[[int], int]) -> Fault:
        """With each offset changed, except those of `instead`."""
        return self._replace(
            end=None if self.end is None else place(self.end),
            kept=None if self.kept is None else place(self.kept),
            offers=self.offers and self.offers._replace(start=place(self.offers.start)),
            gaps=tuple([(place(start), place(end)) for start, end in self.gaps]),
            caseless=tuple([(place(start), place(end)) for start, end in self.caseless]),
            part=self.part and self.part._replace(start=place(self.part.start)),
        )


class Watcher:
    """Follows the text of a check while it grows. The finished text is judged too, so this only saves time."""

    settled = 0  # So many of the first characters need never be taken back for this check.

    def look(self, text: str) -> Fault | None:
        """Each text begins with the one before."""
        return None


class Check:
    is_binding = True  # If not, only a `Generator` runs it, and everything else takes the grammar without it.

    def fault_in(self, text: str) -> Fault | None:
        """For a sentence of the grammar."""
        raise NotImplementedError

    def watcher(self, *, has_failed: bool) -> Watcher:
        """Once a text has failed, a watcher may also reject what is only very likely to fail."""
        return Watcher()

    def descriptions(self) -> list[tuple[str, list[str]]]:
        """What a model should be told. Each comes with words that all stand in a prompt which tells it already."""
        return []


class FunctionCheck(Check):
    """The caller's function, which raises `ValueError` to reject a text."""

    def __init__(self, function: Callable[[str], object]) -> None:
        if not callable(function) or inspect.iscoroutinefunction(function):
            got = "one that is async" if callable(function) else type(function).__name__
            raise ArgumentTypeError(f"a check must be a function that takes the text; got {got}")
        self._function = function

    def fault_in(self, text: str) -> Fault | None:
        with judging() as current:
            return current.once((self, text), lambda: self._call(text, current))

    def _call(self, text: str, current: Judging) -> Fault | None:
        try:
            returned = self._function(text)
        except ValueError as error:
            at = error.at if isinstance(error, CheckFailed) and text else None
            return Fault(error, None if at is None else min(max(at, 1), len(text)))
        except Exception as error:
            current.crash = error
            raise
        # With a predicate, or a function whose body has not run, every text would otherwise pass.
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


class Judging:
    """What lasts while one output is judged. It is found through a context variable, since Pydantic lies in between."""

    def __init__(self, context: Any = None) -> None:
        self.context = context  # For Pydantic's validators.
        self.verdicts: dict[Hashable, Any] = {}
        self.faults_of_strings: dict[str, Fault] = {}  # That checks have found during Pydantic's validation.
        self.was_cut_off = False  # Whether an attempt has run into the token limit.
        self.crash: Exception | None = None  # Of a check. Pydantic would take an AssertionError for a rejection.

    def once(self, key: Hashable, judge: Callable[[], T]) -> T:
        """The caller's code may be slow or have effects, so it is not asked about one text twice."""
        if key not in self.verdicts:
            self.verdicts[key] = judge()
        verdict: T = self.verdicts[key]
        return verdict


_CURRENT: ContextVar[Judging | None] = ContextVar("judging", default=None)


@contextmanager
def judging(own: Judging | None = None) -> Iterator[Judging]:
    """Makes `own` the current one. Without it, the current one stays, or else there is a new one."""
    current = own or _CURRENT.get() or Judging()
    before = _CURRENT.set(current)
    try:
        yield current
    finally:
        _CURRENT.reset(before)
