"""What only the llama.cpp runtime has: GGUF files, and a `Llama` that the caller may go on using."""

import ctypes
import gc
import weakref

import models
import numpy as np
import pytest

from cfgdecode import ArgumentError, Generator, Grammar

llama_cpp = pytest.importorskip("llama_cpp")
gguf = pytest.importorskip("gguf")

from cfgdecode.runtimes.llama_cpp.context import Context, Token  # noqa: E402

DIGITS, PROMPT = Grammar.from_regex("[0-9]{12}"), "the cat " * 20
QUIET = {"n_ctx": models.CONTEXT, "verbose": False, "n_threads": 1, "n_threads_batch": 1}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return models.save("llama.cpp", "attention", tmp_path_factory.mktemp("gguf"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot read the GGUF file .*: No such file"),
        (b"", "is no GGUF file"),
        (b"<!DOCTYPE html>", "is no GGUF file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "a pointer of Git LFS"),
        (slice(4000), "may be cut short"),
        (slice(-4000), "may be cut short"),
    ],
    ids=str,
)
def test_a_file_that_is_no_model(path, tmp_path, content, message):
    if content is not None:
        (tmp_path / "model.gguf").write_bytes(path.read_bytes()[content] if isinstance(content, slice) else content)
    with pytest.raises(ArgumentError, match=message):
        Generator.from_pretrained(tmp_path / "model.gguf")


def test_a_gguf_file_is_known_by_its_content_too(path, tmp_path):
    (blob := tmp_path / "sha256-0123").write_bytes(path.read_bytes())  # As Ollama names its files.
    assert isinstance(Generator.from_pretrained(blob, **QUIET).model, llama_cpp.Llama)


def test_a_llama_that_cannot_be_used(path):
    with pytest.raises(ArgumentError, match="has no keyword dtype"):
        Generator.from_pretrained(path, dtype="float32")
    with pytest.raises(ArgumentError, match="vocab_only"):
        Generator(llama_cpp.Llama(str(path), vocab_only=True, **QUIET))
    generate = Generator(llama_cpp.Llama(str(path), **QUIET))
    next(stream := generate.stream("a", DIGITS, draft=False))
    generate.model.close()
    for use in stream.result, lambda: generate("a", DIGITS), lambda: Generator(generate.model):
        with pytest.raises(ArgumentError, match="has been closed"):
            use()
    generate.clear_cache()


def test_the_model_is_freed_with_its_generator(path):
    generate = Generator.from_pretrained(path, **QUIET)
    generate(PROMPT, DIGITS)
    model, generate = weakref.ref(generate.model), None
    gc.collect()
    assert model() is None


def test_reset_and_a_saved_state(path, check_greedy):
    generate = Generator(llama := llama_cpp.Llama(str(path), **QUIET))
    llama.eval(list(range(40, 240)))
    saved = llama.save_state()
    for change in llama.reset, lambda: llama.load_state(saved):
        generate(PROMPT, DIGITS)
        change()
        assert generate.run(PROMPT, DIGITS).cached_tokens == 0
    check_greedy(generate)


def test_the_callers_log_probabilities_are_not_those_of_an_earlier_prompt(path):
    def log_probabilities(llama):
        reply = llama(PROMPT, max_tokens=1, temperature=0, logprobs=1, echo=True)
        return reply["choices"][0]["logprobs"]["token_logprobs"][1:]

    llama, fresh = (llama_cpp.Llama(str(path), logits_all=True, **QUIET) for _ in range(2))
    llama("yes no " * 20, max_tokens=1)
    Generator(llama)(PROMPT, DIGITS, chat_template=False)
    assert log_probabilities(llama) == pytest.approx(log_probabilities(fresh), abs=0.01)


@pytest.mark.parametrize("after_a_failure", [False, True])
def test_a_switch_of_adapter(path, tmp_path, monkeypatch, after_a_failure):
    writer, rng = gguf.GGUFWriter(tmp_path / "lora.gguf", "llama"), np.random.default_rng(0)
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    for part, shape in ("a", (4, models.SIZE)), ("b", (models.SIZE, 4)):
        writer.add_tensor(f"blk.0.attn_v.weight.lora_{part}", rng.normal(size=shape).astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    generate = Generator(llama := llama_cpp.Llama(str(path), **QUIET))
    before = generate.classify(PROMPT, list("0123"))
    stream = generate.stream(PROMPT, DIGITS)
    next(stream)
    if after_a_failure:  # The stream's state is then saved, and none is in the context.
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(Context, "decode", lambda *_: 1 / 0)
            generate("another", DIGITS)
    adapter = llama_cpp.llama_adapter_lora_init(llama.model, bytes(tmp_path / "lora.gguf"))
    if hasattr(llama_cpp, "llama_set_adapters_lora"):
        adapters = (llama_cpp.llama_adapter_lora_p_ctypes * 1)(adapter)
        assert llama_cpp.llama_set_adapters_lora(llama.ctx, adapters, 1, (ctypes.c_float * 1)(1)) == 0
    else:
        assert llama_cpp.llama_set_adapter_lora(llama.ctx, adapter, 1) == 0
    stream.close()
    adapted = Generator.from_pretrained(path, lora_path=str(tmp_path / "lora.gguf"), **QUIET)
    expected = pytest.approx(adapted.classify(PROMPT, list("0123")), rel=0.02)
    assert generate.classify(PROMPT, list("0123")) == expected != before


def test_a_long_turn_after_a_sliding_window_was_cut(tmp_path):
    """The new tokens are several of llama.cpp's own batches, and take the place of older ones in the window's cache."""
    path = models.save("llama.cpp", "sliding", tmp_path)
    llama = llama_cpp.Llama(str(path), n_batch=512, n_ubatch=128, swa_full=False, **QUIET)
    context, ids = Context(llama), np.random.default_rng(0).integers(4, 200, 400).tolist()
    context.decode([Token(ids[at], at, 0, False) for at in range(304)])
    length = max(89, context.shortest(0))
    assert context.cut(0, length)
    logits = context.decode([Token(ids[at], at, 0, True) for at in range(length, 400)])
    assert np.allclose(logits, models.plain_logits(llama, ids)[length:], atol=0.03)


def test_odd_sizes_for_loading(path):
    assert Generator.from_pretrained(path, n_batch=4, **QUIET).batch(["a"] * 6, DIGITS)[5].isdigit()
    with pytest.raises(ArgumentError, match="n_ctx cannot be negative"):
        Generator.from_pretrained(path, n_ctx=-5)


def test_a_tokenizer_that_puts_a_space_first(tmp_path):
    generate = Generator.from_pretrained(models.save_sentencepiece_gguf(tmp_path / "model.gguf"), **QUIET)
    assert generate.classify("a", [" a", " b"])[" a"] == pytest.approx(generate.classify("a", ["a", "b"])["a"])
    for text in "a b", " a b":
        assert generate("a", Grammar.literal(text)) == "".join(generate.stream("a", Grammar.literal(text))) == text
