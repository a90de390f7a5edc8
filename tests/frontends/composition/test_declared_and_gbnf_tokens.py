"""Parts and tokens inside grammars that are written in Lark or GBNF."""

import pickle
import re

import lark
import pytest
from reference import lark_accepts, texts_up_to

from cfgdecode import ArgumentTypeError, Grammar, GrammarError, LimitExceeded, Matcher, Vocabulary, VocabularyError

# A letter for each token: the stop token, two special ones, and text.
LETTERS = "$OCXa "
VOCABULARY = Vocabulary([None, None, None, b"<x>", b"a", b" "], eos_token_ids=0, token_names={"<o>": 1, "<c>": 2})


def check_tokens(grammar, pattern):
    matcher = Matcher(pickle.loads(pickle.dumps(grammar)), VOCABULARY)
    for text in texts_up_to(5, LETTERS[1:]):
        taken = matcher.count_acceptable([*map(LETTERS.index, text), 0])
        assert (taken > len(text)) == bool(re.fullmatch(pattern, text)), text


@pytest.mark.parametrize(
    "rules",
    [
        'start: X ("," X)*\n%ignore " "',
        'start: NAME X | X NAME "," \nNAME: /a+/\n%ignore " "',
        'start: twice{X} "a"?\ntwice{item}: item "," item',
        'start: "a" start | X\n%ignore /,[^ ]*/',
        r"start: /a(?=a)/ X /(?<=b),/ | /b(?!a)/ X?",
    ],
)
def test_a_bound_name_stands_as_a_terminal_would(rules):
    parser = lark.Lark(f'{rules}\nX: "ab"')
    grammar = Grammar.from_lark(f"{rules}\n%declare X", declared={"X": Grammar.sequence("a", "b")})
    for text in texts_up_to(5, "ab, "):
        assert grammar.matches(text) == lark_accepts(parser, text), text


def test_a_schema_a_literal_and_a_declared_rule(tmp_path):
    source = 'start: WORD value\n%declare WORD value UNUSED\n%ignore "_"'
    declared = {"WORD": "a*", "value": {"type": "array", "items": {"type": "integer"}}, "UNUSED": "b"}
    (tmp_path / "g.lark").write_text(source)
    for grammar in (
        Grammar.from_lark(source, declared=declared),
        Grammar.from_file(tmp_path / "g.lark", declared=declared),
    ):
        assert grammar.matches("_a*_[1, 2]_")
        assert not any(map(grammar.matches, ["a*[1,_2]", "a_*[]", "aa[]", 'a*["1"]']))


@pytest.mark.masks
def test_tokens_and_markers_can_be_bound():
    declared = {"OPEN": Grammar.token("<o>"), "TEXT": Grammar.text_until("<c>", max_chars=1)}
    check_tokens(
        Grammar.from_lark('start: OPEN TEXT /a+/?\n%declare OPEN TEXT\n%ignore " "', declared=declared),
        " *O *a?C *a* *",
    )


def test_nested_bindings_travel_and_cannot_multiply_without_limit():
    grammar = Grammar.literal("a")
    for _ in range(100):
        grammar = Grammar.from_lark('start: "(" X ")"\n%declare X', declared={"X": grammar})
    assert pickle.loads(pickle.dumps(grammar)).matches("(" * 100 + "a" + ")" * 100)
    with pytest.raises(LimitExceeded, match="composed grammar"):
        for _ in range(40):
            grammar = Grammar.from_lark("start: X Y\n%declare X Y", declared={"X": grammar, "Y": grammar})


@pytest.mark.parametrize(
    ("source", "options", "error", "message"),
    [
        ("start: X\n%declare X", {"declared": {"Y": "a"}}, GrammarError, "does not %declare"),
        ('start: X\nX: "a"', {"declared": {"X": "a"}}, GrammarError, "defines: X, at line 2"),
        ("start: X y\n%declare X y", {"declared": {"X": "a"}}, GrammarError, "nothing defines .* y"),
        ('start: "a"\n%declare X\n%ignore X', {"declared": {"X": "a"}}, GrammarError, "cannot be ignored"),
        ('start: Y\nY: "a" X\n%declare X', {"declared": {"X": "a"}}, GrammarError, "'X' used but not defined"),
        ("start: /a+/ X\n%declare X", {"declared": {"X": "a"}}, GrammarError, "no text matches"),
        ("start: X\n%declare X", {"declared": {"X": "a"}, "parser": "lalr"}, GrammarError, 'use parser="earley"'),
        ("start: X\n%declare X", {"declared": {"X": {"type": 3}}}, GrammarError, r"declared\['X'\]: schema"),
        ("start: X\n%declare X", {"declared": {"X": 3}}, ArgumentTypeError, r"declared\['X'\] must be"),
        ("start: X\n%declare X", {"declared": ["X"]}, ArgumentTypeError, "must be a dict"),
    ],
)
def test_bad_bindings(source, options, error, message):
    with pytest.raises(error, match=message):
        Grammar.from_lark(source, **options)


@pytest.mark.parametrize(
    ("source", "pattern"),
    [
        ("root ::= <o> !<c>* <c>", "O[Xa ]*C"),
        ('root ::= <[1]> "a"+ | <x>{2}', "Oa+|XX"),
        ("root ::= !<x>+ <[3]>", "[a ]+X"),
        ('root ::= (<o> root <c>)? | !<[4]> "a"', "|OC|OOCC|[X ]a|O[X ]aC"),
        ('root ::= open root | "a"\nopen ::= <o> " "?', "(O ?)*a"),
    ],
)
@pytest.mark.masks
def test_gbnf_tokens(source, pattern):
    check_tokens(Grammar.from_gbnf(source), pattern)


def test_a_gbnf_token_is_read_as_its_name_and_needs_a_vocabulary_that_has_it():
    grammar = Grammar.from_gbnf('root ::= <think> "a"')
    assert grammar.matches("<think>a") and not grammar.matches("a")
    with pytest.raises(VocabularyError, match="<think>"):
        Matcher(grammar, VOCABULARY)


def test_as_text_an_id_is_written_as_in_gbnf_and_a_negation_is_a_character():
    grammar = Grammar.from_gbnf("root ::= <think> !</think>* </think> <[65]>")
    assert grammar.matches("<think>Let me see.</think><[65]>") and not grammar.matches("<think></think>A")
    until = Grammar.text_until(Grammar.token(7))
    assert until.matches("a<[7]>") and not until.matches("<[7]>a<[7]>")


@pytest.mark.parametrize(
    "token", ["<[x]>", "<[-1]>", f"<[{'9' * 5000}]>", "<[1>", "<a b>", '!"a"', "<\ud800>"], ids=range(7)
)
def test_a_malformed_gbnf_token(token):
    with pytest.raises(GrammarError, match="line 1, column 10"):
        Grammar.from_gbnf(f"root ::= {token}")
