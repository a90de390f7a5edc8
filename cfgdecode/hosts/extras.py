"""Turns a missing optional dependency into an error that says what to install."""

from collections.abc import Iterator
from contextlib import contextmanager

from cfgdecode.errors import MissingExtra


@contextmanager
def needs_transformers(feature: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in ("psutil", "torch", "tqdm", "transformers"):
            raise
        raise MissingExtra(
            f"{feature} needs {error.name}: pip install 'cfgdecode[transformers]'", name=error.name
        ) from None
