"""Renders a chat template without transformers, but with all that it offers to templates, which are written for it."""

from __future__ import annotations

import json
import secrets
from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any, NoReturn

import jinja2.ext
import jinja2.nodes
import jinja2.parser
import jinja2.sandbox

from cfgdecode.chat.messages import Chat, texts_of


def render_template(source: str, chat: Chat, settings: Mapping[str, Any]) -> str:
    """`settings` are the template's variables. With `continue_final_message`, the text ends inside the last message."""
    variables = {"tools": None, "documents": None, "add_generation_prompt": False, **settings}
    if not variables.pop("continue_final_message", False):
        return _compiled(source).render(messages=list(chat), **variables)
    # The message gets a mark at its end, where the text is then cut. So no closing token or trimming comes after it.
    mark = secrets.token_hex()
    last = {**chat[-1], "content": "".join(texts_of(chat[-1])) + mark}
    text, found, _ = _compiled(source).render(messages=[*chat[:-1], last], **variables).partition(mark)
    if not found:
        raise ValueError("it leaves out the last message, so that cannot be continued")
    return text


class _Generation(jinja2.ext.Extension):
    """`{% generation %}` marks the assistant's text for training, and changes nothing."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: jinja2.parser.Parser) -> list[jinja2.nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


@lru_cache(maxsize=16)
def _compiled(source: str) -> jinja2.Template:
    """A template comes with a model's file, from a stranger, so it runs in a sandbox."""
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[jinja2.ext.loopcontrols, _Generation]
    )
    environment.filters["tojson"] = _to_json  # Jinja's own sorts the keys and escapes HTML.
    return environment.from_string(source, {"raise_exception": _raise, "strftime_now": _now})


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _raise(message: str) -> NoReturn:
    raise ValueError(message)


def _now(layout: str) -> str:
    return datetime.now().strftime(layout)
