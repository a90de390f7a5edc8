"""Renders one question and one assistant's turn through a template, and compares such texts."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

from cfgdecode.chat.messages import NO_THINKING, Render
from cfgdecode.formats.turns import Ending

# Marks that no template would write by itself.
TEXT, THOUGHT, TOOL, FIRST_KEY, SECOND_KEY = "Txqj", "Thqj", "toolqj", "keyqa", "keyqb"
IDS = "idqjaaaaa", "idqjbbbbb", "idqjccccc"
_QUESTION = {"role": "user", "content": "Quqj"}
_LATER_QUESTION = {"role": "user", "content": "Laqj"}

# Texts are compared in pieces, so that no format is cut inside a word or a tag, which may be a special token.
_PIECE = re.compile(r"(?s)<[^<>\n]*>?|\[/?[A-Z_]{2,}\]|\w+|.")
_TAG = re.compile(r"<[^<>\n]+>|\[/?[A-Z_]{2,}\]")


class Probe:
    """Renders test turns. Each result begins right after the question. `stops` are the names of the stop tokens."""

    def __init__(self, render: Render, stops: frozenset[str], tools: Sequence[Any] = ()) -> None:
        self._render, self._stops, self._tools = render, stops, tools

    def with_tools(self, *definitions: Mapping[str, Any]) -> Probe:
        return Probe(self._render, self._stops, [{"type": "function", "function": each} for each in definitions])

    def prompt(self, **variables: Any) -> str:
        return self._after_question([], **variables)

    def turn(self, message: Mapping[str, Any], **variables: Any) -> str:
        """The rendering of an assistant's message. It is empty if the template refuses the message."""
        message = {"role": "assistant", **message}
        for each in message, {**NO_THINKING, **message}:  # Some templates insist on a key for thinking.
            if text := self._after_question([each], continue_final_message=False, **variables):
                return text
        # Some tokenizers take no chat that ends with the assistant.
        calls = message.get("tool_calls", ())
        results = [
            {"role": "tool", "name": x["function"]["name"], "tool_call_id": x["id"], "content": "."} for x in calls
        ]
        text = self._after_question([message, *(results or [_LATER_QUESTION])], **variables)
        before = self.before_stop(text)
        return before + pieces(text[len(before) :])[0] if before != text else ""

    def earlier_turn(self, message: Mapping[str, Any]) -> str:
        return self._after_question([{"role": "assistant", **message}, _LATER_QUESTION])

    def before_stop(self, text: str) -> str:
        return text[: min([text.index(each) for each in self._stops if each in text], default=len(text))]

    def ending(self, text: str) -> Ending:
        """The `Ending` for the text that a template writes after a turn."""
        written = self.before_stop(text)
        return tuple(pieces(written)) if written.strip() or written != text else ()

    def _after_question(self, messages: list[Mapping[str, Any]], **variables: Any) -> str:
        text = self._render([_QUESTION, *messages], tools=list(self._tools) or None, **variables)
        _, found, rest = text.rpartition(_QUESTION["content"]) if isinstance(text, str) else ("", "", "")
        return rest if found else ""


def calls_of(name: str, arguments: Any, count: int = 1) -> list[dict[str, Any]]:
    return [{"id": x, "type": "function", "function": {"name": name, "arguments": arguments}} for x in IDS[:count]]


def definition(name: str, example: Mapping[str, Any]) -> dict[str, Any]:
    """The definition of a tool that takes arguments like `example`. Some templates look up the type of each."""
    kinds = {str: "string", int: "integer", bool: "boolean", list: "array", dict: "object", type(None): "null"}
    properties = {key: {"type": kinds[type(value)], "description": "."} for key, value in example.items()}
    return {
        "name": name,
        "description": ".",
        "parameters": {"type": "object", "properties": properties, "required": []},
    }


def pieces(text: str) -> list[str]:
    return _PIECE.findall(text)


def is_tag(piece: str) -> bool:
    return bool(_TAG.fullmatch(piece))


def common_start(*texts: str) -> str:
    return "".join(_while_equal([pieces(text) for text in texts]))


def common_end(*texts: str) -> str:
    return "".join(reversed(_while_equal([pieces(text)[::-1] for text in texts])))


def after_common_start(text: str, *others: str) -> str:
    return text.removeprefix(common_start(text, *others))


def _while_equal(rows: list[list[str]]) -> list[str]:
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, zip(*rows, strict=False))]
