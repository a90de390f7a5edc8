"""The search for rules without recursion: it chooses the chart's parse, and its work grows in step with the text."""

import random

import pytest
from reference import texts_up_to

from cfgdecode import Grammar, captures
from cfgdecode.captures import scanner, search, spans
from cfgdecode.captures.automaton import Automaton
from cfgdecode.captures.regular import as_regex
from cfgdecode.frontends.composition.lowering import AS_TEXT, lower
from cfgdecode.grammar.base import node_of

ANY, PLAIN = Grammar.from_regex("(?s).*"), Grammar.from_regex("[^<]*")
NUMBER = Grammar.from_regex("[0-9]+").named("number")
TAG = "<a>" + NUMBER + "</a>"
NESTED = Grammar.from_lark('start: (WORD | " " | "(" start ")")+\nWORD: /[a-z]+/')
PROSE, TAGGED = "some words of prose ", "some words <a>42</a>"

REGULAR = [
    *map(Grammar.from_regex, [".*", ".+", "[^<]*", "a|ab|b", "a?", "(ab)*", ".{2,3}", ".*?<", "(?P<group>a*)b?"]),
    Grammar.literal("a"),
    Grammar.literal(""),
    Grammar.text_until("ab"),
    Grammar.text_until("<", max_chars=2),
    Grammar.from_gbnf('root ::= root "a" | "b" root | "<"'),
    Grammar.from_lark('start: WORD+\nWORD: /[ab]+/\n%ignore "<"'),
    Grammar.from_lark("start: A B\nA: /a+/\nB: /[ab]b*/"),
]
OTHERS = [
    Grammar.from_regex("a(?=b).*"),
    Grammar.from_gbnf('root ::= "a" root "b" | ""'),
    Grammar.from_lark('start: (x | y)*\nx: /./+ "<"?\ny: "a"~0..2 B?\nB: /b+/\n%ignore "<"'),
    Grammar.from_lark("start: (A B?)+\nA: /[ab]+/\nB: /b+/", lexer="dynamic_complete"),
]


def random_composition(generator, depth):
    pick = generator.randrange(4) if depth else 0
    if pick == 0:
        grammar = generator.choice(REGULAR + OTHERS)
    elif pick == 1:
        least, most = generator.choice([(0, None), (0, None), (1, None), (3, None), (0, 1), (0, 2), (2, 3)])
        grammar = random_composition(generator, depth - 1).repeat(at_least=least, at_most=most)
    else:
        parts = [random_composition(generator, depth - 1) for _ in range(generator.randint(2, 3))]
        grammar = Grammar.sequence(*parts) if pick == 2 else Grammar.choice(*parts)
    if generator.random() < 0.2:
        grammar = grammar.checked(lambda text: None)
    return grammar.named(f"name{generator.randrange(50)}") if generator.random() < 0.6 else grammar


@pytest.mark.parametrize("seed", range(6))
def test_the_search_chooses_the_parse_of_the_chart(seed, monkeypatch):
    generator, compared = random.Random(seed), 0
    if seed % 2:
        monkeypatch.setattr(search, "_SHORT_TEXT", 0)
        monkeypatch.setattr(search, "_STRIDE", 2)
    for _ in range(25):
        grammar = random_composition(generator, 3)
        node = node_of(grammar)
        texts = ["".join(generator.choices("aabb<é", k=generator.randrange(9))) for _ in range(12)]
        for text in filter(grammar.matches, texts):
            found = grammar.captures(text), captures.checked_parts(node, text)
            with monkeypatch.context() as patch:
                patch.setattr(captures, "Search", captures.Chart)
                assert found == (grammar.captures(text), captures.checked_parts(node, text)), text
            compared += 1
    assert compared > 40


@pytest.mark.parametrize("grammar", REGULAR)
def test_the_automaton_ends_a_part_where_the_core_does(grammar):
    regex = as_regex(lower(node_of(grammar), AS_TEXT).program)
    for text in texts_up_to(4, "ab<"):
        automaton = Automaton(text, spans.Meter(0))
        _, ends = automaton.read(automaton.start(regex), 0, len(text))
        assert ends == [end for end in range(1, len(text) + 1) if grammar.matches(text[:end])], text


LAZY = 'start: (head NUMBER "</a>")* TEXT\nhead[lazy]: TEXT "<a>"\nNUMBER: /[0-9]+/\nTEXT: /.*/'
SHAPES = {
    "text and a tag": ((ANY + TAG).repeat(), TAGGED, ""),
    "text alone": (ANY.named("text").repeat() + ".", PROSE, "."),
    "text or a tag": ((PLAIN.named("text") | TAG).repeat() + "<", PROSE, "<"),
    "a marker": ((ANY + Grammar.text_until("<a>") + NUMBER).repeat(), PROSE, "<a>1"),
    "an end that never comes": ((ANY + "!" | Grammar.from_regex("[a-z]+ ").named("word")).repeat(), PROSE, ""),
    "nested repeats": ((PLAIN.named("text").repeat().named("run") + TAG.optional()).repeat(), TAGGED, ""),
    "a far limit": ((ANY + TAG).repeat(at_most=50) + ".", TAGGED, "."),
    "three in a row": (ANY.named("a") + ANY.named("b") + ANY.named("c") + "!" + ANY, PROSE, "!" + PROSE * 20),
    "json": ((ANY + Grammar.from_json_schema({"type": "object"}).named("json")).repeat(), 'so {"a": [1, 2]}', ""),
    "gbnf": ((Grammar.from_gbnf('root ::= [^<] root | ""').named("text") | TAG).repeat() + "<", PROSE, "<"),
    "a recursive part": ((NESTED | TAG).repeat() + "<", PROSE, "<"),
    "lark's own repeats": (Grammar.from_lark('start: (text | tag)*\ntext: /./+\ntag: "<a>42</a>"'), TAGGED, ""),
    "lazy rules": (Grammar.from_lark(LAZY), TAGGED, ""),
}


@pytest.mark.parametrize(("grammar", "piece", "ending"), SHAPES.values(), ids=SHAPES)
def test_the_work_grows_in_step_with_the_text(grammar, piece, ending, monkeypatch):
    steps = []
    monkeypatch.setattr(spans.Meter, "spend", lambda _, count: steps.append(count))

    def work(count):
        steps.clear()
        assert grammar.captures(piece * count + ending)
        return sum(steps)

    assert work(160) < 5 * work(40)


def test_a_long_text_is_divided_by_the_same_rule():
    assert (ANY + TAG).repeat().captures("so <a>1</a>" * 99 + "so <a>2</a>") == {"number": ["2"]}
    assert (PLAIN.named("text") | TAG).repeat().captures("é <a>1</a>" * 99) == {
        "text": ["é "] * 99,
        "number": ["1"] * 99,
    }


def test_a_lazy_rule_can_end_far_from_its_start():
    far = "é" * (scanner._WINDOWS[1] + 1)
    found = Grammar.from_lark(LAZY).captures(f"{far}<a>1</a>so<a>2</a>{far}")
    assert (found["head"], found["TEXT"]) == ([f"{far}<a>", "so<a>"], [far])


def test_deep_and_shared_nesting():
    deep = shared = NUMBER
    for _ in range(300):
        deep = deep + "," + NUMBER
    assert deep.captures(",".join(["7"] * 301)) == {"number": ["7"] * 301}
    for _ in range(30):
        shared = shared + "a" | shared + "b"
    assert shared.captures("7" + "ab" * 15) == {"number": ["7"]}
