"""The formats that are enforced. Each is what is surely valid, and beside it all that might be."""

from collections.abc import Callable
from functools import cache

from cfgdecode import ir
from cfgdecode.frontends.json_schema.sets.shapes import (
    ALL_INTEGERS,
    Bound,
    Numbers,
)
from cfgdecode.frontends.json_schema.sets.strings import Language
from cfgdecode.frontends.regex import Flavour, lower_pattern
from cfgdecode.ir import Regex, alt, repeat, seq


@cache
def piece(pattern: str) -> Regex:
    """The texts that match all of `pattern`."""
    return lower_pattern(pattern, flavour=Flavour.ECMASCRIPT).regex


def optional(*parts: Regex) -> Regex:
    return repeat(seq(*parts), 0, 1)


CLOCK = r"([01]\d|2[0-3]):[0-5]\d"
_FRACTION = r"(\.\d+)?"
_OCTET = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_PLAIN = r"\w.~!$&'()*+,;=\-"  # RFC 3986's unreserved characters and sub-delimiters.


def date(year: str = r"([1-9]\d{3}|0([1-9]\d\d|0([1-9]\d|0[1-9])))") -> Regex:
    """By default without the year 0, which many readers refuse."""
    day = r"-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
    fourth = piece("0[48]|[2468][048]|[13579][26]")
    return alt(piece(year + day), seq(alt(seq(piece(r"\d\d"), fourth), seq(fourth, "00")), "-02-29"))


def _dates() -> tuple[Regex, Regex]:
    return date(), alt(date(r"\d{4}"), "0000-02-29")


def _times() -> tuple[Regex, Regex]:
    # A leap second is valid at 23:59 UTC only. It is written only without an offset.
    rest = f"{_FRACTION}([Zz]|[+-]{CLOCK})"
    return piece(rf"{CLOCK}:[0-5]\d{rest}|23:59:60{_FRACTION}([Zz]|\+00:00)"), piece(rf"{CLOCK}:([0-5]\d|60){rest}")


def _date_times() -> tuple[Regex, Regex]:
    inner, outer = (seq(day, piece("[Tt]"), time) for day, time in zip(_dates(), _times(), strict=True))
    return inner, outer


def _duration() -> Regex:
    time = piece(r"T\d+(H(\d+M(\d+S)?)?|M(\d+S)?|S)")
    return seq("P", alt(seq(piece(r"\d+(Y(\d+M(\d+D)?)?|M(\d+D)?|D)"), optional(time)), time, piece(r"\d+W")))


def _hostnames() -> tuple[Regex, Regex]:
    # Hyphens in the third and fourth place mark Punycode, which a regular expression cannot check.
    end, middle = "[a-zA-Z0-9]", "[a-zA-Z0-9-]"
    sure = f"{end}({middle}?{end}|{middle}{middle}{end}|{middle}({end}{middle}|-{end}){middle}{{0,58}}{end})?"
    labels = piece(sure), piece(f"{end}({middle}{{0,61}}{end})?")
    inner, outer = (ir.length(seq(label, repeat(seq(".", label))), 0, 253) for label in labels)
    return inner, outer


def _emails() -> tuple[Regex, Regex]:
    atom = r"[\w!#$%&'*+/=?^`{|}~-]+"
    local = ir.length(piece(rf'{atom}(\.{atom})*|"[ !#-\[\]-~]+"'), 0, 64)
    literal = seq("[", alt(ipv4(), seq("IPv6:", ipv6())), "]")
    return seq(local, "@", alt(_hostnames()[0], literal)), piece(r"[^]+@[^@]+")


def ipv4() -> Regex:
    return seq(piece(_OCTET), repeat(seq(".", piece(_OCTET)), 3, 3))


@cache
def ipv6() -> Regex:
    group = piece("[0-9a-fA-F]{1,4}")
    leading = seq(group, ":")
    last_two = alt(seq(leading, group), ipv4())
    endings = [*(seq(repeat(leading, count, count), last_two) for count in range(5, -1, -1)), group, ""]
    options = [seq(repeat(leading, 6, 6), last_two), seq("::", endings[0])]
    options += (seq(optional(repeat(leading, 0, most), group), "::", end) for most, end in enumerate(endings[1:]))
    return alt(*options)


def _uri(relative: bool) -> Regex:
    def run(more: str, least: int = 0) -> Regex:
        return repeat(alt(piece(f"[{_PLAIN}{more}]"), piece("%[0-9a-fA-F]{2}")), least)

    host = alt(seq("[", alt(ipv6(), piece(rf"[vV][0-9a-fA-F]+\.[{_PLAIN}:]+")), "]"), run(""))
    segments = optional("/", run(":@/"))
    with_host = seq("//", optional(run(":"), "@"), host, piece(r"(:\d*)?"), segments)
    rootless = optional(run(":@", 1), segments)
    start = seq(piece("[a-zA-Z][a-zA-Z0-9+.-]*:"), alt(with_host, seq(optional("/"), rootless)))
    if relative:
        start = alt(start, with_host, seq("/", rootless), optional(run("@", 1), segments))
    rest = run(":@/?")
    return seq(start, optional("?", rest), optional("#", rest))


_EXACT: dict[str, Callable[[], Regex]] = {
    "duration": _duration,
    "ipv4": ipv4,
    "ipv6": ipv6,
    "uri": lambda: _uri(False),
    "uri-reference": lambda: _uri(True),
    "uuid": lambda: piece("[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"),
    "json-pointer": lambda: piece("(/([^~]|~[01])*)?"),
}
_BRACKETED = {"date": _dates, "time": _times, "date-time": _date_times, "hostname": _hostnames, "email": _emails}
NAMES = frozenset([*_EXACT, *_BRACKETED])


@cache
def language(name: str) -> Language:
    inner, outer = _BRACKETED[name]() if name in _BRACKETED else [_EXACT[name]()] * 2
    return Language(inner, outer, name)


def _integers(low: int, high: int) -> Numbers:
    return Numbers(Bound(low, False), Bound(high, False), ALL_INTEGERS.step, integer=True)


# From OpenAPI's registry of formats, and Rust's schemars, which calls `isize` and `usize` "int" and "uint".
_BITS = {"8": 8, "16": 16, "32": 32, "64": 64, "128": 128, "": 64}
INTEGERS = {
    **{f"int{name}": _integers(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for name, bits in _BITS.items()},
    **{f"uint{name}": _integers(0, 2**bits - 1) for name, bits in _BITS.items()},
    "double-int": _integers(1 - 2**53, 2**53 - 1),
}


@cache
def integer_language(name: str) -> Language:
    """An integer format on a string, as Protocol Buffers write the integers that JavaScript cannot hold."""
    low, high = INTEGERS[name].low, INTEGERS[name].high
    assert low and high
    negative = [seq("-", _from_one_to(str(-low.value)))] if low.value else []
    regex = alt("0", _from_one_to(str(high.value)), *negative)
    return Language(regex, regex)


def _from_one_to(last: str) -> Regex:
    """A smaller number is shorter, or has a lower digit at the first place where the two differ."""
    options = [last, rf"[1-9]\d{{0,{len(last) - 2}}}"]
    for index, digit in enumerate(map(int, last)):
        if digit > (lowest := 0 if index else 1):
            options.append(rf"{last[:index]}[{lowest}-{digit - 1}]\d{{{len(last) - index - 1}}}")
    return piece("|".join(options))
