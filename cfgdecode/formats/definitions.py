"""Tool definitions as OpenAI's APIs and MCP write them, brought into one form: a name, a description and parameters."""

from collections.abc import Mapping
from typing import Annotated, Any

from cfgdecode import ir
from cfgdecode.errors import GrammarError
from cfgdecode.grammar import Grammar, lark_grammar

_NO_ARGUMENTS = {"type": "object", "additionalProperties": False}
_INPUT = "input"  # The one argument of a custom tool, as in OpenAI's replies.


def as_mapping(tool: Any) -> Any:
    """The MCP and OpenAI packages hand definitions out as Pydantic models."""
    is_model = not callable(tool) and hasattr(tool, "model_dump")
    return tool.model_dump(by_alias=True, exclude_none=True) if is_model else tool


def is_custom(tool: Mapping[str, Any]) -> bool:
    return bool(tool.get("type") == "custom")


def function_definition(tool: Mapping[str, Any]) -> dict[str, Any]:
    """The Chat Completions API nests it under its type, and the Responses API does not."""
    kind = tool.get("type", "function")
    if kind not in ("function", "custom"):
        raise GrammarError(f'its type is {kind!r:.40}, and only "function" and "custom" are supported')
    definition = tool.get(kind, tool)
    if not isinstance(definition, Mapping) or "name" not in definition:
        raise GrammarError('it has no name; a definition is {"type": "function", "function": {"name": ...}}')
    about = {key: definition[key] for key in ("name", "description") if definition.get(key) is not None}
    if is_custom(tool):
        syntax, source = _custom_format(tool)
        text = {"type": "string"} | ({"description": f"Text of this {syntax} grammar:\n{source}"} if syntax else {})
        return about | {"parameters": {"type": "object", "properties": {_INPUT: text}, "required": [_INPUT]}}
    if "inputSchema" in definition and "parameters" not in definition:  # MCP's other fields are for its client.
        return about | {"parameters": definition["inputSchema"]}
    return {key: value for key, value in definition.items() if key != "type"}


def parameters_of(definition: Mapping[str, Any]) -> Mapping[str, Any]:
    schema = definition.get("parameters")
    if schema is None:
        if misplaced := [key for key, value in definition.items() if isinstance(value, Mapping) and key != "return"]:
            raise GrammarError(f'the schema of its arguments must be under "parameters", not {misplaced[0]!r:.40}')
        return _NO_ARGUMENTS
    if not isinstance(schema, Mapping):
        raise GrammarError(f"its parameters must be a JSON Schema, as a dict; got {type(schema).__name__}")
    kind = schema.get("type", "object")
    if kind != "object" and not (isinstance(kind, list) and "object" in kind):
        raise GrammarError(f'its parameters must have the type "object"; got {kind!r:.40}')
    return schema if schema.get("type") == "object" else {**schema, "type": "object"}


def custom_arguments_type(tool: Mapping[str, Any]) -> Any:
    """OpenAI reads a custom tool's grammar with llguidance, and its regex as Rust does."""
    import typing_extensions

    from cfgdecode.frontends.languages import is_empty
    from cfgdecode.frontends.regex import Flavour, lower_pattern

    syntax, source = _custom_format(tool)
    text: Any = str
    if syntax == "lark":
        text = Annotated[str, lark_grammar(source, {"dialect": "llguidance"}, from_client=True)]
    elif syntax == "regex":
        if is_empty(regex := lower_pattern(source, whole_text=True, flavour=Flavour.RUST).regex):
            raise GrammarError("no text matches its regex")
        text = Annotated[str, Grammar(ir.single_terminal(regex))]
    make: Any = typing_extensions.TypedDict
    return make("arguments", {_INPUT: text})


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
