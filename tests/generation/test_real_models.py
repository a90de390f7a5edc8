import enum
import re

import lark
import pydantic
import pytest
import torch
from tiny import Passes

from cfgdecode import Generator, Grammar, OutputCutOff
from cfgdecode.frontends.files import builtin_source

pytestmark = [pytest.mark.model, pytest.mark.filterwarnings("ignore::cfgdecode.BudgetWarning")]

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Weapon(str, enum.Enum):
    SWORD = "sword"
    AXE = "axe"
    BOW = "bow"


class Armor(str, enum.Enum):
    LEATHER = "leather"
    PLATE = "plate"


class Character(pydantic.BaseModel):
    name: str = pydantic.Field(max_length=10)
    age: int
    armor: Armor
    weapon: Weapon
    strength: int


class Address(pydantic.BaseModel):
    street: str
    city: str


class Person(pydantic.BaseModel):
    name: str
    biography: str
    address: Address
    hobbies: list[str]


@pytest.fixture(scope="module")
def smol():
    return Generator.from_pretrained(SMOL)


def test_types_come_back_as_instances(smol):
    assert isinstance(smol("Describe a fantasy character as JSON.", Character, max_new_tokens=80), Character)
    assert type(smol("How many legs does a spider have?", int)) is int
    assert type(smol("What is pi, to two decimal places?", float)) is float


def test_a_policy(smol):
    text = smol("Write an access policy that lets analysts read the reports bucket.", Grammar.builtin("policy"))
    assert lark.Lark(builtin_source("policy")[0]).parse(text)


def test_a_loop_is_an_error_that_says_so(smol):
    with pytest.raises(OutputCutOff, match="ends in a loop"):
        smol(
            "List tags for a photo of a harbour.", list[str], prefix='["boat", "sea", "boat", "sea",', max_new_tokens=99
        )


def test_eight_nested_objects_in_48_tokens(smol):
    jobs = ["baker", "pilot", "poet", "nurse", "judge", "miner", "clown", "monk"]
    prompts = [f"Describe a {job} at length, as JSON." for job in jobs]
    people = smol.batch(prompts, Person, max_new_tokens=48, on_limit="warn", do_sample=True, seed=0)
    assert [type(person) for person in people] == [Person] * 8


def test_a_sample_streams_in_bfloat16_a_pass_at_a_time():
    pattern = r'''(accepted|rejected) the invitation by saying: "[A-Za-z,.!?\- ']+"'''
    generate = Generator.from_pretrained(SMOL, dtype=torch.bfloat16)
    stream = generate.stream(
        "Ann was asked to dinner.",
        Grammar.from_regex(pattern),
        do_sample=True,
        seed=0,
        max_new_tokens=28,
        on_limit="warn",
    )
    with Passes(generate.model) as passes:
        arrivals = [(delta, passes.count) for delta in stream]
    deltas, counts = zip(*arrivals, strict=True)
    assert set(counts) >= set(range(1, passes.count)) and passes.count < len(counts)
    assert "".join(deltas) == stream.result()
    assert re.fullmatch(pattern, stream.result())


def test_flan_t5_answers_with_its_natural_token():
    generate = Generator.from_pretrained("google/flan-t5-small")
    prompt = "Is this review positive or negative? Review: The film was {}."
    grammar = Grammar.from_choices(["positive", "negative"])
    prompts = [prompt.format("wonderful, I loved it"), prompt.format("awful")]
    assert generate.batch(prompts, grammar, max_new_tokens=2) == ["positive", "negative"]


def test_a_quotation_mark_does_not_end_the_string_early():
    class Copy(pydantic.BaseModel):
        text: str

    text = 'Press the "Save" button and then the "Exit" button.'
    assert Generator.from_pretrained(SMOL)(f"Copy this sentence exactly: {text}", Copy).text == text
