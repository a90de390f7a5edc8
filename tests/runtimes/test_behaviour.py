"""What a `Generator` does on every runtime."""

import asyncio
import collections
import json
import math
import pickle
import sys
from typing import Literal

import models
import numpy as np
import pydantic
import pytest

from cfgdecode import (
    ArgumentError,
    BatchError,
    BudgetWarning,
    Generator,
    Grammar,
    OutputCutOff,
    Reasoning,
    Result,
    Tools,
)
from cfgdecode.cli import main


class Pet(pydantic.BaseModel):
    name: str = pydantic.Field(pattern="^[a-z]{1,6}$", description="What it is called.")
    legs: list[Literal[2, 4, 88]] = pydantic.Field(min_length=2, max_length=5)
    is_tame: bool


LETTERS = Grammar.from_regex("[a-y]{24}")


def prompt_ids(generate, prompt, output_type=None, **keywords):
    return generate.stream(prompt, output_type, **keywords)._call.requests[0].task.inputs.ids


def prompt_text(generate, *arguments, **keywords):
    text = "".join(models.TOKENS[each] for each in prompt_ids(generate, *arguments, **keywords))
    return text.replace("Ġ", " ").replace("Ċ", "\n")


def taking_long(generate, prompt, **keywords):
    """A grammar of one letter, or else of 41 that begin with the letter that the model prefers, a token each."""
    liked = generate(prompt, Grammar.from_regex("[pq]"), **keywords)
    return Grammar.from_regex(f"{liked}[u-z]{{40}}|{'pq'.replace(liked, '')}")


def test_a_call_a_stream_and_a_batch_write_what_the_model_prefers(each_kind, check_greedy):
    prompts = ["the cat", "yes " * 9, "no", "a b c d e f g", "1"]
    pets = [each_kind(each, Pet) for each in prompts]
    assert {type(each) for each in pets} == {Pet}
    each_kind("the cat", Pet, draft=False)
    stream = each_kind.stream("no", Pet)
    assert json.loads("".join(stream)) == stream.partial == stream.result().model_dump()
    each_kind.batch(prompts, [Pet, LETTERS, None, Pet, bool], batch_size=3, max_new_tokens=400)
    check_greedy(each_kind)


def test_a_result_counts_the_tokens_and_the_passes(generate):
    plain = generate.run("the cat", Pet, draft=False)
    generate.clear_cache()
    result = generate.run("the cat", Pet)
    assert isinstance(result, Result) and result.value == Pet.model_validate_json(result.text) == plain.value
    assert (result.prompt_tokens, result.cached_tokens) == (len(prompt_ids(generate, "the cat", Pet)), 0)
    assert plain.passes >= plain.new_tokens == result.new_tokens > 1.4 * result.passes
    assert (result.shortened, result.attempts) == (False, 1)
    assert pickle.loads(pickle.dumps(generate.run("a", bool))).value in (True, False)
    assert [each.value for each in generate.batch(["the cat"], Pet, results=True)] == [result.value]


def test_forced_text_and_a_prefix_take_no_logits(generate, monkeypatch):
    session, wanted = type(generate._runtime.session()), []
    forward = session.forward
    monkeypatch.setattr(session, "forward", lambda x, feeds: wanted.extend(feeds[0].wanted) or forward(x, feeds))
    assert generate.run("a", Grammar.literal("the cat " * 20)).passes == 0
    result = generate.run("a", Grammar.from_regex("[x-y]{601}"), prefix="xy" * 300)
    assert result.text.startswith("xy" * 300) and result.new_tokens == 2 and len(wanted) <= 2


def test_the_limit(generate):
    endless = taking_long(generate, "a")
    with pytest.raises(OutputCutOff, match="after 20 tokens"):
        generate("a", endless, max_new_tokens=20)
    with pytest.warns(BudgetWarning):
        result = generate.run("a", endless, max_new_tokens=9, on_limit="warn")
    assert result.shortened and len(result.text) == 1
    with pytest.raises(BatchError) as caught:
        generate.batch(["a", "b"], [bool, endless], max_new_tokens=9)
    assert isinstance(caught.value.results[0], bool)


def test_the_chat_is_told_of_its_answer_and_its_tools(generate):
    def feed(pet: Literal["cat", "é"]):
        """Feeds a <pet>."""

    assert "What it is called." in prompt_text(generate, "Hi", Pet)
    assert prompt_text(generate, "Hi", Pet, describe=False) == "<|start|>user\nHi<|end|><|start|>assistant\n"
    assert '{"name": "feed", "description": "Feeds a <pet>."' in prompt_text(generate, "Hi", Tools([feed]))
    assert prompt_text(generate, "Hi", chat_template={"opening": "So"}).endswith("assistant\nSo")
    begun = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Well, "}]
    assert prompt_text(generate, begun).endswith("<|start|>assistant\nWell, ")
    assert prompt_text(generate, "Hi", chat_template=False) == "Hi"
    (call,) = generate("Hi", Tools([feed])).calls
    assert call.name == "feed" and call.arguments["pet"] in ("cat", "é")


def test_thinking_with_special_tokens(generate):
    explanation = generate.explain("Hi", Reasoning(bool, max_chars=6), return_reasoning=True)
    answer, thought = explanation.value
    assert isinstance(answer, bool) and len(thought) <= 6
    assert [step.token_id for step in explanation.steps if step.token_id < 4] == [2, 3, models.STOP]


def test_a_very_long_token_is_text(generate):
    explanation = generate.explain("a", Grammar.literal(models.LONG_WORD))
    assert [step.token for step in explanation.steps] == [models.LONG_WORD, "<|end|>"]


def test_an_explanation_has_the_models_probabilities(each_kind):
    explanation, prompt = each_kind.explain("the cat", Pet), prompt_ids(each_kind, "the cat", Pet)
    ids = [step.token_id for step in explanation.steps]
    logits = models.plain_logits(each_kind.model, prompt + ids[:-1])[len(prompt) - 1 :]
    shares = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    assert [step.probability for step in explanation.steps] == pytest.approx(shares[range(len(ids)), ids], rel=0.05)
    assert "grammar" in {step.ruled_out_by for step in explanation.steps}


def test_labels_have_the_probabilities_of_plain_passes(each_kind):
    labels, prompt = ["yes", "no", "a", "ab", "abc", "the cat sat", "the cat ran", "q" * 70], "the cat " * 9
    shares, ids, scores = each_kind.classify(prompt, labels), prompt_ids(each_kind, prompt), []
    for label in labels:
        own = [*prompt_ids(each_kind, label, chat_template=False), models.STOP]
        logits = models.plain_logits(each_kind.model, ids + own[:-1])[len(ids) - 1 :]
        scores.append((logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))[range(len(own)), own].sum())
    expected = np.array(scores) - np.logaddexp.reduce(scores)
    assert [math.log(shares[each]) for each in labels] == pytest.approx(expected, abs=0.1)
    assert list(shares.values()) == sorted(shares.values(), reverse=True)


# The common keywords


def test_a_seed_gives_one_text_however_it_is_written(generate):
    keywords = {"do_sample": True, "temperature": 3.0, "top_k": 3}
    texts = [generate("a", Pet, seed=seed, **keywords) for seed in range(3)]
    assert len(set(map(repr, texts))) == 3
    assert [generate("a", Pet, seed=seed, draft=False, **keywords) for seed in range(3)] == texts
    assert [generate.stream("a", Pet, seed=seed, **keywords).result() for seed in range(3)] == texts
    batches = [generate.batch(["a"] * 3, Pet, seed=0, batch_size=size, **keywords) for size in (1, 3)]
    assert batches[0] == batches[1] and batches[0][0] == texts[0] != batches[0][1]
    assert generate("a", LETTERS, **keywords) != generate("a", LETTERS, **keywords)


@pytest.mark.parametrize("keywords", [{"top_k": 1}, {"top_p": 0.01}, {"min_p": 1.0}, {"temperature": 0}], ids=str)
def test_each_bound_on_sampling_can_leave_only_the_best(generate, keywords, check_greedy):
    generate("a", LETTERS, do_sample=True, **keywords)
    check_greedy(generate)


def test_samples_follow_the_models_probabilities(generate):
    tokens = [models.TOKENS.index(each) for each in "pqrs"]
    weights = np.exp(models.plain_logits(generate.model, prompt_ids(generate, "a"))[-1, tokens] / 2)
    keywords = {"do_sample": True, "temperature": 2.0, "num_return_sequences": 400, "seed": 0}
    counts = collections.Counter(generate("a", Grammar.from_regex("[p-s]"), **keywords))
    assert [counts[each] / 400 for each in "pqrs"] == pytest.approx(weights / weights.sum(), abs=0.07)


def test_a_repetition_penalty_and_stop_strings(generate):
    text = generate("0", LETTERS, chat_template=False)
    penalized = generate("0", LETTERS, chat_template=False, repetition_penalty=50.0)
    assert len(set(penalized)) > len(set(text))
    with pytest.raises(OutputCutOff, match="stopping criterion") as caught:
        generate("0", LETTERS, chat_template=False, stop_strings=["zz", text[5:8]])
    assert text.startswith(caught.value.text) and text[5:8] in caught.value.text[-6:]


def test_running_out_of_time_is_no_answer(generate):
    with pytest.raises(OutputCutOff, match="max_time"):
        generate("a", Grammar.from_regex("[0-9]+"), max_time=1e-9)
    assert generate.run("a", max_time=1e-9, eos_token_id=3).shortened
    with pytest.raises(OutputCutOff, match="max_time"):
        generate("a", max_time=1e-9, eos_token_id=3, on_limit="raise")


def test_a_stop_string_may_be_a_special_token_or_begin_in_the_prompt(generate):
    def length(prompt, grammar, stop):
        return len(generate.explain(prompt, grammar, chat_template=False, stop_strings=stop).steps)

    assert length("p", "q" + Grammar.token("</think>") + LETTERS, "</think>") == 2
    assert length("p", "q" + LETTERS, "pq") == 1 and length("pq", Grammar.literal("zz"), "pq") == 3


def test_a_prompt_that_is_refused_changes_no_other_sample(generate):
    with pytest.raises(BatchError) as caught:
        generate.batch([7, "b"], LETTERS, do_sample=True, seed=1, batch_size=1)
    assert caught.value.results[1] == generate.batch(["a", "b"], LETTERS, do_sample=True, seed=1, batch_size=1)[1]


# Coroutines


def test_calls_and_streams_for_coroutines(each_kind, check_greedy):
    async def read(prompt):
        async with each_kind.stream(prompt, LETTERS) as stream:
            return "".join([delta async for delta in stream])

    async def together():
        return await asyncio.gather(each_kind.acall("a", Pet), read("b"), each_kind.acall("c", LETTERS), read("d"))

    pet, *texts = asyncio.run(together())
    assert isinstance(pet, Pet) and all(map(LETTERS.matches, texts))
    check_greedy(each_kind)


def test_a_cancelled_call_stops_the_model(generate, monkeypatch):
    session, passes = type(generate._runtime.session()), []
    forward = session.forward
    monkeypatch.setattr(session, "forward", lambda *arguments: passes.append(1) or forward(*arguments))

    async def cancelled():
        task = asyncio.ensure_future(generate.acall("a", Grammar.from_regex("[^z]{900}"), draft=False))
        while len(passes) < 3:
            await asyncio.sleep(0)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        count = len(passes)
        await asyncio.sleep(0.05)
        assert len(passes) == count < 300

    asyncio.run(cancelled())


# The command, and bad input


def test_the_command(runtime, path_of, capsys):
    command = ["generate", "--model", str(path_of("attention")), "--runtime", runtime, "--regex"]
    assert main([*command, "[a-c]{5}", "--temperature", "0.7", "--seed", "1", "Hi"]) == 0
    assert len(capsys.readouterr().out) == 5


def test_a_keyword_that_the_runtime_cannot_honour_is_refused(generate, runtime):
    theirs = [] if runtime == "transformers" else ["num_beams", "logits_processor", "min_new_tokens"]
    for name in ["temprature", *theirs]:
        with pytest.raises(ValueError, match=name):
            generate("a", LETTERS, **{name: 2})
    with pytest.raises(ValueError, match="temprature"):
        generate("a", LETTERS, temprature=0)
    for name, value in [
        ("temperature", -1),
        ("top_p", 2),
        ("top_k", 0.5),
        ("repetition_penalty", 0),
        ("stop_strings", 3),
    ]:
        with pytest.raises(ArgumentError, match=name):
            generate("a", LETTERS, do_sample=True, **{name: value})
    with pytest.warns(UserWarning, match="temperature has no effect"):
        generate("a", LETTERS, temperature=0.7)


def test_a_prompt_that_is_longer_than_the_context(generate):
    with pytest.raises(ArgumentError, match=r"the prompt has 1,1\d\d tokens, and the model's context holds 1,024"):
        generate("q" * 1100, bool)
    endless = taking_long(generate, "q" * 1000, chat_template=False)
    with pytest.raises(OutputCutOff, match="its context is full"):
        generate("q" * 1000, endless, chat_template=False)


def test_a_model_with_no_chat_template(generate, runtime):
    if runtime == "llama.cpp":
        del generate.model.metadata["tokenizer.chat_template"]
    else:
        generate = Generator(generate.model, models.tokenizer())
        generate.tokenizer.chat_template = None
    with pytest.raises(ArgumentError, match="the model has no chat template"):
        generate([{"role": "user", "content": "Hi"}])
    assert prompt_text(generate, "Hi") == "Hi"


@pytest.mark.parametrize("missing", sorted(models.PACKAGES.keys() - set(models.INSTALLED)))
def test_a_missing_extra_is_named(missing):
    with pytest.raises(ImportError, match=rf"pip install 'cfgdecode\[{missing.replace('.', '-')}\]'"):
        Generator.from_pretrained("model", runtime=missing)


def test_only_transformers_needs_torch(generate, runtime):
    generate("a", Pet)
    assert "torch" not in sys.modules or "transformers" in models.INSTALLED


def test_the_last_brackets_of_json_take_no_pass(generate):
    schema = {"type": "array", "items": {"type": "array", "items": {"type": "boolean"}, "maxItems": 1}, "maxItems": 1}
    grammar, prefix = Grammar.from_json_schema(schema), "[\n [\n  t"
    # The first run takes any passes that the prompt needs of its own.
    results = [generate.run("a", grammar, prefix=prefix, draft=draft) for draft in (False, True)]
    assert {each.text for each in [*results, generate.explain("a", grammar, prefix=prefix)]} == {prefix + "rue\n ]\n]"}
    assert results[1].passes == 1
