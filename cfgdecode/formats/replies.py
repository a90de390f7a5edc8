"""`ToolCall` and `ToolReply`, the values that a model's turn with tools is parsed into."""

from __future__ import annotations

import json
import secrets
import string
from dataclasses import dataclass, field
from typing import Any

_ID_LENGTH = 9  # Mistral's templates take only ids of nine letters and digits.


def _new_id() -> str:
    return "".join([secrets.choice(string.ascii_letters + string.digits) for _ in range(_ID_LENGTH)])


class _Parsed:
    """A parsed call keeps its arguments' JSON where `vars`, `asdict` and a pickle do not see it."""

    __slots__ = ("_written",)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)


@dataclass(frozen=True)
class ToolCall(_Parsed):
    """For a Python function, `arguments` holds instances of its parameters' types: call `function(**arguments)`.

    Each call has an `id` of its own, for the `tool_call_id` of its result. Calls are compared without it.
    """

    name: str
    arguments: dict[str, Any]
    id: str = field(default_factory=_new_id, compare=False, repr=False, kw_only=True)


@dataclass(frozen=True)
class ToolReply:
    """The calls in their order, and the text outside them.

    With `Tools(answer=...)`, a reply without calls has `answer`.

    `reasoning` is what the model thought first. Replies are compared without it.
    """

    calls: list[ToolCall]
    text: str = ""
    answer: Any = field(default=None, kw_only=True)
    reasoning: str = field(default="", compare=False, repr=False, kw_only=True)

    def as_message(self) -> dict[str, Any]:
        """The assistant's turn, as transformers' chat templates take it. Append it, and then the tools' results."""
        from pydantic_core import to_jsonable_python

        calls = []
        for call in self.calls:
            written = getattr(call, "_written", None)
            arguments = json.loads(written) if written else to_jsonable_python(call.arguments, by_alias=True)
            calls.append({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}})
        optional = {"reasoning_content": self.reasoning, "tool_calls": calls}
        return {"role": "assistant", "content": self.text} | {key: value for key, value in optional.items() if value}


def parsed_call(name: str, arguments: dict[str, Any], written: str) -> ToolCall:
    """A call that remembers `written`, its arguments' JSON. `as_message` gives that, and not what validators made."""
    call = ToolCall(name, arguments)
    object.__setattr__(call, "_written", written)
    return call
