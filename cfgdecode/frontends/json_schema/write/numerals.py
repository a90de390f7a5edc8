"""Regular expressions for JSON numbers. Each text is in range both as an exact decimal and as a double."""

import math
import sys
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache

from cfgdecode import ir
from cfgdecode.errors import LimitExceeded
from cfgdecode.frontends import languages
from cfgdecode.frontends.json_schema.faults import unenforceable
from cfgdecode.frontends.json_schema.sets.scalars import as_exact, list_numbers, scaled
from cfgdecode.frontends.json_schema.sets.shapes import Bound, Numbers
from cfgdecode.frontends.json_schema.write import digits
from cfgdecode.ir import Regex, alt, repeat, seq

WHOLE_DIGITS = 21
FRACTION_DIGITS = 22
MAX_REMAINDERS = 2**20
MAX_LISTED_MULTIPLES = 4096
SAFE_DIGITS = 15  # Any decimal with this many significant digits survives a round trip through a double.

_LARGEST = sys.float_info.max
_BELOW_THE_DOUBLES = Decimal("-1e309")
_SMALLEST = Decimal("5e-324")
_UNIT = 10**FRACTION_DIGITS
_E = ir.chars([(69, 69), (101, 101)])
_ZEROS = repeat("0", 0, 3)
_MINUS = repeat("-", 0, 1)
_MANTISSA = seq(digits.digit(1, 9), repeat(seq(".", repeat(digits.DIGIT, 1, FRACTION_DIGITS)), 0, 1))


def number_regex(numbers: Numbers, precision: int = SAFE_DIGITS) -> Regex | None:
    """The expression for `numbers`, or None if none of them can be written.

    `precision` is the number of significant digits with which a validator will test `multipleOf`.
    """
    if numbers.origin and _remainders(numbers) > MAX_REMAINDERS:
        few = list_numbers(numbers, MAX_LISTED_MULTIPLES)
        if few is None:
            why = f"its digits are past the limit of {MAX_REMAINDERS:,}, and there are too many multiples to list"
            raise unenforceable(numbers.origin, "multipleOf", why, LimitExceeded)
        texts = [f"{Decimal(as_exact(number)):f}" for number in few]
        texts = [text for text in texts if "." not in text or len(text.replace(".", "").lstrip("-0")) <= precision]
        return alt(*texts) if texts else None
    # The cache takes 1 and 1.0 for one key, but a large int bound and a large float bound round differently.
    kinds = [bound and isinstance(bound.value, int) for bound in (numbers.low, numbers.high)]
    step = None if numbers.integer and numbers.step == 1 else numbers.step
    return _regex(numbers.low, numbers.high, step, numbers.excluded_steps, numbers.integer, precision, *kinds)


def _remainders(numbers: Numbers) -> int:
    """How many remainders the core may have to try, to know whether some digits can still become a fitting number."""
    moduli = [scaled(step)[0] for step in numbers.excluded_steps]
    if numbers.step is None or numbers.step == 1:
        return max(moduli, default=1)
    return math.lcm(_without_tens(numbers.step, numbers.excluded_steps)[0], *moduli)


def _without_tens(step: Fraction, excluded_steps: tuple[Fraction, ...]) -> tuple[int, int]:
    """The step's digits as a modulus, and how many trailing zeros can be matched literally instead."""
    modulus = str(scaled(step)[0])
    kept = modulus if excluded_steps else modulus.rstrip("0")
    return int(kept), len(modulus) - len(kept)


@lru_cache(1024)
def _regex(
    low: Bound | None,
    high: Bound | None,
    step: Fraction | None,
    excluded_steps: tuple[Fraction, ...],
    integer: bool,
    precision: int,
    *kinds: bool | None,
) -> Regex | None:
    flipped = low and Bound(low.value.copy_negate() if isinstance(low.value, Decimal) else -low.value, low.exclusive)
    first, last = None if flipped is None else -_last_integer(flipped), None if high is None else _last_integer(high)
    width = max([WHOLE_DIGITS, *(len(str(abs(end))) + 1 for end in (first, last) if end is not None)])
    first, last = 1 - 10**width if first is None else first, 10**width - 1 if last is None else last
    safe = 10**precision - 1
    if (excluded_steps or (step and step.denominator > 1)) and first <= safe and last >= -safe:
        first, last = max(first, -safe), min(last, safe)  # A validator divides these as doubles.
    least, most = _last_decimal(flipped).copy_negate(), _last_decimal(high)
    if not integer:
        first = max(first, math.ceil(least)) if low is None or low.exclusive else first
        last = min(last, math.floor(most)) if high is None or high.exclusive else last
    if step and step.denominator == 1 and not excluded_steps:
        options = _whole_multiples(first, last, step)
        if not integer and least <= most:
            short = _whole_multiples(max(math.ceil(least), -safe), min(math.floor(most), safe), step)
            options += (seq(option, ".0", _ZEROS) for option in short)
        return alt(*options) if options else None
    options = _signed(first, last, digits.whole, negative_zero=False)
    if not integer and (step or excluded_steps):
        options += _short_decimals(least, most, step, precision)
    elif not integer:
        options += _decimals(least, most, FRACTION_DIGITS, 10**WHOLE_DIGITS * _UNIT - 1)
        options += _scientific(least, most)
        if low is None and high is None:
            options.append(_loose_scientific())
    if not options:
        return None
    regex = alt(*options)
    if step and scaled(step)[0] > 1:
        regex = ir.both(regex, ir.multiple(*scaled(step)))
    elif not excluded_steps:
        return regex
    if excluded_steps:
        regex = ir.without(regex, alt(*(ir.multiple(*scaled(excluded_step)) for excluded_step in excluded_steps)))
    return None if languages.is_empty(regex) else regex


def _whole_multiples(first: int, last: int, step: Fraction) -> list[Regex]:
    modulus, zeros = _without_tens(step, ())
    low, high = math.ceil(first / step) * modulus, math.floor(last / step) * modulus
    options: list[Regex] = ["0"] if low <= 0 <= high else []
    signed = [
        option
        for ends in ((low, min(high, -1)), (max(low, 1), high))
        for option in _signed(*ends, digits.whole, negative_zero=False)
    ]
    if signed and (low or high):
        leading = ir.both(alt(*signed), ir.multiple(modulus)) if modulus > 1 else alt(*signed)
        options.append(seq(leading, "0" * zeros))
    return options


def _last_integer(high: Bound) -> int:
    """The greatest integer within an upper bound, whether the bound is read as a decimal or as a double."""
    value = high.value
    if isinstance(value, Decimal) and math.isfinite(double := float(value)):
        value = min(value, Decimal(double))
    return math.ceil(value) - 1 if high.exclusive else math.floor(value)


def _last_decimal(high: Bound | None) -> Decimal:
    """A decimal such that those up to it are within an upper bound, and stay so when they are rounded to a double."""
    if high is None:
        return Decimal(repr(_LARGEST))
    value = Decimal(high.value)
    double = float(value)
    if high.exclusive or double == math.inf or (isinstance(high.value, int) and double > high.value):
        value = max(Decimal(repr(math.nextafter(double, -math.inf))), _BELOW_THE_DOUBLES)
    return value


def _signed(low: int, high: int, magnitudes: Callable[[int, int], Regex], *, negative_zero: bool) -> list[Regex]:
    if low > high:
        return []
    if low == -high and negative_zero:
        return [seq(_MINUS, magnitudes(0, high))] if high else [magnitudes(0, 0)]
    options = [magnitudes(max(low, 0), high)] if high >= 0 else []
    if low < 0:
        options.append(seq("-", magnitudes(max(-high, 0 if negative_zero else 1), -low)))
    return options


def _units(value: Decimal, scale: int) -> int:
    """`value` in units of the digit `scale` places after the point, rounded down."""
    numerator, denominator = value.as_integer_ratio()
    return int(numerator * 10**scale // denominator if scale >= 0 else numerator // (denominator * 10**-scale))


def _decimals(least: Decimal, most: Decimal, scale: int, limit: int) -> list[Regex]:
    if least > most:
        return []
    low, high = max(-_units(least.copy_negate(), scale), -limit), min(_units(most, scale), limit)
    return _signed(low, high, lambda a, b: digits.decimal(a, b, scale), negative_zero=True)


def _short_decimals(least: Decimal, most: Decimal, step: Fraction | None, precision: int) -> list[Regex]:
    """Decimals so short that parsing them loses no digit, and so cannot change whether they are multiples."""
    if step is None:
        return [ir.length(option, 0, precision + 1) for option in _decimals(least, most, precision - 1, _UNIT**2)]
    options, scale, largest = [], scaled(step)[1], max(least.copy_abs(), most.copy_abs())
    # The larger the number, the fewer places are left for the fraction.
    for places in range(min(max(scale, 1), FRACTION_DIGITS), 0, -1):
        options += _decimals(least, most, places, 10**precision - 1)
        if largest.adjusted() < precision - places:
            break
    if scale > FRACTION_DIGITS:
        options += _decimals(least, most, scale, 10**precision - 1)
    if options and not scale:
        options = [ir.both(alt(*options), seq(ir.ANY_TEXT, ".0"))]
    return [seq(alt(*options), _ZEROS)] if options else []


def _scientific(least: Decimal, most: Decimal) -> list[Regex]:
    """Scientific notation with one non-zero digit before the point."""
    if least == most.copy_negate():
        return [seq(_MINUS, option) for option in _magnitudes(_SMALLEST, most)]
    negative = _magnitudes(max(most.copy_negate(), _SMALLEST), least.copy_negate())
    return [*_magnitudes(max(least, _SMALLEST), most), *([seq("-", alt(*negative))] if negative else [])]


def _magnitudes(least: Decimal, most: Decimal) -> list[Regex]:
    if least > most:
        return []
    first, last = least.adjusted(), most.adjusted()
    low, high = -_units(least.copy_negate(), FRACTION_DIGITS - first), _units(most, FRACTION_DIGITS - last)
    top = 10 * _UNIT - 1
    edges = [(low, high, first)] if first == last else [(low, top, first), (_UNIT, high, last)]
    options = [_with_exponent(*edge) for edge in edges if edge[0] <= edge[1]]
    if first + 1 < last:
        options.append(seq(_MANTISSA, _E, _exponents(first + 1, last - 1)))
    return options


@lru_cache(64)
def _with_exponent(low: int, high: int, exponent: int) -> Regex:
    mantissas = [digits.decimal(low, high, FRACTION_DIGITS)]
    if (first := -(-low // _UNIT)) <= high // _UNIT:
        mantissas.append(digits.digit(first, high // _UNIT))
    return seq(alt(*mantissas), _E, _exponents(exponent, exponent))


@lru_cache(64)
def _exponents(low: int, high: int) -> Regex:
    options = []
    for sign, first, last in ("-", max(-high, 1), -low), (repeat("+", 0, 1), max(low, 0), high):
        if first <= last:
            padded = [seq("0", digits.digit(first, min(last, 9)))] if first < 10 else []
            options.append(seq(sign, alt(digits.whole(first, last), *padded)))
    return alt(*options)


def _loose_scientific() -> Regex:
    """Any mantissa, with an exponent too short to overflow."""
    mantissa = seq(
        digits.whole(0, 10**WHOLE_DIGITS - 1), repeat(seq(".", repeat(digits.DIGIT, 1, FRACTION_DIGITS)), 0, 1)
    )
    return seq(_MINUS, mantissa, _E, repeat(alt("+", "-"), 0, 1), repeat(digits.DIGIT, 1, 2))
