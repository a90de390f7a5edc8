"""The verdict of compare.py, on made-up times."""

import pytest
from compare import is_slower

BASE = [1.0, 1.1, 1.0, 1.3, 1.0, 1.05, 1.0, 1.2]


@pytest.mark.parametrize(
    ("new", "verdict"),
    [
        ([1.5 * seconds for seconds in BASE], True),
        ([1.5, 1.6, 1.5, 1.5, 1.5, 1.6, 1.5, 1.7], True),
        ([1.2 * seconds for seconds in BASE], False),
        ([1.0, 3.0, 3.0, 3.0, 3.0, 3.0, 3.0, 3.0], False),
    ],
    ids=["slower", "slower but for one noisy pair", "within the tolerance", "a busy machine"],
)
def test_only_a_clear_slowdown_fails(new, verdict):
    assert is_slower(BASE, new, tolerance=0.25) == verdict
