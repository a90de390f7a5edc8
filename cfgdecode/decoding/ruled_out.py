"""The texts that checks have ruled out, as a trie of bytes, so that no other choice of tokens brings one back.

Where whitespace means nothing a state loops on it, and where letter case means nothing it reads both cases alike. So
after `{"age": 200}` has failed at its number, `{ "age":200,` is ruled out too, while `{"age": 2000` is not.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable
from operator import itemgetter
from weakref import WeakKeyDictionary

from cfgdecode.frontends.checks import Fault, Span, Suggestions
from cfgdecode.vocabulary import Vocabulary, tokens_of

END = 256  # Stands for the end of the text among the bytes.


def bits_of(symbols: Iterable[int]) -> int:
    """A set of bytes, and perhaps END, as one number."""
    return sum(1 << each for each in set(symbols))


EVERYTHING = bits_of(range(END + 1))
_WHITESPACE = bits_of(b" \t\n\r")
_WORD = bits_of([each for each in range(256) if each >= 128 or bytes([each]).isalnum() or each == ord("_")])
_SORTED: WeakKeyDictionary[Vocabulary, tuple[list[bytes], list[int]]] = WeakKeyDictionary()
_FOLDED = [*bytes(range(256)).lower().translate(bytes.maketrans(b"\t\n\r", b"   ")), END]


class State:
    """A node of the trie. It stands for a prefix of some failed text."""

    __slots__ = ("banned", "edges", "folds_case", "left", "skips_whitespace")

    def __init__(self) -> None:
        self.edges: dict[int, State] = {}
        self.banned = 0  # The symbols that may not come next, as bits.
        self.folds_case = False  # If true, the state also treats any whitespace as a space.
        self.skips_whitespace = False
        self.left = 1.0  # The share of the model's probability from here on that is not known to be ruled out.

    def after(self, symbols: Iterable[int]) -> State | None:
        """The state after `symbols`: DEAD if they are ruled out, and None if no failed text begins that way."""
        state = self
        for each in symbols:
            if state.banned >> each & 1:
                return DEAD
            if not (state.skips_whitespace and _WHITESPACE >> each & 1):
                if (following := state.edges.get(_FOLDED[each] if state.folds_case else each)) is None:
                    return None
                state = following
        return DEAD if state.banned == EVERYTHING else state

    def _extended(self, byte: int) -> State:
        if self.skips_whitespace and _WHITESPACE >> byte & 1:
            return self
        return self.edges.setdefault(_FOLDED[byte] if self.folds_case else byte, State())

    def _allow_only(self, words: list[bytes], *, is_start: bool) -> None:
        rests: dict[int, list[bytes]] = {}
        for word in filter(None, words):
            rests.setdefault(word[0], []).append(word[1:])
        allowed = bits_of([*rests, *bytes(rests).upper()]) | _WHITESPACE * (is_start or ord(" ") in rests)
        self.banned |= EVERYTHING & ~allowed if all(words) else _WORD & ~allowed
        self.folds_case = True
        for byte, own in rests.items():
            if any(own) or _WORD >> byte & 1:  # After a word that ends in a bracket, anything may come.
                following, is_gap = self._extended(byte), not _WORD >> byte & 1
                following.skips_whitespace |= is_gap
                following._allow_only([each.lstrip() if is_gap else each for each in own], is_start=is_gap)


DEAD = State()
DEAD.banned, DEAD.left = EVERYTHING, 0.0


def rule_out(root: State, text: str, fault: Fault, followers: int | None = None) -> None:
    """Adds a failed text to the trie.

    `followers` are the symbols that may not come after the place that the fault blames. By default they are all that
    would end a word.
    """
    end = len(text) if fault.end is None else fault.end
    gaps, caseless, state = _offsets(fault.gaps, 1), _offsets(fault.caseless, 0), root
    before_suggestions = fault.suggestions and len(text[: fault.suggestions.start].rstrip())
    for offset, character in enumerate(text[:end]):
        state.skips_whitespace |= offset in gaps
        if offset == before_suggestions and not state.skips_whitespace and character.isspace():
            # Otherwise the word before could grow, and so avoid the suggested words.
            state.banned |= EVERYTHING & ~_WHITESPACE
        if fault.suggestions and offset == fault.suggestions.start:
            state._allow_only([word.encode().lower() for word in fault.suggestions.words], is_start=True)
        for byte in character.encode():
            state.folds_case |= offset in caseless
            state = state._extended(byte)
    if fault.end is None:
        state.skips_whitespace |= end in gaps
        state.banned |= 1 << END
    else:
        state.banned |= _ending_a_word(text, end) if followers is None else followers


def has_open_suggestions(root: State, text: str, suggestions: Suggestions) -> bool:
    state = root.after(text[: suggestions.start].encode())
    return state is None or any(state.after(f"{word} ".encode()) is not DEAD for word in suggestions.words)


def tokens_ruled_out(state: State, vocabulary: Vocabulary) -> list[int]:
    """The tokens that lead from `state` to a ruled-out text. The trie is walked together with the sorted tokens."""
    if vocabulary not in _SORTED:
        pairs = sorted([(text, token) for token, text in enumerate(tokens_of(vocabulary).texts) if text])
        _SORTED[vocabulary] = [text for text, _ in pairs], [token for _, token in pairs]
    (texts, ids), found = _SORTED[vocabulary], list[int]()
    waiting = [(state, 0, 0, len(ids))]  # The tokens in each range agree in the bytes before the depth.
    for state, depth, low, high in waiting:
        while (low := bisect_right(texts, b"", low, high, key=itemgetter(slice(depth, None)))) < high:
            byte = texts[low][depth]
            end = bisect_right(texts, byte, low, high, key=itemgetter(depth))
            if (following := state.after([byte])) is DEAD:
                found += ids[low:end]
            elif following is not None:
                waiting.append((following, depth + 1, low, end))
            low = end
    return found


def _ending_a_word(text: str, end: int) -> int:
    """The symbols that end the word before `end`.

    Only they are banned, since a failed "nam" says nothing of "name", and a failed 12 says nothing of 12.5.
    """
    last, following = text[end - 1 : end].encode(), text[end : end + 1].encode()
    if not last or not _WORD >> last[0] & 1 or (following and _WORD >> following[0] & 1):
        return EVERYTHING
    return EVERYTHING & ~_WORD & ~bits_of(b"." * (last.isdigit() and following != b"."))


def _offsets(spans: Iterable[Span], beyond: int) -> set[int]:
    return {offset for start, end in spans for offset in range(start, end + beyond)}
