"""A grammar as JSON data. What is read back has the same sentences, and faulty data is refused at its place."""

import collections
import datetime as dt
import json
import pickle
import re
import sys
from decimal import Decimal
from pathlib import Path
from random import Random
from typing import Annotated, Any, Literal

import lark
import pydantic
import pytest
from grammar_data import grammar_from_data, grammar_to_data
from lark.indenter import PythonIndenter
from pydantic import Field
from random_grammars import random_alphabet, random_lalr, seeds
from random_schemas import random_sentence
from reference import texts_up_to

from cfgdecode import CfgdecodeError, Grammar, GrammarError, LimitExceeded, Reasoning, Tools, get_limits, set_limits
from cfgdecode.frontends.provenance.recipes import BadData
from cfgdecode.grammar import as_text
from cfgdecode.serialization.kinds import KINDS

pytestmark = pytest.mark.masks

KEYWORD = "x-cfgdecode-grammar"
HERE = Path(__file__).parent
# Users have stored data like this. Add cases for new kinds and fields, but never change or remove one.
VERSION_1 = json.loads((HERE / "version_1.json").read_text("utf-8"))


def read_back(grammar):
    data = grammar_to_data(pickle.loads(pickle.dumps(grammar)))
    assert data == grammar_to_data(grammar)
    copy = grammar_from_data(json.loads(json.dumps(data, sort_keys=True)))
    assert grammar_to_data(copy).keys() == data.keys()
    return copy


def assert_same_sentences(grammar, copy, count=15):
    chance = Random(0)
    for one, other in (grammar, copy), (copy, grammar):
        for _ in range(count):
            text = random_sentence(as_text(one), chance)
            place = chance.randrange(len(text) + 1)
            changed = text[:place] + chance.choice(["", "a", "0", " "]) + text[place + 1 :]
            assert other.matches(text) and one.matches(changed) == other.matches(changed), (text, changed)


def is_lalr(case):
    return case["data"].get("parser") == "lalr"


def test_lalr_is_written_as_in_version_1_and_refused_where_it_is_read():
    (stored,) = [case["data"] for case in VERSION_1 if is_lalr(case)]
    written = grammar_to_data(Grammar.from_lark(LINES, parser="lalr", postlex=PythonIndenter()))
    assert written["indenter"].keys() == stored["indenter"].keys()
    for data in stored, written:
        with pytest.raises(GrammarError, match=f'#/{KEYWORD}/parser: .*parser="lalr"'):
            Grammar.from_json_schema({KEYWORD: data})


@pytest.mark.parametrize(
    "case", [case for case in VERSION_1 if not is_lalr(case)], ids=lambda case: case["data"]["kind"]
)
def test_version_1_is_still_read(case):
    grammar = grammar_from_data(case["data"])
    for each in grammar, read_back(grammar):
        assert all(map(each.matches, case["accept"])) and not any(map(each.matches, case["reject"]))


def test_the_sample_and_the_manual_have_every_kind_and_field():
    entries = [entry for case in VERSION_1 for entry in (case["data"], *case["data"].get("parts", ()))]
    page = (HERE.parents[1] / "docs" / "grammar-data.md").read_text("utf-8")
    for kind, fields in KINDS.items():
        assert {name for entry in entries if entry["kind"] == kind for name in entry} >= fields.keys(), kind
        (row,) = re.findall(rf"(?m)^\| `{kind}` \|.*", page.partition("### Parts")[0])
        assert all(f"`{name}`" in (page if kind == "lark" else row) for name in fields), kind


def ping(host: Annotated[str, Grammar.from_regex("[a-z]+")], times: int = 1):
    """Pings it."""


WORD = Grammar.from_regex(re.compile("[a-c]+ # letters", re.I | re.X))
LINES = "start: (NAME _NEWLINE [_INDENT start _DEDENT])+\nNAME: /[ab]/\n_NEWLINE: /\\n */\n%declare _INDENT _DEDENT"
CUSTOM = {
    "type": "custom",
    "name": "c",
    "format": {"type": "grammar", "syntax": "regex", "definition": r"[[:digit:]]\b"},
}
GRAMMARS = {
    "regex": lambda: WORD,
    "choices": lambda: Grammar.from_choices(iter(["a", "", "é\n"])),
    "substring": lambda: Grammar.substring("one two, three", unit="char"),
    "builtin": lambda: Grammar.builtin("policy"),
    "gbnf": lambda: Grammar.from_gbnf('a ::= "(" a* ")" | <x>', start="a"),
    "lark": lambda: Grammar.from_lark(
        'a: /[a-c]+/ "c"\nb: NUMBER\n%import common.NUMBER',
        start=["a", "b"],
        lexer="dynamic_complete",
        g_regex_flags=re.I,
    ),
    "compact": lambda: Grammar.from_lark('start: /a+/ /a/ "b"\n%ignore " "', whitespace="compact"),
    "llguidance": lambda: Grammar.from_lark('start: /a|ab/ %json {"type": "null"}', dialect="llguidance"),
    "declared": lambda: Grammar.from_lark(
        "start: A B C D\n%declare A B C D E", declared={"A": WORD, "B": "-", "C": {"enum": [1]}, "D": bool, "E": "x"}
    ),
    "schema": lambda: Grammar.from_json_schema(
        collections.OrderedDict(properties={"b": {"$ref": "urn:a"}, "a": {}}, required=("b",), maxProperties=0),
        documents={"urn:a": {"const": Decimal("0.1234567890123456789012")}},
        whitespace="compact",
        key_order="declared",
        ignore=iter(["maxProperties"]),
    ),
    "tag": lambda: Grammar.from_structural_tag(
        {"format": {"type": "tag", "begin": "<a>", "content": {"type": "any_text"}, "end": "</a>"}}
    ),
    "blocks": lambda: (
        (WORD.named("w") | "-" | int).repeat(at_least=1, at_most=3)
        + Grammar.text_until("!", max_chars=3).optional()
        + Grammar.text_until(Grammar.token(7))
        + Grammar.token("<x>")
    ),
    "reasoning": lambda: Reasoning(list[int], max_chars=5),
    "tools": lambda: Reasoning(Tools([ping, {"name": "f"}, CUSTOM], required=False, parallel=True)),
    "one call": lambda: Tools([ping], whitespace="compact", begin="", end="", arguments_key="parameters"),
}


@pytest.mark.parametrize("name", GRAMMARS)
def test_each_kind_of_grammar_is_read_back(name):
    grammar = GRAMMARS[name]()
    assert_same_sentences(grammar, read_back(grammar))


class Tree(pydantic.BaseModel, json_schema_extra={"x-made-by": lambda: 0}):
    z: Annotated[str, Grammar.builtin("arithmetic")] = Field(alias="$ref")
    children: list["Tree"] = []


NOON = dt.datetime(2024, 2, 29, 12, tzinfo=dt.timezone.utc)
TYPES = [
    *(Any, Literal["a", "b"], Tree, set[int], dict[int, bool], dt.date, dt.time, dt.timedelta, complex, Decimal),
    *(pydantic.AnyUrl, pydantic.HttpUrl, pydantic.UUID4, pydantic.IPvAnyInterface, pydantic.ByteSize),
    Annotated[dt.datetime, Field(ge=NOON)],
    Annotated[Decimal, Field(max_digits=5, decimal_places=2)],
    Annotated[Decimal, Field(multiple_of=Decimal("0.05"), gt=0, lt=30)],
    dict[Annotated[int, Field(multiple_of=700)], None],
    Annotated[bytes, Field(min_length=2, max_length=3)],
    Annotated[str, pydantic.StringConstraints(pattern=r"(?i)\ba\w.$", strip_whitespace=True)],
    Annotated[str, pydantic.WithJsonSchema({"type": "string", "format": "email"})],
    Annotated[Any, pydantic.WithJsonSchema({"note": "anything"})],
]


@pytest.mark.parametrize("kind", TYPES, ids=lambda kind: repr(kind)[:50])
def test_a_python_type_is_read_back(kind):
    grammar = Grammar.from_type(kind)
    assert_same_sentences(grammar, read_back(grammar))


def test_the_limits_inside_an_address_are_kept():
    email = Grammar.from_type(Annotated[str, pydantic.WithJsonSchema({"type": "string", "format": "email"})])
    addresses = [f"{'a' * x}@{'b' * y}.{top}" for x in (64, 65) for y in (63, 64) for top in ("org", "test", "attest")]
    verdicts = [read_back(email).matches(json.dumps(each)) for each in addresses]
    assert verdicts == [email.matches(json.dumps(each)) for each in addresses] and verdicts.count(True) == 2
    url = read_back(Grammar.from_type(pydantic.AnyUrl))
    assert url.matches('"files://a"') and not url.matches('"file://a"')


def test_imported_files_travel_and_none_is_read(tmp_path, monkeypatch):
    files = {
        "main.lark": "start: a b INT\n%import .sub.one.a\n%import two.b\n%import common.INT",
        "sub/one.lark": "a: X\n%import .words.X",
        "sub/words.lark": 'X: "x"',
        "lib/two.lark": "b: X\n%import .words.X",
        "lib/words.lark": 'X: "y"',
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    grammar = Grammar.from_file(tmp_path / "main.lark", import_paths=[_only_two(tmp_path)])
    (tmp_path / "sub/words.lark").write_text('X: "z"')
    data = grammar_to_data(grammar)
    assert str(tmp_path) not in json.dumps(data)
    assert grammar_from_data(data).matches("xy1")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys.modules["__main__"], "__file__", str(tmp_path / "script.py"), raising=False)
    with pytest.raises(GrammarError, match=f"#/{KEYWORD}: cannot import sub.one.lark"):
        Grammar.from_json_schema({KEYWORD: data | {"imports": {}}})


def _only_two(folder):
    def load(base, file):
        if file != "two.lark":
            raise OSError(file)
        return str(folder / "lib" / file), (folder / "lib" / file).read_text()

    return load


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("options", [{}, {"lexer": "basic"}, {"lexer": "basic", "priority": "invert"}], ids=str)
def test_a_random_lark_object_is_read_back(options):
    compared = 0
    for chance in map(Random, seeds(60)):
        alphabet = random_alphabet(chance)
        try:
            grammar = Grammar.from_lark(lark.Lark(random_lalr(chance, alphabet, False), **options))
        except (lark.LarkError, CfgdecodeError):
            continue
        copy, compared = read_back(grammar), compared + 1
        assert [text for text in texts_up_to(4, alphabet) if copy.matches(text) != grammar.matches(text)] == []
    assert compared > 15


@pytest.mark.parametrize("lexer", ["dynamic", "basic"])
def test_a_lark_object_is_written_as_it_runs(lexer):
    def edit(terminal):
        if terminal.name == "NAME":
            terminal.pattern = lark.lexer.PatternRE('\\\\"/\\x2e\n?\\d')

    source = 'a: pair{NAME, "\\\\\\\\\\"\\n"i}+ ESCAPED_STRING\nb: "b"\n'
    source += "pair{x, y}: x y\nNAME: /x/\n%import common.ESCAPED_STRING"
    grammar = Grammar.from_lark(lark.Lark(source, lexer=lexer, start=["a", "b"], edit_terminals=edit), start="a")
    assert_same_sentences(grammar, copy := read_back(grammar))
    assert not copy.matches("b") and "NAME" in copy.captures(random_sentence(grammar, Random(0)))


def test_shared_parts_are_written_once_at_any_depth():
    doubled = nested = Grammar.from_regex("a?")
    for _ in range(200):
        doubled = doubled + doubled
    assert len(grammar_to_data(doubled)["parts"]) == 200
    for _ in range(3000):
        nested = ("(" + nested + ")").optional()
    assert grammar_from_data(grammar_to_data(nested)).matches("(())")
    schema = pydantic.TypeAdapter(Annotated[str, doubled]).json_schema()
    assert len(json.dumps(schema)) < 10_000


def test_types_within_strings_do_not_multiply():
    grammar = Grammar.builtin("arithmetic")
    for _ in range(30):
        grammar = Grammar.from_type(tuple[Annotated[str, grammar], Annotated[str, grammar]])
    assert len(json.dumps(grammar_to_data(grammar))) < 20_000


def test_captures_keep_their_names():
    assert read_back(WORD.named("w") + "=" + Grammar.from_regex("(?P<n>[0-9])")).captures("ab=1") == {
        "w": ["ab"],
        "n": ["1"],
    }


def test_a_later_change_to_the_schema_is_not_written():
    grammar = Grammar.from_json_schema(schema := {"type": "integer"})
    schema["type"] = "string"
    assert read_back(grammar).matches("1")


def test_a_schema_that_json_cannot_hold_is_refused():
    circle = {"type": "array"}
    circle["items"] = circle
    for schema in circle, collections.OrderedDict(circle):
        with pytest.raises(GrammarError, match="contains itself"):
            grammar_to_data(Grammar.from_json_schema(schema))


A = {"kind": "literal", "text": "a"}


@pytest.mark.parametrize(
    ("data", "place", "problem"),
    [
        ({"version": 2, "anything": 1}, "/version", "reads only version 1"),
        ({**A, "version": True}, "/version", "must be the number"),
        ({**A, "version": None}, "/version", "must be the number"),
        ({"kind": "pickle"}, "/kind", "must be one of lark, gbnf"),
        ({"kind": ["lark"]}, "/kind", "must be one of"),
        ({"kind": "lark"}, "", "'source' is missing"),
        ({**A, "colour": "red"}, "/colour", "no such field"),
        ({"kind": "lark", "source": "", "import_paths": ["."]}, "/import_paths", "no such field"),
        ({"kind": "lark", "source": "", "imports": {"a/b": {"source": 1}}}, "/imports/a~1b/source", "must be a string"),
        ({"kind": "lark", "source": "start: (", "lexer": "basic"}, "", "line 1"),
        ({"kind": "lark", "source": "", "lexer": "other"}, "", "lexer='other'"),
        ({"kind": "lark", "source": 'start: "a"', "parser": "lalr"}, "/parser", "not read here"),
        ({"kind": "regex", "source": "a", "flags": "L"}, "", "flags must be among"),
        ({"kind": "regex", "source": "a", "dialect": "perl"}, "", "dialect must be"),
        ({"kind": "choices", "strings": ["a", 1]}, "/strings/1", "must be a string"),
        ({"kind": "builtin", "name": "../json"}, "", "no bundled grammar"),
        ({"kind": "json_schema", "schema": {}}, "/schema", "must be a string"),
        ({"kind": "json_schema", "schema": '{"$ref": "other.json"}'}, "", "another document"),
        ({"kind": "sequence", "of": [0]}, "/of/0", "an earlier entry"),
        ({"kind": "sequence", "of": [-1], "parts": [A]}, "/of/0", "an earlier entry"),
        ({**A, "parts": [{"kind": "repeat", "of": 0}]}, "/parts/0/of", "an earlier entry"),
        ({**A, "parts": [A, {"kind": "repeat", "of": 0, "at_least": -1}]}, "/parts/1", "at_least"),
        ({**A, "parts": [1]}, "/parts/0", "must be an object"),
        ({**A, "parts": {}}, "/parts", "must be a list"),
    ],
)
def test_faulty_data_is_refused_with_its_pointer(data, place, problem):
    data = {"version": 1, **data}
    with pytest.raises(GrammarError, match=f"^schema at #/properties/a/{KEYWORD}{place}: .*{problem}"):
        Grammar.from_json_schema({"properties": {"a": {KEYWORD: data}}})


@pytest.mark.filterwarnings("ignore")
def test_data_with_one_value_changed_is_read_or_refused():
    values = [None, True, -1, 0, 10**30, 1.5, "", "a", "\ud800", [], [0], ["a"], {}, {"a": 0}, {"a": "a"}]
    refused = 0
    for chance in map(Random, seeds(600)):
        data = json.loads(json.dumps(chance.choice(VERSION_1)["data"]))
        holder = data
        while (
            isinstance(inner := holder[key := chance.choice(_keys(holder))], dict | list)
            and inner
            and chance.random() < 0.8
        ):
            holder = inner
        holder[key] = chance.choice(values)
        try:
            grammar_from_data(data).matches("a")
        except (BadData, GrammarError, LimitExceeded):
            refused += 1
    assert refused > len(seeds(600)) // 2


def _keys(holder):
    return list(holder if isinstance(holder, dict) else range(len(holder)))


@pytest.fixture
def small_limits():
    before = get_limits()
    yield set_limits
    set_limits(**before._asdict())


def test_the_limits_hold_for_all_parts_together(small_limits, monkeypatch):
    def field(number):
        return {KEYWORD: {"version": 1, "kind": "literal", "text": str(number) * 400}}

    small_limits(source_size=1000)
    with pytest.raises(LimitExceeded, match="source_size"):
        Grammar.from_json_schema({"properties": {str(number): field(number) for number in range(3)}})
    with pytest.raises(LimitExceeded, match="source_size"):
        Grammar.from_json_schema({KEYWORD: {"version": 1, **A, "parts": [{"kind": "literal", "text": "a" * 400}] * 3}})
    clock = iter(range(0, 10**6, 3))  # Each look at it takes three seconds.
    monkeypatch.setattr("time.monotonic", lambda: next(clock))
    monkeypatch.setattr("time.thread_time", lambda: next(clock))
    with pytest.raises(LimitExceeded, match="compile_seconds"):
        Grammar.from_json_schema({KEYWORD: {"version": 1, **A, "parts": [A] * 20}})


def test_data_cannot_earn_itself_more_time(small_limits):
    data = {"version": 1, **A}
    for _ in range(4):
        assert grammar_from_data(data)
        data = {"version": 1, "kind": "json_schema", "schema": json.dumps({"type": "string", KEYWORD: data})}
    with pytest.raises(LimitExceeded, match="limit of 4 levels"):
        Grammar.from_json_schema({KEYWORD: data})

    def file(number):  # It has the next one read twice.
        return {"source": "start:" + f" %lark {{start: x\n%import .f{number + 1}.start -> x\n}}" * 2}

    imports = {f".f{number}": file(number) for number in range(1, 40)} | {".f40": {"source": 'start: "a"'}}
    small_limits(compile_seconds=1)
    with pytest.raises(LimitExceeded, match="compile_seconds"):
        Grammar.from_json_schema({KEYWORD: {"version": 1, "kind": "lark", **file(0), "imports": imports}})


def test_a_long_chain_of_names_keeps_them_all():
    parts = [A, *({"kind": "named", "of": number, "name": f"n{number}"} for number in range(20))]
    grammar = grammar_from_data({"version": 1, "kind": "sequence", "of": [20, 20], "parts": parts})
    assert grammar.captures("aa") == {f"n{number}": ["a", "a"] for number in range(20)}
