"""A type's JSON Schema as its author would write it, for a prompt. The schema that is enforced says much more."""

import json
import typing
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from typing import Annotated, Any

import pydantic
import typing_extensions
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import PydanticOmit, PydanticSerializationError

from cfgdecode.frontends.json_schema.for_prompts import ENUM_NAMES

Schema = dict[str, Any]


def shown_schema(adapter: pydantic.TypeAdapter[Any]) -> Schema:
    schema: Schema = json.loads(json.dumps(adapter.json_schema(schema_generator=_AsWritten), default=str))
    return schema


class _AsWritten(GenerateJsonSchema):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._field_texts: dict[int, str] = {}  # By the `id` of the field's core schema.

    def generate_inner(self, schema: Any) -> Schema:
        """Adds the plain text in a field's `Annotated` as its description. Pydantic ignores such text."""
        if schema["type"] in ("model", "dataclass", "typed-dict") and "cls" in schema:
            annotations = _annotations(schema["cls"])
            self._field_texts |= {id(field): text_in(annotations.get(name)) for name, field in _named_fields(schema)}
        result = super().generate_inner(schema)
        text = self._field_texts.get(id(schema))
        return result | {"description": text} if text and "description" not in result else result

    def field_is_present(self, field: Any) -> bool:
        return field.get("init", True) and super().field_is_present(field)

    def field_title_should_be_set(self, schema: Any) -> bool:
        """A title would only repeat the field's name, in every prompt."""
        return False

    def enum_schema(self, schema: Any) -> Schema:
        return super().enum_schema(schema) | _names(schema["members"])

    def literal_schema(self, schema: Any) -> Schema:
        return super().literal_schema(schema) | _names(schema["expected"])

    def encode_default(self, dft: Any) -> Any:
        try:
            if isinstance(dft, Iterator):
                raise ValueError("writing an iterator would use it up")
            return json.loads(json.dumps(super().encode_default(dft), allow_nan=False))
        except Exception as error:  # A default may be any object.
            raise PydanticSerializationError(str(error)) from error

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Any:
        """The grammar leaves out an optional field that JSON cannot hold, such as a callback. So does the prompt."""
        raise PydanticOmit

    def emit_warning(self, kind: Any, detail: str) -> None:
        """A default that JSON cannot hold is just not shown."""


def _named_fields(schema: Any) -> list[tuple[str, Any]]:
    """The name and the core schema of each field of a class."""
    while "fields" not in schema or schema["type"] == "dataclass":  # A dataclass lists only their names.
        if (schema := schema.get("schema")) is None:
            return []
    fields = schema["fields"]
    return list(fields.items()) if isinstance(fields, Mapping) else [(each["name"], each) for each in fields]


def _annotations(cls: Any) -> Mapping[str, Any]:
    if (fields := getattr(cls, "__pydantic_fields__", None)) is not None:
        return {name: field.rebuild_annotation() for name, field in fields.items()}
    try:
        return typing_extensions.get_type_hints(cls, include_extras=True)
    except Exception:  # An annotation in quotes may name what only the function that made the class can see.
        return getattr(cls, "__annotations__", {})


def text_in(annotation: Any) -> str:
    """The text of `Annotated[int, "..."]`, also where it is the only such text inside a union, a list or the like."""
    if typing.get_origin(annotation) is Annotated:
        texts = [
            each.documentation if isinstance(each, typing_extensions.Doc) else each for each in annotation.__metadata__
        ]
        # The last one is the outermost, which says most about this use of the type.
        return next((each for each in reversed(texts) if isinstance(each, str)), "") or text_in(annotation.__origin__)
    inner = set(map(text_in, typing.get_args(annotation))) - {""}
    return inner.pop() if len(inner) == 1 else ""


def _names(values: Sequence[Any]) -> Schema:
    """The names of an enum's members, unless their values say as much."""
    if all(isinstance(each, Enum) and each.name for each in values) and not all(map(_is_self_explanatory, values)):
        return {ENUM_NAMES: [each.name for each in values]}
    return {}


def _is_self_explanatory(member: Enum) -> bool:
    """True for `DARK_RED = "dark red"` and `USD = "US dollar"`. False for `FRANCE = "FR"` and `ERROR = "E0001"`."""
    if not isinstance(member.value, str):
        return False
    name, value = ("".join(filter(str.isalnum, text.casefold())) for text in (member.name, member.value))
    return name in value or (value.isalpha() and len(value) >= len(name))
