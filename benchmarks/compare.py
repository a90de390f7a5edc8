"""Times the installed cfgdecode against a build of another commit, and fails on a clear slowdown.

    python benchmarks/compare.py BASE [pytest options, such as -k json or --cases FILE]

BASE is built in a temporary folder; the checkout is not touched. Both builds run today's benchmarks, in turns.
A benchmark is slower when its best time and its median are both past the tolerance, and it is past it in three of four
pairs of neighbouring runs. Noise seldom does all of that, and a suspect gets more runs before it is blamed.

Exit status: 0 no slowdown, 1 a slowdown, 2 the comparison could not be made.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean, median
from typing import NoReturn

from report import duration

SUITE = Path(__file__).resolve().parent
RUNS, MORE_RUNS = 3, 5
SLOWER_SHARE = 0.75
Times = dict[str, list[float]]


def give_up(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    raise SystemExit(2)


def run(*command: str | Path, cwd: Path) -> str:
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        give_up(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout.strip()


def build_aside(revision: str, folder: Path) -> Path:
    """Returns the folder that holds the built package."""
    commit = run("git", "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}", cwd=SUITE.parent)
    print(f"Building {revision} ({commit[:10]})", flush=True)
    archive, library = folder / "source.tar.gz", folder / "library"
    run("git", "archive", "--prefix=source/", f"--output={archive}", commit, cwd=SUITE.parent)
    install = ["pip", "install", "--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir"]
    run(sys.executable, "-m", *install, "--target", library, archive, cwd=folder)
    return library


def run_suite(folder: Path, library: Path | None, options: list[str]) -> dict[str, float]:
    """One round of cfgdecode's benchmarks, on the package in `library` or else on the installed one."""
    environment = dict(os.environ)
    if library:
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(library), environment.get("PYTHONPATH")]))
    output = folder / "run.json"
    output.unlink(missing_ok=True)
    # `-m pytest` would put the working directory, with its own cfgdecode, before PYTHONPATH.
    launch = "import sys; sys.path.pop(0); import pytest; sys.exit(pytest.main())"
    command = [sys.executable, "-c", launch, str(SUITE), "-q", "-p", "no:cacheprovider", "--benchmark-quiet"]
    command += ["--engines=cfgdecode", "--rounds=1", f"--benchmark-json={output}", *options]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    # An old commit may lack a feature, and so fail a benchmark. Today's code may not.
    if done.returncode not in ((0, 1) if library else (0,)) or not output.exists() or not output.stat().st_size:
        build = "the base" if library else "the installed package"
        give_up(f"The benchmarks failed on {build}:\n{done.stdout}{done.stderr}")
    results = json.loads(output.read_text(encoding="utf-8"))
    origin = Path(results["machine_info"]["cfgdecode"])
    if library and not origin.is_relative_to(library):
        give_up(f"The base's run imported {origin}, not its own build.")
    ours = [each for each in results["benchmarks"] if each["extra_info"]["engine"] == "cfgdecode"]
    return {each["name"]: each["stats"]["min"] for each in ours}


def is_slower(base: list[float], new: list[float], tolerance: float) -> bool:
    limit = 1 + tolerance
    slower_pairs = sum(ours > theirs * limit for theirs, ours in zip(base, new, strict=False))
    return (
        min(new) > min(base) * limit and median(new) > median(base) * limit and slower_pairs >= SLOWER_SHARE * len(new)
    )


def compare(folder: Path, library: Path, options: list[str], tolerance: float) -> int:
    base: Times = {}
    new: Times = {}
    for number in range(RUNS + MORE_RUNS):
        print(f"Run {number + 1}", flush=True)
        # The builds take turns to go first, so that a machine that drifts favours neither.
        for times, package in [(base, library), (new, None)][:: -1 if number % 2 else 1]:
            for name, seconds in run_suite(folder, package, options).items():
                times.setdefault(name, []).append(seconds)
        ratios = {name: min(new[name]) / min(base[name]) for name in new if name in base}
        if not ratios:
            give_up("No benchmark ran on both builds.")
        if number + 1 >= RUNS and max(ratios.values()) <= 1 + tolerance:
            break

    slower = [name for name in ratios if is_slower(base[name], new[name], tolerance)]
    width = max(map(len, ratios))
    print(f"\n{'best times':<{width}} {'base':>9} {'new':>9}  ratio")
    for name in sorted(ratios, key=ratios.__getitem__):
        best = f"{duration(min(base[name])):>9} {duration(min(new[name])):>9}"
        print(f"{name:<{width}} {best} {ratios[name]:6.2f}{'  SLOWER' if name in slower else ''}")
    if missing := sorted(new.keys() - base.keys()):
        print(f"\nNot compared, since the base cannot run them: {', '.join(missing)}")
    print(f"\n{len(slower)} of {len(ratios)} benchmarks are clearly slower, by over {tolerance:.0%}.", end=" ")
    print(f"Geometric mean of the ratios: {geometric_mean(ratios.values()):.2f}")
    return 1 if slower else 0


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("base", help="a commit, branch or tag")
    parser.add_argument("--tolerance", type=float, default=0.25, help="the slowdown that passes (default: %(default)s)")
    arguments, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory(prefix="cfgdecode-compare-") as name:
        folder = Path(name).resolve()
        return compare(folder, build_aside(arguments.base, folder), options, arguments.tolerance)


if __name__ == "__main__":
    sys.exit(main())
