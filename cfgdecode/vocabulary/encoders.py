"""Each tokenizer's own way from a text to ids, which forced tokens follow.

An encoder pickles, and never keeps its tokenizer alive, since a vocabulary is remembered for as long as that lives.
"""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

Encode = Callable[[str], Sequence[int]]


def transformers_encoder(tokenizer: Any) -> Encode:
    backend: Any = getattr(tokenizer, "backend_tokenizer", None)
    if type(backend).__module__ != "tokenizers":  # It has none, or one that only imitates the library's.
        return partial(copy.copy(tokenizer).encode, add_special_tokens=False)
    from tokenizers import Tokenizer

    # It shares the model, but not the padding and truncation that other calls leave set on the original.
    own = Tokenizer(backend.model)
    own.normalizer, own.pre_tokenizer = backend.normalizer, backend.pre_tokenizer
    own.add_tokens([token for _, token in sorted(backend.get_added_tokens_decoder().items())])
    return partial(_encode_with_backend, own)


def _encode_with_backend(backend: Any, text: str) -> Sequence[int]:
    backend.encode_special_tokens = True  # Their names are text here. A pickle loses the setting.
    try:
        return list(backend.encode(text, add_special_tokens=False).ids)
    except Exception:  # It has no token for some word. The tokenizers library raises nothing narrower.
        return []


def sentencepiece_ids(model: Any, text: str) -> Sequence[int]:
    return list(model.encode(text, out_type=int, add_bos=False, add_eos=False))


class LlamaEncoder:
    """Once its `Llama` is gone or closed, or in another process, it loads the vocabulary from the model's file."""

    def __init__(self, path: str | None, llama: Any = None) -> None:
        self._path = path
        self._loaded: Any = None
        self._llama = None if llama is None else weakref.ref(llama)

    def __call__(self, text: str) -> Sequence[int]:
        llama = self._llama() if self._llama else None
        if llama is None or llama.model is None:
            import llama_cpp

            llama = self._loaded = self._loaded or llama_cpp.Llama(self._path, vocab_only=True, verbose=False)
        return list(llama.tokenize(text.encode(), add_bos=False, special=False))

    def __reduce__(self) -> tuple[Any, ...]:
        return LlamaEncoder, (self._path,)
