"""Random schemas agree with jsonschema in both directions."""

import json
import random
from collections import Counter

import jsonschema
import pytest
from random_schemas import FAMILIES, random_schema, random_sentence, random_value, spellings

from cfgdecode import Grammar
from cfgdecode.errors import GrammarError, LimitExceeded

SEEDS = range(150)
# How many of those seeds give a schema that cannot be enforced, by the reason. Any other refusal is a fault.
REFUSED = {
    "scalar": {},
    "object": {"undeclared keys can repeat": 3},
    "array": {"it can only be enforced on items": 10, "the number of cases in its logic": 6},
}


def _is_allowed_once_declared(schema, value):
    """Undeclared keys could overwrite each other, so two of them cannot always serve two conditions."""
    if not isinstance(value, dict) or len(value.keys() - schema.get("properties", {})) < 2:
        return False
    declared = {"properties": dict.fromkeys(value, True), "allOf": [{"$id": "urn:inner", **schema}]}
    return any(map(Grammar.from_json_schema(declared, extra_properties=True).matches, spellings(value)))


def disagreement(family, seed):
    """None if there is none, and a str for a refusal that the family is known to meet."""
    rng = random.Random(f"{family} {seed}")
    schema = random_schema(rng, family)
    is_valid = jsonschema.Draft202012Validator(schema).is_valid
    values = [random_value(rng, family) for _ in range(25)]
    try:
        grammar = Grammar.from_json_schema(schema, extra_properties=True, whitespace="compact")
    except (GrammarError, LimitExceeded) as error:
        if "nothing satisfies" not in str(error):
            return next((why for why in REFUSED[family] if why in str(error)), ("refuses", error, schema))
        return next((("called empty", value, schema) for value in values if is_valid(value)), None)
    for value in values:
        allowed = any(map(grammar.matches, spellings(value)))
        if allowed and not is_valid(value):
            return "allows", value, schema
        if is_valid(value) and not allowed and not _is_allowed_once_declared(schema, value):
            return "blocks", value, schema
    grammars = [grammar] * 3
    try:
        grammars += [Grammar.from_json_schema(schema)] * 2
    except (GrammarError, LimitExceeded) as error:
        assert "nothing satisfies" not in str(error)
    for each in grammars:
        text = random_sentence(each, rng)
        # Python's `$` also matches before a last line feed, and its dot matches a carriage return.
        value = json.loads(text)
        if not is_valid(value) and "\\n" not in json.dumps(value):
            return "writes", text, schema
    return None


@pytest.mark.parametrize("family", FAMILIES)
def test_random_schemas_agree_with_jsonschema(family):
    results = {seed: disagreement(family, seed) for seed in SEEDS}
    assert {seed: result for seed, result in results.items() if isinstance(result, tuple)} == {}
    assert Counter(filter(None, results.values())) == REFUSED[family]
