"""What the definition of a Python function says, and classes as tools."""

import dataclasses
import datetime
import enum
import json
import pickle
from pathlib import Path
from typing import Annotated, Literal

import pydantic
import pytest
from pydantic import AfterValidator, AliasChoices, AliasPath, BaseModel, BeforeValidator, ConfigDict, Field
from typing_extensions import Doc, NotRequired, TypedDict

from cfgdecode import OutputError, Tools


class Sea(enum.IntEnum):
    CALM = 0
    ROUGH = 5


def doubled(value):
    return 2 * value


def call(tool, arguments):
    return f"<tool_call>\n{json.dumps({'name': tool.__name__, 'arguments': arguments})}\n</tool_call>"


def arguments_of(tool, written):
    tools = Tools([tool])
    assert tools.matches(call(tool, written))
    return tools.parse(call(tool, written)).calls[0].arguments


def definition(tool):
    return Tools([tool]).definitions[0]["function"]


def shown(tool, keyword):
    return {
        name: each[keyword] for name, each in definition(tool)["parameters"]["properties"].items() if keyword in each
    }


def test_defaults_are_shown_and_not_passed():
    numbers = iter([1, 2])

    def sail(
        days: int = 3,
        sea: Sea = Sea.ROUGH,
        day: datetime.date = datetime.date(2024, 2, 29),
        port: Annotated[str | None, Field(alias="to")] = None,
        crew: int = Field(2),
        reach: float = float("inf"),
        sentinel=object(),  # noqa: B008
        legs=numbers,
        rest=...,
        tags: Annotated[tuple[str, ...], Field(default_factory=tuple)] = (),
    ): ...

    assert shown(sail, "default") == {"days": 3, "sea": 5, "day": "2024-02-29", "to": None, "crew": 2, "tags": []}
    assert not definition(sail)["parameters"].get("required")
    assert arguments_of(sail, {}) == {"crew": 2, "tags": ()}
    assert list(numbers) == [1, 2]


def test_a_text_in_annotated_is_a_description():
    def moor(
        plain: Annotated[int, "One."],
        optional: Annotated[int, "Two."] | None,
        outer: Annotated[Annotated[Sea, "Inner."], "Three."],
        documented: Annotated[int, Doc("Four.")],
        both: Annotated[int, "Lost.", Field(description="Five.")],
        choice: Literal["No description."],
        limited: Annotated[int, Field(le=3), "Six."] = 1,
    ): ...

    expected = {"plain": "One.", "optional": "Two.", "outer": "Three.", "documented": "Four.", "both": "Five."}
    assert shown(moor, "description") == expected | {"limited": "Six."}


class Berth(BaseModel):
    number: Annotated[int, AfterValidator(doubled)]


class Hail(BaseModel):
    """Calls a ship."""

    model_config = ConfigDict(str_max_length=4, alias_generator=str.upper)
    sign: str = Field(description="Her call sign.", alias="call-sign")
    channel: Annotated[int, "On VHF."] = Field(16, le=88)

    @pydantic.model_validator(mode="after")
    def is_afloat(self):
        if self.sign == "SUNK":
            raise ValueError("she has sunk")
        return self


def test_a_model_keeps_its_descriptions_limits_aliases_and_validators():
    # The oldest Pydantic leaves the limit of `str_max_length` out of a schema. The grammar has it all the same.
    limit = {"maxLength": 4} if "maxLength" in Hail.model_json_schema()["properties"]["call-sign"] else {}
    assert definition(Hail) == {
        "name": "Hail",
        "description": "Calls a ship.",
        "parameters": {
            "type": "object",
            "properties": {
                "call-sign": {"type": "string", **limit, "description": "Her call sign."},
                "CHANNEL": {"type": "integer", "maximum": 88, "default": 16, "description": "On VHF."},
            },
            "required": ["call-sign"],
        },
    }
    for tools in Tools([Hail]), pickle.loads(pickle.dumps(Tools([Hail]))):
        assert tools.parse(call(Hail, {"call-sign": "LK4R"})).calls[0].arguments == {"call-sign": "LK4R"}
        for wrong in {"call-sign": "LK4RX"}, {"sign": "LK4R"}, {"call-sign": "", "CHANNEL": 89}:
            assert not tools.matches(call(Hail, wrong))
        with pytest.raises(OutputError, match="she has sunk"):
            tools.parse(call(Hail, {"call-sign": "SUNK"}))


class Converting(BaseModel):
    after: Annotated[int, AfterValidator(doubled)]
    before: Annotated[int, BeforeValidator(doubled)]
    inside: list[Annotated[int, AfterValidator(doubled)]]
    berth: Berth
    berths: list[Berth]


class Strict(BaseModel, strict=True):
    day: Annotated[datetime.date, AfterValidator(lambda day: day + datetime.timedelta(1))]
    sea: Sea
    chart: Path
    fix: tuple[int, int]

    def model_post_init(self, context):
        self.fix = self.fix[::-1]


class Aliased(BaseModel, extra="allow", validate_by_name=True):
    first: int = Field(validation_alias=AliasChoices(AliasPath("a", 0), "one"))
    second: int = Field(validation_alias=AliasPath("b", 0))
    third: int = Field(serialization_alias="three")


class Reshaping(BaseModel):
    day: datetime.date

    @pydantic.model_validator(mode="before")
    @classmethod
    def in_another_year(cls, data):
        return {"day": data["day"].replace("2024", "2028")}


class Route(BaseModel):
    port: str
    onward: "Route | None" = None


@pydantic.dataclasses.dataclass
class Checked:
    knots: Annotated[int, AfterValidator(doubled)] = Field(alias="speed")


@dataclasses.dataclass
class Plain:
    day: datetime.date
    knots: Annotated[int, AfterValidator(doubled), Field(alias="speed"), "Through the water."]
    scale: dataclasses.InitVar[int] = 1
    crew: int = Field(2, description="On deck.")
    legs: list[Berth] = dataclasses.field(default_factory=list)
    log: str = dataclasses.field(default="", init=False)

    def __post_init__(self, scale):
        self.knots *= scale


class Keyed(TypedDict):
    day: datetime.date
    note: NotRequired[Annotated[str, "For the log."]]


@pytest.mark.parametrize(
    ("tool", "written"),
    [
        (Hail, {"call-sign": "LK4R", "CHANNEL": 6}),
        (Converting, {"after": 1, "before": 2, "inside": [3], "berth": {"number": 4}, "berths": [{"number": 5}]}),
        (Strict, {"day": "2024-02-28", "sea": 5, "chart": "a/b", "fix": [1, 2]}),
        (Aliased, {"one": 1, "second": 2, "third": 3, "more": [4]}),
        (Reshaping, {"day": "2024-02-29"}),
        (Route, {"port": "Brest", "onward": {"port": "Cork"}}),
        (Checked, {"speed": 3}),
        (Plain, {"day": "2024-02-29", "speed": 3}),
        (Plain, {"day": "2024-02-29", "speed": 3, "scale": 10, "legs": [{"number": 1}]}),
        (Keyed, {"day": "2024-02-29"}),
    ],
)
def test_the_arguments_make_the_instance_that_pydantic_reads(tool, written):
    assert tool(**arguments_of(tool, written)) == pydantic.TypeAdapter(tool).validate_json(json.dumps(written))
    assert written.keys() - {"more"} <= definition(tool)["parameters"]["properties"].keys()


def test_the_arguments_are_instances_of_their_types():
    assert arguments_of(Route, {"port": "Brest", "onward": {"port": "Cork"}})["onward"] == Route(port="Cork")


def test_the_definitions_of_other_classes():
    assert definition(Plain)["description"] == definition(Route)["description"] == ""
    assert shown(Plain, "description") == {"speed": "Through the water.", "crew": "On deck."}
    assert "log" not in definition(Plain)["parameters"]["properties"]
    assert shown(Keyed, "description") == {"note": "For the log."}


def test_a_dataclass_with_its_own_constructor_is_called_by_that():
    @dataclasses.dataclass
    class Depth:
        metres: float

        def __init__(self, fathoms: int):
            self.metres = fathoms * 1.8

    assert arguments_of(Depth, {"fathoms": 2}) == {"fathoms": 2}
