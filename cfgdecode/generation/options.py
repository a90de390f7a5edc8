"""The keywords of one call: ours, checked, and those that go on to transformers' `generate`."""

from __future__ import annotations

from typing import Any

from transformers import GenerationConfig

from cfgdecode.arguments import one_or_many, whole_number
from cfgdecode.errors import ArgumentError, ArgumentTypeError
from cfgdecode.frontends.composition.nodes import checked_flag
from cfgdecode.vocabulary import Vocabulary, tokens_of

DEFAULT_MAX_NEW_TOKENS = 4096

_OWN_INPUT = "the prompt is the input; for other inputs use cfgdecode.hosts.transformers.LogitsProcessor"
_OWN_OUTPUT = "the result is the output; for transformers' own use cfgdecode.hosts.transformers.LogitsProcessor"
_REFUSED = {
    "assistant_tokenizer": "an assistant model with another tokenizer cannot be constrained",
    "custom_generate": "a custom decoding loop may ignore the grammar",
    "trust_remote_code": "here it loads a custom decoding loop, which may ignore the grammar",
    "token_healing": "it rewrites the end of the prompt outside the grammar",
    "max_length": "give the limit as max_new_tokens",
    "streamer": "use Generator.stream",
    "return_dict_in_generate": _OWN_OUTPUT,
    **dict.fromkeys(["inputs", "input_ids", "inputs_embeds", "attention_mask", "decoder_input_ids"], _OWN_INPUT),
}
_DRAFTING = ("assistant_model", "prompt_lookup_num_tokens", "assistant_early_exit", "use_mtp")
_NEEDING_THEIR_LOOP = ("prefill_chunk_size", "synced_gpus", "compile_config", "cache", "past_key_values")
_GROWING_CACHES = (None, "dynamic", "dynamic_full", "quantized", "hybrid")  # `generate` reads "hybrid" as None.


class Options:
    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        max_new_tokens: int | None,
        on_limit: str | None,
        seed: int | None,
        draft: bool,
        canonical: bool,
        keywords: dict[str, Any],
    ) -> None:
        if on_limit not in (None, "warn", "raise"):
            raise ArgumentError(f'on_limit must be "warn" or "raise"; got {on_limit!r}')
        self.on_limit = on_limit
        self.draft, self.canonical = checked_flag(draft, "draft"), checked_flag(canonical, "canonical")
        self.seed = None if seed is None else whole_number(seed, "seed")
        if self.seed is not None and self.seed >= 2**64:
            raise ArgumentError(f"seed must be below 2**64; got {self.seed}")
        self._defaults = model.generation_config
        self.keywords = _with_config_unpacked(keywords)
        self._refuse_what_cannot_be_constrained()

        configured = self.keywords.pop("max_new_tokens", None)
        limit = configured if max_new_tokens is None else max_new_tokens
        self.has_own_limit = limit is not None
        self.max_new_tokens = DEFAULT_MAX_NEW_TOKENS if limit is None else at_least_one(limit, "max_new_tokens")
        self.vocabulary, self.stop_ids = vocabulary_and_stop_ids(model, tokenizer, self.keywords.get("eos_token_id"))
        self.sequences_per_prompt = self._count("num_return_sequences")
        self.uses_beams = self._count("num_beams") > 1
        self.uses_assistant = any(self.setting(name) not in (None, False) for name in _DRAFTING)
        processors = self.keywords.get("logits_processor")
        if not isinstance(processors, list | tuple | None):
            raise ArgumentTypeError(f"logits_processor must be a list of processors; got {type(processors).__name__}")
        if self.setting("stop_strings"):
            self.keywords.setdefault("tokenizer", tokenizer)

    @property
    def may_use_own_loop(self) -> bool:
        """As far as the keywords tell. The loop looks at the model and its cache."""
        needs_theirs = any(self.setting(name) not in (None, False) for name in _NEEDING_THEIR_LOOP)
        # A static cache stays on the model, and transformers 5.0 fails on one that was made but never filled.
        needs_theirs |= self.setting("cache_implementation") not in _GROWING_CACHES
        return self.draft and not (self.uses_beams or self.uses_assistant or needs_theirs)

    def setting(self, name: str) -> Any:
        """The value that `generate` will use."""
        return self.keywords[name] if name in self.keywords else getattr(self._defaults, name, None)

    def _count(self, name: str) -> int:
        return 1 if self.setting(name) is None else at_least_one(self.setting(name), name)

    def _refuse_what_cannot_be_constrained(self) -> None:
        for name, reason in _REFUSED.items():
            value = self.setting(name) if name == "token_healing" else self.keywords.get(name)
            if value is not None and value is not False:
                raise ArgumentError(f"{name} cannot be used: {reason}")
        if self.setting("cache_implementation") == "paged":
            raise ArgumentError('cache_implementation="paged" cannot be used: continuous batching ignores the grammar')


def at_least_one(value: Any, name: str) -> int:
    number = whole_number(value, name)
    if not number:
        raise ArgumentError(f"{name} must be at least 1")
    return number


def vocabulary_and_stop_ids(model: Any, tokenizer: Any, chosen: Any) -> tuple[Vocabulary, tuple[int, ...]]:
    """Unless the caller chose, the model's ids and the tokenizer's all stop: a chat turn may end at either."""
    of_model = [each for each in one_or_many(model.generation_config.eos_token_id) if each is not None and each >= 0]
    has_own_end = getattr(tokenizer, "eos_token_id", None) is not None
    vocabulary = Vocabulary.from_transformers(tokenizer, eos_token_ids=None if has_own_end else of_model or None)
    if chosen is None:
        chosen = [*(each for each in of_model if each < len(vocabulary)), *vocabulary.eos_token_ids]
    return vocabulary, tokens_of(vocabulary).stop_ids(chosen)


def _with_config_unpacked(keywords: dict[str, Any]) -> dict[str, Any]:
    """transformers does not want a `generation_config` beside other settings, and we always add some."""
    config = keywords.get("generation_config")
    if config is not None and not isinstance(config, GenerationConfig):
        raise ArgumentTypeError(f"generation_config must be a GenerationConfig; got {type(config).__name__}")
    settings = {
        name: value
        for name, value in (vars(config) if config is not None else {}).items()
        if value is not None and not name.startswith("_") and name not in ("max_length", "transformers_version")
    }
    return settings | {name: value for name, value in keywords.items() if name != "generation_config"}
