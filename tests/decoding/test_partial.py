"""The value of a JSON text that is still being written."""

import json
import random

import pytest

from cfgdecode.decoding.partial import partial_value


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (" ", None),
        ("-", None),
        ("-12.", -12),
        ("1.5e", 1.5),
        ("t", True),
        ("[1e-", [1]),
        ('["1.', ["1."]),
        ('["\\" tr', ['" tr']),
        ('"a\\', "a"),
        ('"a\\ud83e\\udd', "a"),
        ('"\\ud83e\\udda9', "🦩"),
        ('{"ke', {}),
        ('{"key": ', {}),
        ('{"key": "', {"key": ""}),
        ('{"a": [1, {"b": nu', {"a": [1, {"b": None}]}),
        ("[[], [fal", [[], [False]]),
    ],
)
def test_the_value_of_a_prefix(text, value):
    assert repr(partial_value(text)) == repr(value)


def random_value(rng, depth):
    text = "".join(rng.choices('a"\\/\n\x01é🦩[]{}:,tu1', k=rng.randrange(5)))
    if not depth or rng.random() < 0.3:
        return rng.choice([text, True, False, None, rng.randrange(-99, 99), rng.uniform(-9, 9), 1e-30])
    items = [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    return items if rng.random() < 0.5 else {f"{text}{index}": item for index, item in enumerate(items)}


def count_values(value):
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(map(count_values, inner))


@pytest.mark.parametrize("seed", range(50))
def test_no_value_is_lost_on_the_way_to_the_whole(seed):
    rng = random.Random(seed)
    value = random_value(rng, 3)
    text = json.dumps(value, ensure_ascii=rng.random() < 0.5, indent=rng.choice([None, 1]))
    counts = [count_values(partial_value(text[:end])) for end in range(len(text) + 1)]
    assert counts == sorted(counts)
    assert repr(partial_value(text)) == repr(value)
