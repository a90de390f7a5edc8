"""Trial requests at start-up, since vLLM's names and parameters can stay while their use changes."""

from __future__ import annotations

import copy
import dataclasses
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from cfgdecode.hosts.serving.interface import Interface
from cfgdecode.hosts.serving.request import RequestMatcher
from cfgdecode.vocabulary import Vocabulary, tokens_of

_BATCHES = "vllm.v1.worker.gpu.input_batch"
_SECONDS = 300  # It takes milliseconds, unless the request never reaches a back end.


def check_a_request(vllm: Interface, manager: Any) -> None:
    # A copy of the manager is used, so that the trial's bitmask is dropped with it.
    _check(vllm, "a trial request", lambda: _fault_with_a_request(vllm, copy.copy(manager)))


def check_a_draft(vllm: Interface, speculator: Any, vocabulary: Vocabulary) -> None:
    _check(vllm, "a trial draft", lambda: _fault_with_a_draft(vllm, speculator, vocabulary))


def _check(vllm: Interface, trial: str, find_fault: Callable[[], str | None]) -> None:
    try:
        fault = find_fault()
    except Exception as error:
        raise vllm.unsupported(f"{trial} raised {type(error).__name__}: {error}") from error
    if fault:
        raise vllm.unsupported(f"{trial} {fault}")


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


def _fault_with_a_draft(vllm: Interface, speculator: Any, vocabulary: Vocabulary) -> str | None:
    """Tries a draft. The trial request has states of its own, so that those of the model runner stay as they are."""
    if "idx_mapping_np" not in {each.name for each in dataclasses.fields(vllm.find(_BATCHES, "InputBatch"))}:
        return "found no InputBatch.idx_mapping_np"
    tokens, forced = tokens_of(vocabulary), " and so on" * 4
    constraint = vllm.find("vllm.sampling_params", "StructuredOutputsParams")(regex=f"a{forced}")
    parameters = vllm.find("vllm.sampling_params", "SamplingParams")(max_tokens=2, structured_outputs=constraint)
    request = vllm.find("vllm.v1.request", "Request")(
        request_id="cfgdecode-trial", prompt_token_ids=[0], sampling_params=parameters, pooling_params=None
    )
    states = vllm.find("vllm.v1.worker.gpu.states", "RequestState")(
        max_num_reqs=1,
        max_model_len=4,
        max_num_batched_tokens=4,
        num_speculative_steps=1,
        vocab_size=len(vocabulary),
        device=speculator.device,
        use_dense_all_token_ids=True,
    )
    # The states hold one token more than the request did when it came, as they do after a step.
    states.add_request(request.request_id, 1, [0, tokens.texts.index(b"a")], num_computed_tokens=1, max_tokens=2)
    states.apply_staged_writes()
    speculator.add_request(0, vllm.find("vllm.v1.core.sched.output", "NewRequestData").from_request(request, (), [0]))
    speculator.drafters[0].start.result(_SECONDS)
    speculator.write_drafts(states.draft_tokens, [0], states)
    del speculator.drafters[0]
    text = tokens.names.spelling(int(states.draft_tokens[0, 0]))
    return None if text and forced.encode().startswith(text) else f"began with {text!r}, and not with the forced text"
