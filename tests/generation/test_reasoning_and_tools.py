"""Generator with composed grammars, on tokenizers in which the markers are special tokens, added tokens or text."""

import datetime
import warnings
from typing import Annotated

import pytest
import tiny

from cfgdecode import (
    ArgumentError,
    BudgetTooSmall,
    BudgetWarning,
    Generator,
    Grammar,
    OutputCutOff,
    Reasoning,
    ToolCall,
    ToolReply,
    Tools,
    Vocabulary,
)
from cfgdecode.vocabulary import tokens_of

MARKERS = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
TEMPLATE = "{% for tool in tools or [] %}[{{ tool.function.name }}]{% endfor %}" + tiny.CHAT_TEMPLATE
CALL = '<tool_call>\n{"name": "remind", "arguments": {"day": "2024-02-29"}}\n</tool_call>'
REPLY = ToolReply([ToolCall("remind", {"day": datetime.date(2024, 2, 29)})])


def remind(day: datetime.date):
    """Sets a reminder."""


@pytest.fixture(scope="module", params=["special", "added", "plain", "special, dropping a space"])
def generate(request):
    tokenizer = tiny.byte_fallback() if "space" in request.param else tiny.byte_level()
    if request.param != "plain":
        tokenizer.add_tokens(MARKERS, special_tokens="special" in request.param)
    tokenizer.chat_template = TEMPLATE
    return Generator(tiny.llama(len(tokenizer)), tokenizer)


def wanting(generate, text):
    """Keywords under which the model writes `text`: markers whole where they are tokens, the rest byte by byte.

    That is not the tokenizer's own spelling.
    """
    tokenizer, ids = generate.tokenizer, []
    added, spellings = tokenizer.get_added_vocab(), tokens_of(Vocabulary.from_transformers(tokenizer)).texts
    while text:
        piece = next((marker for marker in MARKERS if marker in added and text.startswith(marker)), text[0])
        ids += [added[piece]] if piece in added else [spellings.index(bytes([byte])) for byte in piece.encode()]
        text = text.removeprefix(piece)
    return {"canonical": False, "logits_processor": [tiny.Script([*ids, tiny.EOS])]}


def test_the_answer_is_returned_and_the_reasoning_on_request(generate):
    text, grammar = "<think>\nOne, naïvely.\n</think>\n\n[1, 2]", Reasoning(list[int])
    assert generate("Hi", grammar, **wanting(generate, text)) == [1, 2]
    assert generate("Hi", grammar, return_reasoning=True, **wanting(generate, text)) == ([1, 2], "One, naïvely.")


@pytest.mark.parametrize(
    ("prompt", "opening", "text", "reasoning"),
    [
        ("Hi", "<think>\n", "Hm.</think>7", "Hm."),
        ("Hi", "<think>\n\n</think>\n\n", "7", ""),
        ("What is <think>", "", "<think>Hm.</think>7", "Hm."),
        ("What is </think>", "", "<think>Hm.</think>7", "Hm."),
        ([{"role": "assistant", "content": "<think>Let me"}], "", "see.</think>7", "see."),
        ([{"role": "assistant", "content": "<think>a</think>It is:"}], "", "7", ""),
    ],
)
def test_the_prompt_may_have_begun_or_ended_the_thinking(generate, prompt, opening, text, reasoning):
    if "▁" in generate.tokenizer.get_vocab():
        opening = opening.replace("\n", " ")  # That tokenizer encodes a line break as an unknown token.
    options = {"chat_template": {"opening": opening}, "return_reasoning": True, **wanting(generate, text)}
    assert generate(prompt, Reasoning(int), **options) == (7, reasoning)


def test_a_line_break_that_ends_the_prompt_does_not_end_the_thinking(generate):
    options = {"chat_template": {"opening": "\n"}, "return_reasoning": True, **wanting(generate, "Hm.\n7")}
    assert generate("Hi", Reasoning(int, begin="", end="\n"), **options) == (7, "Hm.")


def test_a_model_that_would_skip_the_thinking_has_to_begin_it(generate):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", BudgetWarning)
        text = "".join(
            generate.stream("Hi", Reasoning(int), max_new_tokens=30, on_limit="warn", **wanting(generate, "7"))
        )
    assert text.startswith("<think>")


def test_the_limit_covers_the_thinking(generate):
    endless = "<think>" + "a" * 100
    with pytest.warns(BudgetWarning):
        answer, reasoning = generate(
            "Hi",
            Reasoning(bool),
            max_new_tokens=40,
            return_reasoning=True,
            on_limit="warn",
            **wanting(generate, endless),
        )
    assert isinstance(answer, bool) and reasoning.startswith("a" * 15)
    with pytest.raises(OutputCutOff):
        generate("Hi", Reasoning(bool), max_new_tokens=40, on_limit="raise", **wanting(generate, endless))
    with pytest.raises(BudgetTooSmall):
        generate("Hi", Reasoning(bool), max_new_tokens=3)
    assert (
        generate("Hi", Reasoning(bool, max_chars=5), return_reasoning=True, **wanting(generate, endless))[1] == "a" * 5
    )


def test_a_stream_keeps_the_reasoning_and_the_answer_apart(generate):
    text = "<think>a < b</think>\n\n[1, 22]"
    stream = generate.stream("Hi", Reasoning(list[int]), **wanting(generate, text))
    assert (stream.reasoning, stream.partial) == ("", None)
    deltas, thoughts, values = zip(*[(delta, stream.reasoning, stream.partial) for delta in stream], strict=True)
    assert "".join(deltas) == text
    assert [*dict.fromkeys(thoughts)] == ["", "a", "a <", "a < b"]
    assert values[0] is None and [1] in values
    assert stream.result() == values[-1] == [1, 22]


def test_a_batch_of_each_kind(generate):
    kinds = [Reasoning(bool, max_chars=8), Tools([remind]), Reasoning(Tools([remind])), int]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", BudgetWarning)
        results = generate.batch(
            ["a", "b c", "d", "e"], kinds, max_new_tokens=120, on_limit="warn", do_sample=True, seed=0
        )
        pairs = generate.batch(
            ["a", "b"], kinds[0], max_new_tokens=50, on_limit="warn", return_reasoning=True, num_beams=2
        )
    assert [type(each) for each in results] == [bool, ToolReply, ToolReply, int]
    assert isinstance(results[2].calls[0].arguments["day"], datetime.date)
    assert [(type(answer), len(reasoning) <= 8) for answer, reasoning in pairs] == [(bool, True)] * 2


def test_tool_calls_are_parsed(generate):
    assert generate("Hi", Tools([remind]), **wanting(generate, CALL)) == REPLY
    mixed = Tools([remind], required=False)
    assert generate("Hi", mixed, **wanting(generate, "No.")) == ToolReply([], "No.")
    thought = wanting(generate, f"<think>Hm.</think>\n\nYes.\n{CALL}")
    assert generate.stream("Hi", Reasoning(mixed), **thought).result() == ToolReply(REPLY.calls, "Yes.")


def test_the_template_is_told_of_the_tools(generate):
    def prompt_of(output_type, **options):
        return generate.tokenizer.decode(generate.stream("a", output_type, **options)._call.requests[0].task.inputs.ids)

    assert "remind" in prompt_of(Tools([remind])) and "remind" in prompt_of(Reasoning(Tools([remind])))
    assert "remind" not in prompt_of(Tools([remind]), chat_template={"tools": None})


def test_the_template_is_not_shown_the_source_of_a_grammar(model):
    def cite(quote: Annotated[str, Grammar.substring("a long report")]):
        """Cites the text."""

    tokenizer, seen = tiny.byte_level(), []
    tokenizer.chat_template = "{{ tools | tojson }}{{ messages[-1].content }}"
    watching = [lambda ids, scores: seen.append(tokenizer.decode(ids[0])) or scores]
    Generator(model, tokenizer)("a", Tools([cite]), logits_processor=watching)
    assert "Cites the text." in seen[0] and "long report" not in seen[0]


def test_a_special_token_that_the_grammar_asks_for_is_returned_by_name(generate):
    grammar = Grammar.sequence("a", Grammar.token("<s>"), Grammar.text_until("</think>", max_chars=0))
    assert generate("Hi", grammar) == "a<s></think>"


def test_return_reasoning_needs_a_reasoning(generate):
    with pytest.raises(ArgumentError, match=r"Reasoning\(output_type\)"):
        generate("Hi", int, return_reasoning=True)
