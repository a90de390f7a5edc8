"""Numbers against exact arithmetic, patterns against `re`, and formats against the standard library."""

import datetime
import ipaddress
import itertools
import json
import math
import operator
import random
import re
import sys
import uuid
from fractions import Fraction

import pytest
from random_schemas import random_sentence

from cfgdecode import Grammar, GrammarError

pytestmark = pytest.mark.masks

COMPARISONS = {
    "minimum": operator.ge,
    "maximum": operator.le,
    "exclusiveMinimum": operator.gt,
    "exclusiveMaximum": operator.lt,
}


def random_number(rng):
    whole = rng.choice([0, 1, 9, 10, 99, 100, 2**53 + 3, 2**63, rng.randrange(10 ** rng.randrange(1, 20))])
    real = rng.choice(
        [0.1, 7.0, 1e23, 1e-7, 1.5e300, round(rng.random() * 100, 2), rng.random() * 10 ** rng.randint(-30, 30)]
    )
    return rng.choice([whole, real]) * rng.choice([1, -1])


@pytest.mark.parametrize("kind", ["integer", "number"])
def test_bounds_hold_as_decimals_and_as_doubles(kind):
    for seed in range(300):
        rng = random.Random(seed)
        pair = sorted([random_number(rng), random_number(rng)])
        ends = [rng.choice(["minimum", "exclusiveMinimum"]), rng.choice(["maximum", "exclusiveMaximum"])]
        bounds = dict(rng.sample(list(zip(ends, pair, strict=True)), rng.randint(1, 2)))

        def is_valid(text, bounds=bounds):
            return math.isfinite(float(text)) and all(
                COMPARISONS[word](Fraction(text), Fraction(repr(bound))) and COMPARISONS[word](json.loads(text), bound)
                for word, bound in bounds.items()
            )

        near = [math.floor(bound) + step for bound in bounds.values() for step in (-1, 0, 1)]
        if kind == "number":
            near += [math.nextafter(bound, towards) for bound in pair for towards in (-math.inf, bound, math.inf)]
            near += [float(random_number(rng)) for _ in range(10)]
        try:
            grammar = Grammar.from_json_schema({"type": kind, **bounds})
        except GrammarError:
            assert not any(is_valid(repr(value)) for value in near), bounds
            continue
        for value in near:
            # Close to a large exclusive bound, a double cannot tell the two apart.
            blurred = kind == "number" and any(math.ulp(x) >= max(abs(value - x), 2) for x in bounds.values())
            assert grammar.matches(repr(value)) == is_valid(repr(value)) or (blurred and is_valid(repr(value))), (
                bounds,
                value,
            )
        for _ in range(5):
            assert is_valid(text := random_sentence(grammar, rng)), (bounds, text)


@pytest.mark.parametrize("step", [1, 3, 30, 100, 0.5, 0.01, 0.07, 2.5])
@pytest.mark.parametrize("negated", [False, True])
def test_multiples_are_decimal(step, negated):
    limit = {"not": {"multipleOf": step}} if negated else {"multipleOf": step}
    grammar = Grammar.from_json_schema({"type": "number", "minimum": -3, **limit})
    for text in [*(f"{count / 100:.2f}" for count in range(-400, 800)), *map(str, range(-5, 310))]:
        assert grammar.matches(text) == ((Fraction(text) % Fraction(str(step)) == 0) != negated and float(text) >= -3)


def test_large_steps():
    gigas = Grammar.from_json_schema({"type": "integer", "multipleOf": 3 * 10**12})
    assert [x for x in range(-4, 5) if gigas.matches(str(x * 10**12))] == [-3, 0, 3]
    few = Grammar.from_json_schema({"type": "number", "multipleOf": 0.123456789, "exclusiveMinimum": 0, "maximum": 1})
    assert [text for text in ("0", "0.246913578", "0.246913579", "1.111111101") if few.matches(text)] == ["0.246913578"]


@pytest.mark.parametrize("places", [2, 8, 14, 18, 30])
def test_a_small_step_leaves_every_short_fraction(places):
    grammar = Grammar.from_json_schema({"type": "number", "multipleOf": float(f"1e-{places}")})
    for whole, fraction in itertools.product(range(1, 17), repeat=2):
        text = f"-{'7' * whole}.{'3' * fraction}"
        assert grammar.matches(text) == (fraction <= places and whole + fraction <= 15), text


def test_what_a_double_would_spoil_is_not_written():
    assert not any(map(Grammar.from_json_schema({"type": "number"}).matches, ["1e999", "1.8e308", "1" * 40]))
    between = Grammar.from_json_schema({"exclusiveMinimum": 0, "exclusiveMaximum": 7})
    assert not any(map(between.matches, ["1e-400", "6.99999999999999999", "-0.0", "0.0"]))
    fractional = Grammar.from_json_schema({"not": {"type": "integer"}})
    assert not any(map(fractional.matches, ["1.0", "1e2", "1.00000000000000000001", "9007199254740993.5"]))


@pytest.mark.parametrize("keyword", COMPARISONS)
@pytest.mark.parametrize("kind", ["integer", "number"])
def test_bounds_at_the_ends_of_the_doubles(keyword, kind):
    for size, sign, step in itertools.product([10**350, sys.float_info.max], [1, -1], [{}, {"multipleOf": 0.5}]):
        grammar = Grammar.from_json_schema({"type": [kind, "null"], keyword: sign * size, **step})
        assert grammar.matches("1") == COMPARISONS[keyword](1, sign * size)
        assert COMPARISONS[keyword](sign * size, sign * size) or not grammar.matches(repr(sign * size))


def random_pattern(rng, depth=2):
    atoms = ["a", "b", "1", ".", r"\d", r"\W", "[^a]", "[a-b1]", r"[\w-]", r"\x61", " "]
    parts = []
    for _ in range(rng.randint(1, 3)):
        if rng.random() < 0.2:
            parts.append(rng.choice(["^", "$", r"\b", "(?=a)", "(?!b)", "(?<=a)", "(?<!1)"]))
        else:
            atom = f"({random_pattern(rng, depth - 1)})" if depth and rng.random() < 0.3 else rng.choice(atoms)
            parts.append(atom + rng.choice(["", "", "", "*", "+", "?", "+?", "{2}", "{0,2}", "{2,}"]))
    pattern = "^" * (rng.random() < 0.3) + "".join(parts) + "$" * (rng.random() < 0.3)
    return f"{pattern}|{random_pattern(rng, 0)}" if rng.random() < 0.2 else pattern


def test_random_patterns_agree_with_re():
    texts = ["".join(text) for size in range(5) for text in itertools.product("ab1 ", repeat=size)]
    for seed in range(200):
        pattern = random_pattern(random.Random(seed))
        found = {text for text in texts if re.search(pattern, text)}
        least, most = seed % 3, seed % 3 + seed // 3 % 3
        lengths = {"pattern": pattern, "minLength": least, "maxLength": most}
        for schema, expected in (
            ({"pattern": pattern}, found),
            ({"not": {"pattern": pattern}}, set(texts) - found),
            (lengths, {text for text in found if least <= len(text) <= most}),
        ):
            grammar = Grammar.from_json_schema({"anyOf": [{"type": "null"}, schema]})
            assert {text for text in texts if grammar.matches(f'"{text}"')} == expected, schema


@pytest.mark.parametrize("pattern", ["^a+$", "^b[ab]{1,3}b$", "^a", "^(a|b){2}$", "^(ab)*$", "^a*b*$", "^(a|bb)a?$"])
def test_lengths_are_folded_into_patterns(pattern):
    texts = ["".join(text) for size in range(7) for text in itertools.product("ab", repeat=size)]
    for least, most in itertools.combinations_with_replacement(range(6), 2):
        grammar = Grammar.from_json_schema({"pattern": pattern, "minLength": least, "maxLength": most})
        for text in texts:
            assert grammar.matches(f'"{text}"') == bool(least <= len(text) <= most and re.search(pattern, text))


@pytest.mark.parametrize(
    ("pattern", "found", "missed"),
    [
        (r"^\d\w$", "1_", "١é"),
        (r"^a$", "a", "a\n"),
        (r"^.$", "😀", "\u2028"),
        (r"^[^]\s$", "\n\ufeff", "\n\x85"),
        (r"^\uD83D\uDE00\u{41}\cJ\0$", "😀A\n\0", "😀"),
        (r"^\p{Lu}\P{Letter}$", "É1", "é1"),
        (r"^a{b}]{$", "a{b}]{", "ab]{"),
        (r"(?i)^\W\P{Lu}$", "!1", "k1"),
        (r"(?i)^[^\W]$", "s", "!"),
        (r"^(?<year>\d)(?i:é)a$", "1Éa", "1ÉA"),
        (r"^[\d-x\b]+$", "1-x\b", "a"),
    ],
)
def test_patterns_are_ecma_262(pattern, found, missed):
    grammar = Grammar.from_json_schema({"pattern": pattern})
    assert grammar.matches(json.dumps(found)) and not grammar.matches(json.dumps(missed))


@pytest.mark.parametrize(
    "pattern", ["[a", "a)", "*a", "a**", "[b-a]", "a{2,1}", "a{,2}", "a{1, 2}", "\\", r"\A", r"\p{Geek}", "(?#a)"]
)
def test_bad_patterns_give_their_position(pattern):
    with pytest.raises(GrammarError, match=r"#/pattern: .*at position \d"):
        Grammar.from_json_schema({"pattern": pattern})


def test_dates_follow_the_calendar():
    grammar = Grammar.from_json_schema({"format": "date"})
    days = [(2023, month, day) for month in range(14) for day in range(33)] + [(year, 2, 29) for year in range(2500)]
    for day in days:
        try:
            exists = bool(datetime.date(*day))
        except ValueError:
            exists = False
        assert grammar.matches('"{:04}-{:02}-{:02}"'.format(*day)) == exists, day


@pytest.mark.parametrize(
    ("name", "read"), [("ipv4", ipaddress.IPv4Address), ("ipv6", ipaddress.IPv6Address), ("uuid", uuid.UUID)]
)
def test_the_standard_library_reads_what_is_written(name, read):
    grammar, rng = Grammar.from_json_schema({"type": "string", "format": name}), random.Random(0)
    for _ in range(100):
        assert grammar.matches(f'"{read(json.loads(random_sentence(grammar, rng, 100)))}"')


@pytest.mark.parametrize(
    ("name", "valid", "invalid"),
    [
        ("time", ["07:05:00.25+05:30", "23:59:60Z"], ["07:05:00", "24:00:00Z", "12:00:60Z"]),
        ("date-time", ["2031-04-30t07:05:00z"], ["2031-04-31T07:05:00Z", "2031-04-30 07:05:00Z"]),
        ("duration", ["P1Y2M", "PT5M", "P3W", "P1DT2H"], ["P", "P1H", "P1Y1W", "P1DT"]),
        ("hostname", ["a.b-c.d", "a--b", "a" * 63], ["", "-a", "a..b", "a" * 64, "a." * 127 + "a"]),
        ("email", ["a.b+c@d.e", '"a b"@c', "a@[10.0.0.1]"], ["a", "a..b@c", "a@b_c", "a b@c"]),
        ("uri", ["a:b", "http://u@[::1]:80/%20?q#f"], ["/a", "http://a b", "a:%g0", "http://a:b/"]),
        ("uri-reference", ["", "../a", "//h", "#f"], ["1:a", "a b", "#a#"]),
        ("json-pointer", ["", "/a~0/~1/"], ["a", "/~", "/~2"]),
    ],
)
def test_formats_and_their_negations(name, valid, invalid):
    grammar, negated = Grammar.from_json_schema({"format": name}), Grammar.from_json_schema({"not": {"format": name}})
    assert [text for text in valid + invalid if grammar.matches(json.dumps(text))] == valid
    assert not any(negated.matches(json.dumps(text)) for text in valid)
    assert any(negated.matches(json.dumps(text)) for text in invalid)


def test_a_string_that_may_be_valid_is_on_neither_side():
    for schema in {"format": "hostname"}, {"not": {"format": "hostname"}}:
        assert not Grammar.from_json_schema(schema).matches('"xn--bcher-kva"')
    with pytest.raises(GrammarError, match=r'#/items: .*xn--bcher-kva.*ignore=\["format"\]'):
        Grammar.from_json_schema({"items": {"format": "hostname", "const": "xn--bcher-kva"}})


def test_surrogate_pairs_under_a_range_of_characters():
    rng = random.Random(0)
    for _ in range(40):
        low = rng.randrange(0x10000, 0x100000)
        high = low + rng.choice([0, 40, 3000, 60_000])
        grammar = Grammar.from_json_schema({"type": "string", "pattern": f"^[{chr(low)}-{chr(high)}]$"})
        for code in low - 1, low, rng.randint(low, high), high, high + 1, rng.randrange(0x10000, 0x110000):
            text = json.dumps(chr(code))
            for spelling in text, text.upper().replace("U", "u"):
                assert grammar.matches(spelling) == (low <= code <= high)
            assert not any(map(grammar.matches, [text[:7] + '"', text[:9] + "db" + text[11:]]))
