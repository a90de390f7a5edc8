"""From the JSON of a Pydantic model or a dataclass to the keyword arguments that make an instance of it.

The fields of a validated instance will not do. A model takes its fields by their aliases, and its constructor runs
the validators again, so one that turns metres into feet would do so twice.
"""

from __future__ import annotations

import dataclasses
import inspect
import json
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import pydantic
from pydantic.dataclasses import is_pydantic_dataclass
from pydantic.fields import FieldInfo
from pydantic_core import SchemaValidator, core_schema

from cfgdecode.frontends.checks import check_state
from cfgdecode.frontends.python_types.annotated import schemas_in

Schema = Mapping[str, Any]

_CLASSES = "model", "dataclass"


def has_fields(value: Any) -> bool:
    """Whether it is a class whose constructor takes just the fields that Pydantic reads from a JSON object."""
    if not isinstance(value, type) or issubclass(value, pydantic.RootModel):
        return False
    if issubclass(value, pydantic.BaseModel) or is_pydantic_dataclass(value):
        return True
    if not dataclasses.is_dataclass(value):
        return False
    # A dataclass may have a constructor of its own, with other parameters.
    needed = {each.name for each in dataclasses.fields(value) if each.init}
    return needed <= inspect.signature(value).parameters.keys() <= value.__dataclass_fields__.keys()


def constructor_arguments(cls: type, text: str) -> dict[str, Any]:
    """The keyword arguments for `cls`, from a JSON `text` that has passed its validation."""
    with check_state() as current:
        arguments: dict[str, Any] = _reader(cls).validate_json(text, context=current.context)
    if _validates_itself(cls):
        return arguments
    written = json.loads(text)
    # The constructor knows nothing of a default that stands in a Field, so such a default is passed to it.
    parameters = inspect.signature(cls).parameters.values()
    filled = {each.name for each in parameters if each.default is each.empty or isinstance(each.default, FieldInfo)}
    return {name: arguments[name] for name, key in _keys(cls).items() if key in written or name in filled}


def _validates_itself(cls: type) -> bool:
    return issubclass(cls, pydantic.BaseModel) or is_pydantic_dataclass(cls)


@dataclasses.dataclass(frozen=True)
class _ClassSchema:
    """What is needed of a class's core schema."""

    fields: dict[str, Schema]
    config: Any
    definitions: dict[str, Any]
    # The validators that see the whole object before its fields are read, from the inside out.
    input_validators: list[Schema]
    has_own_init: bool

    @staticmethod
    def of(cls: type) -> _ClassSchema:
        core: Any = pydantic.TypeAdapter(cls).core_schema
        definitions = {each["ref"]: each for each in core.get("definitions", ())}
        layers = list(_layers(core, definitions))
        own = next((each for each in layers if each["type"] in _CLASSES), {})
        fields = layers[-1].get("fields", {})
        return _ClassSchema(
            fields if isinstance(fields, dict) else {each["name"]: each for each in fields if each.get("init", True)},
            own.get("config", {}),
            definitions,
            [each for each in reversed(layers) if each["type"] in ("function-before", "function-wrap")],
            bool(own.get("custom_init")),
        )

    def key_of(self, name: str) -> str:
        """The key under which the grammar has a field."""
        alias = self.fields[name].get("validation_alias") if self.config.get("validate_by_alias", True) else None
        paths = [[alias or name]] if not isinstance(alias, list) else alias if isinstance(alias[0], list) else [alias]
        return next((path[0] for path in paths if len(path) == 1), name)


def _layers(schema: Schema, definitions: Mapping[str, Schema]) -> Iterator[Schema]:
    """The nested core schemas, from the outside in, up to the one that has the fields."""
    yield schema
    if inner := definitions.get(schema.get("schema_ref", "")) or schema.get("schema"):
        yield from _layers(inner, definitions)


@lru_cache(256)
def _keys(cls: type) -> dict[str, str]:
    schema = _ClassSchema.of(cls)
    return {name: schema.key_of(name) for name in schema.fields}


@lru_cache(256)
def _reader(cls: type) -> SchemaValidator:
    schema = _ClassSchema.of(cls)
    whole: Any
    if not _validates_itself(cls):
        fields = {
            name: core_schema.typed_dict_field(field["schema"], required=False, validation_alias=schema.key_of(name))
            for name, field in schema.fields.items()
        }
        whole = core_schema.typed_dict_schema(fields, config=schema.config, extra_behavior="ignore")
        for validator in schema.input_validators:
            if validator["type"] == "function-before":
                whole = {"type": "function-before", "function": validator["function"], "schema": whole}
    elif schema.input_validators or schema.has_own_init:  # That code expects the object as it was written.
        whole = core_schema.any_schema()
    else:
        fields = {
            schema.key_of(name): core_schema.typed_dict_field(_unvalidated(field, schema.definitions), required=False)
            for name, field in schema.fields.items()
        }
        whole = core_schema.typed_dict_schema(fields, config=schema.config, extra_behavior="allow")
    return SchemaValidator(core_schema.definitions_schema(whole, list(schema.definitions.values())), schema.config)


def _unvalidated(field: Schema, definitions: Mapping[str, Schema]) -> Any:
    """A schema for what the field's first validator is given: an instance of its type, or else the plain JSON value."""
    schema = field["schema"]
    while schema["type"] == "default" or (schema["type"] == "function-after" and _would_run_again(schema)):
        schema = schema["schema"]
    # An instance of an inner class is not validated again, so the validators inside that class do not count.
    return core_schema.any_schema() if any(map(_would_run_again, schemas_in(schema, definitions, _CLASSES))) else schema


def _would_run_again(schema: Schema) -> bool:
    """Whether the constructor would change a value again. Pydantic's own functions leave an instance as it is."""
    if schema["type"] in _CLASSES:
        return bool(schema.get("revalidate_instances") == "always")
    if not schema["type"].startswith("function-"):
        return False
    function = schema["function"]["function"]
    return not str(getattr(getattr(function, "func", function), "__module__", "")).startswith("pydantic.")
