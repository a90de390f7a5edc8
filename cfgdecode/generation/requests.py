"""What one prompt asks of the model, and the token limit that applies to it."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from cfgdecode.errors import ArgumentError, BudgetTooSmall, DeadEnd, GrammarError, LimitExceeded, VocabularyError, warn
from cfgdecode.generation.options import Options
from cfgdecode.generation.outputs import Output
from cfgdecode.generation.prefixes import prefix_ids
from cfgdecode.generation.prompts import Inputs, Prompt, Prompter, prefill
from cfgdecode.generation.telling import description_for, with_calls_as_text, with_description
from cfgdecode.hosts.rows import Constraint

# These scale the positions by a factor, and the configuration often keeps the length from before that.
_STRETCHING_ROPES = "linear", "dynamic", "yarn"


class Request(NamedTuple):
    prompt_ids: list[int]
    other_inputs: Mapping[str, Any]
    output: Output
    limit: int  # It counts the tokens of the prefix, which are written like any others.
    constraint: Constraint | None

    @property
    def new_tokens(self) -> int:
        return self.limit - (len(self.constraint.opening) if self.constraint else 0)


def plan_prompt(model: Any, options: Options, prompter: Prompter, prompt: Prompt, output: Output) -> Request:
    """Raises all that can be known before the model runs."""
    prompt, tools = prompter.checked(prompt), output.tool_definitions

    def planned(inputs: Inputs) -> Request:
        if model.config.is_encoder_decoder:  # Its output continues no prompt.
            return plan(model, options, inputs, output.after([], "", options.vocabulary))
        return plan(model, options, inputs, output.after(inputs.ids, prefill(prompt), options.vocabulary))

    if output.describes and not isinstance(prompt, str):
        render = partial(prompter.render, given=tools)
        prompt = with_calls_as_text(prompt, output.answer, render)
        is_settled = tools and prompter.overrides_tools
        if description := "" if is_settled else description_for(prompt, output.answer, render):
            inputs = prompter.encode(with_description(prompt, description, render), tools)
            context = context_length(model)
            if context is None or context >= len(inputs.ids) + options.max_new_tokens:
                return planned(inputs)
            return _within_context(planned, inputs, prompter.encode(prompt, tools), context)
    return planned(prompter.encode(prompt, tools))


def _within_context(planned: Callable[[Inputs], Request], described: Inputs, bare: Inputs, context: int) -> Request:
    """Where the limit cannot be had in full, a description may take half of the room that the prompt leaves."""
    if 2 * (context - len(described.ids)) >= context - len(bare.ids) > 0:
        with suppress(BudgetTooSmall):
            return planned(described)
    request, size = planned(bare), len(described.ids) - len(bare.ids)
    warn(
        f"the description of the answer is left out of the prompt, since its {size:,} tokens would leave too little of "
        f"the model's context of {context:,}. Shorten the prompt, lower max_new_tokens, or pass describe=False"
    )
    return request


def plan(model: Any, options: Options, inputs: Inputs, output: Output) -> Request:
    length = len(inputs.ids)
    if output.grammar is None:
        return Request(*inputs, output, room_after(model, options, length, options.max_new_tokens), None)
    within = partial(Constraint, output.grammar, options.vocabulary, options.stop_ids)
    opening = prefix_ids(output.prefix, within(None)) if output.prefix else ()
    within = partial(within, canonical=options.canonical, opening=opening)
    limit = room_after(model, options, length, options.max_new_tokens + len(opening))
    if options.on_limit == "warn" and not output.is_free:
        return Request(*inputs, output, limit, _within_budget(within, limit, len(opening), options))
    unsteered = within(None)
    # Some vocabularies and LALR tables cannot work out how to end a text. Only steering needs that.
    with suppress(VocabularyError, GrammarError, LimitExceeded, DeadEnd):
        _within_budget(within, limit, len(opening), options)
    return Request(*inputs, output, limit, unsteered)


def _within_budget(within: Callable[[int], Constraint], limit: int, prefix_length: int, options: Options) -> Constraint:
    """Raises `BudgetTooSmall`, in the caller's terms, if no output is known to fit in `limit` tokens."""
    try:
        constraint = within(limit)
        if _has_room(constraint):
            return constraint
        needed = limit + 1
    except BudgetTooSmall as error:
        needed = error.needed
    needed = _least_limit(within, needed) if prefix_length else needed
    if limit < options.max_new_tokens + prefix_length:
        message = f"the prompt leaves room for {limit} tokens in the model's context, and the output needs"
        raise BudgetTooSmall(f"{message} {needed}", needed)
    needed -= prefix_length
    message = f"max_new_tokens={options.max_new_tokens} is too few for a complete output"
    raise BudgetTooSmall(f"{message}; max_new_tokens={needed} would do", needed)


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


def context_length(model: Any) -> int | None:
    """The most tokens that the model was made for, if its configuration says."""
    config = model.config.get_text_config(decoder=True)
    positions = getattr(config, "max_position_embeddings", None)
    if not isinstance(positions, int) or positions <= 0:
        return None
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") in _STRETCHING_ROPES and rope.get("factor"):
        return max(positions, int(rope["factor"] * (rope.get("original_max_position_embeddings") or positions)))
    return positions


def room_after(model: Any, options: Options, prompt_length: int, wanted: int) -> int:
    """How many of the `wanted` tokens may follow the prompt."""
    if (context := context_length(model)) is None:
        return wanted
    room = context - output_column(model, options, prompt_length)[0]
    if room <= 0 or prompt_length > context:
        raise ArgumentError(f"the prompt has {prompt_length:,} tokens, and the model's context holds {context:,}")
    # Rotary positions go on past the context, if the caller asks for that. A table of positions would crash there.
    can_go_on = getattr(model.config.get_text_config(decoder=True), "rope_parameters", None)
    return wanted if can_go_on and options.has_own_limit else min(room, wanted)
