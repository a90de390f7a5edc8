"""Where items or keys must be there and must differ, the budget neither rules out a text that fits, nor overruns."""

import json
from random import Random

import jsonschema
import pytest
from walks import longest_first

from cfgdecode import BudgetTooSmall, Grammar, Matcher, Vocabulary

pytestmark = pytest.mark.masks

WORDS = ["river", "north", "harbor", "stone", "market", "winter", "N/A", "x_1", "São", "東京", "a", "b"]
PUNCTUATION = ['["', '"]', '","', '",', ' "', '{"', '":', '":"', '"}', "},", '"},', ',"', "],[", "[[", "]]"]
TOKENS = [
    *(bytes([byte]) for byte in range(256)),
    *(text.encode() for text in [*WORDS[:6], *(" " + word for word in WORDS[:6]), *PUNCTUATION, "true", "pick"]),
    None,
]
END = len(TOKENS) - 1


def phrases(chance, count, most_words=3):
    found = {}
    while len(found) < count:
        found[" ".join(chance.choices(WORDS, k=chance.randint(1, most_words)))] = None
    return list(found)


def options(chance, count):
    """One of them is long."""
    return [*phrases(chance, count - 1), " ".join(chance.choices(WORDS, k=20))]


def unique(items, least):
    return {"type": "array", "uniqueItems": True, "minItems": least, "items": items}


def ranking(chance, count):
    listed = options(chance, count)
    return unique({"enum": listed}, count), chance.sample(listed, count)


def best_few(chance, count):
    listed = options(chance, 3 * count)
    return unique({"enum": listed}, count), chance.sample(listed, count)


def ranked_objects(chance, count):
    listed = options(chance, count)
    item = {"type": "object", "properties": {"pick": {"enum": listed}}, "required": ["pick"]}
    return unique(item, count), [{"pick": each} for each in chance.sample(listed, count)]


def ranking_between_texts(chance, count):
    schema, value = ranking(chance, count)
    properties = {"a": {"type": "string"}, "pick": schema, "b": {"type": "string"}}
    value = {"a": phrases(chance, 1)[0], "pick": value, "b": phrases(chance, 1)[0]}
    return {"type": "object", "properties": properties, "required": list(properties)}, value


def strings(chance, count):
    return unique({"type": "string"}, count), phrases(chance, count, 2)


def pairs(chance, count):
    item = {"type": "array", "items": {"type": "integer"}, "minItems": 2, "maxItems": 2}
    return unique(item, count), [list(divmod(number, 10)) for number in chance.sample(range(100), count)]


def any_keys(chance, count):
    schema = {"type": "object", "minProperties": count, "additionalProperties": {"type": "integer"}}
    return schema, {key: chance.randrange(10) for key in phrases(chance, count, 2)}


def listed_keys(chance, count):
    listed = options(chance, count)
    schema = {"type": "object", "minProperties": count, "propertyNames": {"enum": listed}}
    return {**schema, "additionalProperties": {"type": "integer"}}, dict.fromkeys(chance.sample(listed, count), 1)


KINDS = [ranking, best_few, ranked_objects, ranking_between_texts, strings, pairs, any_keys, listed_keys]


@pytest.fixture(scope="module")
def vocabulary():
    return Vocabulary(TOKENS, eos_token_ids=END)


@pytest.mark.parametrize("kind", KINDS)
def test_a_tenth_more_and_four_tokens_are_enough(vocabulary, kind):
    chance = Random(0)
    for _ in range(8):
        schema, value = kind(chance, chance.randint(2, 12))
        grammar = Grammar.from_json_schema(schema)
        for separators in (",", ":"), (", ", ": "):
            tokens = [*longest_first(TOKENS, json.dumps(value, ensure_ascii=False, separators=separators)), END]
            matcher = Matcher(grammar, vocabulary, max_tokens=int(1.1 * len(tokens)) + 4)
            assert matcher.count_acceptable(tokens) == len(tokens), (schema, value)


@pytest.mark.parametrize("kind", KINDS)
def test_every_path_under_a_tight_budget_ends_in_a_valid_text(vocabulary, kind):
    chance = Random(1)
    for _ in range(6):
        schema, _ = kind(chance, chance.randint(2, 5))
        grammar = Grammar.from_json_schema(schema)
        with pytest.raises(BudgetTooSmall) as refusal:
            Matcher(grammar, vocabulary, max_tokens=0)
        budget = refusal.value.needed + chance.choice([0, 1, 3, 10])
        matcher, exact, path = Matcher(grammar, vocabulary, max_tokens=budget), Matcher(grammar, vocabulary), []
        while not matcher.is_finished:
            allowed = matcher.allowed_tokens()
            assert allowed == [token for token in range(len(TOKENS)) if matcher.count_acceptable([token])]
            assert set(allowed) <= set(exact.allowed_tokens())
            path.append(chance.choice(allowed))
            matcher.accept_token(path[-1])
            exact.accept_token(path[-1])
        assert len(path) <= budget
        jsonschema.validate(json.loads(b"".join(TOKENS[token] for token in path[:-1])), schema)
