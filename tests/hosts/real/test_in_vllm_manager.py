"""vLLM's own structured-output manager, requests and tool tags, with no server. Random choices stand in for a model."""

import copy
import importlib
import json
import os
import random
import re
import subprocess
import sys
from types import SimpleNamespace

import jsonschema
import numpy as np
import pytest
from cases import MODEL, ROOT, check_policy
from ergo import check_ergo_tokenizer
from tool_formats import ARGUMENTS, check
from transformers import AutoTokenizer
from vllm.config import StructuredOutputsConfig
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest, ChatCompletionToolsParam
from vllm.parser import ParserManager
from vllm.plugins import load_general_plugins
from vllm.sampling_params import SamplingParams, StructuredOutputsParams
from vllm.tokenizers.ergo import ErgoTokenizer
from vllm.tool_parsers import ToolParserManager, structural_tag_registry
from vllm.tool_parsers.structural_tag_registry import (
    SUPPORTED_STRUCTURAL_TAG_MODELS,
    get_model_structural_tag,
    limit_to_single_tool_call,
)
from vllm.v1.request import Request
from vllm.v1.structured_output import StructuredOutputManager
from vllm_reasoner import Reasoner

from cfgdecode import ArgumentError, CfgdecodeError, Grammar, Matcher, Vocabulary

SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "days": {"type": "array", "items": {"type": "integer"}}},
    "required": ["city", "days"],
}
TOOL = ChatCompletionToolsParam(function={"name": "forecast", "parameters": ARGUMENTS, "strict": True})
END, THOUGHT_END = 2, 4


@pytest.fixture(scope="module", autouse=True)
def opted_in():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CFGDECODE_VLLM", "1")
        patch.setenv("VLLM_PLUGINS", "cfgdecode")
        load_general_plugins()


def new_manager(*, drafts=0, sequences=4, **settings):
    model = SimpleNamespace(model=MODEL, tokenizer=MODEL, tokenizer_mode="hf", tokenizer_revision=None)
    vars(model).update(skip_tokenizer_init=False, trust_remote_code=False, runner_type="generate", is_diffusion=False)
    vars(model).update(max_model_len=4096, get_vocab_size=lambda: 49152 + 64)
    config = SimpleNamespace(
        model_config=model,
        structured_outputs_config=StructuredOutputsConfig(**settings),
        parallel_config=SimpleNamespace(distributed_executor_backend="uni"),
        scheduler_config=SimpleNamespace(max_num_seqs=sequences),
        num_speculative_tokens=drafts,
        num_spec_tokens_for_verification=drafts,
    )
    return StructuredOutputManager(config)


def submit(manager, name, max_tokens, **constraint):
    params = SamplingParams(max_tokens=max_tokens, structured_outputs=StructuredOutputsParams(**constraint))
    params.extra_args = {"cfgdecode_on_limit": "warn"}  # Random choices would seldom come to an end.
    params.structured_outputs._backend = "xgrammar"
    params.update_from_generation_config({}, END)
    request = Request(str(name), [1], params, None)
    manager.grammar_init(request)
    request.structured_output_request._grammar.result(timeout=60)
    assert request.structured_output_request.is_grammar_ready
    return request


def step(manager, requests, choose, draft=lambda request: []):
    """One step of the scheduler. A draft is kept whenever the mask allows it."""
    drafts = {each.request_id: manager.trim_spec_tokens(each, draft(each)) for each in requests}
    bitmask = manager.grammar_bitmask({each.request_id: each for each in requests}, list(drafts), drafts)
    masks = np.unpackbits(bitmask.view(np.uint8), axis=1, bitorder="little").reshape(len(requests), -1, 49152 + 64)
    for request, rows in zip(requests, masks, strict=True):
        tokens = []
        for row, drafted in zip(rows, [*drafts[request.request_id], None], strict=False):
            tokens.append(drafted if drafted is not None and row[drafted] else choose(request, np.flatnonzero(row)))
            if tokens[-1] != drafted or drafted == END:
                break
        tokens = tokens[: request.max_tokens - request.num_output_tokens]
        request.append_output_token_ids(tokens)
        assert manager.accept_tokens(request, tokens)


def finish(manager, requests, *choices):
    while running := [each for each in requests if END not in each.output_token_ids]:
        assert all(each.num_output_tokens < each.max_tokens for each in running)
        step(manager, running, *choices)
    return [manager.tokenizer.decode(each.output_token_ids[:-1]) for each in requests]


def any_of(seed):
    generator = random.Random(seed)
    return lambda request, allowed: int(generator.choice(allowed))


def test_drafts_good_and_bad():
    manager, generator = new_manager(drafts=3), random.Random(0)
    pieces = [manager.tokenizer.encode(each) for each in ['{"city":"', '","days":[', "1,2", "]}", "  allow ", '" {\n']]
    pieces += [[END, 5], [49152 + 3], [-1, -1]]
    for seed in range(10):
        requests = [submit(manager, 0, 20 + seed, json=SCHEMA)]
        requests.append(submit(manager, 1, 40 + seed, grammar=(ROOT / "grammars/policy.lark").read_text("utf-8")))
        value, policy = finish(manager, requests, any_of(seed), lambda request: generator.choice(pieces)[:3])
        jsonschema.validate(json.loads(value), SCHEMA)
        assert all(each.stop_reason == "cfgdecode_shortened" for each in requests if each.num_tokens > each.max_tokens)
        check_policy(policy)


def test_a_step_so_large_that_threads_fill_it():
    manager = new_manager(sequences=160)
    requests = [submit(manager, each, 12 + each % 5, json=SCHEMA) for each in range(160)]
    for text in finish(manager, requests, any_of(0)):
        jsonschema.validate(json.loads(text), SCHEMA)


@pytest.mark.parametrize("drafts", [0, 3])
def test_the_answer_gets_what_thinking_left(drafts):
    manager = new_manager(drafts=drafts)
    manager.reasoner_cls, answer = Reasoner, any_of(0)
    assert manager.tokenizer.encode(Reasoner.end_token) == [THOUGHT_END]
    for length in range(8, 16):
        thoughts = [*range(300, 300 + length), THOUGHT_END]

        def choose(request, allowed, thoughts=thoughts):
            if len(allowed) < 49152 + 64:
                return answer(request, allowed)
            return THOUGHT_END if request.num_output_tokens + drafts >= len(thoughts) - 1 else 300

        def draft(request, thoughts=thoughts):
            return thoughts[request.num_output_tokens :][:drafts] if request.num_output_tokens else []

        (text,) = finish(manager, [submit(manager, 0, 34, json=SCHEMA)], choose, draft)
        jsonschema.validate(json.loads(text.split(Reasoner.end_token)[1]), SCHEMA)


def tag_of(model):
    return get_model_structural_tag(model, [TOOL], "required", reasoning=False)


def call_at_random(manager, tag, seed):
    (text,) = finish(manager, [submit(manager, 0, 200, structural_tag=tag.model_dump_json())], any_of(seed))
    return text


def constraint_of(request):
    params = request.extract_structured_outputs()
    for kind in "structural_tag", "grammar", "json":
        if params is not None and (source := getattr(params, kind)):
            return kind.upper(), source if isinstance(source, str) else json.dumps(source)
    return None


@pytest.mark.parametrize("name", sorted(ToolParserManager.list_registered()))
def test_every_tool_parser(name):
    """Parsers look for their own special tokens, so this tokenizer has whatever is asked for."""

    class Generous(dict):
        get = __getitem__ = lambda self, key, default=None: dict.get(self, key, 7)
        __contains__ = lambda self, key: True  # noqa: E731

    tokenizer = copy.copy(AutoTokenizer.from_pretrained(MODEL))
    tokenizer.get_vocab = lambda vocabulary=Generous(tokenizer.get_vocab()): vocabulary  # noqa: B008
    for choice in "auto", "required", {"type": "function", "function": {"name": "forecast"}}:
        request = ChatCompletionRequest(model=MODEL, messages=[], tools=[TOOL.model_dump()], tool_choice=choice)
        try:
            made = ParserManager.get_parser(name, enable_auto_tools=True, model_name=MODEL)(tokenizer, request.tools)
            request = made.adjust_request(request)
        except Exception as error:
            pytest.skip(f"it needs its own tokenizer, or a package: {error!r:.100}")
        if constraint := constraint_of(request):
            check(*constraint, must_call=choice == "required")


def every_tag():
    importlib.import_module("vllm.parser.harmony")
    return sorted(SUPPORTED_STRUCTURAL_TAG_MODELS | structural_tag_registry._VLLM_STRUCTURAL_TAG_REGISTRY.keys())


@pytest.mark.parametrize("tag_model", every_tag())
@pytest.mark.parametrize("choice", ["auto", "required"])
def test_every_tag(tag_model, choice):
    for reasoning in False, True:
        tag = get_model_structural_tag(tag_model, [TOOL], choice, reasoning=reasoning)
        check("STRUCTURAL_TAG", tag.model_dump_json(), must_call=choice == "required")


def test_a_call_of_a_built_in_tool_of_gpt_oss():
    from vllm.parser.harmony import get_harmony_structural_tag

    names = ["<|call|>", "<|channel|>", "<|message|>", "<|start|>", "<|end|>", "<|constrain|>"]
    ids = {name: 256 + each for each, name in enumerate(names)}
    vocabulary = Vocabulary([bytes([each]) for each in range(256)] + [None] * 6, eos_token_ids=256, token_names=ids)
    tag = get_harmony_structural_tag([], [SimpleNamespace(type="python")], "required", True)
    matcher = Matcher(Grammar.from_structural_tag(tag.model_dump()), vocabulary, max_tokens=99)
    matcher.accept_tokens([ids["<|channel|>"], *b"analysis to=python code", ids["<|message|>"], *b"print(1)"])
    assert ids["<|call|>"] in matcher.allowed_tokens() and ids["<|start|>"] not in matcher.allowed_tokens()


def test_ray_is_told_to_pass_our_variables_on():
    from vllm.ray.ray_env import get_env_vars_to_copy

    assert {"CFGDECODE_VLLM", "CFGDECODE_LIMITS", "CFGDECODE_IGNORE"} <= get_env_vars_to_copy()


def test_fastokens():
    """The patch is all that VLLM_USE_FASTOKENS=1 does, after a check for a version that may not be out yet."""
    code = """if True:
        import fastokens, sys, transformers
        from cfgdecode import Vocabulary
        from cfgdecode.vocabulary import tokens_of
        from vllm.tokenizers import get_tokenizer
        usual = tokens_of(Vocabulary.from_transformers(transformers.AutoTokenizer.from_pretrained(sys.argv[1]))).table
        fastokens.patch_transformers()
        tokenizer = get_tokenizer(sys.argv[1])
        fast = tokens_of(Vocabulary.from_transformers(tokenizer)).table
        print(type(tokenizer.backend_tokenizer).__module__, fast[:5] == usual[:5], end=" ")
        print(fast.encode("a b") == usual.encode("a b"))
    """
    command = [sys.executable, "-c", code, MODEL]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=600).stdout
    assert re.search(r"fastokens\S* True True", printed)


@pytest.mark.parametrize(
    "name",
    [
        "deepseek_v32",
        "deepseek_v4",
        "deepseek_v41",
        "glm47",
        "hermes",
        "llama3_json",
        "minimax_m2",
        "qwen3_coder",
        "mimo",
    ],
)
def test_vllm_reads_back_valid_arguments(name):
    manager, parser = new_manager(), ToolParserManager.get_tool_parser(name)
    request = ChatCompletionRequest(model=MODEL, messages=[], tools=[TOOL.model_dump()], tool_choice="auto")
    for seed in range(20):
        text = call_at_random(manager, limit_to_single_tool_call(tag_of(parser.structural_tag_model)), seed)
        calls = parser(manager.tokenizer, request.tools).extract_tool_calls(text, request).tool_calls
        assert calls, text
        for call in calls:
            assert call.function.name == "forecast"
            jsonschema.validate(json.loads(call.function.arguments), ARGUMENTS)


def test_the_tool_grammar_of_the_cohere_parser():
    from vllm.parser.cohere_command import collect_tool_schema

    grammar = Grammar.from_gbnf(collect_tool_schema([{"name": "forecast", "parameters": ARGUMENTS}]))
    call = '[{"tool_call_id": "0", "tool_name": "forecast", "parameters": {"unit": "%s", "city": "Oslo"}}]'
    assert grammar.matches(call % "C") and not grammar.matches(call % "K")


def test_another_back_end_stops_the_start_up():
    with pytest.raises(ArgumentError, match="auto or xgrammar; got guidance"):
        new_manager(backend="guidance")


def test_the_ergo_tokenizer(tmp_path):
    check_ergo_tokenizer(ErgoTokenizer, tmp_path)


def test_a_release_that_no_longer_asks_for_our_masks_stops_the_start_up(monkeypatch):
    monkeypatch.setattr(StructuredOutputManager, "_fill_bitmasks", lambda *_: None)
    with pytest.raises(CfgdecodeError, match="a trial request got another mask"):
        new_manager()
    monkeypatch.setattr(StructuredOutputManager, "_create_grammar", staticmethod(lambda *_: object()))
    with pytest.raises(CfgdecodeError, match="in place of cfgdecode's matcher"):
        new_manager()


def test_a_newer_release_is_only_logged(monkeypatch):
    logged = []
    monkeypatch.setattr("logging.Logger.warning", lambda self, message, *values, **_: logged.append(message % values))
    new_manager()
    assert not [each for each in logged if "cfgdecode" in each]
    monkeypatch.setattr("vllm.__version__", "0.100.0")
    new_manager()
    assert "tested up to vLLM 0.36. This is 0.100.0" in logged[-1]


def test_nothing_changes_until_the_user_opts_in_and_then_the_interface_is_checked():
    code = """if True:
        import os, sys, vllm, vllm.plugins, vllm.v1.structured_output as engine
        vllm.plugins.load_general_plugins()
        print("cfgdecode.hosts.vllm_plugin" in sys.modules, engine.XgrammarBackend.__name__, flush=True)
        os.environ["CFGDECODE_VLLM"], vllm.plugins.plugins_loaded = "1", False
        engine.StructuredOutputGrammar.jump = lambda self, text: None
        engine.StructuredOutputGrammar.__abstractmethods__ |= {"jump"}
        vllm.plugins.load_general_plugins()
    """
    environment = {**os.environ, "VLLM_PLUGINS": "cfgdecode"}
    result = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, timeout=600)
    assert "True XgrammarBackend" in result.stdout
    assert result.returncode and "StructuredOutputGrammar needs jump(self, text)" in result.stderr
