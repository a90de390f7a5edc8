"""What a chat is told about its answer and its tools."""

import datetime
import json
import pickle
import warnings
from decimal import Decimal
from enum import Enum
from typing import Annotated, Literal

import pytest
import tiny
from pydantic import BaseModel, Field

from cfgdecode import ArgumentError, ArgumentTypeError, Generator, Grammar, Reasoning, ToolCall, ToolReply, Tools
from cfgdecode.chat.descriptions import MOST_LINES, describe_answer


class Colour(Enum):
    RED = "red"
    CYAN = "cyan"


class Stop(BaseModel):
    place: str = Field(max_length=20, description="The name\n   of the town.")
    day: datetime.date | None = None


class Trip(BaseModel):
    """A journey by train."""

    stops: list[Stop] = Field(min_length=1)
    seats: int = Field(1, ge=1, lt=9, alias="seatCount")
    colour: Colour
    back: "Trip | None" = None


TRIP = """A journey by train.
Answer in JSON, with these keys:
- stops (list of object, at least 1 items)
  - place (string, at most 20 characters): The name of the town.
  - day (string [a date as YYYY-MM-DD] or null, optional)
- seatCount (integer, at least 1, below 9, optional)
- colour (one of "red", "cyan")
- back (the same form as above or null, optional)"""


def remind(text: Annotated[str, Field(description="What to say.")], minutes: int = 5):
    """Sets a reminder."""


@pytest.fixture(scope="module")
def generate(model):
    tokenizer = tiny.byte_level()
    tokenizer.chat_template = tiny.CHAT_TEMPLATE
    return Generator(model, tokenizer)


def prompt_of(generate, output_type, prompt="Hi", **options):
    return generate.tokenizer.decode(generate.stream(prompt, output_type, **options)._call.requests[0].task.inputs.ids)


def told(generate, output_type):
    return prompt_of(generate, output_type).removeprefix("[system]").removesuffix("[user]Hi[assistant]")


@pytest.mark.parametrize(
    ("output_type", "expected"),
    [
        (Trip, TRIP),
        (Grammar.from_type(Trip), TRIP),
        (Reasoning(Trip), TRIP),
        (Grammar.from_json_schema(json.dumps(Trip.model_json_schema())).named("trip"), TRIP),
        (Annotated[int, Field(le=5)], "Answer with just an integer, at most 5."),
        (bool, "Answer with just true or false."),
        (Colour, "Answer with one of these: red, cyan."),
        (Literal[1, "a"], 'Answer in JSON (one of 1, "a").'),
        (dict[str, tuple[int, str]], "Answer in JSON (object with values list of integer, then string)."),
        (Annotated[Literal["a", "b"], Field(description="A letter.")], "A letter.\nAnswer with one of these: a, b."),
        (
            list[Annotated[str, Field(description="A name.")]] | None,
            "A name.\nAnswer in JSON (list of string or null).",
        ),
        (list[Annotated[str, Grammar.from_choices(["a", "b"])]], 'Answer in JSON (list of one of "a", "b").'),
        (dict[Literal["a", "b"], int], 'Answer in JSON (object with keys one of "a", "b" with values integer).'),
        (Grammar.from_json_schema({"type": "object", "required": ["a"]}), "Answer in JSON, with these keys:\n- a"),
        (
            Grammar.from_json_schema(
                {"oneOf": [{"const": 1, "description": "on"}, {"const": 0, "description": "off"}]}
            ),
            "Answer in JSON (1 [on] or 0 [off]).",
        ),
        (
            Grammar.from_json_schema(
                {"allOf": [{"type": "number", "maximum": 99}, {"$ref": "#n"}]}
                | {"$defs": {"n": {"$anchor": "n", "type": "integer", "maximum": 5}}}
            ),
            "Answer with just an integer, at most 5.",
        ),
        (
            Grammar.from_json_schema({"type": "object", "additionalProperties": {"properties": {"a": {}}}}),
            "Answer in JSON (object with values object):\nin each value\n- a (optional)",
        ),
        (
            Grammar.from_json_schema({"type": "string", "pattern": "^[^\ud800]*$"}),
            "Answer in JSON (string, matching ^[^\\ud800]*$).",
        ),
        (Grammar.from_regex("a+"), ""),
        (None, ""),
    ],
)
def test_the_wording(generate, output_type, expected):
    assert told(generate, output_type) == expected


def test_references_branches_and_other_documents(generate):
    cat = {"properties": {"lives": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"type": "integer", "maximum": Decimal(9)}}}
    dog = {"allOf": [{"properties": {"name": {"type": "string"}, "age": False}}, {"required": ["name"]}]}
    grammar = Grammar.from_json_schema({"anyOf": [{"$ref": "cat.json"}, dog]}, documents={"cat.json": cat})
    expected = "Answer in JSON:\neither\n- lives (integer, at most 9, optional)\nor\n- name (string)"
    assert told(generate, grammar) == told(generate, pickle.loads(pickle.dumps(grammar))) == expected


def test_it_is_the_schema_as_it_was_and_needs_no_type_that_pickles(generate):
    class Local(BaseModel):
        first: int

    schema = Local.model_json_schema()
    grammars = [Grammar.from_json_schema(schema), pickle.loads(pickle.dumps(Grammar.from_type(Local)))]
    schema["properties"] = {"second": {}}
    assert {told(generate, each) for each in grammars} == {"Answer in JSON, with these keys:\n- first (integer)"}


def test_a_schema_that_doubles_is_cut_short():
    levels = {f"n{x}": {"properties": {key: {"$ref": f"#/$defs/n{x + 1}"} for key in "abcdef"}} for x in range(20)}
    description = describe_answer({"$ref": "#/$defs/n0", "$defs": levels}, {}, is_json=True)
    assert 100 < description.count("\n") <= MOST_LINES and description.endswith("and more")


def test_its_place(generate):
    user, answer = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "1"}
    chat, line, rest = [user, answer, user], "Answer with just an integer.", "[user]Hi[assistant]1[user]Hi[assistant]"
    assert prompt_of(generate, int, chat) == f"[system]{line}{rest}"
    brief = {"role": "system", "content": "Be brief."}
    assert prompt_of(generate, int, [brief, *chat]) == f"[system]Be brief.\n\n{line}{rest}"
    for without_system in (
        tiny.CHAT_TEMPLATE.replace("in messages", "in messages if m.role != 'system'"),
        "{{ raise_exception('No.') if messages[0].role == 'system' }}" + tiny.CHAT_TEMPLATE,
    ):
        other = Generator(generate.model, tiny.byte_level())
        other.tokenizer.chat_template = without_system
        assert prompt_of(other, int, chat) == f"[user]Hi[assistant]1[user]{line}\n\nHi[assistant]"
    assert user == {"role": "user", "content": "Hi"}


def test_when_it_is_left_out(generate):
    assert prompt_of(generate, Trip, describe=False) == "[user]Hi[assistant]"
    assert prompt_of(generate, Trip, chat_template=False) == "Hi"
    schema = Trip.model_json_schema()
    for shown in json.dumps(schema), json.dumps(schema, indent=2, sort_keys=True), str(schema), TRIP:
        assert prompt_of(generate, Trip, shown) == f"[user]{shown}[assistant]"
    assert TRIP in prompt_of(generate, Trip, "List the stops, seatCount, colour and back.")
    with pytest.raises(ArgumentTypeError, match="describe must be"):
        generate("Hi", Trip, describe="no")


def test_it_gives_way_in_a_small_context(generate):
    small = Generator(tiny.gpt2(len(generate.tokenizer), 120), generate.tokenizer)
    with pytest.warns(UserWarning, match="description of the answer is left out.* context of 120"):
        assert prompt_of(small, Trip) == "[user]Hi[assistant]"
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert "true or false" in prompt_of(small, bool)


def test_a_batch_describes_each_type(generate):
    options = {"max_new_tokens": 12, "on_limit": "warn"}
    kinds = [Literal["a", "b", "c"], Annotated[int, Field(ge=0, le=999)]]
    asked = [[{"role": "system", "content": told(generate, kind)}, {"role": "user", "content": "Hi"}] for kind in kinds]
    assert generate.batch(["Hi"] * 2, kinds, **options) == generate.batch(asked, kinds, describe=False, **options)


def test_tools_that_the_template_ignores(generate):
    expected = """You can call these tools.
remind: Sets a reminder.
- text (string): What to say.
- minutes (integer, default 5, optional)"""
    assert told(generate, Tools([remind])) == expected
    llama = Tools([remind], required=False, begin="<call>", end="", arguments_key="parameters")
    assert (
        told(generate, llama)
        == expected + '\nTo call one, write:\n<call>\n{"name": "NAME", "parameters": {"KEY": VALUE}}'
    )
    assert "remind" not in prompt_of(generate, llama, chat_template={"tools": None})
    shown = json.dumps(llama.definitions)
    assert prompt_of(generate, llama, shown) == f"[user]{shown}[assistant]"


def test_calls_that_the_template_would_drop(generate, model):
    called = ToolReply([ToolCall("remind", {"text": "thé"})], "Sure.").as_message()
    chat = [{"role": "user", "content": "Hi"}, called, {"role": "tool", "content": "Done"}]
    call = '<tool_call>\n{"name": "remind", "arguments": {"text": "thé"}}\n</tool_call>'
    assert prompt_of(generate, None, chat) == f"[user]Hi[assistant]Sure.\n{call}[tool]Done[assistant]"
    assert "remind" in prompt_of(generate, None, chat, describe=False)
    custom = {"role": "assistant", "tool_calls": [{"type": "custom", "custom": {"name": "sql", "input": "1"}}]}
    assert '{"name": "sql", "arguments": {"input": "1"}}' in prompt_of(generate, None, [chat[0], custom, chat[2]])
    with pytest.raises(ArgumentError, match="tool_calls must be a list of calls"):
        prompt_of(generate, None, [chat[0], {"role": "assistant", "tool_calls": ["sql"]}, chat[2]])
    knowing = Generator(model, tiny.byte_level())
    knowing.tokenizer.chat_template = (
        "{{ tools | length }}{% for m in messages %}{{ m.tool_calls | length }}{% endfor %}"
    )
    assert prompt_of(knowing, Tools([remind]), chat) == "1010"
