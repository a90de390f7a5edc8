"""llguidance's additions to Lark, and its dialect. It is the judge, beside the plain reference."""

import json
import pickle
import re
from functools import partial
from random import Random

import pytest
from comparisons import compare
from peers import BYTES, END, SPECIAL, llguidance_judge
from random_grammars import quoted, random_pattern, random_rules, seeds, spelled_options
from reference import Use, Whole, derives, texts_up_to

from cfgdecode import Grammar, GrammarError, LimitExceeded, Matcher, Vocabulary, VocabularyError
from cfgdecode.frontends.lark.words import Words
from cfgdecode.frontends.source_text.sources import Source
from cfgdecode.grammar import lark_grammar

pytestmark = [pytest.mark.masks, pytest.mark.filterwarnings("ignore:as in llguidance")]

HEADER = "%llguidance {}\n"
VOCABULARY = Vocabulary([*BYTES, *[None] * len(SPECIAL)], eos_token_ids=END, token_names=SPECIAL)


def takes(grammar, ids):
    return Matcher(grammar, VOCABULARY).count_acceptable([*ids, END]) == len(ids) + 1


def random_language(chance, alphabet, depth=2):
    """The body of a terminal, and which texts it holds."""
    roll = chance.random()
    if depth == 0 or roll < 0.55:
        if roll < 0.15:
            text = "".join(chance.choices(alphabet, k=chance.randint(0, 2)))
            return quoted(text), text.__eq__
        pattern = re.compile(random_pattern(chance, alphabet, chance.randint(1, 3)))
        return f"/{pattern.pattern}/", lambda text: bool(pattern.fullmatch(text))
    (first, in_first), (second, in_second) = (random_language(chance, alphabet, depth - 1) for _ in range(2))
    return chance.choice(
        [
            (f"({first} & {second})", lambda text: in_first(text) and in_second(text)),
            (f"({first} & ~{second})", lambda text: in_first(text) and not in_second(text)),
            (f"({first} | {second})", lambda text: in_first(text) or in_second(text)),
            (f"({first} {second})", lambda x: any(in_first(x[:at]) and in_second(x[at:]) for at in range(len(x) + 1))),
        ]
    )


def random_runs(chance, alphabet):
    chunks = ["".join(chance.choices(alphabet, k=chance.randint(0, 2))) for _ in range(chance.randint(1, 5))]
    runs = {"".join(chunks[start:stop]) for start in range(len(chunks)) for stop in range(len(chunks) + 1)}
    return f"%regex {json.dumps({'substring_chunks': chunks})}", runs.__contains__


def random_grammar(chance, alphabet, *, is_apart=False, cuts=True):
    """A source, and its plain rules. Where the terminals are `apart`, llguidance's lexer loses no sentence."""
    lines, ignored = [], ()
    if chance.random() < 0.6:
        pattern = chance.choice([alphabet[2], f"{alphabet[2]}+", *["ab", "b+a?"] * (not is_apart)])
        lines.append(f"%ignore /{pattern}/")
        ignored = (Whole(lambda text: bool(re.fullmatch(pattern, text))),)
    named = {letter.upper(): (quoted(letter), letter.__eq__, max) for letter in "ab"}
    for number in range(count := 0 if is_apart else chance.randint(1, 3)):
        kind = chance.choice(["T", "T", "T", "S", "lazy" if cuts or count == 1 else "T"])
        body, holds = random_runs(chance, alphabet) if kind == "S" else random_language(chance, alphabet)
        named[f"{kind}-{number}"] = body, holds, {"T": max, "S": None, "lazy": min}[kind]
    lines += [f"{name}{'[lazy]' * (pick is min)}: {body}" for name, (body, _, pick) in named.items()]
    rules = random_rules(chance, lambda: Use(chance.choice(list(named))))
    lines += [f"{name}: {spelled_options(body)}" for name, body in rules.items()]
    rules |= {name: Whole(holds, pick, ignored) for name, (_, holds, pick) in named.items()}
    return "\n".join([*lines, "start: r0"]), rules


@pytest.mark.parametrize("seed", [*seeds(50), 111, 315])
def test_a_random_grammar_gives_the_references_masks(seed):
    chance = Random(seed)
    alphabet = "ab" + chance.choice(" é-")
    source, rules = random_grammar(chance, alphabet, cuts=False)
    print(source)
    compare(chance, alphabet, lambda: Grammar.from_lark(source, dialect="llguidance"), partial(derives, rules, "r0"))


def differences(source, alphabet, length=4):
    """The short texts that only llguidance accepts, and those that only we do."""
    print(source)
    try:
        theirs = llguidance_judge(source)
    except ValueError as error:
        assert "panic" in str(error) and '""' in source  # It fails on some empty chunks.
        return [], []
    try:
        ours = Grammar.from_lark(HEADER + source).matches
    except GrammarError as error:
        assert "no text matches" in str(error)
        ours = frozenset().__contains__
    texts = [text for text in texts_up_to(length, alphabet) if theirs(text) != ours(text)]
    return [text for text in texts if theirs(text)], [text for text in texts if ours(text)]


@pytest.mark.parametrize("is_apart", [False, True])
@pytest.mark.parametrize("seed", seeds(60))
def test_a_random_grammar_has_llguidances_sentences_and_only_more_where_its_lexer_loses_them(seed, is_apart):
    source, _ = random_grammar(Random(seed), "ab ", is_apart=is_apart)
    lost_by_us, lost_by_it = differences(source, "ab ")
    # It takes ignored text at the end if a terminal could still follow, and at the start after an empty terminal.
    ignored = re.match("%ignore /(.*)/", source)
    assert [
        text for text in lost_by_us if not (ignored and re.search(f"^(?:{ignored[1]})|(?:{ignored[1]})$", text))
    ] == []
    assert not (is_apart and lost_by_it)


@pytest.mark.parametrize("seed", seeds(60))
def test_a_random_terminal_has_llguidances_language(seed):
    chance = Random(seed)
    body, _ = (random_runs if seed % 5 == 0 else random_language)(chance, "abé")
    head = chance.choice(["x", "x", "x[lazy]", 'x[suffix="ab"]', "x[capture, suffix=/b+/]"])
    assert differences(f"start: x\n{head}: T\nT: {body}", "abé") == ([], [])


@pytest.mark.parametrize(
    ("source", "alphabet"),
    [
        ("start: /a|ab/", "ab"),
        ('start: A\nA: /a|b/ "c"', "abc"),
        ('start: /^a+$/ "b" /\\Ac\\z/?', "abc"),
        ('start: "a"{,2} "b"{2,} "c"{1} # note', "abc"),
        (r'start: "\b\/" | "\ud83d\ude00" | "\x41\\"', "\b/😀A\\"),
        (r"start: /\x2e\u{41}?\x{e9}?/", ".Aéx"),
        (r"start: /\w\d?\s?/", "é²٣_\u0301\x1c\x85"),
        ('start: "k"i | /i/i | /[^é]ß/i', "K\u212aıİIÉẞ"),
        ("start: /[[:alpha:]&&[^b]][a-z--b]?[ab~~bc]?/", "abcé["),
        (r"start: /\pL\P{Greek}?(?-u:\w)?/", "aα1é"),
        ("start: /a(?i)b|c/ | /[a b] a{1, 2}/x | /b**/", "abBC "),
        ('start: "]".."a"', "]^ab"),
        ("start: ESCAPED_STRING+\n%import common.ESCAPED_STRING", '"\\\n'),
        ('start: C_COMMENT "*"?\n%import common.C_COMMENT', "/*\n"),
        ('%llguidance {"allow_initial_skip": true}\nstart: ("a" "b")?\n%ignore / +/', "ab "),
        ('start: "a" %lark {\nstart: "a" "a"\n%ignore "-"\n} "b"', "ab-"),
        (
            'start: %json {"type": "array", "items": {"const": 1}, "x-guidance": {"whitespace_flexible": false}}',
            "[]1, ",
        ),
        ('start: %regex {"substring_words": "a_1, a.. a"}', "a_1,. "),
        (r"start: /(?i)\P{Lu}[[:^upper:]]?[^\P{Ll}]?/", "aA1"),
        ('start: x\nx[suffix=""]: /a*/', "ab"),
    ],
)
def test_each_construct_means_what_it_means_to_llguidance(source, alphabet):
    assert differences(source, alphabet, 5 if len(alphabet) < 6 else 3) == ([], [])
    assert any(map(llguidance_judge(source), texts_up_to(4, alphabet)))


@pytest.mark.parametrize(
    "body", ["<think> /a*/ </think>", "<[97-98,257]>+", '<[^97,258]> "a"?', '<[*]> "a"', "/[ab]+/ <[258]> %json {}"]
)
def test_tokens(body):
    grammar, theirs = Grammar.from_lark(f"start: {body}"), llguidance_judge(f"start: {body}")
    every = [list(map(ord, text)) for text in texts_up_to(3, "1ab" + chr(257) + chr(258))]
    assert [ids for ids in every if takes(grammar, ids) != theirs(ids)] == []
    assert any(map(theirs, every))


def test_any_token_is_no_stop_token_and_a_range_must_be_in_the_vocabulary():
    matcher = Matcher(Grammar.from_lark('start: <[*]> "a"'), VOCABULARY)
    assert matcher.allowed_tokens() == [*range(256), 257, 258]
    with pytest.raises(VocabularyError, match="999"):
        Matcher(Grammar.from_lark("start: <[97-999]>"), VOCABULARY)
    assert Grammar.from_lark("start: <[97-999999999999]>").matches("<[120]>")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("text", ["/(.|\\n)+/", "/(.|\\n)*/"])
@pytest.mark.parametrize("from_client", [False, True])
def test_a_token_ends_the_free_text_before_it(text, from_client):
    grammar = lark_grammar(f"start: <think> {text} </think> /a+/ /b|ba/", {}, from_client=from_client)
    assert grammar.matches("<think>x</think>ab")
    assert not grammar.matches("<think>x</think>aba")
    assert takes(grammar, [257, *b"x", 258, *b"ab"])


@pytest.mark.parametrize("ignored", ["", '%ignore " "'])
@pytest.mark.parametrize("stop", [f"<[{END}]>", "<|end|>"])
def test_a_stop_token_may_end_a_sentence(stop, ignored):
    vocabulary = Vocabulary([*BYTES, None], eos_token_ids=END, token_names={"<|end|>": END})
    matcher = Matcher(Grammar.from_lark(f'{HEADER}start: "a" | call\ncall: /b+/ {stop}\n{ignored}'), vocabulary)
    assert [matcher.count_acceptable([*text, END]) for text in (b"a", b"bb", b"", b"ba")] == [2, 3, 0, 1]
    with pytest.raises(VocabularyError, match="stop token"):
        Matcher(Grammar.from_lark(f'start: {stop} "a"'), vocabulary)


@pytest.mark.parametrize("dialect", ["lark", "llguidance"])
@pytest.mark.parametrize("token", ["<call>", "<[257]>"])
def test_a_token_that_was_added_as_text_ends_free_text_too(token, dialect):
    vocabulary = Vocabulary([*BYTES, None, b"<call>"], eos_token_ids=END, token_names={"<call>": 257})
    matcher = Matcher(Grammar.from_lark(f"start: /.+/ ({token} /[0-9]/)?", dialect=dialect), vocabulary, max_tokens=20)
    walks = [97, 257, 49, END], [97, 257, 97], [97, 257, END], [*b"a<call>"], [*b"a<b>", END]
    assert [matcher.count_acceptable(ids) for ids in walks] == [4, 2, 2, 6, 5]


def test_a_terminal_that_is_not_larks_has_a_patterns_own_escapes():
    grammar = Grammar.from_lark(r"start: /\x2e*/")
    assert grammar.matches("..")
    assert not grammar.matches("a")


def test_a_list_of_grammars_is_named():
    with pytest.raises(GrammarError, match="llguidance's JSON list of grammars"):
        Grammar.from_lark(json.dumps({"grammars": [{"lark_grammar": 'start: "a"'}]}, indent=1))


@pytest.mark.parametrize("unit", ['\\"', "\\/", "\f"])
def test_a_long_run_of_stray_signs_is_one_word(unit):
    assert len(Words(Source("start: " + unit * 10_000, None)).list) < 10


def test_the_additions_need_no_header_and_leave_larks_meanings_alone():
    grammar = Grammar.from_lark(
        'start: first-part /a|ab/ call?\nfirst-part: /-*/\ncall: "!" %json {"properties": {"a": {}}}\n%ignore " "'
    )
    grammar = pickle.loads(pickle.dumps(grammar))
    assert all(map(grammar.matches, [" --a ", "a", 'a ! {"b": 1}']))
    assert not grammar.matches("ab")


@pytest.mark.parametrize("whitespace", ["flexible", "compact"])
def test_a_longest_match_needs_parting_too(whitespace):
    grammar = Grammar.from_lark('start: /a|ab/ /b+/\n%ignore " "', dialect="llguidance", whitespace=whitespace)
    assert [grammar.matches(text) for text in ("a b", "abb", "ab")] == [True, True, False]
    assert grammar.matches("ab b") == (whitespace == "flexible")


def test_a_lazy_quantifier_that_loses_its_meaning_gets_a_warning():
    with pytest.warns(UserWarning, match=r"lazy quantifier is greedy in /\".\*\?\"/, at line 2"):
        assert Grammar.from_lark(HEADER + 'start: /".*?"/').matches('"a"b"')


@pytest.mark.parametrize(
    ("line", "problem", "column"),
    [
        ('x[stop="a"]: /.*/', "llguidance's stop= .* write suffix=", 3),
        ("x[lazy, max_tokens=5]: /.*/", "llguidance's max_tokens= .* bound the characters", 9),
        ("x[temperature=0.7]: /.*/", "llguidance's temperature= .* leave it out", 3),
        ("x[max_chars=7]: /.*/", "XGrammar's max_chars=", 3),
        ("x[novel]: /.*/", "llguidance's options for a rule", 3),
        ("x: @other", "llguidance's @name .* %json", 4),
        ("x: y::0x0", "llguidance's parametric rules", 5),
        ('x::_: "a"', "llguidance's parametric rules", 3),
        ('x: "a" %if bit_clear(0)', "llguidance's parametric rules", 8),
        ('x: %int_ranges {"min": 1}', "llguidance's %int_ranges", 4),
        ("%grammar_options {}", "XGrammar's %grammar_options", 1),
        ('%llguidance {"allow_invalid_utf8": true}', "llguidance's option allow_invalid_utf8", 1),
        ('x: %json {"x-guidance": {"item_separator": ", "}}', "llguidance's x-guidance option 'item_separator'", 4),
        ('x: %json {"type": "text"}', "schema at #/type", 4),
        ('x: %json {"type": }', "what follows %json is not JSON", 19),
        ('x: %regex {"type": "number"}', "llguidance's %regex takes", 4),
        ("x: X\nX: <a>", "cannot hold the token <a>", 1),
        ("x: X\nX: %json {}", "cannot hold %json", 1),
        ('x: "a" &', "& needs a terminal on each side", 8),
        ('x: & "a"', "& needs a terminal on each side", 4),
        ('y: "a"\nx[lazy]: y', "only defined terminals", 1),
        ("x: <[9-1]>", "runs backwards", 4),
        ('x: %lark { y: "a" }', "needs a rule 'start'", 4),
        ('x: "a"\n%lark {}', "unexpected '%lark'", 1),
        (HEADER + "x: /a(?=b)/", "cannot have a lookaround", 4),
        (HEADER + r'x: "\d"', "a string has no", 4),
        (HEADER + "x: NAME\n%import python.NAME", "the library has only common", 9),
    ],
)
def test_a_refusal_names_the_construct_and_quotes_its_line(line, problem, column):
    lines = f"start: x\n{line}".split("\n")
    with pytest.raises(GrammarError, match=problem) as caught:
        Grammar.from_lark("\n".join(lines))
    assert f"line {len(lines)}, column {column}:\n    {lines[-1]}\n    {'^':>{column}}" in str(caught.value)


@pytest.mark.parametrize("options", [{"parser": "lalr"}, {"lexer": "basic"}], ids=str)
@pytest.mark.parametrize(
    "source",
    [
        "start: /a*/",
        'start: ""',
        "start: %json {}",
        "start: <a>",
        "start[lazy]: /a+/",
        "start: ~/a/",
        HEADER + "start:",
    ],
)
def test_larks_own_lexers_take_only_the_additions_that_are_syntax(source, options):
    with pytest.raises(GrammarError, match='needs parser="earley" with a dynamic lexer'):
        Grammar.from_lark(source, **options)
    assert Grammar.from_lark('start: a-b{2,} "b"{,1}\na-b[capture]: "a"', **options).matches("aaab")


@pytest.mark.parametrize("source", ["start: " + "~" * 5000 + '"a"', "start: " + "%lark { start: " * 5000], ids=len)
def test_nesting_is_limited(source):
    with pytest.raises(LimitExceeded, match="limit"):
        Grammar.from_lark(source)


@pytest.mark.parametrize("mode", ["auto", "required"])
@pytest.mark.parametrize("template", ["base_grammar", "plain_text_think_grammar", "think_grammar"])
def test_the_tool_grammars_of_mistral_common(template, mode):
    factory = pytest.importorskip("mistral_common.guidance.grammar_factory")
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    tool = factory.Tool(function={"name": "forecast", "parameters": schema, "strict": True})
    tokens = {"[TOOL_CALLS]": "<[257]>", "[ARGS]": "<[258]>"}
    calls = factory._convert_tool_calls([tool], factory._GrammarMode(mode), True, tokens.get, False)
    text = (factory.Path(factory.__file__).parent / "data" / f"{template}.lark.jinja").read_text("utf-8")
    thinking = {"begin_think_token": "<[1]>", "end_think_token": "<[2]>"}
    source = factory.Template(text).render(mode=mode, fcall=calls, json_schema_str=None, **thinking)
    thought = {"plain_text_think_grammar": b"<think>Hm.</think>", "think_grammar": b"\1Hm.\2"}.get(template, b"")
    grammar = Grammar.from_lark(source)
    assert takes(grammar, [*thought, *[257, *b"forecast", 258, *b'{"city": "Oslo"}'] * 2])
    assert not takes(grammar, [*thought, 257, *b"forecast", 258, *b'{"city": 1}'])
    assert takes(grammar, [*thought, *b"No idea."]) == (mode == "auto")
