"""`whitespace="compact"`: the sentences are Lark's, with ignored text only where two terminals would run together."""

import random

import lark
import pytest
from reference import lark_accepts, texts_up_to
from walks import walk_within_budgets

from cfgdecode import ArgumentError, Grammar, Matcher, Vocabulary
from cfgdecode.frontends.files import builtin_source

pytestmark = pytest.mark.masks

# Each grammar, and its alphabet.
SOURCES = {
    "names": ('start: (NAME | "(" | ")")+\nNAME: /[ab]+/\n%ignore " "', "ab( "),
    "numbers": (
        'start: NUMBER (NUMBER | "+" NUMBER | NAME)*\nNUMBER: /1+/\nNAME: /a[a1]*/\n%ignore /[ \\n]+/',
        "a1+ \n",
    ),
    "keywords": ('start: "a" (NAME | "(" "bb" NAME) | NAME "("\nNAME: /[ab]+/\n%ignore " "', "ab( "),
    "no need": ('start: "a" ("," "b")*\n%ignore /\\s+/', "ab, "),
    "word ends": ('start: /a\\b/ (NAME | "(")+\nNAME: /b+/\n%ignore " "', "ab( "),
    "only a line break parts": ("start: TEXT+\nTEXT: /a[a ]*/\n%ignore /[ \\n]/", "a \n"),
}


def terminals_of(parser, text):
    return [str(each) for each in parser.parse(text).scan_values(lambda _: True)]


@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.parametrize("kind", ["earley", "lalr"])
def test_the_sentences_are_those_with_no_ignored_text_to_spare(name, kind):
    source, alphabet = SOURCES[name]
    parser = lark.Lark(source, parser=kind, keep_all_tokens=True)
    grammar, shortest = Grammar.from_lark(source, parser=kind, whitespace="compact"), {}
    for text in texts_up_to(5, alphabet):
        if lark_accepts(parser, text):
            shortest.setdefault(tuple(terminals_of(parser, text)), text)
    sentences = set(shortest.values())
    assert set(filter(grammar.matches, texts_up_to(5, alphabet))) == sentences

    tokens = [*(each.encode() for each in texts_up_to(3, alphabet) if each), None]
    vocabulary = Vocabulary(tokens, eos_token_ids=len(tokens) - 1)
    for begun in {text[:cut] for text in sentences for cut in range(3)}:
        matcher = Matcher(grammar, vocabulary)
        matcher.accept_tokens([tokens.index(each.encode()) for each in begun])
        allowed = matcher.allowed_tokens()
        assert allowed == [each for each in range(len(tokens)) if matcher.count_acceptable([each])]
        assert {text[len(begun) :][:3].encode() or None for text in sentences if text.startswith(begun)} <= {
            tokens[each] for each in allowed
        }

    class Known:
        def is_sentence(data):
            return lark_accepts(parser, data.decode())

    for seed in range(10):
        walk_within_budgets(random.Random(seed), lambda **x: Matcher(grammar, vocabulary, **x), tokens, Known)


@pytest.mark.parametrize(
    ("name", "compact", "spaced"),
    [
        ("sqlite", "SELECT a,b FROM t WHERE a<1", "SELECT a, b FROM t"),
        ("python", "import a\nif b:\n    c=f(1,2)\n", "if b:\n    c = 1\n"),
    ],
)
def test_a_real_language(name, compact, spaced):
    source, options = builtin_source(name)
    grammar = Grammar.from_lark(source, **options, whitespace="compact")
    assert grammar.matches(compact) and not grammar.matches(spaced)


def test_a_compact_grammar_as_a_part_and_with_parts():
    source = 'start: NAME NAME ARGS\nNAME: /[a-z0-9]+/\n%declare ARGS\n%ignore " "'
    inner = Grammar.from_lark(source, declared={"ARGS": {"type": "integer"}}, whitespace="compact")
    grammar = Grammar.sequence("<", inner, ">")
    assert grammar.matches("<a b 1>") and grammar.matches("<a b-1>")
    assert not any(map(grammar.matches, ["<a  b 1>", "< a b 1>", "<a b 1 >", "<ab1>"]))


def test_a_bad_value():
    with pytest.raises(ArgumentError, match="whitespace must be"):
        Grammar.from_lark('start: "a"', whitespace="none")
