"""From a finished sequence to its result, or to the error that says why there is none."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from cfgdecode.decoding.sequences import End, Sequence
from cfgdecode.errors import MAY_BE_MADE_UP, BatchError, BudgetWarning, OutputCutOff, OutputError, warn
from cfgdecode.generation.repetition import final_repetition

if TYPE_CHECKING:
    from cfgdecode.generation.options import CallOptions, Options
    from cfgdecode.generation.outputs import Output
    from cfgdecode.generation.requests import Request

T = TypeVar("T", covariant=True)

_INDICES_SHOWN = 8
_LOOP_CHARACTERS_SHOWN = 60
_ABOUT_RETRIES = (
    "\nWith retries=3, a validator's ValueError sends the model back, which may then invent a value that passes."
)


class Limited(Protocol):
    """The parts of a `Request` or a `ServerRequest` that a result is made from."""

    @property
    def output(self) -> Output: ...
    @property
    def new_tokens(self) -> int: ...
    @property
    def fills_context(self) -> bool: ...


@dataclass(frozen=True, kw_only=True)
class Result(Generic[T]):
    """An output, and the work that it took."""

    value: T  # What a call returns.
    text: str  # As the model wrote it, with any prefix and any thinking.
    prompt_tokens: int
    cached_tokens: int  # How many of the prompt's tokens were not computed again.
    new_tokens: int  # As `max_new_tokens` counts them: with the stop token, and without a prefix.
    passes: int  # The forward passes that it took part in.
    shortened: bool  # Whether it was ended early to fit in the token limit.
    attempts: int  # One more than the number of texts that failed a check.


def result_of(request: Request, sequence: Sequence, options: Options) -> Result[Any]:
    text, cursor, is_free = sequence.text, sequence.cursor, request.output.is_free
    # An output that met a limit may be a sentence and yet be wrong, as 98 is for 98765.
    is_final = cursor is not None and not cursor.is_off_grammar and not cursor.is_in_prefix and cursor.can_only_end
    if sequence.end is End.LIMIT and not is_final and options.on_limit in (("raise",) if is_free else ("raise", None)):
        raise cut_off_error(request, text, options)
    if cursor is not None and cursor.is_off_grammar:
        raise OutputError("this way of decoding chose a token that the grammar had ruled out", text)
    if sequence.end is End.TIME and not is_final and (not is_free or options.on_limit == "raise"):
        raise OutputCutOff("max_time ended generation before the model had finished", text)
    if cursor is not None and (cursor.is_in_prefix or not (is_free or cursor.matcher.can_end)):
        cause = "a stopping criterion" + ", or beam scores that are NaN or below -1e9," * options.backend.uses_beams
        raise OutputCutOff(f"{cause} ended generation before the output was complete", text)
    value = value_of(request, text, options, was_shortened=sequence.was_shortened)
    return Result(
        value=value,
        text=text,
        prompt_tokens=request.task.inputs.length,
        cached_tokens=0 if request.task.inputs.encoder_ids else sequence.cached_tokens,
        new_tokens=sequence.length - (request.task.limit - request.new_tokens),
        passes=sequence.passes,
        shortened=sequence.was_shortened or (is_free and sequence.end in (End.LIMIT, End.TIME)),
        attempts=len(sequence.attempts) + 1,
    )


def value_of(request: Limited, text: str, options: CallOptions, *, was_shortened: bool) -> Any:
    """The value of a finished sentence. Any error in reading it becomes an `OutputError`."""
    try:
        return request.output.read(text)
    except Exception as error:  # A type's validators are the user's own code, and may raise anything.
        is_ours = isinstance(error, OutputError)
        message = str(error) if is_ours else f"the output follows the type's schema, but the type rejects it: {error}"
        if was_shortened:
            message = f"the output was shortened to fit in {request.new_tokens:,} tokens, and then {message}"
        if request.output.validation is not None and not options.retries_validators:
            message += _ABOUT_RETRIES
        raise OutputError(message, text) from error.__cause__ if is_ours else error


def outcome_of(verdicts: list[Result[Any] | Exception], *, as_result: bool, is_one: bool) -> Any:
    """What one prompt gave: a value or a `Result`, or a list of them if several sequences were asked for."""
    outcomes = [each if as_result or isinstance(each, Exception) else each.value for each in verdicts]
    errors = [each for each in verdicts if isinstance(each, Exception)]
    if errors and (is_one or not any(isinstance(each, Result | OutputError) for each in verdicts)):
        raise errors[0]
    return outcomes[0] if is_one else values_or_raise(outcomes, "sequence")


def values_or_raise(outcomes: list[Any], noun: str) -> list[Any]:
    """Returns `outcomes` if all are values. If any is an exception, raises a `BatchError`."""
    errors = {index: each for index, each in enumerate(outcomes) if isinstance(each, Exception)}
    if not errors:
        return outcomes
    first = next(iter(errors.values()))
    raise BatchError(
        f"{_numbered(noun, list(errors))} of {len(outcomes)} failed; .results has each result or exception. "
        f"The first was {type(first).__name__}: {first}",
        outcomes,
    ) from first


def warn_of_shortening(requests: Mapping[int, Limited], options: CallOptions, *, is_batch: bool) -> None:
    """Warns about shortened outputs, given by index. Free text is only cut off, and needs no warning."""
    if not (indices := [index for index, request in requests.items() if not request.output.is_free]):
        return
    longest = max((requests[index] for index in indices), key=lambda request: request.new_tokens)
    subject = f"the output for {_numbered('prompt', indices)}" if is_batch else "the output"
    message = f"{subject} was shortened to fit in {_limit(longest)}, {MAY_BE_MADE_UP}."
    warn(BudgetWarning(f"{message} {_way_to_more_tokens(longest, options)}", indices), each_time=True)


def cut_off_error(request: Limited, text: str, options: CallOptions) -> OutputCutOff:
    if loop := final_repetition(text):
        advice = (
            f"Its text ends in a loop, with {_shown(loop.unit)} {loop.rounds:,} times in a row, so more tokens may not "
            "help. Try a bound on the length of that part, a repetition_penalty, or another prompt or model."
        )
    elif loop := final_repetition(re.sub(r"\d+", "N", text)):
        advice = (  # A real list may look like this too.
            f"{_way_to_more_tokens(request, options)} Its text ends with {_shown(loop.unit)} {loop.rounds:,} times in "
            "a row, where N is a number. If it should not go on like that, bound the length of that part."
        )
    else:
        advice = _way_to_more_tokens(request, options)
    steered = "the output is ended validly in time, but its last values may be made up"
    otherwise = f'With on_limit="warn", {"the text so far is returned" if request.output.is_free else steered}.'
    return OutputCutOff(f"the model had not finished after {_limit(request)}. {advice} {otherwise}", text)


def _limit(request: Limited) -> str:
    count = request.new_tokens
    return f"{count:,} token{'s' * (count != 1)}" + ", after which its context is full" * request.fills_context


def _shown(unit: str) -> str:
    return repr(unit[:_LOOP_CHARACTERS_SHOWN]) + "..." * (len(unit) > _LOOP_CHARACTERS_SHOWN)


def _way_to_more_tokens(request: Limited, options: CallOptions) -> str:
    if not request.fills_context:
        return "Raise max_new_tokens to let the model finish."
    return f"Shorten the prompt to let the model finish. {options.more_context}".strip()


def _numbered(noun: str, indices: list[int]) -> str:
    """A phrase such as "prompts 0, 3"."""
    shown, hidden = ", ".join(map(str, indices[:_INDICES_SHOWN])), len(indices) - _INDICES_SHOWN
    return f"{noun}{'s' * (len(indices) > 1)} {shown}" + (f" and {hidden} more" if hidden > 0 else "")
