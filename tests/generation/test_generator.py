"""Calls and batches."""

import datetime
import enum
import io
import pickle
import re
import subprocess
import sys
import warnings
import weakref
from types import SimpleNamespace
from typing import Annotated, Literal

import pydantic
import pytest
import tiny
import torch
import transformers
from tiny import wanting

from cfgdecode import (
    ArgumentError,
    ArgumentTypeError,
    BatchError,
    BudgetTooSmall,
    BudgetWarning,
    Generator,
    Grammar,
    LimitExceeded,
    OutputCutOff,
    OutputError,
    _core,
)
from cfgdecode.decoding.cursor import Cursor
from cfgdecode.generation import batches

pytestmark = pytest.mark.filterwarnings("ignore::cfgdecode.BudgetWarning")

WORDS = r"[a-c ]{4,}\."


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Pet(pydantic.BaseModel):
    name: str
    age: int = pydantic.Field(ge=0, le=30)
    colours: list[Colour]


class Picky(pydantic.BaseModel):
    on: bool

    @pydantic.model_validator(mode="after")
    def never(self):
        raise ValueError("not this one")


def words():
    return Grammar.from_regex(WORDS)


def prompt_seen(generate, *arguments, **keywords):
    seen = []
    generate(*arguments, max_new_tokens=1, logits_processor=[lambda ids, s: (seen.append(ids), s)[1]], **keywords)
    return generate.tokenizer.decode(seen[0][0])


@pytest.mark.parametrize("kind", [Pet, int, float, bool, Colour, datetime.date])
def test_a_type_gives_an_instance(generate, kind):
    for seed in range(3):
        assert isinstance(generate("a", kind, max_new_tokens=48, on_limit="warn", do_sample=True, seed=seed), kind)


def test_a_bare_literal(generate, tokenizer):
    assert generate("a", Literal["yes", "no"], **wanting(tokenizer, "no")) == "no"


def test_free_text(generate, tokenizer):
    assert generate("a", **wanting(tokenizer, " naïve 🦩")) == " naïve 🦩"
    assert generate("a", max_new_tokens=2, **wanting(tokenizer, "X🦩")) == "X\ufffd"


@pytest.mark.parametrize("family", [tiny.byte_fallback, tiny.metaspace])
@pytest.mark.parametrize("architecture", [tiny.llama, tiny.t5])
def test_the_model_may_begin_with_its_space_prefixed_token(family, architecture):
    tokenizer = family()
    generate = Generator(architecture(len(tokenizer)), tokenizer)
    assert generate("a", Grammar.from_regex("yes no|no"), max_new_tokens=3, **wanting(tokenizer, "yes no")) == "yes no"
    assert generate("a", Grammar.from_regex(" no")) == " no"


def test_an_output_that_just_fits_brings_no_warning(generate, tokenizer):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for on_limit in [None, "warn", "raise"]:
            keywords = wanting(tokenizer, "XXXY") | {"max_new_tokens": 5, "on_limit": on_limit}
            assert generate("a", Grammar.from_regex("X+Y"), **keywords) == "XXXY"


@pytest.mark.parametrize("pattern", ["X+Y", "X+", None])
def test_on_limit_raise_gives_the_partial_text(generate, tokenizer, pattern):
    with pytest.raises(OutputCutOff, match="after 4 tokens") as caught:
        grammar = pattern and Grammar.from_regex(pattern)
        generate("a", grammar, max_new_tokens=4, on_limit="raise", **wanting(tokenizer, "XXXXXY"))
    assert caught.value.text == "XXXX"


@pytest.mark.parametrize("on_limit", [None, "warn", "raise"])
def test_too_small_a_budget_raises_before_the_model_runs(generate, model, on_limit):
    grammar = Grammar.from_regex("QRST")
    with tiny.Passes(model) as passes, pytest.raises(BudgetTooSmall, match="max_new_tokens=5 would do"):
        generate("a", grammar, max_new_tokens=4, on_limit=on_limit)
    assert passes.count == 0
    assert generate("a", grammar, max_new_tokens=5, on_limit=on_limit) == "QRST"


def test_the_context_window_is_a_limit_too(tokenizer):
    generate = Generator(tiny.gpt2(len(tokenizer), positions=12), tokenizer)
    grammar = Grammar.from_regex("X+Y")
    with pytest.warns(BudgetWarning, match="context is full"):
        assert generate("QQQQ", grammar, on_limit="warn", **wanting(tokenizer, "X", then_stop=False)) == "XXXXXXY"
    with pytest.raises(BudgetTooSmall, match="leaves room for 2 tokens"):
        generate("Q" * 10, grammar)
    with pytest.raises(ArgumentError, match="context holds 12"):
        generate("Q" * 12, grammar)
    results = generate.batch(
        ["Q" * 9, "Q"], grammar, on_limit="warn", sequence_bias=[[[tokenizer.encode("X")[0]], 99.0]]
    )
    assert results == ["XY", "X" * 9 + "Y"]


def test_a_stop_string_cannot_cut_the_output_silently(generate):
    with pytest.raises(OutputCutOff, match="stopping criterion") as caught:
        generate("a", Grammar.from_regex("QRST"), stop_strings="R")
    assert caught.value.text == "QR"
    assert generate("a", Grammar.from_regex("QRST"), stop_strings="T") == "QRST"


def test_a_validator_that_rejects_the_output(generate):
    with pytest.raises(OutputError, match="not this one") as caught:
        generate("a", Picky)
    assert '"on"' in caught.value.text


def test_a_seed_reproduces_a_sample_and_leaves_torch_alone(generate):
    def sample(seed):
        return generate("a", words(), max_new_tokens=12, do_sample=True, temperature=5.0, seed=seed, on_limit="warn")

    state = torch.get_rng_state()
    assert sample(1) == sample(1) != sample(2)
    assert torch.equal(torch.get_rng_state(), state)


def test_several_sequences(generate):
    results = generate("a", words(), max_new_tokens=9, do_sample=True, on_limit="warn", num_return_sequences=3)
    assert [bool(re.fullmatch(WORDS, text)) for text in results] == [True] * 3


def test_one_sequence_that_fails_costs_no_other_its_result(generate):
    def only_yes(value):
        assert value
        return value

    kind = Annotated[bool, pydantic.AfterValidator(only_yes)]
    keywords = {"do_sample": True, "temperature": 999.0, "num_return_sequences": 12, "seed": 0}
    with pytest.raises(BatchError, match=r"sequences .* of 12 failed") as caught:
        generate("a", kind, **keywords)
    results = [False if isinstance(each, OutputError) else each for each in caught.value.results]
    assert results == generate("a", bool, **keywords)
    assert True in results
    assert generate("a", kind, num_beams=30, num_return_sequences=30)[0] is True


@pytest.mark.parametrize("do_sample", [False, True])
def test_surplus_beams_are_dropped(generate, do_sample):
    keywords = {"num_beams": 6, "num_return_sequences": 6, "do_sample": do_sample, "seed": 0}
    results = generate("a", Grammar.from_regex("ab|Y"), **keywords)
    assert len(generate.tokenizer.encode("ab")) == 1  # So it has two spellings.
    assert sorted(results) == ["Y", "ab"]


@pytest.mark.parametrize("keywords", [{"num_beams": 2}, {"do_sample": True, "temperature": 0.5}])
def test_the_grammar_wins_over_bans_that_were_made_finite(generate, tokenizer, keywords):
    bans = {"bad_words_ids": [tokenizer.encode("X")], "remove_invalid_values": True}
    assert generate("a", Grammar.from_regex("XXX"), **bans, **keywords) == "XXX"


def test_beams_whose_scores_are_not_numbers(generate):
    with pytest.raises(OutputCutOff, match="NaN"):
        generate("a", words(), max_new_tokens=9, num_beams=2, logits_processor=[lambda _, scores: scores * torch.nan])


def test_drafts_change_nothing(generate, model):
    plain = generate("a b a b a", words(), max_new_tokens=20)
    for drafts in [{"prompt_lookup_num_tokens": 3}, {"assistant_model": tiny.llama(model.config.vocab_size, seed=1)}]:
        assert generate.batch(["a b a b a"] * 2, words(), max_new_tokens=20, **drafts) == [plain] * 2


def test_a_forced_first_token_is_not_output(tokenizer):
    model = tiny.t5(len(tokenizer))
    model.generation_config.forced_bos_token_id = tokenizer.convert_tokens_to_ids("Z")
    generate, grammar = Generator(model, tokenizer), Grammar.from_regex("XY")
    assert generate("a", grammar, max_new_tokens=3) == "XY"
    assert list(generate.stream("a", grammar, max_new_tokens=3)) == ["X", "Y"]
    assistant = tiny.t5(len(tokenizer))
    assert "".join(generate.stream("a", grammar, max_new_tokens=3, assistant_model=assistant)) == "XY"


def test_a_forced_last_token_does_not_hide_the_limit(tokenizer):
    model = tiny.t5(len(tokenizer))
    model.generation_config.forced_eos_token_id = tiny.EOS
    generate, grammar = Generator(model, tokenizer), Grammar.from_regex("X+")
    keywords = {"max_new_tokens": 4, "sequence_bias": [[tokenizer.encode("X"), 99.0]]}
    with pytest.warns(BudgetWarning):
        assert generate("a", grammar, on_limit="warn", **keywords) == "XXX"
    with pytest.raises(OutputCutOff):
        generate("a", grammar, on_limit="raise", **keywords)


def test_the_models_end_tokens_and_the_callers(tokenizer):
    model = tiny.llama(len(tokenizer))
    model.generation_config.eos_token_id = [tiny.BOS, 9999]
    generate, grammar = Generator(model, tokenizer), Grammar.from_regex("[XY]+")
    x, y = tokenizer.convert_tokens_to_ids(["X", "Y"])
    for end in [tiny.BOS, tiny.EOS]:
        assert generate("a", grammar, logits_processor=[tiny.Script([x, end, x])]) == "X"
    assert generate("a", grammar, eos_token_id=y, logits_processor=[tiny.Script([x, x, y, x])]) == "XX"


def test_a_generation_config(generate, tokenizer):
    config = transformers.GenerationConfig(max_new_tokens=4, do_sample=True, num_return_sequences=2)
    keywords = wanting(tokenizer, "X", then_stop=False)
    assert generate("a", Grammar.from_regex("X+"), generation_config=config, on_limit="warn", **keywords) == ["XXX"] * 2


def test_chat_templates(model, generate):
    tokenizer = tiny.byte_level()
    tokenizer.chat_template = tiny.CHAT_TEMPLATE
    chat = Generator(model, tokenizer)
    messages = [{"role": "system", "content": "S"}, {"role": "user", "content": "U"}]
    assert prompt_seen(chat, "Hi") == "[user]Hi[assistant]"
    assert prompt_seen(chat, "Hi", chat_template=False) == "Hi"
    assert prompt_seen(chat, "Hi", chat_template={"opening": ">"}) == "[user]Hi[assistant]>"
    assert prompt_seen(chat, messages) == "[system]S[user]U[assistant]"
    assert prompt_seen(chat, [*messages, {"role": "assistant", "content": "A"}]) == "[system]S[user]U[assistant]A"
    assert prompt_seen(generate, "") == "<s>"
    tokenizer.chat_template = "{{ messages[0].content }}"
    assert prompt_seen(chat, "") == "<s>"
    with pytest.raises(ArgumentError, match="no chat template"):
        generate(messages)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"cache_implementation": "paged"}, "continuous batching"),
        ({"assistant_tokenizer": object()}, "another tokenizer"),
        ({"custom_generate": "some/repo"}, "custom decoding loop"),
        ({"penalty_alpha": 0.6, "top_k": 4, "trust_remote_code": True}, "custom decoding loop"),
        ({"token_healing": True}, "rewrites the end"),
        ({"max_length": 20}, "max_new_tokens"),
        ({"return_dict_in_generate": True}, "LogitsProcessor"),
        ({"max_new_tokens": 0}, "at least 1"),
        ({"max_new_tokens": 2.5}, "integer"),
        ({"num_return_sequences": 0}, "num_return_sequences must be at least 1"),
        ({"num_beams": "2"}, "num_beams must be an integer"),
        ({"logits_processor": tiny.Script([0])}, "list of processors"),
        ({"chat_template": "{{ messages }}"}, "set tokenizer.chat_template"),
        ({"chat_template": {"enable_thinking": False}}, "has no chat template"),
        ({"on_limit": "ignore"}, '"warn" or "raise"'),
        ({"seed": -1}, "negative"),
        ({"generation_config": {"do_sample": True}}, "GenerationConfig"),
    ],
)
def test_refused_keywords(generate, keywords, message):
    with pytest.raises(ArgumentError, match=message):
        generate("a", words(), **keywords)


def test_bad_arguments(generate, model, tokenizer):
    with pytest.raises(ArgumentTypeError, match="from_pretrained"):
        Generator("gpt2", tokenizer)
    with pytest.raises(ArgumentTypeError, match="tokenizer"):
        Generator(model, None)
    with pytest.raises(ArgumentTypeError, match=r"Generator\.batch"):
        generate(["a", "b"])
    with pytest.raises(ArgumentError, match="from_json_schema"):
        generate("a", {"type": "integer"})
    with pytest.raises(ArgumentTypeError, match="from_regex"):
        generate("a", re.compile("a"))
    with pytest.raises(ArgumentError, match="position 1"):
        generate("a\ud800")
    with pytest.raises(ArgumentTypeError, match="list of prompts"):
        generate.batch("abc")
    with pytest.raises(ArgumentTypeError, match="no order"):
        generate.batch({"a", "b"})
    with pytest.raises(ArgumentError, match="2 prompts but 1 output types"):
        generate.batch(["a", "b"], [int])
    with pytest.raises(ArgumentError, match="batch_size"):
        generate.batch(["a"], batch_size=0)


@pytest.mark.parametrize("architecture", [tiny.llama, tiny.t5])
def test_from_pretrained(architecture, tokenizer, tmp_path):
    architecture(len(tokenizer)).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    generate = Generator.from_pretrained(tmp_path, dtype=torch.bfloat16, local_files_only=True)
    assert generate.model.dtype == torch.bfloat16
    assert re.fullmatch(WORDS, generate("a", words(), max_new_tokens=9, on_limit="warn"))


@pytest.mark.parametrize(("memory", "dtype"), [(2**30, torch.float32), (2**10, torch.bfloat16)])
def test_a_cpu_gets_float32_if_the_weights_fit(tokenizer, tmp_path, monkeypatch, memory, dtype):
    tiny.llama(len(tokenizer)).bfloat16().save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=memory))
    assert Generator.from_pretrained(tmp_path).model.dtype == dtype
    assert Generator.from_pretrained(tmp_path, dtype="auto").model.dtype == torch.bfloat16


def test_a_second_call_with_the_same_type_compiles_nothing(generate, monkeypatch):
    text = '{"name": "a", "age": 1, "colours": []}'
    generate("a", Pet, **wanting(generate.tokenizer, text))
    grammar = Grammar.from_type(Pet)
    monkeypatch.setattr(Grammar, "__init__", None)
    monkeypatch.setattr(_core, "Engine", None)
    monkeypatch.setattr(pydantic.TypeAdapter, "json_schema", None)
    assert isinstance(generate("b", Pet, **wanting(generate.tokenizer, text)), Pet)
    assert Grammar.from_type(Pet) is grammar


@pytest.mark.parametrize("architecture", [tiny.llama, tiny.t5])
@pytest.mark.parametrize("keywords", [{}, {"num_beams": 2}])
def test_a_batch_equals_single_calls(architecture, tokenizer, keywords):
    # Padding changes the rounding, and in float32 that is enough to reorder a random model's beams on some CPUs.
    generate = Generator(architecture(len(tokenizer)).double(), tokenizer)
    prompts = ["a", "the cat sat on the mat", "no", "yes no", "12"]
    kinds = [words(), int, None, Colour, words()]
    singly = [
        generate(*pair, max_new_tokens=10, on_limit="warn", **keywords) for pair in zip(prompts, kinds, strict=True)
    ]
    assert generate.batch(iter(prompts), kinds, max_new_tokens=10, on_limit="warn", batch_size=3, **keywords) == singly
    assert generate.batch([], int) == []


def test_batch_size(generate, model):
    with tiny.Passes(model) as passes:
        assert len(generate.batch(["a"] * 5, Grammar.from_regex("[XY]"), batch_size=2)) == 5
    assert passes.count == 3


def test_a_batch_warns_once_and_names_the_prompts(generate):
    bias = [[generate.tokenizer.encode("X"), 99.0]]
    kinds = [Grammar.from_regex(pattern) for pattern in ["X+", "X", "X+Y"]]
    with pytest.warns(BudgetWarning, match="prompts 0, 2 was") as caught:
        assert generate.batch(["a"] * 3, kinds, max_new_tokens=4, on_limit="warn", sequence_bias=bias) == [
            "XXX",
            "X",
            "XXY",
        ]
    assert [each.message.indices for each in caught] == [[0, 2]]


def test_a_batch_with_a_failure_still_warns_of_the_shortened(generate):
    bias = [[generate.tokenizer.encode("X"), 99.0]]
    with pytest.warns(BudgetWarning, match="prompt 0 was"), pytest.raises(BatchError) as caught:
        generate.batch(["a", 7], Grammar.from_regex("X+"), max_new_tokens=4, on_limit="warn", sequence_bias=bias)
    assert caught.value.results[0] == "XXX"


@pytest.mark.parametrize(
    "error", [BudgetTooSmall("why", 3), OutputCutOff("why", "X"), BatchError("why", [1]), BudgetWarning("why", [2])]
)
def test_errors_cross_processes_with_their_data(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), vars(copy)) == (type(error), "why", vars(error))


@pytest.mark.parametrize("loop", ["ours", "theirs"])
def test_a_failure_costs_no_other_prompt_its_result(generate, monkeypatch, loop):
    fine, doomed = Grammar.from_regex("[XY]"), Grammar.from_regex("[YZ]{2}")
    fill = Cursor.fill

    def fill_or_fail(row, bitmask, index, **options):
        if row.constraint.grammar is doomed and row.ids:
            raise LimitExceeded("too much work")
        return fill(row, bitmask, index, **options)

    def poison(_, arguments):
        if (arguments[0] == generate.tokenizer.encode("!")[0]).any():
            raise MemoryError

    monkeypatch.setattr(Cursor, "fill", fill_or_fail)
    prompts = ["a", 7, "a", "a", "a", "!", "a"]
    kinds = [fine, fine, Grammar.from_regex("Z{99}"), Picky, doomed, fine, fine]
    with (
        generate.model.get_input_embeddings().register_forward_pre_hook(poison),
        pytest.raises(BatchError, match="prompts 1, 2, 3, 4, 5 of 7 failed") as caught,
    ):
        generate.batch(prompts, kinds, max_new_tokens=30, use_cache=loop == "ours")
    first, *errors, last = caught.value.results
    assert first == last == generate("a", fine)
    assert list(map(type, errors)) == [ArgumentTypeError, BudgetTooSmall, OutputError, LimitExceeded, MemoryError]
    with pytest.raises(LimitExceeded):
        generate("a", doomed)


def test_a_failed_prompt_gives_its_memory_back_before_the_next_runs(generate):
    held = weakref.WeakSet()

    def run_out_of_memory(input_ids, scores):
        activations = torch.ones(9)
        if held or input_ids.shape[1] > 4:
            held.add(activations)
            raise MemoryError
        return scores

    with pytest.raises(BatchError) as caught:
        generate.batch(["QQQQQ", "Q"], Grammar.from_regex("X"), logits_processor=[run_out_of_memory])
    assert caught.value.results[1] == "X"


def test_a_fault_of_the_whole_batch_is_raised_as_it_is(generate):
    with pytest.raises(BudgetTooSmall):
        generate.batch(["a", "b"], Pet, max_new_tokens=3)
    with pytest.raises(ArgumentTypeError, match="chat_template"):
        generate.batch(["a", "b"], int, chat_template=None)


@pytest.mark.parametrize(("is_terminal", "progress"), [(True, True), (True, False), (False, True)])
def test_the_progress_bar(generate, monkeypatch, is_terminal, progress):
    stderr = io.StringIO()
    stderr.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stderr)
    monkeypatch.setattr(batches, "_SECONDS_BEFORE_THE_BAR", 0)
    monkeypatch.setattr("tqdm.std.TMonitor", lambda *_: pytest.fail("a thread was started"))
    monkeypatch.setattr("tqdm.tqdm.monitor", None)
    generate.batch(["a", "b"], Grammar.from_regex("X"), progress=progress)
    assert ("2/2" in stderr.getvalue()) == (is_terminal and progress)


@pytest.mark.parametrize("missing", [["torch"], ["torch", "transformers", "psutil"]])
def test_without_torch_the_extra_is_named(missing):
    program = """
import sys
from cfgdecode import *
assert not {"torch", "transformers", "lark", "interegular", "pydantic"} & set(sys.modules)
sys.modules.update(dict.fromkeys(sys.argv[1:]))
for line in ["Generator.from_pretrained('m')", "from cfgdecode.hosts.transformers import LogitsProcessor"]:
    try:
        exec(line)
    except ImportError as error:
        print(error)
from cfgdecode.cli import main
sys.exit(main(["generate", "--model", "m", "--regex", "a", "hi"]))
"""
    done = subprocess.run([sys.executable, "-c", program, *missing], capture_output=True, text=True)
    assert done.returncode == 2, done.stderr
    assert (done.stdout + done.stderr).count("pip install 'cfgdecode[transformers]'") == 3
