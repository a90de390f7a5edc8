"""The many spellings of `tool_choice`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cfgdecode.errors import ArgumentError
from cfgdecode.integrations.langchain.schemas import name_in


class Choice(NamedTuple):
    tools: Sequence[Mapping[str, Any]]  # The tools that may be called.
    requires_call: bool
    names_a_tool: bool = False


def choice_among(tools: Sequence[Mapping[str, Any]], tool_choice: Any) -> Choice:
    match tool_choice:
        case None | False | "auto" | {"type": "auto"}:
            return Choice(tools, False)
        case "none" | {"type": "none"}:
            return Choice([], False)
        case True | "any" | "required" | {"type": "any"}:
            return Choice(tools, True)
        case str(name) | {"function": {"name": name}} | {"name": name}:
            return Choice(_named(tools, [name]), True, names_a_tool=True)
        case {"type": "allowed_tools"}:
            match tool_choice.get("allowed_tools", tool_choice):
                case {"mode": "auto" | "required" as mode, "tools": allowed}:
                    return Choice(_named(tools, list(map(name_in, allowed))), mode == "required")
    raise ArgumentError(f'tool_choice must be "auto", "any", "none" or the name of a tool; got {tool_choice!r:.80}')


def _named(tools: Sequence[Mapping[str, Any]], names: list[Any]) -> list[Mapping[str, Any]]:
    known = list(map(name_in, tools))
    if missing := [each for each in names if each not in known]:
        raise ArgumentError(f"tool_choice names {missing[0]!r:.80}, but the tools are {known!r:.400}")
    return [each for each in tools if name_in(each) in names]
