"""Checks which of transformers' architectures our decoding loop drives rightly. Run it after a release of transformers.

Each architecture is made tiny, with random weights. The logits of our passes, with a kept cache, wrong drafts and rows
that share a pass, are then compared with those of one plain pass. The exit status is 1 if any differ. Such a
`model_type` belongs in `_FED_WRONG`, in cfgdecode/runtimes/transformers/model.py. One that is left to transformers' own
loop, and is right under --all, may be added to `_FED_RIGHT`.
"""

from __future__ import annotations

import argparse
import sys
import warnings
from collections import defaultdict
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto

from cfgdecode.runtimes.sessions import Feed, Row, Session
from cfgdecode.runtimes.transformers.model import Model
from cfgdecode.runtimes.transformers.paged import PagedSession
from cfgdecode.runtimes.transformers.sessions import RecurrentSession

# Configurations have many names for one size.
NAMES_BY_VALUE = {
    0: "pad_token_id",
    1: "bos_token_id n_group topk_group depth",
    2: "eos_token_id num_experts_per_tok moe_topk moe_k num_kv_shared_layers",
    4: """num_attention_heads n_head n_heads decoder_attention_heads encoder_attention_heads num_heads
        num_key_value_heads num_experts num_local_experts n_routed_experts moe_num_experts""",
    6: "num_hidden_layers n_layer n_layers num_layers decoder_layers encoder_layers attention_chunk_size index_topk",
    8: "rotary_dim hidden_size_per_layer_input",
    16: """head_dim global_head_dim moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size
        intermediate_size_mlp kv_lora_rank q_lora_rank qk_rope_head_dim qk_nope_head_dim v_head_dim""",
    32: "intermediate_size ffn_dim n_inner ffn_hidden_size decoder_ffn_dim encoder_ffn_dim",
    64: "hidden_size n_embd d_model embed_dim word_embed_proj_dim",
    100: "vocab_size vocab_size_per_layer_input",
}
SIZES = {name: value for value, names in NAMES_BY_VALUE.items() for name in names.split()}
MOST_WEIGHTS = 150_000_000

FIRST = torch.randint(3, 99, [40], generator=torch.Generator().manual_seed(0)).tolist()
TEXTS = FIRST, FIRST[:20] + FIRST[:9], FIRST[::-3]
# For each pass and each of its rows: which text, how much of that, how many logits are wanted, and a wrong draft.
Pass = list[tuple[int, int, int, list[int]]]
ALONE: list[Pass] = [[(0, 22, 1, [])], [(0, 23, 1, [])], [(0, 27, 3, [1, 2])], [(0, 40, 2, [])], [(1, 29, 2, [])]]
TOGETHER: list[Pass] = [
    [(0, 22, 1, []), (1, 21, 1, []), (2, 3, 1, [])],
    [(0, 23, 1, [1]), (1, 25, 2, []), (2, 4, 1, [1, 2])],
    [(0, 40, 2, []), (2, 12, 1, [])],
]


def small_settings(config: Any) -> dict[str, Any]:
    settings: dict[str, Any] = {name: value for name, value in SIZES.items() if name in vars(config)}
    if vars(config).get("sliding_window"):
        settings["sliding_window"] = 6
    if "num_kv_shared_layers" in settings:
        settings["layer_types"] = ["sliding_attention", "full_attention"] * 3
    for name, kind in config.sub_configs.items():
        if (part := getattr(config, name, None)) is not None:
            of_any_kind = {"model_type": part.model_type} if kind is transformers.AutoConfig else {}
            settings[name] = small_settings(part) | of_any_kind
    return settings | {"is_decoder": True}


def tiny_model(name: str, loader: Any) -> Any:
    kind = transformers.CONFIG_MAPPING[name]
    config = kind(**small_settings(kind()))
    with torch.device("meta"):
        if loader.from_config(config).num_parameters() > MOST_WEIGHTS:
            raise MemoryError
    torch.manual_seed(0)
    model = loader.from_config(config, dtype=torch.float32).eval().requires_grad_(False)
    for weights in [each for each in model.parameters() if each.ndim > 1]:
        weights.normal_(std=0.15)
    return model


def agrees(session: Session[Any], passes: list[Pass], expected: list[torch.Tensor]) -> bool:
    rows = [Row() for _ in TEXTS]
    for parts in passes:
        feeds = [
            Feed(rows[text], TEXTS[text][:end] + draft, list(range(end - count, end + len(draft))), len(draft))
            for text, end, count, draft in parts
        ]
        found = session.forward(feeds).split([len(feed.wanted) for feed in feeds])
        for (text, end, count, _), logits in zip(parts, found, strict=True):
            wanted = expected[text][end - count : end]
            if not (logits[:count] - wanted).abs().max() < 0.005 * wanted.std():
                return False
    return True


def verdict(name: str, loader: Any, *, tries_all: bool) -> str:
    try:
        model = Model(tiny_model(name, loader))
        expected = [model.module(torch.tensor([ids]), use_cache=True).logits[0] for ids in TEXTS]
    except Exception:
        return "could not be made tiny"
    if model.is_encoder_decoder or not (tries_all or model.can_be_fed()):
        return "left to transformers' own loop"
    kind = PagedSession if model.has_only_attention else RecurrentSession
    plans = [ALONE, TOGETHER] if kind(model, None).most_rows > 1 else [ALONE]
    try:
        is_right = all(agrees(kind(model, None), plan, expected) for plan in plans)
    except Exception as error:
        print(f"{name}: {error!r}", file=sys.stderr)
        is_right = False
    return "WRONG" if not is_right else "right, also in batches" if TOGETHER in plans else "right"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="values of model_type; all by default")
    parser.add_argument("--all", action="store_true", help="also try those that are left to transformers' own loop")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    loaders: dict[str, Any] = {
        **dict.fromkeys(modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, transformers.AutoModelForCausalLM),
        **dict.fromkeys(
            modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES, transformers.AutoModelForImageTextToText
        ),
    }
    found = defaultdict(list)
    for name in arguments.names or loaders:
        found[verdict(name, loaders[name], tries_all=arguments.all)].append(name)
    for outcome, names in sorted(found.items()):
        print(f"{len(names)} {outcome}: {' '.join(names)}\n")
    sys.exit("WRONG" in found)


if __name__ == "__main__":
    main()
