"""What must hold for every grammar that a parser lets through."""

import pickle
from contextlib import suppress
from random import Random

from cfgdecode import BudgetTooSmall, Grammar, LimitExceeded, Matcher, Vocabulary

_TOKENS = [bytes([byte]) for byte in range(256)] + [b"ab", b"aa", b'",', b'":', b"10", "é".encode(), b"a\xc3"]
_END = len(_TOKENS)
_VOCABULARY = Vocabulary([*_TOKENS, None], eos_token_ids=_END, cache_bytes=2**20)


def as_text(data: bytes) -> str:
    """Lone surrogates are kept, since a Python caller can pass them."""
    try:
        return data.decode(errors="surrogatepass")
    except UnicodeDecodeError:
        return data.decode(errors="ignore")


def checked_sentences(grammar: Grammar, chance: Random, most_tokens: int) -> list[str]:
    """Walks the masks with a budget and without. No walk meets a dead end, and a pickled copy matches its text."""
    copy, sentences = pickle.loads(pickle.dumps(grammar)), []
    for budget in most_tokens, None:
        with suppress(BudgetTooSmall, LimitExceeded):
            text = _walk(Matcher(grammar, _VOCABULARY, max_tokens=budget), chance, most_tokens)
            assert text is not None or budget is None, "the walk did not end within its budget"
            if text is not None:
                assert copy.matches(text), f"the masks allow {text!r}, which does not match"
                sentences.append(text)
    return sentences


def _walk(matcher: Matcher, chance: Random, most_tokens: int) -> str | None:
    text = b""
    for _ in range(most_tokens):
        allowed = matcher.allowed_tokens()
        token = _END if matcher.can_end and chance.random() < 0.2 else chance.choice(allowed)
        matcher.accept_token(token)
        if token == _END:
            return text.decode()
        text += _TOKENS[token]
    return None
