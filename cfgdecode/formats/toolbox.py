"""A set of tools, whatever the format of their calls: the definition of each, and its arguments' grammar."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from cfgdecode import _core
from cfgdecode.errors import ArgumentTypeError, GrammarError, LimitExceeded
from cfgdecode.formats import definitions
from cfgdecode.formats.argument_styles import ArgumentStyle, style_as_json
from cfgdecode.formats.turns import CallFormat
from cfgdecode.frontends.composition import nodes
from cfgdecode.frontends.composition.arguments import checked_marker
from cfgdecode.frontends.provenance.recipes import Recipe, schema_recipe
from cfgdecode.frontends.provenance.subjects import Subject
from cfgdecode.grammar import Grammar, byte_matcher, node_of

if TYPE_CHECKING:
    from cfgdecode.frontends.json_schema.write.spelling import Options
    from cfgdecode.frontends.python_types import CompiledType
    from cfgdecode.frontends.python_types.validation import Validation

Tool = Callable[..., Any] | Mapping[str, Any]


class Toolbox:
    """`options` and `ignore` are for the tools' schemas."""

    def __init__(self, tools: Iterable[Tool], options: Options, ignore: frozenset[str]) -> None:
        if isinstance(tools, str | bytes | Mapping) or not isinstance(tools, Iterable):
            raise ArgumentTypeError(f"tools must be a list of functions or definitions; got {type(tools).__name__}")
        self.options, self._ignore = options, ignore
        self._tools: dict[str, Tool] = {}
        self._schemas: dict[str, Subject] = {}  # For the tools that were given as definitions.
        self._types: dict[str, CompiledType] = {}  # For the tools that were given as functions.
        self._in_any_order: dict[str, Grammar] = {}
        self.as_json = dict(self._add(label, tool) for label, tool in definitions.flattened(tools))
        if not self.as_json:
            raise GrammarError("there are no tools to call")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_types": {}, "_in_any_order": {}}  # The types do not pickle, and are made again.

    def definitions(self) -> list[dict[str, Any]]:
        return [{"type": "function", "function": _definition(tool)} for tool in self._tools.values()]

    def arguments_in(self, calls: CallFormat) -> dict[str, nodes.Node]:
        """The grammar of each tool's arguments in a format, by the tool's name."""
        order = "any" if calls.sorts_keys and self.options.key_order == "flexible" else self.options.key_order
        if calls.style is None:
            is_same = order == self.options.key_order
            return self.as_json if is_same else {name: node_of(self._json_in_any_order(name)) for name in self._tools}
        from cfgdecode.formats.argument_grammar import styled_arguments

        styled = {}
        for name in self._tools:
            try:
                schema, options, ignore = self._schema(name)
                node = styled_arguments(schema, calls.style, options._replace(key_order=order), ignore)
                styled[name] = nodes.with_recipe(node, partial(_recipe, self.as_json[name], order, calls.style))
            except (GrammarError, LimitExceeded) as error:
                raise type(error)(f"the tool {name!r:.80}: {error}") from None
        return styled

    def json_matcher(self, name: str) -> _core.Matcher:
        """A matcher for the bytes of a tool's arguments as JSON, with their keys in any order."""
        return byte_matcher(self._json_in_any_order(name))

    def validation(self, name: str) -> Validation | None:
        return self._type(name).validation if callable(self._tools.get(name)) else None

    def read(self, name: str, arguments: str) -> Any:
        """From JSON to what the tool is called with."""
        if (validation := self.validation(name)) is None:
            return json.loads(arguments)
        from cfgdecode.frontends.composition.functions import keyword_arguments

        return keyword_arguments(self._tools[name], validation.read(arguments), arguments)

    def _add(self, label: str, given: Any) -> tuple[str, nodes.Node]:
        """Records a tool, and returns its name and the grammar of its arguments."""
        from cfgdecode.frontends.json_schema import compile_schema

        try:
            tool = given if callable(given) else definitions.function_definition(given)
            name = checked_marker(_name_of(tool), f"the name of {label}")
            label = f"the tool {name!r:.80}"
            if name in self._tools:
                raise GrammarError("another has the same name")
            self._tools[name] = tool
            if callable(tool):
                return name, nodes.with_recipe(self._type(name).program, self._type(name).recipe)
            if definitions.is_custom(given):
                from cfgdecode.frontends.python_types import compile_type

                kind, tool["parameters"] = definitions.custom_arguments(given)
                compiled = compile_type(kind, whitespace=self.options.whitespace)
                self._schemas[name] = Subject.of_schema(tool["parameters"] | {"additionalProperties": False}, None)
                return name, nodes.with_recipe(compiled.program, compiled.recipe)
            schema = definitions.parameters_of(tool)
            program = compile_schema(schema, self.options, ignore=self._ignore, warning_prefix=f"{label}: ")
            subject = self._schemas[name] = Subject.of_schema(schema, None)
            return name, nodes.with_recipe(program, partial(schema_recipe, subject, self.options, self._ignore))
        except (GrammarError, LimitExceeded) as error:
            raise type(error)(f"{label}: {error}") from error.__cause__

    def _json_in_any_order(self, name: str) -> Grammar:
        from cfgdecode.frontends.json_schema import compile_schema

        if name not in self._in_any_order:
            schema, options, ignore = self._schema(name)
            program = compile_schema(schema, options._replace(key_order="any"), ignore=ignore, warning_prefix=None)
            self._in_any_order[name] = Grammar(program, _recipe=partial(_recipe, self.as_json[name], "any"))
        return self._in_any_order[name]

    def _type(self, name: str) -> CompiledType:
        from cfgdecode.frontends.composition.functions import arguments_type
        from cfgdecode.frontends.python_types import compile_type

        if name not in self._types:
            function: Any = self._tools[name]
            whitespace, order = self.options.whitespace, self.options.key_order
            kind = arguments_type(function)
            self._types[name] = compile_type(kind, whitespace=whitespace, ignore=self._ignore, key_order=order)
        return self._types[name]

    def _schema(self, name: str) -> tuple[Any, Options, frozenset[str]]:
        """What the JSON grammar of a tool's arguments was made from."""
        if name in self._schemas:
            return self._schemas[name].read()[0], self.options, self._ignore
        # The patterns that are left in a type's schema spell dates and the like.
        return self._type(name).schema, self.options._replace(extra_properties=False), self._ignore - {"pattern"}


def _recipe(as_json: nodes.Node, key_order: str, style: ArgumentStyle | None = None) -> Recipe:
    """The recipe for the same arguments in another order of keys, and perhaps in a style, which transport.py reads."""
    fields = {**(as_json.recipe() if callable(as_json.recipe) else as_json.recipe).fields, "key_order": key_order}
    return (
        Recipe("tool_arguments", fields | {"style": style_as_json(style)}) if style else Recipe("json_schema", fields)
    )


def _name_of(tool: Tool) -> Any:
    if not callable(tool):
        return tool["name"]
    from cfgdecode.frontends.composition.functions import name_of

    return name_of(tool)


def _definition(tool: Tool) -> dict[str, Any]:
    if not callable(tool):
        return dict(tool)
    from cfgdecode.frontends.composition.functions import definition_of

    return definition_of(tool)
