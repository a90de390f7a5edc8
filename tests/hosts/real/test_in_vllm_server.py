"""A real `vllm serve` on 127.0.0.1, through the openai client. A start takes minutes, and a token up to a second."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import jsonschema
import lark
import openai
import pytest
from cases import MODEL, POLICY_PROMPT, ROOT, VLLM_ENVIRONMENT, check_policy, run_documented, run_example
from environments import HOME

LIMITS = {"CFGDECODE_LIMITS": "work_per_step=3000000"}  # So that TOO_AMBIGUOUS fails soon.
OPTIONS = [
    *["--host=127.0.0.1", "--dtype=float32", "--max-model-len=512", "--max-num-seqs=8", "--enforce-eager"],
    *['--compilation-config={"custom_ops":["none"]}', '--kernel-config={"enable_jit_warmup":false}'],
    *["--enable-auto-tool-choice", "--tool-call-parser=hermes"],
]
NGRAM = {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_min": 1, "prompt_lookup_max": 3}
MODES = {"plain": [], "ngram": [f"--speculative-config={json.dumps(NGRAM)}"]}

# XGrammar would refuse multipleOf, so an answer also shows who made it.
SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string", "maxLength": 12}, "age": {"type": "integer", "multipleOf": 7}},
    "required": ["name", "age"],
}
LARK = r"""
start: "[" listed{pair{WORD, INT}} "]"
listed{item}: item ("," item)~0..1
pair{key, value}: key "::=" value
WORD: /[a-z]{1,6}/
%import common.INT
"""
GBNF = '# Three colours\nroot ::= colour (", " colour){2}\ncolour ::= "red" | "green" | "blue"\n'
TOO_AMBIGUOUS = 'start: "go" "x"~3 s "-"~300\ns: s s s s | s s s | s s | "-"'
TOOLS = [
    {"type": "function", "function": {"name": "enrol", "parameters": SCHEMA, "strict": True}},
    {"type": "function", "function": {"name": "leave", "parameters": {"const": {}}, "strict": True}},
]


@pytest.fixture(scope="module", params=MODES)
def server(request):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    log = HOME / f"vllm-{request.param}.log"
    command = [Path(sys.executable).with_name("vllm"), "serve", MODEL, f"--port={port}", *OPTIONS]
    with log.open("w") as output:
        process = subprocess.Popen(
            [*command, *MODES[request.param]],
            env={**os.environ, **VLLM_ENVIRONMENT, **LIMITS},
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        url = f"http://127.0.0.1:{port}/v1"
        client = openai.OpenAI(base_url=url, api_key="unused", max_retries=0, timeout=600)
        wait_for(client, process, log)
        yield SimpleNamespace(client=client, url=url, log=log, mode=request.param)
    finally:
        stop(process)


def wait_for(client, process, log):
    deadline = time.monotonic() + 1200
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(openai.APIConnectionError):
            return client.models.list()
        time.sleep(2)
    pytest.fail(f"vLLM did not start: see {log}")


def stop(process):
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(30)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)  # Its engine and its worker.
    process.wait()


def ask(server, prompt, constraint=None, **options):
    if constraint:
        options["extra_body"] = {"structured_outputs": constraint, **options.get("extra_body", {})}
    options = {"temperature": 0, "max_tokens": 24, **options}
    return server.client.chat.completions.create(model=MODEL, messages=[{"role": "user", "content": prompt}], **options)


def text_of(reply, index=0):
    assert reply.choices[index].finish_reason == "stop"
    return reply.choices[index].message.content


def as_format(schema):
    return {"type": "json_schema", "json_schema": {"name": "value", "schema": schema}}


def check_it_still_answers(server):
    assert text_of(ask(server, "Is the sea salty?", {"choice": ["Yes", "No"]})) in ("Yes", "No")


def test_the_log_names_the_back_end(server):
    assert "Structured outputs are enforced by cfgdecode." in server.log.read_text()


def test_every_kind_at_once(server):
    policy = (ROOT / "grammars/policy.lark").read_text("utf-8")
    with ThreadPoolExecutor(8) as pool:
        replies = [
            pool.submit(ask, server, "Describe Ann, aged 30.", response_format=as_format(SCHEMA)),
            pool.submit(ask, server, "Describe Bob, aged 20.", {"json": SCHEMA, "disable_any_whitespace": True}),
            pool.submit(ask, server, "Describe a cat as JSON.", response_format={"type": "json_object"}),
            pool.submit(ask, server, "When did Apollo 11 land?", {"regex": r"(?=\d*9)[12]\d{3}"}),
            pool.submit(ask, server, "List pairs.", {"grammar": LARK}),
            pool.submit(ask, server, "Repeat: red, green, black.", {"grammar": GBNF}),
            pool.submit(ask, server, POLICY_PROMPT, {"grammar": policy}, max_tokens=30),
            pool.submit(ask, server, "What is the capital of France?", max_tokens=10),
        ]
        person, compact, anything, year, pairs, colours, policy = (text_of(each.result()) for each in replies[:-1])
    jsonschema.validate(json.loads(person), SCHEMA)
    jsonschema.validate(json.loads(compact), SCHEMA)
    assert compact.startswith('{"name":"')
    assert isinstance(json.loads(anything), dict)
    assert re.fullmatch(r"(?=\d*9)[12]\d{3}", year)
    lark.Lark(LARK).parse(pairs)
    assert re.fullmatch("(red|green|blue)(, (red|green|blue)){2}", colours)
    check_policy(policy)
    assert "Paris" in replies[-1].result().choices[0].message.content


def test_a_stream(server):
    chunks = [each.choices[0] for each in ask(server, "Describe Ann.", response_format=as_format(SCHEMA), stream=True)]
    jsonschema.validate(json.loads("".join(each.delta.content or "" for each in chunks)), SCHEMA)
    assert len(chunks) > 3 and chunks[-1].finish_reason == "stop"


def test_two_samples(server):
    reply = ask(server, "Say a word.", {"regex": "[a-z]{3,9} [0-9]{2}"}, n=2, temperature=1.5, seed=1, max_tokens=8)
    texts = {text_of(reply, index) for index in range(2)}
    assert len(texts) == 2 and all(re.fullmatch("[a-z]{3,9} [0-9]{2}", text) for text in texts)


def test_forced_tool_calls(server):
    named = {"type": "function", "function": {"name": "enrol"}}
    with ThreadPoolExecutor(2) as pool:
        options = {"tools": TOOLS, "max_tokens": 44, "parallel_tool_calls": False}
        replies = pool.map(lambda each: ask(server, "Enrol Ann.", tool_choice=each, **options), [named, "required"])
        (forced,), (required,) = (reply.choices[0].message.tool_calls for reply in replies)
    assert forced.function.name == "enrol"
    for call in (forced.function, required.function):
        jsonschema.validate(json.loads(call.arguments), {"enrol": SCHEMA, "leave": {"const": {}}}[call.name])


def test_a_tight_limit_ends_valid(server):
    story = {"type": "object", "properties": {"story": {"type": "string"}}, "required": ["story"]}
    reply = ask(server, "Tell a very long story.", response_format=as_format(story), max_tokens=9)
    jsonschema.validate(json.loads(text_of(reply)), story)
    assert reply.usage.completion_tokens <= 9


def test_a_one_token_choice_under_a_one_token_limit(server):
    choice = ask(server, "Is the sea salty?", {"choice": ["Yes", "No"]}, max_tokens=1).choices[0]
    assert choice.message.content in ("Yes", "No") and choice.finish_reason == "length"


def test_a_stop_token_of_the_request_waits_for_the_end(server):
    dot = server.client.post(server.url[:-2] + "tokenize", cast_to=object, body={"prompt": "."})["tokens"]
    options = {"prompt": "The end", "max_tokens": 8, "temperature": 0, "logit_bias": {dot[-1]: 50}}
    body = {"structured_outputs": {"regex": " [a-z]{2,9}"}, "stop_token_ids": dot}
    choice = server.client.completions.create(model=MODEL, extra_body=body, **options).choices[0]
    assert re.fullmatch(" [a-z]{2,9}", choice.text) and choice.stop_reason == dot[-1]


def test_drafts_are_taken_and_refused(server):
    if server.mode != "ngram":
        pytest.skip("needs speculation")
    prompt = "Repeat: one two three four 55 five six seven eight"
    assert re.fullmatch("one two[a-z ]*", text_of(ask(server, prompt, {"regex": "one two[a-z ]*"}, max_tokens=12)))
    metrics = server.client.get(server.url[:-2] + "metrics", cast_to=str)
    drafted, accepted = (
        float(re.search(rf"(?m)^vllm:spec_decode_num_{name}_tokens_total\S* (\S+)", metrics)[1])
        for name in ("draft", "accepted")
    )
    assert drafted > accepted > 0


def test_bad_requests_get_our_message(server):
    unknown_format = {"type": "structural_tag", "format": {"type": "sonnet"}}
    for constraint, options, message in [
        ({"grammar": 'start: "a" missing'}, {}, "used but not defined"),
        ({"grammar": 'root ::= "a'}, {}, "this string is not closed"),
        ({"grammar": "start: WORD\n%import .private.WORD"}, {}, "own grammars may be imported"),
        ({"regex": r"(a+)\1"}, {"n": 2, "temperature": 1}, "backreference"),
        ({"regex": "\x04"}, {}, "cannot spell"),
        ({"json": {"type": "integer", "minimum": 3, "maximum": 2}}, {}, "nothing satisfies it"),
        ({"json": SCHEMA}, {"max_tokens": 3}, "would do"),
        ({"structural_tag": json.dumps(unknown_format)}, {}, "structural tag at #/format"),
        ({"regex": "a"}, {"extra_body": {"use_beam_search": True}}, "beam search cannot"),
    ]:
        with pytest.raises(openai.BadRequestError, match=message):
            ask(server, "Hello", constraint, **options)
    with pytest.raises(openai.APIError, match="this string is not closed"):
        list(ask(server, "Hello", {"grammar": 'root ::= "a'}, stream=True))
    check_it_still_answers(server)


def test_a_failed_mask_fails_only_its_request(server):
    with ThreadPoolExecutor(3) as pool:
        beside = pool.submit(ask, server, "Repeat: red, green, black.", {"grammar": GBNF})
        failing = pool.submit(ask, server, "Go.", {"grammar": TOO_AMBIGUOUS}, max_tokens=60)
        stream = pool.submit(lambda: list(ask(server, "Go.", {"grammar": TOO_AMBIGUOUS}, max_tokens=60, stream=True)))
    assert isinstance(failing.exception(), openai.InternalServerError)
    assert isinstance(stream.exception(), openai.APIError)
    assert re.search("cfgdecode cannot go on .* work_per_step", server.log.read_text())
    assert text_of(beside.result()).count(",") == 2
    check_it_still_answers(server)


def test_the_documented_code_and_the_example(server):
    if server.mode != "plain":
        pytest.skip("once is enough")
    names = run_documented("vLLM", {"http://127.0.0.1:8000/v1": server.url})
    assert isinstance(names["city"], names["City"])
    column = "(id|name|email)"
    assert re.fullmatch(f"SELECT {column}(, {column})* FROM users;\n", run_example("vllm_client.py", server.url))
