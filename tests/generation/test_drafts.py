"""Drafts save forward passes, and never change the text or the logits."""

import gc
import json
import weakref

import pytest
import tiny
from tiny import Passes, torch, transformers
from versions import skip_before

from cfgdecode import Generator, Grammar, OutputCutOff
from cfgdecode.decoding.drafts import history, memory
from cfgdecode.decoding.escapes import Escaper
from cfgdecode.hosts.transformers import LogitsProcessor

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
    "gemma4_text": {
        **SIZES,
        **{"num_hidden_layers": 4, "num_kv_shared_layers": 2, "global_head_dim": 8, "hidden_size_per_layer_input": 0},
        **{"sliding_window": 4, "layer_types": ["sliding_attention", "full_attention"] * 2},
    },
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


def model_of(kind, attention=None):
    if kind == "t5":
        return tiny.t5(WIDTH)
    if kind not in transformers.CONFIG_MAPPING:
        pytest.skip(f"this transformers has no {kind}")
    if kind == "olmo3":
        skip_before("transformers", "5.27", "long RoPE for one kind of layer may crash in any forward pass")
    ids = {"pad_token_id": tiny.PAD, "eos_token_id": tiny.EOS, "bos_token_id": tiny.BOS}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, vocab_size=WIDTH, **ARCHITECTURES[kind], **ids)
    return tiny.with_preferences(transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention))


class Recorder(transformers.LogitsProcessor):
    def __init__(self):
        self.ids, self.scores = [], []

    def __call__(self, input_ids, scores):
        self.ids.append(input_ids.tolist())
        self.scores.append(scores.clone())
        return scores


def recorded(generate, prompt, grammar, **keywords):
    recorder = Recorder()
    with Passes(generate.model) as passes:
        text = generate(prompt, grammar, logits_processor=[recorder], **keywords)
    return text, recorder, passes.count


@pytest.mark.parametrize("kind", [*ARCHITECTURES, "t5"])
def test_the_logits_are_those_of_transformers_own_loop(kind, monkeypatch):
    monkeypatch.setattr(Escaper, "rewrite", lambda *_: None)  # A logits processor writes no escapes for the model.
    generate, grammar = Generator(model_of(kind), TOKENIZER), Grammar.from_json_schema(RECORD, whitespace="compact")
    for prompt, canonical in zip(PROMPTS, [True, True, False], strict=True):  # The later ones find a cache.
        processor, wanted = LogitsProcessor(grammar, TOKENIZER, canonical=canonical), Recorder()
        ids = torch.tensor([TOKENIZER.encode(prompt)])
        generate.model.generate(ids, logits_processor=[wanted, processor], max_new_tokens=200)
        text, seen, passes = recorded(generate, prompt, grammar, canonical=canonical)
        if kind == "olmo3":  # Past the length, we compute the earlier tokens again, as transformers does only for Phi.
            wanted.scores = [generate.model(torch.tensor(each)).logits[:, -1].detach() for each in seen.ids]
        else:
            assert seen.ids == wanted.ids
        torch.testing.assert_close(seen.scores, wanted.scores, atol=2e-3, rtol=2e-3)
        assert text == generate(prompt, grammar, canonical=canonical)
        is_fed = kind == "llama" or hasattr(transformers.Cache, "get_recurrent_states_to_keep")
        if canonical and kind not in FED_ONE_BY_ONE and is_fed:
            assert passes < 0.6 * len(seen.ids)


@pytest.mark.parametrize("kind", [*ARCHITECTURES, "t5"])
@pytest.mark.parametrize("attention", ["eager", None])
def test_a_batch_writes_what_single_calls_do(kind, attention):
    if kind == "doge" and attention is None:
        skip_before("transformers", "5.27", "Doge may have a causal mask only in a padded batch")
    model, grammar = model_of(kind, attention), Grammar.from_json_schema(RECORD)
    alone = [Generator(model, TOKENIZER)(each, grammar, draft=False) for each in [*PROMPTS, "a"]]
    assert Generator(model, TOKENIZER).batch([*PROMPTS, "a"], grammar, batch_size=3) == alone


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


def test_a_text_that_is_all_forced_takes_no_pass(generate):
    with Passes(generate.model) as passes:
        assert generate("a", Grammar.literal(SHARED)) == SHARED
    assert passes.count == 0


@pytest.mark.parametrize("indent", [None, 2, "\t"])
def test_the_layout_and_the_next_key_are_guessed(generate, indent):
    item = {"type": "object", "properties": {name: {"type": "integer"} for name in ("cat", "mat", "age", "tags")}}
    grammar = Grammar.from_json_schema({"type": "array", "items": item})
    text = json.dumps([{"cat": each, "age": 2, "tags": 3} for each in range(6)], indent=indent)
    with Passes(generate.model) as passes:
        assert generate("a", grammar, **tiny.wanting(TOKENIZER, text)) == text
    assert passes.count < 0.25 * len(TOKENIZER.encode(text))


def passes_for(generate, prompt, grammar, value):
    result = generate.run(prompt, grammar, describe=False, **tiny.wanting(TOKENIZER, json.dumps(value)))
    assert json.loads(result.text) == value
    return result.passes


def test_what_stood_at_a_key_is_learned_from_outputs_and_from_examples(generate):
    optional = {"type": "object", "properties": {name: {"enum": ["x", "y", "z"]} for name in "pqrstu"}}
    grammar, value = Grammar.from_json_schema(optional), {"u": "z", "q": "y", "s": "z"}
    first, *_, last = [passes_for(generate, "a", grammar, value) for _ in range(4)]
    generate.clear_cache()
    assert first > 4 and last == 1 and passes_for(generate, f"{json.dumps(value)} " * 3, grammar, value) <= 2


def test_a_string_that_quotes_the_prompt_is_guessed(generate):
    grammar, value = Grammar.from_json_schema({"type": "array", "items": {"type": "string"}}), ["Quillon Vexworth"]
    assert 2 * passes_for(generate, "Ask Quillon Vexworth.", grammar, value) < passes_for(
        Generator(generate.model, TOKENIZER), "Ask somebody.", grammar, value
    )


def test_stopping_criteria_see_each_token(generate):
    grammar = Grammar.literal("the cat sat on the mat")
    for draft in True, False:
        with pytest.raises(OutputCutOff) as stopped:
            generate("a", grammar, stop_strings=["sat"], draft=draft)
        assert stopped.value.text == "the cat sat"
        with pytest.raises(OutputCutOff) as stopped:
            generate("a", grammar, stopping_criteria=[lambda ids, _: torch.tensor([ids.shape[1] > 3])], draft=draft)
        assert stopped.value.text == TOKENIZER.decode(TOKENIZER.encode("the cat sat")[:3])


@pytest.mark.parametrize(
    "keywords",
    [
        {"num_beams": 2},
        {"cache_implementation": "static"},
        {"use_cache": False},
        {"do_sample": True, "typical_p": 0.5, "seed": 1},
        {"prefill_chunk_size": 2},
    ],
)
def test_other_ways_of_decoding_go_on_as_they_are(generate, keywords):
    grammar = Grammar.from_json_schema(RECORD)
    assert generate("a b c", grammar, **keywords) == generate("a b c", grammar, draft=False, **keywords)


def test_what_is_remembered_is_bounded_and_goes_with_the_grammar(generate, monkeypatch):
    monkeypatch.setattr(memory, "MAX_TEXT_BYTES", 100)
    monkeypatch.setattr(history, "MAX_PLACES", 20)
    grammar = Grammar.from_json_schema(RECORD)
    for seed in range(4):
        generate("a", grammar, do_sample=True, seed=seed)
    remembered = weakref.ref(generate._memories[grammar])
    assert len(remembered().outputs) == 100 and 0 < len(remembered().history._next) <= 20
    del grammar
    gc.collect()
    assert remembered() is None
