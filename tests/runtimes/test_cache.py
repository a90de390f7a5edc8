"""The cache that outlives a call: it saves passes, is bounded, and never changes a text."""

import asyncio
import gc
import random
from concurrent.futures import ThreadPoolExecutor

import models
import pytest
from versions import skip_before

from cfgdecode import Generator, Grammar
from cfgdecode.runtimes import sessions

ANSWER = Grammar.from_regex(r'\{"name": "[p-y]{5}", "the cat": \[(true|false)(, (true|false)){2}\]\}')
SYSTEM = {"role": "system", "content": "".join(random.Random(0).choices("pqrstuvw ", k=200))}


@pytest.fixture(autouse=True)
def needs_our_loop(request, runtime):
    if runtime == "transformers" and request.node.callspec.params.get("each_kind") == "recurrent":
        skip_before("transformers", "5.27", "a recurrent model runs in transformers' own loop, which keeps no cache")


def chat(question):
    return [SYSTEM, {"role": "user", "content": question}]


def test_a_shared_system_prompt_is_computed_once(each_kind, check_greedy):
    results = [each_kind.run(chat(each * 20), ANSWER) for each in "abcd"]
    each_kind.classify(chat("e"), ["yes", "no"])
    results += [each_kind.run(chat("f"), ANSWER)]
    # A state that cannot be cut is saved only where two prompts were seen to part.
    first_hit = 2 if each_kind._runtime.session().needs_checkpoints else 1
    assert results[0].cached_tokens == 0 and all(each.cached_tokens > 200 for each in results[first_hit:])
    check_greedy(each_kind)


def test_classify_leaves_its_prompt_in_the_cache(each_kind):
    each_kind.classify(chat("a"), [f"label {number}" for number in range(70)])
    assert each_kind.run(chat("a"), ANSWER).cached_tokens > 200


def test_a_turn_of_a_chat_feeds_only_its_new_tokens(each_kind, check_greedy):
    chats, before = {name: [SYSTEM] for name in "ab"}, {}
    for turn in range(5):
        for name, messages in chats.items():  # The two take turns.
            messages.append({"role": "user", "content": f"{name * 20} {turn}"})
            result = each_kind.run(messages, ANSWER)
            messages.append({"role": "assistant", "content": result.text})
            assert result.cached_tokens >= before.get(name, 0) - 8
            before[name] = result.prompt_tokens
    check_greedy(each_kind)


def test_a_batch_computes_what_its_prompts_share_once(generate):
    results = generate.batch([chat(each) for each in "abcdef"], ANSWER, batch_size=4, results=True)
    assert sum(each.cached_tokens < 200 for each in results) == 1


def test_the_next_prompt_takes_the_place_of_one_that_has_ended(generate, monkeypatch, check_greedy):
    session, sizes = type(generate._runtime.session()), []
    forward = session.forward
    monkeypatch.setattr(session, "forward", lambda x, feeds: sizes.append(len(feeds)) or forward(x, feeds))
    lengths = [30, *[5] * 6]
    kinds = [Grammar.from_regex(f"[0-9]{{{length}}}") for length in lengths]
    generate.batch(list("abcdefg"), kinds, batch_size=2, draft=False)
    assert sizes.count(2) >= 24 and len(sizes) < 40  # Taken in pairs, they would need 45 passes, 15 of them shared.
    check_greedy(generate)


def test_each_row_of_a_batch_advances_by_its_own_tokens(generate, check_greedy):
    kinds = [Grammar.from_regex("[pq]" + "the cat, " * 9 + "[pq]"), Grammar.from_regex("[p-y]{20}")]
    forced, free = generate.batch(["a", "b"], kinds, results=True)
    assert forced.passes <= 6 < free.passes
    check_greedy(generate)


@pytest.mark.parametrize("seed", range(3))
def test_any_order_of_calls_and_streams(each_kind, check_greedy, monkeypatch, seed):
    monkeypatch.setattr(sessions, "MOST_KEPT_STATES", 4)
    rng, streams = random.Random(seed), []
    for _ in range(25):
        text = SYSTEM["content"][: rng.choice([1, 40, 41, 200])] + rng.choice(["", "a", "b" * 30])
        match rng.randrange(7):
            case 0:
                streams.append(each_kind.stream(text, ANSWER))
            case 1:
                each_kind.batch([text, text + "c", "d"], ANSWER)
            case 2:
                each_kind.classify(text, ["yes", "no no"])
            case 3 if rng.random() < 0.3:
                each_kind.clear_cache()
            case _:
                each_kind(text, ANSWER)
        for stream in streams * 4:
            next(stream, None)
    assert all(ANSWER.matches(each.result()) for each in streams)
    check_greedy(each_kind)


def test_calls_from_several_threads(each_kind, check_greedy):
    other = Generator(each_kind.model, each_kind.tokenizer)
    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit([each_kind, other][x % 2], chat(str(x % 5)), ANSWER) for x in range(12)]
        calls.append(pool.submit(each_kind.batch, [chat("a"), chat("b"), "c"], ANSWER))
    assert all(each.result() for each in calls)
    check_greedy(each_kind)


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
@pytest.mark.parametrize("number", [1, 2, 5])
def test_a_pass_that_fails_half_way(each_kind, check_greedy, monkeypatch, error, number):
    each_kind(chat("a"), ANSWER)
    next(waiting := each_kind.stream(chat("w"), Grammar.from_regex("[p-y]{9}")))
    session, passes = type(each_kind._runtime.session()), []
    compute = session.compute

    def failing(*arguments):
        passes.append(logits := compute(*arguments))
        if len(passes) == number:
            raise error
        return logits

    monkeypatch.setattr(session, "compute", failing)
    with pytest.raises(error):
        each_kind(chat("b"), ANSWER, draft=number == 1)
    each_kind(chat("b"), ANSWER)
    waiting.result()
    check_greedy(each_kind)


def test_it_is_bounded_and_can_be_freed(each_kind, monkeypatch):
    rng, session = random.Random(0), each_kind._runtime.session()

    def kept_after(calls):
        for _ in range(calls):
            each_kind("".join(rng.choices("pqrstuvw", k=100)), bool)
        return session.count_bytes(session.kept)

    monkeypatch.setattr(sessions, "MOST_KEPT_BYTES", most := kept_after(4))
    assert 0 < kept_after(20) <= 1.5 * most
    monkeypatch.undo()
    assert kept_after(40) and len(session.kept) == sessions.MOST_KEPT_STATES
    next(each_kind.stream("a", Grammar.from_regex("[p-y]{9}")))  # A stream that is dropped holds nothing.
    gc.collect()
    assert not session.active
    each_kind.clear_cache()
    assert not session.kept and each_kind.run("a", bool).cached_tokens == 0


# The model changes


def change_weights(model):
    if hasattr(model, "generate"):
        for weights in model.model.layers[0].parameters():
            weights.data.mul_(-1)  # torch does not count a change through `data`.
    else:
        from mlx.utils import tree_map

        model.layers[0].update(tree_map(lambda weights: -weights, model.layers[0].parameters()))


@pytest.mark.parametrize("kind", models.KINDS)
def test_a_change_of_the_weights(runtime, load, kind, check_greedy):
    if runtime == "llama.cpp":
        pytest.skip("its weights cannot be changed")
    generate = load(kind)
    generate(chat("a"), ANSWER)
    check_greedy(generate)
    change_weights(generate.model)
    assert generate.run(chat("a"), ANSWER).cached_tokens == 0
    check_greedy(generate)
    change_weights(generate.model)  # On MLX the new weights are lazy, and belong to this thread.
    asyncio.run(generate.acall(chat("a"), ANSWER))
    check_greedy(generate)


def test_the_callers_own_use_of_the_model(runtime, each_kind, check_greedy):
    model, ids = each_kind.model, list(range(40, 140))

    def own_use():
        if runtime != "llama.cpp":
            return models.plain_logits(model, ids)[-1].argmax()
        return model.create_chat_completion(chat("own"), max_tokens=6, temperature=0)["choices"]

    expected = own_use()
    stream = each_kind.stream(chat("a"), Grammar.from_regex("[0-9]{12}"), draft=False)
    for _ in range(8):
        next(stream)
        assert own_use() == expected
        each_kind.batch([chat("b"), chat("own")], ANSWER)
        assert own_use() == expected
    stream.result()
    check_greedy(each_kind)
