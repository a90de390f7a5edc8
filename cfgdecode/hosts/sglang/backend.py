"""The back end of one scheduler. SGLang calls its `dispatch_` methods from a pool of threads."""

from __future__ import annotations

import inspect
import logging
from typing import Any

import sglang
from sglang.srt.constrained.base_grammar_backend import BaseGrammarBackend
from sglang.srt.constrained.grammar_manager import GrammarManager
from sglang.srt.constrained.reasoner_grammar_backend import ReasonerGrammarBackend
from sglang.srt.constrained.torch_ops.token_filter_torch_ops import set_token_filter_torch
from sglang.srt.parser.reasoning_parser import ReasoningParser
from sglang.srt.runtime_context import get_serving

from cfgdecode.errors import ArgumentError, CfgdecodeError
from cfgdecode.frontends.json_schema.write.punctuation import MAX_INDENT_SPACES
from cfgdecode.hosts.serving.service import Service
from cfgdecode.hosts.sglang.request import Masks, RequestGrammar
from cfgdecode.matcher import Matcher

_logger = logging.getLogger("sglang.cfgdecode")
_SUPPORTED = "1.0"
_HOOKED = "_apply_request_reasoning_config"
_AMPLE_TOKENS = 2**29


def create_backend(tokenizer: Any, width: int, stop_ids: set[int]) -> Any:
    _show_requests_to_their_grammars()
    serving = get_serving()
    if serving.constrained_json_whitespace_pattern:
        raise ArgumentError(
            "cfgdecode takes no --constrained-json-whitespace-pattern; --constrained-json-disable-any-whitespace works"
        )
    gap = 0 if serving.constrained_json_disable_any_whitespace else serving.constrained_json_max_whitespace_cnt
    is_compact = gap is not None and gap <= MAX_INDENT_SPACES
    stop_ids = {*stop_ids, *(getattr(tokenizer, "additional_stop_token_ids", None) or ())}
    backend = Backend(Service(tokenizer, width), stop_ids, "compact" if is_compact else "flexible")
    _logger.info("Structured outputs are enforced by cfgdecode.")
    if not serving.reasoning_parser:
        return backend
    # SGLang wraps only its own back ends. Without this, the grammar would begin inside the thinking.
    parser = ReasoningParser(model_type=serving.reasoning_parser, stream_reasoning=False, tokenizer=tokenizer)
    if not parser.detector.get_think_end_token_ids(tokenizer):
        return backend
    return ReasonerGrammarBackend(backend, parser, tokenizer, enable_strict_thinking=serving.enable_strict_thinking)


class Backend(Masks, BaseGrammarBackend):  # type: ignore[misc]
    """What a `dispatch_` method raises, the client gets as a 400."""

    is_support_token_filter = True
    set_token_filter = staticmethod(set_token_filter_torch)

    def __init__(self, service: Service, stop_ids: set[int], whitespace: str) -> None:
        super().__init__()
        self._service, self._stop_ids, self._whitespace = service, stop_ids, whitespace

    def dispatch_json(self, key_string: str) -> RequestGrammar:
        return self._compiled("JSON", "true" if key_string == "$$ANY$$" else key_string)

    def dispatch_regex(self, key_string: str) -> RequestGrammar:
        return self._compiled("REGEX", key_string)

    def dispatch_ebnf(self, key_string: str) -> RequestGrammar:
        return self._compiled("GRAMMAR", key_string)

    def dispatch_structural_tag(self, key_string: str) -> RequestGrammar:
        return self._compiled("STRUCTURAL_TAG", key_string)

    def reset(self) -> None:
        super().reset()
        self._service.forget_grammars()

    def _compiled(self, kind: str, source: str) -> RequestGrammar:
        grammar, vocabulary = self._service.grammars.get(kind, source, self._whitespace), self._service.vocabulary
        stop_ids = [each for each in self._stop_ids if each < len(vocabulary)] or None
        # The request's own matcher is made in the scheduler's thread, and will find all prepared.
        Matcher(grammar, vocabulary, max_tokens=_AMPLE_TOKENS, eos_token_ids=stop_ids)
        return RequestGrammar(self._service, grammar, self._stop_ids, len(source))


def _show_requests_to_their_grammars() -> None:
    """The registry passes on neither the token limit nor a request's stop ids. One private method sees them."""
    original = getattr(GrammarManager, _HOOKED, None)
    if getattr(original, "__module__", None) == __name__:
        return
    is_known = original is not None and tuple(inspect.signature(original).parameters) == ("self", "req")
    if original is None or not is_known or sglang.__version__.split(".")[:2] != _SUPPORTED.split("."):
        raise CfgdecodeError(f"cfgdecode supports SGLang {_SUPPORTED}.x, and this is SGLang {sglang.__version__}")

    def with_request(manager: Any, req: Any) -> None:
        original(manager, req)
        own = getattr(req.grammar, "grammar", req.grammar)  # A reasoning parser wraps it.
        if isinstance(own, RequestGrammar):
            own.begin(req, manager.scheduler)

    setattr(GrammarManager, _HOOKED, with_request)
