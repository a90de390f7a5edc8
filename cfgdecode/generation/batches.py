"""Runs many prompts, so that no failure costs another prompt its result."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from tqdm import tqdm

from cfgdecode.chat.normalization import is_chat
from cfgdecode.chat.prompts import Prompt
from cfgdecode.decoding.sequences import Inputs
from cfgdecode.errors import ArgumentError, ArgumentTypeError, CfgdecodeError
from cfgdecode.generation.calls import Call, Memories
from cfgdecode.generation.options import Options
from cfgdecode.generation.requests import Request, plan, plan_prompt
from cfgdecode.generation.results import values_or_raise

_SECONDS_BEFORE_THE_BAR = 2.0


class _Bar(tqdm):  # type: ignore[type-arg]
    monitor_interval = 0  # Otherwise tqdm starts a thread that never ends, even for a bar that it does not draw.


def listed_prompts(prompts: Iterable[Prompt]) -> list[Prompt]:
    if isinstance(prompts, set | frozenset):
        raise ArgumentTypeError("prompts must be a list: a set has no order to give the results in")
    if isinstance(prompts, str | bytes | Mapping) or is_chat(prompts) or not isinstance(prompts, Iterable):
        raise ArgumentTypeError("prompts must be a list of prompts; for a single one, call the generator")
    return list(prompts)


def progress_bar(total: int, *, is_wanted: bool) -> _Bar:
    """A progress bar that is drawn only on a terminal."""
    return _Bar(total=total, unit="output", delay=_SECONDS_BEFORE_THE_BAR, disable=None if is_wanted else True)


def check_output_types(prompts: list[Prompt], output_type: Any) -> bool:
    """Checks the number of output types, and returns whether all of the prompts share one."""
    if isinstance(output_type, list | tuple) and len(output_type) != len(prompts):
        raise ArgumentError(f"there are {len(prompts)} prompts but {len(output_type)} output types")
    return not isinstance(output_type, list | tuple)


def run_batch(
    options: Options,
    prompts: list[Prompt],
    output_type: Any,
    memories: Memories,
    *,
    rows: int,
    progress: bool,
    results: bool,
) -> list[Any]:
    outcomes: list[Any] = _plan_each(options, prompts, output_type)
    call = Call(options, {index: each for index, each in enumerate(outcomes) if isinstance(each, Request)}, memories)
    total = len(call.requests) * options.backend.settings.samples
    with progress_bar(total, is_wanted=progress) as bar:
        call.run(rows, lambda sequence: sequence.end and bar.update())
    for index in call.requests:
        try:
            outcomes[index] = call.outcome(index, as_result=results)
        except Exception as error:
            outcomes[index] = error
    call.warn_of_shortening(is_batch=True)
    return values_or_raise(outcomes, "prompt")


def _plan_each(options: Options, prompts: list[Prompt], output_type: Any) -> list[Request | Exception]:
    shared = None
    if check_output_types(prompts, output_type):
        shared = options.output(output_type)
        # An error that every prompt would have is raised here, and not reported for each prompt.
        plan(options, Inputs([]), shared.shortest())
    planned: list[Request | Exception] = []
    for index, prompt in enumerate(prompts):
        try:
            planned.append(plan_prompt(options, prompt, shared or options.output(output_type[index])))
        except CfgdecodeError as error:
            planned.append(error)
    return planned
