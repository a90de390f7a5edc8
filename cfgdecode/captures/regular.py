"""Converts a small program to one regular expression with the same sentences, where that is simple."""

from typing import Any

from cfgdecode import ir

# Two operators beyond those of `ir`.
NOT_BEFORE = -1  # (the bounds of a class): the empty text, unless a character of the class comes next.
ISOLATED = -2  # (an expression): its texts. A NOT_BEFORE inside does not see what follows them.

_MOST_SIZE = 2_000  # Operators and characters, with counted repeats unrolled. Past that the core is much faster.
_MOST_DEPTH = 50  # The automaton recurses on the expression.


class _UnsuitableError(Exception):
    pass


def as_regex(program: ir.Program | ir.LalrProgram) -> ir.Regex | None:
    """None if the program is large, or has nested recursion, a lookaround or a terminal with an intricate end rule."""
    try:
        return _Converter().program(program, 0)
    except _UnsuitableError:
        return None


class _Converter:
    def __init__(self) -> None:
        self._size = 0

    def _grow(self, size: int, depth: int) -> None:
        self._size += size
        if self._size > _MOST_SIZE or depth > _MOST_DEPTH:
            raise _UnsuitableError

    def program(self, program: ir.Program | ir.LalrProgram, depth: int) -> ir.Regex:
        if isinstance(program, ir.LalrProgram) or program.is_compact or program.last_terminals:
            raise _UnsuitableError
        options = [self._terminal(*program.terminals[~each], depth + 1) for each in program.ignored]
        ignored = ir.repeat(ir.alt(*options)) if options else ""
        return ISOLATED, ir.seq(ignored, self._symbol(program, program.start, ignored, depth + 1))

    def _symbol(self, program: ir.Program, symbol: ir.Symbol, ignored: ir.Regex, depth: int) -> ir.Regex:
        """A symbol's expression.

        Any recursion but a rule's own left or right recursion runs into the limit on depth.
        """
        self._grow(1, depth)
        if symbol < 0:
            return ir.seq(self._terminal(*program.terminals[~symbol], depth + 1), ignored)
        if isinstance(program.special.get(symbol), ir.MemberSet):
            raise _UnsuitableError
        before: list[ir.Regex] = []
        middle: list[ir.Regex] = []
        after: list[ir.Regex] = []
        for symbols in program.rules[symbol]:
            if symbols[:1] == (symbol,):
                options, symbols = after, symbols[1:]
            elif symbols[-1:] == (symbol,):
                options, symbols = before, symbols[:-1]
            else:
                options = middle
            options.append(ir.seq(*[self._symbol(program, each, ignored, depth + 1) for each in symbols]))
        if not before and not after:
            return ir.alt(*middle)
        return ir.seq(ir.repeat(ir.alt(*before)), ir.alt(*middle), ir.repeat(ir.alt(*after)))

    def _terminal(self, held: Any, end_rule: int, depth: int) -> ir.Regex:
        if end_rule == ir.PART:
            return self.program(held, depth)
        if end_rule == ir.ANY_END:
            return self._regex(held, depth)
        if end_rule in (ir.MATCH_END, ir.LONGEST_END):
            return _at_its_longest(self._regex(held, depth))
        raise _UnsuitableError

    def _regex(self, regex: ir.Regex, depth: int) -> ir.Regex:
        self._grow(len(regex) if isinstance(regex, str) else 1, depth)
        if isinstance(regex, str) or regex[0] == ir.CHARS:
            return regex
        if regex[0] in (ir.SEQ, ir.ALT, ir.BOTH, ir.WITHOUT):
            return regex[0], *[self._regex(each, depth + 1) for each in regex[1:]]
        if regex[0] == ir.LENGTH:
            return self._regex(ir.both(regex[1], (ir.REPEAT, ir.ANY_CHAR, *regex[2:], True)), depth)
        if regex[0] != ir.REPEAT:
            raise _UnsuitableError
        size_before, body = self._size, self._regex(regex[1], depth + 1)
        self._grow((self._size - size_before) * (max(regex[2], regex[3], 1) - 1), depth)
        return ir.REPEAT, body, *regex[2:]


def _at_its_longest(regex: ir.Regex) -> ir.Regex:
    r"""A terminal that ends only at its longest match.

    It must have a fixed length, perhaps followed by a greedy run of one class, as in `[a-z]\w*`.
    """
    *fixed, last = regex[1:] if not isinstance(regex, str) and regex[0] == ir.SEQ and regex[1:] else [regex]
    if not all((each and isinstance(each, str)) or _class_of(each) for each in fixed):
        raise _UnsuitableError
    if (last and isinstance(last, str)) or _class_of(last):
        return regex
    is_greedy_run = bool(last) and last[0] == ir.REPEAT and last[3:] == (ir.UNBOUNDED, True)
    if not is_greedy_run or not (fixed or last[2]) or not (ranges := _class_of(last[1])):
        raise _UnsuitableError
    return ir.seq(regex, (NOT_BEFORE, ir.chars(ranges)[1]))


def _class_of(regex: ir.Regex) -> list[tuple[int, int]]:
    """The inclusive ranges of an expression that always matches one character. It is empty for any other."""
    if isinstance(regex, str):
        return [(ord(regex), ord(regex))] if len(regex) == 1 else []
    if regex[0] == ir.CHARS:
        return [(low, stop - 1) for low, stop in zip(regex[1][::2], regex[1][1::2], strict=True) if low < stop]
    classes = [_class_of(each) for each in regex[1:]] if regex[0] == ir.ALT else []
    return [each for ranges in classes for each in ranges] if all(classes) else []
