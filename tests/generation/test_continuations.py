"""An assistant's last message that has begun the answer."""

import pytest
import tiny
from pydantic import BaseModel
from templates import Actor, real_templates

from cfgdecode import ArgumentError, Generator, Grammar, Reasoning


class City(BaseModel):
    name: str
    people: int


WHOLE, BEGUN = '{"name": "Porto", "people": 7}', '{"name": "Po'
PORTO = City(name="Porto", people=7)


def begun(text, **more):
    return [{"role": "user", "content": "A city?"}, {"role": "assistant", "content": text, **more}]


@pytest.mark.parametrize("name", sorted(real_templates()))
def test_it_is_a_prefix_under_every_template(name):
    actor = Actor(real_templates()[name], '{"name": "Lima", "people": 1}', WHOLE)
    assert actor(begun(BEGUN), City) == PORTO
    prompt = actor.prompt
    assert actor(begun("")[:1], City, prefix=BEGUN) == PORTO and actor.prompt == prompt


@pytest.mark.parametrize(
    ("before", "kept"),
    [("", ""), ("\n ", ""), ("Here {it} is: ", "Here {it} is: "), ("```json\n", "```json\n")],
)
def test_prose_before_the_json_stays_in_the_prompt(before, kept):
    actor = Actor(tiny.CHAT_TEMPLATE, WHOLE)
    assert actor.run(begun(before + BEGUN), City, describe=False).text == WHOLE
    assert actor.prompt == "[user]A city?[assistant]" + kept


def test_parts_a_whole_answer_and_a_prefix_as_well():
    actor = Actor(tiny.CHAT_TEMPLATE, WHOLE)
    assert actor(begun([{"type": "text", "text": each} for each in ('{"na', 'me": "Po')]), City) == PORTO
    assert actor(begun(WHOLE + "\n"), City) == PORTO
    assert "".join(actor.stream(begun('{"name"'), City, prefix=': "Po')) == WHOLE


def test_any_grammar_is_continued():
    assert Actor(tiny.CHAT_TEMPLATE, "12-34")(begun("12-"), Grammar.from_regex(r"\d\d-\d\d")) == "12-34"


@pytest.mark.parametrize(("output_type", "line", "value"), [(int, "7", 7), (City, WHOLE, PORTO), (None, "so", "so")])
def test_prose_is_no_part_of_the_output(output_type, line, value):
    actor = Actor(tiny.CHAT_TEMPLATE, line)
    assert actor(begun("[1] says it is: "), output_type) == value
    assert actor.prompt.endswith("[assistant][1] says it is: ")


def test_json_that_goes_wrong_is_refused_and_not_begun_again():
    with pytest.raises(ArgumentError, match=r"no sentence begins with the prefix.*column 10"):
        Actor(tiny.CHAT_TEMPLATE, WHOLE)(begun('{"name": 5'), City)


@pytest.mark.parametrize("thought", ["", '<think>Say {"name": "Lima"}?</think>\n\n'])
def test_an_answer_that_is_begun_ends_the_thinking(thought):
    actor = Actor(tiny.CHAT_TEMPLATE, WHOLE)
    assert actor(begun(thought + BEGUN), Reasoning(City), return_reasoning=True) == (PORTO, "")
    assert actor.prompt.endswith("[assistant]" + thought)


def test_json_inside_open_thinking_is_thinking():
    actor = Actor(tiny.CHAT_TEMPLATE, 'lis"? No.</think>' + WHOLE)
    assert actor(begun("<think>Say " + BEGUN), Reasoning(City), return_reasoning=True) == (PORTO, 'lis"? No.')


@pytest.mark.parametrize(("text", "end"), [("<think>\nLet me", "<think>\nLet me"), ("<think>", "<think>")])
def test_open_thinking_does_not_follow_the_templates_empty_block(text, end):
    block = "{{ '<think>\\n%s\\n</think>' % (m.reasoning_content or '').strip() if m.role == 'assistant' }}"
    tokenizer = tiny.byte_level()
    tokenizer.chat_template = tiny.CHAT_TEMPLATE.replace("{{ m.content", block + "{{ m.content")
    for generate in Actor(tokenizer.chat_template), Generator(tiny.llama(len(tokenizer)), tokenizer):
        ids = generate.stream(begun(text), Reasoning(City), describe=False)._call.requests[0].task.inputs.ids
        prompt = generate.prompt if isinstance(generate, Actor) else tokenizer.decode(ids)
        assert prompt.rstrip() == "[user]A city?[assistant]" + end
    actor = Actor(tokenizer.chat_template, "see.</think>" + WHOLE)
    assert actor(begun(text), Reasoning(City), return_reasoning=True) == (PORTO, "see.")


def test_thinking_under_its_own_key_is_finished():
    source = tiny.CHAT_TEMPLATE.replace("{{ m.content", "{{ '(%s)' % m.thinking if m.thinking }}{{ m.content")
    actor = Actor(source, WHOLE)
    assert actor(begun(BEGUN, reasoning="Hm."), Reasoning(City)) == PORTO
    assert actor.prompt.endswith("[assistant](Hm.)")


def test_a_message_that_the_template_lays_out_anew_is_continued_on_transformers():
    tokenizer = tiny.byte_level()
    tokenizer.chat_template = tiny.CHAT_TEMPLATE.replace("m.content", "m.content.replace('</think>', ' </think> ')")
    stream = Generator(tiny.llama(len(tokenizer)), tokenizer).stream(begun("<think>Hm.</think>It is"))
    assert tokenizer.decode(stream._call.requests[0].task.inputs.ids).endswith("<think>Hm. </think> It is")
