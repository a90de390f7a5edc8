"""Tells whether a model still computes what it did, so that its cache may be used again."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import torch

_SAMPLES = 32  # From each tensor.
_PLAIN = bool, int, float, str, type(None)
_OF_EVERY_MODULE = set(vars(torch.nn.Module())) - {"training"}


def fingerprint(model: Any) -> list[object]:
    """It changes with a weight, with an adapter or any other setting of a module, and with a hook inside the model.

    torch counts the changes to a tensor, but not those that are made through its `data`, as some optimizers and the
    merging of adapters do. So a few values of each tensor are compared too.
    """
    # A hook on the whole model or at its two ends usually only watches, and one on a layer usually steers.
    outside = {model, model.get_input_embeddings(), model.get_output_embeddings()}
    found: list[object] = [_settings(model.config)]
    samples: defaultdict[object, list[torch.Tensor]] = defaultdict(list)
    for module in model.modules():
        found += id(module), _settings(module)
        if module not in outside:
            found += *module._forward_hooks, *module._forward_pre_hooks
        for tensor in (*module._parameters.values(), *module._buffers.values()):
            if tensor is None:
                continue
            found += id(tensor), tensor.is_inference() or tensor._version
            if type(data := tensor.data) is torch.Tensor and not data.is_meta and data.is_contiguous():
                samples[data.device, data.dtype].append(data.view(-1)[:: data.numel() // _SAMPLES | 1])
    return [*found, *samples, *(torch.cat(each).view(torch.uint8).cpu().numpy().tobytes() for each in samples.values())]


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
