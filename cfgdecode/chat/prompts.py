"""From a prompt to a model's inputs, through the chat template."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Protocol, TypeVar

from cfgdecode.chat.messages import THINKING_IS_OPEN, Chat, has_media, texts_of
from cfgdecode.chat.normalization import is_chat, normalized
from cfgdecode.decoding.sequences import Inputs
from cfgdecode.errors import ArgumentError, ArgumentTypeError, CfgdecodeError, ServerError

T = TypeVar("T")

_MOST_TEMPLATES = 32
_MOST_FINDINGS = 512  # The most remembered answers for each template.


class MessageModel(Protocol):
    """A message as a Pydantic model, such as those of the openai package."""

    def model_dump(self) -> dict[str, Any]: ...


Prompt = str | Sequence[Mapping[str, Any] | MessageModel]
ChatTemplate = bool | Mapping[str, Any]


class Formatter(Protocol):
    """A runtime's tokenizer and chat template. `settings` are as for transformers' `apply_chat_template`.

    If its template can be replaced, it also has a `template_key`, which is equal wherever chats are rendered alike.
    """

    where_template_is: str  # For errors: what a user sets to have a template, or another one.
    how_to_take_media: str | None  # For errors. It is None if images and the like are taken.

    @property
    def has_template(self) -> bool: ...
    @property
    def first_token(self) -> int | None: ...
    def encode_text(self, text: str) -> list[int]: ...
    def render(self, chat: Chat, settings: Mapping[str, Any]) -> Any: ...
    def encode_chat(self, chat: Chat, settings: Mapping[str, Any]) -> Inputs: ...


class Prompter:
    def __init__(self, formatter: Formatter, chat_template: ChatTemplate) -> None:
        if not isinstance(chat_template, bool | Mapping):
            raise ArgumentTypeError(
                f"chat_template must be True, False or a dict of variables; got {type(chat_template).__name__}. "
                f"To use another template, set {formatter.where_template_is}"
            )
        self._formatter, self._has_template = formatter, formatter.has_template
        if chat_template and chat_template is not True and not self._has_template:
            raise ArgumentError("chat_template has variables, but the model has no chat template")
        self._uses_template = self._has_template and chat_template is not False
        self._variables = chat_template if isinstance(chat_template, Mapping) else {}
        self.overrides_tools = "tools" in self._variables

    def checked(self, prompt: Prompt) -> str | Chat:
        """Checks a prompt. Returns a normalized chat, or else a str that no template is applied to."""
        if isinstance(prompt, str):
            _check_encodable(prompt)
            return [{"role": "user", "content": prompt}] if self._uses_template else prompt
        if not is_chat(prompt):
            raise ArgumentTypeError(
                'a prompt is a str or a list of messages such as {"role": "user", "content": "Hi"}; '
                f"got {type(prompt).__name__}. For several prompts, use Generator.batch"
            )
        if not self._has_template:
            raise ArgumentError(
                "the prompt is a list of messages, but the model has no chat template: pass a str, "
                f"or set {self._formatter.where_template_is}"
            )
        if not self._uses_template:
            raise ArgumentError("the prompt is a list of messages, but chat_template is False: pass a str")
        chat = normalized(prompt)
        if self._formatter.how_to_take_media and has_media(chat):
            raise ArgumentError(
                "the prompt has an image, a video or a sound, which a tokenizer would drop: "
                + self._formatter.how_to_take_media
            )
        return chat

    def encode(self, prompt: str | Chat, tools: Sequence[Any] = ()) -> Inputs:
        """The inputs for a prompt that `checked` has returned."""
        if isinstance(prompt, str):
            inputs = Inputs(self._formatter.encode_text(prompt))
        else:
            inputs = self._encode_chat(prompt, tools)
        if inputs.ids or inputs.chat_fields:
            return inputs
        if self._formatter.first_token is None:
            raise ArgumentError("the prompt is empty, and the tokenizer has no token to begin with")
        return Inputs([self._formatter.first_token])

    def render(self, chat: Chat, given: Sequence[Any], **variables: Any) -> Any:
        """The rendered text, or None if the template refuses the chat. It loads no image."""
        try:
            return self._formatter.render(chat, {**self._settings(chat, given), **variables})
        except ServerError:  # A server's failure says nothing about the template.
            raise
        except Exception:
            return None

    def remembered(self, question: Hashable, find: Callable[[], T]) -> T:
        """The result of `find`, which is called only once for each question, template and set of variables."""
        key: Any = getattr(self._formatter, "template_key", self._formatter)
        findings = _findings(key, repr(self._variables))
        try:
            found: T = findings[question]
        except KeyError:
            if len(findings) >= _MOST_FINDINGS:
                findings.clear()
            found = findings[question] = find()
        return found

    def _encode_chat(self, chat: Chat, tools: Sequence[Any]) -> Inputs:
        try:
            return self._formatter.encode_chat(chat, self._settings(chat, tools))
        except CfgdecodeError:
            raise
        except Exception as error:  # A template is a program, and may raise anything.
            if self.render(chat, tools) is None:
                raise ArgumentError(f"the chat template raised {type(error).__name__}: {error}") from error
            raise ArgumentError(f"the messages cannot be encoded: {error}") from error

    def _settings(self, chat: Chat, tools: Sequence[Any]) -> dict[str, Any]:
        is_begun = chat[-1]["role"] == "assistant"
        settings: dict[str, Any] = {"continue_final_message" if is_begun else "add_generation_prompt": True}
        if chat[-1].get(THINKING_IS_OPEN):
            settings = {"continue_final_message": "reasoning_content"}
        return {**settings, **({"tools": list(tools)} if tools else {}), **self._variables}


@lru_cache(maxsize=_MOST_TEMPLATES)
def _findings(template_key: Hashable, variables: str) -> dict[Hashable, Any]:
    return {}


def prefill(prompt: str | Chat) -> str:
    """The start of the reply, if the last message has one."""
    return "" if isinstance(prompt, str) or prompt[-1]["role"] != "assistant" else "".join(texts_of(prompt[-1]))


def _check_encodable(prompt: str) -> None:
    try:
        prompt.encode()
    except UnicodeEncodeError as error:
        raise ArgumentError(f"the prompt is not valid Unicode: a lone surrogate at position {error.start}") from None
