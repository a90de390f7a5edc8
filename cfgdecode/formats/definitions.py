"""Tool definitions as each vendor's API writes them, brought into one form: a name, a description and parameters."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any

from cfgdecode.errors import ArgumentTypeError, GrammarError
from cfgdecode.formats import gemini
from cfgdecode.grammar import lark_grammar, regex_grammar

_NO_ARGUMENTS = {"type": "object", "additionalProperties": False}
_INPUT = "input"  # The one argument of a custom tool, as in OpenAI's replies.
# Where the schema of the arguments stands: for OpenAI; for MCP, Bedrock and Anthropic; and for Gemini.
_SCHEMA_KEYS = "parameters", "inputSchema", "input_schema", "parametersJsonSchema", "parameters_json_schema"
_GEMINI_LISTS = "functionDeclarations", "function_declarations"
# Fields that are for the client or the API. They say nothing of the arguments, and a prompt has no use for them.
_NOT_FOR_THE_MODEL = frozenset(
    ["type", "output_schema", "outputSchema", "response", "responseJsonSchema", "response_json_schema", "behavior"]
) | {"defer_loading", "allowed_callers", "async", "async_", "cache_control", "annotations", "_meta", "meta", "icons"}


def as_mapping(tool: Any) -> Any:
    """A Pydantic model as a dict, since the vendors' packages hand definitions out as models."""
    is_model = not callable(tool) and hasattr(tool, "model_dump")
    return tool.model_dump(by_alias=True, exclude_none=True) if is_model else tool


def flattened(entries: Iterable[Any]) -> list[tuple[str, Any]]:
    """Each function or definition in a request's list of tools, as (its label for errors, the tool)."""
    tools = [each for index, entry in enumerate(entries) for each in _tools_in(as_mapping(entry), f"tool {index}")]
    uses = Counter(name for _, tool, _ in tools if isinstance(name := _plain_name(tool), str))
    # A call has only a name. So tools of one name in different namespaces get the namespace as a prefix.
    return [
        (label, {**tool, "name": f"{space}__{tool['name']}"} if space and uses[tool["name"]] > 1 else tool)
        for label, tool, space in tools
    ]


def _tools_in(entry: Any, label: str) -> Iterator[tuple[str, Any, str | None]]:
    """The tools in one entry, as (label, tool, the name of its namespace or None)."""
    if callable(entry):
        yield label, entry, None
    elif not isinstance(entry, Mapping):
        raise ArgumentTypeError(f"{label} must be a function or a definition; got {type(entry).__name__}")
    elif entry.get("type") == "namespace":
        for inner, tool in _members(entry, "tools", label):
            yield inner, tool, entry.get("name") if isinstance(tool.get("name"), str) else None
    elif key := next((key for key in _GEMINI_LISTS if entry.get(key) is not None), None):
        if others := [each for each in entry if each != key and entry[each] is not None]:
            raise GrammarError(f"{label}: {others[0]!r:.40} is a tool that Gemini runs itself, which is not supported")
        yield from ((inner, tool, None) for inner, tool in _members(entry, key, label))
    elif list(entry) != ["cachePoint"]:  # Bedrock's mark for its prompt cache stands among the tools.
        yield label, entry.get("toolSpec", entry), None


def _members(entry: Mapping[str, Any], key: str, label: str) -> list[tuple[str, Mapping[str, Any]]]:
    members: list[Any] = list(map(as_mapping, entry[key])) if isinstance(entry.get(key), list | tuple) else [None]
    if not all(isinstance(member, Mapping) for member in members):
        raise GrammarError(f"{label}: its {key!r} must be a list of definitions")
    return [(f"{label}[{key!r}][{index}]", member) for index, member in enumerate(members)]


def _plain_name(tool: Any) -> Any:
    if isinstance(tool, Mapping):
        return (tool["function"] if isinstance(tool.get("function"), Mapping) else tool).get("name")
    return getattr(tool, "__name__", None)


def is_custom(tool: Mapping[str, Any]) -> bool:
    """Whether a tool takes free text, as OpenAI's custom tools do. Anthropic calls every client's tool "custom"."""
    return bool(tool.get("type") == "custom") and ("input_schema" not in tool or "format" in tool)


def function_definition(tool: Any) -> dict[str, Any]:
    """A definition in our one form. The Chat Completions API nests a definition under its type, and others do not."""
    kind = (tool.get("type") or "function") if isinstance(tool, Mapping) else None
    if kind not in ("function", "custom"):
        raise GrammarError(f'its type is {kind!r:.40}, and only "function", "custom" and "namespace" are supported')
    definition = as_mapping(tool.get(kind, tool))
    if not isinstance(definition, Mapping) or "name" not in definition:
        raise GrammarError('it has no name; a definition is {"type": "function", "function": {"name": ...}}')
    about = {key: definition[key] for key in ("name", "description") if definition.get(key) is not None}
    if is_custom(tool):
        return about
    if definition is not tool and (outside := [key for key in _SCHEMA_KEYS if tool.get(key) is not None]):
        raise GrammarError(f'its {outside[0]!r} must stand inside "function", beside its name')
    keys = [key for key in _SCHEMA_KEYS if definition.get(key) is not None]
    if any(definition[key] != definition[keys[0]] for key in keys):
        raise GrammarError(f"it has two schemas for its arguments, under {keys[0]!r} and {keys[-1]!r}")
    _check_nothing_is_beside(definition[keys[0]] if keys else None, [tool, definition])
    if keys and keys[0] != "parameters":  # The other fields of these forms are all for the client.
        return about | {"parameters": _as_schema(definition[keys[0]])}
    own = {key: value for key, value in definition.items() if key not in _NOT_FOR_THE_MODEL and value is not None}
    if keys:  # OpenAI's forms have a type, and Gemini's have none.
        own["parameters"] = _as_schema(own["parameters"], may_be_geminis=tool.get("type") is None)
    return own | about


def _check_nothing_is_beside(given: Any, holders: Iterable[Mapping[str, Any]]) -> None:
    """Refuses schema keywords beside the schema. A brace closed too early leaves `required` there, unread."""
    from cfgdecode.frontends.json_schema.read.keywords import KEYWORDS

    inside = given if isinstance(given, Mapping) else {}
    for holder in holders:
        for key, value in holder.items():
            constrains = key in KEYWORDS and key not in ("type", "format") and value and value is not True
            if constrains and inside.get(key) != value:
                raise GrammarError(f"its {key!r} must stand inside the schema of its arguments, not beside it")


def _as_schema(given: Any, *, may_be_geminis: bool = False) -> Any:
    from cfgdecode.frontends.json_schema.arguments import document

    match given := as_mapping(given):
        case {"json": str(text)} if len(given) == 1:  # Bedrock's wrapper
            return _as_schema(document(text, "its inputSchema"))
        case {"json": inner} if len(given) == 1:
            return _as_schema(inner)
        case [] | {} if not given:  # PHP writes an empty object as [].
            return {"type": "object", "properties": {}}
        case {} if may_be_geminis or gemini.has_its_type(given):
            return gemini.as_json_schema(given)
    return given


def parameters_of(definition: Mapping[str, Any]) -> Mapping[str, Any]:
    """The schema to enforce, for a definition that `function_definition` gave."""
    from cfgdecode.frontends.json_schema.faults import Fault
    from cfgdecode.frontends.json_schema.read.keywords import KEYWORDS, type_named
    from cfgdecode.frontends.json_schema.read.roots import check_root

    schema = definition.get("parameters")
    if schema is None:
        if misplaced := [key for key, value in definition.items() if _may_give_arguments(key, value)]:
            raise GrammarError(f'the schema of its arguments must be under "parameters", not {misplaced[0]!r:.40}')
        return _NO_ARGUMENTS
    if not isinstance(schema, Mapping):
        raise GrammarError(f"its parameters must be a JSON Schema, as a dict; got {type(schema).__name__}")
    try:
        check_root(root := dict(schema), of_arguments=True)  # This must come before the type is added below.
    except Fault as fault:
        raise fault.located({"": root}) from None
    if KEYWORDS.isdisjoint(schema):  # As empty as {}, though it may have a $schema or a title.
        return _NO_ARGUMENTS
    kind = schema.get("type", "object")
    if "object" not in map(type_named, kind if isinstance(kind, list) else [kind]):
        raise GrammarError(f'its parameters must have the type "object"; got {kind!r:.40}')
    return schema if schema.get("type") == "object" else {**schema, "type": "object"}


def _may_give_arguments(key: str, value: Any) -> bool:
    if key in ("arguments", "args", "params", "schema", "return"):
        return key != "return" and bool(value)
    return isinstance(value, Mapping) or (isinstance(value, list) and any(isinstance(x, Mapping) for x in value))


def custom_arguments(tool: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The arguments of a custom tool as a Python type, and as the `parameters` of a function.

    OpenAI reads a custom tool's grammar with llguidance, and its regex as Rust does.
    """
    import pydantic
    import typing_extensions

    syntax, source = _custom_format(tool)
    text: Any = str
    if syntax == "lark":
        text = Annotated[str, lark_grammar(source, {"dialect": "llguidance"}, from_client=True)]
    elif syntax == "regex":
        text = Annotated[str, regex_grammar(source, 0, "llguidance")]
    schema = pydantic.TypeAdapter(text).json_schema()
    schema |= {"description": f"Text of this {syntax} grammar:\n{source}"} if syntax else {}
    make: Any = typing_extensions.TypedDict
    return make("arguments", {_INPUT: text}), {"type": "object", "properties": {_INPUT: schema}, "required": [_INPUT]}


def _custom_format(tool: Mapping[str, Any]) -> tuple[str | None, str]:
    """The syntax and the source of its grammar, if it has one."""
    own = tool.get("custom", tool)
    beside = [key for key in tool if key not in ("type", "custom") and own is not tool]
    for key in [*beside, *[key for key in own if key != "format"]]:
        if key in ("format", "grammar", "parameters", "input_schema", "inputSchema"):
            raise GrammarError(
                f'a custom tool has no {key!r} there. Its grammar goes under "format", beside its name, '
                'and a tool with a schema has the type "function"'
            )
    match own.get("format"):
        case None | {"type": "text"}:
            return None, ""
        case {"type": "grammar", "grammar": {"syntax": "lark" | "regex" as syntax, "definition": str(source)}}:
            return syntax, source
        case {"type": "grammar", "syntax": "lark" | "regex" as syntax, "definition": str(source)}:
            return syntax, source
    raise GrammarError('its format must be {"type": "grammar", "syntax": "lark" or "regex", "definition": ...}')
