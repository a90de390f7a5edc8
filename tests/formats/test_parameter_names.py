"""No undeclared name comes twice among the parameters of one object, in any style and however it is cut into tokens."""

import itertools
import random

import pytest

from cfgdecode import BudgetTooSmall, Grammar, Matcher, Vocabulary

pytestmark = pytest.mark.masks

# What stands before the parameters, one with the value 1, what stands between two, and what stands after them.
STYLES = {
    "qwen_xml": ("", "<parameter={}>1</parameter>", "", ""),
    "minimax_xml": ("", '<parameter name="{}">1</parameter>', "", ""),
    "glm_xml": ("", "<arg_key>{}</arg_key><arg_value>1</arg_value>", "", ""),
    "cohere_xml": ("", '<cofl:value name="{}" type="json">1</cofl:value>', "", ""),
    "gemma": ("{", "{}:1", ",", "}"),
}
SPECIAL = ["<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"]
ONES = {"type": "object", "additionalProperties": {"const": 1}}


def content(schema, style):
    return {"type": "json_schema", "json_schema": schema, "style": style}


def compiled(schema, style, **options):
    return Grammar.from_structural_tag({"format": content(schema, style)}, **options)


def written(style, names):
    opening, parameter, between, closing = STYLES[style]
    return opening + between.join(map(parameter.format, names)) + closing


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("key_order", ["flexible", "any", "declared"])
@pytest.mark.parametrize("names", [True, {"maxLength": 2}, {"enum": ["a", "b", "ab", "d"]}], ids=str)
def test_each_name_comes_once(style, key_order, names):
    grammar = compiled({**ONES, "properties": {"d": {"const": 1}}, "propertyNames": names}, style, key_order=key_order)
    for count in range(5):
        for chosen in itertools.product(["a", "b", "ab", "d"], repeat=count):
            is_in_order = key_order != "declared" or "d" not in chosen[1:]
            assert grammar.matches(written(style, chosen)) == (len(set(chosen)) == count and is_in_order), chosen


def test_declared_names_that_begin_alike_are_no_repeats():
    grammar = compiled({**ONES, "properties": {name: {"const": 1} for name in ["a:b", "a:c", "a-b"]}}, "qwen_xml")
    assert grammar.matches(written("qwen_xml", ["z", "a:b", "a:c", "a-b", "a"]))


def test_each_call_has_names_of_its_own():
    call = {"type": "tag", "begin": "<f>", "content": content(True, "qwen_xml"), "end": "</f>"}
    grammar = Grammar.from_structural_tag({"format": {"type": "plus", "content": call}})
    once, twice = (f"<f>{written('qwen_xml', names)}</f>" for names in ("ab", "aba"))
    assert grammar.matches(once * 3) and not grammar.matches(once + twice)
    assert grammar.named("all").captures(once) == {"all": [once]}


def test_nested_objects_have_names_of_their_own():
    grammar = compiled(True, "gemma")
    assert grammar.matches("{a:{a:1,b:[{a:1,b:2},{b:1,a:2}],c:3},b:{b:1,a:1},c:1}")
    for text in "{a:{b:1,c:2},a:1}", "{a:{b:{c:1},b:2}}", "{z:1,a:{b:1},a:1}", "{a:" * 12 + "{b:1,b:2}" + "}" * 12:
        assert not grammar.matches(text)
    assert grammar.matches("{a:" * 7 + "{b:1,c:2}" + "}" * 7) and grammar.matches("{a:" * 30 + "1" + "}" * 30)


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("names", ["^[ab]+$", "^(aa|b{1,200})$"])
@pytest.mark.parametrize("seed", range(4))
def test_whole_masks_agree_with_single_bytes(style, names, seed):
    rng, grammar = random.Random(seed), compiled({**ONES, "propertyNames": {"pattern": names}}, style)
    sample = written(style, ["aa", "b", "aa", "aa", "bb", "b", "a", "a"])
    starts = rng.choices(range(len(sample)), k=150)
    texts = ["", *SPECIAL, *sorted({*sample, *[sample[x : x + rng.choice([2, 3, 4, 9, 40])] for x in starts]})]
    is_special = style == "glm_xml" and seed % 2
    tokens = [None if not x or (is_special and x in SPECIAL) else x.encode() for x in texts]
    vocabulary = Vocabulary(tokens, eos_token_ids=0, token_names={name: texts.index(name) for name in SPECIAL})
    spelled = [
        [texts.index(x) for x in text] if data and set(text) <= set(sample) else [token]
        for token, (text, data) in enumerate(zip(texts, tokens, strict=True))
    ]
    for budget in None, None, 12, 20, 40, 80:
        try:
            matcher, exact, text = Matcher(grammar, vocabulary, max_tokens=budget), Matcher(grammar, vocabulary), ""
        except BudgetTooSmall:
            continue
        for _ in range(budget or 60):
            allowed = matcher.allowed_tokens()
            assert allowed == [token for token in range(len(tokens)) if matcher.count_acceptable([token])], text
            by_bytes = [token for token, ids in enumerate(spelled) if exact.count_acceptable(ids) == len(ids)]
            assert set(allowed) <= set(by_bytes) if budget else allowed == by_bytes, text
            token = rng.choice([each for each in allowed if each and "}" not in texts[each]] or allowed)
            matcher.accept_token(token)
            exact.accept_token(token)
            text += texts[token]
        assert not budget or (matcher.is_finished and grammar.matches(text)), text
