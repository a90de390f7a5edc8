"""Tools(answer=...): a turn of an agent is either calls or the typed answer."""

import pickle

import pydantic
import pytest
from call_templates import HERMES, USER, own_turn, template
from templates import EOS, Actor, real_templates

from cfgdecode import ArgumentError, ArgumentTypeError, Grammar, OutputError, Reasoning, ToolCall, ToolReply, Tools

BREST = "tide", {"port": "Brest"}
STOPS = ["<|im_end|>", "<|return|>", "<|eot|>", "<|eot_id|>", "<turn|>"]


class Depth(pydantic.BaseModel):
    metres: int

    @pydantic.field_validator("metres")
    @classmethod
    def is_afloat(cls, metres):
        if metres == 0:
            raise ValueError("that is aground")
        return metres


class Boat(pydantic.BaseModel):
    name: str
    parameters: dict[str, int]


def tide(port: str):
    """The tide table of a port."""


@pytest.mark.parametrize(
    "name", ["qwen3_6", "llama3_1", "gptoss", "muse_spark", "mistral_7b_v0_3", "gemma4", "inkling"]
)
def test_the_model_calls_a_tool_or_answers(name):
    source, tools = real_templates()[name], Tools([tide], answer=Depth)
    actor = Actor(source, own_turn(source, [BREST], [EOS, *STOPS]), stops=STOPS)
    assert actor([USER], tools) == ToolReply([ToolCall(*BREST)])
    assert "The tide table of a port." in actor.prompt and "metres" in actor.prompt
    line = own_turn(source, [], [EOS, *STOPS], content='{"metres": 4}')
    reply = Actor(source, line, stops=STOPS)([USER], tools)
    assert reply == ToolReply([], '{"metres": 4}', answer=Depth(metres=4))
    assert reply.as_message() == {"role": "assistant", "content": '{"metres": 4}'}


def test_there_is_no_free_text():
    tools = Tools([tide], answer=Depth)
    for each in tools, pickle.loads(pickle.dumps(tools)):
        assert each.parse('\n{"metres": 4}').answer == Depth(metres=4)
        assert not any(map(each.matches, ["", "Four.", "Well: " + own_turn(template(HERMES), [BREST])]))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('{"name": "tide", "parameters": {"port": "Brest"}}', None),
        ('{"name": "tide", "parameters": {"port": 7}}', Boat(name="tide", parameters={"port": 7})),
        ('{"name": "Ada", "parameters": {}}', Boat(name="Ada", parameters={})),
    ],
)
def test_an_answer_may_begin_as_a_call_does(line, expected):
    reply = Actor(real_templates()["llama3_1"], line)([USER], Tools([tide], answer=Boat))
    assert (reply.answer, bool(reply.calls)) == (expected, expected is None)


def test_an_answer_may_quote_a_call():
    text = own_turn(template(HERMES), [("tide", {})])
    assert Tools([tide], answer=Grammar.literal(f"Use {text}")).parse(f"Use {text}").answer == f"Use {text}"


def test_the_answers_validators_and_checks_send_the_model_back():
    actor = Actor(template(HERMES), '{"metres": 0}', '{"metres": 4}')
    with pytest.raises(OutputError, match="aground"):
        actor([USER], Tools([tide], answer=Depth))
    assert actor([USER], Tools([tide], answer=Depth), retries=2).answer == Depth(metres=4)
    checked = Grammar.from_type(Depth).checked(Depth.model_validate_json)
    assert actor([USER], Tools([tide], answer=checked)).answer == '{"metres": 4}'


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"answer": int, "required": False}, ArgumentError, "leave out required"),
        ({"answer": Reasoning(int)}, ArgumentError, r"Reasoning\(Tools"),
        ({"answer": Tools([tide])}, ArgumentError, "cannot be Tools"),
        ({"answer": {"type": "integer"}}, ArgumentTypeError, "from_json_schema"),
        ({"answer": tide}, ArgumentTypeError, "cannot be a function"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        Tools([tide], **options)
