"""Masks and texts on CUDA are those of the CPU. `make test-gpu` runs this, with no network and no model file.

Without a GPU, the code for a device runs on the CPU, so that these tests stay in working order.
"""

import copy
import warnings

import models
import numpy as np
import pytest

from cfgdecode import Generator, Grammar, Matcher, Vocabulary

torch = pytest.importorskip("torch")

from cfgdecode.hosts import torch_masks  # noqa: E402
from cfgdecode.hosts.transformers import LogitsProcessor  # noqa: E402
from cfgdecode.runtimes.transformers import backend  # noqa: E402

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
RECORD = Grammar.from_regex(r'\{"name": "[p-y]{2,9}", "the cat": \[(true|false)(, (true|false)){3,6}\]\}')
PROMPTS = ["the cat " * 20 + "a", "the cat " * 20 + "b", "no", "yes " * 60]


@pytest.fixture(scope="module", params=models.KINDS)
def on_cpu(request, tmp_path_factory):
    path = models.save("transformers", request.param, tmp_path_factory.mktemp("model"))
    return Generator.from_pretrained(path, device="cpu", dtype="float32")


@pytest.fixture
def to_device(monkeypatch):
    def moved(generate, dtype=torch.float32):
        monkeypatch.setattr(backend, "is_on_host", lambda logits: False)
        return Generator(copy.deepcopy(generate.model).to(DEVICE, dtype), generate.tokenizer)

    return moved


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("padding", [0, 45])
def test_masks(dtype, padding):
    vocabulary, rng = Vocabulary.from_transformers(models.tokenizer()), np.random.default_rng(0)
    matcher, width = Matcher(RECORD, vocabulary), len(vocabulary) + padding
    bitmask = np.zeros((1, -(-width // 32)), np.int32)
    while not matcher.can_end:
        allowed, scores = matcher.allowed_tokens(), torch.from_numpy(rng.normal(size=(1, width))).to(dtype)
        expected = torch.full_like(scores, -torch.inf)
        expected[:, allowed] = scores[:, allowed]
        matcher.fill_bitmask(bitmask, 0)
        assert torch.equal(torch_masks.mask_on_device(scores.to(DEVICE), bitmask).cpu(), expected)
        torch_masks.ban_in_place(scores := scores.to(DEVICE), torch.from_numpy(bitmask).to(DEVICE))
        assert torch.equal(scores.cpu(), expected)
        matcher.accept_token(int(rng.choice(allowed)))


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"draft": False},
        {"do_sample": True, "seed": 0, "temperature": 2.0, "top_k": 5, "repetition_penalty": 1.3},
        {"no_repeat_ngram_size": 3},
        {"num_beams": 2},
    ],
    ids=str,
)
def test_texts(on_cpu, to_device, keywords):
    def texts(generate):
        return [generate(each, RECORD, **keywords) for each in PROMPTS], generate.batch(PROMPTS, RECORD, **keywords)

    expected = texts(on_cpu)
    assert texts(to_device(on_cpu)) == expected


def test_a_stream_labels_an_explanation_and_the_logits_processor(on_cpu, to_device):
    def outcomes(generate):
        ids, processor = torch.arange(40, 60)[None], LogitsProcessor(RECORD, generate.tokenizer)
        theirs = generate.model.generate(ids.to(generate.model.device), logits_processor=[processor], max_new_tokens=99)
        shares = [step.probability for step in generate.explain("a", RECORD).steps]
        shares += generate.classify(PROMPTS[0], ["yes", "no", "the cat", "the cat sat"]).values()
        return "".join(generate.stream("a", RECORD)), theirs.tolist(), shares

    *expected, shares = outcomes(on_cpu)
    assert outcomes(to_device(on_cpu)) == (*expected, pytest.approx(shares, rel=0.02))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_precision_writes_sentences(on_cpu, to_device, dtype):
    generate = to_device(on_cpu, dtype)
    assert all(map(RECORD.matches, [generate("a", RECORD), *generate.batch(PROMPTS, RECORD)]))


@pytest.mark.skipif(DEVICE == "cpu", reason="only CUDA tells when it is waited for")
@pytest.mark.parametrize("on_cpu", ["attention"], indirect=True)
def test_a_greedy_pass_waits_for_the_gpu_once(on_cpu, to_device):
    stream = to_device(on_cpu).stream("a", Grammar.from_regex("[0-9]{21}"), draft=False)
    next(stream)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            stream.result()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    waits = [f"{each.filename}:{each.lineno}" for each in caught if "synchronizing CUDA operation" in str(each.message)]
    assert len(waits) == 20, set(waits)
