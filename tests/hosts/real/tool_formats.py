"""Random walks through the constraint that a server makes for a tool format."""

import json
import random
import re

import xgrammar

from cfgdecode import Matcher, Vocabulary
from cfgdecode.hosts.serving.grammars import compile_source
from cfgdecode.hosts.serving.settings import Settings

ARGUMENTS = {
    "type": "object",
    "properties": {
        "unit": {"enum": ["C", "F"]},
        "hours": {"type": "integer", "minimum": 3},
        "city": {"type": "string"},
        "days": {"type": "array", "items": {"type": "integer"}},
    },
    "required": ["unit", "city"],
    "additionalProperties": False,
}
SPECIAL = re.compile(r"<\|\w+\|>|<ctrl\d+>|<｜[^<>｜]+｜>")


def walks(kind, source, count=3):
    """On a vocabulary of ASCII and what else the source has, in which what looks like a special token is one."""
    if kind == "STRUCTURAL_TAG":  # Tokens that are given by their ids get names.
        source = re.sub(r"(?<=[ \[:,])(2\d{5})(?=[,}\]])", r'"<|\1|>"', source)
    plain = json.dumps(json.loads(source), ensure_ascii=False) if kind != "GRAMMAR" else source
    names = sorted(set(SPECIAL.findall(plain))) if kind == "STRUCTURAL_TAG" else []
    texts = ["", *names, *sorted({*map(chr, range(9, 127)), *plain, "｜"}), "forecast"]
    tokens = [None if each <= len(names) else text.encode() for each, text in enumerate(texts)]
    vocabulary = Vocabulary(tokens, eos_token_ids=0, token_names={name: 1 + each for each, name in enumerate(names)})
    grammar, generator = compile_source(kind, source, "compact", Settings(key_order="declared")), random.Random(0)
    for _ in range(count):
        matcher, text = Matcher(grammar, vocabulary, max_tokens=600), ""
        while not matcher.is_finished:
            matcher.accept_token(token := generator.choice(matcher.allowed_tokens()))
            text += texts[token]
        yield text


def check(kind, source, *, must_call):
    assert not must_call or any("forecast" in text for text in walks(kind, source, 30))
    for text in walks(kind, source):
        if kind == "STRUCTURAL_TAG" and "format" in json.loads(source) and not re.search('"type": ?"token', source):
            # It takes fewer spellings of JSON than there are, so escapes and exponents are not compared.
            is_plain = not re.search(r"\\|\d[eE]|-0", text)
            theirs = xgrammar.Grammar.from_structural_tag(source)
            assert not is_plain or xgrammar.testing._is_grammar_accept_string(theirs, text), text
