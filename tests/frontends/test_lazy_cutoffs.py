"""A lazy rule cuts off the patterns that begin where it does."""

import re
from functools import partial
from random import Random

import pytest
import regex
from comparisons import compare
from peers import llguidance_judge
from random_grammars import random_pattern, seeds
from reference import Whole, texts_up_to

from cfgdecode import Grammar, LimitExceeded

pytestmark = [pytest.mark.masks, pytest.mark.filterwarnings("ignore:as in llguidance")]

CALLS = r"""
    start: call* end
    end: TEXT
    TEXT: /(.|\n)%s/
    call: head "=sum>" %%json {"type": "integer"} "</function>"
    head[lazy]: TEXT "<function"
"""


@pytest.mark.parametrize("count", "*+")
@pytest.mark.parametrize("options", [{}, {"dialect": "llguidance"}], ids=str)
def test_free_text_cannot_hold_a_call_of_another_shape(count, options):
    grammar = Grammar.from_lark(CALLS % count, **options)
    assert all(map(grammar.matches, ["No <functio", "So <function=sum>1</function> and <function=sum>2</function>."]))
    assert not any(map(grammar.matches, ["So <function", "So <function=sum>x</function>."]))
    assert not grammar.matches("So <function=sum>1</function> and <function=sum>x</function>.")


@pytest.mark.parametrize(
    "rules",
    [
        'start: T | h "1"',
        'start: (T | h "1")+',
        'start: (h "1")? T',
        'start: (h "1"){0,2} T',
        'start: "1" T | "1" h "1"',
        'start: h "1" start | T',
        'start: "1" start "1" | U | h "a"',
        'start: x T\nx: | x h "1"',
        'start: h "1" | g "a"\ng[lazy]: /.*1/',
        'start: x h "1"\nx: U?',
        'start: x* T\nx: h "1" | h "a" x* "1"',
        'start: x+ T\nx: h "1" | h "a" x+ "a"',
        'start: xs T\nxs: x | x xs\nx: h "1" | h "a" xs "a"',
    ],
)
def test_it_is_as_in_llguidance(rules):
    source = f'{rules}\nT: /.+/\nU: /[a<][a<1]*a/\nh[lazy]: /[a<].*/ "<" | "<"'
    ours, theirs = Grammar.from_lark(source, dialect="llguidance").matches, llguidance_judge(source)
    texts = list(texts_up_to(5, "a<1"))
    assert [text for text in texts if theirs(text) and not ours(text)] == []
    if "U" not in rules:  # Its lexer cannot back out of that one.
        assert [text for text in texts if ours(text) and not theirs(text)] == []


def test_a_list_that_nests_in_the_start_still_cuts():
    grammar = Grammar.from_lark('start: (h "1" | h "(" start ")")* /[^)]+/?\nh[lazy]: /[^)]*</')
    assert [grammar.matches(text) for text in ("<1 <(<1 a) b", "<1 <2", "<(<1 <2)")] == [True, False, False]


def test_a_string_is_not_cut_off_and_nothing_is_where_terminals_end_early():
    assert Grammar.from_lark('start: "none" | x\nx[lazy]: /[a-z]+/').matches("none")
    assert Grammar.from_lark(CALLS % "*", lexer="dynamic_complete").matches("<function")


@pytest.mark.parametrize("options", [{}, {"dialect": "llguidance"}], ids=str)
def test_a_parting_leaves_the_cut(options):
    source = 'start: /a+/ (/[ab]+/ | x "!")\nx[lazy]: /a*b/\n%ignore " "'
    grammar = Grammar.from_lark(source, whitespace="compact", **options)
    assert [grammar.matches(text) for text in ("a a", "a ab!", "a ab", "ab")] == [True, True, False, False]


@pytest.mark.parametrize("fields", ['("k%d:" x)? ' * 200, '"k%d:" x ' * 1000], ids=["optional", "required"])
def test_many_lazy_fields(fields):
    fields %= tuple(range(fields.count("%")))
    assert not Grammar.from_lark(f"start: {fields} (x | /.+/)\nx[lazy]: /.*;/").matches("a;b")


def test_the_work_is_limited():
    with pytest.raises(LimitExceeded, match=r"what a lazy rule cuts off.*line 2"):
        Grammar.from_lark(f"start: (x | /.+/)* x {'(x | /.+/) ' * 30}\nx[lazy]: /.*a/")


def has_sentence(order, patterns, text, start=0, before=""):
    """`order` is a regex over the terminals' names, which are letters. Those in lower case are lazy."""
    if start == len(text):
        return bool(regex.fullmatch(order, before))
    ends = {
        name: Whole(partial(re.fullmatch, pattern), min if name.islower() else max).ends(text, start) - {start}
        for name, pattern in patterns.items()
        if regex.fullmatch(order, before + name, partial=True)
    }
    cut = min([end for name in ends if name.islower() for end in ends[name]], default=len(text) + 1)
    return any(
        has_sentence(order, patterns, text, end, before + name)
        for name in ends
        for end in ends[name]
        if end < cut + name.islower()
    )


def random_order(chance, names, depth=3):
    if depth == 0 or chance.random() < 0.2:
        return chance.choice(names)
    first, second = (random_order(chance, names, depth - 1) for _ in range(2))
    count = chance.choice(["*", "+", "?", "{1,3}"])
    return chance.choice([f"({first} {second})", f"({first} | {second})", f"(({first}){count} {second})"])


@pytest.mark.parametrize("seed", seeds(40))
def test_a_random_grammar_gives_the_references_masks(seed):
    chance = Random(seed)
    # Each has a tail of its own, so that no two are one terminal.
    patterns = {
        name: f"[ab](?:{random_pattern(chance, 'abé', 2)})(?:é{{{count}}})?" for count, name in enumerate("ABxy", 1)
    }
    order = random_order(chance, list(patterns))
    lines = [f"{name}{'[lazy]' * name.islower()}: /{pattern}/" for name, pattern in patterns.items()]
    print(source := "\n".join([f"start: {order}", *lines]))
    judge = partial(has_sentence, order.replace(" ", ""), patterns)
    compare(chance, "abé", lambda: Grammar.from_lark(source, dialect="llguidance"), judge)
