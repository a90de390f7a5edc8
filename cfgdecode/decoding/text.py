"""From generated ids to text, through the same bytes that were matched."""

from __future__ import annotations

import codecs
from collections.abc import Iterable, Sequence

from cfgdecode.vocabulary import Vocabulary, tokens_of

_Utf8Decoder = codecs.getincrementaldecoder("utf-8")


class TextDecoder:
    """Gives each character as soon as its last byte arrives, and ignores everything from the first stop id on.

    In text that `is_constrained`, a special token is there because the grammar asked for it, and is given by its name.
    """

    def __init__(self, vocabulary: Vocabulary, stop_ids: Sequence[int], *, is_constrained: bool) -> None:
        tokens = tokens_of(vocabulary)
        self._tokens = tokens.texts
        self._names = tokens.names if is_constrained else None
        self._stop_ids = stop_ids
        self._drops_first_space = self._drops_space = tokens.table.drops_first_space
        # Only free or cut-off text can be invalid.
        self._utf8 = _Utf8Decoder(errors="replace")
        self.has_stopped = False
        self.count = 0  # The number of ids before the stop id.

    def bytes_of(self, token: int, *, is_first: bool) -> bytes:
        data = b""
        if token < len(self._tokens):
            data = self._tokens[token] or (self._names.spelling(token) if self._names else b"")
        return data.removeprefix(b" ") if is_first and self._drops_first_space else data

    def feed(self, ids: Iterable[int], *, final: bool = False) -> str:
        pieces = []
        for each in ids:
            if self.has_stopped or each in self._stop_ids:
                self.has_stopped = True
                break
            self.count += 1
            pieces.append(self.bytes_of(each, is_first=False))
        data = b"".join(pieces)
        if self._drops_space and data:
            data, self._drops_space = data.removeprefix(b" "), False
        return self._utf8.decode(data, final)
