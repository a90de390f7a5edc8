# This module is compiled, with the types in syntax.pxd. An edit takes effect only after `make build`.
"""Reading GBNF, with XGrammar's additions. A rule's body is an expression tree of `ir` with more kinds of leaf."""

import re
import string
from typing import Any

from cfgdecode import ir
from cfgdecode.errors import GrammarError, LimitExceeded, warn
from cfgdecode.frontends.gbnf.nodes import REFERENCE, TOKEN, RuleName
from cfgdecode.frontends.source_text.sources import Source, huge_count
from cfgdecode.frontends.source_text.token_sets import token_set
from cfgdecode.limits import check_deadline

_DEEPEST = 40  # A deeper part of a body becomes a rule of its own, so that trees can be walked recursively.

_SYNTAX = r"""(?P<space> (?: \s+ | \#[^\r\n]* )+ )
    | (?P<head> NAME ) [ \t]* ::=
    | (?P<options> NAME ) [ \t]* \[ [^\]\[\r\n]* \] [ \t]* ::=
    | (?P<name> NAME )
    | (?P<hint> \( = )
    | (?P<string> " [^"\\]* (?: \\. [^"\\]* )* " )
    | (?P<set> \[ [^\]\\]* (?: \\. [^\]\\]* )* \] )
    | (?P<repeat> [*+?] | \{ \s* (?P<least> \d+ ) \s* (?: (?P<comma> , ) \s* (?: (?P<most> \d+ ) | -1 )? \s* )? \} )
    | (?P<token> !? < [^\s>]* > )
    | (?P<sign> . )"""
_WORDS = re.compile(_SYNTAX.replace("NAME", r"[\w-]+"), re.VERBOSE | re.DOTALL | re.ASCII)
# To llama.cpp a dot is any character, wherever it stands. XGrammar has it in names.
_DOTTED_HEAD = re.compile(r"^[ \t]*[\w-]+\.[\w.-]*[ \t]*::=", re.MULTILINE | re.ASCII)
_MACROS = {"Regex", "Substring", "Token", "ExcludeToken", "TagDispatch", "TokenTagDispatch"}
_CHARACTER = r"\\x[0-9a-fA-F]{1,2}|\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8}|\\.|."
_CHARACTERS = re.compile(_CHARACTER, re.DOTALL)
_SET_MEMBERS = re.compile(f"({_CHARACTER})(?:-({_CHARACTER}))?", re.DOTALL)
_LONG_HEX = re.compile(r"\\x[0-9a-fA-F]{4}")
_ESCAPES = dict(zip("0abefnrtv" + string.punctuation, "\0\a\b\x1b\f\n\r\t\v" + string.punctuation, strict=True))
_COUNTS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_STRAY = {
    '"': "this string is not closed",
    "[": "this character class is not closed",
    "{": "a repetition is {m}, {m,} or {m,n}",
    **dict.fromkeys("!<", "a token is <name> or <[id]>, and ! stands only before one"),
    "'": "a string takes double quotes",
    ")": "this parenthesis closes nothing",
}


def parse(source: Source, start: str) -> tuple[dict[str, ir.Regex], int]:
    """Each rule's body, by name, and the offset of `start`. As in llama.cpp, a rule's last definition holds."""
    return _Parser(source).rules(start)


class _Group:
    """An open parenthesis, or a whole body."""

    def __init__(self, offset: int, is_hint: bool = False) -> None:
        self.offset = offset
        self.is_hint = is_hint  # XGrammar's promise of what follows a rule. It constrains nothing.
        self.options: list[list[ir.Regex]] = [[]]
        self.depth = 0  # Of its deepest item.
        self.last_depth = 0

    def add(self, item: ir.Regex, depth: int = 0) -> None:
        self.options[-1].append(item)
        self.depth, self.last_depth = max(self.depth, depth), depth

    def tree(self) -> ir.Regex:
        options = [_sequence(items) for items in self.options]
        return options[0] if len(options) == 1 else (ir.ALT, *options)


def _sequence(items: list[ir.Regex]) -> ir.Regex:
    """Older converters write `x{0,n}` as `x?`, n times over, and a text can be read through that in very many ways."""
    parts: list[ir.Regex] = []
    before, count = None, 0
    for item in items:
        count = count + 1 if _is_optional(item) and item == before else 1
        if count > 1:
            parts[-1] = ir.repeat(item[1], 0, count)
        else:
            parts.append(item)
        before = item
    return "" if not parts else parts[0] if len(parts) == 1 else (ir.SEQ, *parts)


def _is_optional(item: ir.Regex) -> bool:
    return not isinstance(item, str) and item[0] == ir.REPEAT and item[2:4] == (0, 1)


class Scanner:
    """The words of a source, one at a time. The kind of a word is the name of its group in `pattern`."""

    def __init__(self, text: str) -> None:
        self.pattern = _WORDS
        if _DOTTED_HEAD.search(text):
            self.pattern = re.compile(_SYNTAX.replace("NAME", r"[\w-][\w.-]*"), _WORDS.flags)
        self._text = text
        self.kind, self.start, self.stop = "", 0, 0

    def advance(self) -> bool:
        """Moves to the next word that is no space or comment, and returns whether there is one."""
        while self.stop < len(self._text):
            self.start = self.stop
            if not self._takes_common_word():
                found = self.match()
                self.kind, self.stop = found.lastgroup or "", found.end()
            if self.kind != "space":
                return True
        return False

    def word(self) -> str:
        return self._text[self.start : self.stop]

    def match(self) -> re.Match[str]:
        found = self.pattern.match(self._text, self.start)
        assert found is not None  # Any character is a word.
        return found

    def _takes_common_word(self) -> bool:
        """Once compiled, this reads most words several times as fast as the pattern does."""
        first, at = self._text[self.start], self.start + 1
        if first in " \t\n":
            self.kind = "space"
        elif first in "|)" or (first == "(" and self._at(at) != "="):
            self.kind = "sign"
        elif first in "*+?":
            self.kind = "repeat"
        elif first == '"':
            while at < len(self._text) and self._at(at) != '"':
                at += 2 if self._at(at) == "\\" else 1
            if at >= len(self._text):
                return False
            self.kind, at = "string", at + 1
        elif _is_in_names(first):
            while _is_in_names(self._at(at)):
                at += 1
            after = at
            while self._at(after) in " \t":
                after += 1
            if self._at(after) in ":[.":  # It may be the head of a rule, or a name with dots.
                return False
            self.kind = "name"
        else:
            return False
        self.stop = at
        return True

    def _at(self, offset: int) -> str:
        return self._text[offset] if offset < len(self._text) else "\0"


def _is_in_names(character: str) -> bool:
    return "a" <= character <= "z" or "A" <= character <= "Z" or "0" <= character <= "9" or character in "_-"


class _Parser:
    """It keeps its own stack: older converters write a bounded repeat as groups nested thousands deep."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._rules: dict[str, ir.Regex] = {}
        self._first_uses: dict[str, int] = {}
        self._offsets: dict[str, int] = {}
        self._name = ""
        self._groups: list[_Group] = []
        self._macros: set[str] | None = None
        self._words = Scanner(str.__str__(source.text))

    def _is_macro(self, name: str) -> bool:
        """A rule of the grammar's own takes the place of the macro with its name."""
        if self._macros is None:
            heads = re.findall(rf"(?a)(?<![\w-])({'|'.join(_MACROS)})[ \t]*::=", self._source.text)
            self._macros = _MACROS - set(heads)
        return name in self._macros and bool(re.compile(r"\s*\(").match(self._source.text, self._words.stop))

    def rules(self, start: str) -> tuple[dict[str, ir.Regex], int]:
        words = self._words
        while words.advance():
            if words.kind == "head":
                self._end_rule()
                self._name, self._groups = words.word().rstrip(" \t:="), [_Group(words.start)]
            elif words.kind == "options":
                problem = "XGrammar's options for a rule are not supported; Lark's syntax has lazy, suffix= and capture"
                raise self._source.error(problem, words.match().end("options"))
            else:
                self._read(words.kind, words.word(), words.start)
        self._end_rule()
        for name, offset in self._first_uses.items():
            if name not in self._rules:
                raise self._source.error(f"rule '{name}' used but not defined", offset)
        if start not in self._rules:
            raise GrammarError(f"{self._source.name or 'the grammar'} has no rule {start!r} to start from")
        return self._rules, self._offsets[start]

    def _end_rule(self) -> None:
        if len(self._groups) > 1:
            raise self._error("this parenthesis is not closed", self._groups[-1].offset)
        if self._groups:
            body = self._groups[0]
            self._rules[self._name], self._offsets[self._name] = body.tree(), body.offset
            if len(self._rules) % 256 == 0:
                check_deadline()  # It is Python, so signals are heard there, and other threads get their turn.

    def _read(self, kind: str, text: str, offset: int) -> None:
        if not self._groups:
            raise self._error("a rule begins with its name and ::=", offset)
        group = self._groups[-1]
        if text in _MACROS and self._is_macro(text):
            group.add(self._macro(text, offset))
        elif kind == "name":
            self._first_uses.setdefault(text, offset)
            group.add((REFERENCE, text))
        elif kind == "string":
            group.add(self._string(text, offset))
        elif kind == "set":
            group.add(self._set(offset + 1, offset + len(text) - 1))
        elif kind == "repeat":
            if not group.options[-1]:
                raise self._error("there is nothing to repeat", offset)
            least, most = _COUNTS.get(text) or self._counts(self._words.match())
            self._add_nested(ir.repeat(group.options[-1].pop(), least, most), group.last_depth + 1)
        elif kind == "token":
            group.add(self._tokens(text, offset))
        elif text == ".":
            group.add(ir.ANY_CHAR)
        elif text == "|":
            group.options.append([])
        elif text in ("(", "(="):
            self._groups.append(_Group(offset, kind == "hint"))
        elif text == ")" and len(self._groups) > 1:
            if not self._groups.pop().is_hint:
                self._add_nested(group.tree(), group.depth + 2)
        else:
            raise self._error(_STRAY.get(text, f"unexpected {text!r}"), offset)

    def _add_nested(self, item: ir.Regex, depth: int) -> None:
        if depth > _DEEPEST:
            name = f"({len(self._rules)})"  # No rule of the user's can be called that.
            self._rules[name] = item
            item, depth = (REFERENCE, name), 0
        group = self._groups[-1]
        group.add(item, depth)

    def _counts(self, word: re.Match[str]) -> tuple[int, int | None]:
        if any(count and (len(count) > 20 or int(count) >= ir.MAX_COUNT) for count in word.group("least", "most")):
            raise huge_count(self._source.place(word.start()))
        least = int(word["least"])
        most = int(word["most"]) if word["most"] else None if word["comma"] else least
        if most is not None and most < least:
            raise self._error("the larger count comes first", word.start())
        return least, most

    def _tokens(self, text: str, offset: int) -> ir.Regex:
        try:
            keys, negation = token_set(text.removeprefix("!"))
        except GrammarError as error:
            raise self._error(str(error), offset) from None
        if negation:
            raise self._error("<[^...]> and <[*]> are llguidance's; write !<[...]> here", offset)
        return TOKEN, keys, ir.OTHER_TEXT_TOKENS if text[0] == "!" else ir.LISTED

    def _macro(self, name: str, offset: int) -> ir.Regex:
        from cfgdecode.frontends.gbnf.macros import expand  # Few grammars have one, and importing takes time.

        self._words.advance()
        options: dict[str, Any] = {}
        arguments = self._arguments(offset, options, 0)
        try:
            return expand(name, arguments, options)
        except (GrammarError, LimitExceeded) as error:
            raise type(error)(f"cannot use XGrammar's {name}, at {self._source.place(offset)}\n{error}") from None

    def _arguments(self, offset: int, options: dict[str, Any], depth: int) -> list[Any]:
        """After an opening parenthesis. Those that have names go to `options`."""
        values: list[Any] = []
        name, has_value = None, False
        while self._words.advance():
            text = self._words.word()
            if text in (",", ")") and (has_value or (text == ")" and name is None)):
                if name is not None:
                    options[name] = values.pop()
                if text == ")":
                    return values
                name, has_value = None, False
            elif text == "=" and has_value and name is None and not depth and isinstance(values[-1], RuleName):
                name, has_value = values.pop().name, False
            elif has_value or (self._words.kind not in ("string", "name") and (text != "(" or depth)):
                raise self._error(f"unexpected {text!r:.40} among a macro's arguments", self._words.start)
            else:
                values.append(self._arguments(offset, {}, 1) if text == "(" else self._argument(text, depth))
                has_value = True
        raise self._error("the parenthesis of this macro is not closed", offset)

    def _argument(self, text: str, depth: int) -> Any:
        if self._words.kind == "string":
            return self._string(text, self._words.start)
        if text in ("true", "false") or (text.isdecimal() and len(text) < 19):
            return int(text) if text.isdecimal() else text == "true"
        if depth:
            self._first_uses.setdefault(text, self._words.start)
        return RuleName(text)

    def _string(self, word: str, offset: int) -> str:
        text = word[1:-1]
        if text.isascii() and "\\" not in text.replace('\\"', ""):  # Most strings have no escape but that of a quote.
            return text.replace('\\"', '"')
        codes = []
        for found in _CHARACTERS.finditer(self._source.text, offset + 1, offset + len(word) - 1):
            codes.append(self._code(found[0], found.start()))
            if 0xD800 <= codes[-1] <= 0xDFFF:
                raise self._error("a surrogate is not a character; write the whole one as \\UXXXXXXXX", found.start())
        return "".join(map(chr, codes))

    def _set(self, start: int, stop: int) -> ir.Regex:
        negated = self._source.text[start] == "^"
        ranges = []
        for found in _SET_MEMBERS.finditer(self._source.text, start + negated, stop):
            low = self._code(found[1], found.start())
            high = self._code(found[2], found.start(2)) if found[2] else low
            if high < low:
                raise self._error("this range runs backwards; a hyphen that is meant as such goes last", found.start())
            ranges.append((low, high))
        if not ranges and not negated:
            raise self._error("this character class is empty", start - 1)
        return ir.chars(ranges, negated=negated)

    def _code(self, spelling: str, offset: int) -> int:
        if len(spelling) == 1:
            return ord(spelling)
        if len(spelling) == 2 and spelling[1] in _ESCAPES:
            return ord(_ESCAPES[spelling[1]])
        if len(spelling) == 2 or int(spelling[2:], 16) > ir.LAST_CODE_POINT:
            raise self._error("bad escape", offset)
        if spelling[1] == "x" and _LONG_HEX.match(self._source.text, offset):
            place = self._source.place(offset)
            warn(f"as in llama.cpp, \\x takes two digits, where XGrammar takes all; \\u takes four. It is at {place}")
        return int(spelling[2:], 16)

    def _error(self, problem: str, offset: int) -> GrammarError:
        return self._source.error(f"bad GBNF syntax: {problem}", offset)
