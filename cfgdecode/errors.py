"""Every exception that cfgdecode raises."""


class CfgdecodeError(Exception):
    """The base of all of cfgdecode's exceptions."""


class ArgumentError(CfgdecodeError, ValueError):
    """An argument has a value that cannot be used. Nothing was changed."""


class ArgumentTypeError(ArgumentError, TypeError):
    """An argument has the wrong type. Nothing was changed."""


class GrammarError(CfgdecodeError, ValueError):
    """A grammar is malformed, has no sentence, or asks for something that cannot be enforced."""


class VocabularyError(CfgdecodeError, ValueError):
    """A vocabulary is malformed, or cannot write any sentence of the grammar."""


class TokenRejected(CfgdecodeError, ValueError):
    """A token is not in the mask. The matcher is as it was."""


class BudgetTooSmall(CfgdecodeError, ValueError):
    """No sentence is known to fit in the token budget. `needed` tokens would do."""

    def __init__(self, message: str, needed: int) -> None:
        super().__init__(message, needed)
        self.needed = needed

    def __str__(self) -> str:
        return str(self.args[0])


class LimitExceeded(CfgdecodeError, ValueError):
    """A call went past the limit that the message names. The matcher is as it was."""


class DeadEnd(CfgdecodeError):
    """The text is no sentence yet, and no token can continue it."""
