"""The token budget: a non-empty subset of the exact mask, through which every path ends in time."""

import itertools
import random

import lark
import pytest
from random_grammars import seeds
from reference import lark_accepts, texts_up_to

from cfgdecode import BudgetTooSmall, Grammar, GrammarError, Matcher, TokenRejected, Vocabulary, ir
from cfgdecode.frontends.languages import byte_engine

pytestmark = pytest.mark.masks

END = 0
LETTERS = "ab ()"
TERMINALS = ['"a"', '"b"', '"ab"', '"("', '")"', "/a+/", "/[ab]+/", "/b{2,4}/", "/a(ba)*/", r"/\bb\b/", "/ +/", '"é"']


def random_vocabulary(rng):
    pieces = [*(letter.encode() for letter in LETTERS), b"\xc3", b"\xa9"]
    longer = [b"".join(rng.choices(pieces, k=rng.randint(2, 4))) for _ in range(25)]
    return [None, *pieces, *longer]


def random_lark(rng):
    def alternative():
        symbols = rng.choices([*TERMINALS, "x", "y", "x", "y"], k=rng.randint(1, 3))
        return " ".join(symbol + rng.choice(["", "", "", "?", "*", "+"]) for symbol in symbols)

    rules = [f"{name}: " + " | ".join(alternative() for _ in range(rng.randint(1, 3))) for name in ("start", "x", "y")]
    return "\n".join(rules) + rng.choice(["", '\n%ignore " "', "\n%ignore / +/"])


def smallest_budget(grammar, vocabulary):
    with pytest.raises(BudgetTooSmall) as refusal:
        Matcher(grammar, vocabulary, max_tokens=0)
    return refusal.value.needed


def walk(grammar, vocabulary, budget, rng):
    """A random path, along which the mask, the dry run and the exact mask are checked against each other."""
    matcher, exact, path = Matcher(grammar, vocabulary, max_tokens=budget), Matcher(grammar, vocabulary), []
    while not matcher.is_finished:
        allowed = matcher.allowed_tokens()
        assert allowed == [token for token in range(len(vocabulary)) if matcher.count_acceptable([token])]
        assert set(allowed) <= set(exact.allowed_tokens())
        assert (END in allowed) == exact.can_end
        if path and rng.random() < 0.1:
            matcher.rollback(1)
            matcher = matcher.fork()
            matcher.accept_token(path[-1])
            assert matcher.allowed_tokens() == allowed
        path.append(rng.choice([token for token in allowed if token != END] or [END]))
        matcher.accept_token(path[-1])
        exact.accept_token(path[-1])
    assert len(path) <= budget
    return path[:-1]


def usable_grammar(rng, options):
    """A random grammar with Lark's parser for it. Each one that is passed over is refused for a reason that holds."""
    while True:
        source = random_lark(rng)
        try:
            judge = lark.Lark(source, **options)
        except lark.GrammarError:
            with pytest.raises(GrammarError, match="Lark cannot build"):
                Grammar.from_lark(source, **options)
            continue
        try:
            return Grammar.from_lark(source, **options), judge
        except GrammarError as error:
            if "a lookaround cannot look outside" in str(error):
                assert "lexer" in options and r"\b" in source
            else:
                assert "no text matches" in str(error)
                assert not any(lark_accepts(judge, text) for text in texts_up_to(3, LETTERS + "é"))


@pytest.mark.parametrize("options", [{}, {"lexer": "dynamic_complete"}, {"parser": "lalr"}], ids=str)
def test_every_walk_ends_in_time_with_a_text_that_lark_parses(options):
    for seed in seeds(150):
        rng = random.Random(seed)
        (grammar, judge), tokens = usable_grammar(rng, options), random_vocabulary(rng)
        vocabulary = Vocabulary(tokens, eos_token_ids=END)
        for spare in 0, 1, 3, 8:
            path = walk(grammar, vocabulary, smallest_budget(grammar, vocabulary) + spare, rng)
            assert lark_accepts(judge, b"".join(tokens[token] for token in path).decode()), seed


@pytest.mark.parametrize("options", [{}, {"lexer": "dynamic_complete"}, {"parser": "lalr"}], ids=str)
def test_a_walk_that_begins_far_from_the_end_ends_in_time(options):
    """An end can be far only where every byte is a token. Long tokens open the most, so they are preferred."""
    for seed in seeds(30):
        rng = random.Random(seed)
        grammar, _ = usable_grammar(rng, options)
        tokens = [*random_vocabulary(rng), *(bytes([byte]) for byte in range(256))]
        vocabulary = Vocabulary(tokens, eos_token_ids=END)
        for budget in [1200] if options.get("parser") else [60, 150]:
            matcher, path = Matcher(grammar, vocabulary, max_tokens=budget), []
            while choices := [token for token in matcher.allowed_tokens() if token != END]:
                path.append(max(rng.choices(choices, k=3), key=lambda token: len(tokens[token])))
                matcher.accept_token(path[-1])
            assert matcher.can_end and len(path) < budget, seed


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "string", "minLength": 7, "maxLength": 300},
        {"type": "string", "pattern": "^[aé]+b$", "maxLength": 40},
        {"type": "array", "items": {"type": "integer", "multipleOf": 7, "minimum": 100}, "minItems": 3},
        {"properties": {"ab": {"$ref": "#"}}, "additionalProperties": {"type": "null"}, "type": "object"},
    ],
)
def test_schemas_end_in_time(schema):
    rng = random.Random(0)
    tokens = [None, *(bytes([byte]) for byte in range(256)), b'{"', b'":', b'"}', b"aaaa", b'"ab":{', b"00", b"\\u00"]
    vocabulary, grammar = Vocabulary(tokens, eos_token_ids=END), Grammar.from_json_schema(schema)
    for spare in range(0, 20, 3):
        path = walk(grammar, vocabulary, smallest_budget(grammar, vocabulary) + spare, rng)
        assert grammar.matches(b"".join(tokens[token] for token in path).decode())


def test_the_budget_counts_tokens_that_span_terminals():
    vocabulary = Vocabulary([None, b"a", b"b", b"c", b"abc"], eos_token_ids=END)
    grammar = Grammar.from_lark('start: "a" "b" "c"')
    with pytest.raises(BudgetTooSmall, match="2 would do"):
        Matcher(grammar, vocabulary, max_tokens=1)
    matcher = Matcher(grammar, vocabulary, max_tokens=2)
    assert matcher.allowed_tokens() == [4]
    with pytest.raises(TokenRejected, match="max_tokens=2"):
        matcher.accept_token(1)


def test_with_single_bytes_the_budget_takes_nothing_that_fits():
    vocabulary = Vocabulary([None, b"(", b")", b"a"], eos_token_ids=END)
    grammar = Grammar.from_lark('start: "(" start* ")" | "a"')
    for length in range(1, 8):
        for path in itertools.product([1, 2, 3], repeat=length):
            fits = grammar.matches("".join(" ()a"[token] for token in path)) and length < 6
            taken = Matcher(grammar, vocabulary, max_tokens=6).count_acceptable([*path, END])
            assert (taken == length + 1) == fits


def test_a_huge_shortest_sentence_is_refused_without_being_written():
    rules = [f"r{level}: r{level + 1} r{level + 1}" for level in range(26)]
    grammar = Grammar.from_lark("\n".join(["start: r0", *rules, 'r26: "a"']))
    assert smallest_budget(grammar, Vocabulary([None, b"a"], eos_token_ids=END)) == 2**26 + 1


def test_a_deep_text_is_closed_in_time():
    depth = 20_000
    vocabulary = Vocabulary([None, b"(", b")"], eos_token_ids=END)
    matcher = Matcher(Grammar.from_lark('start: "(" start? ")"'), vocabulary, max_tokens=2 * depth + 1)
    matcher.accept_tokens([1] * depth)
    assert matcher.allowed_tokens() == [2]


def random_tree(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(["a", "b0", "é", '"', "\n", ir.chars([(48, 98)]), ir.chars([(200, 70_000)])])
    first, second = random_tree(rng, depth - 1), random_tree(rng, depth - 1)
    counts = rng.randint(0, 3), rng.choice([None, 4])
    options = ir.seq(first, second), ir.alt(first, second), ir.repeat(first, *counts), ir.length(first, *counts)
    return rng.choice([*options, ir.without(first, second)])


def test_a_completion_depends_on_the_language_alone():
    """Costs are shared between states with the same language, so the way to finish them must be the same."""
    rng, engine, anything = random.Random(0), byte_engine(), ir.repeat(ir.alt(ir.ANY_CHAR, "ab"))
    for _ in range(600):
        tree = random_tree(rng, 4)
        for regex in tree, ir.json_body(tree):
            assert engine.example(regex) == engine.example(ir.both(regex, anything)), regex
