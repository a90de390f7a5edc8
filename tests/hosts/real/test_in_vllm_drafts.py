"""The speculative method "cfgdecode", in a real `vllm serve` on 127.0.0.1."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from cases import MODEL, VLLM_ENVIRONMENT
from servers import EveryServer, ask
from test_in_vllm_server import started
from transformers import AutoModelForCausalLM, AutoTokenizer

from cfgdecode import Grammar, Matcher, Vocabulary

DRAFTS = {"method": "cfgdecode", "num_speculative_tokens": 8}
PROPERTIES = {"favourite_animal": {"type": "string", "maxLength": 20}, "has_been_vaccinated": {"type": "boolean"}}
PET = {"type": "object", "properties": PROPERTIES, "required": list(PROPERTIES)}


@pytest.fixture(scope="module")
def server():
    with started("drafts", f"--speculative-config={json.dumps(DRAFTS)}") as server:
        yield server


def steps_so_far(server):
    metrics = server.client.get(server.url[:-2] + "metrics", cast_to=str)
    return int(float(re.search(r"(?m)^vllm:iteration_tokens_total_count\S* (\S+)", metrics)[1]))


def written(server, prompt, constraint=None, **options):
    """The ids of the prompt and of the output, and the steps that it took."""
    before = steps_so_far(server)
    reply = ask(server, prompt, constraint, extra_body={"return_token_ids": True}, **{"max_tokens": 60, **options})
    return reply.prompt_token_ids, reply.choices[0].token_ids, steps_so_far(server) - before


def test_the_log_names_the_speculator(server):
    assert "Structured outputs are drafted by cfgdecode." in server.log.read_text()


def test_a_new_schema_takes_few_steps_and_each_token_is_the_models_choice(server):
    prompt, output, steps = written(server, "Describe a pet as JSON.", {"json": PET})
    assert 0 < steps <= len(output) / 2
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    with torch.inference_mode():
        logits = model(torch.tensor([prompt + output[:-1]])).logits[0, len(prompt) - 1 :].numpy()
    vocabulary = Vocabulary.from_transformers(AutoTokenizer.from_pretrained(MODEL))
    matcher = Matcher(Grammar.from_json_schema(PET), vocabulary, canonical=True)
    bitmask = np.empty((1, len(vocabulary) // 32), np.int32)
    for token, scores in zip(output, logits, strict=True):
        matcher.fill_bitmask(bitmask, 0)
        assert token == np.where(np.unpackbits(bitmask.view(np.uint8), bitorder="little"), scores, -np.inf).argmax()
        matcher.accept_token(token)


def test_an_earlier_output_is_not_drafted(server):
    """If it were, the same text would take fewer steps the second time."""
    constraint = {"regex": "The secret is [a-z ]+"}
    written(server, "Hello", constraint, max_tokens=2)  # So that both find the grammar compiled.
    first, second = (written(server, "Tell me a secret.", constraint, max_tokens=12) for _ in range(2))
    assert first == second and first[2] > 5


def test_a_request_without_a_constraint_is_drafted_from_its_prompt(server):
    before, words = steps_so_far(server), " red green blue white"
    reply = server.client.completions.create(model=MODEL, prompt=words * 4, max_tokens=8, temperature=0)
    assert reply.choices[0].text == words * 2 and steps_so_far(server) - before <= 4


def test_every_kind_at_once(server):
    EveryServer().test_every_kind_at_once(server)


def test_a_failed_mask_fails_only_its_request(server):
    EveryServer().test_a_failed_mask_fails_only_its_request(server)


def test_another_interface_of_the_speculators_stops_only_the_drafts():
    code = """if True:
        from vllm.v1.worker.gpu.spec_decode.ngram.speculator import NgramGPUSpeculator
        NgramGPUSpeculator.add_request = lambda self, request: None
        import vllm.plugins
        vllm.plugins.load_general_plugins()
        print("the plugin has loaded")
        import cfgdecode.hosts.vllm.speculator
    """
    environment = {**os.environ, **VLLM_ENVIRONMENT}
    result = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, timeout=600)
    assert result.returncode and "the plugin has loaded" in result.stdout
    assert re.search("add_request takes other parameters.* choose another method", result.stderr)
