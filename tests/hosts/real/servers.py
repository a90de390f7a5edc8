"""A real server on 127.0.0.1, and the requests that every one gets, through the openai client."""

import json
import os
import re
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import jsonschema
import lark
import openai
import pytest
from cases import MODEL, POLICY_PROMPT, ROOT, check_policy
from environments import HOME
from transformers import AutoTokenizer

LIMITS = {"CFGDECODE_LIMITS": "work_per_step=3000000"}  # So that TOO_AMBIGUOUS fails soon.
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
STORY = {"type": "object", "properties": {"story": {"type": "string", "minLength": 3}}, "required": ["story"]}
GBNF = '# Three colours\nroot ::= colour (", " colour){2}\ncolour ::= "red" | "green" | "blue"\n'
TOO_AMBIGUOUS = 'start: "go" "x"~3 s "-"~300\ns: s s s s | s s s | s s | "-"'
TOOLS = [
    {"type": "function", "function": {"name": "enrol", "parameters": SCHEMA, "strict": True}},
    {"type": "function", "function": {"name": "leave", "parameters": {"const": {}}, "strict": True}},
]


@contextmanager
def serving(name, command, environment, body_for):
    """`body_for` words a constraint for this server. Constraints are given as vLLM's `structured_outputs`."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    log, empty = HOME / f"{name}.log", HOME / "cwd"
    empty.mkdir(exist_ok=True)  # From HOME itself, `python -m` would take each host's folder for a package.
    with log.open("w") as output:
        process = subprocess.Popen(
            [*command, "--host=127.0.0.1", f"--port={port}"],
            env={**os.environ, **environment, **LIMITS},
            cwd=empty,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        url = f"http://127.0.0.1:{port}/v1"
        client = openai.OpenAI(base_url=url, api_key="unused", max_retries=0, timeout=600)
        wait_for(client, process, log)
        yield SimpleNamespace(client=client, url=url, log=log, name=name, body_for=body_for)
    finally:
        stop(process)


def ask(server, prompt, constraint=None, on_limit=None, **options):
    if on_limit is not None:
        options["extra_body"] = {**on_limit_for(server, on_limit), **options.get("extra_body", {})}
    if constraint:
        options["extra_body"] = {**server.body_for(constraint), **options.get("extra_body", {})}
    options = {"temperature": 0, "max_tokens": 24, **options}
    return server.client.chat.completions.create(model=MODEL, messages=[{"role": "user", "content": prompt}], **options)


def on_limit_for(server, value):
    return {"vllm_xargs" if server.name.startswith("vllm") else "custom_params": {"cfgdecode_on_limit": value}}


def steered(server, prompt, constraint=None, **options):
    """For a test of what is written, since the test model seldom ends a text soon."""
    return ask(server, prompt, constraint, on_limit="warn", **options)


def wait_for(client, process, log):
    deadline = time.monotonic() + 1200
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(openai.APIConnectionError):
            return client.models.list()
        time.sleep(2)
    pytest.fail(f"the server did not start: see {log}")


def stop(process):
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(30)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)  # Its engine and its worker.
    process.wait()


def text_of(reply, index=0):
    assert reply.choices[index].finish_reason == "stop"
    return reply.choices[index].message.content


def content_of(reply, index=0):
    return reply.choices[index].message.content


def check_shortened(server, choice):
    assert choice.finish_reason == "length"
    assert not server.name.startswith("vllm") or choice.stop_reason == "cfgdecode_shortened"


def as_format(schema):
    return {"type": "json_schema", "json_schema": {"name": "value", "schema": schema}}


def check_it_still_answers(server):
    assert text_of(ask(server, "Is the sea salty?", {"choice": ["Yes", "No"]})) in ("Yes", "No")


class EveryServer:
    def test_the_log_names_the_back_end(self, server):
        assert "Structured outputs are enforced by cfgdecode." in server.log.read_text()

    def test_every_kind_at_once(self, server):
        policy = (ROOT / "grammars/policy.lark").read_text("utf-8")
        with ThreadPoolExecutor(8) as pool:
            replies = [
                pool.submit(steered, server, "Describe Ann, aged 30.", response_format=as_format(SCHEMA)),
                pool.submit(steered, server, "Describe Bob, aged 20.", {"json": SCHEMA}),
                pool.submit(steered, server, "Describe a cat as JSON.", response_format={"type": "json_object"}),
                pool.submit(steered, server, "When did Apollo 11 land?", {"regex": r"(?=\d*9)[12]\d{3}"}),
                pool.submit(steered, server, "List pairs.", {"grammar": LARK}),
                pool.submit(ask, server, "Repeat: red, green, black.", {"grammar": GBNF}),
                pool.submit(steered, server, POLICY_PROMPT, {"grammar": policy}, max_tokens=30),
                pool.submit(ask, server, "What is the capital of France?", max_tokens=10),
            ]
            person, other, anything, year, pairs, colours, policy = map(
                content_of, [each.result() for each in replies[:-1]]
            )
        jsonschema.validate(json.loads(person), SCHEMA)
        jsonschema.validate(json.loads(other), SCHEMA)
        assert isinstance(json.loads(anything), dict)
        assert re.fullmatch(r"(?=\d*9)[12]\d{3}", year)
        lark.Lark(LARK).parse(pairs)
        assert re.fullmatch("(red|green|blue)(, (red|green|blue)){2}", colours)
        check_policy(policy)
        assert "Paris" in replies[-1].result().choices[0].message.content

    def test_a_stream(self, server):
        chunks = [
            each.choices[0]
            for each in ask(server, "Describe Ann.", response_format=as_format(SCHEMA), stream=True, max_tokens=80)
        ]
        jsonschema.validate(json.loads("".join(each.delta.content or "" for each in chunks)), SCHEMA)
        assert len(chunks) > 3 and chunks[-1].finish_reason == "stop"

    def test_two_samples(self, server):
        reply = ask(server, "Say a word.", {"regex": "[a-z]{3,9} [0-9]{2}"}, n=2, temperature=1.5, max_tokens=14)
        texts = {text_of(reply, index) for index in range(2)}
        assert len(texts) == 2 and all(re.fullmatch("[a-z]{3,9} [0-9]{2}", text) for text in texts)

    def test_forced_tool_calls(self, server):
        named = {"type": "function", "function": {"name": "enrol"}}
        with ThreadPoolExecutor(2) as pool:
            options = {"tools": TOOLS, "max_tokens": 44, "parallel_tool_calls": False}
            replies = pool.map(
                lambda each: steered(server, "Enrol Ann.", tool_choice=each, **options), [named, "required"]
            )
            (forced,), (required,) = (reply.choices[0].message.tool_calls for reply in replies)
        assert forced.function.name == "enrol"
        for call in (forced.function, required.function):
            jsonschema.validate(json.loads(call.arguments), {"enrol": SCHEMA, "leave": {"const": {}}}[call.name])

    def test_a_tight_limit_cuts_the_output_off(self, server):
        for on_limit, max_tokens in (None, 9), ("cut", 2):  # No sentence fits in the second.
            reply = ask(server, "Tell a very long story.", {"json": STORY}, on_limit, max_tokens=max_tokens)
            assert reply.choices[0].finish_reason == "length" and reply.usage.completion_tokens == max_tokens
            assert getattr(reply.choices[0], "stop_reason", None) is None and not content_of(reply).endswith("}")

    def test_a_steered_output_ends_valid_and_is_marked(self, server):
        options = {"max_tokens": 9, "extra_body": {"skip_special_tokens": False}}
        # The servers give no logprobs, or only some, under speculation.
        reply = steered(
            server, "Tell a very long story.", {"json": STORY}, logprobs="ngram" not in server.name, **options
        )
        jsonschema.validate(json.loads(content_of(reply)), STORY)
        check_shortened(server, reply.choices[0])
        assert reply.usage.completion_tokens <= 9
        stream = steered(server, "Tell a very long story.", {"json": STORY}, stream=True, **options)
        chunks = [each.choices[0] for each in stream]
        assert "".join(each.delta.content or "" for each in chunks) == content_of(reply)
        check_shortened(server, chunks[-1])

    def test_a_steered_output_that_ends_by_itself_is_not_marked(self, server):
        alone = ask(server, "Describe Ann.", {"json": SCHEMA}, max_tokens=80)
        assert text_of(steered(server, "Describe Ann.", {"json": SCHEMA}, max_tokens=80)) == text_of(alone)

    def test_a_stop_string_is_reported_as_a_stop_only_after_a_sentence(self, server):
        for pattern, stop, text, reason in [
            ("one, two, three", ", th", "one, two", "length"),
            ("one, two, three", "ne", "o", "length"),  # In the first token.
            ("one(, two){3}|one, two", "wo, t", "one, t", "length"),
            ("one, two; three|one, two;; four|one, two", ";", "one, two", "stop"),
            ("o|one, two", "ne", "o", "stop"),
        ]:
            options = {"stop": ["never", stop], "logit_bias": {2: -100}}  # It must not end before the stop string.
            choice = ask(server, "Repeat: one, two, three", {"regex": pattern}, **options).choices[0]
            assert (choice.message.content, choice.finish_reason) == (text, reason), pattern

    def test_a_special_token_that_a_grammar_names_is_in_the_text(self, server):
        assert text_of(ask(server, "Hello", {"grammar": 'root ::= "a" <file_sep> "b"'})) == "a<file_sep>b"

    def test_a_one_token_choice_under_a_one_token_limit(self, server):
        choice = ask(server, "Is the sea salty?", {"choice": ["Yes", "No"]}, max_tokens=1).choices[0]
        assert choice.message.content in ("Yes", "No") and choice.finish_reason == "length"

    def test_a_stop_token_of_the_request_waits_for_the_end(self, server):
        dot = [AutoTokenizer.from_pretrained(MODEL).convert_tokens_to_ids(".")]
        options = {"prompt": "The end", "max_tokens": 12, "temperature": 0, "logit_bias": {dot[-1]: 50}}
        body = {**server.body_for({"regex": " [a-z]{2,9}"}), "stop_token_ids": dot}
        choice = server.client.completions.create(model=MODEL, extra_body=body, **options).choices[0]
        assert re.fullmatch(" [a-z]{2,9}", choice.text) and dot[0] in choice.model_extra.values()

    def test_bad_requests_get_our_message(self, server):
        bad_tag = {"type": "structural_tag", "structures": [{"begin": "a", "schema": {}, "end": ""}], "triggers": ["b"]}
        for constraint, options, message in [
            ({"grammar": 'start: "a" missing'}, {}, "used but not defined"),
            ({"grammar": 'root ::= "a'}, {}, "this string is not closed"),
            ({"grammar": "start: WORD\n%import .private.WORD"}, {}, "may be imported here"),
            ({"regex": r"(a+)\1"}, {"n": 2, "temperature": 1}, "backreference"),
            ({"regex": "\x04"}, {}, "cannot spell"),
            ({"json": {"type": "integer", "minimum": 3, "maximum": 2}}, {}, "nothing satisfies it"),
            ({"json": SCHEMA}, {"max_tokens": 3, "on_limit": "warn"}, "would do"),
            ({"json": SCHEMA}, {"on_limit": "yes"}, "cfgdecode_on_limit must be"),
            ({"regex": "a" * 100_001}, {}, "source_size"),
            ({"structural_tag": json.dumps(bad_tag)}, {}, "structural tag at #/structures"),
            ({"json": {"not": {"uniqueItems": True}}}, {}, "CFGDECODE_IGNORE=uniqueItems"),
        ]:
            with pytest.raises(openai.BadRequestError, match=message):
                ask(server, "Hello", constraint, **options)
        with pytest.raises(openai.APIError, match="this string is not closed"):
            list(ask(server, "Hello", {"grammar": 'root ::= "a'}, stream=True))
        check_it_still_answers(server)

    def test_a_failed_mask_fails_only_its_request(self, server):
        with ThreadPoolExecutor(3) as pool:
            beside = pool.submit(ask, server, "Repeat: red, green, black.", {"grammar": GBNF})
            failing = pool.submit(steered, server, "Go.", {"grammar": TOO_AMBIGUOUS}, max_tokens=60)
            stream = pool.submit(
                lambda: list(steered(server, "Go.", {"grammar": TOO_AMBIGUOUS}, max_tokens=60, stream=True))
            )
        assert isinstance(failing.exception(), openai.InternalServerError)
        assert isinstance(stream.exception(), openai.APIError)
        assert re.search("cfgdecode cannot go on .* work_per_step", server.log.read_text())
        assert text_of(beside.result()).count(",") == 2
        check_it_still_answers(server)
