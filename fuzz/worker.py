"""One libFuzzer process on one target; run.py starts it. Arguments: the target, a folder, and libFuzzer's own."""

import hashlib
import sys
import time
import traceback
import warnings
from pathlib import Path
from random import Random

import atheris
import targets
from stalls import Stalls

SLOW_SECONDS = 15  # Of CPU, and generous: instrumented code is several times slower.
DEAF_SECONDS = 0.25


def main() -> None:
    name, findings, *flags = sys.argv[1:]
    # The front ends are imported on first use, which would be too late to instrument them.
    with atheris.instrument_imports(include=["cfgdecode"]):
        import cfgdecode.frontends.gbnf.macros
        import cfgdecode.frontends.json_schema
        import cfgdecode.frontends.lark
        import cfgdecode.frontends.regex
    cfgdecode.set_limits(work_per_step=2**22, schema_steps=20_000)  # So that hard inputs take little of the time.
    target = targets.load(name)
    warnings.simplefilter("ignore")  # `re` warns of patterns whose meaning may change.

    def check(data: bytes) -> None:
        start = time.process_time()
        stalls = Stalls()
        try:
            with stalls:
                target.check(data)
        except Exception as error:
            places = [(Path(frame.filename).name, frame.name) for frame in traceback.extract_tb(error.__traceback__)]
            kind = f"{type(error).__name__}-{hashlib.sha1(repr(places[-3:]).encode()).hexdigest()[:8]}"
            _keep_shortest(Path(findings, f"{name}-{kind}"), data)
        if time.process_time() - start > SLOW_SECONDS:
            _keep_shortest(Path(findings, f"{name}-slow-{hashlib.sha1(data).hexdigest()[:8]}"), data)
        for kind, (seconds, place), most in ("deaf", stalls.deaf, DEAF_SECONDS), ("unchecked", stalls.unchecked, 1):
            if seconds > most:
                _keep_shortest(Path(findings, f"{name}-{kind}-{Path(place).name.replace(':', '-')}"), data)

    def mutate(data: bytes, max_size: int, seed: int) -> bytes:
        mutated = target.mutate(data, Random(seed)) if hasattr(target, "mutate") else None
        return atheris.Mutate(data, max_size) if mutated is None or len(mutated) > max_size else mutated

    atheris.Setup([sys.argv[0], *flags], check, custom_mutator=mutate)
    atheris.Fuzz()


def _keep_shortest(path: Path, data: bytes) -> None:
    if not path.exists() or len(data) < path.stat().st_size:
        path.write_bytes(data)


if __name__ == "__main__":
    main()
