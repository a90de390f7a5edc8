"""From untrusted data to a grammar."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from cfgdecode.errors import CfgdecodeError, GrammarError, LimitExceeded
from cfgdecode.frontends.json_data.text import json_size
from cfgdecode.frontends.provenance.recipes import BadData, Recipe
from cfgdecode.limits import call_limits, check_deadline, past_limit
from cfgdecode.serialization.kinds import KINDS, REQUIRED, VERSION, Kinds, Part

Path = tuple[str | int, ...]

# A schema in the data can hold data again. The depth is bounded, since each level earns the compilation more time.
DEEPEST = 4
_depth = ContextVar("depth", default=0)

_JSON_NAMES = {str: "a string", int: "a whole number", bool: "true or false", type(None): "null"}


def from_data(data: Any, compiled: Callable[[Recipe], Any], kinds: Kinds = KINDS) -> Any:
    """The Grammar, which `compiled` makes from each recipe in turn. Raises BadData.

    All of the data is checked before any of it is compiled. It cannot ask for an LALR table, since no limit bounds the
    time that Lark takes for one.
    """
    if not isinstance(data, dict):
        raise BadData(why=f"must be an object; got {type(data).__name__}")
    if type(version := data.get("version")) is not int:
        raise BadData("version", why=f"must be the number of the format's version, such as {VERSION}")
    if version != VERSION:
        raise BadData(
            "version", why=f"this release of cfgdecode reads only version {VERSION}; upgrade it to read others"
        )
    if (size := json_size(data)) is None or size > call_limits().source_size:
        raise BadData(why=str(past_limit("source_size", "the size of the grammar")), error=LimitExceeded)
    if not isinstance(parts := data.get("parts", []), list):
        raise BadData("parts", why="must be a list")
    entries: list[tuple[Any, Path]] = [(part, ("parts", number)) for number, part in enumerate(parts)]
    entries.append(({name: value for name, value in data.items() if name not in ("version", "parts")}, ()))
    for number, (entry, path) in enumerate(entries):
        if _read_entry(entry, path, range(number), kinds).fields.get("parser") == "lalr":
            raise BadData(*path, "parser", why='a grammar made with parser="lalr" is not read here; use "earley"')
    if _depth.get() == DEEPEST:
        raise BadData(why=f"data within data is past the limit of {DEEPEST} levels", error=LimitExceeded)
    outside = _depth.set(_depth.get() + 1)
    try:
        return _compile_all(entries, compiled, kinds)
    finally:
        _depth.reset(outside)


def _compile_all(entries: list[tuple[Any, Path]], compiled: Callable[[Recipe], Any], kinds: Kinds) -> Any:
    made: list[Any] = []
    for entry, path in entries:
        try:
            check_deadline()
            made.append(compiled(_read_entry(entry, path, made, kinds)))
        except CfgdecodeError as error:
            kind = LimitExceeded if isinstance(error, LimitExceeded) else GrammarError
            raise BadData(*path, why=str(error), error=kind) from None
    return made[-1]


def _read_entry(entry: Any, path: Path, earlier: range | list[Any], kinds: Kinds) -> Recipe:
    if not isinstance(entry, dict):
        raise BadData(*path, why="must be an object")
    if not isinstance(kind := entry.get("kind"), str) or kind not in kinds:
        raise BadData(*path, "kind", why=f"must be one of {', '.join(kinds)}")
    try:
        return Recipe(kind, _read({name: x for name, x in entry.items() if name != "kind"}, kinds[kind], path, earlier))
    except RecursionError:
        raise BadData(*path, why="its imports are nested past Python's recursion limit", error=LimitExceeded) from None


def _read(value: Any, form: Any, path: Path, earlier: range | list[Any]) -> Any:
    """A copy of a value that has the form, with its defaults filled in and its parts looked up."""
    if form is Part:
        if type(value) is not int or not 0 <= value < len(earlier):
            raise BadData(*path, why="must be the number of an earlier entry of parts")
        return earlier[value]
    if isinstance(form, list):
        if not isinstance(value, list):
            raise BadData(*path, why="must be a list")
        return [_read(item, form[0], (*path, index), earlier) for index, item in enumerate(value)]
    if not isinstance(form, dict):
        types = form if isinstance(form, tuple) else (form,)
        if type(value) not in types:
            raise BadData(*path, why=f"must be {' or '.join(_JSON_NAMES[each] for each in types)}")
        return value
    if not isinstance(value, dict) or not all(isinstance(key, str) for key in value):
        raise BadData(*path, why="must be an object")
    if str in form:
        return {key: _read(each, form[str], (*path, key), earlier) for key, each in value.items()}
    if unknown := value.keys() - form.keys():  # An unknown field may have been meant to narrow the grammar.
        raise BadData(*path, min(unknown), why=f"there is no such field; there are {', '.join(form)}")
    if missing := [name for name, field in form.items() if field.default is REQUIRED and name not in value]:
        raise BadData(*path, why=f"the field {missing[0]!r} is missing")
    given = {name: _read(each, form[name].form, (*path, name), earlier) for name, each in value.items()}
    return {name: given.get(name, field.default) for name, field in form.items()}
