# This module is compiled, with the types in syntax.pxd. An edit takes effect only after `make build`.
"""From the words of a Lark source to its statements. llguidance's additions mean nothing else, so are read."""

from bisect import bisect_left
from string import ascii_letters
from typing import Any

from cfgdecode import ir
from cfgdecode.errors import GrammarError, LimitExceeded
from cfgdecode.frontends.lark.trees import (
    Alias,
    Body,
    Complement,
    Definition,
    Group,
    Import,
    Inline,
    Intersection,
    Item,
    Range,
    Repeat,
    Statements,
    TemplateUse,
    is_terminal_name,
)
from cfgdecode.frontends.lark.words import END, Words
from cfgdecode.frontends.source_text.sources import huge_count, json_at
from cfgdecode.limits import call_limits, check_deadline, past_limit

_NAME_STARTS = frozenset(ascii_letters + "_")
_LEAF_STARTS = _NAME_STARTS | frozenset('"/<')
_ATOM_STARTS = _LEAF_STARTS | frozenset("([~%@")
_STRAYS = frozenset('_"/<')
_LONG_SUFFIXES = frozenset(["~", "{", ".."])
_COUNTS = frozenset("?*+")
_CLOSERS = {"(": ")", "[": "]"}
_SIGN_NAMES = {":": "colon", ")": "closing parenthesis", "]": "closing bracket", "}": "closing brace"}
_STRAY_PROBLEMS = {'"': "this string is not closed", "/": "this pattern is not closed"}
_STRAY_PROBLEMS["'"] = "a string takes double quotes"

_PARAMETRIC = "parametric rules are not supported; for a tool's arguments in any order, use %json"
# What to write in place of each construct whose meaning cannot be kept.
_REFUSED = {
    "@": "llguidance's @name is not supported; put that grammar here, as %json {...} or %lark {...}",
    "%if": f"llguidance's {_PARAMETRIC}",
    "%int_ranges": "llguidance's %int_ranges is not supported; write the ranges as a rule, and check their order later",
    "%grammar_options": "XGrammar's %grammar_options is not supported; leave it out",
    "%structural_tag": "XGrammar's %structural_tag is not supported; Grammar.from_structural_tag reads a whole one",
}
_REFUSED_OPTIONS = {
    "stop": "write suffix=, which keeps the ending in the text",
    "stop_capture": "write suffix=, or give the ending a rule of its own with [capture]",
    "max_tokens": "bound the characters instead, as in /.{0,200}/",
    "max_chars": "bound the pattern instead, as in /.{0,200}/",
    "temperature": "leave it out, and set the temperature of the whole request",
}


def statements(words: Words, *, is_trusted: bool = False) -> Statements:
    return _Parser(words, is_trusted).statements(END)


def _is_name(word: str) -> bool:
    return word[0] in _NAME_STARTS and word != "_"


def _is_line_break(word: str) -> bool:
    return word.startswith(("\n", "\r\n"))


def _is_number(word: str) -> bool:
    return word.lstrip("+-").isdecimal()


def _counted(item: Item, sign: str) -> Repeat:
    return Repeat(item, 1 if sign == "+" else 0, 1 if sign == "?" else None, sign)


class _Parser:
    def __init__(self, words: Words, is_trusted: bool) -> None:
        self._words, self._list, self._at = words, words.list, 0
        self._depth, self._deepest = 0, ir.MAX_COUNT if is_trusted else call_limits().nesting
        self._definition = Definition("", None)  # The one that is being read.

    # Statements

    def statements(self, closer: str) -> Statements:
        imports, definitions, llguidance = [], [], None
        while (word := self._list[self._at]) != closer:
            if word[0] in "\r\n" and _is_line_break(word):
                self._at += 1
                continue
            if word[0] != "%":
                definitions.append(("", self._define()))
            elif word == "%import":
                imports.append(self._import())
            elif word == "%declare":
                definitions += [("", each) for each in self._declare()]
            elif word in ("%override", "%extend"):
                self._at += 1
                definitions.append((word, self._define()))
            elif word == "%ignore":
                ignored = self._definition = Definition(word, None, self._words, self._at + 1, is_terminal=True)
                self._at += 1
                ignored.body = self._body()
                definitions.append((word, ignored))
            elif word == "%llguidance":
                llguidance = {**(llguidance or {}), **self._llguidance_options()}
                continue
            else:
                raise self._unexpected()
            if _is_line_break(word := self._list[self._at]):
                self._at += 1
            elif word != closer or closer == END:
                raise self._unexpected()
            if len(definitions) % 256 == 255:
                check_deadline()
        return Statements(imports, definitions, llguidance)

    def _define(self) -> Definition:
        word = self._list[self._at]
        name = word.lstrip("!?")
        if name[:1] not in _NAME_STARTS or name == "_":
            raise self._unexpected()
        definition = self._definition = Definition(name, None, self._words, self._at, name.isupper())
        if name != word:
            definition.modifiers = word[: -len(name)]
            if "?" in definition.modifiers and name[0] == "_":
                raise self._error("a rule whose name begins with _ cannot have the modifier ?")
        self._at += 1
        if self._list[self._at] != ":":
            self._head(definition)
        self._at += 1
        definition.body = self._body()
        definition.size = self._at - definition.index
        return definition

    def _head(self, definition: Definition) -> None:
        if not definition.is_terminal and self._takes("["):
            self._option(definition)
            while self._takes(","):
                self._option(definition)
            self._expect("]")
        if not definition.is_terminal and self._takes("{"):
            definition.parameters = tuple(self._names(",", rules_only=True))
            self._expect("}")
        if self._takes("."):
            if not _is_number(self._list[self._at]) or len(self._list[self._at]) > 100:
                raise self._unexpected()
            definition.priority = int(self._next())
        if self._list[self._at] != ":":
            raise self._unexpected(":")

    def _option(self, definition: Definition) -> None:
        name = self._list[self._at]
        if name in _REFUSED_OPTIONS:
            engine = "XGrammar" if name == "max_chars" else "llguidance"
            raise self._error(f"{engine}'s {name}= is not supported; {_REFUSED_OPTIONS[name]}")
        if name not in ("lazy", "suffix", "capture"):
            raise self._error("of llguidance's options for a rule, only lazy, suffix= and capture are supported")
        self._at += 1
        if name == "lazy":
            definition.is_lazy = True
        elif name == "suffix":
            self._expect("=")
            definition.suffix = self._value(definition.used)
        elif not self._takes("="):
            definition.capture = definition.name
        elif self._list[self._at][0] == '"' == self._list[self._at][1:][-1:]:
            definition.capture = self._next()[1:-1]
        else:
            raise self._unexpected()

    def _import(self) -> Import:
        self._at += 1
        is_relative = self._takes(".")
        start, path = self._at, self._names(".")
        if self._takes("("):
            aliases = {name: name for name in self._names(",")}
            self._expect(")")
        else:
            name = path.pop()
            aliases = {name: self._names("")[0] if self._takes("->") else name}
        if not path:
            raise self._words.error(f"nothing was imported from the grammar {min(aliases)}", start)
        return Import(tuple(path), is_relative, aliases, start)

    def _declare(self) -> list[Definition]:
        self._at += 1
        declared: list[Definition] = []
        while not declared or _is_name(self._list[self._at]):
            (name,) = self._names("")
            declared.append(Definition(name, None, self._words, self._at - 1, is_terminal_name(name)))
        return declared

    def _llguidance_options(self) -> dict[str, Any]:
        start, options = self._at, self._json()
        if not isinstance(options, dict):
            raise self._words.error("%llguidance takes a JSON object", start)
        for name, advice in ("allow_invalid_utf8", "a grammar describes text"), ("ignore_once", "use a rule instead"):
            if options.get(name):
                raise self._words.error(f"llguidance's option {name} is not supported: {advice}", start)
        return options

    def _names(self, separator: str, rules_only: bool = False) -> list[str]:
        names: list[str] = []
        while not names or self._takes(separator):
            if not _is_name(word := self._list[self._at]) or (rules_only and is_terminal_name(word)):
                raise self._unexpected()
            names.append(self._next())
        return names

    # Bodies

    def _body(self, is_operand: bool = False) -> Body:
        """Most of a grammar's words pass through this loop, so it takes the plainest items itself."""
        words, at, used = self._list, self._at, self._definition.used
        items: list[Item] = []
        options = [items]
        while True:
            while (first := (word := words[at])[0]) in _ATOM_STARTS:
                if first in _LEAF_STARTS and (after := words[at + 1]) not in _LONG_SUFFIXES and word not in _STRAYS:
                    if first in _NAME_STARTS:
                        used.append(word)
                    items.append(_counted(word, after) if after in _COUNTS else word)
                    at += 2 if after in _COUNTS else 1
                else:
                    self._at = at
                    items.append(self._repeated(self._atom()))
                    at = self._at
            self._at = at
            if word in ("&", "->") and not is_operand:
                self._end_option(items)
                at, word = self._at, words[self._at]
            if word != "|" or is_operand:
                return options
            options.append(items := [])
            at += 1

    def _end_option(self, items: list[Item]) -> None:
        operands = [items.copy()]
        while self._takes("&"):
            if not operands[-1] or self._list[self._at][0] not in _ATOM_STARTS:
                raise self._words.error("bad Lark syntax: & needs a terminal on each side", self._at - 1)
            operands += self._body(is_operand=True)
            items[:] = [Intersection(operands)]
        if self._takes("->"):
            items.append(Alias(self._names("", rules_only=True)[0]))

    def _atom(self) -> Item:
        word = self._list[self._at]
        if word not in ("(", "[", "~", "%lark"):
            return self._value(self._definition.used)
        self._descend()
        self._at += 1
        item: Item
        if word == "~":
            item = Complement(self._atom())
        elif word == "%lark":
            start, outer = self._at - 1, self._definition
            self._expect("{")
            item, self._definition = Inline(word, self.statements("}"), self._words, start), outer
            self._at += 1
        else:
            item = Group(self._body(), word == "[")
            self._expect(_CLOSERS[word])
        self._depth -= 1
        return item

    def _descend(self) -> None:
        """Compiled code has no recursion limit, so each recursion of the parser must pass through here."""
        self._depth += 1
        if self._depth > self._deepest:
            place = self._words.source.place(self._words.offsets[self._at])
            raise LimitExceeded(f"{past_limit('nesting', 'the depth of the brackets')}, at {place}")

    def _value(self, names: list[str]) -> Item:
        """A name that stands alone is added to `names`."""
        start, word = self._at, self._list[self._at]
        if word in ("%json", "%regex"):
            return Inline(word, self._json(), self._words, start)
        if word[0] not in _LEAF_STARTS or word in _STRAYS:
            raise self._unexpected()
        self._at += 1
        if word[0] == '"' and self._takes(".."):
            if self._list[self._at][0] != '"' or self._list[self._at] in _STRAYS:
                raise self._unexpected()
            return Range(word, self._next())
        if word[0] not in _NAME_STARTS:
            return word
        if self._list[self._at] == "{" and not is_terminal_name(word) and not self._begins_counts():
            return self._template_use(word)
        names.append(word)
        return word

    def _template_use(self, name: str) -> TemplateUse:
        use, definition = TemplateUse(name, []), self._definition
        if not isinstance(definition.templates, list):
            definition.passed, definition.templates = [], []
        self._descend()
        while not use.arguments or self._list[self._at] == ",":
            self._at += 1
            use.arguments.append(self._value(definition.passed))
        self._expect("}")
        self._depth -= 1
        definition.templates.append(use)
        return use

    def _begins_counts(self) -> bool:
        return self._list[self._at + 1] == "," or _is_number(self._list[self._at + 1])

    def _repeated(self, item: Item) -> Item:
        start, sign = self._at, self._list[self._at]
        if sign in _COUNTS:
            self._at += 1
            return _counted(item, sign)
        most: int | None
        if sign == "~" and _is_number(self._list[start + 1]):
            self._at += 1
            least = self._count(start)
            most = self._count(start) if self._takes("..") else least
        elif sign == "{" and self._begins_counts():
            self._at += 1
            most = least = 0 if self._list[self._at] == "," else self._count(start)
            if self._takes(","):
                most = None if self._list[self._at] == "}" else self._count(start)
            self._expect("}")
        else:
            return item
        if least < 0 or (most is not None and most < least):
            raise self._words.error(f"{''.join(self._list[start : self._at])} is no range of counts", start)
        return Repeat(item, least, most, "~")

    def _count(self, start: int) -> int:
        if not _is_number(word := self._list[self._at]):
            raise self._unexpected()
        if len(word) > 20 or int(word) >= ir.MAX_COUNT:
            raise huge_count(self._words.source.place(self._words.offsets[start]))
        return int(self._next())

    def _json(self) -> Any:
        """The value after a directive. JSON splits into words too, so the next word begins where the value ends."""
        offsets, directive = self._words.offsets, self._list[self._at]
        value, stop = json_at(self._words.source, offsets[self._at] + len(directive), f"what follows {directive}")
        self._at = bisect_left(offsets, stop)
        return value

    # Words

    def _next(self) -> str:
        self._at += 1
        return self._list[self._at - 1]

    def _takes(self, sign: str) -> bool:
        is_there = self._list[self._at] == sign
        self._at += is_there
        return is_there

    def _expect(self, sign: str) -> None:
        if not self._takes(sign):
            raise self._unexpected(sign)

    def _error(self, problem: str) -> GrammarError:
        return self._words.error(problem, self._at)

    def _unexpected(self, missing: str = "") -> GrammarError:
        word, text, offset = self._list[self._at], self._words.source.text, self._words.offsets[self._at]
        if word in _REFUSED:
            return self._error(_REFUSED[word])
        if text.endswith(".lark") and len(text.split()) == 1:
            problem = "this is a file's name, not its text (Grammar.from_file takes a path)"
        elif word == "{" and self._list[self._at + 1].lstrip() in ("", '"grammars"') and '"grammars"' in text:
            problem = "this is llguidance's JSON list of grammars; pass the text of its lark_grammar"
        elif text.startswith("::=", max(offset - 1, 0)):
            problem = "::= belongs to GBNF (Grammar.from_gbnf reads that)"
        elif "::" in (text[max(offset - 1, 0) : offset + 1], text[offset : offset + 2]):
            return self._error(f"llguidance's {_PARAMETRIC}")
        elif word in _STRAY_PROBLEMS:
            problem = _STRAY_PROBLEMS[word]
        else:
            problem = (
                "unexpected end of the line" if word == END or _is_line_break(word) else f"unexpected {word!r:.40}"
            )
            problem += f", where a {_SIGN_NAMES[missing]} may be missing" if missing in _SIGN_NAMES else ""
        return self._error(f"bad Lark syntax: {problem}")
