"""From the statements of a Lark source to its definitions, with what it imports. Nothing is expanded here."""

import os
from functools import cache
from typing import Any, NamedTuple

from lark.load_grammar import PackageResource

from cfgdecode.frontends.lark.definitions import UNNAMED, Definitions, error_at, parts_first
from cfgdecode.frontends.lark.library import folder_beside, in_library, library_text, read_from
from cfgdecode.frontends.lark.syntax import statements
from cfgdecode.frontends.lark.trees import Definition, Import, Statements, is_terminal_name
from cfgdecode.frontends.lark.words import Place, Words
from cfgdecode.frontends.source_text.sources import Source
from cfgdecode.limits import check_deadline, check_source_size

# Lark defines these two terminals with a lazy repeat, which llguidance's longest match does not have.
_COMMON_FOR_LLGUIDANCE = r"""
%override ESCAPED_STRING: "\"" (/[^"\\]/ | "\\" /./)* "\""
%override C_COMMENT: "/*" (/[^*]/ | "*"+ /[^*\/]/)* "*"+ "/"
"""


class Origin(NamedTuple):
    """How a file was reached."""

    path: Any  # None, a str, or a PackageResource.
    search: tuple[Any, ...] | None  # The import_paths; None where only the library may be imported.
    # The file's imports from outside the library, by name, each as {"source": ..., "imports": ...}. Imports that are
    # read from files are recorded here. Where no file may be read, they are taken from here.
    imports: dict[str, Any]
    llguidance: dict[str, Any] | None = None  # The options of llguidance's dialect, or None outside it.
    importers: tuple[Any, ...] = ()


def load(text: str, origin: Origin) -> Definitions:
    words = _words(text, origin.path)
    return load_statements(words, statements(words), origin)


def load_statements(words: Words, read: Statements, origin: Origin) -> Definitions:
    definitions = _Loader(words, read, origin).definitions
    definitions.check_rules()
    return definitions


def _words(text: str, path: Any) -> Words:
    source = Source(text, path.path if isinstance(path, PackageResource) else path)
    check_source_size(len(text), source.name or "the grammar")
    return Words(source)


@cache
def _library_file(path: PackageResource, is_llguidance: bool) -> Definitions:
    """A file of the library. It is cached whatever the limits are, since they apply only to what users write."""
    words = Words(Source(library_text(path) + _COMMON_FOR_LLGUIDANCE * is_llguidance, path.path))
    return _Loader(words, statements(words, is_trusted=True), Origin(path, None, {}, None, (None,))).definitions


class _Loader:
    """Loads one file and its imports."""

    def __init__(self, words: Words, read: Statements, origin: Origin) -> None:
        if read.llguidance is not None:
            if origin.importers and origin.llguidance is None:
                problem = "this file is in llguidance's dialect, and the grammar that imports it is not"
                raise words.error(problem, words.list.index("%llguidance"))
            origin = origin._replace(llguidance={**(origin.llguidance or {}), **read.llguidance})
        self._words, self._origin = words, origin
        self.definitions = Definitions({}, [], origin.llguidance)
        self._by_name = self.definitions.by_name
        self._import_all(read.imports)
        own = [each for directive, each in read.definitions if self._apply(directive, each) and each.is_terminal]
        if any(directive == "%override" for directive, _ in read.definitions):
            kept = set(parts_first([each for each in self._by_name.values() if each.is_terminal], ()))
            own = [each for each in own if each in kept]
        self.definitions.link_terminals(own)
        for directive, each in read.definitions if not origin.importers else ():
            if directive == "%ignore" and (name := _lone_terminal(each)) and name not in self._by_name:
                raise error_at(each, f"terminal '{name}' ignored but not defined")

    def _apply(self, directive: str, definition: Definition) -> bool:
        """Returns whether the definition is used."""
        name, known = definition.name, self._by_name.get(definition.name)
        if not directive and known is None:
            self._by_name[name] = definition
            return True
        if directive == "%ignore":
            return self._ignore(definition)
        kind = "terminal" if definition.is_terminal else "rule"
        if not directive:
            raise error_at(definition, f"{kind} '{name}' defined more than once")
        if directive == "%override":
            if known is None:
                raise error_at(definition, f"cannot override a nonexisting {kind} {name}")
            self._by_name[name] = definition
        elif known is None or known.body is None:
            raise error_at(definition, f"can't extend {kind} {name}, which is not defined before")
        elif tuple([known.renamed.get(each, each) for each in known.parameters]) != definition.parameters:
            raise error_at(definition, f"cannot extend {name} with other parameters")
        elif definition.is_lazy or definition.suffix is not None or known.is_lazy or known.suffix is not None:
            raise error_at(definition, "a rule with lazy or suffix= cannot be extended")
        else:
            known.extensions = [definition, *known.extensions]
        return True

    def _ignore(self, definition: Definition) -> bool:
        if self._origin.importers:  # As in Lark, an imported file's %ignore is dropped.
            return False
        ignored, name = self.definitions.ignored, _lone_terminal(definition)
        ignored.append(name or f"{UNNAMED}_{len(ignored)}")
        if not name:
            self._by_name[ignored[-1]] = definition
        return not name

    def _import_all(self, imports: list[Import]) -> None:
        wanted: dict[tuple[str, ...], Import] = {}
        for each in imports:
            first = wanted.get(each.path) or wanted.setdefault(each.path, each._replace(aliases={}))
            if each.is_relative != first.is_relative:
                raise self._words.error("a file is imported both with and without a leading dot", each.start)
            first.aliases.update(each.aliases)
        for each in wanted.values():
            self._import(each, *self._open(each))

    def _open(self, wanted: Import) -> tuple[Definitions, bool]:
        """The definitions of an imported file, and whether it is in the library."""
        origin, file = self._origin, os.path.join(*wanted.path) + ".lark"
        folder = folder_beside(origin.path) if wanted.is_relative else None
        name = "." * wanted.is_relative + ".".join(wanted.path)
        if origin.search is None and name in origin.imports:
            # Its size was counted with the data that holds it. Counting it again would extend the deadline at each
            # import.
            stored = origin.imports[name]
            return self._load(Words(Source(stored["source"], file)), file, stored["imports"]), False
        for place in () if origin.search is None else (*origin.search, *[folder] * isinstance(folder, str)):
            try:
                path, text = read_from(place, folder, file)
            except OSError:
                continue
            if path in (*origin.importers, origin.path):
                raise self._words.error(f"{file} imports itself", wanted.start)
            noted = origin.imports.setdefault(name, {"source": text, "imports": {}})
            return self._load(_words(text, path), path, noted["imports"]), isinstance(path, PackageResource)
        if path := in_library(file, folder):
            if origin.llguidance is not None and file != "common.lark":
                raise self._words.error("in llguidance's dialect, the library has only common", wanted.start)
            return _library_file(path, origin.llguidance is not None), True
        if origin.search is None:
            problem = f"cannot import {file}: only Lark's own grammars and the bundled ones may be imported here"
            raise self._words.error(problem, wanted.start)
        hint = "" if folder else " (a file beside this one needs a leading dot, and any other needs import_paths)"
        raise self._words.error(f"cannot find {file}{hint}", wanted.start)

    def _load(self, words: Words, path: Any, imports: dict[str, Any]) -> Definitions:
        check_deadline()
        origin = self._origin
        inner = origin._replace(path=path, imports=imports, importers=(*origin.importers, origin.path))
        return _Loader(words, statements(words), inner).definitions

    def _import(self, wanted: Import, file: Definitions, is_library: bool) -> None:
        """Copies the wanted definitions and those that they use, renamed as Lark renames them."""
        prefix, aliases = "__".join(wanted.path), wanted.aliases

        def rename(name: str) -> str:
            return aliases.get(name) or (f"_{prefix}__{name[1:]}" if name[0] == "_" else f"{prefix}__{name}")

        def renamed_rule(rule: Definition) -> Definition:
            result = rule.copy()
            result.renamed = {name: rename(rule.renamed.get(name, name)) for name in _names_in(rule)}
            result.extensions = list(map(renamed_rule, rule.extensions))
            return result

        needed = _needed(file, [name for name in aliases if name in file.by_name])  # Lark ignores a missing name.
        # Terminals share parts. They are copied so that %extend reaches all their users, but not the cached file.
        copies: dict[Definition, Definition] = {}
        for part in parts_first([each for each in needed.values() if each.is_terminal], ()):
            copies[part] = own = part.copy()
            own.parts = {name: copies[each] for name, each in part.parts.items()}
            own.extensions = [copies[each] for each in part.extensions]
        for name, each in needed.items():
            if (new_name := rename(name)) in self._by_name:
                raise self._words.error(f"cannot import {name}: {new_name} is already defined", wanted.start)
            if name in aliases and each.is_terminal != is_terminal_name(new_name):
                kind, case = ("terminal", "upper") if each.is_terminal else ("rule", "lower")
                raise self._words.error(f"{name} is a {kind}, so its new name must be in {case} case", wanted.start)
            self._by_name[new_name] = copies[each] if each.is_terminal else renamed_rule(each)
            if each.is_terminal and is_library:
                copies[each].imported_at = Place(new_name, self._words, wanted.start)


def _names_in(rule: Definition) -> list[str]:
    return [*rule.used, *rule.passed, *rule.parameters, *[use.name for use in rule.templates]]


def _needed(file: Definitions, names: list[str]) -> dict[str, Definition]:
    """The definitions that `names` need. They keep the file's order, on which Lark's names for literals depend."""
    found = set(names)
    for name in names:
        whole = file.by_name[name]
        for rule in () if whole.is_terminal else (whole, *whole.extensions):
            used = {rule.renamed.get(each, each) for each in _names_in(rule) if each not in rule.parameters}
            names += (used & file.by_name.keys()) - found
            found |= used
    return {name: each for name, each in file.by_name.items() if name in found}


def _lone_terminal(ignored: Definition) -> str | None:
    match ignored.body:
        case [[str(name)]] if ignored.used and is_terminal_name(name):
            return name
    return None
