"""Records what a model writes under a server's masks, as token ids, for vllm_drafts.py to replay.

    python benchmarks/record_outputs.py MASKBENCH SNIPS OUTPUTS.jsonl [--model NAME] [--schemas 160]

MASKBENCH is as for maskbench.py, and SNIPS as for slots.py. The model is greedy. There are two kinds of request:

  new      Each MaskBench schema is used once. The prompt lists the values of one valid object, without their keys, and
           every second prompt also shows the schema.
  served   Each of the five Snips schemas gets all of its requests, with the keys in the prompt and no worked example.

The first three eighths of each kind are for choosing settings, and the rest for the figures.
"""

import argparse
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from cases import maskbench_cases, outside_cases
from slots import chats_of, jobs_in, model_of

from cfgdecode import CfgdecodeError
from cfgdecode.hosts.serving.request import RequestMatcher
from cfgdecode.hosts.serving.service import Service

MAX_TOKENS = 200
MAX_SCHEMA_CHARACTERS = 1500  # So that a CPU reads the prompts in minutes.
BATCH_SIZE = 16
TUNING_SHARE = 3 / 8

Request = dict[str, Any]


def values_in(data: Any) -> Iterator[str]:
    if isinstance(data, dict | list):
        for each in data.values() if isinstance(data, dict) else data:
            yield from values_in(each)
    else:
        yield data if isinstance(data, str) else json.dumps(data)


def matcher_for(service: Service, schema: str) -> RequestMatcher:
    return service.matcher(service.grammars.get("JSON", schema, "flexible"), None, None, print)


def usable_schemas(path: Path, service: Service) -> Iterator[tuple[str, list[str]]]:
    """Different schemas that a server takes, each with the values of a valid object."""
    seen = set()
    for case in (outside_cases if path.is_file() else maskbench_cases)(path, 2000):
        schema, data = json.dumps(case.grammar), json.loads(case.accept[0]) if case.accept else None
        if len(schema) > MAX_SCHEMA_CHARACTERS or schema in seen or not isinstance(data, dict) or not data:
            continue
        seen.add(schema)
        try:
            matcher_for(service, schema)
        except CfgdecodeError:
            continue
        yield schema, list(values_in(data))


def new_requests(path: Path, count: int, service: Service) -> Iterator[Request]:
    for index, (schema, values) in enumerate(itertools.islice(usable_schemas(path, service), count)):
        system = f"Answer in JSON with this schema: {schema}" if index % 2 else "Answer in JSON."
        user = f"Write a record with these details: {'; '.join(values)}"
        yield {
            "group": "new, schema in the prompt" if index % 2 else "new, schema not in the prompt",
            "is_for_tuning": index < count * TUNING_SHARE,
            "schema": schema,
            "chat": [{"role": "system", "content": system}, {"role": "user", "content": user}],
        }


def served_requests(path: Path) -> Iterator[Request]:
    for job in jobs_in(path):
        schema, chats = json.dumps(model_of(job).model_json_schema()), chats_of(job, shots=0, lists_keys=True)[:20]
        for index, chat in enumerate(chats):
            is_for_tuning = index < len(chats) * TUNING_SHARE
            yield {"group": "served", "is_for_tuning": is_for_tuning, "schema": schema, "chat": chat}


@torch.inference_mode()
def write(model: Any, service: Service, batch: list[Request]) -> None:
    """Gives each request its `output`, with the stop token, and says whether it `has_ended` within the limit."""
    width = max(len(each["prompt"]) for each in batch)
    ids = torch.tensor([[0] * (width - len(each["prompt"])) + each["prompt"] for each in batch])
    attended = torch.tensor([[place >= width - len(each["prompt"]) for place in range(width)] for each in batch]).long()
    running = [(each, matcher_for(service, each["schema"])) for each in batch]
    cache, bitmask = transformers.DynamicCache(), np.empty((1, -(-model.config.vocab_size // 32)), np.int32)
    for _ in range(MAX_TOKENS):
        positions = (attended.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        logits = model(ids, attention_mask=attended, position_ids=positions, cache=cache, logits_to_keep=1).logits
        for (request, matcher), scores in zip(running, logits[:, -1].float().numpy(), strict=True):
            matcher.fill_bitmask(bitmask, 0)
            allowed = np.unpackbits(bitmask.view(np.uint8), bitorder="little")[: len(scores)]
            token = int(np.where(allowed, scores, -np.inf).argmax())
            matcher.accept_tokens("", [token])
            request.setdefault("output", []).append(token)
            request["has_ended"] = matcher.is_terminated()
        rows = [row for row, (request, _) in enumerate(running) if not request["has_ended"]]
        if not rows:
            return
        if len(rows) < len(running):
            cache.batch_select_indices(torch.tensor(rows))
        running = [running[row] for row in rows]
        ids = torch.tensor([request["output"][-1:] for request, _ in running])
        attended = torch.cat([attended[rows], torch.ones_like(ids)], 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("maskbench", type=Path)
    parser.add_argument("snips", type=Path)
    parser.add_argument("outputs", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--schemas", type=int, default=160, help="from MaskBench (default: %(default)s)")
    parser.add_argument("--dtype", default="bfloat16")
    arguments = parser.parse_args()
    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model)
    model = transformers.AutoModelForCausalLM.from_pretrained(arguments.model, dtype=arguments.dtype)
    service = Service(tokenizer, model.config.vocab_size)
    requests = [*new_requests(arguments.maskbench, arguments.schemas, service), *served_requests(arguments.snips)]
    for request in requests:
        text = tokenizer.apply_chat_template(request.pop("chat"), add_generation_prompt=True, tokenize=False)
        request |= {"model": arguments.model, "prompt": tokenizer.encode(text, add_special_tokens=False)}
    by_length = sorted(requests, key=lambda each: len(each["prompt"]))  # So that a batch has little padding.
    for first in range(0, len(by_length), BATCH_SIZE):
        write(model, service, by_length[first : first + BATCH_SIZE])
        print(f"{min(first + BATCH_SIZE, len(requests))} of {len(requests)} requests", flush=True)
    arguments.outputs.write_text("".join(json.dumps(each) + "\n" for each in requests), "utf-8")


if __name__ == "__main__":
    main()
