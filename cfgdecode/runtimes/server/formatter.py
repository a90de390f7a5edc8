"""A server's chat template, which only the server can run: its /tokenize renders a chat, and /detokenize shows it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from cfgdecode.chat.messages import Chat, as_text, has_media, texts_of
from cfgdecode.decoding.sequences import Inputs
from cfgdecode.errors import ArgumentError, ArgumentTypeError, ServerError
from cfgdecode.runtimes.server.connection import NO_SUCH_ROUTE, Connection

_OWN_FIELDS = "add_generation_prompt", "continue_final_message", "tools"
_LAST_TOKENS = 32  # Enough for the marker that opens thinking.


class ServerFormatter:
    """Renders chats through the server. Behind a gateway that passes on only OpenAI's API, the template cannot be seen.

    It is then assumed to write each role and text, and to know no tools. The chat is sent as messages.
    """

    where_template_is = "the server's --chat-template"
    how_to_take_media: str | None = None
    has_template = True
    first_token = None

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._can_tokenize: bool | None = None
        self._can_continue: bool | None = None
        # Probes of the template, and the ends of prompts, come again and again.
        self._rendered = lru_cache(maxsize=512)(self._render)
        self._ids_of = lru_cache(maxsize=512)(self._tokenize_text)
        self._text_of = lru_cache(maxsize=512)(self._detokenize)

    def can_tokenize(self) -> bool:
        if self._can_tokenize is None:
            try:
                self._can_tokenize = "Hello." in self._detokenize(tuple(self._tokenize_text("Hello.")))
            except ServerError as error:
                if error.status not in (*NO_SUCH_ROUTE, 200, 400, 422):  # A site may have a page for any path.
                    raise
                self._can_tokenize = False
        return self._can_tokenize

    def can_continue(self) -> bool:
        """Whether the server continues a last message.

        A gateway may drop the fields that ask for that, and a whole new reply would then be taken for the rest of one.

        A continued message lacks the end of its turn, so the prompt's length shows whether those fields are heeded.
        """
        if self._can_continue is None and not self.can_tokenize():
            chat = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Good"}]
            body = {"model": self._connection.model().name, "messages": chat, "max_tokens": 1, "temperature": 0}
            bodies = body, body | without_new_turn(self._connection, is_continued=True)
            usages = [self._connection.post("/chat/completions", each).get("usage") for each in bodies]
            ended, continued = [each.get("prompt_tokens") if isinstance(each, dict) else None for each in usages]
            self._can_continue = bool(ended and continued and ended != continued)
        return self._can_continue is not False

    def render(self, chat: Chat, settings: Mapping[str, Any]) -> Any:
        if not self.can_tokenize():
            return "".join([f"{each['role']}: {''.join(texts_of(each))}\n" for each in chat]) + _turn_after(settings)
        return self._rendered(json.dumps(self._request_fields(chat, settings)))

    def encode_text(self, text: str) -> list[int]:
        if not self.can_tokenize():
            raise ArgumentError("this server has no /tokenize, so it takes only chats: leave out chat_template=False")
        return self._tokenize({"prompt": text})

    def encode_chat(self, chat: Chat, settings: Mapping[str, Any]) -> Inputs:
        fields = self._request_fields(chat, settings)
        if self.can_tokenize() and not has_media(chat):
            return Inputs(self._tokenize(fields))
        if not self.can_tokenize():
            fields.pop("tools", None)  # They are described in the chat.
        elif "tools" in fields:
            if self._connection.model().kind != "vllm":
                raise ArgumentError("this server cannot be given tools together with an image, a video or a sound")
            fields["tool_choice"] = "none"  # The template is still given them, and no parser takes the calls away.
        return Inputs([], chat_fields=fields)

    def end_of(self, ids: list[int]) -> str:
        return self._text_of(tuple(ids[-_LAST_TOKENS:]))

    def with_text(self, ids: list[int], text: str) -> list[int]:
        """`ids` followed by `text`.

        The last tokens are tokenized again with it, since tokens can merge at the joint.
        """
        end = self.end_of(ids)
        before, after = self._ids_of(end), self._ids_of(end + text)
        shared = next((x for x, pair in enumerate(zip(before, after, strict=False)) if pair[0] != pair[1]), len(before))
        return [*ids[: len(ids) - len(before) + shared], *after[shared:]]

    def _request_fields(self, chat: Chat, settings: Mapping[str, Any]) -> dict[str, Any]:
        fields: dict[str, Any] = {"messages": list(map(_in_openai_form, chat))}
        if settings.get("tools"):
            fields["tools"] = settings["tools"]
        if variables := {name: value for name, value in settings.items() if name not in _OWN_FIELDS}:
            try:
                json.dumps(variables)
            except (TypeError, ValueError) as error:
                raise ArgumentTypeError(f"a server takes a template's variables only as JSON: {error}") from None
            fields["chat_template_kwargs"] = variables
        if not settings.get("add_generation_prompt"):
            fields |= without_new_turn(self._connection, is_continued=bool(settings.get("continue_final_message")))
        return fields

    def _render(self, fields: str) -> str | None:
        try:
            return self._detokenize(tuple(self._tokenize(json.loads(fields))))
        except ServerError as error:
            if not _has_template_raised(error):
                raise
            return None

    def _tokenize_text(self, text: str) -> list[int]:
        return self._tokenize({"prompt": text, "add_special_tokens": False})

    def _tokenize(self, fields: Mapping[str, Any]) -> list[int]:
        if not isinstance(ids := self._post("tokenize", fields).get("tokens"), list):
            raise self._connection.error("gave no tokens for a prompt", 422)
        return ids

    def _detokenize(self, ids: tuple[int, ...]) -> str:
        is_vllm = self._connection.model().kind == "vllm"
        reply = self._post("detokenize", {"tokens": ids} | ({} if is_vllm else {"skip_special_tokens": False}))
        return str(reply.get("prompt") or reply.get("text") or "")

    def _post(self, route: str, fields: Mapping[str, Any]) -> dict[str, Any]:
        connection = self._connection
        return connection.post(f"{connection.root}/{route}", {"model": connection.model().name, **fields})


def without_new_turn(connection: Connection, *, is_continued: bool) -> dict[str, bool]:
    """The fields for a chat that ends with the assistant.

    To continue that message, the two servers want different ones.
    """
    if not is_continued:
        return {"add_generation_prompt": False}
    is_sglang = connection.model().kind == "sglang"
    return {"continue_final_message": True} | ({} if is_sglang else {"add_generation_prompt": False})


def _has_template_raised(error: ServerError) -> bool:
    """Whether the template refused a chat. The answer is cached, so the only 500 that counts is SGLang's for that."""
    return error.status in (400, 422) or (error.status == 500 and "error during tokenization" in str(error))


def _turn_after(settings: Mapping[str, Any]) -> str:
    return "assistant: " if settings.get("add_generation_prompt") else ""


def _in_openai_form(message: Mapping[str, Any]) -> dict[str, Any]:
    """A message as OpenAI's API has it, in which arguments and results are text, and an image is a URL."""
    content, sent = message.get("content"), dict(message)
    if isinstance(content, list) and all(isinstance(each, Mapping) and "type" in each for each in content):
        sent["content"] = list(map(_part, content))
    elif not isinstance(content, str | None):
        sent["content"] = as_text(content)
    if calls := message.get("tool_calls"):
        functions = [{**each["function"], "arguments": as_text(each["function"]["arguments"])} for each in calls]
        sent["tool_calls"] = [{**call, "function": each} for call, each in zip(calls, functions, strict=True)]
    return sent


def _part(part: Mapping[str, Any]) -> Mapping[str, Any]:
    kind = part["type"]
    if kind not in ("image", "video", "audio"):
        return part
    if not isinstance(url := part.get("url") or part.get(kind), str) or ":" not in url[:8]:
        raise ArgumentError(f'a server takes an {kind} only by its address: {{"type": "{kind}", "url": "data:..."}}')
    return {"type": f"{kind}_url", f"{kind}_url": {"url": url}}
