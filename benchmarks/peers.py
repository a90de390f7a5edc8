"""What a user waits for with a GGUF model, beside Guidance and llama.cpp's own grammar. Prints a Markdown table.

    python benchmarks/peers.py MODEL.gguf [--threads N] [--rounds N]

It needs llama-cpp-python, built for this CPU, and Guidance if that is to be compared. Each tool has a `Llama` of its
own and its default settings, and is greedy. The peers get the prompt that cfgdecode writes, with its description of
the answer. A job's prompts come one after another, and the first finds nothing cached and no grammar compiled. The
tools take turns at each prompt. Since they write somewhat different texts, a ratio is of the seconds for each character
that is not whitespace.
"""

import argparse
import json
import sys
import time
import warnings
from collections import Counter
from importlib.util import find_spec
from typing import Literal

import pydantic
from llama_cpp import Llama
from llama_cpp.llama_chat_format import Jinja2ChatFormatter
from report import markdown, ratio

from cfgdecode import Generator, Grammar
from cfgdecode.chat.prompt_additions import description_for

MOST_TOKENS = 400  # For the peers, which return what they have by then.


def record(name, /, **fields):
    return pydantic.create_model(name, __config__={"extra": "forbid"}, **fields)


def text(most):
    return str, pydantic.Field(max_length=most)


def number(most):
    return int, pydantic.Field(ge=0, le=most)


def jobs():
    """A name, a type, and the prompts."""
    kind = record("Mail", folder=Literal["work", "family", "advertising"], is_urgent=bool, needs_a_reply=bool)
    subjects = "Server down", "Dinner on Sunday?", "Half price today", "Minutes of the meeting", "Your aunt's birthday"
    yield "Sorting mail", kind, [f"Sort the mail with the subject: {each}" for each in (*subjects, "Last chance")]

    diets = Literal["carnivore", "herbivore", "omnivore"]
    kind = record("Animal", name=text(30), legs=number(99), diet=diets, can_swim=bool, years_of_life=number(999))
    animals = "an otter", "a giraffe", "a penguin", "a honey bee", "a brown bear", "a tortoise"
    yield "Describing animals", kind, [f"Describe {each}." for each in animals]

    kind = record("Booking", guest=text(40), hotel=text(40), city=text(30), nights=number(99))
    stays = [
        ("Marta Kowalczyk", 3, "Grand Harbour Inn", "Valletta"),
        ("Daniel Achterberg", 2, "Old Mill Lodge", "Innsbruck"),
        ("Priya Raghunathan", 7, "Sea Breeze Resort", "Mombasa"),
        ("Joaquin Esteves", 1, "Station Hotel", "Aberdeen"),
        ("Hannah Lindqvist", 12, "Blue Lantern House", "Kyoto"),
        ("Yusuf Demirci", 4, "Cedar Court", "Halifax"),
    ]
    prompt = "Extract the booking: Hello, this is {}. Please hold a room for {} nights at the {} in {}."
    yield "Extracting bookings", kind, [prompt.format(*each) for each in stays]

    task = record("Task", title=text(40), is_done=bool)
    kind = record("Plan", owner=text(20), tasks=(list[task], pydantic.Field(max_length=5)))
    chores = "Water the ferns", "Renew the passport", "Fix the gate", "Call the plumber", "Return the ladder", "Buy ink"
    plans = [{"owner": "Ann", "tasks": [{"title": x, "is_done": False} for x in chores[n : n + 4]]} for n in range(3)]
    yield "Editing a list", kind, [f"Repeat this plan with Ben as its owner: {json.dumps(each)}" for each in plans]


def described(prompt, kind):
    """The grammar is not the one that `Generator` will use, so that this compiles nothing for it."""
    chat, grammar = [{"role": "user", "content": prompt}], Grammar.from_json_schema(kind.model_json_schema())
    return [{"role": "system", "content": description_for(chat, grammar, lambda *_, **__: "")}, *chat]


def with_cfgdecode(llama):
    generate = Generator(llama)
    return lambda prompt, chat, kind: generate.run(prompt, kind).text


def with_guidance(llama):
    import guidance

    model = guidance.models.LlamaCpp(llama, echo=False)
    template = Jinja2ChatFormatter(llama.metadata["tokenizer.chat_template"], "", "")

    def answer(prompt, chat, kind):
        constraint = guidance.json("answer", schema=kind, temperature=0, max_tokens=MOST_TOKENS)
        return (model + (template(messages=chat).prompt + constraint))["answer"]

    return answer


def with_its_own_grammar(llama):
    def answer(prompt, chat, kind):
        form = {"type": "json_object", "schema": kind.model_json_schema()}
        reply = llama.create_chat_completion(chat, response_format=form, temperature=0, max_tokens=MOST_TOKENS)
        return reply["choices"][0]["message"]["content"]

    return answer


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--quick", action="store_true", help="one prompt of each job, to show that the script runs")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    makers = {"cfgdecode": with_cfgdecode, "Guidance": with_guidance, "llama.cpp's grammar": with_its_own_grammar}
    if not find_spec("guidance"):
        print("Guidance is not installed for this Python, so its columns are left out.", file=sys.stderr)
        del makers["Guidance"]
    settings = {"n_ctx": 2048, "verbose": False, "n_threads": arguments.threads, "n_threads_batch": arguments.threads}

    seconds, characters, calls = Counter(), Counter(), Counter()
    for _ in range(1 if arguments.quick else arguments.rounds):
        tools = {name: make(Llama(arguments.model, **settings)) for name, make in makers.items()}
        for answer in tools.values():  # A model's first pass is slow, and so are the first imports.
            answer("Hi", described("Hi", kind := record("Greeting", is_warm=bool)), kind)
        for job, kind, prompts in jobs():
            for prompt in prompts[: 1 if arguments.quick else None]:
                calls[job] += 1
                chat = described(prompt, kind)
                for name, answer in tools.items():
                    began, output = time.perf_counter(), answer(prompt, chat, kind)
                    seconds[job, name] += time.perf_counter() - began
                    characters[job, name] += len("".join(output.split()))

    peers = list(tools)[1:]
    lines = [["Job", "cfgdecode", *(cell for name in peers for cell in (name, "Ratio"))]]
    for job, count in calls.items():
        pace = {name: seconds[job, name] / characters[job, name] for name in tools}
        lines.append([job, f"{seconds[job, 'cfgdecode'] / count:.2f} s"])
        for name in peers:
            lines[-1] += [f"{seconds[job, name] / count:.2f} s", ratio(pace["cfgdecode"] / pace[name], places=2)]
    print("### Beside Guidance and llama.cpp", markdown(lines), sep="\n\n")


if __name__ == "__main__":
    main()
