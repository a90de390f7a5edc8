"""Intersection, complement and membership for strings, numbers and constants."""

import math
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise

from cfgdecode import ir
from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.frontends import languages
from cfgdecode.frontends.json_schema.memos import Memo
from cfgdecode.frontends.json_schema.sets.shapes import (
    ALL_BOOLEANS,
    ALL_STRINGS,
    BOOLEAN,
    ENDLESS,
    NUMBER,
    STRING,
    Bound,
    Constants,
    Exact,
    Numbers,
    Shape,
    Strings,
)
from cfgdecode.frontends.json_schema.sets.strings import Language, within_lengths


def meet_constants(constants: Constants, other: Shape) -> Constants | None:
    values = constants.values
    if isinstance(other, Constants):
        candidates = min(values, other.values, key=len)
        kept = {value: values[value] for value in candidates if value in values and value in other.values}
    elif isinstance(other, Strings):
        kept = {value: value for value in values if has_string(other, value)}
    else:
        assert isinstance(other, Numbers)
        kept = {x: int(x) if other.integer else written for x, written in values.items() if has_number(other, x)}
    return Constants(constants.kind, kept) if kept else None


def complement_constants(constants: Constants) -> list[Shape]:
    if constants.kind == STRING:
        return [Strings(excluded=frozenset(constants.values))]
    if constants.kind == NUMBER:
        bounds = [None, *(Bound(value, True) for value in sorted(constants.values)), None]
        return [Numbers(low, high) for low, high in pairwise(bounds)]
    others = {value: value for value in ALL_BOOLEANS.values if value not in constants.values}
    return [Constants(BOOLEAN, others)] if constants.kind == BOOLEAN and others else []


def has_string(strings: Strings, text: str) -> bool:
    return (
        strings.least <= len(text) <= strings.most
        and text not in strings.excluded
        and all(language.holds(text) for language in strings.matched)
        and not any(language.holds(text) for language in strings.unmatched)
    )


def meet_strings(a: Strings, b: Strings) -> Strings | None:
    least, most = max(a.least, b.least), min(a.most, b.most)
    matched = tuple(dict.fromkeys(a.matched + b.matched))
    unmatched = tuple(dict.fromkeys(a.unmatched + b.unmatched))
    if least > most or any(language in unmatched for language in matched):
        return None
    if any(x.is_apart_from(y) for x in a.matched for y in b.matched):
        return None
    unmatched = tuple(x for x in unmatched if not any(x.is_apart_from(y) for y in matched))
    return Strings(least, most, matched, unmatched, a.excluded | b.excluded)


def covers_strings(a: Strings, b: Strings) -> bool:
    """Whether `a` is known to include `b`, because `b` has every constraint of `a`."""
    return (
        a.least <= b.least
        and a.most >= b.most
        and all(language in b.matched for language in a.matched)
        and all(language in b.unmatched for language in a.unmatched)
        and a.excluded <= b.excluded
    )


def complement_strings(strings: Strings) -> list[Shape]:
    shapes: list[Shape] = [Strings(unmatched=(language,)) for language in strings.matched]
    shapes += (Strings(matched=(language,)) for language in strings.unmatched)
    if strings.least:
        shapes.append(Strings(most=strings.least - 1))
    if strings.most < ENDLESS:
        shapes.append(Strings(least=strings.most + 1))
    if strings.excluded:
        shapes.append(Constants(STRING, {text: text for text in sorted(strings.excluded)}))
    return shapes


def sole_program(strings: Strings) -> ir.Program | None:
    """The grammar of these strings, if one grammar is their only constraint."""
    if len(strings.matched) != 1 or not covers_strings(strings, Strings(matched=strings.matched)):
        return None
    return strings.matched[0].program


_regexes: Memo[ir.Regex | None] = Memo()


def string_regex(strings: Strings, *, sure: bool = True) -> ir.Regex | None:
    """The strings that every validator accepts, or without `sure` that some validator may. None if there are none."""
    if strings is ALL_STRINGS:
        return ir.ANY_TEXT
    if sure and any(language.program for language in strings.matched + strings.unmatched):
        raise GrammarError(
            "a grammar with rules must be all that limits its string, which can be no key. "
            "Put the limit into the grammar, or use Grammar.from_regex"
        )
    key = strings.least, strings.most, strings.matched, strings.unmatched, strings.excluded, sure
    try:
        return _regexes.known[key]
    except KeyError:
        size = sum(map(len, strings.excluded))
    for language in strings.matched + strings.unmatched:
        size += language.length + language.ranges
    return _regexes.keep(key, _string_regex(*key), size)


def _string_regex(
    least: int,
    most: int,
    matched: tuple[Language, ...],
    unmatched: tuple[Language, ...],
    excluded: frozenset[str],
    sure: bool,
) -> ir.Regex | None:
    if least >= ir.MAX_COUNT:
        raise LimitExceeded(f"a string of {least:,} characters is past the limit on counts, {ir.MAX_COUNT - 1:,}")
    limit = None if most == ENDLESS else min(most, ir.MAX_COUNT - 1)
    bounded = bool(least) or limit is not None
    removed = [language.outer if sure else language.inner for language in unmatched]
    removed += (text for text in sorted(excluded) if is_writable(text))
    regex = ir.ANY_TEXT
    if matched:
        regex = ir.both(*(language.inner if sure else language.outer for language in matched))
    if len(matched) == 1 and matched[0].is_inhabited and not removed:
        fitted = within_lengths(regex, least, limit) if bounded else regex
        if fitted is not None:
            return fitted
    if removed:
        regex = ir.without(regex, ir.alt(*removed))
    if bounded:
        regex = ir.length(regex, least, limit) if matched or removed else ir.repeat(ir.ANY_CHAR, least, limit)
    inhabited = not matched and not unmatched and (not excluded or limit is None)
    return regex if inhabited or not languages.is_empty(regex) else None


def is_writable(text: str) -> bool:
    """Whether it is free of lone surrogates, which UTF-8 cannot hold."""
    return text.isascii() or text.encode(errors="replace").decode() == text


def has_number(numbers: Numbers, value: Exact) -> bool:
    point = Bound(value, False)
    return (
        _is_interval(numbers.low, point)
        and _is_interval(point, numbers.high)
        and (numbers.step is None or Fraction(value) % numbers.step == 0)
        and all(Fraction(value) % step for step in numbers.excluded_steps)
    )


def upper_order(bound: Bound) -> tuple[Exact, bool]:
    """Sorts upper bounds from the tightest."""
    return bound.value, not bound.exclusive


def meet_numbers(a: Numbers, b: Numbers) -> Numbers | None:
    low = max(a.low, b.low) if a.low and b.low else a.low or b.low
    high = min(a.high, b.high, key=upper_order) if a.high and b.high else a.high or b.high
    step = a.step or b.step
    if a.step and b.step:
        numerator = math.lcm(a.step.numerator, b.step.numerator)
        step = Fraction(numerator, math.gcd(a.step.denominator, b.step.denominator))
    excluded_steps = tuple(dict.fromkeys(a.excluded_steps + b.excluded_steps))
    if not _is_interval(low, high) or (step and any(step % excluded_step == 0 for excluded_step in excluded_steps)):
        return None
    return Numbers(low, high, step, excluded_steps, a.integer or b.integer, a.origin or b.origin)


def complement_numbers(numbers: Numbers) -> list[Shape]:
    shapes: list[Shape] = [
        Numbers(step=step, integer=step == 1, origin=numbers.origin) for step in numbers.excluded_steps
    ]
    if numbers.low:
        shapes.append(Numbers(high=Bound(numbers.low.value, not numbers.low.exclusive)))
    if numbers.high:
        shapes.append(Numbers(low=Bound(numbers.high.value, not numbers.high.exclusive)))
    if numbers.step:
        shapes.append(Numbers(excluded_steps=(numbers.step,), origin=numbers.origin))
    return shapes


def list_numbers(numbers: Numbers, limit: int) -> Iterator[Fraction] | None:
    """All of the numbers, unless there may be more than `limit`."""
    low, high, step = numbers.low, numbers.high, numbers.step
    if not low or not high:
        return None
    first, last = Fraction(low.value), Fraction(high.value)
    if step is None:
        if first < last:
            return None
        candidates = [first] if first == last else []
    else:
        counts = range(math.ceil(first / step), math.floor(last / step) + 1)
        if counts.stop - counts.start > limit + 2:
            return None
        candidates = [count * step for count in counts]
    ends = [end for end, bound in ((first, low), (last, high)) if bound.exclusive]
    return (x for x in candidates if x not in ends and all(x % step for step in numbers.excluded_steps))


def _is_interval(low: Bound | None, high: Bound | None) -> bool:
    if low is None or high is None:
        return True
    return low.value < high.value or (low.value == high.value and not low.exclusive and not high.exclusive)


def as_exact(number: Fraction) -> Exact:
    whole, scale = scaled(number)
    return Decimal(f"{whole}e-{scale}") if scale else whole


def scaled(number: Fraction) -> tuple[int, int]:
    """Writes a decimal as `(n, scale)`, such that it equals `n / 10**scale`."""
    scale = 0
    while 10**scale % number.denominator:
        scale += 1
    return number.numerator * 10**scale // number.denominator, scale
