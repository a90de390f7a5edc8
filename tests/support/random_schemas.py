"""Random schemas and values over a few names and constants, so that keywords meet."""

import random

from cfgdecode import Matcher, Vocabulary

NAMES = ["a", "b", "ab", "c"]
SCALARS = [None, True, False, -2, 0, 1, 2, 3, 6, 0.5, 1.5, -2.25, "", "a", "b", "ab", "ba", "abc", 'é"']
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
PATTERNS = ["^a", "b$", "a", "^[ab]*$", "^.$", "^(a|c)+$", "^(?!ab)"]
FAMILIES = {
    "scalar": "type enum const minimum maximum exclusiveMinimum exclusiveMaximum multipleOf "
    "minLength maxLength pattern",
    "object": "properties properties required required additionalProperties patternProperties propertyNames "
    "minProperties maxProperties dependentRequired dependentSchemas unevaluatedProperties",
    "array": "items prefixItems minItems maxItems contains contains uniqueItems uniqueItems unevaluatedItems",
}
LOGIC = ["allOf", "anyOf", "oneOf", "not", "if", "$ref"]

_TOKENS = [bytes([byte]) for byte in range(256)] + [f'"{name}":'.encode() for name in NAMES]
_END = len(_TOKENS)
_VOCABULARY = Vocabulary([*_TOKENS, None], eos_token_ids=[_END])
_LIKELY = {*b'"]},abc01[{', *range(256, _END)}


def random_value(rng: random.Random, family: str, depth: int = 2):
    if family == "scalar" or not depth or rng.random() < 0.1:
        return rng.choice(SCALARS)
    size = rng.randrange(4)
    children = [random_value(rng, family if rng.random() < 0.2 else "scalar", depth - 1) for _ in range(size)]
    if children and rng.random() < 0.2:
        children[-1] = children[0]
    return children if family == "array" else dict(zip(rng.sample([*NAMES, "z"], size), children, strict=True))


def random_schema(rng: random.Random, family: str) -> dict:
    root = _schema(rng, family, 3, [])
    root = root if isinstance(root, dict) else {"allOf": [root]}
    if family != "scalar" and rng.random() < 0.7:
        root["type"] = family
    return {**root, "$defs": {"shared": _schema(rng, family, 1, None)}}


def _schema(rng, family, depth, references):
    if rng.random() < 0.08:
        return rng.random() < 0.6

    def same():
        return _schema(rng, family, depth - 1, references)

    def child():
        if rng.random() < 0.07:
            return {"$ref": "#"}
        return _schema(rng, family if depth > 0 and rng.random() < 0.2 else "scalar", min(depth - 1, 1), None)

    def some(make, most=3):
        return [make() for _ in range(rng.randint(1, most))]

    def names():
        return rng.sample(NAMES, rng.randint(1, 2))

    makers = {
        "type": lambda: rng.choice([rng.choice(TYPES), rng.sample(TYPES, 2)]),
        "enum": lambda: some(lambda: random_value(rng, rng.choice(["scalar", "scalar", "array", "object"]), 1), 6),
        "const": lambda: rng.choice(SCALARS),
        "multipleOf": lambda: rng.choice([1, 2, 3, 0.5, 0.25, 1.5]),
        "pattern": lambda: rng.choice(PATTERNS),
        "properties": lambda: {name: child() for name in names()},
        "required": names,
        "patternProperties": lambda: {pattern: child() for pattern in rng.sample(PATTERNS, rng.randint(1, 2))},
        "propertyNames": lambda: rng.choice([{"maxLength": 1}, {"enum": names()}, {"pattern": rng.choice(PATTERNS)}]),
        "minProperties": lambda: rng.randrange(4),
        "dependentRequired": lambda: {rng.choice(NAMES): names()},
        "dependentSchemas": lambda: {rng.choice(NAMES): same() if depth > 0 else False},
        "prefixItems": lambda: some(child, 2),
        "uniqueItems": lambda: True,
        "$ref": lambda: "#/$defs/shared",
        **dict.fromkeys(["allOf", "anyOf", "oneOf"], lambda: some(same)),
        **dict.fromkeys(["not", "if", "then", "else"], same),
        **dict.fromkeys(["minimum", "maximum"], lambda: rng.choice([-2, 0, 1, 1.5, 3])),
        **dict.fromkeys(["exclusiveMinimum", "exclusiveMaximum"], lambda: rng.choice([-2.25, 0, 1, 2])),
    }
    keywords = rng.sample(FAMILIES[family].split(), rng.randint(1, 2))
    if depth > 0:
        keywords += rng.sample(LOGIC if references is not None else LOGIC[:-1], rng.choice([0, 1, 1, 2]))
    if "if" in keywords:
        keywords += rng.sample(["then", "else"], rng.randint(1, 2))
    if "contains" in keywords:
        keywords += rng.sample(["minContains", "maxContains"], rng.randrange(3))
    schema = {
        word: makers.get(word, (lambda: rng.randrange(4)) if word[:3] in ("min", "max") else child)()
        for word in keywords
    }
    if "uniqueItems" in schema and rng.random() < 0.5:
        schema["items"] = {"enum": rng.sample(SCALARS, rng.choice([2, 3, 6]))}
    return schema


def random_sentence(grammar, rng: random.Random, limit: int = 40) -> str:
    """A walk through the masks, which the token budget brings to an end."""
    try:
        matcher = Matcher(grammar, _VOCABULARY, max_tokens=limit)
    except ValueError as error:
        matcher = Matcher(grammar, _VOCABULARY, max_tokens=error.needed + limit)
    text = b""
    while True:
        allowed = matcher.allowed_tokens()
        likely = [token for token in allowed if token in _LIKELY]
        token = rng.choice(likely if likely and rng.random() < 0.7 else allowed)
        if token == _END:
            return text.decode()
        matcher.accept_token(token)
        text += _TOKENS[token]
