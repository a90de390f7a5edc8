"""How a language is written, and a budget that is far away, hardly change what a step costs.

Nothing is timed. The core counts its work, so a low `work_per_step` catches a step that has become costly.
"""

import json
from random import Random

import lark
import pytest
from reference import Chars, Repeat, StackReference, Use, lark_accepts, texts_up_to
from walks import longest_first

from cfgdecode import BudgetTooSmall, Grammar, LimitExceeded, Matcher, Vocabulary, get_limits, set_limits

pytestmark = pytest.mark.masks

PROSE = "the ferry left at dawn and nobody on the deck said a word "
WORDS = [word.encode() for word in dict.fromkeys(PROSE.split())]
TOKENS = [*(bytes([byte]) for byte in range(256)), *WORDS, *(b" " + word for word in WORDS), b"positive", None]
END = len(TOKENS) - 1
MODEST_WORK = 100_000


@pytest.fixture
def vocabulary():
    before = get_limits()
    yield Vocabulary(TOKENS, eos_token_ids=END, cache_bytes=2**26)
    set_limits(**before._asdict())


def replay(matcher, text):
    for token in longest_first(TOKENS, text):
        assert token in matcher.allowed_tokens()
        matcher.accept_token(token)


def words_in_rules():
    word = Grammar.from_gbnf('root ::= [a-z ]+ | "(" root ")"')
    return Grammar.sequence(word.repeat(at_least=1, at_most=5000), Grammar.literal("."))


CUT_ANYWHERE = {
    "text in a list": lambda: Grammar.from_gbnf('root ::= inline "."\ninline ::= ([a-z ]+ | "[" inline "]")+'),
    "nested loops": lambda: Grammar.from_gbnf('root ::= part+ "."\npart ::= [a-z ] ([a-z ] | "(" part+ ")")*'),
    "a right-recursive list": lambda: Grammar.from_gbnf('root ::= bit root | "."\nbit ::= [a-z ]+ | "(" root ")"'),
    "short items": lambda: Grammar.from_gbnf('root ::= bit{1,90} "."\nbit ::= [a-z ]{1,9000} | "(" root ")"'),
    "a counted list": lambda: Grammar.from_lark('start: W~3..4000 "."\nW: /[a-z ]+/', lexer="dynamic_complete"),
    "a composition": words_in_rules,
    "counted lines": lambda: Grammar.from_regex(r"([a-z ]{1,70}\n?){2,60}\."),
}


@pytest.mark.parametrize("budget", [None, 1500])
@pytest.mark.parametrize("name", CUT_ANYWHERE)
def test_a_text_that_can_be_cut_anywhere_stays_cheap(vocabulary, name, budget):
    matcher = Matcher(CUT_ANYWHERE[name](), vocabulary, max_tokens=budget)
    replay(matcher, PROSE)
    set_limits(work_per_step=MODEST_WORK)
    replay(matcher, PROSE * 40 + ".")
    assert matcher.can_end
    assert vocabulary.cache_info().state_bytes < 2**23


@pytest.mark.parametrize("name", list(CUT_ANYWHERE)[:3])
def test_an_ambiguous_list_comes_back_to_its_states(vocabulary, name):
    matcher = Matcher(CUT_ANYWHERE[name](), vocabulary)
    replay(matcher, PROSE * 2)
    misses = vocabulary.cache_info().misses
    replay(matcher, PROSE * 2)
    assert vocabulary.cache_info().misses == misses


def test_a_lazy_string_needs_no_rewritten_grammar(vocabulary):
    set_limits(work_per_step=20 * MODEST_WORK)
    source = r"""
        start: value ("," value)*
        value: NAME | TEXT | BLOCK | NAME "(" start ")" | value "||" value | value "and" value
        NAME: /[a-z]+/
        TEXT: /'(\\.|.)*?'/s
        BLOCK: /"(\\.|.)*?"/s
        %ignore " "
    """
    matcher = Matcher(Grammar.from_lark(source), vocabulary, max_tokens=60)
    replay(matcher, r"""said('it\'s', "a \" word") and 'dawn\'""")
    assert matcher.can_end  # The last quote can close the string, since no later one does.


@pytest.mark.parametrize("most", [12, 80, 1000])
def test_a_terminal_of_limited_length_need_not_be_filled_up(vocabulary, most):
    grammar = Grammar.from_lark(f'start: TEXT "\\n"\nTEXT: /.{{1,{most}}}/')
    replay(Matcher(grammar, vocabulary, max_tokens=3), "the\n")


@pytest.mark.parametrize("pattern", [".{1,40}", r"'(\\.|.){0,40}?'"])
@pytest.mark.parametrize("favourite", ["a", "\\", "'"])
def test_a_terminal_that_only_its_count_ends_is_ended_in_time(pattern, favourite):
    source, tokens = f'start: TEXT "."\nTEXT: /{pattern}/', [*TOKENS[:256], b"aaaa", None]
    matcher, written = Matcher(Grammar.from_lark(source), Vocabulary(tokens, eos_token_ids=257), max_tokens=20), b""
    while not matcher.can_end:
        allowed = matcher.allowed_tokens()
        token = ord(favourite) if ord(favourite) in allowed else allowed[0]
        matcher.accept_token(token)
        written += tokens[token]
    assert lark_accepts(lark.Lark(source), written.decode())


@pytest.mark.parametrize("budget", [500, 50_000])
def test_a_conflict_that_hides_a_dead_end_is_priced_under_any_budget(vocabulary, budget):
    grammar = Grammar.from_lark('start: "x" | "(" run "b" ")"\nrun: "b" run | "b"', parser="lalr")
    assert Matcher(grammar, vocabulary, max_tokens=budget).allowed_tokens() == [ord("x")]


def test_many_choices_take_states_only_where_a_text_goes(vocabulary):
    choices = list(texts_up_to(5, "abcdefgh"))[1::2]
    matcher = Matcher(Grammar.from_choices(choices), vocabulary, max_tokens=20)
    assert vocabulary.cache_info().state_bytes < 100 * len(choices)
    for length, letter in enumerate("hgfec"):
        begun = "hgfec"[:length]
        expected = {each[length] for each in choices if each.startswith(begun) and len(each) > length}
        assert {TOKENS[token].decode() for token in matcher.allowed_tokens() if token < 256} == expected
        assert matcher.can_end == (begun in choices)
        matcher.accept_token(ord(letter))


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda: Grammar.from_json_schema({"type": "array", "items": {"minLength": 30}}), f'["{PROSE}", [1, {{}}]]'),
        (lambda: Grammar.builtin("json"), f'{{"a": [["{PROSE}"]]}}'),
        (lambda: Grammar.builtin("python"), "def said(word):\n    return [the(word) for at in 'dawn']\n"),
    ],
    ids=["schema", "earley", "lalr"],
)
def test_a_far_budget_uses_the_masks_that_no_budget_does(vocabulary, make, text):
    grammar = make()
    replay(Matcher(grammar, vocabulary), text)
    misses = vocabulary.cache_info().misses
    replay(Matcher(grammar, vocabulary, max_tokens=4096), text)
    assert vocabulary.cache_info().misses == misses


def test_an_ending_is_priced_as_a_whole(vocabulary):
    grammar = Grammar.from_lark('start: WORD~50\nWORD: /[a-z]+/\n%ignore " "')
    replay(Matcher(grammar, vocabulary, max_tokens=55), " ".join(Random(0).choices(PROSE.split(), k=50)))


def test_the_choice_of_fewest_tokens_sets_the_smallest_budget(vocabulary):
    for grammar in Grammar.from_choices(["N/A", "positive"]), Grammar.from_regex("positive|negative|N/A"):
        assert Matcher(grammar, vocabulary, max_tokens=2).allowed_tokens() == [TOKENS.index(b"positive")]
        with pytest.raises(BudgetTooSmall, match="2 would do"):
            Matcher(grammar, vocabulary, max_tokens=1)


@pytest.mark.parametrize("budget", [None, 200])
def test_a_token_that_leaves_a_terminal_at_a_hundred_offsets_gets_the_right_masks(budget):
    """That many exits climb together, and not one by one."""
    tokens = [b"x", b"(", b")", b" ", *[b" " * count + end for count in (99, 100) for end in (b"", b"x", b"))")], None]
    source = 'root ::= " "* pair* "x" | "(" root ")"\npair ::= " " " " | "(" root ")"'
    nested = "(", Use("root"), ")"
    rules = {"root": [(Repeat(Chars(" ")), Repeat(Use("pair")), "x"), nested], "pair": ["  ", nested]}
    reference, end = StackReference(rules, "root", set(b"x() ")), len(tokens) - 1
    random, vocabulary = Random(0), Vocabulary(tokens, eos_token_ids=end)
    for _ in range(10):
        matcher, state = Matcher(Grammar.from_gbnf(source), vocabulary, max_tokens=budget), reference.start
        for _ in range(8):
            allowed = reference.mask(state, tokens, end)
            assert set(matcher.allowed_tokens()) == allowed
            if allowed == {end}:
                break
            matcher.accept_token(token := random.choice(sorted(allowed - {end})))
            state = reference.after(state, tokens[token])


def test_a_long_literal_is_not_priced_anew_at_each_step(vocabulary):
    text = f"é {PROSE}" * 60
    with pytest.raises(BudgetTooSmall) as refusal:
        Matcher(Grammar.literal(text), vocabulary, max_tokens=1)
    assert refusal.value.needed == len(longest_first(TOKENS, text)) + 1
    matcher = Matcher(Grammar.literal(text), vocabulary, max_tokens=refusal.value.needed + 50)
    matcher.allowed_tokens()
    set_limits(work_per_step=len(text))
    for token in longest_first(TOKENS, text)[:200]:
        assert token in matcher.allowed_tokens()
        matcher.accept_token(token)


def test_a_quote_under_a_pattern_takes_work_in_step_with_its_text(vocabulary):
    words = Random(0).choices(PROSE.split(), k=600)
    quote = json.dumps({"substring_words": " ".join([*words, "at 14", *words[::-1]])})
    set_limits(work_per_step=5_000_000)
    grammar = Grammar.from_lark(f"start: T\nT: Q & /.*[0-9].*/\nQ: %regex {quote}")
    replay(Matcher(grammar, vocabulary), f"{words[-1]} at 14 {words[-1]}")
    assert not grammar.matches(" ".join(words[:3]))


@pytest.mark.parametrize("ignored", ['" " | /#[^\\n]*/', "/ +|#[^\\n]*\\n/", '" " | " #" | "#"'])
def test_an_ignored_choice_means_what_it_does_in_lark(ignored):
    source = f'start: NAME NAME "a"?\nNAME: /a+/\n%ignore {ignored}'
    grammar, parser = Grammar.from_lark(source), lark.Lark(source)
    for text in texts_up_to(5, "a #\n"):
        assert grammar.matches(text) == lark_accepts(parser, text), text


def test_an_ignored_choice_costs_what_two_lines_do(vocabulary):
    calls = " | ".join(f'"{word}"i "(" term term ")"' for word in dict.fromkeys(PROSE.split()))
    source = f"start: term+\nterm: /[a-z]*:[a-z]*/ | /[0-9]+/ | /@[a-z]+/ | {calls}\n%ignore /[ \\n]+/ | /#[^\\n]*/"
    set_limits(work_per_step=MODEST_WORK // 10)
    replay(Matcher(Grammar.from_lark(source), vocabulary), "ferry(a:b 7) # at dawn\n@deck")


@pytest.mark.parametrize("value", [20.0, 2.0, 0.1, 1234567.25, 1e13])
@pytest.mark.parametrize("is_bounded", [False, True])
def test_a_repeated_number_that_is_padded_with_zeros_takes_little_search(vocabulary, value, is_bounded):
    items = {"type": "number", "minimum": 0} | ({"maximum": 2 * value} if is_bounded else {})
    grammar, text = Grammar.from_json_schema({"type": "array", "uniqueItems": True, "items": items}), f"{value:.2f}"
    matcher = Matcher(grammar, vocabulary)
    matcher.accept_tokens([*f"[{text}, {text}".encode()])
    set_limits(work_per_step=2 * MODEST_WORK)
    while ord("0") in (allowed := matcher.allowed_tokens()):
        assert ord("]") not in allowed
        matcher.accept_token(ord("0"))
        text += "0"
    while not matcher.can_end:  # It was no dead end.
        allowed = matcher.allowed_tokens()
        matcher.accept_token(byte := ord("]") if ord("]") in allowed else allowed[-1])
        text += chr(byte)
    assert float(text.rstrip("]")) != value


def test_a_quote_that_must_reach_a_far_digit_is_priced_in_linear_work(vocabulary):
    chance = Random(0)
    text = b" ".join(chance.choices(WORDS, k=3000)).decode() + " 14 March"
    source = f"start: T\nT: Q & /.*[0-9].*/\nQ: %regex {json.dumps({'substring_words': text})}"
    grammar = Grammar.from_lark(source, dialect="llguidance")
    set_limits(work_per_step=200 * MODEST_WORK)
    matcher = Matcher(grammar, vocabulary, max_tokens=20)
    replay(matcher, text[text.rindex(" ", 0, -20) + 1 :])
    assert matcher.can_end


@pytest.mark.parametrize(("words", "length"), [(300, 2000), (3000, 20_000)])
def test_far_limits_on_words_and_length_share_their_masks(vocabulary, words, length):
    schema = {"type": "string", "maxLength": length, "pattern": rf"^(\b\w+\b\W*){{3,{words}}}$"}
    matcher = Matcher(Grammar.from_json_schema(schema), vocabulary)
    replay(matcher, '"' + PROSE)
    before = vocabulary.cache_info().bytes
    replay(matcher, PROSE * 3)
    assert vocabulary.cache_info().bytes < before + 2**14


def test_a_zero_does_not_slow_the_numbers_after_it(vocabulary):
    matcher = Matcher(Grammar.from_json_schema({"uniqueItems": True, "items": {"type": "number"}}), vocabulary)
    replay(matcher, "[0, 1, 2, ")
    set_limits(work_per_step=6000)
    replay(matcher, "3, 10, 20, 21]")
    assert matcher.can_end


@pytest.mark.parametrize("escape", [r"\\.", r"\\x[0-9a-f]{2}|\\."])
def test_strings_with_one_quote_or_three_need_no_rewritten_grammar(vocabulary, escape):
    set_limits(work_per_step=20 * MODEST_WORK)
    source = rf"""
        start: value (("+" | "in") value)*
        value: NAME | TEXT | value "." NAME | value "(" [start ("," start)*] ")" | "[" [start ("," start)*] "]"
        NAME: /[a-z]+/
        TEXT: /\'\'\'({escape}|\n|.)*?\'\'\'/ | /'({escape}|.)*?'/
        %ignore /[ \n]+/
        %ignore /#.*/
    """
    text = "said('''the\nferry''', '') + 'dawn' in [a] # word"
    matcher = Matcher(Grammar.from_lark(source), vocabulary, max_tokens=60)
    replay(matcher, text)
    assert matcher.can_end == lark_accepts(lark.Lark(source), text) is True


def test_a_step_that_has_passed_the_limit_on_work_is_refused_again_at_once(vocabulary):
    grammar = Grammar.from_regex(r"the (?=.*a.{5}b)(?=.*e.{4}t).{0,20}")
    matchers = [Matcher(grammar, vocabulary) for _ in range(2)]
    for matcher in matchers:
        matcher.accept_tokens(longest_first(TOKENS, "the "))
    before = get_limits().work_per_step
    set_limits(work_per_step=2000)
    sizes = []
    for matcher in matchers * 20:
        with pytest.raises(LimitExceeded, match="work_per_step"):
            matcher.allowed_tokens()
        sizes.append(vocabulary.cache_info().state_bytes)
    assert len(set(sizes)) == 1  # A try that did any work would add states, and one of them would get through.
    set_limits(work_per_step=before)
    assert ord("a") in matchers[0].allowed_tokens()
