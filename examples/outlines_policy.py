"""Writes an access policy through Outlines, with cfgdecode's masks."""

import outlines
from transformers import AutoModelForCausalLM, AutoTokenizer

from cfgdecode import Grammar
from cfgdecode.hosts.outlines import LogitsProcessor

name = "HuggingFaceTB/SmolLM2-135M-Instruct"
weights = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
model = outlines.from_transformers(weights, AutoTokenizer.from_pretrained(name))
generate = outlines.Generator(model, processor=LogitsProcessor(Grammar.builtin("policy"), model, max_tokens=60))
print(generate('Write a policy named "reports": allow group analysts to read on bucket/x.', max_new_tokens=60))
