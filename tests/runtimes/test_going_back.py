"""A failed check takes back the tokens and the cache, on every runtime and kind of model."""

import re

import models
import numpy as np
import pytest

from cfgdecode import CheckFailed, Grammar, OutputError

PROMPTS = ["a", "the cat", "yes or no? " * 5]


def no_low_digit(text):
    if found := re.search("[0-5]", text):
        raise CheckFailed("a low digit", at=found.end())


TWO_DIGITS = Grammar.from_regex("[0-9] and then, much later, [0-9] and no more")
DIGITS = TWO_DIGITS.checked(no_low_digit)


def test_the_models_scores_after_going_back_are_those_of_a_plain_pass(each_kind):
    def fails_three_times(text):
        if places:
            raise CheckFailed("not yet", at=places.pop())

    generate, places = each_kind, [None, 25, 1]
    explanation = generate.explain("the cat", TWO_DIGITS.checked(fails_three_times), chat_template=False)
    assert len(explanation.attempts) == 3
    prompt = [models.TOKENS.index(each) for each in ["the", "Ġ", "cat"]]
    output = [step.token_id for step in explanation.steps]
    logits = models.plain_logits(generate.model, prompt + output[:-1])[len(prompt) - 1 :].astype(float)
    plain = logits[np.arange(len(output)), output] - np.log(np.exp(logits).sum(axis=1))
    assert np.log([step.probability for step in explanation.steps]) == pytest.approx(plain, abs=0.1)


@pytest.mark.parametrize("options", [{}, {"do_sample": True, "seed": 1}, {"max_new_tokens": 45, "on_limit": "warn"}])
def test_calls_batches_and_streams_go_back(each_kind, options):
    generate, options = each_kind, {"retries": 60, **options}
    results = generate.batch(PROMPTS, DIGITS, results=True, **options)
    assert all(DIGITS.matches(each.value) for each in results) and any(each.attempts > 1 for each in results)
    assert DIGITS.matches("".join(generate.stream(PROMPTS[0], DIGITS, **options)))


def test_beams_cannot_go_back_and_return_nothing_that_failed(runtime, generate):
    if runtime != "transformers":
        pytest.skip("only transformers has beams")
    with pytest.raises(OutputError, match="no way to go back") as caught:
        generate("a", Grammar.from_regex("[0-5]").checked(no_low_digit), num_beams=2)
    assert len(caught.value.attempts) == 1
    assert generate("a", Grammar.from_regex("[6-9]").checked(no_low_digit), num_beams=2) in "6789"
