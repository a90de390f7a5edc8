"""A real `vllm serve` on 127.0.0.1, through the openai client. A start takes minutes, and a token up to a second."""

import json
import re
import sys
from pathlib import Path

import openai
import pytest
from cases import MODEL, VLLM_ENVIRONMENT, run_documented, run_example
from from_server import FromServer, check_that_no_parser_interferes
from servers import SCHEMA, STORY, EveryServer, ask, check_shortened, content_of, on_limit_for, serving, steered

OPTIONS = [
    *["--dtype=float32", "--max-model-len=1024", "--max-num-seqs=8", "--enforce-eager"],
    *['--compilation-config={"custom_ops":["none"]}', '--kernel-config={"enable_jit_warmup":false}'],
    *["--enable-auto-tool-choice", "--tool-call-parser=hermes"],
]
NGRAM = {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_min": 1, "prompt_lookup_max": 3}
MODES = {"plain": [], "ngram": [f"--speculative-config={json.dumps(NGRAM)}"]}


def started(mode, *options, **variables):
    command = [Path(sys.executable).with_name("vllm"), "serve", MODEL, *OPTIONS, *options]
    environment = {**VLLM_ENVIRONMENT, **variables}
    return serving(f"vllm-{mode}", command, environment, lambda constraint: {"structured_outputs": constraint})


@pytest.fixture(scope="class", params=MODES)
def server(request):
    with started(request.param, *MODES[request.param]) as server:
        yield server


class TestVllm(EveryServer, FromServer):
    def test_drafts_are_taken_and_refused(self, server):
        if server.name != "vllm-ngram":
            pytest.skip("needs speculation")
        prompt = "Repeat: one two three four 55 five six seven eight"
        assert re.fullmatch(
            "one two[a-z ]*", content_of(steered(server, prompt, {"regex": "one two[a-z ]*"}, max_tokens=12))
        )
        metrics = server.client.get(server.url[:-2] + "metrics", cast_to=str)
        drafted, accepted = (
            float(re.search(rf"(?m)^vllm:spec_decode_num_{name}_tokens_total\S* (\S+)", metrics)[1])
            for name in ("draft", "accepted")
        )
        assert drafted > accepted > 0

    def test_the_documented_code_and_the_example(self, server):
        if server.name != "vllm-plain":
            pytest.skip("once is enough")
        names = run_documented("vLLM", {"http://127.0.0.1:8000/v1": server.url})
        assert isinstance(names["city"], names["City"])
        column = "(id|name|email)"
        assert re.fullmatch(f"SELECT {column}(, {column})* FROM users;\n", run_example("vllm_client.py", server.url))

    def test_its_own_options(self, server):
        assert content_of(ask(server, "Describe Bob.", {"json": SCHEMA, "disable_any_whitespace": True})).startswith(
            '{"name":"'
        )
        with pytest.raises(openai.BadRequestError, match="beam search cannot"):
            ask(server, "Hello", {"regex": "a"}, extra_body={"use_beam_search": True})


def test_the_operator_turns_steering_on_and_thinking_ends_in_time():
    options = f"--reasoning-parser-plugin={Path(__file__).with_name('vllm_reasoner.py')}", "--reasoning-parser=test"
    with started("thinking", *options, CFGDECODE_ON_LIMIT="warn") as server:

        def complete(**body):
            body = {"structured_outputs": {"json": STORY}, "skip_special_tokens": False, **body}
            options = {"prompt": "<repo_name>Once upon a time", "max_tokens": 28, "temperature": 0}
            choice = server.client.completions.create(model=MODEL, extra_body=body, **options).choices[0]
            return choice, *choice.text.partition("<reponame>")[::2]

        choice, thought, answer = complete()
        assert thought and json.loads(answer)["story"]
        check_shortened(server, choice)
        _, less_thought, answer = complete(thinking_token_budget=6)
        assert len(less_thought) < len(thought) and json.loads(answer)["story"]
        choice, more_thought, answer = complete(**on_limit_for(server, "cut"))
        assert len(more_thought) > len(thought) and (answer, choice.finish_reason) == ("", "length")
        choice, _, answer = complete(logit_bias={2: 100})  # It stops at once, in the thinking.
        assert (answer, choice.finish_reason, choice.stop_reason) == ("", "length", "cfgdecode_cut_off")
        check_that_no_parser_interferes(server)


def test_two_data_parallel_engines():
    options = "--data-parallel-size=2", "--data-parallel-address=127.0.0.1"
    # On a CPU, vLLM wants a NUMA node for each engine.
    with started("parallel", *options, VLLM_CPU_SIM_MULTI_NUMA="1", VLLM_CPU_OMP_THREADS_BIND="auto") as server:
        EveryServer().test_every_kind_at_once(server)
        metrics = server.client.get(server.url[:-2] + "metrics", cast_to=str)
        assert server.log.read_text().count("Structured outputs are enforced by cfgdecode.") == 2
    written = re.findall(r"(?m)^vllm:generation_tokens_total\S* (\S+)", metrics)
    assert len(written) == 2 and all(map(float, written))
