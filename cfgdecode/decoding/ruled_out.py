"""The texts that checks have ruled out, as a trie of bytes, so that no other choice of tokens brings one back.

Where whitespace means nothing a state loops on it, and where letter case means nothing it reads both cases alike. So
after `{"age": 200}` has failed at its number, `{ "age":200,` is ruled out too, while `{"age": 2000` is not.
"""

from __future__ import annotations

from collections.abc import Iterable

from cfgdecode.frontends.checks import Fault, Span

END = 256  # Stands for the end of the text among the bytes.


def bits_of(symbols: Iterable[int]) -> int:
    """A set of bytes, and perhaps END, as one number."""
    return sum(1 << each for each in set(symbols))


EVERYTHING = bits_of(range(END + 1))
_WHITESPACE = bits_of(b" \t\n\r")
_WORD = bits_of([each for each in range(256) if each >= 128 or bytes([each]).isalnum() or each == ord("_")])
_LOWER = [*bytes(range(256)).lower(), END]


class State:
    """A text that some failed text begins with."""

    __slots__ = ("banned", "edges", "folds_case", "left", "skips_whitespace")

    def __init__(self) -> None:
        self.edges: dict[int, State] = {}
        self.banned = 0  # What may not come next.
        self.folds_case = self.skips_whitespace = False
        self.left = 1.0  # The share of the model's probability from here on that is not ruled out, as far as is known.

    def after(self, symbols: Iterable[int]) -> State | None:
        """DEAD if that is ruled out, and None if no failed text begins so."""
        state = self
        for each in symbols:
            if state.banned >> each & 1:
                return DEAD
            if not (state.skips_whitespace and _WHITESPACE >> each & 1):
                if (following := state.edges.get(_LOWER[each] if state.folds_case else each)) is None:
                    return None
                state = following
        return DEAD if state.banned == EVERYTHING else state

    def _extended(self, byte: int) -> State:
        if self.skips_whitespace and _WHITESPACE >> byte & 1:
            return self
        return self.edges.setdefault(_LOWER[byte] if self.folds_case else byte, State())

    def _allow_only(self, words: list[bytes], *, is_start: bool) -> None:
        rests: dict[int, list[bytes]] = {}
        for word in filter(None, words):
            rests.setdefault(word[0], []).append(word[1:])
        allowed = bits_of([*rests, *bytes(rests).upper()]) | _WHITESPACE * is_start
        self.banned |= EVERYTHING & ~allowed if all(words) else _WORD & ~allowed
        self.folds_case = True
        for byte, own in rests.items():
            if any(own) or _WORD >> byte & 1:  # After a word that ends in a bracket, anything may come.
                self._extended(byte)._allow_only(own, is_start=False)


DEAD = State()
DEAD.banned, DEAD.left = EVERYTHING, 0.0


def rule_out(root: State, text: str, fault: Fault, followers: int | None = None) -> None:
    """`followers` is what may not come after the place that the fault blames. By default, all that ends a word."""
    end = len(text) if fault.end is None else fault.end
    gaps, caseless, state = _offsets(fault.gaps, 1), _offsets(fault.caseless, 0), root
    for offset, character in enumerate(text[:end]):
        state.skips_whitespace |= offset in gaps
        if fault.offers and offset == fault.offers.start:
            state._allow_only([word.encode().lower() for word in fault.offers.words], is_start=True)
        for byte in character.encode():
            state.folds_case |= offset in caseless
            state = state._extended(byte)
    if fault.end is None:
        state.skips_whitespace |= end in gaps
        state.banned |= 1 << END
    else:
        state.banned |= _ending_a_word(text, end) if followers is None else followers


def _ending_a_word(text: str, end: int) -> int:
    """That "nam" has failed says nothing of "name", and that 12 has failed says nothing of 12.5."""
    last, following = text[end - 1 : end].encode(), text[end : end + 1].encode()
    if not last or not _WORD >> last[0] & 1 or (following and _WORD >> following[0] & 1):
        return EVERYTHING
    return EVERYTHING & ~_WORD & ~bits_of(b"." * (last.isdigit() and following != b"."))


def _offsets(spans: Iterable[Span], beyond: int) -> set[int]:
    return {offset for start, end in spans for offset in range(start, end + beyond)}
