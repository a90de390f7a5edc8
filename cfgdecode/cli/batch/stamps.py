"""The stamp on each line of the output, by which a later run knows whether it may go on with the file.

A stamp such as `1-5f0c2a9e-77b1d3c0-0a41be27-c39d8e16` is a stored format: its version, and then a digest each of the
model, the grammar, the source of the prompts and the options of generation.
"""

import hashlib
import json
from typing import Any

from cfgdecode.errors import GrammarError
from cfgdecode.grammar import Grammar, node_of
from cfgdecode.serialization.writing import to_data

_VERSION = "1"
_GRAMMAR = "another grammar, schema or type"
_DIFFERENCES = "another model", _GRAMMAR, "another --field or --template", "other options of generation"
ALL_BUT_THE_GRAMMAR = frozenset(_DIFFERENCES) - {_GRAMMAR}


def stamp_of(model: object, grammar: object, prompts: object, keywords: dict[str, Any]) -> str:
    """The stamp of a run. Each argument is JSON data."""
    # An option that a later release adds must not change the stamp of a run that does not use it.
    given = {name: value for name, value in keywords.items() if value is not None}
    texts = [json.dumps(each) for each in (model, grammar, prompts, sorted(given.items()))]
    return "-".join([_VERSION, *(hashlib.sha256(text.encode()).hexdigest()[:8] for text in texts)])


def grammar_as_data(output_type: Any, type_name: str | None) -> object:
    """The grammar's content for the stamp, so that its file may be moved but not changed."""
    try:
        grammar = output_type if isinstance(output_type, Grammar) else Grammar.from_type(output_type)
        return to_data(node_of(grammar))
    except GrammarError:  # Python code can make a grammar whose source is not known.
        return type_name


def differences(stamp: str, other: str) -> list[str]:
    """In words, how the run that wrote `other` differed from the one with `stamp`."""
    ours, theirs = stamp.split("-"), other.split("-")
    if theirs[0] != ours[0] or len(theirs) != len(ours):
        return ["another version of cfgdecode"]
    return [words for words, one, another in zip(_DIFFERENCES, ours[1:], theirs[1:], strict=True) if one != another]
