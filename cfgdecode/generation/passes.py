"""Forward passes that feed several tokens onto a model's cache, and take the wrong ones back."""

from __future__ import annotations

import inspect
from typing import Any

import torch
import transformers
from transformers import cache_utils

_RELEASE = tuple(map(int, transformers.__version__.split(".")[:2]))
PREPARES_ONLY_A_NAMED_CACHE = _RELEASE < (5, 1)  # Otherwise it leaves that to the model's first pass.
# Before this release, only a cache of plain attention takes several tokens after the prompt, or gives any back.
_KNOWS_OTHER_LAYERS = _RELEASE >= (5, 27)
_ATTENTION_LAYERS = {"DynamicLayer", "DynamicSlidingWindowLayer", "QuantoQuantizedLayer", "HQQQuantizedLayer"}
# A model with any other layer must be known to be right. Mamba's scan, for one, forgets its state without a word.
_FED_RIGHT = {"lfm2", "lfm3", "mamba2", "olmo_hybrid", "qwen3_5_moe_text", "qwen3_5_text", "qwen3_next"}
_FED_WRONG = {"cpmant", "doge", "moshi", "openai-gpt", "prophetnet", "xlm"}  # Though their caches look plain.
_PREPARING = inspect.signature(transformers.GenerationMixin.prepare_inputs_for_generation).parameters
CACHE_KEYWORDS = "cache", "past_key_values"
_KNOWN_KEYWORDS = {*CACHE_KEYWORDS, "attention_mask", "position_ids", "logits_to_keep", "use_cache", "encoder_outputs"}
_ROPES_THAT_SEE_THE_LENGTH = "dynamic", "longrope"
_WORTH_SHARING = 48  # Tokens that need not be fed. Sharing takes one more pass.


class Unsuited(Exception):
    """The model, or the way of decoding, needs transformers' own loop. Nothing has been generated yet."""


class Passes:
    """`keywords` are those that `generate` has prepared for the model."""

    def __init__(self, model: Any, prompts: torch.Tensor, max_length: int, keywords: dict[str, Any]) -> None:
        self._model, self._keywords, self._width = model, keywords, prompts.shape[1]
        self._cache: Any = next((keywords[name] for name in CACHE_KEYWORDS if keywords.get(name) is not None), None)
        self._layers: Any = getattr(getattr(self._cache, "self_attention_cache", self._cache), "layers", None)
        if not self._is_usual_call() or not self._is_usual_model(max_length):
            raise Unsuited
        self._is_plain = all(type(layer) is cache_utils.DynamicLayer for layer in self._layers or ())
        if not self._is_plain and not _KNOWS_OTHER_LAYERS:
            raise Unsuited
        self.cached = 0  # The tokens of each row that the cache holds.
        self.count = 0
        self._is_recording = False

    def _is_usual_call(self) -> bool:
        own = getattr(self._cache, "self_attention_cache", self._cache)
        others = [value for name, value in self._keywords.items() if name not in _KNOWN_KEYWORDS]
        if not self._keywords.get("use_cache") or any(isinstance(value, torch.Tensor) or value for value in others):
            return False
        is_growing = type(own) in (transformers.DynamicCache, transformers.QuantizedCache)
        return is_growing and bool(self._layers) and not own.offloading

    def _is_usual_model(self, max_length: int) -> bool:
        config = self._model.config.get_text_config(decoder=True)
        if config.model_type in _FED_WRONG or type(self._model).__module__.startswith("transformers_modules."):
            return False
        if config.model_type not in _FED_RIGHT and not {type(x).__name__ for x in self._layers} <= _ATTENTION_LAYERS:
            return False
        rope = getattr(config, "rope_parameters", None) or {}
        ropes = [rope, *(each for each in rope.values() if isinstance(each, dict))]  # Or one for each kind of layer.
        # Past that length, a draft would change the logits before it.
        return all(
            max_length <= each.get("original_max_position_embeddings", config.max_position_embeddings)
            for each in ropes
            if each.get("rope_type") in _ROPES_THAT_SEE_THE_LENGTH
        )

    @property
    def can_rewind(self) -> bool:
        """Other layers than plain ones know only after the prompt, and would use much memory to record that."""
        return self._is_plain or (self.cached > 0 and bool(self._cache.is_croppable))

    def run(self, ids: torch.Tensor, drafted: int) -> torch.Tensor:
        """Feeds what is new in `ids`. Returns the logits before each drafted token, and after the last."""
        self._is_recording = not self._is_plain and self.can_rewind
        if self._is_recording:
            self._cache.activate_past_recording(recurrent_states_to_keep=drafted)
        return self._forward(ids, self._keywords_up_to(ids.shape[1]), drafted + 1)

    def rewind(self, count: int) -> None:
        """Call it after each `run`, even with 0: that trims what a layer has recorded."""
        if count and not self.can_rewind:
            raise RuntimeError("a forced token was not chosen, and this model's cache cannot take it back")
        if count or self._is_recording:
            self._cache.crop(-count)
        self.cached -= count

    def _forward(self, ids: torch.Tensor, keywords: dict[str, Any], kept: int) -> torch.Tensor:
        if "logits_to_keep" in keywords:
            keywords["logits_to_keep"] = kept
        if "next_sequence_length" in _PREPARING:
            keywords["next_sequence_length"] = ids.shape[1] - self.cached
        if "cache_position" in _PREPARING:
            keywords["cache_position"] = torch.arange(self.cached, ids.shape[1], device=ids.device)
        inputs = self._model.prepare_inputs_for_generation(ids, is_first_iteration=not self.cached, **keywords)
        logits: torch.Tensor = self._model(**inputs, return_dict=True).logits
        self.cached, self.count = ids.shape[1], self.count + 1
        return logits[:, -kept:]

    def _keywords_up_to(self, length: int) -> dict[str, Any]:
        keywords, added = dict(self._keywords), length - self._width
        mask, positions = keywords.get("attention_mask"), keywords.get("position_ids")
        if mask is not None and not self._model.config.is_encoder_decoder:
            keywords["attention_mask"] = torch.cat([mask, mask.new_ones(len(mask), added)], dim=1)
        if positions is not None:
            later = positions[..., -1:] + torch.arange(1, added + 1, device=positions.device)
            keywords["position_ids"] = torch.cat([positions, later], dim=-1)
        return keywords

    # Prompts that begin alike

    def share_beginning(self, prompts: torch.Tensor) -> None:
        """Before the first `run`: computes what all rows begin with for one of them, and copies that to the others."""
        mask, positions = self._keywords.get("attention_mask"), self._keywords.get("position_ids")
        if len(prompts) < 2 or self._model.config.is_encoder_decoder or getattr(positions, "ndim", 2) != 2:
            return
        paddings = [0] * len(prompts) if mask is None else (mask == 0).sum(dim=1).tolist()
        rows = [row[padding:] for row, padding in zip(prompts.tolist(), paddings, strict=True)]
        length = min(_common_length(rows), self._width - 1)
        if sum(max(length - padding, 0) for padding in paddings) - length < _WORTH_SHARING:
            return
        if any(paddings) and not self._can_shift(length):
            return
        keywords = {name: value for name, value in self._keywords.items() if name != "position_ids"}
        first = prompts.new_tensor([rows[0][:length]])
        keywords["attention_mask"] = torch.ones_like(first)
        if positions is not None:
            keywords["position_ids"] = torch.arange(length, device=positions.device)[None]
        self._forward(first, keywords, 1)
        self._cache.reorder_cache(prompts.new_zeros(len(prompts)))
        for layer in self._layers if any(paddings) else ():
            # A padded row has its tokens further right. What wraps around lands on its padding, which is masked.
            layer.keys, layer.values = (
                torch.stack([row.roll(padding, dims=-2) for row, padding in zip(states, paddings, strict=True)])
                for states in (layer.keys, layer.values)
            )

    def _can_shift(self, length: int) -> bool:
        """Whether the cache will have a column for each token, with its position built in or taken from the mask."""
        kinds = cache_utils.DynamicLayer, cache_utils.DynamicSlidingWindowLayer
        return "position_ids" in inspect.signature(self._model.forward).parameters and all(
            type(layer) in kinds and length < getattr(layer, "sliding_window", length + 1) for layer in self._layers
        )


def _common_length(rows: list[list[int]]) -> int:
    first, last = min(rows), max(rows)
    return next((index for index, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), len(first))
