"""Drafts the next tokens of one output: forced text, and a guess at each choice, while all are likely to be right."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from cfgdecode import _core
from cfgdecode.decoding.drafts.json_guesses import JsonGuesser
from cfgdecode.decoding.drafts.layout import WHITESPACE, Layout, Place
from cfgdecode.decoding.drafts.memory import MAX_TEXT_BYTES, Guess, Memory
from cfgdecode.decoding.drafts.repeats import quotation, repeats
from cfgdecode.matcher import Matcher
from cfgdecode.vocabulary.names import TokenNames

_LONGEST_BYTES = 120
_LONGEST_TOKENS = 32
_LEAST_CHANCE = 0.2
_EXAMPLE_BYTES = 2048
_FEW_CHOICES = 4
_NAMED_TOKEN = b"\xff"  # Stands for a named token among the options of `look_ahead`.


class Draft(NamedTuple):
    tokens: list[int]
    chances: list[float]  # For each token, the chance that the draft is right up to and including it.


class Drafter:
    def __init__(self, memory: Memory, names: TokenNames, prompt_ids: Sequence[int]) -> None:
        self._memory, self._spelling = memory, names.spelling
        self._prompt = b"".join(map(self._spelling, prompt_ids[-MAX_TEXT_BYTES // 4 :]))
        self._text, self._tokens_read, self._abandoned = b"", 0, b""
        self._layout, self._json = Layout(memory.style), JsonGuesser(memory.history)
        if not memory.outputs:  # Examples in the prompt show the layout and the keys that the model will follow.
            self._layout = Layout(memory.history.learn(self._layout, self._prompt[-_EXAMPLE_BYTES:]).style)
        # Guesses that are not scored yet, by offset in the output. The drafted one is first in each list.
        self._open_guesses: list[tuple[int, list[Guess]]] = []

    def read(self, ids: Sequence[int]) -> None:
        """Takes all the ids of the output so far, and scores the earlier guesses against them."""
        new = b"".join(map(self._spelling, ids[self._tokens_read :]))
        self._text, self._tokens_read = self._text + new, len(ids)
        self._layout = self._memory.history.learn(self._layout, new)
        for offset, guesses in self._open_guesses:
            written = self._text[offset:]
            for guess in guesses if written else ():
                self._memory.note(guess, guess.text.startswith(written[: len(guess.text)]))
            if not written.startswith(guesses[0].text):
                break
        self._open_guesses = []

    def take_back(self, ids: Sequence[int], length: int) -> None:
        """Keeps only the first `length` ids. The rest is remembered, since the model is likely to write it again."""
        self.read(ids)
        self._abandoned = (self._abandoned + self._text)[-MAX_TEXT_BYTES:]
        self._text, self._tokens_read = b"".join(map(self._spelling, ids[:length])), length
        self._layout = Layout(self._layout.style).after(self._text)

    def finish(self, ids: Sequence[int]) -> None:
        self.read(ids)
        self._memory.add_output(self._text)
        self._memory.style = self._layout.style

    def draft(self, matcher: Matcher) -> Draft:
        """`matcher` must have accepted the ids that were last `read`. It is left unchanged."""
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
        # The model may prefer a longer token in place of the last.
        if draft.tokens and end == len(text) and not is_whole:
            draft.chances[-1] *= _chance_to_stand(self._spelling(draft.tokens[-1]))
        return draft

    def _guessed_text(self, matcher: Matcher, written: bytes, layout: Layout) -> tuple[bytes, list[float], bool]:
        """The text, the chance that it is right up to each byte, and whether it finishes the output."""
        text, chances, chance, guesses = b"", list[float](), 1.0, [Guess(b"", None, 1)]
        while guesses and (ahead := _core.look_ahead(matcher, text + guesses[0].text)) is not None:
            (forced, options, _), guess = ahead, guesses[0]
            if guess.text:
                self._open_guesses.append((len(written) + len(text), guesses))
                chance *= self._memory.chance(guess)
            text, layout = text + guess.text + forced, layout.after(guess.text + forced)
            chances += [chance] * (len(text) - len(chances))
            if options == b"":
                return text, chances, True
            if chance < _LEAST_CHANCE or len(text) > _LONGEST_BYTES:
                break
            guesses = self._guesses(matcher, written, text, layout, options)
        return text, chances, False

    def _guesses(
        self, matcher: Matcher, written: bytes, text: bytes, layout: Layout, options: bytes | None
    ) -> list[Guess]:
        """Guesses at what follows `text`, the likeliest first. All are scored later, so that the best kind rises."""
        # Tokenizers have one token for a brace and a quotation mark. So whitespace follows a brace that came alone.
        has_gap = not text and written == self._text and written.endswith(b"{")
        of_json = self._json.guess(matcher, text, layout, options, has_gap=has_gap)
        if of_json and (of_json.text.isspace() or layout.place not in (Place.AFTER_COLON, Place.IN_SCALAR)):
            return [of_json]
        so_far = (written + text)[-MAX_TEXT_BYTES:]
        sources = {"output": so_far, "earlier": self._memory.outputs, "prompt": self._prompt}
        sources |= {"abandoned": self._abandoned} if self._abandoned else {}
        found = [of_json, self._json.as_before(layout, options), *repeats(so_far, sources, layout, options)]
        found += [quotation(self._prompt, layout)] if options is None else []
        guesses = filter(None, found if any(found) else [_choice(options, layout)])
        return sorted(guesses, key=self._memory.chance, reverse=True)


def _choice(options: bytes | None, layout: Layout) -> Guess | None:
    """A blind guess among a few allowed bytes. If it is right, much forced text may follow."""
    visible = b"" if options is None else options.translate(None, WHITESPACE + _NAMED_TOKEN)
    if not 0 < len(visible) <= _FEW_CHOICES:
        return None
    return Guess(visible[:1], ("choice", len(visible), visible == options), 0.9 / len(visible))


def _chance_to_stand(last: bytes) -> float:
    """The chance that the model keeps a draft's last token. A space or a part of a word often joins what follows."""
    return 0.5 if last[-1:].isalnum() or last.isspace() else 0.8
