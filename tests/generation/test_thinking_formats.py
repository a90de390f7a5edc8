"""Thinking with the markers that a chat template teaches, before a typed answer and before tools."""

import pydantic
import pytest
from call_templates import HERMES, TAGS, USER, own_turn, template
from templates import EOS, Actor, real_templates

from cfgdecode import Grammar, Reasoning, ToolCall, ToolReply, Tools

THOUGHTS = dict.fromkeys(["reasoning_content", "thinking", "reasoning"], "Two fathoms.")
THINKS = "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content or '' }}"
STOPS = ["<|im_end|>", "<|return|>", "<|eot|>", "<turn|>", "<｜end▁of▁sentence｜>", "<|content_model_end_sampling|>"]
BREST, BERGEN = ("tide", {"port": "Brest"}), ("tide", {"port": "Bergen"})


class Depth(pydantic.BaseModel):
    metres: int


def tide(port: str):
    """The tide table of a port."""


def thinking_turn(source, calls=(), content=""):
    line = own_turn(source, calls, [EOS, *STOPS], content=content, **THOUGHTS)
    return line if line and "Two fathoms." in line else None


THINKERS = [name for name, source in real_templates().items() if thinking_turn(source, content="4")]


def test_many_templates_write_thoughts():
    assert len(THINKERS) > 35


@pytest.mark.parametrize("name", THINKERS)
def test_a_templates_own_thinking_is_allowed_and_read_back(name):
    source = real_templates()[name]
    actor = Actor(source, thinking_turn(source, content='{"metres": 4}'), stops=STOPS)
    assert actor([USER], Reasoning(Depth), return_reasoning=True) == (Depth(metres=4), "Two fathoms.")
    actor = Actor(source, thinking_turn(source, content="Four."), stops=STOPS)
    assert actor([USER], Reasoning(), return_reasoning=True)[0].startswith("Four.")
    if line := thinking_turn(source, [BREST]):
        for tools in Tools([tide]), Tools([tide], required=False), Reasoning(Tools([tide], answer=Depth)):
            reply = Actor(source, line, stops=STOPS)([USER], tools)
            assert (reply, reply.reasoning) == (ToolReply([ToolCall(*BREST)]), "Two fathoms.")
            assert reply.as_message()["reasoning_content"] == "Two fathoms."


@pytest.mark.parametrize("name", sorted(real_templates()))
def test_a_typed_answer_begins_where_the_template_has_its_text(name):
    """The prompt is the template's own, except that open thinking is ended and a header is added."""
    actor = Actor(real_templates()[name], "4", stops=STOPS)
    actor([USER], max_new_tokens=1)
    free = actor.prompt
    assert actor([USER], Grammar.from_regex("[0-9]")) == "4"
    if free.rstrip().endswith("<think>"):
        assert actor.prompt.split("<think>")[-1].strip() == "</think>" and actor.prompt.startswith(free.rstrip())
    else:
        line = own_turn(real_templates()[name], [], content="Four.") or ""
        has_header = name.startswith(("gptoss", "muse", "inkling"))
        assert actor.prompt == free + (line.partition("Four.")[0] if has_header else "")


def test_labels_are_scored_after_the_thinking_is_ended():
    actor, seen = Actor(template(HERMES, prompt="<think>\n")), []
    scores = actor._runtime.scores
    actor._runtime.scores = lambda ids: seen.append(actor._runtime.decode(ids)) or scores(ids)
    actor.classify([USER], ["yes", "no"])
    assert seen[0].endswith("<think>\n\n</think>\n\n")


@pytest.mark.parametrize(
    "grammar",
    [
        Grammar.text_until("</think>") + int,
        Grammar.from_regex(r"[^<]*</think>\d"),
        Grammar.from_lark('start: /[^<]+/ "</think>" /[0-9]/'),
    ],
)
def test_a_grammar_that_ends_the_thinking_itself_is_left_to_do_so(grammar):
    actor = Actor(template(HERMES, prompt="<think>"), "Two.</think>4")
    assert actor([USER], grammar) == "Two.</think>4" and actor.prompt.endswith("<think>")


def test_a_prompt_of_the_callers_own_is_left_as_it_is():
    actor = Actor(template(HERMES, prompt="<think>"), "4")
    assert actor("<think>", int, chat_template=False) == 4 and actor.prompt == "<think>"


def test_the_callers_markers_win():
    actor = Actor(real_templates()["mistral_large_4"], "<think>Two.<done>4")
    assert actor([USER], Reasoning(int, end="<done>"), return_reasoning=True) == (4, "Two.")


SPECIAL_TAGS = TAGS.replace("<call=", "<|call|><call=").replace("</call>", "</call><|called|>")


@pytest.mark.parametrize("call", [HERMES, TAGS, SPECIAL_TAGS])
@pytest.mark.parametrize("prompt", ["", "<think>"])
@pytest.mark.parametrize("required", [True, False])
@pytest.mark.parametrize("parallel", [True, False])
def test_calls_inside_thinking(call, prompt, required, parallel):
    source, tools = template(call, content=THINKS, prompt=prompt), Tools([tide], required=required, parallel=parallel)
    draft, final = (own_turn(template(call), [each]) for each in (BERGEN, BREST))
    begun = "<think>".removeprefix(prompt) + f"Say {draft}? No, nor {draft[:-22]}.\n"
    for output in tools, Reasoning(tools):
        for line in f"{begun}</think>\n\n{final}", begun + final:
            result = Actor(source, line).run([USER], output)
            assert (result.text, result.value) == (line, ToolReply([ToolCall(*BREST)]))
        if not required:
            assert Actor(source, f"{begun}</think>At noon.")([USER], output) == ToolReply([], "At noon.")
        if parallel:
            assert Actor(source, f"{begun}{final}\n{final}")([USER], output).calls == [ToolCall(*BREST)] * 2


def test_a_model_that_can_think_need_not():
    source = template(HERMES, content=THINKS)
    assert Actor(source, "At noon.")([USER], Tools([tide], required=False)) == ToolReply([], "At noon.")
    assert Actor(source, line := own_turn(source, [BREST])).run([USER], Tools([tide])).text == line


def test_a_stream_parts_the_thinking_before_tools_from_the_rest():
    actor = Actor(template(HERMES, content=THINKS), "<think>Two.</think>At noon.")
    stream = actor.stream([USER], Tools([tide], required=False))
    assert "".join(stream) == "<think>Two.</think>At noon."
    assert (stream.reasoning, stream.partial) == ("Two.", "At noon.")


def test_a_prefix_of_the_calls_comes_after_the_thinking():
    source = template(HERMES, content=THINKS, prompt="<think>")
    actor = Actor(source, own_turn(template(HERMES), [BREST]))
    assert actor([USER], Tools([tide]), prefix="<tool_call>").calls == [ToolCall(*BREST)]
    assert actor.prompt.endswith("<think></think>")
