"""Tells whether a model still computes what it did, so that its cache may be used again."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, NamedTuple

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

_SAMPLES = 32  # The values that a fingerprint takes from each tensor.
_PLAIN = bool, int, float, str, type(None)
_OF_EVERY_MODULE = set(vars(torch.nn.Module())) - {"training"}


_optimizer_steps = 0  # The steps of any optimizer in this process.


def _count_step(*_: object) -> None:
    global _optimizer_steps
    _optimizer_steps += 1


register_optimizer_step_post_hook(_count_step)


class Fingerprint(NamedTuple):
    structure: list[object]
    samples: list[object]


def fingerprint(model: Any) -> Fingerprint:
    return Fingerprint(structure_of(model), _samples_of(model))


def structure_of(model: Any) -> list[object]:
    """A value that changes with a weight, an adapter or any other setting of a module, and a hook inside the model.

    It does not wait for a device. A fused optimizer does not tell torch of its changes, so the steps are counted.
    """
    # A hook on the whole model usually only watches, and one on its head cannot change the cache.
    outside, of_all = {model, model.get_output_embeddings()}, vars(torch.nn.modules.module)
    found: list[object] = [_settings(model.config), _optimizer_steps]
    found += *of_all["_global_forward_hooks"], *of_all["_global_forward_pre_hooks"]
    for module in model.modules():
        found += id(module), _settings(module)
        if module not in outside:
            found += *module._forward_hooks, *module._forward_pre_hooks, vars(module).get("forward")
        found += [(id(tensor), tensor.is_inference() or tensor._version) for tensor in _tensors_of(module)]
    return found


def _samples_of(model: Any) -> list[object]:
    """A few values of each tensor. torch does not count a change through `data`, such as merging an adapter."""
    samples: defaultdict[object, list[torch.Tensor]] = defaultdict(list)
    for data in [tensor.data for module in model.modules() for tensor in _tensors_of(module)]:
        if type(data) is torch.Tensor and not data.is_meta and data.is_contiguous():
            samples[data.device, data.dtype].append(data.view(-1)[:: data.numel() // _SAMPLES | 1])
    return [*samples, *(torch.cat(each).view(torch.uint8).cpu().numpy().tobytes() for each in samples.values())]


def _tensors_of(module: Any) -> list[torch.Tensor]:
    return [each for each in (*module._parameters.values(), *module._buffers.values()) if each is not None]


def _settings(holder: object) -> list[object]:
    found: list[object] = []
    for name, value in vars(holder).items():
        if isinstance(value, _PLAIN):
            found += name, value
        elif name not in _OF_EVERY_MODULE and isinstance(value, list | tuple | dict):
            found += [
                each for each in (value.values() if isinstance(value, dict) else value) if isinstance(each, _PLAIN)
            ]
    return found
