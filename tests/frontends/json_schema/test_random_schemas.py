"""Random schemas agree with jsonschema in both directions, in every order of keys."""

import json
import random
from collections import Counter

import jsonschema
import pytest
from plain_json import loads, spellings
from random_schemas import FAMILIES, random_schema, random_sentence, random_value

from cfgdecode import Grammar
from cfgdecode.errors import GrammarError, LimitExceeded

pytestmark = pytest.mark.masks

SEEDS = range(150)
KEY_ORDERS = "any", "flexible", "declared"
# How many of those seeds give a schema that cannot be enforced, by the reason. Any other refusal is a fault.
REFUSED = {
    "scalar": {},
    "object": {"the number of cases in its logic": 3},
    "array": {"the logic needs it to fail": 10, "the number of cases in its logic": 5, "this very container": 1},
}


def judge(grammars, value, is_valid):
    """A valid value has a text in each order, and all of its texts in the first."""
    texts = list(spellings(value))
    for order, grammar in zip(KEY_ORDERS, grammars, strict=True):
        allowed = list(filter(grammar.matches, texts))
        if allowed and not is_valid:
            return f"allows, in the order {order}"
        if is_valid and (not allowed or (order == "any" and allowed != texts)):
            return f"blocks, in the order {order}"
        if isinstance(value, dict) and value:
            repeats = (
                f"{text[:-1]},{json.dumps({key: value[key]}, separators=',:')[1:]}" for text in allowed for key in value
            )
            if any(map(grammar.matches, repeats)):
                return f"allows a repeated key, in the order {order}"
    return None


def disagreement(family, seed):
    """None if there is none, and a str for a refusal that the family is known to meet."""
    rng = random.Random(f"{family} {seed}")
    schema = random_schema(rng, family)
    is_valid = jsonschema.Draft202012Validator(schema).is_valid
    values = [random_value(rng, family) for _ in range(25)]
    options = {"extra_properties": True, "whitespace": "compact"}
    try:
        grammars = [Grammar.from_json_schema(schema, **options, key_order=order) for order in KEY_ORDERS]
    except (GrammarError, LimitExceeded) as error:
        if "nothing satisfies" not in str(error):
            return next((why for why in REFUSED[family] if why in str(error)), ("refuses", error, schema))
        return next((("called empty", value, schema) for value in values if is_valid(value)), None)
    for value in values:
        if fault := judge(grammars, value, is_valid(value)):
            return fault, value, schema
    try:
        grammars += [Grammar.from_json_schema(schema)] * 2
    except (GrammarError, LimitExceeded) as error:
        assert "nothing satisfies" not in str(error)
    for each in grammars:
        text = random_sentence(each, rng)
        # Python's `$` also matches before a last line feed, and its dot matches a carriage return.
        value = loads(text)
        if not is_valid(value) and "\\n" not in json.dumps(value):
            return "writes", text, schema
    return None


@pytest.mark.parametrize("family", FAMILIES)
def test_random_schemas_agree_with_jsonschema(family):
    results = {seed: disagreement(family, seed) for seed in SEEDS}
    assert {seed: result for seed, result in results.items() if isinstance(result, tuple)} == {}
    assert Counter(filter(None, results.values())) == REFUSED[family]
