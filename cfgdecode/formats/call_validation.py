"""Validates the arguments of each tool call in a text, by the types of the tool's parameters."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

from cfgdecode.frontends.checks import Check, Fault, Watcher
from cfgdecode.frontends.json_values import JsonScanner, outside_strings

if TYPE_CHECKING:
    from cfgdecode.frontends.python_types.validation import Validation

_STRING = r'"(?:[^"\\]|\\.)*"'
_UP_TO_ARGUMENTS = re.compile(rf"\s*\{{\s*{_STRING}\s*:\s*({_STRING})\s*,\s*{_STRING}\s*:\s*(?=\{{)")


class CallValidation(Check):
    """`begin` is the marker of a call. `validations` gives that of each tool's arguments, if it is a function."""

    def __init__(self, begin: str, validations: Mapping[str, Callable[[], Validation | None]]) -> None:
        self.begin, self.validations = begin, validations

    def fault_in(self, text: str) -> Fault | None:
        return _CallWatcher(self, has_failed=False, is_early=False).look(text)

    def watcher(self, *, has_failed: bool) -> Watcher:
        return _CallWatcher(self, has_failed=has_failed, is_early=True)

    def descriptions(self) -> list[tuple[str, list[str]]]:
        return [each for get in self.validations.values() if (found := get()) for each in found.descriptions()]


class _CallWatcher(Watcher):
    def __init__(self, check: CallValidation, *, has_failed: bool, is_early: bool) -> None:
        self._check, self._has_failed, self._is_early = check, has_failed, is_early
        self._searched = 0  # No call that is still to be judged begins before this.
        self._call: tuple[int, JsonScanner, Validation | None, Watcher] | None = None  # With where its arguments begin.

    def look(self, text: str) -> Fault | None:
        return next(self._faults(text), None)

    def _faults(self, text: str) -> Iterator[Fault]:
        while call := self._call or self._next_call(text):
            start, scanner, validation, watcher = self._call = call
            ends = [value.end for value in scanner.read(text) if value is scanner.root]
            arguments = text[start : ends[0] if ends else None]
            fault = watcher.look(arguments) if self._is_early else None
            if fault := fault or (validation.fault_in(arguments) if ends and validation else None):
                opening = outside_strings(text, self._searched + len(self._check.begin), start)
                yield (shifted := fault.shifted(start))._replace(gaps=shifted.gaps + opening)
            if not ends:
                if watcher.settled or validation is None:
                    self.settled = start + watcher.settled if validation else len(text)
                return
            self._call, self._searched = None, start + len(arguments)
            self.settled = self._searched

    def _next_call(self, text: str) -> tuple[int, JsonScanner, Validation | None, Watcher] | None:
        begin = self._check.begin
        found = text.find(begin or "{", self._searched)
        if found < 0:
            self._searched = max(self._searched, len(text) - len(begin))
            self.settled = len(text)
            return None
        self._searched = found
        self.settled = max(self.settled, found)
        if not (head := _UP_TO_ARGUMENTS.match(text, found + len(begin))):
            return None
        validation = self._check.validations[json.loads(head[1])]()
        watcher = validation.watcher(has_failed=self._has_failed) if validation else Watcher()
        return head.end(), JsonScanner(head.end()), validation, watcher
