"""Sessions that use transformers' own caches, or none. `paged.py` has the one for most models."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import transformers

from cfgdecode.decoding.sequences import Inputs
from cfgdecode.runtimes.sessions import Piece, Row, S, Session, State
from cfgdecode.runtimes.transformers.model import Model, computing, upload

_LONGEST_PASS_ON_GPU = 2048


class TorchSession(Session[S]):
    def __init__(self, model: Model, autocast: tuple[str, torch.dtype] | None) -> None:
        super().__init__()
        self.model, self.autocast = model, autocast
        self._is_on_cpu = model.device.type == "cpu"
        self.longest_pass = self.longest_pass if self._is_on_cpu else _LONGEST_PASS_ON_GPU

    def cost(self, tokens: int) -> float:
        """A GPU mostly waits for the weights. On a CPU, 8 tokens take about twice as long as one, and 64 four times."""
        return (math.pow(tokens, 1 / 3) if self._is_on_cpu else 1) + 0.01 * (tokens - 1)

    def join_logits(self, logits: list[Any]) -> torch.Tensor:
        return torch.cat(logits) if len(logits) > 1 else logits[0]


class _State(State):
    cache: Any = None
    is_recording = False  # Whether the cache holds what it needs to take the last pass back.


class _WithOwnCaches(TorchSession[_State]):
    """A session in which each state has its own transformers cache."""

    def new_state(self) -> _State:
        return _State()

    def copy_state(self, state: _State, length: int) -> _State:
        with computing(None):
            return self.shortened(copy.deepcopy(state), length)

    def cut_state(self, state: _State, length: int) -> None:
        with computing(None):
            state.cache.crop(length - len(state.ids))

    def count_bytes(self, states: Sequence[_State]) -> int:
        caches = [getattr(each.cache, "self_attention_cache", each.cache) for each in states]
        return sum(tensor.nbytes for cache in caches for layer in cache.layers for tensor in _tensors_in(vars(layer)))


class RecurrentSession(_WithOwnCaches):
    """For recurrent layers.

    They can take back only the drafted tokens of the last pass, which they are told to record.
    """

    needs_checkpoints = True

    def longest_draft(self, row: Row, length: int) -> int:
        """There is no draft in the first pass, since recording would keep too much of the prompt."""
        return self.longest_pass if row.passes else 0

    def cut_state(self, state: _State, length: int) -> None:
        super().cut_state(state, length)
        state.shortest, state.is_recording = length, False

    def compute(self, pieces: Sequence[Piece]) -> torch.Tensor:
        ((state, ids, wanted, drafted),) = pieces
        model = self.model
        with computing(self.autocast):
            if state.is_recording:
                self.cut_state(state, len(state.ids))  # Cutting drops the record.
            if state.cache is None:
                state.cache = model.new_cache()
            else:
                state.cache.activate_past_recording(recurrent_states_to_keep=drafted)
                state.is_recording = True
            inputs = {"input_ids": upload(ids, model.device)[None], model.cache_keyword or "": state.cache}
            if "position_ids" in model.parameters:
                inputs["position_ids"] = len(state.ids) + torch.arange(len(ids), device=model.device)[None]
            state.shortest = len(state.ids) + len(ids) - drafted * state.is_recording
            return model.logits({**inputs, "use_cache": True}, wanted, len(ids))[0]


class EncoderDecoderSession(_WithOwnCaches):
    """A session for one prompt. The encoder reads in both directions, so none of its work serves another prompt."""

    def __init__(self, model: Model, autocast: tuple[str, torch.dtype] | None, inputs: Inputs) -> None:
        super().__init__(model, autocast)
        self._prompt, self._encoded = inputs.encoder_ids, None

    def longest_draft(self, row: Row, length: int) -> int:
        return self.longest_pass

    def compute(self, pieces: Sequence[Piece]) -> torch.Tensor:
        ((state, ids, wanted, _),) = pieces
        model = self.model
        with computing(self.autocast):
            if self._encoded is None:
                self._encoded = model.module.get_encoder()(input_ids=upload(self._prompt, model.device)[None])
            if state.cache is None:
                state.cache = transformers.EncoderDecoderCache(model.new_cache(), model.new_cache())
            inputs = {"encoder_outputs": self._encoded, "decoder_input_ids": upload(ids, model.device)[None]}
            inputs |= {model.cache_keyword or "": state.cache, "use_cache": True}
            return model.logits(inputs, wanted, len(ids))[0]


class UncachedSession(TorchSession[State]):
    """A session for one prompt, where the cache cannot be fed.

    Each pass computes the whole sequence, for `classify`.
    """

    def __init__(self, model: Model, autocast: tuple[str, torch.dtype] | None, inputs: Inputs) -> None:
        super().__init__(model, autocast)
        self._inputs, self.longest_pass = inputs, 2**31

    def longest_draft(self, row: Row, length: int) -> int:
        return 0

    def new_state(self) -> State:
        return State()

    def copy_state(self, state: State, length: int) -> State:
        return State()

    def cut_state(self, state: State, length: int) -> None:
        pass

    def count_bytes(self, states: Sequence[State]) -> int:
        return 0

    def compute(self, pieces: Sequence[Piece]) -> torch.Tensor:
        ((state, new, wanted, _),) = pieces
        model, prompt, ids = self.model, self._inputs, state.ids + new
        with computing(self.autocast):
            inputs = {"input_ids": upload(prompt.encoder_ids or ids, model.device)[None]}
            inputs["attention_mask"] = torch.ones_like(inputs["input_ids"])
            if prompt.encoder_ids is not None:
                inputs["decoder_input_ids"] = upload(ids, model.device)[None]
            inputs |= media_on_model(prompt, len(ids), model)
            return model.logits(inputs, [len(state.ids) + index for index in wanted], len(ids))[0]


def media_on_model(prompt: Inputs, length: int, model: Model) -> dict[str, Any]:
    """A prompt's media on the model's device, with floats in its dtype. `length` is the number of ids they go with."""
    if not prompt.media:
        return {}
    media = dict(transformers.BatchFeature(dict(prompt.media)).to(model.device, dtype=model.module.dtype))
    encoded = prompt.encoded_length or len(prompt.ids)
    for name, value in media.items():
        # Some inputs say for each token whether it belongs to an image.
        if prompt.encoder_ids is None and getattr(value, "shape", None) == (1, encoded):
            media[name] = torch.nn.functional.pad(value, (0, length - encoded))
    return media


def _tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _tensors_in(each)
