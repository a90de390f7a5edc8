"""Has a transformers model call one of two Python functions, with arguments of the right types."""

from typing import Literal

from cfgdecode import Generator, Tools


def add(first: int, second: int) -> str:
    """Adds two numbers."""
    return f"The sum is {first + second}."


def switch_light(state: Literal["on", "off"]) -> str:
    """Switches the light."""
    return f"The light is {state}."


functions = {"add": add, "switch_light": switch_light}
generate = Generator.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct", dtype="float32")
prompt = "Your tools are add(first, second) and switch_light(state). Call one to add 17 and 25."
reply = generate(prompt, Tools(functions.values()), max_new_tokens=60)
for call in reply.calls:
    print(functions[call.name](**call.arguments))
