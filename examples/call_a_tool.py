"""Two turns: a transformers model calls one of two Python functions, and then answers from its result."""

from typing import Annotated, Any, Literal

from pydantic import Field

from cfgdecode import Generator, Tools


def forecast(city: Annotated[str, Field(max_length=30, description="The name of the city.")]) -> str:
    """The weather in a city."""
    return f"Rain in {city}, 9 degrees."


def switch_light(state: Literal["on", "off"]) -> str:
    """Switches the light."""
    return f"The light is {state}."


functions = {"forecast": forecast, "switch_light": switch_light}
generate = Generator.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
chat: list[dict[str, Any]] = [{"role": "user", "content": "What is the weather in Oslo?"}]

reply = generate(chat, Tools(functions.values()))
chat.append(reply.as_message())
for call in reply.calls:
    result = functions[call.name](**call.arguments)
    chat.append({"role": "tool", "tool_call_id": call.id, "content": result})
    print(f"{call.name}({call.arguments}): {result}")

# So small a model was not trained on tools' results, and would only call again.
chat.append({"role": "user", "content": "Now answer my question in a sentence."})
print(generate(chat, max_new_tokens=30))
