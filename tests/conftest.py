"""Shared fixtures, and two variants of a run.

`pytest --tiny-cache` and `pytest --no-shortcuts` run on a core that may keep nothing, or skip nothing. Only a matcher
can notice that, so they leave out the tests that made none in the last plain run, if no source has changed since.
"""

from functools import partial

import pytest

from cfgdecode import _core, set_limits

collect_ignore = ["hosts/real"]  # `make test-hosts` runs those, each in its host's environment.

WITHOUT_MATCHERS = "cfgdecode/census"  # A key in pytest's cache.


def pytest_addoption(parser):
    parser.addoption("--tiny-cache", action="store_true", help="drop every cache after every call")
    parser.addoption("--no-shortcuts", action="store_true", help="turn off the fast paths of the trie walk")


def is_variant(config):
    return config.getoption("--tiny-cache") or config.getoption("--no-shortcuts")


def last_change(config):
    return max(
        path.stat().st_mtime for name in ("cfgdecode", "tests") for path in config.rootpath.glob(f"{name}/**/*.py")
    )


def pytest_configure(config):
    if config.getoption("--tiny-cache"):
        set_limits(cache_bytes=0)
    if config.getoption("--no-shortcuts"):
        _core.Engine = partial(_core.Engine, shortcuts=False)
    if not is_variant(config) and hasattr(config, "cache"):
        config.pluginmanager.register(MatcherCensus(config))


def pytest_collection_modifyitems(config, items):
    if is_variant(config) and hasattr(config, "cache"):
        known = config.cache.get(WITHOUT_MATCHERS, {})
        unaffected = set(known["tests"]) if known and known["sources"] == last_change(config) else set()
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid in unaffected])
        items[:] = [item for item in items if item.nodeid not in unaffected]


class MatcherCensus:
    """Notes which tests make no matcher. The counts travel in the reports, since tests may run in other processes."""

    def __init__(self, config):
        self.config, self.made, self.unaffected = config, 0, set()
        self.sources = last_change(config)
        begin = _core.begin_matcher

        def counting(*arguments):
            self.made += 1
            return begin(*arguments)

        _core.begin_matcher = counting

    def pytest_runtest_logstart(self):
        self.made = 0

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self):
        report = yield
        report.matchers_made = self.made
        return report

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and report.passed and not report.matchers_made:
            self.unaffected.add(report.nodeid)

    def pytest_sessionfinish(self):
        if not hasattr(self.config, "workerinput"):
            self.config.cache.set(WITHOUT_MATCHERS, {"sources": self.sources, "tests": sorted(self.unaffected)})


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
