"""What runs a model for `Generator`: transformers, llama.cpp or MLX. Each is imported when it is first needed."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from cfgdecode.arguments import whole_number
from cfgdecode.errors import ArgumentError, ArgumentTypeError
from cfgdecode.extras import needs_extra

if TYPE_CHECKING:
    from cfgdecode.runtimes.base import Runtime
    from cfgdecode.runtimes.server.completions import Server

# The package of each runtime, and the extra that installs what it needs.
_RUNTIMES = {
    "transformers": ("transformers", "transformers"),
    "llama.cpp": ("llama_cpp", "llama-cpp"),
    "mlx": ("mlx", "mlx"),
}
NAMES = tuple(_RUNTIMES)


def runtime_for(model: Any, tokenizer: Any) -> Runtime:
    """The runtime for a model that the caller has loaded."""
    if _is_instance(model, "llama_cpp", "Llama"):
        name = "llama.cpp"
    elif _is_instance(model, "mlx.nn", "Module"):
        name = "mlx"
    elif hasattr(model, "generate") and hasattr(model, "generation_config"):
        name = "transformers"
    else:
        raise ArgumentTypeError(
            "model must be a transformers model that can generate, a llama_cpp.Llama or a model of mlx-lm; "
            f"got {type(model).__name__}. To load one by name, use Generator.from_pretrained"
        )
    runtime: Runtime = _module(name, "runtime").create(model, tokenizer)
    return runtime


def runtime_name(name: str | os.PathLike[str], chosen: str | None) -> str:
    """The runtime that loads a model: the chosen one, or llama.cpp for a file, or else the one that is installed."""
    if not isinstance(name, str | os.PathLike):
        raise ArgumentTypeError(f"name must be a model's name or path; got {type(name).__name__}")
    if chosen is not None:
        if chosen not in NAMES:
            raise ArgumentError(f"runtime must be one of {', '.join(NAMES)}; got {chosen!r:.80}")
        return chosen
    if os.fspath(name).lower().endswith(".gguf") or os.path.isfile(name):
        return "llama.cpp"
    return "mlx" if not find_spec("torch") and find_spec("mlx_lm") else "transformers"


def load(name: str | os.PathLike[str], runtime: str | None, keywords: Mapping[str, Any]) -> tuple[Any, Any]:
    """A model and its tokenizer, as `runtime_for` takes them."""
    loaded: tuple[Any, Any] = _module(runtime_name(name, runtime), "loading").load(name, keywords)
    return loaded


def connect(base_url: str, model: str | None, api_key: str | None, timeout: float, max_retries: int) -> Server:
    with needs_extra("server", "Generator.from_server"):
        from cfgdecode.runtimes.server.completions import Server
        from cfgdecode.runtimes.server.connection import Connection

    if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not 0 < timeout < float("inf"):
        raise ArgumentError(f"timeout must be a number of seconds above 0; got {timeout!r:.40}")
    return Server(Connection(base_url, model, api_key, timeout, whole_number(max_retries, "max_retries")))


def _module(runtime: str, name: str) -> Any:
    package, extra = _RUNTIMES[runtime]
    with needs_extra(extra, f"Generator on {runtime}"):
        return import_module(f"cfgdecode.runtimes.{package}.{name}")


def _is_instance(value: Any, module: str, name: str) -> bool:
    """`isinstance` without an import. No value can be of a class whose module has not been imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))
