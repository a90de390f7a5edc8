"""What the readers of a finished text give, and the bound on their work."""

from typing import NamedTuple

from cfgdecode.errors import LimitExceeded
from cfgdecode.frontends.composition.nodes import Node
from cfgdecode.frontends.naming import Name

STEPS = 2_000_000  # Each takes a microsecond or two.
STEPS_PER_CHARACTER = 1_000


class Span(NamedTuple):
    name: Name | Node  # A node is a part with names of its own, which is read next.
    start: int
    end: int


class Meter:
    def __init__(self, characters: int) -> None:
        self._left = self._limit = STEPS + STEPS_PER_CHARACTER * characters

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            raise LimitExceeded(
                f"finding the captures is past the limit of {self._limit:,} steps: "
                "too many parts of the text match in too many ways"
            )
