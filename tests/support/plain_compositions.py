"""Random compositions, each beside a plain grammar with the same sentences that shares no code with it.

In the plain grammar a special token is a control character that no text token has.
"""

import re
from itertools import count

from reference import Chars, Repeat, Use

from cfgdecode import Grammar, Vocabulary

STOP = 0
LETTERS = "ab </>té"
NAMES = {"<t>": 1, "</t>": 2}
MARKERS = ["a", "ab", "aa", "aba", "b a", "éé", "<t>", "</t>", "a</t>", "</t>a", "a<t>a</t>", "<<t>"]
SPACES = Repeat(" ")
# Each has its own lexing, which must not reach its neighbours: "a+" may end before the next part's "a".
PARTS = [
    (lambda: Grammar.from_lark('start: "a" "b"\n%ignore " "'), (SPACES, "a", SPACES, "b", SPACES)),
    (lambda: Grammar.from_lark("start: /a+/ /a?b/?"), (Repeat("a", 1), ["", "b"])),
    (lambda: Grammar.from_lark(r"start: /\bt+\b/"), Repeat("t", 1)),
    (lambda: Grammar.from_lark('start: "<" start? ">"'), Use("nested")),
    (lambda: Grammar.from_lark('start: /a+/ "ab"', lexer="dynamic_complete"), (Repeat("a", 2), "b")),
    (lambda: Grammar.from_regex("^(?:é|/){0,2}$"), Repeat(["é", "/"], 0, 2)),
    (lambda: Grammar.from_gbnf('root ::= [bt] root | "/"'), (Repeat(["b", "t"]), "/")),
    (lambda: Grammar.from_choices(["a", "ab", "<t>"]), ["a", "ab", "<t>"]),
]
DECLARING = [
    ('start: "<" X+ ">"', lambda body: ("<", Repeat(body, 1), ">")),
    ('start: X "/" X\n%ignore " "', lambda body: (SPACES, body, SPACES, "/", SPACES, body, SPACES)),
    ('start: X /t+/ "/" | X', lambda body: (body, ["", (Repeat("t", 1), "/")])),
]


class Drawing:
    """`kind` says what the names in NAMES are: "special" tokens, "added" ones with bytes, or "plain" text."""

    def __init__(self, rng, kind):
        self.rng, self.kind = rng, kind
        self.rules = {"nested": ("<", ["", Use("nested")], ">")}
        self._numbers = count()
        pieces = [bytes([byte]) for byte in dict.fromkeys(LETTERS.encode())]
        longer = {b"".join(rng.choices([*pieces, b"t>", b"</", b"a"], k=rng.randint(2, 4))) for _ in range(30)}
        named = [name.encode() if kind == "added" else None for name in NAMES]
        self.tokens = [None, *named, *pieces, *sorted(longer - {b"<t>", b"</t>"})]
        self.vocabulary = Vocabulary(self.tokens, eos_token_ids=STOP, token_names={} if kind == "plain" else NAMES)
        self.plain_tokens = [bytes([each]) if each and not token else token for each, token in enumerate(self.tokens)]
        self.spellable = {*LETTERS.encode(), *NAMES.values()}

    def draw(self, depth):
        """A Grammar, and the body of the plain one."""
        rng = self.rng
        shape = rng.choice(
            ["sequence", "sequence", "choice", "repeat", "declared"] if depth else ["part", "literal", "text", "token"]
        )
        if shape in ("sequence", "choice"):
            grammars, bodies = zip(*[self.draw(rng.randrange(depth)) for _ in range(rng.randint(2, 3))], strict=True)
            return getattr(Grammar, shape)(*grammars), (tuple if shape == "sequence" else list)(bodies)
        if shape == "repeat":
            (grammar, body), (least, most) = self.draw(depth - 1), rng.choice([(0, 1), (0, None), (1, None), (2, 3)])
            repeated = grammar.optional() if most == 1 else grammar.repeat(at_least=least, at_most=most)
            return repeated, Repeat(body, least, most)
        if shape == "declared":
            (grammar, body), (source, around) = self.draw(depth - 1), rng.choice(DECLARING)
            return Grammar.from_lark(f"{source}\n%declare X", declared={"X": grammar}), around(body)
        if shape == "part":
            make, body = rng.choice(PARTS)
            return make(), body
        if shape == "literal":
            text = rng.choice(["", *MARKERS])
            return Grammar.literal(text), text
        if shape == "token" and self.kind == "special":
            name, token = rng.choice([*NAMES.items()])
            grammar = Grammar.token(rng.choice([name, token]))
            if rng.random() < 0.2:
                return Grammar.from_gbnf(f'root ::= "a" root | {name} <[{token}]>?'), (
                    Repeat("a"),
                    Repeat(chr(token), 1, 2),
                )
            return (grammar, chr(token)) if rng.random() < 0.5 else self._text(grammar, name)
        marker = rng.choice(MARKERS)
        return self._text(marker, marker)

    def _text(self, marker, spelling):
        cap = self.rng.choice([None, None, 0, 1, 3, 8])
        return Grammar.text_until(marker, max_chars=cap), self.text_until(spelling, cap)

    def marked(self, marker):
        for name, token in NAMES.items() if self.kind == "special" else ():
            marker = marker.replace(name, chr(token))
        return marker

    def text_until(self, marker, cap, excluded=()):
        """A rule for each length and last few characters of the text, kept if the marker can still follow."""
        written, prefix = self.marked(marker), next(self._numbers)
        lead = re.match("[^\1\2]*", written)[0]
        known = {}

        def rule(tail, length):
            key = f"{prefix} {tail} {length}"
            if key not in known:
                known[key], options = True, []
                if marker not in (tail + lead)[: -1 if written == marker else None]:
                    options.append(written)
                for letter in LETTERS if length != cap else ():
                    if not (tail + letter).endswith((marker, *excluded)):
                        ends = [(tail + letter)[cut:] for cut in range(len(tail) + 2)]
                        kept = next(end for end in ends if any(each.startswith(end) for each in (marker, *excluded)))
                        if following := rule(kept, 0 if cap is None else length + 1):
                            options.append((Chars(re.escape(letter)), following))
                known[key], self.rules[key] = bool(options), options
            return known[key] and Use(key)

        return rule("", 0)
