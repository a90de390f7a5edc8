"""A schema as a prompt may print it: without what would flood the prompt and tell a model nothing."""

from collections.abc import Mapping
from typing import Any

from cfgdecode.frontends.recipes import KEYWORD

LONGEST_PATTERN = 300
ENUM_NAMES = "x-enum-varnames"  # OpenAPI's tools list the names of an enum's values under it.


def for_a_prompt(schema: Any) -> Any:
    """A copy without the data of grammars, and without very long patterns. The mask still enforces both.

    It keeps its own stack, since a schema may be very deep, or contain itself.
    """
    holder = [schema]
    copies: dict[int, Any] = {}
    waiting: list[tuple[Any, Any]] = [(holder, 0)]
    while waiting:
        parent, key = waiting.pop()
        if not isinstance(value := parent[key], Mapping | list):
            continue
        if id(value) not in copies:
            copy = copies[id(value)] = list(value) if isinstance(value, list) else _shown_keywords(value)
            waiting += [(copy, each) for each in (range(len(copy)) if isinstance(copy, list) else copy)]
        parent[key] = copies[id(value)]
    return holder[0]


def _shown_keywords(schema: Mapping[str, Any]) -> dict[str, Any]:
    shown = {name: value for name, value in schema.items() if name != KEYWORD}
    if isinstance(shown.get("pattern"), str) and len(shown["pattern"]) > LONGEST_PATTERN:
        del shown["pattern"]
    if shown.get("properties") == []:  # From PHP. Chat templates ask for its items.
        shown["properties"] = {}
    return shown
