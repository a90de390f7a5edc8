"""What generation raises and warns of, beyond the errors of grammars and matchers."""

from typing import Any

from cfgdecode.errors import CfgdecodeError


class BudgetWarning(UserWarning):
    """The output is valid, but the token limit made the model end it sooner than it wanted to."""


class OutputError(CfgdecodeError):
    """The model ran, but there is no result. `text` is what it wrote."""

    def __init__(self, message: str, text: str) -> None:
        super().__init__(message, text)
        self.text = text

    def __str__(self) -> str:
        return str(self.args[0])


class OutputCutOff(OutputError):
    """Generation stopped before the output was complete."""


class BatchError(CfgdecodeError):
    """Some prompts of a batch failed. `results` has each prompt's result, or its exception."""

    def __init__(self, message: str, results: list[Any]) -> None:
        super().__init__(message, results)
        self.results = results

    def __str__(self) -> str:
        return str(self.args[0])
