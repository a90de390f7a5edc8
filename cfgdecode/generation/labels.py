"""The probability that a model gives each of some labels as its whole answer."""

from __future__ import annotations

import enum
import json
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple, get_args, get_origin

import numpy as np

from cfgdecode.decoding.cursor import common_length
from cfgdecode.decoding.sequences import Inputs
from cfgdecode.decoding.text import TextDecoder
from cfgdecode.errors import ArgumentError, ArgumentTypeError, OutputError, VocabularyError
from cfgdecode.frontends.composition.arguments import checked_marker
from cfgdecode.generation.options import Options
from cfgdecode.generation.requests import room_after
from cfgdecode.runtimes.base import Backend, Feed, Row, Session
from cfgdecode.vocabulary import tokens_of

_MOST_LOGITS_IN_A_PASS = 64  # It bounds memory, since each row of logits is as wide as the vocabulary.

Spelling = tuple[int, ...]


class _Branch(NamedTuple):
    """The tokens of a label, and the lengths of its prefixes whose logits no earlier branch has given."""

    tokens: Spelling
    lengths: range


def label_texts(labels: Any) -> dict[Any, str]:
    """The text of each label as a call would write it: strings bare, and other values as JSON."""
    if get_origin(labels) is Literal:
        labels = get_args(labels)
    elif isinstance(labels, str | bytes) or get_origin(labels) or not isinstance(labels, Iterable):
        raise ArgumentTypeError(f"labels must be a list of strings, a Literal or an Enum; got {labels!r:.80}")
    given, texts = list(labels), {}
    for label in given:
        value = label.value if isinstance(label, enum.Enum) else label
        texts[label] = checked_marker(json.dumps(value) if isinstance(value, int | float | None) else value, "a label")
    if not given:
        raise ArgumentError("there are no labels to choose from")
    if len(set(texts.values())) < len(given):
        raise ArgumentError(f"two labels are equal, or are written alike: {given!r:.200}")
    return texts


def label_probabilities(options: Options, prompt: Inputs, texts: dict[Any, str]) -> dict[Any, float]:
    """The labels make a trie of tokens, and the model is asked once at each of its nodes."""
    backend = options.backend
    spellings = [_spelling(backend, text) for text in texts.values()]
    longest = max(map(len, spellings))
    if (room := room_after(options, prompt, longest)) < longest:
        raise ArgumentError(
            f"the prompt leaves room for {room} tokens in the model's context, and a label has {longest}"
        )
    # For each node of the trie, the log probability of each next token.
    following: dict[Spelling, dict[int, float]] = {}
    for spelling in spellings:
        for length, token in enumerate(spelling):
            following.setdefault(spelling[:length], {})[token] = 0
        following.setdefault(spelling, {}).update(dict.fromkeys(backend.stop_ids, 0))
    _score(backend, prompt, sorted(spellings), following)
    scores = np.array(
        [
            sum(following[spelling[:length]][token] for length, token in enumerate(spelling))
            + np.logaddexp.reduce([following[spelling][each] for each in backend.stop_ids])
            for spelling in spellings
        ]
    )
    return as_probabilities(texts, scores)


def as_probabilities(labels: Iterable[Any], logarithms: Iterable[float]) -> dict[Any, float]:
    """Normalizes log probabilities so that they add up to 1, and sorts them with the likeliest first."""
    scores = np.array(logarithms)
    if not np.isfinite(scores.max()):
        raise OutputError("the model's scores are not numbers, or rule out every label", "")
    weights = np.exp(scores - scores.max())
    return dict(sorted(zip(labels, (weights / weights.sum()).tolist(), strict=True), key=lambda pair: -pair[1]))


def _score(
    backend: Backend, prompt: Inputs, spellings: list[Spelling], following: dict[Spelling, dict[int, float]]
) -> None:
    session, rows = backend.session(prompt), [Row()]

    def ask(branches: list[_Branch]) -> None:
        rows.extend(Row() for _ in range(len(branches) - len(rows)))
        feeds = [
            Feed(row, [*prompt.ids, *tokens[: lengths[-1]]], [len(prompt.ids) - 1 + length for length in lengths])
            for row, (tokens, lengths) in zip(rows, branches, strict=False)
        ]
        nodes = [following[tokens[:length]] for tokens, lengths in branches for length in lengths]
        found = backend.log_probabilities(session.forward(feeds), [list(node) for node in nodes])
        for node, logarithms in zip(nodes, found, strict=True):
            node.update(zip(list(node), logarithms, strict=True))

    try:
        ask([_Branch((), range(1))])
        # Releasing the row caches the prompt's state for the branches. A recurrent model could not rewind to it.
        session.release(rows.pop())
        for branches in _passes(session, len(prompt.ids), spellings):
            ask(branches)
    finally:
        for row in rows:
            session.release(row)


def _passes(session: Session[Any], prompt_length: int, spellings: list[Spelling]) -> Iterator[list[_Branch]]:
    """Groups the branches into forward passes. `spellings` are sorted, so each shares the most with the one before."""
    branches, before = list[_Branch](), tuple[int, ...]()
    for spelling in spellings:
        shared = common_length(list(before), list(spelling))
        for first in range(shared + 1, len(spelling) + 1, _MOST_LOGITS_IN_A_PASS):
            branch = _Branch(spelling, range(first, min(first + _MOST_LOGITS_IN_A_PASS, len(spelling) + 1)))
            together = [*branches, branch]
            fits = session.has_room([prompt_length + len(each.tokens) for each in together])
            if branches and (not fits or sum(len(each.lengths) for each in together) > _MOST_LOGITS_IN_A_PASS):
                yield branches
                branches = []
            branches.append(branch)
        before = spelling
    yield branches


def _spelling(backend: Backend, text: str) -> Spelling:
    encode, spelling = tokens_of(backend.vocabulary).table.encode, tokens_of(backend.vocabulary).names.spelling
    ids = tuple(encode(text)) if encode else ()
    if encode and text.startswith(" ") and b"".join(map(spelling, ids)) == f" {text}".encode():
        ids = tuple(encode(text[1:]))  # The tokenizer puts a space first itself, even before one.
    written = TextDecoder(backend.vocabulary, backend.stop_ids, is_constrained=False).feed(ids, final=True)
    if written.strip() != text.strip() or not ids:
        raise VocabularyError(f"the tokenizer cannot spell the label {text!r:.80}; it gives {written!r:.80}")
    return ids
