"""SGLang's own tool parsers and its walk over a tree of drafts, with no server."""

import json
import os
from types import SimpleNamespace

import pytest
from cases import MODEL, SGLANG_ENVIRONMENT

os.environ.update(SGLANG_ENVIRONMENT)

import torch
from sglang.srt.entrypoints.openai.protocol import Tool, ToolChoice
from sglang.srt.function_call.function_call_parser import FunctionCallParser
from sglang.srt.sampling.grammar_mask import _traverse_tree_dfs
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
    parameters = SimpleNamespace(stop_token_ids=None, max_new_tokens=9)
    request = Request(sampling_params=parameters, tokenizer=TOKENIZER, output_ids=[])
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
