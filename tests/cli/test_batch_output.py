"""What `cfgdecode batch` writes."""

import json
import re
import sys
from pathlib import Path

import pytest

from cfgdecode.cli import main

TYPES = """
import datetime, pydantic
from cfgdecode import Grammar

class Visit(pydantic.BaseModel):
    day: datetime.date = pydantic.Field(alias="on")
    guests: int

    @pydantic.field_validator("guests")
    def is_even(cls, guests):
        if guests % 2:
            raise ValueError("tables are for two\\x1b[2J")
        return guests

word, nothing = Grammar.from_regex("[A-Z]+"), None
"""


@pytest.fixture
def types(batch):
    Path("own_types.py").write_text(TYPES)
    yield
    sys.modules.pop("own_types", None)


def test_fields_and_answers_keep_every_digit(batch, model):
    Path("schema.json").write_text('{"type": "array"}')
    model.reply = lambda _: '[\n  0.10000000000000000001,\n  "a  b"\n]'
    out = batch("in.jsonl", '{"n": 1.10, "big": 1e999, "prompt": "a"}', "--schema", "schema.json").out
    assert out.startswith('{"n": 1.10, "big": 1e999, "prompt": "a", "output": [0.10000000000000000001,"a  b"], ')


def test_a_type_and_its_validators(batch, model, types):
    model.reply = lambda prompt: f'{{"on": "2020-01-02", "guests": {prompt}}}'
    done = batch("in.txt", "2\n3\n", "--type", "own_types:Visit")
    assert done.rows[0]["output"] == {"on": "2020-01-02", "guests": 2}
    assert re.search("(?s)tables are for two.*With --retries 3", done.rows[1]["error"])
    assert "two\\x1b[2J" in done.err
    again = batch("in.txt", None, "--type", "own_types:Visit", "--retries", 8, output=None)
    assert [row["output"]["guests"] % 2 for row in again.rows] == [0, 0]


def test_a_grammar_in_a_python_file(batch, types):
    assert batch("in.txt", "ab", "--type", f"{Path('own_types.py').absolute()}:word").rows[0]["output"] == "AB"


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("own_types", "MODULE:NAME"),
        ("no_such_module:A", "cannot import 'no_such_module'"),
        ("own_types:Guest", "own_types.py has no 'Guest'"),
        ("own_types:nothing", "is None"),
        ("json:loads", "cannot be a function"),
    ],
)
def test_a_bad_type(batch, types, reference, message):
    done = batch("in.txt", "a", "--type", reference)
    assert done.status == 2
    assert message in done.err


def test_the_token_limit(batch):
    options = "--regex", r"[A-Z]+\.", "--max-new-tokens", 5
    cut = batch("in.txt", "a.\nqrstuvwxyz.\n", *options, output=None)
    assert (cut.status, cut.rows[0]["output"]) == (1, "A.")
    assert "Raise --max-new-tokens" in cut.rows[1]["error"]
    ended = batch("in.txt", None, *options, "--on-limit", "warn")
    assert (ended.status, [row.get("shortened") for row in ended.rows]) == (0, [None, True])
    assert re.fullmatch("cfgdecode: 2 of 2 .*\ncfgdecode: warning: 1 output was shortened .*\n", ended.err)


def test_a_limit_that_no_line_can_meet_writes_no_line(batch):
    done = batch("in.txt", "a\nb\n", "--regex", "Q{9}", "--max-new-tokens", 2)
    assert (done.status, Path("out.jsonl").read_text()) == (2, "")
    assert "--max-new-tokens=10 would do" in done.err


def test_one_output_is_the_input_of_another_run(batch):
    batch("in.txt", "a")
    done = batch("out.jsonl", None, "--template", "{output}b", "--output-field", "more", output="more.jsonl")
    assert done.rows == [{"prompt": "a", "output": "A", "more": "AB"}]


def test_the_output_has_no_control_characters(batch):
    prompt = "\x1b[2J\x7f\x9b\u202e\u2028é"
    done = batch("in.txt", prompt, output=None)
    assert done.rows == [{"prompt": prompt, "output": prompt.upper()}]
    assert done.out.removesuffix("\n").isprintable()


def test_a_terminal_gets_a_progress_bar(batch, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert re.search(r"100%.*3/3.*1 failed", batch("in.jsonl", '"a"\n""\n"b"').err)


def test_a_seed_reproduces_a_run_whose_lines_differ(batch):
    def samples(seed):
        options = "--regex", "[0-9]{9}x", "--temperature", 50, "--seed", seed, "--batch-size", 1
        return [row["output"] for row in batch("in.txt", "a\n" * 9, *options, output=None).rows]

    assert samples(1) == samples(1) != samples(2)
    assert len(set(samples(1))) == 9


def test_generate_takes_a_type_and_retries_too(model, types, capsys):
    model.reply = lambda _: '{"on": "2020-01-02", "guests": 3}'
    line = ["generate", "--model", "model.gguf", "--type", "own_types:Visit", "hi"]
    assert main(line) == 1
    assert "With --retries 3" in capsys.readouterr().err
    assert main([*line, "--retries", "8"]) == 0
    assert json.loads(capsys.readouterr().out)["guests"] % 2 == 0
