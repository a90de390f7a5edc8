"""What transformers does not tell a logits processor, and only the call stack shows."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple


class Generate(NamedTuple):
    """A call of `generate` that is under way."""

    mark: object  # An object that it made for itself, and drops at its end.
    config: Any  # Its GenerationConfig, with the defaults filled in and `max_length` worked out.
    keeps_every_token: bool  # False for beams and drafts, whose rows may be thrown away.


def running_generate() -> Generate | None:
    call, is_draft = None, False
    for frame, module in _callers():
        if module == "transformers.generation.candidate_generator":
            is_draft = True  # An assistant's calls belong to the one that it drafts for.
        elif module == "transformers.generation.utils" and frame.f_code.co_name == "generate":
            if call is not None and not is_draft:
                break
            call, is_draft = frame, False
    names = {} if call is None else call.f_locals
    mark = names.get("prepared_logits_processor")
    if mark is None:
        return None
    return Generate(mark, names["generation_config"], names.get("generation_mode") in ("greedy_search", "sample"))


def running_pipeline() -> Any:
    """The text-generation pipeline that is under way, or None."""
    frames = (frame for frame, module in _callers() if module == "transformers.pipelines.text_generation")
    return next((frame.f_locals.get("self") for frame in frames), None)


def _callers() -> Iterator[tuple[FrameType, str | None]]:
    frame = sys._getframe(1).f_back
    while frame is not None:
        yield frame, frame.f_globals.get("__name__")
        frame = frame.f_back
