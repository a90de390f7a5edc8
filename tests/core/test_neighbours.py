"""A costly grammar beside ordinary ones: it gets a shard of its own, and it alone fails."""

import itertools
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import pytest
from test_concurrency import THREADS, in_threads, new_grammars, walk

from cfgdecode import Grammar, LimitExceeded, Matcher, Tools, Vocabulary, _core, get_limits, limits, set_limits
from cfgdecode.matcher import unchecked_matcher

pytestmark = pytest.mark.masks

WORDS = ["".join(each) for size in (2, 3, 4) for each in itertools.product('ab ",1', repeat=size)]
TOKENS = [None, *(bytes([byte]) for byte in range(256)), *(word.encode() for word in WORDS)]
MIB = 2**20


def encode(text):
    return [1 + byte for byte in text.encode()]


def new_vocabulary(**pool_options):
    vocabulary = Vocabulary(TOKENS, eos_token_ids=0, encode=encode)
    if pool_options:
        vocabulary._tokens.pool = _core.Pool(2**27, **pool_options)
        vocabulary._stop_set.engine = _core.Engine(TOKENS, vocabulary._tokens.pool, encode=encode)
    return vocabulary


def vocabulary_with_shortcuts():
    """For a test that is sized in bytes. Without shortcuts, a mask makes many more states."""
    vocabulary = new_vocabulary()
    vocabulary._stop_set.engine = _core.Engine(TOKENS, vocabulary._tokens.pool, encode=encode, shortcuts=True)
    return vocabulary


def hog(count=300):
    """Nearly every text of its length is a state of its own."""
    return Grammar.from_regex(f".*a.{{{count}}}")


def fill_up(matcher, steps, seed=0):
    rng = random.Random(seed)
    for _ in range(steps):
        matcher.accept_token(rng.choice(encode("ab")))
        matcher.allowed_tokens()


@pytest.fixture(autouse=True)
def restore_limits():
    before = get_limits()
    yield
    set_limits(**before._asdict())


def masks_with_moves(grammars, vocabulary, seed, move=lambda: None):
    """With forced tokens, a tight budget, a first space, forks and rollbacks."""
    found = []
    for grammar in grammars:
        options = {"max_tokens": [None, 15][seed % 2], "canonical": seed % 4 > 1}
        matcher = Matcher(grammar, vocabulary, **options)
        matcher = unchecked_matcher(grammar, vocabulary, never_first=[33], **options) if seed % 3 else matcher
        rng = random.Random(seed)
        for step in range(16):
            found.append((matcher.allowed_tokens(), matcher.can_end, matcher.forced_bytes()))
            move()
            matcher.accept_token(rng.choice(found[-1][0]))
            if step % 6 == 5:
                matcher = matcher.fork()
                move()
                matcher.rollback(2)
    return found


@pytest.mark.parametrize("seed", range(6))
def test_a_matcher_whose_room_is_closed_at_every_step_has_the_same_masks(seed):
    grammars = [*new_grammars(), Grammar.from_json_schema({"type": "array", "uniqueItems": True, "minItems": 2})]
    vocabulary, closings = new_vocabulary(), []

    def close_the_shared_room():
        before = set_limits(state_bytes=1)
        with pytest.raises(LimitExceeded, match="state_bytes"):
            Matcher(Grammar(grammars[0]._program), vocabulary)
        set_limits(**before._asdict())
        closings.append(vocabulary.cache_info().state_bytes)

    expected = masks_with_moves(grammars, new_vocabulary(), seed)
    assert masks_with_moves(grammars, vocabulary, seed, close_the_shared_room) == expected
    assert set(closings) == {0}


@pytest.mark.parametrize("shared_work", [0, 3000])
def test_being_isolated_changes_no_mask(shared_work):
    expected = [masks_with_moves(new_grammars(), new_vocabulary(), seed) for seed in range(THREADS)]
    grammars, vocabulary = new_grammars(), new_vocabulary(shared_work=shared_work)
    assert in_threads(lambda seed: masks_with_moves(grammars, vocabulary, seed)) == expected


def test_only_the_offender_fails():
    set_limits(state_bytes=8 * MIB)
    vocabulary, grammars = new_vocabulary(), new_grammars()
    expected = [walk(Matcher(grammar, new_vocabulary()), 0) for grammar in grammars]
    others, offender = [Matcher(grammar, vocabulary) for grammar in grammars], Matcher(hog(), vocabulary)
    with pytest.raises(LimitExceeded, match="state_bytes"):
        fill_up(offender, 100_000)
    assert [walk(matcher, 0) for matcher in others] == expected
    assert offender.allowed_tokens(), "it can still go on, in fresh tables"


def test_the_limit_bounds_the_sum_whatever_the_number_of_open_matchers():
    set_limits(state_bytes=8 * MIB)
    vocabulary, matchers, highest = new_vocabulary(), [], 0
    for number in range(14):
        matchers.append(Matcher(hog(140 - 3 * number), vocabulary))
        with suppress(LimitExceeded):
            fill_up(matchers[-1], 1200)
        highest = max(highest, vocabulary.cache_info().state_bytes)
    assert 6 * MIB < highest < 9 * MIB


def test_a_large_idle_grammar_gives_way_to_smaller_ones_and_is_told_once():
    set_limits(state_bytes=16 * MIB)
    vocabulary, rng = vocabulary_with_shortcuts(), random.Random(0)
    large = Matcher(hog(), vocabulary)
    while vocabulary.cache_info().state_bytes < 11 * MIB:
        fill_up(large, 100, rng.random())
    small = [Matcher(hog(100 + number), vocabulary) for number in range(2)]
    for matcher in small:
        fill_up(matcher, 4500)
    assert all(matcher.allowed_tokens() for matcher in small)
    large.rollback(1)
    with pytest.raises(LimitExceeded, match="state_bytes"):
        large.allowed_tokens()
    assert large.allowed_tokens()


def test_tables_that_no_matcher_uses_go_first():
    set_limits(state_bytes=8 * MIB)
    vocabulary, kept = vocabulary_with_shortcuts(), [hog(100 + number) for number in range(14)]
    busy = Matcher(hog(99), vocabulary)
    fill_up(busy, 3000)
    for grammar in kept:
        fill_up(Matcher(grammar, vocabulary), 900)
    assert busy.allowed_tokens()


def test_threads_that_fill_the_limit_together_harm_no_ordinary_grammar():
    expected = [masks_with_moves(new_grammars(), new_vocabulary(), seed) for seed in range(0, THREADS, 2)]
    grammars, vocabulary = new_grammars(), new_vocabulary()
    set_limits(state_bytes=12 * MIB)

    def job(seed):
        if seed % 2 == 0:
            return masks_with_moves(grammars, vocabulary, seed)
        with pytest.raises(LimitExceeded, match="state_bytes"):
            fill_up(Matcher(hog(300 + seed), vocabulary), 100_000)
        return None

    assert in_threads(job)[::2] == expected


def test_nobody_waits_for_a_costly_grammar():
    """Its call is held up inside its shard, by the tokenizer."""
    inside, released = threading.Event(), threading.Event()

    def slow_encode(text):
        if "held" in text:
            inside.set()
            assert released.wait(60)
        return encode(text)

    vocabulary = Vocabulary(TOKENS, eos_token_ids=0, encode=slow_encode)
    costly = Matcher(Grammar.from_lark('start: e "." "held"\ne: e e e | e e | "a"'), vocabulary)
    costly.accept_tokens(encode("a" * 250 + "."))
    before = vocabulary.cache_info()
    with ThreadPoolExecutor(1) as pool:
        held = pool.submit(costly.forced_tokens)
        assert inside.wait(60)
        ordinary = Matcher(Grammar.builtin("json"), vocabulary)
        masks, meanwhile, is_still_held = walk(ordinary, 0), vocabulary.cache_info(), not held.done()
        released.set()
    assert is_still_held
    assert masks == walk(Matcher(Grammar.builtin("json"), new_vocabulary()), 0)
    assert meanwhile.misses > before.misses
    assert meanwhile.state_bytes > before.state_bytes > MIB, "the grammar that is held up is still counted"
    assert held.result() == encode("held")


LONG = "a" * 500_000


@pytest.mark.parametrize(
    "compile_",
    [
        lambda text: Grammar.from_regex(text),
        lambda text: Grammar.from_lark(f'start: "{text}"', parser="lalr"),
        lambda text: Grammar.from_gbnf(f'root ::= "{text}"'),
        lambda text: Grammar.from_json_schema({"description": text, "pattern": "a", "not": {"pattern": "b"}}),
        lambda text: Tools([{"name": "f", "parameters": {"title": text, "propertyNames": {"not": {"pattern": "b"}}}}]),
    ],
)
def test_a_whole_compilation_has_a_deadline_that_grows_with_its_source(monkeypatch, compile_):
    def compile_in(seconds, text):
        cpu, wall = (itertools.chain([0], itertools.repeat(seconds)).__next__ for _ in range(2))
        monkeypatch.setattr(limits, "time", SimpleNamespace(thread_time=cpu, monotonic=wall))
        return compile_(text)

    compile_in(9, "a")
    with pytest.raises(LimitExceeded, match="compile_seconds"):
        compile_in(11, "a")
    compile_in(25, LONG)
    set_limits(compile_seconds=12)
    compile_in(11, "a")


def close_every_room(vocabulary):
    grammar, before = hog(5), set_limits(state_bytes=1)
    with pytest.raises(LimitExceeded):
        Matcher(grammar, vocabulary)
    set_limits(**before._asdict())


def test_ctrl_c_anywhere_in_the_emptying_of_a_room():
    """Python raises it on entry to any function, also one that the core has called."""
    for fatal_call in itertools.count():
        vocabulary, calls = new_vocabulary(), itertools.count()
        matcher = Matcher(Grammar.from_regex("a+b"), vocabulary)

        def interrupt(frame, *_, calls=calls, fatal_call=fatal_call):
            is_raised_here = frame.f_code.co_name in ("clear", "add", "__init__", "__enter__")
            if "_weakrefset" in frame.f_code.co_filename and is_raised_here and next(calls) == fatal_call:
                raise KeyboardInterrupt

        grammar, before, tracer = hog(5), set_limits(state_bytes=1), sys.gettrace()
        with pytest.raises((KeyboardInterrupt, LimitExceeded)) as caught:
            try:
                sys.settrace(interrupt)
                Matcher(grammar, vocabulary)
            finally:
                sys.settrace(tracer)
                set_limits(**before._asdict())
        vocabulary.cache_info()
        matcher.accept_tokens(encode("aab"))
        assert matcher.can_end
        if caught.type is LimitExceeded:
            break
    assert fatal_call > 1


def test_a_thread_that_only_reads_loses_no_token_of_a_matcher_that_moves():
    for seed in range(6):
        vocabulary = new_vocabulary(shared_work=0)  # So that it has a shard of its own.
        matcher = Matcher(Grammar.from_regex("[ab]{0,30000}c"), vocabulary)
        matcher.accept_tokens(random.Random(seed).choices(encode("ab"), k=20_000))
        close_every_room(vocabulary)
        with pytest.raises(LimitExceeded):
            matcher.allowed_tokens()
        with ThreadPoolExecutor(2) as pool:
            writing = pool.submit(matcher.accept_tokens, encode("abc"))
            pool.submit(getattr, matcher, "can_end").result()
            writing.result()
        assert matcher.can_end


def test_one_clients_stop_tokens_never_fail_anothers_request():
    vocabulary, grammar = new_vocabulary(), Grammar.from_regex("[ab1]+")
    set_limits(state_bytes=4 * MIB)
    usual = set(Matcher(grammar, vocabulary).allowed_tokens())
    matchers = {each: Matcher(grammar, vocabulary, eos_token_ids=[0, each], max_tokens=99) for each in range(257, 900)}
    for stop, matcher in matchers.items():
        assert set(matcher.allowed_tokens()) == usual - {stop}
    assert vocabulary.cache_info().state_bytes < 5 * MIB
