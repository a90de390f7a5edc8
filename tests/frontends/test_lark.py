"""`Grammar.from_lark`. Lark itself is the judge of every text."""

import pickle
import re
from importlib import resources
from pathlib import Path
from random import Random

import lark
import lark.indenter
import pytest
from reference import lark_accepts, texts_up_to

from cfgdecode import ArgumentError, ArgumentTypeError, Grammar, GrammarError, LimitExceeded, Matcher, Vocabulary
from cfgdecode.grammar import lark_grammar

pytestmark = pytest.mark.masks


def assert_agrees(source, texts, **options):
    grammar, parser = Grammar.from_lark(source, **options), lark.Lark(source, **options)
    verdicts = {text: lark_accepts(parser, text) for text in texts}
    assert [text for text, verdict in verdicts.items() if grammar.matches(text) != verdict] == []
    assert set(verdicts.values()) == {True, False}


@pytest.mark.parametrize(
    "source",
    [
        'start: start start | "a" | "b" start "c" |',
        'start: ["a" "b"] "c"? ("a" | "bb")* "c"+',
        'start: "a"~2 "b"~0..2 ("c" | "a" "b")~0',
        '?start: _x -> named\n  | y\n_x: "a"\n!y.2: "b" "c" // note\n# another',
        'start: "a".."b" "\\x63" /\\u0061/?',
        'start: "A"i /B+/i /c c?/x',
        "start: A A\nA: /a+/ | /b/",
        'start: A "b"\nA: /a|ab/',
        'start: A "b"\nA: "a" | "ab"',
        'start: A\nA: /a|b/ "c"',
        'start: A "c"\nA: B~1..2 ["c"]\nB.3: "a" | "b"',
        'start: "a" "b"\n%ignore /c+a?/',
        'start: "a"? C "b"?\nC: "c"\n%ignore C',
        'start:\n%ignore "a" | "bb"',
        'start: /a(?:c(?=b))?/ "b"',
        "start: (A | B)+\nA: /a(?!b)/\nB: /(?<!a)[bc]/",
        'start: list{"a", B}\nlist{item, gap}: item (gap item)*\nB: /b+/',
        'start: twice{maybe, "a"} maybe{maybe{"b"}} "c"\ntwice{f, x}: f{x} f{x}\nmaybe{x}: x?',
        'start: nest{"a"}\nnest{x}: x nest{x} "b" | "c"',
        'start: x\nx: "a"\n%extend x: "b" x | "c"',
        'start: X+\nX: "a"\n%override X: "b"\n%extend X: "cc"',
        'start: "a" | loop\nloop: "b" loop\nUNUSED: /(a+)\\1*/\n%declare LATER',
        'start: INT\n%import common (INT, DIGIT, MISSING)\n%extend DIGIT: "a"',
        'start: INT | DIGIT\n%import common (INT, DIGIT)\n%override DIGIT: "a"',
        r'start: "\\"? "a" "\""? /b\/?/ /\\|c/',
        'start: "a"\n\r\n\n  // note\n\n  | "b" \\\n "c"\n\n',
        'start: W "c"\n%import common.LCASE_LETTER -> W',
    ],
)
@pytest.mark.parametrize("lexer", ["dynamic", "dynamic_complete"])
def test_each_construct_means_what_it_means_to_lark(source, lexer):
    if lexer == "dynamic_complete" and "(?" in source:
        with pytest.raises(GrammarError, match=r"line \d"):
            Grammar.from_lark(source, lexer=lexer)
    else:
        assert_agrees(source, texts_up_to(4, "abc"), lexer=lexer)


@pytest.mark.parametrize(
    ("name", "alphabet"),
    [("SIGNED_NUMBER", "1.e-"), ("ESCAPED_STRING", '"\\a\n'), ("C_COMMENT", "/*\n"), ("NEWLINE", "\r\na")],
)
def test_the_terminals_of_larks_library(name, alphabet):
    assert_agrees(f"start: {name}+\n%import common.{name}", texts_up_to(5, alphabet))


@pytest.mark.parametrize(
    ("source", "options", "accepted", "rejected"),
    [
        (
            'start: "DELETE" "FROM" CNAME "WHERE" CNAME\n%import common (CNAME, WS, SQL_COMMENT)\n'
            "%ignore WS\n%ignore SQL_COMMENT",
            {},
            "DELETE FROM t -- one row\nWHERE a",
            "DELETE FROM t -- WHERE a",
        ),
        ('start: /\\w+/~3\n%ignore " "', {}, "café au lait", "two words"),
        ('start: /select\\b/i /\\b[a-z]+/\n%ignore " "', {}, "SELECT a", "SELECTa"),
        ('start: /a+/ "ab"', {"lexer": "dynamic_complete"}, "aaab", "ab"),
        ('start: "a" /b./', {"g_regex_flags": re.I | re.S}, "AB\n", "ab"),
        ('start: "a"\nother: "b"', {"start": "other", "propagate_positions": True}, "b", "a"),
        ('start: "ab"~100..150', {}, "ab" * 150, "ab" * 151),
    ],
)
def test_where_terminals_end_and_what_options_do(source, options, accepted, rejected):
    assert_agrees(source, [accepted, rejected], **options)
    assert Grammar.from_lark(source, **options).matches(accepted)


@pytest.mark.parametrize("options", [{}, {"lexer": "basic"}, {"parser": "lalr"}], ids=str)
def test_a_declared_terminal_that_nothing_supplies_never_matches(options):
    source = 'start: ("a" X "b" | "a" "c" | "b" "b" X)+\n%declare Z X'
    with pytest.warns(UserWarning, match="nothing supplies the declared terminal X, at line 2, column 12"):
        grammar = Grammar.from_lark(source, **options)
    assert [text for text in texts_up_to(4, "abc") if grammar.matches(text)] == ["ac", "acac"]
    assert Matcher(grammar, Vocabulary([b"a", b"b", b"c", None], eos_token_ids=3)).allowed_tokens() == [0]


@pytest.mark.parametrize("options", [{}, {"parser": "lalr"}], ids=str)
def test_with_the_regex_option_classes_are_those_of_that_package(options):
    source = r'start: (/\p{Lu}\w*/ | "²" | /[[:digit:]]\b/ | "É")+'
    assert_agrees(source, texts_up_to(3, "Éa²1\u0301"), regex=True, **options)


def test_a_backreference_by_name_to_a_quote_mark():
    source = """start: TEXT+\nTEXT: /(?P<mark>["']|'a).*?(?P=mark)/"""
    for options in {}, {"parser": "lalr"}:
        assert_agrees(source, texts_up_to(6, "'\"a"), **options)
    with pytest.raises(GrammarError, match="must be by name"):
        Grammar.from_lark(r"start: /(a|b)\1/", parser="lalr")


def test_a_bundled_grammar_can_be_imported_and_narrowed():
    source = '%import sqlite (start, table_name, _S)\n%ignore _S\n%override table_name: "users" | "orders"'
    grammar = lark_grammar(source, {}, from_client=True)
    assert grammar.matches("SELECT a FROM users u JOIN orders ON u.id = 1")
    assert not any(grammar.matches(f"SELECT a FROM {table}") for table in ("user", "other.users", "f(1)", "users2"))


@pytest.mark.parametrize("text", [r"/(.|\n)+/", r"/(.|\n)*/", r"/.*?/"])
@pytest.mark.filterwarnings("ignore:as in llguidance")
def test_a_client_gets_early_ends_where_a_terminal_would_swallow_what_follows(text):
    assert lark_grammar(f'start: {text} "END"', {}, from_client=True).matches("a END b END")
    assert not lark_grammar('start: /[0-9]+/ "0" | "x"', {}, from_client=True).matches("10")


def test_a_terminal_that_can_only_be_empty_is_refused():
    with pytest.raises(GrammarError, match=r"(?s)can only ever be empty.*dynamic_complete"):
        Grammar.from_lark('start: /.*/ "END"')
    assert Grammar.from_lark('start: /.*/ "END"', lexer="dynamic_complete").matches("aEND")


def test_several_start_rules_give_the_texts_of_any():
    grammar = Grammar.from_lark('x: "a"\ny: "b"\nz: "c"', start=["x", "y"])
    assert [grammar.matches(text) for text in "abc"] == [True, True, False]


def test_optionals_and_counts_are_not_multiplied_out():
    flags = " ".join(f'"-{index}"?' for index in range(100))
    grammar = Grammar.from_lark(f'start: {flags} "x"~0..1000000')
    assert len(grammar._program.rules) < 200
    assert grammar.matches("-3-50xxx")
    assert not grammar.matches("-50-3")


def test_alternatives_that_are_strings_become_one_terminal():
    assert len(Grammar.from_lark('start: "a" | "ab" | "c"i | D\nD: "d"')._program.terminals) == 1


@pytest.mark.parametrize("parser", ["earley", "lalr"])
def test_larks_own_grammar_gives_larks_verdict_on_each_file_of_the_library(parser):
    folder = resources.files("lark").joinpath("grammars")
    files = {each.name: each.read_text("utf-8") for each in folder.iterdir() if each.name.endswith(".lark")}
    chance, texts = Random(0), [files[name] for name in sorted(files)]
    broken = [text[:cut] + "(" + text[cut : cut + 200] for text in texts for cut in chance.sample(range(200), 2)]
    assert len(texts) >= 4
    assert_agrees(files["lark.lark"], texts + broken, parser=parser)


def test_many_keywords_that_end_at_a_word_boundary():
    words = [f"{first}{second}word" for first in "abcdefgh" for second in "abcdefghi"]
    rules = [f"r{n}: /{word}\\b/i (r{(n + 1) % len(words)} | NAME)+" for n, word in enumerate(words)]
    source = "\n".join(["start: r0", *rules, f"NAME: /(?!({'|'.join(words)})\\b)[a-z]+/i", '%ignore " "'])
    assert_agrees(source, ["aaword x", "aaword ABword abwords", "aawordx", "aaword acword", "aaword abword"])


def test_rules_can_be_imported_from_the_library():
    assert_agrees('start: number+\n%import python.number\n%ignore " "', ["0x1f 1_0 2.5j", "0x", "1__0"])


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "atoms.lark").write_text('atom: A | _B\nA: "a"\n_B: "b"\n%ignore "c"')
    (tmp_path / "parts" / "lists.lark").write_text('%import .atoms.atom\nlist: many{atom}\nmany{x}: x ("c" x)*')
    return tmp_path


@pytest.mark.parametrize(
    "source",
    [
        'start: list\n%import .parts.lists.list\natom: "unrelated"',
        'start: all "a"\n%import .parts.lists.list -> all',
        'start: list\n%import .parts.lists (list, atom)\n%override atom: "bb"',
        'start: atom+\n%import .parts.atoms (atom, A)\n%extend A: "cc"',
        'start: many{"b"}\n%import .parts.lists.many',
    ],
)
def test_imports_beside_a_file(folder, source):
    assert_agrees(source, texts_up_to(3, "abc"), source_path=str(folder / "main.lark"))


def test_a_file_and_an_open_file_know_their_folder(folder):
    path = folder / "main.lark"
    path.write_text("start: list\n%import .parts.lists.list")
    with path.open() as file:
        assert Grammar.from_lark(file).matches("acb")
    assert Grammar.from_file(path).matches("acb")


def test_import_paths(folder):
    source = "start: list\n%import lists.list"
    assert_agrees(source, texts_up_to(3, "abc"), import_paths=[str(folder / "parts")])
    assert Grammar.from_lark(source, import_paths=[folder / "parts"]).matches("acb")
    assert Grammar.from_lark(source, import_paths=[lambda base, name: (name, 'list: "z"')]).matches("z")


def test_a_loader_that_returns_no_file_and_a_file_that_cannot_be_read(tmp_path):
    with pytest.raises(ArgumentTypeError, match="path and its text"):
        Grammar.from_lark("start: INT\n%import common.INT", import_paths=[lambda base, name: None])
    (tmp_path / "old.lark").write_text('start: "é"', "cp1252")
    with open(tmp_path / "old.lark", encoding="utf-8") as file, pytest.raises(GrammarError, match="cannot read"):
        Grammar.from_lark(file)


def test_import_paths_come_before_the_library_and_are_read_afresh(tmp_path):
    for digit in "xy":
        (tmp_path / "common.lark").write_text(f'INT: "{digit}"')
        assert Grammar.from_lark("start: INT\n%import common.INT", import_paths=[tmp_path]).matches(digit)


def test_extending_an_import_leaves_the_remembered_library_alone():
    assert Grammar.from_lark('start: INT\n%import common (INT, DIGIT)\n%extend DIGIT: "a"').matches("1a")
    assert not Grammar.from_lark("start: INT\n%import common (INT, DIGIT)").matches("1a")


@pytest.mark.parametrize("path", [".parts.lists", "parts.lists"])
def test_a_source_from_a_client_can_import_only_the_library(folder, path):
    options = {"source_path": folder / "main.lark", "import_paths": [folder]}
    assert lark_grammar("start: INT\n%import common.INT", options, from_client=True).matches("12")
    with pytest.raises(GrammarError, match="only Lark's own grammars"):
        lark_grammar(f"start: list\n%import {path}.list", options, from_client=True)


@pytest.mark.parametrize(
    ("imported", "message"),
    [
        ("\nx: (", r"bad Lark syntax.*, at .*other\.lark, line 2"),
        ("\nx: y", r"not defined.*, at .*other\.lark, line 2, column 4"),
        ("\nx: /(a+)\\1/", r"other\.lark, line 2, column 4(.|\n)*backreference"),
        ("%import .main.start\nx: start", r"main\.lark imports itself, at .*other\.lark, line 1"),
    ],
)
def test_an_error_in_an_imported_file_names_that_file(tmp_path, imported, message):
    (tmp_path / "other.lark").write_text(imported)
    (tmp_path / "main.lark").write_text("start: x\n%import .other.x")
    with pytest.raises(GrammarError, match=message):
        Grammar.from_file(tmp_path / "main.lark")


def test_a_lark_object_brings_its_options_and_its_edits():
    def edit(terminal):
        terminal.pattern.value = terminal.pattern.value.replace("z", "c")

    source = 'x: /a+/ "ab" /z+/?\ny: "b"~1..2\n%ignore " "'
    parser = lark.Lark(source, start=["x", "y"], lexer="dynamic_complete", g_regex_flags=re.I, edit_terminals=edit)
    either, only_x = Grammar.from_lark(parser), Grammar.from_lark(parser, start="x")
    assert only_x.matches("aAb c")
    for text in texts_up_to(4, "Abc "):
        assert only_x.matches(text) == lark_accepts(parser, text, "x")
        assert either.matches(text) == (only_x.matches(text) or lark_accepts(parser, text, "y"))
    for options in {"start": "z"}, {"lexer": "dynamic"}:
        with pytest.raises(ArgumentError):
            Grammar.from_lark(parser, **options)


@pytest.mark.parametrize(
    ("line", "problem", "column"),
    [
        ('x: ("a"', "closing parenthesis may be missing", 8),
        ('x "a"', "colon may be missing", 3),
        ("x: 'a'", "double quotes", 4),
        ('x ::= "a"', "GBNF", 4),
        ('x: "y" y', "rule 'y' used but not defined", 8),
        ("x: X\nX: Y", "terminal 'Y' used but not defined", 4),
        ("x: X\nX: x", "cannot use the rule 'x'", 4),
        ('x: X\nX: "a" X', "terminal 'X' is recursive", 1),
        ('x: "a"\nx: "b"', "defined more than once", 1),
        ('x: "a"\n%override y: "b"', "cannot override a nonexisting", 11),
        ('x: "a"\n%extend Y: "b"', "can't extend terminal Y", 9),
        ('x: "a"\n%ignore WS', "ignored but not defined", 9),
        ('x: "a"\n%import nowhere.Y', "cannot find nowhere.lark", 9),
        ('x: "a"\n%import common', "nothing was imported", 9),
        ('t{a}: a\nx: t{"a", "b"}', "t takes 1 template arguments, not 2", 4),
        ("t{a}: a\nx: t", "t takes 1 template arguments, not 0", 4),
        ('x: "a"~3..2', "no range of counts", 7),
        ('x: "ab".."c"', "each end of a range", 4),
        ('x: "\\x1"', "bad escape", 4),
        ("x: X\nX: /a*(?!b)/", "can match the empty text", 1),
        ('x: X\nX: /(a/ | "b"', "bad regular expression", 1),
        ("x: X\nX: /\\p{Nil}/ | /b/", "no Unicode property", 1),
        ('x: "a" /(a+)\\1/', "a backreference is not supported", 8),
        ('x: "a"\n%ignore /\\b/', "can match the empty text", 9),
        ('%ignore " "\nx: WS\n%ignore WS', "ignored but not defined", 9),
        ("x: N\n%import python.number -> N", "number is a rule, so its new name must be in lower case", 9),
        ("x: n\n%import common.INT -> n", "INT is a terminal, so its new name must be in upper case", 9),
        ("t{a}: a\nx: X\nX: t{X}", "cannot use the rule 't'", 4),
        ('x: X\nX: "a" -> b', "cannot have an alias", 1),
        ('x: X\n%declare Y\nX: "a" Y', "'Y' used but not defined", 8),
    ],
)
@pytest.mark.parametrize("parser", ["earley", "lalr"])
def test_an_error_quotes_its_line(line, problem, column, parser):
    source = f"start: x\n{line}"
    with pytest.raises(GrammarError, match=problem) as caught:
        Grammar.from_lark(source, parser=parser)
    lines = source.split("\n")
    assert f"line {len(lines)}, column {column}:\n    {lines[-1]}\n    {'^':>{column}}" in str(caught.value)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('start: "a" start', 'no text matches the rule start, at line 1.*\n    start: "a" start'),
        ("start: N N\nN: /[0-9]+/", "Nothing can separate N, at line 2(.|\n)*dynamic_complete"),
        ('start: A ";" B ";" C N\nA: /a\\d+/\nB: /b\\d+/\nC: /c\\d+/\nN: /\\d+/', "Nothing can separate C, at line 4"),
        ('start: A ";" B N ";" C\nA: /a\\d+/\nB: /b\\d+/\nC: /c\\d+/\nN: /\\d+/', "Nothing can separate B, at line 3"),
        ('start: /#.*/ "\\n" /.*/ "END"', "can only ever be empty.\nNothing can separate /\\.\\*/"),
        ('value: "a"', "no rule 'start' to start from.*'value'"),
        ("", "no rule 'start'"),
        ("policy.lark", "from_file"),
    ],
)
def test_a_grammar_without_a_sentence_is_refused(source, message):
    with pytest.raises(GrammarError, match=message):
        Grammar.from_lark(source)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"parser": "cyk"}, GrammarError),
        ({"lexer": "basic", "whitespace": "compact"}, ArgumentError),
        ({"dialect": "rust"}, ArgumentError),
        ({"postlex": lark.indenter.PythonIndenter()}, GrammarError),
        ({"use_bytes": True}, GrammarError),
        ({"edit_terminals": print}, GrammarError),
        ({"parser": "early"}, ArgumentError),
        ({"lexer": "contextual"}, ArgumentError),
        ({"lexer": "dynamic", "parser": "lalr"}, ArgumentError),
        ({"priority": "high"}, ArgumentError),
        ({"start": []}, ArgumentTypeError),
        ({"import_paths": "folder"}, ArgumentTypeError),
        ({"g_regex_flags": "i"}, ArgumentTypeError),
        ({"g_regex_flags": 2**31, "parser": "lalr"}, ArgumentError),
        ({"source_path": 3}, ArgumentTypeError),
        ({"strat": "x"}, ArgumentTypeError),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused_by_name(options, error):
    with pytest.raises(error, match=next(iter(options))):
        Grammar.from_lark('start: "a"', **options)


@pytest.mark.parametrize("source", [None, b'start: "a"', Path("policy.lark")])
def test_a_source_is_text(source):
    with pytest.raises(ArgumentTypeError):
        Grammar.from_lark(source)


@pytest.mark.parametrize(
    "source",
    [
        'start: t{"a"}\nt{x}: x | t{u{x}}\nu{x}: x x',
        "start: T40\nT0: /a+/\n" + "\n".join(f"T{n + 1}: T{n} T{n}" for n in range(40)),
        "start: " + "(" * 3000 + '"a"' + ")?" * 3000,
        'start: "a"~9999999999',
    ],
    ids=["templates", "pasted terminals", "nesting", "count"],
)
@pytest.mark.parametrize("parser", ["earley", "lalr"])
def test_limits(source, parser):
    with pytest.raises(LimitExceeded, match="limit"):
        Grammar.from_lark(source, parser=parser)


def test_a_long_chain_of_rules_loads_and_pickles():
    source = "start: r0\n" + "".join(f'r{n}: "a" r{n + 1}\n' for n in range(2000)) + 'r2000: "b"'
    assert pickle.loads(pickle.dumps(Grammar.from_lark(source))).matches("a" * 2000 + "b")
