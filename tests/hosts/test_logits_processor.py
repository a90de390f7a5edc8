"""The processor under each of transformers' ways of decoding."""

import gc
import re
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import tiny
import torch
import transformers
from tiny import EOS, PAD
from versions import skip_before

from cfgdecode import (
    ArgumentError,
    ArgumentTypeError,
    BudgetTooSmall,
    BudgetWarning,
    Grammar,
    VocabularyError,
)
from cfgdecode.hosts.transformers import LogitsProcessor, call_stack

pytestmark = [pytest.mark.masks, pytest.mark.filterwarnings("ignore::cfgdecode.BudgetWarning", "error::RuntimeWarning")]

PATTERN = r"(yes|no), [a-c ]{3,}é[0-9]+\."
LIMIT = 18


def texts(model, tokenizer, processor, prompts=("the cat",), **keywords):
    side = "right" if model.config.is_encoder_decoder else "left"
    inputs = tokenizer(list(prompts), return_tensors="pt", padding=True, padding_side=side)
    torch.manual_seed(0)
    out = model.generate(**inputs, logits_processor=[processor], **({"max_new_tokens": LIMIT} | keywords))
    new = out if model.config.is_encoder_decoder else out[:, inputs.input_ids.shape[1] :]
    return tokenizer.batch_decode(new, skip_special_tokens=True)


def processor_for(tokenizer, pattern=PATTERN, **options):
    return LogitsProcessor(Grammar.from_regex(pattern), tokenizer, **({"max_new_tokens": LIMIT} | options))


def all_match(outputs, pattern=PATTERN):
    assert outputs
    assert [text for text in outputs if not re.fullmatch(pattern, text)] == []


MODES = {
    "greedy": {},
    "sampling": {"do_sample": True, "temperature": 2.0, "top_k": 0},
    "top_k=1": {"do_sample": True, "top_k": 1},
    "top_p and min_p": {"do_sample": True, "top_p": 0.3, "min_p": 0.2},
    "return sequences": {"do_sample": True, "num_return_sequences": 3},
    "beams": {"num_beams": 4, "num_return_sequences": 3},
    "beam sampling": {"num_beams": 3, "do_sample": True},
    "penalty": {"repetition_penalty": 1.8},
    "no_repeat_ngram": {"no_repeat_ngram_size": 1},
    "min_new_tokens": {"min_new_tokens": LIMIT, "do_sample": True},
    "finite bans": {
        "bad_words_ids": [[4 + each] for each in range(300)],
        "remove_invalid_values": True,
        "num_beams": 2,
    },
    "forced_eos": {"forced_eos_token_id": EOS},
    "no cache": {"use_cache": False},
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("family", [tiny.byte_level, tiny.byte_fallback])
@pytest.mark.parametrize("architecture", [tiny.llama, tiny.t5])
def test_every_mode_ends_valid(architecture, family, mode):
    tokenizer = family()
    model = architecture(len(tokenizer) + 9)
    all_match(texts(model, tokenizer, processor_for(tokenizer), ["a", "the cat sat on", "no"], **MODES[mode]))


def test_a_row_does_not_depend_on_its_neighbours(model, tokenizer):
    prompts = ["a", "the cat sat on", "no"]
    alone = [texts(model, tokenizer, processor_for(tokenizer), [prompt])[0] for prompt in prompts]
    assert texts(model, tokenizer, processor_for(tokenizer), prompts) == alone


@pytest.mark.parametrize("do_sample", [False, True])
def test_more_beams_than_sentences(model, tokenizer, do_sample):
    all_match(texts(model, tokenizer, processor_for(tokenizer, "x|y"), num_beams=6, do_sample=do_sample), "x|y")


@pytest.mark.parametrize("do_sample", [False, True])
def test_a_row_that_earlier_processors_emptied(model, tokenizer, do_sample):
    processor = processor_for(tokenizer, "zzz")
    assert texts(model, tokenizer, processor, no_repeat_ngram_size=1, min_new_tokens=9, do_sample=do_sample) == ["zzz"]


@pytest.mark.parametrize("family", [tiny.byte_level, tiny.byte_fallback])
@pytest.mark.parametrize("drafts", ["lookup", "assistant", "itself"])
def test_drafts_change_nothing(family, drafts):
    tokenizer = family()
    model = tiny.llama(len(tokenizer))
    keywords = {"prompt_lookup_num_tokens": 4}
    if drafts != "lookup":
        keywords = {"assistant_model": tiny.llama(len(tokenizer), seed=int(drafts == "assistant"))}
        keywords["assistant_model"].generation_config.update(assistant_confidence_threshold=0, num_assistant_tokens=4)
    for prompt in ["yes, a b a b a bé1. no, c", "a a a a", "no, abc abc"]:
        plain = texts(model, tokenizer, processor_for(tokenizer), [prompt])
        assert texts(model, tokenizer, processor_for(tokenizer), [prompt], **keywords) == plain
        all_match(texts(model, tokenizer, processor_for(tokenizer), [prompt], do_sample=True, **keywords))


def test_prompt_lookup_keeps_its_long_drafts(model, tokenizer):
    with tiny.Passes(model) as passes:
        outputs = texts(
            model, tokenizer, processor_for(tokenizer, "QRSTUVWX"), ["QRSTUVWX Q"], prompt_lookup_num_tokens=8
        )
    assert outputs == ["QRSTUVWX"]
    assert passes.count <= 3


@pytest.mark.parametrize("do_sample", [False, True])
def test_an_assistant_with_another_tokenizer(model, tokenizer, do_sample):
    other = tiny.byte_fallback()
    other.add_tokens([f"extra{index}" for index in range(200)])
    keywords = {"assistant_model": tiny.llama(len(other)), "assistant_tokenizer": other, "tokenizer": tokenizer}
    inputs = tokenizer("a b", return_tensors="pt")
    with pytest.raises((ArgumentError, VocabularyError), match="another tokenizer"):
        processors = [processor_for(tokenizer)]
        model.generate(**inputs, logits_processor=processors, max_new_tokens=LIMIT, do_sample=do_sample, **keywords)


def test_inputs_embeds(model, tokenizer):
    embeds = model.get_input_embeddings()(tokenizer("the cat", return_tensors="pt").input_ids)
    out = model.generate(inputs_embeds=embeds, logits_processor=[processor_for(tokenizer)], max_new_tokens=LIMIT)
    assert tokenizer.batch_decode(out, skip_special_tokens=True) == texts(model, tokenizer, processor_for(tokenizer))


def test_several_end_tokens_and_one_that_is_text(model, tokenizer):
    ends = [EOS, tokenizer.convert_tokens_to_ids(";")]
    processor = processor_for(tokenizer, "[a;]{2}", eos_token_ids=ends)
    outputs = texts(
        model, tokenizer, processor, eos_token_id=ends, do_sample=True, temperature=99.0, num_return_sequences=20
    )
    assert set(outputs) == {"aa", "aa;"}


@pytest.mark.parametrize("prompt_length", [None, 2])
def test_a_forced_first_token_counts_as_prompt(tokenizer, prompt_length):
    processor = processor_for(tokenizer, "X+Y", prompt_length=prompt_length)
    keywords = {"forced_bos_token_id": tiny.BOS, "sequence_bias": [[tokenizer.encode("X"), 99.0]], "max_new_tokens": 5}
    out = tiny.t5(len(tokenizer)).generate(torch.tensor([[9]]), logits_processor=[processor], **keywords)
    assert out[0].tolist() == [PAD, tiny.BOS, *tokenizer.encode("XXY"), EOS]


def greedy_for_x(tokenizer):
    return {"sequence_bias": [[tokenizer.encode("X"), 99.0]]}


@pytest.mark.parametrize("keywords", [{}, {"num_beams": 2}, {"prompt_lookup_num_tokens": 2}])
def test_a_lower_limit_of_generate_is_the_budget(model, tokenizer, keywords):
    processor = processor_for(tokenizer, "X+Y", max_new_tokens=50)
    assert texts(model, tokenizer, processor, max_new_tokens=4, **greedy_for_x(tokenizer), **keywords) == ["XXY"]
    with pytest.raises(BudgetTooSmall):
        texts(model, tokenizer, processor, max_new_tokens=2, **keywords)


@pytest.mark.parametrize("keywords", [{}, {"num_beams": 2}, {"prompt_lookup_num_tokens": 2}])
def test_with_no_budget_a_cut_is_not_silent(model, tokenizer, keywords):
    with pytest.warns(RuntimeWarning, match="token limit") as caught:
        texts(model, tokenizer, processor_for(tokenizer, "X{30}", max_new_tokens=None), max_new_tokens=5, **keywords)
    assert len(caught) == 1
    processor = processor_for(tokenizer, "X{4}", max_new_tokens=None)
    assert texts(model, tokenizer, processor, max_new_tokens=5, **keywords) == ["XXXX"]


def test_the_special_tokens_that_generate_stops_at_may_end_the_output(model, tokenizer):
    x = tokenizer.convert_tokens_to_ids("X")

    def written(**options):
        processors = [tiny.Script([x, tiny.BOS, x]), processor_for(tokenizer, "X+", max_new_tokens=4, **options)]
        keywords = {"eos_token_id": [EOS, tiny.BOS, 9999], "max_new_tokens": 4}
        return model.generate(torch.tensor([[9]]), logits_processor=processors, **keywords)[0, 1:].tolist()

    assert written() == [x, tiny.BOS]
    assert tiny.BOS not in written(eos_token_ids=EOS)


def test_a_stop_token_that_is_text_to_the_grammar_is_not_silent(model, tokenizer):
    with pytest.warns(RuntimeWarning, match="eos_token_ids"):
        texts(model, tokenizer, processor_for(tokenizer, "X;Y"), eos_token_id=tokenizer.convert_tokens_to_ids(";"))


def test_a_token_that_the_grammar_ruled_out_is_not_silent(model, tokenizer):
    def meddle(input_ids, scores):
        return scores.index_fill(1, torch.tensor(tokenizer.encode("Q")), 99.0) if input_ids.shape[1] == 2 else scores

    for processors in [
        [processor_for(tokenizer, "XY"), meddle],
        [processor_for(tokenizer, "X"), meddle],
        [processor_for(tokenizer, "XY", prompt_length=0)],
    ]:
        with pytest.warns(RuntimeWarning, match="ruled out"):
            model.generate(torch.tensor([[9]]), logits_processor=processors, max_new_tokens=LIMIT)


def test_a_row_that_a_stopping_criterion_ends(model, tokenizer):
    def stop_the_first_row(input_ids, scores):
        return torch.tensor([True, False])

    keywords = {"prompts": ["a", "b"], "stopping_criteria": [stop_the_first_row], **greedy_for_x(tokenizer)}
    assert texts(model, tokenizer, processor_for(tokenizer, "X{1,4}"), **keywords) == ["X", "XXXX"]
    with pytest.warns(RuntimeWarning, match="stopping criterion"):
        texts(model, tokenizer, processor_for(tokenizer, "X{4}"), **keywords)


def test_a_prompt_length_that_is_never_reached(model, tokenizer):
    with pytest.raises(ArgumentError, match="lower prompt_length"):
        texts(model, tokenizer, processor_for(tokenizer, prompt_length=99))


def test_reuse_on_new_prompts_and_on_the_next_turn(model, tokenizer):
    processor = processor_for(tokenizer)
    first = texts(model, tokenizer, processor, ["the cat"])
    turns = [["the cat"], ["a", "b c"], ["the cat"], ["the cat sat"], ["the cat"], ["the cat?"], ["the cat"]]
    turns += [[f"the cat{first[0]}</s> and then"], ["the cat"], ["the catyes, a"]]
    for prompts in turns:
        assert texts(model, tokenizer, processor, prompts) == texts(model, tokenizer, processor_for(tokenizer), prompts)


@pytest.mark.parametrize("keywords", [{}, {"prompt_lookup_num_tokens": 2}])
def test_a_prompt_that_looks_like_a_step_of_the_last_call(model, tokenizer, keywords):
    if keywords:
        skip_before("transformers", "5.27", "prompt lookup may write nothing if the prompt ends with a stop token")
    processor = processor_for(tokenizer, "XYZ")
    for prompt in ["aX", "aXY", "aXYZ", "aXYZ</s>"]:
        assert texts(model, tokenizer, processor, ["a"], **keywords) == ["XYZ"]
        assert texts(model, tokenizer, processor, [prompt], **keywords) == ["XYZ"]


def test_pipeline_prompts_that_extend_each_other(model, tokenizer):
    pipeline = transformers.pipeline("text-generation", model=model, tokenizer=tokenizer)
    keywords = {"logits_processor": [processor_for(tokenizer, "[7-9]{3}")], "max_new_tokens": LIMIT}
    outputs = pipeline(["N", "N7", "N8"], return_full_text=False, **keywords)
    all_match([output[0]["generated_text"] for output in outputs], "[7-9]{3}")


def test_reuse_with_a_model_of_another_width_leaves_nothing_behind(model, tokenizer):
    processor = processor_for(tokenizer)
    for each in [model, tiny.llama(len(tokenizer))]:
        all_match(texts(each, tokenizer, processor))
    gc.collect()
    assert not processor._calls


def test_calls_made_from_within_another_call(model, tokenizer):
    processor, answers = processor_for(tokenizer, "XY"), []

    def consult(input_ids, scores):
        answers.extend(texts(model, tokenizer, processor, ["a" + "X" * len(answers)]))
        return scores

    texts(model, tokenizer, consult, max_new_tokens=2, min_new_tokens=2)
    assert answers == ["XY"] * 2


def test_two_calls_at_once(model, tokenizer):
    processor, in_step = processor_for(tokenizer, "WXYZ"), threading.Barrier(2, timeout=60)
    prompts = [torch.tensor([[9]]), torch.tensor([[8, 7, 6]])]

    def write(ids):
        return model.generate(ids, logits_processor=[processor], max_new_tokens=LIMIT)[0, ids.shape[1] :]

    with tiny.Passes(model, lambda _: in_step.wait()), ThreadPoolExecutor(2) as threads:
        assert [tokenizer.decode(ids) for ids in threads.map(write, prompts)] == ["WXYZ</s>"] * 2


@pytest.mark.parametrize("family", [tiny.byte_level, tiny.byte_fallback])
def test_pipeline(family):
    tokenizer = family()
    pipeline = transformers.pipeline("text-generation", model=tiny.llama(len(tokenizer)), tokenizer=tokenizer)
    processor = processor_for(tokenizer)
    for batch_size in [1, 2]:
        outputs = pipeline(
            ["a b", "no", "yes a b c"],
            logits_processor=[processor],
            max_new_tokens=LIMIT,
            return_full_text=False,
            clean_up_tokenization_spaces=False,
            batch_size=batch_size,
        )
        all_match([output[0]["generated_text"] for output in outputs])


def decoding_after_the_prompt(pipeline):
    """As the pipeline of transformers 5.0 does."""

    def postprocess(outputs, **_):
        whole, prompt = (
            pipeline.tokenizer.decode(ids.flatten(), skip_special_tokens=True)
            for ids in [outputs["generated_sequence"], outputs["input_ids"]]
        )
        return [{"generated_text": whole[len(prompt) :]}]

    return postprocess


@pytest.mark.parametrize("family", [tiny.byte_fallback, tiny.metaspace])
@pytest.mark.parametrize("is_replaced", [False, True])
def test_the_first_space_is_as_the_pipeline_decodes_it(family, is_replaced):
    tokenizer = family()
    pipeline = transformers.pipeline("text-generation", model=tiny.llama(len(tokenizer)), tokenizer=tokenizer)
    if is_replaced:
        pipeline.postprocess = decoding_after_the_prompt(pipeline)
    for text in ["yes", " yes"]:
        processors = [*tiny.wanting(tokenizer, "yes")["logits_processor"], processor_for(tokenizer, text)]
        outputs = pipeline("a b", logits_processor=processors, max_new_tokens=LIMIT, return_full_text=False)
        assert outputs == [{"generated_text": text}]


def test_a_pipeline_that_decodes_in_an_unknown_way():
    tokenizer = tiny.metaspace()
    pipeline = transformers.pipeline("text-generation", model=tiny.llama(len(tokenizer)), tokenizer=tokenizer)
    pipeline.postprocess = lambda *_, **__: [7]
    with pytest.raises(ArgumentError, match="pass continues_prompt"):
        pipeline("a", logits_processor=[processor_for(tokenizer, "yes")])
    assert pipeline("a", logits_processor=[processor_for(tokenizer, "yes", continues_prompt=False)]) == [7]


def allowed_after(processor, rows, width=400):
    scores = processor(torch.tensor(rows), torch.zeros(len(rows), width))
    return [row.isfinite().nonzero().flatten().tolist() for row in scores]


@pytest.mark.parametrize(("continues_prompt", "pieces"), [(None, ["▁", "▁yes", "y"]), (True, ["y"])])
def test_only_output_that_is_decoded_alone_may_begin_with_a_space(continues_prompt, pieces):
    tokenizer = tiny.metaspace()
    processor = processor_for(tokenizer, "yes", continues_prompt=continues_prompt, canonical=False)
    assert tokenizer.convert_ids_to_tokens(allowed_after(processor, [[9]])[0]) == pieces


def test_rows_are_known_by_their_ids(tokenizer):
    w, x, y, z = tokenizer.convert_tokens_to_ids(list("WXYZ"))
    processor = processor_for(tokenizer, "WX|YZ")
    assert allowed_after(processor, [[9]] * 3) == [[w, y]] * 3
    assert allowed_after(processor, [[9, w], [9, y], [9, 399]]) == [[x], [z], [EOS]]
    assert allowed_after(processor, [[9, y, z], [9, y, x], [9, w, x]]) == [[EOS]] * 3
    assert allowed_after(processor, [[9, y, z, EOS]] * 3) == [[EOS]] * 3
    assert allowed_after(processor, [[9, y, z, EOS, PAD]] * 3) == [[EOS]] * 3


def test_a_loop_of_ones_own_may_go_back_and_start_again(tokenizer):
    x, y, z = tokenizer.convert_tokens_to_ids(list("XYZ"))
    processor = processor_for(tokenizer, "XYZ")
    for ids, expected in [([9], x), ([9, x], y), ([9, x, y], z), ([9, x], y), ([9, x], y), ([9, 8], x), ([7], x)]:
        assert allowed_after(processor, [ids]) == [[expected]]
    processor.reset()
    assert allowed_after(processor, [[7, x]]) == [[x]]


def test_with_a_prompt_length_any_ids_may_come(tokenizer):
    w, x, y, z = tokenizer.convert_tokens_to_ids(list("WXYZ"))
    processor = processor_for(tokenizer, "WX?YZ", prompt_length=1)
    steps = [([w, x, y], [z]), ([w], [x, y]), ([w, z, z], [EOS]), ([w, y, z, EOS, 7], [EOS]), ([w, y], [z]), ([], [w])]
    for ids, expected in steps:
        assert allowed_after(processor, [[9, *ids]]) == [expected]


def test_a_model_without_the_added_tokens():
    tokenizer = tiny.byte_level()
    model = tiny.llama(len(tokenizer))
    tokenizer.add_tokens(["QRS"])
    assert texts(model, tokenizer, processor_for(tokenizer, "QRS")) == ["QRS"]
    with pytest.raises(BudgetTooSmall):
        texts(model, tokenizer, processor_for(tokenizer, "QRS", max_new_tokens=2))
    with pytest.raises(VocabularyError, match="100 logits and the tokenizer 321"):
        allowed_after(processor_for(tokenizer), [[9]], width=100)


def test_the_budget_warns_only_when_it_overrides_the_model(model, tokenizer):
    def warnings_for(text):
        script = tiny.wanting(tokenizer, text)["logits_processor"]
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            processors = [*script, processor_for(tokenizer, "X+Y", max_new_tokens=5)]
            model.generate(torch.tensor([[9]]), logits_processor=processors, max_new_tokens=5)
        return [each.category for each in caught]

    assert warnings_for("XXXY") == []
    assert warnings_for("XXXXY") == [BudgetWarning]


def test_bad_arguments(tokenizer):
    with pytest.raises(ArgumentTypeError, match="from_type"):
        LogitsProcessor(int, tokenizer)
    with pytest.raises(BudgetTooSmall):
        processor_for(tokenizer, max_new_tokens=2)
    with pytest.raises(ArgumentError, match="rows, width"):
        processor_for(tokenizer)(torch.zeros(2, 3), torch.zeros(1, 400))
    with pytest.raises(ArgumentTypeError, match="torch tensors"):
        processor_for(tokenizer)([[1]], [[0.0]])


def test_it_warns_if_generate_has_renamed_what_it_reads(model, tokenizer, monkeypatch):
    monkeypatch.setattr(call_stack, "_LOCALS", ("renamed", *call_stack._LOCALS[1:]))
    processor = LogitsProcessor(Grammar.from_regex("abc"), tokenizer, max_new_tokens=5)
    with pytest.warns(RuntimeWarning, match="generate has no renamed"):
        ids = model.generate(torch.tensor([[9]]), logits_processor=[processor], max_new_tokens=5)
    assert tokenizer.decode(ids[0, 1:], skip_special_tokens=True) == "abc"
