"""Fuzzes the targets in turn, one process at a time, and goes on after a finding. Fails if there are any."""

import argparse
import math
import re
import subprocess
import sys
import time
from pathlib import Path

import targets

HERE = Path(__file__).resolve().parent
LIMITS = ["-max_len=600", "-len_control=20", "-timeout=300", "-report_slow_units=300", "-rss_limit_mb=3072"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", nargs="+", choices=targets.NAMES, default=targets.NAMES)
    parser.add_argument("--seconds", type=float, default=1800, help="for all the targets together (default: 1800)")
    parser.add_argument("--folder", type=Path, default=HERE.parent / "build/fuzz", help="for corpora and findings")
    args = parser.parse_args()
    findings = args.folder / "findings"
    findings.mkdir(parents=True, exist_ok=True)
    for name in args.targets:
        inputs = fuzz(name, args.seconds / len(args.targets), args.folder, findings)
        print(f"{name}: {inputs:,} inputs", flush=True)
    found = sorted(findings.iterdir())
    for path in found:
        print(f"finding: python fuzz/replay.py {path}")
    return 1 if found else 0


def fuzz(name: str, seconds: float, folder: Path, findings: Path) -> int:
    """Returns how many inputs were tried. A crash ends libFuzzer's process, so another is started."""
    corpus, words, log = folder / "corpus" / name, folder / f"{name}.dict", folder / f"{name}.log"
    _prepare(name, corpus, words)
    log.write_bytes(b"")
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 1:
        flags = [f"-max_total_time={math.ceil(left)}", f"-artifact_prefix={findings}/{name}-", "-print_final_stats=1"]
        flags += [f"-dict={words}"] if words.stat().st_size else []
        known = set(findings.iterdir())
        with log.open("ab") as output:
            command = [sys.executable, HERE / "worker.py", name, findings, corpus, *LIMITS, *flags]
            status = subprocess.run(command, stdout=output, stderr=output).returncode
        if status and set(findings.iterdir()) == known:
            sys.exit(f"the fuzzer of {name} failed with no new finding; see {log}")
    return sum(map(int, re.findall(rb"number_of_executed_units: (\d+)", log.read_bytes())))


def _prepare(name: str, corpus: Path, words: Path) -> None:
    target = targets.load(name)
    corpus.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(target.seeds()):
        (corpus / f"seed-{index}").write_bytes(seed)
    escaped = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in target.WORDS)
    words.write_text("".join(f'"{word}"\n' for word in escaped))


if __name__ == "__main__":
    sys.exit(main())
