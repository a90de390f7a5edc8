"""Runs of a text's words, characters or other chunks, in space that is linear in the text."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cfgdecode import ir
from cfgdecode.limits import check_deadline

_WORDS = re.compile(r"\w+|\s+|[^\w\s]+")
# Some scripts put no space between words, so a quote may begin and end at any of their letters.
_UNSPACED = "".join(rf"\p{{{name}}}" for name in ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar"))
_QUOTABLE = rf"(?V1)[\w--[{_UNSPACED}]]+|(?=\S)\X"


def word_chunks(text: str) -> list[str]:
    """As llguidance cuts it: into words, runs of spaces, and runs of other signs."""
    return _WORDS.findall(text)


def quotes_of(text: str, unit: str) -> ir.Regex:
    """Any non-empty run of the text's words or characters. Each punctuation mark counts as a word."""
    if unit == "word":
        import regex

        text = text.strip()
        starts, ends = np.array([word.span() for word in regex.finditer(_QUOTABLE, text)] or [(0, 0)]).T
        text = text[: ends[-1]]
    else:
        starts, ends = np.arange(len(text)), np.arange(len(text)) + 1
    return ir.without(runs_between(text, starts, ends), "")


def runs_of_chunks(chunks: Sequence[str]) -> ir.Regex:
    """Any run of adjacent chunks, including the empty one."""
    bounds = np.unique(np.cumsum([0, *map(len, chunks)]))
    return runs_between("".join(chunks), bounds[:-1], bounds)


def runs_between(text: str, starts: NDArray[np.intp], ends: NDArray[np.intp]) -> ir.Regex:
    """Each text from one of `starts` to one of `ends`. Both ascend, and the text's length is the last end."""
    if not text:
        return ""
    offsets = np.arange(len(text) + 1)
    to_end = ends[np.searchsorted(ends, offsets)] - offsets
    in_order = starts[np.argsort(_suffix_ranks(text)[starts])]
    return ir.runs(text, in_order.astype(np.intc).tobytes(), to_end.astype(np.intc).tobytes())


def _suffix_ranks(text: str) -> NDArray[np.int64]:
    """The rank of each suffix, by prefix doubling: each round sorts by twice as many characters as the one before."""
    ranks = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4").astype(np.int64)
    sorted_by = 1
    while True:
        check_deadline()
        keys = ranks << 32
        keys[: max(len(text) - sorted_by, 0)] |= ranks[sorted_by:] + 1
        distinct, ranks = np.unique(keys, return_inverse=True)
        if len(distinct) == len(text):
            return ranks
        sorted_by *= 2
