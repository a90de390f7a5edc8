"""`named` and `captures`, against the `regex` package's captures, `re`'s groups and Lark's trees."""

import pickle
import random
import re
from collections import defaultdict

import lark
import pytest
import regex
from lark.indenter import PythonIndenter
from reference import texts_up_to

from cfgdecode import ArgumentError, Grammar, LimitExceeded, Matcher, Reasoning, Tools, Vocabulary
from cfgdecode.captures import spans

pytestmark = pytest.mark.masks

WORD = Grammar.from_regex("[a-zé]+")
SETTINGS = r"""
start: setting ("," setting)*
setting: NAME "=" _value
_value: NUMBER | YES | NO | listed{NUMBER}
listed{item}: "[" item* "]"
YES.2: "yes"
NO.2: "no"
NAME: /[a-z]+/
%import common.NUMBER
%ignore " "
"""


def test_a_composition():
    item = (WORD.named("item") + ": " + Grammar.from_type(int).named("price") + "\n").named("line")
    bill = item.repeat() + Grammar.literal("Total: ") + Grammar.from_type(int).named("total")
    assert bill.captures("thé: 3\njam: 40\nTotal: 43") == {
        "line": ["thé: 3\n", "jam: 40\n"],
        "item": ["thé", "jam"],
        "price": ["3", "40"],
        "total": ["43"],
    }
    assert bill.captures("Total: 0") == {"total": ["0"]}
    assert WORD.captures("a") == {}
    assert WORD.named("a").named("b").captures("x") == {"b": ["x"], "a": ["x"]}


def test_the_longest_part_on_the_left_wins_and_then_the_first_choice():
    assert (WORD.named("a") + WORD.named("b")).captures("xyz") == {"a": ["xy"], "b": ["z"]}
    assert (WORD.named("a") | WORD.named("b")).captures("xyz") == {"a": ["xyz"]}
    assert WORD.named("a").repeat().captures("xyz") == {"a": ["xyz"]}
    assert WORD.named("a").repeat(at_least=3).captures("vwxyz") == {"a": ["vwx", "y", "z"]}
    pieces = Grammar.from_choices(["a", "ab", "bcd", "c", "d"]).named("a")
    assert pieces.repeat().captures("abcd") == {"a": ["ab", "c", "d"]}
    assert pieces.repeat(at_most=2).captures("abcd") == {"a": ["a", "bcd"]}
    assert WORD.optional().named("a").repeat(at_least=5).captures("x") == {"a": ["x"]}


def test_a_name_changes_no_mask_and_reaches_through_other_grammars():
    vocabulary = Vocabulary([None, None, b"a", b"1"], eos_token_ids=0, token_names={"<s>": 1})
    parts = [WORD, Grammar.token("<s>"), Grammar.from_type(int)]
    plain, named = Grammar.choice(*parts), Grammar.choice(*[part.named("x") for part in parts]).named("y")
    assert Matcher(named, vocabulary).allowed_tokens() == Matcher(plain, vocabulary).allowed_tokens() == [1, 2, 3]
    assert named.captures("<s>") == {"y": ["<s>"], "x": ["<s>"]}
    assert Reasoning(WORD.named("x")).captures("<think>a</think>\nb") == {"x": ["b"]}
    bound = Grammar.from_lark('start: "(" V ")"\n%declare V', declared={"V": WORD.named("x") + "!"})
    assert bound.captures("(a!)") == {"start": ["(a!)"], "V": ["a!"], "x": ["a"]}


def from_tree(parser, text):
    """The texts of Lark's own tree, by name."""
    found = defaultdict(list)

    def walk(node):
        if isinstance(node, lark.Token):
            found[node.type].append(str(node))
        else:
            found[str(node.data)].append("" if node.meta.empty else text[node.meta.start_pos : node.meta.end_pos])
            for child in node.children:
                walk(child)

    walk(parser.parse(text))
    return found


@pytest.mark.parametrize("options", [{}, {"lexer": "basic"}, {"parser": "lalr"}, {"parser": "lalr", "lexer": "basic"}])
def test_rules_and_terminals_are_those_of_larks_tree(options):
    text = " a = 1.5 , bb=yes,c = [ 1  2 ] , d=no,e=[] "
    parser = lark.Lark(SETTINGS, propagate_positions=True, **options)
    grammar = Grammar.from_lark(SETTINGS, **options)
    assert grammar.captures(text) == from_tree(parser, text)
    assert pickle.loads(pickle.dumps(grammar.named("all"))).captures(text) == {"all": [text], **grammar.captures(text)}
    assert Grammar.from_lark(parser).captures(text) == grammar.captures(text)


def test_indented_blocks():
    source = r"""
        start: block+
        block: NAME ("(" NAME ")")? _NEWLINE (_INDENT block+ _DEDENT)?
        NAME: /\w+/
        _NEWLINE: /(\n *)+/
        %declare _INDENT _DEDENT
    """
    grammar = Grammar.from_lark(source, parser="lalr", postlex=PythonIndenter())
    captures = grammar.captures("a\n  b(\nc)\n    d\ne\n")
    assert captures["block"] == ["a\n  b(\nc)\n    d\n", "b(\nc)\n    d\n", "d\n", "e\n"]
    assert captures["NAME"] == list("abcde")


def test_a_terminal_ends_where_its_lexer_ends_it():
    source = "start: A B\nA: /a+?|a+b/\nB: /(?<=a)[ab]+/"
    assert Grammar.from_lark(source).captures("aaba") == {"start": ["aaba"], "A": ["a"], "B": ["aba"]}
    early = Grammar.from_lark('start: A "ab"\nA: /[ab]+/', lexer="dynamic_complete")
    assert early.captures("abab")["A"] == ["ab"]


def test_left_recursion_cycles_and_empty_rules():
    sums = Grammar.from_lark('start: e\ne: e "+" e | t | e\nt: gap e gap | /\\d/\ngap: " "?')
    assert sums.captures("1+2+3")["e"] == ["1+2+3", "1+2", "1", "2", "3"]
    assert Grammar.from_lark('start: a "x" a\na: | a a').captures("x") == {"start": ["x"], "a": ["", ""]}


def test_llguidances_captures():
    source = r"""
        start: thought answer
        thought[capture="why", suffix=/\n+/]: /.*/
        answer[capture]: %json {"type": "array"}
    """
    captures = Grammar.from_lark(source, dialect="llguidance").captures("so be it\n[1, 2]")
    assert (captures["why"], captures["answer"]) == (["so be it"], ["[1, 2]"])


def test_lazy_rules_and_tokens_end_free_text():
    calls = Grammar.from_lark('start: TEXT | head NAME ">"\nhead[lazy]: TEXT "<f="\nTEXT: /.*/\nNAME: /\\w+/')
    assert calls.captures("so <f=go>") == {"start": ["so <f=go>"], "head": ["so <f="], "NAME": ["go"]}
    tokens = Grammar.from_lark("start: TEXT (<call> NAME)?\nTEXT: /.+/\nNAME: /\\w+/")
    assert tokens.captures("so<call>go") == {"start": ["so<call>go"], "TEXT": ["so"], "NAME": ["go"]}
    assert tokens.captures("so<call>!")["TEXT"] == ["so<call>!"]


def test_a_given_name_hides_a_rule_of_that_name():
    grammar = WORD.named("setting") + ":" + Grammar.from_lark(SETTINGS)
    assert grammar.captures("x:a=1") == {"setting": ["x"], "start": ["a=1"], "NAME": ["a"], "NUMBER": ["1"]}


def random_pattern(generator, names, depth):
    pick = generator.randrange(7 if depth else 1)
    if pick == 0:
        return generator.choice(["a", "b", "[ab]", "ab", "", "."])
    first = random_pattern(generator, names, depth - 1)
    if pick <= 2:
        return f"(?P<g{next(names)}>{first})"
    if pick == 3:
        return f"(?:{first}){generator.choice(['*', '+', '?', '{2}', '{1,2}'])}{generator.choice(['', '?'])}"
    second = random_pattern(generator, names, depth - 1)
    return f"(?:{first}|{second})" if pick == 4 else first + second


@pytest.mark.parametrize("seed", range(8))
def test_groups_are_those_of_re_and_of_the_regex_package(seed):
    generator, compared = random.Random(seed), 0
    for _ in range(60):
        pattern = random_pattern(generator, iter(range(99)), 5)
        grammar = Grammar.from_regex(pattern)
        for text in texts_up_to(4, "ab"):
            if found := re.fullmatch(pattern, text):
                captures, groups = grammar.captures(text), found.groupdict()
                assert {name: captures.get(name, [None])[-1] for name in groups} == groups, (pattern, text)
                other = regex.fullmatch(pattern, text)
                if all(map(all, [*other.capturesdict().values(), *captures.values()])):  # They differ on empty rounds.
                    compared += bool(captures)
                    assert captures == {name: texts for name, texts in other.capturesdict().items() if texts}, pattern
    assert compared > 20


def test_groups_with_lookarounds_references_and_flags():
    pattern = re.compile(r"""^(?=(?P<first>.))(?P<q>['"])(?P<body>.*?)(?P=q)(?<!x)\b(?P<end>É+)$""", re.IGNORECASE)
    assert Grammar.from_regex(pattern).captures("""'a"b'é""") == {
        "first": ["'"],
        "q": ["'"],
        "body": ['a"b'],
        "end": ["é"],
    }


def test_a_pattern_that_would_backtrack_for_ever():
    assert Grammar.from_regex("(?:(?P<x>a+)+b|(?P<y>a*))").captures("a" * 200) == {"y": ["a" * 200]}


def test_a_long_text():
    text = ", ".join(f"k = {number}" for number in range(3000))
    assert Grammar.from_lark(SETTINGS).captures(text)["NUMBER"] == list(map(str, range(3000)))


def test_a_right_recursive_list_and_a_last_part_take_no_more_than_their_share(monkeypatch):
    monkeypatch.setattr(spans, "STEPS", 0)
    monkeypatch.setattr(spans, "STEPS_PER_CHARACTER", 100)
    listed = Grammar.from_lark('start: "[" list "]"\nlist: X "," list | X\nX: /[a-z]+/')
    assert listed.captures("[" + ",".join(["abc"] * 2000) + "]")["X"] == ["abc"] * 2000
    ending = Grammar.from_regex("(?s).*").named("why") + " " + Grammar.from_regex(".+").named("answer")
    assert ending.captures("hello " * 1000)["answer"] == ["hello "]


def test_tools_and_reasoning_stay_what_they_are():
    tools, thinking = Tools([{"name": "now"}]).named("call"), pickle.loads(pickle.dumps(Reasoning(int).named("all")))
    call = '<tool_call>{"name": "now", "arguments": {}}</tool_call>'
    assert tools.captures(call) == {"call": [call]} and tools.parse(call).calls[0].name == "now"
    assert thinking.captures("a</think>1") == {"all": ["a</think>1"]} and thinking.parse("a</think>1") == (1, "a")


def test_refusals(monkeypatch):
    with pytest.raises(ArgumentError, match=r"goes wrong at line 1, column 3:\n.*ab1\n +\^"):
        WORD.captures("ab1")
    with pytest.raises(ArgumentError, match="is cut off"):
        WORD.captures("")
    with pytest.raises(ArgumentError, match="name cannot be empty"):
        WORD.named("")
    monkeypatch.setattr(spans, "STEPS", 0)
    with pytest.raises(LimitExceeded, match="too many ways"):
        Grammar.from_lark('start: start start | "a"').captures("a" * 200)
