"""From a prompt to a model's inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from transformers import BatchFeature, ProcessorMixin

from cfgdecode.errors import ArgumentError, ArgumentTypeError
from cfgdecode.generation.telling import Chat, texts_of

Prompt = str | Chat
ChatTemplate = bool | Mapping[str, Any]

_MISTRAL = "MistralCommonBackend"  # Those tokenizers format chats in code, with no template.
_MEDIA = "image", "image_url", "video", "audio"


class Inputs(NamedTuple):
    ids: list[int]
    others: Mapping[str, Any] = {}  # What a processor has made of images and the like, as a batch of one.


class Prompter:
    """`formatter` is a tokenizer or a multimodal processor."""

    def __init__(self, formatter: Any, chat_template: ChatTemplate) -> None:
        self._formatter, self._tokenizer = formatter, tokenizer_of(formatter)
        if not isinstance(chat_template, bool | Mapping):
            raise ArgumentTypeError(
                f"chat_template must be True, False or a dict of variables; got {type(chat_template).__name__}. "
                "To use another template, set tokenizer.chat_template"
            )
        if not _has_template(formatter):
            self._formatter = self._tokenizer
        self._has_template = _has_template(self._formatter)
        if chat_template and chat_template is not True and not self._has_template:
            raise ArgumentError("chat_template has variables, but the tokenizer has no chat template")
        self._uses_template = self._has_template and chat_template is not False
        self._variables = chat_template if isinstance(chat_template, Mapping) else {}
        self.overrides_tools = "tools" in self._variables

    def checked(self, prompt: Prompt) -> Prompt:
        """A chat, or else a str that no template is applied to."""
        if isinstance(prompt, str):
            _check_encodable(prompt)
            return [{"role": "user", "content": prompt}] if self._uses_template else prompt
        if not is_chat(prompt):
            raise ArgumentTypeError(
                'a prompt is a str or a list of messages such as {"role": "user", "content": "Hi"}; '
                f"got {type(prompt).__name__}. For several prompts, use Generator.batch"
            )
        if not self._uses_template:
            reason = "chat_template is False" if self._has_template else "the tokenizer has no chat template"
            raise ArgumentError(f"the prompt is a list of messages, but {reason}: pass a str")
        if self._formatter is self._tokenizer and type(self._tokenizer).__name__ != _MISTRAL and _has_media(prompt):
            raise ArgumentError(
                "the prompt has an image, a video or a sound, which a tokenizer would drop: "
                "use Generator(model, AutoProcessor.from_pretrained(name))"
            )
        return prompt

    def encode(self, prompt: Prompt, tools: Sequence[Any] = ()) -> Inputs:
        """For a prompt that is checked."""
        if isinstance(prompt, str):
            return Inputs(_never_empty(self._tokenizer, self._tokenizer.encode(prompt)))
        if not _has_media(prompt) or self._formatter is self._tokenizer:
            ids = self._apply(prompt, tools, {"tokenize": True, "return_dict": False})
            return Inputs(_never_empty(self._tokenizer, list(ids[0] if ids and isinstance(ids[0], list) else ids)))
        others = dict(self._apply(prompt, tools, {"tokenize": True, "return_dict": True, "return_tensors": "pt"}))
        others.pop("attention_mask", None)
        return Inputs(others.pop("input_ids")[0].tolist(), others)

    def render(self, chat: Chat, given: Sequence[Any], **variables: Any) -> Any:
        """The text, or None if the template refuses. It loads no image."""
        try:
            return self._apply(chat, given, {"tokenize": False, **variables})
        except ArgumentError:
            return None

    def _apply(self, chat: Chat, tools: Sequence[Any], forced: Mapping[str, Any]) -> Any:
        is_begun = chat[-1]["role"] == "assistant"
        settings: dict[str, Any] = {"continue_final_message" if is_begun else "add_generation_prompt": True}
        if tools:
            settings["tools"] = list(tools)
        messages = list(chat if self._formatter is self._tokenizer else map(_in_parts, chat))
        try:
            return self._formatter.apply_chat_template(messages, **{**settings, **self._variables, **forced})
        except Exception as error:  # A template is a program, and may raise anything.
            raise ArgumentError(f"the chat template cannot format these messages: {error}") from error


def tokenizer_of(formatter: Any) -> Any:
    return getattr(formatter, "tokenizer", formatter) if isinstance(formatter, ProcessorMixin) else formatter


def on_model(inputs: Mapping[str, Any], model: Any) -> dict[str, Any]:
    """On its device, and with pixels in its own type."""
    return dict(BatchFeature(dict(inputs)).to(model.device, dtype=model.dtype)) if inputs else {}


def prefill(prompt: Prompt) -> str:
    """The start of the reply, if the last message has one."""
    return "" if isinstance(prompt, str) or prompt[-1]["role"] != "assistant" else "".join(texts_of(prompt[-1]))


def _has_media(chat: Chat) -> bool:
    parts = [part for each in chat if isinstance(each.get("content"), list) for part in each["content"]]
    return any(isinstance(part, Mapping) and part.get("type") in _MEDIA for part in parts)


def _in_parts(message: Mapping[str, Any]) -> Mapping[str, Any]:
    """Many processors' templates read only a list of parts, and write nothing for a str."""
    content = message.get("content")
    return {**message, "content": [{"type": "text", "text": content}]} if isinstance(content, str) else message


def is_chat(prompt: object) -> bool:
    return (
        isinstance(prompt, list | tuple)
        and len(prompt) > 0
        and all(isinstance(message, Mapping) and "role" in message for message in prompt)
    )


def _has_template(tokenizer: Any) -> bool:
    return bool(getattr(tokenizer, "chat_template", None)) or type(tokenizer).__name__ == _MISTRAL


def _check_encodable(prompt: str) -> None:
    try:
        prompt.encode()
    except UnicodeEncodeError as error:
        raise ArgumentError(f"the prompt is not valid Unicode: a lone surrogate at position {error.start}") from None


def _never_empty(tokenizer: Any, ids: list[int]) -> list[int]:
    if ids:
        return ids
    if tokenizer.bos_token_id is None:
        raise ArgumentError("the prompt is empty, and the tokenizer has no token to begin with")
    return [tokenizer.bos_token_id]
