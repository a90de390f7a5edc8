"""Make a language model write only what a grammar allows."""

from cfgdecode.errors import (
    ArgumentError,
    ArgumentTypeError,
    BudgetTooSmall,
    CfgdecodeError,
    DeadEnd,
    GrammarError,
    LimitExceeded,
    TokenRejected,
    VocabularyError,
)
from cfgdecode.grammar import Grammar
from cfgdecode.matcher import Matcher
from cfgdecode.vocabulary import Vocabulary

__all__ = [
    "ArgumentError",
    "ArgumentTypeError",
    "BudgetTooSmall",
    "CfgdecodeError",
    "DeadEnd",
    "Grammar",
    "GrammarError",
    "LimitExceeded",
    "Matcher",
    "TokenRejected",
    "Vocabulary",
    "VocabularyError",
]
