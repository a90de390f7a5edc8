"""What only the transformers runtime has: a model that can change in many ways, and logits on a device."""

import models
import pytest

from cfgdecode import Generator, Grammar

torch = pytest.importorskip("torch")

from torch.overrides import TorchFunctionMode  # noqa: E402

from cfgdecode.runtimes.transformers import backend  # noqa: E402

DIGITS, PROMPT = Grammar.from_regex("[0-9]{12}"), "the cat " * 20
RECORD = Grammar.from_regex(r'\{"name": "[p-y]{5}", "the cat": \[(true|false)(, (true|false)){5}\]\}')


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return models.save("transformers", "attention", tmp_path_factory.mktemp("model"))


@pytest.fixture
def generate(path):
    return Generator.from_pretrained(path, device="cpu", dtype="float32")


@pytest.fixture
def computes_again(check_greedy):
    def check(generate):
        assert generate.run(PROMPT, DIGITS).cached_tokens == 0
        assert generate.run(PROMPT, DIGITS).cached_tokens > 40
        check_greedy(generate)

    return check


def test_a_switch_of_adapter(generate, computes_again):
    peft = pytest.importorskip("peft")

    def config():
        return peft.LoraConfig(target_modules=["v_proj"], init_lora_weights=False, lora_alpha=64)

    model = peft.get_peft_model(generate.model, config(), "first").eval()
    generate = Generator(model, generate.tokenizer)
    model.add_adapter("second", config())
    model.eval()
    computes_again(generate)
    model.set_adapter("second")
    computes_again(generate)
    with model.disable_adapter():
        computes_again(generate)
    computes_again(generate)
    model.base_model.model.model.layers[0].self_attn.v_proj.scale_layer(0.5)
    computes_again(generate)
    model.merge_adapter()
    computes_again(generate)


@pytest.mark.parametrize("keywords", [{}, {"fused": True}], ids=str)
def test_a_training_step(generate, computes_again, keywords):
    computes_again(generate)
    model, ids = generate.model, torch.arange(40, 80)[None]
    model.train()(ids, labels=ids).loss.backward()
    torch.optim.AdamW(model.eval().parameters(), lr=0.1, **keywords).step()
    computes_again(generate)


def test_a_hook_that_steers_a_layer(generate, computes_again):
    computes_again(generate)
    with generate.model.model.layers[0].mlp.register_forward_hook(lambda module, inputs, output: -output):
        computes_again(generate)
    computes_again(generate)


def test_other_ways_to_steer(generate, computes_again, monkeypatch):
    computes_again(generate)
    with generate.model.get_input_embeddings().register_forward_hook(lambda module, inputs, output: output + 0.5):
        computes_again(generate)
    with torch.nn.modules.module.register_module_forward_hook(lambda module, inputs, output: None):
        computes_again(generate)
    computes_again(generate)
    monkeypatch.setattr(generate.model.model.layers[0].mlp, "forward", lambda hidden: -hidden)
    computes_again(generate)


def test_a_fused_step_that_changes_one_weight(generate, computes_again):
    computes_again(generate)
    weights = generate.model.get_input_embeddings().weight
    weights.grad = torch.zeros_like(weights)
    weights.grad[models.TOKENS.index("cat"), 1] = 1
    torch.optim.AdamW([weights], lr=1.0, weight_decay=0, fused=True).step()
    computes_again(generate)


def test_a_change_that_lasts_only_while_a_stream_is_read(generate):
    stream = generate.stream(PROMPT, DIGITS, draft=False)
    next(stream)
    with generate.model.model.layers[0].mlp.register_forward_hook(lambda module, inputs, output: -output):
        next(stream)
    stream.result()
    assert generate.run(PROMPT, DIGITS).cached_tokens == 0


def test_autocast_and_inference_mode(generate, computes_again):
    with torch.inference_mode():
        computes_again(generate)
    assert generate.run(PROMPT, DIGITS).cached_tokens > 40
    with torch.autocast("cpu", torch.bfloat16):
        assert generate.run(PROMPT, DIGITS).cached_tokens == 0
    assert generate.run(PROMPT, DIGITS).cached_tokens == 0


class Waits(TorchFunctionMode):
    """Counts the operations that need a tensor's values on the host, and so would wait for a device."""

    NAMES = frozenset("cpu item tolist __bool__ __int__ __float__ __index__ __array__ nonzero equal".split())  # noqa: SIM905
    count = 0

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        self.count += function.__name__ in self.NAMES
        return function(*arguments, **keywords or {})


@pytest.fixture
def as_on_a_device(monkeypatch):
    monkeypatch.setattr(backend, "is_on_host", lambda logits: False)


@pytest.mark.parametrize("prompts", [[PROMPT], ["a", "b c", PROMPT]], ids=len)
@pytest.mark.parametrize("keywords", [{}, {"do_sample": True, "repetition_penalty": 1.2}], ids=str)
def test_a_pass_waits_for_the_device_once(generate, as_on_a_device, monkeypatch, prompts, keywords):
    session, counts = type(generate._runtime.session()), []
    forward = session.forward
    monkeypatch.setattr(session, "forward", lambda *arguments: counts.append(waits.count) or forward(*arguments))
    with Waits() as waits:
        generate.batch(prompts, RECORD, **keywords)
    assert len(counts) > 4 and [*counts, waits.count] == list(range(counts[0], counts[0] + len(counts) + 1))


@pytest.mark.filterwarnings("ignore::cfgdecode.BudgetWarning")
@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"repetition_penalty": 3.0},
        {"max_new_tokens": 9, "on_limit": "warn"},
        {"do_sample": True, "seed": 1, "temperature": 2.0, "top_k": 5, "top_p": 0.9},
        {"do_sample": True, "seed": 1, "top_k": 0, "min_p": 0.05},
    ],
    ids=str,
)
def test_a_device_chooses_as_the_host_does(generate, request, keywords):
    def outcomes():
        kinds = [Grammar.from_regex("[0-9]{3,30}x"), None, list[bool]]
        results = generate.batch(
            ["a", "b c", PROMPT], kinds, results=True, **{"max_new_tokens": 99, "on_limit": "warn", **keywords}
        )
        return [(each.text, each.shortened) for each in results]

    expected = outcomes()
    request.getfixturevalue("as_on_a_device")
    assert outcomes() == expected
