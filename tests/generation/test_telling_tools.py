"""The model is told all of its tools, and all parts of a composed grammar, under any chat template."""

import enum
import json
import pickle
import time
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field
from templates import Actor, each_real_template, real_templates

from cfgdecode import Grammar, Reasoning, Tools
from cfgdecode.chat.prompt_additions import description_for, tool_definitions, with_description
from cfgdecode.chat.prompts import Prompter
from cfgdecode.formats.tools import shown_definitions
from cfgdecode.frontends.json_schema.inlining import MOST_REPEATED

MESSAGES = "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}[assistant]"
AS_JSON = "{% for t in tools or [] %}<tool_call>{{ t | tojson }}{% endfor %}" + MESSAGES
CHAT = [{"role": "user", "content": "Hi"}]


class Sea(enum.IntEnum):
    CALM = 0
    ROUGH = 5


class Window(BaseModel):
    """A span of time."""

    earliest_hour: Annotated[int, "On the ship's clock."] = Field(le=2317)
    sea: Sea = Sea.CALM


class Sail(BaseModel):
    kind: Literal["sailing"]
    mast_count: int


class Motor(BaseModel):
    kind: Literal["motoring"]
    horse_power: int


class Route(BaseModel):
    port_name: str
    onward: list["Route"] = []


class Depth(BaseModel):
    metres: int


def book(
    window: Annotated[Window, "When to pass."],
    fallback: Window | None,
    boats: list[Annotated[Sail | Motor, Field(discriminator="kind")]],
    tolls: dict[str, Depth],
    fix: tuple[Annotated[float, Field(ge=-8941)], str],
    sign: Annotated[str, Field(pattern="^QX[0-9]$")] | int,
    anything,
    worst: Sea = Sea.ROUGH,
    side: Literal["larboard", "starboard"] | None = None,
    fenders: int = 6153,
):
    """Books a lock."""


def plot(route: Route): ...


def tide(port: str):
    """The tide table of a port."""


RAW = {
    "name": "signal",
    "inputSchema": {
        "properties": {
            "flag": {"enum": ["papa", "quebec"]},
            "lamp": {"type": ["integer", "string", "null"], "maximum": Decimal("7719.5")},
            "horn": {"oneOf": [{"const": "prolonged"}, {"type": "integer", "minimum": 4242}], "default": 4243},
            "hoist": {"type": "array"},
            "free": True,
        }
    },
}
RICH = Tools([book, plot, RAW, {"name": "ping"}])
AGENT = Tools([tide], answer=Depth)
FACTS = """Books a lock.|When to pass.|A span of time.|earliest_hour|On the ship|2317|ROUGH|sailing|mast_count|motoring
horse_power|metres|8941|QX[0-9]|anything|larboard|6153|port_name|onward|quebec|7719.5|prolonged|4242|4243|hoist|free|ping"""


def prompt_of(source, output_type, prompt="Hi"):
    actor = Actor(source)
    actor.stream(prompt, output_type).close()
    return actor.prompt


def told(output_type, source=MESSAGES):
    """What is added to the chat."""
    return prompt_of(source, output_type).partition("[system]")[2].removesuffix("[user]Hi[assistant]")


def shown(parameters):
    return shown_definitions(Tools([{"name": "f", "parameters": parameters}]))[0]["function"]["parameters"]


def renderer(source, tools):
    render = partial(Prompter(Actor(source)._runtime, True).render, given=tools)

    def in_parts(chat, **variables):
        """As a processor gives messages to the template of a model that sees images."""
        return render([x | {"content": [{"type": "text", "text": x["content"]}]} for x in chat], **variables)

    return render if "Hi" in (render(CHAT, tools=None) or "") else in_parts


@each_real_template
def test_rich_tools_under_a_real_template(name):
    render = renderer(real_templates()[name], tool_definitions(RICH))
    text = render(CHAT) + description_for(CHAT, RICH, render)
    assert [fact for fact in FACTS.replace("\n", "|").split("|") if fact not in text] == []


@each_real_template
def test_tools_and_a_final_answer_under_a_real_template(name):
    render = renderer(real_templates()[name], tool_definitions(AGENT))
    text = render(with_description(CHAT, description_for(CHAT, AGENT, render), render))
    assert text.count("The tide table of a port.") == text.count(f"If you call no tool, answer{KEYS}") == 1


@each_real_template
def test_a_plain_tool_is_not_told_twice(name):
    tools = Tools([tide, {"name": "ping"}])
    render = renderer(real_templates()[name], tool_definitions(tools))
    assert "tide table" not in (render(CHAT) or "") or description_for(CHAT, tools, render) == ""


def test_only_what_the_template_drops_is_added():
    def moor(port: str, berth: Annotated[int, Field(le=9), "On the quay."], window: Window, hours: int = 2): ...

    source = (
        "{% for t in tools or [] %}{{ t.function.name + t.function.description }}"
        "{% for name, p in t.function.parameters.properties.items() %}{{ name }} {{ p.type }} {{ p.description }}"
        "{% endfor %}{% endfor %}"
    )
    expected = """More about the parameters of the tools:
moor
- berth (integer, at most 9)
- window (object)
  - earliest_hour (integer, at most 2317): On the ship's clock.
  - sea (one of 0, 5, optional): 0 is CALM, 5 is ROUGH. The default is 0.
- hours (integer, default 2, optional)"""
    assert told(Tools([tide, moor]), source + MESSAGES) == expected
    assert told(RICH, AS_JSON) == ""


def test_a_template_that_fails_on_a_rich_tool_gets_a_flat_one():
    source = (
        "{% for t in tools or [] %}{% for name, p in t.function.parameters.properties.items() %}"
        "{{ name + ': ' + p.type + ' ' + p.description }}\n{% endfor %}{% endfor %}"
    )
    render = renderer(source + MESSAGES, ())
    assert render(CHAT, tools=tool_definitions(RICH)) is None
    text = render(CHAT, tools=tool_definitions(RICH, render))
    assert "fenders: integer (integer, default 6153)\n" in text
    assert [x for x in FACTS.replace("\n", "|").split("|") if x not in text] == ["Books a lock.", "ping"]
    assert tool_definitions(RICH, renderer(AS_JSON, ())) == shown_definitions(RICH)


def test_a_definition_gets_its_optional_fields():
    empty = {"name": "f", "description": "", "parameters": {"type": "object", "properties": {}, "required": []}}
    for more in {}, {"parameters": {}}, {"inputSchema": {"type": "object"}}, {"description": None, "parameters": None}:
        tools = Tools([{"name": "f", **more}])
        assert shown_definitions(tools) == [{"type": "function", "function": empty}]
        assert "description" not in tools.definitions[0]["function"]


NUMBER = {"type": "integer", "description": "A count."}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"$ref": "#/$defs/n", "description": "Of masts."}, {"type": "integer", "description": "Of masts. A count."}),
        ({"anyOf": [{"$ref": "#/$defs/n"}, {"type": "null"}]}, NUMBER | {"nullable": True}),
        ({"type": ["null", "string"]}, {"type": "string", "nullable": True}),
        ({"anyOf": [{"type": "string"}, {"type": "integer"}]}, {"type": ["string", "integer"]}),
        ({"description": ["No text."]}, {}),
        ({"const": "a"}, {"type": "string", "enum": ["a"]}),
        ({"items": {"$ref": "#/$defs/n"}}, {"type": "array", "items": NUMBER}),
        ({"maximum": 3, "allOf": [{"maximum": 2}]}, {"maximum": 3, "allOf": [{"maximum": 2}]}),
        (
            {"allOf": [{"properties": {"a": {}}, "required": ["a"]}, {"properties": {"$ref": {}}}]},
            {"type": "object", "properties": {"a": {}, "$ref": {}}, "required": ["a"]},
        ),
        ({"default": {"$ref": "#/$defs/n"}}, {"default": {"$ref": "#/$defs/n"}}),
    ],
)
def test_how_a_parameter_is_shown(given, expected):
    schema = {"properties": {"x": given}, "$defs": {"n": NUMBER}}
    before = json.dumps(schema)
    assert shown(schema) == {"type": "object", "properties": {"x": expected}, "required": []}
    assert json.dumps(schema) == before


def test_a_recursive_reference_stays_and_keeps_its_meaning():
    parameters = shown_definitions(Tools([plot]))[0]["function"]["parameters"]
    route = parameters["properties"]["route"]["properties"]
    assert route["onward"]["items"] == {"$ref": "#/$defs/Route", "type": "object"}
    grammar = Grammar.from_json_schema(parameters)
    text = '{"route": {"port_name": "a", "onward": [{"port_name": "b", "onward": [{"port_name": %s}]}]}}'
    assert grammar.matches(text % '"c"') and not grammar.matches(text % "3")


def test_a_schema_that_doubles_or_is_deep_stays_small():
    for keys, depth in ("ab", 40), ("a", 60):
        levels = {f"n{x}": {"properties": {key: {"$ref": f"#/$defs/n{x + 1}"} for key in keys}} for x in range(depth)}
        schema = {"$ref": "#/$defs/n0", "$defs": levels | {f"n{depth}": {"const": "the bottom"}}}
        tools = Tools([{"name": "f", "parameters": schema}])
        start = time.process_time()
        text = json.dumps(tool_definitions(tools))
        assert time.process_time() - start < 2
        assert "the bottom" in text and len(text) < 2 * MOST_REPEATED


def test_a_schema_that_contains_itself_is_shown_in_brief():
    schema = {"type": "object", "description": "A link.", "properties": {}}
    schema["properties"]["next"] = schema
    assert shown(schema)["properties"] == {"next": {"type": "object", "description": "A link."}}


class Country(enum.Enum):
    FRANCE = "FR"
    WALES = "CY"


class Money(enum.Enum):
    USD = "US dollar"
    POUND_STERLING = "pound sterling"


@dataclass
class Report:
    sea: Annotated[Sea, "As it looks."]
    flags: list[Annotated[Country, "One for each ship."]]
    money: Money
    worst: Literal[Sea.ROUGH] = Sea.ROUGH


def test_names_and_texts_in_an_output_type():
    expected = """Answer in JSON, with these keys:
- sea (one of 0 [CALM], 5 [ROUGH]): As it looks.
- flags (list of one of "FR" [FRANCE], "CY" [WALES]): One for each ship.
- money (one of "US dollar", "pound sterling")
- worst (5 [ROUGH], optional)"""
    assert told(Report) == expected
    assert told(Country) == "Answer with one of these: FR (FRANCE), CY (WALES)."


KEYS = " in JSON, with these keys:\n- metres (integer)"
TIDE = Tools([tide])


@pytest.mark.parametrize(
    ("grammar", "expected"),
    [
        (TIDE | Depth, f"If you call no tool, answer{KEYS}"),
        (Tools([tide], answer=Depth), f"If you call no tool, answer{KEYS}"),
        (Reasoning(Tools([tide], answer=Depth)), f"If you call no tool, answer{KEYS}"),
        (Tools([tide], answer=Grammar.from_regex("a+")), ""),
        (Depth | TIDE, f"If you call no tool, answer{KEYS}"),
        (Reasoning((TIDE | Depth).named("all")), f"If you call no tool, answer{KEYS}"),
        (TIDE | "Done" | "Lost", "If you call no tool, answer with one of these: Done, Lost."),
        (
            Grammar.choice("No", Depth) | bool,
            f"Answer{KEYS}\n\nOr answer with just true or false.\n\nOr answer with one of these: No.",
        ),
        (Grammar.from_regex("a+") | Depth, f"You may answer{KEYS}"),
        (
            Grammar.sequence("Depth: ", Depth, bool).repeat(),
            f"In one part of your reply, answer{KEYS}\n\nIn another part, answer with just true or false.",
        ),
        (Reasoning(Depth) + ".", f"In one part of your reply, answer{KEYS}"),
        (
            Grammar.from_lark('start: "=" depth\n%declare depth', declared={"depth": Grammar.from_type(Depth)}),
            f"In one part of your reply, answer{KEYS}",
        ),
        (Grammar.from_regex("a+") | "b", ""),
        (Grammar.literal("a") + "b", ""),
    ],
)
def test_the_parts_of_a_composition_are_told(grammar, expected):
    assert told(grammar, AS_JSON) == told(pickle.loads(pickle.dumps(grammar)), AS_JSON) == expected


def test_the_tools_of_a_composition_go_to_the_template_once():
    grammar = (TIDE | "Wait. " + Tools([tide, plot])).optional()
    assert [each["function"]["name"] for each in tool_definitions(grammar)] == ["tide", "plot"]
    assert prompt_of(AS_JSON, grammar).count("The tide table of a port.") == 1


def test_a_composition_shows_a_call_unless_the_template_does():
    example = 'To call one, write:\n<tool_call>\n{"name": "NAME", "arguments": {"KEY": VALUE}}\n</tool_call>'
    answer = f"If you call no tool, answer{KEYS}"
    listed = "You can call these tools.\ntide: The tide table of a port.\n- port (string)"
    assert told(TIDE | Depth) == told(Tools([tide], answer=Depth)) == f"{listed}\n{example}\n\n{answer}"
    assert told(TIDE | Depth, AS_JSON.replace("<tool_call>", "")) == f"{example}\n\n{answer}"


def test_a_composition_with_a_local_tool_pickles():
    def local(): ...

    assert pickle.loads(pickle.dumps(Tools([local]) | Depth)).matches('{"metres": 1}')


def test_a_text_in_annotated_describes_the_whole_answer():
    actor = Actor(real_templates()["smollm2"], "4")
    assert actor("How deep?", Annotated[int, "In fathoms."]) == 4 and "In fathoms." in actor.prompt


def test_the_answer_is_told_where_the_caller_gives_the_template_its_tools():
    actor = Actor(real_templates()["qwen2_5"], "4")
    actor("How deep?", Tools([{"name": "sound"}], answer=Annotated[int, "In fathoms."]), chat_template={"tools": None})
    assert "In fathoms." in actor.prompt and "sound" not in actor.prompt
