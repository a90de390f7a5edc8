"""Whether a model's quotation marks survive inside JSON, and whether its Python compiles.

    python benchmarks/strings_and_code.py MODEL [--quick]

The sentences and the tasks were written by a model for this script.
"""

import argparse
import re
from unittest import mock

from pydantic import BaseModel
from report import markdown

from cfgdecode import Generator, Grammar, OutputError
from cfgdecode.decoding.escapes import Escaper

WITH_MARKS = [
    'Click on "Settings" and choose a language.',
    'The sign on the gate read "Beware of the goat" in red paint.',
    'She whispered "not yet" before the curtain rose.',
    'His nickname was "Biscuit" all through school.',
    'Type "yes" to go on or "no" to stop.',
    'The file "report.txt" could not be found.',
    '"Good morning," said the baker to the first customer.',
    'The word "quay" is hard to spell.',
    'We watched "The Long Winter" twice last week.',
    'The label says "keep dry" on both sides.',
    'He shouted "Stop!" and ran after the bus.',
    'Set the mode to "fast" if the queue is long.',
    'The ship "Aurora" sailed at dawn.',
    'They call it a "soft launch" in the trade.',
    'The answer to the riddle was "an echo".',
    'Her essay, "On Walking", won the prize.',
    'The error "disk full" appears after 5 minutes.',
    'I bought a 27" monitor for the office.',
    'Mark each box "fragile", "heavy" or "other".',
    'The teacher asked "Who broke the window?" and nobody spoke.',
]
WITHOUT_MARKS = [re.sub(r"  +", " ", each.replace('"', "")) for each in WITH_MARKS]
TASKS = [
    "reverses a string",
    "says whether a number is prime",
    "counts the words in a text",
    "gives the greatest common divisor of two numbers",
    "flattens a list of lists",
    "turns degrees Celsius into Fahrenheit",
    "removes the duplicates from a list and keeps its order",
    "gives the nth Fibonacci number",
    "finds an item in a sorted list by binary search",
    "merges two dictionaries and adds the values of equal keys",
]
FENCED = Grammar.text_until("```python\n") + Grammar.builtin("python").named("code") + "\n```"


class Copy(BaseModel):
    text: str


def copies(generate: Generator, sentences: list[str]) -> list[str]:
    """With no drafts and from an empty cache, so that rounding is the same in each run."""

    def copy(sentence: str) -> str:
        try:
            return generate(f"Copy this sentence exactly: {sentence}", Copy, max_new_tokens=100, draft=False).text
        except OutputError:
            return ""

    generate.clear_cache()
    return list(map(copy, sentences))


def is_cut_short(copy: str, sentence: str) -> bool:
    """Whether the last word is missing."""
    return re.findall(r"\w+", sentence)[-1] not in re.findall(r"\w+", copy)[-2:]


def strings(generate: Generator, count: int) -> str:
    marked, plain = WITH_MARKS[:count], WITHOUT_MARKS[:count]
    escaped = copies(generate, marked), copies(generate, plain)
    with mock.patch.object(Escaper, "rewrite", return_value=None):
        masked = copies(generate, marked), copies(generate, plain)
    lines = [["Method", f"Sentences cut short, of {count}"]]
    for name, (written, _) in ("Without escaping", masked), ("With escaping", escaped):
        lines.append([name, str(sum(map(is_cut_short, written, marked)))])
    changed = sum(map(str.__ne__, escaped[1], masked[1]))
    before, after = (sum(map(str.__eq__, written, marked)) for written, _ in (masked, escaped))
    return (
        f"{markdown(lines)}\n\nExact copies: {before} without escaping, and {after} with it. "
        f"Without their quotation marks, {changed} sentences are copied differently by the two methods."
    )


def compiles(code: str) -> bool:
    try:
        compile(code, "<output>", "exec")
    except SyntaxError:
        return False
    return "def " in code


def code(generate: Generator, tasks: list[str]) -> str:
    """Free text is counted only up to its closing fence, where the grammar ends too."""
    rows = []
    for name, grammar in ("No constraint", None), ("The `python` grammar in a code fence", FENCED):
        count = tokens = 0
        for task in tasks:
            prompt = f"Write a Python function that {task}. Put it in a ```python code fence."
            try:
                stops = None if grammar else ["\n```\n"]
                result = generate.run(prompt, grammar, max_new_tokens=400, stop_strings=stops)
            except OutputError:
                tokens += 400
                continue
            found = re.search(r"(?s)```python\n(.*?)```", result.text)
            count, tokens = count + bool(found and compiles(found[1])), tokens + result.new_tokens
        rows.append([name, str(count), f"{tokens:,}"])
    return markdown([["Method", f"Functions that compile, of {len(tasks)}", "Tokens"], *rows])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a name or a GGUF file")
    parser.add_argument("--quick", action="store_true", help="one sentence and one task, to show that the script runs")
    arguments = parser.parse_args()
    generator = Generator.from_pretrained(arguments.model)
    sentences, tasks = (1, TASKS[:1]) if arguments.quick else (len(WITH_MARKS), TASKS)
    print("### Quotation marks and Python", strings(generator, sentences), code(generator, tasks), sep="\n\n")
