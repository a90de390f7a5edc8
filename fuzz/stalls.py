"""Finds work that is not metered, by the longest stretches of CPU time in which a call could not be stopped."""

import signal
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

from cfgdecode import limits

TICK_SECONDS = 0.005


class Stalls:
    """Inside `with`, `deaf` is the longest time with no signal heard, and `unchecked` with no look at the deadline.

    Each is the seconds, and the place at which they ended.
    """

    def __enter__(self) -> "Stalls":
        self.deaf = self.unchecked = 0.0, ""
        self._heard = self._checked = time.thread_time()
        self._check_deadline: Callable[[limits.Allowance], None] = limits.Allowance.check_deadline
        limits.Allowance.check_deadline = lambda allowance: self._on_check(allowance)
        self._handler: Any = signal.signal(signal.SIGPROF, self._on_signal)
        signal.setitimer(signal.ITIMER_PROF, TICK_SECONDS, TICK_SECONDS)
        return self

    def __exit__(self, *_: object) -> None:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, self._handler)
        limits.Allowance.check_deadline = self._check_deadline

    def _on_signal(self, _: int, frame: FrameType | None) -> None:
        now = time.thread_time()
        while frame and frame.f_back and frame.f_code.co_filename in (__file__, limits.__file__):
            frame = frame.f_back
        place = f"{frame.f_code.co_filename}:{frame.f_lineno}" if frame else ""
        self.deaf, self._heard = max(self.deaf, (now - self._heard, place)), now
        if limits.OF_CALL.get() is limits.OF_PROCESS:  # No compilation is under way.
            self._checked = now
        self.unchecked = max(self.unchecked, (now - self._checked, place))

    def _on_check(self, allowance: limits.Allowance) -> None:
        self._checked = time.thread_time()
        self._check_deadline(allowance)
