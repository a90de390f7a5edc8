"""A Python function or class as a tool: the type of its arguments, and its definition for a prompt."""

import dataclasses
import functools
import inspect
import numbers
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import pydantic
import typing_extensions
from pydantic.fields import FieldInfo
from pydantic_core import core_schema

from cfgdecode.errors import GrammarError
from cfgdecode.frontends.python_types.constructors import constructor_arguments, has_fields
from cfgdecode.frontends.python_types.shown import shown_schema

Function = Callable[..., Any]

# Makes a type that no JSON value has. The grammar and the prompt both leave out an optional field of such a type.
_NOT_JSON = pydantic.GetPydanticSchema(lambda *_: core_schema.is_instance_schema(object))


def name_of(function: Function) -> str:
    name = getattr(_unwrapped(function), "__name__", None)
    if not isinstance(name, str) or name == "<lambda>":
        raise GrammarError(f"{function!r:.80} has no name to be called by; define it with def, or set its __name__")
    return name


def arguments_type(function: Function) -> Any:
    """The type of the JSON object that a call gives. A model, a dataclass or a TypedDict is that type itself."""
    return function if _is_own_type(function) else _from_signature(function, _field)


def keyword_arguments(function: Any, value: Any, text: str) -> Any:
    """What `function` is to be called with. `value` is of its `arguments_type`, and was read from the JSON `text`."""
    return constructor_arguments(function, text) if isinstance(function, type) and has_fields(function) else value


def definition_of(function: Function) -> dict[str, Any]:
    kind: Any = function if _is_own_type(function) else _from_signature(function, _field_with_default)
    parameters = shown_schema(pydantic.TypeAdapter(kind))
    if "$ref" in parameters:  # The class contains itself.
        parameters = parameters["$defs"][parameters.pop("$ref").rpartition("/")[2]] | parameters
    parameters.pop("title", None)  # The definition has the name and the description already.
    parameters.pop("description", None)
    return {"name": name_of(function), "description": _docstring(_unwrapped(function)), "parameters": parameters}


def _is_own_type(function: Function) -> bool:
    return has_fields(function) or typing_extensions.is_typeddict(function)


def _from_signature(function: Function, field_of: Callable[[inspect.Parameter], Any]) -> Any:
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
            fields[name] = field_of(_hidden_if_unreadable(parameter))
    make: Any = typing_extensions.TypedDict
    return make("arguments", fields)


def _hidden_if_unreadable(parameter: inspect.Parameter) -> inspect.Parameter:
    """Hides an optional parameter whose class Pydantic does not know, such as a logger.

    The parameter gets another type and is not dropped, since a default that stands in a Field must still be filled in.
    """
    annotation = parameter.annotation
    annotation, *metadata = get_args(annotation) if get_origin(annotation) is Annotated else (annotation,)
    options = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    options = tuple(each for each in options if each is not NoneType)
    if annotation is parameter.empty or not all(map(_is_unknown_class, options)):
        return parameter
    if not _is_unknown(parameter.annotation):  # Its metadata may tell Pydantic how to read the class.
        return parameter
    fields = [each for each in metadata if isinstance(each, FieldInfo)]
    if all(map(_gives_no_default, [parameter.default, *fields])):
        raise GrammarError(f"its parameter {parameter.name} needs a default, since JSON cannot hold {annotation!r}")
    return parameter.replace(annotation=Annotated[(Any, _NOT_JSON, *fields)])


def _is_unknown_class(annotation: Any) -> bool:
    """A class of strings, numbers or fields does not count: the model is meant to write it, so it gets an error."""
    kind = get_origin(annotation) or annotation
    is_data = not isinstance(kind, type) or issubclass(kind, str | numbers.Number) or has_fields(kind)
    return not is_data and _is_unknown_cached(kind)


def _is_unknown(annotation: Any) -> bool:
    try:
        pydantic.TypeAdapter(annotation)
    except Exception as error:  # Any other fault hides nothing, and is reported when the whole type is compiled.
        return isinstance(error, pydantic.PydanticSchemaGenerationError)
    return False


# Most parameters have one of a few classes, such as list and dict, and Pydantic is slow to answer for each.
_is_unknown_cached = functools.lru_cache(maxsize=256)(_is_unknown)


def _gives_no_default(default: Any) -> bool:
    return default.is_required() if isinstance(default, FieldInfo) else default is inspect.Parameter.empty


def _field(parameter: inspect.Parameter) -> Any:
    annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
    if isinstance(parameter.default, FieldInfo):  # The function's own default would be the Field, so it is filled in.
        return Annotated[annotation, parameter.default]
    return annotation if parameter.default is parameter.empty else typing_extensions.NotRequired[annotation]


def _field_with_default(parameter: inspect.Parameter) -> Any:
    """A field for the prompt only. In validation, Pydantic would add each default to the arguments of a call."""
    if parameter.default is parameter.empty or parameter.default is ... or isinstance(parameter.default, FieldInfo):
        return _field(parameter)
    default = FieldInfo(default=parameter.default, default_factory=None)  # The annotation may have a factory.
    return _field(parameter.replace(default=default))


def _docstring(function: Function) -> str:
    text = inspect.cleandoc(function.__doc__ or "")
    # A dataclass without a docstring is given its signature as one.
    is_generated = dataclasses.is_dataclass(function) and text.startswith(f"{name_of(function)}(") and text[-1] == ")"
    return "" if is_generated else text


def _unwrapped(function: Function) -> Function:
    return function.func if isinstance(function, functools.partial) and not hasattr(function, "__name__") else function
