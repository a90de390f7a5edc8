"""The public, immutable grammar object."""

from __future__ import annotations

from cfgdecode import _core
from cfgdecode.errors import ArgumentTypeError, GrammarError
from cfgdecode.frontends.languages import byte_engine
from cfgdecode.ir import Program


class Grammar:
    """A set of texts. It knows no vocabulary, and can be shared between threads. Make one with a `from_` method."""

    __slots__ = ("__weakref__", "_program")

    def __init__(self, program: Program) -> None:
        if not isinstance(program, Program):
            raise ArgumentTypeError("make a Grammar with one of its from_ methods, such as Grammar.from_lark(source)")
        self._program = program

    def matches(self, text: str) -> bool:
        """Whether `text` is a sentence."""
        if not isinstance(text, str):
            raise ArgumentTypeError(f"text must be a str; got {type(text).__name__}")
        return self._bind(byte_engine()).matches(text.encode(errors="surrogatepass"))

    def _bind(self, engine: _core.Engine) -> _core.Binding:
        return engine.bind(self, self._program)

    def _with_a_sentence(self, source: str) -> Grammar:
        """This grammar, unless it is empty. `source` names it in the error."""
        binding = self._bind(byte_engine())
        if not binding.is_empty:
            return self
        if binding.inseparable is None:
            raise GrammarError(f"no text matches {source}")
        first, second = (self._program.places.get(symbol, "a terminal") for symbol in binding.inseparable)
        raise GrammarError(
            f"no text matches {source}\nNothing can separate {first}\nfrom {second}\n"
            'Add a separator or an %ignore, or let terminals end early with lexer="dynamic_complete".'
        )
