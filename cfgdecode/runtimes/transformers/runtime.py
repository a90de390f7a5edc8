"""A transformers model as a runtime."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import Any

import torch
import transformers

from cfgdecode.arguments import one_or_many
from cfgdecode.chat.tokenizers import TokenizerFormatter
from cfgdecode.runtimes.base import Backend, Runtime, Session
from cfgdecode.runtimes.transformers.backend import TorchBackend
from cfgdecode.runtimes.transformers.fingerprints import Fingerprint, fingerprint, structure_of
from cfgdecode.runtimes.transformers.model import Model, autocast_of_this_thread
from cfgdecode.runtimes.transformers.paged import PagedSession
from cfgdecode.runtimes.transformers.sessions import RecurrentSession
from cfgdecode.vocabulary import Vocabulary, for_logits


class TransformersRuntime(Runtime):
    name = "transformers"

    def __init__(self, model: Any, tokenizer: Any) -> None:
        processor = tokenizer if isinstance(tokenizer, transformers.ProcessorMixin) else None
        self.model, self.tokenizer = model, getattr(processor, "tokenizer", tokenizer)
        advice = "use Generator(model, AutoProcessor.from_pretrained(name))"
        self.formatter = TokenizerFormatter(self.tokenizer, processor, advice)
        self._model = Model(model)
        self._lock = threading.Lock()
        # The session, with the autocast and the model's fingerprint when it was made.
        self._session: tuple[tuple[object, Fingerprint], Session[Any]] | None = None

    def vocabulary(self) -> Vocabulary:
        """The model's stop tokens and the tokenizer's both count, since a chat turn may end at either."""
        of_model = [
            each for each in one_or_many(self.model.generation_config.eos_token_id) if each is not None and each >= 0
        ]
        has_own_end = getattr(self.tokenizer, "eos_token_id", None) is not None
        own = Vocabulary.from_transformers(self.tokenizer, eos_token_ids=None if has_own_end else of_model or None)
        stop_ids = [*(each for each in of_model if each < len(own)), *own.eos_token_ids]
        vocabulary = Vocabulary.from_transformers(self.tokenizer, eos_token_ids=stop_ids)
        head = self.model.get_output_embeddings()
        width = getattr(head, "out_features", None) or getattr(self._model.config, "vocab_size", len(vocabulary))
        return for_logits(vocabulary, width) if width < len(vocabulary) else vocabulary

    def context_length(self) -> int | None:
        return self._model.context_length()

    def can_pass_context(self) -> bool:
        return self._model.has_rotary_positions()

    def session(self) -> Session[Any]:
        return self._session_under(autocast_of_this_thread(self._model.device))

    def _session_under(self, autocast: tuple[str, torch.dtype] | None) -> Session[Any]:
        """A model that has changed gets a new session. The old one lasts while a stream still reads from it."""
        with self._lock:
            now = autocast, fingerprint(self._model.module)
            # In training mode, dropout makes each pass differ.
            if self._session is None or self._session[0] != now or self._model.module.training:
                kind = PagedSession if self._model.has_only_attention else RecurrentSession
                self._session = now, kind(self._model, autocast)
            return self._session[1]

    def drop_stale_cache(self) -> None:
        with self._lock:
            if self._session is not None and self._session[0][1].structure != structure_of(self._model.module):
                self._session = None

    def clear_cache(self) -> None:
        with self._lock:
            old, self._session = self._session, None
        if old is not None:
            old[1].clear()

    def backend(self, keywords: Mapping[str, Any], seed: int | None, *, explains: bool) -> Backend:
        return TorchBackend(self, self._model, self._session_under, keywords, seed, explains=explains)


create = TransformersRuntime
