"""The shortcuts of the trie walk need thousands of tokens to come into play. On so many, they change no mask."""

from functools import partial
from random import Random

import pytest
from reference import Chars, Repeat, StackReference

from cfgdecode import Grammar, Matcher, Vocabulary, _core


def wide_tokens():
    chance, tokens = Random(0), [bytes([byte]) for byte in range(256)]
    letters = [*"aabbeinostdAB" * 4, *"cfghjklmpqruvwxyz_09"]
    for _ in range(2500):
        pieces = chance.choices(letters, k=chance.choice([1, 2, 2, 3, 4, 6, 14]))
        for _ in range(chance.choice([0, 0, 0, 1, 1, 2])):
            pieces.insert(chance.randint(0, len(pieces)), chance.choice([*'"" ,.:\\\né東—🦊', '":', "\\n"]))
        token = (chance.choice(["", " "]) + "".join(pieces)).encode()
        tokens.append(token[chance.random() < 0.02 : len(token) - (chance.random() < 0.1)] or b"a")
    return [*dict.fromkeys([*tokens, b'id"', b'id":', b'"id"', b'd":1', b" " * 30]), None]


TOKENS = wide_tokens()
END = len(TOKENS) - 1


def some(pattern, least=1, most=None):
    return Repeat(Chars(pattern), least, most)


WITH_REFERENCE = [
    (r'[^"]*"[a-z]*', (some('[^"]', 0), '"', some("[a-z]", 0))),
    (r"[a-z]+( [a-z]+)*\.", (some("[a-z]"), Repeat((" ", some("[a-z]"))), ".")),
    (r'[^"\n]{3,12}",?', (some(r'[^"\n]', 3, 12), '"', ["", ","])),
    (r"[^,]{20,}", (some("[^,]", 20),)),
    (r"([a-zA-Z ]{1,6},?){1,4}", (Repeat((some("[a-zA-Z ]", 1, 6), ["", ","]), 1, 4),)),
]
KEYS = {name: {"type": "integer"} for name in ("id", "a", "ab", "é")}
OTHERS = {
    "other keys": lambda: Grammar.from_json_schema({"properties": KEYS, "type": "object"}, extra_properties=True),
    "any text but these": lambda: Grammar.from_json_schema({"type": "string", "not": {"enum": ["", *KEYS]}}),
    "lengths": lambda: Grammar.from_json_schema({"items": {"type": "string", "minLength": 4, "maxLength": 9}}),
    "a pattern and a length": lambda: Grammar.from_json_schema({"pattern": "^[^A-Z]*$", "maxLength": 15}),
    "banned words and a length": lambda: Grammar.from_json_schema({"pattern": "^(?!.*(ab|id)).*x$", "maxLength": 44}),
    "a complement and a length": lambda: Grammar.from_json_schema({"not": {"pattern": "a.$|e"}, "maxLength": 42}),
    "names": lambda: Grammar.from_lark('start: (NAME "," | TEXT)+\nNAME: /\\w+/\nTEXT: /"[^"]*"/\n%ignore " "'),
    "names in LALR": lambda: Grammar.from_lark('start: (N "," | T)+\nN: /\\w+/\nT: /"[^"]*"/', parser="lalr"),
    "an LALR part": lambda: (Grammar.from_lark('start: /\\w+/ | /"[^"]*"/', parser="lalr") + "e,").repeat(),
    "ends anywhere": lambda: Grammar.from_gbnf('root ::= ([^,"]+ | "\\"" root "\\"") ("," root)?'),
    "any but one word": lambda: Grammar.from_lark('start: (NAME " ")+\nNAME: /(?!(id|a) )[a-zA-Z_0-9]+/'),
}


@pytest.fixture(scope="module")
def vocabularies():
    made = []
    for shortcuts in True, False:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(_core, "Engine", partial(_core.Engine, shortcuts=shortcuts))
            made.append(Vocabulary(TOKENS, eos_token_ids=END))
    return made


def next_token(chance, allowed):
    """Short ones and punctuation mostly, to meet many states."""
    choices = chance.sample(allowed, min(len(allowed), 12))
    quoted = [token for token in allowed if TOKENS[token] in (b'"', b"id", b"a", b",", b":", b"{", b"[")]
    return chance.choice(quoted) if quoted and chance.random() < 0.5 else min(choices)


@pytest.mark.parametrize(("pattern", "body"), WITH_REFERENCE, ids=[pattern for pattern, _ in WITH_REFERENCE])
def test_every_bit_is_the_references(vocabularies, pattern, body):
    chance, reference = Random(0), StackReference({"start": body}, "start", set(range(256)))
    for _ in range(3):
        matcher, state = Matcher(Grammar.from_regex(pattern), vocabularies[0]), reference.start
        for _ in range(6):
            allowed = matcher.allowed_tokens()
            assert set(allowed) == reference.mask(state, TOKENS, END)
            if (token := next_token(chance, allowed)) == END:
                break
            matcher.accept_token(token)
            state = reference.after(state, TOKENS[token])


@pytest.mark.parametrize("budget", [None, 14, 10**6])
@pytest.mark.parametrize("name", OTHERS)
def test_every_bit_is_as_without_them(vocabularies, name, budget):
    chance, grammar = Random(0), OTHERS[name]()
    for _ in range(8):
        quick, plain = (Matcher(grammar, each, max_tokens=budget) for each in vocabularies)
        for _ in range(14):
            allowed = quick.allowed_tokens()
            assert allowed == plain.allowed_tokens()
            token = next_token(chance, allowed)
            quick.accept_token(token)
            plain.accept_token(token)
