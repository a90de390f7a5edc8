"""From a message to the value that `with_structured_output` gives."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator, Iterator
from typing import Any

import pydantic
from langchain_core.exceptions import OutputParserException
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.output_parsers import BaseTransformOutputParser
from langchain_core.outputs import ChatGeneration, Generation
from langchain_core.utils.pydantic import is_basemodel_subclass

from cfgdecode.decoding.partial import partial_value
from cfgdecode.integrations.langchain.schemas import is_read_by_pydantic


class AnswerParser(BaseTransformOutputParser[Any]):
    """Reads JSON from a message's text, or else from its tool call, as an instance of `kind` if there is one.

    A stream gives the JSON value so far, but an instance only once it is whole. LangChain's own parsers would give
    instances with half of a string, and would end a stream without an error where a validator fails.
    """

    kind: type | None = None

    def parse(self, text: str) -> Any:
        try:
            if self.kind is None:
                return json.loads(text)
            if is_read_by_pydantic(self.kind):
                return pydantic.TypeAdapter(self.kind).validate_json(text)
            return self.kind.parse_raw(text)  # type: ignore[attr-defined]  # It is a model of Pydantic 1.
        except ValueError as error:
            raise OutputParserException(f"the answer is rejected: {error}", llm_output=text) from error

    def parse_result(self, result: list[Generation], *, partial: bool = False) -> Any:
        first = result[0]
        return self.parse(_json_in(first.message) if isinstance(first, ChatGeneration) else first.text)

    def _transform(self, input: Iterator[str | BaseMessage]) -> Iterator[Any]:
        values = _Values(self)
        for chunk in input:
            yield from values.after(chunk)
        yield from values.at_end()

    async def _atransform(self, input: AsyncIterator[str | BaseMessage]) -> AsyncIterator[Any]:
        values = _Values(self)
        async for chunk in input:
            for value in values.after(chunk):
                yield value
        for value in values.at_end():
            yield value


def parser_for(schema: Any) -> AnswerParser:
    gives_instance = isinstance(schema, type) and (is_read_by_pydantic(schema) or is_basemodel_subclass(schema))
    return AnswerParser(kind=schema if gives_instance else None)


class _Values:
    """The values of one stream. No value is given twice in a row."""

    def __init__(self, parser: AnswerParser) -> None:
        self._parser, self._json = parser, ""
        self._last: list[Any] = []

    def after(self, chunk: str | BaseMessage) -> list[Any]:
        self._json += chunk if isinstance(chunk, str) else _json_in(chunk)
        value = None if self._parser.kind else partial_value(self._json)
        return [] if value is None else self._if_new(value)

    def at_end(self) -> list[Any]:
        return self._if_new(self._parser.parse(self._json))

    def _if_new(self, value: Any) -> list[Any]:
        before, self._last = self._last, [value]
        return [] if before == self._last else self._last


def _json_in(message: BaseMessage) -> str:
    if isinstance(message, AIMessageChunk) and message.tool_call_chunks:
        return message.tool_call_chunks[0]["args"] or ""
    if isinstance(message, AIMessage) and message.tool_calls:
        return json.dumps(message.tool_calls[0]["args"])
    return str(message.text)
