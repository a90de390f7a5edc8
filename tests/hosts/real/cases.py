"""What the tests of several hosts share. Lark, `re` and jsonschema judge the output."""

import re
import subprocess
import sys
from pathlib import Path

import lark

ROOT = Path(__file__).parents[3]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
POLICY_PROMPT = 'Write an access policy named "reports": allow group analysts to read on bucket/reports.'
# Opted in, on a CPU, and on the loopback interface alone.
VLLM_ENVIRONMENT = {
    "CFGDECODE_VLLM": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "GLOO_SOCKET_IFNAME": "lo",
    "OMP_NUM_THREADS": "1",
    "TRITON_INTERPRET": "1",
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_TARGET_DEVICE": "cpu",
}
SGLANG_ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "",
    "GLOO_SOCKET_IFNAME": "lo",
    "OMP_NUM_THREADS": "1",
    "SGLANG_HOST_IP": "127.0.0.1",
    "SGLANG_USE_CPU_ENGINE": "1",
}


def check_policy(text):
    lark.Lark((ROOT / "grammars/policy.lark").read_text("utf-8")).parse(text)


def run_example(name, *arguments):
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=600).stdout


def run_documented(heading, replacements):
    """Runs the Python blocks of one section about a host, and returns their names."""
    page = "".join((ROOT / "docs" / name).read_text("utf-8") for name in ["serving.md", "processors.md"])
    section = page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    code = "\n".join(re.findall(r"(?ms)^```python\n(.*?)^```", section))
    for old, new in replacements.items():
        assert old in code
        code = code.replace(old, new)
    names = {}
    exec(code, names)
    return names
