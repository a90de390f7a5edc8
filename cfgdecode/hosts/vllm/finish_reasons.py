"""Reports "length" in place of "stop" for an output that was shortened, or that stopped before it was a sentence.

Only the engine has the matcher, and only the front end, in another process, decides the finish reason. So the engine
puts a mark in the request's `stop_reason`, which travels with its tokens, and the front end acts on it.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from cfgdecode.hosts.serving.request import RequestMatcher
from cfgdecode.hosts.serving.stop_strings import is_whole_at_stop_string

SHORTENED = "cfgdecode_shortened"  # The client gets it too, and so knows that the text is valid.
CUT_OFF = "cfgdecode_cut_off"  # After a stop string, the front end replaces this mark by that string.
_MARKS = SHORTENED, CUT_OFF


def mark(request: Any, new_tokens: int) -> None:
    """Sets the mark. It runs in the engine, after a request's grammar has accepted the tokens of a step."""
    matcher = request.structured_output_request.grammar
    if not isinstance(matcher, RequestMatcher):
        return
    if request.stop_reason in _MARKS:  # The front end ignored a stop string, as it does below min_tokens.
        request.stop_reason = None
    parameters, is_whole = request.sampling_params, None
    if parameters.stop:
        keeps_stop = parameters.include_stop_str_in_output
        is_whole = is_whole_at_stop_string(
            matcher, request.output_token_ids, new_tokens, parameters.stop, keeps_stop=keeps_stop
        )
    if is_whole is None and new_tokens and _is_stop_token(request.output_token_ids[-1], parameters):
        # No mask keeps the model from writing a stop token during the thinking.
        is_whole = matcher.is_terminated() or matcher.can_end_at(0, b"")
    if is_whole is False:
        request.stop_reason = CUT_OFF
    elif is_whole and matcher.was_shortened():
        request.stop_reason = SHORTENED


def _is_stop_token(token: int, parameters: Any) -> bool:
    return token in ((parameters.stop_token_ids or ()) if parameters.ignore_eos else parameters.all_stop_token_ids)


def report_marked(outputs: Iterable[Any], states: Mapping[str, Any]) -> None:
    """Acts on the marks. It runs in the front end, before the engine's outputs are turned into the clients'."""
    for output in outputs:
        if output.stop_reason in _MARKS and (state := states.get(output.request_id)) is not None:
            _report_next_stop_as_length(state)


def _report_next_stop_as_length(state: Any) -> None:
    def once(new_token_ids: Any, pooling_output: Any, finish_reason: Any, *arguments: Any, **options: Any) -> Any:
        del state.make_request_output  # This restores the class's own method.
        if finish_reason is not None and finish_reason.name == "STOP":
            finish_reason = type(finish_reason).LENGTH
        return state.make_request_output(new_token_ids, pooling_output, finish_reason, *arguments, **options)

    state.make_request_output = once
