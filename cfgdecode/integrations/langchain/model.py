"""`ChatCfgdecode`, the chat model."""

from __future__ import annotations

import asyncio
import uuid
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import aclosing
from operator import itemgetter
from typing import Any, Literal
from weakref import WeakKeyDictionary

from langchain_core.callbacks import AsyncCallbackManagerForLLMRun, CallbackManagerForLLMRun
from langchain_core.language_models import BaseChatModel, LangSmithParams, LanguageModelInput, ModelProfile
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable, RunnableMap, RunnablePassthrough
from langchain_core.tools import BaseTool
from pydantic import AliasChoices, ConfigDict, Field, PrivateAttr
from typing_extensions import is_typeddict

from cfgdecode.errors import ArgumentError
from cfgdecode.generation.generator import Generator
from cfgdecode.grammar import Grammar
from cfgdecode.integrations.constraints import Constraint
from cfgdecode.integrations.langchain.chunks import chunk_of
from cfgdecode.integrations.langchain.messages import chat_of
from cfgdecode.integrations.langchain.parser import parser_for
from cfgdecode.integrations.langchain.schemas import answer_of, definition_of, name_in
from cfgdecode.integrations.langchain.tool_choice import choice_among
from cfgdecode.integrations.replies import Event, Reply
from cfgdecode.integrations.settings import UNKNOWN_MODEL, checked_generator, keywords_for, model_name_of

_SETTINGS = "max_tokens", "temperature", "top_p", "top_k", "seed", "stop", "reasoning"
# `stream` is for LangChain itself, and every schema is enforced whatever `strict` says.
_WITHOUT_EFFECT = "stream", "strict"
_ONE_CALL = {"parallel_tool_calls": False}
_unique_names: WeakKeyDictionary[Generator | Grammar, str] = WeakKeyDictionary()


class ChatCfgdecode(BaseChatModel):
    """A chat model whose tool calls and structured output are enforced while they are written.

    Each setting may also be given to `invoke`, `stream` or `bind`, where any other keyword goes to the generator.
    """

    model_config = ConfigDict(extra="forbid")  # By default LangChain would drop a setting that it does not know.

    generator: Generator = Field(exclude=True, repr=False)
    model_name: str | None = None  # In place of the model's own, for metadata and for LangChain's cache.
    max_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    seed: int | None = None
    stop: list[str] | str | None = Field(default=None, validation_alias=AliasChoices("stop", "stop_sequences"))
    reasoning: bool | int | None = None  # A number is a cap in characters, and None leaves it to the chat template.
    parallel_tool_calls: bool | None = None  # None allows several calls, unless `tool_choice` names a tool.
    ignore: Sequence[str] = ()  # Keywords of JSON Schema that are not to be enforced.
    model_kwargs: dict[str, Any] = Field(default_factory=dict)  # Other keywords of the generator.
    streaming: bool = False  # LangChain reads it, and has `invoke` stream to the callbacks if it is set.
    _own_name: str | None = PrivateAttr(None)

    def __init__(self, generator: Generator, **settings: Any) -> None:
        fields = {"generator": checked_generator(generator), **settings}
        super().__init__(**fields)

    def bind_tools(
        self,
        tools: Sequence[dict[str, Any] | type | Callable[..., Any] | BaseTool],
        *,
        tool_choice: str | bool | dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> Runnable[LanguageModelInput, AIMessage]:
        """Binds tools. With a `response_format`, the model either calls tools or gives that answer."""
        definitions = list(map(definition_of, tools))
        choice_among(definitions, tool_choice)  # A wrong name is refused now.
        return self.bind(tools=definitions, tool_choice=tool_choice, **kwargs)

    def with_structured_output(
        self,
        schema: dict[str, Any] | type | Grammar | None = None,
        *,
        method: Literal["json_schema", "json_mode", "function_calling"] = "json_schema",
        include_raw: bool = False,
        **kwargs: Any,
    ) -> Runnable[LanguageModelInput, Any]:
        """A model or a dataclass gives an instance, a TypedDict or a JSON Schema a dict, and a `Grammar` a str."""
        if method not in ("json_schema", "json_mode", "function_calling"):
            raise ArgumentError(f'method must be "json_schema", "json_mode" or "function_calling"; got {method!r:.40}')
        if schema is None and method != "json_mode":
            raise ArgumentError('there is no schema; for any JSON object, pass method="json_mode"')
        if "tools" in kwargs:
            raise ArgumentError("for tools and an answer, use bind_tools(tools, response_format=schema)")
        answer, is_grammar = (
            answer_of({"type": "json_object"} if schema is None else schema),
            isinstance(schema, Grammar),
        )
        if isinstance(schema, type | dict):  # LangChain's callbacks are shown the schema.
            # LangChain fails on a grammar in a TypedDict.
            shown = definition_of(schema) if is_typeddict(schema) else schema
            kwargs["ls_structured_output_format"] = {"kwargs": {"method": method}, "schema": shown}
        if method != "function_calling":
            model = self.bind(response_format=answer, **kwargs)
        elif is_grammar:
            raise ArgumentError('a Grammar describes a text and not a call, so leave out method="function_calling"')
        else:
            tool = definition_of(schema)
            model = self.bind(tools=[tool], tool_choice={"name": name_in(tool)}, **kwargs | _ONE_CALL)
        parser: Runnable[Any, Any] = StrOutputParser() if is_grammar else parser_for(schema)
        if not include_raw:
            return model | parser
        parsed = RunnablePassthrough.assign(parsed=itemgetter("raw") | parser, parsing_error=lambda _: None)
        failed = RunnablePassthrough.assign(parsed=lambda _: None)
        return RunnableMap(raw=model) | parsed.with_fallbacks([failed], exception_key="parsing_error")

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        events = self._reply(messages, stop, kwargs, is_streamed=False).events()
        return generate_from_stream(map(self._chunk, events))

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        reply = await asyncio.to_thread(self._reply, messages, stop, kwargs, is_streamed=False)
        return generate_from_stream(iter([self._chunk(each) async for each in reply.async_events()]))

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> Iterator[ChatGenerationChunk]:
        for event in self._reply(messages, stop, kwargs, is_streamed=True).events():
            yield self._chunk(event)

    async def _astream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> AsyncGenerator[ChatGenerationChunk]:
        reply = await asyncio.to_thread(self._reply, messages, stop, kwargs, is_streamed=True)
        async with aclosing(reply.async_events()) as events:
            async for event in events:
                yield self._chunk(event)

    def _reply(
        self, messages: list[BaseMessage], stop: list[str] | None, kwargs: dict[str, Any], *, is_streamed: bool
    ) -> Reply:
        given = {**self.model_kwargs, **kwargs, **({} if stop is None else {"stop": stop})}
        given = {name: value for name, value in given.items() if name not in _WITHOUT_EFFECT}
        if given.pop("model", self._name()) != self._name():
            raise ArgumentError("model cannot be changed for a call: make a ChatCfgdecode with another generator")
        settings = {name: given.pop(name, getattr(self, name)) for name in _SETTINGS}
        choice = choice_among(list(map(definition_of, given.pop("tools", None) or ())), given.pop("tool_choice", None))
        parallel = given.pop("parallel_tool_calls", self.parallel_tool_calls)
        constraint = Constraint(
            tools=choice.tools,
            requires_call=choice.requires_call,
            parallel=not choice.names_a_tool if parallel is None else parallel,
            answer=answer_of(given.pop("response_format", None)),
            reasoning=settings["reasoning"],
            ignore=given.pop("ignore", self.ignore),
        )
        keywords = keywords_for(given, **settings)
        return Reply(self.generator, chat_of(messages), constraint, keywords, is_streamed=is_streamed)

    def _name(self) -> str:
        self._own_name = self.model_name or self._own_name or model_name_of(self.generator)
        return self._own_name

    def _chunk(self, event: Event) -> ChatGenerationChunk:
        return chunk_of(event, self._name(), has_blocks=self.output_version == "v1")

    @property
    def _llm_type(self) -> str:
        return "cfgdecode"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        names = *_SETTINGS, "parallel_tool_calls", "ignore", "model_kwargs"
        return {"model_name": self._name(), **{name: getattr(self, name) for name in names}}

    def _get_ls_params(self, stop: list[str] | None = None, **kwargs: Any) -> LangSmithParams:
        own = [self.stop] if isinstance(self.stop, str) else self.stop
        return super()._get_ls_params(own if stop is None else stop, **{"model": self._name(), **kwargs})

    def _get_llm_string(self, stop: list[str] | None = None, **kwargs: Any) -> str:
        """The key in LangChain's cache.

        LangChain's own key has each argument's `repr`, which says too little of some.
        """
        answer = answer_of(kwargs.get("response_format", self.model_kwargs.get("response_format")))
        more = [
            self.stop,
            _unique_name(self.generator) if self._name() == UNKNOWN_MODEL else None,
            _unique_name(answer) if isinstance(answer, Grammar) else None,
            definition_of(answer) if isinstance(answer, type) else None,
        ]
        return super()._get_llm_string(stop, **kwargs) + repr(more)

    def _resolve_model_profile(self) -> ModelProfile:
        """With `structured_output`, an agent passes its answer as a `response_format`, and not as one more tool."""
        return {"structured_output": True, "tool_calling": True, "tool_choice": True}


def _unique_name(thing: Generator | Grammar) -> str:
    return _unique_names.setdefault(thing, uuid.uuid4().hex)
