"""Sources that a server may be sent: each gets a grammar or one of our errors, soon, and with nothing raw in it."""

import itertools
import os
import re
import subprocess
import sys

import pytest

from cfgdecode import Grammar, GrammarError, LimitExceeded, get_limits, set_limits

RAW = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")


@pytest.fixture(autouse=True)
def restore_limits():
    before = get_limits()
    yield
    set_limits(**before._asdict())


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ('start: "' + "\\" * 200, "string is not closed"),
        ("start: /" + "\\" * 200, "pattern is not closed"),
        ("\n" * 300_000 + "start: x", "line 300001, column 8"),
        ("start: " + " " * 300_000 + "x", "line 1, column 300008"),
        ("start: x\n%declare " + " ".join(f"A{n}" for n in range(10_000)), "line 1, column 8"),
    ],
    ids=["string", "pattern", "blank lines", "spaces", "declarations"],
)
def test_lark_text_that_a_naive_reader_would_never_finish(source, problem):
    with pytest.raises(GrammarError, match=problem):
        Grammar.from_lark(source)


@pytest.mark.parametrize("filler", ["x ", "() "])
def test_the_size_of_a_template_counts_at_each_use(filler):
    with pytest.raises(LimitExceeded, match="templates expand"):
        Grammar.from_lark(f'start: t{{"a"}}\nt{{x}}: {filler * 2000} | t{{u{{x}}}}\nu{{x}}: x x')


def test_nested_counts_are_refused_before_lark_writes_them_out():
    source = 'start: (((("a"~49)~49)~49)~49)~49'
    assert not Grammar.from_lark(source).matches("a")
    with pytest.raises(LimitExceeded, match=r"start, at line 1(.|\n)*symbols"):
        Grammar.from_lark(source, parser="lalr")


@pytest.mark.parametrize("body", ["WORD", 'WORD "b"'])
def test_pasted_terminals_count_together(body):
    words = "".join(f"T{n}: {body}\n" for n in range(20))
    source = f'start: {" ".join(f"T{n}" for n in range(20))}\nWORD: "{"a" * 100}"\n{words}'
    Grammar.from_lark(source)
    set_limits(source_size=1000)
    with pytest.raises(LimitExceeded, match=r"pasted.*source_size"):
        Grammar.from_lark(source)


def test_a_long_chain_of_terminals_is_no_nesting():
    source = 'start: T2000\nT0: "a"\n' + "".join(f'T{n + 1}: T{n} "b"\n' for n in range(2000))
    assert Grammar.from_lark(source).matches("a" + "b" * 2000)


@pytest.mark.parametrize("parser", ["earley", "lalr"])
def test_nesting_in_lark(parser):
    set_limits(nesting=3)
    assert Grammar.from_lark('start: ([("((((")]) // ((((\n | /[((((]/', parser=parser).matches("((((")
    with pytest.raises(LimitExceeded, match=r"limit nesting \(3\), at line 1, column 11"):
        Grammar.from_lark('start: ([(("a"))])', parser=parser)


def test_a_remembered_terminal_meets_a_lowered_limit_and_the_library_does_not():
    Grammar.from_lark("start: /((((a))))/")
    set_limits(nesting=3, source_size=40)
    with pytest.raises(LimitExceeded, match="nesting"):
        Grammar.from_lark("start: /((((a))))/")
    assert Grammar.from_lark("start: WS\n%import unicode.WS").matches(" ")


def test_choices_without_end():
    set_limits(source_size=100)
    with pytest.raises(LimitExceeded, match="source_size"):
        Grammar.from_choices(itertools.repeat(""))


def test_a_file_counts_in_characters(tmp_path):
    set_limits(source_size=100)
    (tmp_path / "fits.lark").write_text(f'A: "{"a" * 80}"\nstart: A', "utf-32")
    (tmp_path / "large.lark").write_text(f'A: "{"a" * 100}"')
    assert Grammar.from_file(tmp_path / "fits.lark").matches("a" * 80)
    with pytest.raises(LimitExceeded, match=r"large\.lark.*source_size"):
        Grammar.from_file(tmp_path / "large.lark")
    with pytest.raises(LimitExceeded, match=r"large\.lark.*source_size"):
        Grammar.from_lark("start: A\n%import large.A", import_paths=[tmp_path])


@pytest.mark.skipif(not os.path.exists("/dev/zero"), reason="needs a file without end")
def test_a_file_without_end_is_not_read_whole():
    set_limits(source_size=100)
    with pytest.raises(LimitExceeded, match="source_size"):
        Grammar.from_file("/dev/zero")


def test_a_source_from_a_client_opens_no_grammar_but_those_of_lark(tmp_path):
    (tmp_path / "own.lark").write_text('A: "a"')
    program = """
import sys, cfgdecode
from cfgdecode.grammar import lark_grammar
sys.addaudithook(lambda event, args: event == "open" and str(args[0]).endswith(".lark") and print(args[0]))
for path in "own", ".own", "common", ".common", "grammars.own":
    try:
        lark_grammar(f"start: A\\n%import {path}.A", {}, from_client=True)
    except cfgdecode.GrammarError:
        pass
"""
    ran = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert ran.stdout
    assert all(os.path.join("lark", "grammars", "") in path for path in ran.stdout.splitlines())


@pytest.mark.parametrize(
    ("make", "source"),
    [
        (Grammar.from_regex, "[\x1b-\x01]"),
        (Grammar.from_regex, "(?\x1b)"),
        (Grammar.from_regex, "\u202e("),
        (Grammar.from_lark, "start: /[\x1b-\x01]/"),
        (Grammar.from_lark, 'start: "a" \x9b'),
        (Grammar.from_gbnf, "root ::= <\x1b[2J> ("),
        (lambda path: Grammar.from_lark("(", source_path=path), "\x1b[2J.lark"),
        (lambda path: Grammar.from_lark("", source_path=path), "\x1b[2J.lark"),
    ],
)
def test_an_error_holds_no_control_character(make, source):
    with pytest.raises(GrammarError) as caught:
        make(source)
    assert not RAW.search(str(caught.value))


@pytest.mark.parametrize("parser", ["earley", "lalr"])
def test_the_character_classes_of_all_terminals_are_bounded_together(parser):
    def source(count):
        return "start: " + " ".join(f"/[\\w{chr(0x2190 + number)}]/" for number in range(count))

    set_limits(work_per_step=2**21)
    assert Grammar.from_lark(source(3), parser=parser).matches("←↑→")
    with pytest.raises(LimitExceeded, match=r"character classes.*work_per_step"):
        Grammar.from_lark(source(100), parser=parser)
