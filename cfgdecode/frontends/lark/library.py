"""Finding the file that an `%import` names."""

import os
import sys
from functools import cache
from importlib import resources
from typing import Any

from lark.load_grammar import PackageResource

from cfgdecode.errors import ArgumentTypeError
from cfgdecode.frontends.source_text.sources import read_source

# Lark's own grammars, and then the bundled ones.
_FOLDERS = ("lark", "grammars"), ("cfgdecode.grammars", "")


def folder_beside(path: Any) -> Any:
    """The folder of a relative import. As in Lark, a source that is not a file counts as part of the running script."""
    if isinstance(path, PackageResource):
        return PackageResource(path.pkg_name, os.path.dirname(path.path))
    if path and path != "<string>":
        return os.path.dirname(path)
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    return os.path.dirname(os.path.abspath(script)) if script else os.path.abspath(os.curdir)


def read_from(place: Any, folder: Any, file: str) -> tuple[Any, str]:
    """The path and the text of `file`, from one of `import_paths`. Raises OSError if it is not there."""
    if not callable(place):
        path = os.path.join(place, file)
        if not os.path.exists(path):  # Unlike `open`, this takes any string.
            raise FileNotFoundError(path)
        return path, read_source(path)
    match place(folder, file):
        case str() | PackageResource() | os.PathLike() as name, str(text):
            return os.fspath(name) if isinstance(name, os.PathLike) else name, text
    raise ArgumentTypeError("a loader in import_paths must return a file's path and its text, or raise OSError")


def in_library(file: str, folder: Any) -> PackageResource | None:
    """The library's file of that name, if any. `folder` is set for a relative import, which must be in the library."""
    path = _library().get(file)
    return path if path and folder in (None, folder_beside(path)) else None


def library_text(path: PackageResource) -> str:
    return resources.files(path.pkg_name).joinpath(path.path).read_text("utf-8")


@cache
def _library() -> dict[str, PackageResource]:
    return {
        file.name: PackageResource(package, os.path.join(folder, file.name))
        for package, folder in reversed(_FOLDERS)
        for file in resources.files(package).joinpath(folder).iterdir()
    }
