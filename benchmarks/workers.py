"""Runs measurements in child processes, so that an engine that hangs, crashes or eats memory loses only one case."""

import contextlib
import gc
import multiprocessing
import os
import resource
import time
import warnings
from collections.abc import Callable, Hashable
from multiprocessing.connection import Connection
from typing import Any

import vocabularies
from cases import Case
from engines import ENGINES, OURS
from measurements import Figures, masks

MEMORY_CAP = 3 * 2**30
START_SECONDS = 120
# A peer that takes longer over one case gets no further rounds of it.
SLOW_SECONDS = 2.5

# These pay for each front end's imports, which a server pays once. They share no terminal with a timed grammar.
WARM_UPS = [
    Case("", "lark", 'start: "@" DIGIT\n%import common.DIGIT', ["@1"]),
    Case("", "json_schema", {"const": 7}, ["7"]),
    Case("", "regex", "@+", ["@@"]),
    Case("", "gbnf", 'root ::= "@"', ["@"]),
    Case("", "structural_tag", {"format": {"type": "const_string", "value": "@"}}, ["@"]),
]


class NoResult(Exception):
    """Says why an engine has no figure."""


class Worker:
    def __init__(self, engine: str, vocabulary: str) -> None:
        tokenizer = vocabularies.load(vocabulary)
        context = multiprocessing.get_context("fork")
        self._connection, other_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(other_end, engine, tokenizer), daemon=True)
        self._process.start()
        other_end.close()
        self._answer(START_SECONDS)

    @property
    def is_alive(self) -> bool:
        return self._process.is_alive()

    def run(self, job: tuple[Any, ...], seconds: float) -> Any:
        self._connection.send(job)
        return self._answer(seconds)

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._connection.close()

    def _answer(self, seconds: float) -> Any:
        if not self._connection.poll(seconds):
            self.close()
            raise NoResult(f"no result in {seconds:g} s")
        try:
            answer = self._connection.recv()
        except EOFError:
            self.close()
            raise NoResult(f"it crashed, or passed {MEMORY_CAP // 2**30} GiB") from None
        if isinstance(answer, str):
            raise NoResult(answer)
        return answer


class Pool:
    """A process for each engine and round. It lives on from case to case, as a server does, and sees each case once."""

    def __init__(self, rounds: int) -> None:
        self.rounds = rounds
        self._workers: dict[Hashable, Worker] = {}
        self._results: dict[Hashable, list[Figures] | NoResult] = {}

    def measure(
        self,
        engine: str,
        function: Callable[..., Figures],
        *arguments: Any,
        seconds: float,
        vocabulary: str = vocabularies.LLAMA_3,
        alone: bool = False,
    ) -> list[Figures]:
        """`function(engine, *arguments)` for each round. It is remembered, since a second run would not be cold."""
        key = engine, function, repr(arguments), vocabulary
        if key not in self._results:
            try:
                self._results[key] = self._run_rounds(engine, vocabulary, (function, *arguments), seconds, alone)
            except NoResult as reason:
                self._results[key] = reason
        result = self._results[key]
        if isinstance(result, NoResult):
            raise result
        return result

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()

    def _run_rounds(
        self, engine: str, vocabulary: str, job: tuple[Any, ...], seconds: float, alone: bool
    ) -> list[Figures]:
        results = []
        for number in range(self.rounds):
            with contextlib.ExitStack() as cleanup:
                if alone:
                    worker = cleanup.enter_context(contextlib.closing(Worker(engine, vocabulary)))
                else:
                    worker = self._shared_worker(engine, vocabulary, number)
                began = time.monotonic()
                results.append(worker.run(job, seconds))
                if engine != OURS and time.monotonic() - began > SLOW_SECONDS:
                    break
        return results

    def _shared_worker(self, engine: str, vocabulary: str, number: int) -> Worker:
        key = engine, vocabulary, number
        if key not in self._workers or not self._workers[key].is_alive:
            self._workers[key] = Worker(engine, vocabulary)
        return self._workers[key]


def _serve(connection: Connection, name: str, tokenizer: vocabularies.Tokenizer) -> None:
    os.environ.update(OMP_NUM_THREADS="1", RAYON_NUM_THREADS="1")
    warnings.simplefilter("ignore")  # Real schemas have misspelled keywords, and printing a warning would be timed.
    with contextlib.suppress(ValueError):  # A lower cap is in force already.
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    try:
        engine = ENGINES[name](tokenizer)
    except Exception as error:
        return connection.send(f"it did not start: {_describe(error)}")
    for case in WARM_UPS:
        with contextlib.suppress(Exception):  # Not every engine reads every kind.
            masks(engine, case)
    gc.freeze()  # Collections stay on, but do not walk pytest's objects.
    connection.send({})
    while True:
        function, *arguments = connection.recv()
        gc.collect()  # Or a full collection of what earlier cases left would fall on whichever case comes next.
        try:
            connection.send(function(engine, *arguments))
        except Exception as error:
            connection.send(_describe(error))


def _describe(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:200]
