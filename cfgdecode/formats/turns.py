"""How a model writes its turn: its thinking, its text and its tool calls.

`cfgdecode.chat` learns these formats from a chat template. In each of their texts, the name of a special token stands
for that token. With two calls, a turn in a `CallFormat` is:

    [TOOL_CALLS][  {"name": "a", "arguments":  {}  }     ,          {"name": "b", "arguments":  {}  }     ]
    opening        head                            tail  separator  head                            tail  closing
"""

from __future__ import annotations

import re
from typing import NamedTuple

from cfgdecode.formats.argument_styles import NAME, ArgumentStyle

# Like NAME, these show where a head or a tail has the call's id, or its number in the turn.
ID, INDEX = "\ue001", "\ue002"
SLOT = re.compile(f"([{NAME}{ID}{INDEX}])")

# What a template writes after a turn, in pieces, up to the model's stop token. The model may write any number of them.
Ending = tuple[str, ...]


class ThinkingFormat(NamedTuple):
    begin: str = "<think>"
    end: str = "</think>"
    end_at_once: str = "\n\n</think>\n\n"  # What follows `begin` where there is no thinking.
    may_end_unopened: bool = False  # Whether a turn without thinking begins with `end` alone.


class TextFormat(NamedTuple):
    """Some models begin even plain text with a header, such as `<|channel|>final<|message|>`."""

    header: str = ""
    ending: Ending = ()


class CallFormat(NamedTuple):
    heads: tuple[str, ...]  # The ways to write a call's head. The template's own is the first.
    tail: str
    # If set, the head and the tail enclose the JSON object {"name": ..., arguments_key: ...}, and have no placeholders.
    arguments_key: str | None = None
    style: ArgumentStyle | None = None  # Without one, the arguments are a JSON object.
    sorts_keys: bool = False  # If so, the model has learned to write the arguments in an order that is not the tool's.
    opening: str = ""
    separator: str | None = "\n"  # None if a turn has one call at most.
    closing: str = ""
    ending: Ending = ()
    # What begins a call in the middle of a text. Without one, calls begin the turn, or else follow a `preamble`.
    trigger: str = ""
    preamble: tuple[str, str] | None = None  # What encloses a text before the calls.
    text: TextFormat = TextFormat()

    @property
    def shared_head(self) -> str:
        """What every call begins with."""
        if self.arguments_key is not None:
            return self.heads[0]
        return SLOT.split(self.heads[0])[0] if len(self.heads) == 1 else ""


def between_markers(
    begin: str = "<tool_call>", end: str = "</tool_call>", arguments_key: str = "arguments"
) -> CallFormat:
    """By default, the format of Hermes and Qwen."""
    return CallFormat((begin,), end, arguments_key, trigger=begin)


def without_ending(text: str, ending: Ending) -> str:
    written = ["".join(ending[:count]) for count in range(len(ending), 0, -1)]
    return text.removesuffix(next(filter(text.endswith, written), ""))


def without_begun(text: str, marker: str) -> str:
    """`text` without the marker at its end, or without as much of the marker as has been written."""
    return text.removesuffix(next(marker[:x] for x in range(len(marker), -1, -1) if text.endswith(marker[:x])))
