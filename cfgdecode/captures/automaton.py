"""A lazy DFA for the parts of a composition that are regular, as free text is.

The core can say where a part ends, but not in which state it is. With states, two scans that began at different places
can be merged, so that the rest of the text is read once for both. A state is a set of Antimirov's partial derivatives.
"""

from bisect import bisect_right
from typing import Any

from cfgdecode import ir
from cfgdecode.captures.regular import ISOLATED, NOT_BEFORE
from cfgdecode.captures.spans import Meter

State = int
Term = tuple[Any, ...]  # A sequence of expressions.
Terms = frozenset[Term]  # A choice among terms.

DEAD: State = 0
_END = ""  # It stands for the next character where the text ends.


class Automaton:
    def __init__(self, text: str, meter: Meter) -> None:
        self._text, self._meter = text, meter
        self._states: dict[Terms, State] = {}
        self._terms: list[Terms] = []
        self._transitions: list[dict[str, State]] = []
        self._is_final: list[bool] = []
        self._state(frozenset())

    def start(self, regex: ir.Regex) -> State:
        """The start state for a `regex` that comes from `regular.as_regex`."""
        return self._state(_terms(regex))

    def read(self, state: State, start: int, stop: int) -> tuple[State, list[int]]:
        """The state at `stop`, and each place after `start` at which a match ends, ascending."""
        transitions, is_final, ends = self._transitions, self._is_final, []
        for end, character in enumerate(self._text[start:stop], start + 1):
            if (following := transitions[state].get(character)) is None:
                self._meter.spend(len(self._terms[state]))
                following = transitions[state][character] = self._state(_after(self._terms[state], character))
            if (state := following) == DEAD:
                break
            if is_final[state]:
                ends.append(end)
        return state, ends

    def _state(self, terms: Terms) -> State:
        if terms not in self._states:
            self._states[terms] = len(self._terms)
            self._terms.append(terms)
            self._transitions.append({})
            self._is_final.append(_can_end(terms))
        return self._states[terms]


def _terms(regex: ir.Regex) -> Terms:
    return frozenset([(_expression(regex),)])


def _expression(regex: ir.Regex) -> Any:
    """Converts a regex. The operands of an intersection, a difference and an ISOLATED become `Terms`, as in a state."""
    if isinstance(regex, str) or regex[0] in (ir.CHARS, NOT_BEFORE):
        return regex
    if regex[0] == ir.REPEAT:
        return ir.REPEAT, _expression(regex[1]), *regex[2:4]
    return regex[0], *map(_expression if regex[0] in (ir.SEQ, ir.ALT) else _terms, regex[1:])


_ANY_TEXT: Term = (_expression(ir.ANY_TEXT),)


def _can_end(terms: Terms) -> bool:
    return any(all(_is_nullable(each, _END) for each in term) for term in terms)


def _is_nullable(expression: Any, next_character: str) -> bool:
    if isinstance(expression, str):
        return not expression
    operator, *operands = expression
    if operator == ir.CHARS:
        return False
    if operator == NOT_BEFORE:
        return next_character == _END or not _is_among(next_character, operands[0])
    if operator == ir.REPEAT:
        return operands[1] == 0 or _is_nullable(operands[0], next_character)
    if operator in (ir.SEQ, ir.ALT):
        return (all if operator == ir.SEQ else any)(_is_nullable(each, next_character) for each in operands)
    if operator == ir.WITHOUT:
        return _can_end(operands[0]) and not _can_end(operands[1])
    return all(map(_can_end, operands))


def _after(terms: Terms, character: str) -> Terms:
    return frozenset([rest for term in terms for rest in _term_after(term, character)])


def _term_after(term: Term, character: str) -> list[Term]:
    rests = []
    for index, expression in enumerate(term):
        rests += [rest + term[index + 1 :] for rest in _expression_after(expression, character)]
        if not _is_nullable(expression, character):
            break
    return rests


def _expression_after(expression: Any, character: str) -> list[Term]:
    if isinstance(expression, str):
        return [(expression[1:],) if expression[1:] else ()] if expression.startswith(character) else []
    operator, *operands = expression
    if operator == ir.CHARS:
        return [()] if _is_among(character, operands[0]) else []
    if operator == NOT_BEFORE:
        return []
    if operator == ir.SEQ:
        return _term_after(tuple(operands), character)
    if operator == ir.ALT:
        return [rest for option in operands for rest in _expression_after(option, character)]
    if operator == ir.REPEAT:
        body, least, most = operands
        again = ir.REPEAT, body, max(least - 1, 0), most if most == ir.UNBOUNDED else most - 1
        return [(*rest, again) for rest in _expression_after(body, character)] if most else []
    rests = [_after(operand, character) for operand in operands]
    if operator == ISOLATED:
        return [((ISOLATED, frozenset([rest])),) for rest in rests[0]]
    is_live = bool(rests[0]) and _ANY_TEXT not in rests[1] if operator == ir.WITHOUT else all(rests)
    return [((operator, *rests),)] if is_live else []


def _is_among(character: str, bounds: tuple[int, ...]) -> bool:
    return bisect_right(bounds, ord(character)) % 2 == 1
