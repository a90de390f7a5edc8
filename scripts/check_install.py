"""Installs a wheel built from the sdist, and the project from a git URL, and runs the main job with each."""

import tempfile
from pathlib import Path

from clean_room import ROOT, environment_with, repository_copy, run


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        room = Path(folder)
        source = repository_copy(room)
        builder = environment_with(room, "builder", "build")
        # Unless told which to make, build makes the sdist, and then the wheel from that.
        run(builder, "-m", "build", "--quiet", "--outdir", room / "dist", source, cwd=room)
        (wheel,) = (room / "dist").glob("*.whl")
        for name, requirement in ("from-wheel", wheel), ("from-git", f"git+{source.as_uri()}"):
            run(environment_with(room, name, requirement), "-I", ROOT / "scripts/main_job.py", ROOT, cwd=room)


if __name__ == "__main__":
    main()
