"""Passes one request through vLLM's manager at start-up. Names and parameters can stay while their use changes."""

from __future__ import annotations

import copy
import time
from typing import Any

import numpy as np

from cfgdecode.hosts.serving.interface import Interface
from cfgdecode.hosts.serving.request import RequestMatcher

_SECONDS = 300  # It takes milliseconds, unless the request never reaches a back end.


def check_a_request(vllm: Interface, manager: Any) -> None:
    try:
        fault = _fault_with_a_request(vllm, copy.copy(manager))  # The copy takes the bitmask with it.
    except Exception as error:
        raise vllm.unsupported(f"a trial request raised {type(error).__name__}: {error}") from error
    if fault:
        raise vllm.unsupported(f"a trial request {fault}")


def _fault_with_a_request(vllm: Interface, manager: Any) -> str | None:
    # The empty text is a sentence that any vocabulary can write.
    constraint = vllm.find("vllm.sampling_params", "StructuredOutputsParams")(regex="")
    vars(constraint)["_backend"] = "xgrammar"  # As the front end sets it.
    parameters = vllm.find("vllm.sampling_params", "SamplingParams")(max_tokens=2, structured_outputs=constraint)
    request = vllm.find("vllm.v1.request", "Request")(
        request_id="cfgdecode-trial", prompt_token_ids=[0], sampling_params=parameters, pooling_params=None
    )
    structured = request.structured_output_request
    structured.reasoning_ended = True
    manager.grammar_init(request)
    deadline = time.monotonic() + _SECONDS
    while structured.grammar is None and time.monotonic() < deadline:
        time.sleep(0.005)
    if isinstance(matcher := structured.grammar, Exception):
        raise matcher
    if not isinstance(matcher, RequestMatcher):
        return f"got a {type(matcher).__name__} in place of cfgdecode's matcher"
    theirs = np.asarray(manager.grammar_bitmask({request.request_id: request}, [request.request_id], {}))[:1]
    ours = np.empty_like(theirs)
    matcher.fill_bitmask(ours, 0)
    if not np.array_equal(theirs, ours):
        return "got another mask than cfgdecode's"
    stop = int(np.flatnonzero(np.unpackbits(ours.view(np.uint8), bitorder="little"))[0])
    request.append_output_token_ids([stop])
    return None if manager.accept_tokens(request, [stop]) and matcher.is_terminated() else "did not end at a stop token"
