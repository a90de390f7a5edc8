"""A small SentencePiece model with Ergo's control pieces, for the `ErgoTokenizer` that each server has."""

import json
import random

import sentencepiece
from cases import ROOT

from cfgdecode import Grammar, Matcher
from cfgdecode.hosts.serving.service import Service

CONTROLS = ["<ctrl0>", "<ctrl1>", "<ctrl2>", "<ctrl3>", "<ctrl4>", "<ctrl100>"]


def check_ergo_tokenizer(load, folder):
    """The tokenizer's own decoder judges what random walks write."""
    for adds_space in False, True:
        sentencepiece.SentencePieceTrainer.train(
            input=ROOT / "docs/serving.md",
            model_prefix=folder / "tokenizer",
            vocab_size=800,
            pad_id=3,
            byte_fallback=True,
            control_symbols=CONTROLS,
            add_dummy_prefix=adds_space,
            remove_extra_whitespaces=False,
            normalization_rule_name="identity",
            minloglevel=2,
        )
        tokenizer = load(str(folder / "tokenizer.model"))
        vocabulary, chance = Service(tokenizer, len(tokenizer) + 8).vocabulary, random.Random(0)
        grammar, prompt = Grammar.from_json_schema({"const": {"a key": "é 東京  the end"}}), tokenizer.encode("a")
        for canonical in [False, True] * 10:
            matcher, ids = Matcher(grammar, vocabulary, max_tokens=80, canonical=canonical), []
            while not matcher.is_finished:
                ids.append(chance.choice(matcher.allowed_tokens()))
                matcher.accept_token(ids[-1])
            assert json.loads(tokenizer.decode(prompt + ids[:-1])[1:]) == {"a key": "é 東京  the end"}
        named = Matcher(Grammar.token("<ctrl3>"), vocabulary)
        assert named.allowed_tokens() == [tokenizer.convert_tokens_to_ids("<ctrl3>")]
