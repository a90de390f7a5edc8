"""Each bundled grammar: its samples under random token splits, and its random sentences before a real parser."""

import ast
import csv
import io
import json
import sqlite3
from functools import cache
from itertools import islice
from random import Random

import lark
import pytest
from random_grammars import seeds
from reference import lark_accepts

from cfgdecode import Grammar, Matcher, Vocabulary
from cfgdecode.cli.sample import sentences
from cfgdecode.frontends.files import builtin_names, builtin_source

pytestmark = pytest.mark.masks

SAMPLES = {
    "arithmetic": (
        ["0", "1 + 2*3", "-(4.25 - -1) / ((7))", " 10/3 "],
        ["", "1 +", "01", "1.", "1 2", "(1", "2**3", "--1", "1\n"],
    ),
    "csv": (
        ["a", "name,age\r\nZoë,7\r\n", ',\n"say ""hi""","two\nlines",', "a b, c\nd"],
        ["", "\n", "a\n\nb", 'a"b', '"a"b', '"open', "a\rb", '"a""'],
    ),
    "json": (
        ["0", ' {"a": [1.5e-3, -0, true, null], "": {}}\n', '"\\u00e9\\n\\/ é 🦊"', "[[],[[]]]"],
        ["", "01", "1.", "+1", "[1,]", "{1: 2}", '"\\x41"', '"a\nb"', "nul", "1 2", "NaN", "'a'", "\f1"],
    ),
    "policy": (
        [
            'policy "a" {\n  deny anyone to delete on *\n}',
            'policy "reports" {\n  allow group analysts to read, list on bucket/reports\n'
            "  deny user guest-2 to write on table/* when hour is after 18\n}",
        ],
        [
            'policy "a" {\n}',
            'policy "a" {\n' + "  deny anyone to read on *\n" * 4 + "}",
            'policy "a" {\n  deny anyone to read on * when hour is after 24\n}',
            'policy "a" {\n  deny  anyone to read on *\n}',
        ],
    ),
    "python": (
        [
            "",
            "x = 1\n",
            "if a:\n  x = 1  # why",
            'def f(a, *b):\n\tif a:  # why\n\t\treturn [\n  b,\n]\n\n\treturn f"é{a}" \\\n  + 1\nmatch = f(0x1f)\n',
        ],
        ["and = 1", "if a:\nb\n", "x\n y\n", "if a:\n    b\n  c\n", "def = 1\n", "x = (\n", "x = 'a\n'\n", "a b\n"],
    ),
    "sqlite": (
        [
            "SELECT 1",
            "select * from t;",
            "SELECT DISTINCT a.key, count(*) AS n, 'it''s' || x'0A' FROM main.t a LEFT JOIN u USING (id)\n"
            'WHERE a."b c" NOT BETWEEN -1 AND .5e3 OR d IS NOT NULL GROUP BY 1 HAVING n > 2 ORDER BY n DESC LIMIT 5',
            "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c) SELECT n FROM c LIMIT 3 OFFSET 1",
            "SELECT rank() OVER (PARTITION BY a ORDER BY b ROWS BETWEEN 1 PRECEDING AND CURRENT ROW) FROM selected",
            "SELECT CASE WHEN a IN (SELECT 1) THEN CAST(b AS REAL) ELSE j ->> '$.x' END, strftime('%Y', date) FROM t",
            "SELECT 1 - -1 WHERE NOT EXISTS (SELECT * FROM [a b], `c` WHERE [é] LIKE 'a%')",
        ],
        [
            *["SELECT", "SELECTa", "SELECT a FROMt u", "SELECT 1a", "SELECT from", "SELECT 1--1", "\u017fELECT 1"],
            *["SELECT a, FROM t", "SELECT 'a", "SELECT 1; SELECT 2", "DROP TABLE t", "SELECT * FROM t ON 1"],
        ],
    ),
    "toml": (
        [
            "",
            '# note\ntitle = "a\\tb \\u00e9" # why\r\n\n[server . "x y"]\nports = [ 80, 0x1_f, # more\n  -1e3, ]\n',
            "[[a]]\nb.c = { d = 'e\\', f = [{}] }\nwhen = 2024-02-29 23:59:59.5+01:00\nat = 07:30:00\nn = -inf",
            'a = """x\\  \n  "y"""""\nb = \'\'\'it\'s\n\'\'\'\n1 = true',
        ],
        [
            *["a", "a =", "a = 01", "a = 1_", "a = 1.", "a = True", "a = 1 b = 2", "a = {b = 1,}", "a = [,]", "[a"],
            *["a = 2023-02-29", "a = 1900-02-29", "a = 24:00:00", 'a = "\\ud800"', 'a = "\\e"', 'a = """b""""""'],
            *["a = {\n}", "a = [1 # ]", "[ [a] ]", "a = 1\r"],
        ],
    ),
}


@cache
def lark_parser(name):
    source, options = builtin_source(name)
    return lark.Lark(source, **options)


def read_csv(text):
    assert all(csv.reader(io.StringIO(text, newline=""), strict=True))


def read_sqlite(text):
    connection = sqlite3.connect(":memory:")
    try:
        connection.execute(f"EXPLAIN {text}")
    except sqlite3.OperationalError as error:
        assert not any(fault in str(error) for fault in ("syntax error", "unrecognized token", "incomplete input"))
    finally:
        connection.close()


def read_toml(text):
    tomllib = pytest.importorskip("tomllib")
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        assert str(error).startswith(("Cannot overwrite", "Cannot declare", "Cannot mutate", "Cannot redefine", "Dupl"))


READERS = {
    "arithmetic": lambda text: ast.parse(text.strip(), mode="eval"),
    "csv": read_csv,
    "json": json.loads,
    "policy": lambda text: lark_parser("policy").parse(text),
    "python": lambda text: lark_parser("python").parse(text),
    "sqlite": read_sqlite,
    "toml": read_toml,
}


def test_each_has_samples_and_a_reader():
    assert builtin_names() == list(SAMPLES) == list(READERS)


def test_each_is_remembered_and_only_json_is_json():
    assert Grammar.builtin("csv") is Grammar.builtin("csv")
    assert [name for name in SAMPLES if Grammar.builtin(name)._is_json] == ["json"]


@pytest.mark.parametrize("name", SAMPLES)
def test_lark_agrees_on_the_samples(name):
    parser, (accepted, rejected) = lark_parser(name), SAMPLES[name]
    assert [text for text in accepted + rejected if lark_accepts(parser, text)] == accepted
    for text in accepted:
        READERS[name](text)


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("seed", seeds(5))
def test_samples_under_random_splits_and_rollbacks(name, seed):
    chance, (accepted, rejected) = Random(seed), SAMPLES[name]
    splits = {text: random_split(chance, text.encode()) for text in accepted + rejected}
    tokens = sorted({bytes([byte]) for byte in range(256)}.union(*splits.values()))
    vocabulary = Vocabulary([*tokens, None], eos_token_ids=len(tokens))
    for text, pieces in splits.items():
        matcher, ids, done = Matcher(Grammar.builtin(name), vocabulary), [*map(tokens.index, pieces), len(tokens)], 0
        masks = {}
        while done < len(ids):
            allowed = matcher.allowed_tokens()
            assert masks.setdefault(done, allowed) == allowed
            if ids[done] not in allowed:
                break
            matcher.accept_token(ids[done])
            back = chance.randint(1, min(done + 1, 3)) if chance.random() < 0.2 else 0
            matcher.rollback(back)
            done += 1 - back
        assert matcher.is_finished == (text in accepted), text


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("seed", seeds(1))
def test_a_real_parser_reads_random_sentences(name, seed):
    texts = set(islice(sentences(Grammar.builtin(name), seed, 80), 100))
    assert len(texts) > 40
    for text in texts:
        print(repr(text))
        READERS[name](text)


def test_a_sqlite_keyword_is_a_name_only_where_sqlite_takes_it_for_one():
    grammar = Grammar.builtin("sqlite")
    words = [line.split(":")[0] for line in builtin_source("sqlite")[0].split("\n") if "(?ai:" in line]
    words += ["RAISE", "INDEXED", "RETURNING", "NOTHING", "EXCLUDE", "KEY", "VALUES", "CURRENT_DATE", "REPLACE", "IF"]
    shapes = [
        "SELECT @, @(1), @.@, 1 @, f(1) @, 1 COLLATE @, CAST(1 AS @), CASE @ WHEN @ THEN @ END, (@)",
        "WITH @(@) AS (SELECT @ FROM @ @ JOIN @.@ USING (@)) SELECT f() OVER @, f() OVER (ORDER BY @ ROWS 1 PRECEDING)",
        "SELECT 1 FROM t WINDOW @ AS (PARTITION BY @) ORDER BY @ DESC LIMIT @ OFFSET @",
    ]
    names = [word for word in words if grammar.matches(f"SELECT 1 AS {word}")]
    assert {"KEY", "REPLACE", "FIRST"} <= set(names)
    for text in [shape.replace("@", name) for shape in shapes for name in names]:
        assert grammar.matches(text)
        read_sqlite(text)


def random_split(chance, data):
    pieces = []
    while data:
        cut = chance.randint(1, 7)
        pieces.append(data[:cut])
        data = data[cut:]
    return pieces
