"""Lark's grammar builder, driven a statement at a time so that every error has a line. Nothing is expanded here."""

# mypy: allow-untyped-calls

import os
from copy import copy
from functools import lru_cache
from typing import Any

import lark
from lark import load_grammar
from lark.grammar import Symbol
from lark.load_grammar import Definition, PackageResource
from lark.tree import SlottedTree, Tree

from cfgdecode.errors import ArgumentTypeError
from cfgdecode.frontends.lark.definitions import UNNAMED, Definitions, Origin, uses_in
from cfgdecode.frontends.lark.options import Options
from cfgdecode.frontends.lark.syntax import check_nesting, statements
from cfgdecode.frontends.sources import Source, read_source
from cfgdecode.limits import check_source_size

_LIBRARY = (None,)  # What stands for the importers of one of Lark's own files.


def load(text: str, options: Options, *, library_only: bool = False) -> Definitions:
    definitions = _Loader(text, options.source_path, None if library_only else options.import_paths, ()).definitions
    definitions.check_rules()
    return definitions


class _Loader(load_grammar.GrammarBuilder):
    """One file. `search` is None where only Lark's library may be imported; `importers` led to this file."""

    def __init__(self, text: str, path: Any, search: tuple[Any, ...] | None, importers: tuple[Any, ...]) -> None:
        super().__init__()
        self.origins: dict[str, Origin] = {}
        self.definitions = Definitions(self._definitions, self._ignore_names, self.origins)
        self._source = Source(text, path.path if isinstance(path, PackageResource) else path)
        self._path, self._search, self._importers = path, search, importers
        self._first_ignores: dict[str, int] = {}
        trees = _statements(self._source, is_library=importers == _LIBRARY)
        self._import_all([tree for tree in trees if tree.data == "import"])
        for tree in trees:
            if tree.data != "import":
                self._apply(tree)
        self.definitions.resolve_terminals()
        for name, offset in self._first_ignores.items():
            if name not in self._definitions:
                use = Origin(self._source, offset).of_use(name)
                raise self._source.error(f"terminal '{name}' ignored but not defined", use)

    def _apply(self, statement: Any) -> None:
        kind, parts = statement.data, statement.children
        try:
            if kind == "declare":
                offset = parts[0].start_pos
                for symbol in parts[1:]:
                    offset = Origin(self._source, offset).of_use(symbol.name)
                    self._define(symbol.name, symbol.is_term, None)
                    self.origins[symbol.name] = Origin(self._source, offset)
            elif kind == "ignore":
                if not self._importers:  # As in Lark, an imported file's %ignore is dropped.
                    self._ignore(parts[1])
                    starts = [token.start_pos for token in statement.scan_values(_is_token)]
                    name, offset = self._ignore_names[-1], starts[:2][-1]
                    self._first_ignores.setdefault(name, offset)
                    if name.startswith(UNNAMED):
                        self.origins[name] = Origin(self._source, offset)
            else:
                tree = parts[0] if kind in ("override", "extend") else statement
                offset = tree.children[tree.data == "rule"].start_pos
                name, *definition = self._unpack_definition(tree, None)
                if kind == "extend":
                    self._extend(str(name), *definition)
                else:
                    self._define(str(name), *definition, override=kind == "override")
                    self.origins[str(name)] = Origin(self._source, offset)
        except lark.GrammarError as error:
            raise self._source.error(_problem(error), offset) from None

    def _import_all(self, imports: list[Any]) -> None:
        wanted: dict[tuple[str, ...], tuple[Any, dict[str, str], int]] = {}
        for statement in imports:
            offset = statement.children[0].children[0].start_pos
            try:
                dotted_path, directory, aliases = self._unpack_import(statement, self._path or "<string>")
            except lark.GrammarError as error:
                raise self._source.error(_problem(error), offset) from None
            first_directory, all_aliases, _ = wanted.setdefault(dotted_path, (directory, {}, offset))
            if directory != first_directory:
                raise self._source.error("a file is imported both with and without a leading dot", offset)
            all_aliases.update({str(name): str(alias) for name, alias in aliases.items()})
        for dotted_path, (directory, aliases, offset) in wanted.items():
            self._import(self._open(dotted_path, directory, offset), "__".join(dotted_path), aliases, offset)

    def _open(self, dotted_path: tuple[str, ...], directory: Any, offset: int) -> "_Loader":
        file = os.path.join(*dotted_path) + load_grammar.EXT
        places = [] if self._search is None else [*self._search, *([directory] if isinstance(directory, str) else [])]
        for place in [*places, load_grammar.stdlib_loader]:
            try:
                path, text = _read(place, directory, file)
            except OSError:
                continue
            if place is load_grammar.stdlib_loader and not self._search:
                return _library_file(text, path)
            if path in (*self._importers, self._path):
                raise self._source.error(f"{file} imports itself", offset)
            return _Loader(text, path, self._search, (*self._importers, self._path))
        if self._search is None:
            raise self._source.error(f"cannot import {file}: only Lark's own grammars may be imported here", offset)
        hint = "" if directory else " (a file beside this one needs a leading dot, and any other needs import_paths)"
        raise self._source.error(f"cannot find {file}{hint}", offset)

    def _import(self, file: "_Loader", prefix: str, aliases: dict[str, str], offset: int) -> None:
        """Copies the wanted definitions and those that they use, renamed as Lark renames them."""
        rename = load_grammar._get_mangle(prefix, aliases)
        copies: dict[int, Any] = {}  # Terminals share subtrees, and %extend must reach all of their users.

        def copied(node: Any) -> Any:
            if not isinstance(node, Tree):
                return node.renamed(rename) if isinstance(node, Symbol) else node
            if id(node) not in copies:
                copies[id(node)] = SlottedTree(node.data, [copied(child) for child in node.children])
            return copies[id(node)]

        needed = [name for name in aliases if name in file._definitions]  # Lark passes over a name that is missing.
        found = set(needed)
        for name in needed:
            each = file._definitions[name]
            for use in () if each.is_term else uses_in(each.tree, set()):
                if (used := use.children[0].name) in file._definitions and used not in found:
                    needed.append(used)
                    found.add(used)
        for name, each in file._definitions.items():
            if name in found:
                if rename(name) in self._definitions:
                    raise self._source.error(f"cannot import {name}: {rename(name)} is already defined", offset)
                if name in aliases and each.is_term != aliases[name].isupper():
                    kind, case = ("terminal", "upper") if each.is_term else ("rule", "lower")
                    raise self._source.error(f"{name} is a {kind}, so its new name must be in {case} case", offset)
                parameters = [rename(parameter) for parameter in each.params]
                self._definitions[rename(name)] = Definition(
                    each.is_term, copied(each.tree), parameters, copy(each.options)
                )
                self.origins[rename(name)] = file.origins[name]
                if each.is_term and isinstance(file._path, PackageResource):  # The user's own line says more.
                    self.origins[rename(name)] = Origin(self._source, offset)


def _read(place: Any, directory: Any, file: str) -> tuple[Any, str]:
    """The path and the text of `file`, from one of `import_paths`. Raises OSError if it is not there."""
    if not callable(place):
        path = os.path.join(place, file)
        if not os.path.exists(path):  # Unlike `open`, this takes any string.
            raise FileNotFoundError(path)
        return path, read_source(path)
    match place(directory, file):
        case str() | PackageResource() | os.PathLike() as name, str(text):
            return os.fspath(name) if isinstance(name, os.PathLike) else name, text
    raise ArgumentTypeError("a loader in import_paths must return a file's path and its text, or raise OSError")


@lru_cache(maxsize=8)
def _library_file(text: str, path: PackageResource) -> _Loader:
    return _Loader(text, path, None, _LIBRARY)


def _statements(source: Source, *, is_library: bool) -> list[Any]:
    """The limits are for what users write. A library file is remembered, whatever they become."""
    if is_library:
        return statements(source)
    check_source_size(len(source.text), source.name or "the grammar")
    trees = statements(source)
    check_nesting(source)
    return trees


def _is_token(leaf: Any) -> bool:
    return isinstance(leaf, lark.Token)


def _problem(error: Exception) -> str:
    message = str(error).rstrip(".")
    return message[0].lower() + message[1:]
