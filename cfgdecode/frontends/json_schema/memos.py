"""A cache of results that later grammars may use again."""

from collections.abc import Hashable
from typing import Generic, TypeVar

Value = TypeVar("Value")

_CAPACITY = 2**18  # The capacity, in characters and ranges. Each of those can take up to about 100 bytes.
_ENTRY = 64


class Memo(Generic[Value]):
    """A cache that is bounded by size, unlike `lru_cache`. Entries outlive their grammars, and clients choose them."""

    def __init__(self) -> None:
        self.known: dict[Hashable, Value] = {}
        self._size = 0

    def keep(self, key: Hashable, value: Value, size: int) -> Value:
        if size <= _CAPACITY:
            self._size += size + _ENTRY
            if self._size > _CAPACITY:
                self.known.clear()
                self._size = size
            self.known[key] = value
        return value
