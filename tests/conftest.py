"""Shared fixtures, and two variants of a run.

`pytest --tiny-cache` caches nothing between calls, and `pytest --no-shortcuts` turns off the core's fast paths. Masks
must stay right. `make test` runs both on the tests with the marker `masks`.
"""

import gc

import pytest

from cfgdecode import _core, set_limits

collect_ignore = ["hosts/real"]  # `make test-hosts` runs those, each in its host's environment.


def pytest_addoption(parser):
    parser.addoption("--tiny-cache", action="store_true", help="drop every cache after every call")
    parser.addoption("--no-shortcuts", action="store_true", help="turn off the fast paths of the trie walk")


def pytest_configure(config):
    if config.getoption("--tiny-cache"):
        set_limits(cache_bytes=0)
    if config.getoption("--no-shortcuts"):
        _core.use_shortcuts(False)


def pytest_collection_finish():
    gc.freeze()  # Otherwise every full garbage collection visits all of torch, transformers and the collected tests.


@pytest.fixture(scope="session")
def tokenizer():
    import tiny

    return tiny.byte_level()


@pytest.fixture(scope="session")
def model(tokenizer):
    import tiny

    return tiny.llama(len(tokenizer) + 45)  # Padded, as many real models are.


@pytest.fixture(scope="session")
def generate(model, tokenizer):
    from cfgdecode import Generator

    return Generator(model, tokenizer)
