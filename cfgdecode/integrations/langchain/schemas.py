"""JSON Schemas for the things that LangChain takes as tools and as answers.

LangChain's own conversion loses constraints: it cuts off a recursive schema, and takes the grammar in a TypedDict's
`Annotated[str, grammar]` for a default value. So a schema is read from the class itself wherever there is one.
"""

from __future__ import annotations

import dataclasses
import inspect
import operator
import types
import typing
from collections.abc import Mapping
from functools import lru_cache, reduce
from typing import Annotated, Any

import pydantic
import typing_extensions
from langchain_core.tools import BaseTool, Tool, create_schema_from_function
from langchain_core.utils.function_calling import convert_to_openai_tool
from langchain_core.utils.pydantic import is_basemodel_subclass
from pydantic.json_schema import GenerateJsonSchema
from typing_extensions import NotRequired, is_typeddict

from cfgdecode.errors import ArgumentError, ArgumentTypeError
from cfgdecode.formats.reasoning import Reasoning
from cfgdecode.formats.tools import Tools
from cfgdecode.grammar import Grammar
from cfgdecode.integrations.constraints import Answer

_MOST_CLASSES = 256


def definition_of(tool: Any) -> dict[str, Any]:
    """A tool's definition. A dict that is one already stays as it is, since `Tools` reads more forms than LangChain."""
    if isinstance(tool, Mapping):
        is_schema = "title" in tool and "name" not in tool and tool.get("type", "object") == "object"
        return _function(tool["title"], tool) if is_schema else dict(tool)
    if isinstance(tool, type):
        return _function(tool.__name__, _schema_of_class(tool))
    if isinstance(tool, Tool) and (not tool.args_schema or (tool.metadata or {}).get("type") == "custom_tool"):
        return convert_to_openai_tool(tool)  # Such a tool takes one string.
    if isinstance(tool, BaseTool):
        arguments = tool.tool_call_schema
        schema = arguments if isinstance(arguments, dict) else _schema_of_class(arguments)
        return _function(tool.name, {**schema, "description": tool.description})
    if not callable(tool) or not hasattr(tool, "__name__"):
        raise ArgumentTypeError(f"a tool must be a BaseTool, a function, a class or a dict; got {type(tool).__name__}")
    arguments = create_schema_from_function(
        tool.__name__, tool, filter_args=(), parse_docstring=True, include_injected=False
    )
    return _function(tool.__name__, _schema_of_class(arguments))


def name_in(definition: Mapping[str, Any]) -> Any:
    return (definition.get("function") or definition.get("toolSpec") or definition).get("name")


def answer_of(response_format: Any) -> Answer | None:
    """The answer for a schema as `with_structured_output` takes it, or for a `response_format` as OpenAI does."""
    match response_format:
        case None | {"type": "text"}:
            return None
        case Tools() | Reasoning():
            raise ArgumentError("the answer cannot be Tools or a Reasoning: use bind_tools, or pass reasoning=True")
        case Grammar():
            return response_format
        case type() if is_read_by_pydantic(response_format):
            return response_format
        case type():
            return _schema_of_class(response_format)
        case {"type": "json_object"}:
            return {"type": "object"}
        case {"type": "json_schema", "json_schema": {"schema": schema} as about}:
            return _described(schema, about)
        case {"type": "function", "function": {"parameters": schema} as about}:
            return _described(schema, about)
        case {"name": _, "schema": schema} | {"name": _, "parameters": schema} | {"name": _, "input_schema": schema}:
            return _described(schema, response_format)
        case {"type": "json_schema", "schema": schema}:
            return _described(schema, response_format)
        case Mapping():
            return dict(response_format)
    raise _no_schema(response_format)


def is_read_by_pydantic(kind: type) -> bool:
    return issubclass(kind, pydantic.BaseModel) or dataclasses.is_dataclass(kind)


def _no_schema(given: Any) -> ArgumentTypeError:
    return ArgumentTypeError(
        f"a schema must be a Pydantic model, a dataclass, a TypedDict, a JSON Schema or a Grammar; got {given!r:.60}"
    )


def _described(schema: Mapping[str, Any], about: Mapping[str, Any]) -> dict[str, Any]:
    return {**schema, "description": about["description"]} if about.get("description") else dict(schema)


def _function(name: str, schema: Mapping[str, Any]) -> dict[str, Any]:
    parameters = {key: value for key, value in schema.items() if key not in ("title", "description")}
    function = {"name": name, "description": schema.get("description", ""), "parameters": parameters}
    return {"type": "function", "function": function}


class _WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        """A title would only repeat the field's name, in every prompt."""
        return False


@lru_cache(_MOST_CLASSES)
def _schema_of_class(kind: Any) -> dict[str, Any]:
    if is_typeddict(kind) or is_read_by_pydantic(kind):
        return pydantic.TypeAdapter(_for_pydantic(kind, ())).json_schema(schema_generator=_WithoutTitles)
    if is_basemodel_subclass(kind):  # It is a model of Pydantic 1.
        return dict(kind.schema())
    raise _no_schema(kind)


def _for_pydantic(annotation: Any, enclosing: tuple[Any, ...]) -> Any:
    """`annotation` with each TypedDict made again, since before Python 3.12 Pydantic refuses `typing.TypedDict`."""
    origin, given = typing.get_origin(annotation), typing.get_args(annotation)
    if is_typeddict(annotation) and annotation not in enclosing:
        hints = typing_extensions.get_type_hints(annotation, include_extras=True)
        required, inner = annotation.__required_keys__, (*enclosing, annotation)
        fields = {name: _field(_for_pydantic(hint, inner), name in required) for name, hint in hints.items()}
        make: Any = typing_extensions.TypedDict
        made = make(annotation.__name__, fields)
        made.__doc__ = inspect.cleandoc(annotation.__doc__ or "")
        return made
    arguments = tuple([_for_pydantic(each, enclosing) for each in given])
    if all(map(operator.is_, arguments, given)):
        return annotation
    return reduce(operator.or_, arguments) if origin is types.UnionType else origin[_index(arguments)]


def _field(hint: Any, is_required: bool) -> Any:
    """LangChain writes a field as `Annotated[type, default, description]`, with `...` for no default."""
    if (qualifier := typing.get_origin(hint)) in (typing_extensions.Required, NotRequired):
        hint, is_required = typing.get_args(hint)[0], qualifier is not NotRequired
    if typing.get_origin(hint) is Annotated:
        plain = [x for x in hint.__metadata__ if x is ... or isinstance(x, str | int | float | list | dict | None)]
        if plain and isinstance(plain[-1], str):
            hint = Annotated[hint, pydantic.Field(description=str(plain.pop()))]
        is_required = is_required and (not plain or plain[0] is ...)
    return hint if is_required else NotRequired[hint]


def _index(arguments: tuple[Any, ...]) -> Any:
    """`Required` and the like take one argument, and no tuple of one."""
    return arguments[0] if len(arguments) == 1 else arguments
