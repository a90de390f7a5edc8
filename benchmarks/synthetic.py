"""Seeded texts and grammars of any size."""

import json
import random

from cases import Case

WORDS = (  # noqa: SIM905
    "account amount balance border branch budget channel colour comment country credit device distance engine event "
    "factor folder format height invoice label length level market member message method number office owner "
    "parent period picture price project quality region report result sample season sensor signal source station "
    "status target ticket total volume weight window"
).split()
FIELDS_IN_A_TEXT = 20


def json_records(count: int, seed: int) -> str:
    rng = random.Random(seed)
    records = [
        {"id": rng.randrange(10**6), "title": _phrase(rng), "tags": rng.sample(WORDS, 2), "score": rng.random()}
        for _ in range(count)
    ]
    return json.dumps(records)


def sql_script(count: int, seed: int) -> str:
    """Short statements of one shape, so that any stretch of the script is like any other."""
    rng = random.Random(seed)
    shape = "SELECT {}, max({}) FROM {} WHERE {} = '{}' AND {} > {number};"
    return "\n".join(shape.format(*rng.sample(WORDS, 6), number=rng.randrange(1000)) for _ in range(count))


def python_module(count: int, seed: int) -> str:
    rng = random.Random(seed)
    shape = "def get_{0}({1}, {2}):\n    if {1} > {number}:\n        return {2}.{3}\n    return '{4}'\n\n"
    return "".join(shape.format(*rng.sample(WORDS, 5), number=rng.randrange(1000)) for _ in range(count))


def wide_schema(size: int) -> Case:
    """An object of `size` optional properties. Each text sets twenty of them, whatever the size."""
    rng = random.Random(size)
    names = _names(size)
    types = [{"type": "string"}, {"type": "integer"}, {"type": "array", "items": {"type": "boolean"}}]
    properties = {name: types[index % 3] for index, name in enumerate(names)}

    def text() -> str:
        chosen = sorted(rng.sample(range(size), FIELDS_IN_A_TEXT))
        return json.dumps({names[index]: [_phrase(rng), rng.randrange(9999), [True]][index % 3] for index in chosen})

    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    accept = [text() for _ in range(5)]
    return Case(f"A schema with {size} properties", "json_schema", schema, accept, ['{"no": 1}'])


def wide_lark(size: int) -> Case:
    """A language of `size` commands, each with a rule of its own. Each text has twenty calls, whatever the size."""
    rng = random.Random(size)
    names = _names(size)
    arguments = ["STRING", "NUMBER", 'NUMBER "," STRING']
    lines = [
        "start: call+",
        "call: " + " | ".join(names),
        *(f'{name}: "{name}" "(" {arguments[index % 3]} ")" ";"' for index, name in enumerate(names)),
        r'STRING: /"[^"\n]*"/',
        "NUMBER: /[0-9]+/",
        r"%ignore /[ \n]+/",
    ]

    def call(index: int) -> str:
        string, number = f'"{_phrase(rng)}"', str(rng.randrange(9999))
        return f"{names[index]}({[string, number, f'{number}, {string}'][index % 3]});"

    accept = ["\n".join(map(call, rng.choices(range(size), k=FIELDS_IN_A_TEXT))) for _ in range(5)]
    return Case(f"A Lark grammar with {size} rules", "lark", "\n".join(lines), accept, ["no(1);"])


def _names(count: int) -> list[str]:
    return random.Random(0).sample([f"{first}_{second}" for first in WORDS for second in WORDS], count)


def _phrase(rng: random.Random) -> str:
    return " ".join(rng.sample(WORDS, 3))
