"""Streams an instance of a Pydantic model out of a transformers model."""

from pydantic import BaseModel, Field

from cfgdecode import Generator


class City(BaseModel):
    name: str = Field(max_length=20)
    is_capital: bool


generate = Generator.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
stream = generate.stream("Describe Paris as JSON.", City)
for _ in stream:
    print(stream.partial)
print(repr(stream.result()))
