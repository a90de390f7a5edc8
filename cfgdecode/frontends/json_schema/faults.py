"""Errors in a schema. No pointer is kept while compiling: it is searched for once something is wrong."""

from collections.abc import Mapping
from typing import Any

from cfgdecode.errors import CfgdecodeError, GrammarError


class Fault(Exception):
    """Something is wrong at `path` below the subschema `holder`."""

    def __init__(self, holder: object, *path: str | int, why: str, error: type[CfgdecodeError] = GrammarError) -> None:
        super().__init__(why)
        self.holder, self.path, self.why, self.error = holder, path, why, error

    def located(self, documents: Mapping[str, Any]) -> CfgdecodeError:
        steps = "".join(f"/{_escape(step)}" for step in self.path)
        return self.error(f"schema at {_pointer(self.holder, documents)}{steps}: {self.why}")


def unenforceable(holder: object, keyword: str, why: str, error: type[CfgdecodeError] = GrammarError) -> Fault:
    return Fault(holder, keyword, why=f'{why}. To go without it, pass ignore=["{keyword}"]', error=error)


def shown(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def _escape(step: object) -> str:
    return str(step).replace("~", "~0").replace("/", "~1")


def _pointer(target: object, documents: Mapping[str, Any]) -> str:
    queue: list[tuple[Any, Any]] = [(document, (None, f"{uri}#")) for uri, document in documents.items()]
    seen = set()
    for value, trail in queue:
        if value is target:
            steps = []
            while trail[0]:
                trail, step = trail
                steps.append(_escape(step))
            return "/".join([trail[1], *reversed(steps)])
        if isinstance(value, dict | list | tuple) and id(value) not in seen:
            seen.add(id(value))
            children = value.items() if isinstance(value, dict) else enumerate(value)
            queue += ((child, (trail, step)) for step, child in children)
    return "#"
