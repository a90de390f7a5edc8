"""SmolLM2-135M-Instruct on each runtime."""

import runpy
import sys
from pathlib import Path
from typing import Literal

import pydantic
import pytest

from cfgdecode import Generator, Tools

pytestmark = pytest.mark.model

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class City(pydantic.BaseModel):
    name: str = pydantic.Field(max_length=20)
    country: str = pydantic.Field(max_length=20)


@pytest.fixture(scope="module")
def smol(runtime, tmp_path_factory):
    if runtime != "llama.cpp":
        return Generator.from_pretrained(MODEL, runtime=runtime)
    sys.path.append(str(Path(__file__).parents[1] / "hosts/real"))
    import gguf_model

    gguf_model.convert(MODEL, path := tmp_path_factory.mktemp("real") / "smol.gguf")
    return Generator.from_pretrained(path)


def test_a_typed_answer_a_label_and_a_call(smol):
    def forecast(city: Literal["Lima", "Oslo"]):
        """The weather in a city."""

    assert smol("Describe Paris as JSON.", City).country.title() == "France"
    again = smol.run("Describe Rome as JSON.", City)
    assert again.value.country.title() == "Italy" and again.cached_tokens > again.prompt_tokens / 2
    assert next(iter(smol.classify("What is the capital of France? Say only its name.", ["Rome", "Paris"]))) == "Paris"
    assert smol("What is the weather in Oslo?", Tools([forecast])).calls[0].arguments == {"city": "Oslo"}


def test_the_benchmark_beside_the_peers_runs(smol, runtime, monkeypatch, capsys):
    if runtime != "llama.cpp":
        pytest.skip("it is for a GGUF model")
    monkeypatch.setattr(sys, "argv", ["peers.py", smol.model.model_path, "--quick"])
    benchmarks = Path(__file__).parents[2] / "benchmarks"
    monkeypatch.syspath_prepend(benchmarks)  # Python does this for a script, but `run_path` does not.
    runpy.run_path(str(benchmarks / "peers.py"), run_name="__main__")
    assert capsys.readouterr().out.count("× |\n") == 4
