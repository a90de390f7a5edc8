"""Runs the tests on an installed copy: under other Pythons, or with the oldest libraries that the project declares.

Arguments after `--` go to pytest.
"""

import argparse
import os
import shutil
import sys
import tempfile
from importlib import metadata
from pathlib import Path

from clean_room import environment_with, pip_install, repository_copy, run
from packaging.requirements import Requirement


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("--python", help="test the base install under this Python, with the newest libraries")
    which.add_argument("--oldest", action="store_true", help="test the oldest libraries, transformers among them")
    parser.add_argument("pytest_arguments", nargs="*")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        room = Path(folder)
        source = repository_copy(room)
        python = _with_oldest_libraries(room, source) if args.oldest else _base_install(room, source, args.python)
        run(python, "-m", "pip", "list", cwd=room)
        shutil.rmtree(source / "cfgdecode")  # Or a test's subprocess would import it.
        run(python, "-m", "pytest", "-q", "-m", "not model", *args.pytest_arguments, cwd=source)


def _base_install(room: Path, source: Path, name: str) -> Path:
    python = shutil.which(name) or sys.exit(f"there is no {name}")
    return environment_with(room, "base", source, "pytest", "jsonschema", python=os.path.abspath(python))


def _with_oldest_libraries(room: Path, source: Path) -> Path:
    # torch stays as it is: an old one from PyPI brings gigabytes of CUDA.
    # `make test-runtimes` tests the other two runtimes, at their lower bounds where it can.
    pins = [
        f"{requirement.name}=={bound.version}"
        for requirement in map(Requirement, metadata.requires("cfgdecode") or [])
        for bound in requirement.specifier
        if bound.operator == ">=" and requirement.name not in ("torch", "llama-cpp-python", "mlx-lm")
    ]
    torch = f"torch=={metadata.version('torch').partition('+')[0]}"
    # LangChain's standard tests need a newer numpy than the oldest.
    wanted = (source / "requirements-dev.txt").read_text("utf-8").splitlines()
    tools = [line for line in wanted if line and not line.startswith(("#", "langchain-tests"))]
    python = environment_with(room, "oldest", f"{source}[transformers]", torch, *pins, *tools)
    pip_install(python, "--no-deps", "llama-models", "mistral-common", "trl")
    return python


if __name__ == "__main__":
    main()
