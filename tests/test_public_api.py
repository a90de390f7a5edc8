"""What is released keeps working: public_api.txt may gain lines and options, but never lose or change one."""

import ast
import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import cfgdecode

pytest.importorskip("transformers")

HERE = Path(__file__).parent
OPERATORS = {"__call__", "__add__", "__or__", "__len__"}
ELSEWHERE = [
    "generation.stream.Stream",
    "generation.explanation.Explanation",
    "generation.explanation.Step",
    "vocabulary.CacheInfo",
    "hosts.transformers.LogitsProcessor",
    "hosts.llama_cpp.LogitsProcessor",
]


def find(path):
    module, _, name = f"cfgdecode.{path}".rpartition(".")
    return getattr(importlib.import_module(module), name)


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    kept = [each.replace(annotation=each.empty) for each in parameters if each.name not in ("self", "cls")]
    return str(inspect.Signature(kept))


def describe(path):
    thing = find(path)
    if not inspect.isclass(thing):
        yield path + signature(thing)
    elif issubclass(thing, BaseException):
        yield f"{path} < {', '.join(each.__name__ for each in thing.__mro__[1:-2] if each.__name__[0] != '_')}"
        if thing is cfgdecode.CheckFailed:  # The only exception that a user raises.
            yield path + signature(thing.__init__)
        if "__init__" in vars(thing):  # After `self` and the message, each parameter becomes an attribute.
            yield from (f"{path}.{name}" for name in list(inspect.signature(thing.__init__).parameters)[2:])
    elif issubclass(thing, tuple):
        yield from (f"{path}.{field}" for field in thing._fields)
    else:
        if path not in (
            "Grammar",
            "generation.stream.Stream",
            "generation.explanation.Explanation",
        ):  # No user calls them.
            yield path + signature(thing.__init__)
        inherited = dir(cfgdecode.Grammar) if cfgdecode.Grammar in thing.__mro__[1:] else []
        for name in dir(thing):
            ours = any(name in vars(each) for each in thing.__mro__ if each.__module__.startswith("cfgdecode"))
            if ours and name not in inherited and (name[0] != "_" or name in OPERATORS):
                member = getattr(thing, name)
                if callable(member) or inspect.isdatadescriptor(member):
                    named = callable(member) and name not in OPERATORS - {"__call__"}
                    yield f"{path}.{name}{signature(member) if named else ''}"


def public_api():
    return [line for path in [*cfgdecode.__all__, *ELSEWHERE] for line in describe(path)]


def test_names_and_signatures_are_as_released():
    assert public_api() == (HERE / "public_api.txt").read_text("utf-8").splitlines()


@pytest.mark.parametrize(
    ("host", "arguments"),
    [
        ("outlines", "model: Any, *, max_tokens: int | None=None, canonical: bool=True"),
        ("mlx", "tokenizer: Any, max_tokens: int | None=None, *, canonical: bool=True"),
    ],
)
def test_the_signatures_of_the_processors_that_need_their_hosts(host, arguments):
    source = (Path(cfgdecode.__file__).parent / "hosts" / f"{host}.py").read_text("utf-8")
    (init,) = (each for each in ast.walk(ast.parse(source)) if getattr(each, "name", "") == "__init__")
    assert ast.unparse(init.args) == f"self, grammar: Grammar, {arguments}"


def test_the_settings_of_the_langchain_model():
    inherited = pytest.importorskip("langchain_core.language_models").BaseChatModel.model_fields
    fields = [each for each in find("integrations.langchain.ChatCfgdecode").model_fields if each not in inherited]
    assert " ".join(fields) == (
        "generator model_name max_tokens temperature top_p top_k seed stop reasoning parallel_tool_calls ignore "
        "model_kwargs streaming"
    )


def test_the_signature_of_the_pydantic_ai_model():
    pytest.importorskip("pydantic_ai")
    init = find("integrations.pydantic_ai.CfgdecodeModel").__init__
    assert signature(init) == "(generator, *, model_name=None, ignore=(), settings=None, profile=None)"


def test_the_reference_has_every_name_and_argument():
    words = set(re.findall(r"\w+", (HERE.parent / "docs/api.md").read_text("utf-8")))
    for line in public_api():
        assert set(re.findall(r"\w+", re.sub(r"=[^,)]*| < .*", "", line))) - OPERATORS <= words, line


def test_the_import_loads_nothing_heavy():
    heavy = {"torch", "transformers", "lark", "interegular", "pydantic"}
    program = f"import sys, cfgdecode; print(sorted({heavy} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
