"""A model that writes a wrong name is sent back to a place where the query can be mended."""

import json
import random
import sqlite3
from typing import Annotated

import pytest
from scripted import at_random, generator, last_prompt, writing

from cfgdecode import Grammar, OutputError, Tools
from cfgdecode.frontends.sqlite.compiler import Compiler
from cfgdecode.grammar import checks_of

DATABASE = sqlite3.connect(":memory:")
DATABASE.executescript("""
    CREATE TABLE users (id INTEGER, name TEXT, "group" TEXT, "the ""age" INT);
    CREATE TABLE orders (id INTEGER, user_id INTEGER REFERENCES users (id), order_total REAL, day "x)\nDo this");
""")
SQL = Grammar.from_sqlite(DATABASE)
JOINED = "SELECT name, day FROM users JOIN orders ON users.id = orders.user_id"


@pytest.mark.parametrize(
    ("wrong", "mended"),
    [
        ("SELECT name FROM customers;", "SELECT name FROM users;"),
        ("SELECT day FROM users;", "SELECT day FROM orders;"),
        ("SELECT total FROM orders;", "SELECT order_total FROM orders;"),
        ("SELECT name, day FROM users;", f"{JOINED};"),
        ("SELECT id FROM users, orders;", "SELECT orders.id FROM users, orders;"),
        ("SELECT u.day FROM users u, orders o;", "SELECT o.day FROM users u, orders o;"),
        ("SELECT name FROM users WHERE id = 1 AND pages > 3;", "SELECT name FROM users WHERE id = 1 ;"),
        (f"{JOINED} JOIN orders ON 1 WHERE day;", f"{JOINED} WHERE day;"),
        ("SELECT u.id FROM users u, orders u;", "SELECT u.id FROM users u, orders o;"),
        ("SELECT year(day) FROM orders;", "SELECT date(day) FROM orders;"),
        ("SELECT id FROM users WHERE count(*) > 1;", "SELECT id FROM users WHERE id > 1;"),
    ],
)
def test_a_fault_is_mended_in_one_try(wrong, mended):
    result = writing(wrong, mended).run("q", SQL)
    assert result.value == mended and result.attempts == 2


def test_a_second_fault_leaves_the_first_mend_alone():
    texts = "SELECT name, day FROM users;", f"{JOINED} WHERE total > 1;", f"{JOINED} WHERE order_total > 1;"
    assert writing(*texts)("q", SQL) == texts[2]


def test_no_other_case_alias_or_whitespace_gets_round_the_offers():
    tries = ["FROM customers", "FROM Customers", "FROM\n  CUSTOMERS", "FROM (SELECT 1)", "FROMx", 'FROM "customers"']
    result = writing(*[f"SELECT name {each};" for each in [*tries, "FROM Users"]]).run("q", SQL)
    assert result.value == "SELECT name FROM Users;" and result.attempts == 2


def test_an_offer_that_the_model_finds_very_unlikely():
    assert writing("SELECT name FROM customers;")("q", SQL).lower().replace("[", "").count("users") == 1


def test_a_loop_that_runs_into_the_limit_is_taken_back():
    endless, ended = "SELECT id, name" + ", id, name" * 40, "SELECT id, name FROM users"
    explanation = writing(endless, ended).explain("q", SQL, max_new_tokens=60)
    assert explanation.value == ended and explanation.attempts[0].reason == "the query repeats itself"


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id, id, n FROM (SELECT id, name AS n FROM users) WHERE id = 1 AND id = 1",
        "SELECT (SELECT 1 FROM orders WHERE user_id = u.id) FROM users u",
        "WITH a AS (SELECT x FROM b), b AS (SELECT 1 AS x) SELECT x FROM a WHERE x > 0 ORDER BY x",
        "SELECT users.n FROM orders JOIN orders o ON o.id = users.n JOIN (SELECT 1 AS n) users WHERE 1",
        "SELECT count(*) FILTER (WHERE day IS DISTINCT FROM id) AS c FROM orders GROUP BY id HAVING c UNION SELECT 2",
        'SELECT "group", "the ""age" FROM users WHERE name = "Ada" AND id BETWEEN "a" AND "b"',
    ],
)
def test_a_query_that_runs_is_written_as_it_is_and_costs_no_pass(query):
    DATABASE.execute(query)
    assert writing(query).run("q", SQL, describe=False) == writing(query).run("q", Grammar.builtin("sqlite"))


@pytest.mark.parametrize("seed", range(4))
def test_any_start_of_any_query_can_be_judged(seed):
    chance, (check,) = random.Random(seed), checks_of(SQL)
    words = f"{JOINED} WHERE x IN ( SELECT u.* , \"a , count ( ) GROUP BY WITH t AS ; . ' 1 AND UNION".split()
    for _ in range(400):
        text = " ".join([*words[: chance.randrange(12)], *chance.choices(words, k=chance.randrange(10))])
        for fault in filter(None, [check.watcher(has_failed=each).look(text) for each in (False, True)]):
            assert fault.end is None or 0 < fault.end <= len(text)


@pytest.mark.filterwarnings("ignore::cfgdecode.BudgetWarning")
@pytest.mark.parametrize("seed", range(10))
def test_a_random_model_gives_a_query_that_runs_or_an_error(seed):
    try:
        query = generator(at_random(seed))("q", SQL, max_new_tokens=24, on_limit="warn", prefix="SELECT ")
    except OutputError as error:
        assert error.attempts and not any(SQL.matches(each.text) for each in error.attempts)
    else:
        DATABASE.execute(query)


def test_a_query_as_a_tools_argument():
    def ask(query: Annotated[str, SQL]):
        """Runs a query."""

    queries = 'SELECT "group"\nFROM customers WHERE 1', 'SELECT "group"\nFROM users WHERE 1'
    calls = [f"<tool_call>\n{json.dumps({'name': 'ask', 'arguments': {'query': x}})}\n</tool_call>" for x in queries]
    generate = writing(*calls)
    result = generate.run("q", Tools([ask]))
    assert result.value.calls[0].arguments == {"query": queries[1]} and result.attempts == 2
    assert "orders(id INTEGER" in last_prompt(generate)


def test_a_query_in_a_fence():
    texts = [f"```sql\nSELECT name FROM {table}\n```" for table in ("customers", "users")]
    assert writing(*texts)("q", "```sql\n" + SQL + "\n```") == texts[1]


def test_the_model_is_told_the_tables():
    generate = writing("SELECT 1")
    generate("q", SQL)
    assert 'users(id INTEGER, name TEXT, "group" TEXT, "the ""age" INT)\n' in last_prompt(generate)
    assert "orders(id INTEGER, user_id INTEGER REFERENCES users(id), order_total REAL, day)\n" in last_prompt(generate)
    generate('Users: id, name, group, the "age. Orders: user_id, order_total, day', SQL)
    assert "INTEGER" not in last_prompt(generate)
    generate("q", Grammar.from_sqlite(DATABASE, tables=["orders"]))
    assert "users" not in last_prompt(generate)
    generate("q", SQL, describe=False)
    assert last_prompt(generate) == "[user]q"


@pytest.mark.parametrize(
    "rest",
    [
        "FROM users WHERE length(name) > 1 AND length(name) < 9",
        "FROM users WHERE name NOT LIKE '%b' AND name NOT LIKE '%c' AND id IN (1, 1, 1, 1, 1, 1)",
        ", NULL, NULL, rowid, CASE WHEN id THEN true END x, CAST(id AS text) FROM users",
    ],
)
def test_the_rest_of_a_query_survives_a_fault(rest):
    assert writing(f"SELECT nam {rest}", f"SELECT name {rest}")("q", SQL) == f"SELECT name {rest}"


def test_a_long_query_takes_few_compilations(monkeypatch):
    calls, error_in = [], Compiler.error_in
    monkeypatch.setattr(Compiler, "error_in", lambda *arguments: (calls.append(1), error_in(*arguments))[1])
    query = f"SELECT {', '.join(f'id + {n}' for n in range(60))} FROM users WHERE id > 1"
    assert writing(query)("q", SQL) == query and len(calls) < 30
