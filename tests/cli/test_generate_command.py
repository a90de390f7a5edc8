import io
import json
import os
import re
import subprocess
import sys

import lark
import pytest
import tiny

from cfgdecode import LimitExceeded
from cfgdecode.cli import main
from cfgdecode.frontends.files import builtin_source

STATISTICS = r"\d+ tokens in [\d.]+ s, [\d.]+ tokens/s, [\d.]+ tokens/pass, [\d.]+% on masks\n"


@pytest.fixture(scope="module")
def folder(tokenizer, tmp_path_factory):
    path = tmp_path_factory.mktemp("model")
    tiny.llama(len(tokenizer)).save_pretrained(path)
    tokenizer.save_pretrained(path)
    return str(path)


@pytest.fixture
def command(folder, capsys):
    def run(*arguments, prompt="hi"):
        capsys.readouterr()
        status = main(["generate", "--model", folder, *map(str, arguments), prompt])
        return status, *capsys.readouterr()

    return run


def test_a_pipe_gets_exactly_the_text_and_stderr_one_line(command):
    status, out, err = command("--regex", r"Q\x1b\r\né")
    assert (status, out) == (0, "Q\x1b\r\né")
    assert re.fullmatch(STATISTICS, err)


def test_a_terminal_gets_no_control_characters(command, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert command("--regex", r"\x1b\[2J\x07\x9b\r\u202e\t\né")[:2] == (0, "\\x1b[2J\\x07\\x9b\\r\\u202e\t\né\n")


def test_a_bundled_grammar_and_a_file(command, tmp_path):
    status, out, _ = command("--grammar", "policy", "--max-new-tokens", 90, "--on-limit", "warn")
    assert status == 0
    assert lark.Lark(builtin_source("policy")[0]).parse(out)
    (tmp_path / "g.lark").write_text('start: "X" "Y"\nother: "Z"')
    assert command("--grammar", tmp_path / "g.lark")[:2] == (0, "XY")
    assert command("--grammar", tmp_path / "g.lark", "--parser", "lalr", "--start", "other")[:2] == (0, "Z")


def test_a_schema_and_the_limit(command, tmp_path):
    (tmp_path / "schema.txt").write_text('{"type": "array", "items": {"type": "string"}, "minItems": 2}')
    status, out, err = command("--schema", tmp_path / "schema.txt", "--max-new-tokens", 12, "--on-limit", "warn")
    assert status == 0
    assert len(json.loads(out)) >= 2
    assert re.fullmatch(f"{STATISTICS}cfgdecode: warning: .* Raise --max-new-tokens .*\n", err)


@pytest.mark.parametrize("options", [[], ["--on-limit", "raise"], ["--explain"]])
def test_an_output_that_is_cut_off_has_status_1(command, options):
    status, out, err = command("--regex", "[a-z]+é", "--max-new-tokens", 4, *options)
    assert (status, out.isalpha()) == (1, True)
    assert re.search("cfgdecode: the model had not finished after 4 tokens.*--max-new-tokens.*--on-limit warn", err)


def test_a_schema_in_yaml_with_a_keyword_left_out(command, tmp_path):
    (tmp_path / "schema.yml").write_text("type: boolean\nconst: true\nx-kubernetes-validations: [{rule: self}]\n")
    assert command("--schema", tmp_path / "schema.yml")[0] == 2
    assert command("--schema", tmp_path / "schema.yml", "--ignore", "x-kubernetes-validations")[:2] == (0, "true")


def test_a_seed_and_a_prompt_on_stdin(command, monkeypatch):
    def sample(seed, prompt="hi"):
        return command("--regex", "[a-z]{12}", "--temperature", 2, "--seed", seed, prompt=prompt)[1]

    monkeypatch.setattr(sys, "stdin", io.StringIO("hi"))
    assert sample(1) == sample(1, "-") != sample(2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--regex", "(a"], r"\(a"),
        (["--grammar", "polcy"], "neither a file nor a bundled grammar .*policy"),
        (["--schema", "missing.json"], "cannot read 'missing.json'"),
        (["--schema", __file__], "test_generate_command.py: "),
        (["--regex", "QRST", "--max-new-tokens", 2], "--max-new-tokens=5 would do"),
        (["--regex", "a", "--max-new-tokens", 0], "at least 1"),
        (["--regex", "a", "--seed", -1], "--seed must"),
        (["--regex", "a", "--parser", "lalr"], "with --grammar only"),
        (["--regex", "a", "--temperature", "nan"], "from 0 up"),
        (["--regex", "a", "--device", "abacus"], "cannot use the device 'abacus'"),
        (["--regex", "a", "--model", "./no/such/folder"], "cannot load the model"),
    ],
)
def test_bad_input_is_one_message_and_status_2(command, arguments, message):
    status, out, err = command(*arguments)
    assert (status, out) == (2, "")
    assert re.match(f"(?s)cfgdecode: .*{message}", err)


@pytest.mark.parametrize(("error", "expected"), [(RuntimeError("no memory"), 1), (KeyboardInterrupt(), 130)])
def test_a_failing_model_and_ctrl_c(command, monkeypatch, error, expected):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr("transformers.LlamaModel.forward", fail)
    status, _, err = command("--regex", "[ab]")
    assert status == expected
    assert err == ("cfgdecode: the model failed: RuntimeError: no memory\n" if expected == 1 else "")


@pytest.mark.parametrize("error", [LimitExceeded("too much work"), OSError("no space left")])
def test_a_failure_under_way_is_not_bad_input(command, monkeypatch, error):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr("cfgdecode.decoding.cursor.Cursor.fill", fail)
    assert command("--regex", "[ab]") == (1, "", f"cfgdecode: generation failed: {error}\n")


def test_a_model_that_asks_for_beams(command, tokenizer, tmp_path):
    model = tiny.t5(len(tokenizer))
    model.generation_config.update(num_beams=4, num_return_sequences=2)
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    assert command("--regex", "XY", "--model", tmp_path)[:2] == (0, "XY")


def test_a_reader_that_goes_away(command, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert command("--regex", "X{400}") == (141, "", "")


def test_python_dash_m_finds_bad_input_before_it_loads_torch():
    line = [sys.executable, "-X", "importtime", "-m", "cfgdecode", "generate", "--model", "m", "--regex", "(", "hi"]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == 2
    assert not re.search(r"\| +torch\b", done.stderr)


def test_an_explanation_goes_to_stderr(command):
    status, out, err = command("--explain", "--regex", r"Q\x1b")
    assert (status, out) == (0, "Q\x1b")
    assert "which the grammar ruled out" in err
    assert "\x1b" not in err
    status, _, err = command("--explain", "--regex", "Q{9}", "--max-new-tokens", 2)
    assert status == 2
    assert "--max-new-tokens=2" in err
