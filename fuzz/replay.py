"""Runs findings again, without atheris. Given none, runs each target on its seeds."""

import argparse
from pathlib import Path

import targets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("findings", nargs="*", type=Path, help="files whose names begin with their target's")
    findings = parser.parse_args().findings
    for path in findings:
        data = path.read_bytes()
        print(f"{path.name}: {data!r}", flush=True)
        targets.load(path.name.split("-")[0]).check(data)
    if not findings:
        for target in map(targets.load, targets.NAMES):
            for seed in target.seeds():
                target.check(seed)


if __name__ == "__main__":
    main()
