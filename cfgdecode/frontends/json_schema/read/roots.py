"""Roots that are no schema: a request, a tool's definition, a whole OpenAPI document, or a sample of the data.

To the specification, their keys are annotations, so that each of them would allow any JSON.
"""

from itertools import islice
from typing import Any

from cfgdecode.frontends.json_schema.faults import Fault, pointer_step, shown
from cfgdecode.frontends.json_schema.read.keywords import KEYWORDS, type_named
from cfgdecode.frontends.json_schema.read.remarks import ANNOTATIONS, near_miss

# The keys under which APIs put a schema.
_WRAPPING_KEYS = frozenset(
    ["schema", "json_schema", "parameters", "inputSchema", "input_schema", "json", "openAPIV3Schema"]
) | {"parametersJsonSchema", "parameters_json_schema", "responseSchema", "response_schema"}
_COLLECTIONS = ("components", "schemas"), ("definitions",), ("$defs",)  # Where a document keeps its named schemas.
# Writers put these beside a wrapper's own keys, when they belong inside.
_MISPLACED = frozenset(["type", "required", "additionalProperties", "nullable"])
_DESCRIBING = frozenset(["properties", "items", "enum", "const", "$ref", "allOf", "anyOf", "oneOf"])
_ENOUGH = KEYWORDS - _MISPLACED - {"format"}  # "format" is also a wrapper of OpenAI's and Ollama's.
_MOST_PLACES = 10_000  # That are searched for a schema.
_MOST_NAMES = 5

Path = tuple[str | int, ...]


def check_root(root: Any) -> None:
    """Raises a Fault, which names the part to pass, unless `root` is a schema."""
    if not isinstance(root, dict) or not _ENOUGH.isdisjoint(root):
        return
    if not KEYWORDS.isdisjoint(root):
        way = _pass_the_part(root) if _is_wrapper(root) else None
    elif unknown := [key for key in root if key not in ANNOTATIONS and not _is_extension(key)]:
        way = _choose_from_collection(root) or _pass_the_part(root) or _write_a_schema(unknown)
    else:
        way = _choose_from_collection(root)
    if way:
        raise Fault(root, why=f"it is no schema, and would allow nearly any JSON. {way}")


def _is_extension(key: object) -> bool:
    return isinstance(key, str) and key.startswith("x-")


def _is_wrapper(root: dict[str, Any]) -> bool:
    """For a root that has some keywords, though none that describes a value in detail."""
    kind = root.get("type", "object")
    if isinstance(root.get("format"), dict) or (isinstance(kind, str) and type_named(kind) is None):
        return True  # As in {"type": "function", ...}.
    is_open = isinstance(kind, str) and type_named(kind) == "object" and not root.get("additionalProperties")
    return is_open and any(_is_schema(root[key]) for key in _WRAPPING_KEYS.intersection(root))


def _is_schema(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    kinds = value.get("type")
    has_type = any(type_named(each) for each in (kinds if isinstance(kinds, list) else [kinds]))
    return has_type or not _DESCRIBING.isdisjoint(value)


def _choose_from_collection(root: dict[str, Any]) -> str | None:
    for path in _COLLECTIONS:
        schemas: Any = root
        for key in path:
            schemas = schemas.get(key) if isinstance(schemas, dict) else None
        if isinstance(schemas, dict) and schemas:
            first = (*path, next(iter(schemas)))
            reference = "/".join(["#", *map(pointer_step, first)])
            names = ", ".join(map(shown, islice(schemas, _MOST_NAMES))) + " and more" * (len(schemas) > _MOST_NAMES)
            return (
                f"It holds the schemas {names}: pass one, such as its {_subscripts(first)}. "
                f'If that refers to others, add "$ref": "{reference:.200}" at the root instead'
            )
    return None


def _pass_the_part(root: dict[str, Any]) -> str | None:
    """Names the nearest schema under a key that wraps one, or else the nearest of any."""
    queue: list[tuple[Path, Any]] = [((), root)]
    others: list[Path] = []
    for path, value in queue:
        if path and _is_schema(value):
            if path[-1] in _WRAPPING_KEYS:
                return f"It looks like a wrapper: pass its {_subscripts(path)}"
            others.append(path)
        elif isinstance(value, dict | list):
            children = value.items() if isinstance(value, dict) else enumerate(value)
            queue += [((*path, key), child) for key, child in islice(children, _MOST_PLACES - len(queue))]
    if not others:
        return None
    if len(others[0]) > 1:
        return f"Pass the schema that it holds, such as its {_subscripts(others[0])}"
    return (
        f"Pass the schema that it holds, such as its {_subscripts(others[0])}. "
        'If its keys are those of the answer, put them under {"type": "object", "properties": ...}'
    )


def _write_a_schema(unknown: list[Any]) -> str:
    for key in unknown:
        if meant := near_miss(key):
            return f"{shown(key)} is no keyword. Did you mean {meant!r}?"
    return f'{shown(unknown[0])} is no keyword. Describe the value with "type" and "properties", or pass {{}} for any'


def _subscripts(path: Path) -> str:
    return "".join(f"[{shown(step)}]" for step in path)
