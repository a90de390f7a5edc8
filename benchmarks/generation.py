"""The time that a user waits for an output, beside free generation of as many tokens. Prints Markdown tables.

    python benchmarks/generation.py [--quick] [--precision float32|bfloat16|int8]

Every constrained call is a first one: its grammar is compiled, nothing is cached, and the drafter knows nothing of it.
Free generation is transformers' own `generate` on a prompt of the same length, which includes the description of the
answer. The two take turns, and each figure is the median.
"""

import argparse
import statistics
import time
import warnings
from pathlib import Path
from typing import Literal

import pydantic
import torch
import transformers

from cfgdecode import Generator, Grammar, Tools

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PRECISIONS = ["float32", "bfloat16", "int8"]
POLICY_PROMPT = (
    'Write an access policy named "reports": allow group analysts to read on bucket/reports, '
    "and deny anyone to delete on bucket/reports."
)
TICKETS = [
    "My order never came and nobody answers. I am furious!",
    "Thanks, the new invoice is fine.",
    "The app crashes when I log in.",
    "Where can I change my address?",
    "I was charged twice this month.",
    "Great service, it arrived a day early.",
    "The screen was broken in the box.",
    "Please cancel my subscription.",
]
FREE_TOKENS = 96  # The limit for outputs that are mostly free text.


def character_sheet():
    class Character(pydantic.BaseModel):
        name: str = pydantic.Field(max_length=10)
        age: int
        armor: Literal["leather", "chainmail", "plate"]
        weapon: Literal["sword", "axe", "mace", "spear", "bow", "crossbow"]
        strength: int

    return Character


def ticket():
    class Ticket(pydantic.BaseModel):
        sentiment: Literal["positive", "negative", "neutral"]
        department: Literal["billing", "shipping", "technical"]
        requires_follow_up: bool

    return Ticket


def tool_call():
    def get_weather(city: str, unit: Literal["celsius", "fahrenheit"]):
        """The weather in a city."""

    return Tools([get_weather])


def essay():
    class Essay(pydantic.BaseModel):
        text: str = pydantic.Field(min_length=300)

    return Essay


def ticket_prompt(text):
    return f"Classify this support ticket as JSON: {text}"


# A name, a prompt, what makes the output type, and the token limit.
CASES = [
    ("character sheet", "Describe a fantasy character as JSON.", character_sheet, 512),
    ("record of enums", ticket_prompt(TICKETS[0]), ticket, 512),
    ("tool call", "What is the weather in Paris, in celsius?", tool_call, 512),
    ("policy", POLICY_PROMPT, lambda: Grammar.from_file(Path(__file__).parents[1] / "grammars/policy.lark"), 512),
    ("an essay in JSON", "Explain why the sky is blue.", essay, FREE_TOKENS),
    ("a paragraph", "Tell a story about a fox.", lambda: Grammar.from_regex(r"[^\n]{300,}"), FREE_TOKENS),
]


def load(precision):
    transformers.logging.disable_progress_bar()
    dtype = torch.bfloat16 if precision == "bfloat16" else torch.float32
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=dtype)
    if precision == "int8":
        model = torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear}, dtype=torch.qint8)
    elif torch.cuda.is_available():
        model.cuda()
    generate = Generator(model, transformers.AutoTokenizer.from_pretrained(MODEL))
    generate("Hi", bool)  # A model's first pass is slow, and so are the first imports.
    Grammar.from_lark('start: "a"')
    return generate


def timed(action, *arguments, **keywords):
    began = time.perf_counter()
    action(*arguments, **keywords)
    return time.perf_counter() - began


def compare(generate, name, prompt, make_type, limit, rounds):
    ours, free, results = [], [], []
    for _ in range(rounds):
        generate.clear_cache()
        ours.append(
            timed(lambda: results.append(generate.run(prompt, make_type(), max_new_tokens=limit, on_limit="warn")))
        )
        result = results[-1]
        ids = torch.arange(100, 100 + result.prompt_tokens, device=generate.model.device)[None]
        lengths = {"min_new_tokens": result.new_tokens, "max_new_tokens": result.new_tokens}
        free.append(timed(generate.model.generate, ids, attention_mask=torch.ones_like(ids), **lengths))
    row(name, result.new_tokens, result.passes, ours, free)


def compare_batches(generate, rounds):
    prompts, seconds = list(map(ticket_prompt, TICKETS)), {True: [], False: []}
    for _ in range(rounds):
        for draft, times in seconds.items():
            generate.clear_cache()
            times.append(timed(generate.batch, prompts, ticket(), draft=draft))
    row("8 records of enums, beside `draft=False`", "", "", seconds[True], seconds[False])


def row(name, tokens, passes, ours, theirs):
    ratio = statistics.median(one / other for one, other in zip(ours, theirs, strict=True))
    seconds = " | ".join(f"{statistics.median(each):.2f} s" for each in (ours, theirs))
    print(f"| {name} | {tokens} | {passes} | {seconds} | {ratio:.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="one short case, to show that the script runs")
    parser.add_argument("--precision", choices=PRECISIONS, help="only this one; int8 is torch's dynamic quantization")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for precision in [arguments.precision] if arguments.precision else PRECISIONS[: 1 if arguments.quick else None]:
        generate, rounds = load(precision), 1 if arguments.quick else arguments.rounds
        print(f"\n### {precision}, {generate.model.device.type}, {torch.get_num_threads()} threads\n")
        print("| output | tokens | passes | constrained | free | ratio |\n|---|--:|--:|--:|--:|--:|")
        for case in CASES[1:2] if arguments.quick else CASES:
            compare(generate, *case, rounds)
        if not arguments.quick:
            compare_batches(generate, rounds)


if __name__ == "__main__":
    main()
