"""A decoding loop of your own, for any host. Random scores stand in for a model, so this needs no download."""

import numpy as np

from cfgdecode import Grammar, Matcher, Vocabulary

tokens = [None, *(bytes([byte]) for byte in range(256)), b"allow ", b"deny ", b" to ", b" on "]
vocabulary = Vocabulary(tokens, eos_token_ids=0)
matcher = Matcher(Grammar.builtin("policy"), vocabulary, max_tokens=100)

random = np.random.default_rng(0)
bitmask = np.empty((1, (len(tokens) + 31) // 32), dtype=np.int32)
text = b""
while not matcher.is_finished:
    scores = random.normal(size=len(tokens))
    matcher.fill_bitmask(bitmask)
    allowed = np.unpackbits(bitmask.view(np.uint8), bitorder="little", count=len(tokens))
    token = np.where(allowed, scores, -np.inf).argmax()
    matcher.accept_token(token)
    text += tokens[token] or b""
print(text.decode())
