"""`Annotated[str, grammar]`: a string whose value is a sentence.

The grammar reaches three readers. Pydantic's validation runs it as a validator, a type's JSON Schema has it as
keywords, and `Grammar.from_type` finds it in the metadata of Pydantic's core schema.
"""

import os
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from typing import Any

from pydantic_core import PydanticCustomError, core_schema

from cfgdecode.errors import GrammarError
from cfgdecode.frontends.checks import Check, Fault, check_state
from cfgdecode.frontends.composition.nodes import Node
from cfgdecode.frontends.json_schema.read.grammars import language_of
from cfgdecode.frontends.json_schema.sets.strings import Language
from cfgdecode.frontends.python_types.keywords import string_keywords

ONLY_STRINGS = "a Grammar can annotate only a str, as in list[Annotated[str, grammar]]"

CHECK_FAILED = "check_failed"  # The type of Pydantic's error for a failed check.

_KEY = "cfgdecode_grammar"
_JSON_SCHEMA_HOOKS = "pydantic_js_annotation_functions"
# Kinds of core schema. These may stand beside a string in a union, since they hold no text that could go unchecked.
_WITHOUT_TEXT = frozenset(["none", "int", "float", "bool"])
# These hand their input on to the schemas under the keys given.
_WRAPPERS = {
    **dict.fromkeys(["nullable", "default", "custom-error", "function-after"], ("schema",)),
    **dict.fromkeys(["function-before", "function-wrap"], ("schema", "json_schema_input_schema")),
    "lax-or-strict": ("lax_schema",),
    "json-or-python": ("json_schema",),
}

_HOLDING_SCHEMAS = frozenset(["fields", "choices", "steps", "definitions"])

Schema = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Annotation:
    """A grammar as an annotation. The functions come from `cfgdecode.grammar`, which this layer cannot import."""

    grammar: Node
    fault_in: Callable[[str], str | None]  # Where a text stops being a sentence, or None if it is one.
    check: Callable[[str], Fault | None]  # Runs the grammar's checks on a sentence.
    data: Callable[[], dict[str, Any]]

    def core_schema(self, inner: Any, resolve: Callable[[Any], Any]) -> Any:
        """`resolve` gives the definition that a reference leads to."""
        if _kinds_read(inner, resolve) - _WITHOUT_TEXT != {"str"}:
            raise GrammarError(ONLY_STRINGS)
        return self._checked(inner)

    def _checked(self, inner: Any) -> Any:
        if inner["type"] == "nullable":  # Pydantic also applies later limits, such as max_length, inside a nullable.
            unnamed = {name: value for name, value in inner.items() if name != "ref"}
            return unnamed | {"schema": self._checked(inner["schema"])}
        return core_schema.no_info_wrap_validator_function(self.check_grammar, inner, metadata={_KEY: self.grammar})

    def check_grammar(self, given: Any, validate: Callable[[Any], Any]) -> Any:
        """The grammar describes the string that is read, not what an earlier validator makes of it."""
        value = validate(given)
        text = next((each for each in map(_as_text, (given, value)) if each is not None), None)
        if text is not None and (fault := self.fault_in(text)):
            # The quoted line is left out, since a Pydantic model may be set to hide its input.
            fault = fault.partition(":\n")[0]
            raise PydanticCustomError(
                "grammar_mismatch", "String should follow its grammar, but {fault}", {"fault": fault}
            )
        if text is not None and self.grammar.checks and (failed := self.check(text)):
            with check_state() as current:
                current.faults_of_strings[text] = failed
            raise PydanticCustomError(CHECK_FAILED, "String fails its check: {reason}", {"reason": str(failed.error)})
        return value

    def __call__(self, core: Any, handler: Any) -> Schema:
        """Pydantic calls it to make the JSON Schema."""
        schema = handler(core)
        keywords = [*_later_patterns(core), string_keywords(self.grammar, self.data)]
        return _KeepsPattern(self._narrowed(schema, keywords, handler))

    def _narrowed(self, schema: Schema, keywords: list[Schema], handler: Any) -> Schema:
        """A copy in which each string has the keywords. A definition is copied in, since others may use it too."""
        if "$ref" in schema:
            try:
                beside = {name: value for name, value in schema.items() if name != "$ref"}
                schema = handler.resolve_ref_schema(schema) | beside
            except LookupError:  # The definition is still being made.
                return {"allOf": [schema, *keywords]}
        if isinstance(kinds := schema.get("type"), list):  # A union, under union_format="primitive_type_array".
            schema = {x: y for x, y in schema.items() if x != "type"} | {"anyOf": [{"type": each} for each in kinds]}
        if "anyOf" in schema:
            return schema | {"anyOf": [self._narrowed(option, keywords, handler) for option in schema["anyOf"]]}
        if "enum" in schema or "const" in schema:
            values = schema.get("enum", [schema.get("const")])
            kept = [value for value in values if not isinstance(value, str) or not self.fault_in(value)]
            return schema if kept == values else {x: y for x, y in schema.items() if x != "const"} | {"enum": kept}
        for each in keywords if schema.get("type", "string") == "string" else ():
            schema = _with_keyword(schema, each)
        return schema


def _kinds_read(core: Any, resolve: Callable[[Any], Any]) -> set[str]:
    """The kinds of core schema that a JSON value may end up in. A Literal or an Enum with strings counts as "str"."""
    kinds: set[str] = set()
    waiting, seen = [core], set()
    while waiting:
        kind = (schema := waiting.pop())["type"]
        if kind in _WRAPPERS:
            waiting += [schema[key] for key in _WRAPPERS[kind] if key in schema]
        elif kind == "chain":
            waiting.append(schema["steps"][0])
        elif kind == "union":
            waiting += [each[0] if isinstance(each, tuple) else each for each in schema["choices"]]
        elif kind in ("literal", "enum"):
            values = [getattr(each, "value", each) for each in schema.get("expected") or schema["members"]]
            kinds |= {
                "none" if each is None else "str" if isinstance(each, str) else type(each).__name__ for each in values
            }
        elif kind != "definition-ref":
            kinds.add(kind)
        elif schema["schema_ref"] not in seen:
            seen.add(schema["schema_ref"])
            try:
                waiting.append(resolve(schema))
            except LookupError:  # The definition is still being made, so it is recursive and cannot be a string.
                kinds.add(kind)
    return kinds


def _as_text(value: Any) -> str | None:
    """The text of a value that Pydantic takes for a string, such as a secret, an Enum, a path or bytes."""
    if hasattr(value, "get_secret_value"):
        value = value.get_secret_value()
    elif isinstance(value, Enum):
        value = value.value
    elif isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="replace")
    return value if isinstance(value, str) else None


def _with_keyword(schema: Schema, addition: Schema) -> Schema:
    [(name, value)] = addition.items()
    if schema.get(name, value) == value:
        return schema | addition
    # Both go into allOf. OpenAI's client would merge a single entry into the schema, and overwrite the other value.
    others = {each: schema[each] for each in schema if each != name}
    return others | {"allOf": [*schema.get("allOf", ()), {name: schema[name]}, addition]}


def _later_patterns(core: Any) -> Iterator[Schema]:
    """The patterns that Pydantic checks after a validator, such as ours. Its JSON Schema leaves those out."""
    while core:
        for step in core.get("steps", ())[1:]:
            with suppress(KeyError):
                yield {"pattern": getattr(step["schema"]["pattern"], "pattern", step["schema"]["pattern"])}
        core = core["steps"][0] if "steps" in core else core.get("schema")


class _KeepsPattern(Schema):
    """A schema that hides its `pattern` from `pop`.

    For a dict's keys, Pydantic would pop it and write `patternProperties`, which lets all other keys pass.

    Where Pydantic finds no pattern, it writes the keys' schema under `propertyNames`, which says what is meant.
    """

    def copy(self) -> "_KeepsPattern":
        return _KeepsPattern(self)

    def pop(self, key: str, /, *default: Any) -> Any:
        return None if key == "pattern" and default == (None,) else super().pop(key, *default)


# For `Grammar.from_type`


def without_keywords(core: Any) -> Any:
    """The core schema, without the hooks that put grammars into its JSON Schema."""
    hooks = core.get("metadata", {}).get(_JSON_SCHEMA_HOOKS, ())
    others = [hook for hook in hooks if not isinstance(hook, Annotation)]
    return core if len(others) == len(hooks) else {**core, "metadata": {**core["metadata"], _JSON_SCHEMA_HOOKS: others}}


def language_at(core: Any) -> Language | None:
    grammar = core.get("metadata", {}).get(_KEY)
    return None if grammar is None else language_of(grammar)


def checks_in(core: Any) -> tuple[Check, ...]:
    """The checks of all the grammars in a core schema."""
    grammars = [each["metadata"][_KEY] for each in schemas_in(core, {}) if _KEY in each.get("metadata", ())]
    return tuple(dict.fromkeys([check for grammar in grammars for check in grammar.checks]))


def is_plain_grammar(core: Any) -> bool:
    """Whether `core` validates a grammar without checks, and so rejects nothing that the masks allow."""
    grammar = core.get("metadata", {}).get(_KEY)
    return grammar is not None and not grammar.checks


def schemas_in(core: Any, definitions: Mapping[str, Any], leaves: Container[str] = ()) -> Iterator[Schema]:
    """Each core schema that takes part in validating with this one, except inside the kinds in `leaves`."""
    waiting, seen = [core], set()
    while waiting:
        if not isinstance(part := waiting.pop(), dict | list | tuple) or id(part) in seen:
            continue
        seen.add(id(part))
        if isinstance(part, dict) and isinstance(part.get("type"), str):  # Any other dict holds fields or choices.
            yield part
            if part["type"] in leaves:
                continue
            waiting += [value for key, value in part.items() if key in _HOLDING_SCHEMAS or key.endswith("schema")]
            waiting.append(definitions.get(part.get("schema_ref", "")))
        else:
            waiting += part.values() if isinstance(part, dict) else part


def annotated_kind(core: Any) -> str:
    """The type of the core schema that the grammars annotate, or its own if it has none."""
    while _KEY in core.get("metadata", ()):
        core = core["schema"]
    return str(core["type"])


def hides_a_grammar(schema: Any, definitions: Mapping[str, Any]) -> bool:
    """Whether a grammar lies under an annotation that replaces Pydantic's schema of the input."""
    if schema["type"] not in ("any", "function-plain") and "json_schema_input_schema" not in schema:
        return False
    waiting, seen = [schema.get("schema"), schema.get("serialization", {}).get("schema")], set()
    while waiting:
        if isinstance(part := waiting.pop(), dict | list | tuple) and id(part) not in seen:
            seen.add(id(part))
            if isinstance(part, dict) and _KEY in part:
                return True
            waiting += part.values() if isinstance(part, dict) else part
            if isinstance(part, dict) and isinstance(part.get("schema_ref"), str):
                waiting.append(definitions.get(part["schema_ref"]))
    return False
