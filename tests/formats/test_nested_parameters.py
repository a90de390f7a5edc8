"""The styles that nest, and `excludes`. Walks are read back by plain parsers, and judged by jsonschema and XGrammar."""

import json
import random
import re

import jsonschema
import pytest

from cfgdecode import Grammar, GrammarError, Matcher, Vocabulary

pytestmark = pytest.mark.masks

xgrammar = pytest.importorskip("xgrammar")

PLACE = {"properties": {"city": {"type": "string"}, "floor": {"type": "integer", "minimum": 3}}, "required": ["city"]}
PLACE |= {"type": "object", "additionalProperties": False}
SCHEMA = {
    "type": "object",
    "properties": {
        "unit": {"enum": ["C", "F x"]},
        "places": {"type": "array", "items": PLACE, "minItems": 1, "maxItems": 2},
        "pair": {
            "type": "array",
            "prefixItems": [{"type": "boolean"}, {"type": "null"}],
            "minItems": 2,
            "items": False,
        },
        "grid": {"type": "array", "items": {"type": "array", "items": {"type": "number"}}},
    },
    "required": ["places"],
    "additionalProperties": False,
}
VALUE = {
    "unit": "F x",
    "places": [{"city": 'a"b', "floor": 4}, {"city": ""}],
    "pair": [True, None],
    "grid": [[], [1.5]],
}
NAMESPACE, QUOTE = "]<]minimax[>[", '<|"|>'
WORDS = [b"</cofl:value>", b"<cofl:value", b"item>", b"floor", b"grid", b"pair", b"unit", b"ab", b"</x>"]
SPELLINGS = [b"", NAMESPACE.encode(), QUOTE.encode(), *(bytes([byte]) for byte in range(128)), *WORDS]
VOCABULARY = Vocabulary([None] * 3 + SPELLINGS[3:], eos_token_ids=0, token_names={NAMESPACE: 1, QUOTE: 2})


def tag(schema, style, **fields):
    return {
        "type": "structural_tag",
        "format": {"type": "json_schema", "json_schema": schema, "style": style, **fields},
    }


def written(value, style):
    """As each model's chat template writes it."""
    if isinstance(value, str):
        return QUOTE + value + QUOTE if style == "gemma" else value
    if not isinstance(value, dict | list):
        return json.dumps(value)
    parts = []
    for name, each in value.items() if isinstance(value, dict) else [(None, each) for each in value]:
        kind, text = {str: "raw", dict: "dict", list: "list"}.get(type(each), "json"), written(each, style)
        if style == "gemma":
            parts.append(f"{name}:{text}" if name else text)
        elif style == "cohere_xml":
            parts.append("<cofl:value" + f' name="{name}"' * bool(name) + f' type="{kind}">{text}</cofl:value>')
        else:
            parts.append(f"{NAMESPACE}<{name or 'item'}>{text}{NAMESPACE}</{name or 'item'}>")
    return "".join(parts) if style != "gemma" else ("{%s}" if isinstance(value, dict) else "[%s]") % ",".join(parts)


def read_back(text, style):
    if style == "gemma":
        pieces = text.split(QUOTE)
        pieces[::2] = [re.sub(r"(\w+):", r'"\1":', each) for each in pieces[::2]]
        pieces[1::2] = map(json.dumps, pieces[1::2])
        return json.loads("".join(pieces))
    opening, closing = r'\n?<cofl:value(?: name="(\w+)")? type="\w+">', "</cofl:value>"
    if style == "minimax_m3_xml":
        opening, closing = rf"\n?{re.escape(NAMESPACE)}<(\w+)>", rf"{re.escape(NAMESPACE)}</\w+>"

    def read(schema, at):
        if schema.get("type") not in ("object", "array"):
            end = re.compile(closing).search(text, at).start()
            return text[at:end] if schema.get("type", "string") == "string" else json.loads(text[at:end]), end
        members = []
        while found := re.compile(opening).match(text, at):
            inner = [*schema.get("prefixItems", ())[len(members) :], schema.get("items")][0]
            value, at = read(inner or schema["properties"][found[1]], found.end())
            members.append((found[1], value))
            at = re.compile(rf"\n?{closing}").match(text, at).end()
        assert schema["type"] == "array" or len(dict(members)) == len(members)
        return dict(members) if schema["type"] == "object" else [value for _, value in members], at

    value, at = read(SCHEMA, 0)
    assert text[at:] in ("", "\n")
    return value


def walks(grammar, count, seed):
    rng = random.Random(seed)
    for _ in range(count):
        matcher, data = Matcher(grammar, VOCABULARY, max_tokens=rng.randint(110, 400)), b""
        while not matcher.is_finished:
            allowed = matcher.allowed_tokens()
            whole = [each for each in allowed if len(SPELLINGS[each]) > 1 or SPELLINGS[each] in b',"]']
            token = rng.choice(whole if whole and rng.random() < 0.5 else allowed)
            matcher.accept_token(token)
            data += SPELLINGS[token]
        yield data.decode()


def xgrammar_accepts(structural_tag, text):
    return xgrammar.testing._is_grammar_accept_string(xgrammar.Grammar.from_structural_tag(structural_tag), text)


@pytest.mark.parametrize("key_order", ["declared", "flexible"])
@pytest.mark.parametrize("style", ["cohere_xml", "gemma", "minimax_m3_xml"])
def test_the_styles_that_nest(style, key_order):
    grammar = Grammar.from_structural_tag(tag(SCHEMA, style), key_order=key_order)
    assert grammar.matches(written(VALUE, style)) and xgrammar_accepts(tag(SCHEMA, style), written(VALUE, style))
    for change in {"places": []}, {"places": [{"city": "", "floor": 2}]}, {"pair": [True]}, {"unit": "K"}, {"x": 1}:
        assert not grammar.matches(written(VALUE | change, style))
    seen = set()
    for text in walks(grammar, 40, style):
        jsonschema.validate(value := read_back(text, style), SCHEMA)
        seen |= value.keys()
    assert seen == VALUE.keys()


@pytest.mark.parametrize("style", ["cohere_xml", "gemma"])
def test_any_value_and_a_type_that_holds_itself(style):
    assert Grammar.from_structural_tag(tag({"type": "object"}, style)).matches(written(VALUE, style))
    tree = Grammar.from_structural_tag(tag({"type": "object", "properties": {"a": {"$ref": "#"}}}, style))
    assert tree.matches(written({"a": {"a": {}}}, style)) and not tree.matches(written({"a": {"a": 1}}, style))
    with pytest.raises(GrammarError, match=r"#/properties/a/uniqueItems: .*neither uniqueItems nor contains"):
        Grammar.from_structural_tag(tag({"properties": {"a": {"type": "array", "uniqueItems": True}}}, style))
    counted = tag({"properties": {"a": {"type": "object", "maxProperties": 2}}}, style)
    with pytest.raises(GrammarError, match=r"#/properties/a/maxProperties: .*cannot be counted"):
        Grammar.from_structural_tag(counted)
    assert Grammar.from_structural_tag(counted, ignore=["maxProperties"]).matches(written({"a": {"b": 1}}, style))


def test_a_string_with_no_tag_of_its_own():
    def between(schema):
        content = tag(schema, "qwen_xml")["format"]
        return Grammar.from_structural_tag(
            {"format": {"type": "tag", "begin": "<a>", "content": content, "end": "</a>"}}
        )

    assert between({"type": "string"}).matches('<a>x "y"</a>') and between({"enum": ["C"]}).matches("<a>C</a>")
    assert not between({"type": "string"}).matches("<a>x</a></a>") and not between({"enum": ["C"]}).matches(
        '<a>"C"</a>'
    )


@pytest.mark.parametrize("style", ["json", "qwen_xml", "gemma"])
def test_excludes(style):
    properties = {
        "text": {"type": "string"},
        "cab": {},
        "kind": {"enum": ["ab", "b", ["</x>"]]},
        "list": {"type": "array"},
    }
    schema = {"type": "object", "properties": properties, "required": ["text"], "additionalProperties": True}
    grammar = Grammar.from_structural_tag(tag(schema, style, excludes=["ab", "</x>"]))
    texts = list(walks(grammar, 60, style))
    assert not any("ab" in text or "</x>" in text for text in texts) and any("a" in text for text in texts)
    assert any("ab" in text for text in walks(Grammar.from_structural_tag(tag(schema, style)), 10, style))
    with pytest.raises(GrammarError, match="satisfies it"):
        Grammar.from_structural_tag(tag({**schema, "required": ["cab"]}, style, excludes=["ab"]))


@pytest.mark.parametrize(("excluded", "after", "refused"), [("ab", b'"a', b"b"), ("\\", b"", b'"')])
def test_excludes_count_only_the_spellings_that_the_vocabulary_has(excluded, after, refused):
    """Without non-ASCII bytes, a string can hold "é" only as an escape."""
    vocabulary = Vocabulary([*(bytes([byte]) for byte in range(128)), None], eos_token_ids=128)
    schema = {"anyOf": [{"type": "string", "pattern": "é"}, {"type": "null"}]}
    matcher = Matcher(Grammar.from_structural_tag(tag(schema, "json", excludes=[excluded])), vocabulary)
    matcher.accept_tokens(list(after))
    assert ord(refused) not in matcher.allowed_tokens()


def test_excludes_are_read_as_xgrammar_reads_them():
    schema = {"type": "array", "items": {"type": ["string", "null"]}}
    structural_tag = tag(schema, "json", excludes=["ab", "null", '",', "u00"])
    grammar = Grammar.from_structural_tag(structural_tag)
    for text in '["a", "b"]', '["ab"]', "[null]", '["null"]', r'["\null"]', r'["a\",b"]', r'["\u0061"]', r'["\u2028"]':
        assert grammar.matches(text) == xgrammar_accepts(structural_tag, text), text
