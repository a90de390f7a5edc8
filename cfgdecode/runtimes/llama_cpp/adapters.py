"""Counts the changes of a LoRA adapter or a control vector, after which a cache would be wrong.

llama.cpp cannot be asked which adapters a context has, and a program sets them through the C interface, without the
`Llama` knowing. But ctypes calls a function's `errcheck` after each call, however the program imported that function.
"""

from __future__ import annotations

from typing import Any

import llama_cpp

# Each version of llama-cpp-python has some of these.
_SETTERS = (
    "llama_set_adapters_lora",
    "llama_set_adapter_lora",
    "llama_rm_adapter_lora",
    "llama_clear_adapter_lora",
    "llama_set_adapter_cvec",
    "llama_apply_adapter_cvec",
)

changes = 0  # It counts the changes to any context of this process.


def _count(result: Any, function: Any, arguments: Any) -> Any:
    global changes
    changes += 1
    return result


for _name in _SETTERS:
    if hasattr(_setter := getattr(llama_cpp, _name, None), "errcheck"):
        _setter.errcheck = _count  # type: ignore[union-attr]
