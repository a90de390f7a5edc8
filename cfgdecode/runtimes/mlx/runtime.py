"""A model of mlx-lm as a runtime."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import Any

import mlx.core as mx
import numpy as np
from mlx.utils import tree_flatten

from cfgdecode.chat.tokenizers import TokenizerFormatter
from cfgdecode.runtimes.base import Backend, Runtime, Session
from cfgdecode.runtimes.mlx.session import MlxSession
from cfgdecode.vocabulary import Vocabulary, for_logits, of_mlx_tokenizer

_SAMPLES = 32  # The values that a fingerprint takes from each array of weights.


class MlxRuntime(Runtime):
    name = "mlx"

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.model, self.tokenizer = model, tokenizer
        self.formatter = TokenizerFormatter(tokenizer, None, "use the transformers runtime for those")
        self._lock = threading.Lock()
        # The session, with the model's fingerprint when it was made.
        self._session: tuple[list[object], MlxSession] | None = None
        mx.eval(model.state)  # An array that is still lazy can be computed only by the thread that made it.
        # As mlx-lm's own loops do on Metal. Without it, a large model is paged out between passes.
        if size := mx.device_info().get("max_recommended_working_set_size"):
            mx.set_wired_limit(size)

    def vocabulary(self) -> Vocabulary:
        vocabulary, width = of_mlx_tokenizer(self.tokenizer), self._setting("vocab_size")
        return for_logits(vocabulary, width) if width and width < len(vocabulary) else vocabulary

    def context_length(self) -> int | None:
        positions, scaling = self._setting("max_position_embeddings"), self._setting("rope_scaling") or {}
        if positions and scaling.get("rope_type", scaling.get("type")) in ("linear", "yarn"):
            return max(positions, int(scaling["factor"] * scaling.get("original_max_position_embeddings", positions)))
        return positions or self._setting("n_positions")  # type: ignore[no-any-return]

    def can_pass_context(self) -> bool:
        return self._setting("rope_theta") is not None

    def _setting(self, name: str) -> Any:
        """A setting of the language model. A model that also takes images keeps those under `text_config`."""
        settings = getattr(self.model, "args", None)
        of_text = getattr(settings, "text_config", None)
        return of_text.get(name) if isinstance(of_text, Mapping) else getattr(of_text or settings, name, None)

    def session(self) -> Session[Any]:
        with self._lock:
            now = self._fingerprint()
            if self._session is None or self._session[0] != now:
                self._session = now, MlxSession(self.model)
            return self._session[1]

    def drop_stale_cache(self) -> None:
        with self._lock:
            if self._session is not None and self._session[0][:-1] != self._structure():
                self._session = None

    def backend(self, keywords: Mapping[str, Any], seed: int | None, *, explains: bool) -> Backend:
        mx.eval(self.model.state)  # This is the caller's thread, which may have changed the weights.
        return super().backend(keywords, seed, explains=explains)

    def clear_cache(self) -> None:
        with self._lock:
            old, self._session = self._session, None
        if old is not None:
            old[1].clear()
        mx.clear_cache()

    def _fingerprint(self) -> list[object]:
        """The model's structure, and a few values of each array, since an array may have been changed in place."""
        weights = [each for _, each in tree_flatten(self.model.parameters())]
        samples = [each.reshape(-1)[:: each.size // _SAMPLES | 1].astype(mx.float32) for each in weights]
        return [*self._structure(), np.array(mx.concatenate(samples)).tobytes()]

    def _structure(self) -> list[object]:
        """A value that changes when a weight is replaced, or a module's setting changes, such as an adapter's scale."""
        found: list[object] = []
        for module in self.model.modules():
            found += id(module), *[each for each in vars(module).values() if isinstance(each, int | float | str)]
        return [*found, *[id(each) for _, each in tree_flatten(self.model.parameters())]]


create = MlxRuntime
