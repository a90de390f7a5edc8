"""Small tokenizers of each family and randomly initialised models, made with no download."""

from functools import cache

import numpy as np
import pytest

# A test module that imports this one first is skipped where these are missing.
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers  # noqa: E402

torch.set_num_threads(1)  # Threads only slow tiny models down, and badly so on a busy machine.

CORPUS = [
    'yes no maybe, the cat sat on the mat. {"name": "Bob", "age": 31, "tags": ["a", "b"]} true false null',
    "a ab abc b ba c 0 1 12 123 2024 4 5 6 7 8 9 naïve café",
]
CHAT_TEMPLATE = (
    "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}"
    "{% if add_generation_prompt %}[assistant]{{ opening }}{% endif %}"
)
SPECIAL = ["<pad>", "</s>", "<unk>", "<s>"]
PAD, EOS, UNK, BOS = range(4)


def wrap(backend, **settings):
    names = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>", "bos_token": "<s>"}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **(names | settings))


def from_pieces(pieces, decoder, **settings):
    backend = Tokenizer(models.Unigram([(piece, -1.0) for piece in SPECIAL + pieces], unk_id=UNK))
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    backend.decoder = decoder
    return wrap(backend, **settings)


def byte_level():
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=320, special_tokens=SPECIAL, initial_alphabet=alphabet, show_progress=False
    )
    backend.train_from_iterator(CORPUS, trainer)
    return wrap(backend)


def sentencepiece_decoder():
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    return decoders.Sequence(steps)


PIECES = ["▁", "▁▁", "▁yes", "▁no", "▁a", "▁▁a", "ab", "▁ab", *"abcdefghijklmnopqrstuvwxyz0123456789.,"]


def byte_fallback():
    return from_pieces([*(f"<0x{byte:02X}>" for byte in range(256)), *PIECES], sentencepiece_decoder())


def metaspace():
    return from_pieces(PIECES, decoders.Metaspace())


def with_preferences(model):
    # Large weights give each prompt and position its own preferences, as a trained model has.
    with torch.no_grad():
        for weights in model.parameters():
            if weights.ndim > 1:
                weights.normal_(std=0.4)
    return model.eval()


def _ids():
    return {"pad_token_id": PAD, "eos_token_id": EOS, "bos_token_id": BOS}


def llama(width, seed=0):
    torch.manual_seed(seed)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    return with_preferences(
        transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=width, **sizes, **_ids()))
    )


def gpt2(width, positions):
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=width, n_positions=positions, n_embd=16, n_layer=1, n_head=2, **_ids())
    return with_preferences(transformers.GPT2LMHeadModel(config))


def t5(width):
    torch.manual_seed(0)
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(vocab_size=width, decoder_start_token_id=PAD, **sizes, **_ids())
    return with_preferences(transformers.T5ForConditionalGeneration(config))


class Script(transformers.LogitsProcessor):
    """Makes any model want these ids, and then the last of them for ever."""

    def __init__(self, ids):
        self.ids, self.start = ids, None

    def __call__(self, input_ids, scores):
        if self.start is None:
            self.start = input_ids.shape[1]
        wanted = self.ids[min(input_ids.shape[1] - self.start, len(self.ids) - 1)]
        return scores + 1000.0 * (torch.arange(scores.shape[1]) == wanted)


def wanting(tokenizer, text, *, then_stop=True):
    """Keywords under which the model's first choices spell `text`."""
    return {"logits_processor": [Script(tokenizer.encode(text, add_special_tokens=False) + [EOS] * then_stop)]}


class Passes:
    """Counts a model's forward passes inside `with`, and calls `on_pass` with each one's number before it."""

    def __init__(self, model, on_pass=lambda count: None):
        self.model, self.on_pass, self.count = model, on_pass, 0

    def _hook(self, *_):
        self.count += 1
        self.on_pass(self.count)

    def __enter__(self):
        self.handle = self.model.register_forward_pre_hook(self._hook)
        return self

    def __exit__(self, *_):
        self.handle.remove()


@cache
def pretrained_tokenizer(name):
    return transformers.AutoTokenizer.from_pretrained(name)


def allowed(matcher, size):
    bitmask = np.full((1, size // 32 + 2), -1, dtype=np.int32)
    matcher.fill_bitmask(bitmask)
    return np.flatnonzero(np.unpackbits(bitmask.view(np.uint8), bitorder="little")).tolist()
