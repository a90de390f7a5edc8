"""One call of a `Generator`: its requests, the loop that writes them, and their results."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from typing import Any
from weakref import WeakKeyDictionary

from cfgdecode.decoding.drafts.drafter import Drafter
from cfgdecode.decoding.drafts.memory import Memory
from cfgdecode.decoding.sequences import Sequence
from cfgdecode.errors import OutputError
from cfgdecode.frontends.checks import check_state
from cfgdecode.generation.call_checks import CallChecks
from cfgdecode.generation.loop import complete, decode
from cfgdecode.generation.options import Options
from cfgdecode.generation.requests import Request
from cfgdecode.generation.results import Result, outcome_of, result_of, warn_of_shortening
from cfgdecode.generation.writer import Helpers
from cfgdecode.grammar import Grammar
from cfgdecode.runtimes.base import Steps
from cfgdecode.vocabulary import tokens_of

Memories = WeakKeyDictionary[Grammar, Memory]  # What each grammar's outputs have taught the drafter.


class Call:
    """One call. `requests` is keyed by the index of the prompt. Nothing runs until `steps` is iterated."""

    def __init__(self, options: Options, requests: dict[int, Request], memories: Memories) -> None:
        self.options, self.requests, self._memories = options, requests, memories
        # By prompt and sample. A finished sequence is judged at once, so that a long batch does not hold them all.
        self._verdicts: dict[int, dict[int, Result[Any] | Exception]] = {index: {} for index in requests}
        self._checks = CallChecks(options, [request.output for request in requests.values()])

    def steps(self, rows: int = 1, *, is_stream: bool = False) -> Steps:
        backend, tasks = self.options.backend, [each.task._replace(prompt_index=x) for x, each in self.requests.items()]
        if not tasks:
            return
        steps = backend.own_loop(tasks, rows, is_stream=is_stream)
        with closing(self._taken_over(steps) if steps else decode(backend, tasks, rows, self._helpers)) as steps:
            for sequence in steps:
                if sequence.end:
                    index, sample = sequence.task.prompt_index, sequence.number[1]
                    self._verdicts[index][sample] = self._verdict(sequence)
                yield sequence
        self.drop_stale_cache()

    def drop_stale_cache(self) -> None:
        self.options.runtime.drop_stale_cache()

    def release(self, sequence: Sequence) -> str:
        """The text that a stream may give: all except what may yet be taken back, or has not passed its checks."""
        if sequence.held_from is None or (sequence.end and self.has_result(0)):
            sequence.released = sequence.length
            return sequence.text
        sequence.released = max(sequence.released, sequence.held_from)
        return sequence.text_of(sequence.released)

    def run(self, rows: int = 1, after_step: Callable[[Sequence], object] = lambda _: None) -> None:
        with closing(self.steps(rows)) as steps:
            for sequence in steps:
                after_step(sequence)

    def outcome(self, index: int, *, as_result: bool) -> Any:
        """What the prompt gave: a value or a `Result`, or a list of them if several sequences were asked for."""
        verdicts = [verdict for _, verdict in sorted(self._verdicts[index].items())]
        if len(verdicts) > 1 and self.options.backend.uses_beams:
            # Beam search pads its results with dead beams and with duplicates, which may be tokenized differently.
            valid = {each.text: each for each in reversed(verdicts) if isinstance(each, Result)}
            verdicts = [each for each in verdicts if isinstance(each, Result) and valid[each.text] is each] or verdicts
        return outcome_of(verdicts, as_result=as_result, is_one=self.options.backend.settings.samples == 1)

    def only_outcome(self, *, as_result: bool = False) -> Any:
        """The outcome of a call with one prompt, with any warning that it was shortened."""
        self.warn_of_shortening(is_batch=False)
        return self.outcome(0, as_result=as_result)

    def warn_of_shortening(self, *, is_batch: bool) -> None:
        shortened = {
            index: self.requests[index]
            for index, verdicts in self._verdicts.items()
            if any(isinstance(each, Result) and each.shortened for each in verdicts.values())
        }
        if shortened:
            warn_of_shortening(shortened, self.options, is_batch=is_batch)

    def has_result(self, index: int) -> bool:
        return any(isinstance(each, Result) for each in self._verdicts[index].values())

    def _request_of(self, sequence: Sequence) -> Request:
        return self.requests[sequence.task.prompt_index]

    def _verdict(self, sequence: Sequence) -> Result[Any] | Exception:
        own = self._checks.finish(sequence)
        if sequence.error is not None:
            return sequence.error
        try:
            with check_state(own):
                return result_of(self._request_of(sequence), sequence, self.options)
        except OutputError as error:
            error.attempts = sequence.attempts
            return error

    def _taken_over(self, steps: Steps) -> Steps:
        """The steps of a runtime's own loop. That loop cannot go back, so ours finishes each sequence that needs to."""
        waiting = list[Sequence]()
        with closing(steps):
            for sequence in steps:
                if (successor := self._checks.successor(sequence)) is None:
                    yield sequence
                else:
                    waiting.append(successor)
        for sequence in waiting:
            yield from complete(self.options.backend, iter([sequence]), 1, self._helpers)

    def _helpers(self, sequence: Sequence) -> Helpers:
        return Helpers(self._drafter(sequence) if self.options.draft else None, self._checks.retries_for(sequence))

    def _drafter(self, sequence: Sequence) -> Drafter | None:
        request = self._request_of(sequence)
        if (grammar := request.output.answer or request.output.grammar) is None:
            return None
        memory = self._memories.get(grammar) or self._memories.setdefault(grammar, Memory())
        return Drafter(memory, tokens_of(request.task.vocabulary).names, request.task.inputs.prompt_ids)
