"""Finishes a JSON value, once all that is left to choose is the whitespace before its closing brackets.

That whitespace changes no value, so it is written in the layout of the text so far, and takes no pass of the model.
"""

from __future__ import annotations

from collections.abc import Iterable

from cfgdecode import _core
from cfgdecode.decoding.drafts.layout import WHITESPACE, Layout, Style
from cfgdecode.matcher import Matcher


def closing_tokens(matcher: Matcher, written: Iterable[bytes]) -> list[int]:
    """The tokens that finish the JSON, for a matcher that has read `written`. Empty while a real choice is left."""
    if (ending := _only_ending(matcher)) is None:
        return []
    text, brackets = ending
    layout = Layout(Style()).after(b"".join(written) + text)
    for bracket in brackets:
        # Thinking that came before the JSON may have misled the layout.
        part = layout.rest_of_closing() if layout.open and layout.open[-1].closer == bracket else bytes([bracket])
        text, layout = text + part, layout.after(part)
    tokens = _core.spell_next(matcher, text)
    return tokens if matcher.count_acceptable(tokens) == len(tokens) else []


def _only_ending(matcher: Matcher) -> tuple[bytes, bytes] | None:
    """The forced text and the closing brackets that must follow it, or None if anything else could come."""
    if (ahead := _core.look_ahead(matcher, b"")) is None:
        return None
    (forced, options, can_end), brackets = ahead, b""
    while not can_end:
        bracket = b"" if options is None else options.translate(None, WHITESPACE)
        if bracket not in (b"]", b"}") or (ahead := _core.look_ahead(matcher, forced + brackets + bracket)) is None:
            return None
        more, options, can_end = ahead
        if more.strip(b"]}"):
            return None
        brackets += bracket + more
    return (forced, brackets) if brackets and options == b"" else None
