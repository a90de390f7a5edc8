"""Markdown tables of a run, under the headings and in the form that they have in docs/performance.md.

The suite prints them at its end, and `python benchmarks/report.py RUN.json` prints them again.
"""

import argparse
import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, TypeVar

OURS = "cfgdecode"
NAMES = {OURS: "cfgdecode", "llguidance": "llguidance", "xgrammar": "XGrammar", "glrmask": "GLRMask"}
FIRST_MASK, COLD_STEP, WARM_STEP, SLOWEST_STEP = "first mask", "cold step", "warm step", "slowest step"
# No peer reads these two, so their warm step is compared with the peers' on SQL.
BESIDE_SQL, SQL = ("sql (LALR)", "python (LALR)"), "sql (Lark)"
LEGEND = (
    "Times are cfgdecode's, the median of the rounds. A ratio is cfgdecode's time divided by the peer's.\n"
    "A dash: the peer did not pass the case (-rs says why). A star: the ratio is to the peer's warm step on sql."
)

Item = TypeVar("Item")
Lines = list[list[str]]  # The cells of a table, with its header first.


class Result(NamedTuple):
    table: str
    row: str
    figure: str
    engine: str
    seconds: float


class Times:
    """The results that were filed under one table."""

    def __init__(self, results: list[Result], table: str) -> None:
        self.seconds = {(each.row, each.figure, each.engine): each.seconds for each in results if each.table == table}
        self.rows, self.figures = (_distinct(key[place] for key in self.seconds) for place in (0, 1))
        self.peers = [name for name in NAMES if name != OURS and any(key[2] == name for key in self.seconds)]

    def time(self, row: str, figure: str) -> str:
        seconds = self.seconds.get((row, figure, OURS))
        return duration(seconds) if seconds else "-"

    def ratio_to(self, peer: str, row: str, figure: str) -> str:
        is_beside_sql = row in BESIDE_SQL and figure == WARM_STEP
        ours = self.seconds.get((row, figure, OURS))
        theirs = self.seconds.get((SQL if is_beside_sql else row, figure, peer))
        return ratio(ours / theirs) + "\\*" * is_beside_sql if ours and theirs else "-"

    def lines(self, title: str, *figures: str) -> Lines:
        """A column for each figure, followed by its ratios to the peers."""
        lines = [[title], *([row] for row in self.rows)]
        for figure in figures or self.figures:
            lines[0] += [figure[0].upper() + figure[1:], *(f"Ratio to {NAMES[peer]}" for peer in self.peers)]
            for row, line in zip(self.rows, lines[1:], strict=True):
                line += [self.time(row, figure), *(self.ratio_to(peer, row, figure) for peer in self.peers)]
        return lines


def read_results(path: Path) -> list[Result]:
    """From the file that --benchmark-json wrote."""
    benchmarks = json.loads(path.read_text(encoding="utf-8"))["benchmarks"]
    return [Result(**each["extra_info"], seconds=each["stats"]["median"]) for each in benchmarks]


def tables(results: list[Result]) -> str:
    masks = Times(results, "masks")
    sections = {
        "The project's grammars": [masks.lines("Grammar", FIRST_MASK), masks.lines("Grammar", COLD_STEP, WARM_STEP)],
        "Hard shapes": [Times(results, "hard shapes").lines("Shape")],
        "Hard shapes at ten times the size": [_at_two_sizes(Times(results, "size 1"), Times(results, "size 10"))],
        "A small budget": [Times(results, "512 tokens").lines("Grammar")],
        "Growth": [_growth_with_length(Times(results, "position")), Times(results, "sizes").lines("Case")],
        "Start-up": [_start_up(Times(results, "start-up"))],
        "Captures": [Times(results, "captures").lines("Text")],
    }
    parts = []
    for heading, candidates in sections.items():
        if filled := [markdown(lines) for lines in candidates if len(lines) > 1]:
            parts += [f"### {heading}", *filled]
    return "\n\n".join([*parts, LEGEND])


def _at_two_sizes(ordinary: Times, large: Times) -> Lines:
    figures = FIRST_MASK, COLD_STEP, SLOWEST_STEP
    lines = [["Shape", *(cell for figure in figures for cell in (figure.capitalize(), "At ten times"))]]
    for row in _distinct(ordinary.rows + large.rows):
        lines.append([row, *(times.time(row, figure) for figure in figures for times in (ordinary, large))])
    return lines


def _growth_with_length(times: Times) -> Lines:
    if len(times.figures) != 2:
        return []
    early, late = times.figures
    lines = [["Grammar", f"Ratio of the step at {late} to the step at {early}"]]
    for row in times.rows:
        first, last = (times.seconds.get((row, figure, OURS)) for figure in (early, late))
        lines.append([row, f"{last / first:.2f}×" if first and last else "-"])
    return lines


def _start_up(times: Times) -> Lines:
    """Each row has its own comparisons. Those with no engine, such as NumPy's import, are never bold."""
    lines = [["Job", "cfgdecode", "Ratio"]]
    for row, figure in _distinct(key[:2] for key in times.seconds if key[2] == OURS):
        ratios = [
            f"{ratio(times.seconds[row, figure, OURS] / seconds, marks=other in NAMES)} {NAMES.get(other, other)}"
            for (*key, other), seconds in times.seconds.items()
            if key == [row, figure] and other != OURS
        ]
        lines.append([row, times.time(row, figure), ", ".join(ratios) or "-"])
    return lines


def duration(seconds: float) -> str:
    scale, unit = next((pair for pair in [(1, "s"), (1e-3, "ms")] if seconds >= pair[0]), (1e-6, "µs"))
    return f"{seconds / scale:.3g} {unit}" if seconds / scale < 100 else f"{seconds / scale:.0f} {unit}"


def ratio(value: float, *, places: int | None = None, marks: bool = True) -> str:
    """Two significant digits, unless `places` is given. With `marks`, it is bold where cfgdecode is behind."""
    if places is None:
        places = max(0, 1 - int(f"{value:.1e}".partition("e")[2]))
    text = f"{value:.{places}f}×"
    return f"**{text}**" if marks and round(value, places) > 1 else text


def markdown(lines: Lines) -> str:
    """The first column is aligned to the left, and the others to the right."""
    header, *rows = ("|" + "".join(f" {cell} |" if cell else " |" for cell in line) for line in lines)
    return "\n".join([header, "|---|" + "--:|" * (len(lines[0]) - 1), *rows])


def _distinct(items: Iterable[Item]) -> list[Item]:
    return list(dict.fromkeys(items))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the file that --benchmark-json wrote")
    print(tables(read_results(parser.parse_args().run)))
