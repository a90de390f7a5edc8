"""The grammar of tool calls, and the way back from its text to the calls."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from json.encoder import encode_basestring
from typing import TYPE_CHECKING, Any

from cfgdecode import ir
from cfgdecode.errors import ArgumentError, ArgumentTypeError, GrammarError, LimitExceeded, OutputError
from cfgdecode.formats import definitions
from cfgdecode.formats.call_validation import CallValidation
from cfgdecode.frontends.composition import nodes
from cfgdecode.frontends.recipes import Recipe, schema_recipe
from cfgdecode.frontends.subjects import Subject
from cfgdecode.grammar import Grammar
from cfgdecode.limits import one_call

if TYPE_CHECKING:
    from cfgdecode.frontends.json_schema.write.spelling import Options
    from cfgdecode.frontends.python_types.validation import Validation

Tool = Callable[..., Any] | Mapping[str, Any]

_GAP = nodes.program(ir.single_terminal(ir.alt("", "\n", " ")))
_BEGIN, _END = "<tool_call>", "</tool_call>"
_ID_LENGTH = 9  # Mistral's templates take no other.
_JSON_SPACE = " \t\n"
_decode = json.JSONDecoder().raw_decode


class _Parsed:
    """A parsed call keeps its arguments' JSON where `vars`, `asdict` and a pickle do not see it."""

    __slots__ = ("_written",)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)


@dataclass(frozen=True)
class ToolCall(_Parsed):
    """For a Python function, `arguments` holds instances of its parameters' types: call `function(**arguments)`."""

    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class ToolReply:
    """The calls in their order, and the text outside them."""

    calls: list[ToolCall]
    text: str = ""

    def as_message(self) -> dict[str, Any]:
        """The assistant's turn, as transformers' chat templates take it. Append it, and then the tools' results."""
        from pydantic_core import to_jsonable_python

        calls = []
        for index, call in enumerate(self.calls):
            written = getattr(call, "_written", None)
            arguments = json.loads(written) if written else to_jsonable_python(call.arguments, by_alias=True)
            function = {"name": call.name, "arguments": arguments}
            digest = hashlib.sha256(json.dumps([index, function]).encode()).hexdigest()
            calls.append({"id": digest[:_ID_LENGTH], "type": "function", "function": function})
        return {"role": "assistant", "content": self.text} | ({"tool_calls": calls} if calls else {})


class Tools(Grammar):
    """A call of one of `tools`, which are Python functions, or definitions as MCP or a model's API has them.

    A call is `begin`, the JSON object {"name": ..., "arguments": ...}, and `end`. Unless one is `required`, calls stand
    in free text, which may also have none. Unless they may be `parallel`, the first call ends the output.
    `whitespace`, `extra_properties`, `ignore` and `key_order` are those of `Grammar.from_json_schema`.
    """

    __slots__ = ("_arguments_key", "_begin", "_end", "_ignore", "_required", "_tools", "_validations")

    @one_call
    def __init__(
        self,
        tools: Iterable[Tool],
        *,
        required: bool = True,
        parallel: bool = False,
        begin: str = _BEGIN,
        end: str = _END,
        arguments_key: str = "arguments",
        whitespace: str = "flexible",
        extra_properties: bool = False,
        ignore: Iterable[str] = (),
        key_order: str = "flexible",
    ) -> None:
        from cfgdecode.frontends.json_schema import arguments

        if isinstance(tools, str | bytes | Mapping) or not isinstance(tools, Iterable):
            raise ArgumentTypeError(f"tools must be a list of functions or definitions; got {type(tools).__name__}")
        self._begin, self._end = nodes.checked_text(begin, "begin"), nodes.checked_text(end, "end")
        self._required = nodes.checked_flag(required, "required")
        if not required and not begin:
            raise ArgumentError("with required=False, begin cannot be empty: it is what tells a call from free text")
        if nodes.checked_text(arguments_key, "arguments_key") == "name":
            raise ArgumentError('arguments_key cannot be "name"')
        self._arguments_key = arguments_key
        nodes.checked_flag(parallel, "parallel")
        options = arguments.options(extra_properties, whitespace, key_order)
        self._ignore = arguments.ignored_keywords(ignore)
        self._tools: dict[str, Tool] = {}
        self._validations: dict[str, Validation] = {}
        grammars = dict(self._add(label, tool, options) for label, tool in definitions.flattened(tools))
        if not grammars:
            raise GrammarError("there are no tools to call")
        checks = (validation_of_calls(self),) if any(each.checks for each in self._validations.values()) else ()
        reply = self._reply(_call_object(grammars, arguments_key, whitespace), required, parallel)
        super().__init__(reply, _labels=checks)

    @property
    def definitions(self) -> list[dict[str, Any]]:
        """The tools as OpenAI's API takes them, with each parameter's grammar in its schema."""
        return [{"type": "function", "function": _definition(tool)} for tool in self._tools.values()]

    def parse(self, text: str) -> ToolReply:
        """What a sentence says. Special tokens must stand in `text` by their names."""
        if not isinstance(text, str):
            raise ArgumentTypeError(f"text must be a str; got {type(text).__name__}")
        calls, outside, position = [], [], 0
        while position < len(text) and (found := text.find(self._begin, position)) >= 0:
            outside.append(text[position:found])
            try:
                name, arguments, position = self._scan_call(text, found + len(self._begin))
            except (ValueError, RecursionError) as error:
                raise OutputError(f"the tool call at character {found} cannot be read: {error}", text) from None
            calls.append(ToolCall(name, self._read(name, arguments, text)))
            object.__setattr__(calls[-1], "_written", arguments)
        if self._required and not calls:
            hint = f": it has no {self._begin!r}. If that is a special token, decode with those kept"
            raise OutputError(f"the text has no tool call{hint if self._begin else ''}", text)
        return ToolReply(calls, "".join([*outside, text[position:]]).strip())

    def __reduce__(self) -> tuple[Any, ...]:
        names = [name for name in (*Grammar.__slots__, *Tools.__slots__) if name != "__weakref__"]
        return object.__new__, (Tools,), (None, {name: getattr(self, name) for name in names} | {"_validations": {}})

    def _add(self, label: str, given: Any, options: Options) -> tuple[str, nodes.Node]:
        """Notes a tool, and gives its name and the grammar of its arguments."""
        from cfgdecode.frontends.json_schema import compile_schema

        try:
            tool = given if callable(given) else definitions.function_definition(given)
            name = nodes.checked_marker(_name_of(tool), f"the name of {label}")
            label = f"the tool {name!r:.80}"
            if name in self._tools:
                raise GrammarError("another has the same name")
            self._tools[name] = tool
            if callable(tool):
                return name, self._compile_function(
                    name, tool, whitespace=options.whitespace, key_order=options.key_order
                )
            if definitions.is_custom(given):
                from cfgdecode.frontends.python_types import compile_type

                kind, tool["parameters"] = definitions.custom_arguments(given)
                compiled = compile_type(kind, whitespace=options.whitespace)
                return name, nodes.with_recipe(compiled.program, compiled.recipe)
            schema = definitions.parameters_of(tool)
            program = compile_schema(schema, options, ignore=self._ignore, warning_prefix=f"{label}: ")
            recipe = partial(schema_recipe, Subject.of_schema(schema, None), options, self._ignore)
            return name, nodes.with_recipe(program, recipe)
        except (GrammarError, LimitExceeded) as error:
            raise type(error)(f"{label}: {error}") from error.__cause__

    def _compile_function(self, name: str, function: Callable[..., Any], **options: str) -> nodes.Node:
        from cfgdecode.frontends.composition.functions import arguments_type
        from cfgdecode.frontends.python_types import compile_type

        compiled = compile_type(arguments_type(function), ignore=self._ignore, **options)
        self._validations[name] = compiled.validation
        return nodes.with_recipe(compiled.program, compiled.recipe)

    def _reply(self, call: nodes.Node, required: bool, parallel: bool) -> nodes.Node:
        before, after = [_GAP] if self._begin else [], [_GAP, nodes.marker(self._end)] if self._end else []
        if required:
            whole = nodes.sequence(nodes.marker(self._begin), *before, call, *after)
            return nodes.sequence(whole, nodes.repeat(nodes.sequence(_GAP, whole))) if parallel else whole
        whole = nodes.sequence(nodes.text_until(self._begin), *before, call, *after)
        text = nodes.text_without([self._begin])
        return nodes.sequence(nodes.repeat(whole), text) if parallel else nodes.choice(whole, text)

    def _scan_call(self, text: str, position: int) -> tuple[str, str, int]:
        """The name, the text of the arguments, and where the call ends. A string in them may hold any marker."""
        values = []
        for punctuation in "{:,:":  # It stands before the first key, the name, the second key and the arguments.
            start = _skip_space(text, _after(text, position, punctuation))
            value, position = _decode(text, start)
            values.append(value)
        _, name, _, arguments = values
        if not isinstance(name, str) or name not in self._tools or not isinstance(arguments, dict):
            raise ValueError("it is not the name of a tool and an object of arguments")
        stop = _after(text, position, "}")
        rest = text[stop : stop + len(self._end) + 2]
        if self._end.startswith(rest) or self._end.startswith(
            rest[rest[:1].isspace() :]
        ):  # A stop token leaves no text.
            stop = len(text)
        elif self._end:
            stop = _after(text, stop, self._end)
        return name, text[start:position], stop

    def _read(self, name: str, arguments: str, text: str) -> Any:
        if (validation := self._validation(name)) is None:
            return json.loads(arguments)
        from cfgdecode.frontends.composition.functions import keyword_arguments

        try:
            return keyword_arguments(self._tools[name], validation.read(arguments), arguments)
        except OutputError as error:
            raise OutputError(f"the call of {name!r:.80}: {error}", text) from error.__cause__

    def _validation(self, name: str) -> Validation | None:
        if callable(tool := self._tools[name]) and name not in self._validations:  # They do not pickle.
            self._compile_function(name, tool)
        return self._validations.get(name)


def validation_of_calls(tools: Tools) -> CallValidation:
    return CallValidation(tools._begin, {name: partial(tools._validation, name) for name in tools._tools})


def shown_definitions(tools: Tools) -> list[dict[str, Any]]:
    """The definitions for a prompt, which a grammar's source or a quoted text must not flood."""
    from cfgdecode.frontends.json_schema.for_prompts import for_a_prompt

    shown: list[dict[str, Any]] = for_a_prompt(tools.definitions)
    return shown


def call_marker(tools: Tools) -> str:
    return tools._begin


def is_required(tools: Tools) -> bool:
    return tools._required


def call_text(tools: Tools | None, name: str, arguments: str) -> str:
    """A call in the format of `tools`, or else in the default one."""
    begin, end, key = (tools._begin, tools._end, tools._arguments_key) if tools else (_BEGIN, _END, "arguments")
    call = f'{{"name": {encode_basestring(name)}, {encode_basestring(key)}: {arguments}}}'
    return "\n".join(filter(None, [begin, call, end]))


def _after(text: str, position: int, expected: str) -> int:
    """Where `expected` ends, which may follow whitespace or begin with it."""
    found = text.find(expected, position, _skip_space(text, position) + len(expected))
    if found < 0:
        raise ValueError(f"{expected!r} is missing at character {position}")
    return found + len(expected)


def _skip_space(text: str, position: int) -> int:
    while position < len(text) and text[position] in _JSON_SPACE:
        position += 1
    return position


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


def _call_object(arguments: Mapping[str, nodes.Node], arguments_key: str, whitespace: str) -> nodes.Node:
    """It is one program, which is quicker to lower than the same thing made of blocks. Its recipe is those blocks."""
    from cfgdecode.frontends.json_schema.write.punctuation import STYLES

    builder, style = ir.Builder(), STYLES[whitespace]
    punctuation = (
        ir.seq(style.open_object, '"name":', style.after_colon),
        ir.seq(style.comma, encode_basestring(arguments_key) + ":", style.after_colon),
        style.close_object,
    )
    opening, between, closing = map(builder.terminal, punctuation)
    calls = [(builder.terminal(encode_basestring(x)), between, builder.part(arguments[x].data[0])) for x in arguments]
    program = builder.build(builder.rule((opening, builder.rule(*calls), closing)))
    return nodes.with_recipe(program, partial(_call_recipe, arguments, punctuation))


def _call_recipe(arguments: Mapping[str, nodes.Node], punctuation: Iterable[ir.Regex]) -> Recipe:
    first, middle, last = (nodes.program(ir.single_terminal(each)) for each in punctuation)
    blocks = [nodes.sequence(nodes.literal(encode_basestring(name)), middle, each) for name, each in arguments.items()]
    return Recipe("sequence", {"of": (first, nodes.choice(*blocks), last)})
