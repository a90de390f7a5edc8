"""Whether constrained answers are right. A model fills the slots of short requests; the score is F1 over (key, value).

    python benchmarks/slots.py CHECKOUT [--shots 6 0] [--ways free quoted] [--without-keys]

CHECKOUT is one of github.com/sonos/nlu-benchmark, by Coucke and others ("Snips Voice Platform", 2018, arXiv 1805.10190;
CC0). It may also be a file with a job on each line: `keys`, and `examples` and `tests` with `text` and `slots`.
"""

import argparse
import json
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import pydantic
import torch
import transformers
from report import markdown

from cfgdecode import BudgetWarning, Generator, Grammar

INTENTS = ["AddToPlaylist", "RateBook", "SearchScreeningEvent", "GetWeather", "PlayMusic"]
MAX_TOKENS = 96
GREEDY: dict[str, Any] = {"max_new_tokens": MAX_TOKENS, "do_sample": False}

Chat = list[dict[str, str]]
Request = dict[str, Any]  # Its `text`, and its `slots` in the order of mention.


class Job(NamedTuple):
    keys: list[str]
    examples: list[Request]
    tests: list[Request]


def jobs_in(path: Path) -> list[Job]:
    if path.is_file():
        lines = map(json.loads, path.read_text("utf-8").splitlines())
        return [Job(line["keys"], line["examples"], line["tests"]) for line in lines]
    jobs = []
    for intent in INTENTS:
        train, tests = (requests_of(path, intent, part) for part in ("train", "validate"))
        jobs.append(Job(sorted({key for each in train + tests for key in each["slots"]}), train, tests))
    return jobs


def requests_of(checkout: Path, intent: str, part: str) -> list[Request]:
    path = checkout / "2017-06-custom-intent-engines" / intent / f"{part}_{intent}.json"
    return [
        {
            "text": "".join(piece["text"] for piece in each["data"]).strip(),
            "slots": {piece["entity"]: piece["text"].strip() for piece in each["data"] if "entity" in piece},
        }
        for each in json.loads(path.read_text("utf-8", errors="replace"))[intent]
    ]


def chats_of(job: Job, shots: int, lists_keys: bool) -> list[Chat]:
    keys = f" Possible keys: {', '.join(job.keys)}. Leave out the others." if lists_keys else ""
    opening = [{"role": "system", "content": f"Extract what the request mentions, as JSON.{keys}"}]
    for example in job.examples[:shots]:
        opening.append({"role": "user", "content": example["text"]})
        opening.append({"role": "assistant", "content": json.dumps(example["slots"], ensure_ascii=False)})
    return [[*opening, {"role": "user", "content": test["text"]}] for test in job.tests]


def model_of(job: Job, value: Any = str) -> type[pydantic.BaseModel]:
    optional: Any = dict.fromkeys(job.keys, (value, ""))
    return pydantic.create_model("Slots", __config__=pydantic.ConfigDict(extra="forbid"), **optional)


def object_in(text: str) -> dict[str, Any]:
    """The first one, or an empty one if that is broken."""
    try:
        return json.JSONDecoder().raw_decode(text, text.index("{"))[0]
    except ValueError:
        return {}


def free(generate: Generator, job: Job, chats: list[Chat]) -> list[dict[str, Any]]:
    return list(map(object_in, generate.batch(chats, batch_size=len(chats), progress=False, **GREEDY)))


def typed(generate: Generator, job: Job, chats: list[Chat], *, quotes=False, describe=True) -> list[dict[str, Any]]:
    kinds: Any = model_of(job)
    if quotes:
        kinds = [model_of(job, Annotated[str, Grammar.substring(test["text"])]) for test in job.tests]
    results = generate.batch(
        chats, kinds, batch_size=len(chats), progress=False, describe=describe, on_limit="warn", **GREEDY
    )
    return [each.model_dump() for each in results]


def under_llguidance(generate: Generator, job: Job, chats: list[Chat]) -> list[dict[str, Any]]:
    import llguidance.hf
    import llguidance.numpy

    tokenizer = generate.tokenizer
    vocabulary = llguidance.hf.from_tokenizer(tokenizer)
    source = llguidance.LLMatcher.grammar_from_json_schema(model_of(job).model_json_schema())
    matchers = [llguidance.LLMatcher(vocabulary, source, log_level=0) for _ in chats]
    bitmask = llguidance.numpy.allocate_token_bitmask(len(chats), vocabulary.vocab_size)
    texts = tokenizer.apply_chat_template(chats, add_generation_prompt=True, tokenize=False)
    inputs = tokenizer(texts, padding=True, padding_side="left", add_special_tokens=False, return_tensors="pt")
    width = inputs["input_ids"].shape[1]

    def processor(ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        for row, (matcher, token) in enumerate(zip(matchers, ids[:, -1].tolist(), strict=True)):
            if ids.shape[1] > width and not matcher.is_stopped():
                matcher.consume_token(token)
            llguidance.numpy.fill_next_token_bitmask(matcher, bitmask, row)
        bits = np.unpackbits(bitmask.view(np.uint8), axis=1, count=scores.shape[1], bitorder="little")
        return scores.masked_fill(torch.from_numpy(bits == 0), -torch.inf)

    ids = generate.model.generate(**inputs, logits_processor=[processor], **GREEDY)
    return list(map(object_in, tokenizer.batch_decode(ids[:, width:], skip_special_tokens=True)))


WAYS: dict[str, Callable[[Generator, Job, list[Chat]], list[dict[str, Any]]]] = {
    "free": free,
    "llguidance": under_llguidance,
    "undescribed": partial(typed, describe=False),
    "cfgdecode": typed,
    "quoted": partial(typed, quotes=True),
}
TITLES = {
    "free": "No constraint; the first JSON object counts",
    "llguidance": "llguidance, with the schema",
    "undescribed": "A Pydantic model, with `describe=False`",
    "cfgdecode": "A Pydantic model",
    "quoted": "The same, with each value a [quote](composition.md#quotes)",
}


def f1(answers: list[dict[str, Any]], truths: list[dict[str, Any]]) -> float:
    """A value counts whatever its case, and an empty one is no answer."""
    given, true = (
        {
            (number, key, str(value).strip().lower())
            for number, slots in enumerate(each)
            for key, value in slots.items()
            if value not in ("", None)
        }
        for each in (answers, truths)
    )
    return 200 * len(given & true) / (len(given) + len(true))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=["free", "llguidance", "cfgdecode", "quoted"])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--shots", type=int, nargs="+", default=[6, 0], help="worked examples, for each column")
    parser.add_argument("--count", type=int, default=20, help="requests of each job (default: %(default)s)")
    parser.add_argument("--without-keys", action="store_true", help="the prompt does not list the keys")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", BudgetWarning)
    transformers.logging.disable_progress_bar()
    jobs = [job._replace(tests=job.tests[: arguments.count]) for job in jobs_in(arguments.checkout)]
    generate = Generator.from_pretrained(arguments.model)
    truths = [test["slots"] for job in jobs for test in job.tests]
    lines = [["Method", *(f"{shots or 'No'} worked examples" for shots in arguments.shots)]]
    for way in arguments.ways:
        lines.append([TITLES[way]])
        for shots in arguments.shots:
            chats = [chats_of(job, shots, not arguments.without_keys) for job in jobs]
            answers = [each for pair in zip(jobs, chats, strict=True) for each in WAYS[way](generate, *pair)]
            lines[-1].append(f"{f1(answers, truths):.1f}")
    print("## Right answers", markdown(lines), sep="\n\n")


if __name__ == "__main__":
    main()
