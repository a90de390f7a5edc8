"""Applies an output type's checks and validators to one output: at its end, and earlier where that is possible."""

from __future__ import annotations

from typing import NamedTuple

from cfgdecode import _core
from cfgdecode.decoding.ruled_out import END, EVERYTHING, bits_of
from cfgdecode.frontends.checks import Check, CheckState, Fault, Part, Watcher, check_state
from cfgdecode.frontends.composition import nodes
from cfgdecode.frontends.json_data.values import outside_strings, unescaped
from cfgdecode.generation.outputs import Output
from cfgdecode.grammar import Grammar, byte_matcher, labels_of, node_of


class Failure(NamedTuple):
    fault: Fault  # Its offsets count from the start of the whole output.
    followers: int | None = None  # The argument of `rule_out` with this name.


class Judge:
    """Finds the failures of one output. `validates` says whether a type's own validators count, beside the checks."""

    def __init__(self, output: Output, state: CheckState, *, validates: bool) -> None:
        self._output, self._check_state, self._validates = output, state, validates
        self._root = nodes.sequence() if output.answer is None else node_of(output.answer)
        # A type that has a checked field has its validation among its labels already.
        own = [] if output.answer is None else map(type, labels_of(output.answer))
        if validates and output.validation is not None and type(output.validation) not in own:
            self._root = nodes.named(self._root, output.validation)
        self._lead, self._first_checks = _before_first_checks(self._root)
        self._failed: tuple[str, Part] | None = None  # A part that has failed, and the text before it.
        self._has_failed = False
        self.restart()

    def restart(self) -> None:
        """Forgets what was read. Call it after text was taken back."""
        self.settled = 0  # How many leading characters no check can ask to take back.
        self._lead_matcher, self._lead_length = byte_matcher(Grammar(self._lead)), 0
        self._watchers = [check.watcher(has_failed=self._has_failed) for check in self._first_checks]
        self._watcher_of_failed: Watcher | None = None

    def note(self, text: str, fault: Fault) -> None:
        """Records a fault, so that the part that failed is watched from now on."""
        self._has_failed = True
        if fault.part is not None and fault.part.check not in self._first_checks:
            self._failed = text[: fault.part.start], fault.part

    def while_written(self, text: str) -> Failure | None:
        answer = self._output.split(text)[1]
        start = len(text) - len(answer)
        self._read_lead(answer)
        settled = len(text) if not self._root.checks else start + self._lead_length
        with check_state(self._check_state):
            if self._lead_matcher.can_end and self._watchers:
                for watcher in self._watchers:
                    if (fault := watcher.look(text[settled:])) and self._counts(fault):
                        return Failure(fault.shifted(settled))
                settled += min(watcher.settled for watcher in self._watchers)
            self.settled = 0 if self._output.checks_of_whole else max(self.settled, settled)
            return self._look_at_failed(text)

    def when_cut_off(self, text: str) -> Failure | None:
        """Looks for a fault in a text that met the token limit.

        A model that has gone wrong often goes on for ever. Since this text is lost anyway, a check may guess.
        """
        self._has_failed = self._check_state.was_cut_off = True
        self.restart()
        return self.while_written(text)

    def at_end(self, text: str) -> Failure | None:
        """The failure of a finished text.

        If validators do not count, their errors come later, when the value is read.
        """
        from cfgdecode.captures.checks import first_failure  # The import is late because it loads Lark.

        answer = self._output.split(text, is_whole=True)[1]
        start = len(text) - len(answer)
        with check_state(self._check_state):
            if self._root.checks and (found := first_failure(self._root, answer, only_mandatory=False)):
                fault, node, first, last = found
                return self._failure(fault.shifted(start), text, node, start + first, start + last)
            faults = (check.fault_in(text) for check in self._output.checks_of_whole)
            return next((Failure(fault) for fault in faults if fault), None)

    def _counts(self, fault: Fault) -> bool:
        return self._validates or not fault.is_of_validator or self._output.validation is None

    def _failure(self, fault: Fault, text: str, node: nodes.Node, start: int, end: int) -> Failure | None:
        if not self._counts(fault):
            return None
        is_whole = _is_whole(self._root, node)
        if is_whole and self._output.is_json and not fault.gaps:  # A check hardly ever minds JSON's whitespace.
            fault = fault._replace(gaps=outside_strings(text, start, end), is_certain=False)
        if is_whole:
            return Failure(fault)
        # Another text with the same start may be parsed otherwise, and then not have this part at all.
        fault = fault._replace(is_certain=False)
        if fault.end is not None:
            return Failure(fault)
        matcher = byte_matcher(Grammar(node))
        matcher.accept_tokens(list(text[start:end].encode()))
        going_on = bits_of(matcher.allowed_tokens()) & ~bits_of([END, *text[end : end + 1].encode()[:1]])
        return Failure(fault._replace(end=end), EVERYTHING & ~going_on)

    def _read_lead(self, answer: str) -> None:
        """Reads `answer` up to the first place where the parts before the first check could have ended."""
        matcher: _core.Matcher = self._lead_matcher
        while not matcher.can_end and self._lead_length < len(answer):
            data = list(answer[self._lead_length].encode())
            # A special token's name may not match when it is read as text.
            if matcher.count_acceptable(data) < len(data):
                return
            matcher.accept_tokens(data)
            self._lead_length += 1

    def _look_at_failed(self, text: str) -> Failure | None:
        if self._failed is None or not text.startswith(self._failed[0]):
            return None
        part = self._failed[1]
        self._watcher_of_failed = self._watcher_of_failed or part.check.watcher(has_failed=True)
        if not part.is_escaped:
            fault = self._watcher_of_failed.look(text[part.start :])
            return fault and Failure(fault.shifted(part.start))
        string, offsets = unescaped(text, part.start)
        fault = self._watcher_of_failed.look(string)
        return fault and Failure(fault.escaped(offsets))


def _before_first_checks(root: nodes.Node) -> tuple[nodes.Node, list[Check]]:
    """The parts that come before any check, and the checks of the next part.

    The list of checks is empty if any other part has checks too.
    """
    lead, checks, node, is_alone = list[nodes.Node](), list[Check](), root, True
    while node.kind is nodes.Kind.SEQUENCE and node.checks:
        if isinstance(node.data, Check):
            checks.append(node.data)
        elif checks and len(node.children) > 1:
            break
        first, *others = [child for child in node.children if child.checks] or node.children
        lead, node, is_alone = lead + list(node.children[: node.children.index(first)]), first, is_alone and not others
    return nodes.sequence(*lead), checks if is_alone and not node.checks else []


def _is_whole(root: nodes.Node, node: nodes.Node) -> bool:
    while root is not node and root.kind is nodes.Kind.SEQUENCE and len(root.children) == 1:
        root = root.children[0]
    return root is node
