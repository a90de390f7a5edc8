"""How much of a real generation's time is spent in cfgdecode. Prints Markdown tables.

    python benchmarks/generation.py [--quick]

Each precision runs in a process of its own, so that each first call compiles its grammar and finds nothing cached.
cfgdecode's time is that of the whole call, less transformers' `generate` and prompt encoding, plus our processor
inside `generate`.
"""

import argparse
import enum
import functools
import importlib
import subprocess
import sys
import time
import warnings
from collections import Counter

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PRECISIONS = ["float32", "int8"]
IPV4 = r"((25[0-5]|2[0-4]\d|[01]?\d\d?)\.){3}(25[0-5]|2[0-4]\d|[01]?\d\d?)"
POLICY_PROMPT = (
    'Write an access policy named "reports": allow group analysts to read on bucket/reports, '
    "and deny anyone to delete on bucket/reports."
)

seconds = Counter()
calls = Counter()


def measure(owner, name, label):
    """Adds the time and the calls of `owner.name` to `label`."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def measured(*arguments, **keywords):
        began = time.perf_counter()
        try:
            return original(*arguments, **keywords)
        finally:
            seconds[label] += time.perf_counter() - began
            calls[label] += 1

    setattr(owner, name, measured)


def timed(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def character_sheet():
    import pydantic

    class Character(pydantic.BaseModel):
        name: str = pydantic.Field(max_length=10)
        age: int
        armor: enum.Enum("Armor", {name: name for name in ["leather", "chainmail", "plate"]})
        weapon: enum.Enum("Weapon", {name: name for name in ["sword", "axe", "mace", "spear", "bow", "crossbow"]})
        strength: int

    return Character


def cases():
    """A name, a prompt, and what makes the output type. Making a Grammar is part of the first call."""
    from cfgdecode import Grammar

    character = character_sheet()
    return [
        ("IPv4 regex", "What is the IP address of Google's DNS server?", lambda: Grammar.from_regex(IPV4)),
        ("int", "In which year did Apollo 11 land? Reply with just the year.", lambda: int),
        ("float", "Repeat this number and nothing else: 3.14", lambda: float),
        ("character sheet", "Describe a fantasy character as JSON.", lambda: character),
        ("policy", POLICY_PROMPT, lambda: Grammar.builtin("policy")),
    ]


def load(precision):
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    if precision == "int8":
        model = torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear}, dtype=torch.qint8)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    # The first pass of a model is slow, which would flatter our share.
    inputs = tokenizer.apply_chat_template([{"role": "user", "content": "Hi"}], return_tensors="pt", return_dict=True)
    model.generate(**inputs, max_new_tokens=2)
    print(f"\n### {precision}, {torch.get_num_threads()} threads\n")
    return model, tokenizer


def costs_paid_once(tokenizer):
    costs = {"import cfgdecode": timed(lambda: importlib.import_module("cfgdecode").Generator)}
    from cfgdecode import Grammar, Vocabulary

    def use_each_front_end():
        Grammar.from_regex(r"\d")
        Grammar.from_lark('start: "a"')
        Grammar.from_type(bool)

    costs["front ends' imports"] = timed(use_each_front_end)
    costs["Vocabulary"] = timed(lambda: Vocabulary.from_transformers(tokenizer))
    return costs


def call(generate, prompt, make_type, max_new_tokens):
    """The tokens, the seconds in all and in cfgdecode, and the number of grammars compiled."""
    seconds.clear()
    calls.clear()
    total = timed(lambda: generate(prompt, make_type(), max_new_tokens=max_new_tokens))
    return calls["masks"], total, total - seconds["host"] + seconds["masks"], calls["compile"]


def run(precision, quick):
    warnings.simplefilter("ignore")
    model, tokenizer = load(precision)
    once = costs_paid_once(tokenizer)

    from cfgdecode import Generator, Grammar
    from cfgdecode.generation.run import Run

    generate = Generator(model, tokenizer)
    measure(model, "generate", "host")
    measure(tokenizer, "apply_chat_template", "host")
    measure(Run, "__call__", "masks")
    measure(Grammar, "__init__", "compile")

    print(
        "| output | tokens | first call | in cfgdecode | share | second call | in cfgdecode | share | compiled again |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|--:|---|")
    for name, prompt, make_type in cases()[: 2 if quick else None]:
        make_type = functools.cache(make_type)
        first, second = (call(generate, prompt, make_type, 10 if quick else 512) for _ in range(2))
        figures = (f"{total:.2f} s | {ours * 1e3:.2f} ms | {ours / total:.2%}" for _, total, ours, _ in (first, second))
        print(f"| {name} | {first[0]} | {' | '.join(figures)} | {second[3] or 'nothing'} |", flush=True)
    print("\nOnce per process:", ", ".join(f"{name} {cost * 1e3:.0f} ms" for name, cost in once.items()))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="two short cases in int8, to show that the script runs")
    parser.add_argument("--precision", choices=PRECISIONS, help="only this one; int8 is torch's dynamic quantization")
    arguments = parser.parse_args()
    if arguments.precision or arguments.quick:
        run(arguments.precision or "int8", arguments.quick)
        return
    for precision in PRECISIONS:
        subprocess.run([sys.executable, __file__, "--precision", precision], check=True)


if __name__ == "__main__":
    main()
