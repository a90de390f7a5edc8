"""A chat in OpenAI's form, under real templates and under small ones that each have one habit."""

import copy
import datetime
import json

import pytest
import tiny
from pydantic import BaseModel
from templates import Actor, each_real_template, real_templates

from cfgdecode import ArgumentError, Generator, Tools
from cfgdecode.chat.templates import render_template

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def tide(port: str):
    """The tide table of a port."""


TOOLS = Tools([tide], required=False)


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def call(port, *, as_text=True):
    arguments = json.dumps({"port": port}, separators=(",", ":")) if as_text else {"port": port}
    return {"id": f"call_{port.lower()}_01", "type": "function", "function": {"name": "tide", "arguments": arguments}}


def calling(*ports, content=None, as_text=True, **more):
    return say("assistant", content, tool_calls=[call(port, as_text=as_text) for port in ports], **more)


def result(port, content):
    return say("tool", content, tool_call_id=call(port)["id"])


def parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


ASKED = say("user", "Tides?")
ONE_ROUND = [ASKED, calling("Brest"), result("Brest", "Low")]


def prompt_of(source, chat, output_type=None, **keywords):
    actor, before = Actor(source), copy.deepcopy(chat)
    actor.stream(chat, output_type, **{"describe": False, **keywords})
    assert chat == before
    return actor.prompt


def assert_in_order(prompt, *pieces):
    assert [piece for piece in pieces if piece not in prompt] == []
    assert sorted(pieces, key=prompt.index) == list(pieces)


def rich_chat(as_text=True, nothing=None):
    return [
        say("system", "Mind the shoals."),
        say("user", "When can I sail?"),
        calling("Brest", "Cork", content="I will look.", as_text=as_text),
        result("Brest", "High at dawn."),
        result("Cork", "High at noon."),
        say("assistant", "Sail early."),
        say("user", parts("And up north?", "Be exact.")),
        calling("Oban", content="One moment.", as_text=as_text),
        result("Oban", parts("High at dusk.")),
        calling("Wick", content=nothing, as_text=as_text),
        result("Wick", "High at midnight."),
    ]


@each_real_template
@pytest.mark.parametrize("output_type", [None, TOOLS], ids=["text", "tools"])
def test_all_of_a_rich_chat_reaches_the_prompt_in_order(name, output_type):
    prompt = prompt_of(real_templates()[name], rich_chat(), output_type, describe=True)
    first_round = "Mind the shoals.", "When can I sail?", "I will look.", "at dawn", "at noon", "Sail early."
    assert_in_order(prompt, *first_round, "And up north?", "Be exact.", "One moment.", "at dusk", "at midnight")
    # A template may write a turn's calls before its text, or after it.
    assert_in_order(prompt, "When can I sail?", "Brest", "Cork", "at noon", "Oban", "at dusk", "Wick", "at midnight")
    assert not [each for each in ("None", '\\"port\\"', "'port': '", "'text'", '"text": "High') if each in prompt]


@each_real_template
def test_both_forms_of_arguments_and_of_no_content_give_one_prompt(name):
    source = real_templates()[name]
    assert prompt_of(source, rich_chat()) == prompt_of(source, rich_chat(as_text=False, nothing=""))


@each_real_template
def test_a_template_that_writes_calls_writes_those_of_a_rich_chat(name):
    source = real_templates()[name]
    as_text = '<tool_call>\n{"name": "tide", "arguments": {"port": "Brest"}}'
    assert (as_text in prompt_of(source, rich_chat())) == (as_text in prompt_of(source, ONE_ROUND))


@each_real_template
def test_turns_in_an_odd_order(name):
    chat = [
        say("developer", "Rule one."),
        say("system", "Rule two."),
        say("assistant", "Ahoy there."),
        say("user", "First ask."),
        say("user", "Second ask."),
        say("assistant", "Let me see."),
        calling("Brest", "Cork"),
        result("Brest", ""),
        result("Cork", {"height": "five fathoms"}),
        say("user", "Third ask."),
        say("assistant", ""),
        say("system", "Rule three."),
        say("pilot", "Keep to port."),
        say("user", "Last ask."),
    ]
    prompt = prompt_of(real_templates()[name], chat, TOOLS)
    asked = "Ahoy there.", "First ask.", "Second ask.", "Let me see.", "Brest", "Cork", "five fathoms", "Third ask."
    assert_in_order(prompt, *asked, "Keep to port.", "Last ask.")
    assert_in_order(prompt, "Rule one.", "Rule two.", "Rule three.")


@each_real_template
def test_a_plain_chat_stays_as_it_is(name):
    source, chat = real_templates()[name], [say("user", "Ahoy?"), say("assistant", "Ahoy!"), say("user", "Tides?")]
    in_parts = [say(each["role"], parts(each["content"])) for each in chat]
    runtime, whole = Actor(source)._runtime, []
    for form in chat, in_parts:
        try:
            whole.append(runtime.render(form, {"add_generation_prompt": True}))
        except Exception:
            continue
    assert prompt_of(source, chat) == next(each for each in whole if "Ahoy?" in each and "Ahoy!" in each)


@each_real_template
def test_each_name_for_thinking_gives_one_prompt(name):
    chats = [
        [ASKED, calling("Brest", **{key: "Need the table."}), result("Brest", "Low")]
        for key in ("reasoning_content", "thinking", "reasoning")
    ]
    source = real_templates()[name]
    (prompt,) = {prompt_of(source, chat, chat_template={"enable_thinking": True}) for chat in chats}
    assert prompt.count("Need the table.") == 1 or "</think>" in source  # Only one that knows thinking may drop it.


CALLS = "{% for c in m.tool_calls or [] %}({{ c.function.arguments | tojson }}){% endfor %}"
BREST, CORK = '({"port": "Brest"})', '({"port": "Cork"})'


def template(body="{{ m.content }}" + CALLS, refuses="false", keeps="true"):
    """It writes `body` for each message `m` that it `keeps`, and raises for one that it `refuses`."""
    check = f"{{{{ raise_exception('No.') if {refuses} }}}}"
    return f"{{% for m in messages if {keeps} %}}{check}[{{{{ m.role }}}}]{body}{{% endfor %}}"


ALTERNATING = template(refuses="m.role != loop.cycle('user', 'assistant')")
TWO_CALLS = [ASKED, calling("Brest", "Cork"), result("Brest", "Low"), result("Cork", "High")]
IN_TURNS = f"[user]Tides?[assistant]{BREST}[tool]Low[assistant]{CORK}[tool]High"
HABITS = {
    "all is written": (template(), TWO_CALLS, f"[user]Tides?[assistant]{BREST}{CORK}[tool]Low[tool]High"),
    "arguments are joined to a str": (
        template("{{ m.content }}{% for c in m.tool_calls or [] %}{{ '(' + c.function.arguments + ')' }}{% endfor %}"),
        ONE_ROUND,
        f"[user]Tides?[assistant]{BREST}[tool]Low",
    ),
    "arguments are printed as they are": (
        template().replace(" | tojson", ""),
        ONE_ROUND,
        f"[user]Tides?[assistant]{BREST}[tool]Low",
    ),
    "arguments that are no JSON": (
        template().replace("| tojson", "| items | list | tojson"),
        [ASKED, say("assistant", "", tool_calls=[{"name": "tide", "arguments": '{"po'}]), say("tool", "Bad")],
        '[user]Tides?[assistant]([["arguments", "{\\"po"]])[tool]Bad',
    ),
    "calls only beside None": (
        template("{% if m.content is none %}" + CALLS + "{% else %}{{ m.content }}{% endif %}"),
        [ASKED, calling("Brest", content="Wait."), result("Brest", "Low")],
        f"[user]Tides?[assistant]Wait.[assistant]{BREST}[tool]Low",
    ),
    "two calls are refused": (template(refuses="(m.tool_calls or []) | length > 1"), TWO_CALLS, IN_TURNS),
    "only the first call is written": (
        template().replace("or []", "or [] if m.tool_calls[0] == c"),
        TWO_CALLS,
        IN_TURNS,
    ),
    "no tool role": (
        template(keeps="m.role != 'tool'"),
        ONE_ROUND,
        f"[user]Tides?[assistant]{BREST}[user]<tool_response>\nLow\n</tool_response>",
    ),
    "no system role": (
        template(keeps="m.role != 'system'"),
        [say("system", "Be brief."), ASKED],
        "[user]Be brief.\n\nTides?",
    ),
    "a system message only at the start": (
        template(refuses="m.role == 'system' and not loop.first"),
        [say("system", "A"), say("system", "B"), ASKED, say("assistant", "Low"), say("system", "C"), ASKED],
        "[system]A\n\nB[user]Tides?[assistant]Low[user]C\n\nTides?",
    ),
    "any role is echoed": (template(), [say("developer", "Be brief."), ASKED], "[system]Be brief.[user]Tides?"),
    "a developer role": (
        template("{{ '!' if m.role == 'developer' }}{{ m.content }}"),
        [say("developer", "Be brief."), ASKED],
        "[developer]!Be brief.[user]Tides?",
    ),
    "turns alternate": (
        ALTERNATING,
        [say("assistant", "Ahoy"), say("user", "Hi"), *ONE_ROUND, say("user", "So?")],
        f"[user][assistant]Ahoy[user]Hi\n\nTides?[assistant]{BREST}[user]<tool_response>\nLow\n</tool_response>\n\nSo?",
    ),
    "no empty content": (
        template(refuses="not m.content and not m.tool_calls"),
        [ASKED, calling("Brest"), result("Brest", None)],
        f"[user]Tides?[assistant]{BREST}[tool](empty)",
    ),
    "a result's name": (
        template("{{ m.name }}:{{ m.content }}" + CALLS),
        ONE_ROUND,
        f"[user]:Tides?[assistant]:{BREST}[tool]tide:Low",
    ),
    "results are matched by their order": (
        template(),
        [*TWO_CALLS[:2], result("Cork", "High"), result("Brest", "Low")],
        f"[user]Tides?[assistant]{BREST}{CORK}[tool]Low[tool]High",
    ),
    "results are matched by their ids": (
        template("{{ m.tool_call_id }}{{ m.content }}" + CALLS),
        [*TWO_CALLS[:2], result("Cork", "High"), result("Brest", "Low")],
        f"[user]Tides?[assistant]{BREST}{CORK}[tool]call_cork_01High[tool]call_brest_01Low",
    ),
    "only a str": (template(), [say("user", parts("One", "two", " three"))], "[user]One\ntwo three"),
    "only parts": (template("{{ m.content[0].text }}"), [ASKED, say("assistant", "Lo")], "[user]Tides?[assistant]Lo"),
    "data as a result": (
        template(),
        [ASKED, calling("Brest"), result("Brest", [{"type": "ebb", "on": datetime.date(2020, 1, 2)}])],
        f'[user]Tides?[assistant]{BREST}[tool][{{"type": "ebb", "on": "2020-01-02"}}]',
    ),
    "no place for thinking": (
        template(),
        [ASKED, say("assistant", "Low", reasoning="Hm."), ASKED],
        "[user]Tides?[assistant]<think>\nHm.\n</think>\n\nLow[user]Tides?",
    ),
    "old thinking is cut out": (
        template("{{ m.content.split('</think>')[-1] }}"),
        [ASKED, say("assistant", "Low", reasoning="Hm."), ASKED],
        "[user]Tides?[assistant]Low[user]Tides?",
    ),
    "a refusal, and the older form of a call": (
        template(),
        [
            ASKED,
            say("assistant", None, function_call=call("Brest")["function"]),
            say("function", "Low", name="tide"),
            say("assistant", None, refusal="I cannot."),
            ASKED,
        ],
        f"[user]Tides?[assistant]{BREST}[tool]Low[assistant]I cannot.[user]Tides?",
    ),
}


@pytest.mark.parametrize("habit", HABITS)
def test_a_habit(habit):
    source, chat, expected = HABITS[habit]
    assert prompt_of(source, chat) == expected


@pytest.mark.parametrize("given", ["call_1", "a1b2c3d4e", None])
def test_ids_of_nine_letters_or_digits(given):
    body = "{{ m.content }}" + CALLS + "{% for c in m.tool_calls or [] %}#{{ c.id }}#{% endfor %}"
    source = template(
        body + "{% if m.role == 'tool' %}#{{ m.tool_call_id }}#{% endif %}",
        refuses="m.role == 'tool' and m.tool_call_id | length != 9",
    )
    called = say("assistant", None, tool_calls=[{**call("Brest"), "id": given}])
    _, of_call, _, of_result, _ = prompt_of(source, [ASKED, called, say("tool", "Low", tool_call_id=given)]).split("#")
    assert of_call == of_result and len(of_call) == 9 and of_call.isalnum()
    assert (of_call == given) == (given == "a1b2c3d4e")


class Function(BaseModel):
    arguments: str
    name: str


class Call(BaseModel):
    id: str
    function: Function
    type: str


class Reply(BaseModel):
    """As the openai package has it."""

    content: str | None = None
    refusal: str | None = None
    role: str
    function_call: Function | None = None
    tool_calls: list[Call] | None = None


def test_messages_and_calls_as_pydantic_models():
    source = template().replace("c.function.arguments", "c.function")
    expected = '[user]Tides?[assistant]({"name": "tide", "arguments": {"port": "Brest"}})[tool]Low'
    for called in Reply(**calling("Brest")), say("assistant", None, tool_calls=[Call(**call("Brest"))]):
        assert prompt_of(source, [ASKED, called, result("Brest", "Low")]) == expected


@pytest.fixture
def strict():
    """On transformers, under a template that takes the chat only once it is rewritten."""
    tokenizer = tiny.byte_level()
    tokenizer.chat_template = ALTERNATING
    return Generator(tiny.llama(len(tokenizer)), tokenizer)


def test_every_method_sees_the_same_prompt(strict):
    text, options = prompt_of(ALTERNATING, ONE_ROUND), {"max_new_tokens": 4, "describe": False}
    expected = strict(text, chat_template=False, **options)
    assert strict(ONE_ROUND, **options) == "".join(strict.stream(ONE_ROUND, **options)) == expected
    assert strict.batch([ONE_ROUND], **options) == [strict.explain(ONE_ROUND, **options).value] == [expected]
    shares = strict.classify(text, ["a", "b"], chat_template=False)
    assert strict.classify(ONE_ROUND, ["a", "b"]) == pytest.approx(shares, abs=1e-4)


def test_a_new_template_is_probed_anew(strict):
    def seen():
        return strict.tokenizer.decode(strict.stream(ONE_ROUND)._call.requests[0].task.inputs.ids)

    assert "[tool]" not in seen()
    strict.tokenizer.chat_template = template()
    assert seen().endswith("[tool]Low")


def test_an_outline_is_probed_once_however_long_the_chat_grows(monkeypatch):
    actor, renderings = Actor(ALTERNATING), []
    render = actor._runtime.render
    monkeypatch.setattr(actor._runtime, "render", lambda chat, more: renderings.append(chat) or render(chat, more))
    actor.stream("Hi")
    assert len(renderings) == 2  # The probe, and the prompt.
    actor.stream([ASKED, *ONE_ROUND[1:] * 2])
    renderings.clear()
    actor.stream("Hello")
    actor.stream([ASKED, *ONE_ROUND[1:] * 30])
    assert len(renderings) == 2 and actor.prompt.count("Brest") == actor.prompt.count("Low") == 30


def test_mistrals_own_tokenizer():
    import mistral_common
    import transformers

    tokenizer = transformers.MistralCommonBackend(f"{mistral_common.__path__[0]}/data/tekken_240911.json")
    generate = Generator(tiny.llama(len(tokenizer)), tokenizer)
    prompt = tokenizer.decode(generate.stream(rich_chat(), describe=False)._call.requests[0].task.inputs.ids)
    assert_in_order(prompt, "I will look.", "[TOOL_CALLS]", "Brest", "at dawn", "Be exact.", "Wick", "at midnight")
    assert "Mind the shoals." in prompt


def test_a_template_that_no_rewrite_helps_gives_a_warning():
    with pytest.warns(UserWarning, match="leaves out some of the chat, from messages with the role assistant"):
        assert prompt_of(template(keeps="m.role == 'user'"), [ASKED, say("assistant", "Low"), ASKED])


def test_a_template_cannot_call_the_callers_objects(tmp_path):
    path = tmp_path / "file"
    with pytest.raises(Exception, match="no attribute 'touch'"):
        render_template("{{ messages[0].source.touch() }}", [say("user", "Hi", source=path)], {})
    assert not path.exists()


@pytest.mark.parametrize(
    ("chat", "message"),
    [
        ([ASKED, calling("Brest")], "the last message has tool_calls: append the result"),
        ([ASKED, say("assistant", "", tool_calls=["tide"]), ASKED], "tool_calls must be a list of calls"),
        ([ASKED, say(None, "Hi")], "the role of message 1 must be a str"),
    ],
)
def test_a_faulty_chat(chat, message):
    with pytest.raises(ArgumentError, match=message):
        prompt_of(template(), chat)
