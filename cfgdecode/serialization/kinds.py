"""The kinds of grammar that the data can describe, and the fields of each.

Users store this data, so every later release must read version 1 as it is defined here. The defaults belong to the
format: they stay the same even if those of `Grammar`'s methods change.
"""

from typing import Any, NamedTuple

VERSION = 1

REQUIRED: Any = object()


class Part:
    """The form of a field that gives another grammar, by its place in `parts`."""


class Field(NamedTuple):
    """One field of the data.

    Its form is a type or a tuple of types, `Part`, [form] for a list, {str: form} for an object with any keys, or a
    table of fields for an object with those keys.
    """

    form: Any
    default: Any = REQUIRED


_NULL = type(None)
_FILE: dict[Any, Field] = {"source": Field(str)}
_FILE["imports"] = Field({str: _FILE}, {})
_INDENTER = {
    **dict.fromkeys(("NL_type", "INDENT_type", "DEDENT_type"), Field(str)),
    **dict.fromkeys(("OPEN_PAREN_types", "CLOSE_PAREN_types", "always_accept"), Field([str])),
    "tab_len": Field(int),
}
_SCHEMA_OPTIONS = {
    "extra_properties": Field(bool, False),
    "whitespace": Field(str, "flexible"),
    "key_order": Field(str, "flexible"),
    "ignore": Field([str], []),
}
_DECLARED = Field({str: Part}, {})
_CAP = Field((int, _NULL), None)
Kinds = dict[str, dict[str, Field]]
KINDS: Kinds = {
    "lark": {
        **_FILE,
        "declared": _DECLARED,
        "start": Field([str], ["start"]),
        "other_starts": Field([str], []),
        "parser": Field(str, "earley"),
        "lexer": Field(str, "dynamic"),
        "dialect": Field(str, "lark"),
        "whitespace": Field(str, "flexible"),
        "regex": Field(bool, False),
        "flags": Field(str, ""),
        "priority": Field(str, "auto"),
        "indenter": Field(_INDENTER, None),
    },
    "gbnf": {"source": Field(str), "start": Field(str, "root")},
    "regex": {"source": Field(str), "flags": Field(str, ""), "dialect": Field(str, "python")},
    "choices": {"strings": Field([str])},
    "substring": {"text": Field(str), "unit": Field(str, "word")},
    "builtin": {"name": Field(str)},
    "json_schema": {"schema": Field(str), "documents": Field({str: str}, {}), "declared": _DECLARED, **_SCHEMA_OPTIONS},
    "structural_tag": {"tag": Field(str), **_SCHEMA_OPTIONS},
    "literal": {"text": Field(str)},
    "marker": {"text": Field(str)},
    "token": {"token": Field((str, int))},
    "text_until": {"marker": Field(str), "excluded": Field([str], []), "max_chars": _CAP},
    "text_until_token": {"token": Field((str, int)), "max_chars": _CAP},
    "text_without": {"markers": Field([str]), "max_chars": _CAP},
    "sequence": {"of": Field([Part])},
    "choice": {"of": Field([Part])},
    "repeat": {"of": Field(Part), "at_least": Field(int, 0), "at_most": _CAP},
    "named": {"of": Field(Part), "name": Field(str)},
}
