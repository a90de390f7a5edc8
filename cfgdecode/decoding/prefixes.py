"""The tokens of a text with which the caller wants the output to begin."""

from __future__ import annotations

from cfgdecode import _core
from cfgdecode.decoding.cursor import Constraint
from cfgdecode.errors import ArgumentError, CfgdecodeError, VocabularyError
from cfgdecode.grammar import Grammar, first_fault
from cfgdecode.vocabulary import tokens_of


def prefix_ids(prefix: str, exact: Constraint) -> tuple[int, ...]:
    """Tokenizes `prefix` as the tokenizer would. A special token's name is that token where the grammar allows it."""
    tokens, matcher, text = tokens_of(exact.vocabulary), exact.start.fork(), b""
    names, ids = tokens.names, list[int]()
    drops_space = tokens.table.drops_first_space and not exact.continues_prompt
    if prefix.startswith(" ") and drops_space and b" " in tokens.texts:
        space = [tokens.texts.index(b" ")]  # Decoding drops the first space, so the prefix needs one more.
        ids = space[: matcher.count_acceptable(space)]
        matcher.accept_tokens(ids)

    def with_text() -> tuple[_core.Matcher, list[int]]:
        ahead, own = matcher.fork(), _core.spell_next(matcher, text) if text else []
        if not own and (stem := text.rstrip(b" ")) and b" " in tokens.texts:  # Some tokenizers trim their input.
            own = _core.spell_next(matcher, stem)
            own += [tokens.texts.index(b" ")] * (len(text) - len(stem)) * bool(own)
        if (text and not own) or ahead.count_acceptable(own) < len(own):
            raise _refusal(prefix, exact.grammar)
        ahead.accept_tokens(own)
        return ahead, own

    for piece in names.split(prefix, exact.stop_ids):
        if isinstance(piece, int):
            ahead, own = with_text()
            if ahead.count_acceptable([piece]):
                matcher.accept_tokens([*own, piece])
                ids, text = [*ids, *own, piece], b""
                continue
        text += piece.encode() if isinstance(piece, str) else names.spelling(piece)
    return (*ids, *with_text()[1])


def _refusal(prefix: str, grammar: Grammar) -> CfgdecodeError:
    if (place := first_fault(grammar, prefix)) is None:
        return VocabularyError(
            f"the tokenizer cannot spell the prefix {prefix!r:.80}, or that ends inside the name of a special token"
        )
    return ArgumentError(f"no sentence begins with the prefix, which goes wrong at {place}")
