"""A reasoning parser for vLLM. The test model has no thinking tokens, so two other special ones serve."""

from vllm.reasoning import ReasoningParserManager
from vllm.reasoning.basic_parsers import BaseThinkingReasoningParser


class Reasoner(BaseThinkingReasoningParser):
    start_token, end_token = "<repo_name>", "<reponame>"


ReasoningParserManager.register_module("test", module=Reasoner)
