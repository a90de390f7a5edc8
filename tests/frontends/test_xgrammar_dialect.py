"""XGrammar's additions to GBNF, with XGrammar as the judge; and llama.cpp's sets of tokens."""

import json
import pickle
import re
from random import Random

import pytest
from comparisons import compare
from peers import BYTES, END, SPECIAL, xgrammar_judge
from random_grammars import quoted, random_pattern, random_rules, seeds, spelled_options
from reference import Chars, Use, texts_up_to

from cfgdecode import Grammar, GrammarError, Matcher, Vocabulary

pytestmark = pytest.mark.masks

VOCABULARY = Vocabulary([*BYTES, *[None] * len(SPECIAL)], eos_token_ids=END, token_names=SPECIAL)


def takes(grammar, ids):
    return Matcher(grammar, VOCABULARY).count_acceptable([*ids, END]) == len(ids) + 1


def random_macro(chance, alphabet):
    def texts(least):
        return ["".join(chance.choices(alphabet, k=chance.randint(least, 2))) for _ in range(chance.randint(1, 3))]

    kind = chance.choice(["Regex", "Regex", "Substring", "TagDispatch"])
    if kind == "Regex":
        pattern = random_pattern(chance, alphabet, 2).replace("(?i:A)", "a")
        option = chance.choice(["", ', flags=""', ', flags="s"', ", json_string=true"])
        return f"Regex({json.dumps(pattern, ensure_ascii=False)}{option})"
    if kind == "Substring":
        return f"Substring({', '.join(map(quoted, texts(1)))})"
    tags = chance.sample(["aa", "ab", "b" + alphabet[2], alphabet[2] + "a"], 3)
    pairs = [f"({quoted(tag)}, {chance.choice(['r0', 'tail'])})" for tag in tags[: chance.randint(0, 2)]]
    options = [f"loop_after_dispatch={chance.choice(['true', 'false'])}"]
    return f"TagDispatch({', '.join(pairs + options + [f'excludes=({quoted(tags[2])},)'] * chance.randint(0, 1))})"


@pytest.mark.parametrize("seed", seeds(60))
def test_a_random_grammar_agrees_with_xgrammar(seed):
    chance = Random(seed)
    alphabet = "ab" + chance.choice(" \né")
    leaves = [*alphabet, Chars("[^]"), Chars("[^a]"), Use("m.0"), Use("m.0"), Use("m.1"), Use("m.1")]
    rules = random_rules(chance, lambda: chance.choice(leaves))
    # XGrammar crashes on a counted repeat that can begin with itself.
    rules = {name: [("a", *x) if re.search("'r[0-9]'", repr(x)) else x for x in body] for name, body in rules.items()}
    lines = [f"{name} ::= {spelled_options(body)}" for name, body in rules.items()]
    lines += [f"m.{number} ::= {random_macro(chance, alphabet)}" for number in range(2)]
    source = "\n".join(["root ::= r0", *lines, 'tail ::= "b"{1, -1} (=[^]*)'])
    print(source)
    compare(chance, alphabet, lambda: Grammar.from_gbnf(source), xgrammar_judge(source))


@pytest.mark.parametrize(
    ("body", "alphabet"),
    [
        (r'"\0" | "\e\a" | [\v\b\f]+ | "\x4"', "\0\x1b\a\v\b\f\x04"),
        (r'Regex("^\\d\\w?$|\\s") "!"', "1é_ !٣"),
        (r'Regex("a.", flags="i")', "aA\n\r"),
        (r'Regex("[^a]|\"|\\n", json_string=true)+', 'ab"\\\n\x7f'),
        ('Substring() "a" | Substring("a", "bc")', "abc"),
    ],
)
def test_each_construct_means_what_it_means_to_xgrammar(body, alphabet):
    grammar, theirs = Grammar.from_gbnf(f"root ::= {body}"), xgrammar_judge(f"root ::= {body}")
    assert (
        list(filter(grammar.matches, texts_up_to(3, alphabet))) == list(filter(theirs, texts_up_to(3, alphabet))) != []
    )


@pytest.mark.parametrize("body", ['Token(97, 98) "a"', 'ExcludeToken(97) "a"?'])
def test_tokens_by_id(body):
    grammar, theirs = Grammar.from_gbnf(f"root ::= {body}"), xgrammar_judge(f"root ::= {body}")
    every = [list(text.encode()) for text in texts_up_to(2, "abc") if text]
    assert [ids for ids in every if takes(grammar, ids)] == list(filter(theirs, every)) != []


def test_llama_cpps_sets_of_tokens():
    grammar = Grammar.from_gbnf("root ::= <[97,257-258]> !<[0-97,99-255]>")
    matcher = Matcher(grammar, VOCABULARY)
    assert matcher.allowed_tokens() == [97, 257, 258]
    matcher.accept_token(257)
    assert matcher.allowed_tokens() == [98]


def test_a_tag_can_be_a_special_token():
    grammar = pickle.loads(pickle.dumps(Grammar.from_gbnf('root ::= TagDispatch(("<think>", x))\nx ::= [0-9]')))
    assert takes(grammar, [*b"a", SPECIAL["<think>"], *b"1 b"])
    assert not takes(grammar, [SPECIAL["<think>"], *b"b"])


def test_gbnfs_own_meanings_come_first():
    assert Grammar.from_gbnf('root ::= Regex("a+") a.a\nRegex ::= "r"\na ::= "\\x41B"').matches("ra+AB?AB")


def test_a_printed_schema_and_a_printed_structural_tag():
    xgrammar = pytest.importorskip("xgrammar")
    properties = {
        "id": {"type": "string", "pattern": "^[0-9]+$"},
        "tags": {"type": "array", "items": {}, "maxItems": 2},
    }
    schema = {"type": "object", "properties": properties, "additionalProperties": {"enum": [1.5, "é\n"]}}
    call = {"begin": "<f>", "content": {"type": "json_schema", "json_schema": schema}, "end": "</f>"}
    tag = {"type": "structural_tag", "format": {"type": "triggered_tags", "triggers": ["<f"], "tags": [call]}}
    values = ['{"id": "12", "tags": [{}, "\\u0041"], "x": "é\\n"}', "{ }", '{"id": "a"}', '{"tags": [1, 2, 3]}']
    for printed, around in (
        (xgrammar.Grammar.from_json_schema(json.dumps(schema)), "%s"),
        (xgrammar.Grammar.from_structural_tag(json.dumps(tag)), "So <f>%s</f>."),
    ):
        grammar, theirs = Grammar.from_gbnf(str(printed)), xgrammar_judge(str(printed))
        verdicts = [(grammar.matches(around % value), theirs(around % value)) for value in values]
        assert verdicts == [(True, True)] * 2 + [(False, False)] * 2


@pytest.mark.parametrize(
    ("line", "problem", "column"),
    [
        ("x[lazy] ::= [a]+", "XGrammar's options for a rule", 2),
        ("x ::= TokenTagDispatch((1, root))", "XGrammar's TokenTagDispatch(.|\n)*Token", 7),
        ('x ::= TagDispatch(("a", root), stop_str=("b"))', "XGrammar's TagDispatch(.|\n)*no option stop_str", 7),
        ('x ::= TagDispatch(("ab", root), ("b", root))', "the tag 'ab' overlaps 'b'", 7),
        ('x ::= TagDispatch(("a", y))', "rule 'y' used but not defined", 25),
        ('x ::= TagDispatch("a")', "only pairs of a tag and a rule", 7),
        ('x ::= Regex("a(")', "XGrammar's Regex(.|\n)*unterminated subpattern", 7),
        ('x ::= Regex("a", flags="m")', "its flags are", 7),
        ('x ::= Regex("a" "b")', "among a macro's arguments", 17),
        ('x ::= Regex("a", json_string=1)', "json_string must be true or false", 7),
        ('x ::= Substring("a"', "not closed", 7),
        ('x ::= Token("a")', "only the ids of tokens", 7),
        ("x ::= <[^1]>", "llguidance's", 7),
    ],
)
def test_a_refusal_names_the_construct_and_quotes_its_line(line, problem, column):
    with pytest.raises(GrammarError, match=problem) as caught:
        Grammar.from_gbnf(f"root ::= x\n{line}")
    assert f"line 2, column {column}:\n    {line}\n    {'^':>{column}}" in str(caught.value)


def test_a_long_hexadecimal_escape_gets_a_warning():
    with pytest.warns(UserWarning, match="XGrammar takes all.* line 1, column 11"):
        assert Grammar.from_gbnf(r'root ::= "\x4e2d"').matches("N2d")
