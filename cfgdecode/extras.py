"""Turns a missing optional dependency into an error that says what to install."""

from collections.abc import Iterator
from contextlib import contextmanager

from cfgdecode.errors import MissingExtra

_MODULES_OF_EXTRA = {
    "transformers": ("jinja2", "psutil", "torch", "transformers"),
    "llama-cpp": ("jinja2", "llama_cpp"),
    "mlx": ("mlx", "mlx_lm"),
    "server": ("openai",),
    "langchain": ("langchain_core",),
    "pydantic-ai": ("pydantic_ai",),
}


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if (name := (error.name or "").partition(".")[0]) not in _MODULES_OF_EXTRA[extra]:
            raise
        raise MissingExtra(f"{feature} needs {name}: pip install 'cfgdecode[{extra}]'", name=name) from None
