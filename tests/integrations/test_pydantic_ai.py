"""`CfgdecodeModel` with the real pydantic-ai. Of two texts in a turn, the model prefers the first, which is wrong."""

import asyncio
import subprocess
import sys
from typing import Annotated, Literal

import pytest

pytest.importorskip("pydantic_ai")

from pydantic import BaseModel, Field
from pydantic_ai import (
    Agent,
    BinaryContent,
    DeferredToolRequests,
    DeferredToolResults,
    ImageUrl,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelRetry,
    NativeOutput,
    PromptedOutput,
    Tool,
    ToolOutput,
    models,
)
from pydantic_ai.direct import model_request_stream, model_request_sync
from pydantic_ai.exceptions import ModelHTTPError, OutputTokenLimitExceeded, UserError
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.settings import ToolOrOutput
from scripted_turns import Script, call, call_in_tags

from cfgdecode import ArgumentError, Grammar, GrammarError, OutputCutOff
from cfgdecode.errors import ServerError
from cfgdecode.integrations.pydantic_ai import CfgdecodeModel

Sum = Annotated[str, Grammar.from_lark('start: "1" | "(" start "+" start ")"')]
OSLO = '{"name": "Oslo", "size": 7}'
THOUGHT = "<think>\nHm, north.\n</think>\n\n"


class City(BaseModel):
    name: str
    size: int = Field(default=0, le=9)


class Task(BaseModel):
    sum: Sum


def forecast(city: Literal["Oslo", "Lima"]) -> str:
    """The weather in a city."""
    return f"Rain in {city}."


def clock() -> str:
    """The time."""
    return "Noon."


def agent_for(*turns, template="qwen2_5", **options):
    script = Script(*turns, template=template)
    return Agent(CfgdecodeModel(script), **options), script.requests


def run(agent, prompt="Well?", **options):
    return asyncio.run(agent.run(prompt, **options))


def streamed(agent):
    """Each output that the stream gives."""

    async def collect():
        async with agent.run_stream("Well?") as stream:
            return [each async for each in stream.stream_output(debounce_by=None)]

    return asyncio.run(collect())


@pytest.fixture(params=["run", "run_stream"])
def output_of(request):
    return lambda agent: run(agent).output if request.param == "run" else streamed(agent)[-1]


# Text


def test_a_reply_has_its_text_its_counts_and_its_reason():
    result = run(Agent(CfgdecodeModel(Script("Hello."), model_name="mine")))
    response = result.response
    assert (result.output, response.finish_reason, response.model_name) == ("Hello.", "stop", "mine")
    assert (response.state, response.usage.output_tokens) == ("complete", 7) and response.usage.input_tokens > 5


def test_free_text_that_meets_the_limit_says_so():
    result = run(agent_for("Hello.")[0], model_settings={"max_tokens": 3})
    assert (result.output, result.response.finish_reason) == ("Hel", "length")


def test_a_stop_sequence_is_left_out(output_of):
    assert output_of(agent_for("A. B.. C", model_settings={"stop_sequences": [".."]})[0]) == "A. B"


@pytest.mark.parametrize(
    ("settings", "keywords"),
    [
        (
            {"temperature": 0, "frequency_penalty": 0, "request_timeout": 600, "openai_store": True},
            {"do_sample": False},
        ),
        ({"temperature": 0.1, "top_k": 1, "seed": 0}, {"do_sample": True, "temperature": 0.1, "top_k": 1, "seed": 0}),
        ({"extra_body": {"repetition_penalty": 1.1}}, {"repetition_penalty": 1.1}),
    ],
)
def test_settings_reach_the_generator(settings, keywords):
    script = Script("Hi.")
    run(Agent(CfgdecodeModel(script, settings={"max_tokens": 9})), model_settings=settings)
    assert script.requests[0].keywords == keywords | {"max_new_tokens": 9}


@pytest.mark.parametrize(
    "name", ["frequency_penalty", "presence_penalty", "logit_bias", "timeout", "extra_body", "repetition_penalty"]
)
def test_what_cannot_be_honoured_is_refused_by_name(name):
    with pytest.raises(UserError, match=name):
        run(agent_for("Hi.")[0], model_settings={name: 1})


def test_instructions_and_history_reach_the_prompt():
    agent, requests = agent_for(
        call("clock"), "Noon it is.", tools=[clock], system_prompt="Be brief.", instructions="Be kind."
    )
    history = ModelMessagesTypeAdapter.validate_json(run(agent, "When?").all_messages_json())
    run(agent, ["And", "now?"], message_history=history)
    assert [each["role"] for each in requests[-1].chat] == ["system", "user", "assistant", "tool", "assistant", "user"]
    parts = ["Be brief.\n\nBe kind.", "When?", '"arguments": {}', "Noon.", "Noon it is.", "now?"]
    assert sorted(parts, key=requests[-1].prompt.index) == parts


def test_a_direct_request_has_its_instructions():
    script = Script("Hi.")
    response = model_request_sync(
        CfgdecodeModel(script), [ModelRequest.user_text_prompt("Well?", instructions="Be kind.")]
    )
    assert response.text == "Hi." and "Be kind." in script.requests[0].prompt


@pytest.mark.parametrize(
    ("content", "error", "words"),
    [
        (BinaryContent(b"x", media_type="image/png"), ArgumentError, "image"),
        (BinaryContent(b"x", media_type="audio/wav"), UserError, "audio/wav"),
        (ImageUrl("a.png"), UserError, "ImageUrl"),
    ],
)
def test_media_are_not_dropped(content, error, words):
    with pytest.raises(error, match=words):
        run(agent_for("Hi.")[0], ["Well?", content])


# Output


@pytest.mark.parametrize("mode", [lambda kind: kind, NativeOutput, PromptedOutput, ToolOutput])
def test_each_mode_of_output_is_enforced(output_of, mode):
    texts = [
        '{"sum": "(1+2)"}',
        '{"sum": "(1+1)"}',
        call("final_result", sum="(1+2)"),
        call("final_result", sum="(1+1)"),
    ]
    agent, requests = agent_for(texts, output_type=mode(Task))
    assert (output_of(agent), len(requests)) == (Task(sum="(1+1)"), 1)


@pytest.mark.parametrize(
    ("output_type", "turn", "output"),
    [
        (int, '{"response": 5}', 5),
        (list[City], f'{{"response": [{OSLO}]}}', [City(name="Oslo", size=7)]),
        (City | Task, '{"result": {"kind": "Task", "data": {"sum": "1"}}}', Task(sum="1")),
        (PromptedOutput([City, Task]), '{"result": {"kind": "Task", "data": {"sum": "1"}}}', Task(sum="1")),
        ([ToolOutput(City, name="city"), ToolOutput(Task, name="task")], call("task", sum="1"), Task(sum="1")),
        ([Task, str], call("final_result", sum="1"), Task(sum="1")),
        ([Task, str], "No task.", "No task."),
        (Task | None, '{"result": {"kind": "NoneType", "data": {"response": null}}}', None),
        (forecast, '{"city": "Lima"}', "Rain in Lima."),
    ],
)
def test_unions_scalars_and_functions_are_outputs(output_of, output_type, turn, output):
    agent, requests = agent_for(turn, output_type=output_type)
    assert (output_of(agent), len(requests)) == (output, 1)


@pytest.mark.parametrize(
    ("template", "output_type", "turn"),
    [
        ("qwen2_5", City, OSLO),
        ("qwen3_coder", City, OSLO),
        ("qwen3", City, THOUGHT + OSLO),
        ("qwen3", ToolOutput(City), THOUGHT + call("final_result", name="Oslo", size=7)),
    ],
)
def test_a_stream_gives_partial_objects(template, output_type, turn):
    cities = streamed(agent_for(turn, template=template, output_type=output_type, tools=[clock])[0])
    assert City(name="Os") in cities and cities[-1] == City(name="Oslo", size=7)


@pytest.mark.parametrize("output_type", [City, ToolOutput(City)])
def test_an_output_that_is_cut_off_raises(output_of, output_type):
    name = "Oslo" * 40
    agent, requests = agent_for(
        [f'{{"name": "{name}"}}', call("final_result", name=name)],
        output_type=output_type,
        model_settings={"max_tokens": 99},
    )
    with pytest.raises(OutputTokenLimitExceeded, match="99 tokens"):
        output_of(agent)
    assert len(requests) == 1


@pytest.mark.parametrize(("mode", "write"), [(NativeOutput, '{{"name": "{name}"}}'.format), (ToolOutput, None)])
def test_a_validator_asks_again(mode, write):
    turns = [write(name=name) if write else call("final_result", name=name) for name in ("Oslo", "Lima")]
    agent, requests = agent_for(*turns, output_type=mode(City))

    @agent.output_validator
    def southern(city):
        if city.name == "Oslo":
            raise ModelRetry("Too far north.")
        return city

    assert run(agent).output.name == "Lima"
    assert "Too far north." in requests[1].prompt and requests[0].grammar is requests[1].grammar


def test_what_cannot_be_enforced_is_refused_unless_it_is_ignored():
    class Twice(BaseModel):
        a: str = Field(json_schema_extra={"pattern": r"(a)\1"})

    with pytest.raises(GrammarError, match="pattern"):
        run(agent_for('{"a": "b"}', output_type=Twice)[0])
    assert run(Agent(CfgdecodeModel(Script('{"a": "b"}'), ignore=["pattern"]), output_type=Twice)).output.a == "b"


# Tools


@pytest.mark.parametrize(("template", "write"), [("qwen2_5", call), ("qwen3_coder", call_in_tags)])
def test_an_agent_calls_tools_and_ends_in_its_type(output_of, template, write):
    calls = [write("forecast", city=city) + "\n" + write("clock") for city in ("Rome", "Oslo")]
    agent, requests = agent_for(calls, ["Wet.", OSLO], template=template, tools=[forecast, clock], output_type=City)
    assert output_of(agent) == City(name="Oslo", size=7)
    assert "Rain in Oslo." in requests[1].prompt and "Noon." in requests[1].prompt
    assert requests[0].grammar is requests[1].grammar


def test_a_tool_has_its_grammar_and_can_ask_again():
    def work(sum: Sum) -> str:
        if sum == "1":
            raise ModelRetry("Too easy.")
        return f"Worked {sum}."

    agent, requests = agent_for(
        call("work", sum="1"), [call("work", sum="(1+2)"), call("work", sum="(1+1)")], "Two.", tools=[work]
    )
    messages = run(agent).all_messages()
    assert [each.finish_reason for each in messages[1::2]] == ["tool_call", "tool_call", "stop"]
    assert "Too easy." in requests[1].prompt and "Worked (1+1)." in requests[2].prompt


@pytest.mark.parametrize(
    ("settings", "names"),
    [
        ({}, ["forecast", "clock"]),
        ({"parallel_tool_calls": False}, ["forecast"]),
        ({"tool_choice": "none"}, []),
        ({"tool_choice": ["clock"]}, ["clock"]),
        ({"tool_choice": ToolOrOutput(["clock"])}, ["clock"]),
    ],
)
def test_tool_choice_is_enforced(settings, names):
    model = CfgdecodeModel(Script([call("forecast", city="Oslo") + "\n" + call("clock"), call("clock")]))
    parameters = ModelRequestParameters(function_tools=[Tool(forecast).tool_def, Tool(clock).tool_def])
    request = [ModelRequest.user_text_prompt("Well?")]
    response = model_request_sync(model, request, model_settings=settings, model_request_parameters=parameters)
    assert [each.tool_name for each in response.tool_calls] == names


def test_a_call_can_wait_for_approval():
    tools, output_type = [Tool(clock, requires_approval=True)], [City, DeferredToolRequests]
    agent, requests = agent_for(call("clock"), OSLO, tools=tools, output_type=output_type)
    first = run(agent)
    approved = DeferredToolResults(approvals={first.output.approvals[0].tool_call_id: True})
    assert run(agent, None, message_history=first.all_messages(), deferred_tool_results=approved).output.name == "Oslo"
    assert "Noon." in requests[1].prompt


# Thinking


def test_thinking_is_a_part_of_its_own():
    agent, requests = agent_for(THOUGHT + call("clock"), THOUGHT + "Noon.", template="qwen3", tools=[clock])
    result = run(agent)
    assert [(each.part_kind, each.content) for each in result.response.parts] == [
        ("thinking", "Hm, north."),
        ("text", "Noon."),
    ]
    assert "Hm, north." in requests[1].prompt
    assert streamed(agent_for(THOUGHT + "No", template="qwen3")[0])[:2] == ["N", "No"]


@pytest.mark.parametrize(("level", "length"), [(False, 0), ("minimal", 249), ("high", 300), (True, 300)])
def test_the_thinking_setting_is_enforced(level, length):
    turns = [f"<think>\n{'m' * count}</think>{OSLO}" for count in (300, 249)]
    agent, _ = agent_for([*turns, OSLO], template="qwen3", output_type=City, model_settings={"thinking": level})
    result = run(agent)
    assert (len(result.response.thinking or ""), result.output.name) == (length, "Oslo")


# Stopping and failing


@pytest.mark.parametrize("from_another_task", [False, True])
def test_a_stream_can_be_cancelled(from_another_task):
    script = Script("a" * 3000)

    async def cancel():
        async with model_request_stream(CfgdecodeModel(script), [ModelRequest.user_text_prompt("Well?")]) as stream:
            tasks = []
            async for _ in stream:
                if from_another_task:
                    tasks.append(asyncio.create_task(stream.cancel()))
                else:
                    await stream.cancel()
            await asyncio.gather(*tasks)
            return stream.get()

    response = asyncio.run(cancel())
    assert response.state == "interrupted" and 0 < len(response.text) < 3000
    with pytest.raises(OutputCutOff, match="closed"):
        script.requests[0].stream.result()


def test_a_server_that_fails_gives_way_to_a_fallback():
    def fail(_):
        raise ServerError("overloaded", 503)

    failing, working = CfgdecodeModel(Script(fail)), CfgdecodeModel(Script("Hi."))
    with pytest.raises(ModelHTTPError, match="overloaded"):
        run(Agent(failing))
    assert failing != working and run(Agent(FallbackModel(failing, working))).output == "Hi."


def test_the_switch_that_forbids_requests_is_respected():
    with models.override_allow_model_requests(False), pytest.raises(RuntimeError, match="ALLOW_MODEL_REQUESTS"):
        run(agent_for("Hi.")[0])


def test_without_the_extra_the_error_names_it():
    program = "import sys; sys.modules['pydantic_ai'] = None; import cfgdecode.integrations.pydantic_ai"
    error = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert "pip install 'cfgdecode[pydantic-ai]'" in error
