"""Real schemas: how many each engine gets right, and how fast. Prints a Markdown table.

    python benchmarks/maskbench.py CHECKOUT [--count 1000]

CHECKOUT is one of github.com/guidance-ai/jsonschemabench. It may also be a file of cases, as for the suite's --cases.
Each engine has one long-lived process, and they take turns on each schema. Times cover the schemas that all pass.
"""

import argparse
import importlib.util
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import measurements
import numpy as np
from cases import Case, maskbench_cases, outside_cases
from engines import OURS
from measurements import ALLOWS_INVALID, BLOCKS_VALID, PASSED, REFUSED, Replay
from report import duration, markdown, ratio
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
    lines = [["", OURS, *(cell for peer in runners[1:] for cell in (peer.engine, "ratio"))]]

    def add(name: str, values: list[float], show: Callable[[float], str], has_ratio: bool = True) -> None:
        lines.append([name, show(values[0])])
        for theirs in values[1:]:
            lines[-1] += [show(theirs), ratio(values[0] / theirs) + "×" if has_ratio and theirs else ""]

    counts = [Counter(each.verdict for each in runner.replays) for runner in runners]
    for verdict in PASSED, REFUSED, BLOCKS_VALID, ALLOWS_INVALID, FAILED:
        add(verdict, [each[verdict] for each in counts], str, has_ratio=False)
    by_case = zip(*(runner.replays for runner in runners), strict=True)
    timed = [replays for replays in by_case if all(each.steps for each in replays)]
    for figure, percentiles in ROWS.items():
        times = [[time for each in replays for time in TIMES[figure](each)] for replays in zip(*timed, strict=True)]
        for percentile in percentiles if times and times[0] else []:
            label = {None: "mean", 50: "median"}.get(percentile, f"p{percentile}")
            values = [np.percentile(each, percentile) if percentile else np.mean(each) for each in times]
            add(f"{figure}, {label}", values, duration)
    add("Memory growth", [runner.growth for runner in runners], lambda size: f"{size / 2**20:.0f} MiB")
    return f"{markdown(lines)}\n\nTimes cover {len(timed)} of {len(runners[0].replays)} schemas."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--count", type=int, default=1000, help="schemas to draw (default: %(default)s)")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help="any that are missing are left out")
    arguments = parser.parse_args()
    cases = (outside_cases if arguments.checkout.is_file() else maskbench_cases)(arguments.checkout, arguments.count)
    if not cases:
        parser.error(f"{arguments.checkout} has no maskbench/data/*.json")
    runners = [Runner(engine) for engine in [OURS, *filter(importlib.util.find_spec, arguments.peers)]]
    for case in cases:
        for runner in runners:
            runner.run(case)
    print(table(runners))


if __name__ == "__main__":
    main()
