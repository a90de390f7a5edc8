"""A processor for `outlines.Generator(model, processor=...)`. It delegates to the processor for the model's host."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from cfgdecode.errors import ArgumentTypeError, MissingExtra
from cfgdecode.grammar import Grammar
from cfgdecode.hosts import llama_cpp

try:
    from outlines.models import LlamaCpp, Transformers
    from outlines.processors import OutlinesLogitsProcessor
except ModuleNotFoundError as error:
    if error.name not in ("outlines", "outlines.models"):
        raise
    raise MissingExtra("cfgdecode.hosts.outlines needs outlines: pip install outlines", name="outlines") from None

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["LogitsProcessor"]


class LogitsProcessor(OutlinesLogitsProcessor):  # type: ignore[misc]
    """Lets a model from `outlines.from_transformers` or `outlines.from_llamacpp` write only sentences of `grammar`.

    With `max_tokens`, the same as the call's own limit, every output is complete within that many tokens.
    `canonical` is that of a `Matcher`.
    With llama.cpp, which swallows exceptions, generate inside the processor's `with` block.
    """

    def __init__(self, grammar: Grammar, model: Any, *, max_tokens: int | None = None, canonical: bool = True) -> None:
        self._inner: Any
        if isinstance(model, LlamaCpp):
            self._inner = llama_cpp.LogitsProcessor(grammar, model.model, max_tokens=max_tokens, canonical=canonical)
        elif isinstance(model, Transformers):
            from cfgdecode.hosts import transformers

            self._inner = transformers.LogitsProcessor(
                grammar, model.hf_tokenizer, max_new_tokens=max_tokens, canonical=canonical
            )
        else:
            raise ArgumentTypeError(
                f"model must come from outlines.from_transformers or outlines.from_llamacpp; got {type(model).__name__}"
            )
        self._is_llama_cpp = isinstance(model, LlamaCpp)
        super().__init__(model.tensor_library_name)

    def __enter__(self) -> Self:
        if self._is_llama_cpp:
            self._inner.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._is_llama_cpp:
            self._inner.__exit__(*exception)

    def reset(self) -> None:
        if not self._is_llama_cpp:
            self._inner.reset()

    def process_logits(self, input_ids: Any, logits: Any) -> Any:
        if self._is_llama_cpp:
            return self._inner(input_ids[0], logits[0])[None]
        return self._inner(input_ids, logits)
