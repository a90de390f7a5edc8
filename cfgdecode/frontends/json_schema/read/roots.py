"""Refuses roots that are not a schema: a request, a tool's definition, an OpenAPI document, or a sample of data.

By the specification their keys are only annotations, so each of them would allow any JSON.
"""

from itertools import islice
from typing import Any

from cfgdecode.frontends.json_schema.faults import Fault, pointer_step, shown
from cfgdecode.frontends.json_schema.read.keywords import KEYWORDS, NUMBER_KEYWORDS, STRING_KEYWORDS, type_named
from cfgdecode.frontends.json_schema.read.remarks import ANNOTATIONS, near_miss
from cfgdecode.frontends.json_schema.sets.shapes import TYPES

# The keys under which APIs put a schema.
_WRAPPING_KEYS = frozenset(
    ["schema", "json_schema", "parameters", "inputSchema", "input_schema", "json", "openAPIV3Schema"]
) | {"parametersJsonSchema", "parameters_json_schema", "responseSchema", "response_schema"}
_COLLECTIONS = ("components", "schemas"), ("definitions",), ("$defs",)  # Where a document keeps its named schemas.
_DESCRIBING = frozenset(["properties", "items", "enum", "const", "$ref", "allOf", "anyOf", "oneOf"])
# These keywords do not prove that a root is a schema. They are usual names of fields, or writers put them beside a
# wrapper's keys by mistake.
_AMBIGUOUS = frozenset(
    ["type", "format", "pattern", "items", "contains", "minimum", "maximum", "required", "nullable"]
) | {"additionalProperties"}
_LIMITS = STRING_KEYWORDS | NUMBER_KEYWORDS | {"minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties"}
_STRUCTURAL = KEYWORDS - _AMBIGUOUS - _LIMITS  # A root with one of these is a schema, whatever else it has.
# With a value that is not a string, each of these is the name of a field.
_TAKING_TEXT = frozenset(["id", "title", "description", "format", "pattern"])
_MOST_PLACES = 10_000  # The most values that are searched for a schema.
_MOST_NAMES = 5  # The most schemas of a document that an error lists.
_AS_PROPERTIES = 'put them under {"type": "object", "properties": ...}'

Path = tuple[str | int, ...]


def check_root(root: Any, *, of_arguments: bool = False) -> None:
    """Raises a Fault, which names the part to pass, unless `root` is a schema.

    With `of_arguments`, the root must describe an object, so a key such as `items` can only be an argument's name.
    """
    if not isinstance(root, dict) or not _STRUCTURAL.isdisjoint(root) or _is_schema(root.get("additionalProperties")):
        return
    kinds = root.get("type")
    if _has_a_type(root):
        names = set(map(type_named, kinds if isinstance(kinds, list) else [kinds]))
        is_open = "object" in names or ("array" in names and "items" not in root)
        way = _pass_the_part(_unknown_members(root, of_arguments=False)) if is_open else None
    elif isinstance(kinds, str):  # As in {"type": "function", ...}.
        way = _pass_the_part(root)
    else:
        way = _way_without_a_type(root, _unknown_members(root, of_arguments))
    if way:
        raise Fault(root, why=f"it is no schema, and would allow nearly any JSON. {way}")


def _unknown_members(root: dict[str, Any], of_arguments: bool) -> dict[str, Any]:
    """The members that a schema has no use for. A misspelt keyword beside a real one only gets a warning."""
    is_a_sketch = all(isinstance(value, str) and value in TYPES for value in root.values())  # {"title": "string"}
    has_keywords = not KEYWORDS.isdisjoint(root)

    def is_unknown(key: Any, value: Any) -> bool:
        if key in _TAKING_TEXT:
            return is_a_sketch or not isinstance(value, str | None)
        if key in KEYWORDS or key in ANNOTATIONS:
            return _has_a_type(value) and (of_arguments or key in ("type", "required", "minimum", "maximum"))
        is_extension = isinstance(key, str) and key.startswith("x-")
        return not is_extension and not (has_keywords and near_miss(key) and not _is_schema(value))

    return {key: value for key, value in root.items() if is_unknown(key, value)}


def _way_without_a_type(root: dict[str, Any], unknown_members: dict[str, Any]) -> str | None:
    keywords = KEYWORDS.intersection(root).difference(unknown_members)
    if not keywords and (way := _choose_from_collection(root)):
        return way
    if way := _pass_the_part(unknown_members):
        return way
    is_meant = keywords - _AMBIGUOUS or (keywords and "$schema" in root) or _is_schema(root.get("items"))
    return _write_a_schema(list(unknown_members)) if unknown_members and not is_meant else None


def _has_a_type(value: Any) -> bool:
    kinds = value.get("type") if isinstance(value, dict) else None
    return any(map(type_named, kinds if isinstance(kinds, list) else [kinds]))


def _is_schema(value: Any) -> bool:
    return isinstance(value, dict) and (_has_a_type(value) or not _DESCRIBING.isdisjoint(value))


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
    """Advice that names the nearest schema under a wrapper's key, or else the nearest schema under any key."""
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
    holder, way = others[0][:-1], f"Pass the schema that it holds, such as its {_subscripts(others[0])}"
    if not holder:
        return f"{way}. If its keys are those of the answer, {_AS_PROPERTIES}"
    if holder[-1] in _WRAPPING_KEYS:
        return f"The keys of its {_subscripts(holder)} look like those of the answer: {_AS_PROPERTIES}, and pass that"
    return way


def _write_a_schema(unknown_members: list[Any]) -> str:
    unknown = [key for key in unknown_members if key not in KEYWORDS and key not in ANNOTATIONS]
    if not unknown:
        return f"If its keys, such as {shown(unknown_members[0])}, are those of the answer, {_AS_PROPERTIES}"
    for key in unknown:
        if meant := near_miss(key):
            return f"{shown(key)} is no keyword. Did you mean {meant!r}?"
    return f'{shown(unknown[0])} is no keyword. Describe the value with "type" and "properties", or pass {{}} for any'


def _subscripts(path: Path) -> str:
    return "".join(f"[{shown(step)}]" for step in path)
