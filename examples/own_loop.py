"""A decoding loop of your own, for any host. Random scores stand in for a model, so this needs no download."""

import re

import numpy as np

from cfgdecode import Grammar, Matcher, Vocabulary

words = [b"policy", b"allow", b"deny", b"group", b"anyone", b"when", b" to", b" on"]
tokens = [None, *(bytes([byte]) for byte in range(256)), *words]
random = np.random.default_rng(0)


def encode(text: str) -> list[int]:
    return [tokens.index(piece) for piece in re.findall(b"|".join(words) + b"|(?s:.)", text.encode())]


def forward(new_ids: list[int]) -> np.ndarray:
    """A model would add these to its cache in one pass, and give the scores after the last."""
    return random.normal(size=len(tokens))


vocabulary = Vocabulary(tokens, eos_token_ids=0, encode=encode)
matcher = Matcher(Grammar.builtin("policy"), vocabulary, max_tokens=100, canonical=True)

bitmask = np.empty((1, (len(tokens) + 31) // 32), dtype=np.int32)
output: list[int] = []
fed = 0
while not matcher.is_finished:
    forced = matcher.forced_tokens()  # These need no pass of their own.
    matcher.accept_tokens(forced)
    output += forced
    scores, fed = forward(output[fed:]), len(output)
    matcher.fill_bitmask(bitmask)
    allowed = np.unpackbits(bitmask.view(np.uint8), bitorder="little", count=len(tokens))
    output.append(int(np.where(allowed, scores, -np.inf).argmax()))
    matcher.accept_token(output[-1])
print(b"".join(tokens[each] or b"" for each in output).decode())
