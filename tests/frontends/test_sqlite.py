"""`Grammar.from_sqlite` accepts a query if and only if the database itself can run it."""

import pickle
import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest
from scripted import VOCABULARY

from cfgdecode import ArgumentError, ArgumentTypeError, Grammar, GrammarError, Matcher

SCHEMA = """
    CREATE TABLE users (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, "order" INT, größe REAL);
    CREATE TABLE orders (id INTEGER, user_id REFERENCES users (id), total, twice AS (2 * total));
    CREATE TABLE "odd ""name"" '; DROP TABLE users; --" ("a b", "c`d", "\\n%import x");
    CREATE TABLE pairs (k PRIMARY KEY, v) WITHOUT ROWID;
    CREATE VIEW spent AS SELECT user_id, sum(total) AS amount FROM orders GROUP BY 1;
    CREATE TABLE gone (x); CREATE VIEW broken AS SELECT x FROM gone; DROP TABLE gone;
    CREATE VIRTUAL TABLE notes USING fts5 (body);
    INSERT INTO users VALUES (1, 'Ada', 1, 1.5);
"""
RUN = [
    "SELECT name FROM users",
    "select NAME from USERS u where U.Id = 1;",
    'SELECT "order", [name], `id`, größe FROM "Users"',
    "SELECT u.name, sum(o.total) AS s FROM users AS u JOIN orders o ON o.user_id = u.id GROUP BY 1 ORDER BY s",
    "WITH big (who) AS (SELECT user_id FROM orders WHERE total > 9) SELECT count(*) FROM big",
    "SELECT n FROM (SELECT name AS n FROM users) WHERE n IN (SELECT name FROM users WHERE id < 3)",
    "SELECT (SELECT max(total) FROM orders WHERE user_id = users.id) FROM users",
    "SELECT amount FROM spent UNION SELECT twice FROM main.orders",
    'SELECT "a b", "c`d" FROM "odd ""name"" \'; DROP TABLE users; --"',
    'SELECT strftime("%Y", name) FROM users WHERE name = "Ada" OR name IN ("Bo", "Cy") OR name LIKE "A%"',
    "SELECT bm25(notes) FROM notes WHERE notes MATCH 'a'",
    "SELECT rowid, value FROM json_each('[1]')",
    "SELECT name FROM sqlite_master",
    "SELECT rank() OVER (ORDER BY id), count(*) FILTER (WHERE id > 1) FROM users",
    "SELECT 1",
]
FAIL = [
    "SELECT nam FROM users",
    "SELECT total FROM users",
    "SELECT name FROM customers",
    "SELECT users.name FROM users u",
    "SELECT id FROM users, orders",
    "SELECT year(name) FROM users",
    "SELECT abs(1, 2)",
    "SELECT name FROM users WHERE count(*) > 1",
    "SELECT GRÖßE FROM users",
    "SELECT rowid FROM pairs",
    "SELECT x FROM broken",
    "SELECT 1 UNION SELECT 1, 2",
    "SELECT name FROM users WHERE name REGEXP 'a'",
    "SELECT name FROM users ORDER BY name COLLATE backwards",
    "SELECT load_extension('x')",
]


@pytest.fixture
def database():
    connection = sqlite3.connect(":memory:")
    connection.executescript(SCHEMA)
    yield connection
    connection.close()


def runs(database, query):
    try:
        database.execute(query).fetchall()
    except sqlite3.Error:
        return False
    return True


def test_a_query_is_a_sentence_if_it_runs(database):
    grammar = Grammar.from_sqlite(database)
    for query in RUN + FAIL:
        assert grammar.matches(query) == runs(database, query) == (query in RUN), query


def test_queries_with_a_word_changed_agree_with_the_database(database):
    grammar, syntax, chance = Grammar.from_sqlite(database), Grammar.builtin("sqlite"), random.Random(0)
    queries = [each.split(" ") for each in RUN + FAIL if '"' not in each and "MATCH" not in each]
    words, verdicts = [word for query in queries for word in query], []
    for _ in range(6000):
        query = chance.choice(queries).copy()
        query[chance.randrange(len(query))] = chance.choice(words)
        if syntax.matches(text := " ".join(query)) and "json_each" not in text and "load_extension" not in text:
            verdicts.append(runs(database, text))
            assert grammar.matches(text) == verdicts[-1], text
    assert 50 < sum(verdicts) < len(verdicts) - 50


@pytest.mark.parametrize(
    "query",
    [
        'SELECT "nam" FROM users',
        'SELECT "e-mial" FROM users',
        'SELECT 1 FROM users WHERE "2020" = 1',
        'SELECT 1 FROM users u JOIN orders ON u.id = "usr_id"',
    ],
)
def test_an_unknown_name_in_double_quotes_is_not_taken_for_a_string(database, query):
    assert runs(database, query) and not Grammar.from_sqlite(database).matches(query)


@pytest.mark.parametrize("text", ["DELETE FROM users", "SELECT 1; DROP TABLE users", "PRAGMA user_version = 1"])
def test_only_one_select(database, text):
    assert not Grammar.from_sqlite(database).matches(text)


def test_chosen_tables(database):
    grammar = Grammar.from_sqlite(database, tables=["SPENT"])
    assert grammar.matches("WITH a AS (SELECT amount FROM spent) SELECT count(*) FROM a, json_each('[]')")
    for source in "orders", "sqlite_master", "sqlite_temp_master", "pragma_table_info('users')":
        assert not grammar.matches(f"SELECT count(*) FROM {source}") and not grammar.matches(f"SELECT * FROM {source}")


def test_nothing_is_run_and_the_connection_is_left_as_it_was(database):
    calls, statements = [], []
    database.create_function("note", 1, calls.append)
    database.create_aggregate("gather", 1, object)
    database.create_collation("backwards", lambda left, right: calls.append(left))
    database.executescript("ATTACH ':memory:' AS other; CREATE TABLE other.far (x); CREATE TEMP TABLE near (y)")
    database.execute("UPDATE users SET name = 'Bo'")
    database.row_factory, database.text_factory = lambda cursor, row: {"a": 1}, bytes
    database.set_trace_callback(statements.append)
    grammar = Grammar.from_sqlite(database)
    count = len(statements)
    assert grammar.matches("SELECT note(name), gather(x) FROM users, other.far, near ORDER BY y COLLATE backwards")
    assert not grammar.matches("SELECT note(1, 2)") and not grammar.matches("SELECT 1 FROM far WHERE gather(x)")
    assert not calls and len(statements) == count and database.in_transaction
    assert database.execute("SELECT 1").fetchone() == {"a": 1} and database.text_factory is bytes


def test_attached_databases_are_searched_in_their_order(database):
    for number, name in enumerate("zaqmc"):
        database.executescript(f"ATTACH ':memory:' AS {name}; CREATE TABLE {name}.same (c{number})")
    grammar = Grammar.from_sqlite(database)
    assert [grammar.matches(f"SELECT c{number} FROM same") for number in range(5)] == [True] + [False] * 4


def test_a_path_threads_and_pickles(tmp_path):
    path = tmp_path / "a b?c#d%20é.db"
    connection = sqlite3.connect(path)
    connection.executescript(SCHEMA)
    connection.close()
    before, grammar = path.read_bytes(), pickle.loads(pickle.dumps(Grammar.from_sqlite(str(path))))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(grammar.matches, RUN + FAIL)) == [True] * len(RUN) + [False] * len(FAIL)
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_bad_input(database, tmp_path):
    (tmp_path / "text.db").write_text("CREATE TABLE users (id);\n" * 20)
    for arguments, error, words in [
        ([tmp_path / "missing.db"], ArgumentError, "missing.db.*unable to open"),
        ([tmp_path / "text.db"], ArgumentError, "text.db.*not a database"),
        ([sqlite3.connect(":memory:")], ArgumentError, "has no tables"),
        ([database, ["user"]], ArgumentError, "no table or view 'user'; it has 'users'"),
        ([database, ["broken"]], ArgumentError, "cannot read 'broken': no such table"),
        ([database, []], ArgumentError, "no table to query"),
        ([database, "users"], ArgumentTypeError, "must be a list"),
        ([database.cursor()], ArgumentTypeError, "got Cursor"),
    ]:
        with pytest.raises(error, match=words):
            Grammar.from_sqlite(*arguments)
    assert not (tmp_path / "missing.db").exists()
    with pytest.raises(GrammarError, match="cannot take tokens back"):
        Matcher(Grammar.from_sqlite(database), VOCABULARY)
