"""The places in a type's JSON, found in Pydantic's core schema, and the validators that each one has.

A field can be validated before its object has ended only if that cannot give another verdict. So nothing is validated
early inside a union, or under a validator that sees the input first and may change it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from pydantic_core import SchemaError, SchemaValidator, core_schema

from cfgdecode.frontends.json_data.values import Key
from cfgdecode.frontends.python_types.annotated import is_plain_grammar, schemas_in

Schema = Mapping[str, Any]

_SCALARS = frozenset(["none", "bool", "int", "float", "decimal", "str", "literal"])
_TRANSPARENT = frozenset(["default", "nullable", "function-after", "model", "dataclass"])
_WITH_FIELDS = frozenset(["model-fields", "typed-dict", "dataclass-args"])
_MEMBERS = {"list": "items_schema", "set": "items_schema", "frozenset": "items_schema", "dict": "values_schema"}
_ANY: Schema = {"type": "any"}


class Place:
    """A place in the JSON. For a field, `fields` has its object's fields up to this one, in the order of validation."""

    def __init__(
        self, schema: Schema, definitions: Mapping[str, Schema], config: Any, fields: Mapping[str, Any] | None = None
    ) -> None:
        self._schema, self._definitions, self._config, self._fields_so_far = schema, definitions, config, fields
        self._members: dict[Key | None, Place] = {}

    @staticmethod
    def of_type(schema: Any) -> Place:
        if schema["type"] != "definitions":
            return Place(schema, {}, None)
        return Place(schema["schema"], {each["ref"]: each for each in schema["definitions"]}, None)

    @cached_property
    def has_validators(self) -> bool:
        """Whether the value has validators, other than those of its members, which run when the members end."""
        *wrappers, inner = self._layers
        if self._is_open:
            return any(map(_runs_code, [*wrappers, *schemas_in(inner.get("keys_schema"), self._definitions)]))
        return any(map(_runs_code, schemas_in(self._schema, self._definitions)))

    @property
    def type(self) -> str:
        """The type of the core schema that reads the value."""
        return str(self._layers[-1]["type"])

    def places_at(self, keys: Sequence[Key]) -> list[Place]:
        """The places that may read the value under `keys`, in any branch of a union."""
        inner = self._layers[-1]
        if self._branches:
            return [place for branch in self._branches for place in branch.places_at(keys)]
        if not keys:
            return [self]
        if inner["type"] in _SCALARS or self._ignores(keys[0]):
            return []
        if inner["type"] == "tuple" and isinstance(keys[0], int):
            items = inner["items_schema"]
            items = items if "variadic_item_index" in inner else items[keys[0] : keys[0] + 1]
            return [place for item in items for place in self._within(item).places_at(keys[1:])]
        return self.member(keys[0]).places_at(keys[1:])

    @cached_property
    def validator_of_keys(self) -> SchemaValidator | None:
        """For a dict: a validator that converts its keys, and takes any values."""
        if self.type != "dict":
            return None
        return self._within({"type": "dict", "keys_schema": self._layers[-1].get("keys_schema", _ANY)}).validator

    @cached_property
    def keys(self) -> list[str]:
        """If the validators may look at earlier fields: their keys and this field's, which are validated together."""
        return [_key_of(*each) or "" for each in (self._fields_so_far or {}).items()] if self._looks_around else []

    @cached_property
    def validator(self) -> SchemaValidator | None:
        schema: Any = self._schema
        if self._looks_around:
            # A dataclass hides an InitVar from its validators, and a dict would not.
            if self._fields_so_far is None or any(each.get("init_only") for each in self._fields_so_far.values()):
                return None
            fields = {
                name: core_schema.typed_dict_field(field["schema"], validation_alias=_key_of(name, field))
                for name, field in self._fields_so_far.items()
            }
            schema = core_schema.typed_dict_schema(fields, config=self._config)
        try:
            definitions: Any = list(self._definitions.values())
            return SchemaValidator(core_schema.definitions_schema(schema, definitions), self._config)
        except SchemaError:
            return None

    def member(self, key: Key) -> Place:
        """The place of a member. Where members cannot be validated alone, it is a place without validators."""
        inner = self._layers[-1]
        name = self._names.get(key) if self._is_open and inner["type"] in _WITH_FIELDS else None
        if name not in self._members:
            schema, fields = _ANY, None
            if name is not None:
                names = list(all_fields := _fields_of(inner))
                fields = {each: all_fields[each] for each in names[: names.index(name) + 1]}
                schema = fields[name]["schema"]
            elif self._is_open:
                schema = inner.get(_MEMBERS.get(inner["type"], "extras_schema"), _ANY)
            self._members[name] = self._within(schema, fields)
        return self._members[name]

    def _within(self, schema: Schema, fields: Mapping[str, Any] | None = None) -> Place:
        return Place(schema, self._definitions, self._inner_config, fields)

    def _ignores(self, key: Key) -> bool:
        """Whether this is an object that has no field for `key`, and keeps no extra fields."""
        inner = self._layers[-1]
        extra = inner.get("extra_behavior") or (self._inner_config or {}).get("extra_fields_behavior")
        return self._is_open and inner["type"] in _WITH_FIELDS and key not in self._names and extra != "allow"

    @cached_property
    def _inner_config(self) -> Any:
        return next((each["config"] for each in reversed(self._layers) if "config" in each), self._config)

    @cached_property
    def _branches(self) -> list[Place]:
        """The branches of a union. Empty if a function of the user's looks at the input to choose among them."""
        inner = self._layers[-1]
        if inner["type"] not in ("union", "tagged-union") or callable(inner.get("discriminator")):
            return []
        choices = inner["choices"].values() if isinstance(inner["choices"], Mapping) else inner["choices"]
        return [self._within(each[0] if isinstance(each, tuple) else each) for each in choices]

    @cached_property
    def _layers(self) -> list[Schema]:
        """The nested core schemas, from the outside in, up to the first that does not just hand its input on."""
        return list(_layers_of(self._schema, self._definitions))

    @cached_property
    def _is_open(self) -> bool:
        """Whether it is known which schema each member goes to, unchanged."""
        inner = self._layers[-1]
        return inner["type"] in _MEMBERS or (inner["type"] in _WITH_FIELDS and None not in self._names)

    @cached_property
    def _names(self) -> dict[Key | None, str]:
        return {_key_of(name, field): name for name, field in _fields_of(self._layers[-1]).items()}

    @cached_property
    def _looks_around(self) -> bool:
        # The validators of an inner object's fields see the fields of that object.
        functions = [each.get("function") for each in schemas_in(self._schema, self._definitions, _WITH_FIELDS)]
        return any(isinstance(each, Mapping) and each["type"] == "with-info" for each in functions)


def _layers_of(schema: Schema, definitions: Mapping[str, Schema]) -> Iterator[Schema]:
    while True:
        if schema["type"] == "definition-ref" and schema["schema_ref"] in definitions:
            schema = definitions[schema["schema_ref"]]
            continue
        yield schema
        if schema["type"] not in _TRANSPARENT or schema.get("custom_init") or "on_error" in schema:
            return
        schema = schema["schema"]


def _runs_code(schema: Schema) -> bool:
    is_function = schema["type"].startswith("function-") and not is_plain_grammar(schema)
    return bool(is_function or schema.get("post_init") or schema.get("custom_init"))


def _fields_of(schema: Schema) -> Mapping[str, Any]:
    fields = schema["fields"]
    return fields if isinstance(fields, Mapping) else {each["name"]: each for each in fields}


def _key_of(name: str, field: Schema) -> str | None:
    """A field's key in JSON. None for a field that has several aliases, or an alias that is a path."""
    alias = field.get("validation_alias", name)
    return alias if isinstance(alias, str) else None
