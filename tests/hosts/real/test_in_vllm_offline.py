"""vLLM's offline `LLM` class, in a process of its own, since vLLM reads its environment on import."""

import os
import re
import subprocess
import sys

from cases import MODEL, VLLM_ENVIRONMENT

# XGrammar has no lookahead, so an answer also shows who made it.
YEAR = r"(?=\d*7)[12]\d{3}"
PROGRAM = """
import sys
from vllm import LLM, SamplingParams
from vllm.sampling_params import BeamSearchParams, StructuredOutputsParams

model, year = sys.argv[1:]
llm = LLM(
    model, dtype="float32", max_model_len=64, max_num_seqs=4, enforce_eager=True,
    compilation_config={"custom_ops": ["none"]}, kernel_config={"enable_jit_warmup": False},
    structured_outputs_config={"backend": "xgrammar"},
)
prompt = "Apollo 11 landed in "
params = SamplingParams(max_tokens=None, temperature=0, structured_outputs=StructuredOutputsParams(regex=year))
print("output:", llm.generate(prompt, params)[0].outputs[0].text)
params = BeamSearchParams(beam_width=2, max_tokens=6, structured_outputs=StructuredOutputsParams(regex=year))
for beam in llm.beam_search([{"prompt": prompt}], params)[0].sequences:
    print("output:", beam.text.removeprefix(prompt))

story = {"regex": "[a-z ]+[.]"}
for extra_args in None, {"cfgdecode_on_limit": "warn"}:
    params = SamplingParams(
        max_tokens=4, temperature=0, structured_outputs=StructuredOutputsParams(**story), extra_args=extra_args
    )
    output = llm.generate("Once upon a", params)[0].outputs[0]
    print("limit:", output.text.endswith("."), output.finish_reason, output.stop_reason)

import cfgdecode
print("own limits:", cfgdecode.get_limits() == cfgdecode.limits.Limits())
"""


def test_generate_and_beam_search():
    environment = {**os.environ, **VLLM_ENVIRONMENT, "VLLM_ENABLE_V1_MULTIPROCESSING": "0"}
    command = [sys.executable, "-c", PROGRAM, MODEL, YEAR]
    printed = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True, timeout=1800)
    texts = re.findall("(?m)^output: (.*)", printed.stdout)
    assert len(texts) == 3 and all(re.fullmatch(YEAR, text) for text in texts), texts
    assert re.findall("(?m)^limit: (.*)", printed.stdout) == ["False length None", "True length cfgdecode_shortened"]
    assert "own limits: True" in printed.stdout
