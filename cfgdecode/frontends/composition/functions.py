"""A Python function as a tool: the type of its arguments, and its definition for a prompt."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import pydantic
import typing_extensions
from pydantic.fields import FieldInfo

from cfgdecode.errors import GrammarError
from cfgdecode.frontends.python_types.shown import shown_schema

Function = Callable[..., Any]


def name_of(function: Function) -> str:
    name = getattr(_unwrapped(function), "__name__", None)
    if not isinstance(name, str) or name == "<lambda>":
        raise GrammarError(f"{function!r:.80} has no name to be called by; define it with def, or set its __name__")
    return name


def arguments_type(function: Function) -> Any:
    """A TypedDict, since a parameter may have any name. `*args`, `**kwargs` and what a partial has set are left out."""
    try:
        signature = inspect.signature(function, eval_str=True)
    except Exception as error:  # An annotation is the user's own code.
        raise GrammarError(f"its signature cannot be read: {error}") from error
    fields, given = {}, function.keywords if isinstance(function, functools.partial) else {}
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.POSITIONAL_ONLY:
            raise GrammarError(f"its parameter {name} is positional-only, and a call gives arguments by name")
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD) and name not in given:
            fields[name] = _field(parameter)
    make: Any = typing_extensions.TypedDict
    return make("arguments", fields)


def definition_of(function: Function) -> dict[str, Any]:
    parameters = shown_schema(pydantic.TypeAdapter(arguments_type(function)))
    for schema in parameters, *parameters["properties"].values():
        schema.pop("title", None)  # It only repeats the name, in every prompt.
    description = inspect.cleandoc(_unwrapped(function).__doc__ or "")
    return {"name": name_of(function), "description": description, "parameters": parameters}


def _field(parameter: inspect.Parameter) -> Any:
    annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
    if isinstance(parameter.default, FieldInfo):  # The function's own default would be the Field, so it is filled in.
        return Annotated[annotation, parameter.default]
    return annotation if parameter.default is parameter.empty else typing_extensions.NotRequired[annotation]


def _unwrapped(function: Function) -> Function:
    return function.func if isinstance(function, functools.partial) and not hasattr(function, "__name__") else function
