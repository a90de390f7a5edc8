"""What the engines are timed on: a grammar, and different texts in its language."""

import gzip
import itertools
import json
import random
import sysconfig
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

INPUTS = Path(__file__).parent / "inputs"
BUNDLED = Path(__file__).parent.parent / "grammars"
PYTHON_MODULES = ["textwrap", "bisect", "colorsys", "fnmatch", "glob", "heapq", "queue", "sched", "shlex"]
LOG_LINE = (
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}Z (DEBUG|INFO|WARN|ERROR) "
    r"\[[a-z-]+\] [0-9]{1,3}(\.[0-9]{1,3}){3} [^\n]{1,200}"
)
KIND_NAMES = {"lark": "Lark", "gbnf": "GBNF", "json_schema": "schema", "builtin": "LALR"}
CONTACT = r"[A-Z][a-z]+( [A-Z][a-z]+)+ <[a-z0-9._+-]+@([a-z0-9-]+\.)+[a-z]{2,6}>"


@dataclass(frozen=True)
class Case:
    name: str
    kind: str  # lark, gbnf, regex, json_schema, structural_tag, choices or builtin
    grammar: Any
    accept: list[str]
    reject: list[str] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    outside: bool = False  # From --cases, so a text that cfgdecode refuses is a skip and not a failure.
    alone: bool = False  # Needs a new process to be cold, because another case has the same terminals.

    @property
    def title(self) -> str:
        """The name in a table, such as `sql (LALR)`. The only built-in grammar among the cases is an LALR one."""
        if self.options.get("parser") == "lalr":
            return f"{self.name.removesuffix('-lalr')} (LALR)"
        return f"{self.name} ({KIND_NAMES.get(self.kind, self.kind)})"

    @property
    def suits_peers(self) -> bool:
        """Options change the language, and the peers have no such options."""
        return self.kind not in ("builtin", "choices") and not self.options.keys() - {"extra_properties"}


def read_input(name: str, folder: Path = INPUTS) -> str:
    return (folder / name).read_text(encoding="utf-8")


def texts(name: str) -> list[str]:
    return read_input(f"{name}.txt").removesuffix("\n").split("\n---\n")


def own_case(name: str, kind: str, grammar: Any, samples: str | None = None) -> Case:
    accept = texts(samples or name)
    # Control characters are in none of these languages, which shows that the masks constrain at all.
    return Case(name, kind, grammar, accept, reject=["\x00" + accept[0]])


def bundled_case(name: str, samples: str | None = None) -> Case:
    return own_case(name, "lark", read_input(f"{name}.lark", BUNDLED), samples)


def sql_case() -> Case:
    return own_case("sql", "lark", read_input("sql.lark"))


def own_cases() -> list[Case]:
    return [
        *(bundled_case(name) for name in ("policy", "json", "arithmetic", "csv", "toml")),
        bundled_case("sqlite", samples="sql"),
        sql_case(),
        *(own_case(name, "json_schema", json.loads(read_input(f"{name}.json"))) for name in ("order", "outline")),
        own_case("log-line", "regex", LOG_LINE),
        own_case("contacts", "regex", f"{CONTACT}(, {CONTACT})*"),
    ]


def outside_cases(path: Path, limit: int | None, skip: int = 0) -> list[Case]:
    """One JSON object a line: id, kind, grammar, accept, and optionally reject and options."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        end = None if limit is None else skip + limit
        rows = [json.loads(line) for line in itertools.islice(filter(str.strip, lines), skip, end)]
    return list(map(_outside_case, rows))


def maskbench_cases(checkout: Path, count: int, skip: int = 0) -> list[Case]:
    """A seeded draw from a checkout of JSONSchemaBench, which has a file for each schema."""
    paths = sorted(checkout.glob("maskbench/data/*.json"))
    cases = []
    for path in random.Random(0).sample(paths, len(paths))[skip : skip + count]:
        stored = json.loads(path.read_bytes())
        row = {"id": path.stem, "kind": "json_schema", "grammar": stored["schema"], "accept": [], "reject": []}
        for test in stored.get("tests", []):
            row["accept" if test["valid"] else "reject"].append(json.dumps(test["data"], ensure_ascii=False))
        cases.append(_outside_case(row))
    return cases


def _outside_case(row: dict[str, Any]) -> Case:
    options = ({"extra_properties": True} if row["kind"] == "json_schema" else {}) | row.get("options", {})
    accept = list(dict.fromkeys(row["accept"]))  # A repeated text would be a replay, not a later text.
    return Case(row["id"], row["kind"], row["grammar"], accept, row.get("reject", []), options, True)


def with_lalr_cases(cases: list[Case]) -> list[Case]:
    """Adds SQL in LALR mode, and Python. No peer reads either, so the report sets them beside the peers' `sql`."""
    sql = next((case for case in cases if case.name == "sql"), None)
    if sql is None:
        sql = sql_case()
        cases = [*cases, sql]
    library = Path(sysconfig.get_path("stdlib"))
    modules = [read_input(f"{name}.py", library) for name in PYTHON_MODULES]
    return [
        *cases,
        replace(sql, name="sql-lalr", options=sql.options | {"parser": "lalr"}, alone=True),
        Case("python", "builtin", "python", modules, reject=["if x:\npass\n"], alone=True),
    ]
