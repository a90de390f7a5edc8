"""Earley behind Lark's basic lexer, which cuts the text into terminals with no regard to the rules.

The lexer takes the first terminal that matches. So each terminal gets a lookahead against those before it, and then
the grammar is like any other.
"""

from cfgdecode import ir
from cfgdecode.frontends.lark.expansion import Compiled
from cfgdecode.frontends.lark.lexers import Lexers, captured_names, terminal_numbers
from cfgdecode.frontends.lark.options import Options
from cfgdecode.frontends.provenance.naming import Name, NamedRules
from cfgdecode.frontends.regex.trees import first_characters
from cfgdecode.limits import check_deadline


def basic_program(compiled: Compiled, options: Options) -> ir.Program:
    numbers, builder = terminal_numbers(compiled, None), ir.Builder()
    lexers, names = Lexers(compiled, numbers, None, options), list(numbers)
    # The lexer's terminals, by the terminal that the parser is given for them.
    yielding: dict[int, list[tuple[ir.Symbol]]] = {}
    earlier: dict[int, tuple[ir.Regex, int]] = {}
    for terminal, yielded, spelling in lexers.made[lexers.number({})]:
        check_deadline()
        regex = lexers.expressions[names[terminal]]
        firsts = earlier.setdefault(terminal, (regex, first_characters(regex)))[1]
        if rivals := [other for number, (other, theirs) in earlier.items() if number != terminal and theirs & firsts]:
            regex = ir.seq(ir.ahead(ir.alt(*rivals), positive=False), regex)
        if spelling is None:
            symbol = builder.terminal(regex, ir.MATCH_END)
        else:
            symbol = builder.terminal((regex, spelling, ir.MATCH_END), ir.SPELLED_END)
        builder.places[symbol] = str(compiled.place(names[terminal if yielded < 0 else yielded]))
        yielding.setdefault(yielded, []).append((symbol,))
    symbols = {name: builder.rule(*yielding.get(number, ())) for name, number in numbers.items()}
    alternatives: dict[str, list[list[str]]] = {name: [] for name in options.start}
    for rule in compiled.rules:
        alternatives.setdefault(rule.origin.name, []).append([symbol.name for symbol in rule.expansion])
    symbols |= {name: builder.declare() for name in alternatives}
    for name, bodies in alternatives.items():
        builder.define(symbols[name], [[symbols[each] for each in body] for body in bodies])
    start = builder.rule(*[(symbols[name],) for name in options.start])
    builder.places[start] = f"the rule {compiled.place(options.start[0])}"
    program = builder.build(start, [symbol for (symbol,) in yielding.get(-1, ())])
    captured = {symbols[name]: Name(shown, False) for name, shown in captured_names(compiled).items()}
    return program._replace(naming=NamedRules(program, captured, {}))
