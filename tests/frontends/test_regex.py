"""`Grammar.from_regex` and `from_choices`. `re` is the judge."""

import enum
import pickle
import re
import sys

import pytest
from reference import texts_up_to

from cfgdecode import ArgumentTypeError, Grammar, GrammarError, LimitExceeded, ir
from cfgdecode.frontends.regex import lower_pattern

EVERY_CHARACTER = "".join(map(chr, [*range(0xD800), *range(0xE000, 0x110000)]))
NEWER_SYNTAX = pytest.mark.skipif(sys.version_info < (3, 11), reason="re has this from Python 3.11 on")


@pytest.mark.parametrize("flags", [0, re.I, re.A, re.A | re.I, re.S])
@pytest.mark.parametrize(
    "pattern",
    [
        *[r"\w", r"\W", r"\d", r"\s", r"\S", ".", "k", "s", "İ", "ı", "ß", "ς", "ǅ", "\u0345", "\U00010400", "[^k]"],
        *["[a-z]", "[^a-z]", "[Z-a]", r"[^\W\d]", r"[\D\s]", "[µ-ÿ]", "[\u0390\ufb05]", "[\U00010400-\U00010410x]"],
        r"[\ud000-\ue100]",
    ],
)
def test_a_class_holds_the_characters_that_re_gives_it(pattern, flags):
    regex = lower_pattern(pattern, int(flags)).regex
    bounds = (ord(regex), ord(regex) + 1) if isinstance(regex, str) else regex[1]

    def index(code):
        return code if code <= 0xD800 else max(0xD800, code - 0x800)

    ours = "".join(EVERY_CHARACTER[index(a) : index(b)] for a, b in zip(bounds[::2], bounds[1::2], strict=True))
    assert ours == "".join(re.findall(f"(?:{pattern})+", EVERY_CHARACTER, flags))


@pytest.mark.parametrize(
    "pattern",
    [
        *[
            "",
            "a|",
            "a{2,}b{,2}",
            "a{,}",
            "a{",
            "(?#note)a",
            "(?x) a \\  b # note",
            "(?P<name>a)b",
            r"\x61\142\N{SPACE}",
        ],
        *["(?i)a(?-i:b)", "(?s:.).", r"(?a:\w)\w", r"(?a)\w(?u:\w)", r"a|\ud800", "a(?!)|b", "a*?b+?"],
        *["^a$", "a$\n", "a$\n\n?", r"a\Z\n?", "(^a|b$)+", "(^a)?b", "\n^a|b", "(?m)a$\n^b", "^$", "$^", "^^a$$"],
        *[r"\b.*", r".\b.", r"a\b.", r".\ba", r"\B.*", r".\B.", r"(?a).\b.", r"(?i)A\b.?"],
        *["(?=.*b)a.*", "(?!ab).*", ".*(?<!ab)", ".*(?<=a|b)", "(?=a(?!b)).*", ".(?<=(?=a).).", "..(?<=^a.)"],
    ],
)
def test_syntax_means_what_it_means_to_re(pattern):
    grammar = Grammar.from_regex(pattern)
    wrong = [text for text in texts_up_to(3, "abA é\n{") if grammar.matches(text) != bool(re.fullmatch(pattern, text))]
    assert wrong == []


def test_a_compiled_pattern_brings_its_flags():
    grammar = Grammar.from_regex(re.compile("a . b", re.I | re.S | re.X))
    assert grammar.matches("A\nB")
    assert not grammar.matches("a . b")


def test_anchors_that_fullmatch_implies_are_dropped_and_literals_are_joined():
    assert lower_pattern(r"^(?:abc$|\Ade\Z)$", whole_text=True).regex == ir.alt("abc", "de")


@pytest.mark.parametrize(
    ("pattern", "problem", "position"),
    [
        (r"[\1](a)\\1\1", "a backreference is not supported", 10),
        (r"(?P<x>a)(?P=x)", "a backreference is not supported", 8),
        ("(?x)(a) # \\1\n\\1", "a backreference is not supported", 13),
        (r"(a)?(?(1)b|c)", "a conditional group is not supported", 4),
        pytest.param(r"a(?>b)", "an atomic group is not supported", 1, marks=NEWER_SYNTAX),
        pytest.param(r"\++a{2}+", "a possessive quantifier is not supported", 7, marks=NEWER_SYNTAX),
        (r"a(?<=a)(?<!b+)", "a lookbehind must have one width", 7),
        ("ab(c", "unterminated subpattern", 2),
        (r"a\p{L}", "bad escape", 1),
        ("a{99999999999}", "too large", 1),
    ],
)
def test_a_refusal_gives_its_position(pattern, problem, position):
    with pytest.raises(GrammarError, match=f"{problem}.*, at position {position} of the pattern"):
        Grammar.from_regex(pattern)


def test_a_refusal_draws_a_caret():
    with pytest.raises(GrammarError) as caught:
        Grammar.from_regex("(a)" + "x" * 500 + r"\1" + "y" * 500)
    _, line, caret = str(caught.value).split("\n")
    assert line[caret.index("^") :].startswith(r"\1")
    assert len(line) < 120


@pytest.mark.parametrize("pattern", [r"[^\s\S]", "a^b", "(?=a)b", r"\ud800"])
def test_a_pattern_that_matches_nothing_is_refused(pattern):
    with pytest.raises(GrammarError, match="no text matches"):
        Grammar.from_regex(pattern)


@pytest.mark.parametrize("pattern", ["(" * 200 + ")" * 200, "(" * 5000 + ")" * 5000, "a{2000000000}"], ids=len)
def test_limits(pattern):
    with pytest.raises(LimitExceeded, match="limit"):
        Grammar.from_regex(pattern)


def test_the_deepest_pattern_pickles():
    grammar = pickle.loads(pickle.dumps(Grammar.from_regex("(?:a|bb" * 74 + ")?" * 74)))
    assert grammar.matches("bbbba")


@pytest.mark.parametrize("pattern", [b"a", re.compile(b"a"), None, ["a"]])
def test_a_pattern_is_text(pattern):
    with pytest.raises(ArgumentTypeError):
        Grammar.from_regex(pattern)


def test_choices_are_taken_literally():
    colour = enum.Enum("Colour", {"RED": "red"}, type=str)
    grammar = Grammar.from_choices(iter(["a|b", "a", "", '"\\\n', "a", colour.RED]))
    assert all(map(grammar.matches, ["a|b", "a", "", '"\\\n', "red"]))
    assert not any(map(grammar.matches, ["b", "a|", "aa", "Colour.RED"]))


@pytest.mark.parametrize(
    ("choices", "error"),
    [
        ("abc", ArgumentTypeError),
        (3, ArgumentTypeError),
        (["a", 1], ArgumentTypeError),
        ([], GrammarError),
        (["\ud800"], GrammarError),
    ],
)
def test_bad_choices(choices, error):
    with pytest.raises(error):
        Grammar.from_choices(choices)


def wide_classes(count):
    return [f"[\\w{chr(0x2190 + number)}]" for number in range(count)]


@pytest.mark.parametrize(
    "pattern",
    ["".join(wide_classes(5000)), "(?i)[" + "".join(f"{chr(0x100 + number)}-\uffff" for number in range(5000)) + "]"],
    ids=["categories", "case folding"],
)
def test_short_classes_cannot_ask_for_unbounded_work(pattern):
    with pytest.raises(LimitExceeded, match=r"character classes.*work_per_step"):
        Grammar.from_regex(pattern)


def test_a_class_that_recurs_counts_once():
    assert Grammar.from_regex(r"[\w-]\w" * 5000).matches("-é" * 5000)
