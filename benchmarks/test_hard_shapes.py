"""Ordinary grammars whose shape is easy to make slow. Each has a process of its own."""

import json
import random

import measurements
import pytest
from cases import Case
from engines import OURS
from measurements import COLD_STEP, FIRST_MASK
from synthetic import WORDS

PROSE = " ".join(random.Random(0).choices(WORDS, k=200))
LINES = "\n".join(PROSE[start : start + 50] for start in range(0, 500, 50))
NOTES = 'root ::= item+ "\\n"\nitem ::= [^{{}}\\n]{} | "{{" item+ "}}"'
LAZY_STRINGS = r"""
start: (NAME "=" value ";")+
value: TEXT | NAME | value "+" value | NAME "(" value ("," value)* ")"
TEXT: /'(\\.|.)*?'/ | /"(\\.|.)*?"/
NAME: /[a-z]+/
%ignore " "
"""
FORMULAS = 'start: group+\ngroup: (ELEMENT COUNT?)+ | "(" group+ ")" COUNT?\nELEMENT: /[A-Z][a-z]?/\nCOUNT: /[0-9]+/'
LABELS = [f"{first} {second} {number}" for first in WORDS for second in WORDS for number in range(40)]


def schema_case(name, text, **keywords):
    return Case(name, "json_schema", {"type": "string", **keywords}, [json.dumps(text)])


CASES = [
    Case("a list with one way to cut it", "gbnf", NOTES.format(""), [f"{PROSE} {{{PROSE}}}\n"]),
    Case("the same, cut anywhere", "gbnf", NOTES.format("+"), [f"{PROSE} {{{PROSE}}}\n"]),
    Case("loops within loops", "lark", FORMULAS, ["Ca10(PO4)6(OH)2K4(Fe(CN)6)C6H12O6NaHCO3" * 4]),
    Case("a counted list, cut anywhere", "gbnf", 'root ::= bit{2,400}\nbit ::= [a-z ]+ | "(" root ")"', [PROSE]),
    Case("counted lines", "regex", r"([^\n]{1,60}\n?){2,12}", [LINES]),
    schema_case("a pattern with a length", PROSE[:190], pattern="^[^<>]*$", maxLength=200),
    schema_case("a minimum length", PROSE, minLength=len(PROSE) - 20),
    Case("lazy strings", "lark", LAZY_STRINGS, [r"""title = join('it\'s', "a") + name; note = 'one more';""" * 4]),
    Case(f"{len(LABELS):,} choices", "choices", LABELS, [LABELS[len(LABELS) // 2]]),
]


@pytest.mark.parametrize("figure", [FIRST_MASK, COLD_STEP], ids=["first_mask", "cold"])
@pytest.mark.parametrize(
    ("case", "engine"),
    [
        pytest.param(case, engine, id=f"{case.name}-{engine}")
        for case in CASES
        for engine in [OURS, "llguidance"][: 1 + case.suits_peers]
    ],
)
def test_hard_shape(measure, record, case, engine, figure):
    samples = measure(engine, figure, measurements.masks, case, alone=True)
    record(samples, table="hard shapes", row=case.name, figure=figure, engine=engine)
