"""`Generator.classify`, against plain forward passes."""

import enum
from typing import Literal

import pytest
import tiny
import torch
import transformers

from cfgdecode import ArgumentError, ArgumentTypeError, Generator, VocabularyError

LABELS = ["yes", "no", "a", "ab", "abc", "the cat sat on the mat", "naïve", "1", "12", "</s>"]
PROMPT = "the cat sat"


def plain_shares(model, tokenizer, labels):
    prompt, scores = tokenizer.encode(PROMPT), []
    for label in labels:
        ids = [*tokenizer.encode(label, add_special_tokens=False, split_special_tokens=True), tiny.EOS]
        if model.config.is_encoder_decoder:
            logits = model(torch.tensor([prompt]), decoder_input_ids=torch.tensor([[tiny.PAD, *ids[:-1]]])).logits
        else:
            logits = model(torch.tensor([prompt + ids[:-1]])).logits[:, len(prompt) - 1 :]
        scores.append(logits[0].log_softmax(-1)[range(len(ids)), ids].sum().item())
    return dict(zip(labels, torch.tensor(scores, dtype=torch.float64).softmax(0).tolist(), strict=True))


def sliding(width):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.MistralConfig(vocab_size=width, num_key_value_heads=1, sliding_window=3, **sizes)
    config.eos_token_id = tiny.EOS
    return tiny.with_preferences(transformers.MistralForCausalLM(config))


def recurrent(width):
    config = transformers.MambaConfig(vocab_size=width, hidden_size=16, num_hidden_layers=1, eos_token_id=tiny.EOS)
    return tiny.with_preferences(transformers.MambaForCausalLM(config))


@pytest.mark.parametrize("make", [tiny.llama, lambda width: tiny.gpt2(width, 64), tiny.t5, sliding, recurrent])
def test_the_shares_are_those_of_plain_passes(make, tokenizer):
    model = make(len(tokenizer))
    shares = Generator(model, tokenizer).classify(PROMPT, LABELS)
    assert shares == pytest.approx(plain_shares(model, tokenizer, LABELS), rel=1e-3, abs=0)
    assert list(shares.values()) == sorted(shares.values(), reverse=True)


def test_a_tokenizer_that_puts_a_space_first():
    tokenizer = tiny.byte_fallback()
    model = tiny.llama(len(tokenizer))
    expected = plain_shares(model, tokenizer, ["yes", "no"])
    assert Generator(model, tokenizer).classify(PROMPT, ["yes", "no"]) == pytest.approx(expected, rel=1e-3)


def test_the_keys_are_the_callers_own_values(generate):
    answer = enum.Enum("Answer", {"YES": "yes", "ONE": 1})
    texts = generate.classify(PROMPT, ["yes", "1"])
    assert generate.classify(PROMPT, answer) == pytest.approx(
        {answer.YES: texts["yes"], answer.ONE: texts["1"]}, rel=1e-4
    )
    assert generate.classify(PROMPT, Literal["yes", 1]) == pytest.approx({"yes": texts["yes"], 1: texts["1"]}, rel=1e-4)


@pytest.mark.parametrize(
    ("labels", "error", "problem"),
    [
        ("yes", ArgumentTypeError, "a list of strings"),
        (int, ArgumentTypeError, "a list of strings"),
        (list[str], ArgumentTypeError, "a list of strings"),
        ([["a"]], ArgumentTypeError, "a label must be a str"),
        ([], ArgumentError, "no labels"),
        (["a", ""], ArgumentError, "cannot be empty"),
        (["1", 1], ArgumentError, "written alike"),
        (["a", "a"], ArgumentError, "are equal"),
    ],
)
def test_bad_labels(generate, labels, error, problem):
    with pytest.raises(error, match=problem):
        generate.classify(PROMPT, labels)


def test_a_label_that_cannot_be_spelled_or_does_not_fit(tokenizer):
    poor = tiny.metaspace()
    with pytest.raises(VocabularyError, match="cannot spell the label 'né'"):
        Generator(tiny.llama(len(poor)), poor).classify("a", ["no", "né"])
    with pytest.raises(ArgumentError, match="leaves room for"):
        Generator(tiny.gpt2(len(tokenizer), 8), tokenizer).classify("a", ["a", "z" * 20])
