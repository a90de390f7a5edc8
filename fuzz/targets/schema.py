"""Any text as a JSON Schema. jsonschema judges what the masks allow."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any

import jsonschema
from random_schemas import FAMILIES, random_schema
from referencing import Registry

from cfgdecode import CfgdecodeError, Grammar
from cfgdecode.frontends.json_schema.read.keywords import KEYWORDS
from targets import regex
from targets.sentences import as_text, checked_sentences

WORDS = [*(json.dumps(word)[1:-1] for word in regex.WORDS), r"\\p{L}", r"\\u{1F600}", r"\\cA", "(?<n>", "~1", "%25"]

_KEYS = [*sorted(KEYWORDS), "$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$defs", "$schema", "a", ""]
_STORED_GRAMMARS = Path(__file__).parents[2] / "tests" / "serialization" / "version_1.json"
_DRAFTS = [
    *(f"http://json-schema.org/draft-0{number}/schema#" for number in (4, 6, 7)),
    *(f"https://json-schema.org/draft/{date}/schema" for date in ("2019-09", "2020-12")),
]
_NUMBERS = [0, 1, 2, 3, -1, 7, 64, 0.1, -0.0, 1.0, 2.5, 1e-7, 5e-324, 1e22, 1.7e308, 2**31, 2**53 + 1, 2**64, 10**350]
_STRINGS = [
    *("null", "boolean", "integer", "number", "string", "array", "object", "a", "b", "", '"\\\n', "\ud800", "é"),
    *("#", "#/$defs/shared", "#/properties/a", "#/allOf/0", "#/items", "#/not", "#a", "a#", "urn:a", "//[", "#/%"),
    *("date", "time", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "uri", "uuid"),
    *("int8", "uint64", "OBJECT", "set", "map", "[[:alpha:]]", "lark", "regex", "sequence", "json_schema"),
    *("^a+$", "^[a-c]{2,4}$", "(a|b)*c", r"\d\b", "^(?!a).", "$^"),
]
# jsonschema reads these in its own way: with Python's patterns, with floats, or with one draft's rules alone.
_NOT_COMPARABLE = re.compile(r'"(pattern|patternProperties|multipleOf|dependencies|additionalItems|\$?id|\$rec\w+)"')
# It also takes a format or an extension for an annotation, so under a negation it allows less than we do.
_ANNOTATION = re.compile(r'"(format"|x-)')
_NEGATION = re.compile(r'"(not|if|oneOf|maxContains)"')


def seeds() -> Iterator[bytes]:
    for chance in map(Random, range(60)):
        yield json.dumps(random_schema(chance, chance.choice(list(FAMILIES)))).encode()
    for draft in _DRAFTS:
        yield json.dumps({"$schema": draft, "type": "array", "items": {"format": "date", "maxLength": 12}}).encode()
    for case in json.loads(_STORED_GRAMMARS.read_text("utf-8")):
        yield json.dumps({"type": "string", "x-cfgdecode-grammar": case["data"]}).encode()
    for pattern in list(regex.seeds())[:10]:
        yield json.dumps({"type": "string", "pattern": pattern.decode()}).encode()


def mutate(data: bytes, chance: Random) -> bytes | None:
    """Changes one place in the tree. Few changes to the bytes would leave JSON."""
    if chance.random() < 0.25:
        return None
    try:
        root = [json.loads(data)]
        places = list(_places(root))
    except (ValueError, RecursionError):
        return None
    parent, key = chance.choice(places)
    other, other_key = chance.choice(places)
    value = json.loads(json.dumps(other[other_key])) if chance.random() < 0.3 else _any_value(chance)
    roll = chance.random()
    if roll < 0.15 and parent is not root:
        del parent[key]
    elif roll < 0.7 and isinstance(parent[key], dict):
        parent[key][chance.choice(_KEYS)] = value
    elif roll < 0.7 and isinstance(parent[key], list):
        parent[key].append(value)
    else:
        parent[key] = value
    return json.dumps(root[0]).encode()


def check(data: bytes) -> None:
    text, chance = as_text(data), Random(data)
    options = {"extra_properties": chance.random() < 0.5, "whitespace": chance.choice(["compact", "flexible"])}
    try:
        grammar = Grammar.from_json_schema(text, **options)
    except CfgdecodeError:
        return
    is_apart = _NOT_COMPARABLE.search(text) or (_ANNOTATION.search(text) and _NEGATION.search(text))
    for sentence in checked_sentences(grammar, chance, 30):
        value = json.loads(sentence)
        assert is_apart or not _is_invalid(value, text), f"jsonschema rejects {sentence!r}"


def _is_invalid(value: Any, text: str) -> bool:
    try:
        schema = json.loads(text)
        kind = jsonschema.validators.validator_for(schema)
        # With a registry of its own, the validator fetches nothing.
        if kind(schema, registry=Registry()).is_valid(value):
            return False
        kind.check_schema(schema)
    except Exception:  # The judge has no verdict on a schema that it cannot read.
        return False
    return True


def _places(container: list[Any] | dict[str, Any]) -> Iterator[tuple[Any, Any]]:
    for key in range(len(container)) if isinstance(container, list) else container:
        yield container, key
        if isinstance(container[key], list | dict):
            yield from _places(container[key])


def _any_value(chance: Random, depth: int = 2) -> Any:
    roll = chance.random()
    if depth and roll < 0.3:
        return {chance.choice(_KEYS): _any_value(chance, depth - 1) for _ in range(chance.randrange(3))}
    if depth and roll < 0.45:
        return [_any_value(chance, depth - 1) for _ in range(chance.randrange(3))]
    return chance.choice(chance.choice([_NUMBERS, _NUMBERS, _STRINGS, _STRINGS, [True, False, None, *_DRAFTS[:1]]]))
