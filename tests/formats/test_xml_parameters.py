"""Arguments as tags: random walks are read back as a server's tool parser would, and judged by jsonschema."""

import json
import random
import re

import jsonschema
import pytest

from cfgdecode import Grammar, GrammarError, Matcher, Vocabulary

pytestmark = pytest.mark.masks

TAGS = {
    "qwen_xml": "<parameter=(?P<name>.*?)>(?P<value>.*?)</parameter>",
    "minimax_xml": '<parameter name="(?P<name>.*?)">(?P<value>.*?)</parameter>',
    "glm_xml": "<arg_key>(?P<name>.*?)</arg_key>\n?<arg_value>(?P<value>.*?)</arg_value>",
    "deepseek_xml": '<｜DSML｜parameter name="(?P<name>.*?)" string="(?P<is_string>.*?)">'
    "(?P<value>.*?)</｜DSML｜parameter>",
}
TAGS["deepseek_v4_1_xml"] = TAGS["deepseek_xml"].replace("｜parameter", "｜ parameter")
TAGS["kimi_k3_xml"] = (
    r'<\|open\|>argument key="(?P<name>.*?)" type=".*?"<\|sep\|>(?P<value>.*?)<\|close\|>argument<\|sep\|>'
)
SCHEMA = {
    "type": "object",
    "properties": {
        "text": {"type": "string"},
        "count": {"type": "integer", "minimum": 3},
        "code": {"type": "string", "pattern": "^[a-c ]+$", "minLength": 2, "maxLength": 4},
        "unit": {"enum": ['a"b', "c", None]},
        "tree": {"$ref": "#/$defs/tree"},
        "never": False,
    },
    "required": ["count", "unit", "tree"],
    "additionalProperties": {"type": "boolean"},
    "$defs": {"tree": {"type": "array", "items": {"$ref": "#/$defs/tree"}, "maxItems": 2}},
}
NAMES = ["｜DSML｜", "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"]
WORDS = b"</parameter> <parameter parameter parameter> </ text code tree count unit [] true".split()
TEXTS = [*(bytes([byte]) for byte in range(256)), *WORDS]


def compiled(schema, style="qwen_xml", any_order=False, **options):
    content = {"type": "json_schema", "json_schema": schema, "style": style, "any_order": any_order}
    return Grammar.from_structural_tag({"format": content}, **options)


def read_back(text, style):
    assert not re.sub(TAGS[style], "", text, flags=re.DOTALL).strip("\n")
    arguments = {}
    for tag in re.finditer(TAGS[style], text, re.DOTALL):
        name, value = tag["name"], tag["value"].strip()
        is_string = name in ("text", "code") or (name == "unit" and value != "null")
        assert tag.groupdict().get("is_string") in (None, json.dumps(is_string))
        assert name not in arguments
        arguments[name] = value if is_string else json.loads(value)
    return arguments


@pytest.mark.parametrize("style", TAGS)
@pytest.mark.parametrize("is_special", [False, True])
def test_every_walk_is_valid(style, is_special):
    spellings = [b"", *(name.encode() for name in NAMES), *TEXTS]
    tokens = [None if is_special and each <= len(NAMES) else text for each, text in enumerate(spellings)]
    vocabulary = Vocabulary(tokens, eos_token_ids=0, token_names={name: 1 + NAMES.index(name) for name in NAMES})
    schemas, rng, seen = (SCHEMA, {**SCHEMA, "additionalProperties": False}), random.Random(style), set()
    for grammar in [compiled(schema, style, any_order) for schema in schemas for any_order in (False, True)] * 7:
        matcher, data = Matcher(grammar, vocabulary, max_tokens=rng.randint(120, 300) + 100 * ("kimi" in style)), b""
        while not matcher.is_finished:
            allowed = matcher.allowed_tokens()
            whole = [each for each in allowed if len(spellings[each]) > 1]
            token = rng.choice(whole if whole and rng.random() < 0.7 else allowed)
            matcher.accept_token(token)
            data += spellings[token]
        arguments = read_back(data.decode(), style)
        jsonschema.validate(arguments, SCHEMA)
        seen |= arguments.keys()
    assert seen > {"text", "count", "code", "unit", "tree"}


@pytest.mark.parametrize("style", ["json", "qwen_xml"])
def test_the_order_of_parameters(style):
    schema = {"properties": {name: {"const": 1} for name in "abc"}, "required": ["b"]}

    def orders(**options):
        grammar, texts = compiled(schema, style, **options), {}
        for keys in ["b", "ab", "ba", "bc", "cb", "abc", "bca", "cba", "ac", "bb", "aba"]:
            tags = "".join(f"<parameter={key}>1</parameter>" for key in keys)
            texts[keys] = "{" + ",".join(f'"{key}":1' for key in keys) + "}" if style == "json" else tags
        return [keys for keys, text in texts.items() if grammar.matches(text)]

    assert orders(key_order="declared") == ["b", "ab", "bc", "abc"]
    assert orders() == ["b", "ab", "ba", "bc", "abc", "bca"]
    assert orders(any_order=True, key_order="declared") == ["b", "ab", "ba", "bc", "cb", "abc", "bca", "cba"]


def test_what_a_model_writes():
    values = {"text": "a < b", "count": "3", "unit": "c", "tree": "[[]]"}
    text = "\n".join(f"<parameter={name}>\n{value}\n</parameter>" for name, value in values.items())
    assert compiled(SCHEMA).matches(text) and compiled(True).matches(text)
    assert Grammar.from_structural_tag({"format": {"type": "qwen_xml_parameter", "json_schema": SCHEMA}}).matches(text)
    assert not compiled(SCHEMA).matches(text.replace("3", "2"))
    assert not compiled(SCHEMA).matches(text + "\n<parameter=count>\ntrue\n</parameter>")
    assert compiled({"type": "object", "additionalProperties": False}).matches("")


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"required": ["a>b"]}, "no object"),
        (
            {"properties": {"a": {"x-cfgdecode-grammar": {"version": 1, "kind": "builtin", "name": "json"}}}},
            "has rules",
        ),
        ({"required": ["a"], "properties": {"a": {"const": "</parameter>"}}}, "no object"),
        ({"type": "object", "required": ["a"], "properties": {"a": {"$ref": "#"}}}, "no object"),
        ({"properties": {"a": {}, "b": {}}, "maxProperties": 1}, "cannot be counted"),
        ({"properties": {"a": {"type": "array", "not": {"uniqueItems": True}}}}, "#/properties/a.*uniqueItems"),
    ],
)
def test_what_is_refused(schema, message):
    with pytest.raises(GrammarError, match=message):
        compiled(schema)


@pytest.mark.parametrize(("begin", "is_padded"), [("<function=f>\n", True), ("<function=f>", False)])
def test_a_value_has_lines_of_its_own_only_where_the_call_has(begin, is_padded):
    schema = {"type": "object", "properties": {"unit": {"enum": ["C"]}}}
    content = {"type": "json_schema", "json_schema": schema, "style": "qwen_xml"}
    grammar = Grammar.from_structural_tag({"format": {"type": "tag", "begin": begin, "content": content, "end": "."}})
    assert grammar.matches(f"{begin}<parameter=unit>C</parameter>.")
    assert grammar.matches(f"{begin}<parameter=unit>\nC\n</parameter>.") == is_padded


def test_a_string_inside_json_cannot_end_its_tag():
    grammar = compiled({"properties": {"p": {"type": "array", "items": {"type": "string"}}}, "type": "object"})
    assert grammar.matches('<parameter=p>["</b>"]</parameter>')
    assert not grammar.matches('<parameter=p>["</parameter>"]</parameter>')


def test_a_name_cannot_hold_what_ends_it():
    with pytest.raises(GrammarError, match="can be written as parameters"):
        compiled({"type": "object", "required": ["a:b"]}, "gemma")
