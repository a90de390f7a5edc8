"""Ordinary grammars whose shape is easy to make slow. Each has a process of its own."""

import json
import random
from collections.abc import Callable
from typing import Any

import measurements
import pytest
from cases import Case
from engines import OURS
from report import COLD_STEP, FIRST_MASK, SLOWEST_STEP
from synthetic import WORDS

MOST_SECONDS = 20  # For one shape, so that comparing with a commit that stalls on it does not take hours.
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
QUOTED_STRINGS = r"""
start: value (("+" | "in") value)*
value: NAME | TEXT | value "." NAME | value "(" [start ("," start)*] ")" | "[" [start ("," start)*] "]"
NAME: /[a-z]+/
TEXT: /'''(\\.|\n|.)*?'''/ | /'(\\.|.)*?'/
%ignore /[ \n]+/
%ignore /#.*/
"""
FORMULAS = 'start: group+\ngroup: (ELEMENT COUNT?)+ | "(" group+ ")" COUNT?\nELEMENT: /[A-Z][a-z]?/\nCOUNT: /[0-9]+/'
LABELS = [f"{first} {second} {number}" for first in WORDS for second in WORDS for number in range(40)]


def schema_case(name: str, text: str, **keywords: Any) -> Case:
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
    record(samples, table="hard shapes", row=case.name.capitalize(), figure=figure, engine=engine)


def prose(length: int) -> str:
    """Sentences of at most that many characters in all, which end with a whole word."""
    rng, text = random.Random(0), ""
    while len(text) <= length:
        text += " ".join(rng.choices(WORDS, k=rng.randint(5, 12))).capitalize() + ". "
    return text[: text.rindex(" ", 0, length + 1)]


def unique_numbers(name: str, numbers: list[str]) -> Case:
    schema = {"type": "array", "uniqueItems": True, "items": {"type": "number", "minimum": 0}}
    return Case(name, "json_schema", schema, [f"[{', '.join(numbers)}]"])


def padded_numbers(scale: int) -> Case:
    """A model that repeats a number is refused the comma, and writes zeros until another digit makes it new."""
    prices = [f"{20 + number}.00" for number in range(3 * scale)]
    return unique_numbers("Unique numbers, padded with zeros", [x for y in prices for x in (y, f"{y}000000001")])


def numbers_after_a_zero(scale: int) -> Case:
    return unique_numbers("Unique numbers after a zero", ["0", *(str(number / 4) for number in range(1, 50 * scale))])


def quote_with_a_pattern(scale: int) -> Case:
    quote = json.dumps({"substring_words": f"{prose(5800 * scale)} 14 March {prose(200)}"})
    source = f"start: T\nT: QUOTE & /.*[0-9].*/\nQUOTE: %regex {quote}"
    return Case("A quote with a pattern", "lark", source, ["14 March"], options={"dialect": "llguidance"})


def banned_words(scale: int) -> Case:
    keywords = {"pattern": r"^(?!.*\b(sorry|TODO|as an AI)\b).*$", "minLength": 100, "maxLength": 1000 * scale}
    return schema_case("Banned words with a length", prose(900 * scale), **keywords)


def counted_words(scale: int) -> Case:
    keywords = {"pattern": rf"^(\b\w+\b\W*){{10,{300 * scale}}}$", "maxLength": 2000 * scale}
    return schema_case("A count of words with a length", prose(900 * scale), **keywords)


def xml_parameter(scale: int) -> Case:
    schema = {"type": "object", "properties": {"q": {"type": "string", "minLength": 800 * scale}}, "required": ["q"]}
    tag = {"format": {"type": "json_schema", "style": "qwen_xml", "json_schema": schema}}
    text = f"<parameter=q>\n{prose(900 * scale)}\n</parameter>"
    return Case("An XML parameter with `minLength`", "structural_tag", tag, [text])


def short_pieces(scale: int) -> Case:
    source = f"""
        root ::= paragraph{{1,5}}
        paragraph ::= sentence{{1,{10 * scale}}} "\\n"?
        sentence ::= piece{{1,{40 * scale}}} "."?
        piece ::= [A-Za-z ]{{1,3}} | "(" sentence ")"
    """
    return Case("Short pieces in nested loops", "gbnf", source, [prose(600 * scale)])


def long_literal(scale: int) -> Case:
    text = prose(6000 * scale)
    return Case("A long literal, under a tight budget", "json_schema", {"const": text}, [json.dumps(text)])


def ranking(scale: int) -> Case:
    options = [*LABELS[::499][: 20 * scale - 1], prose(150)]
    schema = {"type": "array", "uniqueItems": True, "minItems": len(options), "items": {"enum": options}}
    text = json.dumps(random.Random(0).sample(options, len(options)))
    return Case("A ranking with one long option, under a tight budget", "json_schema", schema, [text])


def ignored_choice(scale: int) -> Case:
    """Like SPARQL, it has many keywords in either case, and names that can begin as a keyword does."""
    keywords = [first + second for first in ["", *WORDS] for second in WORDS][: 50 * scale]
    calls = " | ".join(f'"{keyword}"i "(" term term ")"' for keyword in keywords)
    source = f"start: term+\nterm: /[a-z]*:[a-z]*/ | /[0-9]+/ | /@[a-z]+/ | {calls}\n%ignore /[ \\n]+/ | /#[^\\n]*/"
    lines = [f"{keyword}(owner:label 7) # a comment\n@price" for keyword in keywords[::5]]
    return Case("`%ignore A \\| B`", "lark", source, [" ".join(lines)])


def one_quote_or_three(scale: int) -> Case:
    lines = [f"{word}('''{prose(40)}\n{word}''', '') + '{word}' in [a] # a comment\n" for word in WORDS[: 3 * scale]]
    return Case("Strings with one quote or three", "lark", QUOTED_STRINGS, ["+ ".join(lines)])


SCALED = [
    padded_numbers,
    numbers_after_a_zero,
    quote_with_a_pattern,
    banned_words,
    counted_words,
    xml_parameter,
    short_pieces,
    long_literal,
    ranking,
    ignored_choice,
    one_quote_or_three,
]
UNDER_A_TIGHT_BUDGET = long_literal, ranking


@pytest.mark.parametrize("figure", [FIRST_MASK, COLD_STEP, SLOWEST_STEP], ids=["first_mask", "cold", "slowest"])
@pytest.mark.parametrize("scale", [1, 10], ids=["ordinary", "tenfold"])
@pytest.mark.parametrize("make", SCALED)
def test_scaled_shape(
    measure: Callable[..., list[float]],
    record: Callable[..., None],
    make: Callable[[int], Case],
    scale: int,
    figure: str,
) -> None:
    case, is_tight = make(scale), make in UNDER_A_TIGHT_BUDGET
    samples = measure(OURS, figure, measurements.slowest_masks, case, is_tight, alone=True, our_seconds=MOST_SECONDS)
    record(samples, table=f"size {scale}", row=case.name, figure=figure, engine=OURS)
