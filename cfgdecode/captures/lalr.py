"""Runs an LALR program over a finished text, as Lark would. There is only one parse."""

from collections.abc import Iterator
from functools import cache

from cfgdecode import ir
from cfgdecode.captures.patterns import Backtracker
from cfgdecode.captures.spans import Meter, Span
from cfgdecode.frontends import languages
from cfgdecode.frontends.provenance.naming import Name

Token = tuple[int, int, int]  # A symbol, its start and its end.


def lalr_spans(program: ir.LalrProgram, text: str, meter: Meter) -> list[Span]:
    stack = [(program.first_state, 0, 0)]  # Each state, with the span of the symbol that led to it.
    actions = cache(lambda state: {symbol: action for symbol, *action in program.states[state].actions})
    spans, end_symbol = [], len(program.terminals)

    def push(symbol: int, start: int, end: int) -> None:
        stack.append((actions(stack[-1][0])[symbol][1], start, end))
        if name := program.names[symbol]:
            spans.append(Span(Name(name, False), start, end))

    def lexed() -> Iterator[Token]:
        at, backtracker = 0, Backtracker(text, meter)
        while at < len(text):
            for terminal, symbol, spelling in program.lexers[program.states[stack[-1][0]].lexer]:
                way = next(backtracker.ways(program.terminals[terminal], at, len(text)), None)
                if way and (spelling is None or languages.matches(spelling, text[at : way[0]])):
                    yield from [(symbol, at, way[0])] * (symbol >= 0)
                    break
            assert way
            at = way[0]

    tokens = _indented(lexed(), program.indenter, text) if program.indenter else lexed()
    while token := next(tokens, (end_symbol, len(text), len(text))):
        while not (token[0] == end_symbol and stack[-1][0] == program.last_state):
            reduces, target = actions(stack[-1][0])[token[0]]
            if not reduces:
                break
            rule, length = program.rules[target]
            parts = [stack.pop() for _ in range(length)]
            texts = [(start, end) for _, start, end in parts if start < end] or [(token[1], token[1])]
            push(rule, texts[-1][0], texts[0][1])
        if token[0] == end_symbol:
            break
        push(*token)
    return spans[::-1]


def _indented(tokens: Iterator[Token], indenter: ir.Indenter, text: str) -> Iterator[Token]:
    levels, depth, symbol = [0], 0, indenter.newline
    for token in tokens:
        symbol, start, end = token
        if symbol != indenter.newline or not depth:
            yield token
        if symbol == indenter.newline and not depth:
            line = text[start:end].rpartition("\n")[2]
            level = line.count(" ") + line.count("\t") * indenter.tab
            if level > levels[-1]:
                levels.append(level)
                yield indenter.indent, end, end
            while level < levels[-1]:
                levels.pop()
                yield indenter.dedent, end, end
        depth += (symbol in indenter.opening) - (symbol in indenter.closing)
    if indenter.ends_last_line and symbol != indenter.newline:
        yield indenter.newline, len(text), len(text)
    yield from [(indenter.dedent, len(text), len(text))] * (len(levels) - 1)
