"""The names of a vocabulary's special and added tokens."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from typing import Any

from cfgdecode.arguments import whole_number
from cfgdecode.errors import ArgumentTypeError, VocabularyError


class TokenNames:
    """The names of tokens. `ids` has every name. A special token has no bytes, so only its name can stand for it."""

    def __init__(self, names: Any, tokens: Sequence[bytes | None]) -> None:
        if not isinstance(names, Mapping):
            raise ArgumentTypeError(f"token_names must be a dict from name to id; got {type(names).__name__}")
        self.ids: dict[str, int] = {}
        for name, value in names.items():
            if not isinstance(name, str):
                raise ArgumentTypeError(f"a token's name must be a str; got {type(name).__name__}")
            self.ids[name] = whole_number(value, f"the id of the token {name!r}")
            if self.ids[name] >= len(tokens):
                raise VocabularyError(f"the token {name!r} has the id {value}, which is not among the {len(tokens)}")
        self.last_id = max(self.ids.values(), default=-1)
        self._tokens = tokens
        self._special = {name: each for name, each in self.ids.items() if name and not tokens[each]}
        self._name_of = {each: name for name, each in reversed(self._special.items())}
        self._added = {each: text.decode(errors="ignore") for each in self.ids.values() if (text := tokens[each])}
        self._initials = {name[0] for name in self._special}
        self._lengths = sorted(set(map(len, self._special)), reverse=True)

    def spelling(self, token: int | str) -> bytes:
        """A token's bytes, or else its name; empty if it has neither."""
        each = self.ids.get(token) if isinstance(token, str) else token
        if each is not None and each < len(self._tokens) and (text := self._tokens[each]):
            return text
        return (token if isinstance(token, str) else self._name_of.get(token, "")).encode(errors="replace")

    def special(self) -> Mapping[int, str]:
        return self._name_of

    def added_text(self, token: int | str) -> str | None:
        """The text of a token that has both a name and bytes."""
        each = self.ids.get(token) if isinstance(token, str) else token
        return None if each is None else self._added.get(each)

    def split(self, text: str, as_text: Container[int] = ()) -> list[str | int]:
        """`text`, with an id in place of each special token's name, other than those of the ids `as_text`."""
        pieces: list[str | int] = []
        start = 0
        for offset in [offset for offset, character in enumerate(text) if character in self._initials]:
            for length in self._lengths if offset >= start else ():
                each = self._special.get(name := text[offset : offset + length])
                if each is not None and each not in as_text:
                    pieces += text[start:offset], each
                    start = offset + len(name)
                    break
        return [piece for piece in (*pieces, text[start:]) if piece != ""]
