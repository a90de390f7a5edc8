"""Renders a chat template without transformers, but with the filters and globals that transformers gives to one."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any, NoReturn

import jinja2.ext
import jinja2.nodes
import jinja2.parser
import jinja2.sandbox

from cfgdecode.chat.messages import Chat, continued
from cfgdecode.formats.definitions import as_mapping

_SAFE_JINJA = 3, 1, 6  # A template can get out of the sandbox of any earlier version.


def render_template(source: str, chat: Chat, settings: Mapping[str, Any]) -> str:
    """`settings` are the template's variables. With `continue_final_message`, the text ends inside the last message."""
    variables = {"tools": None, "documents": None, "add_generation_prompt": False, **settings}
    is_continued = variables.pop("continue_final_message", False)

    def render(messages: Chat) -> str:
        return _compiled(source).render(messages=_plain_data(messages), **_plain_data(variables))

    return continued(render, chat) if is_continued else render(chat)


def _plain_data(value: Any) -> Any:
    """The sandbox lets a template call any public method, so it must get none of the caller's objects."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value := as_mapping(value), Mapping):
        return {_plain_data(key): _plain_data(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain_data, value))
    from pydantic_core import to_json

    return json.loads(to_json(value, fallback=str))


class _Generation(jinja2.ext.Extension):
    """`{% generation %}` marks the assistant's text for training, and changes nothing."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: jinja2.parser.Parser) -> list[jinja2.nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


@lru_cache(maxsize=16)
def _compiled(source: str) -> jinja2.Template:
    """Compiles a template in a sandbox, since it comes with a model's file and cannot be trusted."""
    if tuple(map(int, re.findall(r"\d+", jinja2.__version__)[:3])) < _SAFE_JINJA:
        raise ImportError(f"the sandbox of Jinja {jinja2.__version__} is not safe: pip install 'jinja2>=3.1.6'")
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[jinja2.ext.loopcontrols, _Generation]
    )
    environment.filters["tojson"] = _to_json  # Jinja's own sorts the keys and escapes HTML.
    return environment.from_string(source, {"raise_exception": _raise, "strftime_now": _now})


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _raise(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _now(layout: str) -> str:
    return datetime.now().strftime(layout)
