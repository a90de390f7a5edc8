"""Guesses that a text goes on as it did somewhere before: in this output, in earlier ones, or in the prompt."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from cfgdecode.decoding.drafts.layout import Layout, Place
from cfgdecode.decoding.drafts.memory import Guess

_REPEATED_BYTES = 5  # The most bytes in one guess.
# By the length of a match with earlier text: the chance that what followed it then will follow again.
_PRIORS = {4: 0.2, 8: 0.4, 16: 0.65, 32: 0.85}
# The text before a JSON value is the same in every output, and says little about the value. So a match in an output has
# a lower weight, indexed here by how many of its bytes lie inside the value.
_WEIGHTS_BY_OWN_BYTES = 0.3, 0.5, 0.8, 1.0
_NEXT_WORD = re.compile(rb' ?[^\s".,!?<]+')


def repeats(text: bytes, sources: Mapping[str, bytes], layout: Layout, options: bytes | None) -> Iterator[Guess]:
    """A guess from each source that has the end of `text`. `options` are the bytes that may come, if they are few."""
    most = len(_WEIGHTS_BY_OWN_BYTES) - 1
    is_in_value = layout.place in (Place.AFTER_COLON, Place.IN_STRING, Place.IN_SCALAR)
    own = min(len(layout.text.lstrip()), most) if is_in_value else most
    for name, source in sources.items():
        length, following = _longest_match(text, source, options)
        if not following:
            continue
        prior = _PRIORS[length] * (1 if name == "prompt" else _WEIGHTS_BY_OWN_BYTES[own])
        if options is not None:  # The grammar may force the rest.
            following, prior = following[:1], max(prior, 1 / len(options)) ** (0.5 if own == most else 1)
        # After the string's end, the layout predicts better.
        elif layout.place is Place.IN_STRING and b'"' in following:
            following = following[: following.index(b'"') + 1]
        yield Guess(following, (name, length, own, layout.place, options is None), prior)


def quotation(prompt: bytes, layout: Layout) -> Guess | None:
    """For a JSON string that so far copies words of the prompt: their next word, or else the string's end."""
    if layout.place is not Place.IN_STRING or layout.is_past_text or len(layout.text) < 2:
        return None
    if (start := prompt.rfind(b" " + layout.text)) < 0:
        return None
    if not (word := _NEXT_WORD.match(prompt, start + 1 + len(layout.text))):
        return Guess(b'"', "the end of a quotation", 0.7)
    is_new_word = word[0].startswith(b" ")
    return Guess(word[0], ("a quotation", is_new_word, word[0][1:2].isupper()), 0.45 if is_new_word else 0.7)


def _longest_match(text: bytes, source: bytes, options: bytes | None) -> tuple[int, bytes]:
    best = 0, b""
    for length in _PRIORS:
        if length > len(text) or (start := source.rfind(text[-length:], 0, -1)) < 0:
            break
        following = source[start + length : start + length + _REPEATED_BYTES]
        if options is None or following[0] in options:
            best = length, following
    return best
