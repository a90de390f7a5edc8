"""A copy of the project and new environments, all outside the checkout."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def run(*command: str | Path, cwd: Path) -> None:
    """Ends the script if the command fails."""
    print("+", shlex.join(map(str, command)), flush=True)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    if status := subprocess.run(command, cwd=cwd, env=environment).returncode:
        sys.exit(status)


def repository_copy(room: Path) -> Path:
    """A new repository of the files that git does not ignore, uncommitted changes included."""
    copy = room / "source"
    run("git", "init", "--quiet", copy, cwd=room)
    run("git", "--work-tree", ROOT, "add", "--all", cwd=copy)
    settings = ["-c", "user.name=cfgdecode", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    run("git", *settings, "commit", "--quiet", "--message", "Copy the working tree", cwd=copy)
    run("git", "checkout", "--quiet", "--", ".", cwd=copy)
    return copy


def environment_with(room: Path, name: str, *requirements: str | Path, python: str = sys.executable) -> Path:
    """Returns the environment's Python."""
    run(python, "-m", "venv", room / name, cwd=room)
    interpreter = room / name / "bin" / "python"
    pip_install(interpreter, *requirements)
    return interpreter


def pip_install(interpreter: Path, *arguments: str | Path) -> None:
    run(interpreter, "-m", "pip", "install", "--quiet", "--no-compile", *arguments, cwd=interpreter.parent)
