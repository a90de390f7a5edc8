"""Reads the contents of llguidance's `%json` and `%regex`. The caller adds the place to any error."""

from typing import Any

from cfgdecode import ir
from cfgdecode.errors import GrammarError
from cfgdecode.frontends.composition.arguments import checked_text
from cfgdecode.frontends.literals.substrings import word_chunks

# The options of `x-guidance`, with the values that we support. The last two only let llguidance loosen a schema.
_LAYOUT: dict[str, tuple[Any, ...]] = {
    "whitespace_flexible": (True, False),
    "item_separator": (",",),
    "key_separator": (":",),
    "coerce_one_of": (True, False),
    "lenient": (True, False),
}


def json_program(schema: Any) -> ir.Program:
    """As in llguidance, an object may have undeclared properties unless its schema rules them out."""
    from cfgdecode.frontends.json_schema import arguments, compile_schema

    if not isinstance(schema, dict | bool):
        raise GrammarError("a schema must be an object, true or false")
    layout = schema.get("x-guidance", {}) if isinstance(schema, dict) else {}
    if not isinstance(layout, dict):
        raise GrammarError("x-guidance must be an object")
    for name, value in layout.items():
        if value is not None and value not in _LAYOUT.get(name, ()):
            raise GrammarError(
                f"llguidance's x-guidance option {name!r:.60} is not supported with the value {value!r:.60}; "
                'leave it out, and write "whitespace_flexible": false for JSON without spaces'
            )
    whitespace = "compact" if layout.get("whitespace_flexible") is False else "flexible"
    return compile_schema(schema, arguments.options(True, whitespace))


def substring_chunks(value: Any) -> list[str]:
    match list(value.items()) if isinstance(value, dict) else None:
        case [("substring_chunks", list(chunks))] if all(isinstance(chunk, str) for chunk in chunks):
            return [checked_text(chunk, "a chunk") for chunk in chunks]
        case [("substring_words", str(text))]:
            return word_chunks(checked_text(text, "the text"))
        case [("substring_chars", str(text))]:
            return list(checked_text(text, "the text"))
    raise GrammarError(
        "llguidance's %regex takes one of substring_words and substring_chars, with a string, "
        "or substring_chunks, with a list of strings"
    )
