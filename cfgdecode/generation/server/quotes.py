"""Finds a string that a server's model has ended by a quotation mark which it meant as text.

The rules are those of `decoding/escapes.py`. A server does not show what the mask ruled out, so after a mark that may
be text, the model is asked for a few tokens without a grammar.
"""

from __future__ import annotations

from collections.abc import Callable

from cfgdecode import _core
from cfgdecode.decoding.escapes import follows_as_text, is_in_string, last_string, may_be_text
from cfgdecode.grammar import Grammar, byte_matcher

_BYTES_READ = 1024  # How much of the string is searched for an open quotation.


class QuoteWatcher:
    """Watches one output that begins with `start`. `wanted_after` gives the model's unmasked choice after a text."""

    def __init__(self, grammar: Grammar, start: str, prompt: str, wanted_after: Callable[[str], str]) -> None:
        self._matcher, self._prompt, self._wanted_after = byte_matcher(grammar), _bytes(prompt), wanted_after
        self._matched, self._searched = 0, len(start)

    def mended(self, text: str) -> str | None:
        """The text up to the first mark that was meant as text, with that mark escaped; or None.

        Each call's `text` must extend that of the call before.
        """
        while (place := text.find('"', self._searched)) >= 0:
            self._searched = place + 1
            self._matcher.accept_tokens(list(_bytes(text[self._matched : place])))
            self._matched = place
            if not is_in_string(self._matcher, b""):
                continue
            string = last_string(_bytes(text[max(place - _BYTES_READ, 0) : place]))
            if not may_be_text(string, self._prompt):
                continue
            wanted = _bytes(self._wanted_after(text[: place + 1]))
            rest = wanted.removeprefix(b",")
            is_allowed = _core.look_ahead(self._matcher, b'"' + wanted) is not None
            can_escape = _core.look_ahead(self._matcher, b'\\"') is not None
            if not is_allowed and can_escape and follows_as_text(string, rest, is_next=rest == wanted):
                return text[:place] + '\\"'
        return None


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
