"""Random walks under a real vocabulary's masks, with special tokens and a budget. Outside parsers judge the text."""

import json
import random
import re
from functools import cache

import jsonschema
import lark
import numpy as np
import pytest

from cfgdecode import BudgetTooSmall, Grammar, Matcher, Reasoning, ToolCall, Tools, Vocabulary

pytestmark = pytest.mark.masks

MARKERS = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
QUERY = r"""
start: "SELECT" NAME ("," NAME)* "WHERE" NAME "=" (NUMBER | STRING)
NAME: /[a-z]+/
NUMBER: /[0-9]+/
STRING: /'[^'\x00]*'/
%ignore " "
%ignore /--[^\n\x00]*\n?/
"""
SCHEMAS = {
    'say "it"\n': {"type": "object", "properties": {"text": {"type": "string", "minLength": 3}}, "required": ["text"]},
    "add": {
        "type": "object",
        "properties": {"terms": {"type": "array", "items": {"type": "integer", "minimum": 5}, "minItems": 2}},
        "required": ["terms"],
    },
}
DEFINITIONS = [{"name": name, "parameters": schema} for name, schema in SCHEMAS.items()]


class Walker:
    """Llama 3's tokens, with MARKERS as "special" tokens, as "added" ones that have bytes, or left "plain"."""

    def __init__(self, kind):
        encoding = pytest.importorskip("llama_models.llama3.tokenizer").Tokenizer.get_instance().model
        tokens = [*sorted(encoding._mergeable_ranks, key=encoding._mergeable_ranks.get), None]
        self.stop, names = len(tokens) - 1, {}
        self.spellings = [token or b"" for token in tokens]
        for marker in MARKERS if kind != "plain" else ():
            names[marker] = len(tokens)
            tokens.append(marker.encode() if kind == "added" else None)
            self.spellings.append(marker.encode())
        self.vocabulary = Vocabulary(tokens, eos_token_ids=self.stop, token_names=names)
        self.bitmask = np.zeros((1, len(tokens) // 32 + 1), np.int32)
        # Tokens of any kind, single bytes, closing punctuation, and pieces of markers.
        patterns = [rb"(?s).", rb"(?s)^.\Z", rb"""["'\]}>]""", rb"^(</?|/|think|tool|_call|>.*|</?(think|tool_call)>)$"]
        self.pools = [np.array([bool(re.search(each, text)) for text in self.spellings]) for each in patterns]

    def walk(self, grammar, budget, rng):
        matcher, data = Matcher(grammar, self.vocabulary, max_tokens=budget), b""
        for _ in range(budget):
            matcher.fill_bitmask(self.bitmask)
            allowed = np.unpackbits(self.bitmask.view(np.uint8), bitorder="little")[: len(self.spellings)].view(bool)
            choices = np.flatnonzero(allowed & rng.choice(self.pools))
            token = int(rng.choice(choices if len(choices) else np.flatnonzero(allowed)))
            if token == self.stop or (allowed[self.stop] and rng.random() < 0.05):
                return data.decode()
            matcher.accept_token(token)
            data += self.spellings[token]
        pytest.fail(f"over budget: {data!r}")


walker = cache(Walker)
query_parser = cache(lambda: lark.Lark(QUERY))


def after_thinking(text, cap):
    thinking, end, answer = text.removeprefix("<think>").partition("</think>")
    assert end and len(thinking) <= cap
    return answer


def calls_in(text):
    """The calls, and the text outside them."""
    calls, outside = [], ""
    while "<tool_call>" in text:
        before, text = text.split("<tool_call>", 1)
        call, stop = json.JSONDecoder().raw_decode(text.lstrip())
        assert [*call] == ["name", "arguments"]
        jsonschema.validate(call["arguments"], SCHEMAS[call["name"]])
        text = re.fullmatch("(?s)[\n ]?</tool_call>(.*)", text.lstrip()[stop:])[1]
        calls, outside = [*calls, call], outside + before
    return calls, (outside + text).strip()


def judge_query(grammar, text):
    answer, _ = grammar.parse(text)
    assert after_thinking(text, 60).lstrip("\n") == answer
    query_parser().parse(answer)


def judge_required_calls(grammar, text):
    calls, outside = calls_in(after_thinking(text, len(text)))
    assert calls and not outside
    assert grammar.parse(text)[0].calls == [ToolCall(**call) for call in calls]


def judge_mixed_calls(grammar, text):
    reply = grammar.parse(text)
    calls, outside = calls_in(text)
    assert (reply.calls, reply.text) == ([ToolCall(**call) for call in calls], outside)


def judge_tag(grammar, text):
    assert calls_in(after_thinking(text, 20))[0]


def judge_blocks(grammar, text):
    blocks = re.findall("(?s)(#.*?</think>|[^\0]+)\0", text)
    assert len(blocks) in (2, 3) and "".join(block + "\0" for block in blocks) == text
    for block in blocks:
        if block.startswith("#"):
            assert re.fullmatch("(?s)#((?!</think>).){0,30}</think>", block)
        else:
            query_parser().parse(block)


def blocks():
    note = Grammar.sequence("#", Grammar.text_until("</think>", max_chars=30))
    return Grammar.sequence(Grammar.choice(note, Grammar.from_lark(QUERY)), "\0").repeat(at_least=2, at_most=3)


def tag():
    def one(name, schema):
        begin = f'<tool_call>\n{{"name": {json.dumps(name)}, "arguments": '
        return {"begin": begin, "content": {"type": "json_schema", "json_schema": schema}, "end": "}\n</tool_call>"}

    thinking = {"type": "tag", "begin": "<think>", "content": {"type": "any_text", "max_chars": 20}, "end": "</think>"}
    tags = [one(name, schema) for name, schema in SCHEMAS.items()]
    calls = {"type": "triggered_tags", "triggers": ["<tool_call>"], "tags": tags, "at_least_one": True}
    return Grammar.from_structural_tag({"format": {"type": "sequence", "elements": [thinking, calls]}})


CASES = {
    "query": (lambda: Reasoning(Grammar.from_lark(QUERY), max_chars=60), judge_query),
    "required calls": (lambda: Reasoning(Tools(DEFINITIONS, parallel=True), opened=False), judge_required_calls),
    "mixed calls": (lambda: Tools(DEFINITIONS, required=False, parallel=True), judge_mixed_calls),
    "blocks": (blocks, judge_blocks),
    "structural tag": (tag, judge_tag),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("kind", ["special", "added", "plain"])
def test_every_walk_ends_in_time_and_is_valid(kind, case):
    (make, judge), rng = CASES[case], random.Random(kind + case)
    grammar = make()
    with pytest.raises(BudgetTooSmall) as refusal:
        Matcher(grammar, walker(kind).vocabulary, max_tokens=0)
    for spare in 0, 1, 2, 5, 20, 50, 100, 200:
        text = walker(kind).walk(grammar, refusal.value.needed + spare, rng)
        assert grammar.matches(text)
        judge(grammar, text)
