"""The decoding loop, for every runtime.

Each forward pass is fed, for each sequence, the tokens that it has gained since the last pass, and a draft of what may
follow. The model is asked only where the masks leave a choice. Its choices are then taken one after another, up to the
first that differs from the draft, so a draft changes how many passes there are and never the text.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from cfgdecode.decoding.drafts.drafter import Draft, Drafter
from cfgdecode.decoding.drafts.lengths import best_last_question
from cfgdecode.decoding.sequences import End, Sequence, Task
from cfgdecode.errors import CfgdecodeError, DeadEnd, LimitExceeded
from cfgdecode.runtimes.base import Backend, Choice, Feed, Question, Row, Session, Steps

_LONGEST_SHOWN_PREFIX = 64  # In one pass, where the logits of each token of a prefix are wanted.

DrafterFor = Callable[[Sequence], Drafter | None]


def decode(backend: Backend, tasks: list[Task], rows: int, drafter_for: DrafterFor | None) -> Steps:
    """Writes each task's samples, up to `rows` tasks at a time. Without `drafter_for`, each token takes a pass."""
    samples = backend.settings.samples
    # Prompts that begin alike come one after another, while their common part is cached.
    order = sorted(range(len(tasks)), key=lambda number: tasks[number].inputs.ids)
    waiting = deque((number, sample) for number in order for sample in range(samples))
    session, active, most = backend.session(tasks[0].inputs), list[_Writer](), rows * samples
    try:
        while waiting or active:
            while waiting and _has_room(session, active, tasks[waiting[0][0]], most):
                sequence = Sequence(tasks[waiting[0][0]], waiting.popleft())
                active.append(_Writer(sequence, backend, session, drafter_for))
            for writer in active:
                yield from writer.write_forced()
            if not any(writer.sequence.end for writer in active):
                asked = active[:most]
                try:
                    logits = session.forward([writer.feed(len(asked)) for writer in asked])
                    yield from _answer(backend, asked, logits)
                except Exception as error:
                    # The cause may be one prompt, or too little memory for them all. So fewer are tried together.
                    most = len(asked) // 2 or rows * samples
                    if len(asked) == 1:
                        asked[0].sequence.fail(error)
                        yield asked[0].sequence
                logits = None
            for writer in [each for each in active if each.sequence.end]:
                active.remove(writer)
                writer.close()
    finally:
        for writer in active:
            writer.close()


def _has_room(session: Session[Any], active: list[_Writer], task: Task, most: int) -> bool:
    lengths = [*[len(writer.sequence.ids) for writer in active], len(task.inputs.ids)]
    return not active or (len(active) < most and session.has_room(lengths))


def _answer(backend: Backend, writers: list[_Writer], logits: Any) -> Iterator[Sequence]:
    """The masks are filled here, after the pass was started, so that a device computes meanwhile."""
    asked = [writer.questions() for writer in writers]
    choose = backend.chooser(logits, [question for questions in asked for question in questions])
    first = 0
    for writer, questions in zip(writers, asked, strict=True):
        yield from writer.write_choices(map(choose, range(first, first + len(questions))))
        first += len(questions)


class _Writer:
    """Takes one sequence from its prompt to its end. What goes wrong for it alone ends only it."""

    def __init__(
        self, sequence: Sequence, backend: Backend, session: Session[Any], drafter_for: DrafterFor | None
    ) -> None:
        self.sequence, self._backend, self._session, self._row = sequence, backend, session, Row()
        self._drafter = drafter_for(sequence) if drafter_for else None
        self._asks_always = backend.shows_every_step or backend.sampler.explains
        self._deadline = time.monotonic() + backend.settings.max_time
        self._fed = 0  # How many of the sequence's ids the model has had.
        # For the pass that is under way: the draft, and for each question the count of drafted tokens before it.
        self._draft, self._places = list[int](), list[int]()
        self._failures: dict[int, Exception] = {}  # By place, where no mask could be made.

    def close(self) -> None:
        self._session.release(self._row)
        if self._drafter is not None:
            self._drafter.finish(self.sequence.output[: -1 if self.sequence.end is End.STOP_TOKEN else None])

    # Before a pass

    def write_forced(self) -> Iterator[Sequence]:
        """The tokens that need no pass. They are fed with the next one, if there is one."""
        sequence = self.sequence
        try:
            while not sequence.end and (tokens := self._forced_tokens()):
                for token in tokens:
                    self._append(token)
                    yield sequence
                    if sequence.end:
                        break
        except Exception as error:
            sequence.fail(error)
            yield sequence

    def _forced_tokens(self) -> list[int]:
        if (cursor := self.sequence.cursor) is None or self._asks_always:
            return []
        return cursor.rest_of_prefix() if self._drafter is None else cursor.forced_tokens()

    def feed(self, rows: int) -> Feed:
        """For a pass that so many rows share."""
        sequence = self.sequence
        try:
            draft, places = self._checked(self._guess())
        except CfgdecodeError:  # If the cause lies on the real text, its mask will meet it again.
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
        if cursor is None or most <= 0:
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
        """The draft, and the places in it at which the masks leave a choice."""
        cursor, places = self.sequence.cursor, [0]
        if cursor is None or self._asks_always:
            return draft, list(range(len(draft.tokens) + 1))
        length = len(cursor.ids)
        try:
            for place, token in enumerate(draft.tokens, start=1):
                cursor.append(token)
                if not cursor.forced_tokens():
                    places.append(place)
        finally:
            cursor.truncate(length)
        return draft, places

    # During a pass

    def questions(self) -> list[Question]:
        sequence, cursor, began = self.sequence, self.sequence.cursor, time.perf_counter()
        if cursor is None:
            return [Question(sequence, [], sequence.length, None, None)]
        length, questions, self._failures = len(cursor.ids), [], {}
        words = -(-len(sequence.task.vocabulary) // 32)
        try:
            for place in self._places:
                mask, unbudgeted = np.empty((1, words), np.int32), None
                try:
                    for token in self._draft[len(cursor.ids) - length : place]:
                        cursor.append(token)
                    cursor.fill(mask, 0)
                    if not sequence.was_shortened and cursor.is_narrowed():
                        cursor.fill_unbudgeted(unbudgeted := np.empty_like(mask), 0)
                except (DeadEnd, LimitExceeded) as error:  # It matters only if the draft is right up to here.
                    self._failures[place] = error
                    cursor.fill_with_stops(mask, 0)
                questions.append(Question(sequence, self._draft[:place], length + place, mask, unbudgeted))
        finally:
            cursor.truncate(length)
        sequence.mask_seconds += time.perf_counter() - began
        return questions

    # After a pass

    def write_choices(self, choices: Iterator[Choice]) -> Iterator[Sequence]:
        """`choices` answers the questions in turn. It is not asked beyond the first token that leaves the draft."""
        sequence = self.sequence
        sequence.cached_tokens = min(self._row.cached_tokens, len(sequence.task.inputs.ids))
        sequence.passes = self._row.passes
        try:
            for place, drafted in enumerate([*self._draft, -1]):
                if place in self._failures:
                    raise self._failures[place]
                choice = next(choices) if place in self._places else Choice(drafted)
                sequence.was_shortened |= choice.was_overruled
                sequence.odds += [choice.odds] if choice.odds else []
                self._fed = len(sequence.ids)
                self._append(choice.token)
                yield sequence
                if sequence.end or choice.token != drafted:
                    break
        except Exception as error:
            sequence.fail(error)
            yield sequence

    def _append(self, token: int) -> None:
        sequence = self.sequence
        sequence.append(token)
        if not sequence.end and self._backend.stops(sequence):
            sequence.finish(End.CALLER)
        elif not sequence.end and time.monotonic() > self._deadline:
            sequence.finish(End.TIME)
