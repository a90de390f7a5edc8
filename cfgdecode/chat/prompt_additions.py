"""Adds to a chat what the model would not see otherwise: the form of its answer, and its tools."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from cfgdecode.chat.descriptions import MOST_LINES, describe_answer, describe_parameter, describe_tools
from cfgdecode.chat.messages import Chat, Render, texts_of, with_text
from cfgdecode.chat.omissions import Probe
from cfgdecode.formats.argument_styles import NAME
from cfgdecode.formats.reasoning import Reasoning, answer_of
from cfgdecode.formats.tools import (
    Tools,
    call_text,
    final_answer,
    has_own_markers,
    is_required,
    shown_definitions,
    turn_of,
)
from cfgdecode.formats.turns import ID, INDEX, between_markers
from cfgdecode.frontends.checks import Check
from cfgdecode.frontends.provenance.subjects import Parts, Subject
from cfgdecode.grammar import Grammar, is_json, subject_of

_BETWEEN_WORDS = re.compile(r"""[\s"'\\]+""")
_ANY_CHAT = [{"role": "user", "content": "Hello."}]


class _Description(NamedTuple):
    text: str
    signs: list[str]  # Texts that a prompt has if it quotes the schema, whatever its layout, quotes and order of keys.

    def is_in(self, told: str) -> bool:
        """Whether the prompt has this description already. `told` is the prompt's text after `_squeezed`."""
        return _squeezed(self.text) in told or (bool(self.signs) and all(_squeezed(x) in told for x in self.signs))


class _Contents(NamedTuple):
    """Everything that can be described about a grammar, whatever the template."""

    definitions: list[dict[str, Any]]
    probe: Probe
    tools: _Description
    examples: list[str]  # An example of a call, in each format that the grammar enforces.
    may_be_foreign: bool  # Whether those formats may be other than the one that the model was trained on.
    answers: list[_Description]


_known: WeakKeyDictionary[Grammar, _Contents] = WeakKeyDictionary()


def tool_definitions(answer: Grammar | None, render: Render | None = None) -> list[dict[str, Any]]:
    """What the chat template is given as `tools`. Given `render`, a template that fails on them gets simpler ones."""
    definitions = [] if answer is None else _contents(answer).definitions
    if definitions and render and render(_ANY_CHAT, tools=definitions) is None:
        simpler = list(map(_with_flat_parameters, definitions))
        return definitions if render(_ANY_CHAT, tools=simpler) is None else simpler
    return definitions


def _with_flat_parameters(definition: dict[str, Any]) -> dict[str, Any]:
    """The definition with only a type and a description for each parameter. The description says all the rest."""
    parameters, properties = definition["function"]["parameters"], {}
    for name, schema in parameters["properties"].items():
        kind = schema.get("type") if isinstance(schema, dict) else None
        description = describe_parameter(parameters, name)
        properties[name] = {"type": kind if isinstance(kind, str) else "object", "description": description}
    flat = {"type": "object", "properties": properties, "required": parameters["required"]}
    return {**definition, "function": {**definition["function"], "parameters": flat}}


def description_for(chat: Chat, answer: Grammar | None, render: Render, *, with_tools: bool = True) -> str:
    """The text to add to a chat.

    It is empty if there is nothing to say, or the chat or its template says it already.
    """
    if answer is None:
        return ""
    contents = _contents(answer)
    if not (wanted := [*(_tool_descriptions(chat, contents, render) if with_tools else ()), *contents.answers]):
        return ""
    told = _squeezed("\n".join(text for message in chat for text in texts_of(message)))
    description = "\n\n".join(each.text for each in wanted if not each.is_in(told))
    return description.encode(errors="backslashreplace").decode()  # A lone surrogate would stop the tokenizer.


def _tool_descriptions(chat: Chat, contents: _Contents, render: Render) -> Iterator[_Description]:
    """Descriptions of whatever the template does not write about the tools itself."""
    if not contents.definitions:
        return
    if (text := render(chat)) == render(chat, tools=None):
        yield contents.tools._replace(text="\n".join([contents.tools.text, *map(_how_to_call, contents.examples)]))
        return
    if omitted := contents.probe.omitted(str(render(chat, tools=contents.probe.definitions))):
        yield _Description(describe_tools(omitted, "More about the parameters of the tools:"), [])
    if contents.may_be_foreign:
        yield from (_Description(_how_to_call(x), []) for x in contents.examples if x.split()[0] not in str(text))


def _example_of_a_call(tools: Tools) -> str:
    calls = turn_of(tools).format
    if calls.arguments_key is not None:
        return call_text(tools, "NAME", '{"KEY": VALUE}')
    arguments = '{"KEY": VALUE}'
    if (style := calls.style) is not None:
        (opening, closing), quote = style.strings[0], style.quotes[:1]
        arguments = f"{style.before_name}KEY{opening}{quote}VALUE{quote}{closing.replace(NAME, 'KEY')}"
    call = calls.opening + calls.heads[0] + arguments + calls.tail + calls.closing
    return call.replace(NAME, "NAME").replace(ID, "ID").replace(INDEX, "0").strip()


def _how_to_call(example: str) -> str:
    return f"To call one, write:\n{example}"


def descriptions_of_checks(chat: Chat, checks: Iterable[Check]) -> list[str]:
    """What checks want the model to know, such as a database's tables, except what the chat says already."""
    found = dict(each for check in checks for each in check.descriptions())
    told = "\n".join(text for message in chat for text in texts_of(message)).lower() if found else ""
    return [text for text, signs in found.items() if not all(sign.lower() in told for sign in signs)]


def _contents(answer: Grammar) -> _Contents:
    if answer not in _known:
        parts = _unfolded(answer)
        tools = [each for each in (*parts.alternatives, *parts.pieces) if isinstance(each, Tools)]
        # Two parts may offer the same tool, as when it may be called before a text or after it.
        definitions = list({repr(x): x for each in tools for x in shown_definitions(each)}.values())
        functions = [each["function"] for each in definitions]
        signs = [sign for each in functions for sign in (f"name:{each['name']}", *_signs(each["parameters"]))]
        # Where nothing but a call is allowed, the mask shows its form, and an example only distracts.
        is_forced = isinstance(answer, Tools) and is_required(answer)
        _known[answer] = _Contents(
            definitions,
            Probe(definitions),
            _Description(describe_tools(definitions, "You can call these tools."), signs),
            [] if is_forced else list(dict.fromkeys(map(_example_of_a_call, tools))),
            any(has_own_markers(each) or turn_of(each).format == between_markers() for each in tools),
            list(_within_limit(_answer_descriptions(parts))),
        )
    return _known[answer]


def _unfolded(grammar: Grammar | None) -> Parts:
    """The parts of a grammar, or else the grammar itself, including the answers of any `Tools` and `Reasoning`."""
    if isinstance(grammar, Tools):
        answer = final_answer(grammar)
        return Parts([grammar]) if answer is None else Parts.of_choice([Parts([grammar]), _unfolded(answer)])
    if isinstance(grammar, Reasoning):
        return Parts.inside_a_text([_unfolded(answer_of(grammar)[0])]) or Parts([None])
    subject = None if grammar is None else subject_of(grammar)
    if not isinstance(subject, Parts):
        return Parts([grammar if subject else None])
    alternatives = [Parts([x]) if isinstance(x, str) else _unfolded(x) for x in subject.alternatives]
    return Parts.of_choice([*alternatives, Parts.inside_a_text(map(_unfolded, subject.pieces)) or Parts([])])


def _answer_descriptions(parts: Parts) -> Iterator[_Description]:
    has_tools = any(isinstance(each, Tools) for each in parts.alternatives)
    alternatives, pieces = [list(_schemas(each)) for each in (parts.alternatives, parts.pieces)]
    literals = [each for each in parts.alternatives if isinstance(each, str) and each.strip()]
    # Otherwise the model would be told only of the other alternatives.
    if literals and (alternatives or pieces or has_tools):
        alternatives.append(({"enum": literals}, {}, False))
    verb = "you may answer" if None in parts.alternatives else "answer"
    first = f"If you call no tool, {verb}" if has_tools else verb.capitalize()
    for schemas, openings in (
        (alternatives, (first, "Or answer")),
        (pieces, ("In one part of your reply, answer", "In another part, answer")),
    ):
        for index, (schema, documents, is_in_json) in enumerate(schemas):
            if text := describe_answer(schema, documents, is_json=is_in_json, opening=openings[index > 0]):
                yield _Description(text, list(_signs(schema)))


def _schemas(parts: Iterable[Any]) -> Iterator[tuple[Any, dict[str, Any], bool]]:
    """For each part that has a schema: the schema, its documents, and whether the part's text is JSON."""
    for part in parts:
        if isinstance(part, Grammar) and isinstance(subject := subject_of(part), Subject):
            yield *subject.read(), is_json(part)


def _within_limit(descriptions: Iterable[_Description]) -> Iterator[_Description]:
    lines = 0
    for each in descriptions:
        if lines >= MOST_LINES:
            yield _Description("and more", [])
            return
        lines += 1 + each.text.count("\n")
        yield each


def _signs(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict):
        if isinstance(keys := schema.get("properties"), dict) and keys:
            yield from ("properties:{", *[f"{key}:" for key in keys])
        else:
            keywords = [each for each in ("type", "$ref") if isinstance(schema.get(each), str)]
            yield from (f"{each}:{schema[each]}" for each in keywords)


def _squeezed(text: str) -> str:
    return _BETWEEN_WORDS.sub("", text)


def with_description(chat: Chat, description: str, render: Render) -> Chat:
    """Adds the description to the system message, where it helps small models most, or else before the question."""
    if chat[0]["role"] in ("system", "developer"):
        told = [with_text(chat[0], description, "\n\n"), *chat[1:]]
    else:
        told = [{"role": "system", "content": description}, *chat]
    if render(told) not in (None, render(chat)):
        return told
    index = max([index for index, message in enumerate(chat) if message["role"] == "user"], default=0)
    content = chat[index].get("content") or ""
    opening = description + "\n\n"
    content = [{"type": "text", "text": opening}, *content] if isinstance(content, list) else f"{opening}{content}"
    return [*chat[:index], {**chat[index], "content": content}, *chat[index + 1 :]]
