"""Starting on a request with many tools: compilation, a matcher and the first mask."""

import json
import random
from time import perf_counter

import pytest
from engines import OURS
from report import FIRST_MASK
from synthetic import WORDS

BEGIN, END = "<tool_call>", "</tool_call>"


def tool_definitions(count, seed):
    """Tools with two to six described parameters of the common kinds, each with a valid example."""
    rng = random.Random(seed)

    def parameter():
        options = rng.sample(WORDS, 4)
        return rng.choice(
            [
                *[({"type": "string"}, "some text")] * 4,
                ({"type": "integer"}, 12),
                ({"type": "integer", "minimum": 1, "maximum": 100}, 12),
                ({"type": "number"}, 0.5),
                ({"type": "boolean"}, True),
                ({"type": "string", "enum": options}, options[0]),
                ({"type": "array", "items": {"type": "string"}}, ["a", "b"]),
            ]
        )

    tools = []
    for name in rng.sample([f"{first}_{second}" for first in WORDS for second in WORDS], count):
        drawn = {key: parameter() for key in rng.sample(WORDS, rng.randint(2, 6))}
        properties = {key: {**schema, "description": f"The {key}."} for key, (schema, _) in drawn.items()}
        schema = {"type": "object", "properties": properties, "required": [*drawn][:2], "additionalProperties": False}
        tools.append(({"name": name, "parameters": schema}, {key: value for key, (_, value) in drawn.items()}))
    return tools


def compile_ours(engine, definitions, required):
    return engine.library.Tools(definitions, required=required)


def compile_llguidance(engine, definitions, required):
    """One schema for all the tools. A rule for each, or its structural tags, start no sooner."""
    calls = [
        {
            "type": "object",
            "properties": {"name": {"const": each["name"]}, "arguments": each["parameters"]},
            "required": ["name", "arguments"],
            "additionalProperties": False,
        }
        for each in definitions
    ]
    start = f'"{BEGIN}" call' if required else "TEXT | head call"
    source = (
        f'start: {start}\nhead[lazy]: TEXT "{BEGIN}"\nTEXT: /(.|\\n)*/\n'
        f'call: "\\n" object "\\n{END}"\nobject: %json {json.dumps({"anyOf": calls})}'
    )
    matcher = engine.library.LLMatcher(engine.vocabulary, source, log_level=0)
    if matcher.is_error():
        raise ValueError(matcher.get_error())
    return matcher


def first_mask(engine, count, required):
    """Another request comes first, with one tool, as on a server that is running."""
    compile_tools = compile_ours if engine.name == OURS else compile_llguidance
    engine.begin(compile_tools(engine, [{"name": "x", "parameters": {"type": "object"}}], required))[1]()
    tools = tool_definitions(count, seed=2 * count + required)
    definitions = [definition for definition, _ in tools]
    began = perf_counter()
    accept, fill = engine.begin(compile_tools(engine, definitions, required))
    fill()
    seconds = perf_counter() - began
    call = json.dumps({"name": definitions[-1]["name"], "arguments": tools[-1][1]})
    for token in engine.tokenizer.encode(f"{'' if required else 'One moment. '}{BEGIN}\n{call}\n{END}"):
        assert engine.allows(token)
        accept(token)
        fill()
    assert engine.allows(engine.tokenizer.eos)
    return {FIRST_MASK: seconds}


@pytest.mark.parametrize("engine", [OURS, "llguidance"])
@pytest.mark.parametrize("required", [True, False], ids=["required", "among_text"])
@pytest.mark.parametrize("count", [8, 128])
def test_tools(measure, record, count, required, engine):
    samples = measure(engine, FIRST_MASK, first_mask, count, required)
    row = f"The first mask for {count} tools, {'with a call required' if required else 'among free text'}"
    record(samples, table="start-up", row=row, figure=FIRST_MASK, engine=engine)
