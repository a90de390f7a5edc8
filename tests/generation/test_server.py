"""Generator.from_server, against a stand-in that has cfgdecode's own masks. `make test-hosts` tries real servers."""

import asyncio
import json
import logging
import os
import pickle
import re
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import time
import traceback
from contextlib import contextmanager
from typing import Annotated, Literal

import pydantic
import pytest
from call_templates import HERMES, OTHER_HABITS, USER, own_turn, template
from stand_in_server import EOS, Refusal, StandIn
from templates import Actor, real_templates
from test_call_formats import DEFINITIONS, RICH, one_template_of_each_format

from cfgdecode import (
    ArgumentError,
    BatchError,
    BudgetWarning,
    CheckFailed,
    Generator,
    Grammar,
    GrammarError,
    OutputCutOff,
    OutputError,
    Reasoning,
    ServerError,
    ToolCall,
    ToolReply,
    Tools,
)
from cfgdecode.formats.transport import HEADER, from_request
from cfgdecode.generation.server.retries import _placed
from cfgdecode.generation.stream import finished_result, reply_so_far
from cfgdecode.runtimes.server.completions import Token

SERVERS = {"vllm": {}, "sglang": {"kind": "sglang"}, "gateway": {"kind": "other", "tokenizes": False}}
every_server = pytest.mark.parametrize("kind", SERVERS)
KEY = "sk-very-secret-123"


class Boat(pydantic.BaseModel):
    name: str = pydantic.Field(description="As painted on the bow.")
    crew: int

    @pydantic.field_validator("crew")
    @classmethod
    def fits(cls, crew, info):
        if crew > (info.context or 99):
            raise ValueError("too many")
        return crew


ADA = '{"name": "Ada é", "crew": 3}'


def tide(port: str):
    """The tide table of a port."""


@contextmanager
def serving(*lines, kind="vllm", client=None, **options):
    with StandIn(*[list(lines)] * bool(lines), **SERVERS[kind] | options) as server:
        yield server, Generator.from_server(server.url, **client or {})


def answering(server, reply, route="completions"):
    answer = server.answer
    server.answer = lambda asked, body: reply if asked.endswith(route) else answer(asked, body)


def prompt_of(server):
    """Of the last request, except for those that ask what the model wants after a quotation mark."""
    body = [each for each in server.completions() if each.get("max_tokens") != 3][-1]
    return json.dumps(body["messages"]) if "messages" in body else server.decode(body["prompt"])


@every_server
def test_a_call_run_acall_and_stream(kind):
    with serving(ADA, kind=kind) as (server, generate):
        boat = Boat(name="Ada é", crew=3)
        assert generate("A boat?", Boat) == asyncio.run(generate.acall("A boat?", Boat)) == boat
        assert "As painted on the bow." in prompt_of(server) and generate.model == "stand-in"
        result = generate.run("A boat?", Boat)
        assert (result.text, result.new_tokens, result.attempts, result.shortened) == (ADA, 30, 1, False)
        stream = generate.stream("A boat?", Boat)
        partials = [stream.partial for _ in stream]
        assert {"name": "Ad"} in partials and partials[-1] == boat.model_dump() and stream.result() == boat
        assert generate("A boat?") == ADA and generate("A boat?", max_new_tokens=3) == '{"n'


GRAMMARS = [
    (Grammar.from_regex(re.compile("[a-c]+", re.IGNORECASE)), "abx", "aB"),
    (Grammar.from_choices(["red", "green"]), "blue", "green"),
    (Literal["a b", "c"], "a", "c"),
    (
        Grammar.from_json_schema({"required": ["a", "b"]}, whitespace="compact", key_order="any"),
        '{"b": 1',
        '{"b":1,"a":2}',
    ),
    (Grammar.from_lark('other: "a"+\nstart: "b"\n%ignore " "', start="other", whitespace="compact"), "a a", "aa"),
    (Grammar.from_gbnf('root ::= "x"\nmain ::= "a" <|user|> "b"', start="main"), "x", "a<|user|>b"),
    (Grammar.substring("The tide is high."), "tide was", "tide is"),
    (Annotated[list[Annotated[str, Grammar.builtin("arithmetic")]], "Sums."], '["1+"]', '["1+2"]'),
    (Grammar.text_until(":").named("key") + Grammar.from_type(int).repeat(at_most=1), "a:x", "a:1"),
    (Grammar.builtin("python"), "def", "x = 1"),
]


@pytest.mark.parametrize(("grammar", "wrong", "right"), GRAMMARS)
def test_each_kind_of_grammar_is_enforced_there(grammar, wrong, right):
    with serving(right) as (server, generate):
        assert generate.run("Go.", grammar).text == right
        sent = from_request(server.completions()[-1]["structured_outputs"]["grammar"])
    assert sent.matches(right) and not sent.matches(wrong)


# A server gives a template the arguments as a dict, on which DeepSeek V3's raise.
@pytest.mark.parametrize("name", [each for each in one_template_of_each_format() if not each.startswith("deepseekv3")])
def test_tools_have_the_format_and_the_prompt_of_a_local_model(name):
    source, stops = (real_templates() | OTHER_HABITS)[name], ["<|im_end|>"]
    line = own_turn(source, [("tide", RICH)], [EOS, *stops], reasoning_content="Hm.") or ""
    with serving(line, template=source, stops=stops) as (server, generate):
        for required in [True, False] if line else []:
            tools, local = Tools(DEFINITIONS, required=required), Actor(source, line, stops=stops)
            assert generate([USER], tools) == local([USER], tools) == ToolReply([ToolCall("tide", RICH)])
            assert re.sub(r"\d\d:\d\d\S*", "", prompt_of(server)) == re.sub(r"\d\d:\d\d\S*", "", local.prompt)


@every_server
def test_an_agents_two_turns(kind):
    tools, chat = Tools([tide], answer=Boat), [USER]
    with serving(own_turn(template(HERMES), [("tide", {"port": "Brest"})]), kind=kind) as (server, generate):
        reply = generate(chat, tools)
        assert reply.calls == [ToolCall("tide", {"port": "Brest"})] and "The tide table" in prompt_of(server)
        server.lines = [ADA]
        chat += [reply.as_message(), {"role": "tool", "tool_call_id": reply.calls[0].id, "content": {"high": "06:12"}}]
        assert generate(chat, tools).answer.crew == 3
        assert "Brest" in prompt_of(server) and "06:12" in prompt_of(server)


def test_thinking_that_the_servers_template_opens():
    with serving(f"Hm.</think>{ADA}", f"\n</think>\n\n{ADA}", template=template(HERMES, prompt="<think>\n")) as (
        _,
        generate,
    ):
        assert generate("A boat?", Reasoning(Boat), return_reasoning=True)[1] == "Hm."
        assert generate.run("A boat?", Boat).text == "".join(generate.stream("A boat?", Boat)) == ADA
        assert generate.run("A boat?", Boat, prefix='{"na').text == ADA


def test_the_thinking_in_free_text_can_be_told_from_the_rest():
    with serving("Hm.</think>Ada.", template=template(HERMES, prompt="<think>")) as (_, generate):
        stream = generate.stream("A boat?")
        assert finished_result(stream).text == "Hm.</think>Ada." and reply_so_far(stream)[:2] == ("Hm.", "Ada.")


def test_thinking_that_a_gateways_server_has_parsed():
    with serving(kind="gateway") as (server, generate):
        choice = {"message": {"content": ADA, "reasoning": "Hm."}, "finish_reason": "stop"}
        answer = server.answer
        server.answer = lambda route, body: {"choices": [choice]} if "chat" in route else answer(route, body)
        assert generate("A boat?", Reasoning(Boat), return_reasoning=True)[1] == "Hm."
        assert generate("A boat?", Boat).crew == 3


@every_server
def test_a_prefix_and_a_begun_answer(kind):
    with serving(ADA, kind=kind) as (server, generate):
        for chat, prefix in ([USER], '{"name": "A'), ([USER, {"role": "assistant", "content": '{"name": "A'}], ""):
            assert generate.run(chat, Boat, prefix=prefix).text == ADA
            assert re.search(r'name\\?": \\?"A("}])?$', prompt_of(server))
        with pytest.raises(ArgumentError, match="no sentence begins with the prefix"):
            generate("A boat?", Boat, prefix="[")


@pytest.mark.parametrize("text", ['Press "Go" now', "Press ", ""])
def test_a_quotation_mark_that_is_text_does_not_cut_the_string(text):
    lines = (
        ['["Press "Go" now"]', r'["Press \"Go" now"]', r'["Press \"Go\" now"]']
        if "Go" in text
        else [json.dumps([text])]
    )
    with serving(*lines) as (_, generate):
        assert generate("Copy it.", list[str]) == json.loads("".join(generate.stream("Copy it.", list[str]))) == [text]


def test_a_doubtful_quotation_mark_at_the_end_of_the_context():
    with serving('["Press "]') as (server, generate):
        server.context = 15
        assert generate("x", list[str], describe=False) == ["Press "]


def test_a_prompt_with_no_template():
    with serving("7") as (server, generate):
        assert generate("Seven:", int, chat_template=False) == 7 and prompt_of(server) == "Seven:"


def test_an_image_goes_as_a_chat():
    content = [{"type": "image", "url": "data:image/png;base64,AAAA"}, {"type": "text", "text": "How many?"}]
    with serving("7") as (server, generate):
        assert generate([{"role": "user", "content": content}], int, describe=False) == 7
        assert server.completions()[0]["messages"][0]["content"][0]["image_url"]["url"].startswith("data:")
        with pytest.raises(ArgumentError, match="only by its address"):
            generate([{"role": "user", "content": [{"type": "image", "image": object()}]}], int)


def test_classify_gives_the_shares_of_a_local_model():
    with serving("yes", "no") as (_, generate):
        shares = generate.classify("Is it?", ["no", "yes", "yes and no"])
    assert list(shares) == ["yes", "no", "yes and no"] and shares["yes"] == pytest.approx(1 / (1 + 2.718**-1), 0.01)


# Limits and keywords


@every_server
def test_the_token_limit(kind):
    with serving("98765", kind=kind) as (server, generate):
        with pytest.raises(OutputCutOff, match="after 2 tokens") as failure:
            generate("How many?", int, max_new_tokens=2)
        assert failure.value.text == "98"
        with pytest.warns(BudgetWarning):
            assert generate.run("How many?", int, max_new_tokens=3, on_limit="warn").shortened
        assert generate("How many?", Literal["9", "x"], max_new_tokens=1) == "9"
        with pytest.raises(OutputCutOff):
            generate("How many?", max_new_tokens=2, on_limit="raise")
        server.context = 100
        generate.clear_cache()
        assert generate("How many?", int) == 98765


def test_a_prompt_that_fills_the_context():
    with serving("98765") as (server, generate):
        server.context = 15
        with pytest.raises(OutputCutOff, match="context is full"):
            generate("x" * 10, int, describe=False)
        with pytest.raises(ArgumentError, match="the prompt has 23 tokens"):
            generate("x" * 20, int, describe=False)


@every_server
def test_a_character_that_the_limit_cuts_is_no_text(kind):
    with serving("abé", kind=kind) as (_, generate):
        for grammar in Grammar.from_regex(".{3}"), Grammar.from_regex("[a-zé]+"):
            with pytest.raises(OutputCutOff, match="after 3 tokens"):
                generate("Go.", grammar, max_new_tokens=3)
            with pytest.raises(OutputCutOff, match="after 3 tokens"):
                generate.stream("Go.", grammar, max_new_tokens=3).result()
        assert generate("Go.", max_new_tokens=3) == "".join(generate.stream("Go.", max_new_tokens=3)) == "ab"


def test_a_gateway_that_begins_a_new_reply_is_not_taken_to_go_on_from_a_prefix():
    with serving("123", kind="gateway") as (server, generate):
        assert generate("How many?", int, prefix="1") == 123
        generate.clear_cache()
        dropped = "continue_final_message", "add_generation_prompt", "vllm_xargs"
        server.before = lambda route, body: [body.pop(each, None) for each in dropped]
        assert generate("How many?", int) == 123
        with pytest.raises(ServerError, match="continue_final_message"):  # The text would be 1123.
            generate("How many?", int, prefix="1")


def test_a_shortened_output_is_known_by_its_stop_reason_alone():
    with serving() as (server, generate):  # As under vLLM's Rust front end.
        answering(server, {"choices": [{"text": "98", "finish_reason": "stop", "stop_reason": "cfgdecode_shortened"}]})
        with pytest.warns(BudgetWarning):
            assert generate.run("How many?", int, max_new_tokens=3, on_limit="warn").shortened
        with pytest.raises(OutputCutOff):
            generate("How many?", int, max_new_tokens=3)
        assert server.completions()[-1]["skip_special_tokens"] is False


def test_a_sentence_that_ends_with_a_stop_string_is_whole():
    with serving() as (server, generate):
        answering(server, {"choices": [{"text": "Yes", "finish_reason": "length", "stop_reason": "."}]})
        assert generate("Is it?", Grammar.from_regex(r"(\w+\.)+"), stop_strings=".") == "Yes."


def test_the_counts_of_tokens_do_not_depend_on_a_prefix_or_a_retry():
    with serving('{"name": "Ada", "crew": 70}', '{"name": "Ada", "crew": 3}') as (server, generate):
        retried = generate.run("A boat?", Boat, context=10, retries=3)
        server.lines = server.lines[1:]
        plain, begun = generate.run("A boat?", Boat), generate.run("A boat?", Boat, prefix='{"')
    assert plain.prompt_tokens == retried.prompt_tokens == begun.prompt_tokens
    assert plain.new_tokens == retried.new_tokens == begun.new_tokens + 2


def test_keywords():
    with serving("one, two", "two", "three") as (server, generate):
        assert generate("Count.", stop_strings=[","]) == "one," and server.completions()[-1]["temperature"] == 0
        with pytest.raises(OutputCutOff, match="stop string"):
            generate("Count.", Grammar.from_choices(["one, two"]), stop_strings=[","])
        options = {"do_sample": True, "temperature": 2.0, "top_p": 0.9, "seed": 5, "num_return_sequences": 8}
        samples = generate("Count.", Literal["one, two", "two", "three"], **options)
        assert len(set(samples)) > 1 and samples == generate("Count.", Literal["one, two", "two", "three"], **options)
        assert server.completions()[-1]["top_p"] == 0.9


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda generate: generate.explain("a", int), ArgumentError, "cannot explain"),
        (lambda generate: generate("a", int, num_beams=2), ArgumentError, "no keyword num_beams"),
        (lambda generate: generate("a", int, logits_processor=[]), ArgumentError, "no keyword logits_processor"),
        (lambda generate: generate("a", int, chat_template={"day": {1}}), ArgumentError, "only as JSON"),
        (lambda generate: generate("a", int, canonical=False), ArgumentError, "canonical"),
        (lambda generate: generate("a", Grammar.from_lark('start: "a"', parser="lalr")), GrammarError, "lalr"),
        (lambda generate: generate.batch(["a"], Grammar.token(7)), GrammarError, "by its id"),
        (lambda generate: generate("a", Grammar.from_gbnf("root ::= !<|user|>")), GrammarError, "negated"),
    ],
)
def test_what_a_server_cannot_do_is_refused_by_name(call, error, message):
    with serving() as (server, generate), pytest.raises(error, match=message):
        call(generate)
    assert not server.completions()


# Checks


@every_server
def test_a_validator_asks_again_from_the_last_good_part(kind):
    lines = ['{"name": "Ada", "crew": 70}', '{"name": "Ada", "crew": 3}']
    with serving(*lines, kind=kind) as (server, generate):
        with pytest.raises(OutputError, match=r"(?s)too many.*retries=3"):
            generate("A boat?", Boat, context=10)
        result = generate.run("A boat?", Boat, context=10, retries=12)
        assert result.value.crew == 3 and result.attempts > 1
        assert re.search(r'Ada\\?"', prompt_of(server))
        stream = generate.stream("A boat?", Boat, context=10, retries=12)
        assert "".join(stream) == lines[1] and stream.result().crew == 3


def test_the_likeliest_other_way_is_tried_next():
    def is_short(text):
        if len(text) > 3:
            raise CheckFailed("too long", at=4)

    with serving("Petrel", "Aurora", "Ada") as (_, generate):
        grammar = Grammar.from_regex("[A-Za-z]+").checked(is_short)
        result = generate.run("A boat?", grammar)
        assert (result.value, result.attempts) == ("Ada", 3)
        with pytest.raises(OutputError, match="no output passed in 2 attempts") as failure:
            generate("A boat?", grammar, retries=1)
        assert [each.text for each in failure.value.attempts] == ["Petrel", "Aurora"]


@pytest.mark.parametrize("name", ["Zoë", "Zoë 帆船 😀 x"])
def test_a_retry_keeps_a_good_part_that_is_not_ascii(name):
    lines = [f'{{"name": "{name}", "crew": 70}}', f'{{"name": "{name}", "crew": 3}}', '{"name": "Bob", "crew": 1}']
    with serving(*lines) as (_, generate):
        result = generate.run("A boat?", Boat, context=10, retries=3)
    assert (result.text, result.attempts) == (lines[1], 2)


@pytest.mark.parametrize("parts", [["", " ë"], [" \xc3", "\xab"], [" \ufffd", "\ufffd"]])
def test_tokens_are_found_after_each_servers_parts_of_a_character(parts):
    tokens = [Token(each, 1, {}) for each in ["a", *parts, " ", "b", EOS]]
    assert [offset for offset, _ in _placed(tokens, "a ë b", 0)] == [0, 1, 3, 4]


@pytest.mark.parametrize("other", ["<|im_end|>", "</s>", "[INST]", "\ufffd", "", "\xe4\xb8", " \xd0"])
def test_a_retry_does_not_take_a_special_token_or_a_part_of_a_character_for_text(other):
    def is_new(text):
        if text == "ab":
            raise ValueError("taken")

    scores = {"tokens": ["a", "b"], "token_logprobs": [0, -1], "top_logprobs": [{}, {"b": -1, other: -2, "c": -3}]}
    first = {"choices": [{"text": "ab", "logprobs": scores, "finish_reason": "stop"}]}
    with serving("ac", kind="sglang") as (server, generate):
        answer = server.answer
        server.answer = lambda route, body: (
            first if "ebnf" in body and "cfgdecode_after" not in body["custom_params"] else answer(route, body)
        )
        assert generate("Go.", Grammar.from_regex(".+").checked(is_new)) == "ac"
        assert server.completions()[-1]["custom_params"]["cfgdecode_after"] == "ac"


def test_sql_is_checked_here_and_its_tables_are_told():
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE ships (name TEXT)")
    with serving("SELECT title FROM ships", "SELECT name FROM ships") as (server, generate):
        assert generate("Which ships?", Grammar.from_sqlite(database)) == "SELECT name FROM ships"
        assert "ships" in prompt_of(server).partition("Which")[0]


# Servers that fail


@every_server
@pytest.mark.parametrize("line", ['{"name": "Ada", "crew": "3"}', '{"name": "Ada"', "Sure!", ""])
def test_a_server_without_cfgdecode_gives_an_error(kind, line):
    with serving(line, kind=kind, enforces=False) as (_, generate):
        with pytest.raises(OutputError, match="running cfgdecode") as failure:
            generate("A boat?", Boat)
        assert failure.value.text == line
        given = []
        with pytest.raises(OutputError, match="running cfgdecode"):
            given.extend(generate.stream("A boat?", Boat))
        assert '{"name": "Ada", "crew": '.startswith("".join(given))


@pytest.mark.parametrize(
    ("message", "prefix"),
    [({"content": "Sure, 42"}, ""), ({"content": "abc"}, "1"), ({"content": "No idea.", "reasoning": "42"}, "")],
)
def test_a_wrong_reply_to_a_chat_is_not_passed_over(message, prefix):
    with serving(kind="gateway") as (server, generate):
        assert generate("How many?", int, prefix="1")  # It learns that the gateway continues a message.
        answering(server, {"choices": [{"message": message, "finish_reason": "stop"}]})
        with pytest.raises(OutputError, match="running cfgdecode"):
            generate("How many?", Grammar.from_regex("[0-9]*"), prefix=prefix)


def test_an_answer_that_a_gateways_server_took_for_thinking():
    with serving(kind="gateway") as (server, generate):
        answering(server, {"choices": [{"message": {"reasoning": "42"}, "finish_reason": "stop"}]})
        assert generate("How many?", Grammar.from_regex("[0-9]*")) == "42"


@pytest.mark.parametrize("status", [403, 405])
def test_a_server_that_has_only_whole_replies_to_chats(status):
    with serving(client={"model": "any"}) as (server, generate):
        server.before = refusing(status, route="models")
        answering(server, "<html>", "tokenize")
        answering(server, {"choices": [{"message": {"content": "7"}, "finish_reason": "stop"}]}, "chat/completions")
        assert generate("How many?", int) == asyncio.run(generate.acall("How many?", int)) == 7


def test_an_adapter_has_the_context_of_its_model():
    with serving("7", client={"model": "tuned"}) as (server, generate):
        server.context = 100
        answering(server, {"data": [{"id": "base", "max_model_len": 100}, {"id": "tuned", "parent": "base"}]}, "models")
        assert generate("How many?", int) == 7


def refusing(*statuses, route="completions", message="no"):
    waiting = list(statuses)

    def before(asked, _):
        if asked.endswith(route) and waiting:
            raise Refusal(waiting.pop(0), message)

    return before


@pytest.mark.parametrize("route", ["completions", "models", "tokenize"])
def test_a_passing_failure_is_retried_and_a_lasting_one_is_named(route):
    with serving("7") as (server, generate):
        server.before = refusing(503, 429, 503, 429, 500, route=route)
        with pytest.raises(ServerError, match="answered 503: no") as failure:
            generate("How many?", int)
        assert pickle.loads(pickle.dumps(failure.value)).status == 503
        assert generate("How many?", int) == 7


@pytest.mark.parametrize("status", [500, 503])
def test_a_failure_while_the_template_is_read_is_not_remembered(status):
    source = real_templates()["qwen3_coder"]
    with serving(own_turn(source, [("tide", {"port": "Brest"})], ["<|im_end|>"]), template=source) as (
        server,
        generate,
    ):
        refuse = refusing(status, status, status, route="tokenize")
        server.before = lambda route, body: "tool_calls" in str(body) and refuse(route, body)
        with pytest.raises(ServerError):
            generate([USER], Tools([tide]))
        assert "<function=tide>" in generate.run([USER], Tools([tide])).text


def test_a_template_that_raises_in_sglang_is_no_failure_of_the_server():
    with serving("7", kind="sglang", client={"max_retries": 0}) as (server, generate):
        refuse = refusing(*[500] * 99, route="tokenize", message="Internal server error during tokenization: no")
        server.before = lambda route, body: "'role': 'system'" in str(body) and refuse(route, body)
        assert generate([{"role": "system", "content": "Be brief."}, USER], int) == 7
        assert "Be brief." in prompt_of(server)


def test_a_server_that_is_down_or_slow():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        generate = Generator.from_server(f"http://127.0.0.1:{unused.getsockname()[1]}", max_retries=0)
        with pytest.raises(BatchError) as failure:
            generate.batch(["a", "b"], Tools([tide]))
        assert all("cannot be reached" in str(each) for each in failure.value.results)
    with serving("7", client={"timeout": 0.05, "max_retries": 0}) as (server, generate):
        server.before = lambda route, body: time.sleep(0.3)
        with pytest.raises(ServerError, match=r"no answer within 0\.05 seconds"):
            generate("How many?", int)


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ([{"choices": [{"text": "7"}]}], "ended its reply too soon"),
        ([{"choices": [{"text": "7"}]}, {"error": {"message": "out of memory"}}], "out of memory"),
        ([{"choices": [{"text": "7", "finish_reason": "abort"}]}], "'abort'"),
        ([{"choices": ["7"]}], "not as in OpenAI's API"),
        (["7"], "no JSON object"),
    ],
)
def test_a_broken_stream_is_no_value(reply, message):
    with serving() as (server, generate):
        answer = server.answer
        server.answer = lambda route, body: reply if "completions" in route else answer(route, body)
        with pytest.raises(ServerError, match=message):
            generate.stream("How many?", int).result()


def test_another_back_end_refuses_the_grammar():
    with serving() as (server, generate):
        server.before = refusing(400, message="Invalid grammar specification.")
        with pytest.raises(ServerError, match="Is the server running cfgdecode"):
            generate("How many?", int)


@pytest.mark.parametrize(
    "data",
    [
        "{",
        '{"version": 1, "kind": "pickle"}',
        '{"version": 1, "kind": "tool_arguments", "schema": "{}", "style": "[]"}',
    ],
)
def test_a_server_refuses_bad_data(data):
    with pytest.raises(GrammarError, match="the grammar's data"):
        from_request(HEADER + data)


def test_which_model():
    with serving("7") as (server, generate):
        server.models = ["one", "other"]
        with pytest.raises(ServerError, match="has 2 models, so pass one as model: one, other"):
            generate("How many?", int)
        assert Generator.from_server(server.url.removesuffix("v1"), "other")("How many?", int) == 7
        assert server.completions()[-1]["model"] == "other"


# The key


def test_the_key_is_sent_and_never_shown(caplog):
    caplog.set_level(logging.DEBUG)
    with serving("7", client={"api_key": KEY}) as (server, generate):
        server.before = refusing(401, message=f"Incorrect key: {KEY}")
        with pytest.raises(ServerError, match="401") as failure:
            generate("How many?", int)
        assert server.requests[-1][2]["Authorization"] == f"Bearer {KEY}"
        assert pickle.loads(pickle.dumps(generate))("How many?", int) == 7
    shown = [*traceback.format_exception(failure.value), caplog.text, repr(generate), str(pickle.dumps(generate))]
    assert KEY not in "".join(shown)


def test_a_key_for_openai_is_not_sent_to_another_server(monkeypatch):
    for name in "OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID":
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"authorization: Bearer {KEY}\nX-Proxy-Key: {KEY}")
    with serving("7") as (server, generate):
        generate("How many?", int)
        assert not any(KEY in str(headers) for _, _, headers in server.requests)
        monkeypatch.setenv("CFGDECODE_API_KEY", "own")
        Generator.from_server(server.url)("How many?", int)
        assert server.requests[-1][2]["Authorization"] == "Bearer own"


@pytest.mark.parametrize(
    "arguments",
    [
        [f"http://me:{KEY}@127.0.0.1/v1"],
        [f"http://127.0.0.1/v1?key={KEY}"],
        [KEY],
        ["http://127.0.0.1", None, f"{KEY}\nx"],
    ],
)
def test_bad_arguments_do_not_show_the_key(arguments):
    with pytest.raises(ArgumentError) as failure:
        Generator.from_server(*arguments)
    assert KEY not in str(failure.value)


# Leaving a call, and other processes


@pytest.mark.parametrize("sends_headers", [False, True])
def test_cancelling_does_not_wait_for_a_silent_server_and_closes_the_connection(sends_headers):
    was_asked, was_cancelled, was_closed = threading.Event(), threading.Event(), threading.Event()

    def silent(handler):
        was_asked.set()
        if not sends_headers:
            was_cancelled.wait(20)
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
        handler.wfile.flush()
        handler.connection.settimeout(20)
        if not handler.connection.recv(1):
            was_closed.set()

    async def cancelled_call():
        task = asyncio.create_task(generate.acall("How many?", int))
        await asyncio.to_thread(was_asked.wait, 20)
        await asyncio.sleep(0.1)
        task.cancel()
        return (await asyncio.wait([task], timeout=10))[0]

    with serving() as (server, generate):
        answering(server, silent)
        assert asyncio.run(cancelled_call())
        was_cancelled.set()
        assert was_closed.wait(10)


@pytest.mark.parametrize("slow_route", ["/tokenize", "/v1/completions"])
@pytest.mark.parametrize("how", ["stream", "acall", "two samples"])
def test_an_event_loop_never_waits_for_the_server(how, slow_route):
    was_asked, was_cancelled, has_answered = threading.Event(), threading.Event(), threading.Event()

    def before(route, body):
        if route == slow_route:
            was_asked.set()
            was_cancelled.wait(20)
            has_answered.set()

    async def ask():
        if how == "stream":
            return [delta async for delta in generate.stream("How many?", int)]
        return await generate.acall("How many?", int, do_sample=True, num_return_sequences=1 + (how != "acall"))

    async def cancelled():
        task = asyncio.create_task(ask())
        await asyncio.to_thread(was_asked.wait, 20)
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    with serving("7") as (server, generate):
        server.before = before
        assert asyncio.run(cancelled())
        assert not has_answered.is_set()
        was_cancelled.set()


def test_a_stream_in_a_coroutine_answers_the_chat_as_it_was_given():
    async def answers():
        message, streams = {"role": "user"}, []
        for message["content"] in "12":
            streams.append(generate.stream([message], int, describe=False))
        return [await anext(each) for each in streams], [each.result() for each in streams]

    with serving() as (_, generate):
        assert asyncio.run(answers()) == (["1", "2"], [1, 2])


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a signal")
def test_ctrl_c_ends_a_batch_while_the_server_is_silent():
    was_asked, is_over = threading.Event(), threading.Event()
    with serving("7") as (server, _):
        server.before = lambda route, body: "completions" in route and (was_asked.set(), is_over.wait(60))
        handles = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
        code = f"{handles}; import cfgdecode; cfgdecode.Generator.from_server({server.url!r}).batch(['a'] * 20, int)"
        with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.DEVNULL) as process:
            try:
                assert was_asked.wait(60)
                process.send_signal(signal.SIGINT)
                assert process.wait(20)
            finally:
                is_over.set()


def test_a_forked_process_has_connections_of_its_own(monkeypatch):
    ports = []
    with serving("7") as (server, generate):
        generate("How many?", int)

        def reply(handler):
            ports.append(handler.client_address[1])
            handler.send_json(200, {"choices": [{"text": "7", "finish_reason": "stop"}]})

        answering(server, reply)
        for process in os.getpid(), os.getpid(), os.getpid() + 1:
            monkeypatch.setattr(os, "getpid", lambda process=process: process)
            generate("How many?", int)
    assert ports[0] == ports[1] != ports[2]


# Batches


def test_an_exit_in_a_check_ends_the_batch():
    with serving("7") as (_, generate), pytest.raises(SystemExit):
        generate.batch(["a", "b"], Grammar.from_regex("7").checked(sys.exit))


@every_server
def test_a_batch_keeps_its_order_and_its_bound_and_fails_alone(kind):
    running, most, lock, meeting = set(), [], threading.Lock(), threading.Barrier(3)

    def lines(prompt):
        number = re.search(r"\|>(\d+)<", prompt)[1]
        with lock:
            running.add(number)
            most.append(len(running))
        if int(number) < 3:
            meeting.wait(30)
        running.remove(number)
        if number == "5":
            raise Refusal(400, "not five")
        return [number]

    with serving(kind=kind) as (server, generate):
        server.lines = lines
        with pytest.raises(BatchError, match="prompt 5 of 20 failed") as failure:
            generate.batch(map(str, range(20)), int, batch_size=3)
        results = failure.value.results
        assert results[:5] + results[6:] == [each for each in range(20) if each != 5] and max(most) == 3
        server.requests.clear()
        assert [each.value for each in generate.batch(["7", "8"], [int, float], results=True)] == [7, 8.0]


def test_a_prompt_takes_two_requests_once_the_template_is_known():
    with serving(ADA, template=real_templates()["qwen3"]) as (server, generate):
        generate.stream("First.", Boat)
        server.requests.clear()
        generate("Second.", Boat)
    assert [route for route, _, _ in server.requests] == ["/tokenize", "/v1/completions"]
