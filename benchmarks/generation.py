"""The time that a user waits for an output, beside free generation of as many tokens. Prints a Markdown table.

    python benchmarks/generation.py [--quick] [--precision float32|bfloat16|int8]

Every constrained call is a first one: its grammar is compiled, nothing is cached, and the drafter knows nothing of it.
Free generation is transformers' own `generate` on a prompt of the same length, which includes the description of the
answer. The two take turns, and each figure is the median.
"""

import argparse
import statistics
import sys
import time
import warnings
from pathlib import Path
from typing import Literal, NamedTuple

import pydantic
import torch
import transformers
from report import markdown, ratio

from cfgdecode import Generator, Grammar, Tools

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PRECISIONS = ["float32", "bfloat16", "int8"]
POLICY = Path(__file__).parents[1] / "grammars/policy.lark"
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


class Row(NamedTuple):
    counts: list[str]  # The output's name, its tokens and its forward passes.
    times: list[str]  # Its time and its ratio, in one precision.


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
    ("A character sheet", "Describe a fantasy character as JSON.", character_sheet, 512),
    ("A record of three enums", ticket_prompt(TICKETS[0]), ticket, 512),
    ("A tool call", "What is the weather in Paris, in celsius?", tool_call, 512),
    ("The bundled policy", POLICY_PROMPT, lambda: Grammar.from_file(POLICY), 512),
    ("An essay in JSON", "Explain why the sky is blue.", essay, FREE_TOKENS),
    ("A paragraph", "Tell a story about a fox.", lambda: Grammar.from_regex(r"[^\n]{300,}"), FREE_TOKENS),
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
    return Row([name, str(result.new_tokens), str(result.passes)], time_and_ratio(ours, free))


def compare_batches(generate, rounds):
    prompts, seconds = list(map(ticket_prompt, TICKETS)), {True: [], False: []}
    for _ in range(rounds):
        for draft, times in seconds.items():
            generate.clear_cache()
            times.append(timed(generate.batch, prompts, ticket(), draft=draft))
    return Row(["8 records in a batch, beside `draft=False`", "", ""], time_and_ratio(seconds[True], seconds[False]))


def time_and_ratio(ours: list[float], theirs: list[float]) -> list[str]:
    share = statistics.median(one / other for one, other in zip(ours, theirs, strict=True))
    return [f"{statistics.median(ours):.2f} s", ratio(share, places=2)]


def table(columns: dict[str, list[Row]]) -> str:
    """The counts are those of the first precision."""
    lines = [["Output", "Tokens", "Passes", *(cell for precision in columns for cell in (precision, "Ratio"))]]
    for rows in zip(*columns.values(), strict=True):
        lines.append([*rows[0].counts, *(cell for row in rows for cell in row.times)])
    return markdown(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="one short case, to show that the script runs")
    parser.add_argument("--precision", choices=PRECISIONS, help="only this one; int8 is torch's dynamic quantization")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    columns = {}
    for precision in [arguments.precision] if arguments.precision else PRECISIONS[: 1 if arguments.quick else None]:
        generate, rounds = load(precision), 1 if arguments.quick else arguments.rounds
        print(f"{precision}, {generate.model.device.type}, {torch.get_num_threads()} threads", file=sys.stderr)
        columns[precision] = [compare(generate, *case, rounds) for case in (CASES[1:2] if arguments.quick else CASES)]
        if not arguments.quick:
            columns[precision].append(compare_batches(generate, rounds))
    print("### Beside free generation", table(columns), sep="\n\n")


if __name__ == "__main__":
    main()
