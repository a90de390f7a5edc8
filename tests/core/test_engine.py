"""What matchers share: caches, their renewal, the lock, and what a failed call leaves."""

import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import lark
import numpy as np
import pytest

from cfgdecode import Grammar, LimitExceeded, Limits, Matcher, Vocabulary, _core, set_limits

pytestmark = pytest.mark.masks

END = 0
TRIES = 40
PATTERNS = [
    r'"[^"\\]{0,300}"',
    r"\w{1,12}( \w{1,12}){0,200}",
    r"[a-z]+(\.[a-z]{2,70})*",
    r"(?!ab)(\w|-)+\b\.",
    r"[^é]*é[a-c]{3,}",
]
SCHEMAS = [
    {"type": "object", "properties": {"ab": {"type": "string", "maxLength": 90}, "abc é": {"type": "null"}}},
    {"type": "string", "minLength": 9, "maxLength": 30},
    {"type": "string", "pattern": "^[a-z ]+[.][a-z]{3}$", "maxLength": 150},
]


@pytest.fixture(scope="module")
def tokens():
    """Wide enough, and with subtrees big enough, that every shortcut of the trie walk is taken."""
    rng = random.Random(0)
    pieces = [*"abcabcabcxyz  _-.,:{}\\", "é", "ж", "日", "€", "😀"]
    words = ["".join(rng.choices(pieces, k=rng.choice([2, 3, 4, 6, 50]))) for _ in range(6000)]
    quoted = [word[:cut] + '"' + word[cut:] for word in words[:300] for cut in [rng.randint(0, 2)]]
    texts = [word.encode() for word in words + quoted]
    broken = [text[rng.randint(0, 1) : rng.randint(2, 7)] for text in texts[:600]]
    return [None, *(bytes([byte]) for byte in range(256)), *texts, *broken]


def vocabulary_with(tokens, cache_bytes=2**27, **engine_options):
    vocabulary = Vocabulary(tokens, eos_token_ids=END, cache_bytes=cache_bytes)
    vocabulary._stop_set.engine = _core.Engine(tokens, vocabulary._tokens.pool, **engine_options)
    return vocabulary


def grammars():
    yield from map(Grammar.from_regex, PATTERNS)
    yield from (Grammar.from_json_schema(schema, extra_properties=True) for schema in SCHEMAS)
    yield from map(Grammar.builtin, ["json", "sqlite"])
    yield Grammar.from_lark('start: (/\\w+/ ":" | "ab" ".")+\n%ignore " "', parser="lalr")
    yield (Grammar.from_lark('start: /\\w+/ | "[" start "]"\n%ignore " "', parser="lalr") + "a:").repeat()


def masks_of_a_walk(grammar, vocabulary, seed, steps=30, **options):
    rng, matcher, masks = random.Random(seed), Matcher(grammar, vocabulary, **options), []
    for _ in range(steps):
        masks.append(matcher.allowed_tokens())
        matcher.accept_token(rng.choice(masks[-1]))
    return masks


@pytest.mark.parametrize("budget", [None, 20])
@pytest.mark.parametrize("options", [{"shortcuts": False}, {"cache_bytes": 0}, {"renew_at": 0}], ids=str)
def test_no_cache_and_no_shortcut_changes_a_mask(tokens, options, budget):
    usual, other = vocabulary_with(tokens, shortcuts=True), vocabulary_with(tokens, **options)
    for seed, grammar in enumerate(grammars()):
        expected = masks_of_a_walk(grammar, usual, seed, max_tokens=budget)
        assert masks_of_a_walk(grammar, other, seed, max_tokens=budget) == expected


def test_each_mask_bit_is_a_dry_run(tokens):
    vocabulary = vocabulary_with(tokens)
    for seed, grammar in enumerate(grammars()):
        rng, matcher = random.Random(seed), Matcher(grammar, vocabulary)
        for _ in range(8):
            allowed = matcher.allowed_tokens()
            assert allowed == [token for token in range(len(tokens)) if matcher.count_acceptable([token])]
            matcher.accept_token(rng.choice(allowed))


def test_caches_stay_within_their_budget(tokens):
    vocabulary = vocabulary_with(tokens, cache_bytes=200_000)
    for seed, grammar in enumerate(grammars()):
        masks_of_a_walk(grammar, vocabulary, seed)
        assert vocabulary.cache_info().bytes <= 200_000
    assert vocabulary.cache_info().drops


def test_a_matcher_outlives_the_renewal_of_its_tables(tokens):
    vocabulary, grammar = vocabulary_with(tokens, renew_at=0), Grammar.from_regex(PATTERNS[0])
    old = Matcher(grammar, vocabulary)
    expected = old.allowed_tokens()
    assert Matcher(grammar, vocabulary).allowed_tokens() == expected
    del vocabulary, grammar
    old.accept_tokens([1 + ord('"')] * 2)
    assert old.allowed_tokens() == [END]


def test_threads_that_share_a_tiny_cache_get_the_same_masks(tokens):
    shared, alone, grammar = vocabulary_with(tokens, 50_000), vocabulary_with(tokens), Grammar.builtin("sqlite")
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda seed: masks_of_a_walk(grammar, shared, seed), range(8)))
    assert together == [masks_of_a_walk(grammar, alone, seed) for seed in range(8)]


@pytest.mark.parametrize("rule", ['list "," ITEM', 'ITEM "," list'])
def test_a_long_list_makes_no_new_states(rule):
    vocabulary = Vocabulary([None, b"a", b",", b",a"], eos_token_ids=END, cache_bytes=2**20)
    matcher = Matcher(Grammar.from_lark(f"start: list\nlist: {rule} | ITEM\nITEM: /a+/"), vocabulary)
    matcher.accept_token(1)
    sizes = []
    for step in range(2000):
        matcher.accept_token(3)
        assert matcher.allowed_tokens() == [END, 1, 2, 3]
        if step in (10, 1999):
            sizes.append(vocabulary.cache_info()._replace(hits=0))
    assert sizes[0] == sizes[1]


OPERATORS = [
    'start: e\ne: e e | "a" | "+"',
    'start: e\ne: e "+" e | "-" e | e "!" | "(" e ")" | "a"',
    'start: e\ne: sum | choice | "a" |\nsum: e "+" e | "-"\nchoice: e "(" e "!" e',
]


@pytest.mark.parametrize("source", OPERATORS)
def test_ambiguous_operators_keep_their_language(source):
    grammar, parser = Grammar.from_lark(source), lark.Lark(source)
    for text in ("".join(each) for length in range(5) for each in itertools.product("a+-!()", repeat=length)):
        try:
            expected = bool(parser.parse(text))
        except lark.LarkError:
            expected = False
        assert grammar.matches(text) == expected, text


@pytest.mark.parametrize("source", OPERATORS[:2])
def test_ambiguous_operators_make_no_new_states(source):
    vocabulary = Vocabulary([None, b"a", b"+a"], eos_token_ids=END)
    matcher = Matcher(Grammar.from_lark(source), vocabulary)
    matcher.accept_tokens([1] + [2] * 10)
    before = vocabulary.cache_info().state_bytes
    matcher.accept_tokens([2] * 2000)
    assert vocabulary.cache_info().state_bytes == before


def test_cache_info_counts_hits(tokens):
    vocabulary, grammar = Vocabulary(tokens, eos_token_ids=END, cache_bytes=2**27), Grammar.builtin("json")
    assert vocabulary.cache_info()[:4] == (0, 0, 0, 0)
    for _ in range(3):
        Matcher(grammar, vocabulary).allowed_tokens()
    info = vocabulary.cache_info()
    assert (info.hits, info.misses, info.drops) == (2, 1, 0)
    assert info.bytes and info.state_bytes


def recover(failures, call, *arguments, **options):
    try:
        return call(*arguments, **options)
    except (MemoryError, LimitExceeded) as error:
        failures.append(error)
        set_limits(work_per_step=Limits().work_per_step)
        return call(*arguments, **options)


def masks_despite_a_failure(grammar, vocabulary, path, failures, budget):
    matcher, masks = recover(failures, Matcher, grammar, vocabulary, max_tokens=budget), []
    for token in path:
        masks.append(recover(failures, matcher.allowed_tokens))
        recover(failures, matcher.accept_token, token)
    return masks


@pytest.mark.parametrize("budget", [None, 14])
@pytest.mark.parametrize("cause", ["allocation", "work"])
def test_a_call_that_fails_anywhere_leaves_everything_usable(tokens, cause, budget):
    tokens, rng, failures = tokens[:900], random.Random(0), []
    for grammar in grammars():
        matcher, path = Matcher(grammar, vocabulary_with(tokens), max_tokens=budget), []
        for _ in range(6):
            path.append(rng.choice(matcher.allowed_tokens()))
            matcher.accept_token(path[-1])
        vocabulary = vocabulary_with(tokens)
        _core.fail_allocation(2**40)
        expected = masks_despite_a_failure(grammar, vocabulary, path, [], budget)
        allocations = 2**40 - _core.fail_allocation(0)
        for _ in range(TRIES):
            vocabulary = vocabulary_with(tokens)
            if cause == "allocation":
                _core.fail_allocation(rng.randint(1, allocations))
            before = set_limits(**{"work_per_step": int(2 ** rng.uniform(6, 15))} if cause == "work" else {})
            try:
                assert masks_despite_a_failure(grammar, vocabulary, path, failures, budget) == expected
            finally:
                _core.fail_allocation(0)
                set_limits(**before._asdict())
    assert len(failures) > 2 * TRIES


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("density", [0, 0.02, 0.5, 0.98])
def test_applying_a_bitmask(dtype, density):
    rng = np.random.default_rng(0)
    allowed = rng.random((3, 128)) < density
    bitmask = np.packbits(allowed, axis=1, bitorder="little").view(np.int32)
    banned = int(np.array(-np.inf, dtype).view(f"u{np.dtype(dtype).itemsize}"))
    for width in 100, 128, 170:
        scores = rng.random((3, width)).astype(dtype)
        scores[1] = -np.inf
        expected = np.where(np.pad(allowed, ((0, 0), (0, 50)))[:, :width], scores, -np.inf)
        assert _core.apply_bitmask(scores, bitmask, banned) == np.flatnonzero(expected.max(axis=1) < 0).tolist()
        assert np.array_equal(scores, expected)


@pytest.mark.parametrize("comment", ["%ignore /#[^\\n]*/", '%extend atom: "@" /a[^\\n]*/'])
def test_lalr_masks_see_where_a_line_cannot_end(comment):
    source = rf"""
        start: (NAME "=" sum _NL)+
        sum: atom ("+" atom)*
        atom: NAME | "(" sum ")"
        NAME: /[a-z]+/
        _NL: /\n/
        %ignore " "
        {comment}
    """
    texts = [bytes(each) for length in (1, 2) for each in itertools.product(b"a=+()#@ \n", repeat=length)]
    vocabulary, rng = Vocabulary([None, *texts], eos_token_ids=END), random.Random(0)
    grammars = [Grammar.from_lark(source, parser=parser) for parser in ("earley", "lalr")]
    for _ in range(40):
        earley, lalr = (Matcher(grammar, vocabulary) for grammar in grammars)
        for _ in range(20):
            assert lalr.allowed_tokens() == earley.allowed_tokens()
            token = rng.choice(earley.allowed_tokens())
            earley.accept_token(token)
            lalr.accept_token(token)


def test_a_run_that_grows_from_grammar_to_grammar_keeps_its_length():
    """Each pattern ends as the one before it does, so they share states, and the known run gets ever longer."""
    texts = [*(bytes([byte]) for byte in b"abcdefghijklmnopqrstuvwxyz!"), b"a" * 32]
    vocabulary = Vocabulary([None, *texts], eos_token_ids=END)
    for pieces in range(1, 12):
        grammar = Grammar.from_regex("[a-z]{32}" * pieces + "!")
        assert Matcher(grammar, vocabulary).allowed_tokens() == [*range(1, 27), 28]


def test_a_token_longer_than_a_trie_node_records_keeps_its_length():
    texts = ["".join(each).encode() for length in (1, 2, 3) for each in itertools.product("abcdefgh", repeat=length)]
    vocabulary = Vocabulary([None, b"a" * 400, *texts], eos_token_ids=END)
    for most in range(10, 420, 10):
        assert (1 in Matcher(Grammar.from_regex(f"[a-z]{{0,{most}}}"), vocabulary).allowed_tokens()) == (most >= 400)
