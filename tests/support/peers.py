"""The verdicts of llguidance and XGrammar on whole texts. Each reads its own dialect, over a vocabulary of bytes."""

from collections.abc import Callable
from functools import cache

import pytest

BYTES = [bytes([byte]) for byte in range(256)]
SPECIAL = {"<end>": 256, "<think>": 257, "</think>": 258}
END = SPECIAL["<end>"]

Judge = Callable[[str | list[int]], bool]  # It takes a text, or token ids.


class _ByteTokenizer:
    eos_token_id, bos_token_id = END, None
    tokens = (*BYTES, *map(str.encode, SPECIAL))
    special_token_ids = tuple(SPECIAL.values())

    def __call__(self, text):
        return list(text if isinstance(text, bytes) else text.encode())


@cache
def _llguidance_tokenizer():
    llguidance = pytest.importorskip("llguidance")
    return llguidance.LLTokenizer(llguidance.TokenizerWrapper(_ByteTokenizer()))


def _ids(text):
    return list(text.encode()) if isinstance(text, str) else text


def llguidance_judge(source: str) -> Judge:
    """Raises ValueError if llguidance refuses the grammar."""
    first = pytest.importorskip("llguidance").LLMatcher(_llguidance_tokenizer(), source, log_level=0)
    if first.is_error():
        raise ValueError(first.get_error())

    def accepts(text):
        matcher, ids = first.deep_copy(), _ids(text)
        return matcher.try_consume_tokens(ids) == len(ids) and not matcher.is_error() and matcher.is_accepting()

    return accepts


@cache
def _xgrammar_compiler():
    xgrammar = pytest.importorskip("xgrammar")
    vocabulary = xgrammar.TokenizerInfo([*BYTES, *[b""] * len(SPECIAL)], stop_token_ids=[END])
    return xgrammar.GrammarCompiler(vocabulary, max_threads=1, cache_enabled=False)


def xgrammar_judge(source: str) -> Judge:
    """Raises RuntimeError if XGrammar refuses the grammar."""
    matcher = pytest.importorskip("xgrammar").GrammarMatcher(_xgrammar_compiler().compile_grammar(source))

    def accepts(text):
        matcher.reset()
        if isinstance(text, str):
            return matcher.accept_string(text.encode()) and matcher.accept_token(END)
        return all(map(matcher.accept_token, [*text, END]))

    return accepts
