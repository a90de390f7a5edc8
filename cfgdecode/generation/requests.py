"""What one prompt asks of the model, and the token limit that applies to it."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from cfgdecode.errors import ArgumentError, BudgetTooSmall, BudgetWarning, warn
from cfgdecode.generation.options import Options
from cfgdecode.generation.outputs import Output
from cfgdecode.generation.prefixes import prefix_ids
from cfgdecode.hosts.rows import Constraint


class Request(NamedTuple):
    prompt_ids: list[int]
    output: Output
    limit: int  # It counts the tokens of the prefix, which are written like any others.
    constraint: Constraint | None

    @property
    def new_tokens(self) -> int:
        return self.limit - (len(self.constraint.opening) if self.constraint else 0)


def plan(model: Any, options: Options, prompt_ids: list[int], output: Output) -> Request:
    """Raises all that can be known before the model runs."""
    if output.grammar is None:
        return Request(prompt_ids, output, room_after(model, options, len(prompt_ids), options.max_new_tokens), None)
    within = partial(Constraint, output.grammar, options.vocabulary, options.stop_ids)
    opening = prefix_ids(output.prefix, within(None)) if output.prefix else ()
    limit = room_after(model, options, len(prompt_ids), options.max_new_tokens + len(opening))
    try:
        constraint = within(limit, canonical=options.canonical, opening=opening)
        if opening and not _has_room(constraint):
            raise BudgetTooSmall("", limit + 1)
    except BudgetTooSmall as error:
        needed = _least_limit(partial(within, opening=opening), error.needed) if opening else error.needed
        if limit < options.max_new_tokens + len(opening):
            message = f"the prompt leaves room for {limit} tokens in the model's context, and the output needs"
            raise BudgetTooSmall(f"{message} {needed}", needed) from None
        needed -= len(opening)
        message = f"max_new_tokens={options.max_new_tokens} is too few for a complete output"
        raise BudgetTooSmall(f"{message}; max_new_tokens={needed} would do", needed) from None
    if options.raises_at_limit:
        constraint = constraint.changed(options.stop_ids, None, continues_prompt=False)
    return Request(prompt_ids, output, limit, constraint)


def _has_room(constraint: Constraint) -> bool:
    return constraint.start.count_acceptable(constraint.opening) == len(constraint.opening)


def _least_limit(within: Callable[[int], Constraint], least: int) -> int:
    most = least
    while not _has_room(within(most)):
        most *= 2
    return least + bisect_left(range(least, most), True, key=lambda limit: _has_room(within(limit)))


def output_column(model: Any, options: Options, prompt_length: int) -> tuple[int, int]:
    """Where the output starts in the ids that `generate` returns, and how many tokens it forces before that."""
    given = 1 if model.config.is_encoder_decoder else prompt_length
    forced = int(given == 1 and options.setting("forced_bos_token_id") is not None)
    return given + forced, forced


def room_after(model: Any, options: Options, prompt_length: int, wanted: int) -> int:
    """How many tokens fit after the prompt. A model with a table of positions would crash past its end."""
    config = model.config
    positions = getattr(config, "max_position_embeddings", None)
    if getattr(config, "rope_parameters", None) or not isinstance(positions, int) or positions <= 0:
        return wanted
    room = positions - output_column(model, options, prompt_length)[0]
    if room <= 0 or prompt_length > positions:
        raise ArgumentError(f"the prompt has {prompt_length:,} tokens, and the model's context holds {positions:,}")
    return min(room, wanted)


def warn_of_budget(subject: str, limit: int, options: Options) -> None:
    way_out = (
        "raise max_new_tokens" if limit == options.max_new_tokens else "the context is full, so shorten the prompt"
    )
    message = f"{subject} was ended early to fit in {limit} tokens; {way_out} to let the model finish"
    warn(message, BudgetWarning)
