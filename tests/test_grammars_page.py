"""docs/grammars.md is true: what it calls refused is refused in its words. test_docs.py runs its examples."""

import io
import re
import sys
from pathlib import Path

import pytest

from cfgdecode import CfgdecodeError, Grammar, ir
from cfgdecode.cli import main
from cfgdecode.frontends.files import builtin_names
from cfgdecode.frontends.lark.expansion import MAX_ALTERNATIVES, MAX_SYMBOLS
from cfgdecode.frontends.lark.lowering import MAX_TEMPLATE_SYMBOLS

PAGE = (Path(__file__).parent.parent / "docs" / "grammars.md").read_text("utf-8")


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


def test_the_bundled_grammars_and_the_limits():
    assert [row[0].strip("`") for row in rows("Bundled grammars")] == builtin_names()
    stated = [int(row[1].split()[0].replace(",", "")) for row in rows("Limits") if row[1][0].isdigit()]
    assert stated == [MAX_TEMPLATE_SYMBOLS, MAX_ALTERNATIVES, MAX_SYMBOLS]
    assert ir.MAX_COUNT == 2**30
