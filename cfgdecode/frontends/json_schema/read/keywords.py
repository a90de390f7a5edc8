"""Which keywords each draft has, and what kind of value each one takes."""

from decimal import Decimal
from functools import lru_cache
from typing import Any

from cfgdecode.frontends.json_schema.faults import Fault, shown
from cfgdecode.frontends.json_schema.read import kubernetes
from cfgdecode.frontends.json_schema.sets.shapes import TYPES
from cfgdecode.frontends.json_schema.sets.strings import Language
from cfgdecode.frontends.provenance.recipes import KEYWORD as GRAMMAR

STRING_KEYWORDS = frozenset(["minLength", "maxLength", "pattern", "format"])
NUMBER_KEYWORDS = frozenset(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"])
ARRAY_KEYWORDS = frozenset(
    ["items", "prefixItems", "additionalItems", "minItems", "maxItems", "uniqueItems", "contains"]
)
OBJECT_KEYWORDS = frozenset(
    ["properties", "required", "additionalProperties", "patternProperties", "propertyNames"]
) | {"minProperties", "maxProperties"}
REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
DEPENDENCIES = ("dependencies", "dependentRequired", "dependentSchemas")
UNEVALUATED = frozenset(["unevaluatedProperties", "unevaluatedItems"])
APPLICATORS = (*REFERENCES, "allOf", "anyOf", "oneOf", "if", *DEPENDENCIES, "not")
LOGIC_KEYWORDS = UNEVALUATED.union(APPLICATORS)
NESTING_KEYWORDS = ARRAY_KEYWORDS | OBJECT_KEYWORDS | LOGIC_KEYWORDS | {kubernetes.EMBEDDED_RESOURCE}

_LISTS, _NUMBERS = (list, tuple), (int, float, Decimal)
_VALUES: list[tuple[str, tuple[type, ...], str]] = [
    ("a string", (str,), "format $ref $dynamicRef $recursiveRef"),
    # The front end for Python types passes a Language here, for strings that no pattern can describe.
    ("a string", (str, Language), "pattern"),
    ("a name or a list of names", (str, *_LISTS), "type"),
    ("a number", _NUMBERS, "minimum maximum multipleOf"),
    ("a number", (*_NUMBERS, bool), "exclusiveMinimum exclusiveMaximum"),
    ("a whole number", _NUMBERS, "minLength maxLength minItems maxItems minContains maxContains"),
    ("a whole number", _NUMBERS, "minProperties maxProperties"),
    ("true or false", (bool,), "uniqueItems"),
    ("a list", _LISTS, "enum required prefixItems allOf anyOf oneOf"),
    ("an object", (dict,), "properties patternProperties dependencies dependentRequired dependentSchemas"),
    ("a schema", (dict, bool), "additionalProperties additionalItems propertyNames contains not if then else"),
    ("a schema", (dict, bool), "unevaluatedProperties unevaluatedItems"),
    ("a schema or a list of them", (dict, bool, *_LISTS), "items"),
    ("a JSON value", (dict, bool, str, type(None), *_LISTS, *_NUMBERS), "const nullable"),
    ("an object", (dict, Language), GRAMMAR),
    ("true or false", (bool,), f"{kubernetes.INT_OR_STRING} {kubernetes.PRESERVE_UNKNOWN_FIELDS}"),
    ("true or false", (bool,), kubernetes.EMBEDDED_RESOURCE),
    ("a string", (str,), kubernetes.LIST_TYPE),
    ("a list", _LISTS, f"{kubernetes.LIST_MAP_KEYS} {kubernetes.VALIDATIONS}"),
]
_VALUE_TYPES = {keyword: types for _, types, keywords in _VALUES for keyword in keywords.split()}
KEYWORDS = frozenset(_VALUE_TYPES)

LATEST = 2020
_ADDED_IN = {
    6: "const contains propertyNames",
    7: "if then else",
    2019: "dependentRequired dependentSchemas minContains maxContains unevaluatedProperties unevaluatedItems "
    "$recursiveRef",
    2020: "prefixItems $dynamicRef",
}
_DRAFT_MARKS = {"draft-04": 4, "draft-05": 4, "draft-06": 6, "draft-07": 7, "2019-09": 2019, "2020-12": 2020}


@lru_cache(64)
def keywords_of(draft: int, ignored: frozenset[str]) -> frozenset[str]:
    later = (keyword for since, keywords in _ADDED_IN.items() if since > draft for keyword in keywords.split())
    return KEYWORDS.difference(later, ignored)


def draft_of(schema: object, default: int) -> int:
    if not isinstance(schema, dict) or "$schema" not in schema:
        return default
    uri = schema["$schema"]
    if not isinstance(uri, str):
        raise Fault(schema, "$schema", why=f"must be a string; got {shown(uri)}")
    for mark, draft in _DRAFT_MARKS.items():
        if mark in uri:
            return draft
    if "json-schema.org/draft-0" in uri:
        raise Fault(schema, "$schema", why="drafts before 4 are not supported")
    return default


def type_named(name: object) -> str | None:
    """The standard name of a type, or None.

    Google's APIs write the names in capitals, and other tools capitalize them.
    """
    return name.lower() if isinstance(name, str) and name.lower() in TYPES else None


def is_empty_object(value: object) -> bool:
    """PHP has one type for lists and objects, so it writes an empty object as `[]`."""
    return isinstance(value, list) and not value


def check_values(schema: dict[str, Any], present: frozenset[str]) -> None:
    for keyword in present:
        value, types = schema[keyword], _VALUE_TYPES[keyword]
        if type(value) not in types and (isinstance(value, bool) or not isinstance(value, types)):
            if dict in types and is_empty_object(value):
                continue
            expected = next(name for name, _, keywords in _VALUES if keyword in keywords.split())
            raise Fault(schema, keyword, why=f"must be {expected}; got {shown(value)}")
