"""Under a Generator, the bundled `python` gives only what Python compiles."""

import pytest
import scripted
from scripted import writing

from cfgdecode import Grammar, Matcher, OutputError, Reasoning

PYTHON = Grammar.builtin("python")
FENCED = "```python\n" + PYTHON.named("code") + "\n```"
FAULTS = ["return 1", "True = 1", "break", "def f(a, a): pass", "f(a=1, a=2)", "f(x) = 1", "x = b'é'", "nonlocal x"]


@pytest.mark.parametrize("line", FAULTS)
@pytest.mark.parametrize("wrap", ["{}", "```python\n{}\n```", "<think>hm</think>{}"])
def test_a_line_that_does_not_compile_is_written_again(line, wrap):
    grammar = {"{": PYTHON, "`": FENCED, "<": Reasoning(PYTHON)}[wrap[0]]
    bad, good = f"a = 1\n{line}\nb = 2", "a = 1\nc = 3\nb = 2"
    result = writing(wrap.format(bad), wrap.format(good)).run("q", grammar)
    assert result.text == wrap.format(good) and result.attempts == 2


def test_a_stream_gives_each_line_that_compiles():
    deltas = list(writing("a = 1\nreturn a\n", "a = 1\nprint(a)\n").stream("q", PYTHON))
    assert deltas == ["a = 1\n", "print(a)\n"]


def test_the_error_has_pythons_reason():
    with pytest.raises(OutputError, match="'return' outside function, in line 1"):
        writing("return 1\n")("q", PYTHON, retries=0)


@pytest.mark.filterwarnings("error")
def test_the_code_is_not_run_and_brings_no_warning(tmp_path):
    code = f"open({str(tmp_path / 'made')!r}, 'w')\nx = '\\d' is 1\n"
    assert writing(code)("q", PYTHON) == code and not list(tmp_path.iterdir())


def test_a_matcher_takes_the_grammar_without_the_check():
    assert PYTHON.matches("return 1\n")
    for grammar in PYTHON, FENCED:
        assert Matcher(grammar, scripted.VOCABULARY).allowed_tokens()
