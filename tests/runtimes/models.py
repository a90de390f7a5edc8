"""Tiny random models for each runtime, made with no download, and a plain pass of each by the runtime's own means."""

import importlib.util
import itertools
import string

import numpy as np

PACKAGES = {"transformers": "torch", "llama.cpp": "llama_cpp", "mlx": "mlx_lm"}
INSTALLED = [name for name, package in PACKAGES.items() if importlib.util.find_spec(package)]
KINDS = "attention", "sliding", "recurrent"
CONTEXT, WINDOW, SIZE = 1024, 8, 32

TEMPLATE = (
    "{% for tool in tools or [] %}{{ tool | tojson }}{% endfor %}"
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{{ opening }}{% endif %}"
)
SPECIAL = ["<|start|>", "<|end|>", "<think>", "</think>"]
STOP = 1


def _characters_of_bytes():
    """How byte-level tokenizers write each byte: as itself if it can be printed, and else from U+0100 on."""
    others = itertools.count(256)
    return [chr(x) if chr(x).isprintable() and x != 32 else chr(next(others)) for x in range(256)]


LONG_WORD = string.ascii_uppercase + string.ascii_uppercase[::-2]  # A Llama's own text of a token is cut at 32 bytes.
_WORDS = ["true", "false", "name", "the", "cat", "yes", "no", "ab", '":', '",', '{"', LONG_WORD]
MERGES = list(dict.fromkeys((word[:end], word[end]) for word in _WORDS for end in range(1, len(word))))
TOKENS = [*SPECIAL, *_characters_of_bytes(), *map("".join, MERGES)]


def tokenizer():
    import tokenizers
    import transformers

    backend = tokenizers.Tokenizer(tokenizers.models.BPE({each: x for x, each in enumerate(TOKENS)}, MERGES))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    backend.add_special_tokens(SPECIAL)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<|end|>", chat_template=TEMPLATE)


def save(runtime, kind, folder):
    """Returns the path that `Generator.from_pretrained` takes."""
    if runtime == "llama.cpp":
        return _save_gguf(kind, folder / "model.gguf")
    sizes = {"hidden_size": SIZE, "num_hidden_layers": 2, "vocab_size": len(TOKENS), "eos_token_id": STOP}
    sizes |= {"intermediate_size": SIZE, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8}
    sizes |= {"max_position_embeddings": CONTEXT, "bos_token_id": 0, "pad_token_id": 0}
    (_save_mlx if runtime == "mlx" else _save_transformers)(kind, sizes, folder)
    tokenizer().save_pretrained(folder)
    return folder


def _save_transformers(kind, sizes, folder):
    import torch
    import transformers

    name, settings = {
        "attention": ("llama", {}),
        "sliding": ("qwen2", {"use_sliding_window": True, "sliding_window": WINDOW, "max_window_layers": 1}),
        "recurrent": ("lfm2", {"layer_types": ["conv", "full_attention"]}),
    }[kind]
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(name, **sizes, **settings))
    for weights in [each for each in model.parameters() if each.ndim > 1]:
        weights.data.normal_(std=0.3)
    model.save_pretrained(folder)


def _save_mlx(kind, sizes, folder):
    import json

    import mlx.core as mx
    from mlx.utils import tree_flatten

    convolution = {"conv_bias": False, "conv_L_cache": 3, "block_dim": SIZE, "block_ff_dim": SIZE, "norm_eps": 1e-5}
    convolution |= {"block_multiple_of": 8, "block_ffn_dim_multiplier": 1.0, "block_auto_adjust_ff_dim": False}
    config = sizes | {"rms_norm_eps": 1e-5, "rope_theta": 1e4, "model_type": "llama"}
    config |= {
        "attention": {},
        "sliding": {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": WINDOW},
        "recurrent": {"model_type": "lfm2", "layer_types": ["conv", "full_attention"], **convolution},
    }[kind]
    module = importlib.import_module(f"mlx_lm.models.{config['model_type']}")
    mx.random.seed(0)
    weights = tree_flatten(module.Model(module.ModelArgs.from_dict(config)).parameters())
    weights = {name: 0.3 * mx.random.normal(each.shape) if each.ndim > 1 else each for name, each in weights}
    mx.save_safetensors(str(folder / "model.safetensors"), weights)
    (folder / "config.json").write_text(json.dumps(config))


def save_sentencepiece_gguf(path):
    def add_tokenizer(writer):
        tokens = ["<unk>", "<s>", "</s>", *[f"<0x{byte:02X}>" for byte in range(256)], "▁", "a", "b", "▁a", "▁b"]
        tokens += [f"x{number}" for number in range(len(TOKENS) - len(tokens))]
        writer.add_tokenizer_model("llama")
        writer.add_token_list(tokens)
        writer.add_token_scores([0.0] * len(tokens))
        writer.add_token_types([2, 3, 3] + [6] * 256 + [1] * (len(tokens) - 259))  # Unknown, control, byte, normal.
        writer.add_bos_token_id(1)
        writer.add_eos_token_id(2)

    return _save_gguf("attention", path, add_tokenizer)


def _add_byte_level_tokenizer(writer):
    import gguf

    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(TOKENS)
    writer.add_token_types([gguf.TokenType.CONTROL if x in SPECIAL else gguf.TokenType.NORMAL for x in TOKENS])
    writer.add_token_merges([" ".join(each) for each in MERGES])
    writer.add_bos_token_id(0)
    writer.add_eos_token_id(STOP)
    writer.add_add_bos_token(False)
    writer.add_chat_template(TEMPLATE)


def _save_gguf(kind, path, add_tokenizer=_add_byte_level_tokenizer):
    import gguf

    architecture = {"attention": "llama", "sliding": "gemma3", "recurrent": "mamba"}[kind]
    writer, rng = gguf.GGUFWriter(path, architecture), np.random.default_rng(0)
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(SIZE)
    layers = 6 if kind == "sliding" else 2  # Every sixth layer of Gemma 3 sees all tokens.
    writer.add_block_count(layers)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_feed_forward_length(SIZE * (kind != "recurrent"))
    writer.add_head_count(4 * (kind != "recurrent"))
    shapes = {"attn_norm": [SIZE]}
    if kind == "recurrent":
        writer.add_ssm_conv_kernel(4)
        writer.add_ssm_inner_size(2 * SIZE)
        writer.add_ssm_state_size(16)
        writer.add_ssm_time_step_rank(4)
        shapes |= {"ssm_in": [4 * SIZE, SIZE], "ssm_conv1d": [2 * SIZE, 4], "ssm_conv1d.bias": [2 * SIZE]}
        shapes |= {"ssm_x": [36, 2 * SIZE], "ssm_dt": [2 * SIZE, 4], "ssm_dt.bias": [2 * SIZE]}
        shapes |= {"ssm_a": [2 * SIZE, 16], "ssm_d": [2 * SIZE], "ssm_out": [SIZE, 2 * SIZE]}
    else:
        square = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]
        shapes |= {"ffn_norm": [SIZE], **dict.fromkeys(square, (SIZE, SIZE))}
    if kind == "sliding":
        writer.add_sliding_window(WINDOW)
        shapes |= {"attn_q_norm": [8], "attn_k_norm": [8], "post_attention_norm": [SIZE], "post_ffw_norm": [SIZE]}
    shapes = {f"blk.{layer}.{name}": shape for layer in range(layers) for name, shape in shapes.items()}
    shapes |= {"output_norm": [SIZE], **dict.fromkeys(["token_embd", "output"], (len(TOKENS), SIZE))}
    for name, shape in shapes.items():
        weights = rng.normal(0, 0.3, shape) if len(shape) > 1 else np.ones(shape)
        weights = -abs(weights) if name.endswith("ssm_a") else weights
        writer.add_tensor(
            name + ".weight" * (not name.endswith((".bias", "ssm_a", "ssm_d"))), weights.astype(np.float32)
        )
    add_tokenizer(writer)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def plain_logits(model, ids):
    """After each of the ids, from one pass with no cache of ours."""
    if hasattr(model, "model_path"):
        import llama_cpp

        with_all_logits = llama_cpp.Llama(
            model.model_path, n_ctx=CONTEXT, logits_all=True, n_threads_batch=1, verbose=False
        )
        with_all_logits.eval(ids)
        return with_all_logits.scores[: len(ids)].copy()
    if hasattr(model, "generate"):
        import torch

        return model(torch.tensor([ids], device=model.device), use_cache=False).logits[0].detach().float().cpu().numpy()
    import mlx.core as mx

    return np.array(model(mx.array([ids]))[0])
