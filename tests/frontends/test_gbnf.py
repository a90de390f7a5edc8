"""`Grammar.from_gbnf`: its syntax, against a regex of the same language, and how its rules are folded."""

import pickle
import re

import pytest
from reference import texts_up_to

from cfgdecode import ArgumentTypeError, Grammar, GrammarError, LimitExceeded


@pytest.mark.parametrize(
    ("source", "pattern"),
    [
        ('root ::= "a" [b-c]? | [^a] .', "a[bc]?|[^a](?s:.)"),
        ('root ::= "a"{2} "b"{1,} | "c"{ 0 , 2 } | "ab"+ "c"{0}', "aab+|c{0,2}|(ab)+"),
        ('root ::= | "a" ( | "b") ""', "(ab?)?"),
        ('root ::= "a"+? "b"{2}*', "a*(bb)*"),
        ('# note\nroot ::= ( # "c"\n  "a"\n  "b"\n) |\n  x-1_Y\n  | "#"\r\nx-1_Y ::=\n "c"', "ab|c|#"),
        (r'root ::= "\x61\u0062" | "\U0001F98A" | "\n\"\\" | "🦊é"', 'ab|🦊|\n"\\\\|🦊é'),
        (r"root ::= [a\-c] [\]\\]? | [-b] [#-]", r"[ac-][]\\]?|[b-][#-]"),
        (r"root ::= [\xe0-\u00ff🦀-🦗]+ | [^\x00-\xff]", r"[é🦊]+"),
        ('root ::= "a"\nroot ::= "b"', "b"),
        ('root ::= "a" root "b" | "c"', "c|acb"),
        ('root ::= root "a" root | "b"', "b(ab)*"),
        ('root ::= "a" x | "c"\nx ::= "b" root', "(ab)*c"),
        ('root ::= "a" | x\nx ::= "b" x', "a"),
    ],
)
def test_syntax(source, pattern):
    grammar, texts = Grammar.from_gbnf(source), texts_up_to(3, 'abc-#]\\"\né🦊')
    assert [text for text in texts if grammar.matches(text) != bool(re.fullmatch(pattern, text))] == []


@pytest.mark.parametrize(
    ("source", "pattern"),
    [
        ('root ::= x x "c"\nx ::= [ab] y?\ny ::= "c"', "([ab]c?){2}c"),
        ('root ::= ws "c" ws\nws ::= ([ab] ws)?', "[ab]*c[ab]*"),
        ('root ::= root "a" | root "bb" | "c" | root', "c(a|bb)*"),
        ('root ::= "a" ("b" root | "c" root? | "a")', "(a[bc])*a[ac]"),
        ('root ::= root? "a" "b"', "(ab)+"),
    ],
)
def test_a_regular_grammar_becomes_one_terminal(source, pattern):
    grammar = Grammar.from_gbnf(source)
    assert (len(grammar._program.terminals), grammar._program.rules) == (1, ())
    assert [text for text in texts_up_to(6, "abc") if grammar.matches(text) != bool(re.fullmatch(pattern, text))] == []


def test_runs_in_a_recursive_rule_are_folded_and_a_string_stays_one_terminal():
    grammar = Grammar.from_gbnf(
        'root ::= "(" gap "x" root ")" | text "=" text\ngap ::= " "?\ntext ::= "\'" letter* "\'"\nletter ::= [^\']'
    )
    assert len(grammar._program.terminals) == 4
    assert grammar.matches("( x'a'='(b')")


def test_a_run_of_optionals_is_a_count():
    grammar = Grammar.from_gbnf("root ::= " + "[0-9]? " * 3000 + '"a" "a" root? root?')
    assert [grammar.matches("1" * count + "aa") for count in (0, 100, 3000, 3001)] == [True, True, True, False]
    assert grammar.matches("aa1aa2aa")


def test_folding_stops_before_it_explodes():
    doubling = "".join(f"r{n + 1} ::= r{n} r{n}\n" for n in range(60))
    grammar = Grammar.from_gbnf(f'root ::= r12 | "c" r60\nr0 ::= "a" | "b"\n{doubling}')
    assert grammar.matches("ab" * 2048)
    assert not grammar.matches("ab" * 2047)


@pytest.mark.parametrize(
    "source",
    [
        "root ::= " + '("a" ' * 3000 + ")?" * 3000,
        "root ::= r0\n" + "".join(f'r{n} ::= ("a" r{n + 1})?\n' for n in range(3000)) + "r3000 ::=",
    ],
    ids=["groups", "rules"],
)
def test_deep_nesting_loads_and_pickles(source):
    grammar = pickle.loads(pickle.dumps(Grammar.from_gbnf(source)))
    assert [grammar.matches("a" * count) for count in (0, 77, 3000, 3001)] == [True, True, True, False]


def test_another_start_rule():
    assert Grammar.from_gbnf('a ::= "x"\nb ::= a a', start="b").matches("xx")
    with pytest.raises(GrammarError, match="no rule 'root'"):
        Grammar.from_gbnf('a ::= "x"')


@pytest.mark.parametrize(
    ("line", "problem", "column"),
    [
        ('x ::= "a" y', "rule 'y' used but not defined", 11),
        ('x ::= "a', "string is not closed", 7),
        ("x ::= [a", "class is not closed", 7),
        ('x ::= ("a"', "parenthesis is not closed", 7),
        ('x ::= "a")', "closes nothing", 10),
        ("x ::= 'a'", "double quotes", 7),
        ('x = "a"', "unexpected '='", 3),
        ('x ::= "a" | *', "nothing to repeat", 13),
        ('x ::= "a"{3,2}', "larger count comes first", 10),
        ('x ::= "a"{,2}', "a repetition is", 10),
        (r"x ::= [a\d]", "bad escape", 9),
        (r'x ::= "\xg"', "bad escape", 8),
        (r'x ::= "\U00110000"', "bad escape", 8),
        (r'x ::= "\ud83e"', "surrogate", 8),
        ("x ::= [a-z_-.]", "runs backwards", 11),
        ("x ::= []", "class is empty", 7),
    ],
)
def test_an_error_quotes_its_line(line, problem, column):
    with pytest.raises(GrammarError, match=problem) as caught:
        Grammar.from_gbnf(f"root ::= x\n{line}")
    assert str(caught.value).endswith(f"line 2, column {column}:\n    {line}\n    {'^':>{column}}")


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ('root ::= "a" root', GrammarError, "no text matches the rule root, at line 1"),
        ('start: "a"', GrammarError, "a rule begins with its name and ::="),
        ('root ::= "a"{9999999999}', LimitExceeded, "limit"),
        (b'root ::= "a"', ArgumentTypeError, "source must be a str"),
    ],
)
def test_other_refusals(source, error, message):
    with pytest.raises(error, match=message):
        Grammar.from_gbnf(source)
