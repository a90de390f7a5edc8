"""Draws the README's chart from a run of the suite.

    pytest benchmarks --benchmark-json run.json
    python benchmarks/chart.py run.json [docs/speed.svg]

Each bar is a geometric mean over the cases that every engine in the chart passed.
"""

import argparse
from pathlib import Path
from statistics import geometric_mean

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from report import NAMES, OURS, Result, duration, read_results

PANELS = {"first mask": "New grammar to first mask", "cold step": "Step, first text", "warm step": "Step, later texts"}
# The background is transparent, and each colour has a contrast of about 4 to 1 on both white and near-black.
ACCENT, TEXT, PEER = "#2f7be8", "#737c87", "#8b949e"


def summarize(results: list[Result]) -> tuple[dict[str, dict[str, float]], list[str]]:
    """Seconds by figure and engine, and the cases that they cover."""
    seconds = {(each.row, each.figure, each.engine): each.seconds for each in results if each.table == "masks"}
    engines = [engine for engine in NAMES if any(key[2] == engine for key in seconds)]
    rows = dict.fromkeys(key[0] for key in seconds)
    cases = [row for row in rows if all((row, figure, engine) in seconds for figure in PANELS for engine in engines)]
    if not cases:
        raise SystemExit("This run has no case with all three figures for every engine.")
    means = {
        figure: {engine: geometric_mean(seconds[case, figure, engine] for case in cases) for engine in engines}
        for figure in PANELS
    }
    return means, cases


def draw_panel(axes: Axes, title: str, seconds: dict[str, float]) -> None:
    colours = [ACCENT if engine == OURS else PEER for engine in seconds]
    bars = axes.barh([NAMES[engine] for engine in seconds], list(seconds.values()), height=0.62, color=colours)
    labels = axes.bar_label(bars, [duration(each) for each in seconds.values()], padding=5, color=TEXT)
    for engine, label, name in zip(seconds, labels, axes.get_yticklabels(), strict=False):
        label.set(color=ACCENT if engine == OURS else TEXT, fontweight="bold" if engine == OURS else "normal")
        name.set(color=label.get_color(), fontweight=label.get_fontweight())
    axes.set_title(title, loc="left", color=TEXT, fontweight="bold", fontsize=11.5)
    axes.set(xlim=(0, max(seconds.values()) * 1.4), xticks=[], ylim=(len(seconds) - 0.5, -0.5))
    axes.tick_params(length=0, pad=8)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    axes.spines["left"].set_color(PEER)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path, help="the file that --benchmark-json wrote")
    parser.add_argument("output", type=Path, nargs="?", default=Path(__file__).parent.parent / "docs" / "speed.svg")
    arguments = parser.parse_args()
    means, cases = summarize(read_results(arguments.run))

    matplotlib.rcParams.update({"font.size": 11, "svg.hashsalt": OURS})  # The salt makes the file reproducible.
    figure = Figure(figsize=(9.6, 2.6), layout="constrained")
    for axes, (name, title) in zip(figure.subplots(1, len(PANELS)), PANELS.items(), strict=True):
        draw_panel(axes, title, means[name])
        axes.tick_params(labelleft=name == next(iter(PANELS)))
    caption = f"Shorter is faster. Geometric means over the {len(cases)} grammars that all pass; Llama 3, one thread."
    figure.supxlabel(caption, color=TEXT, fontsize=10)
    figure.savefig(arguments.output, transparent=True, metadata={"Date": None})
    print(f"{arguments.output}: {', '.join(cases)}")


if __name__ == "__main__":
    main()
