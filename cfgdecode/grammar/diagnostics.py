"""Errors for a grammar that has no syntax error, but has no sentence or has a terminal that can only be empty.

The usual cause is in a Lark grammar: a terminal takes all the text that it can, and leaves none for the next one. With
`start: A B`, `A: /a+/` and `B: "a"`, `B` never matches. The core finds such a pair when it binds the program.
"""

from cfgdecode import _core
from cfgdecode.errors import GrammarError, advice
from cfgdecode.ir import WITHOUT, LalrProgram, Program


def refuse_empty_language(program: Program | LalrProgram, binding: _core.BoundGrammar, source: object) -> None:
    """Raises if no text matches the program. `source` names the grammar in the error."""
    if binding.is_empty:
        why = "" if binding.inseparable is None else f"\n{_describe_inseparable(program, binding)}"
        raise GrammarError(f"no text matches {source}{why}")


def refuse_always_empty_terminal(program: Program | LalrProgram, binding: _core.BoundGrammar) -> None:
    if _has_always_empty_terminal(program, binding):
        raise GrammarError(f"a terminal can only ever be empty.\n{_describe_inseparable(program, binding)}")


def needs_complete_lexer(program: Program | LalrProgram, binding: _core.BoundGrammar) -> bool:
    """Whether the grammar would be refused for a fault that `lexer="dynamic_complete"` may mend."""
    return binding.inseparable is not None and (binding.is_empty or _has_always_empty_terminal(program, binding))


def _has_always_empty_terminal(program: Program | LalrProgram, binding: _core.BoundGrammar) -> bool:
    """Whether the first of the inseparable terminals may be empty, and is empty in every sentence."""
    if binding.inseparable is None or binding.usable_terminals is None:
        return False
    terminals, first = program.terminals, ~binding.inseparable[0]
    if first >= len(terminals):
        return False
    regex = terminals[first][0]
    usable = [terminals[number] for number in binding.usable_terminals if number < len(terminals)]
    return regex[0] == WITHOUT and regex[2] == "" and terminals[first] not in usable


def _describe_inseparable(program: Program | LalrProgram, binding: _core.BoundGrammar) -> str:
    first, second = (program.places.get(symbol, "a terminal") for symbol in binding.inseparable or ())
    other_way = advice(', or let terminals end early with lexer="dynamic_complete"', "")
    return f"Nothing can separate {first}\nfrom {second}\nAdd a separator or an %ignore{other_way}."
