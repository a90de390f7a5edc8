"""The adjustable limits, deep nesting, and Ctrl-C."""

import contextvars
import io
import os
import pickle
import signal
import subprocess
import sys
import threading

import pytest

from cfgdecode import ArgumentError, Grammar, LimitExceeded, Limits, Matcher, Vocabulary, get_limits, limits, set_limits

pytestmark = pytest.mark.masks

AMBIGUOUS = 'start: e\ne: e e e | e e | "a"'


@pytest.fixture(autouse=True)
def restore_limits():
    before = get_limits()
    yield
    set_limits(**before._asdict())


def test_setting_limits_returns_the_old_ones():
    before = get_limits()
    assert set_limits(nesting=7) == before
    assert get_limits() == before._replace(nesting=7)


@pytest.mark.parametrize("bad", [{"depth": 3}, {"nesting": -1}, {"nesting": 1.5}, {"nesting": 10**6}], ids=str)
def test_a_bad_limit_changes_nothing(bad):
    before = get_limits()
    with pytest.raises(ArgumentError, match=next(iter(bad))):
        set_limits(source_size=5, **bad)
    assert get_limits() == before


@pytest.mark.parametrize(
    ("setting", "expected"), [("nesting=9, source_size = 1_000,", "9 1000"), ("depth=1", "CFGDECODE_LIMITS must be")]
)
def test_the_environment_sets_limits(setting, expected):
    program = "import cfgdecode; limits = cfgdecode.get_limits(); print(limits.nesting, limits.source_size)"
    environment = {**os.environ, "CFGDECODE_LIMITS": setting}
    ran = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert expected in ran.stdout + ran.stderr


@pytest.mark.parametrize(
    ("make", "source"),
    [
        (Grammar.from_regex, "a" * 200),
        (Grammar.from_lark, f'start: "{"a" * 200}"'),
        (Grammar.from_gbnf, f'root ::= "{"a" * 200}"'),
        (Grammar.from_choices, ["a" * 200]),
        (Grammar.from_json_schema, f'{{"const": "{"a" * 200}"}}'),
    ],
    ids=["regex", "lark", "gbnf", "choices", "schema"],
)
def test_source_size(make, source):
    make(source)
    set_limits(source_size=100)
    with pytest.raises(LimitExceeded, match="source_size"):
        make(source)


def test_a_call_keeps_the_limits_that_it_began_with():
    class Meddling(io.StringIO):
        def read(self, *arguments):
            set_limits(source_size=1, nesting=0, work_per_step=1)
            return super().read(*arguments)

    Grammar.from_lark(Meddling('start: ("a" | /b+/)+'))
    with pytest.raises(LimitExceeded):
        Grammar.from_lark('start: ("a" | /b+/)+')


def nested_pattern(depth):
    return "(?:b|a" * depth + ")?" * depth


def nested_lark(depth):
    return "start: " + '("b" | "a" ' * depth + ")?" * depth


@pytest.mark.parametrize(("make", "write"), [(Grammar.from_regex, nested_pattern), (Grammar.from_lark, nested_lark)])
def test_nesting(make, write):
    assert pickle.loads(pickle.dumps(make(write(40)))).matches("aaab")
    with pytest.raises(LimitExceeded):
        make(write(10_000))
    set_limits(nesting=10)
    with pytest.raises(LimitExceeded, match="nesting"):
        make(write(41))


@pytest.mark.skipif("libasan" in os.environ.get("LD_PRELOAD", ""), reason="sanitized frames are larger")
@pytest.mark.parametrize(("token_bytes", "stack_mib"), [(1024, 2), (256, 1)])
@pytest.mark.parametrize("parser", ["earley", "lalr"])
def test_the_stated_stack_is_enough(parser, token_bytes, stack_mib):
    """A mask recurses once for each byte of a token, and at the bottom into a deep pattern."""
    program = f"""
import threading
from cfgdecode import Grammar, Matcher, Vocabulary
grammar = Grammar.from_lark('start: "[" start "]" | /{nested_pattern(45)}c/', parser="{parser}")
vocabulary = Vocabulary([None, b"[", b"]", b"c", b"[" * {token_bytes - 40} + b"a" * 40], eos_token_ids=0)
threading.stack_size({stack_mib} * 2**20)
threading.Thread(target=lambda: print(Matcher(grammar, vocabulary, max_tokens=9999).allowed_tokens())).start()
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[1, 3, 4]"


def test_a_context_that_was_copied_in_a_call_follows_the_process_afterwards():
    class Copying(io.StringIO):
        def read(self, *arguments):
            self.context = contextvars.copy_context()
            return super().read(*arguments)

    Grammar.from_lark(source := Copying('start: "a"'))
    set_limits(source_size=5)
    with pytest.raises(LimitExceeded):
        source.context.run(Grammar.from_regex, "a" * 10)


def test_a_deep_text_needs_no_stack():
    vocabulary, verdicts = Vocabulary([None, b"[", b"]", b"]]"], eos_token_ids=0), []

    def descend():
        matcher = Matcher(Grammar.builtin("json"), vocabulary, max_tokens=150_002)
        matcher.accept_tokens([1] * 50_000)
        verdicts.append(matcher.allowed_tokens())
        matcher.accept_tokens([3] * 25_000)
        verdicts.append(matcher.allowed_tokens())

    usual = threading.stack_size(2**20)
    try:
        thread = threading.Thread(target=descend)
        thread.start()
    finally:
        threading.stack_size(usual)
    thread.join()
    assert verdicts == [[1, 2, 3], [0]]


@pytest.mark.parametrize(("limit", "value"), [("work_per_step", 20_000), ("state_bytes", 100_000)])
def test_a_matcher_goes_on_once_its_limit_is_raised(limit, value):
    matcher = Matcher(Grammar.from_lark(AMBIGUOUS), Vocabulary([None, b"a"], eos_token_ids=0))
    set_limits(**{limit: value})
    with pytest.raises(LimitExceeded, match=limit):
        matcher.accept_tokens([1] * 300)
    assert not matcher.can_end
    set_limits(**{limit: getattr(Limits(), limit)})
    matcher.accept_tokens([1] * 300)
    assert matcher.allowed_tokens() == [0, 1]


def test_an_intricate_pattern_is_refused_by_name():
    set_limits(work_per_step=2**20)
    with pytest.raises(LimitExceeded, match="work_per_step"):
        Grammar.from_regex("(?=[ab]*a[ab]{40}$)[ab]*b[ab]{40}")
    assert Grammar.from_regex("(?=[ab]*a$)[ab]+").matches("ba")


def test_a_signal_interrupts_a_long_call():
    def interrupt(*_):
        raise KeyboardInterrupt

    grammar = Grammar.from_lark(AMBIGUOUS)
    previous = signal.signal(signal.SIGALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        with pytest.raises(KeyboardInterrupt):
            grammar.matches("a" * 100_000)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert grammar.matches("aaa")


def test_a_signal_interrupts_many_cheap_steps():
    """An interrupted call changes nothing, so the matcher shows whether the handler ran in the middle of it."""
    grammar = Grammar.from_lark('start: p\np: "a" p "a" | "a"')
    matcher = Matcher(grammar, Vocabulary([None, b"a"], eos_token_ids=0))
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            matcher.accept_tokens([1] * 8001)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert not matcher.can_end


def test_other_defaults_hold_for_their_calls_alone_and_yield_to_the_users_own_limits():
    lower = limits.OtherDefaults(source_size=3, nesting=2)
    with pytest.raises(LimitExceeded, match="source_size"):
        lower.call(Grammar.from_regex, "abcd")
    assert Grammar.from_regex("abcd").matches("abcd")
    set_limits(source_size=9)
    assert lower.call(limits.call_limits) == get_limits()._replace(nesting=2)
    set_limits(compile_seconds=0)
    with pytest.raises(LimitExceeded, match="compile_seconds"):
        lower.call(Grammar.from_regex, "a+")
