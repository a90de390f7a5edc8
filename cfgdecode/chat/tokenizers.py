"""Prompts through a transformers tokenizer or multimodal processor. mlx-lm uses those too."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from cfgdecode.chat.messages import Chat
from cfgdecode.chat.prompts import has_media
from cfgdecode.decoding.sequences import Inputs

_MISTRAL = "MistralCommonBackend"  # Those tokenizers format chats in code, with no template.


class TokenizerFormatter:
    where_template_is = "tokenizer.chat_template"

    def __init__(self, tokenizer: Any, processor: Any, how_to_take_media: str) -> None:
        self._tokenizer, self._processor = tokenizer, processor if _has_template(processor) else None
        takes_media = self._processor is not None or type(tokenizer).__name__ == _MISTRAL
        self.how_to_take_media = None if takes_media else how_to_take_media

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
        return self._apply(chat, {**settings, "tokenize": False})

    def encode_chat(self, chat: Chat, settings: Mapping[str, Any]) -> Inputs:
        if self._processor is None or not has_media(chat):
            ids = self._apply(chat, {**settings, "tokenize": True, "return_dict": False})
            return Inputs(list(ids[0] if ids and isinstance(ids[0], list) else ids))
        media = dict(self._apply(chat, {**settings, "tokenize": True, "return_dict": True, "return_tensors": "pt"}))
        media.pop("attention_mask", None)
        return Inputs(media.pop("input_ids")[0].tolist(), media=media)

    def _apply(self, chat: Chat, settings: Mapping[str, Any]) -> Any:
        if self._processor is None:
            return self._tokenizer.apply_chat_template(list(chat), **settings)
        return self._processor.apply_chat_template(list(map(_in_parts, chat)), **settings)


def _has_template(tokenizer: Any) -> bool:
    """The wrapper of mlx-lm has an attribute of its own, since it formats some models' chats in code."""
    has_own = getattr(tokenizer, "chat_template", None) or getattr(tokenizer, "has_chat_template", None)
    return bool(has_own) or type(tokenizer).__name__ == _MISTRAL


def _in_parts(message: Mapping[str, Any]) -> Mapping[str, Any]:
    """Many processors' templates read only a list of parts, and write nothing for a str."""
    content = message.get("content")
    return {**message, "content": [{"type": "text", "text": content}]} if isinstance(content, str) else message
