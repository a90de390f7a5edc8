import itertools
import threading

import pytest

from cfgdecode.cli.batch.ordering import MOST_AHEAD_PER_THREAD, MOST_SIZE_AHEAD, map_in_order

PATIENCE = 60  # Seconds. Only a test that fails waits that long.


@pytest.mark.parametrize(("size", "most_ahead"), [(1, 2 * MOST_AHEAD_PER_THREAD), (MOST_SIZE_AHEAD // 8, 8)])
def test_others_pass_a_slow_job_but_only_so_far(size, most_ahead):
    taken, is_released = itertools.count(), threading.Event()
    sizes = itertools.count(1)

    def size_of(_):
        if next(sizes) == most_ahead:
            is_released.set()
        return size

    def work(job):
        assert job or is_released.wait(PATIENCE)
        return job

    results = map_in_order(work, taken, 2, size_of)
    assert list(itertools.islice(results, most_ahead + 1)) == list(range(most_ahead + 1))
    assert next(taken) == most_ahead + 1


def test_the_results_before_a_failure_are_given():
    has_failed = threading.Event()

    def work(job):
        if job == 2:
            has_failed.set()
            raise KeyError(job)
        assert has_failed.wait(PATIENCE)
        return job

    results = map_in_order(work, range(100), 3, int)
    assert [next(results), next(results)] == [0, 1]
    with pytest.raises(KeyError):
        next(results)
