"""Lets a stream's thread replay CUDA graphs. Before torch 2.13, only the thread that imported their module can."""

from __future__ import annotations

import importlib
import sys
import threading
from collections import defaultdict
from typing import Any

import torch

_MODULE = "torch._inductor.cudagraph_trees"
_EVERY_THREAD_CAN = torch.__version__ >= "2.13"  # It compares as a version.
_shared: dict[str, Any] = {}


def graphs_of_this_thread(model: Any, cache: str | None) -> dict[str, Any]:
    """What `adopt_graphs` needs. The module is imported here, or the stream's thread would lock this one out."""
    if _EVERY_THREAD_CAN or model.device.type != "cuda":
        return {}
    compiled = [hasattr(model, "_orig_mod"), getattr(model, "_compiled_call_impl", None)]
    compiled += [hasattr(model.forward, "_torchdynamo_orig_callable"), "static" in (cache or "")]
    if _MODULE not in sys.modules and not any(compiled):
        return {}
    own = vars(importlib.import_module(_MODULE).local)
    if not _shared:
        _shared.update(tree_manager_containers={}, tree_manager_locks=defaultdict(threading.Lock))
    return {name: own.get(name, fallback) for name, fallback in _shared.items()}


def adopt_graphs(graphs: dict[str, Any]) -> None:
    if graphs:
        vars(sys.modules[_MODULE].local).update(graphs)
