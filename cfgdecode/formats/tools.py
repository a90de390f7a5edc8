"""`Tools`, the grammar of a turn in which a model calls functions."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from functools import reduce
from json.encoder import encode_basestring
from typing import Any, Protocol, TypeVar

from cfgdecode.arguments import checked_flag
from cfgdecode.errors import ArgumentError, ArgumentTypeError, GrammarError
from cfgdecode.formats.call_validation import CallValidation
from cfgdecode.formats.replies import ToolReply
from cfgdecode.formats.tool_turn import Policy, ToolTurn
from cfgdecode.formats.toolbox import Tool, Toolbox
from cfgdecode.formats.turns import CallFormat, between_markers
from cfgdecode.frontends.composition.arguments import checked_text
from cfgdecode.grammar import Grammar, labels_of, node_of, with_label
from cfgdecode.limits import one_call

T = TypeVar("T")

HOW_TO_FORCE_JSON = 'To have calls written as JSON in any case, pass Tools(..., begin="<tool_call>")'


class _Thinking(Protocol):
    """A `Reasoning` whose answer is tools."""

    def parse(self, text: str) -> tuple[Any, str]: ...


class Tools(Grammar):
    """A call of one of `tools`, which are Python functions or classes, or definitions as MCP or a model's API has them.

    Unless a call is `required`, calls stand in free text, which may also have none. With an `answer`, which is a Python
    type or a Grammar, the model writes either calls or the answer. Unless `parallel`, the first call ends the turn.

    A `Generator` has calls written in the format of its model's chat template. Elsewhere, or if `begin`, `end` or
    `arguments_key` is given, a call is `begin`, the JSON object {"name": ..., arguments_key: ...}, and `end`. They
    default to "<tool_call>", "</tool_call>" and "arguments". `whitespace`, `extra_properties`, `ignore` and `key_order`
    are those of `Grammar.from_json_schema`.
    """

    __slots__ = ("_has_own_markers", "_thinking", "_turn", "_variants")

    @one_call
    def __init__(
        self,
        tools: Iterable[Tool],
        *,
        required: bool = True,
        parallel: bool = False,
        answer: Any = None,
        begin: str | None = None,
        end: str | None = None,
        arguments_key: str | None = None,
        whitespace: str = "flexible",
        extra_properties: bool = False,
        ignore: Iterable[str] = (),
        key_order: str = "flexible",
    ) -> None:
        from cfgdecode.frontends.json_schema import arguments

        policy = Policy(checked_flag(required, "required"), checked_flag(parallel, "parallel"), answer)
        given = {"begin": begin, "end": end, "arguments_key": arguments_key}
        markers = {name: checked_text(text, name) for name, text in given.items() if text is not None}
        if not required and begin == "":
            raise ArgumentError("with required=False, begin cannot be empty: it is what tells a call from free text")
        if arguments_key == "name":
            raise ArgumentError('arguments_key cannot be "name"')
        if not required and answer is not None:
            raise ArgumentError("with an answer, a turn is calls or that answer, so leave out required=False")
        if isinstance(answer, Grammar) and type(answer) is not Grammar:
            raise ArgumentError("the answer cannot be Tools or a Reasoning; to think first, use Reasoning(Tools(...))")
        options, ignore = arguments.options(extra_properties, whitespace, key_order), arguments.ignored_keywords(ignore)
        self._begin(ToolTurn(Toolbox(tools, options, ignore), policy, between_markers(**markers)), bool(markers))

    @property
    def definitions(self) -> list[dict[str, Any]]:
        """The tools as OpenAI's API takes them, with each parameter's grammar in its schema."""
        return self._turn.toolbox.definitions()

    def parse(self, text: str) -> ToolReply:
        """The calls and the text of a sentence. Special tokens must stand in `text` by their names."""
        if not isinstance(text, str):
            raise ArgumentTypeError(f"text must be a str; got {type(text).__name__}")
        reply: ToolReply = self._thinking[0].parse(text)[0] if self._thinking else self._turn.parse(text)
        return reply

    def __reduce__(self) -> tuple[Any, ...]:
        names = [name for name in (*Grammar.__slots__, *Tools.__slots__) if name != "__weakref__"]
        return object.__new__, (Tools,), (None, {name: getattr(self, name) for name in names} | {"_variants": {}})

    def _begin(self, turn: ToolTurn, has_own_markers: bool) -> None:
        self._turn, self._has_own_markers = turn, has_own_markers
        # Set by `after_thinking`: the `Reasoning` that this stands for, and its tools.
        self._thinking: tuple[_Thinking, Tools] | None = None
        self._variants: dict[Hashable, Any] = {}
        validation = CallValidation(turn)
        has_checks = any(each.checks for each in validation.of_tools())
        Grammar.__init__(self, turn.node(), _labels=(validation,) if has_checks else ())


# For the rest of the package. They are functions, since every method of a Grammar is public.


def turn_of(tools: Tools) -> ToolTurn:
    return tools._turn


def has_own_markers(tools: Tools) -> bool:
    return tools._has_own_markers


def variant(tools: Tools, key: Hashable, make: Callable[[], T]) -> T:
    """A grammar that `make` derives from the tools. It is made once, since the core's caches belong to the object."""
    key = key, labels_of(tools)  # `named` and `checked` give a copy that shares this dict.
    found: T = tools._variants.get(key) or tools._variants.setdefault(key, make())
    return found


def in_format(tools: Tools, calls: CallFormat) -> Tools:
    """The same tools in another format of calls, with the caller's own names and checks."""
    return tools if calls == tools._turn.format else variant(tools, calls, lambda: _in_format(tools, calls))


@one_call
def _in_format(tools: Tools, calls: CallFormat) -> Tools:
    twin = object.__new__(Tools)
    try:
        twin._begin(ToolTurn(tools._turn.toolbox, tools._turn.policy, calls), tools._has_own_markers)
    except GrammarError as error:
        message = f"the model's format for tool calls cannot be enforced for {error}. {HOW_TO_FORCE_JSON}"
        raise GrammarError(message) from None
    return reduce(with_label, [each for each in labels_of(tools) if not isinstance(each, CallValidation)], twin)


def after_thinking(tools: Tools, thinking: Any) -> Tools:
    """A `Tools` that has the sentences of `thinking`, which is a `Reasoning` whose answer is `tools`."""
    twin = object.__new__(Tools)
    twin._turn, twin._has_own_markers, twin._thinking = tools._turn, tools._has_own_markers, (thinking, tools)
    twin._variants = {}
    Grammar.__init__(twin, node_of(thinking))
    return twin


def without_thinking(tools: Tools) -> Tools:
    """Undoes `after_thinking`."""
    return reduce(with_label, labels_of(tools), tools._thinking[1]) if tools._thinking else tools


def final_answer(tools: Tools) -> Grammar | None:
    """The grammar of what the model may write in place of calls."""
    return tools._turn.answer


def shown_definitions(tools: Tools) -> list[dict[str, Any]]:
    """The definitions for a prompt, without any long grammar source or quoted text."""
    from cfgdecode.frontends.json_schema.for_prompts import for_a_prompt

    shown: list[dict[str, Any]] = for_a_prompt(tools.definitions)
    return shown


def is_required(tools: Tools) -> bool:
    """Whether a turn can be nothing but calls."""
    return tools._turn.policy.required and tools._turn.answer is None


def call_text(tools: Tools | None, name: str, arguments: str) -> str:
    """The text of a call, for a template that cannot write one. `arguments` are JSON, and stay so in any format."""
    calls = tools._turn.format if tools else between_markers()
    if calls.arguments_key is not None:
        call = f'{{"name": {encode_basestring(name)}, {encode_basestring(calls.arguments_key)}: {arguments}}}'
        return calls.opening.lstrip() + "\n".join(filter(None, [calls.heads[0], call, calls.tail])) + calls.closing
    return call_text(None, name, arguments)
