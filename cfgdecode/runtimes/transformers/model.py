"""What a transformers model takes and allows, as far as its configuration and its signature tell."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch
import transformers
from transformers import cache_utils

# `scripts/check_architectures.py` tells what belongs in these two lists, by `model_type`. A model with layers other
# than plain attention must be known to take several tokens onto its cache. Mamba's scan, for one, silently forgets its
# state.
_FED_RIGHT = """
    axk2 deepseek_v32 deepseek_v4 falcon_h1 glm_moe_dsa granitemoehybrid hy_v4 inkling2_text inkling_text lara_mini lfm2
    lfm2_moe lfm3 mamba2 nemotron_h olmo_hybrid qwen3_5_moe_text qwen3_5_text qwen3_next qwen4_moe_text qwen4_text
""".split()  # noqa: SIM905
# These models' caches look plain. But they read a prompt in both directions, count positions in another way, or add
# cache layers.
_FED_WRONG = """
    camembert cpmant data2vec-text doge dory kosmos-2 kosmos-2.5 moshi openai-gpt paligemma prophetnet roberta
    roberta-prelayernorm xlm xlm-roberta xlm-roberta-xl xmod
""".split()  # noqa: SIM905
ATTENTION_LAYERS = cache_utils.DynamicLayer, cache_utils.DynamicSlidingWindowLayer
# Before transformers 5.27, a recurrent layer can neither take several tokens after the prompt nor give any back.
_CAN_RECORD = hasattr(transformers.Cache, "get_recurrent_states_to_keep")
# These scale the positions by a factor, and the configuration often has the length from before the scaling.
_STRETCHING_ROPES = "linear", "dynamic", "yarn"


class Model:
    def __init__(self, model: Any) -> None:
        # As in `generate`, a wrapper from `torch.compile` is bypassed.
        self.module = getattr(model, "_orig_mod", model)
        self.config = model.config.get_text_config(decoder=True)
        self.is_encoder_decoder = bool(model.config.is_encoder_decoder)
        # PEFT wraps a base model.
        self._inner = self.module.get_base_model() if hasattr(self.module, "get_base_model") else self.module
        self.parameters = inspect.signature(self._inner.forward).parameters
        self.cache_keyword = next((each for each in ("cache", "past_key_values") if each in self.parameters), None)

    @property
    def device(self) -> torch.device:
        device: torch.device = self.module.device
        return device

    # Lengths

    def context_length(self) -> int | None:
        positions = getattr(self.config, "max_position_embeddings", None)
        if not isinstance(positions, int) or positions <= 0:
            return None
        stretched = [
            int(rope["factor"] * (rope.get("original_max_position_embeddings") or positions))
            for rope in self._ropes()
            if rope.get("rope_type") in _STRETCHING_ROPES and rope.get("factor")
        ]
        return max([positions, *stretched])

    def has_rotary_positions(self) -> bool:
        return bool(getattr(self.config, "rope_parameters", None))

    def length_that_rescales(self, rope_type: str) -> float:
        """The length past which this type of rotary embedding changes for every token, including the earlier ones."""
        ropes = [each for each in self._ropes() if each.get("rope_type") == rope_type]
        lengths = [each.get("original_max_position_embeddings", self.config.max_position_embeddings) for each in ropes]
        return min(lengths, default=float("inf"))

    def _ropes(self) -> list[Mapping[str, Any]]:
        rope = getattr(self.config, "rope_parameters", None) or {}
        # There may be one for each kind of layer.
        return [rope, *(each for each in rope.values() if isinstance(each, dict))]

    # Caches

    def new_cache(self) -> Any:
        return transformers.DynamicCache(config=self.module.config)

    @cached_property
    def _layer_types(self) -> set[type]:
        is_remote = type(self._inner).__module__.startswith("transformers_modules.")
        is_wrong = any(each.model_type in _FED_WRONG for each in (self.config, self.module.config))
        if is_remote or is_wrong or not self.cache_keyword or not self._inner._supports_default_dynamic_cache():
            return set()
        # A dummy stands for a layer that has no attention, or that reads another layer's keys and values.
        return {type(each) for each in self.new_cache().layers if type(each).__name__ != "DummyLayer"}

    @property
    def has_only_attention(self) -> bool:
        return bool(self._layer_types) and self._layer_types <= set(ATTENTION_LAYERS)

    def can_be_fed(self) -> bool:
        """Whether several tokens can be fed onto its cache, and taken back."""
        if getattr(getattr(self.module, "active_peft_config", None), "is_prompt_learning", False):
            return False  # Such an adapter puts tokens of its own into the cache.
        if self.is_encoder_decoder:
            return self._layer_types == {cache_utils.DynamicLayer}
        return self.has_only_attention or (
            bool(self._layer_types) and _CAN_RECORD and self.config.model_type in _FED_RIGHT
        )

    def can_be_packed(self) -> bool:
        """Whether several sequences can be fed as one, with their positions and a mask that keeps them apart."""
        return (
            self.has_only_attention
            and not self.is_encoder_decoder
            and self._inner._supports_attention_backend
            and self.config._attn_implementation in ("sdpa", "eager")
            and "position_ids" in self.parameters
            and set(getattr(self.config, "layer_types", None) or ()) <= {"full_attention", "sliding_attention"}
        )

    # Passes

    def logits(self, inputs: Mapping[str, Any], wanted: Sequence[int], length: int) -> tuple[torch.Tensor, Any]:
        """Runs one sequence of `length` new tokens. Returns the logits at the wanted indices, and all of the output."""
        is_the_end = list(wanted) == list(range(length - len(wanted), length))
        indices = None if is_the_end else upload(wanted, self.device)
        if "logits_to_keep" in self.parameters:
            count = max(length - min(wanted, default=length), 1)
            output = self.module(**inputs, logits_to_keep=count if indices is None else indices, return_dict=True)
            logits = output.logits[0]
            if len(logits) == len(wanted):
                return logits, output
        else:
            output = self.module(**inputs, return_dict=True)
            logits = output.logits[0]
        return logits[len(logits) - len(wanted) :] if indices is None else logits[indices.to(logits.device)], output


def upload(values: Any, device: torch.device) -> torch.Tensor:
    """A list of integers or a NumPy array, on the device. A copy from pinned memory does not wait for the device."""
    tensor = torch.from_numpy(values if isinstance(values, np.ndarray) else np.array(values, dtype=np.int64))
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


@contextmanager
def computing(autocast: tuple[str, torch.dtype] | None) -> Iterator[None]:
    """No gradients, but no inference mode either, since a cache made in that mode cannot be changed outside it."""
    with torch.inference_mode(False), torch.no_grad():
        if autocast is None:
            yield
        else:
            with torch.autocast(*autocast):
                yield


def autocast_of_this_thread(device: torch.device) -> tuple[str, torch.dtype] | None:
    is_enabled = torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)
    return (device.type, torch.get_autocast_dtype(device.type)) if is_enabled else None
