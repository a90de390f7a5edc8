"""The registry entry for the method "cfgdecode". Every process loads it, and only workers load the speculator."""

from __future__ import annotations

from typing import Any

from cfgdecode.errors import ArgumentError
from cfgdecode.hosts.vllm.interface import SPECULATION, SPECULATORS

_NgramConfig = SPECULATION.find(f"{SPECULATORS}.ngram.config", "NgramSpeculatorConfig")
SPECULATION.find(f"{SPECULATORS}.ngram.config", "NgramSpeculatorConfig.configure", "spec")


class GrammarSpeculatorConfig(_NgramConfig):  # type: ignore[misc, valid-type]
    speculator_class = "cfgdecode.hosts.vllm.speculator.GrammarSpeculator"

    @classmethod
    def configure(cls, spec: Any) -> None:
        if spec.target_model_config.skip_tokenizer_init:
            raise ArgumentError("the speculative method cfgdecode needs a tokenizer; leave out --skip-tokenizer-init")
        if spec.prompt_lookup_min is None and spec.prompt_lookup_max is None:
            spec.prompt_lookup_min, spec.prompt_lookup_max = 1, 4  # vLLM's default, exactly 5 tokens, seldom matches.
        super().configure(spec)
