"""The costs of llama.cpp's passes follow the times that are noted."""

import random

import pytest

from cfgdecode.runtimes.llama_cpp.costs import PassCosts

# Milliseconds by the number of tokens, as two CPUs gave them for one model.
MACHINES = [{1: 28, 2: 63, 4: 88, 8: 109, 16: 160}, {1: 62, 2: 78, 4: 94, 8: 150, 16: 245}]


@pytest.mark.parametrize("times", MACHINES)
def test_they_come_near_the_machines_own_despite_pauses(times):
    costs, rng = PassCosts(is_on_gpu=False), random.Random(0)
    for tokens in rng.choices(list(times), k=80):
        costs.note(tokens, times[tokens] / 1000 * (30 if rng.random() < 0.1 else rng.uniform(0.95, 1.05)))
    assert {each: costs.of(each) for each in times} == pytest.approx({x: times[x] / times[1] for x in times}, rel=0.25)
    assert (costs.of(2) > 2) == (times[2] > 2 * times[1])
