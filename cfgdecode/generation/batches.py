"""Runs many requests, a few at a time, so that no failure costs another request its result."""

from __future__ import annotations

import traceback
from collections.abc import Iterator
from typing import Any

from tqdm import tqdm

from cfgdecode.generation.options import Options
from cfgdecode.generation.outcomes import Outcome
from cfgdecode.generation.requests import Request
from cfgdecode.generation.run import Run

_SECONDS_BEFORE_THE_BAR = 2.0


class _Bar(tqdm):  # type: ignore[type-arg]
    monitor_interval = 0  # Or else tqdm starts a thread that never ends, even for a bar that it does not draw.


def run_in_batches(
    model: Any, options: Options, requests: dict[int, Request], batch_size: int, *, progress: bool
) -> dict[int, Outcome | Exception]:
    outcomes: dict[int, Outcome | Exception] = {}
    # With disable=None, tqdm draws only on a terminal.
    bar = _Bar(total=len(requests), unit="prompt", delay=_SECONDS_BEFORE_THE_BAR, disable=None if progress else True)
    with bar:
        for batch in _batches(requests, 1 if options.uses_assistant else batch_size):
            outcomes |= _run(model, options, batch)
            bar.update(len(batch))
    return outcomes


def _batches(requests: dict[int, Request], size: int) -> Iterator[dict[int, Request]]:
    """Prompts of like length go together, which saves padding. The longest go first, to run out of memory early."""
    batch: dict[int, Request] = {}
    for index, request in sorted(requests.items(), key=lambda item: -len(item[1].prompt_ids)):
        if request.other_inputs:  # Each model has its own way to batch images.
            yield {index: request}
            continue
        if len(batch) == size:
            yield batch
            batch = {}
        batch[index] = request
    if batch:
        yield batch


def _run(model: Any, options: Options, batch: dict[int, Request]) -> dict[int, Outcome | Exception]:
    run = Run(model, options, list(batch.values()))
    try:
        run.generate()
    except Exception as error:
        if len(batch) == 1:
            return dict.fromkeys(batch, _without_locals(error))
    else:
        outcomes = {index: _outcome(run, place) for place, index in enumerate(batch)}
        # A longer prompt left less room in the context. Those that needed more run again without it.
        again = {index: batch[index] for place, index in enumerate(batch) if run.was_stopped_for_another(place)}
        return outcomes | (_run(model, options, again) if again else {})
    # The cause may be one prompt, or too little memory for them all.
    items = list(batch.items())
    half = len(items) // 2
    return _run(model, options, dict(items[:half])) | _run(model, options, dict(items[half:]))


def _outcome(run: Run, place: int) -> Outcome | Exception:
    try:
        return run.outcome(place)
    except Exception as error:
        return _without_locals(error)


def _without_locals(error: Exception) -> Exception:
    """A traceback keeps the model's activations alive, and the prompts that follow need that memory."""
    traceback.clear_frames(error.__traceback__)
    return error
