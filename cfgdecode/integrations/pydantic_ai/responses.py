"""From the events of a reply to pydantic-ai's response, and from our errors to those that it acts on."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, contextmanager
from datetime import datetime, timezone

from pydantic_ai.exceptions import ModelAPIError, ModelHTTPError, OutputTokenLimitExceeded, UnexpectedModelBehavior
from pydantic_ai.messages import ModelResponseStreamEvent
from pydantic_ai.models import ModelRequestParameters, StreamedResponse
from pydantic_ai.usage import RequestUsage

from cfgdecode.errors import OutputCutOff, OutputError, ServerError
from cfgdecode.integrations.replies import CallDelta, End, Event, Reply, TextDelta, ThinkingDelta

PROVIDER = "cfgdecode"


class Response(StreamedResponse):
    def __init__(self, parameters: ModelRequestParameters, reply: Reply, model_name: str) -> None:
        super().__init__(parameters)
        self._reply, self._model_name, self._started = reply, model_name, datetime.now(timezone.utc)

    @property
    def model_name(self) -> str:
        return self._model_name

    @property
    def provider_name(self) -> str:
        return PROVIDER

    @property
    def provider_url(self) -> None:
        return None

    @property
    def timestamp(self) -> datetime:
        return self._started

    async def close_stream(self) -> None:
        await self._reply.aclose()

    def get_stream_cancel_errors(self) -> tuple[type[BaseException], ...]:
        """A reply that is closed while it is being read counts as cut off."""
        return (OutputTokenLimitExceeded,)

    async def _get_event_iterator(self) -> AsyncIterator[ModelResponseStreamEvent]:
        with translated_errors(self._model_name):
            async with aclosing(self._reply.async_events()) as events:
                async for event in events:
                    for each in self._recorded(event):
                        yield each

    def _recorded(self, event: Event) -> Iterator[ModelResponseStreamEvent]:
        parts = self._parts_manager
        match event:
            case ThinkingDelta(text):
                yield from parts.handle_thinking_delta(vendor_part_id="thinking", content=text)
            case TextDelta(text):
                yield from parts.handle_text_delta(vendor_part_id="text", content=text)
            case CallDelta(number, call_id, name, arguments):
                yield from parts.handle_tool_call_delta_events(
                    vendor_part_id=number, tool_name=name, args=arguments, tool_call_id=call_id
                )
            case End(reason, result):
                self.finish_reason = "tool_call" if reason == "tool_calls" else reason
                self._usage = RequestUsage(
                    input_tokens=result.prompt_tokens,
                    cache_read_tokens=result.cached_tokens,
                    output_tokens=result.new_tokens,
                )


@contextmanager
def translated_errors(model_name: str) -> Iterator[None]:
    try:
        yield
    except OutputCutOff as error:
        raise OutputTokenLimitExceeded(str(error), error.text) from error
    except OutputError as error:
        raise UnexpectedModelBehavior(str(error), error.text) from error
    except ServerError as error:
        if error.status is None:
            raise ModelAPIError(model_name, str(error)) from error
        raise ModelHTTPError(error.status, model_name, str(error)) from error
