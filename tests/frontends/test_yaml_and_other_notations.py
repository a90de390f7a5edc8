"""Schemas in YAML, and grammars in notations that are not read."""

import json
import re
from pathlib import Path

import pytest

from cfgdecode import Grammar, GrammarError, LimitExceeded
from cfgdecode.cli import main
from cfgdecode.cli.arguments import load_schema


@pytest.fixture
def saved(tmp_path):
    def save(text, name="schema.yaml"):
        (tmp_path / name).write_text(text, "utf-8")
        return str(tmp_path / name)

    return save


@pytest.mark.parametrize(
    ("text", "good", "bad"),
    [
        ("enum: [no, on, yes, off, NO, y]", ['"no"', '"on"', '"NO"', '"y"'], ["false", "true"]),
        ("enum: [true, null, ~]", ["true", "null"], ['"true"', '"~"']),
        ("enum: [2024-03-14, 2024-03-14T10:00:00Z, 12:30, =, <<]", ['"2024-03-14"', '"12:30"', '"="', '"<<"'], ["750"]),
        ("type: integer\nmaximum: 1e3\nminimum: 010", ["1000", "10"], ["1001", "8"]),
        ("const: 0.12345678901234567890123", ["0.12345678901234567890123"], ["0.12345678901234568"]),
        (
            "properties: {200: {}, on: {}, null: {}, 1.10: {}}",
            ['{"200": 1, "on": 1, "null": 1, "1.10": 1}'],
            ['{"1.1": 1}'],
        ),
        ("$defs: {a: &a {type: integer, maximum: 5}}\nitems: {<<: *a, maximum: 7}", ["[7]"], ["[8]", '["a"]']),
        ("prefixItems: [&a {<<: {type: integer}}, {<<: *a}, *a]", ["[1, 2, 3]"], ['[1, "a"]']),
        ("enum: [1_000, 0b11]", ["1000", "3"], ['"1_000"', '"0b11"']),
        ("%YAML 1.1\n---\nenum: [no]", ["false"], ['"no"']),
        ("type: number\nexample: .inf\n...\n", ["1"], ['"a"']),
        ('{"type": "boolean"}', ["true"], ["1"]),
    ],
)
def test_a_schema_is_read_as_yaml_1_2(saved, text, good, bad):
    grammar = Grammar.from_file(saved(text))
    assert all(map(grammar.matches, good)) and not any(map(grammar.matches, bad))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("type: string\ntype: integer", "'type' comes twice, at line 2"),
        ("<<: {title: a}\ntype: string\n'type': integer", "'type' comes twice, at line 3"),
        ("properties: {1: {}, '1': {}}", "comes twice"),
        ("properties:\n  ? [a]\n  : {}", "a key must be a string, at line 2"),
        ("type: object\nproperties:\n\ta: {}", "at line 3"),
        ("type: string\n---\ntype: integer", "expected a single document.*line 2"),
        ("&a {items: *a}", "write \\$ref"),
        ("items: *missing", "undefined alias"),
        ("items: !include other.yaml", "no value with the tag !include, at line 1"),
        ("default: !!python/name:os.getcwd ''", "no value with the tag"),
        ("maximum: !!int many", "bad YAML"),
        ("uniqueItems: !!bool maybe", "bad YAML"),
        ("title: \x00", "bad YAML"),
        ("uniqueItems: yes", "#/uniqueItems: must be true or false; got 'yes'"),
        ("maximum: .inf", "not a JSON number"),
        ("- type: string", "must be a mapping"),
        ("openapi: 3.0.3\ncomponents:\n  schemas:\n    Boat: {type: object}", "no schema.*'Boat'"),
    ],
)
def test_faulty_yaml_is_refused_with_its_file_and_place(saved, text, problem):
    with pytest.raises(GrammarError, match=rf"schema\.yaml: .*{problem}"):
        Grammar.from_file(saved(text))


@pytest.mark.parametrize("level", ["[*a{0}, *a{0}]", "{{<<: [*a{0}, *a{0}]}}"])
def test_aliases_cannot_multiply_without_bound(saved, level):
    lines = ["type: object", "x-0: &a0 {a: 1}", *(f"x-{x + 1}: &a{x + 1} {level.format(x)}" for x in range(60))]
    with pytest.raises(LimitExceeded, match=r"aliases.*source_size"):
        Grammar.from_file(saved("\n".join(lines)))


def test_deep_yaml_is_refused(saved):
    with pytest.raises(LimitExceeded, match="nested"):
        Grammar.from_file(saved("default:\n" + "- " * 2000 + "1"))


@pytest.mark.parametrize("name", ["a.yml", "a.YAML", "a.txt", "a"])
def test_the_commands_take_yaml(saved, capsys, name):
    path = saved("type: object\nproperties:\n  start: {type: integer}\nrequired: [start]\n", name)
    assert main(["check", path, saved('{"start": 3}', "good"), saved('{"start": "3"}', "bad")]) == 1
    assert "good: ok" in capsys.readouterr().out
    assert main(["sample", "-n", "1", path]) == 0
    assert isinstance(json.loads(capsys.readouterr().out)["start"], int)


@pytest.mark.parametrize(("text", "name"), [("enum: [1]", "a"), ("enum: [1]", "a.yml"), ('{"enum": [1]}', "a.lark")])
def test_a_file_that_is_given_as_a_schema_is_one_whatever_its_name(saved, text, name):
    grammar = load_schema(saved(text, name), whitespace="compact")
    assert grammar.matches("1") and not grammar.matches("2")


OTHERS = [
    ("ABNF", ".abnf", '; A heading.\r\ncourse = 1*3DIGIT "deg"\r\n'),
    ("ABNF", ".abnf", 'answer = "yes" / "no"\n'),
    ("ABNF", ".abnf", "   key  =  %x41-5A ; upper case\n"),
    ("ANTLR", ".g4", "grammar Legs;\nlegs : LEG (',' LEG)* EOF ;\nLEG : [NESW] [0-9]+ ;\n"),
    ("ANTLR", ".g4", "/* A licence.\n   year = 2020 */\nlexer grammar Words;\nWORD : [a-z]+ ;\n"),
    ("W3C EBNF", ".ebnf", "/* Flags. */\nHoist ::= Flag ('-' Flag)*\nFlag ::= [#x41-#x5A]\n"),
    ("W3C EBNF", ".ebnf", "Hoist ::= Flag ('-' Flag)*\nFlag ::= [A-Z]\n"),
    ("W3C EBNF", ".ebnf", '[1] list ::= item+\n[2] item ::= "a"\n'),
    ("W3C EBNF", ".ebnf", 'root ::= [a-z] - "q"\n'),
    ("W3C EBNF", ".ebnf", "root ::= [#x41-#x5A]\n"),
    ("W3C EBNF", ".ebnf", "root ::= [#x4e-#x7a]+\n"),
    ("ISO EBNF", ".ebnf", '(* A list. *)\nlist = item, { ",", item };\nitem = "a";\n'),
    ("BNF", ".bnf", '<list> ::= <item> | <item> "," <list>\n<item> ::= "a"\n'),
]


@pytest.mark.parametrize(("notation", "suffix", "source"), OTHERS)
def test_another_notation_is_refused_under_its_own_name(saved, notation, suffix, source):
    for name in f"a{suffix}", "a.txt", "a.lark", "a.gbnf":
        with pytest.raises(GrammarError, match=f"{re.escape(name)} is in {notation} notation"):
            Grammar.from_file(saved(source, name))
    for read in Grammar.from_lark, Grammar.from_gbnf:
        with pytest.raises(GrammarError, match=f"^the grammar is in {notation} notation"):
            read(source)


@pytest.mark.parametrize(
    ("name", "source", "notation"), [("a.abnf", 'a = "b"', "ABNF"), ("A.G4", "a : 'b' ;", "ANTLR")]
)
def test_a_suffix_names_the_notation_where_the_text_does_not(saved, name, source, notation):
    with pytest.raises(GrammarError, match=f"is in {notation} notation"):
        Grammar.from_file(saved(source, name))


@pytest.mark.parametrize(
    "source",
    [
        *(f'root ::= "a" #x{code} "b"' for code in ("20", "2c", "a", "0", "1f600", "0000002C")),
        'root ::= "a" [#x20#x9]*',
        'root ::= "a" [^#x2c]*',
        pytest.param("# A long licence.\n" * 2000 + 'root ::= "a" #x2C "b"', id="far down"),
    ],
)
def test_w3cs_character_codes_are_not_taken_for_gbnf_unless_the_suffix_says_so(saved, source):
    with pytest.raises(GrammarError, match=r"W3C EBNF.*\.gbnf"):
        Grammar.from_file(saved(source, "a.ebnf"))
    assert Grammar.from_file(saved(source, "a.gbnf")).matches("a")


@pytest.mark.parametrize("suffix", [".ebnf", ".abnf", ".g4", ".txt"])
@pytest.mark.parametrize(
    "source",
    [
        '# grammar X; has #x20 and /* this */\n#x20\nroot ::= "a" | "#x41 - \'b\'" | [#x\'] # or #x41',
        '// grammar X;\nstart: "a" | "b = 1*3DIGIT ;"',
        'start: type\ntype: object\nobject: "a"',
    ],
)
def test_valid_lark_and_gbnf_load_under_any_name(saved, suffix, source):
    assert Grammar.from_file(saved(source, f"a{suffix}")).matches("a")


@pytest.mark.parametrize(
    ("read", "source"),
    [
        (Grammar.from_gbnf, "root ::= 'a'"),
        (Grammar.from_gbnf, 'root ::= "a - b" missing # it\'s /* 1 */'),
        (Grammar.from_lark, "start: 'a' ;"),
        (Grammar.from_lark, 'start = "a"'),
        *[
            (Grammar.from_lark, path.read_text("utf-8") + "\n)")
            for path in Path(__file__).parents[2].glob("grammars/*.lark")
        ],
    ],
    ids=lambda value: "",
)
def test_a_slip_keeps_its_own_error(read, source):
    with pytest.raises(GrammarError, match="line") as caught:
        read(source)
    assert "notation" not in str(caught.value)
