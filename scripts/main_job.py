"""Uses a base install of cfgdecode as its users do. The argument is the checkout that it was built from."""

import importlib.util
import json
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pydantic

import cfgdecode
from cfgdecode import CfgdecodeError, Generator, Grammar, Matcher, Vocabulary

EXTRA = "cfgdecode[transformers]"


def check_files(checkout: Path) -> None:
    package = Path(cfgdecode.__file__).resolve().parent
    assert package.is_relative_to(Path(sys.prefix).resolve()), f"cfgdecode came from {package}"
    sources = [path.relative_to(checkout / "cfgdecode") for path in (checkout / "cfgdecode").rglob("*.py")]
    for name in "py.typed", "_core.pyi", *sources:
        assert (package / name).is_file(), f"{name} was not installed"


def check_grammars(checkout: Path) -> None:
    class Pet(pydantic.BaseModel):
        legs: int

    bundled = [path.stem for path in (checkout / "grammars").glob("*.lark")]
    assert bundled
    for name in *bundled, "python":
        assert not Grammar.builtin(name).matches('"\0')
    for grammar, sentence in [
        (Grammar.builtin("sqlite"), "SELECT a FROM t WHERE b = 1;"),
        (Grammar.from_lark("start: INT\n%import common.INT"), "12"),
        (Grammar.from_gbnf('root ::= "a"+'), "aa"),
        (Grammar.from_regex(r"\w+"), "été"),
        (Grammar.from_json_schema({"format": "date", "type": "string"}), '"2024-02-29"'),
        (Grammar.from_type(Pet), '{"legs": 4}'),
    ]:
        assert grammar.matches(sentence) and not grammar.matches(sentence + "?"), sentence


def check_masks() -> None:
    vocabulary = Vocabulary([None, b"[", b"]", b"1", b",", b"1]", b"x"], eos_token_ids=0)
    matcher, bitmask = Matcher(Grammar.builtin("json"), vocabulary), np.zeros((1, 1), np.int32)
    matcher.accept_token(1)
    matcher.fill_bitmask(bitmask)
    assert bitmask[0, 0] == 0b0101110
    matcher.accept_token(5)
    assert matcher.allowed_tokens() == [0]


def check_command() -> None:
    sampled = command("sample", "json", "--count", "3", "--json")
    texts = [json.loads(line) for line in sampled.stdout.splitlines()]
    assert len(texts) == 3, sampled.stderr
    for text in texts:
        json.loads(text)
    assert command("check", "json", "-", text=texts[0]).returncode == 0
    assert command("check", "json", "-", text="[1,").returncode == 1


def check_missing_extra() -> None:
    assert not importlib.util.find_spec("torch") and not importlib.util.find_spec("transformers")
    try:
        Generator.from_pretrained(".")
    except ImportError as error:
        assert isinstance(error, CfgdecodeError) and EXTRA in str(error), error
    else:
        raise AssertionError("a model was loaded without torch")
    refused = command("generate", "--model", ".", "--grammar", "json", "Hello")
    assert refused.returncode and EXTRA in refused.stderr and "Traceback" not in refused.stderr, refused.stderr


def command(*arguments: str, text: str = "") -> subprocess.CompletedProcess[str]:
    program = shutil.which("cfgdecode", path=sysconfig.get_path("scripts"))
    assert program, "the command was not installed"
    return subprocess.run([program, *arguments], input=text, capture_output=True, encoding="utf-8")


if __name__ == "__main__":
    check_files(Path(sys.argv[1]))
    check_grammars(Path(sys.argv[1]))
    check_masks()
    check_command()
    check_missing_extra()
    print(f"{Path(cfgdecode.__file__).parent} works")
