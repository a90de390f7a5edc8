"""Lark's options: those that shape the language are read, and those that cannot be honoured are refused."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import lark
from lark.indenter import Indenter
from lark.lark import LarkOptions
from lark.load_grammar import PackageResource

from cfgdecode.arguments import whole_number
from cfgdecode.errors import ArgumentError, ArgumentTypeError, GrammarError
from cfgdecode.frontends.lark.python import PythonPostlexer
from cfgdecode.frontends.regex import Flavour
from cfgdecode.frontends.source_text.sources import BYTE_ORDER_MARK

_DEFAULTS: Mapping[str, Any] = LarkOptions._defaults
_LEXERS = {
    "earley": ("dynamic", "dynamic_complete", "basic"),
    "lalr": ("contextual", "basic"),
}  # The default comes first.
_OURS = {"whitespace": ("flexible", "compact"), "dialect": ("lark", "llguidance")}
_REGEX_FLAGS = int(re.ASCII | re.DOTALL | re.IGNORECASE | re.MULTILINE | re.UNICODE | re.VERBOSE)
_INDENTER_METHODS = ("process", "_process", "handle_NL")
# Of Lark's other options, these change the language. The rest shape only the tree, and are ignored.
_UNSUPPORTED = {
    "use_bytes": "a grammar describes text",
    "lexer_callbacks": "a callback can change a token in any way",
    "edit_terminals": "make the lark.Lark object yourself, and pass that",
    "_plugins": "a plugin can change the parser in any way",
}


class Options(NamedTuple):
    start: tuple[str, ...]
    # A Lark object may have more start rules. They widen its lookaheads, and so its lexers.
    all_starts: tuple[str, ...]
    parser: str
    lexer: str
    postlex: Indenter | None
    priority: str | None
    g_regex_flags: int
    flavour: Flavour
    search: tuple[str | Callable[..., Any], ...] | None  # The import_paths; None to reach only the library.
    source_path: Any  # None, a str, or Lark's name for a file inside a package.
    # The rest are ours, and not Lark's.
    imports: dict[str, Any]  # The files that the source imports; see `loading.Origin`.
    is_compact: bool = False
    dialect: str = "lark"

    @property
    def ends_early(self) -> bool:
        return self.lexer == "dynamic_complete"

    @property
    def has_lexer(self) -> bool:
        """Whether Lark cuts the text into terminals before it parses. Then it has to expand the grammar, too."""
        return self.lexer in ("basic", "contextual")


def source_text(source: Any) -> tuple[str, str | None]:
    """The text of a str or an open file, and the file's path."""
    try:
        text = source.read() if hasattr(source, "read") else source
    except (OSError, ValueError) as error:
        raise GrammarError(f"cannot read the grammar's file: {error}") from error
    if not isinstance(text, str):
        hint = "; Grammar.from_file takes a path" if isinstance(text, os.PathLike) else ""
        raise ArgumentTypeError(f"source must be a str, a text file or a lark.Lark; got {type(text).__name__}{hint}")
    path = getattr(source, "name", None)
    return text.removeprefix(BYTE_ORDER_MARK), path if isinstance(path, str) else None


def read_options(given: Mapping[str, Any]) -> Options:
    for name, value in given.items():
        if name in _OURS and value not in _OURS[name]:
            raise ArgumentError(f'{name} must be "{_OURS[name][0]}" or "{_OURS[name][1]}"; got {value!r}')
        if name not in _DEFAULTS and name not in _OURS:
            raise ArgumentTypeError(f"{name!r} is not one of Lark's options")
        if name in _UNSUPPORTED and value:
            raise GrammarError(f"Lark's option {name} is not supported: {_UNSUPPORTED[name]}")
    options = {**_DEFAULTS, **given}
    path = options["source_path"]
    if not isinstance(path, str | os.PathLike | PackageResource | None):
        raise ArgumentTypeError(f"source_path must be a path; got {type(path).__name__}")
    if options["priority"] not in ("auto", "normal", "invert", None):
        raise ArgumentError(f'priority must be "auto", "normal", "invert" or None; got {options["priority"]!r}')
    start, lexer = _start_rules(options["start"]), _lexer(options["parser"], options["lexer"])
    if options["parser"] == "lalr" and len(start) > 1:
        raise ArgumentError(
            f'parser="lalr" reads from one start rule; got {list(start)}. '
            "For a parser that has several, pass the lark.Lark object, and choose one with start=."
        )
    return Options(
        start=start,
        all_starts=start,
        parser=options["parser"],
        lexer=lexer,
        postlex=_indenter(options["postlex"], options["parser"]),
        priority=options["priority"],
        g_regex_flags=_regex_flags(options["g_regex_flags"]),
        flavour=Flavour.REGEX if options["regex"] else Flavour.PYTHON,
        search=_import_paths(options["import_paths"]),
        source_path=os.fspath(path) if isinstance(path, os.PathLike) else path,
        imports={},
        is_compact=options.get("whitespace") == "compact",
        dialect=options.get("dialect", "lark"),
    )


def options_of(parser: lark.Lark, given: Mapping[str, Any]) -> Options:
    """The options that `parser` was made with. `given` may only choose among its start rules."""
    own: dict[str, Any] = {**parser.options.options, "edit_terminals": None}  # Its terminals have been edited already.
    own |= {"whitespace": given.get("whitespace", "flexible"), "dialect": "lark"}
    for name, value in given.items():
        if name != "start" and not any(value == known[name] for known in (_DEFAULTS, own) if name in known):
            raise ArgumentError(f"a lark.Lark object brings its own options, so {name} cannot be set here")
    chosen = _start_rules(given.get("start", "start"))
    if set(chosen) <= set(own["start"]):
        own["start"] = chosen
    elif chosen != ("start",):
        raise ArgumentError(f"start must be among this parser's start rules, {own['start']}; got {given['start']!r}")
    return read_options(own)._replace(all_starts=tuple(parser.options.start))


def _start_rules(start: Any) -> tuple[str, ...]:
    names = tuple(start) if isinstance(start, list | tuple) else (start,)
    if not names or not all(isinstance(name, str) for name in names):
        raise ArgumentTypeError(f"start must be the name of a rule, or a list of names; got {start!r}")
    return names


def _lexer(parser: Any, lexer: Any) -> str:
    if parser == "cyk":
        raise GrammarError('parser="cyk" is not supported; "earley" and "lalr" are')
    if parser not in tuple(_LEXERS):
        raise ArgumentError(f'parser must be "earley" or "lalr"; got {parser!r}')
    if lexer == "auto" or lexer in _LEXERS[parser]:
        return _LEXERS[parser][0] if lexer == "auto" else str(lexer)
    error, known = GrammarError if isinstance(lexer, type) else ArgumentError, ", ".join(map(repr, _LEXERS[parser]))
    raise error(f'lexer={lexer!r} is not supported with parser="{parser}"; {known} are')


def _regex_flags(given: Any) -> int:
    flags = whole_number(given, "g_regex_flags")
    if flags & ~_REGEX_FLAGS:
        raise ArgumentError("g_regex_flags may hold only re.A, re.I, re.M, re.S, re.U and re.X")
    return flags


def _indenter(postlex: Any, parser: str) -> Indenter | None:
    if postlex is None:
        return None
    name = postlex.__name__ if isinstance(postlex, type) else type(postlex).__name__
    if not isinstance(postlex, Indenter):
        raise GrammarError(f"the postlexer {name} is not supported; an instance of lark.indenter.Indenter is")
    for method in () if type(postlex) is PythonPostlexer else _INDENTER_METHODS:
        if getattr(getattr(postlex, method), "__func__", None) is not getattr(Indenter, method):
            raise GrammarError(f"the postlexer {name} is not supported: it overrides Indenter.{method}")
    if parser != "lalr":
        raise GrammarError(f'the postlexer {name} is supported only with parser="lalr"')
    whole_number(postlex.tab_len, f"{name}.tab_len")
    return postlex


def _import_paths(paths: Any) -> tuple[str | Callable[..., Any], ...]:
    if isinstance(paths, Iterable) and not isinstance(paths, str | bytes):
        listed = tuple(os.fspath(path) if isinstance(path, os.PathLike) else path for path in paths)
        if all(isinstance(path, str) or callable(path) for path in listed):
            return listed
    raise ArgumentTypeError(f"import_paths must be a list of directories or of Lark's loaders; got {paths!r}")
