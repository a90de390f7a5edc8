"""The real llama-cpp-python, with the real model."""

import json
import re
from pathlib import Path

import llama_cpp
import numpy as np
import outlines
import pytest
from cases import MODEL, POLICY_PROMPT, check_policy, run_documented, run_example
from environments import HOME
from gguf_model import convert
from huggingface_hub import hf_hub_download
from llama_cpp.llama_speculative import LlamaPromptLookupDecoding
from llama_cpp.llama_tokenizer import LlamaHFTokenizer

from cfgdecode import ArgumentError, BudgetTooSmall, BudgetWarning, Grammar, LimitExceeded, Vocabulary, set_limits
from cfgdecode.hosts.llama_cpp import LogitsProcessor
from cfgdecode.hosts.outlines import LogitsProcessor as OutlinesProcessor
from cfgdecode.vocabulary import tokens_of
from cfgdecode.vocabulary.tokenizers import _byte_level

# The host reports an exception in a processor this way, and goes on.
pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")

YEAR = Grammar.from_regex("[12][0-9]{3}")
YEAR_PROMPT = "The French Revolution began in the year "
SENTENCE = r"[A-Za-z ,]+\."


@pytest.fixture(scope="module")
def path():
    target = HOME / "smollm2.gguf"
    if not target.exists():
        convert(MODEL, target)
    return str(target)


def load(path, **options):
    return llama_cpp.Llama(path, **{"n_ctx": 256, "n_threads": 1, "n_threads_batch": 1, "verbose": False, **options})


@pytest.fixture(scope="module")
def llama(path):
    return load(path)


def complete(llama, prompt, processor, **options):
    return llama(prompt, **{"temperature": 0, "logits_processor": [processor], **options})["choices"][0]


def test_tokens_have_the_tokenizers_bytes_unless_the_host_loses_them(llama):
    pieces = json.loads(Path(hf_hub_download(MODEL, "tokenizer.json")).read_text("utf-8"))
    special = {each["id"] for each in pieces["added_tokens"]}
    vocabulary = Vocabulary.from_llama_cpp(llama)
    for piece, each in pieces["model"]["vocab"].items():
        wanted = None if each in special else _byte_level(piece)
        assert tokens_of(vocabulary).texts[each] == wanted or (len(wanted) > 32 and llama.detokenize([each]) == b"")
    assert llama.token_eos() in vocabulary.eos_token_ids
    assert vocabulary is Vocabulary.from_llama_cpp(llama)


@pytest.mark.filterwarnings("ignore::cfgdecode.BudgetWarning")
@pytest.mark.parametrize("temperature", [0, 1.5])
def test_it_writes_a_policy(llama, temperature):
    with LogitsProcessor(Grammar.builtin("policy"), llama, max_tokens=60) as processor:
        reply = llama.create_chat_completion(
            [{"role": "user", "content": POLICY_PROMPT}],
            max_tokens=60,
            temperature=temperature,
            seed=1,
            logits_processor=[processor],
        )["choices"][0]
    check_policy(reply["message"]["content"])
    assert reply["finish_reason"] == "stop"


def test_a_stream_of_characters_that_span_tokens(llama):
    with LogitsProcessor(Grammar.from_regex("[龍-龥]{2}🦀"), llama) as processor:
        chunks = llama("Write:", max_tokens=20, stream=True, seed=1, logits_processor=[processor])
        text = "".join(chunk["choices"][0]["text"] for chunk in chunks)
    assert re.fullmatch("[龍-龥]{2}🦀", text)


def test_a_special_token_by_name(llama):
    grammar = Grammar.sequence(Grammar.literal("a"), Grammar.token("<file_sep>"), Grammar.literal("b"))
    with LogitsProcessor(grammar, llama) as processor:
        tokens = llama.generate(llama.tokenize(b"Write:"), logits_processor=[processor])
        assert llama.detokenize([next(tokens) for _ in range(3)], special=True) == b"a<file_sep>b"


def test_a_tight_budget_ends_valid(llama):
    with pytest.warns(BudgetWarning), LogitsProcessor(Grammar.from_regex(SENTENCE), llama, max_tokens=4) as processor:
        reply = complete(llama, "Once upon a", processor, max_tokens=4)
    assert re.fullmatch(SENTENCE, reply["text"]) and reply["finish_reason"] == "stop"
    with pytest.raises(BudgetTooSmall):
        LogitsProcessor(YEAR, llama, max_tokens=2)


def test_the_context_is_a_budget_too(llama):
    prompt = llama.tokenize(b"one, two, " * 100)[: llama.n_ctx() - 5]
    with pytest.warns(BudgetWarning), LogitsProcessor(Grammar.from_regex(SENTENCE), llama, max_tokens=99) as processor:
        reply = complete(llama, prompt, processor, max_tokens=99)
    assert re.fullmatch(SENTENCE, reply["text"]) and reply["finish_reason"] == "stop"


def test_reuse_with_a_prompt_that_looks_like_the_next_step(llama):
    with LogitsProcessor(YEAR, llama) as processor:
        first = complete(llama, YEAR_PROMPT, processor)["text"]
        second = complete(llama, f"{YEAR_PROMPT}{first}7", processor)["text"]
    assert first == "1789" and re.fullmatch("[12][0-9]{3}", second)


def test_a_lone_processor_constrains_too(llama):
    with LogitsProcessor(YEAR, llama) as processor:
        assert complete(llama, YEAR_PROMPT, processor, logits_processor=processor)["text"] == "1789"


@pytest.mark.parametrize("through_outlines", [False, True])
def test_a_failure_ends_the_text_and_is_raised(llama, through_outlines):
    model, grammar, texts = outlines.from_llamacpp(llama), Grammar.from_regex(f"[a-q ]{{{50 + through_outlines}}}"), []
    processor = OutlinesProcessor(grammar, model) if through_outlines else LogitsProcessor(grammar, llama)
    before = set_limits(work_per_step=1)
    try:
        with pytest.raises(LimitExceeded, match="work_per_step"), processor:
            texts.append(complete(llama, "Once upon a", processor)["text"])
    finally:
        set_limits(**before._asdict())
    assert re.fullmatch("[a-q ]{0,49}", texts[0])


@pytest.mark.parametrize("stream", [False, True])
def test_outside_a_block_the_completion_raises_the_failure(llama, stream):
    processor = LogitsProcessor(Grammar.from_regex(f"[a-q ]{{{60 + stream}}}"), llama)
    before = set_limits(work_per_step=1)
    try:
        with pytest.raises(LimitExceeded, match="work_per_step"):
            list(llama("Once upon a", logits_processor=[processor], stream=stream))
    finally:
        set_limits(**before._asdict())
    assert complete(llama, YEAR_PROMPT, LogitsProcessor(YEAR, llama))["text"] == "1789"


def test_outside_a_block_a_shortened_completion_warns(llama):
    with pytest.warns(BudgetWarning, match="made-up"):
        complete(llama, "Once upon a", LogitsProcessor(Grammar.from_regex(SENTENCE), llama, max_tokens=4), max_tokens=4)


@pytest.mark.parametrize("max_tokens", [None, 0, -1])
def test_no_limit(llama, max_tokens):
    with LogitsProcessor(YEAR, llama, max_tokens=max_tokens) as processor:
        assert complete(llama, YEAR_PROMPT, processor, max_tokens=max_tokens)["text"] == "1789"


def test_logit_bias_makes_the_host_drop_the_processor_and_that_is_raised(llama):
    try:
        with LogitsProcessor(YEAR, llama) as processor:
            text = complete(llama, "Hello", processor, max_tokens=5, logit_bias={100: 0.1})["text"]
    except ArgumentError as error:
        assert "logit_bias" in str(error)
    else:  # A release that has mended it.
        assert re.fullmatch("[12][0-9]{3}", text)


def test_the_grammar_wins_over_an_earlier_ban(llama):
    with LogitsProcessor(YEAR, llama) as processor:
        both = [lambda ids, scores: np.full(len(scores), -np.inf), processor]
        assert re.fullmatch("[12][0-9]{3}", complete(llama, YEAR_PROMPT, processor, logits_processor=both)["text"])


def test_a_draft_model_is_refused(path):
    with pytest.raises(ArgumentError, match="draft_model"):
        LogitsProcessor(YEAR, load(path, n_ctx=32, draft_model=LlamaPromptLookupDecoding()))


@pytest.mark.filterwarnings("ignore::cfgdecode.BudgetWarning")
def test_through_outlines(llama):
    model = outlines.from_llamacpp(llama)
    with OutlinesProcessor(Grammar.builtin("policy"), model, max_tokens=40) as processor:
        generate = outlines.Generator(model, processor=processor)
        check_policy(generate(POLICY_PROMPT, max_tokens=40, seed=1))
        check_policy("".join(generate.stream(POLICY_PROMPT, max_tokens=40, seed=2)))


@pytest.mark.filterwarnings("ignore::cfgdecode.BudgetWarning")
def test_the_documented_code(path):
    check_policy(run_documented("llama.cpp", {'"model.gguf"': repr(path)})["policy"])


def test_the_example(path):
    check_policy(run_example("llama_cpp_policy.py", path).removesuffix("\n"))


@pytest.mark.parametrize("name", [MODEL, "FacebookAI/xlm-roberta-base"])
def test_a_tokenizer_from_transformers(path, name):
    """With the second, which is SentencePiece's, the model writes nonsense. But that must be valid too."""
    llama = load(path, tokenizer=LlamaHFTokenizer.from_pretrained(name))
    pattern, prompt = r"(name|age) is [a-z]{3,9}( [a-zé]{2,5}){2}\.", llama.tokenize(b"the name", special=False)
    prompt = [each for each in prompt if each < llama.n_vocab()]
    for seed in range(20):
        with LogitsProcessor(Grammar.from_regex(pattern), llama, max_tokens=40) as processor:
            text = complete(llama, prompt, processor, max_tokens=40, temperature=1.5, seed=seed)["text"]
        assert re.fullmatch(pattern, text)
