"""The real mlx-lm, with the real model. On Linux it runs on the CPU."""

import json
import re
import warnings

import jsonschema
import mlx.core as mx
import mlx_lm
import pytest
from cases import MODEL, run_documented
from mlx_lm.sample_utils import make_logits_processors, make_sampler

from cfgdecode import ArgumentError, BudgetTooSmall, BudgetWarning, Grammar, TokenRejected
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


PLAIN_YEAR = "[12][0-9]{3}"
ALIKE = ["Item ", "Item 1", "Item 12", "Item 1", "Item 19"]  # Each could be an earlier one and its output.


@pytest.mark.parametrize("drafts", [False, True])
def test_a_shared_processor_never_takes_a_prompt_for_output(loaded, drafts):
    grammar, options = Grammar.from_regex(PLAIN_YEAR), {"draft_model": loaded[0]} if drafts else {}
    shared = LogitsProcessor(grammar, loaded[1])
    for prompt in ALIKE:
        assert re.fullmatch(PLAIN_YEAR, write(loaded, prompt, shared, **options))
    assert not shared._sequences, "it keeps nothing of a call that has ended"


def test_streams_that_take_turns_and_a_batch_share_a_processor(loaded):
    shared = LogitsProcessor(Grammar.from_regex(PLAIN_YEAR), loaded[1])
    streams = [mlx_lm.stream_generate(*loaded, each, max_tokens=8, logits_processors=[shared]) for each in ALIKE]
    texts = ["".join(each.text for each in responses) for responses in zip(*zip(*streams, strict=True), strict=True)]
    prompts = [loaded[1].encode(each) for each in ALIKE]
    texts += mlx_lm.batch_generate(*loaded, prompts, max_tokens=8, logits_processors=[shared]).texts
    assert len(texts) == 10 and all(re.fullmatch(PLAIN_YEAR, text) for text in texts)


def test_a_loop_of_ones_own_gets_right_masks_or_a_refusal(loaded):
    processor, encode = LogitsProcessor(Grammar.from_regex(PLAIN_YEAR), loaded[1]), loaded[1].encode

    def allowed(text):
        masked = processor(mx.array(encode(text)), mx.zeros((1, 49152)))[0].tolist()
        return loaded[1].decode([each for each, score in enumerate(masked) if score == 0])

    for prompt in "Item 1", "Item 1", "In ":
        assert [allowed(prompt + "1969"[:size]) for size in range(5)] == ["12", *["0123456789"] * 3, "<|im_end|>"]
    with pytest.raises(ArgumentError, match="cannot tell sequences apart"):
        allowed("In 12")
    assert allowed("Item 1") == "12"
    with pytest.raises(ArgumentError, match="cannot tell sequences apart"):
        allowed("Another")


def test_minus_one_is_no_limit(loaded):
    processor = LogitsProcessor(Grammar.from_regex(PLAIN_YEAR), loaded[1], max_tokens=-1)
    assert re.fullmatch(PLAIN_YEAR, write(loaded, "In ", processor, max_tokens=-1))


def test_each_call_that_is_shortened_or_cut_off_warns_once(loaded):
    grammar = Grammar.from_json_schema(SCHEMA)
    for limit, category in (8, BudgetWarning), (None, RuntimeWarning):
        processor = LogitsProcessor(grammar, loaded[1], limit)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("default")
            for _ in range(2):
                write(loaded, "A long story: ", processor)
            prompts = [loaded[1].encode("A long story: ")]
            mlx_lm.batch_generate(*loaded, prompts, max_tokens=8, logits_processors=[processor])
        assert [each.category for each in caught if "the output" in str(each.message)] == [category] * 3


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_sentence_that_takes_the_whole_limit_does_not_warn(loaded):
    processor = LogitsProcessor(Grammar.from_regex(PLAIN_YEAR), loaded[1])
    assert re.fullmatch(PLAIN_YEAR, write(loaded, "In ", processor, max_tokens=4))


@pytest.mark.parametrize("pattern", [" [12][0-9]{3}", " (yes|no)", "  ?a", " ?the end"])
def test_a_space_at_the_start_is_not_lost(loaded, pattern):
    processor = LogitsProcessor(Grammar.from_regex(pattern), loaded[1])
    assert re.fullmatch(pattern, write(loaded, "It is", processor, sampler=make_sampler(2.0), max_tokens=12))


def test_a_later_processor_that_undoes_the_mask_is_an_error(loaded):
    processor = LogitsProcessor(Grammar.from_regex(PLAIN_YEAR), loaded[1])
    with pytest.raises(TokenRejected, match="put this processor last"):
        write(loaded, "In ", lambda tokens, logits: mx.arange(49152.0)[None], [processor])


def test_the_documented_code():
    assert re.fullmatch("[12][0-9]{3}", run_documented("MLX", {})["year"])
