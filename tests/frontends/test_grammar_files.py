"""`Grammar.from_file`, on files as people save them."""

import pickle
import subprocess
import sys

import pytest

from cfgdecode import ArgumentError, ArgumentTypeError, Grammar, GrammarError

SOURCES = {
    "lark": '// note\nstart: "\\"" \\\n  /é\n  +/x "\\""\n',
    "gbnf": '# note\nroot ::= "\\""\n  "é"+ "\\""\n',
    "json": '{\n  "type": "string",\n  "pattern": "^é+$"\n}\n',
    "yaml": "# note\ntype: string\npattern: ^é+$\n",
}


def assert_is_the_sample(grammar):
    assert [grammar.matches(text) for text in ('"éé"', '""', '"e"')] == [True, False, False]


@pytest.mark.parametrize("syntax", SOURCES)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_encodings_and_line_ends(tmp_path, syntax, line_end, encoding):
    path = tmp_path / f"sample.{syntax}"
    path.write_bytes(SOURCES[syntax].replace("\n", line_end).encode(encoding))
    assert_is_the_sample(Grammar.from_file(path))


@pytest.mark.parametrize("syntax", SOURCES)
@pytest.mark.parametrize("name", ["SAMPLE.{upper}", "sample.{syntax}.txt", "my sample"])
def test_suffixes(tmp_path, syntax, name):
    path = tmp_path / name.format(syntax=syntax, upper=syntax.upper())
    path.write_text(SOURCES[syntax], "utf-8")
    grammar = pickle.loads(pickle.dumps(Grammar.from_file(str(path))))
    assert_is_the_sample(grammar)
    assert grammar._is_json == (syntax in ("json", "yaml"))


def test_an_imported_file_is_read_in_the_same_way(tmp_path):
    (tmp_path / "other.lark").write_bytes(SOURCES["lark"].replace("\n", "\r\n").encode("utf-16"))
    (tmp_path / "main.lark").write_text("%import .other.start")
    assert_is_the_sample(Grammar.from_file(tmp_path / "main.lark"))


def test_a_byte_order_mark_that_was_read_as_text():
    assert_is_the_sample(Grammar.from_lark("\ufeff" + SOURCES["lark"]))
    assert_is_the_sample(Grammar.from_gbnf("\ufeff" + SOURCES["gbnf"]))


def test_a_legacy_encoding_is_not_guessed(tmp_path):
    path = tmp_path / "sample.gbnf"
    path.write_text(SOURCES["gbnf"], "cp1252")
    with pytest.raises(GrammarError, match=r"sample\.gbnf, line 3: this is not UTF-8; save it as UTF-8"):
        Grammar.from_file(path)


@pytest.mark.parametrize("syntax", SOURCES)
@pytest.mark.parametrize("text", ["(", ""])
def test_an_error_names_the_file(tmp_path, syntax, text):
    path = tmp_path / f"broken.{syntax}"
    path.write_text(text)
    with pytest.raises(GrammarError, match=f"broken.{syntax}"):
        Grammar.from_file(path)


@pytest.mark.parametrize(
    ("name", "text", "options", "sentence"),
    [
        ("a.lark", 'x: "a"', {"start": "x"}, "a"),
        ("a.gbnf", 'x ::= "a"', {"start": "x"}, "a"),
        ("a.json", '{"properties": {"a": {}}}', {"extra_properties": True}, '{"b":1}'),
    ],
)
def test_options_go_to_the_front_end(tmp_path, name, text, options, sentence):
    (tmp_path / name).write_text(text)
    assert Grammar.from_file(tmp_path / name, **options).matches(sentence)
    with pytest.raises(ArgumentTypeError, match="colour"):
        Grammar.from_file(tmp_path / name, colour="red")


def test_what_is_no_file(tmp_path):
    for path in tmp_path / "missing.lark", tmp_path, "a\0b":
        with pytest.raises(GrammarError, match="cannot read"):
            Grammar.from_file(path)
    with pytest.raises(ArgumentTypeError):
        Grammar.from_file(0)
    with pytest.raises(ArgumentError, match="there are arithmetic, csv, json"):
        Grammar.builtin("../grammars/json")


def test_only_a_lark_grammar_imports_lark():
    code = """import sys, cfgdecode
cfgdecode.Grammar.from_regex("a"), cfgdecode.Grammar.from_gbnf('root ::= "a"')
assert not {"lark", "interegular", "pydantic"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True)
