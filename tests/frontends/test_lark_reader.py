"""Random sources, many of them broken: our reader and Lark's agree on what loads, and on what it means."""

import re
from random import Random

import lark
import pytest
from random_grammars import IMPORTED, random_statements, seeds
from reference import LarkReference, lark_accepts, texts_up_to

from cfgdecode import Grammar, GrammarError, LimitExceeded

pytestmark = pytest.mark.filterwarnings("ignore")

TEXTS = list(texts_up_to(4, "abc"))
# Why Lark may refuse what loads here: for the sake of its trees, for an empty terminal, or for a part that is not used.
STRICTER = "Rules defined twice|zero-width|Empty terminals|cannot be empty|marked for expansion|Error trying to process"


def import_other(folder, name):
    if name != "other.lark":
        raise FileNotFoundError(name)
    return name, IMPORTED


@pytest.mark.parametrize("parser", ["earley", "lalr"])
@pytest.mark.parametrize("seed", seeds(120))
def test_a_random_source(seed, parser):
    source, options = random_statements(Random(seed)), {"parser": parser, "import_paths": [import_other]}
    print(source)
    grammar, our_refusal = None, ""
    try:
        grammar = Grammar.from_lark(source, **options)
    except LimitExceeded:
        return  # Lark would multiply it out for minutes.
    except GrammarError as error:
        our_refusal = str(error)
        assert re.search(r"line \d|no rule 'start'|Lark cannot build", our_refusal)
    if parser == "earley" and is_too_large_for_lark(source):
        return
    try:
        theirs = lark.Lark(source, **options)
    except Exception as error:  # It lets out many kinds.
        assert not grammar or re.search(STRICTER, str(error)), repr(error)
        return
    accepts = LarkReference(theirs).accepts if parser == "earley" else lambda text: lark_accepts(theirs, text)
    if "can match the empty text" in our_refusal and "two{" in source:
        return  # Lark does not look at an argument that its template never uses.
    assert grammar or "no text matches" in our_refusal
    assert [text for text in TEXTS if accepts(text) != bool(grammar and grammar.matches(text))] == []


def is_too_large_for_lark(source):
    try:
        Grammar.from_lark(source, parser="lalr", import_paths=[import_other])
    except (GrammarError, LimitExceeded) as error:
        return isinstance(error, LimitExceeded)
    return False
