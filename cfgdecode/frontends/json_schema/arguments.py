"""Checks on the arguments of `Grammar.from_json_schema`: the schema, its documents and its options."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from cfgdecode.errors import ArgumentError, ArgumentTypeError, GrammarError, LimitExceeded
from cfgdecode.frontends.json_schema.faults import too_deep
from cfgdecode.frontends.json_schema.read.keywords import KEYWORDS
from cfgdecode.frontends.json_schema.write.punctuation import STYLES
from cfgdecode.frontends.json_schema.write.spelling import Options
from cfgdecode.frontends.source_text.sources import BYTE_ORDER_MARK, Source, exact_float
from cfgdecode.limits import check_source_size, note_source

KEY_ORDERS = "flexible", "declared", "any"


def options(
    extra_properties: object = False, whitespace: object = "flexible", key_order: object = "flexible"
) -> Options:
    if not isinstance(extra_properties, bool):
        raise ArgumentTypeError(f"extra_properties must be True or False; got {type(extra_properties).__name__}")
    if not isinstance(whitespace, str) or whitespace not in STYLES:
        raise ArgumentError(f'whitespace must be "flexible" or "compact"; got {whitespace!r}')
    if not isinstance(key_order, str) or key_order not in KEY_ORDERS:
        raise ArgumentError(f'key_order must be "flexible", "declared" or "any"; got {key_order!r}')
    return Options(extra_properties, whitespace, key_order)


def ignored_keywords(ignore: Iterable[str]) -> frozenset[str]:
    if isinstance(ignore, tuple | frozenset) and not ignore:
        return frozenset()
    if isinstance(ignore, str | bytes) or not isinstance(ignore, Iterable):
        raise ArgumentTypeError(f'ignore must be a list of keywords, such as ["uniqueItems"]; got {ignore!r}')
    names = list(ignore)
    for name in names:
        if not isinstance(name, str) or name not in KEYWORDS:
            raise ArgumentError(f"ignore names {name!r}, which is not a keyword that constrains anything")
    return frozenset(names)


def documents(mapping: Mapping[str, Any] | None) -> dict[str, Any]:
    if mapping is None:
        return {}
    if not isinstance(mapping, Mapping) or not all(isinstance(uri, str) and uri for uri in mapping):
        raise ArgumentTypeError("documents must be a mapping from URIs to schemas")
    return {uri: document(schema, f"the document {uri!r}") for uri, schema in mapping.items()}


def document(schema: object, name: str) -> dict[str, Any] | bool:
    if isinstance(schema, bool | dict | Mapping):
        note_source(schema := schema if isinstance(schema, dict | bool) else dict(schema))
        return schema
    if not isinstance(schema, str):
        hint = ". For a Python type, use Grammar.from_type" if isinstance(schema, type) else ""
        raise ArgumentTypeError(f"{name} must be a dict, a bool or JSON text; got {type(schema).__name__}{hint}")
    check_source_size(len(schema), name)
    text = schema.removeprefix(BYTE_ORDER_MARK)
    try:
        value = json.loads(text, parse_float=exact_float)
    except json.JSONDecodeError as error:
        raise Source(text).error(f"{name} is not JSON: {error.msg}", error.pos) from None
    except RecursionError:
        raise too_deep(name) from None
    except (ValueError, ArithmeticError):
        raise LimitExceeded(f"{name} holds a number that is past Python's limit on digits") from None
    if not isinstance(value, dict | bool):
        raise GrammarError(f"schema at #: {name} must be an object, true or false; got {type(value).__name__}")
    return value
