"""Validates the arguments of each tool call in a text, by the types of the tool's parameters, or else the answer."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

from cfgdecode.formats.answers import validation_of_type
from cfgdecode.formats.call_reader import Call, Head
from cfgdecode.formats.tool_turn import ToolTurn
from cfgdecode.frontends.checks import Check, Fault, Suggestions, Watcher
from cfgdecode.frontends.json_data.values import outside_strings

if TYPE_CHECKING:
    from cfgdecode.frontends.python_types.validation import Validation


class CallValidation(Check):
    def __init__(self, turn: ToolTurn) -> None:
        self._turn = turn

    def of_tools(self) -> Iterator[Validation]:
        return filter(None, map(self._turn.toolbox.validation, self._turn.toolbox.as_json))

    def fault_in(self, text: str) -> Fault | None:
        turn = self._turn
        if (answer := turn.answer_in(text)) is None:
            return next(filter(None, (_fault_in_call(turn, text, *found) for found in turn.calls_in(text))), None)
        validation = validation_of_type(turn.policy.answer)
        fault = validation and validation.fault_in(answer)
        return fault.shifted(text.rindex(answer)) if fault else None

    def watcher(self, *, has_failed: bool) -> Watcher:
        return _CallWatcher(self._turn, has_failed)

    def descriptions(self) -> list[tuple[str, list[str]]]:
        return [each for validation in self.of_tools() for each in validation.descriptions()]


class _CallWatcher(Watcher):
    """Validates each call when it ends, and arguments in JSON while they are written."""

    def __init__(self, turn: ToolTurn, has_failed: bool) -> None:
        self._turn, self._has_failed = turn, has_failed
        self._judged = 0  # The end of the last call that has passed.
        self._seen = 0  # The length of the text at the last look.
        self._arguments: Watcher | None = None  # The watcher for the arguments of the call that is being written.

    def look(self, text: str) -> Fault | None:
        turn, seen, self._seen = self._turn, self._seen, len(text)
        if turn.answer is not None and not turn.format.trigger:  # Only the whole turn shows whether it has calls.
            return None
        while (head := turn.reader.next_head(text, self._judged)) and head.end is not None:
            if turn.answer is not None and head.text_before.strip():  # A string in the answer quotes a call.
                return None
            if not turn.reader.may_end_after(text, seen):  # Reading it at every token would take quadratic time.
                return self._look_at_unfinished(text, head, head.end)
            try:
                call = turn.reader.call(text, head)
            except (ValueError, RecursionError):
                return self._look_at_unfinished(text, head, head.end)
            if call.end == len(text):  # The call may seem whole and yet go on.
                return self._look_at_unfinished(text, head, head.end)
            if fault := _fault_in_call(turn, text, head, call):
                return fault
            self._judged, self._arguments, self.settled = call.end, None, call.end
        if head or turn.answer is None:
            self.settled = max(self.settled, head.start if head else len(text))
        return None

    def _look_at_unfinished(self, text: str, head: Head, start: int) -> Fault | None:
        validation = self._turn.toolbox.validation(head.name or "")
        self.settled = max(self.settled, head.start) if validation or head.name is None else len(text)
        if validation is None or self._turn.format.style is not None:
            return None
        self._arguments = self._arguments or validation.watcher(has_failed=self._has_failed)
        fault = self._arguments.look(text[start:])
        if self._arguments.settled:
            self.settled = start + self._arguments.settled
        return fault and _in_json_call(self._turn, fault, text, head, start)


def _fault_in_call(turn: ToolTurn, text: str, head: Head, call: Call) -> Fault | None:
    validation = turn.toolbox.validation(call.name)
    if not (fault := validation and validation.fault_in(call.arguments)):
        return None
    if turn.format.style is None:
        return _in_json_call(turn, fault, text, head, call.offsets[0])
    return _translated(fault, call, has_escapes=bool(turn.format.style.quotes))


def _in_json_call(turn: ToolTurn, fault: Fault, text: str, head: Head, start: int) -> Fault:
    """Moves a fault to the turn's offsets. The whitespace of the JSON object around the arguments is ignorable too."""
    fault, calls = fault.shifted(start), turn.format
    if calls.arguments_key is None:
        return fault
    after_marker = text.index(calls.heads[0], head.start) + len(calls.heads[0])
    return fault._replace(gaps=fault.gaps + outside_strings(text, after_marker, start))


def _translated(fault: Fault, call: Call, *, has_escapes: bool) -> Fault:
    """Moves a fault from the arguments' JSON to the model's own text, in which whitespace outside strings is fixed."""
    outside = outside_strings(call.arguments, 0, len(call.arguments))
    gaps = [gap for gap in fault.gaps if not any(start <= gap[0] and gap[1] <= end for start, end in outside)]
    moved = fault._replace(gaps=tuple(gaps), part=None).moved(call.offsets.__getitem__)
    if moved.suggestions and not has_escapes:
        words = tuple([json.loads(f'"{each}"') for each in moved.suggestions.words])
        moved = moved._replace(suggestions=Suggestions(moved.suggestions.start, words))
    return moved._replace(instead=fault.instead and _translated(fault.instead, call, has_escapes=has_escapes))
