"""Writes an access policy with llama-cpp-python: python llama_cpp_policy.py MODEL.gguf"""

import sys

from llama_cpp import Llama

from cfgdecode import Grammar
from cfgdecode.hosts.llama_cpp import LogitsProcessor

llama = Llama(sys.argv[1], verbose=False)
messages = [{"role": "user", "content": 'Write a policy named "reports": allow group analysts to read on bucket/x.'}]
with LogitsProcessor(Grammar.builtin("policy"), llama, max_tokens=60) as processor:
    reply = llama.create_chat_completion(messages, max_tokens=60, logits_processor=[processor])
print(reply["choices"][0]["message"]["content"])
