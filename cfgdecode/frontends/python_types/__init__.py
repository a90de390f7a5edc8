"""Compiles a Python type to a grammar, and to the validation that turns a text into an instance."""

import typing
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import pydantic

from cfgdecode import ir
from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.frontends.json_schema import arguments, compile_schema
from cfgdecode.frontends.json_schema.faults import too_deep
from cfgdecode.frontends.json_schema.sets.scalars import is_writable
from cfgdecode.frontends.json_schema.write.spelling import Options
from cfgdecode.frontends.provenance.recipes import KEYWORD, LaterRecipe, MadeFrom, Recipe
from cfgdecode.frontends.provenance.subjects import Subject
from cfgdecode.frontends.python_types.annotated import annotated_kind
from cfgdecode.frontends.python_types.recipes import type_recipe
from cfgdecode.frontends.python_types.schemas import ReadableSchema
from cfgdecode.frontends.python_types.shown import shown_schema, text_in
from cfgdecode.frontends.python_types.validation import Validation
from cfgdecode.limits import one_call


@dataclass(frozen=True, eq=False)
class CompiledType:
    program: ir.Program
    validation: Validation
    is_json: bool
    subject: Subject
    recipe: MadeFrom
    # The schema that the program was made from. It is not plain JSON, so show `subject` instead.
    schema: dict[str, Any]


@dataclass(frozen=True)
class _Remembered:
    key: Hashable
    annotation: Any = field(compare=False)  # Kept alive, since the key may hold the `id` of a part of it.


@one_call
def compile_type(
    annotation: Any, *, whitespace: str = "flexible", ignore: Iterable[str] = (), key_order: str = "flexible"
) -> CompiledType:
    options = arguments.options(False, whitespace, key_order)
    try:
        return _compile(_Remembered(_key(annotation), annotation), options, arguments.ignored_keywords(ignore))
    except RecursionError:
        raise too_deep("the type") from None


def _key(annotation: Any) -> Any:
    """A cache key that is finer than equality, which takes Literal[1] for Literal[True] and ignores a union's order."""
    if (origin := typing.get_origin(annotation)) is not None:
        return origin, *map(_key, typing.get_args(annotation))
    try:
        hash(annotation)
    except TypeError:
        return id(annotation)
    return annotation if isinstance(annotation, type) else (type(annotation), annotation, repr(annotation))


@lru_cache(256)
def _compile(remembered: _Remembered, options: Options, ignore: frozenset[str]) -> CompiledType:
    annotation = remembered.annotation
    name = annotation.__name__ if isinstance(annotation, type) and not typing.get_args(annotation) else repr(annotation)
    if isinstance(annotation, str | bytes | dict | list | int | float | pydantic.BaseModel):
        raise GrammarError(f"{name[:80]} is a value, not a type. For a schema, use Grammar.from_json_schema")
    try:
        adapter = pydantic.TypeAdapter(annotation)
        schema = ReadableSchema(ignore).generate(adapter.core_schema)
        choices = _bare_choices(annotated_kind(adapter.core_schema), schema)
        if choices:
            program = ir.single_terminal(ir.alt(*choices))
        else:
            # The user's patterns are gone if they are ignored. Those that are left spell dates and the like.
            program = compile_schema(schema, options, ignore=ignore - {"pattern"}, warning_prefix=None)
    except (GrammarError, LimitExceeded) as error:
        raise type(error)(f"{name}: {error}") from None
    except (RecursionError, MemoryError):
        raise
    except Exception as error:  # Pydantic raises many kinds, and runs the type's own code.
        raise GrammarError(f"Pydantic cannot read {name} from JSON: {error}") from error

    def show() -> tuple[Any, None]:
        try:
            told = {"description": text_in(annotation), "enum": choices}
            return shown_schema(adapter) | {keyword: value for keyword, value in told.items() if value}, None
        except Exception:  # A type's own `json_schema_extra` may raise. The grammar does not need it.
            return {"enum": choices} if choices else {}, None

    recipe = LaterRecipe(partial(type_recipe, schema, options, ignore - {"pattern", KEYWORD}))
    validation = Validation(adapter, name, (_validation_of, (annotation, ignore)), is_bare=bool(choices))
    made_from = Recipe("choices", {"strings": choices}) if choices else recipe
    return CompiledType(program, validation, not choices, Subject(show), made_from, schema)


def _validation_of(annotation: Any, ignore: frozenset[str]) -> Validation:
    return compile_type(annotation, ignore=ignore).validation


def _bare_choices(kind: str, schema: dict[str, Any]) -> list[str]:
    """The values of a Literal or an Enum that has only strings, or else an empty list."""
    values = schema.get("enum", [schema.get("const")]) if kind in ("literal", "enum") else []
    return list(filter(is_writable, values)) if all(isinstance(value, str) for value in values) else []
