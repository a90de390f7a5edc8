"""A runtime whose model is a function of the text so far, for tests of the decoding loop that need no weights."""

import hashlib
import json
import re

import numpy as np

from cfgdecode import Generator, Vocabulary
from cfgdecode.decoding.sequences import Inputs
from cfgdecode.generation.calls import Memories
from cfgdecode.runtimes.base import Runtime, Session
from cfgdecode.runtimes.sessions import State

WORDS = ["ab", "ba", "abc", "cc", "12", "20", '":', '",', '{"', '"}', ' "', '\\"', "the", " the", "SELECT", " FROM"]
WORDS += ["frac", "new"]
TOKENS = [*[bytes([byte]) for byte in range(256)], *[word.encode() for word in WORDS], None, None]
STOP, REPLY = len(TOKENS) - 1, len(TOKENS) - 2  # REPLY ends each prompt.
_PIECE = re.compile(b"|".join(map(re.escape, sorted(TOKENS[256:-2], key=len, reverse=True))) + b"|.", re.DOTALL)


def encode(text):
    return [TOKENS.index(piece) for piece in _PIECE.findall(text if isinstance(text, bytes) else text.encode())]


def decode(ids):
    return b"".join(TOKENS[each] or b"" for each in ids)


VOCABULARY = Vocabulary(TOKENS, eos_token_ids=STOP, encode=encode)


def at_random(seed, spread=3.0):
    """A model whose scores depend on every id, so that a stale cache shows."""

    def scores(prompt, output):
        digest = hashlib.blake2b(repr((seed, prompt, output)).encode(), digest_size=8).digest()
        return np.random.default_rng(list(digest)).normal(0, spread, len(TOKENS))

    return scores


def meaning(*texts, reads_escapes=False):
    """A model that means to write one of the texts, each half as likely as the one before. Anywhere else it ends soon.

    With `reads_escapes` it goes on after an escape as if that were the character itself, as a real model does.
    """

    def scores(prompt, output):
        written, weights = decode(output), np.full(len(TOKENS), 1e-9)
        if reads_escapes:
            written = re.sub(rb'\\["nt\\]', lambda found: json.loads(b'"%s"' % found[0]).encode(), written)
        for rank, token in enumerate([STOP, *encode('"'), *encode("}]0")]):
            weights[token] = 1e-5 / 2**rank
        for rank, text in enumerate(map(str.encode, texts)):
            if text.startswith(written):
                weights[[*encode(text[len(written) :]), STOP][0]] += 0.5**rank
        return np.log(weights)

    return scores


class _Session(Session):
    most_rows = 4

    def __init__(self, runtime):
        super().__init__()
        self._runtime = runtime

    def forward(self, feeds):
        if not self._runtime.keeps_cache:
            self.clear()
        return super().forward(feeds)

    def longest_draft(self, row, length):
        return 8

    def cost(self, tokens):
        return 1 + tokens / 100

    def new_state(self):
        state = State()
        state.seen = []  # It stands for the keys and values. The scores come from it, and not from `ids`.
        return state

    def copy_state(self, state, length):
        other = self.new_state()
        other.ids, other.seen = state.ids[:length], state.seen[:length]
        return other

    def cut_state(self, state, length):
        del state.seen[length:]

    def compute(self, pieces):
        rows = []
        for state, ids, wanted, _ in pieces:
            before, state.seen = len(state.seen), state.seen + ids
            for index in wanted:
                seen = state.seen[: before + index + 1]
                rows.append(self._runtime.model(seen[: seen.index(REPLY)], seen[seen.index(REPLY) + 1 :]))
        return np.array(rows, np.float32).reshape(-1, len(TOKENS))

    def join_logits(self, logits):
        return np.concatenate(logits)

    def count_bytes(self, states):
        return 0


class _Runtime(Runtime):
    """It is its own formatter. `prompts` has the text of each chat that was encoded."""

    name, tokenizer, has_template, first_token = "scripted", None, True, None
    where_template_is = how_to_take_media = "nothing"

    def __init__(self, model, keeps_cache):
        self.model, self.keeps_cache, self.formatter, self.prompts = model, keeps_cache, self, []
        self.clear_cache()

    def vocabulary(self):
        return VOCABULARY

    def context_length(self):
        return None

    def session(self):
        return self._session

    def clear_cache(self):
        self._session = _Session(self)

    def encode_text(self, text):
        return [*encode(text), REPLY]

    def render(self, chat, settings):
        return "".join(f"[{message['role']}]{message['content']}" for message in chat)

    def encode_chat(self, chat, settings):
        self.prompts.append(self.render(chat, settings))
        return Inputs(self.encode_text(self.prompts[-1]))


def generator(model, *, keeps_cache=True):
    generate = object.__new__(Generator)
    generate._runtime, generate._memories = _Runtime(model, keeps_cache), Memories()
    return generate


def writing(*texts, **options):
    return generator(meaning(*texts, **options))


def last_prompt(generate):
    return generate._runtime.prompts[-1]
