"""The back end of one scheduler. SGLang calls its `dispatch_` methods from a pool of threads."""

from __future__ import annotations

import logging
from typing import Any

from sglang.srt.constrained.base_grammar_backend import BaseGrammarBackend
from sglang.srt.constrained.reasoner_grammar_backend import ReasonerGrammarBackend
from sglang.srt.constrained.torch_ops.token_filter_torch_ops import set_token_filter_torch
from sglang.srt.parser.reasoning_parser import ReasoningParser
from sglang.srt.runtime_context import get_serving

from cfgdecode.errors import ArgumentError
from cfgdecode.frontends.json_schema.write.punctuation import MAX_INDENT_SPACES
from cfgdecode.hosts.serving.interface import Interface
from cfgdecode.hosts.serving.service import Service
from cfgdecode.hosts.sglang import hooks
from cfgdecode.hosts.sglang.request import Masks, RequestGrammar
from cfgdecode.matcher import Matcher

_logger = logging.getLogger("sglang.cfgdecode")
_AMPLE_TOKENS = 2**29


def create_backend(sglang: Interface, tokenizer: Any, width: int, stop_ids: set[int]) -> Any:
    hooks.install(sglang)
    sglang.warn_if_untested(_logger)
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
    """The back end. An error from a `dispatch_` method reaches the client as a 400."""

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
        # This matcher only warms the caches. The request's own is made in the scheduler's thread, which must not wait.
        settings = self._service.settings
        max_tokens = _AMPLE_TOKENS if settings.steers else None
        settings.limits.call(Matcher, grammar, vocabulary, max_tokens=max_tokens, eos_token_ids=stop_ids)
        can_name_tokens = kind in ("GRAMMAR", "STRUCTURAL_TAG")
        return RequestGrammar(self._service, grammar, self._stop_ids, len(source), can_name_tokens)
