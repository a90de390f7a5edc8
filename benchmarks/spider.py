"""Whether a model's SQL runs on its database, and whether it gives the right rows.

    python benchmarks/spider.py FOLDER MODEL... [--questions 150 50] [--ways free bound]

FOLDER has questions of Spider, by Yu and others ("Spider: A Large-Scale Human-Labeled Dataset for Complex and
Cross-Domain Semantic Parsing and Text-to-SQL Task", 2018, arXiv 1809.08887; CC BY-SA 4.0): a file questions.jsonl with
`database`, `question` and `query` on each line, and a file NAME.sqlite for each database.
"""

import argparse
import json
import random
import re
import sqlite3
import time
from collections import Counter
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import NamedTuple

from report import markdown

from cfgdecode import Generator, Grammar, OutputError
from cfgdecode.frontends.sqlite.names import ADVICE

WAYS = {
    "free": "with no constraint",
    "advised": "with only the advice in the prompt",
    "undescribed": "`from_sqlite` with `describe=False`",
    "bound": "`from_sqlite`",
}
MAX_TOKENS = 160
MOST_SECONDS = 2.0  # For running one query. A model may join every table with every other.


class Score(NamedTuple):
    runs: float  # The share of the queries that run.
    right: float
    seconds: float  # For each question.


def opened(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)
    connection.text_factory = bytes  # Some of the values are not UTF-8.
    return connection


@cache
def instructions(path: Path) -> str:
    listing = """
        SELECT t.name || '(' || (SELECT group_concat(name, ', ') FROM pragma_table_info(t.name)) || ')'
        FROM sqlite_master t WHERE type = 'table'
    """
    with closing(opened(path)) as connection:
        tables = [line.decode() for (line,) in connection.execute(listing)]
    return "\n".join(["Answer with one SQLite query and nothing else. The tables are:", *tables])


@cache
def grammar_of(path: Path) -> Grammar:
    with closing(opened(path)) as connection:
        return Grammar.from_sqlite(connection)


def ask(generate: Generator, way: str, path: Path, question: str) -> str:
    system = instructions(path) + f"\n\n{ADVICE}" * (way == "advised")
    chat = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    if way in ("free", "advised"):
        reply = generate(chat, max_new_tokens=MAX_TOKENS)
        return re.split("```|;", re.sub(r"(?s)^.*?```(sql)?", "", reply, count=1))[0]
    try:
        return generate(chat, grammar_of(path), max_new_tokens=MAX_TOKENS, describe=way == "bound")
    except OutputError:
        return ""


def rows_of(path: Path, query: str) -> Counter[frozenset[tuple[str, int]]] | None:
    """In no order of rows or columns. None if the query does not run."""
    deadline = time.monotonic() + MOST_SECONDS
    with closing(opened(path)) as connection:
        connection.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
        try:
            rows = Counter(frozenset(Counter(map(repr, row)).items()) for row in connection.execute(query))
        except (sqlite3.Error, sqlite3.Warning):
            return None
    return rows if query.strip() else None


def score(generate: Generator, way: str, sample: list[tuple[Path, str, str]]) -> Score:
    generate.clear_cache()
    began = time.perf_counter()
    queries = [ask(generate, way, path, question) for path, question, _ in sample]
    seconds = time.perf_counter() - began
    pairs = [(rows_of(path, x), rows_of(path, gold)) for x, (path, _, gold) in zip(queries, sample, strict=True)]
    runs, right = sum(got is not None for got, _ in pairs), sum(got == wanted for got, wanted in pairs)
    return Score(runs / len(sample), right / len(sample), seconds / len(sample))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="+", help="names or GGUF files")
    parser.add_argument("--questions", type=int, nargs="+", default=[150], help="for all the models, or for each")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=["free", "bound"])
    arguments = parser.parse_args()
    counts = arguments.questions * (len(arguments.models) if len(arguments.questions) == 1 else 1)
    if len(counts) != len(arguments.models):
        parser.error("--questions takes one number, or one for each model")
    cases = list(map(json.loads, (arguments.folder / "questions.jsonl").read_text("utf-8").splitlines()))
    cases = [(arguments.folder / f"{each['database']}.sqlite", each["question"], each["query"]) for each in cases]
    accepted = sum(grammar_of(path).matches(gold) for path, _, gold in cases)
    titles = [WAYS[way] for way in arguments.ways]
    lines = [["Model", "Questions", *(f"{figure}, {title}" for figure in ("Run", "Right") for title in titles)]]
    notes = [f"The grammars accept {accepted} of {len(cases)} gold queries."]
    for model, count in zip(arguments.models, counts, strict=True):
        sample = sorted(random.Random(0).sample(cases, count), key=lambda case: case[0])
        generate, name = Generator.from_pretrained(model), Path(model).name.removesuffix(".gguf")
        runs, right, seconds = zip(*(score(generate, way, sample) for way in arguments.ways), strict=True)
        lines.append([name, str(count), *(f"{share:.0%}" for share in runs + right)])
        times = "; ".join(f"{each:.1f} s, {title}" for each, title in zip(seconds, titles, strict=True))
        notes.append(f"The time for a question with {name}: {times}.")
    print("### SQL", markdown(lines), "\n".join(notes), sep="\n\n")


if __name__ == "__main__":
    main()
