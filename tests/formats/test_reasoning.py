"""Reasoning: what may be written, and where the answer is found in it."""

import pickle

import pytest
from reference import texts_up_to

from cfgdecode import ArgumentError, ArgumentTypeError, Grammar, OutputError, Reasoning, ToolCall, ToolReply, Tools

pytestmark = pytest.mark.masks

CALL = '<tool_call>{"name": "now", "arguments": {}}</tool_call>'


@pytest.mark.parametrize(
    ("answer", "text", "expected"),
    [
        (list[int], "\n\n[1, 2]", [1, 2]),
        (str, ' "</think>"', "</think>"),
        (None, "\n\nAny </think> text", "Any </think> text"),
        (Grammar.from_regex("[a-z]+"), "\nab", "ab"),
        (Grammar.from_regex(" {3}x"), "\n\n   x", "   x"),
        (Grammar.from_regex("[\n ]x"), "\nx", "\nx"),
        (Tools([{"name": "now"}]), f"\n\n{CALL}", ToolReply([ToolCall("now", {})])),
        (Tools([{"name": "now"}], required=False), "\n\nNoon.", ToolReply([], "Noon.")),
    ],
)
def test_the_answer_follows_the_first_end(answer, text, expected):
    grammar, whole = Reasoning(answer), f"<think>\nMaybe {CALL}?\n</think>{text}"
    for each in grammar, pickle.loads(pickle.dumps(grammar)):
        assert each.matches(whole)
        assert each.parse(whole) == (expected, f"Maybe {CALL}?")


def test_whitespace_that_could_be_the_answers_is_the_answers():
    assert not Reasoning(Grammar.from_regex(" x")).matches("</think>  x")


@pytest.mark.parametrize("opened", [None, True, False])
def test_opened(opened):
    grammar = Reasoning(int, opened=opened, max_chars=3)
    assert grammar.matches("abc</think>1") == (opened is not False)
    assert grammar.matches("<think>abc</think>1") == (opened is not True)
    assert not any(map(grammar.matches, ["1", "abcd</think>1", "<think>abcd</think>1", "<think></think>"]))


def test_other_markers():
    grammar = Reasoning(bool, begin="", end="\nAnswer:")
    assert grammar.matches("It is so.\nAnswer: true")
    assert grammar.parse("It is so.\nAnswer: true") == (True, "It is so.")
    assert Reasoning(int, begin="---", end="---", opened=False).parse("---a---1") == (1, "a")


@pytest.mark.parametrize(("begin", "end"), [("<|", "|>"), ("<||", "||>"), ("||", "|>"), ("<", "|<")])
@pytest.mark.parametrize("opened", [None, True, False])
def test_every_sentence_is_read_even_if_the_markers_overlap(begin, end, opened):
    grammar = Reasoning(Grammar.literal("1"), begin=begin, end=end, opened=opened)
    sentences = [text for each in texts_up_to(7, "<|>") if grammar.matches(text := f"{each}1")]
    assert {grammar.parse(text)[0] for text in sentences} == {"1"}


@pytest.mark.parametrize("text", ["<think>unfinished", "<think>a</think>x"])
def test_what_cannot_be_read_keeps_its_text(text):
    with pytest.raises(OutputError) as failure:
        Reasoning(int).parse(text)
    assert failure.value.text == text


@pytest.mark.parametrize(
    ("answer", "options", "error", "message"),
    [
        ({"type": "integer"}, {}, ArgumentTypeError, "from_json_schema"),
        (lambda path: None, {}, ArgumentTypeError, r"pass Tools\("),
        ([print], {}, ArgumentTypeError, r"pass Tools\("),
        (Tools, {}, ArgumentTypeError, "not the class"),
        (Reasoning(), {}, ArgumentError, "itself"),
        (int, {"end": ""}, ArgumentError, "end cannot be empty"),
        (int, {"begin": "--", "end": "--"}, ArgumentError, "set opened"),
        (int, {"begin": "-", "end": "->"}, ArgumentError, "set opened"),
        (int, {"opened": "yes"}, ArgumentTypeError, "opened"),
        (int, {"max_chars": -1}, ArgumentError, "max_chars"),
    ],
)
def test_bad_arguments(answer, options, error, message):
    with pytest.raises(error, match=message):
        Reasoning(answer, **options)
