"""The leaves that a rule's body may have beside those of an expression tree of `ir`."""

from typing import NamedTuple

REFERENCE = -1  # (REFERENCE, name)
TOKEN = -2  # (TOKEN, the keys of a TOKENS terminal, its Negation)
TERMINAL = -3  # (TERMINAL, an expression that is never joined with its neighbours)
PART = -4  # (PART, a node of a composed grammar)


class RuleName(NamedTuple):
    """A rule's name as the argument of a macro."""

    name: str
