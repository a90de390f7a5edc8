"""`prefix=`."""

import json

import pytest
import tiny
from tiny import wanting

from cfgdecode import (
    ArgumentError,
    ArgumentTypeError,
    BudgetTooSmall,
    BudgetWarning,
    Generator,
    Grammar,
    OutputCutOff,
    Reasoning,
)

pytestmark = pytest.mark.filterwarnings("ignore::cfgdecode.BudgetWarning")

SCHEMA = {"properties": {"name": {"type": "string"}, "age": {"type": "integer"}}, "required": ["name", "age"]}
PERSON = Grammar.from_json_schema(SCHEMA)
TEXT = '{\n      "name": "naïve 😀 cat", "age": 31}'


@pytest.mark.parametrize("length", range(1, len(TEXT) + 1))
def test_it_may_end_anywhere_and_drafts_change_nothing(generate, length):
    options = {"prefix": TEXT[:length], "max_new_tokens": 24, "on_limit": "warn", "do_sample": True, "seed": length}
    text = generate("a", PERSON, **options)
    assert text.startswith(TEXT[:length])
    assert json.loads(text).keys() == {"name", "age"}
    assert generate("a", PERSON, draft=False, **options) == text


@pytest.mark.parametrize("options", [{"num_beams": 3}, {"prompt_lookup_num_tokens": 3}, {"on_limit": "raise"}], ids=str)
def test_other_ways_of_decoding(generate, options):
    assert generate("a b a b", Grammar.from_regex("[ab ]{9}"), prefix="a bb a", **options).startswith("a bb a")


def test_a_stream_a_batch_a_type_and_free_text(generate):
    stream = generate.stream("a", list[int], prefix="[1, 2", max_new_tokens=6)
    assert json.loads("".join(stream)) == stream.result()
    assert stream.result()[0] == 1
    assert [each[0] for each in generate.batch(["a", "b c"], list[int], prefix="[7,", max_new_tokens=6)] == [7, 7]
    assert generate("a", prefix="the c", max_new_tokens=3).startswith("the c")


@pytest.mark.parametrize("prefix", ["ye", " a", "yes n", "yes "])
@pytest.mark.parametrize("make", [tiny.llama, tiny.t5])
def test_a_decoder_that_drops_the_first_space(make, prefix):
    tokenizer = tiny.byte_fallback()
    generate = Generator(make(len(tokenizer)), tokenizer)
    assert generate("a", Grammar.from_regex("[a-z ]{8}"), prefix=prefix).startswith(prefix)


def test_the_model_may_finish_the_last_token(generate, tokenizer):
    (whole,) = tokenizer.encode("ab")
    steps = generate.explain("a", Grammar.from_regex("[a-z]+"), prefix="a", **wanting(tokenizer, "ab")).steps
    assert [step.token_id for step in steps] == [whole, tiny.EOS]
    steps = generate.explain("a", Grammar.from_regex("[a-z]+"), prefix="z", **wanting(tokenizer, "ab")).steps
    assert (steps[0].token, steps[0].ruled_out_by) == ("z", "prefix")


def test_it_takes_no_pass_for_each_token(generate):
    with tiny.Passes(generate.model) as passes:
        generate("a", Grammar.from_regex("[xz]{40}"), prefix="xz" * 19)
    assert passes.count <= 3


def test_a_special_token_is_itself_only_where_the_grammar_takes_it(generate):
    thinking = Reasoning(bool, begin="<s>", end="<pad>", opened=False)
    explanation = generate.explain("a", thinking, prefix="<s>a<unk><pad>tr", return_reasoning=True)
    assert explanation.value == (True, "a<unk>")
    assert [step.token_id for step in explanation.steps if step.token_id < 4] == [tiny.BOS, tiny.PAD, tiny.EOS]


def test_the_limit_counts_what_follows(generate):
    nested = Grammar.from_lark('start: "x" start "z" | "q"')
    with pytest.raises(BudgetTooSmall, match=r"max_new_tokens=3 is too few.*=22 would do") as caught:
        generate("a", nested, prefix="x" * 20, max_new_tokens=3)
    assert (
        generate("a", nested, prefix="x" * 20, max_new_tokens=caught.value.needed, on_limit="warn")
        == "x" * 20 + "q" + "z" * 20
    )
    with pytest.warns(BudgetWarning, match="fit in 2 tokens.*Raise max_new_tokens"):
        wish = wanting(generate.tokenizer, "x", then_stop=False)
        assert (
            generate("a", Grammar.from_regex("x+"), prefix="xxx", max_new_tokens=2, on_limit="warn", **wish) == "xxxx"
        )


def test_a_stop_inside_the_prefix_is_an_error(generate):
    with pytest.raises(OutputCutOff, match="a stopping criterion"):
        generate("a", prefix="yes. the cat", stop_strings=".")


def test_a_prefix_that_begins_no_sentence(generate):
    with pytest.raises(ArgumentError, match="no sentence begins with the prefix") as caught:
        generate("a", PERSON, prefix='{"name": "é", "age": x')
    assert str(caught.value).endswith('line 1, column 22:\n    {"name": "é", "age": x\n' + " " * 25 + "^")
    with pytest.raises(ArgumentTypeError, match="prefix must be a str"):
        generate("a", PERSON, prefix=None)
