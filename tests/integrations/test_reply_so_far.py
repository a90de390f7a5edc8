"""What the integrations show of an unfinished reply, under real templates and some odd ones."""

import json
from itertools import pairwise

import pytest

pytest.importorskip("jinja2")

from call_templates import OTHER_HABITS, USER, own_turn
from templates import Actor, real_templates

from cfgdecode import Reasoning, Tools
from cfgdecode.generation.stream import finished_result, reply_so_far

PORT = {"type": "object", "properties": {"port": {"type": "string"}}, "required": ["port"]}
TIDES = [{"name": "tides", "parameters": PORT}]
REQUIRED, OPTIONAL = Tools(TIDES), Tools(TIDES, required=False, parallel=True)
WITH_ANSWER = Tools(TIDES, answer=dict[str, str])
CALL = "tides", {"port": "Brest"}


def follow(actor, output_type):
    """The last state and the result. No state may take back what the one before it had."""
    stream = actor.stream([USER], output_type)
    states = [reply_so_far(stream) for _ in stream] + [reply_so_far(stream)]
    for old, new in pairwise(states):
        assert new.text.startswith(old.text) and new.reasoning.startswith(old.reasoning)
        assert len(new.calls) >= len(old.calls)
        assert all(x[0] == y[0] and y[1].startswith(x[1]) for x, y in zip(old.calls, new.calls, strict=False))
    return states[-1], finished_result(stream)


def source_of(name):
    return OTHER_HABITS.get(name) or real_templates()[name]


@pytest.mark.parametrize("name", ["qwen2_5", "qwen3", "llama3_1", "gptoss", "inkling", "a bare list", "numbered calls"])
@pytest.mark.parametrize("tools", [REQUIRED, OPTIONAL, WITH_ANSWER])
def test_a_call_shows_no_text(name, tools):
    stops = ["<|eot_id|>", "<|im_end|>", "<|call|>", "<|stop|>"]
    turn = own_turn(source_of(name), [CALL], stops)
    state, result = follow(Actor(source_of(name), turn, stops=stops), tools)
    assert [(each.name, each.arguments) for each in result.value.calls] == [CALL]
    assert state.text == ""
    if tools is not WITH_ANSWER:
        assert [(name, json.loads(arguments)) for name, arguments in state.calls] == [CALL]


@pytest.mark.parametrize("name", ["qwen2_5", "qwen3", "llama3_1", "gptoss", "a bare Python list", "numbered calls"])
@pytest.mark.parametrize(
    ("output_type", "text"), [(None, "At <six>."), (OPTIONAL, "At <six>."), (WITH_ANSWER, '{"name": "six"}')]
)
def test_a_text_shows_no_markers(name, output_type, text):
    stops = ["<|eot_id|>", "<|im_end|>", "<|return|>", "<|stop|>"]
    turn = own_turn(source_of(name), [], stops, content=text)
    assert follow(Actor(source_of(name), turn, stops=stops), output_type)[0] == ("", text, [])


@pytest.mark.parametrize("output_type", [None, OPTIONAL, Reasoning()])
@pytest.mark.parametrize(
    ("name", "turn"),
    [
        ("qwen3", "<think>\nThe moon.\n</think>\n\nAt six."),
        ("qwen3_6", "The moon.\n</think>\n\nAt six."),
        (
            "gptoss",
            "<|channel|>analysis<|message|>The moon.<|end|><|start|>assistant<|channel|>final<|message|>At six.",
        ),
    ],
)
def test_thinking_is_kept_apart(name, turn, output_type):
    state, result = follow(Actor(source_of(name), turn), output_type)
    assert state == ("The moon.", "At six.", [])
    assert result.new_tokens > len("The moon.At six.") and result.prompt_tokens > len(USER["content"])


def test_calls_that_end_unclosed_thinking_are_not_shown_as_thinking():
    turn = '<think>\nThe moon.\n<tool_call>\n{"name": "tides", "arguments": {"port": "Brest"}}\n</tool_call>'
    state, result = follow(Actor(source_of("qwen3"), turn), OPTIONAL)
    assert (state.reasoning, state.text, len(result.value.calls)) == ("The moon.", "", 1)
