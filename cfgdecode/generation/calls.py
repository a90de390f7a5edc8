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
from cfgdecode.generation.loop import decode
from cfgdecode.generation.options import Options
from cfgdecode.generation.requests import Request
from cfgdecode.generation.results import Result, result_of, values_or_raise, warn_of_shortening
from cfgdecode.grammar import Grammar
from cfgdecode.runtimes.base import Steps
from cfgdecode.vocabulary import tokens_of

Memories = WeakKeyDictionary[Grammar, Memory]  # What each grammar's outputs have taught the drafter.


class Call:
    """`requests` has each by the index of its prompt. Nothing runs until `steps` is iterated."""

    def __init__(self, options: Options, requests: dict[int, Request], memories: Memories) -> None:
        self.options, self.requests, self._memories = options, requests, memories
        self._indices = list(requests)
        # By prompt and sample. A finished sequence is judged at once, so that a long batch does not hold them all.
        self._verdicts: dict[int, dict[int, Result[Any] | Exception]] = {index: {} for index in requests}

    def steps(self, rows: int = 1, *, is_stream: bool = False) -> Steps:
        backend, tasks = self.options.backend, [request.task for request in self.requests.values()]
        if not tasks:
            return
        steps = backend.own_loop(tasks, rows, is_stream=is_stream)
        with closing(steps or decode(backend, tasks, rows, self._drafter if self.options.draft else None)) as steps:
            for sequence in steps:
                if sequence.end:
                    index, sample = self._indices[sequence.number[0]], sequence.number[1]
                    self._verdicts[index][sample] = self._verdict(self.requests[index], sequence)
                yield sequence

    def run(self, rows: int = 1, after_step: Callable[[Sequence], object] = lambda _: None) -> None:
        with closing(self.steps(rows)) as steps:
            for sequence in steps:
                after_step(sequence)

    def outcome(self, index: int, *, as_result: bool) -> Any:
        """What the prompt gave: a value or a `Result`, or a list of them if several sequences were asked for."""
        verdicts = [verdict for _, verdict in sorted(self._verdicts[index].items())]
        if len(verdicts) > 1 and self.options.backend.uses_beams:
            # Beam search makes up the number with dead beams and with copies, which may be in other tokens.
            valid = {each.text: each for each in reversed(verdicts) if isinstance(each, Result)}
            verdicts = [each for each in verdicts if isinstance(each, Result) and valid[each.text] is each] or verdicts
        outcomes = [each if as_result or isinstance(each, Exception) else each.value for each in verdicts]
        errors = [each for each in verdicts if isinstance(each, Exception)]
        is_one = self.options.backend.settings.samples == 1
        if errors and (is_one or not any(isinstance(each, Result | OutputError) for each in verdicts)):
            raise errors[0]
        return outcomes[0] if is_one else values_or_raise(outcomes, "sequence")

    def only_outcome(self, *, as_result: bool = False) -> Any:
        """For a call with one prompt."""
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

    def _verdict(self, request: Request, sequence: Sequence) -> Result[Any] | Exception:
        if sequence.error is not None:
            return sequence.error
        try:
            return result_of(request, sequence, self.options)
        except OutputError as error:
            return error

    def _drafter(self, sequence: Sequence) -> Drafter | None:
        request = self.requests[self._indices[sequence.number[0]]]
        if (grammar := request.output.answer or request.output.grammar) is None:
            return None
        memory = self._memories.get(grammar) or self._memories.setdefault(grammar, Memory())
        return Drafter(
            memory, tokens_of(request.task.vocabulary).names, request.task.inputs.encoder_ids or request.task.inputs.ids
        )
