"""What a pass of several tokens costs on this machine, which decides how long a draft is worth checking.

The cost varies much with the processor, the build and the quantization. Two tokens take 1.3 times as long as one on
some CPUs, and 2.2 times on others. So a typical cost curve is corrected by the times of the latest passes.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import deque
from statistics import median_low

# llama.cpp's kernels for a CPU take four tokens at a time, and the rest in a slower way.
_OF_FEW_TOKENS = 0.0, 1.0, 1.3, 1.5
_OF_ANY_PASS, _OF_FOUR_TOKENS, _OF_THE_REST = 0.82, 0.83, (0.0, 0.5, 0.65, 0.95)
_OF_A_TOKEN_ON_GPU = 0.05

_LARGEST_OF_EACH_GROUP = 1, 3, 8, 64  # Passes of like size share a correction. Longer ones are not timed.
_TIMES_KEPT, _TIMES_NEEDED = 15, 3


class PassCosts:
    def __init__(self, *, is_on_gpu: bool) -> None:
        self._is_on_gpu = is_on_gpu
        # The latest times for each group, each divided by its typical cost.
        self._times = [deque[float](maxlen=_TIMES_KEPT) for _ in _LARGEST_OF_EACH_GROUP]
        self._corrections = [1.0] * len(self._times)

    def of(self, tokens: int) -> float:
        """The cost of a pass that feeds `tokens` tokens, in passes of one token."""
        return self._usual(tokens) * self._corrections[min(_group(tokens), len(self._times) - 1)]

    def note(self, tokens: int, seconds: float) -> None:
        if (group := _group(tokens)) == len(self._times) or seconds <= 0:
            return
        self._times[group].append(seconds / self._usual(tokens))
        if len(self._times[0]) >= _TIMES_NEEDED:
            one = median_low(self._times[0])
            self._corrections = [median_low(each) / one if len(each) >= _TIMES_NEEDED else 1.0 for each in self._times]

    def _usual(self, tokens: int) -> float:
        if self._is_on_gpu:
            return 1 + _OF_A_TOKEN_ON_GPU * (tokens - 1)
        fours, rest = divmod(tokens, 4)
        return _OF_ANY_PASS + _OF_FOUR_TOKENS * fours + _OF_THE_REST[rest] if fours else _OF_FEW_TOKENS[rest]


def _group(tokens: int) -> int:
    return bisect_left(_LARGEST_OF_EACH_GROUP, tokens)
