"""Loads a GGUF file, with a context that suits our loop."""

from __future__ import annotations

import inspect
import os
from collections.abc import Mapping
from typing import Any

import llama_cpp

from cfgdecode.arguments import whole_number
from cfgdecode.errors import ArgumentError

# `Llama`'s own defaults are a context of 512 tokens, no use of a GPU, and a page of log for each call.
_DEFAULTS = {"n_ctx": 8192, "n_gpu_layers": -1, "verbose": False}
_SEQUENCES = 8
_MAGIC = b"GGUF"


class BatchingLlama(llama_cpp.Llama):  # type: ignore[misc]
    """A `Llama` whose context holds several sequences, which share `n_ctx` tokens. `Llama` has no option for that."""

    has_default_context = False

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "context_params":  # `Llama` assigns llama.cpp's defaults here, and then makes its context from them.
            value.n_seq_max, value.kv_unified = min(self.n_batch or _SEQUENCES, _SEQUENCES), True
        super().__setattr__(name, value)


def load(name: str | os.PathLike[str], keywords: Mapping[str, Any]) -> tuple[Any, None]:
    """Loads a model. The keywords are checked here, since `Llama` would ignore those that it does not know."""
    if unknown := keywords.keys() - (inspect.signature(llama_cpp.Llama).parameters.keys() - {"model_path", "kwargs"}):
        raise ArgumentError(f"the llama.cpp runtime loads with llama_cpp.Llama, which has no keyword {min(unknown)}")
    whole_number(keywords.get("n_ctx", 0), "n_ctx")  # llama.cpp would take a negative one for billions.
    path = os.fspath(name)
    try:
        with open(path, "rb") as file:
            start = file.read(len(_MAGIC))
    except OSError as error:
        raise ArgumentError(f"cannot read the GGUF file {path!r}: {error.strerror}") from None
    if start != _MAGIC:
        hint = "; it is a pointer of Git LFS, so fetch the file itself" if start == b"vers" else ""
        raise ArgumentError(f"{path!r} is no GGUF file, since it does not begin with {_MAGIC.decode()!r}{hint}")
    try:
        llama = BatchingLlama(path, **{**_DEFAULTS, **keywords})
    except ValueError as error:
        raise ArgumentError(
            f"llama.cpp cannot load {path!r}. The file may be cut short, too large for the memory, or newer than "
            "llama-cpp-python; with verbose=True, llama.cpp says why"
        ) from error
    llama.has_default_context = "n_ctx" not in keywords
    return llama, None
