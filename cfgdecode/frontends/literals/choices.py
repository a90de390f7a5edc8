"""A list of strings, each taken literally."""

from collections.abc import Iterable

from cfgdecode import ir
from cfgdecode.errors import ArgumentTypeError, GrammarError
from cfgdecode.frontends.provenance.recipes import Recipe
from cfgdecode.limits import call_limits, past_limit


def compile_choices(strings: Iterable[str]) -> tuple[ir.Program, Recipe]:
    if isinstance(strings, str | bytes) or not isinstance(strings, Iterable):
        raise ArgumentTypeError(f"choices must be a list of strings; got {type(strings).__name__}")
    texts, room = [], call_limits().source_size
    for index, choice in enumerate(strings):
        if not isinstance(choice, str):
            raise ArgumentTypeError(f"choice {index} must be a str; got {type(choice).__name__}")
        room -= len(choice) or 1  # This also stops an endless iterable.
        if room < 0:
            raise past_limit("source_size", "the length of the choices together")
        try:
            texts.append(choice.encode().decode())  # Also makes a plain str of a member of a str Enum.
        except UnicodeEncodeError:
            raise GrammarError(f"choice {index} holds a lone surrogate, which is not text: {choice!a:.80}") from None
    if not texts:
        raise GrammarError("there are no choices, so no text matches")
    distinct = tuple(dict.fromkeys(texts))
    return ir.single_terminal(ir.alt(*distinct)), Recipe("choices", {"strings": distinct})
