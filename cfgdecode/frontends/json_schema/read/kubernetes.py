"""Kubernetes' extensions to a schema, as its API server validates a custom resource.

Each one that constrains a value is restated in standard keywords, which then hold beside those of the subschema.
"""

from collections.abc import Iterator
from typing import Any

from cfgdecode.frontends.json_schema.faults import Fault, shown, unenforceable
from cfgdecode.frontends.json_schema.sets.shapes import Raw

INT_OR_STRING = "x-kubernetes-int-or-string"
PRESERVE_UNKNOWN_FIELDS = "x-kubernetes-preserve-unknown-fields"
EMBEDDED_RESOURCE = "x-kubernetes-embedded-resource"
LIST_TYPE = "x-kubernetes-list-type"
LIST_MAP_KEYS = "x-kubernetes-list-map-keys"
VALIDATIONS = "x-kubernetes-validations"
KEYWORDS = frozenset([INT_OR_STRING, PRESERVE_UNKNOWN_FIELDS, EMBEDDED_RESOURCE, LIST_TYPE, LIST_MAP_KEYS, VALIDATIONS])

_DNS_LABEL = "[a-z0-9]([a-z0-9-]*[a-z0-9])?"
_SHORT_NAME = "[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
_QUALIFIED_NAME = {"pattern": rf"^((?=[^/]{{1,253}}/){_DNS_LABEL}(\.{_DNS_LABEL})*/)?{_SHORT_NAME}$"}
_OWNER_FIELDS = ["apiVersion", "kind", "name", "uid"]
_OWNER = {
    "type": "object",
    "properties": {
        **{name: {"type": "string", "minLength": 1} for name in _OWNER_FIELDS},
        **{name: {"type": "boolean"} for name in ("controller", "blockOwnerDeletion")},
    },
    "required": _OWNER_FIELDS,
}
# The fields of ObjectMeta that an author writes. The server fills in the others.
_METADATA = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "pattern": "^[^/%]*$", "not": {"enum": [".", ".."]}},
        "generateName": {"type": "string", "pattern": "^[^/%]*$"},
        "namespace": {"type": "string", "pattern": f"^({_DNS_LABEL})?$", "maxLength": 63},
        "labels": {
            "type": "object",
            "propertyNames": _QUALIFIED_NAME,
            "additionalProperties": {"type": "string", "pattern": f"^({_SHORT_NAME})?$"},
        },
        "annotations": {"type": "object", "propertyNames": _QUALIFIED_NAME, "additionalProperties": {"type": "string"}},
        "finalizers": {"type": "array", "items": {"type": "string", **_QUALIFIED_NAME}},
        "ownerReferences": {"type": "array", "items": _OWNER},
    },
}
_RESOURCE = {
    "type": "object",
    "properties": {
        "apiVersion": {"type": "string", "pattern": "^([^/]*/)?[^/]+$"},
        "kind": {"type": "string", "pattern": "^[A-Za-z]([A-Za-z0-9-]*[A-Za-z0-9])?$", "maxLength": 63},
        "metadata": _METADATA,
    },
    "required": ["apiVersion", "kind"],
}
_INT_OR_STRING = {"type": ["integer", "string"]}
_ANY_OTHER_KEYS = {"additionalProperties": True}
_UNIQUE_ITEMS = {"uniqueItems": True}


def standard_schemas(raw: Raw, present: frozenset[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each extension in `present`, with an equivalent standard schema. Raises a Fault if one cannot be enforced."""
    if VALIDATIONS in present and raw[VALIDATIONS]:
        raise unenforceable(raw, VALIDATIONS, "Kubernetes' CEL rules cannot be enforced")
    for keyword, schema in (
        (INT_OR_STRING, _INT_OR_STRING),
        (EMBEDDED_RESOURCE, _RESOURCE),
        (PRESERVE_UNKNOWN_FIELDS, _ANY_OTHER_KEYS),
    ):
        if keyword in present and raw[keyword]:
            yield keyword, schema
    kind = raw[LIST_TYPE] if LIST_TYPE in present else "atomic"
    if kind not in ("atomic", "set", "map"):
        raise Fault(raw, LIST_TYPE, why=f'must be "atomic", "set" or "map"; got {shown(kind)}')
    if kind == "map" and LIST_MAP_KEYS in present and not _unique_items_suffice(raw, present):
        why = "only whole items can be kept from repeating, and these must differ in some of their fields"
        raise unenforceable(raw, LIST_MAP_KEYS, why)
    if kind != "atomic":
        yield LIST_TYPE, _UNIQUE_ITEMS


def _unique_items_suffice(raw: Raw, present: frozenset[str]) -> bool:
    """Whether a list of the type "map" is valid as soon as no two of its items are equal."""
    # A custom resource cannot have this extension. It marks a built-in type, which is not validated by its schema:
    # there the keys only say how to merge two lists, and the server takes a container with the same port twice.
    if "x-kubernetes-patch-merge-key" in raw:
        return True
    if "maxItems" in present and raw["maxItems"] <= 1:
        return True
    match raw.get("items"):
        case {"properties": dict(fields), "required": list(required), "additionalProperties": False}:
            return all(name in raw[LIST_MAP_KEYS] and name in required for name in fields)
    return False
