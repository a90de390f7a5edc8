"""Runs the programs in examples/. Those that need a host of their own are run by `make test-hosts`."""

import re
import runpy
from pathlib import Path

import lark
import pytest

ROOT = Path(__file__).parents[2]


def run(name):
    return runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")


def test_every_example_is_run_and_listed():
    tests = "".join(path.read_text("utf-8") for path in [Path(__file__), *ROOT.glob("tests/hosts/real/*.py")])
    names = {path.name for path in ROOT.glob("examples/*.py")}
    assert set(re.findall(r'(?:run(?:_example)?\("|"examples/)(\w+\.py)"', tests)) == names
    assert set(re.findall(r"examples/(\w+\.py)", (ROOT / "docs/recipes.md").read_text("utf-8"))) == names


def test_own_loop(capsys):
    run("own_loop.py")
    lark.Lark((ROOT / "grammars/policy.lark").read_text("utf-8")).parse(capsys.readouterr().out.removesuffix("\n"))


@pytest.mark.model
def test_stream_a_type(capsys):
    names = run("stream_a_type.py")
    *partials, result = capsys.readouterr().out.splitlines()
    assert result.startswith("City(name=")
    assert partials[-1] == str(names["stream"].result().model_dump())


@pytest.mark.model
def test_call_a_tool(capsys):
    run("call_a_tool.py")
    call, answer = capsys.readouterr().out.split("\n", 1)
    assert call.startswith("forecast({'city': 'Oslo'})") and "9" in answer
