"""Grammars and vocabularies in many threads, and in other processes."""

import multiprocessing
import pickle
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from enum import Enum

import pytest

from cfgdecode import Grammar, Matcher, Vocabulary

THREADS = 8
PATIENCE = 120  # Seconds after which a child counts as stuck.

needs_fork = pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
pytestmark = [pytest.mark.masks, pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")]


class Colour(Enum):
    RED = "red"
    CYAN = "cyan"


SCHEMA = {"type": "object", "properties": {"ab": {"type": "string", "pattern": "^[a-c]+x$"}, "c": {"minimum": 10}}}
MAKERS = {
    "regex": lambda: Grammar.from_regex(r"(?!ab)\w{1,9}( \w{1,9})*\."),
    "gbnf": lambda: Grammar.from_gbnf('root ::= "[" (root | [a-c]+) ("," root)* "]"'),
    "earley": lambda: Grammar.from_lark('start: start "," start | "[" start "]" | /[a-c]+/\n%ignore " "'),
    "lalr": lambda: Grammar.from_lark('start: (/\\w+/ ":" | "[" start "]")+\n%ignore " "', parser="lalr"),
    "schema": lambda: Grammar.from_json_schema(SCHEMA, extra_properties=True),
    "type": lambda: Grammar.from_type(dict[str, list[Colour]]),
    "choices": lambda: Grammar.from_choices(["abc", "ab é", "x"]),
    "composed": lambda: Grammar.sequence(Grammar.text_until(":", max_chars=9), Grammar.builtin("json")),
}


def new_vocabulary(cache_bytes=None):
    rng = random.Random(0)
    words = ["".join(rng.choices('abcabcx10 .,:"[]{}é', k=rng.randint(2, 5))).encode() for _ in range(1500)]
    return Vocabulary([None, *(bytes([byte]) for byte in range(256)), *words], eos_token_ids=0, cache_bytes=cache_bytes)


def walk(matcher, seed, steps=12):
    rng, masks = random.Random(seed), []
    for step in range(steps):
        masks.append(matcher.allowed_tokens())
        matcher.accept_token(rng.choice(masks[-1]))
        if step % 5 == 4:
            matcher = matcher.fork()
            matcher.rollback(2)
    return masks


def walks(grammars, vocabulary, seed=0):
    budget = 15 if seed % 2 else None
    return [walk(Matcher(grammar, vocabulary, max_tokens=budget), seed) for grammar in grammars]


def new_grammars():
    return [make() for make in MAKERS.values()]


def in_threads(job):
    """Starts them together, and makes them take turns often."""
    barrier, interval = threading.Barrier(THREADS), sys.getswitchinterval()

    def run(seed):
        barrier.wait()
        return job(seed)

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(THREADS) as pool:
            return list(pool.map(run, range(THREADS)))
    finally:
        sys.setswitchinterval(interval)


def in_child(method, job, *arguments):
    """With fork the arguments are inherited, and with spawn they are pickled."""
    context = multiprocessing.get_context(method)
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=send_result, args=(sender, job, arguments))
    child.start()
    sender.close()
    try:
        assert receiver.poll(PATIENCE), "the child is stuck"
        return receiver.recv()
    finally:
        child.kill()
        child.join()


def send_result(sender, job, arguments):
    sender.send(job(*arguments))


@contextmanager
def kept_busy(job):
    started, stop = threading.Event(), threading.Event()

    def repeat():
        while not stop.is_set():
            started.set()
            job()

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(repeat)
        started.wait()
        try:
            yield
        finally:
            stop.set()
        running.result()


@pytest.fixture(scope="module")
def expected():
    grammars, vocabulary = new_grammars(), new_vocabulary()
    return [walks(grammars, vocabulary, seed) for seed in range(THREADS)]


@pytest.mark.parametrize("cache_bytes", [0, 20_000])
def test_threads_that_share_every_kind_of_grammar_get_the_masks_of_one_thread(expected, cache_bytes):
    grammars, vocabulary = new_grammars(), new_vocabulary(cache_bytes)
    assert in_threads(lambda seed: walks(grammars, vocabulary, seed)) == expected
    assert vocabulary.cache_info().drops


def test_threads_compile_and_discard_grammars_at_once(expected):
    vocabulary = new_vocabulary(20_000)

    def job(seed):
        vocabulary.cache_info()
        return walks((make() for make in MAKERS.values()), vocabulary, seed)

    assert in_threads(job) == expected


def test_threads_fork_one_matcher():
    matcher = Matcher(MAKERS["earley"](), new_vocabulary(0))
    matcher.accept_tokens(1 + byte for byte in b"[[a,")
    assert in_threads(lambda seed: walk(matcher.fork(), seed)) == [walk(matcher.fork(), n) for n in range(THREADS)]


def test_used_objects_pickle_without_their_caches(expected):
    grammars, vocabulary = new_grammars(), new_vocabulary(cache_bytes=0)
    unused_size = len(pickle.dumps(vocabulary))
    walks(grammars, vocabulary)
    assert len(pickle.dumps(vocabulary)) == unused_size
    grammars, vocabulary = pickle.loads(pickle.dumps((grammars, vocabulary)))
    assert walks(grammars, vocabulary) == expected[0]
    assert vocabulary.cache_info().drops, "the copy has lost its cache budget"


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_child_process_gets_the_same_masks(expected, method):
    grammars, vocabulary = new_grammars(), new_vocabulary()
    walks(grammars, vocabulary)
    assert in_child(method, walks, grammars, vocabulary, 1) == expected[1]


def test_grammars_made_in_a_child_work_in_the_parent(expected):
    assert walks(in_child("spawn", new_grammars), in_child("spawn", new_vocabulary)) == expected[0]


@needs_fork
def test_a_matcher_goes_on_in_a_forked_child():
    matcher = Matcher(MAKERS["schema"](), new_vocabulary())
    matcher.accept_tokens(1 + byte for byte in b'{"ab": "a')
    assert in_child("fork", walk, matcher, 0) == walk(matcher, 0)


@needs_fork
@pytest.mark.parametrize("lock", ["the vocabulary's", "the one that compiling takes"])
def test_a_fork_in_the_middle_of_another_threads_call(expected, lock):
    vocabulary, text = new_vocabulary(20_000), "a" * 150

    def long_call():
        # The core lets go of the GIL during so much work, and that is when the other thread gets to fork.
        ambiguous = Grammar.from_gbnf('root ::= root root | "a"')
        if lock == "the vocabulary's":
            Matcher(ambiguous, vocabulary).accept_tokens(1 + byte for byte in text.encode())
        else:
            assert ambiguous.matches(text)

    with kept_busy(long_call):
        for _ in range(6):
            assert in_child("fork", lambda: walks(new_grammars(), vocabulary)) == expected[0]
    assert walks(new_grammars(), vocabulary) == expected[0]
