"""The one grammar form: rules over terminals, each terminal a regular expression tree.

Everything is a plain tuple, because a front end's time is part of the time to the first token.
A tree may share subtrees: the core lowers each tuple object once.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

# A str is that literal text. A tuple is an operator and its operands; make it with the functions below.
Regex = str | tuple[Any, ...]

# cython_ext/regex/lowering.pxi reads these numbers.
CHARS, SEQ, ALT, REPEAT, BOTH, WITHOUT, LENGTH, JSON_BODY, MULTIPLE, AHEAD, BEHIND, RUNS = range(12)
UNBOUNDED = -1
MAX_COUNT = 2**30
LAST_CODE_POINT = 0x10FFFF


def chars(ranges: Iterable[tuple[int, int]], *, negated: bool = False) -> Regex:
    """One character out of inclusive code point ranges, in any order. Surrogates never match."""
    bounds: list[int] = []  # Half-open: start, stop, start, stop...
    for low, high in sorted(ranges):
        if bounds and low <= bounds[-1]:
            bounds[-1] = max(bounds[-1], high + 1)
        else:
            bounds += low, high + 1
    return CHARS, tuple([0, *bounds, LAST_CODE_POINT + 1] if negated else bounds)


def seq(*parts: Regex) -> Regex:
    return parts[0] if len(parts) == 1 else (SEQ, *parts)


def alt(*options: Regex) -> Regex:
    """Any of `options`. Where the end of a match depends on it, earlier ones have priority."""
    return options[0] if len(options) == 1 else (ALT, *options)


def repeat(body: Regex, least: int = 0, most: int | None = None, *, greedy: bool = True) -> Regex:
    """Counts are kept, never unrolled. The core refuses those from `MAX_COUNT` up."""
    return REPEAT, body, least, UNBOUNDED if most is None else most, greedy


def both(*operands: Regex) -> Regex:
    """The texts that every operand matches."""
    return operands[0] if len(operands) == 1 else (BOTH, *operands)


def without(kept: Regex, removed: Regex) -> Regex:
    """The texts that `kept` matches and `removed` does not."""
    return WITHOUT, kept, removed


def length(body: Regex, least: int = 0, most: int | None = None) -> Regex:
    """The texts of `body` with that many characters. Much cheaper than `both` with a repeat."""
    return LENGTH, body, least, UNBOUNDED if most is None else most


def json_body(value: Regex) -> Regex:
    """Every JSON spelling, without the quotes, of the strings that `value` matches.

    Lookarounds inside see the decoded string and nothing else.
    """
    return JSON_BODY, value


def multiple(modulus: int, scale: int = 0) -> Regex:
    """Decimals without an exponent that are a multiple of `modulus / 10**scale`; `modulus < MAX_COUNT`.

    It does not check the number's syntax: use it in `both` with an expression that does.
    """
    return MULTIPLE, modulus, scale


def ahead(body: Regex, *, positive: bool = True) -> Regex:
    """A lookahead. Inside `both`, `without` or `length`, that operator must span all of its terminal or string."""
    return AHEAD, body, positive


def behind(body: Regex, *, positive: bool = True) -> Regex:
    """A lookbehind of any width, under the same rule as `ahead`."""
    return BEHIND, body, positive


def runs(text: str, starts: bytes, to_end: bytes) -> Regex:
    """Any run of the chunks of `text`, or none. `frontends.literals.substrings` makes the two arrays of C ints.

    `starts` has the offset of each chunk, sorted by the text from there on. `to_end` has, for each offset up to the
    text's length, the characters to the next place where a run may end.
    """
    return RUNS, text, starts, to_end


NOTHING = alt()
ANY_CHAR = chars([], negated=True)
ANY_TEXT = repeat(ANY_CHAR)
TEXT_START = behind(ANY_CHAR, positive=False)
TEXT_END = ahead(ANY_CHAR, positive=False)

# End rules: where a terminal may end. cython_ext/grammar/rules.pxi reads these numbers.
ANY_END = 0  # After any text of its language, which may be empty. Lookarounds see the terminal's own text.
MATCH_END = 1  # Only where `re.match` ends it. Lookarounds see the whole text. It never matches the empty text.
EARLY_END = 2  # As MATCH_END, or where `re.match` ends it on a shortened match. Lookarounds must stay inside it.
# Two other kinds of terminal hold something else in place of an expression.
TOKENS = 3  # (ids, ranges of ids or names; a Negation): one token as such, whatever its bytes.
PART = 4  # A Program: its sentences, with its own lexing. Its lookarounds see only its own text.
# Three more are as ANY_END, and keep the keys of a JSON object, or the items of an array, from repeating.
AFTER_NEW = 5  # It follows a key or an item directly, and cannot if such a terminal has followed an equal one there.
# The opening bracket of a container that has AFTER_NEW terminals, and in which every key or item is a free string, so
# that writing more letters can always make it a new one.
OPENS_FREE_TEXT = 6
OPENS_RESTRICTED = 7  # The opening bracket of any other container that has AFTER_NEW terminals.
# Two more are as MATCH_END.
LONGEST_END = 8  # It ends at its longest match. It has no lookaround.
SPELLED_END = 9  # (an expression, what its match must also match, MATCH_END or LONGEST_END), as for a lexer's keywords.
# It is as ANY_END, and stands for a token where there is no vocabulary. So its neighbours do not see it.
TOKEN_TEXT = 10
JSON_PART = 11  # As PART, in every spelling that the inside of a JSON string has for its sentences.
LALR_PART = 12  # An LalrProgram: its sentences. Only in the outermost program, among terminals that end anywhere.

# Those of `undeclared_name` begin here. cython_ext/grammar/rules.pxi reads these numbers too.
FIRST_NAME, NAME_DEPTHS, _ENDS_AT_COLON = 16, 8, 8


def undeclared_name(depth: int, *, is_first: bool, ends_at_colon: bool) -> int:
    """The end rule for the name of a parameter that is written as a tag. It is as ANY_END, and keeps a later name from
    repeating any since the last first name of the same `depth`, which is below `NAME_DEPTHS`.

    The name has only ASCII letters, digits and underscores. One of `=">,{` or a special token comes before it, and
    one of `<>"`, a special token or else a colon comes after it.
    """
    return FIRST_NAME << (depth if is_first else NAME_DEPTHS + depth) | _ENDS_AT_COLON * ends_at_colon


# A Negation says which tokens a TOKENS terminal takes. False and True serve for the first two.
LISTED, OTHER_TEXT_TOKENS, OTHER_TOKENS = range(3)
TokenKey = int | range | str

# Rule i is the symbol i, and terminal i is the symbol ~i.
Symbol = int


# The flags of a slot. cython_ext/grammar/member_sets.pxi reads these numbers.
REQUIRED = 1  # Only without a diagram.
BARRIER = 2  # No member of a later slot may come before it is filled.
REPEATS = 4  # It takes its one member any number of times. Any other slot takes one of its members once.

NO_MEMBER = -1


class Diagram(NamedTuple):
    """Which members make a whole set: those of a path from node 0 to the highest node. It passes each slot once."""

    slot_of: tuple[int, ...]  # Of each member, ascending.
    # (source, target, slot, member or NO_MEMBER, how many times, whether more will do), by source, to higher nodes.
    edges: tuple[tuple[int, int, int, int, int, bool], ...]


class MemberSet(NamedTuple):
    """Makes a rule's alternatives mean something else. The last two are a separator and a closer, and the others are
    members. Its texts are one member or more, in any order, with separators between them, and then the closer."""

    slots: tuple[int, ...]  # The flags of each.
    diagram: Diagram | None = None  # Without one, each slot has one member, which bears on no other.
    ordered_slots: int = 0  # So many of the first ones keep their order, and come before all others.
    most: int | None = None  # Members in all.
    most_surplus: int | None = None  # Repeated members that are not needed, before the last one that is.
    is_begun: bool = False  # Something stands before it, so its first member has a separator too, and may be missing.


class Examples(NamedTuple):
    """Texts of a rule, for a key or an item that must be there and must be new. No two are equal as JSON, and there
    are so many that one is always left. The token budget writes these in place of the rule's cheapest text."""

    texts: tuple[str, ...]
    are_names: bool = False  # Whether they are for an `undeclared_name`, and so no JSON.
    spare: int = 0  # So many are more than enough. The budget leaves out those that take the most tokens.


class Counted(NamedTuple):
    """Says that a rule's alternatives spell `item` so many times, so that the parser can keep a count instead."""

    item: Symbol
    least: int
    most: int  # Or UNBOUNDED.


Special = MemberSet | Examples | Counted


class Program(NamedTuple):
    """A whole grammar. Rules may be recursive in any way, ambiguous, unproductive or unreachable."""

    terminals: tuple[tuple[Any, int], ...]  # The expression, and its end rule.
    rules: tuple[tuple[tuple[Symbol, ...], ...], ...]  # For each rule, its alternatives.
    start: Symbol
    ignored: tuple[Symbol, ...]  # Terminals that may stand before and after any other.
    places: dict[Symbol, object]  # As a str, how an error names a symbol: for Lark, its name and its quoted line.
    special: Mapping[Symbol, Special] = {}
    is_compact: bool = False  # Ignored text stands only where two terminals would run together.
    repeats_whitespace: bool = False  # Having no ignored terminals, it may spell out whitespace that means nothing.
    # If there are any, each sentence but the empty one ends with one of them, and nothing is ignored after it.
    last_terminals: tuple[Symbol, ...] = ()
    ignores_at_start: bool = True  # It can be False only with `last_terminals`.
    naming: Any = None  # For captures; see frontends/provenance/naming.py.


class LrState(NamedTuple):
    """Symbols count from 0 here: the terminals, then the end of the text, then the rules."""

    lexer: int
    actions: tuple[tuple[int, bool, int], ...]  # (symbol, whether it reduces, the rule or else the next state)
    # For each kernel item: symbols read, left-hand side, the fewest terminals for the rest, and the first one or -1.
    items: tuple[tuple[int, int, int, int], ...]


class Indenter(NamedTuple):
    """Lark's postlexer, by its terminals."""

    newline: int
    indent: int
    dedent: int
    opening: frozenset[int]
    closing: frozenset[int]
    tab: int
    lines_repeat: bool  # Whether the newline terminal can always take in another line.
    ends_last_line: bool = False  # Whether it supplies the newline terminal at the end of a text that lacks it.


class LalrProgram(NamedTuple):
    """Lark's LALR table and lexers. Its language is theirs, which need not be that of the rules."""

    terminals: tuple[Regex, ...]  # Each ends where `re.match` ends it. One that no lexer has is NOTHING.
    # In the order in which they are tried: (terminal, the symbol it yields or -1, what its text must also match).
    lexers: tuple[tuple[tuple[int, int, Regex | None], ...], ...]
    rules: tuple[tuple[int, int], ...]  # (left-hand side, length)
    states: tuple[LrState, ...]
    first_state: int
    last_state: int
    indenter: Indenter | None
    places: dict[Symbol, object]  # Only for `start`.
    start: Symbol = 0
    is_compact: bool = False  # As in Program.
    names: tuple[str, ...] = ()  # Of each symbol, for captures. It is empty for one that is not captured.


class Builder:
    """Collects terminals and rules, and lowers repetition to rules."""

    def __init__(self) -> None:
        self.places: dict[Symbol, object] = {}
        self._special: dict[Symbol, Special] = {}
        self._terminals: dict[tuple[Regex, int], Symbol] = {}
        self._rules: list[tuple[tuple[Symbol, ...], ...]] = []
        self._parts: dict[int, object] = {}  # By address, since a Program has no hash.
        self._known: dict[tuple[Any, ...], Symbol] = {}

    def terminal(self, regex: Regex, end_rule: int = ANY_END) -> Symbol:
        return self._terminals.setdefault((regex, end_rule), ~len(self._terminals))

    def token(self, *tokens: TokenKey, negated: int = LISTED) -> Symbol:
        """One of these tokens; or, by a Negation, one of the others."""
        return self.terminal((tokens, negated), TOKENS)

    def part(self, program: object) -> Symbol:
        self._parts[id(program)] = program
        return self.terminal((id(program),), LALR_PART if isinstance(program, LalrProgram) else PART)

    def declare(self) -> Symbol:
        """A rule to `define` later, so that rules can refer to each other. Until then it matches nothing."""
        self._rules.append(())
        return len(self._rules) - 1

    def define(self, rule: Symbol, alternatives: Iterable[Sequence[Symbol]]) -> Symbol:
        self._rules[rule] = tuple(map(tuple, alternatives))
        return rule

    def rule(self, *alternatives: tuple[Symbol, ...]) -> Symbol:
        """A symbol for any of `alternatives`. Equal rules are made once."""
        if len(alternatives) == 1 and len(alternatives[0]) == 1:
            return alternatives[0][0]
        rule = self._known.setdefault(alternatives, len(self._rules))
        if rule == len(self._rules):
            self._rules.append(alternatives)
        return rule

    def special(self, meaning: Special, alternatives: Iterable[Sequence[Symbol]]) -> Symbol:
        self._special[len(self._rules)] = meaning
        return self.define(self.declare(), alternatives)

    def repeat(self, item: Symbol, least: int = 0, most: int | None = None) -> Symbol:
        """`item`, from `least` to `most` times, in a number of rules that grows with the logarithm of the counts."""
        if most is not None and most < least:
            return self.rule()
        rest = (self._any_number(item),) if most is None else self._at_most(item, most - least)
        powers = self._powers(item, least.bit_length())
        spelled = (*[power for bit, power in enumerate(powers) if least >> bit & 1], *rest)
        if not 2 < (least if most is None else most) < MAX_COUNT:
            return self.rule(spelled)
        key = "{}", item, least, most
        if key not in self._known:
            self._known[key] = self.special(Counted(item, least, UNBOUNDED if most is None else most), [spelled])
        return self._known[key]

    def counted(self, item: Symbol, least: int, most: int | None) -> Symbol:
        """As `repeat`, but the rule says what it repeats, whatever the counts."""
        meaning = Counted(item, least, UNBOUNDED if most is None else most)
        return self.special(meaning, [(self.repeat(item, least, most),)])

    def build(self, start: Symbol, ignored: Iterable[Symbol] = ()) -> Program:
        terminals: Iterable[tuple[Any, int]] = self._terminals
        if self._parts:
            terminals = [(self._parts.get(x[0], x) if rule in (PART, LALR_PART) else x, rule) for x, rule in terminals]
        return Program(tuple(terminals), tuple(self._rules), start, tuple(ignored), self.places, self._special)

    def _any_number(self, item: Symbol) -> Symbol:
        if ("*", item) not in self._known:
            rule = self._known["*", item] = self.declare()
            self.define(rule, [(), (rule, item)])
        return self._known["*", item]

    def _powers(self, item: Symbol, count: int) -> list[Symbol]:
        """`item` exactly 1, 2, 4... times."""
        powers = [item]
        while len(powers) < count:
            powers.append(self.rule((powers[-1], powers[-1])))
        return powers

    def _at_most(self, item: Symbol, count: int) -> tuple[Symbol, ...]:
        # From the lowest bit up: `fewer` is under 2**bit items, and `result` at most the bits of `count` so far.
        fewer: tuple[Symbol, ...] = ()
        result = fewer
        for bit, power in enumerate(self._powers(item, count.bit_length())):
            if count >> bit & 1:
                result = (self.rule(fewer, (power, *result)),)
            fewer = (self.rule(fewer, (power, *fewer)),)
        return result


def single_terminal(regex: Regex) -> Program:
    """The grammar whose sentences are the texts of `regex`."""
    return Program(((regex, ANY_END),), (), ~0, (), {})
