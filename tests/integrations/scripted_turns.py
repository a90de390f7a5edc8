"""A generator for the frameworks' tests. It has nothing but `stream`, so they can use nothing else of it."""

import json
from typing import NamedTuple

from templates import Actor, real_templates

from cfgdecode import Generator


class Request(NamedTuple):
    chat: list
    grammar: object
    keywords: dict
    prompt: str
    stream: object


class Script(Generator):
    """Under a real chat template and real masks, it plays one of `turns` for each request, and then repeats the last.

    A turn is a text, or several of which the first that the masks allow is written, or a function of the prompt's chat.
    """

    def __init__(self, *turns, template="qwen2_5"):
        self.turns, self.source, self.requests = turns, real_templates()[template], []

    def stream(self, prompt, output_type=None, **keywords):
        turn = self.turns[min(len(self.requests), len(self.turns) - 1)]
        turn = turn(prompt) if callable(turn) else turn
        actor = Actor(self.source, *([turn] if isinstance(turn, str) else turn))
        stream = actor.stream(prompt, output_type, **keywords)
        self.requests.append(Request(prompt, output_type, keywords, actor.prompt, stream))
        return stream


def call(name, /, **arguments):
    """In Qwen's format."""
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments}, ensure_ascii=False)}\n</tool_call>"


def call_in_tags(name, /, **arguments):
    """In the format of Qwen3 Coder, which is not JSON."""
    parameters = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in arguments.items())
    return f"<tool_call>\n<function={name}>\n{parameters}</function>\n</tool_call>"
