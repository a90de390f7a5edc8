"""What happens to an output that meets its token limit. By default, nothing is made up to fit."""

import datetime
import json
import random
import warnings
from typing import Annotated

import pydantic
import pytest
import tiny
from tiny import wanting

from cfgdecode import (
    ArgumentError,
    BatchError,
    BudgetWarning,
    Generator,
    Grammar,
    OutputCutOff,
    OutputError,
    Reasoning,
)
from cfgdecode.generation.repetition import final_repetition


class Line(pydantic.BaseModel):
    item: str
    quantity: int


class Invoice(pydantic.BaseModel):
    lines: list[Line]
    total: int
    due: datetime.date


LINES = [Line(item=f"part {number}", quantity=3 * number) for number in range(40)]
INVOICE = Invoice(lines=LINES, total=2340, due=datetime.date(2027, 3, 1))


def with_context(tokenizer, tokens):
    model = tiny.llama(len(tokenizer))
    model.config.max_position_embeddings = tokens
    return Generator(model, tokenizer)


def only_x(tokenizer):
    return {"sequence_bias": [[tokenizer.encode("X"), 99.0]]}


def test_a_long_invoice_comes_back_whole(generate, tokenizer):
    text = INVOICE.model_dump_json()
    assert len(tokenizer.encode(text)) > 1000
    assert generate("Copy it.", Invoice, **wanting(tokenizer, text)) == INVOICE


def test_an_invoice_that_does_not_fit_is_an_error_and_no_loop(generate, tokenizer):
    text = INVOICE.model_dump_json()
    with pytest.raises(OutputCutOff, match=r'after 512 tokens\. Raise max_new_tokens.*on_limit="warn"') as caught:
        generate("Copy it.", Invoice, max_new_tokens=512, **wanting(tokenizer, text))
    assert caught.value.text == tokenizer.decode(tokenizer.encode(text)[:512])
    assert "loop" not in str(caught.value)


def test_the_default_limit_is_4096_and_a_loop_is_named(tokenizer):
    with pytest.raises(OutputCutOff, match=r"after 4,096 tokens\. Its text ends in a loop, with 'X' 4,096 times"):
        with_context(tokenizer, 5000)("a", Grammar.from_regex("X+Y"), **only_x(tokenizer))


def test_the_default_limit_is_the_room_in_the_context_if_that_is_less(tokenizer):
    generate, grammar = with_context(tokenizer, 12), Grammar.from_regex("X+Y")
    with pytest.raises(OutputCutOff, match=r"after 8 tokens, after which its context is full\. Shorten the prompt"):
        generate("QQQQ", grammar, **only_x(tokenizer))
    assert generate("QQQQ", **only_x(tokenizer)) == "X" * 8
    assert generate("QQQQ", max_new_tokens=20, **only_x(tokenizer)) == "X" * 20
    with pytest.raises(ArgumentError, match="the prompt has 13 tokens, and the model's context holds 12"):
        generate("Q" * 13, max_new_tokens=1)


def test_stretched_positions_make_a_longer_context(tokenizer):
    generate = with_context(tokenizer, 12)
    generate.model.config.rope_parameters = {"rope_type": "linear", "factor": 2.0}
    assert generate("Q" * 13, **only_x(tokenizer)) == "X" * 11


def test_prompts_with_unequal_room_share_a_batch(tokenizer):
    generate = with_context(tokenizer, 12)
    with tiny.Passes(generate.model) as passes:
        assert generate.batch(["Q", "QQ", "QQQ"], Grammar.from_regex("[XY]"), **only_x(tokenizer)) == ["X"] * 3
    assert passes.count == 1
    assert generate.batch(["Q", "QQ", "QQQ"], **only_x(tokenizer)) == ["X" * 11, "X" * 10, "X" * 9]


def test_in_a_batch_only_the_prompt_that_is_cut_off_fails(generate, tokenizer):
    kinds = [Grammar.from_regex("X"), Grammar.from_regex("X+"), None]
    with pytest.raises(BatchError, match="prompt 1 of 3 failed") as caught:
        generate.batch(["a"] * 3, kinds, max_new_tokens=4, **only_x(tokenizer))
    first, error, free = caught.value.results
    assert (first, type(error), error.text, free) == ("X", OutputCutOff, "XXXX", "XXXX")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("on_limit", [None, "warn"])
def test_free_text_after_a_prefix_is_returned_as_far_as_it_got(generate, tokenizer, on_limit):
    assert generate("a", prefix="Q", max_new_tokens=3, on_limit=on_limit, **only_x(tokenizer)) == "QXXX"


def test_an_answer_after_thinking_is_not_free_text(generate, tokenizer):
    with pytest.raises(OutputCutOff):
        generate("a", Reasoning(begin="", end="X"), max_new_tokens=3, **only_x(tokenizer))


def test_every_call_that_was_shortened_warns(generate, tokenizer):
    arguments = "a", Grammar.from_regex("X+Y")
    keywords = {"max_new_tokens": 4, "on_limit": "warn", **only_x(tokenizer)}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")  # Under which Python shows a warning once for each line.
        for _ in range(2):
            assert generate(*arguments, **keywords) == "XXY"
            assert generate.stream(*arguments, **keywords).result() == "XXY"
            assert generate.explain(*arguments, **keywords).value == "XXY"
    assert [(each.category, each.filename, each.message.indices) for each in caught] == [
        (BudgetWarning, __file__, [0])
    ] * 6
    assert "made-up" in str(caught[0].message)


def test_a_validator_that_fails_on_a_shortened_output_says_so(generate, tokenizer):
    def is_long(values):
        assert len(values) > 30
        return values

    kind, text = Annotated[list[int], pydantic.AfterValidator(is_long)], json.dumps(list(range(40)))
    with pytest.raises(OutputError, match="was shortened to fit in 20 tokens") as caught:
        generate("a", kind, max_new_tokens=20, on_limit="warn", **wanting(tokenizer, text))
    assert isinstance(caught.value.__cause__, pydantic.ValidationError)
    with pytest.raises(OutputError) as caught:
        generate("a", kind, on_limit="warn", **wanting(tokenizer, "[1]"))
    assert "was shortened" not in str(caught.value)


@pytest.mark.parametrize("seed", range(20))
def test_a_loop_is_found_wherever_the_text_is_cut(seed):
    rng = random.Random(seed)
    unit = "<" + "".join(rng.choices("ab, ", k=rng.randrange(1, 200)))
    text = "It begins well." + unit * 30
    assert final_repetition(text[: -rng.randrange(1, len(unit))]) == (unit, 29)


@pytest.mark.parametrize("text", ["", "[0, 0, 0, 0", "ab" * 99 + ".", json.dumps(list(range(999)))])
def test_other_texts_are_no_loops(text):
    assert final_repetition(text) is None


def test_a_model_that_counts_for_ever_is_shown_what_it_writes(generate, tokenizer):
    with pytest.raises(OutputCutOff, match=r"ends with '.{1,3}' \d+ times in a row, where N is a number"):
        generate("a", list[int], max_new_tokens=99, **tiny.wanting(tokenizer, str(list(range(99)))))


def test_an_output_that_can_only_end_is_whole_at_the_limit(generate, tokenizer):
    assert generate("a", Grammar.from_regex("X{1,5}"), max_new_tokens=5, **tiny.wanting(tokenizer, "XXXXX")) == "XXXXX"
    with pytest.raises(OutputCutOff):
        generate("a", Grammar.from_regex("X{1,6}"), max_new_tokens=5, **tiny.wanting(tokenizer, "XXXXX"))
