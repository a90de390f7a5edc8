"""A type's and a tool's own validators send the model back, if the caller allows retries."""

import dataclasses
import json
from decimal import Decimal
from typing import Annotated, Literal

import pydantic
import pytest
from pydantic import AfterValidator, BaseModel, Field, field_validator, model_validator
from scripted import writing
from templates import Actor

from cfgdecode import Grammar, OutputError, Reasoning, Tools


def known(city, info):
    if city not in (info.context or ["Oslo"]):
        raise ValueError(f"{city} is unknown")
    return city


City = Annotated[str, AfterValidator(known)]


class Stay(BaseModel):
    city: City
    first: int
    last: int

    @model_validator(mode="after")
    def in_order(self):
        assert self.first <= self.last, "it ends before it begins"
        return self


class Trip(BaseModel):
    stays: list[Stay]
    note: str


def stay(city="Oslo", first=1, last=2):
    return {"city": city, "first": first, "last": last}


def meaning(*values):
    return writing(*map(json.dumps, values))


def abandoned(generate, output_type, **options):
    explanation = generate.explain("q", output_type, retries=4, **options)
    return explanation.value, [each.text for each in explanation.attempts]


@pytest.mark.parametrize("retries", [None, 0])
def test_by_default_a_validator_only_raises_and_the_error_names_retries(retries):
    with pytest.raises(OutputError, match=r"(?s)Olso is unknown.*With retries=3"):
        meaning(stay("Olso"), stay())("q", Stay, retries=retries)


def test_a_fields_validator_runs_at_the_end_of_the_field():
    assert abandoned(meaning(stay("Olso"), stay()), Stay) == (Stay(**stay()), ['{"city": "Olso",'])


def test_a_models_validator_runs_at_the_end_of_its_object():
    trips = [{"stays": [stay(first=5, last=last)], "note": "long"} for last in (4, 6)]
    value, texts = abandoned(meaning(*trips), Trip)
    assert value == Trip(**trips[1]) and texts == ['{"stays": [{"city": "Oslo", "first": 5, "last": 4}']


def test_the_context_reaches_validators_with_and_without_retries():
    assert meaning(stay(), stay("Rome"))("q", Stay, retries=1, context=["Rome"]).city == "Rome"
    assert meaning(stay("Rome"))("q", Stay, context=["Rome"]).city == "Rome"


def test_a_failed_value_does_not_come_back_with_other_whitespace():
    texts = '{"city": "Olso"', '{"city":"Olso"', '{ "city": "Olso"', '{"city": "Oslo"'
    _, failed = abandoned(writing(*[each + ', "first": 1, "last": 2}' for each in texts]), Stay)
    assert len(failed) == 1


def test_a_number_that_failed_does_not_rule_out_a_longer_one():
    class Big(BaseModel):
        size: int

        @field_validator("size")
        @classmethod
        def is_big(cls, size):
            assert size > 100
            return size

    assert meaning({"size": 12}, {"size": 123})("q", Big, retries=1).size == 123


def test_a_validator_that_looks_at_an_earlier_field_under_an_alias():
    class Range(BaseModel):
        low: int = Field(alias="from")
        high: int
        note: str

        @field_validator("high")
        @classmethod
        def above(cls, high, info):
            assert high > info.data["low"]
            return high

    value, texts = abandoned(meaning(*[{"from": 5, "high": high, "note": ""} for high in (3, 7)]), Range)
    assert value.high == 7 and texts == ['{"from": 5, "high": 3,']


def test_no_field_is_judged_early_under_a_validator_that_changes_the_input():
    class Mended(BaseModel):
        city: City

        @model_validator(mode="before")
        @classmethod
        def mend(cls, data):
            return {"city": data["city"].title()}

    assert abandoned(meaning({"city": "oslo"}), Mended) == (Mended(city="Oslo"), [])


@dataclasses.dataclass
class Pair:
    low: int
    high: int

    def __post_init__(self):
        if self.low > self.high:
            raise ValueError("not in order")


@pytest.mark.parametrize(
    ("output_type", "bad", "good"),
    [
        (City, "Olso", "Oslo"),
        (list[City], ["Oslo", "Olso"], ["Oslo", "Oslo"]),
        (dict[City, int], {"Olso": 1}, {"Oslo": 1}),
        (tuple[int, City], [1, "Olso"], [1, "Oslo"]),
        (list[int | Stay], [1, stay("Olso")], [1, stay()]),
        (Pair, {"low": 2, "high": 1}, {"low": 2, "high": 3}),
    ],
)
def test_validators_anywhere(output_type, bad, good):
    result = meaning(bad, good).run("q", output_type, retries=1)
    assert result.value == pydantic.TypeAdapter(output_type).validate_python(good) and result.attempts == 2


def test_validators_of_a_tool_and_after_thinking():
    def weather(city: City):
        """The weather."""

    def call(city):
        return f"<tool_call>\n{json.dumps({'name': 'weather', 'arguments': {'city': city}})}\n</tool_call>"

    reply = writing(call("Olso"), call("Rome"))("q", Tools([weather]), retries=1, context=["Rome"])
    assert reply.calls[0].arguments == {"city": "Rome"}
    assert writing(call("Olso"), call("Oslo")).run("q", Tools([weather]).checked(len), retries=1).attempts == 2
    with pytest.raises(OutputError, match="With retries=3"):
        writing(call("Olso"))("q", Tools([weather]))
    assert writing('<think>a</think>"Olso"', '<think>a</think>"Oslo"')("q", Reasoning(City), retries=1) == "Oslo"


def test_a_value_that_failed_is_never_returned():
    with pytest.raises(OutputError, match=r"(?s)2 attempts.*Olso is unknown.*Olsi is unknown"):
        meaning(stay("Olso"), stay("Olsi"), stay())("q", Stay, retries=1)


def test_a_check_of_a_unions_other_branch_does_not_count():
    def never(text):
        raise ValueError("never")

    class Checked(BaseModel):
        kind: Literal["a"]
        name: Annotated[str, Grammar.from_regex("[a-z]+").checked(never)]

    class Validated(BaseModel):
        kind: Literal["b"]
        name: str
        city: City

    generate = meaning(*[{"kind": "b", "name": "x", "city": city} for city in ("Olso", "Oslo")])
    assert generate.run("q", Checked | Validated, retries=1).value == Validated(kind="b", name="x", city="Oslo")
    with pytest.raises(OutputError, match="With retries=3"):
        generate("q", Checked | Validated)


def test_a_decimal_keeps_the_digits_of_a_bare_number():
    class Bill(pydantic.BaseModel):
        rate: float
        sums: dict[str, list[Decimal | None]]

    long = "12345678901234567890.10"
    bill = Actor("{{ messages[0].content }}", f'{{"rate": {long}, "sums": {{"{long}": [1.5, -{long}]}}}}')("?", Bill)
    assert bill == Bill(rate=float(long), sums={long: [Decimal("1.5"), Decimal(f"-{long}")]})
    assert Actor("{{ messages[0].content }}", long)("?", Decimal) == Decimal(long)
