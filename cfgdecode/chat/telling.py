"""Puts into a chat what the model would not see otherwise: the form of its answer, and its tools."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any
from weakref import WeakKeyDictionary

from cfgdecode.chat.descriptions import describe_answer, describe_tools
from cfgdecode.chat.messages import Chat, Render, texts_of, with_text
from cfgdecode.formats.tools import Tools, call_text, is_required, shown_definitions
from cfgdecode.frontends.checks import Check
from cfgdecode.grammar import Grammar, is_json, subject_of

_known: WeakKeyDictionary[Grammar, tuple[str, list[str]]] = WeakKeyDictionary()
_BETWEEN_WORDS = re.compile(r"""[\s"'\\]+""")


def tool_definitions(answer: Grammar | None) -> list[dict[str, Any]]:
    """What the chat template is given as `tools`."""
    return shown_definitions(answer) if isinstance(answer, Tools) else []


def description_for(chat: Chat, answer: Grammar | None, render: Render) -> str:
    """It is empty if there is nothing to tell, or the chat or its template tells it already."""
    if answer is None:
        return ""
    if answer not in _known:
        description, signs = _description_and_signs(answer)
        # JSON allows a lone surrogate, which would stop the tokenizer.
        _known[answer] = description.encode(errors="backslashreplace").decode(), signs
    description, signs = _known[answer]
    if not description or (isinstance(answer, Tools) and render(chat) != render(chat, tools=None)):
        return ""
    told = _squeezed("\n".join(text for message in chat for text in texts_of(message)))
    return "" if _squeezed(description) in told or (signs and all(sign in told for sign in signs)) else description


def descriptions_of_checks(chat: Chat, checks: Iterable[Check]) -> list[str]:
    """Such as the tables of a database. Those that the chat has already are left out."""
    found = dict(each for check in checks for each in check.descriptions())
    told = "\n".join(text for message in chat for text in texts_of(message)).lower() if found else ""
    return [text for text, signs in found.items() if not all(sign.lower() in told for sign in signs)]


def _description_and_signs(answer: Grammar) -> tuple[str, list[str]]:
    """The signs all stand in a prompt that has the schema, whatever its layout, quotes and order of keys."""
    if isinstance(answer, Tools):
        definitions = shown_definitions(answer)
        # Where a call is required, the mask shows its form, and an example only distracts.
        example = "" if is_required(answer) else call_text(answer, "NAME", '{"KEY": VALUE}')
        functions = [each["function"] for each in definitions]
        signs = [sign for each in functions for sign in (f"name:{each['name']}", *_signs(each.get("parameters")))]
        return describe_tools(definitions, example), list(map(_squeezed, signs))
    if (subject := subject_of(answer)) is None:
        return "", []
    schema, documents = subject.read()
    return describe_answer(schema, documents, is_json=is_json(answer)), list(map(_squeezed, _signs(schema)))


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
    """Small models answer best with it in the system's message. Without one, it goes before the question."""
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
