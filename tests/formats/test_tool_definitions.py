"""Definitions from MCP, OpenAI's custom tools, and the way back into a chat."""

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
    assert source in tools.definitions[0]["function"]["parameters"]["properties"]["input"]["description"]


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
    [{"name": "f", "input_schema": SCHEMA}, {"name": "f", "grammar": "a"}, {"custom": {"name": "f"}, "format": {}}],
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
