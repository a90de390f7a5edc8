import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import scripted

from cfgdecode import Generator
from cfgdecode.cli import main


@pytest.fixture
def model(monkeypatch):
    """It stands for any `--model`. It means to write `reply(prompt)`, which is the prompt in capitals at first."""
    state = SimpleNamespace(reply=str.upper, prompts=set(), loads=0)

    def scores(prompt, output):
        state.prompts.add(text := scripted.decode(prompt).decode().rpartition("[user]")[2])
        return scripted.meaning(state.reply(text))(prompt, output)

    def load(*_, **__):
        state.loads += 1
        return scripted.generator(scores)

    monkeypatch.setattr(Generator, "from_pretrained", load)
    return state


@pytest.fixture
def batch(model, tmp_path, monkeypatch, capsys):
    """Runs `cfgdecode batch` in an empty folder. `content` is written to the input first."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(name, content=None, *options, output="out.jsonl"):
        if content is not None:
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        line = ["batch", name, "--no-describe", *map(str, options), *(["-o", output] if output else [])]
        line += [] if {"--model", "--server"} & set(line) else ["--model", "model.gguf"]
        line += [] if {"--regex", "--grammar", "--schema", "--type"} & set(line) else ["--regex", "(?s).*"]
        capsys.readouterr()
        status = main(line)
        out, err = capsys.readouterr()
        if output and status != 2:
            out = Path(output).read_text("utf-8")
        lines = [json.loads(each) for each in out.splitlines()]
        rows = [{key: value for key, value in each.items() if not key.endswith("cfgdecode")} for each in lines]
        return SimpleNamespace(status=status, rows=rows, out=out, err=err)

    return run
