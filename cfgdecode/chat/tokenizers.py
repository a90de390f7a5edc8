"""Prompts through a transformers tokenizer or multimodal processor. mlx-lm uses those too."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

from cfgdecode.chat.messages import Chat, continued, has_media
from cfgdecode.decoding.sequences import Inputs
from cfgdecode.vocabulary import Vocabulary, tokens_of

_MISTRAL = "MistralCommonBackend"  # Those tokenizers format chats in code, with no template.


class TokenizerFormatter:
    where_template_is = "tokenizer.chat_template"

    def __init__(self, tokenizer: Any, processor: Any, how_to_take_media: str) -> None:
        self._tokenizer, self._processor = tokenizer, processor if _has_template(processor) else None
        takes_media = self._processor is not None or type(tokenizer).__name__ == _MISTRAL
        self.how_to_take_media = None if takes_media else how_to_take_media
        self._identity = object()

    @property
    def template_key(self) -> Hashable:
        owner = self._processor or self._tokenizer
        source = getattr(owner, "chat_template", None)
        # mlx-lm's wrapper, like Mistral's tokenizers, may format chats in code.
        if not isinstance(source, str) or hasattr(owner, "has_chat_template"):
            return self._identity, str(source)
        return type(owner).__qualname__, source, self._tokenizer.bos_token, self._tokenizer.eos_token

    @property
    def has_template(self) -> bool:
        return self._processor is not None or _has_template(self._tokenizer)

    @property
    def first_token(self) -> int | None:
        token: int | None = self._tokenizer.bos_token_id
        return token

    def encode_text(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text))

    def render(self, chat: Chat, settings: Mapping[str, Any]) -> Any:
        if type(self._tokenizer).__name__ == _MISTRAL:
            # This tokenizer's own rendering as text comes with a warning, and may have "▁" for spaces.
            ids = self._apply(chat, {**settings, "tokenize": True, "return_dict": False})
            spelling = tokens_of(Vocabulary.from_transformers(self._tokenizer)).names.spelling
            return b"".join(map(spelling, ids)).decode(errors="replace")
        try:
            return self._apply(chat, {**settings, "tokenize": False})
        except ValueError:
            if not self._can_continue_as_text(settings):
                raise
        finished = {**settings, "continue_final_message": False, "tokenize": False}
        return continued(lambda messages: self._apply(messages, finished), chat)

    def encode_chat(self, chat: Chat, settings: Mapping[str, Any]) -> Inputs:
        if self._processor is None or not has_media(chat):
            try:
                ids = self._apply(chat, {**settings, "tokenize": True, "return_dict": False})
            except ValueError:
                if not self._can_continue_as_text(settings):
                    raise
                ids = self._tokenizer.encode(self.render(chat, settings), add_special_tokens=False)
            return Inputs(list(ids[0] if ids and isinstance(ids[0], list) else ids))
        media = dict(self._apply(chat, {**settings, "tokenize": True, "return_dict": True, "return_tensors": "pt"}))
        media.pop("attention_mask", None)
        return Inputs(media.pop("input_ids")[0].tolist(), media=media)

    def _can_continue_as_text(self, settings: Mapping[str, Any]) -> bool:
        """transformers refuses to continue a message that the template lays out anew, as many do with its thinking.

        The rendered text will do instead, unless the tokenizer must tell the template's special tokens from the chat's.
        """
        sanitizes = settings.get("sanitize_control_tokens", getattr(self._tokenizer, "sanitize_control_tokens", False))
        is_text_enough = not sanitizes and type(self._tokenizer).__name__ != _MISTRAL
        return is_text_enough and bool(settings.get("continue_final_message"))

    def _apply(self, chat: Chat, settings: Mapping[str, Any]) -> Any:
        return (self._processor or self._tokenizer).apply_chat_template(list(chat), **settings)


def _has_template(tokenizer: Any) -> bool:
    """mlx-lm's wrapper has an attribute of its own for this, since it formats some models' chats in code."""
    has_own = getattr(tokenizer, "chat_template", None) or getattr(tokenizer, "has_chat_template", None)
    return bool(has_own) or type(tokenizer).__name__ == _MISTRAL
