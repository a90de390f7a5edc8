"""Where the ECMAScript flavours read a pattern differently from the other flavours of the same parser."""

import pytest

from cfgdecode import GrammarError, LimitExceeded, get_limits
from cfgdecode.frontends.json_schema.read.patterns import Engine, search_language
from cfgdecode.frontends.languages import matches


@pytest.mark.parametrize(
    ("engine", "pattern", "accepted", "rejected"),
    [
        ("ecma", r"^[^][]?]$", "\n]", "a"),
        ("ecma", r"^[\d-a]$", "-", "A"),
        ("ecma", r"^[a&&b]$", "&", "c"),
        ("ecma", r"^\cJ\0\u{1F600}\ud83d\ude00$", "\n\0😀😀", "cJ"),
        ("ecma", r"^\s\w\d$", "\ufeffa1", " é1"),
        ("ecma", r"^a$", "a", "a\n"),
        ("ecma", r"^.$", "é", "\r"),
        ("ecma", r"^*\b+a", " a", "ba"),
        ("ecma", r"^(?:a(?i)b|c)d$", "Cd", "cD"),
        ("ecma", r"(?i)^\W$", "-", "k"),
        ("ecma", r"(?i)^k\b", "K", "\u212a"),
        ("ecma", r"(?<$>a)(?<$>b)(?<=^.+)", "ab", "ba"),
        ("rust", r"\A[]a]\w\z", "]é", "]-"),
        ("rust", r"^[^\d]$", "a", "٣"),
        ("rust", r"^(?!\d).$", "a", "٣"),
        ("rust", r"^(?![^\d]).$", "3", "٣"),
        ("python", r"^(?!a$)", "ab", "a\n"),
    ],
)
def test_the_meaning_of_a_pattern(engine: Engine, pattern: str, accepted: str, rejected: str) -> None:
    language = search_language(pattern, engine)
    assert language.holds(accepted)
    assert not language.holds(rejected)


def test_a_string_surely_fails_a_pattern_only_if_it_fails_under_both_meanings_of_a_dot() -> None:
    outer = search_language("^.$").outer
    assert matches(outer, "\r")
    assert not matches(outer, "\n")


@pytest.mark.parametrize("pattern", ["[]", "a\ud800", r"[\ud800-\udfff]", "[^\0-\U0010ffff]", "a^", r"a\bb", "(?!)"])
def test_a_pattern_without_a_match_is_not_taken_to_have_one(pattern: str) -> None:
    assert not search_language(pattern).is_inhabited


@pytest.mark.parametrize(
    ("engine", "pattern", "problem", "position"),
    [
        ("ecma", r"a\A", r"the escape \\A is not supported", 1),
        ("ecma", r"[b\a]", r"the escape \\a is not supported", 2),
        ("ecma", r"(a)\1", "a backreference cannot be enforced", 3),
        ("ecma", r"a\p{L", "needs the name of a Unicode property", 1),
        ("ecma", "a{,2}", "engines disagree on these braces", 1),
        ("ecma", r"\b{start}", "engines disagree on these braces", 2),
        ("ecma", "a(?m)", "this kind of group is not supported", 1),
        ("ecma", "a(?#b)", "this kind of group is not supported", 1),
        ("rust", "[a&&b]", "set operations are not supported", 2),
        ("python", "[[:alpha:]]", "nested classes", 1),
    ],
)
def test_a_refusal_gives_its_position(engine: Engine, pattern: str, problem: str, position: int) -> None:
    with pytest.raises(GrammarError, match=f"{problem}.*, at position {position} of the pattern '"):
        search_language(pattern, engine)


def test_only_groups_count_towards_the_limit_on_nesting() -> None:
    depth = get_limits().nesting
    assert search_language("^" + "(?:a|b" * depth + ")?" * depth + "$").holds("bba")
    with pytest.raises(LimitExceeded, match=f"limit nesting.*at position {3 * depth} "):
        search_language("(?:" * (depth + 1) + ")" * (depth + 1))
