"""Decides, for each sequence of one call, whether checks are run on it and whether it may go back."""

from __future__ import annotations

from cfgdecode.decoding.sequences import Sequence
from cfgdecode.errors import Attempt, DeadEnd
from cfgdecode.frontends.checks import CheckState
from cfgdecode.generation.judge import Judge
from cfgdecode.generation.options import Options
from cfgdecode.generation.outputs import Output
from cfgdecode.generation.retries import NO_RETRIES, Retries, given_up
from cfgdecode.grammar import has_lalr

_NO_WAY_BACK = "a keyword for transformers' own loop, such as num_beams or use_cache, leaves no way to go back"


class CallChecks:
    """The checking state of one call. `outputs` has an entry for each task."""

    def __init__(self, options: Options, outputs: list[Output]) -> None:
        self._options, self._outputs = options, outputs
        self._check_states: dict[tuple[int, int], CheckState] = {}  # By the number of each unfinished sequence.

    def retries_for(self, sequence: Sequence) -> Retries | None:
        """The `Retries` for a sequence that our loop is about to write, or None if it will never go back."""
        if sequence.length or not self._is_searched(sequence):
            return None
        judge = self._judge(sequence) if self._is_judged(sequence) else None
        return Retries(sequence, self._options.backend.sampler, judge, self._options.retries)

    def successor(self, sequence: Sequence) -> Sequence | None:
        """Checks a step of a runtime's own loop. Returns the sequence that our loop must take over, if any."""
        options = self._options
        may_retry = options.backend.can_go_back and options.retries > 0
        needs_our_loop = sequence.is_handed_over or (
            may_retry and isinstance(sequence.error, DeadEnd) and not sequence.released
        )
        if self._is_judged(sequence):
            sequence.held_from = 0
            try:
                failure = self._judge(sequence).at_end(sequence.text) if sequence.is_whole else None
                if failure and not (needs_our_loop := may_retry):
                    attempts = [Attempt(sequence.text, str(failure.fault.error))]
                    raise given_up(attempts, _NO_WAY_BACK if options.retries else NO_RETRIES) from failure.fault.error
            except Exception as error:
                sequence.fail(error)
        if not needs_our_loop:
            return None
        # A search needs the model's choices at every step, so it begins anew.
        is_anew = sequence.error or (self._is_searched(sequence) and not sequence.released)
        return Sequence(sequence.task, sequence.number) if is_anew else sequence

    def finish(self, sequence: Sequence) -> CheckState:
        """Forgets a sequence's `CheckState`, and returns it one last time, for reading the value."""
        return self._check_states.pop(sequence.number, None) or CheckState(self._options.context)

    def _is_judged(self, sequence: Sequence) -> bool:
        output = self._outputs[sequence.number[0]]
        return bool(output.checks or (self._options.retries_validators and output.validation))

    def _is_searched(self, sequence: Sequence) -> bool:
        grammar = self._outputs[sequence.number[0]].grammar
        return self._is_judged(sequence) or (self._options.retries > 0 and grammar is not None and has_lalr(grammar))

    def _judge(self, sequence: Sequence) -> Judge:
        state = self._check_states.setdefault(sequence.number, CheckState(self._options.context))
        return Judge(self._outputs[sequence.number[0]], state, validates=self._options.retries_validators)
