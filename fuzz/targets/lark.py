"""Any text as a Lark grammar. Its first byte chooses the options. Lark judges a source that it takes too."""

import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from random import Random

import lark
from random_grammars import random_alphabet, random_lark, random_statements
from reference import lark_accepts

from cfgdecode import CfgdecodeError, VocabularyError
from cfgdecode.grammar import lark_grammar
from targets.sentences import as_text, checked_sentences

OPTIONS = [{"lexer": "dynamic"}, {"dialect": "llguidance"}, {"lexer": "dynamic_complete"}, {"parser": "lalr"}]
OPTIONS += [{"lexer": "basic"}, {"regex": True, "lexer": "dynamic"}, {"whitespace": "compact", "lexer": "dynamic"}]
WORDS = [
    *("start: ", "\nx: ", "\nA: ", "\n  | ", " -> x", "?x", "!x", ".2", '""', '"a"i', '"a".."z"', "/a*/", "/a|b/i"),
    *("~2", "~1..3", "{2,}", "{,3}", "t{x}", "\nt{x}: ", "// ", "# ", "\\\n", "\r\n", " & ", "~", "a-b", "é"),
    *("\n%import common.WS", "\n%import common (INT, DIGIT)", "\n%import json.value -> x", "\n%ignore ", '%ignore " "'),
    *("\n%declare A", "\n%override ", "\n%extend ", "%llguidance {}\n", '%json {"type":"integer"}', "%lark {start: "),
    *('%regex {"substring_words":"a b"}', "<a>", "<[1-3,9]>", "<[^1]>", "<[*]>", "[lazy]", '[suffix="b"]', "[capture]"),
    *(r"\p{Lu}", r"\x5c", r"\u0041", r"\\", r"\"", r"(a|b)\1", r"\b", "(?!a)", "[[:alpha:]&&[^b]]", r"\x{41}", "(?x)"),
]
_ADDITIONS = [
    '%llguidance {}\nstart: item{1,3} "."\nitem: /a*/ B | <[97]>\nB: /[ab]+/ & ~"ab"\n%ignore " "',
    'start: head %json {"type": "array", "maxItems": 1} | %lark {\nstart: "a"+\n%ignore "b"\n}\nhead[lazy]: /.*:/',
    'start: (head "1" start)* TEXT <[2]>?\nTEXT: /[ab<]*/\nhead[lazy]: TEXT "<"\n%ignore " "',
    'start: x Q\nx[suffix="b", capture="y"]: /a*/\nQ: %regex {"substring_chars": "abab"}',
]
# Lark takes minutes to multiply out many optionals or large counts, and `re` to fail on nested repeats.
_HARD_FOR_LARK = re.compile(r"\d\d|(?:[*+?~\[(].*){7}|%import(?! common)", re.DOTALL)


def seeds() -> Iterator[bytes]:
    for chance in map(Random, range(60)):
        sources = random_lark(chance, random_alphabet(chance), True), random_statements(chance), *_ADDITIONS
        weights = [3, 3, *[1] * len(_ADDITIONS)]
        yield bytes([chance.randrange(len(OPTIONS))]) + chance.choices(sources, weights)[0].encode()


def check(data: bytes) -> None:
    source, options = as_text(data[1:]), OPTIONS[sum(data[:1]) % len(OPTIONS)]
    warnings.simplefilter("ignore")
    if options.get("parser") == "lalr" and "python" in source:
        return  # No limit bounds the time that Lark takes for a table.
    try:
        grammar = lark_grammar(source, options, from_client=True)
    except CfgdecodeError as error:
        assert not re.search("[\0-\t\v-\x1f\x7f]", str(error)), "the error holds a control character"
        return
    if "<" in source or "parser" in options:
        # A vocabulary can lack a token, and an LALR parser can have dead ends.
        with suppress(VocabularyError):
            grammar.matches("a")
        return
    sentences = checked_sentences(grammar, Random(data), 12)
    if "dialect" in options or _HARD_FOR_LARK.search(source):
        return
    try:
        theirs = lark.Lark(source, ambiguity="forest", **{x: y for x, y in options.items() if x != "whitespace"})
    except Exception:  # It refuses all of llguidance's additions, and lets out many kinds of error.
        return
    with suppress(re.error):  # Lark can fail to compile a pattern, such as one with (?x), only once it parses.
        for text in sentences:
            assert lark_accepts(theirs, text), f"Lark rejects {text!r}"
