"""Tool calls in the format that a chat template teaches. The templates themselves say what a model would write."""

import enum
import pickle
import random
from decimal import Decimal
from functools import cache
from typing import Annotated, Any, Literal

import jsonschema
import pydantic
import pytest
from call_templates import HERMES, JSON, NOT_ENFORCEABLE, OTHER_HABITS, TAGS, USER, own_turn, template
from templates import EOS, Actor, real_templates

from cfgdecode import (
    Grammar,
    GrammarError,
    Matcher,
    OutputError,
    ToolCall,
    ToolReply,
    Tools,
)
from cfgdecode.formats.call_reader import CallReader
from cfgdecode.formats.tools import turn_of
from cfgdecode.generation.options import Options

SCHEMA = {
    "type": "object",
    "properties": {
        "port": {"type": "string"},
        "days": {"type": "integer", "minimum": 1},
        "unit": {"enum": ["m", "ft", 'sailor\'s "fathom"']},
        "code": {"type": "string", "pattern": "^[0-9]{2,4}$"},
        "note": {"type": ["string", "null"], "minLength": 2, "maxLength": 30},
        "exact": {"type": "boolean"},
        "hours": {"type": "array", "items": {"type": ["number", "string", "boolean"]}, "maxItems": 3},
        "boat": {
            "type": "object",
            "properties": {"name": {"type": "string"}, "crew": {"type": "array", "items": {"type": "string"}}},
            "required": ["name"],
        },
        "cargo": {"type": "object", "additionalProperties": {"type": "integer"}},
        "flags": {"type": "array", "items": {"enum": ["A", "B"]}, "uniqueItems": True},
        "extra": {},
    },
    "required": ["port"],
}
SCHEMAS = {"tide": SCHEMA, "tide.now": {"type": "object", "properties": {}, "additionalProperties": False}}
VALIDATORS = {name: jsonschema.Draft202012Validator(schema) for name, schema in SCHEMAS.items()}
DEFINITIONS = [{"name": name, "parameters": schema} for name, schema in SCHEMAS.items()]
RICH = {
    "port": 'Le "Havre" <b> & é\nQuai 7',
    "days": 3,
    "unit": "ft",
    "code": "0042",
    "note": None,
    "exact": True,
    "hours": [1.5, "noon", False],
    "boat": {"name": "Ada", "crew": ["Bo", "Cy"]},
    "cargo": {"salt fish": 2},
}


def tide(port: str, days: int = 1):
    """The tide table of a port."""


def all_templates():
    return real_templates() | OTHER_HABITS


def bound(source, grammar, stops=()):
    """The tools as a Generator has them, without any thinking, and their vocabulary."""
    options = Options(Actor(source, stops=stops)._runtime, {})
    return options.output(grammar).answer, options.backend.vocabulary


@cache
def one_template_of_each_format():
    formats = {turn_of(bound(source, Tools([tide]))[0]).format: name for name, source in all_templates().items()}
    return sorted(formats.values())


@pytest.mark.parametrize("name", sorted(all_templates()))
def test_what_a_template_writes_is_allowed_and_read_back(name):
    source = all_templates()[name]
    for calls in [("tide", RICH)], [("tide.now", {}), ("tide", {"port": "7"})], [("tide", {"port": ""})]:
        if (line := own_turn(source, calls)) is None or ("7" not in line and len(calls) > 1):
            continue
        actor = Actor(source, line)
        for required in True, False:
            tools = Tools(DEFINITIONS, required=required, parallel=len(calls) > 1)
            assert actor([USER], tools) == ToolReply([ToolCall(*each) for each in calls])
    if (line := own_turn(source, [], content="At noon.")) and "At noon." in line:
        assert Actor(source, line)([USER], Tools([tide], required=False)).calls == []


def test_most_templates_take_part_in_that():
    assert sum(own_turn(source, [("tide", RICH)]) is not None for source in real_templates().values()) > 60
    assert all(own_turn(source, [("tide", RICH)]) for source in OTHER_HABITS.values())


@pytest.mark.parametrize("name", ["qwen3_6", "lfm2_2_5_v4", "mistral_large_4", "muse_spark", "inkling", "glm4moe"])
def test_text_before_a_call_and_text_alone(name):
    source, tools = real_templates()[name], Tools([tide], required=False)
    stops = ["<|im_end|>", "<|eot|>"]
    line = own_turn(source, [("tide", {"port": "Brest"})], [EOS, *stops], content="One moment.")
    reply = Actor(source, line, stops=stops)([USER], tools)
    assert reply == ToolReply([ToolCall("tide", {"port": "Brest"})], "One moment.")
    line = own_turn(source, [], [EOS, *stops], content="At noon.")
    assert Actor(source, line, stops=stops)([USER], tools) == ToolReply([], "At noon.")


def test_a_header_may_name_the_tool_after_its_channel():
    line = '<|channel|>commentary to=functions.tide json<|message|>{"port": "Brest"}<|call|>'
    actor = Actor(real_templates()["gptoss"], line, stops=["<|call|>", "<|return|>"])
    assert actor([USER], Tools([tide], required=False, parallel=True)).calls == [ToolCall("tide", {"port": "Brest"})]


@pytest.mark.parametrize("text", ['{"name": "Ada", "parameters": {}}', '{"name": "tide"}', "[1] See tide(port)."])
def test_where_calls_have_no_marker_other_json_is_text(text):
    for source in real_templates()["llama3_1"], OTHER_HABITS["a bare Python list"]:
        assert Actor(source, text)([USER], Tools([tide], required=False)) == ToolReply([], text)


@pytest.mark.parametrize("gap", ["\n", " ", "\n\n"])
def test_where_calls_have_no_marker_whitespace_may_come_first(gap):
    source = OTHER_HABITS["a bare list"]
    actor = Actor(source, gap + own_turn(source, [("tide", {"port": "Brest"})]))
    assert actor([USER], Tools([tide], required=False)) == ToolReply([ToolCall("tide", {"port": "Brest"})])


def test_where_calls_have_no_marker_a_real_name_commits_to_one():
    actor = Actor(real_templates()["llama3_1"], '{"name": "tide", "parameters": {"port": 7}}')
    (call,) = actor([USER], Tools([tide], required=False)).calls
    assert isinstance(call.arguments["port"], str)


@pytest.mark.parametrize("name", ["a text between markers before bare JSON", "one tag for all ends"])
def test_markers_that_belong_to_the_text_do_not_begin_a_call(name):
    source, tools = OTHER_HABITS[name], Tools([tide], required=False)
    for calls, text in ([("tide", {"port": "Brest"})], "One moment."), ([], "At noon."):
        reply = Actor(source, own_turn(source, calls, content=text))([USER], tools)
        assert reply == ToolReply([ToolCall(*each) for each in calls], text)


def test_the_markers_of_an_empty_text_may_be_left_out():
    line = '{"name": "tide", "parameters": {"port": "Brest"}}'
    for required in True, False:
        actor = Actor(OTHER_HABITS["a text between markers before bare JSON"], line)
        assert actor([USER], Tools([tide], required=required)) == ToolReply([ToolCall("tide", {"port": "Brest"})])


@pytest.mark.parametrize("written_id", ["{{ c.id }}", "functions.{{ f.name }}:{{ loop.index0 }}"])
@pytest.mark.parametrize("has_one_id", [False, True])
def test_an_id_may_be_all_that_names_the_tool(written_id, has_one_id):
    content = "{{ m.tool_call_id ~ '=' if m.tool_call_id }}{{ m.content or '' }}"
    source = template("<|call|>" + written_id + "<|with|>" + JSON, content=content)
    line = '<|call|>functions.tide.now:0<|with|>{}<|call|>functions.tide:1<|with|>{"port": "Brest"}'
    actor, tools = Actor(source, line), Tools(DEFINITIONS, parallel=True)
    reply = actor([USER], tools)
    assert reply.calls == [ToolCall("tide.now", {}), ToolCall("tide", {"port": "Brest"})]
    message = reply.as_message()
    if has_one_id:
        message["tool_calls"][1]["id"] = reply.calls[0].id
    results = [
        {"role": "tool", "tool_call_id": x["id"], "content": x["function"]["name"]} for x in message["tool_calls"]
    ]
    actor([USER, message, *results], tools)
    assert all(each in actor.prompt for each in (line, "functions.tide.now:0=tide.now", "functions.tide:1=tide<"))


# Random walks

AWKWARD = ['"', "'", "\\", "\\n", "\n", " ", ", ", ")", "]", "}", ":", "é", "null", "None", "12", "[1]", '{"a": 1}']


def walk(grammar, vocabulary, markers, rng):
    """It writes whole awkward texts and markers where it may, and otherwise any one token."""
    matcher, ids = Matcher(grammar, vocabulary, max_tokens=rng.choice([260, 400, 700])), []
    while True:
        allowed = matcher.allowed_tokens()
        if matcher.can_end and (len(allowed) == 1 or rng.random() < 0.1):
            return ids
        tokens = list(rng.choice(AWKWARD + markers).encode())
        if rng.random() < 0.6 or matcher.count_acceptable(tokens) < len(tokens):
            special = [each for each in allowed if each > 255 and each not in vocabulary.eos_token_ids]
            plain = [each for each in allowed if each < 128] or [each for each in allowed if each < 256]
            tokens = [rng.choice(special if special and (not plain or rng.random() < 0.2) else plain or allowed)]
            if tokens[0] in vocabulary.eos_token_ids:
                return ids
        matcher.accept_tokens(tokens)
        ids += tokens


@pytest.mark.parametrize("name", one_template_of_each_format())
@pytest.mark.masks
def test_random_walks_are_read_as_valid_arguments_and_render_again(name):
    source, rng, seen = all_templates()[name], random.Random(name), set()
    actor, optional_tools = Actor(source), Tools(DEFINITIONS, required=False)
    for required, order in (True, "flexible"), (True, "declared"), (False, "any"):
        tools, vocabulary = bound(source, Tools(DEFINITIONS, required=required, parallel=True, key_order=order))
        calls = turn_of(tools).format
        closings = [each.closing for each in calls.style.strings] if calls.style else []
        markers = [each for each in [calls.opening + calls.shared_head, calls.tail, *closings] * 2 if each]
        for _ in range(12):
            text = actor._runtime.decode(walk(tools, vocabulary, markers, rng))
            assert tools.matches(text)
            reply = tools.parse(text)
            assert reply.calls or not required
            for call in reply.calls:
                VALIDATORS[call.name].validate(call.arguments)
                seen |= set(call.arguments)
            results = [{"role": "tool", "tool_call_id": call.id, "content": f"<{call.id}>"} for call in reply.calls]
            actor.stream([USER, reply.as_message(), *(results or [USER])], optional_tools)
            assert all(each["content"] in actor.prompt for each in results)
    assert len(seen) > 3


def random_value(rng, strings, depth=0):
    kind = rng.randrange(6 if depth < 2 else 4)
    if kind < 4:
        return [strings(), strings(), rng.choice([0, -7, 2.5, 1e-7]), rng.choice([True, False, None])][kind]
    values = [random_value(rng, strings, depth + 1) for _ in range(rng.randrange(3))]
    return values if kind == 4 else {f"key {index}": value for index, value in enumerate(values)}


@pytest.mark.parametrize("name", one_template_of_each_format())
def test_awkward_values_come_back_as_the_template_was_given_them(name):
    source, rng = all_templates()[name], random.Random(name)
    schema = {"properties": {"text": {"type": "string"}, "values": {"type": "array"}}}
    tools, _ = bound(source, Tools([{"name": "note", "parameters": schema}], key_order="any"))
    calls = turn_of(tools).format
    parts = [*AWKWARD, calls.opening + calls.shared_head, calls.tail]
    if own_turn(source, [("note", {"text": "a"})]) is None or name in ("lfm2_2_5_v2", "lfm2_2_5_vl_v2"):
        parts = ["a", " "]  # Those two do not escape what they quote, so their own texts cannot always be read.

    def strings():
        return "".join(rng.choices(parts, k=rng.randrange(5)))

    for _ in range(40):
        arguments = {"text": strings(), "values": [random_value(rng, strings) for _ in range(2)]}
        if line := own_turn(source, [("note", arguments)]):
            text = line[line.index(calls.trigger) :] if calls.trigger else line
            assert tools.matches(text) and tools.parse(text).calls == [ToolCall("note", arguments)], text


# Values in a format without quotes


@pytest.mark.parametrize(
    ("kind", "written", "value"),
    [
        (str, "1010", "1010"),
        (str, "null", "null"),
        (str, '"a"', '"a"'),
        (str, "\n a \n", "\n a \n"),
        (int | str, "1010", 1010),
        (int | str, "007", "007"),
        (float | str, "1.50", 1.5),
        (float, "0.12345678901234567890", 0.12345678901234568),
        (Decimal, "12345678901234567890.10", Decimal("12345678901234567890.10")),
        (Annotated[int, pydantic.Field(ge=5)] | str, "3", "3"),
        (str | None, "null", None),
        (Any, "[1, 2]", [1, 2]),
        (Any, "[1, 2", "[1, 2"),
        (list[str], '["</p>\\n</call>"]', ["</p>\n</call>"]),
        (Literal["1", 2], "1", "1"),
        (Annotated[str, Grammar.builtin("sqlite")], 'SELECT "a"\nFROM t', 'SELECT "a"\nFROM t'),
    ],
)
def test_the_schema_says_what_a_bare_value_is(kind, written, value):
    def note(value: kind): ...

    for line_break in "\n", "" if written[-1] != "\n" else "\n":
        actor = Actor(template(TAGS), f"<call=note>\n<p=value>\n{written}{line_break}</p>\n</call>")
        (call,) = actor([USER], Tools([note])).calls
        assert (call.arguments["value"], type(call.arguments["value"])) == (value, type(value))


def test_no_value_is_lost_to_a_key_that_comes_twice():
    counts = {"type": "object", "additionalProperties": {"type": "integer"}}
    tools, _ = bound(template(TAGS), Tools([{"name": "load", "parameters": counts}]))
    text = "<call=load>\n<p=salt>\n1\n</p>\n<p=%s>\n2\n</p>\n</call>"
    assert tools.parse(text % "fish").calls == [ToolCall("load", {"salt": 1, "fish": 2})]
    with pytest.raises(OutputError, match="the key 'salt' comes twice"):
        tools.parse(text % "salt")
    tools, _ = bound(template(TAGS), Tools([{"name": "load", "parameters": {"properties": {"cargo": counts}}}]))
    with pytest.raises(OutputError):
        tools.parse('<call=load>\n<p=cargo>\n{"salt": 1, "salt": 2}\n</p>\n</call>')


def test_a_later_argument_can_decide_what_an_earlier_one_is():
    def option(kind, name):
        return {"properties": {"id": {"type": kind}, "by": {"const": name}}, "required": ["id", "by"]}

    tools = Tools([{"name": "find", "parameters": {"anyOf": [option("integer", "row"), option("string", "zip")]}}])
    for by, value in ("row", 12), ("zip", "12"):
        actor = Actor(template(TAGS), f"<call=find>\n<p=id>\n12\n</p>\n<p=by>\n{by}\n</p>\n</call>")
        assert actor([USER], tools).calls[0].arguments == {"id": value, "by": by}


def test_an_apostrophe_does_not_end_a_python_string():
    line = "<|tool_call_start|>[tide(port='L'Orient's quay', days=2)]<|tool_call_end|>"
    (call,) = Actor(real_templates()["lfm2_v2"], line)([USER], Tools([tide])).calls
    assert call.arguments == {"port": "L'Orient's quay", "days": 2}


def test_a_python_string_takes_the_escapes_that_repr_writes():
    source, arguments = OTHER_HABITS["Python's own repr"], {"port": "\x7f\u200b\U000e0001\U0010ffff"}
    assert Actor(source, own_turn(source, [("tide", arguments)]))([USER], Tools([tide])).calls[0].arguments == arguments


def test_a_long_call_is_not_read_again_at_every_token(monkeypatch):
    def log(port: str, note: Annotated[str, pydantic.AfterValidator(str.strip)]): ...

    reads, read = [], CallReader.call
    monkeypatch.setattr(CallReader, "call", lambda *arguments: reads.append(1) or read(*arguments))
    line = own_turn(template(TAGS), [("log", {"port": "Brest", "note": "<b>calm</b> " * 20})])
    assert Actor(template(TAGS), line).run([USER], Tools([log]), retries=1).text == line
    assert len(reads) < 10


def test_a_function_gets_instances_of_its_types():
    class Sea(enum.Enum):
        CALM = "calm"

    class Boat(pydantic.BaseModel):
        name: str

    def sail(sea: Sea, boats: list[Boat]): ...

    for name in "gemma4", "qwen3_coder_v2", "olmo3_instruct":
        source = real_templates()[name]
        line = own_turn(source, [("sail", {"boats": [{"name": "Ada"}], "sea": "calm"})])
        (call,) = Actor(source, line)([USER], Tools([sail], key_order="any")).calls
        assert call.arguments == {"sea": Sea.CALM, "boats": [Boat(name="Ada")]}


@pytest.mark.parametrize("name", ["qwen3_coder", "gemma4", "lfm2_v2", "mistral_nemo", "llama3_1", "gptoss"])
def test_a_validator_sends_the_model_back_in_any_format(name):
    def is_real(port):
        if port == "Atlantis":
            raise ValueError("it has sunk")
        return port

    def moor(port: Annotated[str, pydantic.AfterValidator(is_real)]): ...

    source = real_templates()[name]
    actor = Actor(source, *[own_turn(source, [("moor", {"port": port})]) for port in ("Atlantis", "Brest")])
    with pytest.raises(OutputError, match="it has sunk"):
        actor([USER], Tools([moor]))
    for required in True, False:
        result = actor.run([USER], Tools([moor], required=required), retries=3)
        assert (result.value.calls, result.attempts) == ([ToolCall("moor", {"port": "Brest"})], 2)


# Which format is used


def test_the_callers_markers_win():
    line = '<go>{"name": "tide", "arguments": {"port": "Brest"}}</tool_call>'
    for source in template(TAGS), NOT_ENFORCEABLE["no name"]:
        assert Actor(source, line).run([USER], Tools([tide], begin="<go>")).text == line


def test_a_template_may_list_its_tools_after_the_question():
    source = template(TAGS, content="{{ m.content or '' }}{{ tools | tojson if m.role == 'user' }}")
    line = own_turn(source, [("tide", {"port": "Brest"})])
    assert Actor(source, line)([USER], Tools([tide])).calls == [ToolCall("tide", {"port": "Brest"})]


@pytest.mark.parametrize("name", OTHER_HABITS)
def test_the_example_for_a_template_that_ignores_tools_is_a_call_in_its_format(name):
    source = OTHER_HABITS[name].replace("{{ tools | tojson }}", "")
    tools = Tools([{"name": "NAME", "parameters": {"properties": {"KEY": {"type": "string"}}}}], required=False)
    actor = Actor(source)
    actor.stream([USER], tools)
    example = actor.prompt.partition("To call one, write:\n")[2].partition(EOS)[0].replace(": VALUE", ': "VALUE"')
    assert bound(source, tools)[0].parse(example).calls == [ToolCall("NAME", {"KEY": "VALUE"})]


@pytest.mark.parametrize(
    ("call", "markers", "is_told"), [("", {}, True), (TAGS, {"begin": "<go>"}, True), (TAGS, {}, False)]
)
def test_the_model_is_shown_a_format_that_is_not_its_own(call, markers, is_told):
    actor = Actor(template(call))
    actor.stream([USER], Tools([tide], required=False, **markers))
    assert ("To call one, write:\n" + markers.get("begin", "<") in actor.prompt) == is_told


def test_a_template_that_writes_no_calls_gets_the_default_format():
    line = own_turn(template(HERMES), [("tide", {"port": "Brest"})])
    assert Actor(real_templates()["smollm2"], line).run([USER], Tools([tide])).text == line


@pytest.mark.parametrize("name", NOT_ENFORCEABLE)
def test_a_format_that_cannot_be_enforced_is_refused_before_the_model_runs(name):
    actor = Actor(NOT_ENFORCEABLE[name], "7")
    with pytest.raises(GrammarError, match=r"(?s)cannot be enforced: its chat template .*begin="):
        actor.stream([USER], Tools([tide]))
    assert actor([USER], int) == 7


@pytest.mark.parametrize(
    ("schema", "why"),
    [
        ({"properties": {"a>b": {}}}, "the name 'a>b'"),
        ({"properties": {"a": {}, "b": {}}, "minProperties": 1}, "counted or depend"),
    ],
)
def test_a_tool_that_the_format_cannot_hold_is_refused(schema, why):
    with pytest.raises(GrammarError, match=f"cannot be enforced for the tool 'odd': .*{why}"):
        Actor(template(TAGS)).stream([USER], Tools([{"name": "odd", "parameters": schema}]))


def test_the_callers_checks_and_the_cache_of_masks_survive_the_change_of_format():
    tools, seen = Tools([tide]), []
    line = own_turn(template(TAGS), [("tide", {"port": "Brest"})])
    Actor(template(TAGS), line)([USER], tools.checked(seen.append))
    assert seen == [line]
    assert bound(template(TAGS), tools)[0] is bound(template(TAGS), tools)[0]


def test_a_template_is_read_once():
    actor, renderings = Actor(template(TAGS)), []
    render = actor._runtime.render
    actor._runtime.render = lambda *arguments: renderings.append(1) or render(*arguments)
    counts = []
    for _ in range(2):
        renderings.clear()
        actor.stream([USER], Tools([tide]), describe=False)
        counts.append(len(renderings))
    assert counts[0] > 10 and counts[1] <= 2


def test_each_call_has_an_id_of_its_own():
    text = own_turn(template(HERMES), [("tide", {"port": "Brest"})] * 2)
    replies = [Tools([tide], parallel=True).parse(text) for _ in range(2)]
    ids = [call.id for reply in replies for call in reply.calls]
    assert len(set(ids)) == 4 and all(len(each) == 9 and each.isalnum() for each in ids)
    assert [each["id"] for each in replies[0].as_message()["tool_calls"]] == ids[:2]
    assert pickle.loads(pickle.dumps(replies[0])).calls[0].id == ids[0]
