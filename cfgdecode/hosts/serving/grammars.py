"""From the text that a client sent to a Grammar, which later requests share."""

from __future__ import annotations

import json
import re
import threading
from collections import OrderedDict
from typing import Any

from cfgdecode.errors import GrammarError, for_a_client
from cfgdecode.formats.transport import from_request, is_from_a_generator
from cfgdecode.grammar import Grammar, lark_grammar
from cfgdecode.hosts.serving.settings import Settings
from cfgdecode.limits import one_call

MOST_GRAMMARS, MOST_CHARACTERS = 256, 2**24
# vLLM looks for "::=" anywhere, and so misreads a Lark grammar that has it in a string.
_GBNF_START = re.compile(r"(?:\s|#[^\r\n]*[\r\n])*[\w-]+\s*::=")


@one_call
@for_a_client()
def compile_source(kind: str, source: str, whitespace: str, settings: Settings) -> Grammar:
    """The grammar of a client's source, for a kind that is named as in vLLM. No file is read for it."""
    options: dict[str, Any] = {"whitespace": whitespace, "key_order": settings.key_order, "ignore": settings.ignore}
    match kind:
        case "JSON":
            return Grammar.from_json_schema(source, **options)
        case "JSON_OBJECT":
            return Grammar.from_json_schema({"type": "object"}, whitespace=whitespace)
        case "REGEX":
            return Grammar.from_regex(source)
        case "CHOICE":
            return Grammar.from_choices(json.loads(source))
        case "GRAMMAR" if is_from_a_generator(source):
            return from_request(source)
        case "GRAMMAR" if _GBNF_START.match(source):
            return Grammar.from_gbnf(source)
        case "GRAMMAR":
            return lark_grammar(source, {}, from_client=True)
        case "STRUCTURAL_TAG":
            return Grammar.from_structural_tag(source, **options)
    raise GrammarError(f"structured output of the kind {kind} is not supported")


class _Entry:
    def __init__(self) -> None:
        self.compiling = threading.Lock()
        self.grammar: Grammar | None = None


class GrammarCache:
    """An LRU cache of grammars. The core keeps its states and masks by Grammar object, so a hit shares those too."""

    def __init__(
        self, settings: Settings, *, most_grammars: int = MOST_GRAMMARS, most_characters: int = MOST_CHARACTERS
    ) -> None:
        self._settings = settings
        self._most_grammars, self._most_characters = most_grammars, most_characters
        self._entries: OrderedDict[tuple[str, str, str], _Entry] = OrderedDict()
        self._characters = 0
        self._lock = threading.Lock()

    def get(self, kind: str, source: str, whitespace: str) -> Grammar:
        """Threads that want the same new grammar wait for one compilation. Others do not wait."""
        key = kind, source, whitespace
        with self._lock:
            entry = self._entries.get(key)
            if entry is None:
                entry = self._entries[key] = _Entry()
                self._characters += len(source)
            self._entries.move_to_end(key)
        try:
            with entry.compiling:
                if entry.grammar is None:
                    entry.grammar = self._settings.limits.call(compile_source, *key, self._settings)
                return entry.grammar
        finally:
            with self._lock:
                # A source that failed must not evict a good one.
                if entry.grammar is None and self._entries.get(key) is entry:
                    self._drop(key)
                while len(self._entries) > self._most_grammars or self._characters > self._most_characters:
                    self._drop(next(iter(self._entries)))

    def _drop(self, key: tuple[str, str, str]) -> None:
        del self._entries[key]
        self._characters -= len(key[1])
