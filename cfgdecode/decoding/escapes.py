"""Escapes what a model means as text inside a JSON string.

A model that writes `"Press the "` has closed its string, and the mask then rules out the word that it wants next. That
word shows that the quotation mark was text, so the mark is taken back and written as `\\"`. Likewise, a raw line break
or a lone backslash that the model wants is written as its escape.

Nothing here follows the JSON. The grammar itself shows where a string is: `\\"` may come there, and `\\q` may not.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from cfgdecode import _core
from cfgdecode.decoding.cursor import Cursor
from cfgdecode.matcher import Matcher
from cfgdecode.vocabulary import tokens_of

_TOKENS_READ = 256  # How many tokens of the string are searched for an open quotation.
_BYTES_COMPARED = 6

_LAST_MARK = re.compile(rb'"[, ]{0,2}\Z|\\(?:u[0-9a-fA-F]{0,3})?\Z')
_STRING_SO_FAR = re.compile(rb'(?:\A|(?<!\\)")((?:[^"\\]|\\.)*)\Z', re.DOTALL)
_BEFORE_OPENING = re.compile(rb"(?:\A|[\s(\[{=:]|\\[nt])\Z")
_WORD = re.compile(rb" ?[\w\x80-\xff]")
_SIGN = re.compile(rb' ?[^\s,:{}\[\]"]')
_MARK_AND_WORD = re.compile(rb'"[\w\x80-\xff]')
_TO_ESCAPE = re.compile(rb'\\["\\/bfnrt]|\\\'|["\\\n\t\r]')
_ESCAPES = {b'"': b'\\"', b"\\": b"\\\\", b"\n": b"\\n", b"\t": b"\\t", b"\r": b"\\r", b"\\'": b"'"}


class Rewrite(NamedTuple):
    length: int  # How many tokens of the output are kept.
    tokens: list[int]  # The tokens that follow the kept ones.


class _Mark(NamedTuple):
    """A quotation mark or a backslash at the end of the text, which may turn out to be text itself."""

    place: int  # The index of the token that holds the mark.
    before: bytes  # The bytes before the mark in that token.
    text: bytes  # The mark and all the text after it.


class Escaper:
    """Proposes rewrites for one output. It never moves the cursor."""

    def __init__(self, cursor: Cursor, prompt_ids: list[int]) -> None:
        self._cursor, self._prompt_ids = cursor, prompt_ids
        self._writes_lone_backslashes = False
        self._texts = tokens_of(cursor.constraint.vocabulary).texts
        self._spelling: Callable[[int], bytes] = tokens_of(cursor.constraint.vocabulary).names.spelling

    def rewritable_token(self) -> int | None:
        """The index of a token that may yet be rewritten, depending on the token that the model wants next."""
        return mark.place if (mark := self._rewritable_mark()) else None

    def may_rewrite(self) -> bool:
        return not self._cursor.is_in_prefix and (
            is_in_string(self._cursor.matcher, b"") or bool(self._rewritable_mark())
        )

    def rewrite(self, wanted_token: int) -> Rewrite | None:
        """The rewrite, if any, given the token that the model wants most before masking."""
        cursor = self._cursor
        wanted = self._texts[wanted_token] if wanted_token < len(self._texts) else None
        if not wanted:
            return None
        if _core.look_ahead(cursor.matcher, wanted) is not None:
            return self._word_after_backslash(wanted)
        if (mark := self._rewritable_mark()) is None:
            return self._spelled(len(cursor.ids), _escaped(wanted)) if self._is_text(wanted) else None
        if mark.text.startswith(b"\\"):
            whole = mark.text + wanted
            is_escape = re.match(rb'\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4}|u[0-9a-fA-F]*\Z)', whole)
            self._writes_lone_backslashes |= not is_escape
            return None if is_escape else self._spelled(mark.place, mark.before + _escaped(whole))
        if not follows_as_text(self._string_before(mark.place, mark.before), wanted, is_next=mark.text == b'"'):
            return None
        # The model chooses again at a second quotation mark, which may be the true end of the string. It also does so
        # where it would go on with code, as in: "We saw " + name.
        kept = b"" if wanted.startswith(b" +") else wanted.partition(b'"')[0]
        return self._spelled(mark.place, mark.before + b"\\" + mark.text + _escaped(kept))

    def _word_after_backslash(self, wanted: bytes) -> Rewrite | None:
        """LaTeX's `\\frac` is no form feed, and after `C:\\Users` with one backslash, `\\new` is no line break."""
        pattern = rb"[bfnrt][a-z]" if self._writes_lone_backslashes else rb"[bf][a-z]"
        if not re.match(pattern, wanted) or (mark := self._rewritable_mark()) is None or mark.text != b"\\":
            return None
        return self._spelled(mark.place, mark.before + b"\\\\" + wanted)

    def _is_text(self, wanted: bytes) -> bool:
        """Whether a token that the grammar rules out inside a string was meant as text of the string."""
        if b'"' not in wanted:
            return _escaped(wanted) != wanted
        is_open = _has_open_quotation(self._string_before(len(self._cursor.ids), b""))
        return bool(_MARK_AND_WORD.search(wanted)) or (is_open and b"\n" not in wanted)

    def _rewritable_mark(self) -> _Mark | None:
        cursor, ids = self._cursor, self._cursor.ids
        if cursor.matched < len(ids) or not (found := _LAST_MARK.search(b"".join(map(self._spelling, ids[-5:])))):
            return None
        index, tail = len(ids), b""
        while len(tail) < len(found[0]):
            tail = self._spelling(ids[index := index - 1]) + tail
        mark = _Mark(index, tail[: -len(found[0])], found[0])
        if index < len(cursor.constraint.prefix) - 1 or not is_in_string(self._matcher_at(index), mark.before):
            return None
        is_rewritable = mark.text.startswith(b"\\") or may_be_text(
            self._string_before(index, mark.before), self._prompt
        )
        return mark if is_rewritable else None

    @cached_property
    def _prompt(self) -> bytes:
        return b"".join(map(self._spelling, self._prompt_ids))

    def _string_before(self, index: int, more: bytes) -> bytes:
        text = b"".join(map(self._spelling, self._cursor.ids[max(index - _TOKENS_READ, 0) : index])) + more
        return last_string(text)

    def _matcher_at(self, index: int) -> Matcher:
        matcher = self._cursor.matcher.fork()
        matcher.rollback(len(self._cursor.ids) - index)
        return matcher

    def _spelled(self, index: int, text: bytes) -> Rewrite | None:
        """A rewrite that puts `text` after `index` tokens. None unless the grammar and the budget allow that."""
        matcher = self._matcher_at(index)
        tokens = _core.spell_next(matcher, text)
        return Rewrite(index, tokens) if tokens and matcher.count_acceptable(tokens) == len(tokens) else None


def may_be_text(string: bytes, prompt: bytes) -> bool:
    """Whether a quotation mark after `string` may be text.

    If not, it ends the string, whatever the model wants next.
    """
    if _BEFORE_OPENING.search(string[-2:]) or _has_open_quotation(string):
        return True
    # The prompt may have the same mark in a sentence, where it ends no quotation, as in: a 27" screen.
    pattern = re.escape(string[-_BYTES_COMPARED:]) + rb'(?=",? [\w\x80-\xff])'
    places = (found.end() for found in re.finditer(pattern, prompt))
    return any(prompt.count(b'"', prompt.rfind(b"\n", 0, each) + 1, each) % 2 == 0 for each in places)


def follows_as_text(string: bytes, wanted: bytes, *, is_next: bool) -> bool:
    """Whether `wanted` shows that the mark after `string` was text. `is_next` says that nothing follows the mark yet.

    Punctuation that the schema forbids, such as a comma after the last field, is no sign of text.
    """
    if _has_open_quotation(string):
        is_sign = _SIGN.match(wanted) or wanted[:1] in b'",:' or wanted == b" "
        return bool(_WORD.match(wanted) or (is_next and is_sign))
    if _BEFORE_OPENING.search(string[-2:]):
        # A quotation begins right after its mark. In `["", 1]` the mark has ended an empty string.
        begins = wanted[:1] != b" " and (_WORD.match(wanted) or (string and _SIGN.match(wanted)))
        return is_next and bool(begins or (string and wanted.startswith(b" +")))
    # The prompt has a space after this mark, and before a digit most tokenizers make that space a token.
    return bool(_WORD.match(wanted)) or (is_next and wanted == b" ")


def last_string(text: bytes) -> bytes:
    """The contents so far of the string that `text` ends inside."""
    found = _STRING_SO_FAR.search(text)
    return found[1] if found else text


def is_in_string(matcher: _core.Matcher, text: bytes) -> bool:
    """Whether the matcher would be inside a JSON string after `text`."""
    takes_escape = any(_core.look_ahead(matcher, text + each) is not None for each in (b'\\"', b"\\\\", b"\\n"))
    return takes_escape and _core.look_ahead(matcher, text + b"\\q") is None


def _has_open_quotation(string: bytes) -> bool:
    marks = [found.start() for found in re.finditer(rb"\\.", string) if found[0] == b'\\"']
    return len(marks) % 2 == 1 and bool(_BEFORE_OPENING.search(string[max(marks[-1] - 2, 0) : marks[-1]]))


def _escaped(text: bytes) -> bytes:
    return _TO_ESCAPE.sub(lambda found: _ESCAPES.get(found[0], found[0]), text)
