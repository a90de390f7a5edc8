"""The real Outlines, with the real model under transformers. test_in_llama_cpp.py has Outlines over llama.cpp."""

import re

import pytest
from cases import POLICY_PROMPT, check_policy, run_documented, run_example

from cfgdecode import ArgumentTypeError, BudgetWarning, Grammar
from cfgdecode.hosts.outlines import LogitsProcessor

YEAR = "[12][0-9]{3}"


@pytest.fixture(scope="module")
def documented():
    return run_documented("Outlines", {})


@pytest.fixture
def generator(documented):
    model, outlines = documented["model"], documented["outlines"]
    return lambda grammar, **options: outlines.Generator(model, processor=LogitsProcessor(grammar, model, **options))


def test_the_documented_code(documented):
    assert re.fullmatch(YEAR, documented["year"])


@pytest.mark.filterwarnings("ignore::cfgdecode.BudgetWarning")
def test_it_writes_a_policy(generator):
    check_policy(generator(Grammar.builtin("policy"), max_tokens=40)(POLICY_PROMPT, max_new_tokens=40))


def test_one_generator_serves_calls_batches_and_beams(generator):
    generate = generator(Grammar.from_regex(YEAR))
    with generate.logits_processor:
        texts = [generate("When did Apollo 11 land?", max_new_tokens=6)]
    texts += generate.batch(["When?", "In which year did the French Revolution begin?"], max_new_tokens=6)
    texts += generate("When?", max_new_tokens=6, num_beams=2, num_return_sequences=2)
    assert len(texts) == 5 and all(re.fullmatch(YEAR, text) for text in texts)


def test_a_tight_budget_ends_valid(generator):
    with pytest.warns(BudgetWarning):
        text = generator(Grammar.from_regex(r"[A-Za-z ,]+\."), max_tokens=4)("Tell a long story.", max_new_tokens=4)
    assert re.fullmatch(r"[A-Za-z ,]+\.", text)


def test_a_bare_transformers_model_is_refused(documented):
    with pytest.raises(ArgumentTypeError, match="from_transformers"):
        LogitsProcessor(Grammar.from_regex(YEAR), documented["weights"])


def test_the_example():
    check_policy(run_example("outlines_policy.py").removesuffix("\n"))
