"""vLLM's plugin entry point. Every vLLM process calls `register`, which does nothing until the user opts in.

vLLM has no registry of structured-output back ends, so cfgdecode takes the place of the one named "xgrammar". It does
have a registry of speculators, to which cfgdecode adds a method that the operator may choose.
"""

from __future__ import annotations

import importlib
import logging
import os
from contextlib import suppress
from typing import Any

from cfgdecode.errors import ArgumentError, CfgdecodeError
from cfgdecode.hosts.vllm.interface import SPECULATORS, VARIABLE, VLLM

_FOR_RAY = "VLLM_RAY_EXTRA_ENV_VARS_TO_COPY"
_find = VLLM.find

_ENGINE = "vllm.v1.structured_output"
_XGRAMMAR = f"{_ENGINE}.backend_xgrammar"
_OUTPUTS = "vllm.v1.engine.output_processor"
_HTTP_REQUESTS = {
    "vllm.entrypoints.openai.chat_completion.protocol": "ChatCompletionRequest",
    "vllm.entrypoints.openai.completion.protocol": "CompletionRequest",
}


def register() -> None:
    setting = os.environ.get(VARIABLE, "")
    if setting not in ("", "0", "1"):
        raise ArgumentError(f"{VARIABLE} must be 1 or 0; got {setting!r}")
    if setting == "1":
        _take_over()
        _offer_drafts()


def _offer_drafts() -> None:
    # A release without this registry refuses the method's name by itself, and the masks do not need it.
    with suppress(CfgdecodeError):
        add = _find(f"{SPECULATORS}.speculator_config", "register_speculative_method", "name", "config_cls")
        add("cfgdecode", "cfgdecode.hosts.vllm.speculator_config.GrammarSpeculatorConfig")


def _take_over() -> None:
    # vLLM only logs a plugin that fails to import, and goes on without it. Here a failure stops the start-up.
    from cfgdecode.hosts.serving.request import RequestMatcher
    from cfgdecode.hosts.serving.settings import VARIABLES
    from cfgdecode.hosts.vllm.backend import Backend
    from cfgdecode.hosts.vllm.probe import check_a_request

    # Ray's actors get only the variables that vLLM lists. Without ours, XGrammar would run there, unchecked.
    listed = [each.strip() for each in os.environ.get(_FOR_RAY, "").split(",") if each.strip()]
    os.environ[_FOR_RAY] = ",".join(dict.fromkeys([*listed, VARIABLE, *VARIABLES]))
    if _find(_ENGINE, "XgrammarBackend") is Backend:
        return
    manager = _find(_ENGINE, "StructuredOutputManager")
    start_manager = _find(_ENGINE, "StructuredOutputManager.__init__", "self", "vllm_config")
    get_backend = _find(_ENGINE, "StructuredOutputManager._get_backend", "self", "backend_name")
    create_grammar = _find(_ENGINE, "StructuredOutputManager._create_grammar", "request", "backend")
    _find(_XGRAMMAR, "validate_xgrammar_grammar", "sampling_params")
    abstract_grammar = _find(f"{_ENGINE}.backend_types", "StructuredOutputGrammar")
    VLLM.check_abstract_methods(abstract_grammar, RequestMatcher)
    VLLM.check_abstract_methods(_find(f"{_ENGINE}.backend_types", "StructuredOutputBackend"), Backend)

    def start_with_backend(self: Any, vllm_config: Any, *arguments: Any, **options: Any) -> None:
        """Starts the back end at once, so that a wrong setting or an unreadable tokenizer fails before any request."""
        chosen = vllm_config.structured_outputs_config.backend
        if chosen not in ("auto", "xgrammar"):
            raise ArgumentError(f"with {VARIABLE}=1, the back end must be auto or xgrammar; got {chosen}")
        start_manager(self, vllm_config, *arguments, **options)
        if not vllm_config.model_config.skip_tokenizer_init:
            get_backend(self, "xgrammar")
            if not vllm_config.model_config.is_diffusion:  # vLLM refuses to constrain diffusion models.
                check_a_request(VLLM, self)
            VLLM.warn_if_untested(logging.getLogger("vllm.cfgdecode"))

    def create_from_request(request: Any, backend: Any, *arguments: Any, **options: Any) -> Any:
        """Gives our back end the whole request. vLLM's own method passes on neither max_tokens nor the options."""
        if isinstance(backend, Backend):
            return backend.matcher_for(request)
        return create_grammar(request, backend, *arguments, **options)

    abstract_grammar.register(RequestMatcher)
    _report_true_finish_reasons()
    for module, name in _HTTP_REQUESTS.items():
        _refuse_constrained_beams(module, name)
    manager.__init__, manager._create_grammar = start_with_backend, staticmethod(create_from_request)
    # A grammar is compiled once, in the engine, whose errors are 400s too. If the front end refused one instead, vLLM
    # would try another engine under "auto", and would hide our message for a structural tag.
    vars(importlib.import_module(_XGRAMMAR))["validate_xgrammar_grammar"] = _keep_named_tokens
    for module in (_XGRAMMAR, _ENGINE):
        vars(importlib.import_module(module))["XgrammarBackend"] = Backend


def _keep_named_tokens(sampling_params: Any, *_: Any, **__: Any) -> None:
    """Keeps special tokens in the text, since a grammar or a tag can name them. vLLM would leave them out."""
    constraint = sampling_params.structured_outputs
    can_name_tokens = constraint.grammar is not None or constraint.structural_tag is not None
    if can_name_tokens and sampling_params.skip_special_tokens:
        sampling_params.skip_special_tokens = sampling_params.spaces_between_special_tokens = False


def _report_true_finish_reasons() -> None:
    from cfgdecode.hosts.vllm.finish_reasons import mark, report_marked

    accept_tokens = _find(_ENGINE, "StructuredOutputManager.accept_tokens", "self", "request", "new_token_ids")
    process_outputs = _find(_OUTPUTS, "OutputProcessor.process_outputs", "self", "engine_core_outputs")
    leading = "self", "new_token_ids", "pooling_output", "finish_reason", "stop_reason"
    _find(_OUTPUTS, "RequestState.make_request_output", *leading)
    _find("vllm.v1.engine", "EngineCoreOutput.stop_reason")
    _find("vllm.v1.engine", "FinishReason.LENGTH")

    def accept_and_mark(self: Any, request: Any, new_token_ids: list[int], *arguments: Any, **options: Any) -> Any:
        is_accepted = accept_tokens(self, request, new_token_ids, *arguments, **options)
        if is_accepted and request.structured_output_request is not None:
            mark(request, len(new_token_ids))
        return is_accepted

    def process_marked(self: Any, engine_core_outputs: Any, *arguments: Any, **options: Any) -> Any:
        report_marked(engine_core_outputs, self.request_states)
        return process_outputs(self, engine_core_outputs, *arguments, **options)

    _find(_ENGINE, "StructuredOutputManager").accept_tokens = accept_and_mark
    _find(_OUTPUTS, "OutputProcessor").process_outputs = process_marked


def _refuse_constrained_beams(module: str, name: str) -> None:
    """Refuses beam search with a constraint, since over HTTP vLLM would silently drop the constraint."""
    bad_request = _find("vllm.exceptions", "VLLMValidationError")
    constraint_of = _find(module, f"{name}.extract_structured_outputs", "self")
    to_beam_search = _find(module, f"{name}.to_beam_search_params")

    def unless_constrained(self: Any, *arguments: Any, **options: Any) -> Any:
        if constraint_of(self) is not None:
            raise bad_request("beam search cannot be combined with structured outputs", parameter="use_beam_search")
        return to_beam_search(self, *arguments, **options)

    _find(module, name).to_beam_search_params = unless_constrained
