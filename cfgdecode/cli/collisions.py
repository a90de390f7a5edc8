"""Finding terminals of a Lark grammar that match the same text."""

import re
import threading

import interegular

_PATIENCE_SECONDS = 10


def collisions(patterns: dict[str, str]) -> tuple[list[tuple[str, str, str]], list[str]]:
    """Each pair of names that collide, with a text that both match; and the names that could not be compared."""
    found: list[tuple[str, str, str]] = []
    compared: list[str] = []
    # interegular builds whole automata, which for some patterns takes for ever, and it cannot be told to stop.
    worker = threading.Thread(target=_compare, args=(patterns, found, compared), daemon=True)
    worker.start()
    worker.join(_PATIENCE_SECONDS)
    return list(found), [name for name in patterns if name not in compared]


def _compare(patterns: dict[str, str], found: list[tuple[str, str, str]], compared: list[str]) -> None:
    automata: dict[str, interegular.FSM] = {}
    for name, pattern in patterns.items():
        try:
            automaton = interegular.parse_pattern(pattern).to_fsm()
        except Exception:  # interegular reads only part of the syntax of `re`, and fails on the rest in many ways.
            continue
        for other, other_automaton in automata.items():
            if not automaton.isdisjoint(other_automaton):
                text = _shortest(automaton & other_automaton)
                # Its classes and lookarounds only approximate those of `re`.
                if text is not None and re.fullmatch(pattern, text) and re.fullmatch(patterns[other], text):
                    found.append((other, name, text))
        automata[name] = automaton
        compared.append(name)


def _shortest(automaton: interegular.FSM) -> str | None:
    spare = next(character for character in map(chr, range(33, 0xD800)) if character not in automaton.alphabet)
    texts = {automaton.initial: ""}
    states = [automaton.initial]
    for state in states:
        if state in automaton.finals:
            return texts[state]
        for transition, target in automaton.map.get(state, {}).items():
            if target not in texts:
                symbols = automaton.alphabet.by_transition[transition]
                texts[target] = texts[state] + min(each if isinstance(each, str) else spare for each in symbols)
                states.append(target)
    return None
