"""A plain reference for JSON: the order of keys, repeats, and the masks of a schema that has few values."""

import itertools
import json

import jsonschema


class RepeatedKey(ValueError):
    pass


def loads(text):
    """As `json.loads`, but no key may come twice."""

    def once_each(pairs):
        if len(dict(pairs)) < len(pairs):
            raise RepeatedKey(text)
        return dict(pairs)

    return json.loads(text, object_pairs_hook=once_each)


def is_in_order(keys, schema, key_order):
    """By the manual's table, for a schema that declares its properties in one place."""
    declared, required = list(schema.get("properties", ())), schema.get("required", ())
    places = [declared.index(key) if key in declared else len(declared) for key in keys]
    if key_order == "declared":
        return places == sorted(places)
    return key_order == "any" or all(
        name in keys[:index] for index, place in enumerate(places) for name in declared[:place] if name in required
    )


def spellings(value):
    """`value` with the keys of its objects in every order."""
    if isinstance(value, list):
        for items in itertools.product(*map(spellings, value)):
            yield f"[{','.join(items)}]"
    elif isinstance(value, dict):
        for keys in itertools.permutations(value):
            for texts in itertools.product(*(spellings(value[key]) for key in keys)):
                yield "{" + ",".join(f'"{key}":{text}' for key, text in zip(keys, texts, strict=True)) + "}"
    else:
        yield json.dumps(value, ensure_ascii=False)


def arrays_of(items, most):
    return [list(each) for size in range(most + 1) for each in itertools.product(items, repeat=size)]


def objects_of(keys, values):
    absent = object()
    choices = itertools.product([absent, *values], repeat=len(keys))
    return [{key: value for key, value in zip(keys, each, strict=True) if value is not absent} for each in choices]


class FewSentences:
    """Every compact text of the candidates that jsonschema accepts. Only the root's keys keep to `key_order`."""

    def __init__(self, schema, candidates, key_order):
        valid = filter(jsonschema.Draft202012Validator(schema).is_valid, candidates)
        self.sentences = {
            text.encode()
            for value in valid
            for text in spellings(value)
            if not isinstance(value, dict) or is_in_order(list(json.loads(text)), schema, key_order)
        }
        self._prefixes = {text[:cut] for text in self.sentences for cut in range(len(text) + 1)}

    def mask(self, text, tokens):
        """The last token is end-of-sequence."""
        allowed = [index for index, token in enumerate(tokens[:-1]) if text + token in self._prefixes]
        return allowed + [len(tokens) - 1] * (text in self.sentences)
