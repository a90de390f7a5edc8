"""Files as people save them give the result of a clean one, or a message that names the cause."""

import json
import re
import sys
from pathlib import Path

import pytest

CSV = 'id,prompt\n1,"a, b"\n2,"é\nx"\n'
JSONL = '{"id": "1", "prompt": "a, b"}\n{"id": "2", "prompt": "é\\nx"}\n'
ROWS = [{"id": "1", "prompt": "a, b", "output": "A, B"}, {"id": "2", "prompt": "é\nx", "output": "É\nX"}]
SEMICOLONS = 'id;prompt\n1;a, b\n2;"é\nx"\n'


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("in.jsonl", JSONL, []),
        ("in.JSON", "\ufeff\r\n" + JSONL.replace("\n", " \r\n\r\n").rstrip(), []),
        ("in.jsonl", JSONL.encode("utf-16"), []),
        ("in.jsonl", b"".join(line.encode("utf-8-sig") for line in JSONL.splitlines(True)), []),
        ("in", JSONL, []),
        ("in.csv", CSV, []),
        ("in.csv", "\ufeff" + CSV.replace("\n", "\r\n"), ["--encoding", "utf-8"]),
        ("in.csv", CSV.replace("\n", "\r"), []),
        ("in.csv", CSV.encode("cp1252"), ["--encoding", "cp1252"]),
        ("in.csv", SEMICOLONS, []),
        ("in.csv", "sep=;\n" + SEMICOLONS, []),
        ("in.csv", "sep=^\n" + SEMICOLONS.replace(";", "^"), []),
        ("in.dat", SEMICOLONS.replace(";", "^"), ["--delimiter", "^"]),
        ("in.tsv", SEMICOLONS.replace(";", "\t").encode("utf-16"), []),
        ("in.txt", SEMICOLONS.replace(";", "\t"), ["--delimiter", r"\t"]),
        ("in.csv", "Questions,\nby Ann, in May\n,\n" + CSV + ",\n\n", []),
        ("in.csv", 'id, prompt\n1, "a, b"\n2, "é\nx"\n', []),
        ("in.csv", 'id,prompt,,\n1,"a, b",,\nid,prompt,,\n2,"é\nx"\n', []),
    ],
)
def test_the_same_result_as_from_a_clean_file(batch, name, content, options):
    done = batch(name, content, *options)
    assert (done.status, done.rows) == (0, ROWS)


def test_a_title_is_left_out_with_a_notice(batch):
    assert "the header is on line 3, and the lines above it are left out" in batch("in.csv", "Title\n\n" + CSV).err


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("in.txt", '\ufeffa, b \r\n\r\n"c" d'),
        ("in.csv", 'prompt\na, b\n"""c"" d"\n'),
        ("in.tsv", 'prompt\t\na, b\t\n"c" d\t\n'),
        ("in.jsonl", '"a, b"\n"\\"c\\" d"\n'),
    ],
)
def test_prompts_alone(batch, name, content):
    assert batch(name, content).rows == [{"prompt": each, "output": each.upper()} for each in ("a, b", '"c" d')]


def test_a_column_without_a_name_is_kept(batch):
    assert batch("in.csv", ",prompt\n0,a\n").rows == [{"column 1": "0", "prompt": "a", "output": "A"}]


def test_a_name_in_other_letter_case(batch):
    assert batch("in.csv", "ID,Prompt\n0,a\n").rows == [{"ID": "0", "Prompt": "a", "output": "A"}]
    assert batch("in.csv", "Prompt,prompt\na,b\n", output=None).rows[0]["output"] == "B"


def test_a_long_cell(batch):
    assert batch("in.csv", f"text,prompt\n{'x' * 200_000},a\n").rows[0]["text"] == "x" * 200_000


def test_stdin_to_stdout(batch, monkeypatch):
    Path("in").write_text(JSONL, "utf-8")
    with open("in") as file:
        monkeypatch.setattr(sys, "stdin", file)
        assert batch("-", output=None).rows == ROWS


@pytest.mark.parametrize("name", ["in.jsonl", "in.csv", "in.txt", "in"])
def test_an_empty_file_needs_no_model(batch, model, name):
    done = batch(name, "\n")
    assert (done.status, done.rows, model.loads) == (0, [], 0)


def test_chats(batch):
    chat = [{"role": "system", "content": "Shout."}, {"role": "user", "content": "a"}]
    lines = "\n".join(map(json.dumps, [chat, {"messages": chat}, {"prompt": chat}]))
    assert [row["output"] for row in batch("in.jsonl", lines).rows] == ["A"] * 3
    nested = json.dumps({"body": {"messages": chat}})
    assert batch("in.jsonl", nested, "--field", "body.messages", output=None).rows[0]["output"] == "A"


def test_a_template(batch):
    lines = '{"first name": "{n}", "n": [true], "a": {"b": 1}}\n{"first name": null}\n{"first name": "x"}'
    rows = batch("in.jsonl", lines, "--template", "{{{first name}}} {n} {a.b}").rows
    assert rows[0]["output"] == "{{N}} [TRUE] 1"
    assert rows[1]["error"] == "line 2 of the input: the field 'first name' is null"
    assert rows[2]["error"] == "line 3 of the input: there is no field 'n'; the line has 'first name'"
    assert batch("in.csv", "a;b\nx;y\n", "--template", "{b}{a}", output=None).rows[0]["output"] == "YX"


@pytest.mark.parametrize(
    ("name", "line", "kept", "message"),
    [
        ("in.jsonl", '{"prompt": "a', None, "not JSON: Unterminated string starting at column 12"),
        ("in.jsonl", "[1]", None, "not a JSON object"),
        pytest.param("in.jsonl", "[" * 100_000, None, "nested too deeply", id="deep"),
        ("in.jsonl", "{}", {}, "no field 'prompt'"),
        ("in.jsonl", '{"prompt": 1}', {"prompt": 1}, "neither a string nor a list of messages"),
        ("in.jsonl", '{"prompt": "\\ud800"}', {"prompt": "\ud800"}, "lone surrogate"),
        ("in.csv", "3, ", {"id": "3", "prompt": " "}, "is empty"),
        ("in.csv", "3,a,b", None, "line 5 of the input: the row has 3 cells, and the header has 2"),
        ("in.csv", "3", None, "the row has 1 cell,"),
        ("in.csv", '3,"a" b', None, "does not end with its quotation mark"),
    ],
)
def test_a_bad_line_fails_alone(batch, name, line, kept, message):
    before, after = (CSV, "4,z") if name == "in.csv" else (JSONL, '{"id": "4", "prompt": "z"}')
    done = batch(name, f"{before}{line}\n{after}")
    assert message in done.rows[2].pop("error")
    assert done.rows == [*ROWS, {"input": line} if kept is None else kept, {"id": "4", "prompt": "z", "output": "Z"}]
    assert done.status == 1
    assert "3 with an output, and 1 with an error\ncfgdecode: the first error is on line 3 of the output" in done.err
    again = batch(name)
    assert (again.status, again.out, again.err) == (1, done.out, done.err)


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("missing.csv", None, [], "cannot read 'missing.csv'"),
        (".", None, [], "cannot read '.'"),
        ("in.json", json.dumps(ROWS), [], "a JSON array.*jq -c"),
        ("in.json", json.dumps(ROWS, indent=1), [], "a JSON array"),
        ("in.json", json.dumps(ROWS[0], indent=1), [], "does not end on its line"),
        ("in.jsonl", '{"text": "a"}', [], "no line of in.jsonl has a prompt.* the line has 'text'.*--field"),
        ("in.jsonl", JSONL + '{"prompt": "a", "error": 0}', [], "line 3: the field 'error' would be overwritten"),
        ("in.csv", CSV.encode("cp1252"), [], "not UTF-8 text.*--encoding"),
        ("in.csv", CSV, ["--encoding", "zip"], "not an encoding of text"),
        ("in.csv", CSV, ["--delimiter", ";;"], "one character"),
        ("in.csv", "id;text\n1;a\n", [], "no header with 'prompt'. Its first row has 'id', 'text'"),
        ("in.csv", "kind,text\nreply,a\nprompt,b\nreply,c\n", [], "no header with 'prompt'"),
        ("in.csv", "id,prompt,id\n", [], "two columns are named 'id'"),
        ("in.csv", 'id,prompt\n1,a\n2,"b\n3,c\n', [], "line 3: a quotation mark opens a cell"),
        ("in.xlsx", b"PK\3\4", [], "as CSV"),
        ("in.dat", "a\nb\n", [], "Give --format"),
        ("in.txt", JSONL, [], "Give --format"),
        ("in.txt", "id\tprompt\n1\ta\n", [], "Give --format"),
        ("in.txt", "a", ["--template", '{prompt} as {"a": 1}'], "as {{ or }}"),
        ("in.txt", "a", ["--template", "{prompt"], "without its partner"),
        ("in.txt", "a", ["--template", "Hi"], "names no field"),
        ("in.txt", "a", ["--batch-size", 0], "--batch-size must"),
        ("in.txt", "a", ["--retries", -1], "--retries must"),
    ],
)
def test_bad_input_is_refused_before_anything_is_done(batch, model, name, content, options, message):
    done = batch(name, content, *options)
    assert (done.status, model.loads, Path("out.jsonl").exists()) == (2, 0, False)
    assert re.fullmatch(f"cfgdecode: .*{message}.*\n", done.err)
