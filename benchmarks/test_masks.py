"""The time to the first mask, and of a step on a cold and on a warm grammar. conftest.py supplies the cases."""

import measurements


def test_masks(measure, record, mask_case, engine, figure):
    samples = measure(engine, figure, measurements.masks, mask_case, alone=mask_case.alone)
    record(samples, table="masks", row=mask_case.name, figure=figure, engine=engine)
