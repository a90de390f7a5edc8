"""A real SGLang server on 127.0.0.1, through the openai client."""

import json
import re
import sys

import openai
import pytest
from cases import MODEL, SGLANG_ENVIRONMENT, run_documented
from servers import SCHEMA, EveryServer, as_format, ask, serving, text_of

COMMAND = [
    *[sys.executable, "-m", "sglang.launch_server", f"--model-path={MODEL}", "--grammar-backend=cfgdecode"],
    *["--device=cpu", "--attention-backend=torch_native", "--dtype=float32", "--skip-server-warmup", "--sleep-on-idle"],
    *["--max-total-tokens=2048", "--context-length=512", "--max-running-requests=8", "--tool-call-parser=hermes"],
    *["--disable-overlap-schedule", "--disable-decode-cuda-graph", "--disable-prefill-cuda-graph"],
]


def body_for(constraint):
    match constraint:
        case {"json": schema}:
            return {"response_format": as_format(schema)}
        case {"choice": strings}:
            return {"regex": "|".join(map(re.escape, strings))}
        case {"grammar": source}:
            return {"ebnf": source}
        case {"structural_tag": tag}:
            return {"response_format": json.loads(tag)}
    return constraint


@pytest.fixture(scope="class")
def server():
    with serving("sglang", COMMAND, SGLANG_ENVIRONMENT, body_for) as server:
        yield server


class TestSglang(EveryServer):
    def test_the_documented_code(self, server):
        names = run_documented("SGLang", {"http://127.0.0.1:30000/v1": server.url})
        assert re.fullmatch("[12][0-9]{3}", names["year"])

    def test_a_row_that_other_settings_have_emptied(self, server):
        with pytest.raises(openai.InternalServerError, match="other settings may have banned"):
            ask(server, "Hello", {"regex": "a"}, extra_body={"min_tokens": 4})
        assert text_of(ask(server, "Hello", {"regex": "a"})) == "a"


def test_the_answer_comes_after_the_thinking_and_gets_what_that_left():
    """The model knows nothing of thinking, so a budget for it makes SGLang write its end."""
    options = ["--reasoning-parser=qwen3-thinking", "--enable-strict-thinking"]
    environment = SGLANG_ENVIRONMENT | {"SGLANG_MAX_THINK_TOKENS": "8"}
    story = {"type": "object", "properties": {"story": {"type": "string", "minLength": 3}}, "required": ["story"]}
    with serving("sglang-thinking", [*COMMAND, *options], environment, body_for) as server:
        reply = ask(server, "Tell a very long story.", {"json": story}, max_tokens=24)
        assert json.loads(text_of(reply))["story"] and reply.choices[0].message.reasoning_content
        assert reply.usage.completion_tokens <= 24
        assert json.loads(text_of(ask(server, "Describe Ann.", {"json": SCHEMA}, max_tokens=40))).keys() == {
            "name",
            "age",
        }
        assert ask(server, "Hello", max_tokens=6).choices[0].message.reasoning_content
