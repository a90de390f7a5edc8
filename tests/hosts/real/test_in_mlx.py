"""The real mlx-lm, with the real model. On Linux it runs on the CPU."""

import json
import re

import jsonschema
import mlx.core as mx
import mlx_lm
import pytest
from cases import MODEL, run_documented
from mlx_lm.sample_utils import make_logits_processors, make_sampler

from cfgdecode import BudgetTooSmall, BudgetWarning, Grammar
from cfgdecode.hosts.mlx import LogitsProcessor

YEAR = r"(?=\d*9)[12]\d{3}"
SCHEMA = {"type": "object", "properties": {"story": {"type": "string"}}, "required": ["story"]}


@pytest.fixture(scope="module")
def loaded():
    return mlx_lm.load(MODEL)


def write(loaded, prompt, processor, before=(), **options):
    return mlx_lm.generate(*loaded, prompt, logits_processors=[*before, processor], **{"max_tokens": 8, **options})


def test_one_processor_serves_several_calls_and_samples(loaded):
    processor = LogitsProcessor(Grammar.from_regex(YEAR), loaded[1], 8)
    for prompt in "Apollo 11 landed in ", "In ", "In ":
        assert re.fullmatch(YEAR, write(loaded, prompt, processor, sampler=make_sampler(1.5)))


def test_a_tight_limit_ends_valid(loaded):
    processor = LogitsProcessor(Grammar.from_json_schema(SCHEMA), loaded[1], max_tokens=8)
    with pytest.warns(BudgetWarning):
        jsonschema.validate(json.loads(write(loaded, "A long story: ", processor)), SCHEMA)
    with pytest.raises(BudgetTooSmall):
        LogitsProcessor(Grammar.from_json_schema(SCHEMA), loaded[1], max_tokens=2)


@pytest.mark.filterwarnings("ignore::cfgdecode.BudgetWarning")
def test_a_batch_with_one_processor_and_with_one_for_each(loaded):
    model, tokenizer = loaded
    prompts, patterns = [tokenizer.encode(each) for each in ("In ", "In ", "It was ")], [YEAR, "[a-z]{5,9}!", "[A-Z]+"]
    shared = LogitsProcessor(Grammar.from_regex(YEAR), tokenizer, 8)
    options = {"max_tokens": 8, "sampler": make_sampler(2.0)}
    texts = mlx_lm.batch_generate(model, tokenizer, prompts, logits_processors=[shared], **options).texts
    assert all(re.fullmatch(YEAR, text) for text in texts) and len(set(texts)) > 1
    batch = mlx_lm.generate.__globals__["BatchGenerator"](model, stop_tokens=[[tokenizer.eos_token_id]], **options)
    own = [[LogitsProcessor(Grammar.from_regex(each), tokenizer, 8)] for each in patterns]
    outputs = {uid: [] for uid in batch.insert(prompts, logits_processors=own)}
    while responses := batch.next_generated():
        for each in responses:
            outputs[each.uid].append(each.token)
    assert all(map(re.fullmatch, patterns, [tokenizer.decode(ids[:-1]) for ids in outputs.values()]))


def test_a_draft_model_changes_nothing(loaded):
    class Careless(type(loaded[0])):
        def __call__(self, *arguments, **options):
            logits = super().__call__(*arguments, **options)
            return logits + 3 * mx.random.normal(logits.shape)

    draft = mlx_lm.load(MODEL)[0]
    draft.__class__, processor = Careless, LogitsProcessor(Grammar.from_regex(YEAR), loaded[1], 8)
    alone = write(loaded, "Apollo 11 landed in ", processor)
    assert write(loaded, "Apollo 11 landed in ", processor, draft_model=draft, num_draft_tokens=3) == alone


def test_the_grammar_wins_over_a_ban_of_all_that_it_allows(loaded):
    bans = make_logits_processors(logit_bias={loaded[1].encode("a")[0]: -float("inf")})
    assert write(loaded, "Say ", LogitsProcessor(Grammar.from_regex("a"), loaded[1]), bans) == "a"


def test_the_documented_code():
    assert re.fullmatch("[12][0-9]{3}", run_documented("MLX", {})["year"])
