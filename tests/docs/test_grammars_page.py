"""What docs/grammars.md and dialects.md call refused is refused in their words. test_docs.py runs the examples."""

import io
import re
import sys
import unicodedata
from pathlib import Path

import pytest

from cfgdecode import CfgdecodeError, Grammar, LimitExceeded
from cfgdecode.cli import main
from cfgdecode.frontends.files import builtin_names

PAGE = (Path(__file__).parents[2] / "docs" / "grammars.md").read_text("utf-8")


DIALECTS = (Path(__file__).parents[2] / "docs" / "dialects.md").read_text("utf-8")


def rows(heading):
    section = PAGE.split(f"# {heading}\n")[1].split("\n#")[0]
    found = [[cell.strip() for cell in line.split("|")[1:-1]] for line in section.split("\n") if line.startswith("|")]
    assert len(found) > 2
    return found[2:]


def test_the_console_example(monkeypatch, capsys):
    text, command, output = re.search(r"(?s)\$ echo '(.*?)' \| cfgdecode (.*?)\n(.*?)```", PAGE).groups()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(f"{text}\n".encode())))
    assert (main(command.split()), capsys.readouterr().out) == (1, output)


@pytest.mark.parametrize(("lines", "options", "words"), rows("What is refused"))
def test_a_lark_refusal(lines, options, words):
    with pytest.raises(CfgdecodeError, match=re.escape(words)):
        Grammar.from_lark("\n".join(re.findall("`(.*?)`", lines)), **eval(f"dict({options.strip('`')})"))


@pytest.mark.parametrize(("source", "words"), rows("GBNF"))
def test_a_gbnf_refusal(source, words):
    with pytest.raises(CfgdecodeError, match=re.escape(words)):
        Grammar.from_gbnf(source.strip("`"))


@pytest.mark.parametrize(("pattern", "words"), rows("Regular expressions"))
def test_a_regex_refusal(pattern, words):
    too_new = sys.version_info < (3, 11) and pattern in ("`(?>a)`", "`a++`")
    with pytest.raises(CfgdecodeError, match=f"{'bad' if too_new else words}.*position"):
        Grammar.from_regex(pattern.strip("`"))


@pytest.mark.parametrize(
    ("source", "words"), re.findall(r"\| `(.*)` \| (.*) \|", "".join(re.findall(r"(?s)\| Refused.*?\n\n", DIALECTS)))
)
def test_a_refusal_of_another_engines_construct(source, words):
    with pytest.raises(CfgdecodeError, match=re.escape(words)):
        (Grammar.from_gbnf if "::=" in source else Grammar.from_lark)(source)


def test_the_bundled_grammars():
    assert [row[0].strip("`") for row in rows("Bundled grammars")] == builtin_names()


def stated_limit(words):
    (figure,) = (limit for what, limit in rows("Limits") if what.startswith(words))
    return figure


def test_the_limit_on_a_repeat_count():
    limit = 2 ** int(unicodedata.normalize("NFKC", stated_limit("a repeat count").removeprefix("below 2")))
    assert Grammar.from_regex(f"a{{0,{limit - 1}}}").matches("aaa")
    with pytest.raises(LimitExceeded):
        Grammar.from_regex(f"a{{0,{limit}}}")


@pytest.mark.parametrize(
    ("words", "parser", "source_of_size"),
    [
        ("symbols and alternatives", "earley", lambda _: 'start: t{"a"}\nw{x}: x\nt{x}: x | t{w{x}}' + " x" * 99),
        ("alternatives under LALR", "lalr", lambda size: "start: " + '("a" | "b") ' * size.bit_length()),
        ("symbols in one", "lalr", lambda size: "start: " + '"a" ' * (size + 1)),
    ],
    ids=["templates", "alternatives", "symbols"],
)
def test_a_lark_grammar_past_a_stated_limit_is_refused_with_that_figure(words, parser, source_of_size):
    figure = stated_limit(words)
    with pytest.raises(LimitExceeded, match=f"limit of {figure} "):
        Grammar.from_lark(source_of_size(int(figure.replace(",", ""))), parser=parser)
