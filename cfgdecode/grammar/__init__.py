"""The public `Grammar`, and the functions that the rest of the package has for it."""

from cfgdecode.frontends.recipes import DataReader
from cfgdecode.grammar.base import (
    Grammar,
    as_part,
    as_text,
    bind,
    first_fault,
    is_composed,
    is_json,
    lark_grammar,
    names_of,
    node_of,
    regex_grammar,
    schema_file_grammar,
    subject_of,
    text_program,
    viable_length,
)
from cfgdecode.grammar.from_data import node_from_data

__all__ = [
    "Grammar",
    "as_part",
    "as_text",
    "bind",
    "first_fault",
    "is_composed",
    "is_json",
    "lark_grammar",
    "names_of",
    "node_of",
    "regex_grammar",
    "schema_file_grammar",
    "subject_of",
    "text_program",
    "viable_length",
]

# A schema can hold the data of any grammar, but its reader lies below this package and cannot import it.
DataReader.read = node_from_data
