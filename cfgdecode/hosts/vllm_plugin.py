"""vLLM's plugin entry point. Every vLLM process calls `register`, which does nothing until the user opts in.

vLLM has no registry of structured-output back ends, so cfgdecode takes the place of the one named "xgrammar".
"""

from __future__ import annotations

import functools
import importlib
import inspect
import os
from typing import Any

from cfgdecode.errors import ArgumentError, CfgdecodeError

_VARIABLE = "CFGDECODE_VLLM"
_FOR_RAY = "VLLM_RAY_EXTRA_ENV_VARS_TO_COPY"
_SUPPORTED = "0.35"

_ENGINE = "vllm.v1.structured_output"
_XGRAMMAR = f"{_ENGINE}.backend_xgrammar"
_HTTP_REQUESTS = {
    "vllm.entrypoints.openai.chat_completion.protocol": "ChatCompletionRequest",
    "vllm.entrypoints.openai.completion.protocol": "CompletionRequest",
}


def register() -> None:
    setting = os.environ.get(_VARIABLE, "")
    if setting not in ("", "0", "1"):
        raise ArgumentError(f"{_VARIABLE} must be 1 or 0; got {setting!r}")
    if setting == "1":
        if _version().split(".")[:2] != _SUPPORTED.split("."):
            raise _unsupported("")
        _take_over()


def _version() -> str:
    return str(importlib.import_module("vllm").__version__)


def _unsupported(detail: str) -> CfgdecodeError:
    return CfgdecodeError(
        f"cfgdecode supports vLLM {_SUPPORTED}.x, and this is vLLM {_version()}{detail}. "
        f"Install a supported release, or unset {_VARIABLE}."
    )


def _find(module: str, path: str, *parameters: str) -> Any:
    """One of vLLM's private names, if it still takes these parameters."""
    try:
        found: Any = functools.reduce(getattr, path.split("."), importlib.import_module(module))
    except (ImportError, AttributeError) as error:
        raise _unsupported(f", in which {module}.{path} cannot be loaded") from error
    if parameters and tuple(inspect.signature(found).parameters) != parameters:
        raise _unsupported(f", in which {module}.{path} takes other parameters")
    return found


def _take_over() -> None:
    # vLLM only logs a plugin that fails to import, and goes on without it. Here a failure stops the start-up.
    from cfgdecode.hosts.serving.request import RequestMatcher
    from cfgdecode.hosts.serving.settings import VARIABLES
    from cfgdecode.hosts.vllm.backend import Backend

    # Ray's actors get only the variables that vLLM lists. Without ours, XGrammar would run there, unchecked.
    listed = [each.strip() for each in os.environ.get(_FOR_RAY, "").split(",") if each.strip()]
    os.environ[_FOR_RAY] = ",".join(dict.fromkeys([*listed, _VARIABLE, *VARIABLES]))
    if _find(_ENGINE, "XgrammarBackend") is Backend:
        return
    manager = _find(_ENGINE, "StructuredOutputManager")
    start_manager = _find(_ENGINE, "StructuredOutputManager.__init__", "self", "vllm_config")
    get_backend = _find(_ENGINE, "StructuredOutputManager._get_backend", "self", "backend_name")
    create_grammar = _find(_ENGINE, "StructuredOutputManager._create_grammar", "request", "backend")
    _find(_XGRAMMAR, "validate_xgrammar_grammar", "sampling_params")

    def start_with_backend(self: Any, vllm_config: Any) -> None:
        """A wrong setting, or a tokenizer that cannot be read, fails now and not at the first request."""
        chosen = vllm_config.structured_outputs_config.backend
        if chosen not in ("auto", "xgrammar"):
            raise ArgumentError(f"with {_VARIABLE}=1, the back end must be auto or xgrammar; got {chosen}")
        start_manager(self, vllm_config)
        if not vllm_config.model_config.skip_tokenizer_init:
            get_backend(self, "xgrammar")

    def create_from_request(request: Any, backend: Any) -> Any:
        """vLLM's own passes on neither max_tokens nor the request's options."""
        return backend.matcher_for(request) if isinstance(backend, Backend) else create_grammar(request, backend)

    _find(f"{_ENGINE}.backend_types", "StructuredOutputGrammar").register(RequestMatcher)
    for module, name in _HTTP_REQUESTS.items():
        _refuse_constrained_beams(module, name)
    manager.__init__, manager._create_grammar = start_with_backend, staticmethod(create_from_request)
    # A grammar is compiled once, in the engine, whose errors are 400s too. If the front end refused one instead, vLLM
    # would try another engine under "auto", and would hide our message for a structural tag.
    vars(importlib.import_module(_XGRAMMAR))["validate_xgrammar_grammar"] = lambda sampling_params: None
    for module in (_XGRAMMAR, _ENGINE):
        vars(importlib.import_module(module))["XgrammarBackend"] = Backend


def _refuse_constrained_beams(module: str, name: str) -> None:
    """Over HTTP, vLLM's beam search drops the constraint without a word."""
    bad_request = _find("vllm.exceptions", "VLLMValidationError")
    constraint_of = _find(module, f"{name}.extract_structured_outputs", "self")
    to_beam_search = _find(module, f"{name}.to_beam_search_params")

    def unless_constrained(self: Any, *arguments: Any, **options: Any) -> Any:
        if constraint_of(self) is not None:
            raise bad_request("beam search cannot be combined with structured outputs", parameter="use_beam_search")
        return to_beam_search(self, *arguments, **options)

    _find(module, name).to_beam_search_params = unless_constrained
