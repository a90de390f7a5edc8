"""The strings that Pydantic reads as dates, addresses and the like. It is stricter than the JSON Schema formats."""

import datetime
from collections.abc import Callable, Iterable

from cfgdecode import ir
from cfgdecode.frontends.characters.ranges import SPACES
from cfgdecode.frontends.json_schema.read import formats
from cfgdecode.frontends.json_schema.read.formats import CLOCK, optional, piece
from cfgdecode.ir import Regex, alt, repeat, seq

ASCII = repeat(ir.chars([(0, 0x7F)]))
_VISIBLE = ir.chars([*SPACES, (0x85, 0x85)], negated=True)
STRIPPED = optional(_VISIBLE, optional(ir.ANY_TEXT, _VISIBLE))

_LABEL = "[a-zA-Z0-9]+(-[a-zA-Z0-9]+)*"
_PORT = r"[1-9]\d{0,3}|[1-5]\d{4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]"
_RESERVED_DOMAINS = "arpa", "invalid", "local", "localhost", "onion", "test"
# The offsets from UTC that some time zone has, in seconds: each whole hour, and a few that are not.
_ODD_HOURS = -9.5, -3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 6.5, 8.75, 9.5, 10.5, 12.75, 13.75
OFFSETS_IN_USE = [int(hours * 3600) for hours in (*range(-12, 15), *_ODD_HOURS)]


def clock(zone: str | int | None) -> Regex:
    """A time of day. `zone` is "aware", "naive", an offset in seconds, or None for any."""
    if isinstance(zone, int):
        offset: Regex = f"{'-' if zone < 0 else '+'}{abs(zone) // 3600:02}:{abs(zone) // 60 % 60:02}"
        offset = offset if zone else alt("Z", offset)
    else:
        offset = "" if zone == "naive" else repeat(piece(f"Z|[+-]{CLOCK}"), int(zone == "aware"), 1)
    return seq(piece(rf"{CLOCK}:[0-5]\d(\.\d{{1,6}})?"), offset)


def duration() -> Regex:
    """An ISO 8601 duration, with few enough digits that a timedelta holds it."""
    seconds = r"\d{1,8}(\.\d{1,6})?S"
    time = piece(rf"T(\d{{1,4}}H(\d{{1,6}}M)?({seconds})?|\d{{1,6}}M({seconds})?|{seconds})")
    days = piece(r"\d{1,4}Y(\d{1,4}M)?(\d{1,6}D)?|\d{1,4}M(\d{1,6}D)?|\d{1,6}D")
    return seq(optional("-"), "P", alt(seq(days, optional(time)), time, piece(r"\d{1,4}W")))


def byte_size() -> Regex:
    return piece(r"\d{1,15}(\.\d{1,6})? ?([KMGTPE]i?)?B")


def beyond(bound: datetime.date | datetime.time, *, above: bool, inclusive: bool) -> Regex:
    """Texts that sort after, or before, the bound. Within the bound's own second only the exact text may do."""
    whole = bound.replace(microsecond=0, tzinfo=None) if hasattr(bound, "microsecond") else bound  # type: ignore[call-arg]
    text, fraction = whole.isoformat(), getattr(bound, "microsecond", 0)
    options = [
        seq(text[:index], ir.chars([(ord(digit) + 1, 57) if above else (48, ord(digit) - 1)]), ir.ANY_TEXT)
        for index, digit in enumerate(text)
        if digit.isdigit() and digit != ("9" if above else "0")
    ]
    if above and inclusive and not fraction:
        options.append(seq(text, ir.ANY_TEXT))
    elif not above and (inclusive or fraction):
        options.append(seq(text, piece(r"([^.].*)?")))
    return alt(*options)


def uuid(version: int | None) -> Regex:
    digit = "[0-9a-fA-F]"
    marked = f"{version}{digit}{{3}}-[89abAB]{digit}{{3}}" if version else f"{digit}{{4}}-{digit}{{4}}"
    return piece(f"{digit}{{8}}-{digit}{{4}}-{marked}-{digit}{{12}}")


def url(schemes: Iterable[str] | None) -> Regex:
    # A last label that begins with a digit is read as part of an IPv4 address.
    host = alt(piece(rf"({_LABEL}\.)*[a-zA-Z][a-zA-Z0-9]*(-[a-zA-Z0-9]+)*"), formats.ipv4())
    character = alt(piece(r"[\w.~!$&'()*+,;=:@/?-]"), piece("%[0-9a-fA-F]{2}"))
    path = seq(optional(piece("[/?]"), repeat(character)), optional("#", repeat(character)))
    authority = seq("://", host, optional(":", piece(_PORT)))
    if schemes is None:
        return seq(ir.without(piece("[a-z][a-z0-9+.-]*"), "file"), authority, path)
    return seq(
        alt(
            *(
                seq("file:///", optional(piece(r"\w"), repeat(character)))
                if scheme == "file"
                else seq(scheme, authority)
                for scheme in schemes
            )
        ),
        path,
    )


def _email() -> Regex:
    local = ir.length(piece(r"[\w+-]+(\.[\w+-]+)*"), 0, 64)
    top = ir.without(piece("[a-z]{2,24}"), alt(*_RESERVED_DOMAINS))
    return seq(local, "@", ir.length(piece(rf"({_LABEL}\.)+"), 0, 64), top)


def _interface(version: int) -> Regex:
    if version == 4:
        return seq(formats.ipv4(), optional("/", piece(r"[12]?\d|3[0-2]")))
    return seq(formats.ipv6(), optional("/", piece(r"[1-9]?\d|1[01]\d|12[0-8]")))


def _base64(signs: str) -> Regex:
    digit = f"[A-Za-z0-9{signs}]"
    return piece(f"({digit}{{4}})*({digit}[AQgw]==|{digit}{{2}}[AEIMQUYcgkosw048]=)?")


ENCODINGS: dict[str, Callable[[], Regex]] = {
    "base64": lambda: _base64("_-"),
    "hex": lambda: piece("([0-9a-fA-F]{2})*"),
}
# By the format that Pydantic gives the type.
FORMATS: dict[str, Callable[[], Regex]] = {
    "email": _email,
    "name-email": _email,
    "fraction": lambda: piece(r"-?\d{1,20}(/[1-9]\d{0,19})?"),
    "ipv4interface": lambda: _interface(4),
    "ipv6interface": lambda: _interface(6),
    "ipvanyaddress": lambda: alt(formats.ipv4(), formats.ipv6()),
    "ipvanyinterface": lambda: alt(_interface(4), _interface(6)),
}
UNSUPPORTED_FORMATS = frozenset(
    ["base64", "base64url", "color", "directory-path", "file-path", "multi-host-uri", "regex", "zoneinfo"]
) | {"ipv4network", "ipv6network", "ipvanynetwork"}
