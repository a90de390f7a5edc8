"""SGLang's plugin entry point. It offers `--grammar-backend cfgdecode`, and changes nothing until that is chosen."""

from __future__ import annotations

from typing import Any

from cfgdecode.hosts.serving.interface import Interface

NAME = "cfgdecode"
_SGLANG = Interface("SGLang", tested="1.0", way_out="choose another --grammar-backend")


def register() -> None:
    from sglang.srt.constrained.base_grammar_backend import register_grammar_backend
    from sglang.srt.server_args import add_grammar_backend_choices

    register_grammar_backend(NAME, _create)
    add_grammar_backend_choices([NAME])


def _create(server_args: Any, tokenizer: Any, vocab_size: int, eos_token_ids: set[int] | None) -> Any:
    """Makes the back end. An error here stops the start-up, whereas SGLang only logs one from `register`."""
    try:
        from cfgdecode.hosts.sglang.backend import create_backend
    except ImportError as error:
        raise _SGLANG.unsupported(f"a name that it needs cannot be loaded ({error})") from error

    return create_backend(_SGLANG, tokenizer, vocab_size, eos_token_ids or set())
