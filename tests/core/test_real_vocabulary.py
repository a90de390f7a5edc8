"""Whole masks on a real tokenizer, against a plain grammar of the same language written out character by character."""

from random import Random

import pytest
from reference import Chars, Repeat, StackReference, Use

from cfgdecode import Grammar, Matcher, Vocabulary
from cfgdecode.vocabulary import tokens_of

pytestmark = pytest.mark.model


def some(pattern, least=1, most=None):
    return Repeat(Chars(pattern), least, most)


def listed(item):
    return [Use("blank"), (item, Repeat((",", item)))]


JSON = {
    "start": (Use("blank"), [Use("object"), Use("array"), Use("text"), Use("number"), "true", "false", "null"]),
    "blank": some(r"[ \t\n\r]", 0),
    "object": ("{", listed((Use("blank"), Use("text"), Use("blank"), ":", Use("start"))), "}"),
    "array": ("[", listed(Use("start")), "]"),
    "text": ('"', Repeat([Chars(r'[^"\\\x00-\x1f]'), ("\\", Use("escape"))]), '"'),
    "escape": [Chars(r'["\\/bfnrt]'), ("u", some("[0-9a-fA-F]", 4, 4))],
    "number": (some("-", 0, 1), ["0", (Chars("[1-9]"), some("[0-9]", 0))], Use("fraction"), Use("exponent")),
    "fraction": ["", (".", some("[0-9]"))],
    "exponent": ["", (Chars("[eE]"), some("[-+]", 0, 1), some("[0-9]"))],
}
JSON["start"] += (Use("blank"),)
JSON_GBNF = r"""
root ::= blank (object | array | text | number | "true" | "false" | "null") blank
blank ::= ([ \t\n\r] blank)?
object ::= "{" (blank | member ("," member)*) "}"
member ::= blank text blank ":" root
array ::= "[" (blank | root ("," root)*) "]"
text ::= "\"" ([^"\\\x00-\x1f] | "\\" (["\\/bfnrt] | "u" [0-9a-fA-F]{4}))* "\""
number ::= "-"? ("0" | [1-9] [0-9]*) ("." [0-9]+)? ([eE] [-+]? [0-9]+)?
"""
JSON_TEXT = '{"naïve 🦊": [-1.5e3, true, {"a\\u00e9\\n": null}],\n  "b": []}'

# A name runs as far as it can, so something must follow it, and a comment runs to the end of its line.
QUERY_LARK = """start: "DELETE" "FROM" NAME "WHERE" NAME
NAME: /\\w+/
%ignore /[ \\n]+/
%ignore /--[^\\n]*/"""
QUERY = {
    "start": (
        *(Repeat(Use("gap")), "DELETE", Repeat(Use("gap")), "FROM", Repeat(Use("gap")), some(r"\w")),
        *(Repeat(Use("gap"), 1), "WHERE", Repeat(Use("gap")), some(r"\w"), Repeat(Use("gap")), ["", Use("comment")]),
    ),
    "gap": [Chars(r"[ \n]"), (Use("comment"), "\n")],
    "comment": ("--", some(r"[^\n]", 0)),
}

CASES = {
    "json": (lambda: Grammar.builtin("json"), JSON, JSON_TEXT),
    "json in gbnf": (lambda: Grammar.from_gbnf(JSON_GBNF), JSON, JSON_TEXT),
    "guards": (lambda: Grammar.from_lark(QUERY_LARK), QUERY, "DELETE FROM café -- WHERE x\nWHERE 日本 -- done"),
    "counts": (
        lambda: Grammar.from_regex(r"\w{1,9}( \w{1,9}){0,3}\."),
        {"start": (some(r"\w", 1, 9), Repeat((" ", some(r"\w", 1, 9)), 0, 3), ".")},
        "Nineteens über 東京 x.",
    ),
    "lookarounds": (
        lambda: Grammar.from_regex(r"(?=\w)[\w ]*\b(?<!s)"),
        {"start": (["", (Chars(r"\w"), some(r"[\w ]", 0))], Chars(r"[^\Ws]"))},
        "as it was é",
    ),
}


@pytest.fixture(scope="module")
def vocabulary():
    from transformers import AutoTokenizer

    return Vocabulary.from_transformers(AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct"))


@pytest.mark.parametrize("name", CASES)
def test_every_bit_along_a_text(vocabulary, name):
    make, rules, text = CASES[name]
    tokens, (eos,) = list(tokens_of(vocabulary).texts), vocabulary.eos_token_ids
    reference = StackReference(rules, "start", {token[0] for token in tokens if token and len(token) == 1})
    chance, matcher, state, rest = Random(0), Matcher(make(), vocabulary), reference.start, text.encode()
    while True:
        assert set(matcher.allowed_tokens()) ^ reference.mask(state, tokens, eos) == set(), rest
        if not rest:
            break
        token = chance.choice([index for index, data in enumerate(tokens) if data and rest.startswith(data)])
        matcher.accept_token(token)
        state, rest = reference.after(state, tokens[token]), rest[len(tokens[token]) :]
    assert matcher.can_end
