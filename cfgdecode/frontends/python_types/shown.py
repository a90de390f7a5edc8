"""A type's JSON Schema as its author would tell it, for a prompt. The one that is enforced says much more."""

import json
from typing import Any

import pydantic
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import PydanticOmit


def shown_schema(adapter: pydantic.TypeAdapter[Any]) -> dict[str, Any]:
    schema: dict[str, Any] = json.loads(json.dumps(adapter.json_schema(schema_generator=_AsWritten), default=str))
    return schema


class _AsWritten(GenerateJsonSchema):
    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Any:
        """The grammar leaves out an optional field that JSON cannot hold, such as a callback. So does the prompt."""
        raise PydanticOmit

    def emit_warning(self, kind: Any, detail: str) -> None:
        """A default that JSON cannot hold is just not shown."""
