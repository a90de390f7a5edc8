"""`pytest --tiny-cache` and `pytest --no-shortcuts` run the same tests on a core that may keep or skip nothing."""

from functools import partial

from cfgdecode import _core, set_limits

collect_ignore = ["hosts"]  # `make test-hosts` runs those, each in its host's environment.


def pytest_addoption(parser):
    parser.addoption("--tiny-cache", action="store_true", help="drop every cache after every call")
    parser.addoption("--no-shortcuts", action="store_true", help="turn off the fast paths of the trie walk")


def pytest_configure(config):
    if config.getoption("--tiny-cache"):
        set_limits(cache_bytes=0)
    if config.getoption("--no-shortcuts"):
        _core.Engine = partial(_core.Engine, shortcuts=False)
