"""The structured-output back end of one vLLM engine. It imports nothing of vLLM's: `vllm_plugin` puts it in place."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from functools import partial
from typing import Any, NoReturn

from cfgdecode.errors import ArgumentError, CfgdecodeError
from cfgdecode.formats.transport import is_from_a_generator
from cfgdecode.hosts.serving.request import Budget, RequestMatcher, log_failure
from cfgdecode.hosts.serving.service import Service
from cfgdecode.hosts.serving.settings import text_so_far

_logger = logging.getLogger("vllm.cfgdecode")  # Only loggers under "vllm" reach its log.


class Backend:
    """The back end. vLLM calls it from a pool of threads, once per sequence. An error reaches the client as a 400."""

    def __init__(self, vllm_config: Any, tokenizer: Any, vocab_size: int) -> None:
        self._config, self._service = vllm_config, Service(tokenizer, vocab_size)
        _logger.info("Structured outputs are enforced by cfgdecode.")

    def matcher_for(self, request: Any) -> RequestMatcher:
        try:
            options = request.structured_output_request.params
            if options.whitespace_pattern is not None:
                raise ArgumentError("whitespace_pattern is not supported; disable_any_whitespace is")
            kind, source = request.structured_output_request.structured_output_key
            grammar = self._service.grammars.get(kind.name, source, self._whitespace(options.disable_any_whitespace))
            stop_ids, report = (
                request.sampling_params.all_stop_token_ids,
                partial(log_failure, _logger, request.request_id),
            )
            # Such a grammar includes any thinking, so vLLM must not wait for the thinking to end.
            if is_from_a_generator(source):
                request.structured_output_request.reasoning_ended = True
            budget, after = self._budget(request), text_so_far(request.sampling_params.extra_args)
            matcher = self._service.matcher(grammar, stop_ids, budget, report, after)
            if budget is not None:
                self._end_thinking_in_time(request, matcher)
            return matcher
        except Exception as error:
            if not isinstance(error, CfgdecodeError):
                _logger.exception("cfgdecode failed on the grammar of request %s", request.request_id)
            raise

    def compile_grammar(
        self, request_type: Any, grammar_spec: str, stop_token_ids: Iterable[int] | None = None
    ) -> RequestMatcher:
        """Only offline beam search calls this.

        It would not notice a refused token, so the matcher raises its errors.
        """
        grammar = self._service.grammars.get(request_type.name, grammar_spec, self._whitespace(False))
        return self._service.matcher(grammar, stop_token_ids, None, _raise)

    def destroy(self) -> None:
        self._service.forget_grammars()

    def _whitespace(self, wants_none: bool) -> str:
        return "compact" if wants_none or self._config.structured_outputs_config.disable_any_whitespace else "flexible"

    def _budget(self, request: Any) -> Budget | None:
        if not self._service.settings.steers_request(request.sampling_params.extra_args):
            return None
        if (request.kv_transfer_params or {}).get("do_remote_decode"):
            return None  # This engine only prefills, under max_tokens=1. Another one writes the output.
        room = self._config.model_config.max_model_len - request.num_prompt_tokens
        return Budget(min(request.max_tokens, room), request.output_token_ids, self._config.num_speculative_tokens)

    def _end_thinking_in_time(self, request: Any, matcher: RequestMatcher) -> None:
        """Bounds the thinking. vLLM asks for no mask during it, but its sampler can write the end marker."""
        reasoning, settings = getattr(self._config, "reasoning_config", None), self._config.structured_outputs_config
        if reasoning is None or not reasoning.enabled or not settings.reasoning_parser:
            return
        if settings.enable_in_reasoning or request.structured_output_request.reasoning_ended:
            return  # The grammar holds from the first token on.
        markers = len(reasoning.reasoning_start_token_ids) + len(reasoning.reasoning_end_token_ids)
        parameters = request.sampling_params
        parameters.thinking_token_budget = matcher.bound_thinking(markers, parameters.thinking_token_budget)


def _raise(error: Exception) -> NoReturn:
    raise error
