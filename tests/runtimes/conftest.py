"""These tests run on every runtime that is installed. `make test-runtimes` installs each in turn."""

import functools

import models
import pytest

from cfgdecode import Generator, Matcher
from cfgdecode.decoding.closing import closing_tokens
from cfgdecode.decoding.escapes import Escaper
from cfgdecode.decoding.sequences import End, Sequence


@pytest.fixture(scope="session", params=models.INSTALLED)
def runtime(request):
    return request.param


@pytest.fixture(scope="session")
def path_of(runtime, tmp_path_factory):
    return functools.cache(lambda kind: models.save(runtime, kind, tmp_path_factory.mktemp(kind)))


@pytest.fixture
def load(runtime, path_of):
    def loaded(kind="attention", **keywords):
        if runtime == "llama.cpp":  # Threads only slow a tiny model down.
            keywords = {"n_threads": 1, "n_threads_batch": 1, **keywords}
        return Generator.from_pretrained(path_of(kind), runtime=runtime, **keywords)

    return loaded


@pytest.fixture
def generate(load):
    return load()


@pytest.fixture(params=[*models.KINDS, "attention, loaded by the caller", "sliding, loaded by the caller"])
def each_kind(request, runtime, load, path_of):
    """A `Llama` of the caller's own has room for one sequence, and may keep only the window of a sliding layer."""
    kind, _, by_caller = request.param.partition(", ")
    if not by_caller:
        return load(kind)
    if runtime != "llama.cpp":
        pytest.skip("it is the same model")
    import llama_cpp

    small = {"n_batch": 32, "n_ubatch": 16, "swa_full": False, "n_threads": 1, "n_threads_batch": 1}
    return Generator(llama_cpp.Llama(str(path_of(kind)), n_ctx=models.CONTEXT, verbose=False, **small))


@pytest.fixture
def check_greedy(monkeypatch):
    """Checks the outputs since the last check: each token is the best that a matcher allows, by a plain pass.

    A token that is nearly as good passes too, since the two round differently.
    """
    monkeypatch.setattr(Escaper, "rewrite", lambda *_: None)  # An escape is not the best token under the mask.
    ended, finish = [], Sequence.finish
    monkeypatch.setattr(Sequence, "finish", lambda self, end: (ended.append(self), finish(self, end))[1])

    def check(generate):
        sequences, ended[:] = [each for each in ended if each.end is not End.ERROR], []
        assert sequences
        for sequence in sequences:
            task, logits = sequence.task, models.plain_logits(generate.model, sequence.ids[:-1])
            matcher = task.constraint and Matcher(task.constraint.grammar, task.vocabulary, canonical=True)
            for scores, token in zip(logits[len(task.inputs.ids) - 1 :], sequence.output, strict=True):
                if matcher and task.constraint.closes_json and closing_tokens(matcher, []):
                    break  # The model is not asked about the last whitespace.
                allowed = matcher.allowed_tokens() if matcher else range(len(scores))
                assert token in allowed and scores[token] >= scores[allowed].max() - 0.05, sequence.text
                if matcher:
                    matcher.accept_token(token)

    return check
