"""Grammar files: which syntax one is in, and where the bundled ones are."""

import inspect
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import Any

from cfgdecode.errors import ArgumentError, ArgumentTypeError, CfgdecodeError, GrammarError, LimitExceeded
from cfgdecode.frontends.source_text import notations
from cfgdecode.frontends.source_text.sources import read_source

_SYNTAXES = {"lark": "lark", "gbnf": "gbnf", "json": "json", "yaml": "yaml", "yml": "yaml"}  # By suffix.
_YAML_START = "---", "%YAML", "$", '"$', "'$"
_YAML_TYPE = re.compile(r"^type: +(object|array|string|number|integer|boolean) *$", re.MULTILINE)
_BUNDLE = "cfgdecode.grammars"


def read_grammar_file(path: str | os.PathLike[str]) -> tuple[str, str]:
    """The file's text, and "lark", "gbnf", "json" or "yaml": by its suffix, or else by how it begins."""
    if not isinstance(path, str | os.PathLike) or not isinstance(os.fspath(path), str):
        raise ArgumentTypeError(f"path must be a str or a Path; got {type(path).__name__}")
    try:
        text = read_source(path)
    except CfgdecodeError:
        raise
    except (OSError, ValueError) as error:
        raise GrammarError(f"cannot read {os.fspath(path)!r:.200}: {getattr(error, 'strerror', error)}") from error
    suffix = Path(path).suffix[1:].lower()
    if suffix in _SYNTAXES:
        return text, _SYNTAXES[suffix]
    lines = (line.strip() for line in text.split("\n"))
    first = next((line for line in lines if line and not line.startswith("#")), "")
    if first.startswith("{"):
        return text, "json"
    if re.match(r"[\w-]+\s*::=", first):
        notations.check_not_w3c(text, os.fspath(path))
        return text, "gbnf"
    return text, "yaml" if first.startswith(_YAML_START) or _has_a_type(text) else "lark"


def _has_a_type(text: str) -> bool:
    """Whether a line such as `type: object` can only be YAML.

    In Lark it would use a rule, which must then be defined.
    """
    found = _YAML_TYPE.search(text)
    return bool(found and not re.search(rf"^[ \t?!]*{found[1]} *[.:]|^[ \t]*%(import|declare)", text, re.MULTILINE))


def schema_in_yaml(text: str) -> dict[str, Any] | bool:
    from cfgdecode.frontends.files.yaml_schemas import load_yaml  # Its library is slow to import.

    if not isinstance(schema := load_yaml(text), dict | bool):
        raise GrammarError("a schema in YAML must be a mapping, such as `type: object`")
    return schema


@contextmanager
def naming_the_file(name: str) -> Iterator[None]:
    """Adds the file's name to a schema's errors, which give only a JSON pointer."""
    try:
        yield
    except (GrammarError, LimitExceeded) as error:
        error.args = (f"{name}: {error}", *error.args[1:])
        raise


def builtin_names() -> list[str]:
    files = [file.name for file in resources.files(_BUNDLE).iterdir()]
    return sorted(["python", *(file.removesuffix(".lark") for file in files if file.endswith(".lark"))])


def builtin_source(name: str) -> tuple[str, dict[str, Any]]:
    """A Lark grammar, and the options that it needs. Python's is the one that comes with Lark."""
    if name not in builtin_names():
        raise ArgumentError(f"there is no bundled grammar {name!r}; there are {', '.join(builtin_names())}")
    if name != "python":
        return resources.files(_BUNDLE).joinpath(f"{name}.lark").read_text("utf-8"), {}
    from cfgdecode.frontends.lark.python import python_source  # Lark is slow to import.

    return python_source()


def file_options(options: Mapping[str, Any], method: Callable[..., Any], file: str) -> dict[str, Any]:
    """`options` with the defaults of the `from_` method that reads the file. An unknown one is refused."""
    known: dict[str, Any] = inspect.unwrap(method).__kwdefaults__
    if unknown := options.keys() - known:
        raise ArgumentTypeError(f"{file} takes no option {min(unknown)}; it takes {', '.join(known)}")
    return {**known, **options}
