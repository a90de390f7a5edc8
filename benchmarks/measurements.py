"""The timed code. Each function runs in an engine's own process, and returns seconds by figure."""

from collections.abc import Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import psutil
from cases import Case
from engines import Calls, Engine
from report import COLD_STEP, FIRST_MASK, SLOWEST_STEP, WARM_STEP

PASSED, REFUSED = "Schemas passed", "Refused"
BLOCKS_VALID, ALLOWS_INVALID = "Blocks a valid text", "Allows an invalid text"
Figures = dict[str, float]


class Replay(NamedTuple):
    verdict: str
    first_mask: float = 0
    steps: Sequence[Any] = ()  # the seconds of each, for each valid text


def masks(engine: Engine, case: Case) -> Figures:
    """first mask: from the source of a grammar that the process has not seen, to its first mask.
    cold step: the mean time to accept a token and fill the next mask, on the first text.
    warm step: the same on the later texts, each of which is new too.
    """
    first, *later = (engine.tokenizer.encode(text) for text in case.accept)
    began = perf_counter()
    compiled = engine.compile(case)
    calls = _at_first_mask(engine, compiled)
    figures = {FIRST_MASK: perf_counter() - began}
    if first:
        figures[COLD_STEP] = _time_steps(calls, first) / len(first)
    if any(later):
        seconds = sum(_time_steps(_at_first_mask(engine, compiled), tokens) for tokens in later)
        figures[WARM_STEP] = seconds / sum(map(len, later))
    _check(engine, compiled, case)
    return figures


def budgeted_masks(engine: Engine, case: Case, max_tokens: int) -> Figures:
    """As `masks`, with another token budget. It needs a process of its own."""
    engine.max_tokens = max_tokens
    return masks(engine, case)


def slowest_masks(engine: Engine, case: Case, is_budget_tight: bool) -> Figures:
    """The first mask, and the mean and the slowest step of the first text. It needs a process of its own.

    A tight budget is the text's own tokens, a tenth more, and 4.
    """
    tokens = engine.tokenizer.encode(case.accept[0])
    if is_budget_tight:
        engine.max_tokens = len(tokens) + len(tokens) // 10 + 4
    began = perf_counter()
    calls = _at_first_mask(engine, engine.compile(case))
    first_mask = perf_counter() - began
    steps = _time_each_step(engine, calls, tokens)
    if steps is None:
        raise ValueError(f"it blocks the valid text {case.accept[0]!r:.60}")
    return {FIRST_MASK: first_mask, COLD_STEP: sum(steps) / len(steps), SLOWEST_STEP: max(steps)}


def steps_at(engine: Engine, case: Case, positions: Sequence[int], window: int) -> Figures:
    """The mean of `window` steps from each position of the second text. The first text warms the grammar."""
    warming, tokens = (engine.tokenizer.encode(text) for text in case.accept)
    assert len(tokens) >= max(positions) + window
    compiled = engine.compile(case)
    _time_steps(_at_first_mask(engine, compiled), warming)
    calls, done, figures = _at_first_mask(engine, compiled), 0, {}
    for position in positions:
        _time_steps(calls, tokens[done:position])
        done = position + window
        figures[f"token {position:,}"] = _time_steps(calls, tokens[position:done]) / window
    _check(engine, compiled, case)
    return figures


def replay(engine: Engine, case: Case) -> Replay:
    """As `masks`, but it keeps each step's time, and a wrong verdict is a result."""
    texts = [engine.tokenizer.encode(text) for text in case.accept]
    began = perf_counter()
    try:
        compiled = engine.compile(case)
    except Exception:
        return Replay(REFUSED)
    calls = _at_first_mask(engine, compiled)
    first_mask, steps = perf_counter() - began, []
    for number, tokens in enumerate(texts):
        steps.append(_time_each_step(engine, _at_first_mask(engine, compiled) if number else calls, tokens))
    if any(_is_allowed(engine, compiled, text) for text in case.reject):
        return Replay(ALLOWS_INVALID)
    if None in steps:
        return Replay(BLOCKS_VALID)
    return Replay(PASSED, first_mask, steps)


def resident(engine: Engine) -> Figures:
    return {"bytes": psutil.Process().memory_info().rss}


def vocabulary(engine: Engine) -> Figures:
    began = perf_counter()
    made = engine.make_vocabulary()
    seconds = perf_counter() - began
    assert made is not None  # Held until here, so that freeing it is not timed.
    return {"vocabulary": seconds}


def batch(engine: Engine, case: Case, steps: int) -> Figures:
    """The time to fill a row for each text, in one call and in a call for each row. cfgdecode only."""
    library, compiled = engine.library, engine.compile(case)
    rows = [engine.tokenizer.encode(text)[:steps] for text in case.accept]
    bitmask = np.zeros((len(rows), engine.bitmask.shape[1]), np.int32)

    def row_by_row(matchers: list[Any], bitmask: np.ndarray) -> None:
        for row, matcher in enumerate(matchers):
            matcher.fill_bitmask(bitmask, row)

    figures, last_masks = {}, []
    # The first pass only warms the caches, so that the two ways meet the same ones and differ in the calls alone.
    for name, fill in [("row by row", row_by_row), ("row by row", row_by_row), ("one call", library.fill_bitmasks)]:
        matchers = [engine.matcher(compiled) for _ in rows]
        bitmask.fill(0)
        seconds = 0.0
        for tokens in zip(*rows, strict=True):
            for matcher, token in zip(matchers, tokens, strict=True):
                matcher.accept_token(token)
            began = perf_counter()
            fill(matchers, bitmask)
            seconds += perf_counter() - began
        figures[name] = seconds / steps
        last_masks.append(bitmask.copy())
    assert bitmask.any(axis=1).all() and np.array_equal(last_masks[0], bitmask)
    return figures


def _at_first_mask(engine: Engine, compiled: Any) -> Calls:
    accept, fill = engine.begin(compiled)
    fill()
    return accept, fill


def _time_steps(calls: Calls, tokens: list[int]) -> float:
    """Reads the clock only twice, since a reading costs a good part of a step."""
    accept, fill = calls
    began = perf_counter()
    for token in tokens:
        accept(token)
        fill()
    return perf_counter() - began


def _time_each_step(engine: Engine, calls: Calls, tokens: list[int]) -> list[float] | None:
    """None if the text is blocked."""
    (accept, fill), seconds = calls, []
    for token in tokens:
        if not engine.allows(token):
            return None
        began = perf_counter()
        accept(token)
        fill()
        seconds.append(perf_counter() - began)
    return seconds if engine.allows(engine.tokenizer.eos) else None


def _check(engine: Engine, compiled: Any, case: Case) -> None:
    """Runs after the timing, which it would otherwise warm."""
    for text in case.accept:
        if not _is_allowed(engine, compiled, text):
            raise ValueError(f"it blocks the valid text {text!r:.60}")
    for text in case.reject:
        if _is_allowed(engine, compiled, text):
            raise ValueError(f"it allows the invalid text {text!r:.60}")


def _is_allowed(engine: Engine, compiled: Any, text: str) -> bool:
    accept, fill = _at_first_mask(engine, compiled)
    for token in engine.tokenizer.encode(text):
        if not engine.allows(token):
            return False
        accept(token)
        fill()
    return engine.allows(engine.tokenizer.eos)
