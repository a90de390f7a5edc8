"""Random grammars, patterns and vocabularies: every short text against Lark, `re` and interegular, and every mask bit
against the references."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from random import Random

import interegular
import lark
import pytest
from comparisons import LONGEST, compare
from random_grammars import (
    random_alphabet,
    random_gbnf,
    random_lalr,
    random_lark,
    random_pattern,
    random_terminal_pattern,
    seeds,
)
from reference import (
    Chars,
    LarkReference,
    Repeat,
    StackReference,
    Use,
    derives,
    lark_accepts,
    texts_up_to,
)

from cfgdecode import Grammar, Matcher, Vocabulary

pytestmark = pytest.mark.masks


@pytest.mark.parametrize("looks", [False, True])
@pytest.mark.parametrize("seed", seeds(100))
def test_a_regex_agrees_with_re(seed, looks):
    chance = Random(seed)
    alphabet = random_alphabet(chance)
    pattern = re.compile(random_pattern(chance, alphabet, 4, looks), chance.choice([0, 0, re.S, re.M, re.I, re.A]))
    print(pattern)
    compare(chance, alphabet, lambda: Grammar.from_regex(pattern), lambda text: bool(pattern.fullmatch(text)))


@pytest.mark.parametrize("seed", seeds(40))
def test_a_regex_agrees_with_interegular(seed):
    # Its classes are ASCII, and so is this alphabet.
    pattern = random_pattern(Random(seed), "ab-")
    automaton, grammar = interegular.parse_pattern(pattern).to_fsm(), Grammar.from_regex(pattern)
    assert [text for text in texts_up_to(LONGEST, "ab-") if grammar.matches(text) != automaton.accepts(text)] == []


@pytest.mark.parametrize("looks", [False, True])
@pytest.mark.parametrize("seed", seeds(100))
def test_a_terminal_ends_where_re_ends_it(seed, looks):
    chance = Random(seed)
    alphabet = random_alphabet(chance)
    pattern = re.compile(random_terminal_pattern(chance, alphabet, 4, looks))
    before, after = chance.choice(["", "", "a"]), chance.choice(["", "a", "b", "ab"])
    source = " ".join(["start:", before and f'"{before}"', f"/{pattern.pattern}/", after and f'"{after}"'])
    print(source)

    def accepts(text):
        found = text.startswith(before) and pattern.match(text, len(before))
        return bool(found) and text[found.end() :] == after

    compare(chance, alphabet, lambda: Grammar.from_lark(source), accepts)


@pytest.mark.parametrize(("lexer", "looks"), [("dynamic", False), ("dynamic", True), ("dynamic_complete", False)])
@pytest.mark.parametrize("seed", seeds(25))
def test_a_lark_grammar_agrees_with_lark(seed, lexer, looks):
    chance = Random(seed)
    alphabet = random_alphabet(chance)
    compare_with_lark(chance, alphabet, lambda: random_lark(chance, alphabet, looks), lexer)


@pytest.mark.parametrize("seed", seeds(25))
def test_lookarounds_beside_an_ignored_separator(seed):
    chance = Random(seed)

    def source():
        # Most terminals hold no space, and many end or begin at a word's edge, as in a language with keywords.
        text = random_lark(chance, chance.choice(["abb", "abb", "ab "]), chance.random() < 0.6).split("\n%ignore")[0]
        edges = [r"\b", r"\b", "", "(?!a)", r"(?=[ b]|$)", "(?! b)", "(?<!b)"]
        text = re.sub(
            "(?m)/(.*)/$",
            lambda found: f"/{chance.choice(edges[:3] + edges[6:] + [''] * 4)}{found[1]}{chance.choice(edges)}/",
            text,
        )
        return text + chance.choice(['\n%ignore " "', "\n%ignore / +/"])

    compare_with_lark(chance, "ab ", source, "dynamic")


def compare_with_lark(chance: Random, alphabet: str, new_source: Callable[[], str], lexer: str) -> None:
    while True:
        source = new_source()
        try:
            parser = lark.Lark(source, lexer=lexer, ambiguity="forest")
            break
        except lark.GrammarError as error:
            assert "Rules defined twice" in str(error)
    print(source)
    reference = LarkReference(parser)
    for text in texts_up_to(3, alphabet):
        assert reference.accepts(text) == lark_accepts(parser, text), text
    compare(chance, alphabet, lambda: Grammar.from_lark(source, lexer=lexer), reference.accepts)


@pytest.mark.parametrize("seed", seeds(30))
def test_a_gbnf_grammar_agrees_with_its_derivations(seed):
    chance = Random(seed)
    alphabet = random_alphabet(chance)
    source, rules = random_gbnf(chance, alphabet)
    print(source)
    compare(chance, alphabet, lambda: Grammar.from_gbnf(source), lambda text: derives(rules, "r0", text))


def random_counts(chance: Random, depth: int, leaves: list[tuple[str, object]]) -> tuple[str, object]:
    """Counts within counts, of items that overlap: their source, which is both GBNF and a regex, and their body."""
    if depth == 0:
        return chance.choice(leaves)
    parts = [random_counts(chance, chance.randrange(depth), leaves) for _ in range(chance.randint(1, 2))]
    sources, bodies = zip(*parts, strict=True)
    least = chance.randint(0, 4)
    most = chance.choice([None, least + chance.randint(0, 4)])
    joint, body = chance.choice([("", bodies), ("|", list(bodies))])
    return f"({joint.join(sources)}){{{least},{'' if most is None else most}}}", Repeat(body, least, most)


@pytest.mark.parametrize("kind", ["regex", "gbnf"])
@pytest.mark.parametrize("seed", seeds(40))
def test_counts_that_overlap_give_the_references_masks(seed, kind):
    chance = Random(seed)
    leaves = [("[a]", "a"), ("[ab]", Chars("[ab]")), ("[a]+", Repeat("a", 1)), ("[b]?", Repeat("b", 0, 1))]
    if kind == "gbnf":  # A rule that is recursive keeps the counts in the parser.
        leaves += [(" nest ", Use("nest")), (" run ", Use("run"))] * 2
    source, body = random_counts(chance, 2, leaves)
    print(source)
    rules = f'root ::= {source}\nnest ::= [a] [a]? | "(" nest ")"\nrun ::= [ab]{{1,4}} | "(" run ")"'
    grammar = Grammar.from_regex(source) if kind == "regex" else Grammar.from_gbnf(rules)
    tokens = [b"a", b"b", b"(", b")", b"aa", b"ab", b"ba", b"aaaaa", b"a)a", b"abab", b"bbb", None]
    plain = {"start": (body,), "nest": ["a", "aa", ("(", Use("nest"), ")")]}
    plain["run"] = [Repeat(Chars("[ab]"), 1, 4), ("(", Use("run"), ")")]
    reference, end = StackReference(plain, "start", set(b"ab()")), len(tokens) - 1
    for _ in range(4):
        matcher, state = Matcher(grammar, Vocabulary(tokens, eos_token_ids=end)), reference.start
        for _ in range(12):
            allowed = matcher.allowed_tokens()
            assert set(allowed) == reference.mask(state, tokens, end)
            if allowed == [end]:
                break
            token = chance.choice([each for each in allowed if each != end])
            matcher.accept_token(token)
            state = reference.after(state, tokens[token])


@pytest.mark.parametrize("seed", seeds(10))
def test_a_long_list_of_choices_is_just_those(seed):
    chance = Random(seed)
    choices = chance.sample(list(texts_up_to(4, "abé")), 45)
    compare(chance, "abé", lambda: Grammar.from_choices(choices), choices.__contains__)


@pytest.mark.parametrize("after", ["", '"a"', "TEXT", '("a" TEXT)*'])
def test_a_lazy_string_ends_where_lark_ends_it(after):
    compare_with_lark(Random(0), "'\\a", lambda: f"start: TEXT {after}\n" + r"TEXT: /'(\\.|.)*?'/", "dynamic")


@pytest.mark.parametrize("looks", [False, True])
@pytest.mark.parametrize("seed", seeds(20))
def test_earley_with_the_basic_lexer_agrees_with_lark(seed, looks):
    chance = Random(seed)
    alphabet = random_alphabet(chance)
    while True:
        source = random_lalr(chance, alphabet, looks)
        with suppress(lark.GrammarError):
            parser = lark.Lark(source, lexer="basic", ambiguity="forest")
            break
    print(source)
    compare(chance, alphabet, lambda: Grammar.from_lark(source, lexer="basic"), partial(lark_accepts, parser))


@pytest.mark.parametrize("seed", seeds(40))
def test_a_backreference_ends_a_terminal_where_re_ends_it(seed):
    chance = Random(seed)
    group = chance.choice(["a|b", "a|ab", "ab|a", "[ab]{1,2}", "[a-]{1,2}?", "a?-", "(a|b)-?"])
    before, between, after = (re.sub(r"\((?!\?)", "(?:", random_pattern(chance, "ab-", depth)) for depth in (1, 2, 1))
    reference = chance.choice([r"\1", r"\1+", r"(?:\1|-)", r"(?:(?!\1).)*\1"])
    pattern = re.compile(f"(?:{before})?({group})(?:{between})?{reference}(?:{after})?")
    print(pattern)

    def accepts(text):
        return bool(found := pattern.match(text)) and text[found.end() :] in ("", "b")

    compare(chance, "ab-", lambda: Grammar.from_lark(f'start: /{pattern.pattern}/ "b"?'), accepts)
