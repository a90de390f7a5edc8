"""Make a language model write only what a grammar allows."""

from importlib import import_module
from typing import TYPE_CHECKING

from cfgdecode.errors import (
    ArgumentError,
    ArgumentTypeError,
    BatchError,
    BudgetTooSmall,
    BudgetWarning,
    CfgdecodeError,
    CheckFailed,
    DeadEnd,
    GrammarError,
    LimitExceeded,
    OutputCutOff,
    OutputError,
    ServerError,
    TokenRejected,
    VocabularyError,
)
from cfgdecode.grammar import Grammar
from cfgdecode.limits import Limits, get_limits, set_limits
from cfgdecode.matcher import Matcher, fill_bitmasks
from cfgdecode.vocabulary import Vocabulary

if TYPE_CHECKING:
    from cfgdecode.formats.reasoning import Reasoning
    from cfgdecode.formats.replies import ToolCall, ToolReply
    from cfgdecode.formats.tools import Tools
    from cfgdecode.generation.generator import Generator
    from cfgdecode.generation.results import Result
    from cfgdecode.generation.tokenizer_formats import for_tokenizer

__all__ = [
    "ArgumentError",
    "ArgumentTypeError",
    "BatchError",
    "BudgetTooSmall",
    "BudgetWarning",
    "CfgdecodeError",
    "CheckFailed",
    "DeadEnd",
    "Generator",
    "Grammar",
    "GrammarError",
    "LimitExceeded",
    "Limits",
    "Matcher",
    "OutputCutOff",
    "OutputError",
    "Reasoning",
    "Result",
    "ServerError",
    "TokenRejected",
    "ToolCall",
    "ToolReply",
    "Tools",
    "Vocabulary",
    "VocabularyError",
    "fill_bitmasks",
    "for_tokenizer",
    "get_limits",
    "set_limits",
]

_ON_FIRST_USE = {
    "Generator": "generation.generator",
    "Reasoning": "formats.reasoning",
    "Result": "generation.results",
    "ToolCall": "formats.replies",
    "ToolReply": "formats.replies",
    "Tools": "formats.tools",
    "for_tokenizer": "generation.tokenizer_formats",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _ON_FIRST_USE:
            raise AttributeError(f"module 'cfgdecode' has no attribute {name!r}")
        return getattr(import_module(f"cfgdecode.{_ON_FIRST_USE[name]}"), name)
