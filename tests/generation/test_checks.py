"""Checks that send the model back."""

import asyncio
import itertools
import pickle
import random
import re
from collections import Counter
from collections.abc import Iterable
from typing import Annotated

import lark
import numpy as np
import pydantic
import pytest
import scripted
from scripted import at_random, generator, writing

from cfgdecode import (
    ArgumentError,
    ArgumentTypeError,
    BatchError,
    BudgetWarning,
    CheckFailed,
    DeadEnd,
    Grammar,
    GrammarError,
    Matcher,
    OutputError,
    Reasoning,
    Tools,
)

WORD, NUMBER = Grammar.from_regex("[a-z]+"), Grammar.from_regex("[0-9]+")
SMALL = Grammar.from_regex("[abc]{1,3}")
SENTENCES = ["".join(each) for size in (1, 2, 3) for each in itertools.product("abc", repeat=size)]


def even(text):
    if int(text) % 2:
        raise ValueError(f"{text} is odd")


def never(text):
    raise ValueError("never")


class Only:
    """A check that notes each text. With `blames`, it names the first character from which nothing passes."""

    def __init__(self, *passing, blames=False):
        self.passing, self.blames, self.seen = passing, blames, []

    def __call__(self, text):
        self.seen.append(text)
        if text not in self.passing:
            ends = [n for n in range(len(text) + 1) if not any(each.startswith(text[:n]) for each in self.passing)]
            raise CheckFailed("not wanted", at=ends[0] if ends and self.blames else None)


# The search


@pytest.mark.parametrize("seed", range(60))
def test_a_passing_text_is_found_whenever_enough_retries_are_allowed(seed):
    chance = random.Random(seed)
    check = Only(*chance.sample(SENTENCES, chance.choice([1, 1, 3])), blames=chance.random() < 0.5)
    grammar, text = SMALL.checked(check), "{}"
    if chance.random() < 0.5:
        grammar, text = "<" + grammar + ">", "<{}>"
    options = {"canonical": chance.random() < 0.5, "draft": chance.random() < 0.5, "retries": len(SENTENCES) - 1}
    options |= chance.choice([{}, {}, {"do_sample": True, "seed": seed}, {"max_new_tokens": 6, "on_limit": "warn"}])
    result = generator(at_random(seed, chance.choice([0.5, 3, 30]))).run("q", grammar, **options)
    assert result.value in map(text.format, check.passing)
    assert result.attempts == len(check.seen) == len(set(check.seen))


@pytest.mark.parametrize("seed", range(30))
def test_the_text_after_going_back_is_that_of_a_run_with_no_cache(seed):
    def check(text):
        if (found := re.search("aa|bb|cc|a,b", text)) or len(text) % 3:
            raise CheckFailed("a pair", at=found.end() if found else None)

    grammar, results = Grammar.from_regex("[abc]{2,4}(,[abc]{2,4}){2}").checked(check), []
    options = {"retries": 200, **({"do_sample": True, "seed": seed} if seed % 2 else {})}
    for keeps_cache, draft in [(True, True), (True, False), (False, False)]:
        generate = generator(at_random(seed), keeps_cache=keeps_cache)
        generate("another prompt", SMALL)
        results.append(generate.run("q", grammar, draft=draft, **options))
    assert len({(each.text, each.attempts) for each in results}) == 1
    assert grammar.matches(results[0].text)
    assert generator(at_random(seed)).batch(["q", "r", "s"], grammar, **options)[0] == results[0].text


def test_the_next_likeliest_text_comes_next():
    check = Only("dog")
    assert writing("cat", "cow", "dog", "doe")("q", WORD.checked(check)) == "dog"
    assert check.seen == ["cat", "cow", "dog"]


def test_the_blamed_place_rules_out_every_text_that_begins_alike():
    def known_animal(text):
        seen.append(text)
        if not text.startswith("cow "):
            raise CheckFailed("no such animal", at=text.index(" "))

    seen, grammar = [], Grammar.from_regex("[a-z]+ [a-z]+").checked(known_animal)
    assert writing("co runs", "co walks", "co sits", "cow eats")("q", grammar) == "cow eats"
    assert seen == ["co runs", "cow eats"]


def test_samples_keep_the_proportions_of_the_texts_that_pass():
    generate, grammar = writing("ax", "by", "az", "bz"), WORD.checked(Only("by", "az", "bz"))
    counts = Counter(generate.batch(["q"] * 420, grammar, do_sample=True, top_k=0, seed=0))
    assert counts == pytest.approx({"by": 240, "az": 120, "bz": 60}, abs=30)


def test_a_check_that_passes_costs_no_pass():
    grammar = Grammar.from_regex("the answer is [0-9]+, and that is all")
    plain, checked = (writing("the answer is 7, and that is all").run("q", x) for x in (grammar, grammar.checked(len)))
    assert plain == checked and plain.attempts == 1


def test_going_over_old_ground_takes_no_pass():
    start = "thequickbrownfoxjumpsoverthelazy"
    first = writing(start + "a").run("q", WORD, draft=False)
    second = writing(start + "a", start + "b").run("q", WORD.checked(Only(start + "b")), draft=False)
    assert second.passes == first.passes + 1 and second.attempts == 2


def test_a_check_under_a_budget():
    with pytest.warns(BudgetWarning):
        text = writing("13579" * 9)("q", NUMBER.checked(even), max_new_tokens=4, on_limit="warn")
    assert int(text) % 2 == 0


def test_a_prefix_stays():
    assert writing("133", "24", "132")("q", NUMBER.checked(even), prefix="13") == "132"


def test_an_lalr_dead_end_sends_the_model_back():
    source = 'start: y x "b" | "c" "b"\nx: "c" "b" "a"\ny: "c" "c" y | y "c" | x x "c"'
    grammar, generate = Grammar.from_lark(source, parser="lalr"), generator(at_random(0))
    with pytest.raises(DeadEnd):
        generate("q", grammar, retries=0)
    result = generate.run("q", grammar)
    assert result.attempts > 1 and lark.Lark(source, parser="lalr").parse(result.text)


# Where a check stands


def test_each_part_of_a_composition_sees_its_own_text():
    first, second = Only("cat", "cow"), Only("7")
    grammar = (WORD.checked(first) + "=" + NUMBER.checked(second) + ";").repeat(at_least=1)
    assert writing("dog=7;", "cat=7;cow=8;", "cat=7;cow=7;")("q", grammar) == "cat=7;cow=7;"
    assert first.seen == ["dog", "cat", "cow"] and second.seen == ["7", "8"]


def test_checks_run_from_the_inside_out():
    grammar = (NUMBER.checked(even) + "!").checked(lambda text: even(int(text[:-1]) // 2))
    assert [each for each in range(9) if grammar.matches(f"{each}!")] == [0, 4, 8]
    assert not grammar.matches("x!")


def test_a_check_and_names():
    grammar = NUMBER.named("inner").checked(even).named("outer") + WORD.named("word")
    assert grammar.captures("12ab") == {"outer": ["12"], "inner": ["12"], "word": ["ab"]}


class Ticket(pydantic.BaseModel):
    seat: Annotated[str, NUMBER.checked(even)]
    note: str


def test_a_check_in_annotated_runs_when_its_field_ends():
    generate = writing('{"seat": "13", "note": "a long note"}', '{"seat": "14", "note": "ok"}')
    explanation = generate.explain("q", Ticket)
    assert explanation.value == Ticket(seat="14", note="ok")
    assert [each.text for each in explanation.attempts] == ['{"seat": "13",']
    with pytest.raises(pydantic.ValidationError, match="13 is odd"):
        Ticket(seat="13", note="")
    assert not Grammar.from_type(Ticket).matches('{"seat": "13", "note": ""}')


def test_a_check_in_a_tools_argument():
    def book(seat: Annotated[str, NUMBER.checked(even)]):
        """Books a seat."""

    calls = [f'<tool_call>\n{{"name": "book", "arguments": {{"seat": "{n}"}}}}\n</tool_call>' for n in (3, 4)]
    assert writing(*calls)("q", Tools([book])).calls[0].arguments == {"seat": "4"}
    assert [Tools([book]).matches(each) for each in calls] == [False, True]


def test_a_check_after_thinking_and_of_the_thinking():
    texts = "<think>hm</think>3", "<think>hm</think>4", "<think>so</think>6"
    assert writing(*texts)("q", Reasoning(NUMBER.checked(even))) == "4"
    assert writing(*texts)("q", Reasoning(NUMBER).checked(Only(texts[2]))) == "6"


def test_a_checked_grammar_pickles():
    for grammar in NUMBER.checked(even), Grammar.sequence("", NUMBER.checked(even)):
        copy = pickle.loads(pickle.dumps(grammar))
        assert copy.matches("4") and not copy.matches("3")


@pytest.mark.parametrize(
    "grammar", [NUMBER.checked(even), "a" + NUMBER.checked(even), Reasoning(Ticket), Grammar.from_type(list[Ticket])]
)
def test_a_matcher_refuses_a_check(grammar):
    with pytest.raises(GrammarError, match="cannot take tokens back"):
        Matcher(grammar, scripted.VOCABULARY)


# Streams and explanations


def test_a_stream_holds_back_only_what_a_check_may_take_back():
    stream = writing("It is 13", "It is 14").stream("q", "It is " + NUMBER.checked(even))
    deltas = list(stream)
    assert "".join(deltas[:-1]) == "It is " and deltas[-1] == "14" and stream.result() == "It is 14"


def test_a_stream_gives_each_field_that_has_passed():
    deltas = list(writing('{"seat": "13", "note": "x"}', '{"seat": "14", "note": "ok go"}').stream("q", Ticket))
    assert "".join(deltas) == '{"seat": "14", "note": "ok go"}' and "g" in deltas


@pytest.mark.parametrize("options", [{}, {"max_new_tokens": 3}])
def test_a_stream_never_gives_a_text_that_has_not_passed(options):
    deltas = []
    with pytest.raises(OutputError):
        deltas.extend(writing("1357").stream("q", NUMBER.checked(never), **options))
    assert deltas == []


def test_a_coroutine_goes_back():
    assert asyncio.run(writing("3", "4").acall("q", NUMBER.checked(even))) == "4"


def test_an_explanation_shows_the_abandoned_tries():
    explanation = writing("3", "5", "4").explain("q", NUMBER.checked(even))
    assert explanation.attempts == [("3", "3 is odd"), ("5", "5 is odd")]
    assert explanation.steps[0][:1] + explanation.steps[0][4::2] == ("4", "3", "check")
    assert "Attempt 2 was abandoned: '5': 5 is odd" in str(explanation)


# Failures


@pytest.mark.parametrize(("retries", "count"), [(None, 9), (0, 1), (2, 3)])
def test_the_error_has_every_attempt(retries, count):
    with pytest.raises(OutputError, match=f"no output passed in {count} attempt") as caught:
        generator(at_random(0))("q", SMALL.checked(never), retries=retries)
    assert len({each.text for each in caught.value.attempts}) == count
    assert all(f"{text!r}: never" in str(caught.value) for text, _ in caught.value.attempts)
    assert pickle.loads(pickle.dumps(caught.value)).attempts == caught.value.attempts


def test_a_language_can_run_out():
    with pytest.raises(OutputError, match="2 attempts, and no other text is left"):
        generator(at_random(0))("q", Grammar.from_choices(["ab", "abc"]).checked(never), canonical=False)


@pytest.mark.parametrize("error", [KeyError("k"), AssertionError("a"), StopAsyncIteration()])
def test_another_exception_reaches_the_caller_as_it_is(error):
    def broken(text):
        raise error

    for output_type, text in (WORD.checked(broken), "a"), (list[Annotated[str, WORD.checked(broken)]], '["a"]'):
        with pytest.raises(type(error)) as caught:
            writing(text)("q", output_type)
        assert caught.value is error


def test_a_failure_in_a_batch_is_that_prompts_alone():
    with pytest.raises(BatchError) as caught:
        writing("3", "4").batch(["q", "q"], [NUMBER.checked(never), NUMBER.checked(even)])
    assert isinstance(caught.value.results[0], OutputError) and caught.value.results[1] == "4"


def test_bad_arguments():
    async def later(text):
        pass

    for function in later, "even":
        with pytest.raises(ArgumentTypeError, match="a check must be a function"):
            NUMBER.checked(function)
    for function in str.isalpha, lambda text: np.float32(text) > 1, lambda text: later(text), lambda text: (yield):
        with pytest.raises(ArgumentTypeError, match="must raise ValueError"):
            NUMBER.checked(function).matches("1")
    with pytest.raises(GrammarError, match="use a list"):
        Grammar.from_type(Iterable[Ticket])
    with pytest.raises(ArgumentError, match="retries cannot be negative"):
        writing("1")("q", NUMBER, retries=-1)
    with pytest.raises(TypeError, match="at must be an offset"):
        CheckFailed("no", at=-1)
