"""Each format of a structural tag against a pattern for the same texts, and what is refused."""

import itertools
import json
import re
from types import SimpleNamespace

import pytest
from reference import texts_up_to

from cfgdecode import Grammar, GrammarError, LimitExceeded, Matcher, Vocabulary, limits

pytestmark = pytest.mark.masks


def form(kind, **fields):
    return {"type": kind, **fields}


def const(value):
    return form("const_string", value=value)


def tag(begin, content, end):
    return form("tag", begin=begin, content=content, end=end)


def token(key):
    return form("token", token=key)


def compiled(format_):
    return Grammar.from_structural_tag(json.dumps({"type": "structural_tag", "format": format_}))


ONE = form("json_schema", json_schema={"const": 1})
TAGS = [tag("<a", ONE, ">"), {"begin": "<<", "content": const(""), "end": ">"}]
CALL = "(<a1>|<<>)"


@pytest.mark.parametrize(
    ("format_", "pattern"),
    [
        (form("sequence", elements=[const("a"), ONE, form("regex", pattern="<+")]), "a1<+"),
        (form("or", elements=[const(""), form("grammar", grammar='root ::= "a"+')]), "a*"),
        (form("grammar", grammar='start: DIGIT+\n%import common.DIGIT\n%ignore "a"', syntax="lark"), "a*(1a*)+"),
        (form("optional", content=ONE), "1?"),
        (form("star", content=ONE), "1*"),
        (form("plus", content=ONE), "1+"),
        (form("repeat", content=ONE, min=2, max=3), "1{2,3}"),
        (form("repeat", content=ONE, min=2, max=-1), "11+"),
        (form("any_text", excludes=["a<", "1"], max_chars=3, max_tokens=None), "(?!.*a<)[^1]{0,3}"),
        (form("any_text", excludes=["a<", "<a"], max_chars=3), "(?!.*(a<|<a)).{0,3}"),
        (tag("<", form("any_text", excludes=["1", ">"]), [">>", "a"]), "<<*(>>|a)"),
        (tag("", form("any_text", max_chars=2), ["a>", "1"]), "((?!a>)[^1]){0,2}(a>|1)"),
        (tag("", form("any_text"), "aa"), "((?!aa).)*aa"),
        (tag("<", form("any_text"), ""), "<.*"),
        (tag("<", form("sequence", elements=[form("any_text"), ONE]), ">"), "<[^>]*1>"),
        (form("triggered_tags", triggers=["<"], tags=TAGS), f"([^<]|{CALL})*"),
        (form("triggered_tags", triggers=["<"], tags=TAGS, excludes=["1"]), f"([^<1]|{CALL})*"),
        (form("triggered_tags", triggers=["<"], tags=TAGS, at_least_one=True), f"{CALL}([^<]|{CALL})*"),
        (form("triggered_tags", triggers=["<"], tags=TAGS, stop_after_first=True), f"[^<]*{CALL}?"),
        (form("triggered_tags", triggers=["<"], tags=TAGS, at_least_one=True, stop_after_first=True), CALL),
        (form("triggered_tags", triggers=["<a", "<<"], tags=TAGS), f"((?!<a|<<).|{CALL})*"),
        (tag("", form("triggered_tags", triggers=["<"], tags=TAGS), "1"), f"([^<1]|{CALL})*1"),
        (form("tags_with_separator", tags=TAGS, separator=""), f"{CALL}*"),
        (form("tags_with_separator", tags=TAGS, separator="", at_least_one=True), f"{CALL}+"),
        (form("tags_with_separator", tags=[tag("<", ONE, "")], separator="a"), "(<1(a<1)*)?"),
        (form("tags_with_separator", tags=TAGS, separator="", stop_after_first=True), f"{CALL}?"),
        (form("dispatch", rules=[["a", ONE], [">", const("a")]], excludes=["1"]), "(<|a1|>a)*"),
        (form("dispatch", rules=[["a", ONE]], loop=False), "[^a]*(a1)?"),
    ],
)
def test_the_sentences_are_those_of_a_pattern(format_, pattern):
    grammar = compiled(format_)
    for text in texts_up_to(6, "<a1>"):
        assert grammar.matches(text) == bool(re.fullmatch(pattern, text)), text


@pytest.mark.parametrize(
    "pattern", ["<a>|<1>a*|<<", "a(<a>1?|<1)*", "(<a>){0,1}?<(a>|1+>|)", "(?!<a>1)<a>.*", r"<a>\b.?", "(?i)<A>+"]
)
def test_a_pattern_that_is_split_at_names_keeps_its_sentences(pattern):
    grammar = compiled(form("regex", pattern=pattern))
    for text in texts_up_to(6, "<a1>"):
        assert grammar.matches(text) == bool(re.fullmatch(pattern, text)), text


def test_the_older_form():
    structures = [{"begin": "<f>", "schema": {"type": "integer"}, "end": "</f>"}]
    grammar = Grammar.from_structural_tag({"type": "structural_tag", "structures": structures, "triggers": ["<f"]})
    assert grammar.matches("a <f>1</f> b <f>2</f>") and grammar.matches("")
    assert not grammar.matches("<f>x</f>") and not grammar.matches("<fg")


def test_the_options_of_a_schema():
    schema = {"type": "array", "items": {"properties": {"a": True}, "type": "object"}}
    assert compiled(form("json_schema", json_schema=schema, any_order=True)).matches('[{"a": 1}]')
    compact = compiled(form("json_schema", json_schema=schema, max_whitespace_cnt=0))
    assert compact.matches('[{"a":1}]') and not compact.matches('[{"a": 1}]') and not compact.matches('[{"b":1}]')
    assert Grammar.from_structural_tag(
        {"format": form("json_schema", json_schema=schema)}, extra_properties=True
    ).matches('[{"b": 1}]')


def test_a_bound_keeps_all_its_digits():
    schema = '{"type": "number", "maximum": 0.99999999999999999999}'
    grammar = Grammar.from_structural_tag(f'{{"format": {{"type": "json_schema", "json_schema": {schema}}}}}')
    assert grammar.matches("0.5") and not grammar.matches("1")


# A letter for each token: the stop token, two special ones, an added one, and text.
LETTERS = "$OCXa1"
VOCABULARY = Vocabulary([None, None, None, b"<x>", b"a", b"1"], eos_token_ids=0, token_names={"<o>": 1, "<c>": 2})


@pytest.mark.parametrize(
    ("format_", "pattern"),
    [
        (const("a<o>1<c>"), "aO1C"),
        (form("regex", pattern="[a1]*<o>(a|1<c>){1,2}"), "[a1]*O(a|1C){1,2}"),
        (form("regex", pattern="^(?:a<o>1+|a<c>|a<x>)?$"), "(aO1+|aC|aX)?"),
        (form("sequence", elements=[token("<o>"), token(3), form("exclude_token", exclude_tokens=["a"])]), "OX[X1]"),
        (form("any_tokens", exclude_tokens=[3], max_tokens=2), "[a1]{0,2}"),
        (tag(token("<o>"), form("any_tokens"), token("<x>")), "O[a1]*X"),
        (tag("<o>", form("any_text"), token("<x>")), "O[OCa1]*X"),
        (tag("<o>", form("any_text"), "a<c>"), "O[OXa1]*aC"),
        (form("triggered_tags", triggers=["<o"], tags=[tag("<o>a", ONE, "<c>")]), "([CXa1]|Oa1C)*"),
        (form("triggered_tags", triggers=["a"], tags=[tag("a<o>", ONE, "")]), "([OCX1]|aO1)*"),
        (
            form("token_triggered_tags", trigger_tokens=[3], tags=[tag(token(3), ONE, token(2))], exclude_tokens=["a"]),
            "([OC1]|X1C)*",
        ),
        (form("token_dispatch", rules=[["<o>", ONE], [3, const("a")]], loop=False), "[Ca1]*(O1|Xa)?"),
    ],
)
def test_tokens(format_, pattern):
    matcher = Matcher(compiled(format_), VOCABULARY)
    for text in texts_up_to(5, LETTERS[1:]):
        taken = matcher.count_acceptable([*map(LETTERS.index, text), 0])
        assert (taken > len(text)) == bool(re.fullmatch(pattern, text)), text


@pytest.mark.parametrize(
    ("format_", "message"),
    [
        (form("novel"), "#/format: the format type 'novel' is not supported"),
        (form("json_schema", json_schema={}, style="novel"), "#/format/style: the style 'novel' is not supported"),
        (form("json_schema", json_schema={}, excludes=[""]), "#/format/excludes/0: it cannot be empty"),
        (form("json_schema", json_schema=False), "#/format/json_schema: .*nothing satisfies"),
        (form("any_text", max_tokens=5), "max_tokens is not supported"),
        (tag("a", form("any_text", novel=1), "b"), "#/format/content: the field 'novel' is not supported"),
        (form("any_text", excludes=[""]), "#/format/excludes/0: it cannot be empty"),
        (form("grammar", grammar="a", syntax="peg"), "'peg' is not supported"),
        (form("regex", pattern="("), "#/format/pattern"),
        (form("or", elements=[]), "cannot be empty"),
        (form("sequence", elements=[3]), "#/format/elements/0: it must be an object"),
        (form("repeat", content=ONE, min=2, max=1), "less than min"),
        (form("optional"), "'content' is missing"),
        (form("triggered_tags", triggers=["x"], tags=TAGS), "#/format/tags/0: .*exactly one of the triggers"),
        (form("triggered_tags", triggers=["<", "<a"], tags=TAGS), "this one has 2"),
        (form("dispatch", rules=[["a"]]), "a pattern and a format"),
        (token(1.5), "name or id"),
    ],
)
def test_what_is_refused_is_named(format_, message):
    with pytest.raises(GrammarError, match=message):
        compiled(format_)


@pytest.mark.parametrize("source", ["{", "[]", "{}", '{"type": "text"}', '{"structures": []}', "9" * 5000])
def test_a_malformed_tag(source):
    with pytest.raises(GrammarError, match="structural tag"):
        Grammar.from_structural_tag(source)


def test_every_value_of_a_wrong_type_is_a_grammar_error():
    def spoiled(value):
        yield from (None, 1.5, True, -2, "", "x", [], [[]], {}, {"type": []})
        for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
            for other in spoiled(value[key]):
                yield {**value, key: other} if isinstance(value, dict) else [*value[:key], other, *value[key + 1 :]]

    elements = [
        form("triggered_tags", triggers=["<"], tags=[tag("<", form("any_text", max_chars=1), [">"])], excludes=["a"]),
        form("token_dispatch", rules=[[1, form("repeat", min=0, max=1, content=tag(token(1), ONE, token(2)))]]),
        form("grammar", grammar='root ::= "a"', syntax="ebnf"),
    ]
    refused = 0
    for source in spoiled({"type": "structural_tag", "format": form("sequence", elements=elements)}):
        try:
            Grammar.from_structural_tag(json.dumps(source)).matches("")
        except GrammarError:
            refused += 1
    assert refused > 300


@pytest.mark.parametrize("depth", [200, 5000])
def test_deep_nesting_is_past_a_limit(depth):
    source = '{"type": "optional", "content": ' * depth + json.dumps(ONE) + "}" * depth
    with pytest.raises(LimitExceeded):
        Grammar.from_structural_tag(f'{{"format": {source}}}')


def test_too_many_triggers_are_past_a_limit():
    with pytest.raises(LimitExceeded, match="256 triggers"):
        compiled(form("dispatch", rules=[[f"<{number}>", const("a")] for number in range(257)]))


@pytest.mark.parametrize(
    "elements",
    [[form("exclude_token", exclude_tokens=[n]) for n in range(65)], [form("grammar", grammar="root ::= !<o>")] * 65],
)
def test_too_many_negations_are_past_a_limit(elements):
    with pytest.raises(LimitExceeded, match="64 negations"):
        Matcher(compiled(form("sequence", elements=elements)), VOCABULARY)


@pytest.mark.parametrize(
    "many",
    [
        form("sequence", elements=[form("json_schema", json_schema={"type": "null"})] * 100),
        form("json_schema", json_schema={"anyOf": [{"pattern": f"{n}", "not": {"pattern": "x"}} for n in range(100)]}),
    ],
)
def test_a_deadline_covers_all_the_parts_and_all_the_questions_in_one(monkeypatch, many):
    with monkeypatch.context() as patch:
        clock = itertools.count(step=0.2).__next__
        patch.setattr(limits, "time", SimpleNamespace(thread_time=clock, monotonic=clock))
        assert compiled(ONE).matches("1")
        with pytest.raises(LimitExceeded, match=r"compile_seconds \(10\), which gives a source of this size 10.\d"):
            compiled(many)
    assert not compiled(many).matches("?")


def test_a_lark_source_reads_no_file(tmp_path, monkeypatch):
    (tmp_path / "private.lark").write_text('WORD: "a"')
    monkeypatch.chdir(tmp_path)
    for name in "private", ".private":
        with pytest.raises(GrammarError):
            compiled(form("grammar", grammar=f"start: WORD\n%import {name}.WORD", syntax="lark"))


def test_free_text_takes_the_special_tokens_that_are_no_part_of_a_marker():
    """As in gpt-oss's tag for a built-in tool, whose text has to hold <|message|>."""
    names = ["<|call|>", "<|message|>", "<|start|>", "<|end|>", "<|channel|>"]
    vocabulary = Vocabulary(
        [None] * 5 + [b"a", b"to="], eos_token_ids=0, token_names={name: each for each, name in enumerate(names)}
    )
    content = form("any_text", excludes=["<|start|>", "chan"])
    matcher = Matcher(
        compiled(form("tag", begin="to=", content=content, end=["<|end|>", ""])), vocabulary, max_tokens=9
    )
    matcher.accept_tokens([6, 5, 1])
    assert matcher.allowed_tokens() == [0, 1, 3, 5, 6]
    matcher.accept_token(3)
    assert matcher.allowed_tokens() == [0]
    assert Matcher(compiled(form("any_text")), vocabulary, eos_token_ids=[0, 2]).allowed_tokens() == list(range(7))
    assert Matcher(Grammar.text_until("<|end|>"), vocabulary).allowed_tokens() == [3, 5, 6]


def test_the_older_form_may_ask_for_a_call():
    structure = {"begin": "<f>", "schema": {"const": 1}, "end": "."}
    grammar = Grammar.from_structural_tag({"structures": [structure], "triggers": ["<f"], "at_least_one": True})
    assert grammar.matches("<f>1. and <f>1.") and not grammar.matches("no call") and not grammar.matches("so <f>1.")


def test_free_text_may_hold_a_special_token_that_only_begins_a_trigger():
    grammar = compiled(form("triggered_tags", triggers=["<o>a<c>"], tags=[tag("<o>a<c>", ONE, "")]))
    matcher = Matcher(grammar, VOCABULARY)
    for text in texts_up_to(5, "OCa1"):
        taken = matcher.count_acceptable([*map(LETTERS.index, text), 0])
        assert (taken > len(text)) == bool(re.fullmatch("([Oa1]|OaC1)*", text)), text


SUM = tag("<sum>", form("json_schema", json_schema={"type": "integer"}), "</sum>")


@pytest.mark.parametrize(
    ("format_", "pieces"),
    [
        (form("triggered_tags", triggers=["<sum"], tags=[SUM]), ["<", "s", "um>", "1", "much", "</sum>"]),
        (tag("", form("any_text"), "</a>"), ["<", "/", "a", ">", "</a>"]),
        (form("any_text", excludes=["aab", "ba"]), ["a", "b", "c"]),
        (form("any_text", excludes=[">a", "b<"]), ["a", "b"]),
        (form("any_text", excludes=["<o>a<c>"]), ["a", "<c>"]),
        (form("any_text", excludes=["a" * 99]), ["a" * 33, "b"]),
    ],
)
def test_a_special_token_inside_a_marker_does_not_get_round_it(format_, pieces):
    """The servers and `Generator` keep special tokens, and a client may drop them. Either way it must be a sentence."""
    names, grammar = ["<o>", "<c>"], compiled(format_)
    tokens = [None, None, None, *map(str.encode, pieces)]
    matcher = Matcher(grammar, Vocabulary(tokens, eos_token_ids=0, token_names={"<o>": 1, "<c>": 2}))
    accepted = 0
    for length in range(7 if len(pieces) < 6 else 6):
        for ids in itertools.product([1, *range(3, len(tokens))], repeat=length):
            is_accepted = matcher.count_acceptable([*ids, 0]) > length
            dropped, kept = ("".join([["", *each, *pieces][x] for x in ids]) for each in (["", ""], names))
            if is_accepted or (1 not in ids and "<c>" not in dropped):
                assert grammar.matches(dropped) == grammar.matches(kept) == is_accepted, ids
            accepted += is_accepted
    assert accepted > 9


def test_a_special_token_may_follow_the_start_of_a_marker():
    vocabulary = Vocabulary([None, None, b"\n", b"a"], eos_token_ids=0, token_names={"<o>": 1})
    matcher = Matcher(compiled(form("any_text", excludes=["\n</a>", "</b>\n"])), vocabulary)
    assert [matcher.count_acceptable(ids) for ids in ([1, 2, 0], [2, 1, 3, 0])] == [3, 4]
