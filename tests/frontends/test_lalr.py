"""parser="lalr" on chosen grammars, and Python's grammar on real modules. Lark is the judge."""

import keyword
import pickle
import sysconfig
from pathlib import Path
from random import Random

import lark
import numpy
import pytest
from lark.indenter import PythonIndenter
from reference import lark_accepts, texts_up_to

from cfgdecode import ArgumentError, DeadEnd, Grammar, GrammarError, LimitExceeded, Matcher, Vocabulary
from cfgdecode.frontends.files import builtin_source

MODULES = [
    *["abc", "bisect", "cmd", "codeop", "colorsys", "contextvars", "copy", "copyreg"],
    *["decimal", "filecmp", "fnmatch", "genericpath", "getopt", "glob", "graphlib", "heapq"],
    *["hmac", "keyword", "linecache", "netrc", "numbers", "operator", "queue", "quopri"],
    *["reprlib", "sched", "secrets", "shlex", "stat", "textwrap"],
]


@pytest.mark.parametrize(
    ("source", "accepted", "rejected"),
    [
        (
            'start: stmt+\nstmt: "when" NAME ":" stmt | NAME "=" NAME ";"\nNAME: /[A-Za-z]+/\n%ignore " "',
            ["when x: a = when;", "whenever = b;"],
            ["whenx: a = b;", "when = b;"],
        ),
        ('start: (CODE "!" | WORD "?")+\nCODE.2: /[a-f]{3}/\nWORD: /[a-z]+/', ["fed!ab?"], ["fed?", "faded?"]),
        ('start: "if"i NAME | NAME\nNAME: /[a-z]+/\n%ignore " "', ["IF a", "if if", "iffy"], ["if"]),
        ('start: x "a"\nx: "b" | "b" "a"', ["baa"], ["ba"]),
        ('start: x "a" | y "a" "b"\nx.2: "c"\ny: "c"', ["ca"], ["cab"]),
        ('start: list{INT}\nlist{x}: x ("," x)~0..60\n%import common.INT', ["1" + ",2" * 60], ["1" + ",2" * 61]),
    ],
    ids=["keywords", "priority", "case", "shift wins", "rule priority", "templates and counts"],
)
def test_a_source_and_a_lark_object_agree_with_lark(source, accepted, rejected):
    parser = lark.Lark(source, parser="lalr")
    assert [text for text in accepted + rejected if lark_accepts(parser, text)] == accepted
    for grammar in Grammar.from_lark(source, parser="lalr"), pickle.loads(pickle.dumps(Grammar.from_lark(parser))):
        assert [text for text in accepted + rejected if grammar.matches(text)] == accepted


def test_a_parser_with_several_start_rules_and_one_from_a_cache(tmp_path):
    source, options = 'x: z\ny: z B\nz: "a"\nB.2: "b"\n%ignore /b+/', {"parser": "lalr", "start": ["x", "y"]}
    for _ in range(2):
        parser = lark.Lark(source, cache=str(tmp_path / "cache"), **options)
        for start in "xy":
            grammar = Grammar.from_lark(parser, start=start)
            assert all(grammar.matches(text) == lark_accepts(parser, text, start) for text in texts_up_to(3, "ab"))
    for given, more in (parser, {}), (source, options):
        with pytest.raises(ArgumentError, match="one start rule"):
            Grammar.from_lark(given, **more)


class Passing(lark.lark.PostLex):
    def process(self, stream):
        return stream


class Changed(PythonIndenter):
    def handle_NL(self, token):
        yield token


@pytest.mark.parametrize(
    ("source", "postlex", "message"),
    [
        ('start: x | y\nx: "a"\ny: "a"', None, r"Reduce/Reduce(.|\n)*See [xy], at line [23]"),
        ('start: t{"a"}\nt{x}: x* | x', None, r"Reduce/Reduce(.|\n)*See t, at line 2"),
        ('start: x\nx: [A] [A]\nA: "a"', None, r"defined twice(.|\n)*See x, at line 2"),
        ('start: "a" start', None, "no text matches the rule start, at line 1"),
        ("start: N N\nN: /[0-9]+/", None, "no text matches"),
        ("start: f{g}\nf{x}: x\ng{x}: x", None, "used as a rule: g, at line 3"),
        ('other: "a"', None, "no rule 'start'"),
        ('start: "a"', Passing(), "the postlexer Passing is not supported"),
        ('start: "a"', PythonIndenter, "an instance"),
        ('start: "a"', Changed(), "overrides Indenter.handle_NL"),
        ('start: "a"', PythonIndenter(), "does not define _NEWLINE"),
        ('start: "a" _NEWLINE "b" | "a" "\\n" "c"\n_NEWLINE: /\\n */', PythonIndenter(), "must not share a text"),
        ('start: _NEWLINE "b" | /[^a-z]+/ "c"\n_NEWLINE: "\\n"', PythonIndenter(), "must not share a text"),
    ],
)
def test_refusals(source, postlex, message):
    with pytest.raises(GrammarError, match=message):
        Grammar.from_lark(source, parser="lalr", postlex=postlex)


def test_a_text_on_which_lark_would_reduce_for_ever_is_no_sentence():
    grammar = Grammar.from_lark('start: x | "c"\nx.1: x | "a"', parser="lalr")
    assert [grammar.matches(text) for text in "ac"] == [False, True]


def test_too_many_optionals_are_refused_before_lark_multiplies_them():
    with pytest.raises(LimitExceeded, match=r'start, at line 1(.|\n)*parser="earley"'):
        Grammar.from_lark("start: " + " ".join(f'"{index}."?' for index in range(30)), parser="lalr")


def compiles(text):
    try:
        compile(text, "test", "exec")
    except SyntaxError:
        return False
    return True


@pytest.fixture(scope="module")
def larks_python():
    source, options = builtin_source("python")
    return lark.Lark(source, **options)


@pytest.mark.parametrize(
    "template",
    [
        *["x.{}", "def {}(): pass", "class {}: pass", "import {}", "import a as {}", "from a import {}", "global {}"],
        *["def f(a, {}): pass", "lambda {}: 0", "({} := 1)", "match a:\n  case b.{}: pass", "x {}y", "{}x = 1"],
        *["{} = 1", "for {} in a: pass", "f({}=1)", "x = {}.y"],
    ],
)
def test_in_python_a_keyword_is_no_name(larks_python, template):
    # Where any expression can stand, only the compiler knows that a constant cannot be assigned to.
    constants = {"True", "False", "None"} if template in ("{} = 1", "for {} in a: pass", "f({}=1)") else set()
    for word in sorted({*keyword.kwlist, "match", "case", "type", "_", "android", "print", "none"} - constants):
        text = template.format(word) + "\n"
        assert Grammar.builtin("python").matches(text) == lark_accepts(larks_python, text) == compiles(text), text


@pytest.mark.parametrize(
    "code",
    [
        *["print(True)", "x = 1  # so", "x\n# so", "# so", "def f():\n    return 1\n    # so", "if a: b", "x = 1; "],
        'def f(a):\n    """Doc.\n\n    More.\n    """\n\n  # so\n    \n    return f"{a[\'b\']:>{c}}" r"\\d"',
        *["def f(\n    a,\n    *,\n    b=1,\n): pass", "def f(*a,): pass", "f(*a, b, *c,)", "f(a, **b, c=1, **d,)"],
        *["with a as (b, c), d as e.f: pass", "with (a as b): pass", "with (\n a,\n b as c,\n d,\n): pass"],
        *["with (a, b): pass", "with (a) as b: pass", "[c for a in b if a if d for c in a if c]"],
        *["def f(): return *a, b", "match a:\n  case -1: pass", "x = a if(b)else[c]", "a is not b not in c"],
        *["if a:", "x = (1", "x = (1  # )", "@a", "x =", "x = 'a", "f(**a, *b)", "x\n  y", "for a inb: pass"],
    ],
)
@pytest.mark.parametrize("ending", ["", "\n", "\n\n", "\r\n"])
def test_common_python_gets_the_verdict_of_the_compiler(larks_python, code, ending):
    python, text = Grammar.builtin("python").named("all"), code + ending
    assert python.matches(text) == lark_accepts(larks_python, text) == compiles(text)
    assert ("```python\n" + python + "```").matches(f"```python\n{text}```") == compiles(text)
    if compiles(text):
        assert python.captures(text)["all"] == [text]


@pytest.fixture(scope="module")
def python(larks_python):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    return larks_python, tokenizer, Vocabulary.from_transformers(tokenizer)


@pytest.mark.model
@pytest.mark.parametrize("module", MODULES)
def test_python_gets_larks_verdict_through_real_masks(python, module):
    parser, tokenizer, vocabulary = python
    text = (Path(sysconfig.get_path("stdlib")) / f"{module}.py").read_text("utf-8")
    chance, broken = Random(module), text
    while broken == text or lark_accepts(parser, broken):
        at = text.rfind("\n", 0, chance.randrange(len(text))) + chance.choice([0, 1, 5])
        broken = text[:at] + chance.choice(["", "\n ", ")", ":", '"""', " if ", "\\"]) + text[at + 1 :]
    for copy in text, broken:
        ids = [*tokenizer.encode(copy, add_special_tokens=False), vocabulary.eos_token_ids[0]]
        assert passes_every_mask(Matcher(Grammar.builtin("python"), vocabulary), ids, len(vocabulary)) == lark_accepts(
            parser, copy
        )


def passes_every_mask(matcher, ids, size):
    bitmask = numpy.zeros((1, (size + 31) // 32), numpy.int32)
    for token in ids:
        try:
            matcher.fill_bitmask(bitmask)
        except DeadEnd:
            return False
        if not int(bitmask[0, token // 32]) >> token % 32 & 1:
            return False
        matcher.accept_token(token)
    return True
