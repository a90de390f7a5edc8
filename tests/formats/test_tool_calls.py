"""Tools: what may be written, and what it is read as."""

import datetime
import functools
import json
import logging
import pickle
import queue
from collections.abc import Callable
from typing import Annotated, Literal, Protocol

import pydantic
import pytest

from cfgdecode import (
    ArgumentError,
    ArgumentTypeError,
    GrammarError,
    Matcher,
    OutputError,
    ToolCall,
    ToolReply,
    Tools,
    Vocabulary,
)

pytestmark = pytest.mark.masks


class Place(pydantic.BaseModel):
    city: str

    @pydantic.field_validator("city")
    @classmethod
    def is_known(cls, city):
        if city == "Atlantis":
            raise ValueError("it has sunk")
        return city


def forecast(place: Place, day: "datetime.date", unit: Literal["C", "F"] = "C"):
    """The weather.

    For one day.
    """


def ping():
    pass


def definition(name, **properties):
    parameters = {"type": "object", "properties": properties, "required": [*properties]}
    return {"type": "function", "function": {"name": name, "description": "", "parameters": parameters}}


ECHO = definition("echo", text={"type": "string"})


def call(name, /, **arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments}, ensure_ascii=False)}\n</tool_call>"


def read(tools, text):
    assert tools.matches(text)
    return tools.parse(text)


def test_a_function_gets_instances_of_its_types():
    tools = Tools([forecast, ping, ECHO])
    for each in tools, pickle.loads(pickle.dumps(tools)):
        reply = read(each, call("forecast", place={"city": "Oslo"}, day="2024-02-29"))
        assert reply == ToolReply(
            [ToolCall("forecast", {"place": Place(city="Oslo"), "day": datetime.date(2024, 2, 29)})]
        )
        assert read(each, call("ping")).calls == [ToolCall("ping", {})]


@pytest.mark.parametrize(
    "text",
    [
        call("forecast", place={"city": "Oslo"}),
        call("forecast", place={"city": "Oslo"}, day="2023-02-29"),
        call("forecast", place={"city": "Oslo"}, day="2024-02-29", unit="K"),
        call("ping", text="a"),
        call("echo"),
        call("other"),
    ],
)
def test_each_tool_has_its_own_arguments(text):
    assert not Tools([forecast, ping, ECHO]).matches(text)


@pytest.mark.parametrize("required", [True, False])
@pytest.mark.parametrize("parallel", [True, False])
def test_what_may_stand_around_calls(required, parallel):
    tools, one = Tools([ECHO], required=required, parallel=parallel), call("echo", text="a")
    assert tools.matches(one)
    assert tools.matches(f"{one}\n{one}") == parallel
    assert tools.matches("") == tools.matches("No need.") == tools.matches(f"Sure. {one}") == (not required)
    assert tools.matches(f"{one} Done.") == (parallel and not required)
    assert not tools.matches(f"I use <tool_call> like this: {one}")


def test_markers_inside_arguments_are_text():
    tricky = call("echo", text="b")
    reply = read(Tools([ECHO], required=False, parallel=True), f"One.\n{call('echo', text=tricky)} Two.{tricky}\n")
    assert reply == ToolReply([ToolCall("echo", {"text": tricky}), ToolCall("echo", {"text": "b"})], "One.\n Two.")


@pytest.mark.parametrize("name", ['a"b', "a\\b", "a\nb", 'x", "arguments": {}}', "(a|b)*", "é\x00", "</tool_call>"])
def test_a_name_is_only_text(name):
    tools = Tools([definition(name)])
    assert read(tools, call(name)).calls == [ToolCall(name, {})]
    assert not any(tools.matches(call(other)) for other in ("a", "x", "", name + name))
    special = {"<tool_call>": 257, "</tool_call>": 258}
    vocabulary = Vocabulary(
        [*(bytes([b]) for b in range(256)), None, None, None], eos_token_ids=256, token_names=special
    )
    ids = [257, *json.dumps({"name": name, "arguments": {}}, ensure_ascii=False).encode(), 258, 256]
    assert Matcher(tools, vocabulary).count_acceptable(ids) == len(ids)


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"begin": "", "end": "", "arguments_key": "parameters"}, '{"name": "ping", "parameters": {}}'),
        ({"begin": "", "end": "", "parallel": True}, '{"name":"ping","arguments":{}}\n{"name":"ping","arguments":{}}'),
        ({"begin": "```json", "end": "\n```"}, '```json\n{\n  "name": "ping",\n  "arguments": {}\n}\n```'),
        ({"begin": "[", "end": "]", "whitespace": "compact"}, '[{"name":"ping","arguments":{}}]'),
        (
            {"begin": "\n!", "end": " ", "parallel": True},
            '\n!{"name":"ping","arguments":{}}\n \n\n!{"name":"ping","arguments":{}} ',
        ),
    ],
)
def test_other_formats(options, text):
    assert read(Tools([ping], **options), text) == ToolReply([ToolCall("ping", {})] * text.count("ping"))


@pytest.mark.parametrize("written", ["", "\n"])
def test_an_end_that_was_the_stop_token_is_not_in_the_text(written):
    text = '<tool_call>{"name": "ping", "arguments": {}}' + written
    assert Tools([ping], end="<|eom|>").parse(text) == ToolReply([ToolCall("ping", {})])


def test_each_form_of_a_definition():
    inner = ECHO["function"]
    for form in ECHO, inner, {"type": "function", **inner}:
        assert Tools([form]).definitions == [ECHO]
    assert read(Tools([{"name": "now"}]), call("now")).calls == [ToolCall("now", {})]
    assert not Tools([{"name": "now"}]).matches(call("now", zone="UTC"))
    assert not Tools([{"name": "any", "parameters": {}}]).matches(call("any").replace("{}", "1"))


def test_references_stay_within_their_tool():
    def with_item(name, kind):
        schema = {"properties": {"x": {"$ref": "#/$defs/item"}}, "$defs": {"item": {"type": kind}}}
        return {"name": name, "parameters": schema}

    tools = Tools([with_item("f", "integer"), with_item("g", "string")])
    assert [tools.matches(call(name, x=x)) for name in "fg" for x in (1, "1")] == [True, False, False, True]


def test_schema_options_are_passed_on():
    unique = definition("f", items={"type": "array", "not": {"uniqueItems": True}, "minItems": 2})
    with pytest.raises(GrammarError, match=r"the tool 'f'.*uniqueItems"):
        Tools([unique])
    assert Tools([unique], ignore=["not"], extra_properties=True).matches(call("f", items=[1, 2], more=1))


def test_the_order_of_arguments_is_passed_on():
    def pair(a: int, b: int): ...

    tools = [pair, {"name": "g", "parameters": {"properties": {"a": {}, "b": {}}, "required": ["a", "b"]}}]
    for name in "pair", "g":
        assert not Tools(tools).matches(call(name, b=1, a=2))
        assert Tools(tools, key_order="any").matches(call(name, b=1, a=2))


def test_a_function_is_defined_for_the_prompt():
    (function,) = [each["function"] for each in Tools([forecast]).definitions]
    assert (function["name"], function["description"]) == ("forecast", "The weather.\n\nFor one day.")
    assert function["parameters"]["required"] == ["place", "day"]
    assert function["parameters"]["properties"]["unit"] == {"enum": ["C", "F"], "type": "string", "default": "C"}


class Closable(Protocol):
    def close(self): ...


class Tag(str):
    pass


def fetch_with(annotation, default):
    def fetch(url: str, helper: annotation = default): ...

    return fetch


UNKNOWN_TYPES = [logging.Logger, logging.Logger | None, queue.Queue[int], Closable]


@pytest.mark.parametrize("annotation", [Callable, *UNKNOWN_TYPES], ids=str)
def test_what_json_cannot_hold_is_in_neither_the_grammar_nor_the_prompt(annotation):
    tools = Tools([fetch_with(annotation, None)])
    assert tools.definitions[0]["function"]["parameters"]["properties"] == {"url": {"type": "string"}}
    assert read(tools, call("fetch", url="")).calls == [ToolCall("fetch", {"url": ""})]
    assert not tools.matches(call("fetch", url="", helper=None))
    with pytest.raises(OutputError, match="helper"):
        tools.parse(call("fetch", url="", helper=1))


def test_a_hidden_parameter_gets_the_default_in_its_field():
    field = pydantic.Field(default_factory=logging.getLogger)

    def fetch(url: str, helper: Annotated[logging.Logger, field]): ...

    for tools in Tools([fetch]), Tools([fetch_with(logging.Logger, field)]):
        assert list(tools.definitions[0]["function"]["parameters"]["properties"]) == ["url"]
        assert read(tools, call("fetch", url="")).calls[0].arguments == {"url": "", "helper": logging.getLogger()}


@pytest.mark.parametrize("annotation", UNKNOWN_TYPES, ids=str)
def test_a_required_parameter_of_an_unknown_type_is_named(annotation):
    def fetch(url: str, helper: annotation): ...

    for function in fetch, fetch_with(annotation, pydantic.Field(description="Required.")):
        with pytest.raises(GrammarError, match="the tool 'fetch': its parameter helper needs a default"):
            Tools([function])


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        ("Missing", "Missing"),
        (list["Missing"], "not fully defined"),  # noqa: F821
        (Annotated[datetime.timedelta, pydantic.Field(gt=datetime.timedelta(1))], "cannot be enforced"),
        (Annotated[int, pydantic.Field(discriminator="kind")], "Pydantic cannot read"),
        *[(each, "Pydantic cannot read") for each in (datetime, Tag, list[Tag] | None, str | logging.Logger)],
    ],
    ids=range(8),
)
def test_no_other_fault_hides_an_optional_parameter(annotation, message):
    with pytest.raises(GrammarError, match=message):
        Tools([fetch_with(annotation, None)])


def test_parameters_of_every_kind():
    def odd(
        _id,
        model_config: Annotated[int, pydantic.Field(le=3)],
        *rest,
        size: int = pydantic.Field(5, gt=0),
        secret: str = "",
        **more,
    ):
        pass

    tools = Tools([functools.partial(odd, secret="s")])
    assert read(tools, call("odd", _id=[], model_config=3)).calls[0].arguments == {
        "_id": [],
        "model_config": 3,
        "size": 5,
    }
    for changes in {"model_config": 4}, {"size": 0}, {"secret": "t"}, {"more": 1}:
        assert not tools.matches(call("odd", **{"_id": [], "model_config": 3, **changes}))


def test_a_method_is_a_tool():
    class Counter:
        def add(self, amount: int):
            pass

    assert read(Tools([Counter().add]), call("add", amount=2)).calls == [ToolCall("add", {"amount": 2})]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (call("forecast", place={"city": "Atlantis"}, day="2024-01-01"), "(?s)call of 'forecast'.*it has sunk"),
        (call("other"), "not the name of a tool"),
        (call("ping")[:-3] + "!", "'</tool_call>' is missing"),
        (call("ping")[:20], "cannot be read"),
        ("<tool_call>", "cannot be read"),
        ('{"name": "ping", "arguments": {}}', "no tool call.*special token"),
        ("", "no tool call"),
    ],
)
def test_what_cannot_be_read_keeps_its_text(text, message):
    with pytest.raises(OutputError, match=message) as failure:
        Tools([forecast, ping]).parse(text)
    assert failure.value.text == text


def unresolved(x: "Missing"):  # noqa: F821
    pass


@pytest.mark.parametrize(
    ("tools", "options", "error", "message"),
    [
        (ping, {}, ArgumentTypeError, "must be a list"),
        (ECHO, {}, ArgumentTypeError, "must be a list"),
        ([], {}, GrammarError, "no tools"),
        ([ping, "echo"], {}, ArgumentTypeError, "tool 1 must be"),
        ([ping, definition("ping")], {}, GrammarError, "same name"),
        ([lambda: 0], {}, GrammarError, "no name"),
        ([divmod], {}, GrammarError, "positional-only"),
        ([unresolved], {}, GrammarError, "'unresolved'.*Missing"),
        ([{"type": "web_search"}], {}, GrammarError, "web_search"),
        ([{"description": "a"}], {}, GrammarError, "tool 0: it has no name"),
        ([{"name": 3}], {}, ArgumentTypeError, "name of tool 0"),
        ([{"name": "f", "args_schema": {}}], {}, GrammarError, "args_schema"),
        ([{"name": "f", "parameters": {"type": "array"}}], {}, GrammarError, 'type "object"'),
        ([{"name": "f", "parameters": "{}"}], {}, GrammarError, "as a dict"),
        ([ping], {"required": "auto"}, ArgumentTypeError, "required"),
        ([ping], {"required": False, "begin": ""}, ArgumentError, "begin cannot be empty"),
        ([ping], {"arguments_key": "name"}, ArgumentError, "arguments_key"),
        ([ping], {"whitespace": "none"}, ArgumentError, "whitespace"),
    ],
)
def test_bad_arguments(tools, options, error, message):
    with pytest.raises(error, match=message):
        Tools(tools, **options)
