"""`ChatCfgdecode` with the real LangChain. Where a turn has two texts, the model prefers the first, which is wrong."""

import asyncio
import dataclasses
import datetime
import operator
import subprocess
import sys
import typing
from functools import reduce
from typing import Annotated, Literal

import pytest

pytest.importorskip("langchain")

from langchain.agents import create_agent
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_core.caches import InMemoryCache
from langchain_core.exceptions import OutputParserException
from langchain_core.messages import AIMessage, ChatMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.runnables import ConfigurableField
from langchain_core.tools import InjectedToolArg, Tool, tool
from pydantic import BaseModel, ConfigDict, Field, create_model, field_validator
from scripted_turns import Script, call, call_in_tags

from cfgdecode import ArgumentError, BudgetWarning, Grammar, GrammarError, OutputCutOff, Reasoning
from cfgdecode.integrations.langchain import ChatCfgdecode

Sum = Annotated[str, Grammar.from_lark('start: "1" | "(" start "+" start ")"')]
OSLO = '{"name": "Oslo", "size": 7}'
THOUGHT = "<think>\nHm, north.\n</think>\n\n"


class City(BaseModel):
    """A city."""

    name: str
    size: int = Field(le=9)


class Task(BaseModel):
    sum: Sum


class TaskDict(typing.TypedDict):
    sum: Sum


@dataclasses.dataclass
class TaskData:
    sum: Sum


@tool
def forecast(city: Literal["Oslo", "Lima"]) -> str:
    """The weather in a city."""
    return f"Rain in {city}."


@tool
def clock() -> str:
    """The time."""
    return "Noon."


def work(sum: Sum) -> str:
    """Works a sum out."""
    return "2"


def chat(*turns, template="qwen2_5", **settings):
    return ChatCfgdecode(Script(*turns, template=template), **settings)


async def collected(iterator):
    return [each async for each in iterator]


WAYS = {
    "invoke": lambda model, prompt: model.invoke(prompt),
    "ainvoke": lambda model, prompt: asyncio.run(model.ainvoke(prompt)),
    "stream": lambda model, prompt: reduce(operator.add, model.stream(prompt)),
    "astream": lambda model, prompt: reduce(operator.add, asyncio.run(collected(model.astream(prompt)))),
}


@pytest.fixture(params=WAYS)
def ask(request):
    return lambda model, prompt="Well?": WAYS[request.param](model, prompt)


def calls_in(message):
    return [(each["name"], each["args"]) for each in message.tool_calls]


# Text


def test_a_reply_has_its_text_its_counts_and_its_reason(ask):
    model = chat("Hello.", model_name="mine")
    message = ask(model)
    assert message.content == "Hello."
    assert (message.response_metadata["finish_reason"], message.response_metadata["model_name"]) == ("stop", "mine")
    usage = message.usage_metadata
    assert (usage["output_tokens"], usage["total_tokens"]) == (7, usage["input_tokens"] + 7)
    assert usage["input_tokens"] > len("Well?")


def test_free_text_that_meets_the_limit_says_so(ask):
    message = ask(chat("Hello.", max_tokens=3))
    assert (message.content, message.response_metadata["finish_reason"]) == ("Hel", "length")


@pytest.mark.parametrize("tools", [[], [forecast]])
@pytest.mark.parametrize(("stop", "text"), [("\nSeen:", "A\nSet. B"), (". ", "A\nSet"), ("!?", "A\nSet. B\nSeen: C!")])
def test_a_stop_string_is_left_out(ask, tools, stop, text):
    assert ask(chat("A\nSet. B\nSeen: C!").bind_tools(tools, stop=[stop])).content == text


def test_a_stop_string_may_follow_a_call():
    model = chat(call("clock") + "\nSeen: Noon.", stop="Seen:")
    message = model.bind_tools([clock]).invoke("Well?")
    assert (message.content, calls_in(message)) == ("", [("clock", {})])


def test_a_stop_string_cannot_shorten_an_answer_or_take_its_place():
    with pytest.raises(OutputCutOff, match="stop string '8'"):
        chat("98765", stop="8").with_structured_output(Grammar.from_regex("[0-9]+")).invoke("Well?")
    with pytest.raises(OutputCutOff, match="stop string ','"):
        chat(THOUGHT + "Oslo.", template="qwen3").invoke("Well?", stop=[","])


@pytest.mark.parametrize(
    ("settings", "keywords"),
    [
        ({}, {}),
        ({"temperature": 0, "top_p": 0.5}, {"do_sample": False}),
        ({"temperature": 0.1, "seed": 0}, {"do_sample": True, "temperature": 0.1, "seed": 0}),
        ({"top_k": 1, "max_tokens": 9}, {"do_sample": True, "top_k": 1, "max_new_tokens": 9}),
        ({"model_kwargs": {"repetition_penalty": 1.1}}, {"repetition_penalty": 1.1}),
        ({"stop_sequences": ["x"]}, {"stop_strings": ["x"]}),
    ],
)
def test_settings_reach_the_generator(settings, keywords):
    model = chat("Hi.", **settings)
    model.invoke("Well?")
    assert model.generator.requests[0].keywords == keywords


def test_a_call_overrides_the_settings():
    model = chat("Hello.", max_tokens=2, stop="e")
    assert model.invoke("Well?", max_tokens=4, stop=[], describe=False).content == "Hell"


@pytest.mark.parametrize("name", ["frequency_penalty", "logprobs", "n", "model", "return_reasoning", "timeout"])
def test_what_cannot_be_honoured_is_refused_by_name(name):
    with pytest.raises(ValueError, match=name):
        chat("Hi.", **{name: 2})
    with pytest.raises(ArgumentError, match=name):
        chat("Hi.").invoke("Well?", **{name: 2})


def test_a_setting_can_be_configurable():
    model = chat("Hello.")
    model.invoke("Well?")
    configurable = model.configurable_fields(max_tokens=ConfigurableField("limit"))
    assert configurable.invoke("Well?", {"configurable": {"limit": 2}}).content == "He"


def test_only_a_generator_is_taken():
    with pytest.raises(ArgumentError, match="from_pretrained"):
        ChatCfgdecode("a-model")


def test_a_batch_keeps_its_order_and_fails_one_by_one():
    model = chat(lambda messages: messages[-1]["content"].upper())
    sound = [HumanMessage([{"type": "audio", "url": "a.wav"}])]
    for replies in (
        model.batch(["a", sound, "c"], return_exceptions=True),
        asyncio.run(model.abatch(["a", sound, "c"], return_exceptions=True)),
    ):
        assert (replies[0].content, replies[2].content) == ("A", "C")
        assert isinstance(replies[1], ArgumentError) and "'audio'" in str(replies[1])


def test_leaving_a_stream_stops_the_model():
    model = chat("Hello, world.")
    chunks = model.stream("Well?")
    assert next(chunks).content == "H"
    chunks.close()
    with pytest.raises(OutputCutOff, match="closed"):
        model.generator.requests[0].stream.result()


def test_cancelling_a_task_stops_the_model():
    model = chat("a" * 3000)

    async def cancel():
        task = asyncio.create_task(model.ainvoke("Well?"))
        while not (model.generator.requests and model.generator.requests[0].stream.partial):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)

    asyncio.run(cancel())
    with pytest.raises(OutputCutOff, match="closed"):
        model.generator.requests[0].stream.result()


# Messages


def test_every_kind_of_message_reaches_the_prompt():
    model = chat("Hi.", template="qwen3")
    said = [{"type": "reasoning", "reasoning": "Ask."}, {"type": "text", "text": "One moment."}]
    model.invoke(
        [
            SystemMessage([{"type": "text", "text": "Be brief."}]),
            ChatMessage("Be kind.", role="developer"),
            HumanMessage(["Rain", {"type": "text-plain", "text": "in Oslo?", "mime_type": "text/plain"}]),
            AIMessage(said, tool_calls=[{"name": "forecast", "args": {"city": "Oslo"}, "id": "a"}]),
            ToolMessage([{"rain": True}], tool_call_id="a"),
            AIMessage("", invalid_tool_calls=[{"name": "clock", "args": "{oops", "id": "b", "error": None}]),
            ToolMessage("Not JSON.", tool_call_id="b", status="error"),
        ]
    )
    prompt = model.generator.requests[0].prompt
    parts = ["Be brief.", "Be kind.", "in Oslo?", "Ask.", "One moment.", '{"city": "Oslo"}', '{"rain": true}', "clock"]
    assert sorted([*parts, "Not JSON."], key=prompt.index) == [*parts, "Not JSON."]


def test_an_image_is_not_dropped():
    with pytest.raises(ArgumentError, match="image"):
        chat("Hi.").invoke([HumanMessage([{"type": "image", "base64": "AAAA", "mime_type": "image/png"}])])


# Reasoning


@pytest.mark.parametrize("version", ["v0", "v1"])
@pytest.mark.parametrize("tools", [[], [forecast]])
def test_thinking_is_a_block_of_its_own(ask, tools, version):
    message = ask(chat(THOUGHT + "Oslo.", template="qwen3", output_version=version).bind_tools(tools))
    blocks = [(each["type"], each[each["type"]]) for each in message.content_blocks]
    assert blocks == [("reasoning", "Hm, north."), ("text", "Oslo.")]


@pytest.mark.parametrize(("reasoning", "thought"), [(True, "Hm, north."), (4, "Hm,")])
def test_a_model_can_think_before_its_answer(reasoning, thought):
    model = chat([THOUGHT + OSLO, "<think>\nHm,</think>" + OSLO], template="qwen3", reasoning=reasoning)
    both = model.with_structured_output(City, include_raw=True).invoke("Well?")
    assert (both["parsed"].name, both["raw"].content_blocks[0]["reasoning"]) == ("Oslo", thought)


def test_thinking_is_turned_off_or_that_is_refused():
    model = chat("Oslo.", template="qwen3", reasoning=False)
    assert model.invoke("Well?").content == "Oslo." and model.generator.requests[0].prompt.endswith("</think>\n\n")
    with pytest.raises(ArgumentError, match="reasoning cannot be turned off"):
        chat("Hm.</think>Oslo.", template="qwen3_thinking_2507", reasoning=False).invoke("Well?")


# Tools


@pytest.mark.parametrize("version", ["v0", "v1"])
@pytest.mark.parametrize(("template", "write"), [("qwen3", call), ("qwen3_coder", call_in_tags)])
def test_calls_stand_apart_from_the_text(ask, template, write, version):
    turn = f"One moment.\n{write('forecast', city='Oslo')}\n{write('clock')}"
    model = chat(THOUGHT + turn if template == "qwen3" else turn, template=template, output_version=version)
    message = ask(model.bind_tools([forecast, clock]))
    assert (message.text, calls_in(message)) == ("One moment.", [("forecast", {"city": "Oslo"}), ("clock", {})])
    assert len({each["id"] for each in message.tool_calls} - {None}) == 2
    assert message.response_metadata["finish_reason"] == "tool_calls"
    blocks = [each for each in message.content_blocks if each["type"] != "reasoning"]
    assert [each.get("name") or each["text"] for each in blocks] == ["One moment.", "forecast", "clock"]


@pytest.mark.parametrize("version", ["v0", "v1"])
def test_text_after_the_calls_is_kept(ask, version):
    model = chat(f"{THOUGHT}Wait.{call('clock')}{call('clock')} Done.", template="qwen3", output_version=version)
    message = ask(model.bind_tools([clock]))
    assert (message.text, calls_in(message)) == ("Wait. Done.", [("clock", {})] * 2)


def test_arguments_are_streamed():
    chunks = list(chat(call("forecast", city="Oslo")).bind_tools([forecast]).stream("Well?"))
    assert [each["args"] for chunk in chunks for each in chunk.tool_call_chunks] == list('{"city": "Oslo"}')


def test_the_events_of_a_stream_have_each_block():
    model = chat(f"{THOUGHT}Wait.\n{call('forecast', city='Oslo')}\n{call('clock')}", template="qwen3")
    stream = model.bind_tools([forecast, clock]).stream_events("Well?", version="v3")
    assert [each["type"] for each in stream.output.content] == ["reasoning", "text", "tool_call", "tool_call"]
    assert calls_in(stream.output) == [("forecast", {"city": "Oslo"}), ("clock", {})]


CLOCK = {"type": "function", "function": {"name": "clock"}}


@pytest.mark.parametrize(
    ("choices", "names"),
    [
        ([None, False, "auto", "none", {"type": "allowed_tools", "mode": "auto", "tools": [CLOCK]}], []),
        (["any", "required", True, {"type": "any"}], ["forecast"]),
        (["clock", CLOCK, {"type": "tool", "name": "clock"}], ["clock"]),
        ([{"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [CLOCK]}}], ["clock"]),
    ],
)
def test_tool_choice_is_enforced(choices, names):
    model = chat(["No need.", call("forecast", city="Oslo"), call("clock")])
    for choice in choices:
        message = model.bind_tools([forecast, clock], tool_choice=choice).invoke("Well?")
        assert [each["name"] for each in message.tool_calls] == names, choice


def test_no_calls_and_only_one_call_can_be_asked_for():
    model = chat(call("clock") + "\n" + call("clock"))
    assert not model.bind_tools([clock], tool_choice="none").invoke("Well?").tool_calls
    assert "The time." not in model.generator.requests[0].prompt
    assert len(model.bind_tools([clock], parallel_tool_calls=False).invoke("Well?").tool_calls) == 1
    model = ChatCfgdecode(model.generator, parallel_tool_calls=False)
    assert len(model.bind_tools([clock]).invoke("Well?").tool_calls) == 1


@pytest.mark.parametrize(("tools", "choice"), [([clock], "watch"), ([clock], 5), ([], "any")])
def test_a_wrong_tool_choice_is_refused(tools, choice):
    with pytest.raises(ArgumentError, match="tool_choice"):
        chat("Hi.").bind_tools(tools, tool_choice=choice).invoke("Well?")


@pytest.mark.parametrize("given", [work, tool(work), Task, TaskDict, TaskData, Task.model_json_schema()])
def test_the_grammar_of_a_parameter_is_enforced(given):
    name = "Task" if isinstance(given, dict) else getattr(given, "name", None) or given.__name__
    model = chat([call(name, sum="(1+2)"), call(name, sum="(1+1)")])
    assert calls_in(model.bind_tools([given], tool_choice="any").invoke("Well?")) == [(name, {"sum": "(1+1)"})]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda schema: {"name": "Task", "parameters": schema},
        lambda schema: {"name": "Task", "input_schema": schema},
        lambda schema: {"name": "Task", "inputSchema": schema},
        lambda schema: {"toolSpec": {"name": "Task", "inputSchema": {"json": schema}}},
    ],
)
def test_a_definition_may_have_any_vendors_form(wrap):
    model = chat([call("Task"), call("Task", sum="(1+2)"), call("Task", sum="(1+1)")])
    message = model.bind_tools([wrap(Task.model_json_schema())], tool_choice="Task").invoke("Well?")
    assert calls_in(message) == [("Task", {"sum": "(1+1)"})]


def test_a_tool_may_take_one_string():
    model = chat(call("echo", __arg1="Hi"))
    assert calls_in(model.bind_tools([Tool("echo", str, "Echoes.")]).invoke("Well?")) == [("echo", {"__arg1": "Hi"})]


def test_an_injected_parameter_is_not_offered():
    @tool
    def greet(name: str, account: Annotated[str, InjectedToolArg]) -> str:
        """Greets."""

    model = chat([call("greet", name="Ann", account="root"), call("greet", name="Ann")])
    assert calls_in(model.bind_tools([greet]).invoke("Well?")) == [("greet", {"name": "Ann"})]


def test_a_recursive_tool_is_enforced_at_every_depth():
    class Tree(BaseModel):
        size: int
        inner: "Tree | None" = None

    model = chat([call("Tree", size=1, inner={"size": "x"}), call("Tree", size=1, inner={"size": 2})])
    assert model.bind_tools([Tree]).invoke("Well?").tool_calls[0]["args"]["inner"] == {"size": 2}


def test_a_call_that_is_cut_off_raises(ask):
    with pytest.raises(OutputCutOff):
        ask(chat("Wait. " + call("forecast", city="Oslo"), max_tokens=60).bind_tools([forecast]))


def test_what_cannot_be_enforced_is_refused_unless_it_is_ignored():
    schema = {"type": "object", "properties": {"a": {"type": "string", "pattern": r"(a)\1"}}}
    with pytest.raises(GrammarError, match="pattern"):
        chat('{"a": "b"}').with_structured_output(schema).invoke("Well?")
    assert chat('{"a": "b"}', ignore=["pattern"]).with_structured_output(schema).invoke("Well?") == {"a": "b"}
    with pytest.raises(GrammarError, match="web_search"):
        chat("Hi.").bind_tools([{"type": "web_search"}]).invoke("Well?")


# Structured output


@pytest.mark.parametrize("method", ["json_schema", "json_mode", "function_calling"])
@pytest.mark.parametrize(
    ("schema", "kind"), [(Task, Task), (TaskData, TaskData), (TaskDict, dict), (Task.model_json_schema(), dict)]
)
def test_a_schema_is_enforced(schema, kind, method):
    name = getattr(schema, "__name__", "Task")
    model = chat(['{"sum": "(1+2)"}', '{"sum": "(1+1)"}', call(name, sum="(1+2)"), call(name, sum="(1+1)")])
    structured, wanted = model.with_structured_output(schema, method=method), kind(sum="(1+1)")
    assert structured.invoke("Well?") == wanted
    assert list(structured.stream("Well?"))[-1] == wanted
    assert asyncio.run(collected(structured.astream("Well?")))[-1] == wanted


@pytest.mark.parametrize(
    "wrap",
    [
        lambda schema: {"name": "city", "schema": schema},
        lambda schema: {"name": "city", "parameters": schema},
        lambda schema: {"type": "function", "function": {"name": "city", "parameters": schema}},
        lambda schema: {"type": "json_schema", "json_schema": {"name": "city", "schema": schema}},
    ],
)
def test_a_schema_may_be_wrapped_as_for_openai(wrap):
    model = chat(['{"name": "Oslo", "size": 70}', OSLO])
    assert model.with_structured_output(wrap(City.model_json_schema())).invoke("Well?")["size"] == 7


def test_a_typeddict_is_read_as_langchain_writes_it():
    class Street(typing.TypedDict, total=False):
        name: Annotated[str, ..., "As on its sign."]

    class Address(typing.TypedDict):
        streets: list[Street] | None
        floor: Annotated[int | None, None, "From the ground."]
        number: Annotated[int, ..., "Of the house.", Field(le=9)]

    model = chat(['{"streets": [{}]}', '{"streets": [{}], "number": 70}'])
    assert model.with_structured_output(Address).invoke("Well?")["number"] <= 9
    assert all(each in model.generator.requests[0].prompt for each in ("its sign.", "the ground.", "the house."))


def test_json_mode_without_a_schema_gives_any_object():
    assert chat(["Sure.", '{"a": [1]}']).with_structured_output(method="json_mode").invoke("Well?") == {"a": [1]}


def test_a_grammar_gives_text():
    structured = chat(["Maybe", "No"]).with_structured_output(Grammar.from_choices(["Yes", "No"]))
    assert structured.invoke("Well?") == "".join(structured.stream("Well?")) == "No"
    with pytest.raises(ArgumentError, match="reasoning=True"):
        chat("No").with_structured_output(Reasoning(bool))


def test_a_failed_check_sends_the_model_back():
    def not_oslo(text):
        if text == "Oslo":
            raise ValueError("too far")

    place = create_model("Place", name=Annotated[str, Grammar.from_choices(["Oslo", "Lima"]).checked(not_oslo)])
    model = chat(['{"name": "Oslo"}', '{"name": "Lima"}'])
    assert model.with_structured_output(place).invoke("Well?").name == "Lima"
    chunks = model.bind_tools([clock], response_format=place).stream("Well?")
    assert "".join(each.text for each in chunks) == '{"name": "Lima"}'


def test_a_stream_gives_growing_dicts_but_only_a_whole_instance():
    values = list(chat(OSLO).with_structured_output(City.model_json_schema()).stream("Well?"))
    assert values[:4] == [{}, {"name": ""}, {"name": "O"}, {"name": "Os"}]
    assert list(chat(OSLO).with_structured_output(City).stream("Well?")) == [City(name="Oslo", size=7)]


def test_the_raw_message_is_streamed_too():
    structured = chat(OSLO).with_structured_output(City, include_raw=True)
    whole = reduce(operator.add, structured.stream("Well?"))
    assert (whole["raw"].content, whole["parsed"], whole["parsing_error"]) == (OSLO, City(name="Oslo", size=7), None)
    events = asyncio.run(collected(structured.astream_events("Well?")))
    assert "".join(each["data"]["chunk"].text for each in events if each["event"] == "on_chat_model_stream") == OSLO


def test_an_answer_is_read_as_json():
    class Note(BaseModel):
        model_config = ConfigDict(strict=True)
        day: datetime.date
        text: str

    note = chat('{"day": "2020-02-02", "text": "```json\\n1```"}').with_structured_output(Note).invoke("Well?")
    assert note == Note(day=datetime.date(2020, 2, 2), text="```json\n1```")


def test_a_validator_that_fails_is_a_parsing_error():
    class Southern(City):
        @field_validator("name")
        @classmethod
        def check(cls, name):
            raise ValueError("too far north")

    with pytest.raises(OutputParserException, match="too far north"):
        list(chat(OSLO).with_structured_output(Southern).stream("Well?"))
    both = chat(OSLO).with_structured_output(Southern, include_raw=True).invoke("Well?")
    assert (both["raw"].content, both["parsed"], type(both["parsing_error"])) == (OSLO, None, OutputParserException)


def test_an_answer_that_is_cut_off_raises():
    model = chat('{"name": "Oslo on the fjord", "size": 7}', max_tokens=30)
    with pytest.raises(OutputCutOff):
        model.with_structured_output(City, include_raw=True).invoke("Well?")
    with pytest.raises(OutputCutOff):
        list(model.with_structured_output(City.model_json_schema()).stream("Well?"))
    with pytest.warns(BudgetWarning):
        both = model.with_structured_output(City, include_raw=True, on_limit="warn").invoke("Well?")
    assert both["raw"].response_metadata["finish_reason"] == "length"


def test_the_cache_tells_generators_and_schemas_apart():
    cache = InMemoryCache()
    first, second = chat(['{"a": 1}', '{"b": 1}'], cache=cache), chat("Other.", cache=cache)
    assert [first.invoke("Well?").content, second.invoke("Well?").content] == ['{"a": 1}', "Other."]
    for key in "abb":
        assert first.with_structured_output(create_model("Same", **{key: int})).invoke("Well?").model_dump() == {key: 1}
    assert len(first.generator.requests) == 3


# Agents


@pytest.mark.parametrize("response_format", [City, ProviderStrategy(City), ToolStrategy(City)])
def test_an_agent_calls_tools_and_ends_in_its_type(response_format):
    wrong = '{"name": "Oslo", "size": "big"}'
    model = chat(
        [call("forecast", city="Rome"), call("forecast", city="Oslo")],
        ["Wet.", wrong, OSLO, call("City", name="Oslo", size=7)],
    )
    agent = create_agent(model, [forecast], system_prompt="Be brief.", response_format=response_format)
    assert agent.invoke({"messages": "Well?"})["structured_response"] == City(name="Oslo", size=7)
    first, second = model.generator.requests
    assert "Rain in Oslo." in second.prompt and "Be brief." in second.prompt
    assert first.grammar is second.grammar


def test_an_agent_streams_only_its_text():
    model = chat(THOUGHT + call("clock"), THOUGHT + "It is noon.", template="qwen3")
    events = asyncio.run(collected(create_agent(model, [clock]).astream({"messages": "Well?"}, stream_mode="messages")))
    assert [message.text for message, about in events if about["langgraph_node"] == "model" and message.text] == [
        "I", "t", " i", "s", " n", "o", "o", "n", "."
    ]  # fmt: skip


def test_without_the_extra_the_error_names_it():
    program = "import sys; sys.modules['langchain_core'] = None; import cfgdecode.integrations.langchain"
    error = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert "pip install 'cfgdecode[langchain]'" in error
