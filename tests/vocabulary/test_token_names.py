"""A vocabulary's token names: given, read from tokenizers, and carried along."""

import pickle

import pytest

from cfgdecode import ArgumentError, ArgumentTypeError, Grammar, Matcher, Vocabulary, VocabularyError
from cfgdecode.vocabulary import for_logits

pytestmark = pytest.mark.masks


def named(vocabulary, name):
    return Matcher(Grammar.token(name), vocabulary).allowed_tokens()


def test_names_survive_pickling_and_other_stop_tokens():
    vocabulary = Vocabulary([None, None, b"a", b"b"], eos_token_ids=0, token_names={"<x>": 1})
    assert named(pickle.loads(pickle.dumps(vocabulary)), "<x>") == [1]
    assert Matcher(Grammar.token("<x>"), vocabulary, eos_token_ids=3).allowed_tokens() == [1]


def test_the_longest_name_in_a_marker_wins():
    vocabulary = Vocabulary([None, None, None, b">"], eos_token_ids=0, token_names={"<x>": 1, "<x>>": 2})
    assert Matcher(Grammar.text_until("<x>><x>", max_chars=0), vocabulary).count_acceptable([2, 1, 0]) == 3


@pytest.mark.parametrize(
    ("names", "error"),
    [
        (["<x>"], ArgumentTypeError),
        ({1: "<x>"}, ArgumentTypeError),
        ({"<x>": "1"}, ArgumentTypeError),
        ({"<x>": -1}, ArgumentError),
        ({"<x>": 2}, VocabularyError),
    ],
)
def test_bad_names(names, error):
    with pytest.raises(error):
        Vocabulary([None, b"a"], eos_token_ids=0, token_names=names)


def test_tiktoken():
    tiktoken = pytest.importorskip("tiktoken")
    ranks, special = {bytes([byte]): byte for byte in range(256)}, {"<|end|>": 256, "<|tool|>": 260}
    encoding = tiktoken.Encoding("bytes", pat_str=".", mergeable_ranks=ranks, special_tokens=special)
    assert named(Vocabulary.from_tiktoken(encoding, eos_token_ids=256), "<|tool|>") == [260]


def test_transformers():
    transformers, tokenizers = pytest.importorskip("transformers"), pytest.importorskip("tokenizers")
    backend = tokenizers.Tokenizer(tokenizers.models.BPE({"a": 0, "b": 1}, []))
    backend.decoder = tokenizers.decoders.ByteLevel()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="</s>")
    tokenizer.add_tokens(["<think>"])
    tokenizer.add_tokens(["<tool>"], special_tokens=True)
    vocabulary = Vocabulary.from_transformers(tokenizer, eos_token_ids=1)
    for name in "<think>", "<tool>", "</s>":
        assert named(vocabulary, name) == tokenizer.convert_tokens_to_ids([name])
    with pytest.raises(VocabularyError, match="does not have"):
        named(for_logits(vocabulary, 4), "<tool>")


def test_from_llama_cpp_needs_a_llama():
    with pytest.raises(ArgumentTypeError, match=r"llama_cpp\.Llama"):
        Vocabulary.from_llama_cpp("model.gguf")
