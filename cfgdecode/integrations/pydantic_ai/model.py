"""`CfgdecodeModel`, a pydantic-ai model over a `Generator`."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse, check_allow_model_requests
from pydantic_ai.profiles import ModelProfile, ModelProfileSpec
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import RunContext

from cfgdecode.generation.generator import Generator
from cfgdecode.integrations.pydantic_ai.messages import chat_of
from cfgdecode.integrations.pydantic_ai.requests import constraint_of, keywords_of
from cfgdecode.integrations.pydantic_ai.responses import PROVIDER, Response, translated_errors
from cfgdecode.integrations.replies import Reply
from cfgdecode.integrations.settings import checked_generator, model_name_of

_PROFILE = ModelProfile(
    supports_json_schema_output=True,
    supports_json_object_output=True,
    supports_thinking=True,
    # An output tool's arguments can be streamed only in some models' formats, and a JSON answer in all.
    default_structured_output_mode="native",
)


class CfgdecodeModel(Model):
    """A model whose tool calls and structured output are enforced while they are written.

    `model_name` is for messages and logs, and selects no model. `ignore` has keywords of JSON Schema that are not to
    be enforced. `settings` and `profile` are as for any model of pydantic-ai.
    """

    def __init__(
        self,
        generator: Generator,
        *,
        model_name: str | None = None,
        ignore: Sequence[str] = (),
        settings: ModelSettings | None = None,
        profile: ModelProfileSpec | None = None,
    ) -> None:
        self._generator, self._ignore = checked_generator(generator), ignore
        self._model_name = model_name
        super().__init__(settings=settings, profile=profile)

    @property
    def model_name(self) -> str:
        self._model_name = self._model_name or model_name_of(self._generator)
        return self._model_name

    @property
    def system(self) -> str:
        return PROVIDER

    def __eq__(self, other: object) -> bool:
        """Compares by identity. pydantic-ai compares only settings and profiles, and so ignores the generator."""
        return self is other

    __hash__ = Model.__hash__

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        response = await self._begin_response(messages, model_settings, model_request_parameters, is_streamed=False)
        async for _ in response:
            pass
        return response.get()

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        response = await self._begin_response(messages, model_settings, model_request_parameters, is_streamed=True)
        try:
            yield response
        finally:
            await response.close_stream()

    def _instance_profile_defaults(self, profile: ModelProfile) -> ModelProfile:
        return profile | _PROFILE

    async def _begin_response(
        self,
        messages: list[ModelMessage],
        settings: ModelSettings | None,
        parameters: ModelRequestParameters,
        *,
        is_streamed: bool,
    ) -> Response:
        check_allow_model_requests()
        settings, parameters = self.prepare_request(settings, parameters)
        chat = chat_of(messages, [each.content for each in self._get_instruction_parts(messages, parameters) or ()])
        constraint = constraint_of(settings or {}, parameters, self._ignore)
        keywords = keywords_of(settings or {}, parameters)
        with translated_errors(self.model_name):
            reply = await asyncio.to_thread(Reply, self._generator, chat, constraint, keywords, is_streamed=is_streamed)
        return Response(parameters, reply, self.model_name)
