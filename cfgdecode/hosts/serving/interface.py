"""The private names of a server that cfgdecode relies on. They are probed at start-up, whatever the release."""

from __future__ import annotations

import functools
import importlib
import inspect
import logging
import re
from typing import Any, NamedTuple

from cfgdecode.errors import CfgdecodeError


class Interface(NamedTuple):
    server: str  # The server's name. Its package has the same name, in lower case.
    tested: str  # The newest release that the tests ran in, as major.minor.
    way_out: str  # How to start the server without cfgdecode.

    def unsupported(self, detail: str) -> CfgdecodeError:
        return CfgdecodeError(
            f"cfgdecode cannot work in {self.server} {self._version()}, in which {detail}. "
            f"Install {self.server} {self.tested}, which it was tested with, or {self.way_out}."
        )

    def find(self, module: str, path: str, *parameters: str) -> Any:
        """Imports one of the server's names. Its parameters must begin with any that are given, and need no others."""
        try:
            found: Any = functools.reduce(getattr, path.split("."), importlib.import_module(module))
        except (ImportError, AttributeError) as error:
            raise self.unsupported(f"{module}.{path} cannot be loaded") from error
        if parameters and not _takes(found, parameters):
            raise self.unsupported(f"{module}.{path} takes other parameters")
        return found

    def check_abstract_methods(self, abstract: type, ours: type) -> None:
        """Raises unless our class has each abstract method, with the same parameters."""
        for name in sorted(getattr(abstract, "__abstractmethods__", ())):
            theirs = inspect.signature(getattr(abstract, name)).parameters
            if not hasattr(ours, name) or tuple(inspect.signature(getattr(ours, name)).parameters) != tuple(theirs):
                raise self.unsupported(f"{abstract.__name__} needs {name}({', '.join(theirs)})")

    def warn_if_untested(self, logger: logging.Logger) -> None:
        if _release(self._version()) > _release(self.tested):
            logger.warning(
                "cfgdecode was tested up to %s %s. This is %s, which passed its checks at start-up.",
                self.server,
                self.tested,
                self._version(),
            )

    def _version(self) -> str:
        return str(getattr(importlib.import_module(self.server.lower()), "__version__", "of no known version"))


def _takes(function: Any, parameters: tuple[str, ...]) -> bool:
    signature = inspect.signature(function)
    try:
        signature.bind(*parameters)
    except TypeError:
        return False
    return tuple(signature.parameters)[: len(parameters)] == parameters


def _release(version: str) -> list[int]:
    return [int(each) for each in re.findall(r"\d+", version)[:2]]
