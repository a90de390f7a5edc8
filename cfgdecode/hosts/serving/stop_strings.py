"""A request's stop strings. A server cuts the text at one and reports "stop", whatever the grammar still needed."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

from cfgdecode.hosts.serving.request import RequestMatcher


def is_whole_at_stop_string(
    matcher: RequestMatcher, output: Sequence[int], new_tokens: int, stop_strings: Sequence[str], *, keeps_stop: bool
) -> bool | None:
    """Whether the text that a stop string leaves is a sentence, or None if the newest tokens complete no stop string.

    The matcher has accepted all of `output`, or all that came after the thinking.
    """
    stops = [each.encode(errors="replace") for each in stop_strings if each]
    if not stops:
        return None
    pieces = [matcher.text_of(each) for each in output[-(new_tokens + max(map(len, stops))) :]]
    tail, starts = b"".join(pieces), [0, *accumulate(map(len, pieces))]
    new_from = starts[max(len(pieces) - new_tokens, 0)]
    found = [(tail.find(stop, max(new_from - len(stop) + 1, 0)), len(stop)) for stop in stops]
    spans = [(start + size, start) for start, size in found if start >= 0]
    if not spans:
        return None
    end, start = min(spans, key=lambda span: span[0])  # The stop string that ends first counts.
    cut = end if keeps_stop else start
    whole_tokens = sum(each <= cut for each in starts[1:])
    return matcher.can_end_at(len(pieces) - whole_tokens, tail[starts[whole_tokens] : cut])
