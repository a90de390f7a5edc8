"""How the times grow with the length of the text, the size of the vocabulary and the size of the grammar."""

from dataclasses import replace

import measurements
import pytest
import synthetic
from cases import Case, bundled_case, sql_case
from engines import OURS
from report import COLD_STEP, FIRST_MASK, WARM_STEP

POSITIONS, WINDOW = (100, 20_000), 500

each_figure = pytest.mark.parametrize("figure", [FIRST_MASK, COLD_STEP, WARM_STEP], ids=["first_mask", "cold", "warm"])


def long_case(case, write, count):
    return replace(case, accept=[write(count // 4, 1), write(count, 2)])


LONG_CASES = [
    long_case(bundled_case("json"), synthetic.json_records, 700),
    long_case(sql_case(), synthetic.sql_script, 1200),
    long_case(replace(sql_case(), name="sql-lalr", options={"parser": "lalr"}), synthetic.sql_script, 1200),
    long_case(Case("python", "builtin", "python", []), synthetic.python_module, 1000),
]


@pytest.mark.parametrize("position", POSITIONS)
@pytest.mark.parametrize("case", LONG_CASES, ids=lambda case: case.name)
def test_position(measure, record, case, position):
    figure = f"token {position:,}"
    samples = measure(OURS, figure, measurements.steps_at, case, POSITIONS, WINDOW)
    record(samples, table="position", row=case.title, figure=figure, engine=OURS)


@each_figure
@pytest.mark.parametrize("engine", [OURS, "llguidance"])
@pytest.mark.parametrize("size", ["32k", "64k", "128k", "200k"])
def test_vocabulary_size(measure, record, size, engine, figure):
    """The sizes are the first tokens of Llama 4's tokenizer."""
    samples = measure(engine, figure, measurements.masks, sql_case(), vocabulary=size, alone=True)
    record(samples, table="sizes", row=f"sql, with {size} tokens", figure=figure, engine=engine)


@each_figure
@pytest.mark.parametrize("engine", [OURS, "llguidance"])
@pytest.mark.parametrize("size", [30, 300])
@pytest.mark.parametrize("make", [synthetic.wide_schema, synthetic.wide_lark], ids=["schema", "lark"])
def test_grammar_size(measure, record, make, size, engine, figure):
    case = make(size)
    # cfgdecode shares what it learns of a terminal between grammars, which would favour the second size.
    samples = measure(engine, figure, measurements.masks, case, alone=engine == OURS)
    record(samples, table="sizes", row=case.name, figure=figure, engine=engine)
