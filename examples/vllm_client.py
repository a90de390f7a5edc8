"""Asks a vLLM server for text of a Lark grammar: python vllm_client.py http://127.0.0.1:8000/v1

Start the server with `CFGDECODE_VLLM=1 vllm serve MODEL`. The client needs only the openai package.
"""

import sys

from openai import OpenAI

GRAMMAR = r"""
start: "SELECT " listed{column} " FROM users;"
listed{item}: item (", " item)*
column: "id" | "name" | "email"
"""

client = OpenAI(base_url=sys.argv[1], api_key="unused")
reply = client.chat.completions.create(
    model=client.models.list().data[0].id,
    messages=[{"role": "user", "content": "Write SQL for the name and email of all users."}],
    max_tokens=64,
    temperature=0,
    extra_body={"structured_outputs": {"grammar": GRAMMAR}},
)
choice = reply.choices[0]
if choice.finish_reason != "stop":
    sys.exit(f"The query was cut off: {choice.message.content}")
print(choice.message.content)
