"""The draft of one output: its forced text, with a guess at each choice, for as long as all are likely to be right."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from cfgdecode import _core
from cfgdecode.generation.drafts.json_guesses import JsonGuesser
from cfgdecode.generation.drafts.layout import WHITESPACE, Layout, Place
from cfgdecode.generation.drafts.memory import MAX_TEXT_BYTES, Guess, Memory
from cfgdecode.matcher import Matcher
from cfgdecode.vocabulary.names import TokenNames

_LONGEST_BYTES = 120
_LONGEST_TOKENS = 32
_LEAST_CHANCE = 0.2
_FEW_CHOICES = 4
_NAMED_TOKEN = b"\xff"  # Among the options of `look_ahead`.
_REPEATED_BYTES = 5  # In one guess.
# If so many of the last bytes have come before, the chance that what followed them will follow again.
_REPEAT_PRIORS = {32: 0.85, 16: 0.65, 8: 0.4, 4: 0.2}


class Draft(NamedTuple):
    tokens: list[int]
    chances: list[float]  # That the draft is right up to each token.


class Drafter:
    def __init__(self, memory: Memory, names: TokenNames, prompt_ids: Sequence[int]) -> None:
        self._memory, self._spelling = memory, names.spelling
        self._prompt = b"".join(map(self._spelling, prompt_ids[-MAX_TEXT_BYTES // 4 :]))
        self._text, self._tokens_read = b"", 0
        self._layout, self._json = Layout(memory.style), JsonGuesser()
        if not memory.outputs:  # Examples in the prompt show the layout that the model will follow.
            self._layout = Layout(self._layout.after(self._prompt[-1024:]).style)
        self._open_guesses: list[tuple[int, Guess]] = []  # Each with its offset in the output.

    def read(self, ids: Sequence[int]) -> None:
        """All of the output so far."""
        for piece in map(self._spelling, ids[self._tokens_read :]):
            before, self._layout = self._layout, self._layout.after(piece)
            self._json.note(before, self._layout)
            self._text += piece
        self._tokens_read = len(ids)
        for offset, guess in self._open_guesses:
            written = self._text[offset : offset + len(guess.text)]
            if written:
                self._memory.note(guess, guess.text.startswith(written))
            if written != guess.text:
                break
        self._open_guesses = []

    def finish(self, ids: Sequence[int]) -> None:
        self.read(ids)
        self._memory.add_output(self._text)
        self._memory.style = self._layout.style

    def draft(self, matcher: Matcher) -> Draft:
        """For the matcher of the output that was read. It is left as it was."""
        forced = matcher.forced_tokens()[:_LONGEST_TOKENS]
        matcher.accept_tokens(forced)
        try:
            rest = self._guessed_tokens(matcher, b"".join(map(self._spelling, forced)))
        finally:
            matcher.rollback(len(forced))
        return Draft((forced + rest.tokens)[:_LONGEST_TOKENS], ([1.0] * len(forced) + rest.chances)[:_LONGEST_TOKENS])

    def _guessed_tokens(self, matcher: Matcher, forced: bytes) -> Draft:
        text, chances, is_whole = self._guessed_text(matcher, self._text + forced, self._layout.after(forced))
        tokens = _core.spell_next(matcher, text)
        draft, end = Draft([], []), 0
        for token in tokens[: matcher.count_acceptable(tokens)]:
            end = min(end + len(self._spelling(token)), len(text))
            draft.tokens.append(token)
            draft.chances.append(chances[end - 1])
        if draft.tokens and end == len(text) and not is_whole:  # A longer token may take its place.
            draft.chances[-1] *= _chance_to_stand(self._spelling(draft.tokens[-1]))
        return draft

    def _guessed_text(self, matcher: Matcher, written: bytes, layout: Layout) -> tuple[bytes, list[float], bool]:
        """The text, the chance that it is right up to each byte, and whether it finishes the output."""
        text, chances, chance, guess = b"", list[float](), 1.0, Guess(b"", None, 1)
        while (ahead := _core.look_ahead(matcher, text + guess.text)) is not None:
            forced, options, _ = ahead
            if guess.text:
                self._open_guesses.append((len(written) + len(text), guess))
                chance *= self._memory.chance(guess)
            text, layout = text + guess.text + forced, layout.after(guess.text + forced)
            chances += [chance] * (len(text) - len(chances))
            if options == b"":
                return text, chances, True
            if chance < _LEAST_CHANCE or len(text) > _LONGEST_BYTES:
                break
            found = self._json.guess(matcher, text, layout, options)
            found = found or self._repeat(written + text, layout, options) or _choice(options, layout)
            if not found:
                break
            guess = found
        return text, chances, False

    def _repeat(self, text: bytes, layout: Layout, options: bytes | None) -> Guess | None:
        """What followed the same bytes before: in this output, in the grammar's earlier ones, or in the prompt."""
        sources = {"output": text[-MAX_TEXT_BYTES:], "earlier": self._memory.outputs, "prompt": self._prompt}
        best = None
        for length, prior in reversed(_REPEAT_PRIORS.items()):
            found = None
            for name, source in sources.items() if length <= len(text) else ():
                if (start := source.rfind(text[-length:], 0, -1)) >= 0:
                    following = source[start + length : start + length + _REPEATED_BYTES]
                    if options is None or following[0] in options:
                        found = Guess(following, (name, length, options is None), prior)
                        break
            if found is None:
                break
            best = found
        if best and options is not None:  # The grammar may force the rest.
            return best._replace(text=best.text[:1], prior=max(best.prior, 1 / len(options)) ** 0.5)
        if best and layout.place is Place.IN_STRING and b'"' in best.text:  # The layout knows better from there.
            return best._replace(text=best.text[: best.text.index(b'"') + 1])
        return best


def _choice(options: bytes | None, layout: Layout) -> Guess | None:
    """One of a few, blindly. If it is right, much forced text may follow."""
    visible = b"" if options is None else options.translate(None, WHITESPACE + _NAMED_TOKEN)
    if not 0 < len(visible) <= _FEW_CHOICES:
        return None
    return Guess(visible[:1], ("choice", len(visible), visible == options), 0.9 / len(visible))


def _chance_to_stand(last: bytes) -> float:
    """For the token at the end of a draft. A space or a part of a word often joins what follows."""
    return 0.5 if last[-1:].isalnum() or last.isspace() else 0.8
