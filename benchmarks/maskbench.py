"""Real schemas: how many each engine gets right, and how fast. Prints a Markdown table.

    python benchmarks/maskbench.py CHECKOUT [--count 1000] [--skip N]

CHECKOUT is one of github.com/guidance-ai/jsonschemabench. It may also be a file of cases, as for the suite's --cases.
Each engine has one long-lived process, and they take turns on each schema. Times cover the schemas that all pass.
"""

import argparse
import importlib.util
from collections.abc import Callable
from pathlib import Path

import measurements
import numpy as np
from cases import Case, maskbench_cases, outside_cases
from engines import OURS
from measurements import ALLOWS_INVALID, BLOCKS_VALID, PASSED, REFUSED, Replay
from report import NAMES, duration, markdown, ratio
from vocabularies import LLAMA_3
from workers import NoResult, Worker

PEERS = ["llguidance", "glrmask"]
FAILED = "Error, crash or over 10 s"
SECONDS = 10

TIMES: dict[str, Callable[[Replay], list[float]]] = {
    "First mask": lambda each: [each.first_mask],
    "Cold step": lambda each: each.steps[0],
    "Warm step": lambda each: [step for text in each.steps[1:] for step in text],
    "Request": lambda each: [each.first_mask + sum(each.steps[0])],
}
ROWS = {"First mask": [50, 99], "Cold step": [50, None, 99, 99.9], "Warm step": [None, 99], "Request": [None]}


class Runner:
    """One engine's process, which is replaced if it hangs or dies."""

    def __init__(self, engine: str) -> None:
        self.engine = engine
        self.replays: list[Replay] = []
        self.growth = 0.0  # of resident memory, at its highest
        self._start()

    def run(self, case: Case) -> None:
        try:
            self.replays.append(self.worker.run((measurements.replay, case), SECONDS))
        except NoResult:
            self.replays.append(Replay(FAILED))
        if self.worker.is_alive:
            self.growth = max(self.growth, self._resident() - self._baseline)
        else:
            self._start()

    def _start(self) -> None:
        self.worker = Worker(self.engine, LLAMA_3)
        self._baseline = self._resident()

    def _resident(self) -> float:
        return self.worker.run((measurements.resident,), SECONDS)["bytes"]


def table(runners: list[Runner]) -> str:
    lines = [["Figure", OURS, *(cell for peer in runners[1:] for cell in (NAMES[peer.engine], "Ratio"))]]

    def add(name: str, values: list[float], show: Callable[[float], str]) -> None:
        lines.append([name, show(values[0])])
        for theirs in values[1:]:
            lines[-1] += [show(theirs), ratio(values[0] / theirs) if theirs else ""]

    for verdict in PASSED, REFUSED, BLOCKS_VALID, ALLOWS_INVALID, FAILED:
        ours, *others = (sum(each.verdict == verdict for each in runner.replays) for runner in runners)
        lines.append([verdict, str(ours)])
        for theirs in others:
            is_ahead = theirs > ours if verdict == PASSED else theirs < ours
            lines[-1] += [f"**{theirs}**" if is_ahead else str(theirs), ""]
    by_case = zip(*(runner.replays for runner in runners), strict=True)
    timed = [replays for replays in by_case if all(each.steps for each in replays)]
    lines.append(["Schemas timed", str(len(timed)), *[str(len(timed)), ""] * len(runners[1:])])
    for figure, percentiles in ROWS.items():
        times = [[time for each in replays for time in TIMES[figure](each)] for replays in zip(*timed, strict=True)]
        for percentile in percentiles if times and times[0] else []:
            label = {None: "mean", 50: "median"}.get(percentile, f"p{percentile}")
            values = [np.percentile(each, percentile) if percentile else np.mean(each) for each in times]
            add(f"{figure}, {label}", values, duration)
    add("Memory growth", [runner.growth for runner in runners], lambda size: f"{size / 2**20:.0f} MiB")
    return f"### Real schemas\n\n{markdown(lines)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--count", type=int, default=1000, help="schemas to draw (default: %(default)s)")
    parser.add_argument("--skip", type=int, default=0, help="leave out this many first, such as those used for tuning")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help="any that are missing are left out")
    arguments = parser.parse_args()
    if arguments.count < 1 or arguments.skip < 0:
        parser.error("--count must be at least 1, and --skip at least 0")
    read = outside_cases if arguments.checkout.is_file() else maskbench_cases
    cases = read(arguments.checkout, arguments.count, arguments.skip)
    if not cases:
        wanted = f"more than {arguments.skip} schemas" if arguments.skip else "schemas"
        parser.error(f"{arguments.checkout} must hold {wanted}, as lines or as maskbench/data/*.json")
    runners = [Runner(engine) for engine in [OURS, *filter(importlib.util.find_spec, arguments.peers)]]
    for case in cases:
        for runner in runners:
            runner.run(case)
    print(table(runners))


if __name__ == "__main__":
    main()
