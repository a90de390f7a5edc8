"""The `check` and `sample` commands."""

import io
import json
import re
import sys

import pytest

from cfgdecode import Grammar
from cfgdecode.cli import main


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command line beside the given files, and returns its status and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line, files=None):
        for name, content in (files or {}).items():
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        status = main(line.split())
        return status, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("name", ["arithmetic", "csv", "json", "policy"])
def test_a_sound_grammar_gets_no_warning(command, name):
    status, output = command(f"check {name}")
    assert (status, output.split("\n")[0]) == (0, f"{name}: the grammar is usable")
    assert "may take" not in output


def test_a_broken_grammar_is_quoted(command):
    status, output = command("check g.lark", {"g.lark": "start: x"})
    assert status != 0
    assert "g.lark, line 1, column 8:\n    start: x" in output


def test_an_unknown_name_lists_the_bundled_grammars(command):
    status, output = command("check jsno")
    assert status != 0
    assert "neither a file nor a bundled grammar (arithmetic, csv, json" in output


def test_warnings(command):
    source = 'start: INT INT | HEX "!" | ODD\nINT: /[0-9]+/\nHEX: /[0-9a-f]{2}/\nODD: /(?<!a)x+/\nUNUSED: /[0-9]/'
    status, output = command("check g.lark", {"g.lark": source})
    assert status == 0
    assert re.search("(?s)warning: INT, at g.lark, line 2.*may take the start of INT", output)
    assert re.findall("warning: (.*) both match '(.*)'", output) == [("INT and HEX", "00")]
    assert "cannot look for collisions with ODD" in output
    assert "may take" not in command("check h.lark --lexer dynamic_complete", {"h.lark": "start: /a+/ /a+/"})[1]


def test_lalr_warns_only_of_collisions_that_no_priority_settles(command):
    source = "start: (A _NEWLINE _INDENT B C _DEDENT)+\nA: /a+/\nB: /[ab]+/\nC.2: /c|a/\n_NEWLINE: /\\n */\n"
    files = {"g.lark": source + "%declare _INDENT _DEDENT", "t": "a\n bc"}
    status, output = command("check g.lark t --parser lalr --python-indenter", files)
    assert (status, re.findall("warning: (.*) both match", output)) == (0, ["A and B"])


@pytest.mark.parametrize(
    ("text", "report"),
    [
        ("let a = 1;", "t: ok"),
        ("let a = 1;\r\n", "t: ok, without its final line break"),
        ("let a = 1;".encode("utf-16"), "t: ok"),
        (
            "let a = 1",
            "unexpected end of the text, at t, line 1, column 10:\n    let a = 1\n             ^\nexpected ';'",
        ),
        ("let a = 1;\tx", "column 11:\n    let a = 1; x\n              ^\nexpected '\\nlet ' or the end of the text"),
        ("let é = 1;\nlet è", "line 2, column 5:\n    let è\n        ^\nexpected 'a'..'z' or 'é = '"),
        ("let a = \x1b", "    let a = ␛\n            ^\nexpected '0'..'9' or 'true;'"),
        (b"let \xe9", "t, line 1: this is not UTF-8; save it as UTF-8"),
    ],
)
def test_a_file_gets_a_caret_and_what_was_expected(command, text, report):
    source = 'root ::= line ("\\n" line)*\nline ::= "let " [a-zé] " = " ([0-9] | "true") ";"'
    status, output = command("check g.gbnf t", {"g.gbnf": source, "t": text})
    assert output.endswith(f"{report}\n")
    assert status == ("ok" not in report)


def test_a_keyword_in_any_case_is_expected_once_and_whole(command):
    files = {"g.lark": 'start: "from"i | "Where" | "X" | "x"', "t": "?"}
    assert command("check g.lark t", files)[1].endswith("expected 'Where', 'X', 'from' or 'x'\n")


def test_every_file_is_tried(command, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"[]")))
    status, output = command("check s.json missing -", {"s.json": '{"type": "array"}'})
    assert status == 1
    assert output.endswith("missing: cannot read it: No such file or directory\n-: ok\n")


def test_samples_are_sentences_and_follow_the_seed(command):
    status, output = command("sample toml --json -n 20 --seed 3")
    texts = [json.loads(line) for line in output.splitlines()]
    assert (status, len(texts)) == (0, 20)
    assert all(map(Grammar.builtin("toml").matches, texts))
    assert command("sample toml --json -n 20 --seed 3")[1] == output
    assert command("sample toml --json -n 20 --seed 4")[1] != output


def test_a_sentence_longer_than_the_size_is_still_finished(command):
    status, output = command("sample g.lark --start x -n 2 --size 5", {"g.lark": "x: /[ab]{300}/"})
    assert status == 0
    assert re.fullmatch("([ab]{300}\n){2}", output)


def test_control_characters_do_not_reach_a_terminal(command, monkeypatch):
    monkeypatch.setattr(type(sys.stdout), "isatty", lambda self: True)
    assert command("sample g.gbnf -n 1", {"g.gbnf": r'root ::= "\x1b[2J"'}) == (0, "\\x1b[2J\n")


def test_nor_do_those_in_names_and_warnings(command, capsys):
    status, output = command("check g.lark \x1b[2J", {"g.lark": "start: /\x1b+/ | /\x1b{2}/"})
    assert (status, "both match" in output, "\x1b" in output) == (1, True, False)
    with pytest.raises(SystemExit):
        main(["sample", "json", "\x1b[2J"])
    assert "\\x1b[2J" in capsys.readouterr().err


def test_piped_output_is_utf8_in_any_locale(command, monkeypatch):
    monkeypatch.setattr(sys, "stdout", piped := io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert command("sample g.gbnf -n 1", {"g.gbnf": 'root ::= "🦊"'})[0] == 0
    assert piped.buffer.getvalue().decode().strip() == "🦊"


def test_tokens_in_gbnf_are_checked_and_sampled_as_text(command):
    files = {"g.gbnf": "root ::= <think> !</think>* </think> <[65]>", "a": "<think>é</think><[65]>", "b": "<thing>"}
    status, output = command("check g.gbnf a b", files)
    assert status == 1 and "a: ok" in output and "expected 'k>'" in output
    status, output = command("sample g.gbnf --json")
    texts = [json.loads(line) for line in output.splitlines()]
    assert status == 0 and len(texts) == 5
    assert all(re.fullmatch(r"(?s)<think>.*</think><\[65]>", text) for text in texts)


@pytest.mark.parametrize("name", ["check", "sample", "generate --model none Hi --schema"])
@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("type: object\nx-kubernetes-validations: [{rule: a}]", "pass --ignore x-kubernetes-validations"),
        ("$ref: ./other.yaml", "copy it into $defs"),
        ("{type: object, properties: {}, minProperties: 1}", "allow them with additionalProperties"),
    ],
)
def test_advice_on_a_schema_is_what_a_command_can_do(command, name, source, advice):
    status, output = command(f"{name} s.yaml", {"s.yaml": source})
    assert status == 2 and advice in output and "=" not in output


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ('first: "a"', "choose one with --start, such as 'first'"),
        ('start: /a+/ /a/ // lexer="basic"', '// lexer="basic"'),
        ("start: /a+/ /a/", "with --lexer dynamic_complete"),
    ],
)
def test_advice_on_lark_names_options_and_leaves_the_source_as_it_is(command, source, advice):
    assert advice in command("check g.lark", {"g.lark": source})[1]


@pytest.mark.parametrize("options", ["--ignore minimum,maximum", "--ignore minimum --ignore maximum"])
def test_several_keywords_can_be_ignored(command, options):
    files = {"s.json": '{"minimum": 1, "maximum": 2}', "low": "0", "high": "3"}
    assert command(f"check {options} s.json low high", files)[0] == 0
    assert "--ignore names 'nothing'" in command("check --ignore minimum,nothing s.json")[1]


@pytest.mark.parametrize("line", ["--key-order any g.lark", "--import-path . s.json", "--ignore format g.gbnf"])
def test_an_option_for_another_kind_of_grammar_is_named_as_it_was_given(command, line):
    status, output = command(f"check {line}", {"g.lark": 'start: "a"', "s.json": "{}", "g.gbnf": 'root ::= "a"'})
    assert (status, output) == (2, f"cfgdecode: {line.split()[0]} is an option for another kind of grammar\n")
