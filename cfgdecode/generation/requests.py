"""What one prompt asks of the model, and the token limit that applies to it."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

from cfgdecode.chat.history import rewriter
from cfgdecode.chat.messages import Chat
from cfgdecode.chat.prompt_additions import description_for, descriptions_of_checks, tool_definitions, with_description
from cfgdecode.chat.prompts import Prompt, prefill
from cfgdecode.decoding.cursor import Constraint
from cfgdecode.decoding.prefixes import prefix_ids
from cfgdecode.decoding.sequences import Inputs, Task
from cfgdecode.errors import ArgumentError, BudgetTooSmall, DeadEnd, GrammarError, LimitExceeded, VocabularyError, warn
from cfgdecode.generation.continuations import with_begun_answer_as_prefix
from cfgdecode.generation.openings import joined
from cfgdecode.generation.options import CallOptions, Options
from cfgdecode.generation.outputs import Output

R = TypeVar("R")


class Request(NamedTuple):
    task: Task
    output: Output
    new_tokens: int  # The limit as the caller counts it, without the tokens of a prefix.
    fills_context: bool  # Whether it is the model's context that sets the limit.


def plan_prompt(options: Options, prompt: Prompt, output: Output) -> Request:
    """The request for one prompt. It raises every error that can be known before the model runs."""

    def planned(inputs: Inputs, output: Output, begun: str, _: Chat | None) -> Request:
        return plan(options, *joined(options, options.backend.begin(inputs), output, begun))

    return plan_with(options, prompt, output, planned)


def plan_with(
    options: CallOptions, prompt: Prompt, output: Output, make: Callable[[Inputs, Output, str, Chat | None], R]
) -> R:
    """Encodes the prompt with the description of its answer, and calls `make`.

    `make` gets the inputs, the output, the start of the reply that the prompt has, and the chat if there is one.
    """
    prompter = options.prompter
    chat = prompter.checked(prompt)

    def planned(encoded: Inputs) -> R:
        return make(encoded, output, prefill(chat), None if isinstance(chat, str) else chat)

    if isinstance(chat, str):
        return planned(prompter.encode(chat))
    chat, output = with_begun_answer_as_prefix(chat, output)
    tools = tool_definitions(output.answer, partial(prompter.render, given=()))
    rewrite = rewriter(prompter, chat, tools, output.answer)

    def render(messages: Chat, **variables: Any) -> Any:
        return prompter.render(options.sample_of(rewrite(messages)), tools, **variables)

    if output.describes:
        of_answer = description_for(chat, output.answer, render, with_tools=not prompter.overrides_tools)
        if description := "\n\n".join(filter(None, [of_answer, *descriptions_of_checks(chat, output.checks)])):
            inputs = prompter.encode(rewrite(with_description(chat, description, render)), tools)
            context = options.context_length()
            if context is None or context >= len(inputs.ids) + options.max_new_tokens:
                return planned(inputs)
            return _within_context(planned, inputs, prompter.encode(rewrite(chat), tools), context)
    return planned(prompter.encode(rewrite(chat), tools))


def _within_context(planned: Callable[[Inputs], R], described: Inputs, bare: Inputs, context: int) -> R:
    """Where the context is too short for the limit, the description may take half of the space after the prompt."""
    if 2 * (context - len(described.ids)) >= context - len(bare.ids) > 0:
        with suppress(BudgetTooSmall):
            return planned(described)
    request, size = planned(bare), len(described.ids) - len(bare.ids)
    warn(
        f"the description of the answer is left out of the prompt, since its {size:,} tokens would leave too little of "
        f"the model's context of {context:,}. Shorten the prompt, lower max_new_tokens, or pass describe=False"
    )
    return request


def plan(options: Options, inputs: Inputs, output: Output) -> Request:
    backend, constraint, prefix = options.backend, None, tuple[int, ...]()
    if output.grammar is not None:
        within = partial(Constraint, output.grammar, backend.vocabulary, backend.stop_ids, is_judged=True)
        prefix = prefix_ids(output.prefix, within(None)) if output.prefix else ()
    limit = room_after(options, inputs, options.max_new_tokens + len(prefix))
    if output.grammar is not None:
        # The caller's own logits processors must see every token, so none is forced for them.
        closes_json = output.is_json and options.canonical and not backend.shows_every_step
        within = partial(within, canonical=options.canonical, prefix=prefix, closes_json=closes_json)
        if options.on_limit == "warn" and not output.is_free:
            constraint = _within_budget(within, limit, len(prefix), options)
        else:
            constraint = within(None)
            # Some vocabularies and LALR tables cannot work out how to end a text. That is an error only with
            # on_limit="warn".
            with suppress(VocabularyError, GrammarError, LimitExceeded, DeadEnd):
                _within_budget(within, limit, len(prefix), options)
    task = Task(inputs, constraint, limit, backend.vocabulary, backend.stop_ids, backend.settings.stop_strings)
    return Request(task, output, limit - len(prefix), limit < options.max_new_tokens + len(prefix))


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
        message = f"the prompt leaves room for {limit} tokens in the model's context, and the output needs {needed}"
        raise BudgetTooSmall(f"{message}. {options.runtime.more_context}".strip(), needed)
    needed -= prefix_length
    message = f"max_new_tokens={options.max_new_tokens} is too few for a complete output"
    raise BudgetTooSmall(f"{message}; max_new_tokens={needed} would do", needed)


def _has_room(constraint: Constraint) -> bool:
    return constraint.start.count_acceptable(constraint.prefix) == len(constraint.prefix)


def _least_limit(within: Callable[[int], Constraint], least: int) -> int:
    most = least
    while not _has_room(within(most)):
        most *= 2
    return least + bisect_left(range(least, most), True, key=lambda limit: _has_room(within(limit)))


def room_after(options: Options, inputs: Inputs, wanted: int) -> int:
    """How many of the `wanted` tokens may follow the prompt."""
    runtime = options.runtime
    if (context := runtime.context_length()) is None:
        return wanted
    room = context - len(inputs.ids)
    if room <= 0 or inputs.length > context:
        message = f"the prompt has {inputs.length:,} tokens, and the model's context holds {context:,}"
        raise ArgumentError(f"{message}. {runtime.more_context}".strip())
    return wanted if options.has_own_limit and runtime.can_pass_context() else min(room, wanted)
