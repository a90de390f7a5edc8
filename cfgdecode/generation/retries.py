"""Sends one sequence back when a check fails or its grammar meets a dead end, until the retries run out."""

from __future__ import annotations

from collections.abc import Sequence as SequenceOf

import numpy as np

from cfgdecode.decoding.cursor import Cursor
from cfgdecode.decoding.ruled_out import END, State, has_open_suggestions, rule_out, tokens_ruled_out
from cfgdecode.decoding.search import Candidates, Search
from cfgdecode.decoding.sequences import End, Sequence
from cfgdecode.errors import Attempt, BudgetTooSmall, DeadEnd, OutputError
from cfgdecode.frontends.checks import Fault
from cfgdecode.generation.judge import Failure, Judge
from cfgdecode.runtimes.sampling import Choice, Mask, Sampler

NO_RETRIES = "retries=0 allows no other try"

# Going back before a text is finished costs no retry. These limits bound such steps, for each retry allowed.
_EARLY_FAULTS = 4  # Faults that a check finds in an unfinished text, once another text has failed.
_EARLY_STEPS_BACK = 16  # Steps back because most of what the model wants next is ruled out already.
_MOST_STEPS_BACK = 64

_STEERED_TOKENS = 512  # Within this many tokens of its limit, a token budget keeps an LALR text out of every dead end.
_CHARACTERS_SHOWN = 200


class Retries:
    """Decides when one sequence goes back, and how far. The `Writer` tells it each token, and does the going back."""

    def __init__(self, sequence: Sequence, sampler: Sampler, judge: Judge | None, count: int) -> None:
        self._sequence, self._sampler, self._judge, self._count = sequence, sampler, judge, count
        self._search = Search(self._spell, self._draw if sampler.settings.temperature else None, self._toss)
        self._ruled_out, self._failures = State(), list[tuple[str, Failure]]()
        self._steps_back = self._early_faults = 0
        self._kept = 0  # The number of tokens before the place where the last fault is best mended.

    @property
    def settled(self) -> int:
        """How many leading tokens are taken back only if nothing else is left to try."""
        sequence = self._sequence
        return sequence.tokens_within(self._judge.settled) if self._judge and self._count else sequence.length

    # Following the sequence

    def learn(self, choice: Choice) -> bool:
        """Records the model's answer, and returns whether the model's own choice can be kept."""
        assert choice.candidates is not None
        is_first = not self.has_been_here
        if self._search.node.rest:
            self._search.learn(choice.candidates, choice.odds)
        return is_first and not self._search.is_near_failure

    def learn_forced(self, token: int) -> None:
        self._search.learn(Candidates([token], [1.0], 0.0))

    def append(self, token: int, *, is_substitute: bool) -> None:
        if is_substitute:
            self._search.substitute(token)
        self._search.append(token)

    def truncate(self, length: int) -> None:
        self._search.truncate(length)
        if self._judge is not None:
            self._judge.restart()

    @property
    def has_been_here(self) -> bool:
        return bool(self._search.node.shares)

    def must_reconsider(self) -> bool:
        """Whether so little is left here that the earlier choices must be made again."""
        search = self._search
        return search.is_exhausted() or (
            self._steps_back < _EARLY_STEPS_BACK * self._count and search.must_reconsider()
        )

    def known_choice(self) -> Choice | None:
        """The next token, if it can be chosen without the model."""
        if (token := self._search.choose()) is None:
            return None
        if (odds := self._search.node.odds) is not None:
            has_failed = token != odds.wanted and self._search.has_lost_weight(odds.wanted)
            odds = odds._replace(chosen=odds.allowed * self._search.node.shares[token], has_wanted_failed=has_failed)
        return Choice(token, odds=odds)

    def leave_out_known(self, mask: Mask) -> None:
        """Clears the known tokens from `mask`, to ask the model again at one place.

        Ruled-out tokens are cleared too, since the few words that a check suggests may be among the model's least
        likely.
        """
        tokens, state = list(self._search.node.shares), self._search.state
        if self._kept and state is not None:
            tokens += tokens_ruled_out(state, self._sequence.task.vocabulary)
        ids = np.array(tokens, np.uint32)
        left = mask.view(np.uint32)[0].copy()
        np.bitwise_and.at(left, ids // 32, ~(np.uint32(1) << ids % 32))
        if left.any():
            mask.view(np.uint32)[0] = left
        else:  # No token is left. A mask may not be empty, so the model is asked anyway and its answer is ignored.
            self._search.node.rest = 0.0

    # Each of the next methods returns the length to go back to, or None to go on. It raises if the sequence has failed
    # for good.

    def after_token(self) -> int | None:
        sequence, judge = self._sequence, self._judge
        if self._search.is_ruled_out:
            return self._step_back(has_ended=True)
        if judge is None:
            return None
        if sequence.is_whole:
            failure = judge.at_end(sequence.text)
        elif sequence.end is End.LIMIT and self._count:
            failure = judge.when_cut_off(sequence.text)
        elif sequence.end or (failure := judge.while_written(sequence.text)) is None:
            return None
        elif failure.fault.part and sequence.attempts and self._early_faults < _EARLY_FAULTS * self._count:
            self._early_faults += 1
            return self._go_back(failure)
        return None if failure is None else self._retry(failure)

    def before_choice(self) -> int | None:
        if self.must_reconsider():
            length = self._step_back(has_ended=False)
            return length if length < self._sequence.length else None
        return None

    def after_dead_end(self, error: DeadEnd) -> int:
        sequence = self._sequence
        if not self._count:
            raise error
        return self._retry(Failure(Fault(error, len(sequence.text_of(_up_to_dead_end(sequence))), is_certain=False)))

    def _retry(self, failure: Failure) -> int:
        sequence = self._sequence
        sequence.attempts.append(Attempt(sequence.text, str(failure.fault.error)))
        if len(sequence.attempts) > self._count:
            why = NO_RETRIES if not self._count else "a higher number of retries may find one"
            raise self._given_up(why) from failure.fault.error
        return self._go_back(failure)

    def _go_back(self, failure: Failure) -> int:
        text, fault = self._sequence.text, failure.fault
        while (
            fault.instead and fault.suggestions and not has_open_suggestions(self._ruled_out, text, fault.suggestions)
        ):
            fault = fault.instead
        failure = failure._replace(fault=fault)
        self._failures.append((text, failure))
        rule_out(self._ruled_out, text, *failure)
        self._search.follow(self._ruled_out)
        self._kept = self._sequence.tokens_within(failure.fault.kept or 0)
        if self._judge is not None:
            self._judge.note(text, failure.fault)
        return self._step_back(has_ended=True)

    def _step_back(self, *, has_ended: bool) -> int:
        search, sequence = self._search, self._sequence
        search.spread(has_ended=has_ended)
        if not search.has_any_left(sequence.released) and self._give_up_guesses():
            search.spread(has_ended=has_ended and sequence.is_whole and sequence.text == self._failures[-1][0])
        settled = self.settled if self._judge else 0
        floors = [
            each for each in (max(self._kept, settled), settled, 0) if sequence.released <= each <= sequence.length
        ]
        floor = next(filter(search.has_any_left, [*floors, sequence.released]), None)
        if floor is None:
            raise self._given_up("no other text is left" + " after what the stream has given" * (sequence.released > 0))
        length = search.first_change(floor)
        self._steps_back += length < sequence.length
        if self._steps_back > _MOST_STEPS_BACK * self._count:
            raise self._given_up("the model keeps writing what has failed already")
        return length

    def _give_up_guesses(self) -> bool:
        """Narrows each failure whose extent was a guess to the exact text that failed.

        Returns whether there was one.
        """
        if all(failure.fault.is_certain for _, failure in self._failures):
            return False
        self._ruled_out = State()
        for index, (text, failure) in enumerate(self._failures):
            if not failure.fault.is_certain:
                self._failures[index] = text, Failure(Fault(failure.fault.error))
            rule_out(self._ruled_out, text, *self._failures[index][1])
        self._search.follow(self._ruled_out, is_anew=True)
        return True

    def _given_up(self, why: str) -> OutputError:
        return given_up(self._sequence.attempts, why)

    # Callbacks for the search

    def _spell(self, index: int, token: int) -> SequenceOf[int]:
        return [END] if token in self._sequence.task.stop_ids else self._sequence.bytes_of(token, index)

    def _toss(self, index: int) -> float:
        return self._sampler.random(self._sequence.random_key, index, self._steps_back, "kept")

    def _draw(self, weights: dict[int, float], index: int) -> int:
        number = self._sampler.random(self._sequence.random_key, index, self._steps_back, "drawn")
        return self._sampler.draw(np.array(list(weights)), np.log(list(weights.values())), number)


def given_up(attempts: list[Attempt], why: str) -> OutputError:
    lines = [f"{number}. {_shown(text)}: {reason}" for number, (text, reason) in enumerate(attempts, start=1)]
    count = f"{len(attempts)} attempt{'s' * (len(attempts) > 1)}"
    return OutputError("\n".join([f"no output passed in {count}, and {why}:", *lines]), attempts[-1].text, attempts)


def _up_to_dead_end(sequence: Sequence) -> int:
    """How many tokens lead into the dead end, which may show only much later."""
    assert sequence.task.constraint is not None
    try:
        cursor = Cursor(sequence.task.constraint.changed(max_tokens=sequence.length + _STEERED_TOKENS))
        cursor.move_to(sequence.output)
    except (BudgetTooSmall, DeadEnd):
        return sequence.length
    return min(cursor.matched + 1, sequence.length)


def _shown(text: str) -> str:
    return repr(text) if len(text) <= _CHARACTERS_SHOWN else f"...{text[-_CHARACTERS_SHOWN:]!r}"
