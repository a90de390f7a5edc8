"""`Grammar.from_regex` and `from_choices`. `re` is the judge."""

import enum
import pickle
import re
import sys
import unicodedata
import warnings
from random import Random

import pytest
import regex as regex_package
from lark.lexer import PatternRE
from random_grammars import seeds
from reference import texts_up_to

from cfgdecode import ArgumentTypeError, Grammar, GrammarError, LimitExceeded, ir
from cfgdecode.frontends.regex import Flavour, lower_pattern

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
    assert members(pattern, flags) == "".join(re.findall(f"(?:{pattern})+", EVERY_CHARACTER, flags))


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


SCRAPS = [*"aab-^$.|*+?(){}[]\\,12 #\n", "(?:", "(?=", "(?<!", "(?P<n>", "(?i)", "(?x)", "(?s:", "(?-i:", "(?#", "[^"]
SCRAPS += [r"\b", r"\d", r"\0", r"\x2d", r"\141", "{1,2}", "{,}", "(a)", "[a-b]", "*?", "A"]


@pytest.mark.parametrize("seed", seeds(10))
def test_any_text_is_read_or_refused_as_re_does(seed):
    chance, texts, loaded = Random(seed), list(texts_up_to(2, "abA-1 {\n")), 0
    for pattern in ("".join(chance.choices(SCRAPS, k=chance.randint(1, 6))) for _ in range(400)):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                compiled = re.compile(pattern)
            except re.error:
                compiled = None
            try:
                grammar = Grammar.from_regex(pattern)
            except GrammarError as error:
                assert not compiled or re.search("not supported|no text matches", str(error)), pattern
                continue
        assert compiled, pattern
        assert [text for text in texts if grammar.matches(text) != bool(compiled.fullmatch(text))] == [], pattern
        item = lower_pattern(pattern).item
        assert item.shortest == PatternRE(pattern).min_width, pattern
        assert min(item.longest, 999) == min(PatternRE(pattern).max_width, 999), pattern
        loaded += 1
    assert loaded > 50


def members(pattern, flags=0, flavour=Flavour.PYTHON):
    regex = lower_pattern(pattern, int(flags), flavour=flavour).regex
    bounds = (ord(regex), ord(regex) + 1) if isinstance(regex, str) else regex[1]
    indexes = [code if code <= 0xD800 else max(0xD800, code - 0x800) for code in bounds]
    return "".join(EVERY_CHARACTER[start:stop] for start, stop in zip(indexes[::2], indexes[1::2], strict=True))


@pytest.mark.parametrize("flags", [0, re.I])
@pytest.mark.parametrize("pattern", [r"\w", r"\S", "i", "I", "[a-z]", r"[^\p{Ll}1]", r"\p{Lu}", "[[:upper:]_]", "ß"])
def test_a_class_holds_the_characters_that_the_regex_package_gives_it(pattern, flags):
    assert members(pattern, flags, Flavour.REGEX) == "".join(regex_package.findall(pattern, EVERY_CHARACTER, flags))


@pytest.mark.parametrize(
    ("name", "inside", "outside"),
    [
        ("Lu", "AÉΩ", "a1北"),
        ("Han", "北京", "aあ"),
        ("Script=Greek", "αΩ", "aж"),
        ("Extended_Pictographic", "🎉©", "a1"),
        ("XID_Start", "aé北", "1_"),
    ],
)
def test_unicode_properties_in_each_kind_of_pattern(name, inside, outside):
    def whole(pattern):
        schema = Grammar.from_json_schema({"type": "string", "pattern": f"^{pattern}$"})
        lark, regex = Grammar.from_lark(f"start: /{pattern}/"), Grammar.from_regex(pattern)
        return [{schema.matches(f'"{x}"'), lark.matches(x), regex.matches(x)} for x in inside + outside]

    assert whole(rf"\p{{{name}}}") == [{True}] * len(inside) + [{False}] * len(outside)
    assert whole(rf"[\P{{{name}}}]") == [{False}] * len(inside) + [{True}] * len(outside)


def test_a_general_category_is_that_of_pythons_own_table():
    digits = {each for each in members(r"\p{Nd}") if unicodedata.category(each) != "Cn"}
    assert digits == set(filter(str.isdecimal, EVERY_CHARACTER))


def test_a_class_in_the_syntax_of_another_engine_is_not_misread():
    with pytest.raises(GrammarError, match=r"no POSIX classes.*write 0-9A-Fa-f in its place, at position 1"):
        Grammar.from_regex("[[:xdigit:]]")
    with pytest.warns(UserWarning, match="&& in a class is plain characters"):
        assert Grammar.from_regex("[a&&b]").matches("&")


def test_backreferences_cannot_multiply_without_bound():
    with pytest.raises(LimitExceeded, match="backreferences"):
        Grammar.from_regex("".join(rf"([a-z])\{number}" for number in range(1, 9)))


def test_a_compiled_pattern_brings_its_flags():
    grammar = Grammar.from_regex(re.compile("a . b", re.I | re.S | re.X))
    assert grammar.matches("A\nB")
    assert not grammar.matches("a . b")


def test_anchors_that_fullmatch_implies_are_dropped_and_literals_are_joined():
    assert lower_pattern(r"^(?:abc$|\Ade\Z)$", whole_text=True).regex == ir.alt("abc", "de")


@pytest.mark.parametrize(
    ("pattern", "problem", "position"),
    [
        (r"[\1](.)\\1\1", "a backreference is not supported unless its group has at most 64", 10),
        (r"(?P<x>a+)(?P=x)", "a backreference is not supported", 9),
        ("(?x)(a)? # \\1\n\\1", "a backreference is not supported where its group is inside", 14),
        (r"(?i)(a)\1", "a backreference is not supported to letters", 7),
        (r"(a)?(?(1)b|c)", "a conditional group is not supported", 4),
        pytest.param(r"a(?>b)", "an atomic group is not supported", 1, marks=NEWER_SYNTAX),
        pytest.param(r"\++a{2}+", "a possessive quantifier is not supported", 7, marks=NEWER_SYNTAX),
        (r"a(?<=a)(?<!b+)", "a lookbehind must have one width", 7),
        ("ab(c", "unterminated subpattern", 2),
        (r"a\q", "bad escape", 1),
        (r"a[b\p{Nil}]", "no Unicode property 'Nil'", 3),
        ("a{99999999999}", "too large", 1),
    ],
)
def test_a_refusal_gives_its_position(pattern, problem, position):
    with pytest.raises(GrammarError, match=f"{problem}.*, at position {position} of the pattern"):
        Grammar.from_regex(pattern)


def test_a_refusal_draws_a_caret():
    with pytest.raises(GrammarError) as caught:
        Grammar.from_regex("(.)" + "x" * 500 + r"\1" + "y" * 500)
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
