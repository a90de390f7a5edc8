"""The steps for each token that vLLM takes under each method of speculation. Prints a Markdown table.

    .venv-hosts/vllm/bin/python benchmarks/vllm_drafts.py OUTPUTS.jsonl [--tuning] [--slots 8] [--methods ngram:1:4 ...]

OUTPUTS.jsonl comes from record_outputs.py, and the environment from `make test-hosts ARGS=vllm`. No model runs: the
outputs are replayed one after another, and a step keeps the draft's right tokens and adds one more. The prefill counts
as a step. The speculators are the server's own classes. Their kernels run in Triton's interpreter, which takes minutes.

A method is `ngram:MIN:MAX` for the lengths of a match, `suffix:DEPTH`, or `cfgdecode`. The requests for tuning are
served first, so `suffix` remembers them. Outputs that reached the token limit are served too, and are not counted.
"""

import argparse
import json
import os
import warnings
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from typing import Any

# vLLM and Triton read these on import.
os.environ.update(CUDA_VISIBLE_DEVICES="", TRITON_INTERPRET="1", VLLM_TARGET_DEVICE="cpu", VLLM_LOGGING_LEVEL="ERROR")

import numpy as np
import torch
import vllm.v1.worker.cpu.shm  # noqa: F401 (A worker on a CPU imports it, to do without pinned memory.)
from report import markdown
from vllm.config import ModelConfig, SpeculativeConfig, StructuredOutputsConfig
from vllm.plugins import load_general_plugins
from vllm.sampling_params import SamplingParams, StructuredOutputsParams
from vllm.v1.worker.gpu.spec_decode.ngram.speculator import NgramGPUSpeculator
from vllm.v1.worker.gpu.spec_decode.suffix.speculator import SuffixSpeculator

from cfgdecode.decoding.cursor import common_length
from cfgdecode.hosts.vllm.speculator import GrammarSpeculator

Request = dict[str, Any]  # A line of record_outputs.py.
GROUPS = {
    "new, schema in the prompt": "New schema, shown in the prompt",
    "new, schema not in the prompt": "New schema, not shown",
    "served": "A schema served before",
}


def speculator_for(method: str) -> tuple[type, dict[str, int]]:
    match method.split(":"):
        case ["ngram", least, most]:
            return NgramGPUSpeculator, {"prompt_lookup_min": int(least), "prompt_lookup_max": int(most)}
        case ["suffix", depth]:
            return SuffixSpeculator, {"suffix_decoding_max_tree_depth": int(depth)}
        case ["cfgdecode"]:
            return GrammarSpeculator, {"prompt_lookup_min": 1, "prompt_lookup_max": 4}
    raise SystemExit(f"there is no method {method}")


def title_of(method: str) -> str:
    name = method.partition(":")[0]
    if name == "cfgdecode":
        return f"`{name}`"
    return f"`{name}`, with " + " and ".join(f"`{key}` {value}" for key, value in speculator_for(method)[1].items())


class Replay:
    """A speculator, with as much of a model runner as it reads. It serves one request at a time."""

    def __init__(self, method: str, slots: int, model: ModelConfig) -> None:
        speculator, settings = speculator_for(method)
        defaults = {name: value for name, value in vars(SpeculativeConfig).items() if name.startswith("suffix_")}
        settings = {**defaults, "num_speculative_tokens": slots, "enable_adaptive_verification": False, **settings}
        config = SimpleNamespace(
            speculative_config=SimpleNamespace(**settings),
            model_config=model,
            scheduler_config=SimpleNamespace(max_num_seqs=1),
            parallel_config=SimpleNamespace(tensor_parallel_size=1),
            structured_outputs_config=StructuredOutputsConfig(),
            reasoning_config=None,
        )
        self._states = SimpleNamespace(
            all_token_ids=SimpleNamespace(gpu=torch.zeros(1, model.max_model_len, dtype=torch.int32)),
            total_len=SimpleNamespace(gpu=torch.zeros(1, dtype=torch.int32)),
            prompt_len=SimpleNamespace(np=np.zeros(1, int)),
            req_id_to_index={"only": 0},
        )
        self._speculator = speculator(config, torch.device("cpu"), self._states)
        # A scan finds the same however it is cut into blocks, and the interpreter is quickest with one.
        self._speculator.n_blocks, self._speculator.block_l = 1, 1 << (model.max_model_len - 1).bit_length()

    def steps_for(self, request: Request) -> int:
        prompt, output = request["prompt"], request["output"]
        parameters = SamplingParams(structured_outputs=StructuredOutputsParams(json=request["schema"]))
        new = SimpleNamespace(
            req_id="only", sampling_params=parameters, prefill_token_ids=prompt, prompt_len=len(prompt)
        )
        self._speculator.add_request(0, new)
        if isinstance(self._speculator, GrammarSpeculator):  # A server compiles during the prefill.
            self._speculator.drafters[0].start.result()
        steps = written = 1
        while written < len(output):
            written += common_length(self._draft(prompt + output[:written]), output[written:]) + 1
            steps += 1
        self.pass_over(request)
        return steps

    def pass_over(self, request: Request) -> None:
        """Leaves the speculator as it is after it has served the request."""
        self._show(request["prompt"] + request["output"])
        self._states.prompt_len.np[0] = len(request["prompt"])
        self._speculator.on_requests_finished({"only"})

    def _draft(self, ids: list[int]) -> list[int]:
        self._show(ids)
        batch = SimpleNamespace(
            num_reqs=1, idx_mapping=torch.zeros(1, dtype=torch.int32), idx_mapping_np=np.zeros(1, int)
        )
        sampled, last = torch.ones(1, dtype=torch.int32), torch.tensor([ids[-1:]])
        return self._speculator.propose(batch, None, None, None, None, sampled, None, last, *[None] * 3)[0].tolist()

    def _show(self, ids: list[int]) -> None:
        self._states.all_token_ids.gpu[0, : len(ids)] = torch.tensor(ids)
        self._states.total_len.gpu[0] = len(ids)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("outputs", type=Path)
    parser.add_argument("--methods", nargs="+", default=["ngram:1:4", "suffix:12", "cfgdecode"])
    parser.add_argument("--slots", type=int, default=8, help="num_speculative_tokens (default: %(default)s)")
    parser.add_argument("--tuning", action="store_true", help="count the requests for tuning, and not the others")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # Many of the schemas have misspelled keywords.
    load_general_plugins()  # One of them mends Triton's interpreter.
    requests = [json.loads(line) for line in arguments.outputs.read_text("utf-8").splitlines()]
    requests.sort(key=lambda each: not each["is_for_tuning"])
    counted = [each for each in requests if each["has_ended"] and each["is_for_tuning"] == arguments.tuning]
    longest = max(len(each["prompt"] + each["output"]) for each in requests)
    model = ModelConfig(requests[0]["model"], max_model_len=longest)

    outputs, tokens = Counter(each["group"] for each in counted), Counter()
    for request in counted:
        tokens[request["group"]] += len(request["output"])
    groups = [each for each in GROUPS if each in outputs]
    lines = [["Method", *(GROUPS[each] for each in groups)], ["No drafts", *["1"] * len(groups)]]
    for method in arguments.methods:
        replay, steps = Replay(method, arguments.slots, model), Counter()
        for request in requests:
            if request in counted:
                steps[request["group"]] += replay.steps_for(request)
            else:
                replay.pass_over(request)
        lines.append([title_of(method), *(f"{steps[each] / tokens[each]:.2f}" for each in groups)])
    lines.append(["Outputs counted, and their tokens", *(f"{outputs[each]}; {tokens[each]:,}" for each in groups)])
    print("## Steps in vLLM", markdown(lines), sep="\n\n")


if __name__ == "__main__":
    main()
