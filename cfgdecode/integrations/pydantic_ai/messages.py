"""From pydantic-ai's messages to a chat in OpenAI's form."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pydantic_ai.exceptions import UserError
from pydantic_ai.messages import (
    BinaryContent,
    CachePoint,
    ImageUrl,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    SystemPromptPart,
    TextContent,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserContent,
    UserPromptPart,
)


def chat_of(messages: Iterable[ModelMessage], instructions: Iterable[str]) -> list[dict[str, Any]]:
    """The chat for some messages. The instructions follow the system prompts, in one message."""
    chat = [
        each
        for message in messages
        for each in (_request(message) if isinstance(message, ModelRequest) else _response(message))
    ]
    count = next((index for index, each in enumerate(chat) if each["role"] != "system"), len(chat))
    system = "\n\n".join(filter(None, [*[each["content"] for each in chat[:count]], *instructions]))
    return [{"role": "system", "content": system}, *chat[count:]] if system else chat[count:]


def _request(request: ModelRequest) -> Iterator[dict[str, Any]]:
    files: list[UserContent] = []  # The files that tools returned. Templates take files only from the user.
    for part in request.parts:
        if isinstance(part, SystemPromptPart):
            yield {"role": "system", "content": part.content}
        elif isinstance(part, UserPromptPart):
            yield _user_message(part.content)
        elif isinstance(part, ToolReturnPart):
            text, returned = part.model_response_str_and_user_content()
            files += returned
            yield {"role": "tool", "tool_call_id": part.tool_call_id, "name": part.tool_name, "content": text}
        else:
            raise _refusal(part)
    if files:
        yield _user_message(files)


def _user_message(content: str | Sequence[UserContent]) -> dict[str, Any]:
    if isinstance(content, str):
        return {"role": "user", "content": content}
    return {"role": "user", "content": [_part(each) for each in content if not isinstance(each, CachePoint)]}


def _part(content: UserContent) -> dict[str, Any]:
    if isinstance(content, str | TextContent):
        return {"type": "text", "text": content if isinstance(content, str) else content.content}
    if isinstance(content, BinaryContent) and content.is_image:
        return {"type": "image_url", "image_url": {"url": content.data_uri}}
    if isinstance(content, ImageUrl):  # transformers would fetch any address, or read a file, with no check.
        raise UserError("an ImageUrl is not fetched: pass the image's bytes as BinaryContent")
    raise _refusal(content)


def _response(response: ModelResponse) -> Iterator[dict[str, Any]]:
    texts, thoughts, calls = [], [], []
    for part in response.parts:
        if isinstance(part, TextPart):
            texts.append(part.content)
        elif isinstance(part, ThinkingPart):
            thoughts.append(part.content)
        elif isinstance(part, ToolCallPart):
            function = {"name": part.tool_name, "arguments": part.args_as_dict()}
            calls.append({"id": part.tool_call_id, "type": "function", "function": function})
        else:
            raise _refusal(part)
    optional = {"reasoning_content": "\n\n".join(filter(None, thoughts)), "tool_calls": calls}
    if response.parts:
        yield {"role": "assistant", "content": "\n\n".join(texts)} | {x: y for x, y in optional.items() if y}


def _refusal(part: object) -> UserError:
    kind = f" of {part.media_type}" if isinstance(part, BinaryContent) else ""
    return UserError(f"{type(part).__name__}{kind} cannot be given to the model: it takes text, images and tool calls")
