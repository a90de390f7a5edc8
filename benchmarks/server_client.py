"""How many short prompts `Generator.from_server` gets through in a second of one core.

The stand-in server of the tests runs in a process of its own. The figure is prompts for each second of the client's CPU
time, so it does not depend on how quick that server is. Beside it stands the openai package's own call.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
from pydantic import BaseModel
from report import markdown, ratio

from cfgdecode import Generator


class Ticket(BaseModel):
    team: str
    number: int


def rate(count: int, work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return count / (time.process_time() - began)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--prompts", type=int, default=3000)
count = parser.parse_args().prompts
prompts = [Ticket(team="billing", number=index).model_dump_json() for index in range(count)]
stand_in = Path(__file__).parents[1] / "tests/support/stand_in_server.py"
with subprocess.Popen([sys.executable, stand_in], stdout=subprocess.PIPE, text=True) as server:
    try:
        url = server.stdout.readline().strip()
        generate, client = Generator.from_server(url), openai.OpenAI(base_url=url, api_key="none")
        assert generate(prompts[0], Ticket).team == "billing"
        ours = rate(count, lambda: generate.batch(prompts, Ticket, progress=False))

        def ask(prompt):
            messages = [{"role": "user", "content": prompt}]
            return client.chat.completions.parse(model="", messages=messages, response_format=Ticket, temperature=0)

        with ThreadPoolExecutor(8) as pool:
            theirs = rate(count, lambda: list(pool.map(ask, prompts)))
    finally:
        server.kill()
header = ["Figure", "`Generator.from_server`", "The `openai` package's `parse`", "Ratio"]
row = ["Prompts in a second of CPU time", f"{ours:.0f}", f"{theirs:.0f}", ratio(theirs / ours)]
print("## The client of a server", markdown([header, row]), sep="\n\n")
