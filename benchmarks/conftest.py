"""Options, and the bridge from the workers' timings to pytest-benchmark.

pytest benchmarks [--cases FILE] [--engines cfgdecode,llguidance] [--rounds N] [--benchmark-json FILE]
pytest benchmarks --benchmark-disable     # each benchmark once, untimed, and no shape at ten times its size
"""

import importlib.util
import statistics
from pathlib import Path

import pytest
import report
from cases import Case, outside_cases, own_cases, with_lalr_cases
from engines import ENGINES, OURS
from report import COLD_STEP, FIRST_MASK, WARM_STEP
from workers import NoResult, Pool

OUR_SECONDS = 120
# Peers take seconds over a case, so an untimed run gives them only one of each kind.
UNTIMED_PEER_CASES = ("policy", "order", "contacts")
RESULTS = pytest.StashKey[list[report.Result]]()


class Playback:
    """A clock that moves only when told to.

    pytest-benchmark would time a function by calling it again and again, but a grammar is cold only once in a
    process. So the workers take the times, and this clock plays them to pytest-benchmark, a round for each.
    """

    now = 0.0

    @classmethod
    def read(cls) -> float:
        return cls.now

    @classmethod
    def play(cls, benchmark, samples: list[float]) -> None:
        remaining = iter(samples)

        def advance() -> None:
            cls.now += next(remaining)

        benchmark.pedantic(advance, rounds=len(samples))


def pytest_addoption(parser):
    group = parser.getgroup("cfgdecode benchmarks")
    group.addoption("--cases", type=Path, help="a JSON-lines file of cases, to time instead of the project's own")
    group.addoption("--case-limit", type=int, help="read only this many lines of --cases")
    group.addoption("--engines", default=",".join(ENGINES), help="separated by commas (default: %(default)s)")
    group.addoption("--rounds", type=int, default=3, help="processes for each figure (default: %(default)s)")
    group.addoption("--peer-seconds", type=float, default=10, help="a peer's time for one case (default: %(default)s)")


def pytest_configure(config):
    config.stash[RESULTS] = []
    if unknown := set(config.getoption("engines").split(",")) - ENGINES.keys():
        raise pytest.UsageError(f"--engines: {min(unknown)!r} is not one of {', '.join(ENGINES)}")
    if config.getoption("rounds") < 1:
        raise pytest.UsageError("--rounds must be at least 1")


def pytest_generate_tests(metafunc):
    if "mask_case" not in metafunc.fixturenames:
        return
    path, limit = metafunc.config.getoption("cases"), metafunc.config.getoption("case_limit")
    try:
        cases = [case for case in outside_cases(path, limit) if case.accept] if path else own_cases()
    except (OSError, ValueError, KeyError) as error:
        raise pytest.UsageError(f"--cases {path}: {error!r}") from None
    parameters = [
        pytest.param(case, engine, figure, id=f"{case.name}-{engine}-{figure.replace(' ', '_')}")
        for case in with_lalr_cases(cases)
        for engine in (ENGINES if case.suits_peers else [OURS])
        for figure in (FIRST_MASK, COLD_STEP, WARM_STEP)
    ]
    metafunc.parametrize(("mask_case", "engine", "figure"), parameters)


def pytest_collection_modifyitems(config, items):
    chosen = config.getoption("engines").split(",")

    def is_chosen(item):
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        engine, case = parameters.get("engine", OURS), parameters.get("mask_case")
        if parameters.get("scale", 1) > 1 and config.getoption("benchmark_disable"):
            return False
        if engine != OURS and config.getoption("benchmark_disable"):
            return engine in chosen and case is not None and (case.outside or case.name in UNTIMED_PEER_CASES)
        return engine in chosen

    items[:] = filter(is_chosen, items)
    for item in items:
        if "record" in item.fixturenames:
            item.add_marker(pytest.mark.benchmark(timer=Playback.read))


def pytest_terminal_summary(terminalreporter, config):
    if config.stash[RESULTS]:
        terminalreporter.section("tables")
        terminalreporter.write_line(report.tables(config.stash[RESULTS]))


@pytest.hookimpl(optionalhook=True)
def pytest_benchmark_update_machine_info(machine_info):
    machine_info["cfgdecode"] = importlib.util.find_spec(OURS).origin


@pytest.fixture(scope="session")
def is_timed(pytestconfig):
    return not pytestconfig.getoption("benchmark_disable")


@pytest.fixture(scope="session")
def pool(pytestconfig, is_timed):
    pool = Pool(pytestconfig.getoption("rounds") if is_timed else 1)
    yield pool
    pool.close()


@pytest.fixture(scope="session")
def measure(pytestconfig, pool):
    """Gives one figure's samples. What a peer cannot do is a skip; what cfgdecode cannot do is a failure."""

    def measure(engine, figure, function, *arguments, our_seconds=OUR_SECONDS, **options):
        if importlib.util.find_spec(engine) is None and engine != OURS:
            pytest.skip(f"{engine} is not installed")
        case = next((each for each in arguments if isinstance(each, Case)), None)
        seconds = our_seconds if engine == OURS or case is None else pytestconfig.getoption("peer_seconds")
        try:
            rounds = pool.measure(engine, function, *arguments, seconds=seconds, **options)
        except NoResult as reason:
            message = f"{engine} on {case.name if case else figure}: {reason}"
        else:
            if figure not in rounds[0]:
                pytest.skip(f"{case.name} has no text for the {figure}")
            return [figures[figure] for figures in rounds]
        if engine == OURS and not (case and case.outside):
            pytest.fail(message, pytrace=False)
        pytest.skip(message)

    return measure


@pytest.fixture
def record(benchmark, pytestconfig, is_timed):
    """Files samples under a table, row, figure and engine, which report.py and chart.py read from `extra_info`."""

    def record(samples, *, table, row, figure, engine):
        assert min(samples) > 0
        benchmark.group = f"{table}: {figure}"
        benchmark.extra_info.update(table=table, row=row, figure=figure, engine=engine)
        Playback.play(benchmark, samples)
        if is_timed:
            pytestconfig.stash[RESULTS].append(report.Result(table, row, figure, engine, statistics.median(samples)))

    return record
