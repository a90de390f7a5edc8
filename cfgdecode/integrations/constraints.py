"""What a reply must be, as a framework asks for it, and the grammar for that."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from cfgdecode.errors import ArgumentError, ArgumentTypeError
from cfgdecode.formats.reasoning import Reasoning
from cfgdecode.formats.tools import Tools
from cfgdecode.grammar import Grammar

_MOST_GRAMMARS = 64

Answer = Mapping[str, Any] | Grammar | type  # A JSON Schema, a grammar, or a class that Pydantic reads.


class Constraint(NamedTuple):
    tools: Sequence[Mapping[str, Any]] = ()  # The tools' definitions.
    requires_call: bool = False
    parallel: bool = True
    answer: Answer | None = None  # What the model writes if it calls no tool. None is free text.
    reasoning: bool | int | None = None  # A number is a cap in characters, and None leaves it to the chat template.
    ignore: Sequence[str] = ()  # Keywords of JSON Schema that are not to be enforced.

    @property
    def allows_free_text(self) -> bool:
        return self.answer is None and not self.requires_call

    def grammar(self) -> Grammar | None:
        """The grammar, which is cached. An agent gives equal tools and schemas in every turn, as new objects."""
        if not isinstance(self.reasoning, int | None):
            raise ArgumentTypeError(f"reasoning must be a bool or a count of characters; got {self.reasoning!r:.40}")
        if self.requires_call and not self.tools:
            raise ArgumentError("tool_choice requires a call, but there are no tools")
        answer = None if self.requires_call else self.answer
        return _grammar(
            json.dumps(self.tools) if self.tools else None,
            self.requires_call,
            self.parallel,
            json.dumps(answer) if isinstance(answer, Mapping) else answer,
            self.reasoning,
            (self.ignore,) if isinstance(self.ignore, str) else tuple(self.ignore),
        )


@lru_cache(_MOST_GRAMMARS, typed=True)  # Without `typed`, a cap of 1 would be taken for True.
def _grammar(
    tools: str | None,
    requires_call: bool,
    parallel: bool,
    answer: str | Grammar | type | None,
    reasoning: bool | int | None,
    ignore: tuple[str, ...],
) -> Grammar | None:
    """The tools and a schema come as JSON text, so that they can be the cache's key."""
    if isinstance(answer, str):
        grammar: Grammar | None = Grammar.from_json_schema(answer, ignore=ignore)
    else:
        grammar = Grammar.from_type(answer, ignore=ignore) if isinstance(answer, type) else answer
    if tools is not None:
        required = requires_call or grammar is not None
        grammar = Tools(json.loads(tools), required=required, parallel=parallel, answer=grammar, ignore=ignore)
    if reasoning is None or reasoning is False:
        return grammar
    return Reasoning(grammar, max_chars=None if reasoning is True else reasoning)
