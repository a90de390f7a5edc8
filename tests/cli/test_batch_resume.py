"""The same command goes on where it stopped, and no other command harms its output."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from cfgdecode.cli.batch.output_file import opened_output

PROMPTS = [f"p{number}" for number in range(10)]
TEXT = "\n".join(PROMPTS)
ROWS = [{"prompt": prompt, "output": prompt.upper()} for prompt in PROMPTS]


def raising(error, is_affected):
    def reply(prompt):
        if is_affected(prompt):
            raise error
        return prompt.upper()

    return reply


def test_an_output_that_is_cut_at_any_byte(batch, model):
    whole = batch("in.jsonl", '{"prompt": "é"}\n{}\n').out.encode()
    for length in range(len(whole) + 1):
        Path("out.jsonl").write_bytes(whole[:length])
        model.prompts.clear()
        assert batch("in.jsonl").out.encode() == whole
        assert model.prompts == (set() if b"\n" in whole[:length] else {"é"})


def test_ctrl_c(batch, model):
    model.reply = raising(KeyboardInterrupt(), "p5".__eq__)
    done = batch("in.txt", TEXT, "--batch-size", 1)
    assert (done.status, done.rows) == (130, ROWS[:4])
    assert "run the same command again" in done.err
    model.reply, model.prompts = str.upper, set()
    done = batch("in.txt")
    assert (done.status, done.rows, model.prompts) == (0, ROWS, set(PROMPTS[4:]))
    assert "has 4 of the 10 lines" in done.err


def test_a_finished_output_needs_no_model_and_a_longer_input_goes_on(batch, model):
    batch("in.txt", "p0\np1")
    assert (batch("in.txt").rows, model.loads) == (ROWS[:2], 1)
    assert batch("moved.csv", "prompt\n" + TEXT).rows == ROWS


def test_the_first_version_of_the_stamp_is_still_read(batch):
    line = '{"prompt": "p0", "output": "kept", "cfgdecode": "1-ad4ab511-ba5f91e5-37be5152-26c58d0e"}\n'
    Path("out.jsonl").write_text(line)
    assert [row["output"] for row in batch("in.txt", "p0\np1").rows] == ["kept", "P1"]


def test_the_stamp_is_the_same_in_each_process():
    code = """if True:
        import enum, typing, pydantic
        from cfgdecode import Grammar
        from cfgdecode.cli.batch.stamps import grammar_as_data, stamp_of
        class Item(pydantic.BaseModel):
            kind: typing.Literal["a", "b", "c"]
            tags: set[str] = {"x", "y", "z"}
            size: int | str | None
        for each in Item, Grammar.builtin("python"), Grammar.from_choices(["a", "b", "c"]):
            print(stamp_of("model", grammar_as_data(each, None), [], {}))
    """
    first, second = (
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second
    assert len(set(first.split())) == 3


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("p0\nother\np2", [], "another input: its line 2 is not for line 2 of the input"),
        ("p0", [], "another input: its line 2 has no record"),
        (TEXT, ["--model", "other.gguf"], "with another model\\."),
        (TEXT, ["--regex", "P.*"], "with another grammar"),
        (TEXT, ["--template", "{prompt}?", "--seed", 1], "another --field or --template and other options"),
        (TEXT, ["--output-field", "answer"], "not the output of a batch with this --output-field"),
    ],
)
def test_another_input_or_other_options_are_refused(batch, content, options, message):
    before = batch("in.txt", "p0\np1").out + '{"prom'
    Path("out.jsonl").write_text(before)
    done = batch("in.txt", content, *options)
    assert (done.status, Path("out.jsonl").read_text()) == (2, before)
    assert re.search(message, done.err)


def test_a_schema_may_move_but_not_change(batch):
    Path("a.json").write_text('{"const": 1}')
    Path("b.json").write_text('{"const": 1}')
    batch("in.txt", "p0", "--schema", "a.json")
    assert batch("in.txt", TEXT, "--schema", "b.json").status == 0
    Path("a.json").write_text('{"const": 2}')
    assert "another grammar" in batch("in.txt", TEXT, "--schema", "a.json").err


@pytest.mark.parametrize(
    "content",
    [b"notes", b"notes\n", b"\n", b"\0\xff", b'{"prompt": "p0"}', b'{"prompt": "p0", "output": "of another tool"}'],
)
def test_an_unrelated_file_is_left_alone(batch, content):
    Path("out.jsonl").write_bytes(content)
    assert (batch("in.txt", TEXT).status, Path("out.jsonl").read_bytes()) == (2, content)


def test_a_line_that_someone_added_is_left_alone(batch):
    Path("out.jsonl").write_text(before := batch("in.txt", "p0").out + "a note")
    assert "line 2 of out.jsonl was not written by this command" in batch("in.txt", TEXT).err
    assert Path("out.jsonl").read_text() == before


def test_the_input_is_never_the_output(batch, monkeypatch):
    Path("in.txt").write_text(TEXT)
    os.link("in.txt", "out.jsonl")
    assert "also an input" in batch("in.txt").err
    with open("in.txt", "a") as file, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", file)
        assert "stdout is also an input" in batch("in.txt", output=None).err
    assert Path("in.txt").read_text() == TEXT


def test_a_second_run_is_refused_while_the_first_writes(batch):
    with opened_output("out.jsonl", []):
        done = batch("in.txt", TEXT)
    assert (done.status, Path("out.jsonl").read_text()) == (2, "")
    assert "another run is writing" in done.err
    assert batch("in.txt").rows == ROWS


def test_a_prompt_that_breaks_the_model_fails_alone(batch, model):
    model.reply = raising(RuntimeError("no memory"), "p0".__eq__)
    done = batch("in.txt", TEXT)
    assert (done.status, done.rows) == (1, [{"prompt": "p0", "error": "RuntimeError: no memory"}, *ROWS[1:]])


def test_a_model_that_is_broken_for_good_stops_the_run(batch, model):
    model.reply = raising(RuntimeError("device lost"), lambda _: "p5" in model.prompts)
    done = batch("in.txt", TEXT, "--batch-size", 1)
    assert (done.status, done.rows) == (3, ROWS[:4])
    assert "no prompt gets an answer: RuntimeError: device lost" in done.err
    model.reply = str.upper
    assert batch("in.txt").rows == ROWS


def test_failed_lines_can_be_run_again_with_other_options(batch, model):
    first = batch("in.txt", "a\nlong prompt\nb", "--max-new-tokens", 4)
    assert ["error" in row for row in first.rows] == [False, True, False]
    model.prompts.clear()
    second = batch("in.txt", None, "--retry-failed", "out.jsonl", output="second.jsonl")
    assert (second.status, model.prompts) == (0, {"long prompt"})
    assert second.out == batch("in.txt", output=None).out
    Path("second.jsonl").write_text(second.out.splitlines(True)[0])
    assert batch("in.txt", None, "--retry-failed", "out.jsonl", output="second.jsonl").out == second.out

    assert "also an input" in batch("in.txt", None, "--retry-failed", "out.jsonl").err
    assert "another grammar" in batch("in.txt", None, "--retry-failed", "out.jsonl", "--regex", "A", output=None).err
    assert "another input" in batch("in.txt", TEXT, "--retry-failed", "out.jsonl", output=None).err
