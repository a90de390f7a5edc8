"""Sorts the keywords of transformers' `generate` by what they need: our loop, its processors, or its whole loop."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from transformers import GenerationConfig

from cfgdecode.errors import ArgumentError, ArgumentTypeError
from cfgdecode.runtimes.settings import COMMON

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
_OF_A_CONFIG = [each for each in vars(GenerationConfig()) if each[0] != "_"]  # type: ignore[no-untyped-call]
ASSISTING = "assistant_model", "prompt_lookup_num_tokens", "assistant_early_exit", "use_mtp"
CALLERS_CODE = "logits_processor", "stopping_criteria", "prefix_allowed_tokens_fn"
# Each becomes a processor that depends on the ids alone, and so may skip the places where the token is forced.
_OF_PROCESSORS = """
    bad_words_ids begin_suppress_tokens encoder_no_repeat_ngram_size encoder_repetition_penalty
    exponential_decay_length_penalty min_length min_new_tokens no_repeat_ngram_size remove_invalid_values sequence_bias
    suppress_tokens
""".split()  # noqa: SIM905
# Our loop handles these, or they mean nothing without beams or an assistant.
_OF_OUR_LOOP = """
    assistant_confidence_threshold assistant_lookbehind bos_token_id decoder_start_token_id disable_compile
    early_stopping forced_bos_token_id forced_eos_token_id length_penalty max_length max_new_tokens
    num_assistant_tokens num_assistant_tokens_schedule pad_token_id renormalize_logits target_lookbehind tokenizer
    transformers_version
""".split()  # noqa: SIM905
# The values at which a keyword changes nothing, beside None. A model's configuration often spells them out.
_NEUTRAL: dict[str, tuple[object, ...]] = {
    **dict.fromkeys(
        ["num_beams", "num_beam_groups", "typical_p", "guidance_scale", "encoder_repetition_penalty"], (1,)
    ),
    "use_cache": (True,),
    "cache_implementation": ("dynamic", "dynamic_full", "hybrid"),
}


def with_config_unpacked(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords with `generation_config` unpacked, since transformers does not want one beside our settings."""
    config = keywords.get("generation_config")
    if config is not None and not isinstance(config, GenerationConfig):
        raise ArgumentTypeError(f"generation_config must be a GenerationConfig; got {type(config).__name__}")
    settings = {
        name: value
        for name, value in (vars(config) if config is not None else {}).items()
        if value is not None and not name.startswith("_") and name not in ("max_length", "transformers_version")
    }
    return settings | {name: value for name, value in keywords.items() if name != "generation_config"}


def refuse_what_cannot_be_constrained(keywords: Mapping[str, Any], setting: Callable[[str], Any]) -> None:
    for name, reason in _REFUSED.items():
        value = setting(name) if name == "token_healing" else keywords.get(name)
        if value is not None and value is not False:
            raise ArgumentError(f"{name} cannot be used: {reason}")
    if setting("cache_implementation") == "paged":
        raise ArgumentError('cache_implementation="paged" cannot be used: continuous batching ignores the grammar')
    if not isinstance(processors := keywords.get("logits_processor"), list | tuple | None):
        raise ArgumentTypeError(f"logits_processor must be a list of processors; got {type(processors).__name__}")


def in_effect(keywords: Mapping[str, Any], setting: Callable[[str], Any]) -> set[str]:
    """The keywords that only transformers has, and that the caller or the model has set to a value with an effect."""
    names = {*keywords, *_OF_A_CONFIG}
    found = set()
    for name in names - {*COMMON, *_OF_OUR_LOOP}:
        value = setting(name)
        is_known = name in _OF_A_CONFIG or name in _REFUSED or name in CALLERS_CODE  # Any other may be misspelt.
        is_plain = is_known and isinstance(value, bool | int | float | str | list | tuple)
        if value is not None and not (is_plain and value in _NEUTRAL.get(name, (False, [], ()))):
            found.add(name)
    return found


def needs_their_loop(names: set[str]) -> bool:
    """Whether these keywords need transformers' loop. Unknown ones do, so that transformers handles or refuses them."""
    return not names <= {*_OF_PROCESSORS, *CALLERS_CODE}
