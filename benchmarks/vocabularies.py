"""Real tokenizers, from the llama-models package."""

import importlib
from dataclasses import dataclass
from functools import cache

import tiktoken

LLAMA_3 = "llama3"


@dataclass(frozen=True)
class Tokenizer:
    encoding: tiktoken.Encoding
    tokens: list[bytes | None]
    eos: int

    def encode(self, text: str) -> list[int]:
        return self.encoding.encode_ordinary(text)


@cache
def load(name: str) -> Tokenizer:
    """`llama3` is Llama 3's 128,256 tokens. `64k` is the first 64,000 of Llama 4's 200,000, and end-of-sequence.

    Byte-pair tokens are numbered in the order of their merges, so the first of them are a whole, smaller tokenizer.
    """
    if name == LLAMA_3:
        encoding = _encoding("llama3")
    else:
        whole, size = _encoding("llama4"), int(name.removesuffix("k")) * 1000
        ranks = {token: rank for token, rank in whole._mergeable_ranks.items() if rank < size}
        special = {"<|end_of_text|>": len(ranks)}
        encoding = tiktoken.Encoding(name, pat_str=whole._pat_str, mergeable_ranks=ranks, special_tokens=special)
    tokens: list[bytes | None] = [None] * encoding.n_vocab
    for token, rank in encoding._mergeable_ranks.items():
        tokens[rank] = token
    return Tokenizer(encoding, tokens, encoding.encode_single_token("<|end_of_text|>"))


@cache
def _encoding(model: str) -> tiktoken.Encoding:
    return importlib.import_module(f"llama_models.{model}.tokenizer").Tokenizer.get_instance().model
