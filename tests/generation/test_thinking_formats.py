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


def test_a_prefix_may_end_the_thinking_that_the_template_has_opened():
    draft, final = (own_turn(template(HERMES), [each]) for each in (BERGEN, BREST))
    line = f"Not {draft}.</think>{final}"
    for required in True, False:
        actor = Actor(template(HERMES, content=THINKS, prompt="<think>"), line)
        assert actor([USER], Tools([tide], required=required), prefix=line[:-20]).calls == [ToolCall(*BREST)]


AS_PARTS = (
    "{% if m.content is string %}{{ m.content }}{% else %}{% for part in m.content %}"
    "{{ '[MULL]' ~ part.thinking ~ '[/MULL]' if part.type == 'thinking' else part.text }}{% endfor %}{% endif %}"
)
# For each: how a message's content is written, the end of the prompt, and what the model writes for a thought.
OTHER_WAYS_TO_THINK = {
    "a plan before calls": (
        "{% if m.tool_calls %}<|plan|>{{ m.tool_plan }}<|planned|>{% endif %}{{ m.content or '' }}",
        "",
        "<|plan|>Two.<|planned|>",
    ),
    "a part of the content": (AS_PARTS, "", "[MULL]Two.[/MULL]"),
    "words that only the prompt has": (
        "{% if m.thinking %}{{ m.thinking }} [ANSWER]{% endif %}{{ m.content or '' }}",
        "My steps: ",
        "Two. [ANSWER]",
    ),
    "markers that end in one tag": (
        "{% if m.role == 'assistant' %}<|in|>mull<|:|>{{ m.thinking }}<|out|>mull<|:|>{% endif %}{{ m.content or '' }}",
        "<|in|>mull<|:|>",
        "Two.<|out|>mull<|:|>",
    ),
}


@pytest.mark.parametrize("name", OTHER_WAYS_TO_THINK)
def test_other_ways_to_write_a_thought(name):
    content, prompt, thought = OTHER_WAYS_TO_THINK[name]
    source = template(HERMES, content=content, prompt=prompt)
    assert Actor(source, thought + "4")([USER], Reasoning(int), return_reasoning=True) == (4, "Two.")
    actor = Actor(source, thought + own_turn(template(HERMES), [BREST]))
    reply = actor([USER], Tools([tide]))
    assert (reply, reply.reasoning) == (ToolReply([ToolCall(*BREST)]), "Two.")
    actor.stream([USER, reply.as_message(), {"role": "tool", "content": "At noon."}], Tools([tide]))
    assert thought in actor.prompt
    actor.stream([USER], int)
    assert actor.prompt.endswith(thought.partition("Two.")[2] if prompt else "<|assistant|>")


def test_a_template_may_refuse_a_message_without_thinking():
    content = "{{ '<mull>' + m.reasoning + '</mull>' if m.role == 'assistant' }}{{ m.content or '' }}"
    actor = Actor(
        template(TAGS, content=content, prompt="<mull>"), line := "</mull>" + own_turn(template(TAGS), [BREST])
    )
    reply = actor([USER], Tools([tide]))
    assert reply.calls == [ToolCall(*BREST)]
    actor.stream([USER, reply.as_message(), {"role": "tool", "content": "At noon."}], int)
    assert line in actor.prompt and actor.prompt.endswith("<mull></mull>")


def test_a_turn_without_thinking_may_begin_with_the_end_alone():
    content = "{{ '<mull>' ~ m.thinking if m.thinking }}{{ '</mull>' if m.role == 'assistant' }}{{ m.content or '' }}"
    source = template(HERMES, content=content)
    for start in "", "</mull>", "<mull>Two.</mull>":
        assert Actor(source, start + "At noon.")([USER], Tools([tide], required=False)) == ToolReply([], "At noon.")
        actor = Actor(source, start + own_turn(template(HERMES), [BREST]))
        assert actor([USER], Tools([tide])) == ToolReply([ToolCall(*BREST)])


@pytest.mark.parametrize("words", ["So:", "So, " * 200])
def test_a_continued_message_follows_what_the_template_writes_before_it(words):
    chat = [USER, {"role": "assistant", "content": words}]
    for before, line, reasoning in ("<think></think>", "4", ""), ("<think>", "two.</think>4", "two."):
        content = "{{ '" + before + "' if m.role == 'assistant' }}{{ m.content }}"
        actor = Actor(template(HERMES, content=content, prompt="<think>"), line)
        assert actor(chat, Reasoning(int), return_reasoning=True, max_new_tokens=30) == (4, reasoning)


def test_a_continued_message_may_open_the_thinking_again():
    content = "{{ '<think></think>' if m.role == 'assistant' }}{{ m.content }}"
    actor = Actor(template(HERMES, content=content, prompt="<think>"), "two.</think>4")
    chat = [USER, {"role": "assistant", "content": "<think>So:"}]
    assert actor(chat, Reasoning(int), return_reasoning=True, max_new_tokens=30) == (4, "two.")


@pytest.mark.parametrize("name", ["gptoss", "muse_spark", "qwen3_6", "llama3_1"])
@pytest.mark.parametrize("words", ["", "Here: "])
def test_the_begun_answer_of_tools_is_continued(name, words):
    actor = Actor(real_templates()[name], '{"metres": 12}', stops=STOPS)
    reply = actor([USER, {"role": "assistant", "content": words + '{"metres": 1'}], Tools([tide], answer=Depth))
    assert reply.answer == Depth(metres=12)
    assert "metres" not in actor.prompt.rpartition(USER["content"])[2]
    assert not name.startswith(("gptoss", "muse")) or actor.prompt.endswith("<|message|>" + words)


@pytest.mark.parametrize("prompt", ["", "<think>"])
def test_a_prefix_of_words_goes_on_with_whatever_the_prompt_has_begun(prompt):
    draft, final = (own_turn(template(HERMES), [each]) for each in (BERGEN, BREST))
    actor = Actor(template(HERMES, content=THINKS, prompt=prompt), f"Maybe {draft} no.</think>{final}")
    reply = actor([USER], Tools([tide], required=False, parallel=True), prefix="Maybe")
    assert reply.calls == [ToolCall(*BERGEN)] * (not prompt) + [ToolCall(*BREST)]
