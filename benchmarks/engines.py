"""cfgdecode and its peers behind one interface. Each runs on one thread, with its defaults and its cheapest calls.

cfgdecode makes the masks that its hosts make by default: canonical ones, under a token budget.
"""

import importlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from cases import Case
from vocabularies import Tokenizer

OURS = "cfgdecode"

# The two calls of a step: accept a token, and write the next mask.
Calls = tuple[Callable[[int], Any], Callable[[], Any]]


class Engine(ABC):
    name: str  # also that of its module
    max_tokens = 32_768  # Only cfgdecode has a token budget. A server sets it to what is left of the context.

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.library = importlib.import_module(self.name)
        self.tokenizer = tokenizer
        self.bitmask = np.zeros((1, -(-len(tokenizer.tokens) // 32)), np.int32)
        self.vocabulary = self.make_vocabulary()

    def allows(self, token: int) -> bool:
        word, bit = divmod(token, 32)
        return bool(int(self.bitmask[0, word]) >> bit & 1)

    @abstractmethod
    def make_vocabulary(self) -> Any:
        """Everything that the engine prepares once for a tokenizer."""

    @abstractmethod
    def compile(self, case: Case) -> Any: ...

    @abstractmethod
    def begin(self, compiled: Any) -> Calls:
        """Starts a new sequence."""


class Cfgdecode(Engine):
    name = OURS

    def make_vocabulary(self) -> Any:
        tokenizer = self.tokenizer
        return self.library.Vocabulary(tokenizer.tokens, eos_token_ids=tokenizer.eos, encode=tokenizer.encode)

    def compile(self, case: Case) -> Any:
        method = "builtin" if case.kind == "builtin" else f"from_{case.kind}"
        return getattr(self.library.Grammar, method)(case.grammar, **case.options)

    def matcher(self, compiled: Any) -> Any:
        return self.library.Matcher(compiled, self.vocabulary, max_tokens=self.max_tokens, canonical=True)

    def begin(self, compiled: Any) -> Calls:
        matcher = self.matcher(compiled)
        return matcher.accept_token, partial(matcher.fill_bitmask, self.bitmask)


class Llguidance(Engine):
    name = "llguidance"

    def make_vocabulary(self) -> Any:
        from llguidance.tiktoken import lltokenizer_from_encoding

        return lltokenizer_from_encoding(self.tokenizer.encoding, eos_token=self.tokenizer.eos)

    def compile(self, case: Case) -> Any:
        text = json.dumps(case.grammar) if case.kind == "json_schema" else case.grammar
        matcher = self.library.LLMatcher(self.vocabulary, self.library.grammar_from(case.kind, text), log_level=0)
        if matcher.is_error():
            raise ValueError(matcher.get_error())
        return matcher

    def begin(self, compiled: Any) -> Calls:
        # One matcher is reset and used again, because it holds the lexer states that llguidance has built so far.
        compiled.reset()
        fill = partial(compiled.unsafe_compute_mask_ptr, self.bitmask.ctypes.data, self.bitmask.nbytes)
        return compiled.consume_token, fill


class Xgrammar(Engine):
    name = "xgrammar"

    def make_vocabulary(self) -> Any:
        tokens = [b"" if token is None else token for token in self.tokenizer.tokens]
        info = self.library.TokenizerInfo(tokens, stop_token_ids=self.tokenizer.eos)
        return self.library.GrammarCompiler(info, max_threads=1)

    def compile(self, case: Case) -> Any:
        if case.kind == "json_schema":
            return self.vocabulary.compile_json_schema(json.dumps(case.grammar), strict_mode=False)
        method = "compile_grammar" if case.kind == "gbnf" else f"compile_{case.kind}"
        return getattr(self.vocabulary, method)(case.grammar)

    def begin(self, compiled: Any) -> Calls:
        matcher = self.library.GrammarMatcher(compiled)
        return matcher.accept_token, partial(matcher.fill_next_token_bitmask, self.bitmask)


class Glrmask(Engine):
    name = "glrmask"

    def make_vocabulary(self) -> Any:
        texts = {token_id: token for token_id, token in enumerate(self.tokenizer.tokens) if token is not None}
        return self.library.Vocab.from_id_to_bytes(texts)

    def compile(self, case: Case) -> Any:
        read = getattr(self.library.Grammar, f"from_{case.kind}", None)
        if read is None:
            raise ValueError(f"it reads no {case.kind}")
        # GLRMask knows no end-of-sequence, so that token becomes the grammar's last symbol.
        ended = self.library.Expr.sequence(read(case.grammar), self.library.TokenSet([self.tokenizer.eos]))
        return self.library.Grammar.from_expr(ended).compile(self.vocabulary)

    def begin(self, compiled: Any) -> Calls:
        state = compiled.start()
        return state.commit_token, partial(state.fill_mask, self.bitmask[0])


ENGINES = {engine.name: engine for engine in (Cfgdecode, Llguidance, Xgrammar, Glrmask)}
