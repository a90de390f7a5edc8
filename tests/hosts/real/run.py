"""Tests cfgdecode in the real hosts, one after another. Run it with the Python that has the editable install."""

import argparse
import importlib.metadata
import os
import shutil
import subprocess
import sys

from environments import HERE, RECIPES, ROOT, packages_of, pip, prepare


def link_checkout(python):
    """Copies this editable install, entry point included, so that the core need not be compiled once per host."""
    packages = packages_of(python)
    for old in packages.glob("*cfgdecode*"):
        shutil.rmtree(old) if old.is_dir() else old.unlink()
    installed = importlib.metadata.distribution("cfgdecode")
    for file in installed.files:
        if file.parts[0] not in ("..", "__pycache__"):
            (packages / file).parent.mkdir(exist_ok=True)
            shutil.copy(file.locate(), packages / file)
    pip(python, *[each for each in installed.requires if "extra ==" not in each])


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to pytest, as in -k=budget.")
    parser.add_argument("hosts", nargs="*", help=f"some of {', '.join(RECIPES)}; all by default")
    parser.add_argument("--runtimes", action="store_true", help="test Generator there, in place of the host's own loop")
    arguments, for_pytest = parser.parse_known_args()
    if unknown := set(arguments.hosts) - RECIPES.keys():
        parser.error(f"there is no host {min(unknown)}")
    failed = []
    for host in arguments.hosts or RECIPES:
        python = prepare(host)
        link_checkout(python)
        folder = ROOT / "tests/runtimes" if arguments.runtimes else HERE
        files = [folder] if arguments.runtimes else sorted(HERE.glob(f"test_in_{host}*.py"))
        command = [python, "-m", "pytest", "-q", f"--confcutdir={folder}", *files, *for_pytest]
        if subprocess.run(command, cwd=ROOT, env={"OMP_NUM_THREADS": "1", **os.environ}).returncode:
            failed.append(host)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
