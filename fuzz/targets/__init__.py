"""What is fuzzed. None of it needs atheris, so that `replay.py` runs anywhere.

Each target has `check(data)`, which raises if it finds a fault, `seeds()`, and the `WORDS` that mutations insert.
It may have `mutate(data, chance)`, which returns None to leave the input to libFuzzer.
"""

import importlib
import sys
from pathlib import Path
from types import ModuleType

NAMES = ("regex", "lark", "gbnf", "schema", "matcher")

# The seeds come from the tests' random grammars.
sys.path.append(str(Path(__file__).resolve().parents[2] / "tests" / "support"))


def load(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")
