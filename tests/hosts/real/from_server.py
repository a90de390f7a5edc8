"""What `Generator.from_server` must do against each real server."""

import re
import runpy
from typing import Annotated, Literal

import pydantic
import pytest
from cases import MODEL, ROOT
from fastapi.testclient import TestClient

from cfgdecode import ArgumentError, BudgetWarning, Generator, Grammar, OutputCutOff, Reasoning, Tools


class Trip(pydantic.BaseModel):
    city: Annotated[str, Grammar.substring("We fly to Oslo on Monday.")]
    nights: int = pydantic.Field(ge=1, le=9)


def forecast(city: Literal["Oslo", "Lima"]):
    """The weather in a city."""


def check_that_no_parser_interferes(server):
    """For a server that has a reasoning parser, and steers by default."""
    generate = Generator.from_server(server.url)
    assert generate("Is the sea salty?", Literal["Yes", "No"]) in ("Yes", "No")
    with pytest.raises(OutputCutOff):
        generate("Tell a long story.", list[str], max_new_tokens=3)


class FromServer:
    @pytest.fixture
    def generate(self, server):
        if "ngram" in server.name:
            pytest.skip("once for each server is enough")
        return Generator.from_server(server.url)

    def test_the_recipes_with_one_line_changed(self, server, generate):
        blocks = re.findall(r"(?ms)^```python\n(.*?)^```", (ROOT / "docs/recipes.md").read_text("utf-8"))
        local, names, refused = f'Generator.from_pretrained("{MODEL}")', {"__name__": __name__}, []
        assert "".join(blocks).count("from_pretrained") == blocks[0].count(local) == 1
        for block in blocks:
            try:
                exec(block.replace(local, f'Generator.from_server("{server.url}")'), names)
            except ArgumentError as error:
                refused.append(str(error))
        assert len(refused) == 1 and "cannot explain" in refused[0]
        assert names["result"].value.room == "Tower" and names["result"].attempts > 1
        assert names["database"].execute(names["query"]).fetchall() == [("Aurora",), ("Petrel",)]

    def test_a_stream_a_prefix_and_a_batch(self, generate):
        prompt = "We fly to Oslo on Monday, for 2 nights. Describe the trip."
        stream = generate.stream(prompt, Trip)
        partials = [stream.partial for _ in stream]
        assert len(partials) > 3 and stream.result() == generate(prompt, Trip) == Trip(**partials[-1])
        assert generate(prompt, Trip, prefix='{"city": "Mon').city.startswith("Monday")
        thinks = Reasoning(bool, max_chars=20)
        (answer, reply) = generate.batch(["Is the sea salty?", "The weather in Lima?"], [thinks, Tools([forecast])])
        assert isinstance(answer, bool) and reply.calls[0].name == "forecast"

    def test_a_quotation_mark_does_not_cut_a_string(self, generate):
        text = 'Press the "Save" button.'
        assert generate(f"Copy this sentence exactly: {text}", pydantic.create_model("Copy", text=str)).text == text

    def test_the_token_limit(self, generate):
        with pytest.raises(OutputCutOff):
            generate("Tell a long story.", list[str], max_new_tokens=3)
        with pytest.warns(BudgetWarning):
            assert generate("Tell a long story.", str, max_new_tokens=6, on_limit="warn", prefix='"Once').startswith(
                "Once"
            )
        assert generate("Is the sea salty?", stop_strings=["sea"], max_new_tokens=30) == "The sea"

    def test_classify_gives_the_shares_of_the_local_model(self, generate):
        asked = "Is the sea salty? Answer Yes or No.", ["Yes", "No", "Not always"]
        local = Generator.from_pretrained(MODEL, dtype="float32")
        assert generate.classify(*asked) == pytest.approx(local.classify(*asked), abs=0.01)

    def test_the_fastapi_example(self, server, generate, monkeypatch):
        monkeypatch.setenv("MODEL_SERVER", server.url)
        app = runpy.run_path(str(ROOT / "examples/fastapi_endpoint.py"))["app"]
        reply = TestClient(app).post("/tickets", json={"text": "I was charged twice."})
        assert reply.status_code == 200 and reply.json().keys() == {"team", "is_urgent"}
