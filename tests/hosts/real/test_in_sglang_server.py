"""A real SGLang server on 127.0.0.1, through the openai client."""

import json
import re
import sys

import openai
import pytest
from cases import MODEL, SGLANG_ENVIRONMENT, run_documented
from from_server import FromServer, check_that_no_parser_interferes
from servers import STORY, EveryServer, as_format, ask, check_shortened, content_of, serving, text_of

COMMAND = [
    *[sys.executable, "-m", "sglang.launch_server", f"--model-path={MODEL}", "--grammar-backend=cfgdecode"],
    *["--device=cpu", "--attention-backend=torch_native", "--dtype=float32", "--skip-server-warmup", "--sleep-on-idle"],
    *["--max-total-tokens=2048", "--context-length=1024", "--max-running-requests=8", "--tool-call-parser=hermes"],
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


class TestSglang(EveryServer, FromServer):
    def test_the_documented_code(self, server):
        names = run_documented("SGLang", {"http://127.0.0.1:30000/v1": server.url})
        assert re.fullmatch("[12][0-9]{3}", names["year"])

    def test_a_row_that_other_settings_have_emptied(self, server):
        with pytest.raises(openai.InternalServerError, match="other settings may have banned"):
            ask(server, "Hello", {"regex": "a"}, extra_body={"min_tokens": 4})
        assert text_of(ask(server, "Hello", {"regex": "a"})) == "a"


@pytest.mark.parametrize("strict", [[], ["--enable-strict-thinking"]], ids=["usual", "strict"])
def test_the_operator_turns_steering_on_and_thinking_ends_in_time(strict):
    """The model knows nothing of thinking, so it never writes the end marker by itself."""
    command = [*COMMAND, "--reasoning-parser=qwen3-thinking", *strict]
    with serving("sglang-thinking", command, SGLANG_ENVIRONMENT | {"CFGDECODE_ON_LIMIT": "warn"}, body_for) as server:

        def tell(on_limit=None, **body):
            reply = ask(server, "Tell a very long story.", {"json": STORY}, on_limit, max_tokens=32, extra_body=body)
            assert reply.usage.completion_tokens <= 32
            return reply.choices[0], reply.choices[0].message.reasoning_content, content_of(reply)

        choice, thought, answer = tell()
        assert thought and json.loads(answer)["story"]
        check_shortened(server, choice)
        _, less_thought, answer = tell(custom_params={"thinking_budget": 4})
        assert len(less_thought) < len(thought) and json.loads(answer)["story"]
        choice, more_thought, answer = tell("cut")
        assert len(more_thought) > len(thought) and not answer and choice.finish_reason == "length"
        if not strict:  # Strict thinking bans the stop token.
            choice, _, answer = tell(logit_bias={2: 100})
            assert not answer and choice.finish_reason == "length"
        assert ask(server, "Hello", max_tokens=6).choices[0].message.reasoning_content
        check_that_no_parser_interferes(server)
