"""The llama.cpp and Outlines processors, with stand-ins for those hosts. tests/hosts/real/ has the real ones."""

import importlib
import re
import sys
import warnings
from types import SimpleNamespace

import numpy as np
import pytest

from cfgdecode import (
    ArgumentError,
    BudgetWarning,
    CfgdecodeError,
    DeadEnd,
    Grammar,
    Matcher,
    TokenRejected,
    Vocabulary,
    _core,
)
from cfgdecode.hosts.llama_cpp import LogitsProcessor
from cfgdecode.vocabulary import tokens_of

pytestmark = pytest.mark.masks

TOKENS = [b"", b"a", b"b", b".", b"?"]
SENTENCE = Grammar.from_regex(r"[ab]+\.")


class Llama:
    """It likes higher ids better, but "." least. Here an exception from a processor fails the test."""

    model = draft_model = None

    def n_vocab(self):
        return len(TOKENS)

    def n_ctx(self):
        return 12

    def detokenize(self, ids, special=False):
        return b"".join(TOKENS[each] for each in ids)

    def __call__(self, prompt, processors, on_step=lambda ids: None):
        self._sampler, ids = object(), list(prompt)
        while len(ids) < self.n_ctx():
            on_step(ids)
            scores = np.array([[0, 0], [2, 0], [3, 0], [1, 0], [4, 0]], dtype=np.float32)[:, 0]
            for processor in processors:
                scores[:] = processor(np.array(ids, dtype=np.intc), scores)
            if not scores.argmax():
                break
            ids.append(scores.argmax())
        return self.detokenize(ids[len(prompt) :]).decode()


@pytest.fixture
def llama(monkeypatch):
    native = SimpleNamespace(llama_model_get_vocab=lambda model: None, llama_vocab_is_eog=lambda _, each: each == 0)
    monkeypatch.setitem(sys.modules, "llama_cpp", native)
    return Llama()


def failing_at(length, error, monkeypatch):
    def raising(*_):
        raise error

    def on_step(ids):
        monkeypatch.setattr(Matcher, "fill_bitmask", raising if len(ids) == length else _core.Matcher.fill_bitmask)

    return on_step


def test_the_budget_is_the_limit_or_the_room_in_the_context(llama):
    with pytest.warns(BudgetWarning), LogitsProcessor(SENTENCE, llama, max_tokens=5) as processor:
        assert llama([4], [processor]) == "bbb."
        assert llama([4] * 9, processor) == "b."


def test_a_new_completion_starts_anew_even_if_it_looks_like_a_step(llama):
    with LogitsProcessor(Grammar.from_regex("ab?"), llama, max_tokens=9) as processor:
        assert llama([4], [processor]) == "ab"
        assert llama([4, 1, 2, 2], [processor]) == "ab"


@pytest.mark.parametrize("error", [DeadEnd("no way on"), KeyboardInterrupt()])
def test_a_failure_ends_the_text_and_the_block_raises_it(llama, monkeypatch, error):
    processor, texts = LogitsProcessor(Grammar.from_regex("b{4}"), llama), []
    with pytest.raises(type(error)), processor:
        texts.append(llama([4], [processor], failing_at(3, error, monkeypatch)))
        texts.append(llama([4] * 4, [processor], failing_at(3, error, monkeypatch)))
    with processor:
        texts.append(llama([4], [processor]))
    assert texts == ["bb", "bbbb", "bbbb"]


def test_outside_a_block_the_completion_raises_the_failure(llama, monkeypatch, caplog):
    processor = LogitsProcessor(Grammar.from_regex("b{4}"), llama)
    with pytest.raises(DeadEnd, match="no way on"):
        llama([4], [processor], failing_at(3, DeadEnd("no way on"), monkeypatch))
    assert "no way on" in caplog.text and "detokenize" not in vars(llama)
    monkeypatch.setattr(Matcher, "fill_bitmask", _core.Matcher.fill_bitmask)
    assert llama([4], [processor]) == "bbbb"


def test_every_shortened_completion_warns_once_inside_a_block_or_not(llama):
    processor = LogitsProcessor(SENTENCE, llama, max_tokens=4)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")  # Python's own setting, which shows a message once for each line.
        for _ in range(2):
            llama([4], [processor])
            with processor:
                llama([4], [processor])
                llama([4], [processor])
    assert [each.category for each in caught] == [BudgetWarning] * 6


@pytest.mark.parametrize("max_tokens", [None, 0, -1])
def test_no_limit_is_said_as_the_host_says_it(llama, max_tokens):
    with LogitsProcessor(SENTENCE, llama, max_tokens=max_tokens) as processor:
        assert llama([4], [processor]) == "b" * 11


def test_a_token_that_escaped_the_mask_is_a_failure(llama):
    with pytest.raises(TokenRejected), LogitsProcessor(SENTENCE, llama) as processor:
        llama([4], [processor, lambda ids, scores: np.arange(5.0) if len(ids) == 1 else scores])


def test_a_step_that_the_host_skipped_is_checked_at_the_next(llama):
    def skipping(processor, preferred):
        return [lambda ids, scores: np.eye(5)[preferred] if len(ids) == 2 else processor(ids, scores)]

    with LogitsProcessor(Grammar.from_regex(r"ba\."), llama) as processor:
        assert llama([4], skipping(processor, 1)) == "ba."
    with pytest.raises(TokenRejected), processor:
        llama([4], skipping(processor, 4))


def test_the_grammar_wins_over_an_earlier_ban(llama):
    with LogitsProcessor(Grammar.from_regex("b|ba"), llama) as processor:
        assert re.fullmatch("b|ba", llama([4], [lambda ids, scores: scores - np.inf, processor]))


def test_misuse_is_raised(llama):
    with pytest.raises(ArgumentError, match="never called"), LogitsProcessor(SENTENCE, llama):
        llama([4], [])
    with pytest.raises(ArgumentError, match="another Llama"), LogitsProcessor(SENTENCE, llama) as processor:
        processor(np.zeros(1, dtype=np.intc), np.zeros(9, dtype=np.float32))
    llama.draft_model = object()
    with pytest.raises(ArgumentError, match="draft_model"):
        LogitsProcessor(SENTENCE, llama)


def import_outlines_processor(monkeypatch, modules):
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    try:
        return importlib.import_module("cfgdecode.hosts.outlines").LogitsProcessor
    finally:
        sys.modules.pop("cfgdecode.hosts.outlines", None)


def test_outlines_hands_over_to_the_models_host(llama, monkeypatch):
    class Base:
        def __init__(self, tensor_library_name):
            pass

        def __call__(self, ids, logits):
            return self.process_logits(ids[None], logits[None])[0]

    class Model:
        model, tensor_library_name = llama, "numpy"

    stand_in = SimpleNamespace(LlamaCpp=Model, Transformers=type("Transformers", (), {}), OutlinesLogitsProcessor=Base)
    made = import_outlines_processor(monkeypatch, dict.fromkeys(["outlines.models", "outlines.processors"], stand_in))
    with pytest.warns(BudgetWarning), made(SENTENCE, Model(), max_tokens=4) as processor:
        processor.reset()
        assert llama([4], [processor]) == "bb."
    with pytest.raises(DeadEnd), processor:
        llama([4], [processor], failing_at(2, DeadEnd("no way on"), monkeypatch))
    with pytest.raises(ArgumentError, match="from_llamacpp; got Llama"):
        made(SENTENCE, llama)


def test_without_outlines_the_error_says_what_to_install(monkeypatch):
    with pytest.raises(CfgdecodeError, match="pip install outlines"):
        import_outlines_processor(monkeypatch, {"outlines": None})


def test_a_tokenizer_that_drops_the_space_of_a_lone_token(llama):
    class Own:
        pieces = (b"", b"a", b" b", b"\xc3", b" a")

        def detokenize(self, ids, prev_tokens=(), special=False):
            whole, before = (
                b"".join(self.pieces[x] for x in each).decode(errors="replace").removeprefix(" ").encode()
                for each in ([*prev_tokens, *ids], prev_tokens)
            )
            return whole[len(before) :]

    llama.tokenizer_ = Own()
    llama.detokenize = llama.tokenizer_.detokenize
    assert tokens_of(Vocabulary.from_llama_cpp(llama)).texts == (None, b"a", b" b", None, b" a")
