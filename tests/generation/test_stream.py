import asyncio
import importlib
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import tiny
import torch
from tiny import Passes, wanting

from cfgdecode import ArgumentError, BudgetWarning, Generator, Grammar, OutputCutOff
from cfgdecode.runtimes.transformers import cuda_graphs, their_loop

pytestmark = pytest.mark.filterwarnings("ignore::cfgdecode.BudgetWarning")


@pytest.fixture(autouse=True)
def leaves_no_thread():
    before = set(threading.enumerate())
    yield
    assert set(threading.enumerate()) <= before


@pytest.fixture(params=["our loop", "transformers' loop"])
def long_stream(request):
    """transformers' loop runs in a thread, which must end with the stream."""

    def start(generate):
        script = wanting(generate.tokenizer, "XYZ", then_stop=False)
        return generate.stream("a", Grammar.from_regex("[!-~]{200}"), use_cache=request.param == "our loop", **script)

    return start


def streaming_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("cfgdecode")]


@pytest.mark.parametrize(("keywords", "counts"), [({"draft": False}, [1, 5, 6]), ({}, [0, 0, 0])])
def test_each_delta_arrives_before_the_next_forward_pass(generate, model, keywords, counts):
    with Passes(model) as passes:
        stream = generate.stream("a", Grammar.from_regex("X🦩Y"), **keywords)
        assert passes.count == 0
        arrivals = [(delta, time.sleep(0.01) or passes.count, stream.partial) for delta in stream]
    assert arrivals == list(zip("X🦩Y", counts, ["X", "X🦩", "X🦩Y"], strict=True))
    assert stream.result() == "X🦩Y"
    assert list(stream) == []


@pytest.mark.parametrize("family", [tiny.byte_level, tiny.byte_fallback])
@pytest.mark.parametrize("pattern", ["[ aé東🦩]{5,}", None])
@pytest.mark.parametrize("keywords", [{}, {"prompt_lookup_num_tokens": 3}])
def test_deltas_join_to_the_result_of_a_call(family, pattern, keywords):
    tokenizer = family()
    generate = Generator(tiny.llama(len(tokenizer) + 9), tokenizer)
    for seed in range(3):
        arguments = "a a a", pattern and Grammar.from_regex(pattern)
        settings = keywords | {
            "do_sample": True,
            "temperature": 3.0,
            "seed": seed,
            "max_new_tokens": 20,
            "on_limit": "warn",
        }
        stream = generate.stream(*arguments, **settings)
        deltas = [(torch.rand(3), delta)[1] for delta in stream]  # The reader's random numbers must not matter.
        assert all(deltas)
        assert "".join(deltas) == stream.result() == generate(*arguments, **settings)


def test_partial_values(generate, tokenizer):
    stream = generate.stream("a", dict[str, list[int]], **wanting(tokenizer, '{"K": [88, 9]}'))
    assert stream.partial is None
    values = [stream.partial for _ in stream]
    distinct = [value for index, value in enumerate(values) if value not in values[:index]]
    assert distinct == [{}, {"K": []}, {"K": [8]}, {"K": [88]}, {"K": [88, 9]}]
    assert stream.result() == {"K": [88, 9]}


def test_result_generates_the_rest(generate):
    stream = generate.stream("a", Grammar.from_regex("XYZ"))
    assert next(stream) == "X"
    assert stream.result() == stream.result() == "XYZ"


def test_leaving_the_loop_stops_the_model(generate, model, long_stream):
    with Passes(model) as passes:
        stream = long_stream(generate)
        for _ in stream:
            break
        assert (streaming_threads(), passes.count) == ([], 1)
    with pytest.raises(OutputCutOff, match="closed") as caught:
        stream.result()
    assert caught.value.text == "X"


def test_closing_or_dropping_a_stream_stops_the_model(generate, long_stream):
    with long_stream(generate) as stream:
        next(stream)
    assert not streaming_threads()
    next(long_stream(generate))
    assert not streaming_threads()
    long_stream(generate).close()


def test_closing_from_another_thread_ends_the_loop(generate, long_stream):
    for delay in range(20):
        stream = long_stream(generate)
        closer = threading.Timer(delay / 2000, stream.close)
        closer.start()
        assert set(stream) <= set("XYZ")
        closer.join()
        assert not streaming_threads()


def test_an_exception_in_the_loop_stops_the_model(generate, long_stream):
    stream = long_stream(generate)
    with pytest.raises(KeyboardInterrupt):
        for _ in stream:
            raise KeyboardInterrupt
    assert not streaming_threads()


@pytest.mark.skipif(sys.platform == "win32", reason="no pthread_kill")
def test_ctrl_c_during_a_forward_pass(generate, model, long_stream):
    def interrupt(count):
        if count == 3:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with Passes(model, interrupt) as passes, pytest.raises(KeyboardInterrupt):
            stream = long_stream(generate)
            list(stream)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert (streaming_threads(), passes.count) == ([], 3)


def fail_at_third(count):
    if count == 3:
        raise FloatingPointError("from the model")


def test_the_models_exception_reaches_the_reader(generate, model, long_stream):
    stream, deltas = long_stream(generate), []
    with Passes(model, fail_at_third), pytest.raises(FloatingPointError, match="from the model"):
        deltas.extend(stream)
    assert deltas == ["X", "Y"]
    with pytest.raises(FloatingPointError):
        stream.result()


@pytest.mark.parametrize("kind", [StopIteration, StopAsyncIteration])
def test_no_exception_of_the_model_looks_like_the_end(generate, model, kind, long_stream):
    def fail(count):
        if count % 3 == 0:
            raise kind

    async def read():
        return [delta async for delta in long_stream(generate)]

    with Passes(model, fail):
        with pytest.raises(RuntimeError, match=kind.__name__):
            list(long_stream(generate))
        with pytest.raises(RuntimeError, match=kind.__name__):
            asyncio.run(read())


def test_the_limit_is_reported_to_the_reader(generate, tokenizer):
    def stream(**keywords):
        script = wanting(tokenizer, "X", then_stop=False)
        return generate.stream("a", Grammar.from_regex("X+Y"), max_new_tokens=4, **script, **keywords)

    with pytest.warns(BudgetWarning) as caught:
        assert list(stream(on_limit="warn")) == ["X", "X", "Y"]
    assert [each.filename for each in caught] == [__file__]
    with pytest.raises(OutputCutOff):
        list(stream())


def test_beams_are_refused(generate):
    with pytest.raises(ArgumentError, match="num_beams"):
        generate.stream("a", int, num_beams=2)


def test_autocast_reaches_the_model(generate, model):
    seen = []
    with Passes(model, lambda _: seen.append(torch.is_autocast_enabled("cpu"))), torch.autocast("cpu"):
        generate.stream("a", Grammar.from_regex("[!-~]{2}"), **wanting(generate.tokenizer, "XY")).result()
    assert seen == [True] * 3


def test_async_streams_run_side_by_side(generate):
    async def read(pattern):
        stream = generate.stream("a", Grammar.from_regex(pattern))
        return [delta async for delta in stream], stream.result()

    async def main():
        return await asyncio.gather(read("XYZ"), read("QR"))

    assert asyncio.run(main()) == [(list("XYZ"), "XYZ"), (list("QR"), "QR")]


def test_seeded_streams_side_by_side_reproduce_their_samples(generate, model):
    arguments, keywords = ("a", Grammar.from_regex("[A-Z]{12}")), {"do_sample": True, "temperature": 9.0}

    async def read(seed):
        return "".join([delta async for delta in generate.stream(*arguments, seed=seed, **keywords)])

    async def main():
        return await asyncio.gather(*map(read, range(3)))

    state = torch.get_rng_state()
    with Passes(model, lambda _: time.sleep(0.001)):
        assert asyncio.run(main()) == [generate(*arguments, seed=seed, **keywords) for seed in range(3)]
    assert torch.equal(torch.get_rng_state(), state)


def test_a_seeded_stream_can_be_closed_during_a_seeded_call(generate, model):
    stream = generate.stream("a", Grammar.from_regex("XYZ"), seed=0)
    next(stream)
    with Passes(model, lambda _: stream.close()):
        assert generate("a", Grammar.from_regex("Q"), seed=1) == "Q"


def test_leaving_an_async_loop_and_an_async_failure(generate, model, long_stream):
    async def main():
        stream = long_stream(generate)
        async for _ in stream:
            break
        assert not streaming_threads()
        with Passes(model, fail_at_third), pytest.raises(FloatingPointError):
            async for _ in long_stream(generate):
                pass

    asyncio.run(main())


def test_cancelling_does_not_block_the_event_loop(generate, model, long_stream):
    is_computing, may_go_on = threading.Event(), threading.Event()

    async def main():
        stream = long_stream(generate)
        task = asyncio.ensure_future(anext(stream))
        while not is_computing.is_set():
            await asyncio.sleep(0.001)
        with pytest.raises(ArgumentError, match="already being read"):
            await anext(stream)
        task.cancel()
        await asyncio.sleep(0.01)
        assert not task.done()
        may_go_on.set()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert not streaming_threads()

    with Passes(model, lambda _: (is_computing.set(), may_go_on.wait(10))) as passes:
        asyncio.run(main())
    assert passes.count == 1


def cuda_graphs_in_use():
    """Where the installed torch looks for this thread's CUDA graphs and their locks. It needs no GPU."""
    trees = importlib.import_module("torch._inductor.cudagraph_trees")
    return [id(trees.get_obj(trees.local, name)) for name in ("tree_manager_containers", "tree_manager_locks")]


def test_its_thread_is_given_the_callers_cuda_graphs(generate, model, monkeypatch):
    """Without them, a torch before 2.13 fails an assertion in that thread, and a later one starts with no graphs."""
    on_cuda = SimpleNamespace(device=torch.device("cuda"), forward=model.forward)
    monkeypatch.setattr(cuda_graphs, "_EVERY_THREAD_CAN", False)
    monkeypatch.setattr(
        their_loop, "graphs_of_this_thread", lambda _, cache: cuda_graphs.graphs_of_this_thread(on_cuda, cache)
    )
    callers, seen = cuda_graphs_in_use(), []

    def look(_):
        seen.append((threading.current_thread() in streaming_threads(), cuda_graphs_in_use()))

    with Passes(model, look):
        assert generate.stream("a", Grammar.from_regex("X"), use_cache=False).result() == "X"
    assert seen == [(True, callers)] * 2


def test_cuda_graphs_are_handed_over_exactly_if_the_installed_torch_needs_it():
    cuda_graphs_in_use()
    with ThreadPoolExecutor(1) as pool:
        failure = pool.submit(cuda_graphs_in_use).exception()
    on_cuda = SimpleNamespace(device=torch.device("cuda"), forward=None)
    assert bool(cuda_graphs.graphs_of_this_thread(on_cuda, None)) == (failure is not None)
