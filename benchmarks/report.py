"""Markdown tables of a run. The suite prints them at its end; `python benchmarks/report.py RUN.json` does so again."""

import argparse
import json
from collections.abc import Iterable
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

OURS = "cfgdecode"
# No peer reads these two, so their warm step stands beside the peers' on SQL.
BESIDE_SQL = ("sql-lalr", "python")
WITHOUT_A_BASE_ROW = ("masks", "start-up", "512 tokens", "hard shapes")
LEGEND = (
    "Times are cfgdecode's, the median of the rounds. A peer's column is cfgdecode's time over that peer's: "
    "below 1, cfgdecode is faster.\n'-': the peer is missing, or did not pass the case (-rs says why). "
    "(x2.0): over the table's first row."
)


class Result(NamedTuple):
    table: str
    row: str
    figure: str
    engine: str
    seconds: float


def read_results(path: Path) -> list[Result]:
    """From the file that --benchmark-json wrote."""
    benchmarks = json.loads(path.read_text(encoding="utf-8"))["benchmarks"]
    return [Result(**each["extra_info"], seconds=each["stats"]["median"]) for each in benchmarks]


def duration(seconds: float) -> str:
    scale, unit = next((pair for pair in [(1, "s"), (1e-3, "ms")] if seconds >= pair[0]), (1e-6, "µs"))
    return f"{seconds / scale:.3g} {unit}" if seconds / scale < 100 else f"{seconds / scale:.0f} {unit}"


def tables(results: list[Result]) -> str:
    names = _distinct(result.table for result in results)
    names.sort(key=lambda name: name != "masks")
    parts = [_table(name, [result for result in results if result.table == name]) for name in names]
    return "\n\n".join([*parts, LEGEND])


def _table(name: str, results: list[Result]) -> str:
    seconds = {(result.row, result.figure, result.engine): result.seconds for result in results}
    rows = _distinct(result.row for result in results)
    header, lines, means = [name], {row: [row] for row in rows}, ["geometric mean"]
    for figure in _distinct(result.figure for result in results):
        ours = {row: seconds[row, figure, OURS] for row in rows if (row, figure, OURS) in seconds}
        header.append(figure)
        means.append("")
        for row in rows:
            cell = duration(ours[row]) if row in ours else "-"
            if name not in WITHOUT_A_BASE_ROW and row != rows[0] and {row, rows[0]} <= ours.keys():
                cell += f" (x{ours[row] / ours[rows[0]]:.2f})"
            lines[row].append(cell)
        for peer in _distinct(each.engine for each in results if each.figure == figure and each.engine != OURS):
            ratios = {row: ours[row] / seconds[row, figure, peer] for row in ours if (row, figure, peer) in seconds}
            header.append(peer)
            means.append(ratio(geometric_mean(ratios.values())) if ratios else "-")
            on_sql = seconds.get(("sql", figure, peer)) if figure == "warm step" else None
            for row in rows:
                if row in BESIDE_SQL and row in ours and on_sql:
                    lines[row].append(ratio(ours[row] / on_sql) + "*")
                else:
                    lines[row].append(ratio(ratios[row]) if row in ratios else "-")
    if name != "masks":
        return markdown([header, *lines.values()])
    return markdown([header, *lines.values(), means]) + "\n\n*: over the peer's warm step on sql; not in the mean."


def ratio(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:#.2g}".rstrip(".") if value < 1 else f"{value:.1f}"


def markdown(lines: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines = [lines[0], ["-" * width for width in widths], *lines[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the file that --benchmark-json wrote")
    print(tables(read_results(parser.parse_args().run)))
