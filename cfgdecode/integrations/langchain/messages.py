"""From LangChain's messages to a chat in OpenAI's form."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ChatMessage,
    FunctionMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
)

from cfgdecode.errors import ArgumentError

_ROLES = {HumanMessage: "user", SystemMessage: "system", ToolMessage: "tool", FunctionMessage: "function"}
# A message has its calls under `tool_calls` too, and redacted thinking is for the vendor that wrote it.
_BLOCKS_TO_SKIP = "tool_call", "tool_call_chunk", "invalid_tool_call", "tool_use", "function_call", "redacted_thinking"


def chat_of(messages: Iterable[BaseMessage]) -> list[dict[str, Any]]:
    return [_assistant_message(each) if isinstance(each, AIMessage) else _other_message(each) for each in messages]


def _other_message(message: BaseMessage) -> dict[str, Any]:
    role = next((role for kind, role in _ROLES.items() if isinstance(message, kind)), None)
    if isinstance(message, ChatMessage):
        role = message.role
    if role is None:
        raise ArgumentError(f"a {type(message).__name__} cannot be given to the model")
    content = message.content if isinstance(message.content, str) else [_part(x, role) for x in message.content_blocks]
    optional = {"name": message.name, "tool_call_id": getattr(message, "tool_call_id", None)}
    return {"role": role, "content": content} | {key: value for key, value in optional.items() if value}


def _part(block: Mapping[str, Any], role: str) -> dict[str, Any]:
    match block:
        case {"type": "text" | "text-plain", "text": text}:
            return {"type": "text", "text": text}
        case {"type": "image", "url": url}:
            return {"type": "image_url", "image_url": {"url": url}}
        case {"type": "image", "base64": data, "mime_type": kind}:
            return {"type": "image_url", "image_url": {"url": f"data:{kind};base64,{data}"}}
        case {"type": "non_standard", "value": value} if role == "tool":  # A tool may return any list of dicts.
            return {"type": "text", "text": json.dumps(value, ensure_ascii=False, default=str)}
    raise _refusal(block.get("value", block))


def _assistant_message(message: AIMessage) -> dict[str, Any]:
    texts, thoughts = list[str](), list[str]()
    blocks: list[Any] = message.content_blocks
    for each in blocks:
        match block := each["value"] if each["type"] == "non_standard" else each:
            case {"type": "text"}:
                texts.append(block["text"])
            case {"type": "reasoning" | "thinking" as key}:
                thoughts.append(block.get(key) or "")
            case _ if block.get("type") not in _BLOCKS_TO_SKIP:
                raise _refusal(block)
    # A call with broken arguments is kept, since the result that follows it needs a call to answer.
    calls = [_call(each, each["args"]) for each in message.tool_calls]
    calls += [_call(each, {}) for each in message.invalid_tool_calls]
    optional = {"name": message.name, "reasoning_content": "".join(thoughts), "tool_calls": calls}
    return {"role": "assistant", "content": "".join(texts)} | {key: value for key, value in optional.items() if value}


def _call(call: Mapping[str, Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {"id": call["id"], "type": "function", "function": {"name": call["name"] or "", "arguments": arguments}}


def _refusal(block: Mapping[str, Any]) -> ArgumentError:
    return ArgumentError(
        f"a content block of the type {block.get('type')!r:.40} cannot be given to the model: "
        "it takes text, and images by their URL or their data"
    )
