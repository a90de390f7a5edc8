"""The last brackets of JSON are written without the model, and only where that can change no value."""

import json
import random

import pytest

from cfgdecode import Grammar, Matcher, Reasoning, Vocabulary
from cfgdecode.decoding.closing import closing_tokens

pytestmark = pytest.mark.masks

BYTES = Vocabulary([*(bytes([x]) for x in range(256)), None], eos_token_ids=[256], encode=lambda x: list(x.encode()))


def holding(value):
    return {"type": "object", "properties": {"a": value}, "required": ["a"]}


def closing(grammar, text, **options):
    matcher = Matcher(Grammar.from_json_schema(grammar) if isinstance(grammar, dict) else grammar, BYTES, **options)
    matcher.accept_tokens(list(text.encode()))
    return bytes(closing_tokens(matcher, [text.encode()])).decode()


PAIR = holding({"type": "array", "items": holding({"enum": ["yes", "no"]}), "maxItems": 2})


@pytest.mark.parametrize("options", [{}, {"indent": 2}, {"indent": "\t"}, {"separators": (",", ":")}], ids=str)
def test_it_follows_the_layout_from_any_place_after_the_last_choice(options):
    text = json.dumps({"a": [{"a": "yes"}, {"a": "no"}]}, **options)
    for end in range(len(text)):
        assert closing(PAIR, text[:end]) == (text[end:] if end > text.index("no") else "")


@pytest.mark.parametrize(
    ("value", "text", "expected"),
    [
        ({"type": "boolean"}, '{ "a": t', "rue }"),
        ({"type": "boolean"}, '{\n  "a": true\n ', "}"),
        ({"type": "integer", "maximum": 999}, '{"a": 99', ""),
        ({"type": "integer", "maximum": 999}, '{"a": 999', "}"),
        ({"type": "integer"}, '{\n "a": 9\n', "}"),
        ({"type": "array"}, '{"a": ["x"', ""),
        ({"type": "string", "pattern": r"^x *\]$"}, '{"a": "x', ""),
        ({"type": "string", "pattern": r"^x\}?$"}, '{"a": "x', ""),
    ],
)
def test_only_whitespace_is_decided(value, text, expected):
    assert closing(holding(value), text) == expected


def test_thinking_cannot_mislead_it():
    grammar, rng = Reasoning(Grammar.from_json_schema(PAIR)), random.Random(0)
    for _ in range(200):
        text = (
            f"<think>{''.join(rng.choices('[]{}:, a' + chr(34) + chr(10), k=9))}</think>"
            + '{"a": [{"a": "no"}, {"a": "y'
        )
        assert "".join(closing(grammar, text).split()) == 'es"}]}' and grammar.matches(text + closing(grammar, text))


def test_it_keeps_to_a_budget():
    text = '{\n  "a": true'
    assert closing(holding({"type": "boolean"}), text, max_tokens=len(text) + 3) == "\n}"
    assert closing(holding({"type": "boolean"}), text, max_tokens=len(text) + 2) == ""
