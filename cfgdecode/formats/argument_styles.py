"""How a chat template writes a tool's arguments, where that is not one JSON object.

In each text of a style, the name of a special token stands for that token. Here are three examples, with the parts that
an `ArgumentStyle` has for them:

    text                                     before_name    opening    closing            separator
    <parameter=port>Brest</parameter>        <parameter=    >          </parameter>
    port='Brest', days=3                                    =                             ", "
    port:<|"|>Brest<|"|>,days:3                             :<|"|>     <|"|>              ,
"""

from __future__ import annotations

from enum import Enum, auto
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pydantic import TypeAdapter

NAME = "\ue000"  # A placeholder for a name in a marker. It is a private-use character, which no template has.
PYTHON_WORDS = {"true": "True", "false": "False", "null": "None"}
SPACES = " \t\n"
NESTED_CLOSERS = ",]}"  # What can follow a value inside a list or an object.
NOT_IN_BARE_KEYS = ':}"\n'


class Enclosure(NamedTuple):
    """What stands between an argument's name and its value, and what follows the value."""

    opening: str
    closing: str  # It may repeat the argument's NAME.

    def padding_and_end(self, name: str) -> tuple[str, str, str]:
        """The closing in three parts: a line break that may be left out, what a string cannot hold, and the rest."""
        closing = self.closing.replace(NAME, name)
        if not (end := closing.strip("\n")):
            return "", closing, ""
        padding, _, rest = closing.partition(end)
        return padding, end, rest


class Nesting(Enum):
    """How lists and objects are written."""

    JSON = auto()
    PYTHON = auto()  # As `repr` writes them.
    BARE_KEYS = auto()  # With no spaces, keys without quotes, and strings between two of the style's `nested_quote`.


class ArgumentStyle(NamedTuple):
    """An argument is `before_name`, its name, and its value in an `Enclosure`."""

    before_name: str
    separator: str
    # A second enclosure, if any, wraps strings with special characters, as CDATA does in XML.
    strings: tuple[Enclosure, ...]
    others: tuple[tuple[int, Enclosure], ...]  # For each other kind of JSON value that the template can write.
    not_in_names: str
    # A string has one of these quotes, and backslash escapes. With none, it stands in its enclosure as it is.
    quotes: str = ""
    # Those of the quotes that a string may hold unescaped, as in 'it's', unless one of the `closers` follows.
    loose_quotes: str = ""
    closers: str = ""
    has_python_words: bool = False
    nesting: Nesting = Nesting.JSON
    nested_quote: str = ""
    empty: str = ""  # Whitespace that stands for no arguments.


def style_as_json(style: ArgumentStyle) -> str:
    return _adapter().dump_json(style).decode()


def style_from_json(text: str) -> ArgumentStyle:
    """The inverse of `style_as_json`. Raises ValueError for anything else."""
    return _adapter().validate_json(text)


@cache
def _adapter() -> TypeAdapter[ArgumentStyle]:
    from pydantic import TypeAdapter

    return TypeAdapter(ArgumentStyle)
