"""From a prompt to token ids."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from cfgdecode.errors import ArgumentError, ArgumentTypeError

Prompt = str | Sequence[Mapping[str, Any]]
ChatTemplate = bool | Mapping[str, Any]


def check_chat_template(tokenizer: Any, chat_template: ChatTemplate) -> None:
    if not isinstance(chat_template, bool | Mapping):
        raise ArgumentTypeError(
            f"chat_template must be True, False or a dict of variables; got {type(chat_template).__name__}. "
            "To use another template, set tokenizer.chat_template"
        )
    if chat_template and chat_template is not True and not _has_template(tokenizer):
        raise ArgumentError("chat_template has variables, but the tokenizer has no chat template")


def encode_prompt(tokenizer: Any, prompt: Prompt, chat_template: ChatTemplate, tools: Sequence[Any]) -> list[int]:
    check_chat_template(tokenizer, chat_template)
    has_template = _has_template(tokenizer)
    uses_template = has_template and chat_template is not False
    if isinstance(prompt, str):
        _check_encodable(prompt)
        if not uses_template:
            return _never_empty(tokenizer, tokenizer.encode(prompt))
        prompt = [{"role": "user", "content": prompt}]
    if not is_chat(prompt):
        raise ArgumentTypeError(
            'a prompt is a str or a list of messages such as {"role": "user", "content": "Hi"}; '
            f"got {type(prompt).__name__}. For several prompts, use Generator.batch"
        )
    if not uses_template:
        reason = "chat_template is False" if has_template else "the tokenizer has no chat template"
        raise ArgumentError(f"the prompt is a list of messages, but {reason}: pass a str")
    is_begun = prompt[-1]["role"] == "assistant"
    settings: dict[str, Any] = {"continue_final_message" if is_begun else "add_generation_prompt": True}
    if tools:
        settings["tools"] = list(tools)
    if isinstance(chat_template, Mapping):
        settings |= chat_template
    try:
        ids = tokenizer.apply_chat_template(list(prompt), tokenize=True, return_dict=False, **settings)
    except Exception as error:  # A template is a program, and may raise anything.
        raise ArgumentError(f"the chat template cannot format these messages: {error}") from error
    return _never_empty(tokenizer, list(ids))


def prefill(prompt: Prompt) -> str:
    """The start of the reply, if the last message has one."""
    if isinstance(prompt, str) or prompt[-1]["role"] != "assistant":
        return ""
    content = prompt[-1].get("content")
    if isinstance(content, list):
        return "".join(str(part.get("text", "")) for part in content if isinstance(part, Mapping))
    return content if isinstance(content, str) else ""


def is_chat(prompt: object) -> bool:
    return (
        isinstance(prompt, list | tuple)
        and len(prompt) > 0
        and all(isinstance(message, Mapping) and "role" in message for message in prompt)
    )


def _has_template(tokenizer: Any) -> bool:
    # Mistral's own tokenizers format chats in code, with no template.
    return bool(getattr(tokenizer, "chat_template", None)) or type(tokenizer).__name__ == "MistralCommonBackend"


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
