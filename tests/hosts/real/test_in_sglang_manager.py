"""SGLang's own tool parsers and its walk over a tree of drafts, with no server."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from cases import MODEL, SGLANG_ENVIRONMENT

os.environ.update(SGLANG_ENVIRONMENT)

import torch
from ergo import check_ergo_tokenizer
from sglang.srt.entrypoints.openai.protocol import Tool, ToolChoice
from sglang.srt.function_call.function_call_parser import FunctionCallParser
from sglang.srt.sampling.grammar_mask import _traverse_tree_dfs
from sglang.srt.tokenizer.ergo_tokenizer import ErgoTokenizer
from sglang.srt.tokenizer.tiktoken_tokenizer import EOS, TiktokenTokenizer
from tool_formats import ARGUMENTS, check
from transformers import AutoTokenizer

from cfgdecode import Grammar, Matcher
from cfgdecode.hosts.serving.service import Service
from cfgdecode.hosts.sglang.backend import Backend

KINDS = {"structural_tag": "STRUCTURAL_TAG", "json_schema": "JSON", "ebnf": "GRAMMAR", "full_assistant_ebnf": "GRAMMAR"}
NEED_THEIR_TOKENIZER = {"ergo", "response_template"}
TOKENIZER = AutoTokenizer.from_pretrained(MODEL)


@pytest.mark.parametrize("name", sorted(FunctionCallParser.ToolCallParserEnum.keys() - NEED_THEIR_TOKENIZER))
def test_every_tool_format(name):
    for strict in True, False:
        tools = [Tool(function={"name": "forecast", "parameters": ARGUMENTS, "strict": strict})]
        parser = FunctionCallParser(tools, name, tokenizer=TOKENIZER)
        for choice in "auto", "required", ToolChoice(function={"name": "forecast"}):
            for thinks in False, True:
                if constraint := parser.get_structure_constraint(choice, thinking_mode=thinks):
                    kind, source = KINDS[constraint[0]], constraint[1]
                    source = source.model_dump(by_alias=True) if hasattr(source, "model_dump") else source
                    check(
                        kind, source if kind == "GRAMMAR" else json.dumps(source), must_call=choice != "auto" and strict
                    )


class Request(SimpleNamespace):
    """It can be referred to weakly."""


def test_a_tree_of_drafts_is_masked_and_rolled_back(monkeypatch):
    monkeypatch.setattr("cfgdecode.hosts.sglang.request.max_speculative_num_draft_tokens", lambda: 6)
    service, pattern = Service(TOKENIZER, 49152), "one (two|three) four"
    grammar = Backend(service, {2}, "flexible").dispatch_regex(pattern).copy()
    parameters = SimpleNamespace(stop_token_ids=None, max_new_tokens=9, custom_params={"cfgdecode_on_limit": "warn"})
    request = Request(sampling_params=parameters, tokenizer=TOKENIZER, output_ids=[], grammar=grammar)
    grammar.begin(request, SimpleNamespace(disaggregation_mode=SimpleNamespace(value="null")))
    one, two, three, four, five = TOKENIZER.encode("one two three four five")
    grammar.accept_token(one)
    # Below the root are " two", " five" and " three". " two" has " four", and that has the stop token.
    tokens, children, siblings = [one, two, five, three, four, 2], [1, 4, -1, -1, 5, -1], [-1, 2, 3, -1, -1, -1]
    masks = grammar.allocate_vocab_mask(49152, 6, "cpu")
    _traverse_tree_dfs(0, -1, children, siblings, tokens, grammar, masks, None, 49152)
    expected = torch.empty_like(masks[:1])
    for row, path in {0: [one], 1: [one, two], 3: [one, three], 4: [one, two, four]}.items():
        matcher = Matcher(Grammar.from_regex(pattern), service.vocabulary, max_tokens=9, canonical=True)
        matcher.accept_tokens(path)
        matcher.fill_bitmask(expected)
        assert torch.equal(masks[row], expected[0])
    assert not grammar.try_accept_tokens([three, five]) and grammar.try_accept_tokens([three, four, 2])
    assert grammar.is_terminated()


def test_the_ergo_tokenizer(tmp_path):
    check_ergo_tokenizer(ErgoTokenizer, tmp_path)


def test_the_tiktoken_tokenizer(tmp_path):
    regular = [{"bytes": list(text), "token": 1 + each} for each, text in enumerate([*zip(range(256)), b"ab"])]
    table = {
        "regular_tokens": regular,
        "special_tokens": [{"bytes": list(EOS.encode()), "token": 0}],
        "word_split": "V1",
    }
    (path := tmp_path / "tokenizer.json").write_text(json.dumps(table))
    vocabulary = Service(TiktokenTokenizer(str(path)), 258).vocabulary
    assert Matcher(Grammar.from_regex("(ab)?"), vocabulary).allowed_tokens() == [0, 1 + ord("a"), 257]


def test_the_interface_decides_and_not_the_version():
    code = """if True:
        import sglang, sys, types
        from sglang.srt.constrained.grammar_manager import GrammarManager
        from cfgdecode import CfgdecodeError
        from cfgdecode.hosts import sglang_plugin
        from cfgdecode.hosts.sglang import backend
        from transformers import AutoTokenizer

        names = "json_whitespace_pattern", "json_disable_any_whitespace", "json_max_whitespace_cnt"
        serving = types.SimpleNamespace(reasoning_parser=None, **{f"constrained_{name}": None for name in names})
        sglang.__version__, backend.get_serving = "2.3.0", lambda: serving
        create = lambda: sglang_plugin._create(None, AutoTokenizer.from_pretrained(sys.argv[1]), 49152, {2})
        usual, GrammarManager.get_ready_grammar_requests = GrammarManager.get_ready_grammar_requests, lambda self: []
        try:
            create()
        except CfgdecodeError as error:
            print(error)
        GrammarManager.get_ready_grammar_requests = usual
        print(type(create()).__name__)
    """
    result = subprocess.run([sys.executable, "-c", code, MODEL], capture_output=True, text=True, timeout=600)
    assert "SGLang 2.3.0, in which GrammarManager.get_ready_grammar_requests does not call" in result.stdout
    assert result.stdout.endswith("Backend\n") and "tested up to SGLang 1.0. This is 2.3.0" in result.stderr
