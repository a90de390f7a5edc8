"""Each tokenizer's own function from a text to ids, which forced tokens follow.

An encoder pickles. It never keeps its tokenizer alive, since a vocabulary is remembered while its tokenizer lives.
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
    # The tokenizer has no backend, or one that only imitates the library's.
    if type(backend).__module__ != "tokenizers":
        return partial(copy.copy(tokenizer).encode, add_special_tokens=False)
    from tokenizers import Tokenizer

    # The copy shares the model, but not the padding and truncation that other calls leave set on the original.
    own = Tokenizer(backend.model)
    own.normalizer, own.pre_tokenizer = backend.normalizer, backend.pre_tokenizer
    own.add_tokens([token for _, token in sorted(backend.get_added_tokens_decoder().items())])
    return partial(_encode_with_backend, own)


def _encode_with_backend(backend: Any, text: str) -> Sequence[int]:
    # Special tokens' names are text here. This is set each time, since a pickle loses the setting.
    backend.encode_special_tokens = True
    try:
        return list(backend.encode(text, add_special_tokens=False).ids)
    except Exception:  # The tokenizer has no token for some word. The library raises nothing narrower.
        return []


def sentencepiece_ids(model: Any, text: str) -> Sequence[int]:
    return list(model.encode(text, out_type=int, add_bos=False, add_eos=False))


class LlamaEncoder:
    """Encodes with a `Llama`.

    Once that is gone or closed, or in another process, it loads the vocabulary from the file.
    """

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
