"""From the parameters and the settings of pydantic-ai's request to a constraint and a generator's keywords."""

from __future__ import annotations

import pkgutil
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from pydantic_ai import models
from pydantic_ai.exceptions import UserError
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models._tool_choice import resolve_tool_choice  # Every model needs it, but it has no public name.
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from cfgdecode.integrations.constraints import Constraint
from cfgdecode.integrations.settings import keywords_for

_AS_NAMED = "max_tokens", "temperature", "top_p", "top_k", "seed"
_HONOURED = {*_AS_NAMED, "stop_sequences", "parallel_tool_calls", "tool_choice", "extra_body"}
_APPLIED_BY_PYDANTIC_AI = {"request_timeout", "first_event_timeout", "framing_announcement"}
_WITHOUT_EFFECT = {"service_tier", "max_retries", "thinking_summary"}  # These have no effect on what the model writes.
_ADVICE = {"timeout": "use request_timeout"}
_OTHERWISE = 'keywords of the Generator go into extra_body, as in {"repetition_penalty": 1.1}'
# An effort is a cap on the thinking, in characters. Higher efforts have none.
_THINKING_CHARACTERS = {"minimal": 250, "low": 1_000, "medium": 4_000}


def constraint_of(settings: ModelSettings, parameters: ModelRequestParameters, ignore: Sequence[str]) -> Constraint:
    choice, tools = resolve_tool_choice(settings, parameters), parameters.declared_tool_defs
    mode, names = choice if isinstance(choice, tuple) else (choice, set() if choice == "none" else set(tools))
    answer = None
    if (output := parameters.output_object) is not None:  # Prompted output is enforced like native output.
        answer = output.json_schema | ({"description": output.description} if output.description else {})
    allowed = [each for name, each in tools.items() if name in names]
    # Only one output counts, so where there are only output tools, the first call ends the reply.
    parallel = settings.get("parallel_tool_calls", any(each.kind != "output" for each in allowed))
    definitions = list(map(_definition, allowed))
    return Constraint(definitions, mode == "required", parallel, answer, _reasoning(parameters), ignore)


def keywords_of(settings: Mapping[str, Any], parameters: ModelRequestParameters) -> dict[str, Any]:
    for name, value in settings.items():
        is_known = name in _HONOURED or name in _APPLIED_BY_PYDANTIC_AI or name in _WITHOUT_EFFECT
        if value and not is_known and name.partition("_")[0] not in _other_providers():
            raise UserError(f"the model setting {name!r} is not supported; {_ADVICE.get(name, _OTHERWISE)}")
    if not isinstance(others := settings.get("extra_body") or {}, Mapping):
        raise UserError(f"extra_body must be a dict of the Generator's keywords; got {type(others).__name__}")
    named = {name: settings.get(name) for name in _AS_NAMED}
    return keywords_for(others, stop=settings.get("stop_sequences"), reasoning=_reasoning(parameters), **named)


def _reasoning(parameters: ModelRequestParameters) -> bool | int | None:
    thinking = parameters.thinking
    return _THINKING_CHARACTERS.get(thinking, True) if isinstance(thinking, str) else thinking


def _definition(tool: ToolDefinition) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description or "", "parameters": tool.parameters_json_schema}
    return {"type": "function", "function": function}


@cache
def _other_providers() -> frozenset[str]:
    """The other providers' names. A setting such as `openai_store` is for a fallback model that shares the settings."""
    return frozenset(each.name for each in pkgutil.iter_modules(models.__path__))
