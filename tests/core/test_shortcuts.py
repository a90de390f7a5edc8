"""The shortcuts of the trie walk need thousands of tokens to come into play. On so many, they change no mask."""

import re
from functools import partial
from random import Random

import pytest
from reference import Chars, Repeat, StackReference

from cfgdecode import Grammar, Matcher, Vocabulary, _core

pytestmark = pytest.mark.masks


def wide_tokens():
    chance, tokens = Random(0), [bytes([byte]) for byte in range(256)]
    letters = [*"aabbeinostdAB" * 4, *"cfghjklmpqruvwxyz_09"]
    for _ in range(2500):
        pieces = chance.choices(letters, k=chance.choice([1, 2, 2, 3, 4, 6, 14]))
        for _ in range(chance.choice([0, 0, 0, 1, 1, 2])):
            pieces.insert(chance.randint(0, len(pieces)), chance.choice([*'"" ,.:\\\né東—🦊', '":', "\\n"]))
        token = (chance.choice(["", " "]) + "".join(pieces)).encode()
        tokens.append(token[chance.random() < 0.02 : len(token) - (chance.random() < 0.1)] or b"a")
    # Many tokens begin with the last bytes of "é" or "東", so that the shortcuts come into play inside a character too.
    tokens += [rest + each for rest in (b"\xa9", b"\x9d\xb1", b"\xb1") for each in chance.sample(tokens, 700)]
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
    (r"([a-z]{1,13} ){1,14}\.", (Repeat((some("[a-z]", 1, 13), " "), 1, 14), ".")),
    (r"[^,]*[a-e]+:[^,]*,", (some("[^,]", 0), some("[a-e]"), ":", some("[^,]", 0), ",")),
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
    "a limit on words": lambda: Grammar.from_regex(r"(\w+\W){2,13}"),
    "a limit on wide letters": lambda: Grammar.from_lark('start: (NAME ",")+\nNAME: /\\w{2,14}/'),
    "a far limit on words": lambda: Grammar.from_json_schema({"pattern": r"^(\b\w+\b\W*){2,40}$", "maxLength": 60}),
    "near limits and boundaries": lambda: Grammar.from_json_schema(
        {"pattern": r"^(\b\w+\b\W*){1,16}$", "maxLength": 25}
    ),
    "a limit that a lookbehind needs": lambda: Grammar.from_regex(r"[a-z]{0,35}(?<=[a-z]{20}e)"),
    "two patterns with limits": lambda: Grammar.from_json_schema(
        {"allOf": [{"pattern": "^[^A]{0,33}$"}, {"pattern": "^.{0,38}e.{8}$"}]}
    ),
    "banned words and a minimum": lambda: Grammar.from_json_schema({"pattern": r"^(?!.*\b(a|id)\b)", "minLength": 9}),
    "a far minimum": lambda: Grammar.from_json_schema({"items": {"not": {"pattern": "ab"}, "minLength": 40}}),
    "a minimum that a letter spoils": lambda: Grammar.from_json_schema({"pattern": "^[^e]*(e.?)?$", "minLength": 35}),
    "a minimum, and no space at the end": lambda: Grammar.from_json_schema({"pattern": r"^.*\S$", "minLength": 16}),
    "a maximum, and no two spaces": lambda: Grammar.from_json_schema({"not": {"pattern": "  "}, "maxLength": 11}),
    "a pattern anywhere": lambda: Grammar.from_json_schema({"items": {"type": "string", "pattern": "[a-e]+:[0-9é]"}}),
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


def mask_after(matcher, tokens):
    matcher = matcher.fork()
    matcher.accept_tokens(tokens)
    return matcher.allowed_tokens()


def assert_same_masks(vocabularies, grammar, *, walks, steps, max_tokens=None):
    chance = Random(0)
    for _ in range(walks):
        quick, plain = (Matcher(grammar, each, max_tokens=max_tokens) for each in vocabularies)
        for _ in range(steps):
            allowed = quick.allowed_tokens()
            assert allowed == plain.allowed_tokens()
            for start in [0xC3], [0xE6], [0xE6, 0x9D]:
                if quick.count_acceptable(start) == len(start):
                    assert mask_after(quick, start) == mask_after(plain, start)
            token = next_token(chance, allowed)
            quick.accept_token(token)
            plain.accept_token(token)


@pytest.mark.parametrize("budget", [None, 14, 10**6])
@pytest.mark.parametrize("name", OTHERS)
def test_every_bit_is_as_without_them(vocabularies, name, budget):
    assert_same_masks(vocabularies, OTHERS[name](), walks=8, steps=14, max_tokens=budget)


SHORT_TERMINALS = [
    'root ::= (part | "(" root ")")+\npart ::= [a-z ]{1,3}',
    'root ::= part{1,9} "."?\npart ::= [A-Za-z ]{1,3} | "(" root ")"',
    'root ::= (part | " " | "é")+\npart ::= [a-z]{1,4} | "," root ":"',
    'root ::= line{1,3}\nline ::= part{2,5} "\\n"?\npart ::= [^,:\\n]{2,3} | "," line ":"',
]


@pytest.mark.parametrize("source", SHORT_TERMINALS)
def test_runs_of_short_terminals_change_no_bit(vocabularies, source):
    assert_same_masks(vocabularies, Grammar.from_gbnf(source), walks=5, steps=8)


@pytest.mark.parametrize("source", SHORT_TERMINALS)
def test_runs_of_short_terminals_end_within_a_budget(vocabularies, source):
    chance, grammar = Random(0), Grammar.from_gbnf(source)
    for _ in range(10):
        matcher, exact = Matcher(grammar, vocabularies[0], max_tokens=7), Matcher(grammar, vocabularies[0])
        for _ in range(7):
            allowed = matcher.allowed_tokens()
            assert set(allowed) <= set(exact.allowed_tokens())
            token = next_token(chance, allowed)
            matcher.accept_token(token)
            exact.accept_token(token)
        assert matcher.is_finished


@pytest.mark.parametrize("names", [["id", "i", "a", "ab"], ["", "a"], ["a_", "é", "id"], [f"a{n}" for n in range(40)]])
def test_a_vocabulary_that_keeps_words_from_quotes_has_the_same_keys(vocabularies, names):
    """Most vocabularies do, and then "any key but these" is taken for "any key"."""
    apart = [None if token and re.search(rb'[A-Za-z0-9]"', token) else token for token in TOKENS]
    vocabulary = Vocabulary([*apart, b'_"', b'a_"'], eos_token_ids=END)
    grammar = Grammar.from_json_schema({"properties": dict.fromkeys(names, False)}, extra_properties=True)
    for name in names[:4]:
        for length in range(len(name) + 1):
            text = f'{{"{name[:length]}'.encode()
            quick, plain = Matcher(grammar, vocabulary), Matcher(grammar, vocabularies[1])
            for matcher in quick, plain:
                matcher.accept_tokens(list(text))
            allowed = set(quick.allowed_tokens())
            assert {x for x in allowed if x <= END} == {x for x in plain.allowed_tokens() if apart[x]}
            assert (ord('"') in allowed) == (name[:length] not in names)
            assert (END + 2 in allowed) == (name[:length] + "a_" not in names)


@pytest.mark.parametrize("pattern", ["^[a-z]+-[0-9]{1,6}!$", "^(?=.{1,20}$)[a-z]+-[0-9]{1,6}!$"])
def test_a_cheap_completion_that_the_length_forbids_is_not_counted(pattern):
    """After the long token, `123456!` would finish in one token, but it no longer fits in 16 characters."""
    tokens = [None, *(bytes([byte]) for byte in range(256)), b"abcdefghijk-", b"123456!", b"a-0!"]
    schema = {"type": "string", "pattern": pattern, "maxLength": 16}
    tag = {"format": {"type": "json_schema", "style": "qwen_xml", "json_schema": schema}}
    matcher = Matcher(Grammar.from_structural_tag(tag), Vocabulary(tokens, eos_token_ids=0), max_tokens=3)
    allowed = matcher.allowed_tokens()
    assert tokens.index(b"a-0!") in allowed
    assert tokens.index(b"abcdefghijk-") not in allowed
