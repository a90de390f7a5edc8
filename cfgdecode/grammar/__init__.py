"""The public `Grammar`, and the functions that the rest of the package has for it."""

from cfgdecode.frontends.provenance.recipes import DataReader
from cfgdecode.grammar.base import (
    Grammar,
    as_part,
    as_text,
    bind,
    byte_matcher,
    checks_of,
    first_fault,
    has_lalr,
    is_composed,
    is_json,
    is_sentence,
    labels_of,
    lark_grammar,
    node_of,
    regex_grammar,
    schema_file_grammar,
    subject_of,
    text_program,
    viable_length,
    with_label,
)
from cfgdecode.grammar.from_data import node_from_data

__all__ = [
    "Grammar",
    "as_part",
    "as_text",
    "bind",
    "byte_matcher",
    "checks_of",
    "first_fault",
    "has_lalr",
    "is_composed",
    "is_json",
    "is_sentence",
    "labels_of",
    "lark_grammar",
    "node_of",
    "regex_grammar",
    "schema_file_grammar",
    "subject_of",
    "text_program",
    "viable_length",
    "with_label",
]

# A schema can hold the data of any grammar, but its reader lies below this package and cannot import it.
DataReader.read = node_from_data
