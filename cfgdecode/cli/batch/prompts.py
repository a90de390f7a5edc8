"""From a record's fields to its prompt."""

from string import Formatter
from typing import Any

from cfgdecode.chat.messages import as_text
from cfgdecode.chat.normalization import is_chat
from cfgdecode.cli.batch.records import PROMPT_FIELD, Record, matching_name
from cfgdecode.errors import ArgumentError

_CHAT_FIELD = "messages"
_ABOUT_BRACES = "Write a field as {name}, and a brace of the text itself as {{ or }}"


class PromptSource:
    """Makes prompts from one field, or from a template over several. `needed` has the fields' names."""

    def __init__(self, field: str | None, template: str | None) -> None:
        self._is_default = field is None
        self._pieces = None if template is None else _pieces_of(template)
        self.needed = [PROMPT_FIELD if field is None else field]
        if self._pieces is not None:
            self.needed = list(dict.fromkeys(name for _, name in self._pieces if name))
            if not self.needed:
                raise ArgumentError(
                    f"--template names no field, so each line would get the same prompt. {_ABOUT_BRACES}"
                )

    def prompt_of(self, record: Record) -> Any:
        """The record's prompt, as a str or a chat. It raises `ArgumentError` if the record has none."""
        if record.fault:
            raise ArgumentError(record.fault)
        if self._pieces is not None:
            return "".join(text + (as_text(_value(record.fields, name)) if name else "") for text, name in self._pieces)
        name = self.needed[0]
        if self._is_default and _CHAT_FIELD in record.fields and not matching_name(name, record.fields):
            name = _CHAT_FIELD
        prompt = _value(record.fields, name)
        if isinstance(prompt, str) and not prompt.strip():
            raise ArgumentError(f"the field {name!r} is empty")
        if not isinstance(prompt, str) and not is_chat(prompt):
            raise ArgumentError(f'the field {name!r} is neither a string nor a list of messages with a "role"')
        return prompt


def _pieces_of(template: str) -> list[tuple[str, str | None]]:
    """Each text, and the name of the field that follows it."""
    try:
        parsed = list(Formatter().parse(template))
    except ValueError:
        raise ArgumentError(f"--template has a brace without its partner. {_ABOUT_BRACES}") from None
    if any(name == "" or specification or conversion for _, name, specification, conversion in parsed):
        raise ArgumentError(f"--template has braces around something other than a name. {_ABOUT_BRACES}")
    return [(text, name) for text, name, _, _ in parsed]


def _value(fields: dict[str, Any], name: str) -> Any:
    """A field's value. A name such as `body.text` leads into a nested object, unless a field has exactly that name."""
    value: Any = fields
    for key in [name] if matching_name(name, fields) else name.split("."):
        if not isinstance(value, dict) or (found := matching_name(key, value)) is None:
            raise ArgumentError(
                f"there is no field {name!r}; the line has {', '.join(map(repr, fields)) or 'none':.300}"
            )
        value = value[found]
    if value is None:
        raise ArgumentError(f"the field {name!r} is null")
    return value
