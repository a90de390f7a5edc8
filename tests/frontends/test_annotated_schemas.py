"""`Annotated[str, grammar]` in a type's JSON Schema, in Pydantic's validation, and in prompts."""

import enum
import json
import re
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import Path
from random import Random
from typing import Annotated, Any, Literal

import jsonschema
import pydantic
import pytest
from pydantic import Field, TypeAdapter, ValidationError
from random_grammars import random_alphabet, random_pattern, seeds
from reference import texts_up_to
from typing_extensions import TypeAliasType, TypedDict

from cfgdecode import Grammar, GrammarError, Tools
from cfgdecode.chat.prompt_additions import description_for
from cfgdecode.formats.tools import shown_definitions

pytestmark = pytest.mark.masks

KEYWORD = "x-cfgdecode-grammar"
SQL, CODE = Grammar.builtin("sqlite"), Grammar.from_regex("[A-Z]{2}")
QUOTE = Grammar.substring("The meeting moved to 14 March. " * 50)


def schema_of(kind):
    return json.loads(json.dumps(TypeAdapter(kind).json_schema()))


@pytest.mark.parametrize(
    ("grammar", "keywords"),
    [
        (Grammar.from_choices(["b", "a", "b"]), {"enum": ["b", "a"]}),
        (Grammar.literal("a") | Grammar.from_regex("bc|de").named("n"), {"enum": ["a", "bc", "de"]}),
        (Grammar.from_type(Literal["yes", "no"]), {"enum": ["yes", "no"]}),
        (Grammar.from_regex("[a-z]+|x.y"), {"pattern": r"^(?:[a-z]+|x[^\n]y)$"}),
        (Grammar.from_regex(r"(?a)^\d{2,}\.\w$"), {"pattern": r"^[0-9]{2,}\.[0-9A-Z_a-z]$"}),
        (Grammar.from_regex(re.compile("a . # note", re.I | re.S | re.X)), {"pattern": r"^[Aa][\s\S]$"}),
        (Grammar.from_gbnf('root ::= "#" [0-9a-f]{6}'), {"pattern": "^#[0-9a-f]{6}$"}),
        ("(" + CODE.repeat(at_most=2) + ")", {"pattern": r"^\((?:[A-Z]{2}){0,2}\)$"}),
        # To Python these match the digits of every script, and many servers have no lookarounds.
        (Grammar.from_regex(r"\d+"), {KEYWORD: {"version": 1, "kind": "regex", "source": r"\d+"}}),
        (Grammar.from_regex("(?!a)."), {KEYWORD: {"version": 1, "kind": "regex", "source": "(?!a)."}}),
        (SQL, {KEYWORD: {"version": 1, "kind": "builtin", "name": "sqlite"}}),
    ],
)
def test_the_keywords_of_a_grammar(grammar, keywords):
    assert schema_of(Annotated[str, grammar]) == {"type": "string", **keywords}


def random_cases():
    """Each is a pattern, the schema of its field, and some texts."""
    for seed in seeds(150):
        chance = Random(seed)
        alphabet = random_alphabet(chance)
        pattern = re.compile(
            random_pattern(chance, alphabet, looks=seed % 4 == 0), chance.choice([0, re.A, re.A | re.S])
        )
        texts = list(texts_up_to(3, alphabet + "A\n"))
        if any(map(pattern.fullmatch, texts)):
            yield pattern, schema_of(Annotated[str, Grammar.from_regex(pattern)]), texts
    odd = "^$\\.*+?()[]{}|/-&~:# \t\r\0\x7f\x85\u2028\ufeffé😀\U000e0001"
    for pattern in (
        re.escape(odd) + "?",
        f"[{re.escape(odd)}]",
        f"[^{re.escape(odd)}]",
        r"\s",
        "(?i)k",
        r"[\x80-\ud900]",
    ):
        texts = [odd, odd[:-1], *odd, "a", "K", "\u212a", "\x1c", "\ud7ff", "\ue000", ""]
        yield re.compile(pattern), schema_of(Annotated[str, Grammar.from_regex(pattern)]), texts


def test_the_schema_has_the_language_of_re():
    cases = list(random_cases())
    assert sum("pattern" in schema for _, schema, _ in cases) > len(cases) // 3
    for pattern, schema, texts in cases:
        ours, theirs = Grammar.from_json_schema(schema), jsonschema.Draft202012Validator(schema)
        for text in texts:
            expected = bool(pattern.fullmatch(text))
            assert ours.matches(json.dumps(text, ensure_ascii=False)) == expected, (pattern, text)
            # jsonschema reads patterns with Python's `re`, whose `$` also matches before a final line feed.
            if KEYWORD not in schema and not text.endswith("\n"):
                assert theirs.is_valid(text) == expected, (pattern, text)


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_a_pattern_means_the_same_to_javascript():
    cases = [(pattern, schema["pattern"], texts) for pattern, schema, texts in random_cases() if "pattern" in schema]
    script = """const cases = JSON.parse(require("fs").readFileSync(0));
    console.log(JSON.stringify(cases.map(([p, texts]) => texts.map(text => new RegExp(p, "u").test(text)))))"""
    output = subprocess.check_output(["node", "-e", script], input=json.dumps([each[1:] for each in cases]).encode())
    assert json.loads(output) == [[bool(pattern.fullmatch(text)) for text in texts] for pattern, _, texts in cases]


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        (Annotated[str | None, CODE], [None, "AB"], ["ABC", 1]),
        (Annotated[str, CODE] | None, [None, "AB"], ["xAB"]),
        (list[Annotated[str, CODE]], [["AB"]], [["AB", "a"]]),
        (dict[Annotated[str, CODE], int], [{"AB": 1}], [{"a": 1}, {"AB": "a"}]),
        (dict[Annotated[str, CODE, Field(description="A code.")], int], [{"AB": 1}], [{"a": 1}]),
        (dict[Annotated[str, Grammar.from_choices(["a", "b"])], int], [{"a": 1}], [{"c": 1}]),
        (Annotated[str, Field(pattern="^A"), CODE], ["AB"], ["BA", "ABC"]),
        (Annotated[str, CODE, Field(pattern="^A")], ["AB"], ["BA", "ABC"]),
        (Annotated[str | None, Grammar.from_regex("a+"), Field(max_length=2)], ["aa", None], ["aaa", "b"]),
        (Annotated[str, Grammar.from_choices(["AB", "a"]), Grammar.from_choices(["AB", "b"])], ["AB"], ["a", "b"]),
        (Annotated[Literal["AB", "a"], CODE], ["AB"], ["a", "CD"]),
        (Annotated[str | int, CODE], ["AB", 1], ["a"]),
        (Annotated[TypeAliasType("Text", str | None), CODE], ["AB", None], ["a"]),
        (Annotated[enum.Enum("Kind", {"good": "AB", "bad": "a"}, type=str), CODE], ["AB"], ["a"]),
    ],
)
def test_jsonschema_pydantic_and_our_reader_agree(kind, good, bad):
    schema, adapter = schema_of(kind), TypeAdapter(kind)
    jsonschema.Draft202012Validator.check_schema(schema)
    grammar = Grammar.from_json_schema(schema, extra_properties=True)
    for value in good:
        assert adapter.validate_python(value) == value
        assert jsonschema.Draft202012Validator(schema).is_valid(value) and grammar.matches(json.dumps(value))
    for value in bad:
        assert not jsonschema.Draft202012Validator(schema).is_valid(value) and not grammar.matches(json.dumps(value))
        with pytest.raises(ValidationError):
            adapter.validate_python(value)


class Record(TypedDict):
    a: str


@pytest.mark.parametrize(
    "kind",
    [
        *(Sequence[str], Iterable[str], str | list[str], list[str] | None, Record, TypeAliasType("Texts", list[str])),
        *(bytes, pydantic.SecretBytes, str | bytes, Any, int | float, Literal[1], date, pydantic.Json[str]),
        Annotated[list[str], pydantic.AfterValidator(sorted)],
        Annotated[str, pydantic.PlainValidator(str)],
        Annotated[str, pydantic.BeforeValidator("".join, json_schema_input_type=list[str])],
    ],
    ids=lambda kind: repr(kind)[:50],
)
def test_a_type_that_is_not_known_to_be_a_string_is_refused_when_the_model_is_defined(kind):
    with pytest.raises(GrammarError, match="only a str"):
        pydantic.create_model("Model", field=Annotated[kind, CODE])


@pytest.mark.parametrize(
    ("kind", "form"), [(Path, Path), (Annotated[str, pydantic.AfterValidator(str.split)], str.encode)]
)
def test_a_string_that_is_given_in_another_form_is_checked(kind, form):
    adapter = TypeAdapter(Annotated[kind, CODE])
    assert adapter.validate_python(form("AB")) == adapter.validate_python("AB")
    with pytest.raises(ValidationError, match="follow its grammar"):
        adapter.validate_python(form("nope"))


def test_a_union_that_is_written_as_a_list_of_types_keeps_it():
    schema = TypeAdapter(Annotated[str | int, CODE]).json_schema(union_format="primitive_type_array")
    assert [jsonschema.Draft202012Validator(schema).is_valid(each) for each in ("AB", 1, "a")] == [True, True, False]


class Lookup(pydantic.BaseModel):
    queries: list[Annotated[str, SQL]]
    when: Annotated[str | None, QUOTE] = Field(None, description="As the text has it.")


@pytest.mark.parametrize(
    ("query", "fault"), [("SELECT a\nFROM ;", "it goes wrong at line 2, column 6"), ("SELECT a FROM", "it is cut off")]
)
def test_validation_gives_the_field_and_the_place(query, fault):
    with pytest.raises(ValidationError) as caught:
        Lookup.model_validate_json(json.dumps({"queries": ["SELECT 1;", query]}))
    (error,) = caught.value.errors()
    assert (error["type"], error["loc"]) == ("grammar_mismatch", ("queries", 1))
    assert error["msg"] == f"String should follow its grammar, but {fault}"


def test_validation_checks_the_string_that_is_read():
    assert TypeAdapter(Annotated[str, pydantic.AfterValidator(str.lower), CODE]).validate_python("AB") == "ab"
    secret = TypeAdapter(Annotated[pydantic.SecretStr, CODE], config={"hide_input_in_errors": True})
    for given in "hunter2", b"hunter2", pydantic.SecretStr("hunter2"):
        with pytest.raises(ValidationError, match="follow its grammar") as caught:
            secret.validate_python(given)
        assert "hunter2" not in str(caught.value)


def test_a_model_still_dumps_and_copies():
    lookup = Lookup(queries=["SELECT 1;"], when="14 March")
    assert Lookup.model_validate_json(lookup.model_copy(deep=True).model_dump_json(warnings="error")) == lookup


@pytest.mark.parametrize(
    ("grammar", "problem"),
    [
        (Grammar.from_lark('start: "a"', parser="lalr"), '/parser: .*parser="lalr"'),
        (Grammar.builtin("python"), ": the bundled grammar 'python' cannot stand in a JSON string"),
        ("a" + Grammar.token("<x>"), ": .*names a token"),
    ],
)
def test_what_no_string_can_hold_is_refused_by_the_reader_and_does_not_vanish(grammar, problem):
    with pytest.raises(GrammarError, match=f"^schema at #/items/{KEYWORD}{problem}"):
        Grammar.from_json_schema(schema_of(list[Annotated[str, grammar]]))


def test_a_structural_tag_enforces_it_or_refuses():
    content = {"type": "json_schema", "json_schema": Lookup.model_json_schema()}
    grammar = Grammar.from_structural_tag(json.dumps({"format": content}))
    assert grammar.matches('{"queries": ["SELECT 1;"], "when": "14 March"}')
    assert not grammar.matches('{"queries": ["SELECT;"]}') and not grammar.matches('{"queries": [], "when": "15"}')
    with pytest.raises(GrammarError, match="cannot be kept from holding a marker"):
        Grammar.from_structural_tag({"format": {**content, "excludes": ["</call>"]}})


def look_up(query: Annotated[str, SQL], when: Annotated[str, QUOTE], code: Annotated[str, CODE]):
    """Looks it up."""


def test_the_definitions_of_tools_carry_it_and_a_prompt_does_not():
    tools = Tools(json.loads(json.dumps(Tools([look_up]).definitions)))
    good = {"query": "SELECT 1;", "when": "14 March", "code": "AB"}
    for change in {}, {"query": "SELECT;"}, {"when": "15 March"}, {"code": "a"}:
        call = json.dumps({"name": "look_up", "arguments": good | change})
        assert tools.matches(f"<tool_call>{call}</tool_call>") == (not change)
    for each in tools, Tools([look_up]):
        assert shown_definitions(each)[0]["function"]["parameters"]["properties"] == {
            "query": {"type": "string"},
            "when": {"type": "string"},
            "code": {"type": "string", "pattern": "^[A-Z]{2}$"},
        }


def test_a_description_holds_no_source():
    def told(grammar):
        return description_for([{"role": "user", "content": "?"}], grammar, lambda chat, **variables: "")

    expected = """Answer in JSON, with these keys:
- queries (list of string)
- when (string or null, optional): As the text has it."""
    assert told(Grammar.from_type(Lookup)) == told(Grammar.from_json_schema(Lookup.model_json_schema())) == expected
    long = Grammar.from_regex("|".join(f"{number}[a-z]" for number in range(100)))
    assert told(Grammar.from_type(Annotated[str, long])) == "Answer in JSON (string)."
