"""Both chat models over `Generator.from_server`, with a stand-in on 127.0.0.1."""

import asyncio
import operator
from functools import reduce
from typing import Literal

import pytest

pytest.importorskip("langchain")
pytest.importorskip("pydantic_ai")
pytest.importorskip("openai")

from langchain.agents import create_agent
from pydantic import BaseModel
from pydantic_ai import Agent, ModelRequest
from pydantic_ai.direct import model_request_stream
from pydantic_ai.exceptions import ModelHTTPError
from scripted_turns import call
from stand_in_server import Refusal, StandIn
from templates import real_templates

from cfgdecode import Generator, OutputCutOff
from cfgdecode.integrations.langchain import ChatCfgdecode
from cfgdecode.integrations.pydantic_ai import CfgdecodeModel

THOUGHT = "<think>\nHm.\n</think>\n\n"


class City(BaseModel):
    name: str


def forecast(city: Literal["Oslo", "Lima"]) -> str:
    """The weather in a city."""
    return f"Rain in {city}."


def lines(prompt):
    if "forecast" in prompt and "Rain in" not in prompt:
        return [THOUGHT + call("forecast", city=city) for city in ("Rome", "Oslo")]
    return [THOUGHT + "It is wet. Stay in.", THOUGHT + '{"name": "Oslo"}', '{"name": "Oslo"}']


@pytest.fixture(params=["vllm", "sglang"])
def server(request):
    with StandIn(lines, kind=request.param, template=real_templates()["qwen3"]) as server:
        yield server


def test_nothing_is_sent_before_the_first_call(server):
    generate = Generator.from_server(server.url)
    create_agent(ChatCfgdecode(generate), [forecast])
    agent = Agent(CfgdecodeModel(generate))
    assert not server.requests and agent.model.model_name == "stand-in"


def test_langchain_streams_text_apart_from_thinking(server):
    chat = ChatCfgdecode(Generator.from_server(server.url), temperature=0, stop=". ")
    for message in reduce(operator.add, chat.stream("Well?")), asyncio.run(chat.ainvoke("Well?")):
        assert (message.content, message.content_blocks[0]["reasoning"]) == ("It is wet", "Hm.")
        assert message.usage_metadata["output_tokens"] > len("It is wet")
        assert message.response_metadata["model_name"] == "stand-in"
    with pytest.raises(OutputCutOff):
        chat.with_structured_output(City, max_tokens=14).invoke("Well?")


def test_an_agent_of_langchain_calls_a_tool_and_ends_in_its_type(server):
    agent = create_agent(ChatCfgdecode(Generator.from_server(server.url)), [forecast], response_format=City)
    state = agent.invoke({"messages": "Well?"})
    assert (state["messages"][2].content, state["structured_response"]) == ("Rain in Oslo.", City(name="Oslo"))


def test_an_agent_of_pydantic_ai_calls_a_tool_and_streams_its_type(server):
    agent = Agent(CfgdecodeModel(Generator.from_server(server.url)), tools=[forecast], output_type=City)

    async def collect():
        async with agent.run_stream("Well?") as run:
            return [each.name async for each in run.stream_output(debounce_by=None)], run.all_messages()

    names, messages = asyncio.run(collect())
    assert ("Os" in names, names[-1], messages[2].parts[0].content) == (True, "Oslo", "Rain in Oslo.")


def test_a_stream_of_pydantic_ai_can_be_cancelled(server):
    model = CfgdecodeModel(Generator.from_server(server.url))

    async def cancel():
        async with model_request_stream(model, [ModelRequest.user_text_prompt("Well?")]) as stream:
            async for _ in stream:
                await stream.cancel()
            return stream.get()

    response = asyncio.run(cancel())
    assert (response.state, response.text) == ("interrupted", None)


def test_a_refusal_reaches_pydantic_ai_with_its_status(server):
    def refuse(route, _):
        if route.endswith("completions"):
            raise Refusal(403, "not today")

    agent = Agent(CfgdecodeModel(Generator.from_server(server.url)))
    server.before = refuse
    with pytest.raises(ModelHTTPError, match=r"403.*not today"):
        asyncio.run(agent.run("Well?"))
