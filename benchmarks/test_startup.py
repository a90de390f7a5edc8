"""What is paid once: the import and the vocabulary. And filling a batch."""

import os
import subprocess
import sys
from dataclasses import replace
from functools import partial

import measurements
import pytest
import synthetic
from cases import bundled_case
from engines import OURS

BATCH_ROWS, BATCH_STEPS = 64, 100


@pytest.mark.parametrize("engine", [OURS, "llguidance", "xgrammar"])
def test_vocabulary(measure, record, engine):
    """GLRMask is left out, because it prepares its vocabulary during the first compilation."""
    samples = measure(engine, "vocabulary", measurements.vocabulary)
    record(samples, table="start-up", row="Making a `Vocabulary` of 128k tokens", figure="vocabulary", engine=engine)


@pytest.mark.parametrize("module", ["numpy", OURS])
def test_import(record, pool, is_timed, tmp_path, module):
    """cfgdecode's time includes numpy's. A first, untimed run gives both their bytecode, as installing does."""
    program = f"import time; began = time.perf_counter(); import {module}; print(time.perf_counter() - began)"
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(tmp_path)}
    run = partial(subprocess.check_output, [sys.executable, "-c", program], cwd=tmp_path, env=environment)
    _, *samples = (float(run()) for _ in range(1 + (5 * pool.rounds if is_timed else 1)))
    row, engine = "`import cfgdecode`, which imports NumPy", OURS if module == OURS else f"`import {module}`"
    record(samples, table="start-up", row=row, figure="import", engine=engine)


@pytest.mark.parametrize("way", ["row by row", "one call"])
def test_batch(measure, record, way):
    case = replace(bundled_case("json"), accept=[synthetic.json_records(10, seed) for seed in range(BATCH_ROWS)])
    samples = measure(OURS, way, measurements.batch, case, BATCH_STEPS)
    row, engine = f"`fill_bitmasks` of {BATCH_ROWS} warm rows", OURS if way == "one call" else "a call for each row"
    record(samples, table="start-up", row=row, figure="batch", engine=engine)
