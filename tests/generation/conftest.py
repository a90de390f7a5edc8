import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")

import tiny  # noqa: E402

from cfgdecode import Generator  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """Threads only slow tiny models down, and badly so on a busy machine."""
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def tokenizer():
    return tiny.byte_level()


@pytest.fixture(scope="session")
def model(tokenizer):
    return tiny.llama(len(tokenizer) + 45)  # Padded, as many real models are.


@pytest.fixture(scope="session")
def generate(model, tokenizer):
    return Generator(model, tokenizer)
