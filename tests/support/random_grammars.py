"""Seeded random alphabets, patterns, grammars and vocabularies, small enough to judge by brute force."""

import os
import re
from random import Random

from lark.lexer import PatternRE
from reference import Chars, Repeat, Use

# Each has one kind of continuation byte, so its bytes cannot be put together into any other character.
_THIRD_LETTERS = [" ", " ", "\n", "-", "é", "\u2082", "\u2000", "\U00010410"]


def seeds(count: int) -> range:
    """`SEEDS=1000:5000 pytest` tries others."""
    return range(*map(int, os.environ.get("SEEDS", f"0:{count}").split(":")))


def random_alphabet(chance: Random) -> str:
    return "ab" + chance.choice(_THIRD_LETTERS)


def random_tokens(chance: Random, alphabet: str) -> list[bytes | None]:
    """Each byte alone, pieces of texts cut anywhere, duplicates, an empty and a special token. The last is the end."""
    tokens: list[bytes | None] = [bytes([byte]) for byte in sorted(set(alphabet.encode()))]
    for _ in range(chance.randint(5, 40)):
        data = "".join(chance.choices(alphabet, k=chance.randint(1, 4))).encode()
        tokens.append(data[chance.choice([0, 0, 0, 1]) : len(data) - chance.choice([0, 0, 0, 1])])
    tokens += [*chance.sample(tokens, 3), b"", None]
    chance.shuffle(tokens)
    return [*tokens, None]


def random_pattern(chance: Random, alphabet: str, depth: int = 3, looks: bool = False) -> str:
    def character() -> str:
        letter = escaped(chance.choice(alphabet))
        return chance.choice([letter] * 6 + [f"[^{letter}]", "[ab]", f"[b{letter}]", ".", r"\w", r"\W", "(?i:A)"])

    def fixed() -> str:
        return "".join(character() for _ in range(chance.choice([1, 1, 2])))

    def pattern(depth: int) -> str:
        roll = chance.random()
        if depth == 0 or roll < 0.15:
            return fixed()
        if looks and roll < 0.4:
            ahead, behind = f"(?{chance.choice('=!')}{pattern(depth - 1)})", f"(?<{chance.choice('=!')}{fixed()})"
            anchor = chance.choice([r"\b", r"\b", r"\B", "^", "$", r"\A", r"\Z", "(?m:^)", "(?m:$)"])
            parts = [chance.choice([ahead, ahead, behind, anchor]), pattern(depth - 1)]
            return "".join(chance.sample(parts, 2))
        roll = chance.random()
        if roll < 0.35:
            return pattern(depth - 1) + pattern(depth - 1)
        if roll < 0.6:
            return f"({'|'.join(pattern(depth - 1) if chance.random() < 0.9 else '' for _ in range(2))})"
        count = chance.choice(["*", "*", "+", "+", "+", "?", "?", "{2}", "{0,2}", "{1,3}", "{2,}"])
        body = character() if chance.random() < 0.4 else f"(?:{pattern(depth - 1)})"
        return body + count + chance.choice(["", "", "?"])

    return pattern(depth)


def random_terminal_pattern(chance: Random, alphabet: str, depth: int, looks: bool) -> str:
    """One that Lark takes: it cannot match the empty text."""
    while not PatternRE(pattern := random_pattern(chance, alphabet, depth, looks)).min_width:
        pass
    return pattern


def random_rules(chance: Random, leaf) -> dict:
    """A plain grammar that starts at r0. It may be recursive in any way, nullable, ambiguous or empty."""
    names = [f"r{index}" for index in range(chance.randint(1, 3))]

    def sequence(depth: int) -> tuple:
        return tuple(item(depth) for _ in range(chance.choice([0, 1, 1, 1, 2, 2, 2, 3])))

    def item(depth: int):
        roll = chance.random()
        if depth and roll < 0.2:
            return Repeat(item(depth - 1), *chance.choice([(0, None), (1, None), (0, 1), (0, 1), (2, 2), (1, 3)]))
        if depth and roll < 0.3:
            return [sequence(depth - 1) for _ in range(2)]
        return Use(chance.choice(names)) if roll > 0.75 else leaf()

    return {name: [sequence(2) for _ in range(chance.randint(1, 3))] for name in names}


def random_lark(chance: Random, alphabet: str, looks: bool = False) -> str:
    def terminal() -> str:
        if chance.random() < 0.25:
            return quoted("".join(chance.choices(alphabet, k=chance.randint(1, 2))))
        return f"/{random_terminal_pattern(chance, alphabet, chance.randint(1, 3), looks)}/"

    terminals = {f"T{index}": terminal() for index in range(chance.randint(1, 3))}
    rules = random_rules(chance, lambda: chance.choice([*map(Use, terminals), *map(Use, terminals), *alphabet]))
    lines = [f"{name}: {spelled(body, _lark_counts)[1:-1]}" for name, body in rules.items()]
    lines += [f"{name}: {body}" for name, body in terminals.items()]
    for _ in range(chance.choice([0, 0, 1, 1, 2])):
        third = escaped(alphabet[2])
        lines.append("%ignore " + chance.choice([f"/{third}/", f"/{third}+/", terminal(), "T0"]))
    return "\n".join(["start: r0", *lines])


def random_lalr(chance: Random, alphabet: str, looks: bool) -> str:
    """As `random_lark`, with priorities, and with keywords and patterns that ignore case."""

    def priority(found: re.Match) -> str:
        return found[1] + chance.choice(["", "", "", "", ".1", ".2", ".-1"]) + ":"

    source = re.sub(r"(?m)^(T\d|r\d):", priority, random_lark(chance, alphabet, looks))
    source = re.sub(r'"[ab]+"|(?<=: )/.*/', lambda found: found[0] + "i" * (chance.random() < 0.15), source)
    word = chance.choice([r"/[ab]+/", r"/\w+/i", "/[ab]{2}/", "/a+b?/"])
    return source.replace("start: r0", chance.choice(["start: r0", f'start: r0 | ("ab" | {word} r0)+']))


def random_statements(chance: Random) -> str:
    """A Lark source over "abc" with all kinds of statement. It may import from `IMPORTED`, and is often wrong."""
    literals = ['"a"', '"b"', '"ab"', '"A"i', '"a".."b"', "/a|b/", "/c+/", "/B/i", "/a b?/x", r'"\x63"', "/a(?!b)/"]

    def body(names: list[str], depth: int = 2) -> str:
        return " | ".join(" ".join(item(names, depth) for _ in range(count())) for _ in range(count()))

    def count() -> int:
        return chance.choice([1, 1, 2, 2, 3]) if chance.random() < 0.98 else 0

    def item(names: list[str], depth: int) -> str:
        atom = chance.choice([*literals, *names, *names])
        if depth and chance.random() < 0.15:
            atom = chance.choice(["({})", "[{}]"]).format(body(names, depth - 1))
        return atom + chance.choice([""] * 12 + ["?", "*", "+", "~2", "~1..2"])

    imports = {"LCASE_LETTER": "%import common.LCASE_LETTER", "W": "%import common.WORD -> W"}
    imports |= {"PAIR": "%import other (PAIR, ONE)", "list": "%import other.list", "many{A}": "%import other.many"}
    imported = chance.sample(sorted(imports), chance.randint(0, 3))
    terminals = [each for each in imported if each.isupper()]
    names = [*imported, "A", "_B", "x", "_y", 'two{"a", x}', "two{A, two{_B, /c/}}"]
    lines = [
        f"start: {body(names)}",
        f"{chance.choice(['', '?', '!'])}x{chance.choice(['', '.2'])}: {body(names)} -> z",
    ]
    lines += [f'_y: "c"\n  | {body(names)}', f"two{{p, q}}: {body(['p', 'q'])} // note", *map(imports.get, imported)]
    lines += [f"A{chance.choice(['', '.3'])}: {body(['_B', *terminals], 1)}", f"_B: {body(terminals, 1)}"]
    chance.shuffle(lines)
    for name in chance.sample(["x", "A", "_B", *[each for each in ("ONE", "list") if each in "".join(lines)]], 2):
        directive = chance.choice(["%override", "%extend", "# %extend"])
        lines.append(f"{directive} {name}: {body([] if name.isupper() else names, 1)}")
    source = "\n".join([*lines, *chance.choice([[], [], ['%ignore "c"'], ["%ignore _B"], ["%declare LATER"]])])
    for _ in range(chance.choice([0, 0, 1, 2])):
        cut = chance.randrange(len(source))
        source = source[:cut] + chance.choice(["", *'()[]{}|:."/\\\n ?!_aA1,', "..", "->"]) + source[cut + 1 :]
    return source


IMPORTED = 'list: many{PAIR} | _end\nmany{x}: x ("c" x)*\n_end: "cc"\nPAIR: ONE ONE\nONE: "a" | "b"\n%ignore "b"'


def random_indented(chance: Random) -> str:
    """For an Indenter whose opening bracket is "b" and whose closing one is "c"."""
    block = ("a", Use("_NL"), Use("_INDENT"), Use("start"), Use("_DEDENT"))
    leaves = ["a", "a", Use("_NL"), Use("_NL"), Use("_INDENT"), Use("_DEDENT"), block, block, ("b", "a", "c"), "b", "c"]
    rules = random_rules(chance, lambda: chance.choice(leaves))
    lines = [f"{name}: {spelled(body, _lark_counts)[1:-1]}" for name, body in rules.items()]
    start = chance.choice(["r0", "(r0 _NL)+", '("a" _NL (_INDENT start _DEDENT)? | "b" r0 "c" _NL)+'])
    newline = chance.choice([r"/(\n[ \t]*)+/", r"/\n */", r"/\n[ \n]*/", r"/\n ?/", r"/ ?\n {0,2}/", r"/[ \n]+/"])
    ignored = chance.choice(["", '%ignore " "', r"%ignore /[ \t]+/"])
    return "\n".join([f"start: {start}", *lines, f"_NL: {newline}", "%declare _INDENT _DEDENT", ignored])


def random_gbnf(chance: Random, alphabet: str) -> tuple[str, dict]:
    def leaf():
        letter = escaped(chance.choice(alphabet))
        text = "".join(chance.choices(alphabet, k=chance.randint(0, 2)))
        return chance.choice([text, chance.choice(alphabet), Chars(f"[a{letter}]"), Chars(f"[^{letter}]")])

    rules = random_rules(chance, leaf)
    lines = [f"{name} ::= {spelled(body, brace_counts)[1:-1]}" for name, body in rules.items()]
    return "\n".join(["root ::= r0", *lines]), rules


def spelled(node, counts) -> str:
    match node:
        case str():
            return quoted(node)
        case Chars(pattern):
            return pattern
        case Use(rule):
            return rule
        case Repeat(body, least, most):
            sign = {(0, None): "*", (1, None): "+", (0, 1): "?"}.get((least, most)) or counts(least, most)
            return f"({spelled(body, counts)}){sign}"
        case list():
            return f"({' | '.join(spelled(option, counts) for option in node)})"
    return " ".join(spelled(part, counts) for part in node)


def spelled_options(body: list) -> str:
    """For llguidance and XGrammar, which take no empty option."""
    return re.sub(r"(?:^|(?<=[(|])) *(?=[)|]|$)", ' "" ', spelled(body, brace_counts)[1:-1])


def _lark_counts(least: int, most: int) -> str:
    return f"~{least}..{most}"


def brace_counts(least: int, most: int) -> str:
    return f"{{{least},{most}}}"


def escaped(character: str) -> str:
    return {"\n": r"\n", "-": r"\-"}.get(character, character)


def quoted(text: str) -> str:
    return '"' + text.replace("\n", r"\n") + '"'
