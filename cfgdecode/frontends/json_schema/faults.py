"""Errors in a schema. No JSON pointer is kept while compiling. It is searched for once something is wrong."""

import reprlib
import sys
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from cfgdecode.errors import CfgdecodeError, GrammarError, LimitExceeded, advice


class Fault(Exception):
    """Something is wrong at `path` below the subschema `holder`."""

    def __init__(self, holder: object, *path: str | int, why: str, error: type[CfgdecodeError] = GrammarError) -> None:
        super().__init__(why)
        self.holder, self.path, self.why, self.error = holder, path, why, error

    def message(self, documents: Mapping[str, Any]) -> str:
        steps = "".join(f"/{pointer_step(step)}" for step in self.path)
        return f"schema at {_pointer(self.holder, documents)}{steps}: {self.why}"

    def located(self, documents: Mapping[str, Any]) -> CfgdecodeError:
        return self.error(self.message(documents))


def way_out(keyword: str) -> str:
    to_a_client = f"Leave {keyword} out of the schema, or have the server started with CFGDECODE_IGNORE={keyword}"
    return advice(f'To go without it, pass ignore=["{keyword}"]', to_a_client)


def unenforceable(holder: object, keyword: str, why: str, error: type[CfgdecodeError] = GrammarError) -> Fault:
    return Fault(holder, keyword, why=f"{why}. {way_out(keyword)}", error=error)


def too_deep(what: str) -> LimitExceeded:
    return LimitExceeded(f"{what} is nested past Python's recursion limit ({sys.getrecursionlimit():,})")


def shown(value: object) -> str:
    try:
        text = repr(value) if isinstance(value, str) else reprlib.repr(value)
    except ValueError:  # Python refuses to print a very long integer.
        return f"a large {type(value).__name__}"
    return text if len(text) <= 60 else text[:57] + "..."


def pointer_step(step: object) -> str:
    """One step of a JSON pointer. Characters that are not printable are percent-encoded, as in a URI."""
    text = str(step).replace("~", "~0").replace("/", "~1")
    return "".join(x if x.isprintable() else quote(x, errors="surrogatepass") for x in text)


def _pointer(target: object, documents: Mapping[str, Any]) -> str:
    queue: list[tuple[Any, Any]] = [(document, (None, f"{uri}#")) for uri, document in documents.items()]
    seen = set()
    for value, trail in queue:
        if value is target:
            steps = []
            while trail[0]:
                trail, step = trail
                steps.append(pointer_step(step))
            return "/".join([trail[1], *reversed(steps)])
        if isinstance(value, dict | list | tuple) and id(value) not in seen:
            seen.add(id(value))
            children = value.items() if isinstance(value, dict) else enumerate(value)
            queue += ((child, (trail, step)) for step, child in children)
    return "#"
