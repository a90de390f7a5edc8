"""LALR grammars as parts of a composition. Lark judges each part, and a plain search tries every way to cut a text."""

import pickle
import re
from contextlib import suppress
from functools import cache, partial
from random import Random
from typing import Annotated

import lark
import pytest
from comparisons import compare, wander
from grammar_data import grammar_from_data, grammar_to_data
from lark.indenter import PythonIndenter
from lark_judges import SmallIndenter, lalr_judge
from random_grammars import random_alphabet, random_indented, random_lalr, random_lark, random_tokens, seeds
from reference import LarkReference, Repeat, ShortSentences, Whole, derives, texts_up_to
from versions import skip_before
from walks import walk_within_budgets

from cfgdecode import DeadEnd, Grammar, GrammarError, Matcher, Reasoning, Vocabulary, VocabularyError
from cfgdecode.frontends.provenance.recipes import BadData
from cfgdecode.grammar import has_lalr, text_program, viable_length
from cfgdecode.ir import LalrProgram

pytestmark = pytest.mark.masks

PYTHON = Grammar.builtin("python")
FENCE = "```python\n" + PYTHON + "```"
ANY_TEXT = Grammar.from_regex("(?s).*")

# None has a dead end, so their masks must be exact. Most have a terminal that would run on into the next part.
WITHOUT_DEAD_ENDS = [
    "start: /a+/",
    "start: /[ab]+/?",
    'start: "a" start "b" | "ab"',
    'start: ("ab" | NAME " ")*\nNAME: /[ab]+/',
    'start: "a"+\n%ignore " "\n%ignore /b[^ ]*/',
    'start: A "b"? | "b"\nA: /a(?!b )/',
    'start: A "b" " "?\nA: /a(?=b)/',
    "start: /a(?=b )/ /b / | /ab/",
    r"start: /(?<!b)a+\b/",
    'start: /a(ba)*/ "b"?',
]


def composed(chance, leaf, depth=2):
    """A grammar and the same as a plain body. `leaf` gives such a pair too."""
    roll = chance.random()
    if depth == 0 or (depth == 1 and roll < 0.5):
        return leaf()
    if roll > 0.8:
        (grammar, body), (least, most) = composed(chance, leaf, depth - 1), chance.choice([(0, 1), (0, None), (2, 3)])
        return grammar.repeat(at_least=least, at_most=most), Repeat(body, least, most)
    grammars, bodies = zip(*[composed(chance, leaf, depth - 1) for _ in range(chance.randint(2, 3))], strict=True)
    return (Grammar.choice(*grammars), list(bodies)) if roll > 0.65 else (Grammar.sequence(*grammars), bodies)


def other_part(chance, alphabet):
    roll, text = chance.random(), "".join(chance.choices(alphabet, k=chance.randint(1, 2)))
    if roll < 0.5:
        return Grammar.literal(text), text
    if roll < 0.7:
        return Grammar.text_until(text), Whole(lambda each: each.find(text) == len(each) - len(text) >= 0, None)
    source = random_lark(chance, alphabet)
    if roll < 0.85:
        with suppress(GrammarError, lark.GrammarError):
            return Grammar.from_lark(source), Whole(cache(LarkReference(lark.Lark(source)).accepts), None)
    pattern = chance.choice(["a*", "[ab]+", "(?s).*", "b?a?"])
    return Grammar.from_regex(pattern), Whole(lambda each: bool(re.fullmatch(pattern, each)), None)


@cache
def lalr_part(source):
    return Grammar.from_lark(source, parser="lalr"), Whole(cache(lalr_judge(source, {})), None)


@pytest.mark.parametrize("seed", seeds(60))
def test_whole_masks_of_random_compositions(seed):
    chance = Random(seed)

    def leaf():
        return lalr_part(chance.choice(WITHOUT_DEAD_ENDS)) if chance.random() < 0.55 else other_part(chance, "ab ")

    grammar, body = composed(chance, leaf)
    compare(chance, "ab ", lambda: grammar, partial(derives, {"start": body}, "start"))


@pytest.mark.parametrize("source", WITHOUT_DEAD_ENDS)
@pytest.mark.parametrize("after", ["a", "b", " ", "a b"])
def test_a_terminal_ends_with_its_part_and_sees_nothing_beyond(source, after):
    part, body = lalr_part(source)
    known = ShortSentences(partial(derives, {"x": ("b", body, after)}, "x"), "ab ", 5)
    tokens = [*[text.encode() for text in texts_up_to(5, "ab ") if text], None, None]
    start = partial(Matcher, "b" + part + after, Vocabulary(tokens, eos_token_ids=len(tokens) - 1))
    wander(Random(source), start, tokens, known)
    walk_within_budgets(Random(source), start, tokens, known)


@pytest.mark.parametrize("kind", ["plain", "lookarounds", "indented", "compact"])
@pytest.mark.parametrize("seed", seeds(12))
def test_a_random_part_is_just_as_exact_as_it_is_alone(seed, kind):
    """It may have dead ends. So the part's own matcher says which of its texts go on, and Lark which are whole."""
    if kind == "indented":
        skip_before("lark", "1.3", 'Lark takes the text " \\n" for the string " "')
    chance = Random(seed)
    alphabet = "a \nbc" if kind == "indented" else random_alphabet(chance)
    options = {"postlex": SmallIndenter()} if kind == "indented" else {}
    part = None
    while part is None:
        source = random_indented(chance) if options else random_lalr(chance, alphabet, kind == "lookarounds")
        with suppress(GrammarError):
            part = Grammar.from_lark(
                source, parser="lalr", whitespace="compact" if kind == "compact" else "flexible", **options
            )
    before, after = ("".join(chance.choices(alphabet, k=chance.randint(least, 2))) for least in (0, 1))
    print(source, repr(before), repr(after))
    is_whole = cache(part.matches if kind == "compact" else lalr_judge(source, options))
    known = ShortSentences(partial(derives, {"x": (before, Whole(is_whole, None), after)}, "x"), alphabet, 0)
    # Each byte is a token, since the part alone is asked with every byte.
    tokens = [*[bytes([byte]) for byte in range(256)], *random_tokens(chance, alphabet)]
    tried = [token for token, data in enumerate(tokens) if data and set(data) <= set(alphabet.encode())]

    def goes_on(text):
        if not text.startswith(before.encode()):
            return before.encode().startswith(text)
        text = text.removeprefix(before.encode())
        cuts = [cut for cut in range(len(text)) if after.encode().startswith(text[cut:])]
        whole = [text[:cut].decode() for cut in cuts if text[:cut].decode(errors="ignore").encode() == text[:cut]]
        return viable_length(part, text) == len(text) or any(map(is_whole, whole))

    grammar, vocabulary = before + part + after, Vocabulary(tokens, eos_token_ids=len(tokens) - 1)
    assert [x for x in texts_up_to(4, alphabet) if grammar.matches(before + x) != known.accepts(before + x)] == []
    for _ in range(8):
        matcher, text, allowed = Matcher(grammar, vocabulary), b"", []
        for _ in range(5):
            with suppress(DeadEnd):
                allowed = matcher.allowed_tokens()
            expected = [token for token in tried if goes_on(text + tokens[token])]
            assert [token for token in allowed if token in tried] == expected, text
            assert matcher.can_end == known.is_sentence(text), text
            if not expected:
                break
            matcher.accept_token(token := chance.choice(expected))
            text, allowed = text + tokens[token], []
    with suppress(VocabularyError):  # The search for a first sentence is bounded.
        walk_within_budgets(chance, partial(Matcher, grammar, vocabulary), tokens, known)


# Python in a fence

WORDS = ["```", "```python", "python", "\n```", "```\n", "`\n", "``", ")\n```", " = ", "\n    ", "if ", ":\n", '"""']
TOKENS = [*[bytes([byte]) for byte in range(256)], *[word.encode() for word in WORDS], None]
END = len(TOKENS) - 1


@pytest.fixture(scope="module")
def vocabulary():
    def encode(text):
        pieces = re.findall("|".join([*map(re.escape, sorted(WORDS, key=len, reverse=True)), "(?s:.)"]), text)
        return [x for piece in pieces for x in ([TOKENS.index(piece.encode())] if piece in WORDS else piece.encode())]

    return Vocabulary(TOKENS, eos_token_ids=END, encode=encode)


@pytest.mark.parametrize(
    "code",
    [
        "",
        "x = 1\n",
        "if a:\n  f(b)",
        "x = 1  # ``",
        "# So.\nimport os\n\n\ndef f(a):\n    '''Doc.\n\n    More.\n    '''\n    #\n    return f'{a!r:>3}'  # é\n\n",
        'def f():\n    """Use it so:\n\n```\nf()\n```\n    """\n',
        "x = '```'  # ```\n",
        "if a:\r\n\tb = [\r\n1]\r\n",
    ],
)
def test_python_in_a_fence_has_the_masks_of_python_and_then_of_the_fence(vocabulary, code):
    def goes_on(text):
        cuts = [cut for cut in range(len(text)) if b"```".startswith(text[cut:])]
        ends = any(PYTHON.matches(text[:cut].decode(errors="surrogateescape")) for cut in cuts)
        return ends or viable_length(PYTHON, text) == len(text)

    matcher, text = Matcher(FENCE, vocabulary), (code + "```").encode()
    matcher.accept_tokens(list(b"```python\n"))
    tried = [*b"`\n a#'()", *range(256, END)]
    for done, byte in enumerate(text):
        allowed = matcher.allowed_tokens()
        assert [x for x in tried if x in allowed] == [x for x in tried if goes_on(text[:done] + TOKENS[x])], text[:done]
        matcher.accept_token(byte)
    assert matcher.can_end


@pytest.mark.parametrize(
    "text", ["x = (\n```", "if a:\n```", "if a:\nb\n```", "x = 1\n``", "x = 1\n````", "x =```", "'''\n```"]
)
def test_the_fence_closes_only_after_a_whole_module(text):
    assert not FENCE.matches("```python\n" + text)


def test_a_fence_in_a_comment_leaves_both_readings_alive():
    reply = Grammar.text_until("```python\n") + PYTHON.named("code") + "```" + ANY_TEXT.named("rest")
    assert reply.captures("So:\n```python\nx = 1\n#```\nnot ) Python")["rest"] == ["\nnot ) Python"]
    found = reply.captures("So:\n```python\nx = 1\n#```\ny = 2\n```\nDone.")
    assert (found["code"], found["rest"]) == (["x = 1\n#```\ny = 2\n"], ["\nDone."])
    assert found["assign"] == ["x = 1", "y = 2"]


def test_several_fences_and_several_lalr_grammars():
    words = Grammar.from_lark('start: WORD+\nWORD: /[a-z]+/\n%ignore " "', parser="lalr")
    blocks = (FENCE.named("block") | "<" + words + ">").repeat(at_least=1, at_most=3)
    block = "```python\nif a:\n  b\n```"
    for grammar in blocks, pickle.loads(pickle.dumps(blocks)):
        assert grammar.captures(f"{block}<a bc>{block}")["block"] == [block] * 2
        assert grammar.captures(f"{block}<a bc>")["WORD"] == ["a", "bc"]
        assert not any(map(grammar.matches, ["", block * 4, block + "<>"]))


def test_reasoning_before_python():
    grammar = Reasoning(PYTHON)
    assert grammar.matches("<think>x = (</think>\n\nx = 1\n")
    assert not grammar.matches("<think>x = 1\n</think>x = (\n")
    assert pickle.loads(pickle.dumps(grammar)).parse("<think>So.</think>x = 1\n") == ("x = 1\n", "So.")


def test_special_tokens_and_json_around_python():
    vocabulary = Vocabulary([*TOKENS[:256], b'1\n{"', None, None], eos_token_ids=258)
    keys = Grammar.from_json_schema({"type": "object"}, extra_properties=True)
    grammar = Grammar.token(257) + PYTHON + (Grammar.token(257) | "?" + keys)
    matcher = Matcher(grammar, vocabulary)
    assert matcher.allowed_tokens() == [257]
    matcher.accept_tokens([257, *b"x = ("])
    assert 257 not in matcher.allowed_tokens()
    matcher.accept_tokens(list(b")\n"))
    assert matcher.count_acceptable([257, 258]) == 2
    matcher.accept_tokens(list(b'?{"a":1,"a'))
    assert ord('"') not in matcher.allowed_tokens()


@pytest.mark.parametrize("canonical", [False, True])
@pytest.mark.parametrize("seed", seeds(4))
def test_a_budget_closes_the_code_and_the_fence(vocabulary, seed, canonical):
    chance = Random(seed)
    for budget in 5, 12, 30:
        matcher, path = Matcher(FENCE, vocabulary, max_tokens=budget, canonical=canonical), []
        while not matcher.is_finished:
            allowed = matcher.allowed_tokens()
            assert allowed == [token for token in range(len(TOKENS)) if matcher.count_acceptable([token])]
            likely = [token for token in allowed if token > 255 or token in b"a([:"]
            path.append(chance.choice(chance.choice([likely or allowed] * 3 + [allowed])))
            matcher.accept_token(path[-1])
        text = b"".join(TOKENS[token] for token in path[:-1]).decode()
        assert len(path) <= budget
        assert text == f"```python\n{text[10:-3]}```"
        assert PYTHON.matches(text[10:-3])


def test_forced_text_and_skipped_whitespace(vocabulary):
    pair = Grammar.from_lark('start: "if " NAME ":\\n"\nNAME: /[a-z]/', parser="lalr")
    matcher = Matcher("```python\n" + pair + "```", vocabulary, canonical=True)
    assert matcher.forced_bytes() == b"```python\nif "
    assert [TOKENS[token] for token in matcher.forced_tokens()] == [b"```python", b"\n", b"if "]
    matcher.accept_tokens([*matcher.forced_tokens(), ord("a")])
    assert matcher.forced_bytes() == b":\n```"
    counts = []
    for grammar, text in (PYTHON, b"x ="), (FENCE, b"```python\nx ="):
        matcher = Matcher(grammar, vocabulary, canonical=True)
        matcher.accept_tokens(forced := matcher.forced_tokens())
        matcher.accept_tokens(list(text.removeprefix(b"".join(TOKENS[token] for token in forced))))
        counts.append(matcher.count_acceptable(list(b" " * 12)))
    assert counts[0] == counts[1] < 12


def test_a_grammar_with_only_labels_keeps_its_own_parser():
    labelled = Grammar.sequence(PYTHON.named("a").named("b"))
    assert isinstance(text_program(labelled), LalrProgram)
    assert labelled.captures("x\n")["b"] == ["x\n"]


def test_a_check_on_an_lalr_part_sees_its_text():
    def is_short(code):
        if len(code) > 6:
            raise ValueError("too long")

    checked = PYTHON.checked(is_short)
    assert isinstance(text_program(Grammar.sequence(checked)), LalrProgram)
    fence = "```python\n" + checked + "```"
    assert [fence.matches(f"```python\n{code}\n```") for code in ("x = 1", "x = 12", "x =")] == [True, False, False]
    assert has_lalr(fence)
    assert not has_lalr("a" + ANY_TEXT)


def test_as_data_a_bundled_part_is_read_back_and_any_other_is_refused():
    again = grammar_from_data(grammar_to_data(FENCE))
    assert [again.matches(f"```python\n{code}\n```") for code in ("x", "x =")] == [True, False]
    with pytest.raises(BadData, match='parser="lalr" is not read here'):
        grammar_from_data(grammar_to_data("a" + lalr_part("start: /a+/")[0]))


def in_a_string(part):
    return Grammar.from_type(list[Annotated[str, part]])


def declared(part):
    return Grammar.from_lark('start: "<" CODE ">"\n%declare CODE', declared={"CODE": part})


@pytest.mark.parametrize("around", [lambda part: part, lambda part: ("a" + part.named("x")).optional()])
@pytest.mark.parametrize(
    ("use", "place"), [(in_a_string, "stand in a JSON string"), (declared, r"be bound to declared\['CODE'\]")]
)
def test_a_refusal_advises_only_what_the_caller_can_do(use, place, around):
    with pytest.raises(GrammarError, match=f"the bundled grammar 'python' cannot {place}") as caught:
        use(around(PYTHON))
    assert "=" not in str(caught.value)
    with pytest.raises(GrammarError, match=f'parser="lalr" cannot {place}; use parser="earley"'):
        use(around(lalr_part("start: /a+/")[0]))
    lines = Grammar.from_lark('start: "a" _NEWLINE\n_NEWLINE: /\\n */', parser="lalr", postlex=PythonIndenter())
    with pytest.raises(GrammarError, match=f'parser="lalr" cannot {place}(?!; use)'):
        use(around(lines))
