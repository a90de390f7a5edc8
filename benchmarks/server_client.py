"""How many short prompts `Generator.from_server` gets through in a second of one core.

The stand-in server of the tests runs in a process of its own. The figure is prompts for each second of the client's CPU
time, so it does not depend on how quick that server is. Beside it stands the openai package's own call.
"""

import argparse
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
from pydantic import BaseModel

from cfgdecode import Generator


class Ticket(BaseModel):
    team: str
    number: int


def rates(count, work):
    cpu, wall = time.process_time(), time.perf_counter()
    work()
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    return f"{count / cpu:.0f} for each second of CPU time, {count / wall:.0f} for each second on the clock"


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
        print("cfgdecode, prompts:", rates(count, lambda: generate.batch(prompts, Ticket, progress=False)))

        def ask(prompt):
            messages = [{"role": "user", "content": prompt}]
            return client.chat.completions.parse(model="", messages=messages, response_format=Ticket, temperature=0)

        with ThreadPoolExecutor(8) as pool:
            print("openai's parse, prompts:", rates(count, lambda: list(pool.map(ask, prompts))))
    finally:
        server.kill()
