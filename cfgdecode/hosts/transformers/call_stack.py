"""What transformers does not tell a logits processor, and only the call stack shows."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

from cfgdecode.errors import warn

_LOCALS = "prepared_logits_processor", "generation_config", "generation_mode"


class Generate(NamedTuple):
    """A call of `generate` that is under way."""

    mark: object  # An object that the call made for itself, and drops at its end.
    config: Any  # The call's GenerationConfig, with the defaults filled in and `max_length` worked out.
    keeps_every_token: bool  # False for beams and drafts, whose rows may be thrown away.


def running_generate() -> Generate | None:
    call, is_draft = None, False
    for frame, module in _callers():
        if module == "transformers.generation.candidate_generator":
            is_draft = True  # An assistant's calls belong to the call that it drafts for.
        elif module == "transformers.generation.utils" and frame.f_code.co_name == "generate":
            if call is not None and not is_draft:
                break
            call, is_draft = frame, False
    if call is None:
        return None
    names = call.f_locals
    if missing := [each for each in _LOCALS if each not in names]:
        warn(
            f"the output may not be valid: this version of transformers' generate has no {missing[0]}, so the "
            "LogitsProcessor cannot see its limit, its stop tokens or where a call begins. Make a processor for each "
            "call, and give it max_new_tokens and eos_token_ids",
            RuntimeWarning,
        )
        return None
    mark, config, mode = (names[each] for each in _LOCALS)
    return Generate(mark, config, mode in ("greedy_search", "sample"))


def running_pipeline() -> Any:
    """The text-generation pipeline that is under way, or None."""
    frames = (frame for frame, module in _callers() if module == "transformers.pipelines.text_generation")
    return next((frame.f_locals.get("self") for frame in frames), None)


def _callers() -> Iterator[tuple[FrameType, str | None]]:
    frame = sys._getframe(1).f_back
    while frame is not None:
        yield frame, frame.f_globals.get("__name__")
        frame = frame.f_back
