"""The time for a token on a GPU: free, constrained, and under the peers' masks. It needs no network and no model file.

    python benchmarks/gpu.py [--quick]

The model has the shape of Llama 3.2 1B and random weights, and its tokenizer is trained on Python's own library. So the
texts mean nothing, and a draft is right mostly where the schema forces the text. The ways take turns, each writes up to
256 tokens, and each figure is the median. --quick uses a tiny model, and runs on a CPU too.
"""

import argparse
import json
import statistics
import sysconfig
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import tokenizers
import torch
import transformers

from cfgdecode import Generator, Grammar, OutputCutOff
from cfgdecode.hosts.transformers import LogitsProcessor

FULL = {"vocab_size": 128_256, "hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16}
TINY = {"vocab_size": 1024, "hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1}
PROMPT, STOP = "List some people as JSON. " * 16, "<|end|>"
FIELDS = {
    "name": {"type": "string", "maxLength": 20},
    "role": {"enum": ["author", "editor", "reader"]},
    "age": {"type": "integer", "minimum": 0, "maximum": 120},
    "is_active": {"type": "boolean"},
}
PERSON = {"type": "object", "properties": FIELDS, "required": list(FIELDS), "additionalProperties": False}
TOKENS_FOR_EACH_PERSON = 64  # The shortest person fits in them, and most take more.


def trained_tokenizer(size, files):
    backend = tokenizers.Tokenizer(tokenizers.models.BPE())
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=size, special_tokens=[STOP], initial_alphabet=backend.pre_tokenizer.alphabet(), show_progress=False
    )
    sources = [each for each in Path(sysconfig.get_path("stdlib")).rglob("*.py") if "site-packages" not in each.parts]
    backend.train_from_iterator((each.read_text("latin-1") for each in sorted(sources)[:files]), trainer)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=STOP)


def xgrammar_processors(tokenizer, schema):
    import xgrammar

    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo.from_huggingface(tokenizer, vocab_size=len(tokenizer)))
    compiled = compiler.compile_json_schema(json.dumps(schema))
    return lambda: xgrammar.contrib.hf.LogitsProcessor(compiled)


def llguidance_processors(tokenizer, schema):
    """It has no logits processor, so this is one of its functions for torch."""
    import llguidance.hf
    import llguidance.torch

    vocabulary = llguidance.hf.from_tokenizer(tokenizer)
    start = llguidance.LLMatcher(vocabulary, llguidance.LLMatcher.grammar_from_json_schema(schema))
    bitmask, prompt_length = llguidance.torch.allocate_token_bitmask(1, len(tokenizer)), len(tokenizer.encode(PROMPT))

    def processor(matcher, ids, scores):
        if ids.shape[1] > prompt_length:
            matcher.consume_token(int(ids[0, -1]))
        llguidance.torch.fill_next_token_bitmask(matcher, bitmask)
        llguidance.torch.apply_token_bitmask_inplace(scores, bitmask.to(scores.device, non_blocking=True))
        return scores

    def make():
        matcher = start.deep_copy()
        return lambda ids, scores: processor(matcher, ids, scores)

    return make


def ways(model, tokenizer, tokens):
    schema = {"type": "array", "items": PERSON, "minItems": tokens // TOKENS_FOR_EACH_PERSON}
    generate, grammar = Generator(model, tokenizer), Grammar.from_json_schema(schema)
    ids = torch.tensor([tokenizer.encode(PROMPT)], device=model.device)

    def theirs(*processors):
        output = model.generate(ids, logits_processor=list(processors), max_new_tokens=tokens, do_sample=False)
        return output.shape[1] - ids.shape[1]

    def ours(output_type, **keywords):
        generate.clear_cache()
        with suppress(OutputCutOff):
            return generate.run(PROMPT, output_type, max_new_tokens=tokens, **keywords).new_tokens
        return tokens

    found = {
        "transformers, free": theirs,
        "`Generator`, free": lambda: ours(None),
        "`Generator`": lambda: ours(grammar),
        "`Generator`, with `draft=False`": lambda: ours(grammar, draft=False),
        "transformers, with our `LogitsProcessor`": lambda: theirs(LogitsProcessor(grammar, tokenizer)),
    }
    for name, processors in {"XGrammar": xgrammar_processors, "llguidance": llguidance_processors}.items():
        if find_spec(name.lower()):
            found[f"transformers, with {name}"] = lambda make=processors(tokenizer, schema): theirs(make())  # noqa: B008
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="a tiny model, to show that the script runs")
    is_quick, has_gpu = parser.parse_args().quick, torch.cuda.is_available()
    if not (is_quick or has_gpu):
        parser.error("torch finds no CUDA device")
    sizes, tokens, rounds = (TINY, 64, 1) if is_quick else (FULL, 256, 5)
    tokenizer = trained_tokenizer(sizes["vocab_size"], 5 if is_quick else None)
    heads = {"num_attention_heads": 32, "num_key_value_heads": 8, "eos_token_id": 0, "pad_token_id": 0}
    config = transformers.LlamaConfig(**sizes | heads | {"vocab_size": len(tokenizer)})
    torch.manual_seed(0)
    with torch.device("cuda" if has_gpu else "cpu"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()

    writers = ways(model, tokenizer, tokens)
    seconds = {name: [] for name in writers}
    for _ in range(1 + rounds):  # The first round warms up.
        for name, write in writers.items():
            began, count = time.perf_counter(), write()  # Each way ends by reading from the device.
            seconds[name].append((time.perf_counter() - began) / count)
    medians = {name: statistics.median(each[1:]) for name, each in seconds.items()}
    print(f"{torch.cuda.get_device_name() if has_gpu else 'CPU'}, {len(tokenizer):,} tokens in the vocabulary\n")
    print("| Way | For a token | Ratio to free |\n|---|--:|--:|")
    for name, each in medians.items():
        print(f"| {name} | {1000 * each:.2f} ms | {each / medians['transformers, free']:.2f} |")


if __name__ == "__main__":
    main()
