"""The check of the bundled `python`. Its grammar cannot see such faults as a `return` outside a function."""

from __future__ import annotations

import re
import threading
import warnings

from cfgdecode.errors import CheckFailed
from cfgdecode.frontends.checks import Check, Fault, Watcher

_LINE_BREAK = re.compile(r"\r\n?|\n")
_WARNING_FILTERS = threading.Lock()  # They belong to the whole process.


class CompileCheck(Check):
    """Compiles the text. It never runs the code."""

    is_mandatory = False

    def fault_in(self, text: str) -> Fault | None:
        if (error := _error_in(text)) is None:
            return None
        if not isinstance(error, SyntaxError) or not error.lineno:
            return Fault(CheckFailed(f"Python cannot compile it: {error}"))
        starts = [0, *[found.end() for found in _LINE_BREAK.finditer(text)], len(text)]
        line = min(error.lineno, len(starts) - 1)
        start, end = starts[line - 1], starts[line]
        failed = CheckFailed(f"{error.msg}, in line {error.lineno}", at=end)
        return Fault(failed, end, is_certain=False, kept=start) if end else Fault(failed)

    def watcher(self, *, has_failed: bool) -> Watcher:
        return _LineWatcher()


class _LineWatcher(Watcher):
    """Lines that compile as they are need not be taken back, so a stream can give them."""

    def __init__(self) -> None:
        self._tried = 0

    def look(self, text: str) -> None:
        if (end := text.rfind("\n") + 1) > self._tried:
            self._tried = end
            self.settled = self.settled if _error_in(text[:end]) else end


def _error_in(text: str) -> Exception | None:
    try:
        with _WARNING_FILTERS, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(text, "<output>", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:  # The last two are for deep nesting.
        return error
    return None
