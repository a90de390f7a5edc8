"""The time to the first mask, and of a step on a cold and on a warm grammar. conftest.py supplies the cases."""

import measurements
import pytest
from cases import own_cases, with_lalr_cases
from engines import OURS
from report import COLD_STEP, FIRST_MASK, WARM_STEP

BUDGETED = [
    case for case in with_lalr_cases(own_cases()) if case.name in ("json", "sql", "order", "log-line", "sql-lalr")
]


def test_masks(measure, record, mask_case, engine, figure):
    samples = measure(engine, figure, measurements.masks, mask_case, alone=mask_case.alone)
    record(samples, table="masks", row=mask_case.title, figure=figure, engine=engine)


@pytest.mark.parametrize("figure", [FIRST_MASK, COLD_STEP, WARM_STEP], ids=["first_mask", "cold", "warm"])
@pytest.mark.parametrize("case", BUDGETED, ids=lambda case: case.name)
def test_a_small_budget(measure, record, case, figure):
    """The end of such a budget can be near from the first token on."""
    samples = measure(OURS, figure, measurements.budgeted_masks, case, 512, alone=True)
    record(samples, table="512 tokens", row=case.title, figure=figure, engine=OURS)
