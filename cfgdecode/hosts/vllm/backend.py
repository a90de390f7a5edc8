"""The structured-output back end of one vLLM engine. It imports nothing of vLLM's: `vllm_plugin` puts it in place."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from cfgdecode.errors import ArgumentError, CfgdecodeError
from cfgdecode.frontends.json_schema.arguments import KEY_ORDERS
from cfgdecode.hosts.vllm.grammars import GrammarCache
from cfgdecode.hosts.vllm.request import Budget, RequestMatcher, logger
from cfgdecode.vocabulary import Vocabulary, for_logits, tokens_of


class Backend:
    """vLLM calls it from a pool of threads, once per sequence. What it raises there, the client gets as a 400."""

    def __init__(self, vllm_config: Any, tokenizer: Any, vocab_size: int) -> None:
        self._config = vllm_config
        self._vocabulary = _vocabulary_of(tokenizer, vocab_size)
        self._grammars = GrammarCache(_key_order())
        self._canonical = _is_canonical()
        logger.info("Structured outputs are enforced by cfgdecode.")

    def matcher_for(self, request: Any) -> RequestMatcher:
        try:
            options = request.structured_output_request.params
            if options.whitespace_pattern is not None:
                raise ArgumentError("whitespace_pattern is not supported; disable_any_whitespace is")
            kind, source = request.structured_output_request.structured_output_key
            grammar = self._grammars.get(kind.name, source, self._whitespace(options.disable_any_whitespace))
            stop_ids = self._stop_ids(request.sampling_params.all_stop_token_ids)
            return RequestMatcher(grammar, self._vocabulary, stop_ids, self._budget(request), canonical=self._canonical)
        except Exception as error:
            if not isinstance(error, CfgdecodeError):
                logger.exception("cfgdecode failed on the grammar of request %s", request.request_id)
            raise

    def compile_grammar(
        self, request_type: Any, grammar_spec: str, stop_token_ids: Iterable[int] | None = None
    ) -> RequestMatcher:
        """Only offline beam search comes this way. It runs in its caller's thread, and would not notice a refusal."""
        grammar = self._grammars.get(request_type.name, grammar_spec, self._whitespace(False))
        stop_ids = self._stop_ids(stop_token_ids)
        return RequestMatcher(grammar, self._vocabulary, stop_ids, None, canonical=self._canonical, may_raise=True)

    def destroy(self) -> None:
        self._grammars = GrammarCache(self._grammars.key_order)

    def _whitespace(self, wants_none: bool) -> str:
        return "compact" if wants_none or self._config.structured_outputs_config.disable_any_whitespace else "flexible"

    def _stop_ids(self, ids: Iterable[int] | None) -> list[int]:
        """An id among the padded logits is never allowed, so it cannot stop anything."""
        return sorted(each for each in ids or () if each < len(self._vocabulary)) or [*self._vocabulary.eos_token_ids]

    def _budget(self, request: Any) -> Budget | None:
        if (request.kv_transfer_params or {}).get("do_remote_decode"):
            return None  # This engine only prefills, under max_tokens=1. Another one writes the output.
        room = self._config.model_config.max_model_len - request.num_prompt_tokens
        return Budget(min(request.max_tokens, room), request.output_token_ids, self._config.num_speculative_tokens)


def _key_order() -> str:
    """vLLM has no option for it, so the operator sets it for all requests."""
    setting = os.environ.get("CFGDECODE_KEY_ORDER") or "flexible"
    if setting not in KEY_ORDERS:
        raise ArgumentError(f"CFGDECODE_KEY_ORDER must be one of {', '.join(KEY_ORDERS)}; got {setting!r}")
    return setting


def _is_canonical() -> bool:
    setting = os.environ.get("CFGDECODE_CANONICAL") or "1"
    if setting not in ("0", "1"):
        raise ArgumentError(f"CFGDECODE_CANONICAL must be 1 or 0; got {setting!r}")
    return setting == "1"


def _vocabulary_of(tokenizer: Any, width: int) -> Vocabulary:
    """No wider than the logits, which size vLLM's bitmask. vLLM decodes after the prompt, so no space is dropped."""
    tokenizer = getattr(tokenizer, "transformers_tokenizer", tokenizer)  # vLLM wraps Mistral's in a class of its own.
    vocabulary = for_logits(Vocabulary.from_transformers(tokenizer), width)
    if len(vocabulary) <= width:
        return vocabulary
    table = tokens_of(vocabulary).table
    names = {name: each for name, each in table.names.items() if each < width}
    return Vocabulary(
        table.tokens[:width], eos_token_ids=vocabulary.eos_token_ids, token_names=names, encode=table.encode
    )
