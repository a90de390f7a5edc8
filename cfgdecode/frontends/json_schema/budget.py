"""The limits on compiling one schema. Work in proportion to the schema's size is free, and size has its own limit."""

from cfgdecode.errors import LimitExceeded, advice
from cfgdecode.frontends.json_schema.faults import Fault
from cfgdecode.limits import call_limits, check_deadline, past_limit

_STEPS_PER_SUBSCHEMA = 20
_STEPS_BETWEEN_CHECKS = 4096
_SHORTEST_SUBSCHEMA = len("{},")  # A low estimate, so that a dict never counts for more than its JSON text would.


class Budget:
    __slots__ = ("_size_left", "_steps_left", "_unchecked", "focus")

    def __init__(self, focus: object) -> None:
        limits = call_limits()
        self._steps_left, self._size_left = limits.schema_steps, limits.source_size
        self._unchecked = 0
        self.focus = focus  # The subschema to blame when the steps run out.

    def add_subschemas(self, count: int) -> None:
        self._steps_left += _STEPS_PER_SUBSCHEMA * count
        self._size_left -= _SHORTEST_SUBSCHEMA * count
        if self._size_left < 0:
            raise past_limit("source_size", "the size of the schema")

    def add_constants(self, count: int, characters: int) -> None:
        self._steps_left += count
        self._size_left -= count + characters
        self.add_subschemas(0)

    def spend(self, steps: int) -> None:
        self._steps_left -= steps
        self._unchecked += steps
        if self._unchecked > _STEPS_BETWEEN_CHECKS:
            self._unchecked = 0
            check_deadline()
        if self._steps_left < 0:
            why = (
                f"{past_limit('schema_steps', 'the number of cases in its logic')}. Use anyOf for oneOf where the "
                "branches cannot overlap, declare related properties next to each other, or "
                f"{advice('name a keyword in ignore=', 'leave a keyword out')}"
            )
            raise Fault(self.focus, why=why, error=LimitExceeded)
