"""Regular expressions for runs of digits between two bounds."""

from cfgdecode import ir
from cfgdecode.ir import Regex, alt, repeat, seq

DIGIT = ir.chars([(48, 57)])


def digit(low: int, high: int) -> Regex:
    return str(low) if low == high else (ir.CHARS, (48 + low, 49 + high))


def whole(low: int, high: int) -> Regex:
    """The numbers from `low` to `high`, both from 0 up, without leading zeros."""
    first, last = str(low), str(high)
    if len(first) == len(last):
        return alt(*same_width(first, last))
    options: list[Regex] = []
    shortest, longest = len(first), len(last)
    if low == 0:
        options.append("0")
    elif first.rstrip("0") != "1":
        options += same_width(first, "9" * shortest)
        shortest += 1
    if last.strip("9"):
        options += same_width("1".ljust(longest, "0"), last)
        longest -= 1
    if shortest <= longest:
        options.append(seq(digit(1, 9), repeat(DIGIT, shortest - 1, longest - 1)))
    return alt(*options)


def same_width(low: str, high: str) -> list[Regex]:
    """Alternatives for the runs from `low` to `high`, which are equally long."""
    if low == high:
        return [low]
    width = len(low)
    fork = next(index for index in range(width) if low[index] != high[index])
    low_end, high_end = max(len(low.rstrip("0")) - 1, fork), max(len(high.rstrip("9")) - 1, fork)
    # Each span copies the digits of one bound up to an index, and has a range of digits there.
    spans = [(low, fork, int(low[fork]) + (low_end > fork), int(high[fork]) - (high_end > fork))]
    spans += [(low, index, int(low[index]) + (index < low_end), 9) for index in range(fork + 1, low_end + 1)]
    spans += [(high, index, 0, int(high[index]) - (index < high_end)) for index in range(fork + 1, high_end + 1)]
    return [
        seq(bound[:index], digit(first, last), repeat(DIGIT, width - index - 1, width - index - 1))
        for bound, index, first, last in spans
        if first <= last
    ]


def fraction(low: str, high: str | None, room: int, least: int = 1) -> Regex:
    """Up to `room` digits after a point, with a value from `low` to `high`. The bounds have no trailing zeros."""
    if not low and not high:
        return repeat(DIGIT if high is None else "0", least, room)
    first, last = int(low[:1] or 0), 9 if high is None else int(high[:1])
    if high is not None and first == last:
        options = [seq(str(first), fraction(low[1:], high[1:], room - 1, 0))]
    else:
        options = []
        if low[1:]:
            options.append(seq(str(first), fraction(low[1:], None, room - 1, 0)))
            first += 1
        if high is not None:
            options.append(seq(str(last), fraction("", high[1:], room - 1, 0)))
            last -= 1
        if first <= last:
            options.append(seq(digit(first, last), repeat(DIGIT, 0, room - 1)))
    return alt(*options) if low or least else alt("", *options)


def decimal(low: int, high: int, scale: int) -> Regex:
    """Numbers with up to `scale` digits after a point, from `low / 10**scale` to `high / 10**scale`."""
    unit = 10**scale
    (first, low_rest), (last, high_rest) = divmod(low, unit), divmod(high, unit)
    above = str(low_rest).zfill(scale).rstrip("0")
    below = None if high_rest == unit - 1 else str(high_rest).zfill(scale).rstrip("0")
    if first == last:
        return seq(f"{first}.", fraction(above, below, scale))
    options = []
    if above:
        options.append(seq(f"{first}.", fraction(above, None, scale)))
        first += 1
    if below is not None:
        options.append(seq(f"{last}.", fraction("", below, scale)))
        last -= 1
    if first <= last:
        options.append(seq(whole(first, last), ".", repeat(DIGIT, 1, scale)))
    return alt(*options)
