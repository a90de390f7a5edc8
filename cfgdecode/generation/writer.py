"""Takes one sequence from its prompt to its end, for the decoding loop. An error in one sequence ends no other."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from cfgdecode.decoding.drafts.drafter import Draft, Drafter
from cfgdecode.decoding.drafts.lengths import best_last_question
from cfgdecode.decoding.escapes import Escaper, Rewrite
from cfgdecode.decoding.sequences import End, Odds, Sequence
from cfgdecode.errors import CfgdecodeError, DeadEnd, LimitExceeded
from cfgdecode.generation.retries import Retries
from cfgdecode.runtimes.base import Backend, Choice, Feed, Question, Row, Session

_LONGEST_SHOWN_PREFIX = 64  # The most tokens of a prefix in one pass, where the logits of each are wanted.


class Helpers(NamedTuple):
    """A writer's optional helpers. Without a drafter, each token takes a pass. Without retries, no check is run."""

    drafter: Drafter | None
    retries: Retries | None


HelpersFor = Callable[[Sequence], Helpers]


class Writer:
    def __init__(self, sequence: Sequence, backend: Backend, session: Session[Any], helpers: Helpers) -> None:
        self.sequence, self._backend, self._session, self._row = sequence, backend, session, Row()
        self._drafter, self._retries = helpers
        self._escaper = Escaper(sequence.cursor, sequence.task.inputs.prompt_ids) if sequence.cursor else None
        self._asks_always = backend.shows_every_step or backend.sampler.explains
        self._deadline = time.monotonic() + backend.settings.max_time
        self._fed = 0  # How many of the sequence's ids the model has had.
        # For the pass that is under way: the draft, and for each question the count of drafted tokens before it.
        self._draft, self._places = list[int](), list[int]()
        self._failures: dict[int, Exception] = {}  # The errors from making masks, by place in the draft.

    def close(self) -> None:
        self._session.release(self._row)
        if self._drafter is not None:
            self._drafter.finish(self.sequence.output[: -1 if self.sequence.end is End.STOP_TOKEN else None])

    # Before a pass

    def write_known(self) -> Iterator[Sequence]:
        """Appends the tokens that need no forward pass. They are fed with the next pass, if there is one."""
        sequence, retries = self.sequence, self._retries
        try:
            while not sequence.end:
                if retries and retries.has_been_here:
                    if (length := retries.before_choice()) is not None:
                        self._go_back(length)
                        continue
                    if (choice := retries.known_choice()) is None:
                        return
                    self._append(choice)
                    yield sequence
                elif not (tokens := self._forced_tokens()):
                    return
                else:
                    yield from self._write_forced(tokens)
        except Exception as error:
            sequence.fail(error)
            yield sequence

    def _write_forced(self, tokens: list[int]) -> Iterator[Sequence]:
        for token in tokens:
            if self._retries:
                self._retries.learn_forced(token)
            goes_on = self._append(Choice(token))
            yield self.sequence
            if not goes_on:
                return

    def _forced_tokens(self) -> list[int]:
        if (cursor := self.sequence.cursor) is None or self._asks_always or self._rewritable_token() is not None:
            return []
        return cursor.rest_of_prefix() if self._drafter is None else cursor.forced_tokens()

    def _rewritable_token(self) -> int | None:
        return self._escaper.rewritable_token() if self._escaper else None

    def feed(self, rows: int) -> Feed:
        """What to feed the model in a pass that `rows` sequences share."""
        sequence = self.sequence
        try:
            draft, places = self._checked(self._guess())
        except CfgdecodeError:  # If the real text causes the error too, its mask will raise it again.
            draft, places = Draft([], []), [0]
        if len(places) > 1:
            waiting = max(len(sequence.ids) - self._fed, 1)
            last = best_last_question(places, draft.chances, waiting, lambda count: self._session.cost(rows * count))
            places = places[: last + 1]
        self._draft, self._places = draft.tokens[: places[-1]], places
        wanted = [len(sequence.ids) - 1 + place for place in places]
        return Feed(self._row, sequence.ids + self._draft, wanted, len(self._draft))

    def _guess(self) -> Draft:
        sequence, cursor = self.sequence, self.sequence.cursor
        most = min(self._session.longest_draft(self._row, len(sequence.ids)), sequence.task.limit - sequence.length - 1)
        if cursor is None or most <= 0 or (self._retries and self._retries.has_been_here):
            return Draft([], [])
        if cursor.is_in_prefix:
            tokens = cursor.rest_of_prefix()[: min(most, _LONGEST_SHOWN_PREFIX)]
            return Draft(tokens, [1.0] * len(tokens))
        if self._drafter is None:
            return Draft([], [])
        self._drafter.read(cursor.ids)
        tokens, chances = self._drafter.draft(cursor.matcher)
        return Draft(tokens[:most], chances[:most])

    def _checked(self, draft: Draft) -> tuple[Draft, list[int]]:
        """The draft, and the places in it at which the model must be asked."""
        cursor, places = self.sequence.cursor, [0]
        if cursor is None or self._asks_always:
            return draft, list(range(len(draft.tokens) + 1))
        length = len(cursor.ids)
        try:
            for place, token in enumerate(draft.tokens, start=1):
                cursor.append(token)
                if not cursor.forced_tokens() or self._rewritable_token() is not None:
                    places.append(place)
        finally:
            cursor.truncate(length)
        return draft, places

    # During a pass

    def questions(self) -> list[Question]:
        sequence, cursor, began = self.sequence, self.sequence.cursor, time.perf_counter()
        if cursor is None or self._escaper is None:
            return [Question(sequence, [], sequence.length, None, None)]
        length, questions, self._failures = len(cursor.ids), [], {}
        words, needs_candidates = -(-len(sequence.task.vocabulary) // 32), self._retries is not None
        try:
            for place in self._places:
                mask, unbudgeted, needs_wanted = np.empty((1, words), np.int32), None, False
                try:
                    for token in self._draft[len(cursor.ids) - length : place]:
                        cursor.append(token)
                    cursor.fill(mask, 0, may_close=self._rewritable_token() is None)
                    if not sequence.was_shortened and cursor.is_narrowed():
                        cursor.fill_unbudgeted(unbudgeted := np.empty_like(mask), 0)
                    needs_wanted = self._escaper.may_rewrite()
                except (DeadEnd, LimitExceeded) as error:  # It matters only if the draft is right up to here.
                    self._failures[place] = error
                    cursor.fill_with_stops(mask, 0)
                if self._retries and not place and self._retries.has_been_here:
                    self._retries.leave_out_known(mask)
                    unbudgeted, needs_wanted = None, False
                questions.append(
                    Question(
                        sequence, self._draft[:place], length + place, mask, unbudgeted, needs_candidates, needs_wanted
                    )
                )
        finally:
            cursor.truncate(length)
        sequence.mask_seconds += time.perf_counter() - began
        return questions

    # After a pass

    def write_choices(self, choices: Iterator[Choice]) -> Iterator[Sequence]:
        """Appends the model's answers to the questions. `choices` is not read past the first that leaves the draft."""
        sequence = self.sequence
        sequence.cached_tokens = min(self._row.cached_tokens, len(sequence.task.inputs.ids))
        sequence.passes = self._row.passes
        try:
            for place, drafted in enumerate([*self._draft, -1]):
                self._fed = len(sequence.ids)
                if place in self._failures:
                    self._meet(self._failures[place])
                    return
                goes_on = self._take(next(choices) if place in self._places else Choice(drafted))
                yield sequence
                if not goes_on or sequence.ids[-1] != drafted:
                    return
        except Exception as error:
            sequence.fail(error)
            yield sequence

    def _meet(self, error: Exception) -> None:
        if not (self._retries and isinstance(error, DeadEnd)):
            raise error
        self._go_back(self._retries.after_dead_end(error))

    def _take(self, choice: Choice) -> bool:
        """Applies a choice. Returns whether the sequence just grew by one token, so that later answers still apply."""
        retries, stands = self._retries, True
        if retries and choice.candidates:
            stands = retries.learn(choice)
        elif retries:
            retries.learn_forced(choice.token)
        if self._escaper and choice.wanted is not None:
            rewrite = self._escaper.rewrite(choice.wanted)
            if rewrite and rewrite.length >= self.sequence.released:
                self._rewrite(rewrite, choice.odds)
                return False
        if retries and not stands:
            if retries.must_reconsider() or (known := retries.known_choice()) is None:
                return False
            choice = known._replace(was_overruled=choice.was_overruled)
        return self._append(choice)

    def _rewrite(self, rewrite: Rewrite, odds: Odds | None) -> None:
        if rewrite.length < self.sequence.length:
            self._go_back(rewrite.length)
        own = odds and odds._replace(chosen=odds.of_wanted, allowed=odds.of_wanted, is_escape=True)
        for token in rewrite.tokens:
            if not self._append(Choice(token, odds=own), is_substitute=True):
                return

    # Changing the sequence

    def _append(self, choice: Choice, *, is_substitute: bool = False) -> bool:
        """Appends a token.

        Returns whether it was kept, and the sequence goes on to a place that was not tried before.
        """
        sequence, retries = self.sequence, self._retries
        sequence.was_shortened |= choice.was_overruled
        sequence.odds += [choice.odds] if choice.odds else []
        if retries:
            retries.append(choice.token, is_substitute=is_substitute)
        sequence.append(choice.token)
        if not sequence.end and self._backend.stops(sequence):
            sequence.finish(End.CALLER)
        elif not sequence.end and time.monotonic() > self._deadline:
            sequence.finish(End.TIME)
        if retries and (length := retries.after_token()) is not None:
            self._go_back(length)
            return False
        holds = [retries.settled if retries else None, None if sequence.end else self._rewritable_token()]
        sequence.held_from = min([each for each in holds if each is not None], default=None)
        return not sequence.end and (is_substitute or not (retries and retries.has_been_here))

    def _go_back(self, length: int) -> None:
        sequence = self.sequence
        if self._drafter is not None and sequence.cursor is not None:
            self._drafter.take_back(sequence.cursor.ids, length)
        sequence.truncate(length)
        if self._retries:
            self._retries.truncate(length)
        self._fed = min(self._fed, len(sequence.ids))
