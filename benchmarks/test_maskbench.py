"""maskbench.py reads a checkout, and counts each verdict."""

import json
import subprocess
import sys
from pathlib import Path

SCHEMAS = {
    "passed": ({"type": "string"}, {"é": True, "b": True, 1: False}),
    "untested": ({"type": "null"}, {}),
    "refused": ({"pattern": r"(a)\1"}, {"aa": True}),
    "blocks": ({"type": "string"}, {1: True}),
    "allows": ({"type": "string"}, {"a": False}),
}


def counts_of(command: list[str | Path]) -> list[str]:
    """The schemas with each verdict, and then those that were timed."""
    lines = subprocess.check_output(command, encoding="utf-8").splitlines()
    return [line.split("|")[2].strip() for line in lines[4:10]]


def test_each_verdict_is_counted(tmp_path):
    (folder := tmp_path / "maskbench" / "data").mkdir(parents=True)
    for name, (schema, verdicts) in SCHEMAS.items():
        tests = [{"data": data, "valid": valid} for data, valid in verdicts.items()]
        (folder / f"{name}.json").write_text(json.dumps({"schema": schema, "tests": tests}), encoding="utf-8")
    command = [sys.executable, Path(__file__).with_name("maskbench.py"), tmp_path, "--peers"]
    assert counts_of(command) == ["2", "1", "1", "1", "0", "1"]
    first, rest = counts_of([*command, "--count=2"]), counts_of([*command, "--skip=2"])
    assert [int(one) + int(other) for one, other in zip(first, rest, strict=True)] == [2, 1, 1, 1, 0, 1]
