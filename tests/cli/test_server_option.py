"""Both commands with `--server`, against a stand-in on 127.0.0.1."""

import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from stand_in_server import Refusal, StandIn

from cfgdecode.cli import main

PATIENCE = 120  # Seconds. Only a test that fails waits that long.
PROMPTS = [f"p{number}" for number in range(40)]
TEXT = "\n".join(PROMPTS)
ROWS = [{"prompt": prompt, "output": prompt} for prompt in PROMPTS]


@pytest.fixture
def server(monkeypatch):
    """Its model repeats the prompt. `on_prompt` is called with that, and may wait or refuse."""
    monkeypatch.delenv("CFGDECODE_API_KEY", raising=False)

    def before(route, body):
        if route.endswith("completions"):
            stand_in.on_prompt(stand_in.decode(body["prompt"]).removeprefix("<|user|>").partition("<|")[0])

    with StandIn() as stand_in:
        stand_in.before, stand_in.on_prompt = before, lambda prompt: None
        yield stand_in


def refusing(status, is_affected):
    def on_prompt(prompt):
        if is_affected(prompt):
            raise Refusal(status, "not now")

    return on_prompt


def test_generate(server, capsys):
    line = ["generate", "--server", server.url, "--regex", "[a-z]+", "hello"]
    assert (main(line), capsys.readouterr().out) == (0, "hello")
    server.on_prompt = refusing(500, bool)
    assert main(line) == 1
    assert "answered 500: not now" in capsys.readouterr().err


def test_a_slow_line_holds_up_no_other(batch, server):
    has_last_come = threading.Event()

    def on_prompt(prompt):
        if prompt == PROMPTS[-1]:
            has_last_come.set()
        assert prompt != "p0" or has_last_come.wait(PATIENCE)

    server.on_prompt = on_prompt
    done = batch("in.txt", TEXT, "--server", server.url, "--batch-size", 2)
    assert (done.status, done.rows, len(server.completions())) == (0, ROWS, len(ROWS))


@pytest.mark.parametrize("status", [400, 429, 500])
def test_a_prompt_that_the_server_refuses_fails_alone(batch, server, status):
    server.on_prompt = refusing(status, "p0".__eq__)
    done = batch("in.txt", "p0\np1\np2", "--server", server.url)
    assert (done.status, done.rows[1:]) == (1, ROWS[1:3])
    assert f"answered {status}: not now" in done.rows[0]["error"]


def test_a_server_that_hangs_stops_the_run(batch, server):
    is_over = threading.Event()
    server.on_prompt = lambda prompt: is_over.wait(PATIENCE)
    done = batch("in.txt", "p0", "--server", server.url, "--model", "stand-in", "--timeout", 0.01)
    is_over.set()
    assert (done.status, done.rows) == (3, [])
    assert "no answer within 0.01 seconds" in done.err


def test_a_short_outage_costs_no_line(batch, server):
    failures = iter([True] * 3)  # All that the client tries.
    server.on_prompt = refusing(503, lambda _: next(failures, False))
    assert batch("in.txt", "p0", "--server", server.url).rows == ROWS[:1]


def test_a_long_outage_stops_the_run_and_costs_no_line(batch, server):
    seen = set()
    server.on_prompt = refusing(503, lambda prompt: seen.add(prompt) or len(seen) > 10)
    done = batch("in.txt", TEXT, "--server", server.url, "--batch-size", 4)
    assert (done.status, done.rows) == (3, ROWS[: len(done.rows)])
    assert "answered 503" in done.err
    with StandIn() as elsewhere:
        assert batch("in.txt", None, "--server", elsewhere.url).rows == ROWS
        assert len(elsewhere.completions()) == len(ROWS) - len(done.rows)
        elsewhere.models = ["another"]
        assert "with another model" in batch("in.txt", None, "--server", elsewhere.url).err


def test_a_server_without_cfgdecode_stops_the_run(batch, server):
    server.enforces = False
    done = batch("in.txt", TEXT, "--server", server.url, "--regex", "[0-9]+")
    assert (done.status, done.rows) == (3, [])
    assert "Is the server running cfgdecode?" in done.err


def test_an_option_that_the_server_cannot_take_writes_no_line(batch, server):
    server.tokenizes = False
    done = batch("in.txt", TEXT, "--server", server.url, "--no-chat-template")
    assert (done.status, Path("out.jsonl").read_text()) == (2, "")
    assert "leave out --no-chat-template" in done.err


def test_a_server_with_several_models(batch, server):
    server.models = ["a", "b"]
    assert "name one with --model: a, b" in batch("in.txt", "p0", "--server", server.url, output=None).err
    assert batch("in.txt", None, "--server", server.url, "--model", "b").rows == ROWS[:1]
    assert server.completions()[0]["model"] == "b"


def test_the_key_is_sent_and_never_shown(batch, server, monkeypatch):
    def on_prompt(prompt):
        if prompt == "p0":
            raise Refusal(401, "sesame may not ask that")

    monkeypatch.setenv("CFGDECODE_API_KEY", "sesame")
    server.on_prompt = on_prompt
    done = batch("in.txt", "p0\np1", "--server", server.url)
    assert {headers["Authorization"] for _, _, headers in server.requests} == {"Bearer sesame"}
    assert "may not ask that. Set CFGDECODE_API_KEY to its key" in done.rows[0]["error"]
    assert "sesame" not in done.out + done.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "give --model or --server"),
        (["--model", "m", "--timeout", "1"], "with --server only"),
        (["--server", "nonsense"], "--server must be an address"),
        (["--server", "nonsense", "--device", "cpu"], "do not go with --server"),
        (["--server", "nonsense", "--timeout", "0"], "--timeout must"),
    ],
)
def test_bad_arguments(options, message, capsys):
    assert main(["generate", "--regex", "a", *options, "hi"]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="it sends signals")
def test_a_run_that_is_killed_three_times_ends_with_each_line_once(server, tmp_path):
    """CFGDECODE_TEST_LINES=10000 makes it a longer run."""
    count, output = int(os.environ.get("CFGDECODE_TEST_LINES", 300)), tmp_path / "out.jsonl"
    records = [{"id": number, "prompt": f"p{number}"} for number in range(count)]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, records)))
    line = [sys.executable, "-m", "cfgdecode", "batch", tmp_path / "in.jsonl", "-o", output]
    line += ["--server", server.url, "--regex", "p[0-9]+"]
    sizes, has_come, is_over = [], threading.Event(), threading.Event()

    def hold(prompt):
        """The request stays unanswered, so the run cannot end before its signal."""
        server.requests.clear()
        if prompt == held:
            has_come.set()
            is_over.wait(PATIENCE)

    server.on_prompt = hold
    for fifth, stop in enumerate([signal.SIGKILL] * 3 + [signal.SIGINT], 1):
        held, written = f"p{count * fifth // 5}", output.read_bytes().rpartition(b"\n")[0] if sizes else b""
        has_come.clear()
        # A shell that runs the tests in the background has them ignore Ctrl-C.
        with subprocess.Popen(line, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
            is_held = has_come.wait(PATIENCE)
            process.send_signal(stop)
            assert (is_held, process.wait(PATIENCE / 2)) == (True, 130 if stop == signal.SIGINT else -stop)
        assert output.read_bytes().startswith(written)
        sizes.append(output.read_bytes().count(b"\n"))
    held = None
    is_over.set()
    assert subprocess.run(line).returncode == 0
    assert 0 < sizes[-1] < count
    rows = [json.loads(each) for each in output.read_text().splitlines()]
    assert [(row["id"], row["output"]) for row in rows] == [(each["id"], each["prompt"]) for each in records]
