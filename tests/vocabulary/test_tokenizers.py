"""Each token's bytes, judged by the tokenizer's own decoder."""

import gc
import importlib.util
import pickle
import random
import re
import shutil
import weakref
from functools import cache
from pathlib import Path

import pytest
import tiny
import transformers
from tokenizers import decoders

from cfgdecode import ArgumentTypeError, Grammar, Matcher, Vocabulary, VocabularyError
from cfgdecode.decoding.cursor import Constraint
from cfgdecode.vocabulary import tokenizers as token_bytes
from cfgdecode.vocabulary import tokens_of

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
T5 = "google/flan-t5-small"
BERT = "google-bert/bert-base-uncased"


def packaged(package, path):
    spec = importlib.util.find_spec(package)
    if spec is None:
        pytest.skip(f"{package} is not installed")
    return Path(spec.origin).parent / path


def llama3_file():
    return packaged("llama_models", "llama3/tokenizer.model")


def llama3_encoding():
    path = llama3_file()
    from llama_models.llama3.tokenizer import Tokenizer

    return Tokenizer(path).model


def llama3(_):
    from transformers.convert_slow_tokenizer import TikTokenConverter

    backend = TikTokenConverter(str(llama3_file()), extra_special_tokens=["<|begin_of_text|>", "<|end_of_text|>"])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend.converted(), eos_token="<|end_of_text|>")


def mistral(folder):
    shutil.copy(packaged("mistral_common", "data/tokenizer.model.v1"), folder / "tokenizer.model")
    return transformers.LlamaTokenizer.from_pretrained(folder)


def mistral_in_sentencepiece(_):
    from transformers.tokenization_utils_sentencepiece import SentencePieceBackend

    class Tokenizer(SentencePieceBackend):
        def convert_tokens_to_string(self, tokens):
            return self.sp_model.decode(tokens)

    path = packaged("mistral_common", "data/tokenizer.model.v1")
    return Tokenizer(vocab_file=str(path), bos_token="<s>", eos_token="</s>", unk_token="<unk>")


def mistral_common(file):
    def load(_):
        pytest.importorskip("mistral_common.tokens.tokenizers.mistral")
        return transformers.MistralCommonBackend(packaged("mistral_common", f"data/{file}"))

    return load


def from_hub(name, drops_space):
    return pytest.param((lambda _: tiny.pretrained_tokenizer(name), drops_space), id=name, marks=pytest.mark.model)


@pytest.fixture(
    scope="module",
    params=[
        from_hub(SMOL, False),
        from_hub("openai-community/gpt2", False),
        from_hub(T5, True),
        from_hub("FacebookAI/xlm-roberta-base", True),
        from_hub(BERT, True),
        pytest.param((llama3, False), id="llama3"),
        pytest.param((mistral, True), id="mistral"),
        pytest.param((mistral_in_sentencepiece, True), id="mistral in sentencepiece"),
        pytest.param((mistral_common("mistral_instruct_tokenizer_240323.model.v3"), True), id="mistral-common v3"),
        pytest.param((mistral_common("tekken_240718.json"), False), id="mistral-common tekken"),
        pytest.param((lambda _: transformers.ByT5Tokenizer(), False), id="byt5"),
    ],
)
def real(request, tmp_path_factory):
    load, drops_space = request.param
    tokenizer = load(tmp_path_factory.mktemp("tokenizer"))
    decode = cache(lambda *ids: tokenizer.decode(list(ids), skip_special_tokens=True))
    return tokenizer, Vocabulary.from_transformers(tokenizer), drops_space, decode


def is_utf8(data):
    return data.decode(errors="ignore").encode() == data


def test_every_whole_token_decodes_to_its_bytes(real):
    tokenizer, vocabulary, drops_space, decode = real
    assert len(vocabulary) == len(tokenizer)
    assert tokens_of(vocabulary).table.drops_first_space == drops_space
    assert all(tokens_of(vocabulary).texts[each] is None for each in tokenizer.all_special_ids)
    anchor = tokenizer.encode("a", add_special_tokens=False)
    ids = anchor + [each for each, token in enumerate(tokens_of(vocabulary).texts) if token and is_utf8(token)] + anchor
    assert len(ids) > 0.33 * len(vocabulary)
    joined = b"".join(tokens_of(vocabulary).texts[each] for each in ids).decode()
    is_same = decode(*ids) == (joined.removeprefix(" ") if drops_space else joined)
    assert is_same  # Not inline: pytest would take minutes to show the difference.


def test_tokens_that_split_characters_join_up_again(real):
    tokenizer, vocabulary, drops_space, decode = real
    ids = tokenizer.encode("naïve 東京 𝔘𝔫𝔦 🦩\n\tꙮ  end", add_special_tokens=False)
    joined = b"".join(tokens_of(vocabulary).texts[each] or b"" for each in ids).decode()
    assert decode(*ids) == (joined.removeprefix(" ") if drops_space else joined)


@pytest.mark.parametrize("pattern", ["yes|no", " ?[a-z]{1,6}( [a-zé]{1,4})?", r"[0-9]{1,3}\.[0-9]", "(?s).{1,5}x"])
@pytest.mark.masks
def test_what_the_tokenizer_decodes_from_a_walk_is_a_sentence(real, pattern):
    _, vocabulary, _, decode = real
    rng = random.Random(pattern)
    constraint = Constraint(Grammar.from_regex(pattern), vocabulary, vocabulary.eos_token_ids, 7)
    for _ in range(15):
        matcher, ids = constraint.start.fork(), []
        while not matcher.is_finished:
            ids.append(rng.choice(tiny.allowed(matcher, len(vocabulary))))
            matcher.accept_token(ids[-1])
        assert len(ids) <= 7
        assert re.fullmatch(pattern, decode(*ids)), ids


def test_llama3_from_tiktoken():
    encoding = llama3_encoding()
    vocabulary = Vocabulary.from_tiktoken(encoding, eos_token_ids=[128001, 128009])
    assert len(vocabulary) == 128256
    assert tokens_of(vocabulary).texts[:128000] == tuple(map(encoding.decode_single_token_bytes, range(128000)))
    assert set(tokens_of(vocabulary).texts[128000:]) == {None}
    matcher = Matcher(Grammar.from_regex("🦩+"), vocabulary)
    matcher.accept_tokens([*encoding.encode("🦩🦩"), 128009])
    assert matcher.is_finished


@pytest.mark.model
def test_smollm2_has_special_tokens_that_all_special_ids_leaves_out():
    vocabulary = Vocabulary.from_transformers(tiny.pretrained_tokenizer(SMOL))
    assert [each for each, token in enumerate(tokens_of(vocabulary).texts) if token is None] == list(range(17))
    assert len([token for token in tokens_of(vocabulary).texts if token and len(token) == 1]) == 256 - 21


@pytest.mark.model
def test_t5_cannot_write_an_object():
    vocabulary = Vocabulary.from_transformers(tiny.pretrained_tokenizer(T5))
    with pytest.raises(VocabularyError, match=r"cannot spell '\{'"):
        Constraint(Grammar.from_regex(r"\{a"), vocabulary, vocabulary.eos_token_ids, None)


def test_a_tokenizer_is_read_once(monkeypatch):
    tokenizer = tiny.byte_level()
    first = Vocabulary.from_transformers(tokenizer)
    monkeypatch.delattr(token_bytes, "read_transformers")
    assert Vocabulary.from_transformers(tokenizer) is first
    other = Vocabulary.from_transformers(tokenizer, eos_token_ids=[tiny.PAD, tiny.EOS])
    assert (other.eos_token_ids, first.eos_token_ids) == ((tiny.PAD, tiny.EOS), (tiny.EOS,))
    assert other._stop_set.engine is first._stop_set.engine
    tokenizer.eos_token = "<s>"
    assert Vocabulary.from_transformers(tokenizer).eos_token_ids == (tiny.BOS,)


def test_a_tokenizer_is_not_kept_alive():
    tokenizer = tiny.byte_level()
    vocabulary = weakref.ref(Vocabulary.from_transformers(tokenizer))
    del tokenizer
    gc.collect()
    assert vocabulary() is None


def test_added_tokens_are_noticed():
    tokenizer = tiny.byte_level()
    size = len(Vocabulary.from_transformers(tokenizer))
    tokenizer.add_tokens(["é x", "éé"])
    assert tokens_of(Vocabulary.from_transformers(tokenizer)).texts[size:] == ("é x".encode(), b"\xe9\xe9")
    tokenizer.add_tokens(["a"], special_tokens=True)  # The size stays the same.
    assert tokens_of(Vocabulary.from_transformers(tokenizer)).texts[tokenizer.convert_tokens_to_ids("a")] is None


def test_a_tokenizer_without_an_end_needs_to_be_told_one():
    tokenizer = tiny.from_pieces(tiny.PIECES, decoders.Metaspace(), eos_token=None)
    with pytest.raises(VocabularyError, match="pass eos_token_ids"):
        Vocabulary.from_transformers(tokenizer)
    assert Vocabulary.from_transformers(tokenizer, eos_token_ids=iter([1])).eos_token_ids == (1,)


@pytest.mark.parametrize(
    "decoder",
    [decoders.BPEDecoder(), decoders.CTC(), decoders.Sequence([decoders.Fuse(), decoders.Replace("ab", "")])],
)
def test_a_decoder_that_does_not_join_tokens_is_refused(decoder):
    with pytest.raises(VocabularyError, match="its decoder has the step"):
        Vocabulary.from_transformers(tiny.from_pieces(tiny.PIECES, decoder))


def test_a_python_tokenizer_of_no_known_kind_is_refused():
    class Shouting(transformers.ByT5Tokenizer):
        def convert_tokens_to_string(self, tokens):
            return super().convert_tokens_to_string(tokens).upper()

    with pytest.raises(VocabularyError, match="Shouting does not decode by joining"):
        Vocabulary.from_transformers(Shouting())


class Wrapper:
    """As the servers' own classes, which have only a part of transformers' interface."""

    def __init__(self, **attributes):
        vars(self).update(attributes)


@pytest.mark.parametrize("name", ["sp", "sp_model"])
def test_a_wrapped_sentencepiece_model_is_read_as_transformers_reads_it(name):
    usual = mistral_in_sentencepiece(None)
    wrapper = Wrapper(eos_token_id=2, **{name: usual.sp_model})
    read, expected = (tokens_of(Vocabulary.from_transformers(each)).table for each in (wrapper, usual))
    assert read[:5] == expected[:5]
    assert pickle.loads(pickle.dumps(read.encode))("a b") == expected.encode("a b")
    with pytest.raises(VocabularyError, match="no end-of-sequence token"):
        Vocabulary.from_transformers(Wrapper(eos_token_id=-1, **{name: usual.sp_model}))


def test_a_wrapped_tiktoken_encoding():
    encoding = llama3_encoding()
    vocabulary = Vocabulary.from_transformers(Wrapper(eos_token_id=128009, tokenizer=encoding))
    assert tokens_of(vocabulary).texts == tokens_of(Vocabulary.from_tiktoken(encoding, eos_token_ids=0)).texts


def test_a_tokenizer_that_lacks_a_part_of_the_interface_is_refused_with_the_cause():
    class Partial(Wrapper):
        def __len__(self):
            return 1

    with pytest.raises(VocabularyError, match=r"reading Wrapper raised TypeError: .*len"):
        Vocabulary.from_transformers(Wrapper(convert_ids_to_tokens=list))
    tokenizer = Partial(convert_ids_to_tokens=list, decode=str, all_special_ids=[], eos_token_id=0)
    with pytest.raises(VocabularyError, match=r"reading Partial raised AttributeError: .*added_tokens_decoder"):
        Vocabulary.from_transformers(tokenizer)


@pytest.mark.parametrize("wrong", ["gpt2", None, 3])
def test_what_is_no_tokenizer(wrong):
    with pytest.raises(ArgumentTypeError, match="transformers tokenizer"):
        Vocabulary.from_transformers(wrong)
    with pytest.raises(ArgumentTypeError, match="tiktoken"):
        Vocabulary.from_tiktoken(wrong, eos_token_ids=0)


@pytest.mark.masks
def test_pickling():
    vocabulary = Vocabulary.from_transformers(tiny.metaspace(), eos_token_ids=[1, 5])
    copy = pickle.loads(pickle.dumps(vocabulary))
    assert (tokens_of(copy).table[:-1], copy.eos_token_ids) == (tokens_of(vocabulary).table[:-1], (1, 5))
    forced = [Matcher(Grammar.literal(" yes no ab"), each).forced_tokens() for each in (copy, vocabulary)]
    assert forced[0] == forced[1] != []
    grammar = Grammar.from_regex("[ab ]+")
    assert Matcher(grammar, copy).allowed_tokens() == Matcher(grammar, vocabulary).allowed_tokens() != []


class InBytes(transformers.PreTrainedTokenizer):
    """As GLM-4's: its tokens are bytes, but for the special ones."""

    def __init__(self):
        self.pieces = [*(bytes([byte]) for byte in range(256)), b" the", "é".encode(), b"\xe6\x97"]
        super().__init__(eos_token="<end>")

    vocab_size = 259

    def get_vocab(self):
        return {piece: each for each, piece in enumerate(self.pieces)}

    def _tokenize(self, text):
        return [bytes([byte]) for byte in text.encode()]

    def _convert_token_to_id(self, token):
        return self.get_vocab().get(token)

    def _convert_id_to_token(self, index):
        return self.pieces[index]

    def convert_tokens_to_string(self, tokens):
        return b"".join(each if isinstance(each, bytes) else each.encode() for each in tokens).decode(errors="replace")


def test_tokens_that_are_bytes():
    tokens = tokens_of(Vocabulary.from_transformers(tokenizer := InBytes()))
    assert tokens.texts == (*tokenizer.pieces, None) and tokens.names.ids == {"<end>": 259}
    assert tokens.table.encode("ab") == [97, 98]


@pytest.mark.parametrize("make", [tiny.byte_level, tiny.byte_fallback])
def test_a_custom_decoder_is_read_by_trial(make):
    class Decoder:
        is_odd = False

        def decode_chain(self, pieces):
            return [usual.decode(pieces).replace("x", "y" if self.is_odd else "x")]

    plain, custom, odd = make(), make(), make()
    usual, changing = plain.backend_tokenizer.decoder, Decoder()
    changing.is_odd = True
    custom.backend_tokenizer.decoder, odd.backend_tokenizer.decoder = map(
        decoders.Decoder.custom, [Decoder(), changing]
    )
    expected, read = (tokens_of(Vocabulary.from_transformers(each)).table for each in (plain, custom))
    assert read[:3] == expected[:3]
    with pytest.raises(VocabularyError, match="does not decode by joining"):
        Vocabulary.from_transformers(odd)
