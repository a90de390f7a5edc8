"""A `llama_cpp.Llama` as a runtime."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Mapping
from typing import Any
from weakref import WeakKeyDictionary

import llama_cpp

from cfgdecode.chat.messages import Chat
from cfgdecode.chat.templates import render_template
from cfgdecode.decoding.sequences import Inputs
from cfgdecode.errors import ArgumentError
from cfgdecode.runtimes.base import Runtime, Session
from cfgdecode.runtimes.llama_cpp.context import open_model
from cfgdecode.runtimes.llama_cpp.session import LlamaSession
from cfgdecode.vocabulary import Vocabulary, of_gguf_model

_TEMPLATE = "tokenizer.chat_template"

# A Llama has one context, so all of its Generators share one session, and that session's lock.
_shared: WeakKeyDictionary[Any, tuple[Vocabulary, LlamaSession]] = WeakKeyDictionary()
_sharing = threading.Lock()


class LlamaRuntime(Runtime):
    name = "llama.cpp"
    more_context = "For a longer one, load the model with a larger n_ctx."

    def __init__(self, llama: Any, tokenizer: Any) -> None:
        if tokenizer is not None:
            raise ArgumentError("a Llama has the tokenizer of its GGUF file, so pass no other: Generator(llama)")
        if llama.model_params.vocab_only or llama.context_params.embeddings:
            raise ArgumentError("this Llama cannot generate, since it was loaded with vocab_only or embedding")
        if llama_cpp.llama_model_has_encoder(open_model(llama)):
            raise ArgumentError("the llama.cpp runtime runs no encoder-decoder; the transformers runtime does")
        self.model, self.tokenizer, self.formatter = llama, None, _Formatter(llama)
        with _sharing:
            if llama not in _shared:
                _shared[llama] = of_gguf_model(llama), LlamaSession(llama)
            self._vocabulary, self._session = _shared[llama]

    def vocabulary(self) -> Vocabulary:
        return self._vocabulary

    def context_length(self) -> int:
        trained, length = llama_cpp.llama_model_n_ctx_train(open_model(self.model)), int(self.model.n_ctx())
        return min(length, trained or length) if getattr(self.model, "has_default_context", False) else length

    def session(self) -> Session[Any]:
        return self._session

    def clear_cache(self) -> None:
        self._session.clear()


class _Formatter:
    where_template_is = f'generate.model.metadata["{_TEMPLATE}"]'
    how_to_take_media: str | None = "use the transformers runtime for those"

    def __init__(self, llama: Any) -> None:
        self._llama = llama
        vocabulary = llama_cpp.llama_model_get_vocab(llama.model)
        self._tokens = {
            name: llama_cpp.llama_vocab_get_text(vocabulary, token).decode(errors="replace") if token >= 0 else ""
            for name, token in [("bos_token", llama.token_bos()), ("eos_token", llama.token_eos())]
        }
        self.first_token = llama.token_bos() if llama.token_bos() >= 0 else None

    @property
    def has_template(self) -> bool:
        return bool(self._llama.metadata.get(_TEMPLATE))

    @property
    def template_key(self) -> Hashable:
        metadata = self._llama.metadata
        return metadata.get(_TEMPLATE), metadata.get(f"{_TEMPLATE}.tool_use")

    def encode_text(self, text: str) -> list[int]:
        return self._encode(text, adds_first_token=True)

    def render(self, chat: Chat, settings: Mapping[str, Any]) -> str:
        metadata = self._llama.metadata
        source = (settings.get("tools") and metadata.get(f"{_TEMPLATE}.tool_use")) or metadata[_TEMPLATE]
        return render_template(source, chat, {**self._tokens, **settings})

    def encode_chat(self, chat: Chat, settings: Mapping[str, Any]) -> Inputs:
        # The template writes the first token itself.
        return Inputs(self._encode(self.render(chat, settings), adds_first_token=False))

    def _encode(self, text: str, *, adds_first_token: bool) -> list[int]:
        open_model(self._llama)
        return list(self._llama._model.tokenize(text.encode(), add_bos=adds_first_token, special=True))


create = LlamaRuntime
