"""Shows that resident memory levels off: many schemas through one Vocabulary, and many steps through one grammar.

python benchmarks/soak.py [--quick] [--cache-mib N] [--only schemas|steps]
"""

import argparse
import json
import multiprocessing
import random
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import psutil
import vocabularies
from engines import Engine
from report import markdown
from synthetic import WORDS

from cfgdecode import Grammar, Matcher, Vocabulary, get_limits

MIB = 2**20
# Beside the caches there are three tables of states, each renewed once it passes 48 MiB: the vocabulary's regex states,
# the grammar's parser states, and the regex states that compiling uses.
STATES_BUDGET = 3 * 48 * MIB
# Memory has levelled off if the last third of the run raises its peak by no more than this share of the budget.
LEVEL_WITHIN = 0.05
ROWS = 12

Requests = Iterator[tuple[Grammar, str]]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="a few seconds; too short to show levelling")
    parser.add_argument("--cache-mib", type=int, help="the vocabulary's cache budget")
    parser.add_argument("--only", choices=["schemas", "steps"])
    args = parser.parse_args()
    default_cache = MIB if args.quick else get_limits().cache_bytes
    cache_bytes = default_cache if args.cache_mib is None else args.cache_mib * MIB
    lengths = {"schemas": 120, "steps": 6000} if args.quick else {"schemas": 20_000, "steps": 1_000_000}
    passed, lines = True, [["Run", "Highest growth", "Added in the last third", "Caches at most"]]
    for unit in [args.only] if args.only else lengths:
        # A process for each, so that the second cannot hide in memory that the first has freed.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            has_passed, line = pool.submit(soak, unit, lengths[unit], cache_bytes, args.quick).result()
        passed &= has_passed
        lines.append(line)
    print("\n## Memory", markdown(lines), sep="\n\n")
    return 0 if passed else 1


def soak(unit: str, length: int, cache_bytes: int, quick: bool) -> tuple[bool, list[str]]:
    """Whether the run passed, and its row of the table."""
    tokenizer = vocabularies.load(vocabularies.LLAMA_3)
    vocabulary = Vocabulary(
        tokenizer.tokens, eos_token_ids=tokenizer.eos, encode=tokenizer.encode, cache_bytes=cache_bytes
    )
    bitmask = np.zeros((1, (len(vocabulary) + 31) // 32), np.int32)
    requests = (schema_requests if unit == "schemas" else query_requests)(random.Random(0))
    next(requests)  # It imports the front end.
    process, started = psutil.Process(), time.process_time()
    baseline, done, peaks, most_cached = process.memory_info().rss, 0, [], 0
    print(f"\n{unit:>9}   growth     peak   caches   states   drops   (MiB; {baseline / MIB:.0f} resident at first)")
    for row in range(1, ROWS + 1):
        growth = peak = 0
        while done < length * row // ROWS:
            grammar, text = next(requests)
            matcher = Matcher(grammar, vocabulary, max_tokens=Engine.max_tokens, canonical=True)
            tokens = [*tokenizer.encode(text), tokenizer.eos]
            for token in tokens:
                matcher.fill_bitmask(bitmask)
                matcher.accept_token(token)
            done += 1 if unit == "schemas" else len(tokens)
            growth = process.memory_info().rss - baseline
            peak, most_cached = max(peak, growth), max(most_cached, vocabulary.cache_info().bytes)
        peaks.append(peak)
        info = vocabulary.cache_info()
        sizes = "".join(f"{size / MIB:9.1f}" for size in (growth, peak, info.bytes, info.state_bytes))
        print(f"{done:9,}{sizes}{info.drops:8}", flush=True)
    print(f"{time.process_time() - started:.0f} s of CPU; {info.hits:,} of {info.hits + info.misses:,} masks were hits")
    late_rise = max(peaks) - max(peaks[: 2 * ROWS // 3])
    name = f"{length:,} {'different schemas' if unit == 'schemas' else 'steps of nested SQLite queries'}"
    line = [name, f"{max(peaks) / MIB:.0f} MiB", f"{late_rise / MIB:.1f} MiB", f"{most_cached / MIB:.0f} MiB"]
    return judge(peaks, late_rise, most_cached, cache_bytes, quick), line


def judge(peaks: list[int], late_rise: int, most_cached: int, cache_bytes: int, quick: bool) -> bool:
    budget = cache_bytes + STATES_BUDGET
    checks = [("caches at most", most_cached, cache_bytes), ("growth at most", max(peaks), budget)]
    if not quick:
        checks.append(("the last third raised the peak by", late_rise, int(LEVEL_WITHIN * budget)))
    for name, size, bound in checks:
        print(f"{'ok' if size <= bound else 'FAILED'}: {name} {size / MIB:.1f} MiB, of {bound / MIB:.1f} allowed")
    return all(size <= bound for _, size, bound in checks)


def schema_requests(rng: random.Random) -> Requests:
    """No two share their names, enums, bounds or patterns, so each brings new states."""
    while True:
        schema, value = _object(rng, depth=1)
        yield Grammar.from_json_schema(schema, extra_properties=rng.random() < 0.3), json.dumps(value)


def _object(rng: random.Random, depth: int) -> tuple[dict[str, Any], Any]:
    members = {_name(rng): _member(rng, depth) for _ in range(rng.randint(2, 5))}
    properties = {name: schema for name, (schema, _) in members.items()}
    schema = {"type": "object", "properties": properties, "required": rng.sample(list(members), 1)}
    return schema, {name: value for name, (_, value) in members.items()}


def _member(rng: random.Random, depth: int) -> tuple[dict[str, Any], Any]:
    word, number = rng.choice(WORDS), rng.randrange(10**6)
    match rng.randrange(7 if depth else 5):
        case 0:
            return {"type": "string"}, " ".join(rng.sample(WORDS, 3))
        case 1:
            return {"type": "string", "maxLength": rng.randint(10, 5000)}, word
        case 2:
            return {"type": "string", "pattern": f"^{word}-[0-9a-f]{{1,{rng.randint(6, 40)}}}$"}, f"{word}-{number}"
        case 3:
            return {"type": "integer", "minimum": number // 2, "maximum": number * 2}, number
        case 4:
            return {"enum": [word, *(_name(rng) for _ in range(4))]}, word
        case 5:
            schema, value = _member(rng, depth - 1)
            return {"type": "array", "items": schema, "maxItems": rng.randint(2, 50)}, [value, value]
    return _object(rng, depth - 1)


def _name(rng: random.Random) -> str:
    return f"{rng.choice(WORDS)}_{rng.choice(WORDS)}_{rng.randrange(1000)}"


def query_requests(rng: random.Random) -> Requests:
    """Nested at random, so that new parser states never stop coming."""
    grammar = Grammar.builtin("sqlite")
    while True:
        yield grammar, _query(rng, depth=5) + ";"


def _query(rng: random.Random, depth: int) -> str:
    table = f"({_query(rng, depth - 1)})" if depth > 0 and rng.random() < 0.2 else _name(rng)
    return f"SELECT {_expression(rng, depth - 1)} FROM {table} WHERE {_expression(rng, depth - 1)}"


def _expression(rng: random.Random, depth: int) -> str:
    if depth <= 0 or rng.random() < 0.25:
        return rng.choice([_name(rng), str(rng.randrange(1000)), f"'{rng.choice(WORDS)}'"])
    if rng.random() < 0.15:
        return f"({_query(rng, depth)})"
    shape = rng.choice(["({} + {})", "({} AND {})", "({} < {})", "coalesce({}, {})", "CASE WHEN {} THEN {} END"])
    return shape.format(_expression(rng, depth - 1), _expression(rng, depth - 1))


if __name__ == "__main__":
    sys.exit(main())
