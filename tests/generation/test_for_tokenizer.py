"""Tools and Reasoning in a model's format, for a logits processor or a bare Matcher."""

import pickle
from pathlib import Path

import pytest
import tiny
from call_templates import NOT_ENFORCEABLE, TAGS, USER, template
from templates import real_templates

from cfgdecode import (
    ArgumentError,
    ArgumentTypeError,
    Generator,
    GrammarError,
    Matcher,
    Reasoning,
    ToolCall,
    ToolReply,
    Tools,
    Vocabulary,
    for_tokenizer,
)

BREST = [ToolCall("tide", {"port": "Brest"})]
XML_CALL = "<tool_call>\n<function=tide>\n<parameter=port>\nBrest\n</parameter>\n</function>\n</tool_call>"


def tide(port: str):
    """The tide table of a port."""


def tokenizer_with(source):
    tokenizer = tiny.byte_level()
    tokenizer.chat_template = source
    return tokenizer


def is_allowed(grammar, tokenizer, ids):
    return Matcher(grammar, Vocabulary.from_transformers(tokenizer)).count_acceptable(ids) == len(ids)


def test_the_tools_are_those_of_a_generator():
    tokenizer = tokenizer_with(real_templates()["qwen3_coder"])
    tools = for_tokenizer(Tools([tide]), tokenizer)
    assert is_allowed(tools, tokenizer, [*tokenizer.encode(XML_CALL), tokenizer.eos_token_id])
    assert tools.definitions == Tools([tide]).definitions
    for each in tools, pickle.loads(pickle.dumps(tools)):
        assert each.parse(XML_CALL) == ToolReply(BREST)
        assert not each.matches('<tool_call>{"name": "tide", "arguments": {"port": "Brest"}}</tool_call>')


def test_they_begin_inside_the_thinking_that_the_prompt_has_opened():
    tokenizer, text = tokenizer_with(real_templates()["qwen3_6"]), f"Not {XML_CALL}?\n</think>\n\nAt noon."
    tools = for_tokenizer(Tools([tide], required=False), tokenizer)
    for each in tools, pickle.loads(pickle.dumps(tools)):
        assert each.matches(text) and not each.matches("At noon.")
        assert (each.parse(text), each.parse(text).reasoning) == (ToolReply([], "At noon."), f"Not {XML_CALL}?")
    assert for_tokenizer(tools, tokenizer, chat_template={"enable_thinking": False}).matches("At noon.")


def test_reasoning_gets_the_templates_markers():
    grammar = for_tokenizer(Reasoning(int), tokenizer_with(real_templates()["mistral_large_4"]))
    assert grammar.parse("[THINK]Two.[/THINK]2") == (2, "Two.")
    assert grammar.matches("[THINK]Two.[/THINK]2") and not grammar.matches("Two.[/THINK]2")


@pytest.mark.parametrize("file", ["mistral_instruct_tokenizer_240323.model.v3", "tekken_240911.json"])
def test_a_tokenizer_that_formats_chats_in_code(file):
    package = Path(pytest.importorskip("mistral_common").__file__).parent
    pytest.importorskip("mistral_common.tokens.tokenizers.mistral")
    tokenizer = tiny.transformers.MistralCommonBackend(package / "data" / file)
    tools = for_tokenizer(Tools([tide]), tokenizer)
    message = ToolReply(BREST).as_message()
    result = {"role": "tool", "tool_call_id": BREST[0].id, "content": "Noon."}
    prompt, whole = (
        tokenizer.apply_chat_template(chat, tools=tools.definitions, return_dict=False)
        for chat in ([USER], [USER, message, result])
    )
    turn = whole[len(prompt) : whole.index(tokenizer.eos_token_id) + 1]
    assert is_allowed(tools, tokenizer, turn) and not is_allowed(Tools([tide]), tokenizer, turn)


def test_a_generator_takes_them_too():
    tokenizer = tokenizer_with(real_templates()["qwen3_6"])
    tools = for_tokenizer(Tools([{"name": "now"}]), tokenizer)
    generate = Generator(tiny.gpt2(len(tokenizer), 2048), tokenizer)
    with pytest.warns(match="shortened"):
        assert generate("When?", tools, max_new_tokens=70, on_limit="warn", seed=0).calls == [ToolCall("now", {})]


@pytest.mark.parametrize(
    ("grammar", "source", "error", "message"),
    [
        (int, template(TAGS), ArgumentTypeError, "Tools or a Reasoning"),
        (Tools([tide]), None, ArgumentError, "no chat template"),
        (Tools([tide]), "{{ raise_exception('Not today.') }}", ArgumentError, "chat template raised.*Not today"),
        (Tools([tide]), "{{ ''.__class__.__mro__[1].__subclasses__() }}", ArgumentError, "raised SecurityError"),
        (Tools([tide]), NOT_ENFORCEABLE["no name"], GrammarError, "cannot be enforced"),
        (Reasoning(int), template(TAGS, prompt="<think></think>"), ArgumentError, "ends the thinking"),
    ],
)
def test_what_is_refused(grammar, source, error, message):
    with pytest.raises(error, match=message):
        for_tokenizer(grammar, tokenizer_with(source))


def test_a_name_is_no_tokenizer():
    with pytest.raises(ArgumentTypeError, match="got str"):
        for_tokenizer(Tools([tide]), "some/model")
