"""Slow, plain references for the engine's verdicts and masks. They share no code with cfgdecode.

`LarkReference` and `derives` judge whole texts. `ShortSentences` turns any such judge into masks, over a small
alphabet. `StackReference` gives masks over any vocabulary, for a grammar without left recursion.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import groupby, product

import lark
from lark.indenter import DedentError


def texts_up_to(length: int, alphabet: Iterable[str]) -> Iterator[str]:
    for count in range(length + 1):
        yield from map("".join, product(alphabet, repeat=count))


def lark_accepts(parser: lark.Lark, text: str, start: str | None = None) -> bool:
    try:
        parser.parse(text, start)
    except (lark.UnexpectedInput, DedentError):
        return False
    except (
        RuntimeError
    ) as error:  # Lark has recognized the text, in two ways that differ in the ignored text at its end.
        assert "multiple start symbol items" in str(error)
    except (IndexError, AssertionError):  # An Indenter met a newline terminal without a newline, or a stray bracket.
        assert parser.options.postlex
        return False
    return True


class LarkReference:
    """Earley's recognizer as in a textbook, on Lark's expanded rules, with `re.match` to end each terminal.

    It gives Lark's verdicts at a tenth of the price, so that far more texts can be tried.
    """

    def __init__(self, parser: lark.Lark) -> None:
        flags = parser.options.g_regex_flags
        self._patterns = {each.name: re.compile(each.pattern.to_regexp(), flags) for each in parser.terminals}
        self._ignored = parser.ignore_tokens
        self._may_end_early = parser.options.lexer == "dynamic_complete"
        self._start = parser.options.start[0]
        self._rules = defaultdict(list)
        for rule in parser.rules:
            self._rules[str(rule.origin.name)].append(tuple(str(symbol.name) for symbol in rule.expansion))

    def accepts(self, text: str) -> bool:
        # An item is a rule's name, what is left of it, and where it began.
        columns = [set() for _ in range(len(text) + 1)]
        columns[0].add(("", (self._start,), 0))
        for position, column in enumerate(columns):
            self._close(columns, position)
            skips = [self._patterns[name].match(text, position) for name in self._ignored] if column else []
            for name, rest, origin in column:
                if rest and rest[0] in self._patterns:
                    for end in self._ends(rest[0], text, position):
                        columns[end].add((name, rest[1:], origin))
                if (rest and rest[0] in self._patterns) or not (name or rest):
                    for skip in filter(None, skips):
                        columns[skip.end()].add((name, rest, origin))
        return ("", (), 0) in columns[-1]

    def _close(self, columns: list[set], position: int) -> None:
        column, size = columns[position], 0
        while size != len(column):
            size = len(column)
            for name, rest, origin in list(column):
                if rest:
                    column.update((rest[0], body, position) for body in self._rules.get(rest[0], ()))
                else:
                    column.update([(n, r[1:], o) for n, r, o in columns[origin] if r and r[0] == name])

    def _ends(self, terminal: str, text: str, position: int) -> set[int]:
        pattern = self._patterns[terminal]
        if not (whole := pattern.match(text, position)):
            return set()
        shorter = [pattern.match(whole[0][:cut]) for cut in range(1, len(whole[0]))] if self._may_end_early else []
        return {whole.end(), *(position + found.end() for found in shorter if found)}


# A plain grammar is a dict of bodies. In a body a str is that text, a tuple a sequence and a list a choice.
@dataclass(frozen=True)
class Chars:
    """One character that the pattern matches."""

    pattern: str


@dataclass(frozen=True)
class Use:
    rule: str


@dataclass(frozen=True)
class Repeat:
    body: object
    least: int = 0
    most: int | None = None


@dataclass(frozen=True)
class Whole:
    """A terminal in llguidance's dialect: a whole language, with ignored ones before it but at the start."""

    holds: Callable[[str], bool]
    pick: Callable | None = max  # From the ends of its matches, the one at which it ends; None for any.
    ignored: tuple["Whole", ...] = ()

    def ends(self, text: str, start: int) -> set[int]:
        starts, found = [start], {start} if self.holds("") else set()
        for at in starts:
            starts += {end for each in self.ignored if at for end in each.ends(text, at)} - set(starts)
            if ends := [end for end in range(at + 1, len(text) + 1) if self.holds(text[at:end])]:
                found |= {self.pick(ends)} if self.pick else set(ends)
        return found


def derives(rules: dict, start: str, text: str) -> bool:
    """Grows the set of ends of each rule at each position until none grows."""
    known = defaultdict(set)

    def ends(node, starts: set[int]) -> set[int]:
        match node:
            case str():
                return {at + len(node) for at in starts if text.startswith(node, at)}
            case Chars(pattern):
                return {at + 1 for at in starts if re.fullmatch(pattern, text[at : at + 1])}
            case Whole():
                return {end for at in starts for end in node.ends(text, at)}
            case Use(rule):
                return {end for at in starts for end in known[rule, at]}
            case Repeat(body, least, most):
                found = set()
                for count in range((least + len(text) if most is None else most) + 1):
                    found |= starts if count >= least else set()
                    starts = starts and ends(body, starts)
                return found
            case list():
                return {end for option in node for end in ends(option, starts)}
        for part in node:
            starts = starts and ends(part, starts)
        return starts

    known[start, 0] = set()
    size = 0
    while size != (size := len(known) + sum(map(len, known.values()))):
        for rule, at in list(known):
            known[rule, at] |= ends(rules[rule], {at})
    return len(text) in known[start, 0]


class ShortSentences:
    """The prefixes of every sentence up to a length, and of each longer one that it is shown and can confirm."""

    def __init__(self, accepts: Callable[[str], bool], alphabet: str, length: int) -> None:
        self.accepts = cache(accepts)
        self.prefixes: set[bytes] = set()
        for text in texts_up_to(length, alphabet):
            self.learn(text.encode())

    def is_sentence(self, data: bytes) -> bool:
        try:
            return self.accepts(data.decode())
        except UnicodeDecodeError:
            return False

    def learn(self, data: bytes) -> bool:
        """Whether `data` is a sentence."""
        if self.is_sentence(data):
            self.prefixes.update(data[:cut] for cut in range(len(data) + 1))
        return self.is_sentence(data)


class StackReference:
    """Follows a plain grammar with the set of all stacks of what is still to be read. Every rule must be productive.

    A state is those stacks, each empty or with one character on top, and the bytes of an unfinished character.
    A character counts only if all of its bytes are `spellable`.
    """

    def __init__(self, rules: dict, start: str, spellable: set[int]) -> None:
        self._spellable = bytes(sorted(spellable))
        self._rules = {name: _frozen(body) for name, body in rules.items()}
        self.step = cache(self._step)
        self.start = self._settled([(Use(start),)]), b""

    def after(self, state, data: bytes):
        """None if no sentence goes on like this."""
        for byte in data:
            if (state := self.step(state, byte)) is None:
                break
        return state

    def mask(self, state, tokens: list[bytes | None], eos: int) -> set[int]:
        allowed = {index for index, token in enumerate(tokens) if token and self.after(state, token)} - {eos}
        return allowed | {eos} if () in state[0] and not state[1] else allowed

    def _step(self, state, byte: int):
        stacks, begun = state[0], state[1] + bytes([byte])
        characters = _characters_from(begun)
        alive = [stack for stack in stacks if stack and _has_any(stack[0].pattern, begun, self._spellable)]
        if not alive:
            return None
        if characters.encode() == begun:
            return self._settled([stack[1:] for stack in alive]), b""
        return frozenset(alive), begun

    def _settled(self, stacks: list[tuple]) -> frozenset:
        seen = set()
        while stacks:
            if (stack := stacks.pop()) in seen:
                continue
            seen.add(stack)
            match stack[:1]:
                case (Use(rule),):
                    stacks.append((self._rules[rule], *stack[1:]))
                case (Repeat(body, least, most),):
                    if not least:
                        stacks.append(stack[1:])
                    if most != 0:
                        stacks.append((body, Repeat(body, max(least - 1, 0), most and most - 1), *stack[1:]))
                case (frozenset() as options,):
                    stacks += [(*option, *stack[1:]) for option in options]
        return frozenset(stack for stack in seen if not stack or isinstance(stack[0], Chars))


def _frozen(node):
    """A body that can be hashed: a choice is a frozenset of sequences, and a text a sequence of characters."""
    match node:
        case str():
            return _frozen(tuple(Chars(re.escape(character)) for character in node))
        case Repeat(body, least, most):
            return Repeat(_frozen(body), least, most)
        case list():
            return frozenset((_frozen(option),) for option in node)
        case tuple():
            return frozenset([tuple(map(_frozen, node))])
    return node


@cache
def _has_any(pattern: str, begun: bytes, spellable: bytes) -> bool:
    return any(
        not found[0].encode().translate(None, spellable) for found in re.finditer(pattern, _characters_from(begun))
    )


@cache
def _characters_from(begun: bytes) -> str:
    """Every character whose UTF-8 begins like this."""
    return _by_next_byte(begun[:-1]).get(begun[-1], "")


@cache
def _by_next_byte(begun: bytes) -> dict[int, str]:
    characters = _characters_from(begun) if begun else map(chr, [*range(0xD800), *range(0xE000, 0x110000)])
    return {byte: "".join(run) for byte, run in groupby(characters, lambda each: each.encode()[len(begun)])}
