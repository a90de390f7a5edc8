"""Loads a transformers model and its tokenizer by name, in a float type that is quick on the model's device."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import psutil
import torch
import transformers

from cfgdecode.errors import ArgumentError

_HUB_KEYWORDS = "cache_dir force_download gguf_file local_files_only revision subfolder token trust_remote_code"
_FLOAT32_BYTES = 4


def load(name: str | os.PathLike[str], keywords: Mapping[str, Any]) -> tuple[Any, Any]:
    """The model, and its tokenizer or multimodal processor. All keywords except `device` go to the model's loader."""
    model_kwargs = dict(keywords)
    device = _usable_device(model_kwargs.pop("device", None))
    hub_kwargs = {key: model_kwargs[key] for key in _HUB_KEYWORDS.split() if key in model_kwargs}
    config = model_kwargs.get("config")
    if not isinstance(config, transformers.PreTrainedConfig):
        config = transformers.AutoConfig.from_pretrained(name, **hub_kwargs)
    loader: Any = transformers.AutoModelForCausalLM
    reader: Any = transformers.AutoTokenizer
    of_text = transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    if config.is_encoder_decoder:
        loader, of_text = transformers.AutoModelForSeq2SeqLM, transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING
    if type(config) not in of_text and type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        loader, reader = transformers.AutoModelForImageTextToText, transformers.AutoProcessor
    tokenizer = reader.from_pretrained(name, **hub_kwargs)
    is_quantized = model_kwargs.get("quantization_config") or getattr(config, "quantization_config", None)
    if model_kwargs.get("dtype") is None and model_kwargs.get("torch_dtype") is None and not is_quantized:
        count = partial(_count_parameters, loader, config, model_kwargs.get("trust_remote_code"))
        dtype = _quick_dtype(device or _device_of(model_kwargs.get("device_map")), config.dtype, count)
        model_kwargs["dtype"] = dtype
    model = loader.from_pretrained(name, **model_kwargs)
    return model if device is None else model.to(device), tokenizer


def _usable_device(name: Any) -> torch.device | None:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return None if name is None else torch.empty(1, device=name).device
    except Exception as error:  # torch has a different class for each missing device.
        raise ArgumentError(f"cannot use the device {name!r}: {str(error).splitlines()[0]}") from error


def _device_of(device_map: Any) -> torch.device:
    """Where transformers will compute, as far as `device_map` tells before the model is loaded."""
    if isinstance(device_map, Mapping):
        device_map = next((each for each in device_map.values() if each not in ("cpu", "disk")), "cpu")
    if device_map is None:
        return torch.get_default_device()
    if device_map in ("auto", "balanced", "balanced_low_0", "sequential"):
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    return torch.device(device_map)


def _quick_dtype(device: torch.device, stored: object, count_parameters: Callable[[], int]) -> str:
    """The dtype to load in. Most weights are stored in 16 bits, which most CPUs and older GPUs only emulate, slowly.

    On those devices float32 is chosen, unless the weights would then take over half of the memory.
    """
    if device.type == "cpu":
        memory = psutil.virtual_memory().total
    elif device.type == "cuda" and stored is torch.bfloat16 and torch.cuda.get_device_capability(device)[0] < 8:
        memory = torch.cuda.get_device_properties(device).total_memory
    else:
        return "auto"
    return "float32" if 2 * _FLOAT32_BYTES * count_parameters() <= memory else "auto"


def _count_parameters(loader: Any, config: Any, trust_remote_code: bool | None) -> int:
    with torch.device("meta"):  # It allocates nothing.
        return int(loader.from_config(copy.deepcopy(config), trust_remote_code=trust_remote_code).num_parameters())
