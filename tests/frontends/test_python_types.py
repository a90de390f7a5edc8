"""Pydantic reads whatever a type's grammar writes, and the grammar has what Pydantic writes."""

import collections
import dataclasses
import datetime as dt
import enum
import gc
import ipaddress
import json
import pathlib
import random
import re
import uuid
import weakref
from collections.abc import Callable, Hashable, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Any, Literal, NamedTuple

import pydantic
import pytest
from pydantic import AfterValidator, AliasChoices, AliasPath, BaseModel, ConfigDict, Field, StringConstraints
from pydantic.json_schema import SkipJsonSchema
from random_schemas import random_sentence
from typing_extensions import TypeAliasType, TypedDict

from cfgdecode import Grammar, OutputError
from cfgdecode.errors import CfgdecodeError, GrammarError, LimitExceeded
from cfgdecode.frontends.python_types import compile_type

pytestmark = pytest.mark.masks


class Armor(enum.Enum):
    LEATHER = "leather"
    PLATE = 'plate "mail"'


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 20


class Character(BaseModel):
    name: str = Field(max_length=10)
    age: int = Field(ge=0, le=120)
    armor: Armor
    level: Level = Level.LOW


class Tree(BaseModel):
    label: str
    children: list["Tree"] = []


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


class Aliased(BaseModel):
    first: int = Field(alias="First Name")
    second: int = Field(validation_alias=AliasChoices(AliasPath("a", 0), "2nd"))


class Trimmed(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True, str_min_length=2, str_max_length=3)
    text: str


class Extensible(BaseModel):
    model_config = ConfigDict(extra="allow")
    size: int


class Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", val_json_bytes="base64", ser_json_bytes="base64")
    when: dt.datetime
    data: bytes
    price: Decimal
    pair: tuple[int, float]


class Empty(BaseModel):
    pass


@dataclasses.dataclass
class Point:
    x: float
    y: float = 0.0


class Movie(TypedDict, total=False):
    title: str
    year: int


class Pair(NamedTuple):
    left: int
    right: str = ""


class Frozen(BaseModel, frozen=True):
    parts: frozenset["Frozen"] = frozenset()

    @pydantic.model_validator(mode="after")
    def unchanged(self):
        return self


Day = TypeAliasType("Day", dt.date)


class Stay(BaseModel):
    booked: Day
    start: Annotated[Day, Field(ge=dt.date(9000, 1, 1))]
    end: Day


class Sparse(BaseModel):
    """Pydantic looks for these under keys that a random walk likes."""

    model_config = ConfigDict(extra="allow", populate_by_name=True)
    a: int = Field(0, alias="first")
    b: SkipJsonSchema[int] = 0
    c: int = Field(0, json_schema_extra={"required": True})
    hook: Callable[[], int] = Field(int, exclude=True)


class ByName(BaseModel):
    model_config = ConfigDict(validate_by_alias=False, validate_by_name=True)
    size: int = Field(alias="Size")


def checked(annotation, **limits):
    """Pydantic applies limits that follow a validator in a function of its own."""
    return Annotated[annotation, AfterValidator(lambda value: value), Field(**limits)]


NOON = dt.datetime(2024, 2, 29, 12, 0, 0)
ZONED = NOON.replace(tzinfo=dt.timezone(dt.timedelta(hours=2)))
SAMPLES = [
    (int, -(2**63)),
    (float, 1.7976931348623157e308),
    (float, 5e-324),
    (bool, True),
    (None, None),
    (str, 'a"\n😀'),
    (bytes, b"abc"),
    (complex, 1.5 - 2j),
    (Any, {"a": [1, None]}),
    (int | None, None),
    (Literal[1, "a", None], "a"),
    (Level, Level.HIGH),
    (Annotated[int, Field(gt=-7, lt=1000, multiple_of=7)], 994),
    (Annotated[float, Field(gt=0, lt=1)], 1e-300),
    (Annotated[float, Field(gt=10**17, lt=1e18)], 5e17),
    (Annotated[float, Field(multiple_of=0.1, ge=-1e6, le=1e6)], 0.3),
    (Annotated[float, Field(multiple_of=0.01, ge=1_250_000.25, le=1_250_000.25)], 1_250_000.25),
    (Annotated[str, Field(pattern=r"^\w+ \w+$")], "José हिन्दी"),
    (Annotated[str, Field(pattern=re.compile(r"^\w+\W$"))], "é²\u0301"),
    (Annotated[str, Field(pattern=r"\bné\b")], "il est né ici"),
    (Annotated[str, Field(pattern="^[[:alpha:]_]+[^[:digit:]]$")], "a_é"),
    (Annotated[dt.datetime, Field(ge=ZONED, lt=ZONED + dt.timedelta(hours=1))], ZONED),
    (Annotated[int | float, Field(ge=3)], 3.5),
    (Annotated[str | list[int], Field(max_length=1)], [1]),
    (Annotated[str, Field(pattern=r"^\W\D\S[^\w][^\d\s]$")], "!a!!é"),
    (Annotated[str, Field(pattern=r"(?i)\Ak[^s]\z")], "Kx"),
    (Annotated[str, Field(pattern=r"\bab\b")], "x ab"),
    (Annotated[str, Field(pattern=re.compile("^ab.$", re.IGNORECASE))], "AB!"),
    (Annotated[str, AfterValidator(str), Field(pattern="^[ab]+$", max_length=2)], "ab"),
    (Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2)], "a"),
    (Annotated[bytes, Field(min_length=1, max_length=2)], b"ab"),
    (Decimal, Decimal("12.50")),
    (Annotated[Decimal, Field(max_digits=5, decimal_places=2, ge=Decimal("0.05"))], Decimal("999.99")),
    (Annotated[Decimal, Field(max_digits=3)], Decimal("-0.125")),
    (Annotated[Decimal, Field(max_digits=2, decimal_places=2)], Decimal("0.25")),
    (Annotated[Decimal, Field(multiple_of=Decimal("0.05"), lt=3)], Decimal("2.95")),
    (Fraction, Fraction(-1, 3)),
    (dt.date, dt.date(1, 1, 1)),
    (dt.time, dt.time(23, 59, 59, 999999)),
    (dt.datetime, NOON),
    (dt.datetime, ZONED),
    (dt.timedelta, dt.timedelta(days=-400, seconds=3, microseconds=5)),
    (pydantic.AwareDatetime, ZONED),
    (pydantic.NaiveDatetime, NOON),
    (pydantic.PastDate, dt.date(2001, 1, 1)),
    (pydantic.PastDatetime, NOON),
    (Annotated[dt.date, Field(gt=dt.date(2024, 2, 27), le=dt.date(2024, 3, 1))], dt.date(2024, 3, 1)),
    (Annotated[dt.datetime, Field(ge=NOON, le=NOON + dt.timedelta(seconds=2))], NOON),
    (Annotated[dt.datetime, Field(ge=ZONED, lt=ZONED + dt.timedelta(hours=1))], ZONED.astimezone(dt.timezone.utc)),
    (Annotated[dt.time, Field(gt=dt.time(9), lt=dt.time(9, 0, 3))], dt.time(9, 0, 1)),
    (uuid.UUID, uuid.UUID(int=7)),
    (pydantic.UUID4, uuid.UUID(int=7, version=4)),
    (pydantic.HttpUrl, "https://example.org:8080/a?b=c#d"),
    (pydantic.AnyUrl, "ftp://10.0.0.1/x"),
    (pydantic.FileUrl, "file:///a/b"),
    (ipaddress.IPv4Address, "10.0.0.1"),
    (ipaddress.IPv6Interface, "::1/64"),
    (pydantic.IPvAnyAddress, "::1"),
    (pathlib.Path, "a/b"),
    (list[int], [1, 1]),
    (tuple[int, str], (1, "a")),
    (tuple[int, ...], (1, 2)),
    (collections.deque[int], [1]),
    (set[int], {1, 2}),
    (Annotated[set[str], Field(min_length=3)], {"a", "b", ""}),
    (Annotated[set[tuple[int, str | None]], Field(min_length=2)], {(1, "a"), (1, None)}),
    (Annotated[dict[int, bool], Field(min_length=3)], {1: True, 2: True, 3: False}),
    (set, {1}),
    (frozenset[Armor], frozenset(Armor)),
    (Annotated[set[Literal["a", "b", "c"]], Field(min_length=2)], {"a", "c"}),
    (dict[str, int], {"a": 1}),
    (dict[int, bool], {-1: True}),
    (dict[float, bool], {1.5: True}),
    (dict[bool, int], {False: 1}),
    (dict[Armor, int], {Armor.PLATE: 1}),
    (dict[Level, int], {Level.HIGH: 1}),
    (dict[uuid.UUID, int], {uuid.UUID(int=1): 1}),
    (dict[Decimal, int], {Decimal("1.5"): 1}),
    (dict[Annotated[int, Field(ge=5)], int], {5: 1}),
    (dict[Annotated[str, Field(pattern="^a")], int], {"ab": 1}),
    (Annotated[dict[Literal["a", "b", "c"], int], Field(min_length=2)], {"a": 1, "c": 2}),
    (Character, Character(name="Åsa", age=120, armor=Armor.PLATE)),
    (Tree, Tree(label="a", children=[Tree(label="b")])),
    (Annotated[Cat | Dog, Field(discriminator="kind")], Dog()),
    (Aliased, None),
    (Trimmed, Trimmed(text="a b")),
    (Extensible, Extensible(size=1, colour="red")),
    (Strict, Strict(when=NOON, data=b"\xff\xfe", price=Decimal(1), pair=(1, 2.0))),
    (Empty, Empty()),
    (Point, Point(1.5)),
    (Movie, {"year": 1}),
    (Pair, Pair(1, "a")),
    (checked(Decimal, ge=Decimal("1.5"), max_digits=4, decimal_places=2), Decimal("99.25")),
    (Annotated[Decimal, Field(max_digits=1, decimal_places=2)], Decimal("0.5")),
    (checked(Decimal, ge=0.1, le=Decimal("0.2"), decimal_places=1), Decimal("0.2")),
    (checked(dt.datetime, ge=ZONED), ZONED.astimezone(dt.timezone.utc)),
    (checked(dict[str, int], min_length=1), {"a": 1}),
    (checked(tuple[int, ...], min_length=2), (1, 2)),
    (checked(bytes, max_length=1), b"a"),
    (checked(int | None, ge=1), 1),
    (checked(Annotated[int, Field(ge=5, multiple_of=5)], ge=0, multiple_of=3), 15),
    (Annotated[Decimal | int, Field(ge=0)], Decimal("0.5")),
    (Annotated[dt.date | dt.datetime, Field(ge=NOON.date())], NOON.date()),
    (Annotated[Level, Field(ge=2)], Level.HIGH),
    (Annotated[Literal[1, 2, 3], Field(lt=3)], 2),
    (Annotated[Any, Field(max_length=1)], "a"),
    (Annotated[Sequence[int], Field(min_length=2)], [1, 2]),
    (Annotated[collections.OrderedDict[str, int], Field(min_length=1)], {"a": 1}),
    (Annotated[pydantic.SecretStr, Field(min_length=10, max_length=11)], "0123456789"),
    (dict[checked(int, ge=5), int], {5: 1}),
    (Stay, Stay(booked=NOON.date(), start=dt.date.max, end=NOON.date())),
    (Annotated[Decimal, Field(max_digits=38, decimal_places=18)], Decimal("1234.123456789012345678")),
    (Annotated[Decimal, Field(multiple_of=Decimal("1e-18"))], Decimal("1.5")),
    (Annotated[Decimal, Field(ge=Decimal("0.10000000000000000001"), le=Decimal("0.1000000000000000001"))], None),
    (Annotated[str, Field(pattern=r"(?i)^\W$")], "!"),
    (Annotated[str, Field(pattern=re.compile(r"^(?!\s*$|a$)[\x1c\néa]{1,2}$"))], "é"),
    (set[int | list[int]], {1}),
    (set[tuple], {(2,)}),
    (Frozen, Frozen(parts={Frozen()})),
    (Hashable, 1),
    (pydantic.ByteSize, 1024),
    (Sparse, None),
    (ByName, ByName(size=1)),
]


def short_name(value):
    """The same in every process, which the order of a set is not."""
    return type(value).__name__ if isinstance(value, set | frozenset) else repr(value)[:40]


@pytest.mark.parametrize(("annotation", "sample"), SAMPLES, ids=short_name)
def test_texts_are_read_and_values_can_be_written(annotation, sample):
    grammar, rng, adapter = Grammar.from_type(annotation), random.Random(0), pydantic.TypeAdapter(annotation)
    for _ in range(40):
        text = random_sentence(grammar, rng)
        # Pydantic alone would round a Decimal that is a bare number.
        is_bare = '"' not in text
        is_fraction = is_bare and Decimal | int in getattr(annotation, "__args__", ()) and Fraction(text) % 1
        exact = json.dumps(text) if is_fraction or (is_bare and annotation is Decimal) else text
        expected, read = adapter.validate_json(exact), compile_type(annotation).validation.read
        if getattr(annotation, "__origin__", None) is dict and len(expected) < len(json.loads(text)):
            with pytest.raises(OutputError, match="would lose a value"):  # Pydantic alone has merged two keys.
                read(text)
        else:
            assert read(text) == expected
    if sample is not None:
        for indent in None, 2:
            assert grammar.matches(adapter.dump_json(adapter.validate_python(sample), indent=indent).decode())


@pytest.mark.parametrize(
    ("annotation", "text"),
    [
        (Character, '{"name": "a", "age": 969, "armor": "leather"}'),
        (Character, '{"name": "a", "age": 9, "armor": "leather", "other": 1}'),
        (Empty, '{"a": 1}'),
        (dt.date, '"0000-01-01"'),
        (dt.time, '"23:59:60Z"'),
        (float, "1e999"),
        (Annotated[dt.datetime, Field(ge=ZONED)], '"2024-02-29T15:29:59+05:30"'),
        (Annotated[str, Field(pattern=r"\bn\b")], '"né"'),
        (Annotated[Cat | Dog, Field(discriminator="kind")], "{}"),
        (set[Armor], '["leather", "leather"]'),
        (set[str], '["a", "\\u0061"]'),
        (dict[str, int], '{"a": 1, "a": 2}'),
        (Sparse, '{"a": ""}'),
        (Sparse, '{"b": ""}'),
    ],
)
def test_near_misses_are_not_written(annotation, text):
    assert not Grammar.from_type(annotation).matches(text)


def test_ignoring_patterns_loosens_nothing_else():
    grammar = Grammar.from_type(tuple[Annotated[str, Field(pattern="[[a-c]&&b]")], dt.date], ignore=["pattern"])
    assert grammar.matches('["1", "2024-02-29"]') and not grammar.matches('["1", "2023-02-29"]')


def test_a_deep_type_meets_a_limit():
    annotation = int
    for _ in range(2000):
        annotation = list[annotation]
    with pytest.raises(LimitExceeded, match="nested"):
        Grammar.from_type(annotation)


def test_a_bare_choice_of_strings_has_no_quotes():
    assert Grammar.from_type(Armor).matches('plate "mail"')
    assert not Grammar.from_type(Armor).matches('"leather"')
    assert compile_type(Armor).validation.read('plate "mail"') is Armor.PLATE
    assert compile_type(Literal["yes"]).validation.read("yes") == "yes"
    assert [compile_type(each).is_json for each in (Armor, Level, Literal["a", 1], str)] == [False, True, True, True]


def test_a_type_is_remembered_and_told_from_its_equals():
    assert compile_type(list[Character]) is compile_type(list[Character])
    assert compile_type(int) is not compile_type(int, whitespace="compact")
    assert compile_type(list[Literal[1]]).validation.read("[1]")[0] is not True
    assert compile_type(list[Literal[True]]).validation.read("[true]")[0] is True
    assert compile_type(Cat | Dog).validation.read("{}") == Cat()
    assert compile_type(Dog | Cat).validation.read("{}") == Dog()
    unhashable = Annotated[int, ["a note"]]
    assert compile_type(unhashable) is compile_type(unhashable)
    reference = weakref.ref(compile_type(int))
    gc.collect()
    assert reference() is compile_type(int)


def test_a_validator_that_rejects_the_text_raises_our_error():
    def even(number):
        assert number % 2 == 0, "must be even"
        return number

    with pytest.raises(CfgdecodeError, match="must be even") as caught:
        compile_type(Annotated[int, AfterValidator(even)]).validation.read("3")
    assert caught.value.text == "3"


class ByPath(BaseModel):
    value: int = Field(validation_alias=AliasPath("a", "b"))


@pytest.mark.parametrize(
    ("annotation", "message", "way_out"),
    [
        (Callable[[], int], "Pydantic cannot read", None),
        (random.Random, "Pydantic cannot read Random", None),
        ({"type": "integer"}, "from_json_schema", None),
        (ByPath, "ByPath: the alias path", None),
        (pydantic.create_model("Hidden", a=(SkipJsonSchema[int], ...)), "'a' has no JSON schema", None),
        (Literal[Armor.PLATE], "cannot read .*PLATE", None),
        (enum.Enum("Corner", {"NEAR": (0, 0)}), "cannot read .*NEAR", None),
        (set[Cat], "must be hashable", None),
        (type[int], "a class", None),
        (Annotated[float, Field(le=float("-inf"))], "not a JSON number", None),
        (Annotated[pydantic.HttpUrl, Field(min_length=30)], "min_length=30", "minLength"),
        (checked(pydantic.AwareDatetime, le=NOON), "le=", "maximum"),
        (checked(float, multiple_of=0.1), "multiple_of=0.1", "multipleOf"),
        (Annotated[str, Field(pattern=re.compile("^a{,2}$"))], "braces", "pattern"),
        (pydantic.ImportString, "import path", "format"),
        (pydantic.NewPath, "must be new", "format"),
        (pydantic.Json[int], "JSON inside a string", None),
        (Annotated[int, Field(gt=1, lt=2)], "nothing satisfies", None),
        (Annotated[set[Decimal], Field(min_length=2)], "can be equal", "uniqueItems"),
        (Annotated[set[int | bool], Field(min_length=2)], "can be equal", "uniqueItems"),
        (Annotated[dict[float, int], Field(min_length=2)], "can be equal", "minProperties"),
        (Annotated[str, Field(pattern="[[a-c]&&b]")], "nested classes", "pattern"),
        (Annotated[dt.timedelta, Field(ge=dt.timedelta(0))], "timedelta", "minimum"),
        (pydantic.FutureDate, "future", "minimum"),
        (pydantic.FilePath, "file-path", "format"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_what_cannot_be_enforced_is_refused(annotation, message, way_out):
    with pytest.raises(GrammarError, match=message) as caught:
        Grammar.from_type(annotation)
    if way_out:
        assert f'ignore=["{way_out}"]' in str(caught.value)
        assert random_sentence(Grammar.from_type(annotation, ignore=[way_out]), random.Random(0))


def test_a_large_multiple_is_written_though_pydantic_may_reject_it():
    price = Annotated[float, Field(multiple_of=0.01)]
    assert compile_type(price).validation.read("1250000.25") == 1250000.25
    assert Grammar.from_type(price).matches("1250000.25") and not Grammar.from_type(price).matches("1250000.255")


LONG = "1.2345678901234567890123"


def holding(value, tag, **config):
    return pydantic.create_model(tag, __config__=config, kind=Literal[tag], **value)


PRICED, FREE = holding({"price": Decimal}, "priced"), holding({}, "free")


@pytest.mark.parametrize(
    ("annotation", "text", "pick"),
    [
        (int | Decimal, LONG, lambda value: value),
        (tuple[str, Decimal], f'["a", {LONG}]', lambda value: value[1]),
        (tuple[Decimal, ...] | str, f"[1, {LONG}]", lambda value: value[1]),
        (FREE | PRICED, f'{{"kind": "priced", "price": {LONG}}}', lambda value: value.price),
        (
            Annotated[FREE | PRICED, Field(discriminator="kind")],
            f'{{"kind": "priced", "price": {LONG}}}',
            lambda value: value.price,
        ),
    ],
)
def test_a_decimal_in_a_union_or_a_tuple_keeps_its_digits(annotation, text, pick):
    assert pick(compile_type(annotation).validation.read(text)) == Decimal(LONG)


@pytest.mark.parametrize(
    "annotation", [Decimal | str, Decimal | Literal["n/a"], int | str | Decimal, Decimal | dt.date]
)
def test_a_decimal_beside_a_string_is_never_rounded_silently(annotation):
    read = compile_type(list[annotation]).validation.read
    with pytest.raises(OutputError, match=f"would round {LONG}"):
        read(f"[{LONG}]")
    assert read(f"[0.12500000000000000000, {'1' * 25}]") == [Decimal("0.125"), Decimal("1" * 25)]


def test_a_whole_decimal_beside_an_int_keeps_its_digits():
    assert compile_type(Decimal | int).validation.read("12345678901234567891.0") == 12345678901234567891


def test_a_long_number_that_is_not_for_a_decimal_stays_a_number():
    assert type(compile_type(int | Decimal).validation.read("1" * 20)) is int
    assert type(compile_type(Decimal | float).validation.read(LONG)) is float
    for other in holding({"price": float}, "other"), holding({}, "other", extra="allow"):
        value = compile_type(PRICED | other).validation.read(f'{{"kind": "other", "price": {LONG}}}')
        assert value.price == float(LONG)


class Readings(BaseModel):
    model_config = ConfigDict(str_to_lower=True)
    by_name: dict[str, int]


SCORES = TypeAliasType("SCORES", dict[float, int])


@pytest.mark.parametrize(
    ("annotation", "around", "first", "same", "other"),
    [
        (dict[float, int], "%s", "1", "1.0", "2"),
        (list[dict[Decimal, int] | None], "[null, %s]", "1.0", "1.00", "1.01"),
        (
            dict[dt.datetime, int] | int,
            "%s",
            "2020-01-01T00:00:00Z",
            "2020-01-01T01:00:00+01:00",
            "2021-01-01T00:00:00Z",
        ),
        (dict[Annotated[str, AfterValidator(str.lower)], int], "%s", "a", "A", "b"),
        (Readings, '{"by_name": %s}', "a", "A", "b"),
        (tuple[SCORES, SCORES], "[{}, %s]", "1", "1.0", "2"),
    ],
    ids=range(6),
)
def test_a_dict_never_loses_a_value_silently(annotation, around, first, same, other):
    read = compile_type(annotation).validation.read
    with pytest.raises(OutputError, match="would lose a value"):
        read(around % json.dumps({first: 1, same: 2}))
    text = around % json.dumps({first: 1, other: 2})
    assert read(text) == pydantic.TypeAdapter(annotation).validate_json(text)


def test_keys_that_another_branch_keeps_apart_are_read():
    assert compile_type(dict[str, int] | dict[float, int]).validation.read('{"1": 1, "1.0": 2}') == {"1": 1, "1.0": 2}
