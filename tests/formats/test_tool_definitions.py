"""Definitions as each vendor writes them, OpenAI's custom tools, and the way back into a chat."""

import datetime
import json
import pickle

import pydantic
import pytest

from cfgdecode import GrammarError, ToolReply, Tools

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
FROM_MCP = {
    "name": "read",
    "title": "Read a file",
    "description": "Reads it.",
    "inputSchema": SCHEMA,
    "outputSchema": {"type": "object"},
    "annotations": {"readOnlyHint": True},
}
PATCH = 'start: "*** Begin" LF line+ "*** End"\nline: "+" /(.*)/ LF\n%import common.LF'


def call(name, **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


class McpTool(pydantic.BaseModel):
    name: str
    description: str | None = None
    input_schema: dict = pydantic.Field(alias="inputSchema")
    icons: list | None = None


@pytest.mark.parametrize("tool", [FROM_MCP, McpTool(**FROM_MCP)])
def test_a_definition_from_mcp(tool):
    tools = Tools([tool])
    assert tools.matches(call("read", path="a"))
    assert not tools.matches(call("read"))
    assert tools.definitions[0]["function"] == {"name": "read", "description": "Reads it.", "parameters": SCHEMA}


ABOUT = {"name": "read", "description": "Reads it."}
IN_CAPITALS = {"type": "OBJECT", "properties": {"path": {"type": "STRING", "format": None}}, "required": ["path"]}
FOR_THE_CLIENT = {"output_schema": {"type": "object"}, "defer_loading": True, "allowed_callers": ["direct"]}
FORMS = {
    "MCP, dumped without aliases": {**ABOUT, "input_schema": SCHEMA, "output_schema": None, "meta": {"a": 1}},
    "Anthropic": {**ABOUT, "input_schema": SCHEMA, "cache_control": {"type": "ephemeral"}, "input_examples": [{}]},
    "Anthropic, with a type": {**ABOUT, "type": "custom", "input_schema": SCHEMA},
    "Anthropic, with no type": {**ABOUT, "type": None, "input_schema": SCHEMA},
    "Bedrock": {"toolSpec": {**ABOUT, "inputSchema": {"json": SCHEMA}}},
    "Bedrock, unwrapped": {**ABOUT, "inputSchema": {"json": SCHEMA}},
    "Bedrock, as text": {"toolSpec": {**ABOUT, "inputSchema": {"json": json.dumps(SCHEMA)}}},
    "Responses": {"type": "function", **ABOUT, "parameters": SCHEMA, **FOR_THE_CLIENT, "async": True},
    "Responses, in a namespace": {"type": "namespace", "name": "files", "tools": [{**ABOUT, "parameters": SCHEMA}]},
    "Gemini": {"functionDeclarations": [{**ABOUT, "parameters": IN_CAPITALS, "response": {"type": "STRING"}}]},
    "Gemini, in snake case": {
        "function_declarations": [{**ABOUT, "parameters_json_schema": SCHEMA}],
        "retrieval": None,
    },
    "Gemini, alone": {**ABOUT, "parameters": None, "parametersJsonSchema": SCHEMA},
}


@pytest.mark.parametrize("form", FORMS)
def test_each_vendors_form_is_enforced(form):
    tools = Tools([FORMS[form], {"cachePoint": {"type": "default"}}])
    assert tools.matches(call("read", path="a"))
    assert not any(tools.matches(call("read", **bad)) for bad in ({}, {"path": 1}, {"path": "a", "other": 1}))
    assert tools.definitions == [{"type": "function", "function": {**ABOUT, "parameters": SCHEMA}}]


def test_geminis_spellings_of_limits_are_enforced():
    tags = {"type": "ARRAY", "max_items": "1", "items": {"any_of": [{"ref": "#/defs/a"}], "type": "TYPE_UNSPECIFIED"}}
    schema = {"type": "OBJECT", "properties": {"all_tags": tags}, "defs": {"a": {"type": "INTEGER"}}}
    tools = Tools([{"name": "f", "parameters": schema}])
    assert [tools.matches(call("f", all_tags=tags)) for tags in ([1], [1, 2], ["a"])] == [True, False, False]


UNSET = {"format_": "", "enum": [], "max_items": "0", "max_length": "0", "minimum": 0.0, "maximum": 0.0, "any_of": []}


@pytest.mark.parametrize("root", [{"type": "OBJECT"}, {"type": "object"}, {"type_": "OBJECT"}, {"type_": 6}, {}])
@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "INTEGER", "format": "enum", "enum": ["1", "2"]}, 2, "2"),
        ({"type": "NUMBER", "enum": ["0.5", "2"]}, 0.5, 1),
        ({"type": "BOOLEAN", "enum": ["true"]}, True, False),
        ({"type": "STRING", "enum": ["1"]}, "1", 1),
        ({"any_of": [{"type": "integer"}], "anyOf": None}, 1, "a"),
        ({"type_": "ARRAY", "items": {"type_": "INTEGER", "format_": "int32"}}, [1], [2**31]),
        ({**UNSET, "type_": 5, "items": {**UNSET, "type_": 3}}, [-1, 1], ["a"]),
        ({**UNSET, "type_": 3, "minimum": 2.0}, 3, 1),
        ({"type": "string", "max_length": 1, "default": None}, "a", "ab"),
    ],
)
def test_geminis_schemas_are_read_however_their_root_is_spelt(root, schema, good, bad):
    declaration = {"name": "f", "parameters": {**root, "properties": {"max_items": schema}}}
    for tools in Tools([declaration]), Tools(Tools([{"function_declarations": [declaration]}]).definitions):
        assert tools.matches(call("f", max_items=good)) and not tools.matches(call("f", max_items=bad))


def test_a_schema_that_may_be_geminis_can_contain_itself():
    tree = {"type": "object", "properties": {}}
    tree["properties"]["child"] = tree
    tools = Tools([{"name": "f", "parameters": tree}])
    assert tools.matches(call("f", child={"child": {}})) and not tools.matches(call("f", child=1))


@pytest.mark.parametrize(
    "rest",
    [
        {"type": "function", "parameters": None, "strict": None, **FOR_THE_CLIENT},
        {"parameters": {}},
        {"parameters": []},
        {"inputSchema": {"json": {}}},
        {"inputSchema": {"json": "{}"}},
        {"inputSchema": {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Now"}},
        {"inputSchema": {"type": "object", "properties": []}},
    ],
)
def test_a_tool_without_arguments_takes_none(rest):
    tools = Tools([{"name": "now", **rest}])
    assert tools.matches(call("now")) and not tools.matches(call("now", zone="UTC"))


def test_a_keyword_beside_the_parameters_that_adds_nothing_is_no_fault():
    tools = Tools([{"name": "f", "parameters": SCHEMA, "required": ["path"], "additionalProperties": False}])
    assert tools.matches(call("f", path="a")) and not tools.matches(call("f"))


def test_only_names_that_clash_get_their_namespace():
    spaces = [{"type": "namespace", "name": x, "tools": [{"name": "find"}, {"name": f"list_{x}"}]} for x in "ab"]
    names = [each["function"]["name"] for each in Tools([*spaces, {"name": "find"}]).definitions]
    assert names == ["a__find", "list_a", "b__find", "list_b", "find"]


@pytest.mark.parametrize(
    ("tool", "problem"),
    [
        ({"name": "f", "parameters": {"schema": SCHEMA}}, r"no schema.*its \['schema'\]"),
        ({"name": "f", "inputSchema": {"jsonSchema": SCHEMA}}, r"no schema.*its \['jsonSchema'\]"),
        ({"name": "f", "parameters": SCHEMA["properties"]}, 'no schema.*"properties"'),
        ({"name": "f", "parameters": {"path": "string"}}, "'path' is no keyword"),
        *[
            ({"name": "f", "parameters": {x: {"type": "array"} for x in names.split()}}, 'no schema.*"properties"')
            for names in ("id", "title description", "order items", "items", "default", "examples")
        ],
        ({"name": "f", "parameters": {"type": "object", "path": {"type": "string"}}}, 'no schema.*"properties"'),
        ({"name": "f", "inputSchema": {"json": SCHEMA, "required": ["path"]}}, r"no schema.*its \['json'\]"),
        ({"name": "f", "parameters": {"type": "object"}, "required": ["path"]}, "'required' must stand inside"),
        ({"name": "f", "input_schema": {"type": "object"}, **SCHEMA, "type": None}, "'properties' must stand inside"),
        ({"function": {"name": "f", "parameters": SCHEMA}, "required": ["other"]}, "'required' must stand inside"),
        ({"name": "f", "required": ["path"]}, "'required' must stand inside"),
        ({"name": "f", "args": ["path"]}, "not 'args'"),
        ({"name": "f", "parameters": SCHEMA, "input_schema": {"type": "object"}}, "two schemas"),
        ({"name": "f", "parameter_definitions": {"path": {"type": "str"}}}, "not 'parameter_definitions'"),
        ({"name": "f", "arguments": [{"name": "path"}]}, "not 'arguments'"),
        ({"type": "function", "function": {"name": "f"}, "parameters": SCHEMA}, 'inside "function"'),
        ({"type": "namespace", "name": "n"}, "must be a list of definitions"),
        ({"type": "namespace", "name": "n", "tools": [{}]}, r"tool 0\['tools'\]\[0\]: it has no name"),
        ({"functionDeclarations": [], "googleSearch": {}}, "googleSearch"),
        ({"type": "bash_20250124", "name": "bash"}, "bash_20250124"),
        ({"toolSpec": "f"}, "tool 0"),
    ],
)
def test_no_form_allows_any_arguments_or_loses_them(tool, problem):
    with pytest.raises(GrammarError, match=problem):
        Tools([tool])


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize(
    ("syntax", "source", "good", "bad"),
    [("lark", PATCH, '*** Begin\n+"a"\n+\n*** End', "*** Begin\n*** End"), ("regex", "[[:digit:]]+", "12", "d]")],
)
def test_a_custom_tool_with_a_grammar(is_nested, syntax, source, good, bad):
    grammar = {"syntax": syntax, "definition": source}
    own = {"name": "edit", "format": {"type": "grammar", **({"grammar": grammar} if is_nested else grammar)}}
    tools = pickle.loads(pickle.dumps(Tools([{"type": "custom", **({"custom": own} if is_nested else own)}])))
    assert tools.matches(call("edit", input=good))
    assert not tools.matches(call("edit", input=bad))
    assert tools.parse(call("edit", input=good)).calls[0].arguments == {"input": good}
    again = Tools(json.loads(json.dumps(tools.definitions)))
    assert again.matches(call("edit", input=good)) and not again.matches(call("edit", input=bad))
    assert source in tools.definitions[0]["function"]["parameters"]["properties"]["input"]["description"]


@pytest.mark.parametrize("source", [r"\w+", r"^\p{L}{2}\b\d?$", r"[\w&&[^x]]+"])
def test_a_custom_tools_regex_is_written_as_its_source(source):
    tools = Tools(
        [{"type": "custom", "name": "f", "format": {"type": "grammar", "syntax": "regex", "definition": source}}]
    )
    text = json.dumps(tools.definitions)
    assert len(text) < 400
    again = Tools(json.loads(text))
    assert again.matches(call("f", input="éa")) and not again.matches(call("f", input="é a"))


def test_a_custom_tool_without_one():
    assert Tools([{"type": "custom", "name": "say"}]).matches(call("say", input="any\ntext"))


@pytest.mark.parametrize(
    ("form", "problem"),
    [
        ({"type": "grammar", "syntax": "peg", "definition": "a"}, "its format must be"),
        ({"type": "grammar", "syntax": "lark", "definition": "start: ("}, "line 1"),
        ({"type": "grammar", "syntax": "regex", "definition": "("}, "unterminated"),
        ({"type": "grammar", "syntax": "regex", "definition": "[a&&b]"}, "no text matches"),
    ],
)
def test_a_bad_format(form, problem):
    with pytest.raises(GrammarError, match=f"tool.*{problem}"):
        Tools([{"type": "custom", "name": "edit", "format": form}])


@pytest.mark.parametrize(
    "rest",
    [{"name": "f", "parameters": SCHEMA}, {"name": "f", "grammar": "a"}, {"custom": {"name": "f"}, "format": {}}],
)
def test_a_misplaced_constraint_is_refused(rest):
    with pytest.raises(GrammarError, match="a custom tool has no"):
        Tools([{"type": "custom", **rest}])


def test_a_message_has_what_the_model_wrote():
    def log_in(password: pydantic.SecretStr):
        """Logs in."""

    reply = Tools([log_in]).parse(call("log_in", password="a"))
    assert pickle.loads(pickle.dumps(reply)) == reply
    (own,) = reply.as_message()["tool_calls"]
    assert own["function"]["arguments"] == {"password": "a"}


def test_a_reply_as_a_message():
    def book(day: datetime.date):
        """Books it."""

    text = "Done. " + call("book", day="2024-03-14") * 2
    message = json.loads(json.dumps(Tools([book], required=False, parallel=True).parse(text).as_message()))
    ids = {each.pop("id") for each in message["tool_calls"]}
    own = {"type": "function", "function": {"name": "book", "arguments": {"day": "2024-03-14"}}}
    assert message == {"role": "assistant", "content": "Done.", "tool_calls": [own, own]}
    assert [len(each) for each in ids if each.isalnum()] == [9, 9]
    assert ToolReply([], "Hi").as_message() == {"role": "assistant", "content": "Hi"}
