"""Rewords a grammar's errors for the command line, since their advice names Python's keyword arguments."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from cfgdecode.errors import CfgdecodeError

_REWORDINGS = [
    (r'ignore=\["([^"]+)"\]', r"--ignore \1"),
    (r"\b(ignore|start)=(?![^ ,.])", r"--\1"),
    (r"^ignore names", "--ignore names"),
    (r"""\b(parser|lexer|dialect|whitespace)=["'](\w+)["']""", r"--\1 \2"),
    (r"Pass it in documents=.*", "No other file is read, so copy it into $defs"),
    (r"Pass extra_properties=True", "Declare them, or allow them with additionalProperties"),
]
_WRONG_OPTION = re.compile(r"^\S.* takes no option (\w+); it takes .*|^'(\w+)' is not one of Lark's options")
# The options that are not named like their keyword.
_OPTIONS = {"import_paths": "import-path", "postlex": "python-indenter"}
_QUOTE = "    "  # How a line of the user's source is indented in a message.


@contextmanager
def in_terms_of_options() -> Iterator[None]:
    try:
        yield
    except CfgdecodeError as error:
        error.args = "\n".join(map(_reworded, str(error).split("\n"))), *error.args[1:]
        raise


def _reworded(line: str) -> str:
    for python, command in () if line.startswith(_QUOTE) else _REWORDINGS:
        line = re.sub(python, command, line)
    return _WRONG_OPTION.sub(_for_another_kind, line)


def _for_another_kind(found: re.Match[str]) -> str:
    keyword = found[1] or found[2]
    option = _OPTIONS.get(keyword, keyword.replace("_", "-"))
    return f"--{option} is an option for another kind of grammar"
