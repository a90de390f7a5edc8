"""`Annotated[str, grammar]`. Lark and the json module are the judges."""

import json
import pickle
from random import Random
from typing import Annotated, Literal

import lark
import pydantic
import pytest
from grammar_data import grammar_from_data, grammar_to_data
from random_grammars import random_tokens, seeds
from reference import texts_up_to
from typing_extensions import TypeAliasType

from cfgdecode import BudgetTooSmall, Grammar, GrammarError, Matcher, Tools, Vocabulary

pytestmark = pytest.mark.masks

SOURCE = r"""
    start: item ("\n" item)*
    item: WORD WORD? | "(" start ")" | STRING
    WORD: /[aé😀]+/
    STRING: /"(\\.|a)*?"/
    %ignore " "
"""
ALPHABET = 'aé😀"\\\n() '
LINES = Grammar.from_lark(SOURCE)
PARSER = lark.Lark(SOURCE)


def is_parsed(text):
    try:
        return bool(PARSER.parse(text))
    except lark.LarkError:
        return False


def test_every_short_value_in_every_spelling():
    grammar = Grammar.from_type(Annotated[str, LINES])
    for text in texts_up_to(4, ALPHABET):
        units = text.encode("utf-16-be").hex(" ", 2).upper().split()
        spellings = json.dumps(text), json.dumps(text, ensure_ascii=False), '"' + "\\u".join(["", *units]) + '"'
        assert set(map(grammar.matches, spellings)) == {is_parsed(text)}, text
    assert not grammar.matches('"a\na"')


@pytest.mark.parametrize("seed", seeds(30))
def test_a_random_walk_within_a_budget_gives_values_that_lark_parses(seed):
    chance = Random(seed)
    tokens = [*(bytes([byte]) for byte in range(256)), *random_tokens(chance, ALPHABET + 'nu0[,]{}:"')]
    vocabulary = Vocabulary(tokens, eos_token_ids=len(tokens) - 1)
    grammar, budget = Grammar.from_type(dict[str, list[Annotated[str, LINES]]]), chance.randint(14, 60)
    matcher, text = Matcher(grammar, vocabulary, max_tokens=budget), b'{"k":["'
    matcher.accept_tokens(list(text))
    for _ in range(budget - len(text)):
        if matcher.can_end:
            break
        matcher.accept_token(token := chance.choice(matcher.allowed_tokens()))
        text += tokens[token]
    assert all(is_parsed(value) for values in json.loads(text).values() for value in values)


def test_bare_choices_are_narrowed_too():
    grammar = Grammar.from_type(Annotated[Literal["a", "("], LINES])
    assert [grammar.matches(text) for text in "a("] == [True, False]


@pytest.mark.parametrize("seed", seeds(20))
def test_a_set_never_runs_into_a_repeat(seed):
    chance, kind = Random(seed), Annotated[str, Grammar.from_lark('start: "a" x?\nx: "\\n" | "a"')]
    vocabulary = Vocabulary([*(bytes([byte]) for byte in range(256)), None], eos_token_ids=256)
    grammar = Grammar.from_type(Annotated[set[kind], pydantic.Field(min_length=seed % 4)], whitespace="compact")
    matcher, text = Matcher(grammar, vocabulary, max_tokens=50), b""
    while not matcher.can_end:
        allowed = matcher.allowed_tokens()
        matcher.accept_token(token := chance.choice([each for each in allowed if each != ord("]")] or allowed))
        text += bytes([token])
    values = json.loads(text)
    assert len(set(values) & {"a", "aa", "a\n"}) == len(values) >= seed % 4


def test_a_budget_counts_the_escapes():
    grammar = Grammar.from_type(Annotated[str, Grammar.from_lark('start: "\\n" start? "\\""')])
    vocabulary = Vocabulary([*(bytes([byte]) for byte in range(256)), None], eos_token_ids=256)
    with pytest.raises(BudgetTooSmall) as caught:
        Matcher(grammar, vocabulary, max_tokens=5)
    assert Matcher(grammar, vocabulary, max_tokens=caught.value.needed).count_acceptable(list(rb'"\n\""')) == 6


QUOTE = Grammar.substring('say "a b" now')
Alias = Annotated[str, LINES]
Named = TypeAliasType("Named", Alias)
Plain = TypeAliasType("Plain", str)


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        (Annotated[str, QUOTE], '"a b', "a  b"),
        (Annotated[str, QUOTE, pydantic.Field(max_length=3)], "a b", 'say "'),
        (Annotated[str, pydantic.Field(pattern="^s"), QUOTE], "say", "now"),
        (Annotated[str, QUOTE, Grammar.from_regex("[a-z]+")], "now", "a b"),
        (set[Annotated[str, QUOTE]], ["say", "now"], ["say", "say"]),
        (dict[Annotated[str, QUOTE], int], {"a b": 1}, {"b a": 1}),
        (Annotated[str | None, LINES], None, "("),
        (tuple[Named, Named], ["a", "a"], ["(", "a"]),
        (tuple[Named, Named | None], ["a", None], ["a", "("]),
        (tuple[Plain, Annotated[Plain, LINES], Plain], ["(", "a", "("], ["a", "(", "a"]),
        (list[Annotated[Literal["a", "(", None], LINES]], ["a", None], ["("]),
        (Annotated[str, LINES, pydantic.BeforeValidator(str)], "a", "("),
        (Annotated[str, LINES] | int, "(a)", "("),
        (Annotated[str, LINES] | Literal["?"], "?", "!"),
        (list[Annotated[Literal["a", "("], LINES]], ["a"], ["("]),
        (Annotated[str, pydantic.AfterValidator(str.strip), LINES], "a", "("),
        (Annotated[str, LINES, pydantic.AfterValidator(str.strip)], "a", "("),
        (Annotated[pydantic.SecretStr, LINES], "a", "("),
        (Annotated[str, QUOTE | "unknown"], "unknown", "known"),
        (Annotated[str, Grammar.text_until("</a>")], "\n</a>", "</a></a>"),
        (Annotated[str, Grammar.from_gbnf('root ::= ("<" root ">"){0,5}')], "<<>>" * 5, "<>" * 6),
        (Annotated[str, Grammar.from_type(list[Alias])], json.dumps(['"a"']), json.dumps(['"a'])),
        (
            Annotated[str, Grammar.from_type(pydantic.create_model("P", a=(int, 0), b=(int, 0)))],
            '{"b":1,"a":2}',
            '{"a"}',
        ),
    ],
    ids=lambda value: json.dumps(value, default=lambda _: ""),
)
def test_where_it_can_stand(kind, good, bad):
    grammar = pickle.loads(pickle.dumps(Grammar.from_type(kind)))
    assert grammar.matches(json.dumps(good))
    assert not grammar.matches(json.dumps(bad))
    adapter = pydantic.TypeAdapter(kind)
    adapter.validate_json(json.dumps(good))
    if bad != ["say", "say"]:  # Pydantic drops the repeats of a set.
        with pytest.raises(pydantic.ValidationError):
            adapter.validate_json(json.dumps(bad))
    from_schema = Grammar.from_json_schema(json.dumps(adapter.json_schema()), extra_properties=True)
    for other in from_schema, grammar_from_data(grammar_to_data(grammar)):
        assert other.matches(json.dumps(good)) and not other.matches(json.dumps(bad))


@pytest.mark.parametrize(
    ("kind", "problem"),
    [
        (Annotated[str, Grammar.from_lark('start: "a"', parser="lalr")], 'parser="lalr"'),
        (Annotated[str, "a" + Grammar.token("<x>")], "names a token"),
        (Annotated[str, Grammar.from_gbnf("root ::= <[1]>")], "names a token"),
        (Annotated[str, Grammar.text_until(Grammar.token(1))], "names a token"),
        (Annotated[str, Grammar.from_type(set[str])], "must not repeat"),
        (pydantic.SkipValidation[Alias], "under SkipValidation"),
        (Annotated[list[Named], pydantic.PlainValidator(list)], "a plain validator"),
        (tuple[Named, Annotated[Named, pydantic.PlainValidator(str)]], "a plain validator"),
        (Annotated[Alias, pydantic.WrapValidator(lambda x, _: x, json_schema_input_type=str)], "json_schema_input"),
        (Annotated[int, QUOTE], "only a str"),
        (Annotated[list[str], QUOTE], "only a str"),
        (Annotated[str, LINES, pydantic.Field(max_length=3)], "all that limits its string"),
        (Annotated[str, LINES, QUOTE], "all that limits its string"),
        (dict[Alias, int], "no key"),
        (Annotated[set[Annotated[str, QUOTE.optional()]], pydantic.Field(min_length=99)], "nothing satisfies"),
        (list[QUOTE], r"write Annotated\[str, grammar\]"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_enforced_is_refused(kind, problem):
    with pytest.raises(GrammarError, match=problem):
        Grammar.from_type(kind)


def test_a_tools_argument_can_be_sql():
    def run(query: Annotated[str, Grammar.builtin("sqlite")]):
        """Runs it."""

    tools, call = Tools([run]), '<tool_call>{"name": "run", "arguments": {"query": "%s"}}</tool_call>'
    assert tools.matches(call % r"SELECT \"a\"\nFROM t;")
    assert not tools.matches(call % "SELECT FROM;")
    assert tools.parse(call % r"SELECT\t1;").calls[0].arguments == {"query": "SELECT\t1;"}


def test_a_models_plain_validator_is_refused_too():
    class Job(pydantic.BaseModel):
        text: Alias
        _read = pydantic.field_validator("text", mode="plain", json_schema_input_type=str)(lambda value: value)

    with pytest.raises(GrammarError, match="a plain validator"):
        Grammar.from_type(Job)


def test_a_field_can_still_hold_a_grammar():
    class Job(pydantic.BaseModel, arbitrary_types_allowed=True):
        text: Alias
        grammar: Grammar

    assert Job(text="a", grammar=LINES).grammar is LINES
