"""Drafts save forward passes, and never change the text or the logits."""

import gc
import json
import weakref

import pytest
import tiny
from tiny import Passes, torch, transformers

from cfgdecode import Generator, Grammar, OutputCutOff
from cfgdecode.generation.drafts import memory

TOKENIZER = tiny.byte_level()
WIDTH = len(TOKENIZER)
RECORD = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 5},
        "armor": {"enum": ["leather", "plate"]},
        "tags": {"type": "array", "items": {"enum": ["true", "maybe", "naïve"]}, "minItems": 2, "maxItems": 4},
        "alive": {"type": "boolean"},
    },
    "required": ["name", "armor", "tags", "alive"],
}
SHARED = "the cat sat on the mat. yes no maybe, 0 1 12 123 2024 4 5 6 7 8 9 naïve café. " * 2
PROMPTS = [SHARED + "a", SHARED + "yes no maybe, the cat", SHARED + "1 2"]

SIZES = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
SIZES |= {"num_key_value_heads": 2, "head_dim": 8}
LINEAR = {f"linear_{part}_head_dim": 8 for part in ("key", "value")} | {
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
}
EXPERTS = {"num_experts": 2, "num_experts_per_tok": 1, "moe_intermediate_size": 8, "shared_expert_intermediate_size": 8}
LONG_ROPE = {"rope_type": "longrope", "rope_theta": 10.0, "short_factor": [1.0] * 4, "long_factor": [8.0] * 4}
FED_ONE_BY_ONE = "doge", "olmo3", "mamba"
ARCHITECTURES = {
    "llama": SIZES,
    "gpt2": {"n_embd": 16, "n_layer": 1, "n_head": 2},
    "bloom": {"hidden_size": 16, "n_layer": 1, "n_head": 2},
    "mistral": {**SIZES, "sliding_window": 4},
    "gemma3_text": {**SIZES, "sliding_window": 400, "layer_types": ["sliding_attention", "full_attention"]},
    "doge": SIZES,
    "olmo3": {
        **SIZES,
        "layer_types": ["sliding_attention", "full_attention"],
        "rope_parameters": {
            "sliding_attention": {"rope_type": "default", "rope_theta": 10.0},
            "full_attention": {**LONG_ROPE, "original_max_position_embeddings": len(TOKENIZER.encode(PROMPTS[0])) + 3},
        },
    },
    "lfm2": {**SIZES, "layer_types": ["conv", "full_attention"]},
    "qwen3_5_text": {**SIZES, **LINEAR, "layer_types": ["linear_attention", "full_attention"]},
    "mamba2": {
        "hidden_size": 16,
        "num_hidden_layers": 1,
        "num_heads": 4,
        "head_dim": 8,
        "n_groups": 1,
        "state_size": 8,
    },
    "qwen3_next": {**SIZES, **LINEAR, **EXPERTS, "layer_types": ["linear_attention", "full_attention"]},
    "mamba": {"hidden_size": 16, "num_hidden_layers": 1, "state_size": 8},
}


def model_of(kind):
    if kind == "t5":
        return tiny.t5(WIDTH)
    if kind not in transformers.CONFIG_MAPPING:
        pytest.skip(f"this transformers has no {kind}")
    ids = {"pad_token_id": tiny.PAD, "eos_token_id": tiny.EOS, "bos_token_id": tiny.BOS}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, vocab_size=WIDTH, **ARCHITECTURES[kind], **ids)
    return tiny.with_preferences(transformers.AutoModelForCausalLM.from_config(config))


class Recorder(transformers.LogitsProcessor):
    def __init__(self):
        self.ids, self.scores = [], []

    def __call__(self, input_ids, scores):
        self.ids.append(input_ids.tolist())
        self.scores.append(scores.clone())
        return scores


def recorded(generate, prompts, grammar, **keywords):
    recorder = Recorder()
    with Passes(generate.model) as passes:
        texts = generate.batch(prompts, grammar, logits_processor=[recorder], **keywords)
    return texts, recorder, passes.count


@pytest.mark.parametrize("kind", [*ARCHITECTURES, "t5"])
@pytest.mark.parametrize("prompts", [PROMPTS[:1], PROMPTS, PROMPTS[:1] * 2], ids=["one", "padded", "alike"])
def test_the_logits_are_those_of_a_run_without_drafts(kind, prompts):
    generate, grammar = Generator(model_of(kind), TOKENIZER), Grammar.from_json_schema(RECORD, whitespace="compact")
    for keywords in {}, {"do_sample": True, "seed": 1}, {"do_sample": True, "seed": 2, "canonical": False}:
        plain, wanted, most = recorded(generate, prompts, grammar, draft=False, **keywords)
        texts, seen, passes = recorded(generate, prompts, grammar, **keywords)
        assert texts == plain == generate.batch(prompts, grammar, **keywords)
        assert seen.ids == wanted.ids
        for ids, ours, theirs in zip(seen.ids, seen.scores, wanted.scores, strict=True):
            going = [tiny.EOS not in row[1:] for row in ids]
            torch.testing.assert_close(ours[going], theirs[going], atol=2e-3, rtol=2e-3)
        if len(prompts) == 1 and not keywords and (kind == "llama" or hasattr(transformers.Cache, "is_croppable")):
            assert passes == most if kind in FED_ONE_BY_ONE else passes < 0.6 * most


@pytest.fixture
def generate():
    return Generator(model_of("llama"), TOKENIZER)


def test_a_seed_gives_one_text_whatever_was_drafted_before(generate):
    grammar, keywords = Grammar.from_json_schema(RECORD), {"do_sample": True, "temperature": 3.0, "top_p": 0.9}
    texts = [generate("a", grammar, seed=seed, **keywords) for seed in range(4)]
    assert len(set(texts)) == 4
    assert [generate("a", grammar, seed=seed, **keywords) for seed in range(4)] == texts
    assert ["".join(generate.stream("a", grammar, seed=seed, **keywords)) for seed in range(4)] == texts
    assert [generate("a", grammar, seed=seed, draft=False, **keywords) for seed in range(4)] == texts


def test_a_text_that_is_all_forced_takes_one_pass(generate):
    with Passes(generate.model) as passes:
        assert generate("a", Grammar.literal(SHARED)) == SHARED
    assert passes.count == 1


@pytest.mark.parametrize("indent", [None, 2, "\t"])
def test_the_layout_and_the_next_key_are_guessed(generate, indent):
    item = {"type": "object", "properties": {name: {"type": "integer"} for name in ("cat", "mat", "age", "tags")}}
    grammar = Grammar.from_json_schema({"type": "array", "items": item})
    text = json.dumps([{"cat": each, "age": 2, "tags": 3} for each in range(6)], indent=indent)
    with Passes(generate.model) as passes:
        assert generate("a", grammar, **tiny.wanting(TOKENIZER, text)) == text
    assert passes.count < 0.25 * len(TOKENIZER.encode(text))


def test_stopping_criteria_see_each_token(generate):
    grammar = Grammar.literal("the cat sat on the mat")
    for draft in True, False:
        with pytest.raises(OutputCutOff) as stopped:
            generate("a", grammar, stop_strings=["sat"], draft=draft)
        assert stopped.value.text == "the cat sat"
        with pytest.raises(OutputCutOff) as stopped:
            generate("a", grammar, stopping_criteria=[lambda ids, _: torch.tensor([ids.shape[1] > 3])], draft=draft)
        assert stopped.value.text == TOKENIZER.decode(TOKENIZER.encode("the cat sat")[:3])


def test_a_cache_that_cannot_be_rewound_is_fed_forced_tokens_only(monkeypatch):
    generate, grammar = Generator(model_of("mistral"), TOKENIZER), Grammar.from_json_schema(RECORD)
    plain, _, most = recorded(generate, ["a"], grammar, draft=False)
    monkeypatch.setattr(transformers.Cache, "is_croppable", False, raising=False)
    monkeypatch.delattr(transformers.Cache, "crop")
    texts, _, passes = recorded(generate, ["a"], grammar)
    assert texts == plain
    assert passes < most or not hasattr(transformers.Cache, "activate_past_recording")


@pytest.mark.parametrize(
    "keywords",
    [
        {"num_beams": 2},
        {"cache_implementation": "static"},
        {"use_cache": False},
        {"prefill_chunk_size": 2, "cache_implementation": "dynamic"},  # transformers 5.0 needs the cache named.
    ],
)
def test_other_ways_of_decoding_go_on_as_they_are(generate, keywords):
    grammar = Grammar.from_json_schema(RECORD)
    assert generate("a b c", grammar, **keywords) == generate("a b c", grammar, draft=False, **keywords)


@pytest.mark.parametrize("grammar", [None, Grammar.from_regex("[ab]{3}")])
def test_what_prompts_begin_with_is_computed_once(generate, grammar):
    fed = []
    hook = generate.model.get_input_embeddings().register_forward_pre_hook(lambda _, ids: fed.append(ids[0].numel()))
    plain = generate.batch(PROMPTS, grammar, max_new_tokens=5, draft=False)
    most, fed[:] = sum(fed), []
    assert generate.batch(PROMPTS, grammar, max_new_tokens=5) == plain
    hook.remove()
    assert sum(fed) < 0.6 * most


def test_what_is_remembered_is_bounded_and_goes_with_the_grammar(generate, monkeypatch):
    monkeypatch.setattr(memory, "MAX_TEXT_BYTES", 100)
    grammar = Grammar.from_json_schema(RECORD)
    for seed in range(4):
        generate("a", grammar, do_sample=True, seed=seed)
    remembered = weakref.ref(memory.memory_of(grammar))
    assert len(remembered().outputs) == 100
    del grammar
    gc.collect()
    assert remembered() is None
